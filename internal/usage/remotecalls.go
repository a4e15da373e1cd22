package usage

import (
	"cmp"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// matchRemoteCalls reports whether the usage of n is the sum of calls that other traces record in its conversation
// and its time. If it is not, and more of those calls could make it so, it sets AwaitsRemoteCalls.
func matchRemoteCalls(t *Table, n *tree.Node) bool {
	u := t.Of(n)
	matches := func(sum genai.Usage) bool { return u.equalsSum(n, sum) || u.equalsSum(n, sum.Plus(u.all)) }
	mayMatchLater := false
	for _, calls := range t.graph.RemoteCalls[n] {
		sum := sumUsage(calls)
		if matches(sum) || findSubset(len(calls), func(i int) genai.Usage { return calls[i] }, matches) != 0 {
			uncounted := n.Usage.SaturatingSub(u.Counted)
			u.CountedElsewhere = Counts(uncounted[:])
			return true
		}
		mayMatchLater = mayMatchLater || mayGrowTo(sum, CountsOf(&n.SpanMetadata))
	}
	u.AwaitsRemoteCalls = mayMatchLater
	return false
}

// matchRemoteTotal is the converse of matchRemoteCalls, for calls that arrive after total has counted. It sets CountedElsewhere
// on those that are among the calls whose sum is total. If more calls could make such a sum, it sets AwaitsRemoteCalls.
func matchRemoteTotal(t *Table, total *callgraph.RemoteTotal) {
	calls := total.Calls
	isIncluded := findSummedCalls(calls, total.Counted)
	if isIncluded == nil {
		mayMatchLater := mayGrowTo(sumUsage(calls), total.Counted)
		for _, call := range total.LocalCalls {
			u := t.Of(call.Model)
			u.AwaitsRemoteCalls = u.AwaitsRemoteCalls || mayMatchLater
		}
		return
	}
	var sum genai.Usage
	for i := range calls {
		if isIncluded(i) {
			sum.Add(&calls[i])
		}
	}
	form, _ := findTotalForm(&sum, total.Counted)
	for _, call := range total.LocalCalls {
		if isIncluded(call.Index) {
			t.setCountedElsewhere(call.Model, form.apply(&calls[call.Index]))
		}
	}
}

// findSummedCalls returns a predicate for the indexes of the calls whose sum is total, or nil if there are none.
func findSummedCalls(calls []genai.Usage, total Counts) (isIncluded func(index int) bool) {
	matches := func(sum genai.Usage) bool {
		_, found := findTotalForm(&sum, total)
		return found
	}
	if matches(sumUsage(calls)) {
		return func(int) bool { return true }
	}
	// findSubset prefers earlier calls, so a later call with equal counts does not replace one that the total already stands for.
	subset := findSubset(len(calls), func(i int) genai.Usage { return calls[i] }, matches)
	if subset == 0 {
		return nil
	}
	return func(index int) bool { return subset>>index&1 != 0 }
}

// ListMatchedCalls returns the indexes of the calls that were first taken for the parts of total, as calls arrived in their order.
func ListMatchedCalls(calls []genai.Usage, total Counts) (indexes []int) {
	var sum genai.Usage
	for last := range calls {
		if last >= maxSubsetSize && !mayGrowTo(sum, total) {
			break
		}
		sum.Add(&calls[last])
		isIncluded := findSummedCalls(calls[:last+1], total)
		if isIncluded == nil {
			continue
		}
		for i := range last + 1 {
			if isIncluded(i) {
				indexes = append(indexes, i)
			}
		}
		break
	}
	return indexes
}

// FindCountedPart returns the part of call, one of an agent's own calls, that is in the total
// which the agent has counted. found is false unless those calls add up to that total.
func (u *SpanUsage) FindCountedPart(call genai.Usage) (_ Counts, found bool) {
	form, found := findTotalForm(&u.Own, Counts(u.Counted[:]))
	if !found {
		form, found = findTotalForm(&u.all, Counts(u.Counted[:]))
	}
	return form.apply(&call), found
}

// mayGrowTo reports whether total can be sum plus the usage of further calls.
func mayGrowTo(sum genai.Usage, total Counts) bool {
	least := totalForm{omitsDetails, omitsDetails}.apply(&sum)
	return least[genai.Input] < total[genai.Input] && least[genai.Output] < total[genai.Output]
}

func sumUsage(calls []genai.Usage) (sum genai.Usage) {
	for i := range calls {
		sum.Add(&calls[i])
	}
	return sum
}

// setCountedElsewhere sets CountedElsewhere for all records of the call of model.
func (t *Table) setCountedElsewhere(model *tree.Node, counted Counts) {
	for _, record := range t.graph.ModelCalls.Of(model).Records() {
		t.Of(record).CountedElsewhere = counted
		t.Of(record).IsOutsideTotal = false
	}
	t.hasUncertainTokens = true
}

// findCountedElsewhere returns the CountedElsewhere of n, or of any other record of its call. It is zero if a record has IsOutsideTotal.
func (t *Table) findCountedElsewhere(n *tree.Node) (counted Counts) {
	call := t.graph.ModelCalls.Of(n)
	if call == nil {
		return t.Of(n).CountedElsewhere
	}
	for _, record := range call.Records() {
		u := t.Of(record)
		if u.IsOutsideTotal {
			return Counts{}
		}
		counted = cmp.Or(counted, u.CountedElsewhere)
	}
	return counted
}
