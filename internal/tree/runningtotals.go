package tree

import (
	"cmp"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/sorted"
)

// A RunningTotal is a model span whose counts include those of the previous call of its tool loop, or may.
type RunningTotal struct {
	Span, Previous *Node
	// Unsubtracted is what a late span of the loop would show to be included.
	Unsubtracted genai.Usage
}

// subtractRunningTotals reduces the usage of each model span in a tool loop to that of its
// own call, if the loop's tools show that the library reports cumulative counts.
func subtractRunningTotals(models, tools []*Node) (totals []RunningTotal) {
	if !slices.ContainsFunc(tools, isLoopTool) {
		return nil
	}
	spans := slices.Concat(models, tools)
	slices.SortFunc(spans, func(a, b *Node) int { return cmp.Or(compareIDs(a.ParentID, b.ParentID), CompareStart(a, b)) })
	for siblings := range sorted.Groups(spans, func(a, b *Node) bool { return a.ParentID == b.ParentID }) {
		if slices.ContainsFunc(siblings, isLoopTool) {
			totals = append(totals, subtractAmongSiblings(siblings)...)
		}
	}
	return totals
}

func isLoopTool(n *Node) bool { return n.Role == genai.Tool && n.HasAny(genai.RunningTotals) }

func subtractAmongSiblings(siblings []*Node) (totals []RunningTotal) {
	var previous *Node
	var previousTotal genai.Usage
	// minPreviousInput is the input of the previous call alone, if late spans show that it is cumulative.
	var minPreviousInput int64
	followsLoopTool := false
	for _, n := range siblings {
		if n.Role == genai.Tool {
			followsLoopTool = followsLoopTool || n.HasAny(genai.RunningTotals)
			continue
		}
		if !n.Usage.HasTokens() || n.HasAny(genai.Embedding) || (previous != nil && !previous.HasSameLibrary(&n.SpanMetadata)) {
			continue
		}
		total := n.Usage
		// The input of a later call in a loop includes the input of the previous call.
		added := total[genai.Input] - previousTotal[genai.Input]
		var unsubtracted genai.Usage
		if previous != nil && !n.HasAny(genai.UsesRepairedCounts) && previous.HasCompatibleModel(n) && total.IsAtLeast(previousTotal) && added >= minPreviousInput {
			if followsLoopTool && added >= previous.Usage[genai.Input] {
				n.Correct(genai.Input, -previousTotal[genai.Input])
				n.Correct(genai.Output, -previousTotal[genai.Output])
			} else {
				unsubtracted = genai.Usage{genai.Input: previousTotal[genai.Input], genai.Output: previousTotal[genai.Output]}
			}
			totals = append(totals, RunningTotal{Span: n, Previous: previous, Unsubtracted: unsubtracted})
		}
		minPreviousInput = n.Usage[genai.Input] - unsubtracted[genai.Input]
		if previous == nil && followsLoopTool {
			// The call that requested the tool has not arrived.
			minPreviousInput = 0
		}
		previous, previousTotal = n, total
		followsLoopTool = false
	}
	return totals
}
