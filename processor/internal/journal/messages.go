package journal

import (
	"bytes"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// The content of each record is a protobuf message. A reader skips the fields
// that it doesn't know, so a new field takes the next number, and no number is used twice.
const (
	requestTenantField     = 1
	requestProtobufField   = 2
	requestJSONField       = 3
	requestForwardedField  = 4
	forwardedResourceField = 1
	forwardedTraceField    = 2
	forwardedMetadataField = 3

	checkpointDoneField = 1
	doneRecordField     = 1
	doneTraceField      = 2

	logPartField         = 1
	partTenantField      = 1
	partTraceField       = 2
	partNumberField      = 3
	partTimeField        = 4
	partServiceField     = 5
	partHasRootField     = 6
	partOpenField        = 7
	partHasGapsField     = 8
	partV2LogField       = 9
	partLogField         = 10
	partIsCompactedField = 11

	logResourceField     = 2
	resourceIDField      = 1
	resourceEncodedField = 2

	stateSinceField      = 1
	stateTenantKeysField = 2
	stateLastLossField   = 3
	stateIsBusyField     = 4
)

func readTraceID(f storedField) (id pcommon.TraceID) {
	copy(id[:], f.bytes)
	return id
}

// Request is a request's held spans with their sender.
type Request struct {
	// Tenant is the sender's metadata, packed.
	Tenant string
	Spans  ptrace.Traces
	// Forwarded has the spans that were forwarded on arrival. If there are any, Spans has only their resources.
	Forwarded []ForwardedSpan
}

// A ForwardedSpan is stored to be evaluated, and is never sent.
type ForwardedSpan struct {
	// ResourceIndex is an index in the resources of [Request.Spans].
	ResourceIndex int
	Trace         pcommon.TraceID
	// Metadata is as [genai.SpanMetadata.Pack] writes it.
	Metadata []byte
}

// maxProtobufNesting is the maximum depth of a value that pdata can decode from protobuf.
// Its limit is 100 nested messages, and each map takes three. Its JSON decoder has no limit.
const maxProtobufNesting = 32

func encodeRequest(r Request, nesting int) ([]byte, error) {
	field, marshaler := protowire.Number(requestProtobufField), ptrace.Marshaler(new(ptrace.ProtoMarshaler))
	if nesting > maxProtobufNesting {
		field, marshaler = requestJSONField, new(ptrace.JSONMarshaler)
	}
	spans, err := marshaler.MarshalTraces(r.Spans)
	if err != nil {
		return nil, err
	}
	const tagBytes = 32
	value := newValue(requestVersion, len(r.Tenant)+len(spans)+tagBytes)
	value = appendBytes(appendBytes(value, requestTenantField, r.Tenant), field, spans)
	var message []byte
	for _, span := range r.Forwarded {
		message = appendNumber(message[:0], forwardedResourceField, uint64(span.ResourceIndex))
		message = appendBytes(message, forwardedTraceField, span.Trace[:])
		message = appendBytes(message, forwardedMetadataField, span.Metadata)
		value = appendBytes(value, requestForwardedField, message)
	}
	return finishValue(value), nil
}

func decodeRequest(value []byte) (r Request, err error) {
	err = decodeValue(value, 1, requestVersion, func(version byte, content []byte) {
		if version == 1 {
			r = migrateRequest(content)
			return
		}
		m := parseMessage(content)
		spans := m.getField(requestProtobufField).bytes
		if spans == nil {
			spans = m.getField(requestJSONField).bytes
		}
		r = Request{Tenant: string(m.getField(requestTenantField).bytes), Spans: decodeSpans(spans)}
		for _, f := range m.listFields(requestForwardedField, protowire.BytesType) {
			r.Forwarded = append(r.Forwarded, readForwardedSpan(parseMessage(f.bytes), r.Spans.ResourceSpans().Len()))
		}
	})
	return r, err
}

func readForwardedSpan(m storedMessage, resourceCount int) ForwardedSpan {
	index := m.getField(forwardedResourceField).value
	if index >= uint64(resourceCount) {
		panic("a span's resource index is out of range")
	}
	var metadata genai.SpanMetadata
	metadata.Unpack(new(pack.Read(string(m.getField(forwardedMetadataField).bytes))))
	validateMetadata(&metadata, nil)
	return ForwardedSpan{int(index), readTraceID(m.getField(forwardedTraceField)), metadata.Pack(nil)}
}

// decodeSpans reads OTLP as protobuf or JSON.
func decodeSpans(data []byte) ptrace.Traces {
	unmarshaler := ptrace.Unmarshaler(new(ptrace.ProtoUnmarshaler))
	if bytes.HasPrefix(data, []byte("{")) {
		unmarshaler = new(ptrace.JSONUnmarshaler)
	}
	spans, err := unmarshaler.UnmarshalTraces(data)
	if err != nil || data == nil {
		// pdata's errors can quote their input, which has prompts.
		panic("its spans can't be decoded")
	}
	return spans
}

// A doneTrace says that a record's part of a trace is not to be recovered: its
// spans have been delivered, or its state log has expired.
type doneTrace struct {
	record uint64
	trace  pcommon.TraceID
}

func encodeCheckpoint(done []doneTrace) []byte {
	value := newValue(checkpointVersion, 0)
	var message []byte
	for _, d := range done {
		message = appendBytes(appendNumber(message[:0], doneRecordField, d.record), doneTraceField, d.trace[:])
		value = appendBytes(value, checkpointDoneField, message)
	}
	return finishValue(value)
}

func decodeCheckpoint(value []byte) (done []doneTrace, err error) {
	err = decodeValue(value, 2, checkpointVersion, func(_ byte, content []byte) {
		for _, f := range parseMessage(content).listFields(checkpointDoneField, protowire.BytesType) {
			m := parseMessage(f.bytes)
			done = append(done, doneTrace{m.getField(doneRecordField).value, readTraceID(m.getField(doneTraceField))})
		}
	})
	return done, err
}

// StateLogPart is what one release has added to a trace's state log.
type StateLogPart struct {
	Key evaluate.TraceKey
	// Time is the start of the log's time to live.
	Time    time.Time
	Service string
	// HasRoot and Open describe the whole trace. HasGaps is set if spans that
	// were released are missing from its log.
	HasRoot, Open, HasGaps bool
	// IsCompacted is set if the log was compacted after this part.
	IsCompacted bool
	// Log has the records, as package record packs them.
	Log []byte
	// Resources is only read. It has what [Flush.AddResource] has added for all parts of the record, which share it.
	Resources []record.Resource

	// number counts the trace's earlier parts.
	number uint64
}

func appendLogPart(b []byte, p *StateLogPart) []byte {
	b = appendNumber(b, partTenantField, uint64(p.Key.Tenant))
	b = appendBytes(b, partTraceField, p.Key.Trace[:])
	b = appendNumber(b, partNumberField, p.number)
	b = appendNumber(b, partTimeField, uint64(p.Time.UnixNano()))
	b = appendBytes(b, partServiceField, p.Service)
	b = appendNumber(b, partHasRootField, protowire.EncodeBool(p.HasRoot))
	b = appendNumber(b, partOpenField, protowire.EncodeBool(p.Open))
	b = appendNumber(b, partHasGapsField, protowire.EncodeBool(p.HasGaps))
	b = appendNumber(b, partIsCompactedField, protowire.EncodeBool(p.IsCompacted))
	return appendBytes(b, partLogField, p.Log)
}

func decodeLogParts(value []byte, rules *rule.Set) (parts []StateLogPart, err error) {
	err = decodeValue(value, 2, stateLogsVersion, func(_ byte, content []byte) {
		m := parseMessage(content)
		var resources []record.Resource
		for _, f := range m.listFields(logResourceField, protowire.BytesType) {
			resource := parseMessage(f.bytes)
			resources = append(resources, record.Resource{ID: uint32(resource.getField(resourceIDField).value), Encoded: string(resource.getField(resourceEncodedField).bytes)})
		}
		for _, f := range m.listFields(logPartField, protowire.BytesType) {
			part := readLogPart(parseMessage(f.bytes), rules)
			part.Resources = resources
			parts = append(parts, part)
		}
	})
	return parts, err
}

func readLogPart(m storedMessage, rules *rule.Set) StateLogPart {
	log := validateStateLog(string(m.getField(partLogField).bytes), rules)
	if log == nil {
		log = migrateV2StateLog(m.getField(partV2LogField).bytes, rules)
	}
	return StateLogPart{
		Key:         evaluate.TraceKey{Tenant: correlate.Tenant(m.getField(partTenantField).value), Trace: readTraceID(m.getField(partTraceField))},
		Time:        time.Unix(0, int64(m.getField(partTimeField).value)),
		Service:     string(m.getField(partServiceField).bytes),
		HasRoot:     m.getField(partHasRootField).value != 0,
		Open:        m.getField(partOpenField).value != 0,
		HasGaps:     m.getField(partHasGapsField).value != 0,
		IsCompacted: m.getField(partIsCompactedField).value != 0,
		Log:         log,
		number:      m.getField(partNumberField).value,
	}
}

// stateKey is the key of the only record that is never deleted.
const stateKey = "state"

// state has the time since which the stored state logs are complete.
type state struct {
	// since is the time after which no open trace's state has been evicted.
	since time.Time
	// tenantKeys are the metadata keys by which the stored logs' tenants are identified.
	tenantKeys string
	// lastLoss is the time up to which acknowledged spans may be in no record, in nanoseconds since the epoch, or zero.
	lastLoss int64
	// isBusy is set while requests are written in the background, so that a crash may lose some.
	isBusy bool
}

func encodeState(s state) []byte {
	value := appendNumber(newValue(stateVersion, 0), stateSinceField, uint64(s.since.UnixNano()))
	value = appendNumber(value, stateLastLossField, uint64(s.lastLoss))
	value = appendNumber(value, stateIsBusyField, protowire.EncodeBool(s.isBusy))
	return finishValue(appendBytes(value, stateTenantKeysField, s.tenantKeys))
}

func decodeState(value []byte) (s state, err error) {
	err = decodeValue(value, 2, stateVersion, func(_ byte, content []byte) {
		m := parseMessage(content)
		s = state{
			since: time.Unix(0, int64(m.getField(stateSinceField).value)), tenantKeys: string(m.getField(stateTenantKeysField).bytes),
			lastLoss: int64(m.getField(stateLastLossField).value), isBusy: m.getField(stateIsBusyField).value != 0,
		}
	})
	return s, err
}
