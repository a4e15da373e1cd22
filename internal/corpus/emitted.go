package corpus

import (
	"fmt"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
)

// EmittedRecord is a log record that the processor has emitted.
type EmittedRecord struct {
	plog.LogRecord
	Resource pcommon.Resource
}

// Emitted has the distinct run and finding records in some requests.
type Emitted struct {
	Runs, Findings []EmittedRecord
	// CopyCount is the number of records with the log.record.uid of an earlier one.
	CopyCount int
}

// ReadEmitted keeps the first record with each log.record.uid, and ignores those of applications.
func ReadEmitted(requests ...plog.Logs) (e Emitted) {
	isSeen := map[string]bool{}
	for _, request := range requests {
		for _, resource := range request.ResourceLogs().All() {
			for _, scope := range resource.ScopeLogs().All() {
				for _, record := range scope.LogRecords().All() {
					e.add(EmittedRecord{record, resource.Resource()}, isSeen)
				}
			}
		}
	}
	return e
}

func (e *Emitted) add(record EmittedRecord, isSeen map[string]bool) {
	uid := record.GetString("log.record.uid")
	switch {
	case isSeen[uid]:
		e.CopyCount++
	case record.EventName() == "gen_ai_validator.run":
		e.Runs = append(e.Runs, record)
		isSeen[uid] = true
	case record.EventName() == "gen_ai_validator.finding":
		e.Findings = append(e.Findings, record)
		isSeen[uid] = true
	}
}

// GetString returns the attribute key as text, or "".
func (r EmittedRecord) GetString(key string) string {
	if value, found := r.Attributes().Get(key); found {
		return value.AsString()
	}
	return ""
}

// Tokens returns the usage in a run's record.
func (r EmittedRecord) Tokens() Tokens {
	return Tokens{Input: Value(r.Attributes(), "usage.input_tokens").Int(), Output: Value(r.Attributes(), "usage.output_tokens").Int()}
}

// SumTokens returns the usage of all runs.
func (e Emitted) SumTokens() (sum Tokens) {
	for _, run := range e.Runs {
		sum.Input += run.Tokens().Input
		sum.Output += run.Tokens().Output
	}
	return sum
}

// ListFindings lists the warnings and violations as "level rule trace span", sorted.
func (e Emitted) ListFindings() (findings []string) {
	for _, f := range e.Findings {
		if level := f.GetString("gen_ai_validator.level"); level != "info" {
			findings = append(findings, fmt.Sprint(level, " ", f.GetString("gen_ai_validator.rule"), " ", f.TraceID(), " ", f.SpanID()))
		}
	}
	slices.Sort(findings)
	return findings
}
