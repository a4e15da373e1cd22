package usage

import (
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// corrections has the tokens that corrections added to the sums of a [DescendantUsage].
type corrections struct{ addedToAll, addedToOwn genai.Correction }

// equalsSum reports whether the input and the output of n are those of sum.
func (c *corrections) equalsSum(n *tree.Node, sum genai.Usage) bool {
	return c.countEqualsSum(n, genai.Input, &sum) && c.countEqualsSum(n, genai.Output, &sum)
}

// countEqualsSum also accepts a total that sums the uncorrected counts, that excludes its cache or
// reasoning tokens, or that has an [omission] of those which sum includes.
func (c *corrections) countEqualsSum(n *tree.Node, kind genai.Count, sum *genai.Usage) bool {
	reported := n.Usage[kind] - n.Added[kind]
	for _, total := range [...]int64{n.Usage[kind], reported, reported + n.Usage.DetailTokens(kind)} {
		if difference := sum[kind] - total; difference == 0 || difference == c.addedToOwn[kind] || difference == c.addedToAll[kind] {
			return true
		}
	}
	_, found := findOmission(sum, kind, reported)
	return found
}

// explainsRollup reports whether the usage of n equals any sum that a framework may report.
func explainsRollup(n *tree.Node, d *DescendantUsage) bool {
	// A count that n doesn't report is not compared.
	matches := func(sum genai.Usage) bool {
		return (n.Usage[genai.Input] == 0 || d.countEqualsSum(n, genai.Input, &sum)) &&
			(n.Usage[genai.Output] == 0 || d.countEqualsSum(n, genai.Output, &sum))
	}
	// A total may repeat the stored usage of a cached response whose own span has none.
	mayIncludeCached := d.hasCachedCallWithoutUsage && n.Usage.IsAtLeast(d.GetMinTotal())
	return mayIncludeCached || matches(d.Own) || matches(d.Own.Plus(d.embeddings)) || matches(d.Own.SaturatingSub(d.cacheHits)) || matches(d.Own.Plus(d.foreign)) ||
		matches(d.all) || matches(d.all.SaturatingSub(d.embeddings)) || matches(d.all.Plus(d.duplicates)) || matches(d.all.Plus(d.ofTools))
}

// computeRollupExcess returns the tokens of the roll-up n that its descendants don't account for.
func computeRollupExcess(n *tree.Node, d *DescendantUsage) genai.Usage {
	known := d.Own
	if n.Usage.IsAtLeast(d.all) && d.all.IsAtLeast(d.Own) {
		known = d.all
	}
	return n.Usage.SaturatingSub(known).SaturatingSub(d.unexplained)
}

// computeRemainder returns what n, the only record of its usage, adds to its
// descendants. If its usage is too small to include theirs, all of it is its own.
func computeRemainder(n *tree.Node, d *DescendantUsage) genai.Usage {
	if n.HasAny(genai.UsesRepairedCounts) {
		// The repair has already subtracted the descendants.
		return n.Usage
	}
	if n.HasAny(genai.OwnCallsOnly) {
		return n.Usage.SaturatingSub(d.Own)
	}
	included := d.all
	if n.Role == genai.Agent && n.Usage[genai.Output] > 0 {
		included = included.SaturatingSub(d.embeddings)
	}
	switch {
	case d.equalsSum(n, d.all.Plus(d.duplicates)), d.equalsSum(n, d.direct), n.Role == genai.Tool && d.equalsSum(n, d.all.Plus(d.ofTools)):
		return genai.Usage{}
	case n.Usage.IsAtLeast(included):
		return n.Usage.SaturatingSub(included)
	}
	return n.Usage
}
