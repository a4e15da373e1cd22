package htmlreport

import (
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// An indexer assigns consecutive indexes to keys, in the order of their first use.
type indexer[K comparable] struct {
	keys    []K
	indexes map[K]int
}

func newIndexer[K comparable]() *indexer[K] { return &indexer[K]{indexes: map[K]int{}} }

// intern returns the index of key in x.keys, and appends key if it is new.
func (x *indexer[K]) intern(key K) int {
	i, found := x.indexes[key]
	if !found {
		i = len(x.keys)
		x.indexes[key] = i
		x.keys = append(x.keys, key)
	}
	return i
}

// A dictionary assigns indexes to names and rules, so that the page holds each once.
type dictionary struct {
	// names are escaped, and start with the empty one.
	names *indexer[string]
	rules *indexer[*rule.Rule]
}

type ruleText struct {
	ID      string `json:"id"`
	Summary string `json:"summary"`
	Harm    string `json:"harm"`
}

func newDictionary() *dictionary {
	d := &dictionary{newIndexer[string](), newIndexer[*rule.Rule]()}
	d.names.intern("")
	return d
}

func (d *dictionary) internName(text string) int {
	// A name that needs no escaping is found without allocating.
	if i, found := d.names.indexes[text]; found {
		return i
	}
	return d.names.intern(report.EscapeUnprintable(text))
}

func (d *dictionary) internService(name string) int {
	if name == "" {
		name = report.ServiceName(name)
	}
	return d.internName(name)
}

func newRuleText(r *rule.Rule) ruleText {
	return ruleText{r.ID, report.EscapeUnprintable(r.Summary), report.EscapeUnprintable(r.Harm)}
}
