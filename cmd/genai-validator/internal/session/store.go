package session

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

const (
	// timeCellWidth is the precision of a time key. The correlation index compares no spans whose ends differ by more.
	timeCellWidth = int64(time.Second)

	// These approximate the heap that a trace and a key use in maps and slices.
	traceOverheadBytes = 720
	keyOverheadBytes   = 128
)

// A trace has the records of one trace id, and the state of its live output.
type trace struct {
	id       pcommon.TraceID
	records  audit.RecordList
	keys     []relationKey
	bytes    int
	hasGenAI bool
	// lastArrival is when the last record arrived.
	lastArrival time.Time
	output      outputState
	// hasHeldOutput is set if the last audit had a run or a finding that was not printable, and hasHeldFinding if a finding.
	hasHeldOutput, hasHeldFinding bool
}

// A relationKey is a value through which one trace can affect the evaluation of another.
type relationKey struct {
	kind     keyKind
	resource uint32
	value    int64
}

type keyKind uint8

const (
	// idKey is a call id, a response id or a conversation id.
	idKey keyKind = iota
	// timeKey is a resource, and the cell of a span's end time.
	timeKey
	// conventionKey is a library whose token convention a span has confirmed.
	conventionKey
)

// A store holds traces, and finds those that are related.
type store struct {
	traces      map[pcommon.TraceID]*trace
	tracesByKey keyIndex
	bytes       int
}

func newStore() *store {
	return &store{traces: map[pcommon.TraceID]*trace{}, tracesByKey: newKeyIndex()}
}

// addRecord appends record to its trace, and returns that trace.
func (s *store) addRecord(record *audit.Record, now time.Time) *trace {
	t := s.traces[record.Trace]
	if t == nil {
		t = &trace{id: record.Trace}
		s.traces[t.id] = t
		s.addBytes(t, traceOverheadBytes)
	}
	t.lastArrival = now
	s.addBytes(t, t.records.Append(record))
	return t
}

func (s *store) addBytes(t *trace, bytes int) {
	t.bytes += bytes
	s.bytes += bytes
}

// indexSpan adds the keys of span, which belongs to t.
func (s *store) indexSpan(t *trace, span *genai.SpanMetadata) {
	s.indexIDs(t, span.Call, span.Response, span.Conversation)
	s.indexIDs(t, span.Issued...)
	s.indexKey(t, relationKey{timeKey, span.Resource, span.End / timeCellWidth})
	library := relationKey{kind: conventionKey, value: int64(span.Scope)}
	if span.Convention.ConfirmedConvention() != 0 {
		s.indexKey(t, library)
	} else if span.HasAmbiguousConvention() {
		// t is not indexed, since it would displace the traces that confirm the convention.
		s.appendKey(t, library)
	}
}

func (s *store) indexIDs(t *trace, ids ...genai.ID) {
	for _, id := range ids {
		if id != 0 {
			s.indexKey(t, relationKey{kind: idKey, value: int64(id)})
		}
	}
}

func (s *store) indexKey(t *trace, key relationKey) {
	if s.tracesByKey.add(key, t.id) {
		s.appendKey(t, key)
	}
}

func (s *store) appendKey(t *trace, key relationKey) {
	t.keys = append(t.keys, key)
	s.addBytes(t, keyOverheadBytes)
}

// A traceSet is a set of traces.
type traceSet map[*trace]bool

// listRelated returns the traces that share a key with any of traces, and are not among them.
func (s *store) listRelated(traces traceSet) traceSet {
	related := traceSet{}
	addTracesOf := func(key relationKey) {
		for id := range s.tracesByKey.list(key) {
			if t := s.traces[id]; !traces[t] {
				related[t] = true
			}
		}
	}
	// Many traces have the same time cells.
	cells := map[relationKey]bool{}
	for t := range traces {
		for _, key := range t.keys {
			if key.kind != timeKey {
				addTracesOf(key)
				continue
			}
			for offset := int64(-1); offset <= 1; offset++ {
				cells[relationKey{timeKey, key.resource, key.value + offset}] = true
			}
		}
	}
	for cell := range cells {
		addTracesOf(cell)
	}
	return related
}

// evictTo removes the least recently updated traces until at most maxBytes are used, and returns them.
func (s *store) evictTo(maxBytes int) []*trace {
	traces := slices.SortedFunc(maps.Values(s.traces), func(a, b *trace) int { return cmp.Compare(a.records.LastSequence, b.records.LastSequence) })
	count := 0
	for ; s.bytes > maxBytes; count++ {
		s.removeTrace(traces[count])
	}
	return traces[:count]
}

func (s *store) removeTrace(t *trace) {
	delete(s.traces, t.id)
	s.bytes -= t.bytes
	for _, key := range t.keys {
		s.tracesByKey.remove(key, t.id)
	}
}

func collectRecords(traces traceSet) *audit.Snapshot {
	records := new(audit.Snapshot)
	for t := range traces {
		records.Add(&t.records)
	}
	return records
}

func sortByFirstArrival(traces traceSet) []*trace {
	return slices.SortedFunc(maps.Keys(traces), func(a, b *trace) int { return cmp.Compare(a.records.FirstSequence, b.records.FirstSequence) })
}
