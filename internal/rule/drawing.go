package rule

import "github.com/genaivalidator/genaivalidatorprocessor/internal/genai"

// Drawing says how a waterfall shows a finding, beyond the rule's id on the subject span.
type Drawing struct {
	// Ancestor is for the model call, tool or agent nearest above the subject span.
	Subject, Related, Ancestor Mark
	// Guides are the times that a span should not have crossed.
	Guides []int64
}

// Mark is what is drawn on one span. Each part is optional.
type Mark struct {
	Note string
	Tone Tone
	// Excess is the part of the span that is at fault.
	Excess Interval
	Times  []int64
}

// Interval is in nanoseconds since the epoch.
type Interval struct{ Start, End int64 }

// Tone says what part a span has in a fault.
type Tone string

// The tones.
const (
	// Blame goes with a rule's id.
	Blame   Tone = "blame"
	Wrong   Tone = "wrong"
	Right   Tone = "right"
	Neutral Tone = "neutral"
)

// Draw returns the drawing of a finding whose two spans are both available.
func (r *Rule) Draw(f *Finding, subject, related *genai.SpanMetadata) Drawing {
	if r.draw == nil {
		return Drawing{}
	}
	return r.draw(f, subject, related)
}

func getIntervalBefore(s *genai.SpanMetadata, limit int64) Interval {
	return Interval{s.Start, min(s.End, limit)}
}

func getIntervalAfter(s *genai.SpanMetadata, limit int64) Interval {
	return Interval{max(s.Start, limit), s.End}
}
