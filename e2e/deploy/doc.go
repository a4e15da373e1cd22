// Package deploy tests what the repository ships for deployment: the Collector
// configurations, manifests, alerts, dashboard and ways to install.
package deploy
