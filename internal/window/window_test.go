package window_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly/assemblytest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/window"
)

var (
	firstSeed = flag.Int("first-seed", 0, "the first seed for comparing windows with full loading")
	seeds     = flag.Int("seeds", 160, "how many seeds to compare them on")
)

const (
	tr, tr2 tracetest.Trace = 1, 2

	idA, idB = "call_7f3a9c2e41d8a", "call_5b1e8d7c93f2b"
)

type spans = []tracetest.Span

var builtin = rule.Builtin()

// A stream releases traces in parts, as a shard does.
type stream struct {
	evaluator *evaluate.Evaluator
	index     *correlate.Index
	rules     *rule.Set
	// With passesOthers, spans without GenAI content are released unevaluated.
	usesWindows, passesOthers, indexesEarly bool
	states                                  map[pcommon.TraceID]*traceState
	// loaded counts spans, and partial the releases that were decided from a window.
	loaded, releases, partial int
}

type traceState struct {
	log       []byte
	index     *window.Index
	spanCount int
}

func (s *traceState) getInput(held string) evaluate.Input {
	return evaluate.Input{IndexedLog: s.log[:s.index.Size()], Index: s.index, Log: string(s.log[s.index.Size():]), Held: held}
}

// An outcome is all that a release shows to its caller.
type outcome struct {
	evaluate.Result
	IsComplete, AwaitsParents bool
	DependentTraceIDs         []pcommon.TraceID
	SharedEntries             map[string][]byte
	Decisions                 []record.Decision
	Update                    record.StateUpdate
}

func newStream(settings *policy.Settings, usesWindows bool) *stream {
	index := correlate.New(correlate.Settings{Window: time.Minute, Tolerances: settings.Tolerances, Share: true})
	return &stream{
		evaluator: evaluate.New(settings, index), index: index, rules: settings.Rules, usesWindows: usesWindows, states: map[pcommon.TraceID]*traceState{},
	}
}

func (s *stream) getState(trace pcommon.TraceID) *traceState {
	if s.states[trace] == nil {
		s.states[trace] = &traceState{}
	}
	return s.states[trace]
}

// release takes spans of one trace. Its outcome is valid until the next call.
func (s *stream) release(trace pcommon.TraceID, part []arrivingSpan, release evaluate.Release) (out outcome) {
	key := evaluate.TraceKey{Trace: trace}
	state := s.getState(trace)
	var held []byte
	for i := range part {
		span := &part[i].SpanMetadata
		s.index.Observe(0, trace, span, 0)
		if s.passesOthers && !span.IsGenAI() {
			state.log = record.AppendUnevaluatedSpan(state.log, span)
		} else {
			held = span.Pack(held)
		}
	}
	state.spanCount += len(part)
	if held == nil && !release.Final {
		return out
	}
	if s.indexesEarly {
		s.evaluator.IndexTrace(key, state.getInput(string(held)), 0)
	}
	e := s.evaluator.Analyze(key, state.getInput(string(held)))
	if others := e.DependentTraceIDs(); len(others) > 0 {
		for _, other := range others {
			s.evaluator.IndexTrace(evaluate.TraceKey{Trace: other}, s.getState(other).getInput(""), 0)
		}
		e = s.evaluator.Analyze(key, state.getInput(string(held)))
	}
	out.IsComplete = e.IsComplete()
	out.AwaitsParents = e.AwaitsParents()
	var sharedKeys []correlate.SharedKey
	if g := e.Graph(); g != nil {
		sharedKeys = correlate.ListSharedKeys(0, g, func(n *tree.Node) bool { return !n.Released })
	}
	r := e.Decide(release, 0)
	s.loaded += s.evaluator.LoadCount()
	s.releases++
	out.SharedEntries = map[string][]byte{}
	for _, sharedKey := range sharedKeys {
		out.SharedEntries[sharedKey.String()], _ = s.index.Merge(sharedKey, nil, 0)
	}
	if len(r.Tree().Nodes) < state.spanCount {
		s.partial++
	}
	state.log = r.AppendLog(state.log)
	if s.usesWindows {
		state.index = r.UpdateIndex(state.log)
	}
	for _, span := range r.Spans {
		if span.Copy {
			state.spanCount--
		}
	}
	// A shard appends each join to its issuer's log, which discards that log's index.
	for _, join := range r.Joins {
		s.getState(join.IssuerTrace).index = nil
	}
	out.DependentTraceIDs = e.DependentTraceIDs()
	out.copyResult(r, s.rules)
	if len(out.DependentTraceIDs) > 0 {
		for _, id := range append(out.DependentTraceIDs, trace) {
			notified := s.getState(id)
			notified.index = nil
			if log := s.evaluator.StoreJoins(evaluate.TraceKey{Trace: id}, string(notified.log)); log != nil {
				notified.log = log
			}
		}
	}
	return out
}

