package htmlreport

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/baseline"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// An index has all that the page filters and sums. script/data.js describes it.
type index struct {
	Names          []string   `json:"names"`
	Rules          []ruleText `json:"rules"`
	Runs           table      `json:"runs"`
	Findings       table      `json:"findings"`
	Usage          table      `json:"spend"`
	UsageKeys      table      `json:"spenders"`
	Priced         bool       `json:"priced"`
	Changes        []change   `json:"changes,omitzero"`
	MinActionLevel rule.Level `json:"minActionLevel"`
	BlockSize      int        `json:"blockSize"`
	MaxWaterfalls  int        `json:"maxWaterfalls"`
	Partial        bool       `json:"partial"`
}

// A table is stored by column, which is smaller than rows, and quicker to parse and to scan.
type table map[string]any

func mapSlice[Row, Value any](rows []Row, value func(Row) Value) []Value {
	values := make([]Value, len(rows))
	for i, row := range rows {
		values[i] = value(row)
	}
	return values
}

// deltaEncode replaces sorted numbers with their differences, which compress well.
func deltaEncode(numbers []int) []int {
	for i := len(numbers) - 1; i > 0; i-- {
		numbers[i] -= numbers[i-1]
	}
	return numbers
}

func newIndex(r *report.Report, l *runList, dict *dictionary) *index {
	x := &index{
		Runs: buildRunTable(r, l, dict), Findings: buildFindingTable(r, l, dict), Priced: r.Priced,
		MinActionLevel: minActionLevel(r), BlockSize: blockSize, MaxWaterfalls: l.limits.waterfalls, Partial: l.runCount < len(r.Runs),
	}
	x.Usage, x.UsageKeys = buildUsageTables(r, l, dict)
	if r.Baseline != nil {
		x.Changes = mapSlice(r.Changes(), newChange)
	}
	x.Names, x.Rules = dict.names.keys, mapSlice(dict.rules.keys, newRuleText)
	return x
}

func buildRunTable(r *report.Report, l *runList, dict *dictionary) table {
	number := func(value func(*entry) int64) []int64 { return mapSlice(l.entries, value) }
	t := table{
		"trace":      mapSlice(l.entries, func(e *entry) string { return e.Trace.String() }),
		"span":       mapSlice(l.entries, func(e *entry) string { return e.Span.String() }),
		"service":    mapSlice(l.entries, func(e *entry) int { return dict.internService(e.Service) }),
		"name":       mapSlice(l.entries, func(e *entry) int { return dict.internName(e.DisplayName()) }),
		"drawn":      mapSlice(l.entries, func(e *entry) bool { return e.hasChart }),
		"attributes": mapSlice(l.entries, func(e *entry) []int { return internAttributes(e.Run, dict) }),
		"caller":     mapSlice(l.entries, func(e *entry) int { return l.findIndex(e.Caller) }),
		"role":       number(func(e *entry) int64 { return int64(e.Role) }),
		"verdict":    number(func(e *entry) int64 { return int64(e.Verdict) }),
		"startMs":    number(func(e *entry) int64 { return time.Duration(e.Start).Milliseconds() }),
		"duration":   number(func(e *entry) int64 { return int64(e.Reported) }),
		"overrun":    number(func(e *entry) int64 { return int64(e.Effective - e.Reported) }),
		"input":      number(func(e *entry) int64 { return e.Totals.Input }),
		"output":     number(func(e *entry) int64 { return e.Totals.Output }),
		"modelCalls": number(func(e *entry) int64 { return e.Totals.ModelCalls }),
		"toolCalls":  number(func(e *entry) int64 { return e.Totals.ToolCalls }),
	}
	addCostColumns(t, r, l.entries, (*entry).usage)
	return t
}

// listFindingIDs returns the span ids and trace ids of a run's findings, other than the run's own, separated by spaces.
func listFindingIDs(e *entry) string {
	var ids []string
	for _, f := range e.Findings {
		if f.Span != e.Span {
			ids = append(ids, f.Span.String())
		}
		if f.Trace != e.Trace {
			ids = append(ids, f.Trace.String())
		}
	}
	slices.Sort(ids)
	return strings.Join(slices.Compact(ids), " ")
}

func internAttributes(run *audit.Run, dict *dictionary) (names []int) {
	for _, key := range slices.Sorted(maps.Keys(run.Attributes)) {
		names = append(names, dict.internName(key+"="+run.Attributes[key]))
	}
	return names
}

