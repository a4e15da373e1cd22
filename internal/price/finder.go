package price

import (
	"strings"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

// Names are a call's response and request model names. Either may be empty.
type Names struct{ Response, Request string }

func (n Names) clone() Names { return Names{strings.Clone(n.Response), strings.Clone(n.Request)} }

// A query is the part of a [Call] that selects its entry.
type query struct {
	Names
	providers, region string
}

// Finder resolves the models of calls, and caches the results. It keeps no reference to the memory of
// its arguments, and is not safe for concurrent use. The zero value has names, and no prices.
type Finder struct {
	// Table is nil without prices.
	Table *Table

	modelNames cache[Names, string]
	entries    cache[query, *entry]
}

// FindModelName returns a name that is the same however a library spells the model: in lower
// case, and without the provider's prefix or a date. It is empty if the call names no model.
func (f *Finder) FindModelName(names Names) string {
	name, found := f.modelNames.get(names)
	if found {
		return name
	}
	names = names.clone()
	name = parseName(names.Response).getShortest()
	// Some libraries write "unknown", or only the provider's name.
	if !genai.ParseModelName(names.Response).IdentifiesModel() && names.Request != "" {
		name = parseName(names.Request).getShortest()
	}
	f.modelNames.add(names, name)
	return name
}

// Price returns the charge for call. It is zero without a table.
func (f *Finder) Price(call *Call) Charge {
	if f.Table == nil {
		return Charge{}
	}
	return f.Table.computeCharge(f.findEntry(call), call)
}

// HasSamePrices reports whether the tokens of two calls have the same prices, so that their sum can be priced.
func (f *Finder) HasSamePrices(a, b *Call) bool {
	if f.Table == nil {
		return true
	}
	x, y := f.findEntry(a), f.findEntry(b)
	if x == nil || y == nil || x.rate == nil || y.rate == nil {
		return x == y
	}
	return x.rate.selectPrices(a.getTier(), a.Region, 0) == y.rate.selectPrices(b.getTier(), b.Region, 0)
}

func (f *Finder) findEntry(call *Call) *entry {
	e, found := f.entries.get(query{call.Names, call.Providers, call.Region})
	if !found {
		q := query{call.clone(), strings.Clone(call.Providers), strings.Clone(call.Region)}
		e = f.Table.find(parseName(q.Response), parseName(q.Request), q.providers, q.region)
		f.entries.add(q, e)
	}
	return e
}
