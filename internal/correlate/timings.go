package correlate

import (
	"cmp"
	"iter"
	"math"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/toolcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

const (
	// maxRunMargin is how far a tool may extend beyond the run inside it, at each end.
	maxRunMargin = int64(50 * time.Millisecond)
	// minRunDuration is shorter than any run that calls a model.
	minRunDuration = int64(10 * time.Millisecond)
	// cellWidth is the precision of the times in a key.
	cellWidth = int64(256 * time.Millisecond)
	// maxCellSize bounds a search. Among more spans than that, a match is coincidence.
	maxCellSize = 32
	// standaloneRunRadius is how similar the times of an agent's other runs must be to count against a match.
	standaloneRunRadius = 4 * cellWidth
)

// timingIndex has the tools and the spans that may be runs, by resource and time.
// It finds the run that a tool started without propagating its trace context.
type timingIndex struct {
	tolerance int64
	entries   fifoMultimap[timing]
}

type timing struct {
	spanRef
	identity uint32
	// innerIdentity is 0 until the trace is published with this span as its root run. It is then that of
	// an agent's first sub-agent, or noInnerAgent. A flag of its own would add 8 bytes of padding.
	innerIdentity uint32
	// innerStart is the start of that sub-agent, or math.MaxInt64 for noInnerAgent.
	innerStart int64
}

const noInnerAgent = 1

func (e *timing) isRoot() bool { return e.innerIdentity != 0 }

// markRoot marks e as a root run, and keeps the sub-agent that started first. A trace can be published with
// any subset of its spans, by several replicas, so the result must not depend on the order of the calls.
func (e *timing) markRoot(innerIdentity uint32, innerStart int64) {
	if !e.isRoot() || cmp.Or(cmp.Compare(innerStart, e.innerStart), cmp.Compare(innerIdentity, e.innerIdentity)) < 0 {
		e.innerIdentity = innerIdentity
		e.innerStart = innerStart
	}
}

// getInnerIdentity returns that of the first sub-agent, or 0.
func (e *timing) getInnerIdentity() uint32 {
	if e.innerIdentity == noInnerAgent {
		return 0
	}
	return e.innerIdentity
}

// grid selects the tools or the runs of one resource. Its cells have the spans with similar start and end times.
type grid struct {
	tenant   Tenant
	resource uint32
	tools    bool
}

func (g grid) cellKey(startCell, endCell int64) uint64 {
	kind := uint64(g.resource) << 1
	if g.tools {
		kind++
	}
	return mixHash(mixHash(mixHash(uint64(g.tenant), kind), uint64(startCell)), uint64(endCell))
}

// cellsNear yields the keys of the cells within radius of start and end.
func (g grid) cellsNear(start, end, radius int64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for startCell := (start - radius) / cellWidth; startCell <= (start+radius)/cellWidth; startCell++ {
			for endCell := (end - radius) / cellWidth; endCell <= (end+radius)/cellWidth; endCell++ {
				if !yield(g.cellKey(startCell, endCell)) {
					return
				}
			}
		}
	}
}

func hasTiming(s *genai.SpanMetadata) bool {
	isToolOrRun := s.Role == genai.Tool || s.Role == genai.Agent || (s.Role == genai.Step && s.ParentID.IsEmpty())
	return isToolOrRun && s.HasValidTimes() && s.Duration() >= minRunDuration
}

func (x *timingIndex) observe(tenant Tenant, trace pcommon.TraceID, s *genai.SpanMetadata, now time.Duration) {
	if !hasTiming(s) {
		return
	}
	key := grid{tenant, s.Resource, s.Role == genai.Tool}.cellKey(s.Start/cellWidth, s.End/cellWidth)
	entry := timing{spanRef: refOf(trace, s), identity: s.Identity()}
	x.entries.add(key, entry, now)
}

// visitNear calls visit for the spans in the cells within radius of start and end.
// It stops and returns false if a cell has more than maxCellSize spans, or if visit returns false.
func (x *timingIndex) visitNear(g grid, start, end, radius int64, visit func(*timing) bool) bool {
	for key := range g.cellsNear(start, end, radius) {
		count := 0
		for _, entry := range x.entries.find(key) {
			count++
			if count > maxCellSize || !visit(entry) {
				return false
			}
		}
	}
	return true
}

func (x *timingIndex) fitsInTool(run, tool *spanRef) bool {
	lead, tail := run.start-tool.start, tool.end-run.end
	return min(lead, tail) >= -x.tolerance && max(lead, tail) <= maxRunMargin
}

