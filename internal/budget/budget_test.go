package budget

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly/assemblytest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree/treetest"
)

const tr tracetest.Trace = 1

// limitModelCalls returns settings that allow two model calls in a run.
func limitModelCalls(t *testing.T) *policy.Settings {
	config := policy.DefaultConfig()
	config.Budget.ModelCalls = new(int64(2))
	return assemblytest.Resolve(t, config)
}

// newCalls returns model spans named after their parent and numbered from 1.
func newCalls(parent string, count int, start float64) (calls []tracetest.Span) {
	for i := range count {
		calls = append(calls, tr.Chat(fmt.Sprint(parent, i+1), parent, start+float64(10*i), start+float64(10*i+5)).Usage(int64(10+i), 1))
	}
	return calls
}

// listOverruns returns "span in run" for each overrun.
func listOverruns(settings *policy.Settings, log []byte, final bool, held ...tracetest.Span) (overruns []string) {
	var table Table
	table.Build(assemblytest.Assemble(settings, log, held...), final)
	for _, o := range table.Overruns {
		overruns = append(overruns, treetest.Name(o.Span)+" in "+treetest.Name(o.Run))
	}
	return overruns
}

func TestASubAgentsWorkIsChargedToTheTopLevelRun(t *testing.T) {
	settings := limitModelCalls(t)
	spans := append(newCalls("a", 2, 10), tr.Agent("a", "", 0, 999))
	assert.Empty(t, listOverruns(settings, nil, false, spans...))

	spans = append(append(spans, tr.Agent("sub", "a", 100, 200)), newCalls("sub", 2, 110)...)
	assert.Equal(t, []string{"sub1 in a"}, listOverruns(settings, nil, false, spans...))
}

func TestARunInTheTraceStateIsNotReportedAgain(t *testing.T) {
	settings := limitModelCalls(t)
	log := assemblytest.AppendHeld(nil, assemblytest.Assemble(settings, nil, newCalls("a", 3, 10)...))
	assert.Equal(t, []string{"a3 in a"}, listOverruns(settings, log, false, tr.Agent("a", "", 0, 999)))

	log = record.AppendUpdate(log, &record.StateUpdate{OverBudget: []genai.ID{record.KeyOf(tracetest.SpanID("a3"))}})
	assert.Empty(t, listOverruns(settings, log, false, tr.Agent("a", "", 0, 999)))
}

func TestFragmentsThatMayBeOneRunGetOneOverrunUntilTheEnd(t *testing.T) {
	settings := limitModelCalls(t)
	spans := append(newCalls("a", 3, 10), newCalls("b", 3, 100)...)
	assert.Equal(t, []string{"a3 in "}, listOverruns(settings, nil, false, spans...))
	assert.Equal(t, []string{"a3 in ", "b3 in "}, listOverruns(settings, nil, true, spans...))
}
