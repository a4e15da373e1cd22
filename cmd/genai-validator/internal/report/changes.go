package report

import (
	"fmt"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/baseline"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// IsRegression reports whether a finding is new or worse. Without a baseline, every one is.
func (r *Report) IsRegression(f *audit.Finding) bool {
	return r.Baseline == nil || r.Baseline.Status(f).Regressed()
}

// FailingFindings returns those of a group's findings that fail the check.
func (r *Report) FailingFindings(g *audit.Group) []*audit.Finding {
	switch {
	case g.Level < r.FailOn:
		return nil
	case r.Baseline == nil:
		return g.Findings
	}
	return slices.DeleteFunc(slices.Clone(g.Findings), func(f *audit.Finding) bool { return !r.IsRegression(f) })
}

// Changes lists what is new, worse or fixed since the baseline. Findings of
// level info are omitted, unless they can fail the check or r.Verbose is set.
func (r *Report) Changes() []baseline.Change {
	if r.Baseline == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Baseline.Changes), func(c baseline.Change) bool {
		return c.Status == baseline.Known || c.Level < min(rule.Warning, r.FailOn) && !r.Verbose
	})
}

// ChangeSummary returns the change counts by status.
func (r *Report) ChangeSummary() string {
	var counts [baseline.Fixed + 1]int
	for _, c := range r.Changes() {
		counts[c.Status]++
	}
	return fmt.Sprintf("%s new, %s worse, %s fixed", FormatNumber(counts[baseline.New]), FormatNumber(counts[baseline.Worse]), FormatNumber(counts[baseline.Fixed]))
}

// FormatRunRatio formats s, as in "2 of 20 runs".
func FormatRunRatio(s baseline.RunRatio) string {
	if s.Runs == 0 && s.Affected == 0 {
		return "no runs"
	}
	return FormatNumber(s.Affected) + " of " + FormatCount(s.Runs, "run")
}

// selectExample returns the finding to show for g, or nil if g gets only a summary line.
func (r *Report) selectExample(g *audit.Group) *audit.Finding {
	if i := slices.IndexFunc(g.Findings, r.IsRegression); i >= 0 {
		return g.Findings[i]
	}
	if r.Verbose {
		return g.Findings[0]
	}
	return nil
}

// An infoSummary counts one rule's findings of level info.
type infoSummary struct {
	rule                       *rule.Rule
	findingCount, serviceCount int
	// service is the name of the first service.
	service string
}

// formatServices returns the name of the only service, or else their number.
func (n infoSummary) formatServices(formatName func(string) string) string {
	if n.serviceCount == 1 {
		return formatName(n.service)
	}
	return FormatCount(n.serviceCount, "service")
}

// splitGroups returns the groups that are shown individually, and summaries of the rest.
func (r *Report) splitGroups() (groups []*audit.Group, notes []infoSummary) {
	for _, g := range r.Groups {
		if g.Level > rule.Info || r.Verbose {
			groups = append(groups, g)
			continue
		}
		i := slices.IndexFunc(notes, func(n infoSummary) bool { return n.rule == g.Rule })
		if i < 0 {
			i = len(notes)
			notes = append(notes, infoSummary{rule: g.Rule, service: g.Service})
		}
		notes[i].findingCount += g.Count
		notes[i].serviceCount++
	}
	return groups, notes
}
