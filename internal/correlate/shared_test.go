package correlate

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/callgraph"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

func newSharingIndex() *Index { return New(Settings{Window: time.Minute, Share: true}) }

func listAllKeys(g *callgraph.Graph) []SharedKey {
	return ListSharedKeys(1, g, func(*tree.Node) bool { return true })
}

func TestReplicasJoinThroughEitherVersionOfAValue(t *testing.T) {
	for _, kind := range []sharedKind{kindCall, kindVersion1} {
		x := newSharingIndex()
		keys := listAllKeys(indexTrace(x, 1, 1, newIssuerSpans(newCallID(0))))
		key := keys[slices.IndexFunc(keys, func(key SharedKey) bool { return key.kind == kind })]
		newReplica := func() *Index {
			replica := newSharingIndex()
			value, _ := x.Merge(key, nil, 0)
			replica.Merge(key, value, 0)
			return replica
		}
		assert.Equal(t, newRemoteIssuer(1), joinOrphan(newReplica(), 1, 9, newCallID(0)))
		assert.Nil(t, joinOrphan(newReplica(), 2, 9, newCallID(0)), "another tenant")

		secondRun := newIssuerSpans(newCallID(0))
		secondRun[1].Start, secondRun[1].End = 50, 60
		indexTrace(x, 1, 2, secondRun)
		assert.Nil(t, joinOrphan(newReplica(), 1, 9, newCallID(0)), "two runs have issued the id")
	}
}

func TestMergedValuesConvergeInAnyOrder(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		replicas := []*Index{newSharingIndex(), newSharingIndex(), newSharingIndex()}
		var keys []SharedKey
		for trace := range tracetest.Trace(1 + random.IntN(2*maxSharedIssuers)) {
			spans := newToolSpans(newCallID(0))
			if random.IntN(2) == 0 {
				spans = newIssuerSpans(newCallID(0))
				spans[1].Response = newCallID(1)
				spans[1].Usage[genai.Input] += random.Int64N(2)
			}
			spans[len(spans)-1].Start += int64(trace)
			spans[len(spans)-1].End += int64(trace)
			keys = append(keys, listAllKeys(indexTrace(replicas[random.IntN(len(replicas))], 1, trace+1, spans))...)
		}
		for _, key := range slices.DeleteFunc(keys, func(key SharedKey) bool { return key.kind == kindVersion1 }) {
			var stored []byte
			for _, i := range random.Perm(len(replicas)) {
				stored, _ = replicas[i].Merge(key, stored, 0)
			}
			for _, replica := range replicas {
				merged, _ := replica.Merge(key, stored, 0)
				require.Equal(t, stored, merged, "seed %d, key %s", seed, key)
			}
		}
	}
}

func TestMergeIgnoresATruncatedValue(t *testing.T) {
	x, spans := newSharingIndex(), newIssuerSpans(newCallID(0))
	spans[1].Response = newCallID(1)
	for _, key := range listAllKeys(indexTrace(x, 1, 1, spans)) {
		value, _ := x.Merge(key, nil, 0)
		for length := range value {
			merged, _ := x.Merge(key, value[:length], 0)
			require.Equal(t, value, merged)
		}
	}
}

// Replicas of different releases read each other's values under one key prefix.
func TestVersion1HasAFixedKeyAndLayout(t *testing.T) {
	assert.Equal(t, "/v1/0000000000000001/00000000000000ab", SharedKey{1, kindVersion1, 0xab}.String())
	e := issuer{
		trace: pcommon.TraceID{1}, span: pcommon.SpanID{2}, agent: pcommon.SpanID{3}, start: 4, end: 5, agentStart: 6, agentEnd: 7,
		agentResource: 8, conversation: 9, response: 10, share: 11, answered: true,
	}
	expected := []byte{0: 1, 16: 2, 24: 3, 32: 4, 40: 5, 48: 6, 56: 7, 64: 8, 68: 9, 72: 10, 76: 11, 80: 1}
	require.Equal(t, expected, encodeIssuer(&e))
	for length := range len(expected) + 2 {
		decoded, ok := decodeIssuer(append(expected, 0)[:length])
		require.Equal(t, length == 80 || length == 81, ok, "length %d", length)
		if ok {
			e.answered = length == 81
			assert.Equal(t, e, decoded)
		}
	}
}

func TestARootRunKeepsItsFirstSubAgentInAnyOrderOfMerges(t *testing.T) {
	newAgent := func(name, parent string, start time.Duration) genai.SpanMetadata {
		return genai.SpanMetadata{ID: tracetest.SpanID(name), ParentID: tracetest.SpanID(parent), Name: name, Role: genai.Agent, Start: int64(start), End: int64(start + time.Second)}
	}
	spans := []genai.SpanMetadata{newAgent("root", "", time.Second), newAgent("second", "root", 3*time.Second), newAgent("first", "root", 2*time.Second)}
	// Each value is that of a replica with one more span of the trace.
	var values [][]byte
	var key SharedKey
	for i := range spans {
		x := newSharingIndex()
		key = ListTimingKeys(1, indexTrace(x, 1, 1, spans[:i+1]), func(n *tree.Node) bool { return n.ID == spans[i].ID })[0]
		value, _ := x.Merge(key, nil, 0)
		require.NotContains(t, values, value)
		values = append(values, value)
	}
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		x := newSharingIndex()
		var merged []byte
		for _, i := range order {
			merged, _ = x.Merge(key, values[i], 0)
		}
		assert.Equal(t, values[2], merged, "order %v", order)
	}
}
