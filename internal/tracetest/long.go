package tracetest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// RescaleTimes rescales spans to begin at start and to last from seconds to hours. It preserves their order in
// time, and consecutive ends are at most maxGap apart. After the last agent ends, nothing indicates that
// more spans will come, so the remaining ones end within minutes.
func RescaleTimes(random *rand.Rand, spans []Span, start, maxGap time.Duration) {
	var timestamps []pcommon.Timestamp
	isEnd := map[pcommon.Timestamp]bool{}
	callEnds := map[pcommon.Timestamp]bool{}
	var lastAgent pcommon.Timestamp
	for _, s := range spans {
		timestamps = append(timestamps, s.StartTimestamp(), s.EndTimestamp())
		isEnd[s.EndTimestamp()] = true
		callEnds[s.EndTimestamp()] = hasOperation(s, "chat")
		if hasOperation(s, "invoke_agent") {
			lastAgent = max(lastAgent, s.EndTimestamp())
		}
	}
	slices.Sort(timestamps)
	rescaled := map[pcommon.Timestamp]pcommon.Timestamp{}
	now := Time(0) + pcommon.Timestamp(start)
	remainingGap := maxGap
	maxStep := [...]time.Duration{2 * time.Second, 90 * time.Second, maxGap}[random.IntN(3)]
	timestamps = slices.Compact(timestamps)
	for i, timestamp := range timestamps {
		// No interval gets shorter, so a difference that exceeded a tolerance still does.
		var step time.Duration
		if i > 0 {
			step = time.Duration(timestamp - timestamps[i-1])
		}
		if timestamp > lastAgent {
			remainingGap = min(remainingGap, 5*time.Minute)
		}
		// The spans that record one model call end together, and a cache hit stays short.
		isCacheHit := callEnds[timestamp] && step < time.Millisecond
		if random.IntN(4) == 0 && !isCacheHit && (!callEnds[timestamp] || !isEnd[timestamps[i-1]]) {
			step += time.Duration(random.Int64N(int64(max(min(maxStep, remainingGap), 1))))
		}
		now += pcommon.Timestamp(step)
		remainingGap -= step
		if isEnd[timestamp] {
			remainingGap = maxGap
		}
		rescaled[timestamp] = now
	}
	for _, s := range spans {
		s.SetStartTimestamp(rescaled[s.StartTimestamp()])
		s.SetEndTimestamp(rescaled[s.EndTimestamp()])
	}
}

func hasOperation(s Span, name string) bool {
	operation, found := s.Attributes().Get("gen_ai.operation.name")
	return found && operation.Str() == name
}

// DistributeAcrossServices moves some sub-agents, with their descendants, to separate services.
func DistributeAcrossServices(random *rand.Rand, spans []Span) {
	byID := map[pcommon.SpanID]int{}
	for i, s := range spans {
		byID[s.SpanID()] = i
	}
	// A token convention is confirmed per service, so spans that rely on one are not moved.
	pinned := map[int]bool{}
	for i, s := range spans {
		for at, known := i, s.library == "beside"; known; at, known = byID[spans[at].ParentSpanID()] {
			pinned[at] = true
		}
	}
	// A parent starts before its children.
	order := make([]int, len(spans))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(spans[a].StartTimestamp(), spans[b].StartTimestamp()) })
	moved := map[int]bool{}
	for _, i := range order {
		parent, hasParent := byID[spans[i].ParentSpanID()]
		switch {
		case !hasParent, pinned[i], spans[i].service != "shop":
		case hasOperation(spans[i], "invoke_agent") && hasOperation(spans[parent], "execute_tool") && random.IntN(2) == 0:
			spans[i] = spans[i].WithService(fmt.Sprint(spans[parent].service, "/", random.IntN(2)))
			moved[i] = true
			if random.IntN(2) == 0 {
				spans[i].WithKind(ptrace.SpanKindServer)
			}
		case moved[parent]:
			spans[i] = spans[i].WithService(spans[parent].service)
			moved[i] = true
		}
	}
}

// Export is a request with the time at which it is sent.
type Export struct {
	At      time.Time
	Request ptrace.Traces
}

// exportInterval is the SDKs' default.
const exportInterval = 5 * time.Second

// Exports returns the requests that one SDK per service would send, sorted by time. Each SDK exports its
// ended spans every exportInterval.
func Exports(random *rand.Rand, spans []Span) []Export {
	type batch struct {
		service string
		at      time.Time
	}
	phases, batches := map[string]time.Duration{}, map[batch][]Span{}
	var order []batch
	for _, s := range slices.SortedStableFunc(slices.Values(spans), func(a, b Span) int { return cmp.Compare(a.EndTimestamp(), b.EndTimestamp()) }) {
		if phases[s.service] == 0 {
			phases[s.service] = 1 + time.Duration(random.Int64N(int64(exportInterval)))
		}
		phase := phases[s.service]
		next := batch{s.service, s.EndTimestamp().AsTime().Add(-phase).Truncate(exportInterval).Add(exportInterval + phase)}
		if batches[next] == nil {
			order = append(order, next)
		}
		batches[next] = append(batches[next], s)
	}
	slices.SortStableFunc(order, func(a, b batch) int { return a.at.Compare(b.at) })
	exports := make([]Export, len(order))
	for i, b := range order {
		exports[i] = Export{b.at, Request(batches[b]...)}
	}
	return exports
}
