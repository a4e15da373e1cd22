package shard

import (
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/buffer"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tracestate"
)

// savedDecisions keeps the decisions of restored trace states that are compacted or
// evicted before their undelivered spans have been replayed. Those spans would otherwise
// be treated as new, and counted again. The zero value keeps nothing.
type savedDecisions struct {
	rules *rule.Set
	// byTrace has an empty value for a trace whose decisions didn't fit in maxBytes.
	byTrace         map[evaluate.TraceKey]string
	bytes, maxBytes int
}

// savedDecisionsOverhead is the size of an entry in byTrace.
const savedDecisionsOverhead = 64

// save must be called before spans are removed from state.Log.
func (d *savedDecisions) save(state *tracestate.State) {
	if d.byTrace == nil || !state.Flags.HasAny(tracestate.AwaitsReplay) {
		return
	}
	saved, found := d.byTrace[state.Key]
	added := record.SaveDecisions(nil, string(state.Log), d.rules)
	switch {
	case len(added) == 0 || (found && saved == ""):
	case d.bytes+len(added)+savedDecisionsOverhead > d.maxBytes:
		d.byTrace[state.Key] = ""
		d.bytes -= len(saved)
	default:
		d.byTrace[state.Key] = saved + string(added)
		d.bytes += len(added) + savedDecisionsOverhead
	}
}

// loadInto sets t.SavedDecisions, or disables t's evaluation if its decisions didn't fit.
func (d *savedDecisions) loadInto(t *buffer.Trace) {
	saved, found := d.byTrace[t.Key]
	t.SavedDecisions = saved
	if found && saved == "" {
		t.Flags |= tracestate.Unevaluated | tracestate.DecisionsLost
	}
}
