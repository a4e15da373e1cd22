package audit

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

func (r *Result) summarize(services map[string]*Service, quarantined map[SpanGroupKey]int) {
	r.Services = slices.SortedFunc(maps.Values(services), func(a, b *Service) int {
		return cmp.Or(cmp.Compare(NewTokens(b.Naive).Sum(), NewTokens(a.Naive).Sum()), cmp.Compare(a.Name, b.Name))
	})
	for kind, spans := range quarantined {
		r.Quarantined = append(r.Quarantined, Quarantined{kind, spans})
	}
	slices.SortFunc(r.Quarantined, func(a, b Quarantined) int {
		return cmp.Or(b.Spans-a.Spans, cmp.Compare(a.Service, b.Service), cmp.Compare(a.Role, b.Role), cmp.Compare(a.Name, b.Name))
	})
}

type groups map[groupKey]*Group

type groupKey struct {
	service string
	rule    *rule.Rule
	level   rule.Level
}

// get returns the group for key, and creates it if necessary.
func (groups groups) get(key groupKey) *Group {
	g := groups[key]
	if g == nil {
		g = &Group{Service: key.service, Rule: key.rule, Level: key.level}
		groups[key] = g
	}
	return g
}

// count counts f in its group, and returns the group. A trace's findings must be passed consecutively.
func (groups groups) count(f *Finding) *Group {
	g := groups.get(groupKey{f.Service, f.Rule, f.Level})
	g.Count++
	if g.lastTrace != f.Trace {
		g.Traces++
		g.lastTrace = f.Trace
	}
	return g
}

func (groups groups) sorted() []*Group {
	for _, g := range groups {
		slices.SortStableFunc(g.Findings, func(a, b *Finding) int { return cmp.Compare(b.examplePriority(), a.examplePriority()) })
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b *Group) int {
		return cmp.Or(cmp.Compare(b.Level, a.Level), b.Count-a.Count, cmp.Compare(a.Service, b.Service),
			rule.Compare(a.Rule, b.Rule), cmp.Compare(a.Rule.ID, b.Rule.ID))
	})
}

// examplePriority ranks a rule's findings as examples: by how long a tool outlived its agent, or else by whether
// the related span is known.
func (f *Finding) examplePriority() int64 {
	if tail, ok := f.Tail(); ok {
		return tail
	}
	if f.Related.IsEmpty() {
		return 0
	}
	return 1
}

// latencies has the durations of the outermost agents that have times.
type latencies struct {
	reported, effective []time.Duration
	outlived            int
}

func (l *latencies) add(run *Run) {
	if run.Role != genai.Agent || run.Effective == 0 {
		return
	}
	l.reported, l.effective = append(l.reported, run.Reported), append(l.effective, run.Effective)
	if run.Effective > run.Reported {
		l.outlived++
	}
}

func (l *latencies) summarize() Latency {
	if len(l.reported) == 0 {
		return Latency{}
	}
	return Latency{Agents: len(l.reported), Outlived: l.outlived, Reported: computeStats(l.reported), Effective: computeStats(l.effective)}
}

func computeStats(durations []time.Duration) DurationStats {
	slices.Sort(durations)
	var sum float64
	for _, d := range durations {
		sum += float64(d)
	}
	nearestRank := func(percent int) int64 { return int64(durations[(len(durations)*percent+99)/100-1]) }
	return DurationStats{int64(sum / float64(len(durations))), nearestRank(50), nearestRank(95), nearestRank(100)}
}
