// Package waterfall selects the spans that show a run or a finding, and marks them.
// All reports draw the same charts.
package waterfall

import (
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// Chart is one or more traces on one time axis.
type Chart struct {
	// Lanes has the subject's own trace first.
	Lanes []*Lane
	// Start and End are nanoseconds since the epoch, as all times here are.
	Start, End int64
	// Guides are the timestamps that a span should not have crossed.
	Guides []int64
}

// Position maps timestamp to the axis, from 0 to 1.
func (c *Chart) Position(timestamp int64) float64 {
	return min(max(float64(timestamp-c.Start)/float64(max(c.End-c.Start, 1)), 0), 1)
}

// Lane is the part of one trace that is drawn.
type Lane struct {
	Trace pcommon.TraceID
	// Rows has parents before their children.
	Rows []*Row
	// Hidden counts the spans that are omitted, and HiddenWithFindings those of them with a warning or a violation.
	Hidden, HiddenWithFindings int
}

// Row is one span. Its Name falls back to [audit.Result.FindSpanName].
type Row struct {
	genai.SpanMetadata
	// Depth counts the rows above this one in the tree.
	Depth int
	// Counted is set if the span's tokens are included in the totals.
	Counted bool
	// Level is the highest level of the span's findings, or off.
	Level    rule.Level
	Notes    []Note
	Excesses []Excess
	// EventTimes are the times of usage events.
	EventTimes []int64
}

// Note is a label next to a span.
type Note struct {
	Text string    `json:"text"`
	Tone rule.Tone `json:"tone"`
	// Level is the level of the finding that the label belongs to.
	Level rule.Level `json:"level"`
}

// Excess is a part of a span's interval that violates a rule.
type Excess struct {
	rule.Interval
	// Overrun is how far the span reaches past the timestamp that it should not have
	// crossed. It is negative if the span began too soon, and 0 without such a timestamp.
	Overrun int64
}
