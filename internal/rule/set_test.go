package rule

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

func TestSetRefusesWhatFindingsCannotHold(t *testing.T) {
	_, err := NewSet(append(Builtin().All(), &Rule{ID: "usage_missing"})...)
	require.ErrorContains(t, err, `"usage_missing" is already registered`)
	_, err = NewSet(&Rule{ID: "wordy", NumberKeys: make([]string, maxNumbers+1)})
	require.ErrorContains(t, err, "wordy")
}

func TestRulesYieldToRulesThatExist(t *testing.T) {
	rules := Builtin()
	for _, r := range rules.All() {
		assert.Subset(t, rules.IDs(), r.yieldsTo)
	}
}

func TestManyRulesInAnyOrder(t *testing.T) {
	var trace callgraph.Graph
	trace.Add().ID = [8]byte{1}
	trace.Build()
	// Each odd rule yields to the one before it.
	var rules []*Rule
	var expected []string
	for i := range 600 {
		r := &Rule{ID: fmt.Sprint("rule_", i), check: func(p *Pass) { p.report(p.Preorder[0], nil) }}
		if rules = append(rules, r); i%2 == 1 {
			r.yieldsTo = []string{rules[i-1].ID}
		} else {
			expected = append(expected, r.ID)
		}
	}
	for range 2 {
		set, err := NewSet(rules...)
		require.NoError(t, err)
		var policy Policy
		for _, r := range set.All() {
			policy = append(policy, Setting{Rule: r, Level: Warning})
		}
		var actual []string
		reports, _ := (&Pass{Graph: &trace}).Run(NewPolicies(policy, nil))
		for _, report := range reports {
			var out, in pack.Coder
			out.Pack(nil)
			report.Fields(&out, nil)
			var unpacked Finding
			in.Unpack(new(pack.Read(string(out.Packed()))))
			unpacked.Fields(&in, set)
			actual = append(actual, unpacked.Rule.ID)
		}
		assert.Equal(t, expected, actual)
		slices.Reverse(rules)
		slices.Reverse(expected)
	}
}
