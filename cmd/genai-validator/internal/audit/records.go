package audit

import (
	"cmp"
	"slices"
	"strings"
	"unsafe"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

// pdataOverhead is the approximate ratio of a span's size in pdata to its size in protobuf.
const pdataOverhead = 3

// A Record is what an audit needs of one span or log record.
type Record struct {
	Trace pcommon.TraceID
	// sequence numbers the records of a [Recorder] from 1, in the order of arrival, on which the correlation index depends.
	sequence int64
	// packed has a span's identifier and metadata. For a log record it is empty, and calls is set.
	packed []byte
	attachment
}

// An attachment has the fields that few records have, and that are not packed.
type attachment struct {
	calls       *genai.LoggedCalls
	quarantined *quarantinedSpan
}

// A quarantinedSpan is retained whole, because it carries a Collector's findings.
type quarantinedSpan struct {
	span    ptrace.Span
	service string
}

func (a attachment) estimateBytes() int {
	size := int(unsafe.Sizeof(a))
	if a.calls != nil {
		size += int(unsafe.Sizeof(*a.calls)) + len(a.calls.Calls)*int(unsafe.Sizeof(genai.ID(0)))
	}
	if a.quarantined != nil {
		size += pdataOverhead * new(ptrace.ProtoMarshaler).SpanSize(a.quarantined.span)
	}
	return size
}

// A RecordList holds the records of one trace in one allocation, since garbage collection takes time for each object.
// The zero value is empty.
type RecordList struct {
	// FirstSequence and LastSequence order lists by the arrival of their first and last record.
	FirstSequence, LastSequence int64
	Count                       int

	trace pcommon.TraceID
	// entries has each record's sequence, the number of its attachment or 0, and its packed bytes.
	entries     strings.Builder
	attachments []attachment
}

// Append copies r to l, and returns about how many bytes l has grown by.
func (l *RecordList) Append(r *Record) (addedBytes int) {
	l.trace = r.Trace
	l.FirstSequence = cmp.Or(l.FirstSequence, r.sequence)
	l.LastSequence = r.sequence
	l.Count++
	attachmentNumber := 0
	if r.attachment != (attachment{}) {
		l.attachments = append(l.attachments, r.attachment)
		attachmentNumber = len(l.attachments)
		addedBytes = r.estimateBytes()
	}
	previousCapacity := l.entries.Cap()
	header := make([]byte, 0, 32)
	for _, number := range []int64{r.sequence, int64(attachmentNumber), int64(len(r.packed))} {
		header = pack.Int(header, number)
	}
	l.entries.Write(header)
	l.entries.Write(r.packed)
	return addedBytes + l.entries.Cap() - previousCapacity
}

// A Snapshot has the records that some lists had at one time. The lists may grow while it is read. The zero value is empty.
type Snapshot struct {
	lists       []listSnapshot
	recordCount int
}

type listSnapshot struct {
	trace       pcommon.TraceID
	entries     string
	attachments []attachment
}

// A recordPosition has the index of a record's list in a snapshot, and the offset after its sequence in that list's entries.
type recordPosition struct {
	sequence     int64
	list, offset int
}

// Add adds the current records of l.
func (s *Snapshot) Add(l *RecordList) {
	s.lists = append(s.lists, listSnapshot{l.trace, l.entries.String(), l.attachments})
	s.recordCount += l.Count
}

// sortRecords returns the positions of all records, in the order of their arrival.
func (s *Snapshot) sortRecords() []recordPosition {
	positions := make([]recordPosition, 0, s.recordCount)
	for i, list := range s.lists {
		for reader := pack.Read(list.entries); reader.More(); {
			sequence := reader.Int()
			positions = append(positions, recordPosition{sequence, i, len(list.entries) - len(reader.Rest())})
			list.readEntry(&reader)
		}
	}
	slices.SortFunc(positions, func(a, b recordPosition) int { return cmp.Compare(a.sequence, b.sequence) })
	return positions
}

// readEntry reads what follows a record's sequence.
func (l *listSnapshot) readEntry(reader *pack.Reader) (packed string, attached attachment) {
	if number := reader.Int(); number > 0 {
		attached = l.attachments[number-1]
	}
	return reader.Text(), attached
}

// AddRecords is like [Audit.Add] and [Audit.AddLogs], for what a [Recorder] has read.
func (a *Audit) AddRecords(records *Snapshot) {
	var metadata genai.SpanMetadata
	for _, position := range records.sortRecords() {
		list := &records.lists[position.list]
		packed, attached := list.readEntry(new(pack.Read(list.entries[position.offset:])))
		if attached.calls != nil {
			a.evaluator.AddLoggedCalls(list.trace, *attached.calls)
			continue
		}
		reader := pack.Read(packed)
		identifier := reader.Text()
		metadata.Unpack(&reader)
		if q := attached.quarantined; q != nil {
			a.addQuarantined(q.span, q.service, &metadata)
		}
		a.addMetadata(list.trace, &metadata, identifier)
	}
}