func buildFindingTable(r *report.Report, l *runList, dict *dictionary) table {
	type row struct {
		findingKind
		name, run int
	}
	distinct, counts := newIndexer[row](), map[int]int{}
	for _, e := range l.entries {
		for _, f := range e.Findings {
			_, fix := f.Explain()
			counts[distinct.intern(row{newFindingKind(r, f, fix, dict), dict.internName(f.Name), e.index})]++
		}
	}
	rows := distinct.keys
	return table{
		"run":     deltaEncode(mapSlice(rows, func(r row) int { return r.run })),
		"service": mapSlice(rows, func(r row) int { return r.Service }),
		"rule":    mapSlice(rows, func(r row) int { return r.Rule }),
		"level":   mapSlice(rows, func(r row) int { return r.Level }),
		"fix":     mapSlice(rows, func(r row) int { return r.Fix }),
		"change":  mapSlice(rows, func(r row) int { return r.Change }),
		"name":    mapSlice(rows, func(r row) int { return r.name }),
		"count":   mapSlice(rows, func(r row) int { return counts[distinct.intern(r)] }),
	}
}

// buildUsageTables returns the cost items, and the combinations of service, model and
// agent that they refer to. There are few of those, so the page sums by them first.
func buildUsageTables(r *report.Report, l *runList, dict *dictionary) (usage, usageKeys table) {
	type usageKey struct{ service, model, agent int }
	type row struct {
		*audit.CostItem
		run, keyIndex int
	}
	var rows []row
	all := newIndexer[usageKey]()
	for _, item := range r.CostItems {
		run := l.findIndex(item.Run)
		if run < 0 && item.Run != nil {
			continue
		}
		// A tool's item has no model at all.
		model := item.Model
		if item.ModelCalls > 0 || item.Counted.HasTokens() {
			model = cmp.Or(model, "(no model name)")
		}
		s := usageKey{dict.internService(item.Service), dict.internName(model), dict.internName(cmp.Or(item.Agent, "(no agent name)"))}
		rows = append(rows, row{item, run, all.intern(s)})
	}
	slices.SortStableFunc(rows, func(a, b row) int { return a.run - b.run })
	number := func(value func(row) int64) []int64 { return mapSlice(rows, value) }
	usage = table{
		"run":         deltaEncode(mapSlice(rows, func(r row) int { return r.run })),
		"caller":      mapSlice(rows, func(r row) int { return l.findIndex(r.Caller) }),
		"spender":     mapSlice(rows, func(r row) int { return r.keyIndex }),
		"input":       number(func(r row) int64 { return r.Spend().Input }),
		"output":      number(func(r row) int64 { return r.Spend().Output }),
		"tooMany":     number(func(r row) int64 { return r.NaiveError.TooMany }),
		"tooFew":      number(func(r row) int64 { return r.NaiveError.TooFew }),
		"unexplained": number(func(r row) int64 { return audit.NewTokens(r.Unexplained).Sum() }),
		"modelCalls":  number(func(r row) int64 { return r.ModelCalls }),
		"requested":   number(func(r row) int64 { return r.Requested }),
		"executed":    number(func(r row) int64 { return r.Executed }),
	}
	addCostColumns(usage, r, rows, row.Spend)
	return usage, table{
		"service": mapSlice(all.keys, func(s usageKey) int { return s.service }),
		"model":   mapSlice(all.keys, func(s usageKey) int { return s.model }),
		"agent":   mapSlice(all.keys, func(s usageKey) int { return s.agent }),
	}
}

// addCostColumns adds the cost columns, which are empty without prices.
func addCostColumns[Row any](t table, r *report.Report, rows []Row, usage func(Row) record.Spend) {
	if !r.Priced {
		rows = nil
	}
	t["cost"] = mapSlice(rows, func(row Row) float64 { return usage(row).Cost.Amount.Float() })
	t["unpriced"] = mapSlice(rows, func(row Row) int64 { return usage(row).Unpriced() })
}

type change struct {
	Change  string `json:"change"`
	Rule    string `json:"rule"`
	Level   string `json:"level"`
	Service string `json:"service"`
	Agent   string `json:"agent"`
	Tool    string `json:"tool"`
	Before  string `json:"before"`
	Now     string `json:"now"`
}

func newChange(c baseline.Change) change {
	return change{
		Change: c.Status.String(), Rule: report.EscapeUnprintable(c.Rule), Level: c.Level.String(), Service: report.ServiceName(c.Service),
		Agent: report.EscapeUnprintable(c.Agent), Tool: report.EscapeUnprintable(c.Tool), Before: report.FormatRunRatio(c.Before), Now: report.FormatRunRatio(c.Now),
	}
}
