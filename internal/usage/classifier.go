package usage

import (
	"cmp"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// classifier gives each span its role and its attributable tokens.
type classifier struct {
	*Table
	// firstModelByCounts is built on first use.
	firstModelByCounts map[runCounts]*tree.Node
}

// classify requires the descendant usage of n to be complete.
func (c *classifier) classify(n *tree.Node) {
	u, call := c.Of(n), c.graph.ModelCalls.Of(n)
	for _, foreign := range c.foreignCalls[n] {
		c.ensureDescendantUsage(n).moveToForeign(foreign)
	}
	if !n.Usage.HasTokens() {
		if call != nil && call.Primary == n && !call.IsCached && !u.all.HasTokens() {
			u.Unexplained[genai.Input] = call.Excess
		}
		return
	}
	var role Role
	if call != nil {
		role = c.classifyModelSpan(n, call)
	} else {
		role = c.classifyOtherSpan(n)
		c.mayHaveBilledTotal = c.mayHaveBilledTotal || role == Counted || u.Role.IsBilled()
	}
	u.isRollup = role == Rollup
	c.mayHavePending = c.mayHavePending || u.Unexplained.HasTokens()
	isDistinct := call != nil && call.IsDistinct
	u.IsCountFinal = (!isDistinct && (u.IsCountFinal || c.dependsOnOtherTrace(n, call))) || (n.Released && u.Role == Unverified)
	if n.Released {
		return
	}
	u.Role = role
	switch {
	case role == RemoteDuplicate:
		if increment := computeRemoteIncrement(call); increment.HasTokens() {
			u.Role, u.Counted = Counted, increment
		}
	case role == Counted && u.IsCountFinal && call != nil:
		u.Role = Duplicate
	case role == Counted:
		u.Counted = u.attributable
	}
}

// dependsOnOtherTrace reports whether another trace counts tokens of n. Later releases
// cannot find that out again, because index entries expire. call is nil unless n is a model span.
func (c *classifier) dependsOnOtherTrace(n *tree.Node, call *modelcall.Call) bool {
	if call == nil {
		u := c.Of(n)
		return u.SumsRemoteCalls || (u.RemoteCall != nil && u.hasDetachedTokens && u.isRollup)
	}
	if call.CrossTraceDuplicate != nil {
		return true
	}
	primary := c.Of(call.Primary)
	// The other trace counts what its record adds to the released ones.
	isSuperseded := call.HasRemoteRecord && !n.Released && !primary.Deferred.HasTokens()
	return call.Primary.Released && (isSuperseded || slices.ContainsFunc(call.Records(), func(record *tree.Node) bool {
		u := c.Of(record)
		return record.Released && (u.IsCountFinal || u.Role == RemoteDuplicate)
	}))
}

func (c *classifier) classifyOtherSpan(n *tree.Node) Role {
	u := c.Of(n)
	if u.hasKnownCalls() && (n.Role == genai.Agent || n.Role == genai.Step) {
		u.Explained = explainsRollup(n, u.DescendantUsage)
		if !u.Explained && !claimDetachedCalls(c.Table, n) && !reassignExcludedCalls(c.Table, n) {
			u.Unexplained = computeRollupExcess(n, u.DescendantUsage)
		}
		return Rollup
	}
	if n.Role == genai.Step && !u.all.HasTokens() {
		if model := c.findRepeatedCall(n); model != nil {
			c.addOverlap(n, model)
			return Duplicate
		}
	}
	remainder := computeRemainder(n, u.DescendantUsage)
	if !remainder.HasTokens() || claimDetachedCalls(c.Table, n) {
		return Rollup
	}
	u.SumsRemoteCalls = matchRemoteCalls(c.Table, n)
	if u.SumsRemoteCalls {
		return Rollup
	}
	if c.repeatsEnclosingCall(n) {
		return Duplicate
	}
	u.attributable = remainder
	u.Unexplained[genai.Input] = max(n.Excess, 0)
	return Counted
}

// repeatsEnclosingCall reports whether n has the counts of the model span that it is directly
// inside, and either is above another record of that call or is no agent and has no usage beneath it.
func (c *classifier) repeatsEnclosingCall(n *tree.Node) bool {
	outer := n.GenAIAncestor
	if outer == nil || outer.Role != genai.Model || n.Role == genai.Tool || !n.HasEquivalentCounts(&outer.SpanMetadata) {
		return false
	}
	if n.Role != genai.Agent && !c.Of(n).all.HasTokens() && !c.graph.ModelCalls.RecordOf(outer).IsWrapper {
		return true
	}
	call := c.graph.ModelCalls.Of(outer)
	return !call.BilledSpan.IsDescendantOf(n) && slices.ContainsFunc(call.Records(), func(record *tree.Node) bool { return record.IsDescendantOf(n) })
}

type runCounts struct {
	run           *tree.Node
	input, output int64
}

func runCountsOf(n *tree.Node, counts genai.Usage) runCounts {
	return runCounts{cmp.Or(n.Agent, n.Step), counts[genai.Input], counts[genai.Output]}
}

// findRepeatedCall returns the earlier model call whose response step only passes on with
// its usage, as LangChain's parsers do under LangSmith. It returns nil if there is none.
func (c *classifier) findRepeatedCall(step *tree.Node) *tree.Node {
	if c.firstModelByCounts == nil {
		c.firstModelByCounts = map[runCounts]*tree.Node{}
		for _, model := range slices.Backward(c.graph.Models) {
			c.firstModelByCounts[runCountsOf(model, model.Usage)] = model
			c.firstModelByCounts[runCountsOf(model, model.ReportedUsage())] = model
		}
	}
	key := runCountsOf(step, step.Usage)
	if model := c.firstModelByCounts[key]; model != nil && key.run != nil && model.Start <= step.Start {
		return model
	}
	return nil
}

// classifyModelSpan attributes the usage of call, which n records, to its billed span.
func (c *classifier) classifyModelSpan(n *tree.Node, call *modelcall.Call) Role {
	u := c.Of(n)
	if n != call.BilledSpan || call.IsCached {
		return Duplicate
	}
	if n.HasDescendant(genai.Agent) && c.sumsHostedRun(n) {
		return Rollup
	}
	if c.graph.ModelCalls.RecordOf(n).IsWrapper || (u.partCount > 1 && u.equalsSum(n, u.parts)) {
		return classifyWrapper(n, u)
	}
	u.attributable = call.Usage
	if call.CrossTraceDuplicate != nil {
		return RemoteDuplicate
	}
	// A released primary span has reported the excess.
	if n == call.Primary {
		u.Unexplained[genai.Input] = call.Excess
	}
	return Counted
}

// sumsHostedRun reports whether the model span n has the sum of what its descendants count, which are in its time.
// If all of them are beneath tools, they ran after the response and n has only equal counts.
func (c *classifier) sumsHostedRun(n *tree.Node) bool {
	u := c.Of(n)
	if !u.direct.HasTokens() || (n.HasValidTimes() && u.lastEnd-n.End > c.graph.CrossProcess) {
		return false
	}
	return u.equalsSum(n, u.direct) || u.equalsSum(n, u.all) || u.equalsSum(n, u.all.SaturatingSub(u.embeddings)) || u.equalsSum(n, u.all.Plus(u.ofTools))
}

// classifyWrapper classifies a span that covers several calls. Their own usage
// counts, and the wrapper's counts only for the calls that have none.
func classifyWrapper(n *tree.Node, u *SpanUsage) Role {
	if u.equalsSum(n, u.parts) || u.equalsSum(n, u.parts.Plus(u.cacheHits)) {
		return Rollup
	}
	known := u.parts
	if n.HasDescendant(genai.Agent) && n.Usage.IsAtLeast(u.all) {
		known = u.all
	}
	remainder := n.Usage.SaturatingSub(known)
	if u.OwnUnknownCount > 0 && n.Usage.IsAtLeast(known) {
		u.attributable = remainder
		return Counted
	}
	u.Unexplained = remainder.SaturatingSub(u.unexplained)
	return Rollup
}

// computeRemoteIncrement returns what the usage of call adds to the tokens that another trace has counted.
func computeRemoteIncrement(call *modelcall.Call) genai.Usage {
	remote := call.CrossTraceDuplicate
	if !remote.Counted {
		return genai.Usage{}
	}
	return subtractCounts(call.Usage, Counts{remote.Input, remote.Output})
}

// subtractCounts returns what tokens adds to the input and the output that another span has counted.
func subtractCounts(tokens genai.Usage, counted Counts) genai.Usage {
	increment := tokens.SaturatingSub(genai.Usage{genai.Input: counted[genai.Input], genai.Output: counted[genai.Output]})
	// The cache and reasoning tokens have been counted too, unless they equal the increment.
	if increment[genai.Input] != increment.DetailTokens(genai.Input) {
		increment[genai.CacheRead], increment[genai.CacheWrite] = 0, 0
	}
	if increment[genai.Output] != increment.DetailTokens(genai.Output) {
		increment[genai.Reasoning] = 0
	}
	return increment
}
