package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

func newExplainCommand() *cobra.Command {
	var f settingsFlags
	command := &cobra.Command{
		Use:       "explain [flags] [RULE]",
		Short:     "List the rules, or explain one",
		Long:      "List the rules, or print one rule's condition, impact and fix. --config adds its custom rules.",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: rule.Builtin().IDs(),
		RunE:      f.explain,
	}
	f.addFlags(command)
	return command
}

func (f *settingsFlags) explain(command *cobra.Command, ids []string) error {
	config, _, err := f.loadConfig(newConsole(command), nil)
	if err != nil {
		return err
	}
	settings, err := config.Evaluation.Resolve(rule.Builtin())
	if err != nil {
		return err
	}
	text := formatRuleList(settings.Rules)
	if len(ids) > 0 {
		r := settings.Rules.Lookup(ids[0])
		if r == nil {
			return fmt.Errorf("there is no rule %q; use one of %s", ids[0], strings.Join(settings.Rules.IDs(), ", "))
		}
		text = formatRulePage(r)
	}
	_, err = io.WriteString(command.OutOrStdout(), text)
	return err
}

func formatRuleList(rules *rule.Set) string {
	width := 0
	for _, id := range rules.IDs() {
		width = max(width, len(id))
	}
	columns := func(id string, levels ...any) string {
		return fmt.Sprintf("%-*s  ", width, id) + fmt.Sprintf("%-10s %-10s ", levels...)
	}
	heading := columns("RULE", "DEFAULT", "STRICT")
	lines := []string{heading + "FIRES WHEN"}
	for _, r := range rules.All() {
		lines = append(lines, wrapText(r.Summary, columns(r.ID, r.Default, r.Strict), strings.Repeat(" ", len(heading))))
	}
	return strings.Join(lines, "\n") + "\n\nFor a rule's impact and fix, run: genai-validator explain RULE\n"
}

// wrapText wraps text, and treats the line breaks in a custom rule's text as spaces.
func wrapText(text, first, rest string) string {
	return report.WrapText(report.EscapeUnprintable(strings.Join(strings.Fields(text), " ")), first, rest, report.TextWidth)
}

func formatRulePage(r *rule.Rule) string {
	var paragraphs []string
	for _, section := range append([]rule.Section{{Title: r.ID, Text: r.Summary}}, r.Page()...) {
		paragraphs = append(paragraphs, section.Title+"\n"+wrapText(section.Text, "  ", "  ")+"\n")
	}
	return strings.Join(paragraphs, "\n")
}
