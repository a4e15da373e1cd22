package runstats

import (
	"github.com/cespare/xxhash/v2"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// RunCount is a number of runs of one service: those with a verdict, those that violate a rule, or those that violate any.
type RunCount struct {
	Service    string
	Dimensions genai.Dimensions
	Verdict    record.Verdict
	// Rule is nil if Verdict or AnyViolation is set.
	Rule *rule.Rule
	// AnyViolation is set for the runs that violate at least one rule. Unlike the
	// verdict Faulty, it includes violations proved after the run's span was released.
	AnyViolation bool
	Runs         int
}

// anyRule selects the runs that violate at least one rule. No real rule can have its id.
var anyRule = &rule.Rule{ID: "*"}

// Counter counts each run once over all releases of its trace, and once more for each
// rule that it violates. It reuses its memory.
//
// While parents are missing, an apparent run may turn out to be part of another. So each release
// counts up to the minimum that the trace can end with, and records that number in the trace state.
type Counter struct {
	// FinalRuns has an element for each group of each final run that has a root span.
	FinalRuns []FinalRun

	groups     []runGroup
	indexByKey map[genai.ID]int
}

// FinalRun is the membership of a run in the group with a key.
type FinalRun struct {
	Span *tree.Node
	Key  genai.ID
}

// A runGroup is all runs of a service if rule is nil, or else those that violate rule.
type runGroup struct {
	key     genai.ID
	service string
	rule    *rule.Rule
	// finalCount counts the runs that stay separate whichever spans arrive, and provisionalCount the others.
	finalCount, provisionalCount int
	// lacksRootSpan is set if the root span of a provisional run is still to come.
	lacksRootSpan bool
	// isFaulty is set, only if rule is nil, if the service is responsible for a violation.
	isFaulty bool
}

// getMinCount returns the minimum number of runs. A violation is counted at once, but
// a run is not counted before its root span, which carries its verdict, has arrived.
func (g *runGroup) getMinCount() int {
	if g.rule == nil && g.lacksRootSpan {
		return g.finalCount
	}
	return max(g.finalCount, min(g.provisionalCount, 1))
}

// Build replaces the contents of c with the runs of t. final is set if no more spans can arrive.
func (c *Counter) Build(t *assembly.Trace, runs *tree.ServiceRuns, joins *JoinTable, final bool) {
	c.FinalRuns = c.FinalRuns[:0]
	c.groups = c.groups[:0]
	c.indexByKey = reuse.EmptyMap(c.indexByKey)
	for i := range runs.All {
		if run := &runs.All[i]; !joins.OmitsRun(run) {
			c.addRun(c.findOrAddGroup(run.Span.Service, nil), run, final)
		}
	}
	for _, service := range t.Summary.FaultyServices {
		c.findOrAddGroup(service, nil).isFaulty = true
	}
	c.addViolations(t, runs, joins, final)
}

func (c *Counter) addViolations(t *assembly.Trace, runs *tree.ServiceRuns, joins *JoinTable, final bool) {
	type runViolation struct {
		run  *tree.ServiceRun
		rule *rule.Rule
	}
	seen := map[runViolation]bool{}
	for v := range joins.listViolations(t, runs, rule.Violation) {
		run := runs.Of(v.responsible)
		if run == nil || seen[runViolation{run, v.rule}] || joins.OmitsRun(run) {
			continue
		}
		service := run.Span.Service
		if run.Implicit && !run.Span.IsRooted() && !final {
			service = FindRequestingService(t, v.responsible)
		}
		c.findOrAddGroup(service, nil).isFaulty = true
		for _, r := range [...]*rule.Rule{v.rule, anyRule} {
			if !seen[runViolation{run, r}] {
				seen[runViolation{run, r}] = true
				c.addRun(c.findOrAddGroup(service, r), run, final)
			}
		}
	}
}

func (c *Counter) addRun(g *runGroup, run *tree.ServiceRun, final bool) {
	if !final && !run.IsFinal() {
		g.provisionalCount++
		g.lacksRootSpan = g.lacksRootSpan || !run.Span.IsAgent()
		return
	}
	g.finalCount++
	if !run.Implicit {
		c.FinalRuns = append(c.FinalRuns, FinalRun{run.Span, g.key})
	}
}

// AddFinalRuns adds countOf(key) final runs to each group, for runs that [Counter.Build] has not seen.
func (c *Counter) AddFinalRuns(countOf func(key genai.ID) int) {
	for i := range c.groups {
		c.groups[i].finalCount += countOf(c.groups[i].key)
	}
}

// VerdictOf returns Faulty if service is responsible for a violation, and otherwise fallback.
func (c *Counter) VerdictOf(service string, fallback record.Verdict) record.Verdict {
	if c.findOrAddGroup(service, nil).isFaulty {
		return record.Faulty
	}
	return fallback
}

// Count appends to counts the runs that t.State has not counted, and adds them to update.
// fallback is the verdict of the runs that are not faulty.
func (c *Counter) Count(counts []RunCount, t *assembly.Trace, fallback record.Verdict, update *record.StateUpdate) []RunCount {
	for i := range c.groups {
		g := &c.groups[i]
		added := g.getMinCount() - t.State.CountedRuns[g.key]
		if added <= 0 {
			continue
		}
		count := RunCount{Service: g.service, Dimensions: t.DimensionsOf(g.service), Runs: added}
		switch {
		case g.rule == anyRule:
			count.AnyViolation = true
		case g.rule != nil:
			count.Rule = g.rule
		case g.isFaulty:
			count.Verdict = record.Faulty
		default:
			count.Verdict = fallback
		}
		counts = append(counts, count)
		for range added {
			update.CountedRuns = append(update.CountedRuns, g.key)
		}
	}
	return counts
}

// findOrAddGroup returns a pointer that is valid until the next call.
func (c *Counter) findOrAddGroup(service string, r *rule.Rule) *runGroup {
	key := getGroupKey(service, r)
	index, found := c.indexByKey[key]
	if !found {
		index = len(c.groups)
		c.indexByKey[key] = index
		c.groups = append(c.groups, runGroup{key: key, service: service, rule: r})
	}
	return &c.groups[index]
}

// getGroupKey hashes only names, because the key is stored.
func getGroupKey(service string, r *rule.Rule) genai.ID {
	key := genai.ID(xxhash.Sum64String(service))
	if r != nil {
		key = key*31 + getRuleKey(r)
	}
	return key
}

// findSubject returns the span that f is about, or target, which f is attached to, if that span is not loaded.
func findSubject(t *assembly.Trace, f *rule.Finding, target *tree.Node) *tree.Node {
	if found := t.Find(f.Span); found != nil && target.ID != f.Span {
		return found
	}
	return target
}

// FindResponsibleSpan returns a span of the run that has to fix f, which is attached to target.
// Where work outlives or precedes a run, that is the run, even if the work is another service's.
func FindResponsibleSpan(t *assembly.Trace, runs *tree.ServiceRuns, f *rule.Finding, target *tree.Node) *tree.Node {
	subject := findSubject(t, f, target)
	if run := t.Find(f.Related); run != nil && f.RelatedTrace.IsEmpty() && assembly.CanBeRun(&run.SpanMetadata) && subject.IsDescendantOf(run) {
		return run
	}
	// A missing parent is reported on a fragment's root, which need not be a GenAI span.
	for _, n := range t.Preorder[subject.PreorderIndex():] {
		if n != subject && !n.IsDescendantOf(subject) {
			break
		}
		if runs.Of(n) != nil {
			return n
		}
	}
	return subject
}

// CompactCountedRuns returns the keys of t.State.CountedRuns that stay valid after compaction. It
// omits those of runs whose root span is aggregated, which would otherwise be taken for later runs'.
// It adds those of the runs that joins omits, since their aggregates no longer show that.
func CompactCountedRuns(t *assembly.Trace, joins *JoinTable, isAggregated func(*tree.Node) bool) (keys []genai.ID) {
	var runs tree.ServiceRuns
	runs.Build(&t.Tree)
	joins.classifyRuns(t, &runs)
	keptByService := map[string]int{}
	removedByKey := map[genai.ID]int{}
	for _, run := range runs.All {
		switch key := getGroupKey(run.Span.Service, nil); {
		case joins.OmitsRun(&run):
			keys = append(keys, key)
		case run.Implicit || !isAggregated(run.Span):
			keptByService[run.Span.Service]++
		default:
			removedByKey[key]++
		}
	}
	rules := append(t.Settings.Rules.All(), nil, anyRule)
	for service, kept := range keptByService {
		for _, r := range rules {
			key := getGroupKey(service, r)
			for range min(t.State.CountedRuns[key]-removedByKey[key], kept) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
