package genaivalidatorprocessor

import (
	"regexp"
	"slices"
	"strings"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/setting"
)

const maxDimensions = 8

var (
	// reservedLabels are those of the metrics that get dimensions.
	reservedLabels = []string{"agent", "level", "model", "processor", "rule", "service", "type", "verdict"}
	// invalidLabelCharacters matches what Prometheus replaces with an underscore.
	invalidLabelCharacters = regexp.MustCompile(`[^a-zA-Z0-9]+`)
)

// MetricsConfig configures the processor's own metrics.
type MetricsConfig struct {
	// Dimensions lists up to 8 resource attributes that become labels of every metric that has the label `service`. A label is
	// empty if the resource lacks the attribute. The number of series is limited, so choose attributes with few values.
	Dimensions []string `mapstructure:"dimensions"`

	// prevent unkeyed literal initialization
	_ struct{}
}

func (c *MetricsConfig) validate(problems *setting.Problems) {
	const key = "metrics::dimensions"
	if len(c.Dimensions) > maxDimensions {
		problems.Addf(key, "%d are too many; use up to %d", len(c.Dimensions), maxDimensions)
	}
	nameByLabel := map[string]string{}
	for _, name := range c.Dimensions {
		label := invalidLabelCharacters.ReplaceAllString(name, "_")
		switch {
		case strings.Trim(label, "_") == "" || strings.HasPrefix(name, "__") || strings.ContainsRune(name, 0):
			problems.Addf(key, "%q can't be a label; use the key of a resource attribute, such as service.namespace", name)
		case slices.Contains(reservedLabels, label) || strings.HasPrefix(label, "otel_scope_"):
			problems.Addf(key, "%q is a label of the metrics already; copy the attribute to another key", name)
		case nameByLabel[label] != "":
			problems.Addf(key, "%q and %q are the same label; keep one", nameByLabel[label], name)
		}
		nameByLabel[label] = name
	}
}
