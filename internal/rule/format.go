package rule

import (
	"fmt"
	"time"
)

// formatSubject names the subject span in a message, as in `tool "search"`.
func (f *Finding) formatSubject(noun string) string {
	if f.Name == "" {
		return fmt.Sprintf("%s %s", noun, f.Span)
	}
	return fmt.Sprintf("%s %q", noun, f.Name)
}

// formatRelated names the related span, always with its id.
func (f *Finding) formatRelated(noun string) string {
	location := "span " + f.Related.String()
	if !f.RelatedTrace.IsEmpty() {
		location += " in trace " + f.RelatedTrace.String()
	}
	if f.RelatedName == "" {
		return fmt.Sprintf("%s (%s)", noun, location)
	}
	return fmt.Sprintf("%s %q (%s)", noun, f.RelatedName, location)
}

// formatDuration rounds ns to a readable precision.
func formatDuration(ns int64) string {
	d := time.Duration(ns)
	switch {
	case d >= time.Second:
		d = d.Round(time.Millisecond)
	case d >= time.Millisecond:
		d = d.Round(100 * time.Microsecond)
	}
	return d.String()
}