// copyResult omits what has no meaning: pointers, and the order of run counts.
func (o *outcome) copyResult(r *evaluate.Result, rules *rule.Set) {
	o.Result = evaluate.Result{
		HasGenAI: r.HasGenAI, Verdict: r.Verdict, LacksParents: r.LacksParents, Open: r.Open, HasCopies: r.HasCopies, HasMixedActions: r.HasMixedActions,
	}
	o.Findings = append(o.Findings, r.Findings...)
	o.Exempt = append(o.Exempt, r.Exempt...)
	o.Measures = append(o.Measures, r.Measures...)
	o.Agents = append(o.Agents, r.Agents...)
	formatKey := func(c runstats.RunCount) string { return fmt.Sprintf("%s %p %s", c.Service, c.Rule, c.Verdict) }
	o.RunCounts = slices.SortedFunc(slices.Values(r.RunCounts), func(a, b runstats.RunCount) int { return cmp.Compare(formatKey(a), formatKey(b)) })
	for _, run := range r.Runs {
		o.Runs = append(o.Runs, runstats.Run{Span: run.Span, Verdict: run.Verdict})
	}
	for _, span := range r.Spans {
		d := *span.Decision
		d.Findings = append([]rule.Finding(nil), d.Findings...)
		o.Decisions = append(o.Decisions, d)
	}
	for added := range record.ReadLog(string(r.AppendLog(nil)), rules) {
		if added.Kind == record.KindUpdate {
			o.Update = added.Update
			slices.Sort(o.Update.CountedRuns)
		}
	}
}

func randomSettings(t testing.TB, random *rand.Rand) *policy.Settings {
	config := policy.DefaultConfig()
	config.Profile, config.Action = oneOf(random, "default", "strict"), oneOf(random, "annotate", "quarantine", "drop")
	config.Scope = oneOf(random, "span", "subtree", "trace")
	config.Prices.Models = map[string]price.ModelConfig{"m1": {Input: new(3.0), Output: new(15.0)}}
	if random.IntN(2) == 0 {
		config.Budget = oneOf(random,
			policy.BudgetConfig{ModelCalls: new(1 + random.Int64N(50))}, policy.BudgetConfig{ToolCalls: new(1 + random.Int64N(50))}, policy.BudgetConfig{Tokens: new(1 + random.Int64N(150_000))})
	}
	config.Budget.RepeatedToolCalls = new(int64(4))
	if random.IntN(4) == 0 {
		config.Exempt = []policy.Exemption{{Rule: oneOf(random, "tool_not_under_model", "usage_missing", "tool_wrong_parent"), Service: "shop"}}
	}
	if random.IntN(3) == 0 {
		config.CustomRules = map[string]policy.CustomRuleConfig{"house": {
			Role: "tool", Condition: "true", Message: "No.", Level: oneOf(random, "warning", "violation"), UnlessAgent: oneOf(random, nil, []string{"s1"}),
		}}
	}
	if random.IntN(3) == 0 {
		config.Overrides = []policy.OverrideConfig{{Match: map[string]any{"service.name": "other"}, Profile: "strict", Budget: policy.BudgetConfig{ModelCalls: new(int64(2))}}}
	}
	settings, err := config.Load(builtin)
	require.NoError(t, err)
	return settings
}

// matchSettings does what reading a span does for custom rules and overrides.
func matchSettings(random *rand.Rand, settings *policy.Settings, all []arrivingSpan) {
	for i := range all {
		if custom := settings.Rules.Lookup("house"); custom != nil && all[i].Role == genai.Tool && random.IntN(10) == 0 {
			all[i].Matched = []genai.ID{custom.Custom.Key}
		}
		if len(settings.Overrides) > 0 && all[i].Service == "other" {
			all[i].Override = settings.Overrides[0].ID
		}
	}
}

// addRepeatedCalls gives the tools a few names and content hashes, and truncates some outputs.
func addRepeatedCalls(random *rand.Rand, all []arrivingSpan) {
	nameCount, hashCount := oneOf(random, 1, 3, 8), oneOf[uint32](random, 1, 3, 10)
	for i := range all {
		switch span := &all[i]; {
		case span.Role == genai.Tool:
			span.Name = fmt.Sprint("tool", random.IntN(nameCount))
			span.ContentHash = random.Uint32N(hashCount + 1)
		case span.Role == genai.Model && random.IntN(10) == 0:
			span.Flags |= genai.ReachedTokenLimit
		}
	}
}

