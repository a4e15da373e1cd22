package window_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// A arrivingSpan is the metadata of a span, with its trace and the time at which it arrives.
type arrivingSpan struct {
	genai.SpanMetadata
	trace pcommon.TraceID
	at    int64
}

func readSpans(requests ...ptrace.Traces) (all []arrivingSpan) {
	reader := genai.Reader{DimensionKeys: []string{"service.name"}}
	for _, request := range requests {
		for _, resource := range request.ResourceSpans().All() {
			for span, metadata := range reader.All(resource) {
				all = append(all, arrivingSpan{clone(metadata), span.TraceID(), metadata.End})
			}
		}
	}
	return all
}

func clone(s *genai.SpanMetadata) (c genai.SpanMetadata) {
	r := pack.Read(string(s.Pack(nil)))
	c.Unpack(&r)
	return c
}

// A traceShape is a kind of long trace.
type traceShape struct {
	// Each of the workers does its runs one after another.
	workers, runs, turns int
	// root is "early" for one that ends first, "late" for one that ends last, "first" for one that only arrives first, or else missing.
	root string
	// ids are "strong", "same", "counted" or none, and listed is set if models list them.
	ids                                  string
	listed, steps, noAgent, noTools      bool
	subAgents, underModel, faulty, stops bool
	// earlyAgent makes the outermost agents arrive before their work: with a "total", with "no total", or "ended" before it.
	earlyAgent string
}

func randomShape(random *rand.Rand) traceShape {
	chance := func(oneIn int) bool { return random.IntN(oneIn) == 0 }
	s := traceShape{
		workers: oneOf(random, 1, 1, 2, 3), runs: oneOf(random, 1, 1, 4, 12), root: oneOf(random, "early", "late", "first", ""),
		ids: oneOf(random, "strong", "strong", "same", "counted", ""), listed: chance(2), steps: chance(3), noAgent: chance(5),
		noTools: chance(8), subAgents: chance(3), underModel: chance(3), faulty: chance(5), stops: chance(8),
	}
	s.turns = max(60/s.workers/s.runs, 2)
	return s
}

