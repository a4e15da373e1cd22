package report

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/waterfall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// TextWidth is where prose is wrapped.
const TextWidth = 100

const (
	maxTextRows = 10
	// maxTextExamples bounds the groups that are explained. The rest get a line each.
	maxTextExamples  = 50
	maxTextListItems = 10
)

// A style is a parameter of a terminal's Select Graphic Rendition.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "1;31"
	green  style = "1;32"
	yellow style = "1;33"
	blue   style = "1;34"
)

var levelStyles = [...]style{rule.Off: plain, rule.Info: blue, rule.Warning: yellow, rule.Violation: red}

type textWriter struct {
	*Report
	out     io.StringWriter
	colored bool
}

func (w textWriter) writeLine(format string, args ...any) {
	_, _ = w.out.WriteString(strings.TrimRight(fmt.Sprintf(format, args...), " ") + "\n")
}

func (w textWriter) applyStyle(s style, text string) string {
	if !w.colored || s == plain {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

func (r *Report) writeText(out *bufio.Writer) error {
	w := textWriter{r, out, r.Color}
	w.writeSummary()
	groups, notes := r.splitGroups()
	w.writeGroups(groups)
	w.writeInfoSummaries(notes)
	w.writeChanges()
	color := green
	if !r.Passed() {
		color = red
	}
	w.writeLine("\n%s: %s", w.applyStyle(color, r.Outcome()), r.formatConclusion())
	return nil
}

func (w textWriter) formatLevel(level rule.Level) string {
	return w.applyStyle(levelStyles[level], strings.ToUpper(level.String()))
}

func (w textWriter) writeGroups(groups []*audit.Group) {
	generator := waterfall.NewGenerator(w.Result)
	examples := 0
	needsBlankLine := true
	for _, g := range groups {
		example, suffix := w.selectExample(g), ""
		if example == nil {
			suffix = ", as in the baseline"
		}
		explained := example != nil && examples < maxTextExamples
		if explained || needsBlankLine {
			w.writeLine("")
		}
		w.writeLine("%s  %s in %s: %s in %s%s", w.formatLevel(g.Level), w.applyStyle(bold, g.Rule.ID), w.applyStyle(bold, ServiceName(g.Service)),
			FormatCount(g.Count, "finding"), FormatCount(g.Traces, "trace"), suffix)
		needsBlankLine = explained
		if explained {
			w.writeExample(example, generator)
			examples++
		}
	}
}

func (w textWriter) writeInfoSummaries(notes []infoSummary) {
	if len(notes) == 0 {
		return
	}
	w.writeLine("")
	for _, n := range notes {
		w.writeLine("%s  %s in %s: %s", w.formatLevel(rule.Info), w.applyStyle(bold, n.rule.ID), n.formatServices(ServiceName), FormatCount(n.findingCount, "finding"))
	}
	w.writeLine("%s", w.applyStyle(faint, "      Add --verbose for an example and a fix of each."))
}

func (w textWriter) writeChanges() {
	changes := w.Changes()
	if len(changes) > 0 {
		w.writeLine("")
	}
	for _, c := range changes {
		location, color := ServiceName(c.Service), green
		if c.Agent != "" {
			location += ", agent " + EscapeUnprintable(c.Agent)
		}
		if c.Tool != "" {
			location += ", tool " + EscapeUnprintable(c.Tool)
		}
		if c.Status.Regressed() {
			color = levelStyles[c.Level]
		}
		w.writeLine("%s  %s %s in %s: %s, before %s", w.applyStyle(color, fmt.Sprintf("%-6s", strings.ToUpper(c.Status.String()))),
			c.Level, w.applyStyle(bold, EscapeUnprintable(c.Rule)), location, FormatRunRatio(c.Now), FormatRunRatio(c.Before))
	}
}

func (w textWriter) writeEntry(title, format string, args ...any) {
	w.writeLine("%s %s", w.applyStyle(bold, fmt.Sprintf("%-14s", title)), fmt.Sprintf(format, args...))
}

func (w textWriter) writeSummary() {
	total := &w.Total
	counted, naive := audit.NewTokens(total.Counted), audit.NewTokens(total.Naive)
	w.writeEntry("Checked", "%s", w.InputSummary())
	if w.WithoutGenAI > 0 {
		w.writeEntry("", "%s had no recognized agent, model call or tool", FormatCount(w.WithoutGenAI, "trace"))
		w.writeEntry("", "for a framework with attributes of its own, set mappings and value_mappings in --config")
	}
	w.writeEntry("Runs", "%s: %s", FormatNumber(w.RunCount), w.VerdictSummary())
	if untrusted := w.Verdicts[record.Clean] - w.Trusted; untrusted > 0 {
		w.writeEntry("", "%s not trusted for an eval; --format json says why", FormatCount(untrusted, "clean run"))
	}
	w.writeEntry("Tokens", "counted:        %s input, %s output", FormatNumber(counted.Input), FormatNumber(counted.Output))
	w.writeEntry("", "naively summed: %s input, %s output (%s)", FormatNumber(naive.Input), FormatNumber(naive.Output), FormatNaiveError(w.NaiveError))
	if unexplained := audit.NewTokens(total.Unexplained); unexplained.Sum() > 0 {
		w.writeEntry("", "unexplained:    %s input, %s output (on agents, beyond their calls)", FormatNumber(unexplained.Input), FormatNumber(unexplained.Output))
	}
	if w.Priced {
		w.writeEntry("Cost", "%s", w.TotalCost())
	}
	if loops := w.LoopSummary(); loops != "" {
		w.writeEntry("Loops", "%s", loops)
	}
	w.writeEntry("Tool calls", "%s requested, %s executed; %.2f per inference (%s)",
		FormatNumber(total.Requested), FormatNumber(total.Executed), w.ToolsPerInference(), FormatCount(total.ModelCalls, "model call"))
	if latency := &w.Latency; latency.Agents > 0 {
		w.writeEntry("Agent latency", "reported:  %s", formatStats(latency.Reported))
		w.writeEntry("", "effective: %s (work outlived %s of %s)", formatStats(latency.Effective), FormatNumber(latency.Outlived), FormatCount(latency.Agents, "agent"))
	}
	w.writeList("Exempt", len(w.Exempt), "finding; --format json has all", func(i int) string {
		g := w.Exempt[i]
		return fmt.Sprintf("%s of %s (%s) in %s", FormatCount(g.Count, "finding"), g.Rule.ID, g.Level, ServiceName(g.Service))
	})
	w.writeList("Quarantined", len(w.Quarantined), "span", func(i int) string {
		q := w.Quarantined[i]
		return fmt.Sprintf("%s of %s in %s", FormatCount(q.Spans, "span"), formatLabel(q.Role, q.Name), ServiceName(q.Service))
	})
	w.writeList("Notices", len(w.Notices), "notice; --format json has all", func(i int) string { return EscapeUnprintable(w.Notices[i]) })
}

// writeList writes the first maxTextListItems of count summary entries, and the number of the rest followed by suffix.
func (w textWriter) writeList(title string, count int, suffix string, formatItem func(int) string) {
	for i := range min(count, maxTextListItems) {
		w.writeEntry(title, "%s", formatItem(i))
		title = ""
	}
	if count > maxTextListItems {
		w.writeEntry("", "and %s of %s", FormatCount(count-maxTextListItems, "more kind"), suffix)
	}
}

func formatStats(s audit.DurationStats) string {
	return fmt.Sprintf("mean %s, p95 %s, max %s", formatDuration(s.Mean), formatDuration(s.P95), formatDuration(s.Max))
}

func (w textWriter) writeExample(f *audit.Finding, generator *waterfall.Generator) {
	message, fix := ExplainWithSource(f)
	w.writeLine("%s\n", WrapText(EscapeUnprintable(message), "  ", "  ", TextWidth))
	w.writeChart(generator.BuildFindingChart(f, maxTextRows))
	w.writeLine("\n%s", WrapText(EscapeUnprintable(fix), "  Fix: ", "       ", TextWidth))
}
