package tracestate

import (
	"unsafe"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/window"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sharedstate"
)

// State is everything that a shard keeps of a trace except its held spans.
type State struct {
	Key evaluate.TraceKey
	// Log has the packed metadata and decisions of the forwarded spans.
	Log []byte
	// LogIndex is set only for a long trace with several releases. While it is set, Log is append-only.
	LogIndex *window.Index
	// Journal is nil until a release has been written to storage.
	Journal *journal.StateLog
	// Cursor is nil until the log has been shared with other replicas.
	Cursor *sharedstate.Cursor
	// SpanCount is the number of spans in Log.
	SpanCount int32
	// LoadedForEvaluation and LoadedForIndexing count the spans loaded for each purpose, to bound that work.
	LoadedForEvaluation, LoadedForIndexing int32
	Flags                                  Flags
}

// overhead is the size of an [Entry] and of its slot in the store's map.
const overhead = int(unsafe.Sizeof(Entry{})) + 56

// Bytes returns the memory that the state takes in a [Store].
func (s *State) Bytes() int { return overhead + s.ContentBytes() }

// ContentBytes returns the memory that the state points to.
func (s *State) ContentBytes() int {
	return cap(s.Log) + s.LogIndex.Bytes() + s.Journal.Bytes() + s.Cursor.Bytes()
}

// ReplaceLog sets Log to a different log of spanCount spans, which invalidates LogIndex.
// Storage keeps the records that it has, so none of log is written there.
func (s *State) ReplaceLog(log []byte, spanCount int) {
	s.Cursor.Rebase(len(s.Log), len(log))
	s.Log = log
	s.LogIndex = nil
	s.SpanCount = int32(spanCount)
	if s.Journal != nil {
		s.Journal.StoredBytes = len(log)
	}
}

// AppendLog appends records that another process has written, and sets the flags of their spans.
func (s *State) AppendLog(records []byte, rules *rule.Set) {
	for r := range record.ReadLog(string(records), rules) {
		if r.Kind == record.KindSpan {
			s.SpanCount++
			s.Flags = s.Flags&^HasOnlyLoggedCalls | GetSpanFlags(&r.Span.Metadata)
		} else if len(r.Update.LoggedCalls) > 0 {
			s.Flags |= HasLoggedCalls
		}
	}
	s.Log = append(s.Log, records...)
	s.LogIndex = nil
	s.Flags &^= Indexed
}

// AppendLoggedCalls appends an update that has only logged calls.
func (s *State) AppendLoggedCalls(update []byte) {
	s.Log = append(s.Log, update...)
	s.Flags = s.Flags&^Indexed | HasLoggedCalls
}
