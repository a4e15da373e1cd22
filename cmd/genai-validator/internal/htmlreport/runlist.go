package htmlreport

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// A runList has the runs that a page shows, in descending severity.
type runList struct {
	limits  limits
	entries []*entry
	// byRun has each listed run's entry.
	byRun map[*audit.Run]*entry
	// runCount counts the entries that are real runs.
	runCount int
}

// An entry is a run. One without a verdict represents a trace's findings outside any run.
type entry struct {
	*audit.Run
	index    int
	hasChart bool
	// levels counts the findings, and tail is the longest time by which a tool outlived the run.
	levels [rule.Violation + 1]int
	tail   int64
}

func newRunList(result *audit.Result, l limits) *runList {
	entries, outside := make([]*entry, 0, len(result.Runs)), map[pcommon.TraceID]*entry{}
	of := make(map[*audit.Run]*entry, len(result.Runs))
	for _, run := range result.Runs {
		of[run] = &entry{Run: run}
		entries = append(entries, of[run])
	}
	for _, f := range result.Findings {
		e := of[f.Run]
		if f.Run == nil {
			e = outside[f.Trace]
			if e == nil {
				e = &entry{Run: &audit.Run{Service: f.Service, Trace: f.Trace}}
				entries = append(entries, e)
				outside[f.Trace] = e
			}
			e.Findings = append(e.Findings, f)
		}
		e.levels[f.Level]++
		if tail, ok := f.Tail(); ok {
			e.tail = max(e.tail, tail)
		}
	}
	slices.SortFunc(entries, compareBySeverity)
	listed := &runList{limits: l, byRun: of}
	for _, e := range entries {
		if listed.runCount == l.runs {
			delete(of, e.Run)
			continue
		}
		e.index = len(listed.entries)
		listed.entries = append(listed.entries, e)
		if e.Verdict != record.NoVerdict {
			listed.runCount++
		}
	}
	listed.sampleCharts()
	return listed
}

// compareBySeverity breaks ties by id, so that the order of the input doesn't matter.
func compareBySeverity(a, b *entry) int {
	if order := cmp.Or(b.levels[rule.Violation]-a.levels[rule.Violation], b.levels[rule.Warning]-a.levels[rule.Warning],
		cmp.Compare(b.Verdict, a.Verdict), cmp.Compare(b.tail, a.tail), cmp.Compare(b.tokens(), a.tokens())); order != 0 {
		return order
	}
	return cmp.Or(slices.Compare(a.Trace[:], b.Trace[:]), slices.Compare(a.Span[:], b.Span[:]))
}

// findIndex returns the index of run's entry, or -1 if run is nil or not listed.
func (l *runList) findIndex(run *audit.Run) int {
	if e := l.byRun[run]; e != nil {
		return e.index
	}
	return -1
}

func (e *entry) usage() record.Spend { return record.SpendOf(e.Totals) }

func (e *entry) tokens() int64 { return e.Totals.Input + e.Totals.Output }

// sampleCharts selects the runs that get a chart. It takes them round-robin from the top of each list that the
// page can show, so that rare findings and clean runs get charts even when one finding is frequent.
func (l *runList) sampleCharts() {
	type view struct {
		service string
		rule    *rule.Rule
		level   rule.Level
		verdict record.Verdict
	}
	queues := [][]*entry{l.entries}
	for _, order := range []func(a, b *entry) int{
		func(a, b *entry) int { return a.Totals.Cost.Amount.Compare(b.Totals.Cost.Amount) },
		func(a, b *entry) int { return cmp.Compare(a.tokens(), b.tokens()) },
		func(a, b *entry) int { return cmp.Compare(a.Reported, b.Reported) },
		func(a, b *entry) int { return cmp.Compare(a.Start, b.Start) },
	} {
		queues = append(queues, slices.SortedFunc(slices.Values(l.entries), func(a, b *entry) int { return cmp.Or(order(b, a), a.index-b.index) }))
	}
	views, byView := newIndexer[view](), map[view][]*entry{}
	enqueue := func(v view, e *entry) {
		views.intern(v)
		byView[v] = append(byView[v], e)
	}
	for _, e := range l.entries {
		for _, f := range e.Findings {
			enqueue(view{service: f.Service, rule: f.Rule, level: f.Level}, e)
		}
		enqueue(view{service: e.Service, verdict: e.Verdict}, e)
	}
	queues = append(queues, mapSlice(views.keys, func(v view) []*entry { return slices.Compact(byView[v]) })...)
	// Each list's first run comes before any list's second.
	for drawn := 0; len(queues) > 0 && drawn < l.limits.waterfalls; queues = queues[1:] {
		queue := queues[0]
		if len(queue) == 0 {
			continue
		}
		if !queue[0].hasChart {
			queue[0].hasChart = true
			drawn++
		}
		queues = append(queues, queue[1:])
	}
}
