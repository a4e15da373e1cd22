package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A table prints as Markdown, with columns that are also aligned in a terminal.
type table struct {
	title string
	// rows starts with the headings.
	rows  [][]string
	notes []string
}

func newTable(title string, headings ...string) *table {
	return &table{title: title, rows: [][]string{headings}}
}

func (t *table) addRow(cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(cell, notMeasured)
	}
	t.rows = append(t.rows, cells)
}

func (t *table) addNote(format string, arguments ...any) {
	t.notes = append(t.notes, fmt.Sprintf(format, arguments...))
}

func (t *table) String() string {
	if len(t.rows) == 1 {
		return ""
	}
	separator := make([]string, len(t.rows[0]))
	for _, row := range t.rows {
		for i, cell := range row {
			separator[i] = max(separator[i], strings.Repeat("-", utf8.RuneCountInString(cell)))
		}
	}
	var text strings.Builder
	fmt.Fprintf(&text, "\n### %s\n\n", t.title)
	for _, row := range slices.Concat(t.rows[:1], [][]string{separator}, t.rows[1:]) {
		for i, cell := range row {
			fmt.Fprintf(&text, "| %-*s ", len(separator[i]), cell)
		}
		text.WriteString("|\n")
	}
	for _, note := range t.notes {
		fmt.Fprintf(&text, "\n%s\n", note)
	}
	return text.String()
}
