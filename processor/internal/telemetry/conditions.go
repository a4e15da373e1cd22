package telemetry

import (
	"go.opentelemetry.io/otel/attribute"
	"go.uber.org/zap"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/match"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// ConditionReporter reports the custom rules' conditions that fail. It is safe for concurrent use.
type ConditionReporter struct {
	log    *zap.Logger
	errors map[*rule.Rule]Counter
}

// NewConditionReporter starts a series for each custom rule among the rules.
func (t *Telemetry) NewConditionReporter(rules []*rule.Rule) *ConditionReporter {
	c := &ConditionReporter{log: t.Log, errors: map[*rule.Rule]Counter{}}
	for _, r := range rules {
		if r.Custom != nil {
			c.errors[r] = t.newCounter(t.builder.ProcessorGenAiValidatorConditionErrors, attribute.String("rule", r.ID))
		}
	}
	return c
}

// RecordFailures counts and logs the failures in a request that was accepted.
func (c *ConditionReporter) RecordFailures(failures []match.Failure) {
	for _, f := range failures {
		c.errors[f.Rule].Add(f.Spans)
		// The log is sampled by message, so each rule has one of its own.
		c.log.Warn("The condition of "+f.Rule.ID+" failed on a span, which it does not check; verify that its attributes exist and have the right types",
			zap.String("rule", f.Rule.ID), zap.Stringer("trace_id", f.Trace), zap.Stringer("span_id", f.Span))
	}
}