func randomStateLoss(random *rand.Rand, all []arrivingSpan) evaluate.StateLoss {
	loss := evaluate.StateLoss{Timeout: time.Hour, Now: all[len(all)-1].at, Watermark: record.EvictionWatermark{Service: 1, Tenant: 1}}
	switch limit := all[random.IntN(len(all))].at - 1; random.IntN(12) {
	case 0:
		loss.Watermark = record.EvictionWatermark{Service: limit, Tenant: limit}
	case 1:
		loss.Watermark.Tenant = limit
	case 2:
		loss.Timeout, loss.Now = 3*time.Second, limit
	default:
	}
	return loss
}

func TestWindowGivesTheSameResultAsFullLoading(t *testing.T) {
	var recordings [][]arrivingSpan
	for _, c := range corpus.Cases(t, "*") {
		recordings = append(recordings, readSpans(c.Requests(t)...))
	}
	releases, partial, count := 0, 0, *seeds
	if testing.Short() {
		count /= 10
	}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		var all []arrivingSpan
		switch seed % 4 {
		case 0:
			all = concatenateTraces(random, func() []arrivingSpan { return oneOf(random, recordings...) })
		case 1:
			all = concatenateTraces(random, func() []arrivingSpan {
				return readSpans(tracetest.Request(tracetest.Generate(random, tr, random.IntN(5) == 0).Spans...))
			})
		default:
			all = randomShape(random).build(random)
		}
		s := compareStreams(t, seed, random, injectFaults(random, all))
		releases, partial = releases+s.releases, partial+s.partial
	}
	t.Logf("%d of %d releases were decided from a window", partial, releases)
	assert.Greater(t, partial, releases/3)
}

func TestSplitRunGivesTheSameResultAsFullLoading(t *testing.T) {
	releases, partial, count := 0, 0, *seeds/2
	if testing.Short() {
		count /= 10
	}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		s := compareStreams(t, seed, random, injectFaults(random, randomEarlyAgentShape(random).build(random)))
		releases, partial = releases+s.releases, partial+s.partial
	}
	t.Logf("%d of %d releases were decided from a window", partial, releases)
	assert.Greater(t, partial, releases/10)
}

// compareStreams returns the stream with windows.
func compareStreams(t *testing.T, seed int, random *rand.Rand, all []arrivingSpan) *stream {
	settings, loss := randomSettings(t, random), randomStateLoss(random, all)
	matchSettings(random, settings, all)
	addRepeatedCalls(rand.New(rand.NewPCG(uint64(seed), 2)), all)
	full, windowed := newStream(settings, false), newStream(settings, true)
	full.passesOthers, full.indexesEarly = random.IntN(4) == 0, random.IntN(6) == 0
	windowed.passesOthers, windowed.indexesEarly = full.passesOthers, full.indexesEarly
	largest, earlyIn := oneOf(random, 1, 4, 10, 25), oneOf(random, 1, 2, 10, 1000)
	for len(all) > 0 {
		size, trace := 1, all[0].trace
		for most := min(1+random.IntN(largest), len(all)); size < most && all[size].trace == trace; {
			size++
		}
		release := evaluate.Release{StateLoss: loss, Overdue: random.IntN(200) == 0}
		if random.IntN(earlyIn) == 0 {
			release.Reason = oneOf(random, record.ReasonMaxTraceAge, record.ReasonMemory)
		}
		expected, actual := full.release(trace, all[:size], release), windowed.release(trace, all[:size], release)
		if !assert.Equal(t, expected, actual, "seed %d, release %d", seed, full.releases) {
			return windowed
		}
		all = all[size:]
	}
	end := evaluate.Release{StateLoss: loss, Overdue: true, Final: true}
	assert.Equal(t, full.release(tr.ID(), nil, end), windowed.release(tr.ID(), nil, end), "seed %d, at the end", seed)
	return windowed
}

