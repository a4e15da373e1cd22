package costtable

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Table sums span costs by Keys. Every cost is in exactly one row, so the rows add up to the total.
type Table struct {
	Keys    []Key
	rows    map[string]*Row
	callers CallerResolver[*spanRow]

	// runCount is the number of runs in the traces that were added.
	runCount uint32
	values   []string
	id       []byte
}

// Row is the sum for one combination of key values. Use only ModelCalls, Counted and Cost of its Measure.
type Row struct {
	// Values are in the order of the table's keys, and empty where the spans give none.
	Values []string
	runstats.Measure
	// runs has the number, from 1, of each run with a cost in the row. A number can recur.
	runs []uint32
}

// AddRow adds the measure and the runs of other to r.
func (r *Row) AddRow(other *Row) {
	r.Add(&other.Measure)
	r.runs = append(r.runs, other.runs...)
}

// CountRuns returns the number of distinct runs that have a cost in r.
func (r *Row) CountRuns() int {
	slices.Sort(r.runs)
	r.runs = slices.Compact(r.runs)
	return len(r.runs)
}

// addCost adds a span's cost to r. run is its run's number, or 0.
func (r *Row) addCost(m *runstats.Measure, run uint32) {
	r.Add(m)
	if run != 0 && (len(r.runs) == 0 || r.runs[len(r.runs)-1] != run) {
		r.runs = append(r.runs, run)
	}
}

// A spanRow has the key values and the cost of one span.
type spanRow struct {
	values []string
	runstats.Measure
	run uint32
}

// NewTable returns an empty table.
func NewTable(keys ...Key) *Table { return &Table{Keys: keys, rows: map[string]*Row{}} }

// Add adds the usage and cost of r, whose trace has the attributes that the table's keys name.
func (t *Table) Add(r *evaluate.Result, trace *Trace) {
	for spanCost := range r.UsageCosts() {
		t.values = t.values[:0]
		for _, key := range t.Keys {
			t.values = append(t.values, key.extractValue(&spanCost, trace))
		}
		var run uint32
		if spanCost.Run != tree.NoRun {
			run = t.runCount + uint32(spanCost.Run) + 1
		}
		deferred := t.callers.Add(r.Trace, &spanCost, func() *spanRow { return &spanRow{cloneStrings(t.values), spanCost.Measure, run} })
		if !deferred {
			t.addCost(t.values, &spanCost.Measure, run)
		}
	}
	t.runCount += uint32(len(r.Runs))
}

func (t *Table) addCost(values []string, m *runstats.Measure, run uint32) {
	if m.ModelCalls > 0 || m.Counted.HasTokens() {
		t.getRow(values).addCost(m, run)
	}
}

// Finish adds the costs that depend on other traces. Call it after the last [Table.Add].
func (t *Table) Finish() {
	t.callers.Finish(func(row *spanRow, callers []*spanRow) {
		for _, caller := range callers {
			row.run = cmp.Or(caller.run, row.run)
			for i, key := range t.Keys {
				row.values[i] = key.inheritValue(row.values[i], caller.values[i])
			}
		}
		t.addCost(row.values, &row.Measure, row.run)
	})
}

// cloneStrings copies values, so that they do not retain a trace's metadata.
func cloneStrings(values []string) (clones []string) {
	for _, value := range values {
		clones = append(clones, strings.Clone(value))
	}
	return clones
}

func (t *Table) getRow(values []string) *Row {
	t.id = t.id[:0]
	for _, value := range values {
		t.id = append(binary.AppendUvarint(t.id, uint64(len(value))), value...)
	}
	row := t.rows[string(t.id)]
	if row == nil {
		row = &Row{Values: cloneStrings(values)}
		t.rows[string(t.id)] = row
	}
	return row
}

// GroupBy returns the table aggregated by a subset of its keys.
func (t *Table) GroupBy(keys ...Key) *Table {
	sums, values := NewTable(keys...), make([]string, len(keys))
	for _, row := range t.rows {
		for i, key := range keys {
			values[i] = row.Values[slices.Index(t.Keys, key)]
		}
		sums.getRow(values).AddRow(row)
	}
	return sums
}

// Rows returns the rows by day, if that is a key, and then by descending cost and token count.
func (t *Table) Rows() []*Row {
	day := slices.Index(t.Keys, Day)
	return slices.SortedFunc(maps.Values(t.rows), func(a, b *Row) int {
		if day >= 0 && a.Values[day] != b.Values[day] {
			return cmp.Compare(a.Values[day], b.Values[day])
		}
		x, y := a.Spend(), b.Spend()
		return cmp.Or(y.Cost.Amount.Compare(x.Cost.Amount), cmp.Compare(y.Input+y.Output, x.Input+x.Output), slices.Compare(a.Values, b.Values))
	})
}
