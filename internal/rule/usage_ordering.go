package rule

import (
	"fmt"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

// openAtEvent is the variant in which the tool had not ended at the event.
const openAtEvent = 1

const (
	eventTime         = "event_time_unix_nano"
	eventOffsetNS     = "event_offset_ns"
	eventOutputTokens = "event_output_tokens"
)

var usageOrdering = &Rule{
	ID: "usage_ordering", Default: Violation, Strict: Violation,
	Summary: "An agent records its usage only as span events, and a tool is open at one or starts before the first.",
	Harm:    "Anything that attributes tokens to tools by time is off by one turn, or bills a tool that had not yet run.",
	Fix: "Put each turn's usage on a chat span of its own. If that isn't possible, add the usage event first and " +
		"open the turn's tools after it, or name the tool's gen_ai.tool.call.id on the event.",
	Healthy: "A single event after all tools, which is the closing total, and an event that names the tool's call id. " +
		"Times are compared exactly within one resource.",
	RelatedKey: "agent_span_id", NumberKeys: []string{eventTime, eventOffsetNS, eventOutputTokens},
	lastVariant: openAtEvent,

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		for _, tool := range p.Tools {
			event := p.Usage.FindMisplacedEvent(tool)
			if event == nil {
				continue
			}
			r := p.report(tool, tool.Agent)
			r.set(eventTime, event.Time)
			r.set(eventOffsetNS, event.Time-tool.Start)
			r.set(eventOutputTokens, event.Usage[genai.Output])
			r.fromAbsence = true
			if event.Time < tool.End {
				r.Variant = openAtEvent
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		format := "%s started %s before %s recorded its first usage (%d output tokens), so usage lags by a turn."
		if f.Variant == openAtEvent {
			format = "%s had been open for %s when %s recorded a turn's usage (%d output tokens)."
		}
		return fmt.Sprintf(format, f.formatSubject("Tool"), formatDuration(f.Number(eventOffsetNS)), f.formatRelated("its agent"), f.Number(eventOutputTokens)), ""
	},

	draw: func(f *Finding, tool, _ *genai.SpanMetadata) Drawing {
		event := f.Number(eventTime)
		d := Drawing{Subject: Mark{Excess: getIntervalBefore(tool, event)}, Related: Mark{Note: "usage events", Tone: Neutral}, Guides: []int64{event}}
		if event < tool.End {
			d.Subject.Times = []int64{event}
		}
		return d
	},
}
