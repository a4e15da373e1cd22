package harness

import (
	"io"
	"net/http"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"
)

// MetricPrefix starts the names of the validator's metrics.
const MetricPrefix = "otelcol_processor_gen_ai_validator_"

// Metrics is one scrape of a Collector's own metrics.
type Metrics struct {
	Text     string
	Families map[string]*dto.MetricFamily
}

// Metrics scrapes the Collector.
func (c *Collector) Metrics() Metrics {
	c.tb.Helper()
	response, err := (&http.Client{Timeout: Timeout}).Get("http://" + c.Telemetry + "/metrics")
	require.NoError(c.tb, err)
	defer func() { require.NoError(c.tb, response.Body.Close()) }()
	text, err := io.ReadAll(response.Body)
	require.NoError(c.tb, err)
	require.Equal(c.tb, http.StatusOK, response.StatusCode, "%s", text)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(string(text)))
	require.NoError(c.tb, err)
	return Metrics{Text: string(text), Families: families}
}

// Sum adds up the series of a metric that have all the labels, given as
// "name=value". Of a histogram it takes the count.
func (m Metrics) Sum(name string, labels ...string) float64 {
	var sum float64
	for _, series := range m.Families[name].GetMetric() {
		lacks := func(label string) bool {
			return !slices.ContainsFunc(series.GetLabel(), func(pair *dto.LabelPair) bool {
				return pair.GetName()+"="+pair.GetValue() == label
			})
		}
		if !slices.ContainsFunc(labels, lacks) {
			sum += series.GetCounter().GetValue() + series.GetGauge().GetValue() + float64(series.GetHistogram().GetSampleCount())
		}
	}
	return sum
}

// SumValidator is Sum for one of the validator's metrics, named without MetricPrefix.
func (m Metrics) SumValidator(name string, labels ...string) int {
	return int(m.Sum(MetricPrefix+name, labels...))
}
