package policy

import (
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Settings is a resolved [Config]. It is immutable, so goroutines can share it.
type Settings struct {
	// Rules includes the custom rules.
	Rules    *rule.Set
	Policies *rule.Policies
	// Overrides are in matching order.
	Overrides  []Override
	Tolerances tree.Tolerances
	// Mappings is nil if none are configured.
	Mappings *genai.Mappings
	// Prices is nil if none are configured.
	Prices *price.Table
	// HasBudgets is set if any span can have a budget.
	HasBudgets bool
	// MinRepeatLimit is the lowest positive result of [Settings.RepeatLimitOf], or 0 if there is none.
	MinRepeatLimit int64
	// Records and RecordKeys are set by [Settings.WithRecords]. RecordKeys is nil without run records.
	Records    Records
	RecordKeys *genai.AttributeKeys

	// budget, repeatLimit and repairs apply to spans without an override.
	repeatLimit int64
	budget      rule.Budget
	repairs     record.Repairs
	byOverride  map[uint32]Override
}

// Override selects the resources that have their own settings.
type Override struct {
	// ID is the [genai.SpanMetadata.Override] of their spans. It is stored, so it is a hash of Match.
	ID uint32
	// Match has the attributes that a resource must all have, with their values as text.
	Match map[string]string

	budget      rule.Budget
	repeatLimit int64
	// repairs is nil if the override inherits them.
	repairs *record.Repairs
}

// BudgetOf returns the budget for an override id. It is zero where run_over_budget is off.
func (s *Settings) BudgetOf(override uint32) rule.Budget {
	if resolved, found := s.byOverride[override]; found {
		return resolved.budget
	}
	return s.budget
}

// RepeatLimitOf returns the number of equal tool calls that is a loop, for an override id. It is 0 where tool_call_loop is off.
func (s *Settings) RepeatLimitOf(override uint32) int64 {
	if resolved, found := s.byOverride[override]; found {
		return resolved.repeatLimit
	}
	return s.repeatLimit
}

// RepairsOf returns the repairs that are enabled for an override id.
func (s *Settings) RepairsOf(override uint32) record.Repairs {
	if repairs := s.byOverride[override].repairs; repairs != nil {
		return *repairs
	}
	return s.repairs
}

// WithRepairs returns a copy of s that enables only repairs, instead of all, for spans whose
// override sets none. It also returns the union of the repairs that any span can get.
func (s *Settings) WithRepairs(repairs record.Repairs) (*Settings, record.Repairs) {
	limited := *s
	limited.repairs = repairs
	for override := range s.byOverride {
		repairs |= limited.RepairsOf(override)
	}
	return &limited, repairs
}
