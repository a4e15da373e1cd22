package htmlreport

import (
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/waterfall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// A chart counts time from its start, since a script's numbers can't hold nanoseconds since the epoch.
type chart struct {
	Length int64   `json:"length"`
	Guides []int64 `json:"guides"`
	Lanes  []lane  `json:"lanes"`
}

type lane struct {
	Trace              string `json:"trace"`
	Hidden             int    `json:"hidden"`
	HiddenWithFindings int    `json:"hiddenOffenders"`
	Rows               []row  `json:"rows"`
}

type row struct {
	Depth      int              `json:"depth"`
	Role       genai.Role       `json:"role"`
	Name       int              `json:"name"`
	Service    int              `json:"service"`
	Span       string           `json:"span,omitzero"`
	Level      rule.Level       `json:"level,omitzero"`
	Time       []int64          `json:"time,omitempty"`
	Tokens     []int64          `json:"tokens,omitempty"`
	Counted    bool             `json:"counted,omitzero"`
	Failed     bool             `json:"failed,omitzero"`
	Notes      []waterfall.Note `json:"notes,omitempty"`
	Excesses   []excess         `json:"excesses,omitempty"`
	EventTimes []int64          `json:"moments,omitempty"`
}

type excess struct {
	Start   int64 `json:"start"`
	End     int64 `json:"end"`
	Overrun int64 `json:"overrun"`
}

// newChart returns nil if none of the spans is known, as for a finding that was only read from a quarantined span.
func newChart(c *waterfall.Chart, dict *dictionary) *chart {
	if len(c.Lanes) == 0 {
		return nil
	}
	toOffset := func(timestamp int64) int64 { return timestamp - c.Start }
	return &chart{Length: toOffset(c.End), Guides: mapSlice(c.Guides, toOffset), Lanes: mapSlice(c.Lanes, func(l *waterfall.Lane) lane {
		return lane{l.Trace.String(), l.Hidden, l.HiddenWithFindings, mapSlice(l.Rows, func(r *waterfall.Row) row { return newRow(r, toOffset, dict) })}
	})}
}

func newRow(r *waterfall.Row, toOffset func(int64) int64, dict *dictionary) row {
	out := row{
		Depth: r.Depth, Role: r.Role, Name: dict.internName(r.Name), Service: dict.internService(r.Service), Level: r.Level,
		Counted: r.Counted, Failed: r.HasAny(genai.Failed), Notes: r.Notes, EventTimes: mapSlice(r.EventTimes, toOffset),
		Excesses: mapSlice(r.Excesses, func(e waterfall.Excess) excess { return excess{toOffset(e.Start), toOffset(e.End), e.Overrun} }),
	}
	if r.Level != rule.Off {
		out.Span = r.ID.String()
	}
	if r.HasValidTimes() {
		out.Time = []int64{toOffset(r.Start), toOffset(r.End)}
	}
	if r.Usage.HasTokens() {
		out.Tokens = []int64{r.Usage[genai.Input], r.Usage[genai.Output]}
	}
	return out
}
