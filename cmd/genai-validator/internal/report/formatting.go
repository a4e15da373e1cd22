package report

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// ExplainWithSource returns f's message and fix. The message says so if f was read from a quarantined span.
func ExplainWithSource(f *audit.Finding) (message, fix string) {
	message, fix = f.Explain()
	if f.Carried {
		message += " (Found by the Collector that quarantined the span.)"
	}
	return message, fix
}

var english = message.NewPrinter(language.English)

// EscapeUnprintable escapes characters that could control a terminal, or reorder the surrounding text.
func EscapeUnprintable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// WrapText breaks text into indented lines of at most width columns, where its words allow.
func WrapText(text, first, rest string, width int) string {
	var lines []string
	line, separator := first, ""
	for word := range strings.FieldsSeq(text) {
		if separator != "" && utf8.RuneCountInString(line)+1+utf8.RuneCountInString(word) > width {
			lines = append(lines, line)
			line, separator = rest, ""
		}
		line += separator + word
		separator = " "
	}
	return strings.Join(append(lines, line), "\n")
}

// FormatNumber formats n with thousands separators.
func FormatNumber[N int | int64](n N) string { return english.Sprint(n) }

// FormatCount formats a count with its noun, as in "1,200 runs".
func FormatCount[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return FormatNumber(n) + " " + noun
}

// formatDuration rounds to three significant digits.
func formatDuration(nanoseconds int64) string {
	d := time.Duration(nanoseconds)
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

// ServiceName returns name escaped, or a placeholder if it is empty.
func ServiceName(name string) string { return EscapeUnprintable(cmp.Or(name, "(no service name)")) }

// RoleName returns the display name of role.
func RoleName(role genai.Role) string {
	if role == genai.Other {
		return "span"
	}
	return role.String()
}

func formatLabel(role genai.Role, name string) string {
	return strings.TrimSpace(RoleName(role) + " " + EscapeUnprintable(name))
}

// InputSummary returns the span count, the trace count and the profile.
func (r *Report) InputSummary() string {
	return fmt.Sprintf("%s in %s, %s profile", FormatCount(r.Spans, "span"), FormatCount(r.Traces, "trace"), r.Profile)
}

// FindingSummary counts the findings by level, and the changes since the baseline.
func (r *Report) FindingSummary() string {
	counts := r.FindingCounts
	summary := fmt.Sprintf("%s, %s, %s info", FormatCount(counts[rule.Violation], "violation"), FormatCount(counts[rule.Warning], "warning"), FormatNumber(counts[rule.Info]))
	if r.ExemptFindings > 0 {
		summary += ", " + FormatNumber(r.ExemptFindings) + " exempt"
	}
	if r.Baseline != nil {
		summary += "; since the baseline, " + r.ChangeSummary()
	}
	return summary
}

// VerdictSummary returns the run counts by verdict.
func (r *Report) VerdictSummary() string {
	return fmt.Sprintf("%s faulty, %s incomplete, %s clean",
		FormatNumber(r.Verdicts[record.Faulty]), FormatNumber(r.Verdicts[record.Incomplete]), FormatNumber(r.Verdicts[record.Clean]))
}

// formatConclusion returns the text after the outcome. It names the threshold of a pass, because a check can pass despite violations.
func (r *Report) formatConclusion() string {
	if r.Passed() {
		return r.FindingSummary() + " (--fail-on " + r.Threshold() + ")."
	}
	return r.FindingSummary() + "."
}

// ToolsPerInference returns executed tool calls per model call, or 0.
func (r *Report) ToolsPerInference() float64 {
	if r.Total.ModelCalls == 0 {
		return 0
	}
	return float64(r.Total.Executed) / float64(r.Total.ModelCalls)
}

// FormatNaiveError describes how far a naive sum is from the counted tokens, in each direction.
func FormatNaiveError(e audit.NaiveError) string {
	var parts []string
	if e.TooMany > 0 {
		parts = append(parts, FormatNumber(e.TooMany)+" too many")
	}
	if e.TooFew > 0 {
		parts = append(parts, FormatNumber(e.TooFew)+" too few")
	}
	return cmp.Or(strings.Join(parts, ", "), "the same")
}

// countDecimalPlaces returns how many decimal places show four digits of an amount, and at least cents.
func countDecimalPlaces(amount price.Amount) int {
	if amount == (price.Amount{}) {
		return 2
	}
	return max(2, 3-int(math.Floor(math.Log10(amount.Float()))))
}

// formatCost formats a cost for display. A small or unpriced amount is never shown as zero.
func formatCost(s record.Spend, decimals int) string {
	amount, smallest := s.Cost.Amount.Float(), math.Pow10(-decimals)
	switch {
	case s.Cost.IsZero() && s.Unpriced() > 0:
		return "unpriced"
	case amount > 0 && amount < smallest/2:
		return english.Sprintf("<%.*f", decimals, smallest)
	}
	return english.Sprintf("%.*f", decimals, amount)
}

// TotalCost returns the formatted total cost.
func (r *Report) TotalCost() string {
	total := r.Total.Spend()
	text := formatCost(total, countDecimalPlaces(total.Cost.Amount))
	if !total.Cost.IsZero() && total.Unpriced() > 0 {
		text += ", and " + FormatCount(total.Unpriced(), "unpriced token")
	}
	return text
}
