package rule

import (
	"math"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

// maxNumbers is the capacity for evidence in a finding, which saves an allocation.
// It can be raised freely.
const maxNumbers = 5

// The names of numbers that several rules give.
const (
	tailNS       = "tail_ns"
	inputTokens  = "input_tokens"
	outputTokens = "output_tokens"
)

// Finding is one fault. It holds evidence only, and its message is formatted on demand.
type Finding struct {
	Rule  *Rule
	Level Level
	// Suspected marks a violation that rests on inference, reported as a warning.
	Suspected bool
	Action    Action
	Scope     Scope
	// Variant selects one of the rule's messages. Its numbers are stored.
	Variant uint8

	// Span is the subject: the span that violates the rule.
	Span pcommon.SpanID
	// Related is the other span concerned. RelatedTrace is set if it is in another trace.
	Related      pcommon.SpanID
	RelatedTrace pcommon.TraceID
	// Name and RelatedName are the two spans' tool, agent or model names.
	Name, RelatedName string

	// numbers are in the order of the rule's NumberKeys.
	numbers [maxNumbers]int64
}

// Fields lists the stored fields. A new field takes the next number, and
// no number is used twice: they are stored. rules is needed only for reading.
func (f *Finding) Fields(c *pack.Coder, rules *Set) { f.listFields(c, rules, Warning) }

// AllFields is [Finding.Fields] with the evidence of an info finding too, which is not written on its span.
func (f *Finding) AllFields(c *pack.Coder, rules *Set) { f.listFields(c, rules, Info) }

// listFields omits the evidence of a finding below minLevel.
func (f *Finding) listFields(c *pack.Coder, rules *Set, minLevel Level) {
	f.ruleField(c, 1, rules)
	c.Enum(2, (*uint8)(&f.Level), uint8(Violation))
	c.Enum(3, (*uint8)(&f.Action), uint8(Drop))
	c.Enum(4, (*uint8)(&f.Scope), uint8(TraceScope))
	c.SpanID(5, (*[8]byte)(&f.Span))
	c.Bool(6, &f.Suspected)
	if f.Rule == nil || f.Level < minLevel {
		return
	}
	variant := int64(f.Variant)
	c.Number(7, &variant)
	if c.Reading() {
		f.Variant = uint8(min(uint64(variant), math.MaxUint8))
	}
	c.SpanID(8, (*[8]byte)(&f.Related))
	c.TraceID(9, (*[16]byte)(&f.RelatedTrace))
	c.Text(10, &f.Name)
	c.Text(11, &f.RelatedName)
	f.numbersField(c, 12)
}

// ruleField codes the rule by its id, so that the order of rules can change.
func (f *Finding) ruleField(c *pack.Coder, number int, rules *Set) {
	if !c.Reading() {
		c.Text(number, new(f.Rule.ID))
		return
	}
	var id string
	c.Text(number, &id)
	f.Rule = rules.Lookup(id)
}

// numbersField codes the numbers with their names.
func (f *Finding) numbersField(c *pack.Coder, number int) {
	type named struct {
		key   string
		value int64
	}
	var list []named
	if !c.Reading() {
		for i, key := range f.Rule.NumberKeys {
			list = append(list, named{key, f.numbers[i]})
		}
	}
	pack.Records(c, number, &list, func(n *named) {
		c.Text(1, &n.key)
		c.Number(2, &n.value)
	})
	for _, n := range list {
		f.SetNumber(n.key, n.value)
	}
}

// IsKnown reports whether this version can explain a finding that was read from storage.
func (f *Finding) IsKnown() bool {
	return f.Rule != nil && f.Level != Off && f.Variant <= f.Rule.lastVariant
}

// Number returns the evidence under one of the rule's NumberKeys, or 0.
func (f *Finding) Number(key string) int64 {
	if i := slices.Index(f.Rule.NumberKeys, key); i >= 0 {
		return f.numbers[i]
	}
	return 0
}

// SetNumber sets evidence, and reports whether the rule has any of that name.
func (f *Finding) SetNumber(key string, value int64) bool {
	i := slices.Index(f.Rule.NumberKeys, key)
	if i >= 0 {
		f.numbers[i] = value
	}
	return i >= 0
}

// set is [Finding.SetNumber] for checks. It panics if the rule does not list key.
func (f *Finding) set(key string, value int64) {
	if !f.SetNumber(key, value) {
		panic(f.Rule.ID + " does not list the evidence " + key)
	}
}

func (f *Finding) setTokens(u *genai.Usage) {
	f.set(inputTokens, u[genai.Input])
	f.set(outputTokens, u[genai.Output])
}

// Explain says what happened, with the numbers, and how to fix it.
func (f *Finding) Explain() (message, fix string) {
	message, fix = f.Rule.explain(f)
	if fix == "" {
		fix = f.Rule.Fix
	}
	if f.Suspected && !f.Rule.timingOnly {
		message += " This is inferred from timing alone: record call ids on tools and in the model's output to confirm it."
	}
	return message, fix
}
