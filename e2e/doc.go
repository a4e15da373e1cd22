// Package e2e tests the ocb-built Collector as its users run it. The tests need
// bin/otelcol-genai, which make collector builds.
package e2e
