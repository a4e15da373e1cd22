package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/docstest"
)

const referenceHeader = "<!-- Generated from the commands' help by `make generate`. Do not edit. -->\n\n# Commands and flags\n\n" +
	"[The command](command.md) shows how to use these. `genai-validator --version` prints the version, and\n" +
	"`genai-validator completion SHELL` a completion script for bash, zsh, fish or powershell. Every command takes:\n"

// TestFlagReference generates docs/flags.md. It is a test, because no other program can import package main.
func TestFlagReference(t *testing.T) {
	root := newCommand()
	addMemoryLimit(root)
	expected := referenceHeader + formatFlagTable(root.PersistentFlags())
	for _, command := range root.Commands() {
		expected += formatCommandSection(command)
	}
	docstest.AssertCurrent(t, "../../docs/flags.md", expected)
}

func formatCommandSection(command *cobra.Command) string {
	section := fmt.Sprintf("\n## %s\n\n`%s`\n\n%s\n", command.Name(), command.UseLine(), command.Long)
	if command.HasExample() {
		section += "\n```sh" + strings.ReplaceAll("\n"+command.Example, "\n  ", "\n") + "\n```\n"
	}
	return section + formatFlagTable(command.LocalFlags())
}

func formatFlagTable(flags *pflag.FlagSet) string {
	table := "\n| Flag | Default | Description |\n|---|---|---|\n"
	flags.VisitAll(func(f *pflag.Flag) {
		valueName, usage := pflag.UnquoteUsage(f)
		names := "`" + strings.TrimSpace("--"+f.Name+" "+strings.ToUpper(valueName)) + "`"
		if f.Shorthand != "" {
			names += ", `-" + f.Shorthand + "`"
		}
		defaultValue := ""
		if !slices.Contains([]string{"", "[]", "0", "false"}, f.DefValue) {
			defaultValue = "`" + strings.Trim(f.DefValue, "[]") + "`"
		}
		table += fmt.Sprintf("| %s | %s | %s%s. |\n", names, defaultValue, strings.ToUpper(usage[:1]), usage[1:])
	})
	return table
}
