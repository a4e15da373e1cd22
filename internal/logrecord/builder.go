package logrecord

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/reuse"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Stage says which usage of a trace is due for records.
type Stage uint8

// The stages.
const (
	// Open has only the usage that belongs to a run of another trace, whose state may expire before this trace closes.
	Open Stage = iota
	// Closed has all usage but what waits for another trace.
	Closed
	// Compacting has all usage. What waits for a missing parent stays in the trace state, as pending records.
	Compacting
	// Ended has all usage.
	Ended
)

// Input is a trace with its whole state log loaded.
type Input struct {
	Trace *assembly.Trace
	// Joins, Runs and Counter must be built if the trace has GenAI spans.
	Joins   *runstats.JoinTable
	Runs    *runstats.RunTable
	Counter *runstats.Counter
	// Verdict is that of the runs that are not faulty. If it is zero, they keep that of their last record.
	Verdict record.Verdict
	Stage   Stage
}

// Output is what [Builder.Build] appends to.
type Output struct {
	Records   []Record
	Transfers []Transfer
	Update    *record.EmissionUpdate
	// IsWaiting is set if usage is left that only a recount or the trace's timeout can record.
	IsWaiting bool
}

// Builder builds the records of runs. It reuses its memory.
type Builder struct {
	Input
	output Output

	attribution runstats.CostAttribution
	increments  incrementTable
	statuses    statusTable
	attributes  attributeResolver

	accumulators []accumulator
	indexByKey   map[accumulatorKey]int
	// pendingCount is the number of pending records that the trace state will have.
	pendingCount int
	// identity is scratch space for the argument of newUID.
	identity []byte
}

// An accumulator sums the unrecorded usage of the spans that have the same run, attribute values and route.
type accumulator struct {
	Record
	// first is the first of those spans, and run their run or nil.
	first, run *tree.Node
	route      route
	// identity is the sum of the spans' identities, which does not depend on their order.
	identity uint64
}

type accumulatorKey struct {
	run        *tree.Node
	route      route
	valuesHash uint64
}

// Build appends to output what the trace state does not list as recorded. Its records are valid until the next call.
func (b *Builder) Build(input Input, output Output) Output {
	b.Input = input
	b.output = output
	b.accumulators = b.accumulators[:0]
	b.indexByKey = reuse.EmptyMap(b.indexByKey)
	b.pendingCount = len(b.Trace.State.Emission.Pending)
	b.statuses.reset(&b.Input)
	if b.Trace.HasGenAI {
		b.addSpans()
	}
	for i := range b.accumulators {
		b.finishAccumulator(&b.accumulators[i])
	}
	b.resolvePending()
	b.addStatusChanges()
	return b.output
}

func (b *Builder) addSpans() {
	t := b.Trace
	b.attribution.BuildWhole(t, b.Joins)
	b.increments.reset(t, b.Stage >= Compacting)
	b.increments.reattribute(&b.attribution, func(n *tree.Node) bool {
		_, isDue := b.findRoute(n, b.attribution.RunOf(n))
		return isDue
	})
	b.statuses.build(&b.attribution)
	b.attributes.build(t, b.Runs)
	// A run's first record has the attribute values of its own span.
	for _, status := range b.statuses.runs[1:] {
		b.addSpan(status.span)
	}
	for _, n := range t.Preorder {
		if n.IsGenAI() && !n.IsAggregate && b.attribution.RunOf(n) != n {
			b.addSpan(n)
		}
	}
}

func (b *Builder) addSpan(n *tree.Node) {
	run := b.attribution.RunOf(n)
	route, isDue := b.findRoute(n, run)
	if !isDue {
		return
	}
	// A step above only joined tools is a part of other traces' runs.
	startsRun := n == run && b.statuses.of(run).last.Count == 0 && (n.IsAgent() || !b.Joins.OmitsRun(b.Runs.ServiceRuns.Of(n)))
	increment := b.increments.takeIncrement(n, b.output.Update)
	if increment.isZero() && !startsRun {
		return
	}
	sum := b.findOrAddAccumulator(n, run, route)
	sum.identity += increment.identity
	sum.Run.Usage.Add(&increment.usage)
	sum.Run.ModelCalls += increment.modelCalls
	sum.Run.ToolCalls += increment.toolCalls
	if run == nil {
		sum.Start, sum.End = min(sum.Start, n.Start), max(sum.End, n.End)
		sum.Run.Outcome = max(sum.Run.Outcome, b.statuses.outcomes.Of(n, nil))
	}
}

var valuesSeed = maphash.MakeSeed()

func (b *Builder) findOrAddAccumulator(n, run *tree.Node, route route) *accumulator {
	attributes := b.attributes.resolve(n, run)
	// Most spans belong with the span before them.
	if last := len(b.accumulators) - 1; last >= 0 && b.accumulators[last].run == run && b.accumulators[last].route == route && slices.Equal(b.accumulators[last].Run.Attributes, attributes) {
		return &b.accumulators[last]
	}
	key := accumulatorKey{run: run, route: route}
	for _, attribute := range attributes {
		key.valuesHash += maphash.Comparable(valuesSeed, attribute)
	}
	index, found := b.indexByKey[key]
	if !found {
		index = len(b.accumulators)
		b.indexByKey[key] = index
		added := accumulator{Record: newRecord(b.Trace, n), first: n, run: run, route: route}
		added.Span = [8]byte{}
		added.Run.Attributes = b.attributes.retain(attributes)
		b.accumulators = append(b.accumulators, added)
	}
	return &b.accumulators[index]
}

func (b *Builder) finishAccumulator(sum *accumulator) {
	r := &sum.Record
	r.Run.IsPriced = b.Trace.Settings.Prices != nil
	r.Run.Conversation = b.attributes.conversation.Of(cmp.Or(sum.run, sum.first), sum.run).Text
	r.Run.Verdict = b.statuses.getVerdict(sum.first)
	b.identity = r.Run.appendUsage(binary.BigEndian.AppendUint64(b.identity[:0], sum.identity))
	r.UID = newUID(b.Trace, b.identity)
	b.dispatch(r, sum.run, sum.route)
}

// dispatch emits r, or passes it along route. run is the run in this trace that has spent its usage, or nil.
func (b *Builder) dispatch(r *Record, run *tree.Node, route route) {
	if run != nil {
		b.statuses.assign(r, run)
	}
	if b.shouldRoute(r, route) {
		b.forwardRecord(r, route)
		return
	}
	if r.Span.IsEmpty() {
		b.statuses.assign(r, nil)
	}
	b.output.Records = append(b.output.Records, *r)
}

// addStatusChanges adds a record without usage for each run whose status differs from its last record's, and updates the emission state.
func (b *Builder) addStatusChanges() {
	for i := range b.statuses.runs {
		status := &b.statuses.runs[i]
		if status.span != nil && status.isOutdated() && b.Stage != Open {
			r := Record{Run: Run{Attributes: b.attributes.retain(b.attributes.resolve(status.span, status.span))}}
			r.Run.Conversation = b.attributes.conversation.Of(status.span, status.span).Text
			b.statuses.assign(&r, status.span)
			r.UID = newUID(b.Trace, status.appendIdentity(nil))
			b.output.Records = append(b.output.Records, r)
		}
		if status.Count > status.last.Count {
			b.output.Update.Runs = append(b.output.Update.Runs, status.RecordedRun)
		}
	}
}
