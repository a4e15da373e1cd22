package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/costtable"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/setting"
)

// maxUnpricedNotices is the maximum number of models that get a notice of their own.
const maxUnpricedNotices = 10

const costKeysHelp = `- service, model: the service that recorded the call, and the normalized model name
- agent: the nearest agent; for a joined orphan or a leaked tool, the agent that requested it
- tool: the nearest tool above the call
- day: the UTC date of its start
- outcome: repeated (a tool's retry, or a loop's later turn), else failed (the call, a run
  around it or the root span has an error status), else useful
- price_source: the name of its price entry, or reported
- attribute:KEY: that attribute of the span, else of its ancestors, its resource or its
  descendants; values are truncated to 1,024 bytes and printed, so choose none with a prompt
`

type costFlags struct {
	settingsFlags
	by     []string
	format string
}

func newCostCommand() *cobra.Command {
	var f costFlags
	command := &cobra.Command{
		Use:   "cost [flags] PATH...",
		Short: "Report the tokens and cost of saved traces",
		Long: "Print a table of the tokens and cost of the traces in files, in directories, or on standard input (-).\n\n" +
			"It accepts the same input as check, and counts each token once. The cost columns need\n" +
			"prices in --config. Every model call is in one row, according to the keys of --by:\n\n" + costKeysHelp + "\n" +
			"Exit status: 0 success; 2 invalid arguments or input.",
		Example: "  genai-validator cost --by model traces.jsonl\n" +
			"  genai-validator cost --config collector.yaml --by attribute:team,day --format csv traces/",
		Args: requirePaths,
		RunE: f.run,
	}
	command.Flags().StringSliceVar(&f.by, "by", []string{"service", "agent", "model"}, "the `keys` to group by: any of "+strings.Join(costtable.KeyNames, ", "))
	cobra.CheckErr(command.RegisterFlagCompletionFunc("by", cobra.FixedCompletions(costtable.KeyNames, cobra.ShellCompDirectiveNoFileComp)))
	addEnumFlag(command, &f.format, "format", report.TableFormats[0], "the table's `format`", report.TableFormats)
	f.addFlags(command)
	return command
}

func (f *costFlags) run(command *cobra.Command, paths []string) error {
	var problems setting.Problems
	problems.CheckOneOf("--format", f.format, report.TableFormats)
	keys, err := costtable.ParseKeys(f.by)
	if err != nil {
		problems.Addf("--by", "%v", err)
	} else if len(keys) == 0 {
		problems.Addf("--by", "needs a key; use any of %s", strings.Join(costtable.KeyNames, ", "))
	}
	console := newConsole(command)
	config, _, err := f.loadConfig(console, problems)
	if err != nil {
		return err
	}
	retention := audit.RetainTotals
	retention.CostKeys = keys
	result, err := evaluatePaths(console, paths, config, retention)
	if err != nil {
		return err
	}
	if unexplained := audit.NewTokens(result.Total.Unexplained).Sum(); unexplained > 0 {
		console.printNotice("the table excludes " + report.FormatCount(unexplained, "token") + " in totals that no model call explains; check says where")
	}
	return report.Table{Table: result.Costs.GroupBy(keys...), Priced: result.Priced}.Write(command.OutOrStdout(), f.format)
}

// reportUnpricedModels prints a notice for each model that has no price.
func reportUnpricedModels(console *console, result *audit.Result) {
	rows := result.UnpricedModels()
	for i, row := range rows {
		tokens := report.FormatCount(row.Spend().Unpriced(), "token")
		switch model := row.Values[0]; {
		case i == maxUnpricedNotices:
			console.printNotice(report.FormatCount(len(rows)-i, "more model") + " without a price; 'cost --by model' lists them all")
			return
		case model == "":
			console.printNotice("no price for " + tokens + " on spans that name no model")
		default:
			console.printNotice(fmt.Sprintf("no price for %s of the model %q; add it to prices::models", tokens, model))
		}
	}
}
