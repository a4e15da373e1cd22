package rule

import (
	"fmt"
	"slices"
)

// Builtin returns the rules that come with the validator, in the order in which
// pages and reports list them. Nothing else depends on that order.
func Builtin() *Set {
	set, err := NewSet(
		toolOutlivesAgent,
		toolPrecedesAgent,
		agentEndedEarly,
		missingParent,
		orphanedTool,
		toolWithoutAgent,
		toolSpanMissing,
		usageOrdering,
		usageOnAgentOnly,
		agentUsageMismatch,
		duplicateModelCall,
		usageInvalid,
		usageMissing,
		toolWrongParent,
		toolNotUnderModel,
		usageCorrected,
		detachedModelCall,
		detachedAgent,
		modelCallsMissing,
		runOverBudget,
		toolCallLoop,
		outputTruncated,
	)
	if err != nil {
		panic(err)
	}
	return set
}

// Set is an ordered list of rules. It is immutable, so goroutines can share it.
// A finding is packed and unpacked with the same set.
type Set struct {
	rules []*Rule
	byID  map[string]*Rule
}

// NewSet makes a set of copies of the rules.
func NewSet(rules ...*Rule) (*Set, error) {
	s := &Set{byID: map[string]*Rule{}}
	for index, r := range rules {
		if s.byID[r.ID] != nil {
			return nil, fmt.Errorf("the rule id %q is already registered", r.ID)
		}
		if len(r.NumberKeys) > maxNumbers {
			return nil, fmt.Errorf("the rule %q has more than %d numbers as evidence", r.ID, maxNumbers)
		}
		clone := *r
		clone.index = index
		s.rules = append(s.rules, &clone)
		s.byID[r.ID] = &clone
	}
	return s, nil
}

// All lists the rules.
func (s *Set) All() []*Rule { return slices.Clone(s.rules) }

// Lookup returns the rule with the given id, or nil.
func (s *Set) Lookup(id string) *Rule { return s.byID[id] }

// IDs lists the rules' ids.
func (s *Set) IDs() []string {
	ids := make([]string, len(s.rules))
	for i, r := range s.rules {
		ids[i] = r.ID
	}
	return ids
}

// Compare orders two rules of a set as it lists them.
func Compare(a, b *Rule) int { return a.index - b.index }