// findRootRun returns the run that is the root span of t or lasts nearly as long, and
// the first agent after it in preorder. Either may be nil.
func findRootRun(t *tree.Tree) (run, nextAgent *tree.Node) {
	if len(t.FragmentRoots) == 0 || !t.FragmentRoots[0].IsRooted() {
		return nil, nil
	}
	for _, n := range t.Preorder {
		if run == nil && n.Role != genai.Other {
			run = n
		} else if run != nil && n.Role == genai.Agent {
			nextAgent = n
			break
		}
	}
	switch root := t.FragmentRoots[0]; {
	case run == nil, run.Role == genai.Tool, !hasTiming(&run.SpanMetadata), run.Detached:
	case run.Role == genai.Step && !run.HasDescendant(genai.Model):
	case run.FragmentRoot != root, run != root && root.HasAny(genai.Entry), max(run.Start-root.Start, root.End-run.End) > maxRunMargin:
	default:
		return run, nextAgent
	}
	return nil, nil
}

// publish marks run as a root run. run and inner are the results of [findRootRun].
func (x *timingIndex) publish(tenant Tenant, trace pcommon.TraceID, run, inner *tree.Node) {
	innerIdentity, innerStart := uint32(noInnerAgent), int64(math.MaxInt64)
	if run.Role == genai.Agent && inner != nil && inner.Tool == nil && inner.Identity() != 0 {
		innerIdentity, innerStart = inner.Identity(), inner.Start
	}
	x.visitNear(grid{tenant, run.Resource, false}, run.Start, run.End, 0, func(entry *timing) bool {
		if entry.refersTo(trace, run.ID) {
			entry.markRoot(innerIdentity, innerStart)
		}
		return true
	})
}

func mayHaveDetachedRun(tool *tree.Node) bool {
	// Until the tool's own agent has arrived, any run could be another run of that agent.
	return hasTiming(&tool.SpanMetadata) && !tool.HasDescendant(genai.Step, genai.Agent, genai.Model, genai.Tool) && (tool.Run() != nil || tool.IsRooted())
}

// getSearchArea returns the arguments of visitNear that cover every run that fits in tool.
func (x *timingIndex) getSearchArea(tool *tree.Node) (start, end, radius int64) {
	return tool.Start + maxRunMargin/2, tool.End - maxRunMargin/2, maxRunMargin/2 + x.tolerance
}

// findDetachedRun returns the only root run of another trace that fits in tool, or nil. It also
// returns the traces with a run that fits and is not yet known to be their root run.
func (x *timingIndex) findDetachedRun(tenant Tenant, t *tree.Tree, tool *tree.Node) (run *toolcall.DetachedRun, dependencies []pcommon.TraceID) {
	if !mayHaveDetachedRun(tool) {
		return nil, nil
	}
	ownRun := tool.Run()
	toolRef, runs := refOf(t.ID, &tool.SpanMetadata), grid{tenant, tool.Resource, false}
	isOwnAgent := func(identity uint32) bool { return ownRun != nil && identity != 0 && identity == ownRun.Identity() }
	var match *timing
	start, end, radius := x.getSearchArea(tool)
	isUnique := x.visitNear(runs, start, end, radius, func(entry *timing) bool {
		switch {
		case entry.trace == t.ID || !x.fitsInTool(&entry.spanRef, &toolRef):
		case !entry.isRoot():
			dependencies = append(dependencies, entry.trace)
		case isOwnAgent(entry.identity) || isOwnAgent(entry.getInnerIdentity()):
		case match != nil && !match.refersTo(entry.trace, entry.span):
			return false
		default:
			match = entry
		}
		return true
	})
	// The tool itself, and the tools around it, don't compete for the run.
	isExempt := func(entry *timing) bool {
		other := t.Find(entry.span)
		return entry.trace == t.ID && other != nil && (other == tool || other.HasDescendant(genai.Agent, genai.Model, genai.Tool))
	}
	if !isUnique || match == nil || x.fitsInAnyTool(runs, match, isExempt) || x.hasStandaloneRun(runs, match, t.ID) {
		return nil, dependencies
	}
	return &toolcall.DetachedRun{Trace: match.trace, Span: match.span, Lead: match.start - tool.Start, Tail: tool.End - match.end}, dependencies
}

// fitsInAnyTool reports whether run fits in a tool of another trace for which isExempt is false.
func (x *timingIndex) fitsInAnyTool(g grid, run *timing, isExempt func(tool *timing) bool) bool {
	g.tools = true
	return !x.visitNear(g, run.start, run.end, maxRunMargin, func(tool *timing) bool {
		return tool.trace == run.trace || !x.fitsInTool(&run.spanRef, &tool.spanRef) || isExempt(tool)
	})
}

// hasStandaloneRun reports whether the agent of run has a run with similar times that fits in no
// tool. Then the agent also runs without a tool, and on a busy service some of its runs fit by coincidence.
func (x *timingIndex) hasStandaloneRun(g grid, run *timing, toolTrace pcommon.TraceID) bool {
	identity := cmp.Or(run.getInnerIdentity(), run.identity)
	return !x.visitNear(g, run.start, run.end, standaloneRunRadius, func(other *timing) bool {
		return other.identity != identity || other.trace == run.trace || other.trace == toolTrace ||
			x.fitsInAnyTool(g, other, func(*timing) bool { return false })
	})
}
