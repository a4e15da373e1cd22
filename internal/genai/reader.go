package genai

import (
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

const (
	maxNameBytes = 128
	maxLinks     = 128
	// remoteParent is OTLP's pair of span flags for a parent in another process.
	remoteParent = 0x300
)

// Reader extracts metadata from spans. It reuses its buffers, and is not safe for
// concurrent use. The zero value is ready for use.
type Reader struct {
	// Annotated is set once a resource or span was seen with the validator's keys.
	Annotated bool
	// DimensionKeys names the resource attributes to read into [SpanMetadata.Dimensions].
	DimensionKeys []string
	// ReadsBilling enables [SpanMetadata.Billing], which only prices need.
	ReadsBilling bool
	// SkipsContent disables [SpanMetadata.ContentHash].
	SkipsContent bool
	// Mappings may be nil.
	Mappings *Mappings
	// RecordKeys selects [SpanMetadata.Attributes]. It may be nil.
	RecordKeys *AttributeKeys

	resourceAttributes              []Attribute
	dimensions                      Dimensions
	resource, scope, version        uint32
	service                         string
	spanAttributes, eventAttributes parsedAttributes
	// mapped has the attributes of the span or the event that is being read.
	mapped  mappedAttributes
	span    SpanMetadata
	billing billingReader
}

// All yields each span of resource with its metadata, which is valid until the next iteration.
func (r *Reader) All(resource ptrace.ResourceSpans) iter.Seq2[ptrace.Span, *SpanMetadata] {
	return func(yield func(ptrace.Span, *SpanMetadata) bool) {
		r.SetResource(resource.Resource())
		for _, scope := range resource.ScopeSpans().All() {
			r.SetScope(scope.Scope())
			for _, span := range scope.Spans().All() {
				if !yield(span, r.Read(span)) {
					return
				}
			}
		}
	}
}

// Service returns the service.name of the resource that was set last.
func (r *Reader) Service() string { return r.service }

// ResourceHash returns [SpanMetadata.Resource] for the resource that was set last.
func (r *Reader) ResourceHash() uint32 { return r.resource }

// KeyIDs returns the key ids of the attributes of the span that was read last, until the next call of Read.
func (r *Reader) KeyIDs() []KeyID { return r.spanAttributes.keyIDs }

// SetScope sets the scope of the spans that follow.
func (r *Reader) SetScope(scope pcommon.InstrumentationScope) {
	r.scope, r.version = hashName(scope.Name()), hashName(scope.Version())
}

// SetResource sets the resource of the spans that follow.
func (r *Reader) SetResource(resource pcommon.Resource) {
	r.service = ""
	r.dimensions = readDimensions(r.DimensionKeys, resource.Attributes())
	if r.RecordKeys != nil {
		r.resourceAttributes = r.RecordKeys.appendSelected(r.resourceAttributes[:0], resource.Attributes(), true)
	}
	var sum uint64
	for key, value := range resource.Attributes().All() {
		if IsAnnotation(key) {
			r.Annotated = true
			continue
		}
		s := value.AsString()
		if key == "service.name" {
			r.service = TruncateName(s)
		}
		// A sum doesn't depend on the order of attributes.
		sum += xxhash.Sum64String(key) * (xxhash.Sum64String(s) | 1)
	}
	r.resource = uint32(sum >> 32)
}

// Read returns the metadata of span, which is valid until the next call.
func (r *Reader) Read(span ptrace.Span) *SpanMetadata {
	a, s := &r.spanAttributes, &r.span
	s.reset()
	r.mapped.apply(r.Mappings, span.Attributes())
	r.parseAttributes(a, &r.mapped)
	if a.flags&Repaired != 0 {
		r.parseOriginalAttributes(span.Attributes())
	}
	if named := allDialects.findNamedKind(span.Name()); named.kind.priority > a.kind.priority {
		a.kind, a.dialect = named.kind, named.dialect
	}
	if ambiguousKeys := dialects[a.dialect].ambiguousKeys; ambiguousKeys != nil {
		a.readFields(ambiguousKeys, &r.mapped)
	}

	s.ID, s.ParentID = span.SpanID(), span.ParentSpanID()
	s.Start, s.End = max(int64(span.StartTimestamp()), 0), max(int64(span.EndTimestamp()), 0)
	s.Resource = r.resource
	k := a.resolveKind(span)
	s.Role, s.Flags = k.role, k.flags
	for _, attribute := range a.deferred {
		if attribute.role == s.Role {
			attribute.read(a, attribute.value)
		}
	}
	if a.listsProviderCall {
		a.removeProviderCalls(span.Attributes())
	}
	if span.Events().Len() > 0 {
		r.readEvents(span.Events())
	}
	if s.Role == Model && !a.hasFinishReason {
		a.findTokenLimit(a.content.getText(resultPart))
	}
	a.readCounts(s)
	if len(s.Events) > 0 {
		s.applyUsageEvents()
	}
	r.readLinks(span.Links())
	s.Flags |= a.flags | a.getSpanFlags(span)
	if s.IsGenAI() {
		r.setIdentity(span.Name())
	}
	if s.Role == Tool && !r.SkipsContent {
		s.ContentHash = a.hashContent(span, s.HasAny(Failed))
	}
	if r.RecordKeys != nil {
		r.readSelected(span.Attributes())
	}
	if r.ReadsBilling && (s.Role == Model || s.Usage.HasTokens()) {
		s.Billing = r.billing.read(a)
	}
	return s
}

// parseAttributes replaces the content of a.
func (r *Reader) parseAttributes(a *parsedAttributes, attributes *mappedAttributes) {
	a.reset()
	for key, value := range attributes.All() {
		id, reader := internedKeys.intern(key)
		a.keyIDs = append(a.keyIDs, id)
		if r.ReadsBilling && reader.readBilling != nil {
			a.billingValues = append(a.billingValues, billingValue{reader.readBilling, value})
		}
		if reader.read == nil {
			continue
		}
		before := a.kind.priority
		reader.read(a, value)
		if a.kind.priority != before {
			a.dialect = reader.dialect
		}
	}
	a.keyIDs = a.keyIDs[:attributes.sent.Len()]
	r.Annotated = r.Annotated || a.isAnnotated
}

func (a *parsedAttributes) getSpanFlags(span ptrace.Span) (flags Flags) {
	server := span.Kind() == ptrace.SpanKindServer && !dialects[a.dialect].hasWrongSpanKinds
	if server || span.Kind() == ptrace.SpanKindConsumer || span.Flags()&remoteParent == remoteParent {
		flags |= Entry
	}
	if server {
		flags |= Server
	}
	if server && a.flags&MCP != 0 {
		flags |= MCPServer
	}
	if span.Status().Code() == ptrace.StatusCodeError {
		flags |= Failed
	}
	return flags
}

// setIdentity sets the names and ids that apply to the span's role.
func (r *Reader) setIdentity(spanName string) {
	a, s := &r.spanAttributes, &r.span
	s.Scope = r.scope
	s.Service = r.service
	s.Dimensions = r.dimensions
	if s.HasAmbiguousConvention() || s.Convention.ConfirmedConvention() != 0 {
		s.Version = r.version
	}
	if dialects[a.dialect].namedBySpan {
		a.tool.setIfHigherPriority(spanName, priorityFallback)
		a.agent.setIfHigherPriority(spanName, priorityFallback)
	}
	switch s.Role {
	case Agent:
		s.Name = TruncateName(a.agent.value)
		s.Issued = sortUnique(append(s.Issued, a.listedCalls...))
	case Model:
		r.setModelIdentity()
	case Tool:
		s.Name = TruncateName(a.tool.value)
		s.Call = NewID(a.call.value)
		if s.Call != 0 && a.call.value == a.tool.value {
			s.Flags |= NamedCall
		}
	default:
	}
	if s.Role != Model && s.Usage.HasTokens() {
		s.Model = TruncateName(a.model.value)
	}
	if s.ModelName() != "" && a.responseModel.value != a.model.value {
		s.ResponseModel = TruncateName(a.responseModel.value)
	}
	// A name with a dot is a method's, which many different agents share.
	if (s.Role == Agent || s.Role == Step) && s.Name == "" && !strings.Contains(spanName, ".") {
		s.SpanNameHash = hashName(spanName)
	}
	if s.Call != 0 || len(s.Issued) > 0 || s.Role == Agent || s.Role == Model {
		s.Conversation = NewID(a.conversation.value)
	}
}

func (r *Reader) setModelIdentity() {
	a, s := &r.spanAttributes, &r.span
	s.Name = TruncateName(a.model.value)
	s.Response = NewID(a.response.value)
	s.Dialect = max(a.dialect, conventionsDialect)
	if s.HasAny(Stopped) && isGemini(a.provider, s.Name) {
		s.Flags |= StopsForTools
	}
	if a.runsTools && a.tool.priority == priorityStandard {
		s.Flags |= ExecutesTools
	}
	if a.call.priority == priorityStandard && (!s.HasAny(Stopped) || s.HasAny(RequestedTools|StopsForTools)) {
		// OpenLIT lists a model's requested calls in the attribute for a tool's own call id.
		for id := range strings.SplitSeq(a.call.value, ",") {
			a.addIssuedCall(strings.TrimSpace(id))
		}
	}
	s.Issued = sortUnique(append(append(s.Issued, a.issuedCalls...), a.listedCalls...))
}

func hashName(name string) uint32 { return uint32(xxhash.Sum64String(name)) }

func (r *Reader) readLinks(links ptrace.SpanLinkSlice) {
	s := &r.span
	for _, link := range links.All() {
		if _, repaired := link.Attributes().Get(RepairKey); repaired || link.SpanID().IsEmpty() {
			continue
		}
		s.Flags |= Linked
		if s.Role == Tool && len(s.Links) < maxLinks {
			s.Links = append(s.Links, Link{link.TraceID(), link.SpanID()})
		}
	}
}

// TruncateName shortens name to at most maxNameBytes, for a label or a message. A
// truncated name ends in a hash of the original, so that different names stay distinct.
func TruncateName(name string) string {
	if len(name) > maxNameBytes {
		hash := fmt.Sprintf("~%08x", uint32(xxhash.Sum64String(name)))
		name = name[:maxNameBytes-len(hash)] + hash
	}
	// ValidString is several times as fast as ToValidUTF8.
	if utf8.ValidString(name) {
		return name
	}
	return strings.ToValidUTF8(name, "")
}
