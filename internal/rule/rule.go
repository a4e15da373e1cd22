// Package rule holds the checks, one per file. A rule reads an assembled trace and
// reports findings. It has no access to pdata or to the buffer, and modifies no span.
package rule

import "github.com/genaivalidator/genaivalidatorprocessor/internal/genai"

// Rule is one check, with all that users read about it.
type Rule struct {
	// ID is permanent.
	ID              string
	Default, Strict Level
	// Summary says when the rule fires, Harm why that matters, Fix how to fix
	// it, and Healthy which cases the rule does not report.
	Summary, Harm, Fix, Healthy string
	// RelatedKey and NumberKeys name a finding's evidence: its related span, and
	// its numbers. The names are permanent.
	RelatedKey string
	NumberKeys []string
	// Custom is set for a rule from the configuration. Its Summary is its message.
	Custom *Custom
	// Needs may be omitted.
	Needs Needs

	check func(*Pass)
	// explain formats a finding. An empty fix defaults to Fix.
	explain func(*Finding) (message, fix string)
	// draw shows a finding in a waterfall. It is optional.
	draw func(f *Finding, subject, related *genai.SpanMetadata) Drawing
	// lastVariant is the highest [Finding.Variant] that explain knows.
	lastVariant uint8
	// timingOnly is set if no id could confirm a finding.
	timingOnly bool
	// yieldsTo has the ids of the rules whose finding on the same span replaces this one.
	yieldsTo []string

	// index is the rule's index in its set.
	index int
}

// Level is the severity of a finding.
type Level uint8

// The levels, in ascending order. Their numbers are stored.
const (
	Off Level = iota
	Info
	Warning
	Violation
)

// Action is what happens to the spans of a finding.
type Action uint8

// The actions, in ascending order. Their numbers are stored.
const (
	Annotate Action = iota
	Quarantine
	Drop
)

// Scope says which spans an action applies to.
type Scope uint8

// The scopes. Their numbers are stored.
const (
	SpanScope Scope = iota
	SubtreeScope
	TraceScope
)

// The names of levels, actions and scopes, in the order of their values.
var (
	LevelNames  = []string{"off", "info", "warning", "violation"}
	ActionNames = []string{"annotate", "quarantine", "drop"}
	ScopeNames  = []string{"span", "subtree", "trace"}
)

func (l Level) String() string  { return LevelNames[l] }
func (a Action) String() string { return ActionNames[a] }
func (s Scope) String() string  { return ScopeNames[s] }
