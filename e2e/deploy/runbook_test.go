package deploy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

func TestEveryAlertNamesItsRunbookEntry(t *testing.T) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert       string
				Annotations map[string]string
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(readFile(t, harness.Path("deploy/prometheus/alerts.yaml")), &file))
	runbook := string(readFile(t, harness.Path("docs/runbook.md")))
	alerts := 0
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			if rule.Alert == "" {
				continue
			}
			alerts++
			assert.Equal(t, "docs/runbook.md#"+strings.ToLower(rule.Alert), rule.Annotations["runbook"])
			assert.Contains(t, runbook, "\n### "+rule.Alert+"\n")
		}
	}
	assert.Equal(t, strings.Count(runbook, "\n### "), alerts, "the runbook has one entry for each alert")
}
