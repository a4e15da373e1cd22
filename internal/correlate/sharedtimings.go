package correlate

import (
	"slices"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// Joins by time have no id to look up, and sharing every span's times would double the storage's
// work. So only runs, and model calls outside every run, are shared. Tools and other calls look them up.
// A standalone call is the one that counts, so a call without a response id also shares its token details, for that one's price.

// maxSharedCandidates bounds the records of a kindCounts value, and the libraries of a kindLibraries value.
const maxSharedCandidates = 8

// isStandalone reports whether no span can put model in a run.
func isStandalone(model *tree.Node) bool { return model.IsRooted() && model.Run() == nil }

func hasTokenDetails(u *genai.Usage) bool { return slices.Max(u[genai.CacheRead:]) > 0 }

func librariesKey(tenant Tenant, resource uint32) uint64 {
	return mixHash(uint64(tenant), uint64(resource))
}

func (l *keyList) addCells(g grid, start, end, radius int64) {
	for key := range g.cellsNear(start, end, radius) {
		l.add(kindCell, key)
	}
}

// ListTimingKeys is like [ListSharedKeys] for the entries that joins by time need. They are only written.
func ListTimingKeys(tenant Tenant, g *callgraph.Graph, isNew func(*tree.Node) bool) []SharedKey {
	l := newKeyList(tenant, g)
	// Any span can make a run the root run, or be its first sub-agent, also after that run's release.
	if run, _ := findRootRun(&g.Tree); run != nil && slices.ContainsFunc(g.Preorder, isNew) {
		l.addCells(grid{tenant, run.Resource, false}, run.Start, run.End, 0)
	}
	// A call becomes standalone with the last of its ancestors to arrive.
	hasNewPath := make([]bool, len(g.Nodes))
	for _, n := range g.Preorder {
		hasNewPath[n.Index] = isNew(n) || (n.Parent != nil && hasNewPath[n.Parent.Index])
		switch {
		case hasNewPath[n.Index] && !n.Released && hasRecord(&n.SpanMetadata) && isStandalone(n):
			l.add(kindLibraries, librariesKey(tenant, n.Resource))
			l.add(kindCounts, countsKey(tenant, n.Resource, &n.Usage))
		case !isNew(n):
		case hasTiming(&n.SpanMetadata) && n.Role != genai.Tool:
			l.addCells(grid{tenant, n.Resource, false}, n.Start, n.End, 0)
		case hasRecord(&n.SpanMetadata) && !n.Response.IsUnique() && hasTokenDetails(&n.Usage):
			l.add(kindCounts, countsKey(tenant, n.Resource, &n.Usage))
		}
	}
	return l.keys
}

// ListTimingLookups returns the keys that the joins by time of g's held spans read. g must have its
// joins applied. The list grows if their values give a candidate, which then has to be confirmed.
// awaitsRootRun is set if a run that fits in a tool is not known to be the root run of its trace.
func (x *Index) ListTimingLookups(tenant Tenant, g *callgraph.Graph) (keys []SharedKey, awaitsRootRun bool) {
	l := newKeyList(tenant, g)
	for _, n := range g.Preorder {
		isAffected := !n.Released || (n.Run() != nil && !n.Run().Released)
		if n.Role == genai.Tool && isAffected && mayHaveDetachedRun(n) {
			start, end, radius := x.timings.getSearchArea(n)
			l.addCells(grid{tenant, n.Resource, false}, start, end, radius)
			hasUnmarkedRun := x.hasUnmarkedRun(tenant, g, n)
			awaitsRootRun = awaitsRootRun || hasUnmarkedRun
			if hasUnmarkedRun || g.ToolCalls.Of(n).DetachedRun != nil {
				// The tool's own cell is among these, so the tools that compete for a run see each other.
				l.addCells(grid{tenant, n.Resource, true}, n.Start, n.End, standaloneRunRadius)
				l.addCells(grid{tenant, n.Resource, false}, n.Start, n.End, standaloneRunRadius)
			}
		}
		if hasRecord(&n.SpanMetadata) && !n.Released {
			l.add(kindLibraries, librariesKey(tenant, n.Resource))
			if x.hasOtherStandaloneLibrary(tenant, &n.SpanMetadata) || (isStandalone(n) && !hasTokenDetails(&n.Usage)) {
				l.add(kindCounts, countsKey(tenant, n.Resource, &n.Usage))
				l.add(kindCounts, countsKey(tenant, n.Resource, new(n.ReportedUsage())))
			}
		}
	}
	return l.keys, awaitsRootRun
}

// hasUnmarkedRun reports whether a run of another trace fits in tool, and is not marked as a root run.
func (x *Index) hasUnmarkedRun(tenant Tenant, g *callgraph.Graph, tool *tree.Node) bool {
	x.toolsMu.Lock()
	defer x.toolsMu.Unlock()
	_, dependencies := x.timings.findDetachedRun(tenant, &g.Tree, tool)
	return len(dependencies) > 0
}

// hasOtherStandaloneLibrary reports whether another library in the process of s has recorded a call outside every run.
func (x *Index) hasOtherStandaloneLibrary(tenant Tenant, s *genai.SpanMetadata) bool {
	x.modelsMu.Lock()
	defer x.modelsMu.Unlock()
	return slices.ContainsFunc(x.records.listLibraries(librariesKey(tenant, s.Resource)), func(library uint64) bool { return library != uint64(libraryOf(s)) })
}

// listLibraries returns the libraries under key in x.standaloneLibraries, sorted.
func (x *recordIndex) listLibraries(key uint64) (libraries []uint64) {
	for _, library := range x.standaloneLibraries.find(key) {
		libraries = append(libraries, *library)
	}
	slices.Sort(libraries)
	return libraries
}

func (x *recordIndex) addLibrary(key, library uint64, now time.Duration) {
	if known := x.listLibraries(key); len(known) < maxSharedCandidates && !slices.Contains(known, library) {
		x.standaloneLibraries.add(key, library, now)
	}
}

// markStandalone marks the records of call that are outside every run, so that they are shared.
func (x *recordIndex) markStandalone(call localCall, now time.Duration) {
	for _, model := range call.Records() {
		if _, entry := x.find(call.tenant, call.trace, &model.SpanMetadata); entry != nil && isStandalone(model) && entry.refersTo(call.trace, model.ID) {
			entry.isStandalone = true
			x.addLibrary(librariesKey(call.tenant, model.Resource), uint64(entry.library), now)
		}
	}
}

// mergeLibraries is [Index.Merge] for kindLibraries.
func (x *recordIndex) mergeLibraries(key uint64, stored []byte, now time.Duration) []byte {
	var libraries []uint64
	listFields := func(c *pack.Coder) { pack.Hashes(c, 1, &libraries) }
	if pack.Unmarshal(stored, listFields) {
		for _, library := range libraries {
			x.addLibrary(key, library, now)
		}
	}
	libraries = x.listLibraries(key)
	if len(libraries) == 0 {
		return nil
	}
	return pack.Marshal(listFields)
}

// sharedCounts is the value of a kindCounts key.
type sharedCounts struct {
	standalone []record
	// detailed has other records with token details and no response id. They never decide which record counts.
	detailed []record
}

func (s *sharedCounts) listFields(c *pack.Coder) {
	pack.Records(c, 1, &s.standalone, func(r *record) { r.listFields(c) })
	pack.Records(c, 2, &s.detailed, func(r *record) { r.listFields(c) })
}

// copyClosestDetails gives r the token details of the closest of candidates that can record the same call.
func (r *record) copyClosestDetails(candidates []record) {
	var closest *record
	for i := range candidates {
		other := &candidates[i]
		if other.library != r.library && other.overlaps(r.start, r.end) && (closest == nil || r.distanceTo(other) < r.distanceTo(closest)) {
			closest = other
		}
	}
	if closest != nil {
		r.mergeTokenDetails(closest)
	}
}

// mergeCounts is [Index.Merge] for kindCounts.
func (x *recordIndex) mergeCounts(key SharedKey, stored []byte, now time.Duration) []byte {
	var shared sharedCounts
	if !pack.Unmarshal(stored, shared.listFields) {
		shared = sharedCounts{}
	}
	for _, imported := range shared.standalone {
		span := genai.SpanMetadata{
			ID: imported.span, Start: imported.start, End: imported.end, Resource: imported.resource, Scope: imported.library,
			Response: imported.response, Usage: genai.Usage{genai.Input: imported.input, genai.Output: imported.output},
		}
		if _, entry := x.find(key.tenant, imported.trace, &span); entry == nil {
			imported.isStandalone = true
			imported.isImported = true
			x.overlaps.add(x.entries.add(recordKey(key.tenant, imported.trace, &span), imported, now), key.tenant, &span, now)
		}
	}
	merged := sharedCounts{detailed: shared.detailed}
	for _, entry := range x.overlaps.byCounts.find(key.id) {
		switch r := x.entries.get(x.entries.expandSequence(entry.record)); {
		case r == nil:
		case r.isStandalone:
			r.copyClosestDetails(shared.detailed)
			merged.standalone = append(merged.standalone, r.export())
		case !r.response.IsUnique() && r.details != tokenDetails{}:
			merged.detailed = append(merged.detailed, r.export())
		}
	}
	if len(merged.standalone)+len(merged.detailed) == 0 {
		return nil
	}
	merged.standalone = selectNewest(merged.standalone, maxSharedCandidates)
	merged.detailed = selectNewest(merged.detailed, maxSharedCandidates)
	return pack.Marshal(merged.listFields)
}

// mergeCell is [Index.Merge] for kindCell.
func (x *timingIndex) mergeCell(key uint64, stored []byte, now time.Duration) []byte {
	for _, imported := range unmarshalList(stored, (*timing).listFields) {
		if e := findOrAdd(&x.entries, key, imported, now); imported.isRoot() {
			e.markRoot(imported.innerIdentity, imported.innerStart)
		}
	}
	// One more than maxCellSize shows other replicas that the limit is exceeded.
	return marshalList(listNewest(&x.entries, key, maxCellSize+1), (*timing).listFields)
}

func (e *timing) listFields(c *pack.Coder) {
	e.spanRef.listFields(c)
	c.Hash32(5, &e.identity)
	c.Hash32(6, &e.innerIdentity)
	c.Time(7, &e.innerStart)
}

// marshalList returns nil for an empty list.
func marshalList[T any](list []T, listFields func(*T, *pack.Coder)) []byte {
	if len(list) == 0 {
		return nil
	}
	return pack.Marshal(func(c *pack.Coder) { pack.Records(c, 1, &list, func(e *T) { listFields(e, c) }) })
}

// unmarshalList returns nil for an invalid value.
func unmarshalList[T any](value []byte, listFields func(*T, *pack.Coder)) (list []T) {
	if !pack.Unmarshal(value, func(c *pack.Coder) { pack.Records(c, 1, &list, func(e *T) { listFields(e, c) }) }) {
		return nil
	}
	return list
}
