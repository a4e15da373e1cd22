package tree

import (
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

// maxMarkerDuration is longer than the span of an event, and shorter than any run that calls a model.
const maxMarkerDuration = int64(time.Millisecond)

// classifyMarker gives the role of a step to an agent span that only marks an event of the agent around it,
// such as the start of a turn. If that agent may still arrive, it sets n.MayBeMarker. It is called in preorder.
func (n *Node) classifyMarker(tolerances Tolerances) {
	// Without children, an agent with usage may be the only record of a run.
	if n.Duration() >= maxMarkerDuration || !n.HasValidTimes() || n.IsAggregate || (n.firstChild == nil && n.Usage.HasTokens()) {
		return
	}
	outer := n.Agent
	isContained := outer != nil && tolerances.contains(outer, n)
	for child := n.firstChild; child != nil; child = child.nextSibling {
		if child.Start < n.End {
			return
		}
		isContained = isContained && tolerances.contains(outer, child)
	}
	switch {
	case isContained:
		n.Role = genai.Step
	case outer == nil:
		n.MayBeMarker = !n.HasLocalRoot()
	default:
		n.MayBeMarker = outer.MayBeMarker
	}
}
