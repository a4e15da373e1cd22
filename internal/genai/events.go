package genai

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/ptrace"
)

// readEvents reads the events that apply to the span's role. It is called before the span's counts are corrected.
func (r *Reader) readEvents(events ptrace.SpanEventSlice) {
	s := &r.span
	var stream streamCounts
	for _, event := range events.All() {
		if IsAnnotation(event.Name()) {
			r.Annotated = true
			continue
		}
		if fields := allDialects.events[s.Role][event.Name()]; fields != nil {
			r.spanAttributes.readFields(fields, &mappedAttributes{sent: event.Attributes()})
		}
		if s.Role != Agent && s.Role != Model {
			continue
		}
		r.mapped.apply(r.Mappings, event.Attributes())
		if !hasUsageKey(&r.mapped) {
			continue
		}
		r.parseAttributes(&r.eventAttributes, &r.mapped)
		time := max(int64(event.Timestamp()), 0)
		if s.Role == Agent {
			r.addUsageEvent(time)
		} else {
			stream.add(&r.eventAttributes, time)
		}
	}
	stream.mergeInto(&r.spanAttributes)
}

func hasUsageKey(attributes *mappedAttributes) bool {
	for key := range attributes.All() {
		if strings.HasPrefix(key, ConventionsUsagePrefix) {
			return true
		}
	}
	return false
}

// streamCounts has the latest value of each count in a model span's usage events, which are running totals.
type streamCounts struct {
	usageObject
	times      [countKinds]int64
	modalities modalityCounts
}

func (c *streamCounts) add(event *parsedAttributes, time int64) {
	usage := event.getUsage()
	if time >= slices.Max(c.times[:]) && event.modalities.hasAny {
		c.modalities = event.modalities
		for count := range c.modalities.text {
			// The parts replace an earlier event's whole.
			usage[count] = cmp.Or(usage[count], c.modalities.sum(count))
		}
	}
	before := c.usage
	for count, tokens := range usage {
		if tokens > 0 && time >= c.times[count] {
			c.usage[count] = tokens
			c.times[count] = time
		}
	}
	// A total applies only to the counts of its own event.
	if usage.HasSameTotals(c.usage) {
		c.total = event.total.value
	} else if !before.HasSameTotals(c.usage) {
		c.total = 0
	}
}

// mergeInto adds the counts to a as if they were attributes, unless those disagree with them.
func (c *streamCounts) mergeInto(a *parsedAttributes) {
	for _, direction := range directions {
		if own, streamed := a.usage[direction.count].value, c.usage[direction.count]; own > 0 && streamed > 0 && own != streamed {
			return
		}
	}
	if !c.usage.IsAtLeast(a.getUsage()) {
		// The total lacks a count that only an attribute has.
		c.total = 0
	}
	c.usageObject.mergeInto(a, priorityFallback)
	if !a.modalities.hasAny {
		a.modalities = c.modalities
	}
}

// addUsageEvent adds the event in r.eventAttributes to an agent's.
func (r *Reader) addUsageEvent(time int64) {
	a := &r.eventAttributes
	var turn SpanMetadata
	a.readCounts(&turn)
	if !turn.Usage.HasTokens() {
		return
	}
	calls := slices.Clone(a.listedCalls)
	if id := NewID(a.call.value); id != 0 {
		calls = append(calls, id)
	}
	r.span.Events = append(r.span.Events, UsageEvent{Time: time, Usage: turn.Usage, Calls: sortUnique(calls)})
}

// applyUsageEvents sorts an agent's events, and takes its usage from them if no attribute has it.
func (s *SpanMetadata) applyUsageEvents() {
	slices.SortStableFunc(s.Events, func(a, b UsageEvent) int { return cmp.Compare(a.Time, b.Time) })
	if !s.Usage.HasTokens() {
		s.Usage = sumEventUsage(s.Events)
	}
}
