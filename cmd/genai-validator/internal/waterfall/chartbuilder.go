package waterfall

import (
	"cmp"
	"math"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

const (
	maxLanes = 4
	// maxRelatedRows limits the rows of a related trace, so that the subject's trace dominates.
	maxRelatedRows = 12
)

// A chartBuilder selects and marks the spans of one chart.
type chartBuilder struct {
	generator *Generator
	maxRows   int
	lanes     []*laneBuilder
	guides    []int64
}

// getLane returns the lane of trace id. It adds one if the trace is known and maxLanes allows it.
func (s *chartBuilder) getLane(id pcommon.TraceID) *laneBuilder {
	if lane := s.findLane(id); lane != nil || len(s.lanes) == maxLanes {
		return lane
	}
	t := s.generator.getTrace(id)
	if t == nil {
		return nil
	}
	lane := &laneBuilder{indexedTree: t, maxRows: s.maxRows, rows: map[*tree.Node]*Row{}}
	if len(s.lanes) > 0 {
		lane.maxRows = min(s.maxRows, maxRelatedRows)
	}
	s.lanes = append(s.lanes, lane)
	return lane
}

func (s *chartBuilder) findLane(id pcommon.TraceID) *laneBuilder {
	if i := slices.IndexFunc(s.lanes, func(l *laneBuilder) bool { return l.ID == id }); i >= 0 {
		return s.lanes[i]
	}
	return nil
}

// addFinding selects a finding's spans, if they fit, and marks them.
func (s *chartBuilder) addFinding(f *audit.Finding) {
	own := s.getLane(f.Trace)
	if own == nil {
		return
	}
	subject := own.findSpan(f.Span)
	if subject == nil || !own.selectSpan(subject) {
		return
	}
	if other := s.getLane(cmp.Or(f.RelatedTrace, f.Trace)); other != nil {
		if related := other.Find(f.Related); related != nil {
			other.selectSpan(related)
		}
	}
	s.markFinding(f, own, subject)
}

// markFinding adds the marks that f's rule defines. It is idempotent.
func (s *chartBuilder) markFinding(f *audit.Finding, own *laneBuilder, subject *tree.Node) {
	row := own.rows[subject]
	row.Level = max(row.Level, f.Level)
	row.addMark(rule.Mark{Note: f.Rule.ID, Tone: rule.Blame}, f.Level, nil)
	other := s.findLane(cmp.Or(f.RelatedTrace, f.Trace))
	if other == nil {
		return
	}
	related := other.Find(f.Related)
	if related == nil {
		return
	}
	drawing := f.Rule.Draw(&f.Finding, &subject.SpanMetadata, &related.SpanMetadata)
	row.addMark(drawing.Subject, f.Level, drawing.Guides)
	if row := other.rows[related]; row != nil {
		row.addMark(drawing.Related, f.Level, drawing.Guides)
	}
	if drawing.Ancestor.Note != "" && subject.GenAIAncestor != nil {
		own.getRow(subject.GenAIAncestor).addMark(drawing.Ancestor, f.Level, nil)
	}
	s.guides = appendUnique(s.guides, drawing.Guides...)
}

func (r *Row) addMark(m rule.Mark, level rule.Level, guides []int64) {
	if m.Note != "" {
		r.Notes = appendUnique(r.Notes, Note{m.Note, m.Tone, level})
	}
	if m.Excess.End > m.Excess.Start {
		excess := Excess{Interval: m.Excess}
		for _, guide := range guides {
			excess.Overrun = m.Excess.End - guide
			if excess.Overrun <= 0 {
				excess.Overrun = m.Excess.Start - guide
			}
		}
		r.Excesses = appendUnique(r.Excesses, excess)
	}
	r.EventTimes = appendUnique(r.EventTimes, m.Times...)
}

func appendUnique[T comparable](list []T, values ...T) []T {
	for _, value := range values {
		if !slices.Contains(list, value) {
			list = append(list, value)
		}
	}
	return list
}

func (s *chartBuilder) build() *Chart {
	for _, lane := range s.lanes {
		lane.addContext()
		lane.addNamedSteps()
		s.markContextSpans(lane)
	}
	c := &Chart{Start: math.MaxInt64, Guides: s.guides}
	for _, builder := range s.lanes {
		lane := builder.build()
		for _, row := range lane.Rows {
			if row.HasValidTimes() {
				c.Start, c.End = min(c.Start, row.Start), max(c.End, row.End)
			}
		}
		c.Lanes = append(c.Lanes, lane)
	}
	c.Start = min(c.Start, c.End)
	return c
}

// markContextSpans marks the findings on context spans, which would otherwise look healthy. Marks can add rows.
func (s *chartBuilder) markContextSpans(lane *laneBuilder) {
	for i := 0; i < len(lane.visible); i++ { //nolint:intrange // The list grows.
		for _, f := range lane.findings[lane.visible[i]] {
			s.markFinding(f, lane, lane.visible[i])
		}
	}
}