func TestALongRunLoadsEachSpanOnlyAFewTimes(t *testing.T) {
	if testing.Short() {
		t.Skip("runs without -short")
	}
	config := policy.DefaultConfig()
	config.Budget.ModelCalls = new(int64(300))
	budgeted, err := config.Resolve(builtin)
	require.NoError(t, err)
	for name, s := range map[string]traceShape{
		"an open agent":                {ids: "strong"},
		"content":                      {ids: "strong", listed: true},
		"no ids":                       {},
		"one weak id":                  {ids: "same", listed: true},
		"counted weak ids":             {ids: "counted", listed: true},
		"uninstrumented tools":         {ids: "strong", listed: true, noTools: true},
		"a graph":                      {ids: "strong", listed: true, steps: true, noAgent: true},
		"sub-agents":                   {ids: "strong", listed: true, subAgents: true},
		"a fault in every turn":        {ids: "strong", listed: true, faulty: true},
		"parallel workers":             {ids: "strong", listed: true, workers: 3},
		"parallel workers in steps":    {ids: "strong", workers: 3, steps: true},
		"parallel with weak ids":       {ids: "counted", listed: true, workers: 3},
		"a session":                    {ids: "strong", listed: true, runs: 120},
		"a session with weak ids":      {ids: "counted", listed: true, runs: 120},
		"a session, root early":        {ids: "strong", runs: 120, root: "early"},
		"a session of graphs":          {ids: "strong", runs: 120, root: "early", steps: true, noAgent: true},
		"a session with few tools":     {ids: "strong", listed: true, runs: 120, noTools: true},
		"a faulty session, root late":  {ids: "strong", listed: true, runs: 120, root: "late", faulty: true},
		"agent first":                  {ids: "strong", listed: true, earlyAgent: "no total"},
		"agent and root first":         {ids: "strong", root: "first", earlyAgent: "no total"},
		"agent first, with a total":    {ids: "strong", listed: true, root: "first", earlyAgent: "total"},
		"agent first, with steps":      {ids: "strong", steps: true, earlyAgent: "total"},
		"agent first, with sub-agents": {ids: "strong", listed: true, subAgents: true, earlyAgent: "no total"},
		"agent first, with weak ids":   {ids: "counted", listed: true, earlyAgent: "no total"},
		"an agent that ended early":    {ids: "strong", listed: true, root: "early", earlyAgent: "ended"},
	} {
		s.workers, s.runs = max(s.workers, 1), max(s.runs, 1)
		s.turns = 1200 / s.workers / s.runs
		all := s.build(rand.New(rand.NewPCG(1, 2)))
		// Every 400 spans another tool loops, between calls that repeat those of the whole run.
		for i := range all {
			if all[i].Role == genai.Tool {
				all[i].Name = fmt.Sprint("tool", i/400*min(i%5, 1))
				all[i].ContentHash = 1
			}
		}
		for _, settings := range []*policy.Settings{assemblytest.Resolve(t, policy.DefaultConfig()), budgeted} {
			windowed := newStream(settings, true)
			for part := range slices.Chunk(all, 10) {
				windowed.release(tr.ID(), part, evaluate.Release{})
			}
			// Full loading would take a twentieth of the spans, which is 50 or more.
			perSpan := float64(windowed.loaded) / float64(len(all))
			t.Logf("%s: %.1f loads a span", name, perSpan)
			assert.Less(t, perSpan, 15.0, name)
		}
	}
}

func TestATraceReleasedAtOnceGetsNoIndex(t *testing.T) {
	windowed := newStream(assemblytest.Resolve(t, policy.DefaultConfig()), true)
	all := traceShape{workers: 1, runs: 1, turns: 100}.build(rand.New(rand.NewPCG(1, 2)))
	windowed.passesOthers = true
	require.True(t, windowed.release(tr.ID(), all, evaluate.Release{}).Open)
	assert.Nil(t, windowed.states[tr.ID()].index)
}

func TestIndexReportsItsMemory(t *testing.T) {
	for _, s := range []traceShape{{runs: 1, turns: 3000, ids: "strong"}, {runs: 1000, turns: 2, ids: "strong", root: "early"}} {
		s.workers = 1
		windowed := newStream(assemblytest.Resolve(t, policy.DefaultConfig()), true)
		all := s.build(rand.New(rand.NewPCG(1, 2)))
		for part := range slices.Chunk(all, 500) {
			windowed.release(tr.ID(), part, evaluate.Release{})
		}
		o := windowed.states[tr.ID()]
		windowed.evaluator = nil
		reported, with := o.index.Bytes(), tracetest.LiveHeap()
		o.index = nil
		freed := with - tracetest.LiveHeap()
		assert.InEpsilon(t, freed, reported, 0.25, "%+v", s)
		runtime.KeepAlive(o)
	}
}

func BenchmarkRunInParts(b *testing.B) {
	all := traceShape{workers: 1, runs: 1, turns: 3300, ids: "strong"}.build(rand.New(rand.NewPCG(1, 2)))
	for _, parts := range []int{1, 10, 100, 1000} {
		b.Run(fmt.Sprint(parts), func(b *testing.B) {
			var held []string
			for part := range slices.Chunk(all, len(all)/parts+1) {
				var packed []byte
				for i := range part {
					packed = part[i].Pack(packed)
				}
				held = append(held, string(packed))
			}
			j := newStream(assemblytest.Resolve(b, policy.DefaultConfig()), true).evaluator
			for b.Loop() {
				var o traceState
				for _, part := range held {
					r := j.Analyze(evaluate.TraceKey{}, o.getInput(part)).Decide(evaluate.Release{}, 0)
					o.log = r.AppendLog(o.log)
					o.index = r.UpdateIndex(o.log)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(all)), "ns/span")
		})
	}
}
