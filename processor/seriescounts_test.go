package processor_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/match"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// seriesCounts maps a series, such as "findings info missing_parent shop", to its count.
type seriesCounts map[string]int

func (f seriesCounts) add(n int, name ...any) {
	if n != 0 {
		f[strings.TrimSpace(fmt.Sprintln(name...))] += n
	}
}

// selectPrefixes returns the series whose names start with one of prefixes.
func (f seriesCounts) selectPrefixes(prefixes ...string) seriesCounts {
	kept := seriesCounts{}
	for name, n := range f {
		for _, prefix := range prefixes {
			if strings.HasPrefix(name, prefix) {
				kept[name] = n
			}
		}
	}
	return kept
}

// excludePrefixes returns the series whose names start with none of prefixes.
func (f seriesCounts) excludePrefixes(prefixes ...string) seriesCounts {
	rest, removed := maps.Clone(f), f.selectPrefixes(prefixes...)
	maps.DeleteFunc(rest, func(name string, _ int) bool { return removed[name] != 0 })
	return rest
}

// collectCounts sums the metrics of runs, findings and tokens over processors.
func collectCounts(processors ...*testProcessor) seriesCounts {
	labels := map[string][]string{
		"runs": {"verdict", "service"}, "faulty_runs": {"rule", "service"}, "findings": {"level", "rule", "service"},
		"tokens_counted": {"type"}, "tokens_unverified": {"type"}, "exempt_findings": {"level", "rule", "service"},
	}
	all := seriesCounts{}
	for _, r := range processors {
		for _, m := range r.collectMetrics() {
			name := strings.TrimPrefix(m.Name, "otelcol_processor_gen_ai_validator_")
			sum, _ := m.Data.(metricdata.Sum[int64])
			for _, point := range sum.DataPoints {
				series := []any{name}
				for _, label := range labels[name] {
					series = append(series, getLabel(point.Attributes, label))
				}
				if labels[name] != nil {
					all.add(int(point.Value), series...)
				}
			}
		}
	}
	return all
}

// evaluateWithProfile returns the counts that the command's batch evaluation gives for requests.
func evaluateWithProfile(tb testing.TB, profile string, requests ...ptrace.Traces) seriesCounts {
	return evaluateWithConfig(tb, "profile: "+profile, requests...)
}

func evaluateWithConfig(tb testing.TB, yaml string, requests ...ptrace.Traces) seriesCounts {
	config := genaivalidatorprocessor.NewFactory().CreateDefaultConfig().(*genaivalidatorprocessor.Config)
	require.NoError(tb, parseConf(tb, yaml).Unmarshal(config))
	settings, err := config.Evaluation.Load(rule.Builtin())
	require.NoError(tb, err)
	evaluator := evaluate.NewBatchEvaluator(settings, 10*time.Minute)
	var reader match.Reader
	reader.Matcher, err = match.New(settings)
	require.NoError(tb, err)
	for _, request := range requests {
		for _, resource := range request.ResourceSpans().All() {
			for span, metadata := range reader.All(resource) {
				evaluator.Add(span.TraceID(), metadata)
			}
		}
	}
	all := seriesCounts{}
	for result := range evaluator.Decide() {
		for _, run := range result.Runs {
			all.add(1, "runs", run.Verdict, run.Service)
		}
		for _, count := range result.RunCounts {
			if count.Rule != nil {
				all.add(count.Runs, "faulty_runs", count.Rule.ID, count.Service)
			}
		}
		for _, f := range result.Findings {
			all.add(1, "findings", f.Level, f.Rule.ID, f.Service)
		}
		for _, f := range result.Exempt {
			all.add(1, "exempt_findings", f.Level, f.Rule.ID, f.Service)
		}
		for _, m := range result.Measures {
			all.add(int(m.Counted[genai.Input]), "tokens_counted input")
			all.add(int(m.Counted[genai.Output]), "tokens_counted output")
		}
	}
	return all
}

// normalizeOrder removes the labels that depend on the order of arrival. A run is counted when its own span is
// released, which can be before a late span proves a fault. And of two duplicates of a call, the one that
// is released first is counted and gets the call's findings, whichever service it is from.
func (f seriesCounts) normalizeOrder() seriesCounts {
	perCall := []string{"findings warning duplicate_model_call", "findings warning detached_model_call"}
	summed := f.excludePrefixes("runs ").excludePrefixes(perCall...)
	for name, n := range f.selectPrefixes("runs ") {
		summed.add(n, "runs", name[strings.LastIndex(name, " ")+1:])
	}
	for _, series := range perCall {
		for _, n := range f.selectPrefixes(series) {
			summed.add(n, series)
		}
	}
	return summed
}
