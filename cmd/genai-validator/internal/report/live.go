package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/waterfall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
)

// A LiveEntry is one item in the output of the listen command: a finding, or else a run.
type LiveEntry struct {
	Finding *audit.Finding
	Run     *audit.Run
	// Verdict replaces that of Run, which assumes that no more spans arrive.
	Verdict record.Verdict
	// IsUpdate is set if the run was printed before, with other values.
	IsUpdate bool
}

var verdictStyles = map[record.Verdict]style{record.Clean: green, record.Pending: faint, record.Incomplete: yellow, record.Faulty: red}

// FormatLive returns a line for each run in entries, and an explanation with a chart for each finding.
func (r *Report) FormatLive(entries []LiveEntry, now time.Time) string {
	var text strings.Builder
	w := textWriter{r, &text, r.Color}
	generator := waterfall.NewGenerator(r.Result)
	for _, entry := range entries {
		f := entry.Finding
		if f == nil {
			w.writeLiveRun(entry, now)
			continue
		}
		if !strings.HasSuffix(text.String(), "\n\n") {
			w.writeLine("")
		}
		w.writeLine("%s  %s in %s", w.formatLevel(f.Level), w.applyStyle(bold, f.Rule.ID), w.applyStyle(bold, ServiceName(f.Service)))
		w.writeExample(f, generator)
		w.writeLine("")
	}
	return text.String()
}

func (w textWriter) writeLiveRun(entry LiveEntry, now time.Time) {
	run, totals := entry.Run, &entry.Run.Totals
	details := []string{
		formatLabel(run.Role, run.DisplayName()), formatDuration(int64(run.Reported)),
		FormatCount(totals.ModelCalls, "model call"), FormatCount(totals.ToolCalls, "tool call"), FormatCount(totals.Input+totals.Output, "token"),
	}
	if entry.Verdict == record.Pending {
		// The duration is that of the first span, which may not be the run's.
		details = append(slices.Delete(details, 1, 2), "waiting for spans that have not ended or were not exported")
	}
	suffix := run.Trace.String()[:8]
	if entry.IsUpdate {
		suffix += " (updated)"
	}
	w.writeLine("%s  %s  %s: %s  %s", w.applyStyle(faint, now.Format(time.TimeOnly)), w.applyStyle(verdictStyles[entry.Verdict], fmt.Sprintf("%-6s", entry.Verdict)),
		w.applyStyle(bold, ServiceName(run.Service)), strings.Join(details, ", "), w.applyStyle(faint, suffix))
}