// randomEarlyAgentShape returns one long run whose agent arrives first.
func randomEarlyAgentShape(random *rand.Rand) traceShape {
	s := randomShape(random)
	s.workers, s.runs, s.turns, s.noAgent = 1, 1, 60, false
	s.earlyAgent = oneOf(random, "total", "no total", "ended")
	return s
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// A builder writes the spans of a traceShape.
type builder struct {
	traceShape
	*rand.Rand
	spans spans
	now   float64
	names int
	// output sums the output tokens of all calls so far.
	output int64
}

func (s traceShape) build(random *rand.Rand) []arrivingSpan {
	b, end := builder{traceShape: s, Rand: random}, 0.0
	for range s.workers {
		b.now = 10
		for range s.runs {
			b.run("root", s.turns, s.subAgents)
		}
		end = max(end, b.tick())
	}
	if end, exported := map[string]float64{"early": 5, "late": end, "first": end}[s.root]; exported {
		b.spans = append(b.spans, tr.Other("root", "", 0, end))
	}
	all := readSpans(tracetest.Request(b.spans...))
	for i := range all {
		if s.root == "first" && all[i].ParentID.IsEmpty() {
			all[i].at = 0
		}
		if s.earlyAgent != "" && all[i].ParentID == tracetest.SpanID("root") {
			all[i].at = 1
		}
		if s.stops && all[i].HasAny(genai.RequestedTools) {
			all[i].Flags ^= genai.RequestedTools | genai.Stopped | genai.StopsForTools
		}
	}
	return sortByArrival(all)
}

func (b *builder) name() string {
	b.names++
	return fmt.Sprint("s", b.names)
}

func (b *builder) tick() float64 {
	b.now += float64(1 + b.IntN(600))
	return b.now
}

func (b *builder) run(parent string, turns int, delegates bool) (input int64) {
	name, start := b.name(), b.tick()
	for turn := range turns {
		input += b.turn(name, turn, turn < turns-1, delegates)
	}
	span := tr.Agent(name, parent, start, b.tick())
	if b.noAgent {
		span = tr.Step(name, parent, start, b.now)
	}
	hasTotal := b.IntN(2) == 0
	switch {
	case b.earlyAgent == "" || parent != "root":
		if hasTotal {
			span.Usage(input, 0)
		}
	case b.earlyAgent == "total":
		span.Usage(input, b.output)
	case b.earlyAgent == "ended":
		span = tr.Agent(name, parent, start, start+5)
	}
	b.spans = append(b.spans, span)
	return input
}

func (b *builder) turn(run string, number int, asks, delegates bool) (input int64) {
	parent, start := run, b.tick()
	if b.steps {
		parent = b.name()
	}
	model, input := b.name(), 100+b.Int64N(5000)
	chat := tr.Chat(model, parent, b.tick(), b.tick())
	output := 1 + b.Int64N(99)
	b.output += output
	chat.Usage(input, output).Response(fmt.Sprintf("resp_1x%016x", b.Uint64())).Finish("stop")
	b.spans = append(b.spans, chat)
	var calls []string
	for i := 0; asks && i <= b.IntN(3)/2; i++ {
		calls = append(calls, map[string]string{
			"strong": fmt.Sprintf("call_1x%016x", b.Uint64()), "same": fmt.Sprint("call_", i), "counted": fmt.Sprint("call_", 2*number+i),
		}[b.ids])
	}
	if asks {
		if chat.Finish("tool_call"); b.listed && b.ids != "" {
			chat.WithToolCalls(calls...)
		}
	}
	for i := 0; i < len(calls) && !b.noTools; i++ {
		name, above, start := b.name(), parent, b.tick()
		if b.underModel {
			above = model
		}
		if delegates && b.IntN(6) == 0 {
			input += b.run(name, 2+b.IntN(6), false)
		} else if b.IntN(2) == 0 {
			b.spans = append(b.spans, tr.Other(b.name(), name, b.tick(), b.tick()))
		}
		b.spans = append(b.spans, tr.Tool(name, above, start, b.tick()).Call(calls[i]))
	}
	if b.faulty {
		other := b.name()
		b.spans = append(b.spans, tr.Chat(other, parent, b.tick(), b.tick()).Finish("stop"), tr.Tool(b.name(), other, b.tick(), b.tick()).Usage(5, 5).Total(1))
		if len(calls) > 0 {
			b.spans[len(b.spans)-1].Call(calls[0])
		}
	}
	if b.steps {
		b.spans = append(b.spans, tr.Step(parent, run, start, b.tick()))
	}
	return input
}

func sortByArrival(all []arrivingSpan) []arrivingSpan {
	slices.SortStableFunc(all, func(a, b arrivingSpan) int { return cmp.Compare(a.at, b.at) })
	return all
}

// concatenateTraces makes one long trace of the first trace of each of many short recordings. Their other traces stay apart.
func concatenateTraces(random *rand.Rand, next func() []arrivingSpan) (all []arrivingSpan) {
	root, now := tracetest.SpanID("root"), int64(tracetest.Time(10))
	switch random.IntN(4) {
	case 0:
		all = readSpans(tracetest.Request(tr.Other("root", "", 0, 5)))
	case 1:
		root = pcommon.SpanID{}
	}
	stretch, overlaps, keepsOthers := oneOf[int64](random, 1, 20), random.IntN(3) == 0, random.IntN(4) == 0
	for len(all) < 200 {
		recording, salt := next(), random.Uint64()&^3
		first, last := int64(math.MaxInt64), now
		for _, s := range recording {
			first = min(first, s.Start)
		}
		for _, s := range recording[:min(len(recording), 100)] {
			if s.trace != recording[0].trace && !keepsOthers {
				continue
			}
			s.SpanMetadata = clone(&s.SpanMetadata)
			s.rename(recording[0].trace, salt)
			if s.ParentID.IsEmpty() && s.trace == tr.ID() {
				s.ParentID = root
			}
			for i := range s.Events {
				s.Events[i].Time = now + (s.Events[i].Time-first)*stretch
			}
			s.Start, s.End = now+(s.Start-first)*stretch, now+(s.End-first)*stretch
			s.at, last = s.End, max(last, s.End)
			all = append(all, s)
		}
		if overlaps {
			last = now + random.Int64N(last-now+1)
		}
		now = last + random.Int64N(int64(2*time.Second))
	}
	return sortByArrival(all)
}

// rename gives a span fresh ids, but for weak ones, and moves it from a trace to the long one.
func (s *arrivingSpan) rename(from pcommon.TraceID, salt uint64) {
	span := func(id *pcommon.SpanID) {
		if !id.IsEmpty() {
			*id = record.SpanIDOf(record.KeyOf(*id) ^ genai.ID(salt))
		}
	}
	trace := func(id *pcommon.TraceID) {
		if *id == from {
			*id = tr.ID()
		} else {
			binary.BigEndian.PutUint64(id[:], salt)
		}
	}
	calls := func(ids []genai.ID) []genai.ID {
		for i := range ids {
			if ids[i].IsUnique() {
				ids[i] ^= genai.ID(salt)
			}
		}
		slices.Sort(ids)
		return ids
	}
	span(&s.ID)
	span(&s.ParentID)
	trace(&s.trace)
	s.Call, s.Response, s.Issued = calls([]genai.ID{s.Call})[0], calls([]genai.ID{s.Response})[0], calls(s.Issued)
	for i := range s.Links {
		span(&s.Links[i].Span)
		trace(&s.Links[i].Trace)
	}
	for i := range s.Events {
		calls(s.Events[i].Calls)
	}
}

// injectFaults gives a few spans the faults of instrumentation and of transport.
func injectFaults(random *rand.Rand, all []arrivingSpan) []arrivingSpan {
	for range oneOf(random, 0, 2, 8, 25) {
		i := random.IntN(len(all))
		j := oneOf(random, random.IntN(len(all)), random.IntN(i+1), max(i-random.IntN(8), 0))
		s, other := &all[i], all[j]
		switch random.IntN(20) {
		case 0:
			s.ParentID = other.ID
		case 1:
			s.ParentID = other.ParentID
		case 2:
			s.End = max(s.End, other.End) + int64(time.Second)
			s.at = s.End
		case 3:
			s.Start = min(s.Start, other.Start)
		case 4, 5, 6:
			s.at = max(s.at, other.at) + random.Int64N(int64(10*time.Second))
		case 7:
			s.at = other.at
		case 8:
			all = slices.Delete(all, i, i+1)
		case 9:
			other.at = s.at
			all = append(all, other)
		case 10:
			s.Links, s.Flags = []genai.Link{{Trace: other.trace, Span: other.ID}}, s.Flags|genai.Linked
		case 11:
			// A retry, or a cache hit.
			other.ID, other.ParentID = record.SpanIDOf(genai.ID(random.Uint64())), s.ParentID
			other.Start, other.End, other.at = s.Start, s.End, s.at
			all = append(all, other)
		case 12:
			// A second library.
			other.ID, other.Scope, other.Response, other.at = record.SpanIDOf(genai.ID(random.Uint64())), 7, 0, s.at
			all = append(all, other)
		case 13:
			s.Service, s.Resource, s.Dimensions = "other", 7, ""
		case 14:
			s.Usage, s.Added = oneOf(random, genai.Usage{}, other.Usage), genai.Correction{}
		case 15:
			s.Call, s.Issued = 0, nil
		case 16:
			s.ParentID = oneOf(random, pcommon.SpanID{}, record.SpanIDOf(genai.ID(random.Uint64())))
		case 17:
			skew := random.Int64N(int64(6*time.Second)) - int64(3*time.Second)
			s.Start, s.End = s.Start+skew, s.End+skew
		case 18:
			s.Flags ^= oneOf(random, genai.Entry, genai.Failed, genai.Embedding, genai.InvalidCount, genai.Entry|genai.Server)
		case 19:
			switch random.IntN(12) {
			case 0:
				s.Start = 0
			case 1:
				s.ID = other.ID
			case 2:
				s.Flags |= genai.RunningTotals
			case 3, 4, 5:
				s.trace, s.ParentID = tr2.ID(), pcommon.SpanID{}
			default:
			}
		}
	}
	return sortByArrival(all)
}
