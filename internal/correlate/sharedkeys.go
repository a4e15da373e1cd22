package correlate

import (
	"fmt"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// SharedKey identifies the index entries that replicas share as one value.
type SharedKey struct {
	tenant Tenant
	kind   sharedKind
	// id is the key in the index, or the call id for kindVersion1.
	id uint64
}

type sharedKind string

const (
	// kindCall has a call id's issuers and executions.
	kindCall sharedKind = "call"
	// kindResponse has the record of a response id, and its cached records. kindClaim has the record too once it
	// is released, and is a separate key so that a replica that has not seen the release can't overwrite it.
	kindResponse, kindClaim sharedKind = "response", "claim"
	kindConvention          sharedKind = "convention"
	// kindConversation has the model calls of one conversation id in one period, and the totals that may sum them.
	kindConversation sharedKind = "conversation"
	// kindCell has a cell of the timing index. kindCounts has the [sharedCounts] of one resource
	// and one pair of counts, and kindLibraries a resource's libraries that have standalone records.
	kindCell, kindCounts, kindLibraries sharedKind = "cell", "counts", "libraries"
	kindVersion1                        sharedKind = ""
)

// String returns the key in storage. Its prefix is the version of the value's
// layout, so replicas of different releases never misread each other's values.
func (k SharedKey) String() string {
	if k.kind == kindVersion1 {
		return fmt.Sprintf("/v1/%016x/%016x", k.tenant, k.id)
	}
	return fmt.Sprintf("/v2/%016x/%s/%016x", k.tenant, k.kind, k.id)
}

// IsResponse reports whether the value of k decides which trace counts a model call.
func (k SharedKey) IsResponse() bool { return k.kind == kindResponse }

// IsTiming reports whether k is a key of [ListTimingKeys].
func (k SharedKey) IsTiming() bool {
	return k.kind == kindCell || k.kind == kindLibraries || k.kind == kindCounts
}

// IsClaim reports whether the value of k is written without reading it first.
func (k SharedKey) IsClaim() bool { return k.kind == kindClaim }

// keyList collects the distinct shared keys of a graph.
type keyList struct {
	tenant Tenant
	graph  *callgraph.Graph
	keys   []SharedKey
	seen   map[SharedKey]bool
}

func newKeyList(tenant Tenant, g *callgraph.Graph) *keyList {
	return &keyList{tenant: tenant, graph: g, seen: map[SharedKey]bool{}}
}

func (l *keyList) add(kind sharedKind, id uint64) {
	if key := (SharedKey{l.tenant, kind, id}); !l.seen[key] {
		l.seen[key] = true
		l.keys = append(l.keys, key)
	}
}

// addCall adds the key of a call id of n. isUnresolved is set if the call's other side is probably in another trace.
func (l *keyList) addCall(n *tree.Node, call genai.ID, isUnresolved bool) {
	if key, ok := callKey(l.tenant, call, conversationOf(n)); ok {
		l.add(kindCall, key)
	}
	if isUnresolved && call.IsUnique() {
		l.add(kindVersion1, uint64(call))
	}
}

// addCalls adds the calls that n requests or executes: all of them, or only the unresolved ones.
func (l *keyList) addCalls(n *tree.Node, all bool) {
	for _, call := range n.Issued {
		if isUnresolved := !hasSucceeded(l.graph, call); all || isUnresolved {
			l.addCall(n, call, isUnresolved)
		}
	}
	if n.Role == genai.Tool {
		if isUnresolved := l.graph.ToolCalls.Of(n).Joinable; all || isUnresolved {
			l.addCall(n, n.Call, isUnresolved)
		}
	}
}

func (l *keyList) addConvention(n *tree.Node) {
	if n.Convention.ConfirmedConvention() != 0 || n.HasAmbiguousConvention() {
		l.add(kindConvention, conventionKeyOf(l.tenant, &n.SpanMetadata).hash)
	}
}

func (l *keyList) addResponse(n *tree.Node, kind sharedKind) {
	if (hasRecord(&n.SpanMetadata) && n.Response.IsUnique()) || (kind == kindResponse && hasCachedRecord(&n.SpanMetadata)) {
		l.add(kind, recordKey(l.tenant, l.graph.ID, &n.SpanMetadata))
	}
}

// addSummedCalls adds the keys of the calls in other traces that the total of n may sum.
func (l *keyList) addSummedCalls(n *tree.Node) {
	if n.Role == genai.Agent && maySumRemoteCalls(n) {
		l.addTotal(n)
	}
}

// addTotal adds the keys under which the total of agent is stored.
func (l *keyList) addTotal(agent *tree.Node) {
	for key := range rangeConversationKeys(l.tenant, agent.Conversation, agent.Start-l.graph.CrossProcess, agent.End) {
		l.add(kindConversation, key)
	}
}

func (l *keyList) addConversation(n *tree.Node) {
	if key, ok := getConversationCallKey(l.tenant, &n.SpanMetadata); ok {
		l.add(kindConversation, key)
	}
}

// addRemoteTotals adds the keys of the totals that may include a call, since another replica may have explained them.
func (l *keyList) addRemoteTotals() {
	for _, total := range l.graph.RemoteTotals {
		for _, call := range total.LocalCalls {
			l.addConversation(call.Model)
		}
	}
}

// ListSharedKeys returns the keys of the entries that the spans selected by isNew add or depend
// on, most important first. g must have its joins applied. The caller may keep the result.
func ListSharedKeys(tenant Tenant, g *callgraph.Graph, isNew func(*tree.Node) bool) []SharedKey {
	l := newKeyList(tenant, g)
	// A run's span completes the entries of its calls, and its totals include their orphans.
	isAffected := func(n *tree.Node) bool { return isNew(n) || (n.Run() != nil && isNew(n.Run())) }
	for _, n := range g.Preorder {
		if isNew(n) {
			l.addConvention(n)
			l.addResponse(n, kindResponse)
			l.addConversation(n)
			l.addSummedCalls(n)
			// A late call may explain the total of its agent.
			if n.Role == genai.Model && n.Agent != nil && n.Agent.Released && hasConversationTotal(n.Agent) {
				l.addTotal(n.Agent)
			}
		}
		if isAffected(n) {
			l.addCalls(n, false)
		}
	}
	l.addRemoteTotals()
	for _, n := range g.Preorder {
		if isAffected(n) {
			l.addCalls(n, true)
		}
	}
	return l.keys
}

// ListUnresolvedKeys is like [ListSharedKeys] for the end of a trace: it returns the token conventions,
// the model calls that a total may sum, the totals that may sum its calls, and the tool calls that lack their issuer or their execution.
func ListUnresolvedKeys(tenant Tenant, g *callgraph.Graph) []SharedKey {
	l := newKeyList(tenant, g)
	for _, n := range g.Preorder {
		l.addConvention(n)
		l.addSummedCalls(n)
		l.addCalls(n, false)
	}
	l.addRemoteTotals()
	return l.keys
}

// ListReleasedKeys returns the keys of the entries that the release of g's held spans has changed.
func ListReleasedKeys(tenant Tenant, g *callgraph.Graph) []SharedKey {
	l := newKeyList(tenant, g)
	for _, n := range g.Preorder {
		if n.Released {
			continue
		}
		l.addResponse(n, kindClaim)
		l.addSummedCalls(n)
		if n.Role == genai.Tool && isOrphan(g, n) {
			l.addCall(n, n.Call, false)
		}
	}
	return l.keys
}
