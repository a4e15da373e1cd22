// Package report writes an audit's result as text, JSON, JUnit XML or Markdown,
// and has the code that all reports share.
package report

import (
	"bufio"
	"io"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/baseline"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// Never is the level above all others, at which no finding fails a check.
const Never = rule.Violation + 1

// Report is a result with the user's options.
type Report struct {
	*audit.Result
	Version, Profile string
	FailOn           rule.Level
	// Baseline is nil unless the result was compared with one.
	Baseline *baseline.Comparison
	// Verbose explains findings of level info, and those in the baseline, like any other.
	Verbose bool
	// Inputs has the names of the input paths.
	Inputs []string
	// Notices describes the input that was skipped.
	Notices []string
	// Color turns a terminal's colors on in text.
	Color bool
}

// Format is one output format of the report.
type Format struct {
	Name string
	// Retention selects the parts of a result that the format shows, without --verbose or a baseline.
	Retention audit.Retention

	// Write may leave write errors to the buffer, which keeps the first.
	Write func(*Report, *bufio.Writer) error
}

// Formats lists this package's formats, the default first.
var Formats = []Format{
	{"text", audit.Retention{MinLevel: rule.Warning, Trees: true}, (*Report).writeText},
	{"json", audit.Retention{MinLevel: rule.Info, Runs: true}, (*Report).writeJSON},
	{"junit", audit.Retention{MinLevel: rule.Info}, (*Report).writeJUnit},
	{"markdown", audit.Retention{MinLevel: rule.Warning, Trees: true}, (*Report).writeMarkdown},
}

// Write writes the report in a format.
func (r *Report) Write(w io.Writer, format Format) error {
	buffer := bufio.NewWriterSize(w, 64<<10)
	if err := format.Write(r, buffer); err != nil {
		return err
	}
	return buffer.Flush()
}

// Passed reports whether no finding fails the check.
func (r *Report) Passed() bool {
	return !slices.ContainsFunc(r.Groups, func(g *audit.Group) bool { return len(r.FailingFindings(g)) > 0 })
}

// Threshold is the value of --fail-on.
func (r *Report) Threshold() string {
	if r.FailOn == Never {
		return "never"
	}
	return r.FailOn.String()
}

// Outcome returns "Passed" or "Failed".
func (r *Report) Outcome() string {
	if r.Passed() {
		return "Passed"
	}
	return "Failed"
}
