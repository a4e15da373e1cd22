package genai

import "go.opentelemetry.io/collector/pdata/pcommon"

// Role is a span's function in an agent's run.
type Role uint8

// The roles. Their numbers are stored.
const (
	Other Role = iota
	Step
	Agent
	Model
	Tool

	lastRole = iota - 1
)

func (r Role) String() string { return [...]string{"other", "step", "agent", "model", "tool"}[r] }

// Flags are the boolean properties of a span.
type Flags uint32

// The flags. Their numbers are stored.
const (
	// Entry marks a span at which a request entered its process.
	Entry Flags = 1 << iota
	// Failed marks an error status.
	Failed
	// Stopped marks a model call that finished with a plain answer.
	Stopped
	// RequestedTools marks a model call whose finish reason is a tool call.
	RequestedTools
	// Embedding marks a model call that cannot request tools.
	Embedding
	// MCP marks a span of the Model Context Protocol.
	MCP
	// MCPServer marks the server's side of an MCP call.
	MCPServer
	// NamedCall marks a tool whose call id is only its name.
	NamedCall
	// InvalidCount marks a token count that is negative or not a number.
	InvalidCount
	// TextCount marks a token count that is sent as text or as a double.
	TextCount
	// This bit is unused, and may be set in stored trace state.
	_
	// Linked marks a span with any link, kept in Links or not.
	Linked
	// Server marks a server's span.
	Server
	// StopsForTools marks a model whose finish reason is "stop" for tool calls too.
	StopsForTools
	// LastCallOnly marks a model span that covers a loop, with its last call's counts.
	LastCallOnly
	// OwnCallsOnly marks an agent whose usage is known to leave out its sub-agents.
	OwnCallsOnly
	// RunningTotals marks a tool whose loop puts the sum so far on each model span.
	RunningTotals
	// Repaired marks a span whose counts an earlier validator's repair has replaced. Its metadata describes the original span.
	Repaired
	// CachedResponse marks a response that came from a cache as a whole, and was not billed. Usage is as reported.
	CachedResponse
	// NonBlocking marks a span whose A2A task goes on after it.
	NonBlocking
	// PassesControl marks a transfer whose caller does not wait for the target agent.
	PassesControl
	// ExecutesTools marks a model span that is also the only record of the tool call that it lists.
	ExecutesTools
	// Workflow marks an agent span whose operation is invoke_workflow.
	Workflow
	// ReachedTokenLimit marks a model call that ended at its token limit.
	ReachedTokenLimit
	// UsesRepairedCounts marks a Repaired span whose Usage is what the repair has written, which is all that format versions 1 and 2 stored.
	UsesRepairedCounts
)

// SpanMetadata is what the rules know of one span. [SpanMetadata.Fields] lists the fields that are stored.
type SpanMetadata struct {
	ID, ParentID pcommon.SpanID
	// Start and End are nanoseconds since the epoch. See [SpanMetadata.HasValidTimes].
	Start, End int64
	// Resource and Scope are equal for spans of one resource or one library.
	Resource, Scope uint32
	Role            Role
	Flags           Flags

	// Name is the tool's, the agent's or the model's.
	Service, Name string
	Dimensions    Dimensions
	// Model is the model name on a span that has usage but is not a model call.
	Model string
	// ResponseModel is the response's model name, if it differs from the request's.
	ResponseModel string
	// Billing is set on a model call and on a span with usage, if [Reader.ReadsBilling] is set.
	Billing PackedBilling
	// SpanNameHash is a hash of the span's name, for an agent or a step without a Name.
	SpanNameHash uint32
	// ContentHash is equal for the tool spans of a trace with equal arguments and an equal result or error.
	// It is 0 if the span does not show them in full. It is never exported.
	ContentHash uint32
	// Dialect is that of a model call.
	Dialect Dialect

	// Usage includes what was Added to correct it.
	Usage Usage
	Added Correction
	// MediaTokens has the audio and image tokens that the input and the output may or may not include.
	MediaTokens Correction
	// RepairedCounts has the input and the output that the repair of a [Repaired] span has written.
	RepairedCounts Correction
	// Excess is the span's own total minus its input and output. It is 0 if there is no total.
	Excess     int64
	Convention TokenConvention
	// Version is a hash of the scope's version. It is set only if Convention is ambiguous or confirmed.
	Version uint32

	Response, Conversation ID
	// Call is the call that a tool executes.
	Call ID
	// Issued lists the tool calls that a model or an agent requested.
	Issued []ID
	Links  []Link
	// Events are an agent's usage events, oldest first.
	Events []UsageEvent

	// Override identifies the override that the resource matches, and Matched the custom
	// rules whose conditions are true. A [Reader] leaves both for its caller to set.
	Override uint32
	Matched  []ID

	// Attributes has those that [Reader.RecordKeys] selects.
	Attributes []Attribute
}

// Link refers to another span.
type Link struct {
	Trace pcommon.TraceID
	Span  pcommon.SpanID
}

// UsageEvent is usage that an agent recorded at a known time.
type UsageEvent struct {
	Time  int64
	Usage Usage
	Calls []ID
}

// HasAny reports whether the span has any of the flags.
func (s *SpanMetadata) HasAny(f Flags) bool { return s.Flags&f != 0 }

// HasValidTimes reports whether Start is set and End is not before it.
func (s *SpanMetadata) HasValidTimes() bool { return s.Start > 0 && s.End >= s.Start }

// Duration is the span's length in nanoseconds.
func (s *SpanMetadata) Duration() int64 { return s.End - s.Start }

// IsGenAI reports whether the span has a role or records usage.
func (s *SpanMetadata) IsGenAI() bool {
	return s.Role != Other || s.Usage.HasTokens() || s.HasAny(InvalidCount|Repaired)
}

// ModelName returns the name of the model that the span's usage is for.
func (s *SpanMetadata) ModelName() string {
	if s.Role == Model {
		return s.Name
	}
	return s.Model
}

// Identity is equal for the runs of one agent or graph, and zero if that is unknown.
func (s *SpanMetadata) Identity() uint32 {
	if s.Name != "" {
		return hashName(s.Name)
	}
	return s.SpanNameHash
}

// HasSameLibrary reports whether one library created both spans. Some exporters put all
// spans under one scope, so the dialects have to match too.
func (s *SpanMetadata) HasSameLibrary(o *SpanMetadata) bool {
	return s.Scope == o.Scope && (s.Dialect == o.Dialect || s.Dialect == 0 || o.Dialect == 0)
}

// HasUniqueCallID reports whether a tool's call id identifies the call by itself.
func (s *SpanMetadata) HasUniqueCallID() bool { return s.Call.IsUnique() && !s.HasAny(NamedCall) }

// reset zeroes s, and keeps the capacity of its slices.
func (s *SpanMetadata) reset() {
	// A composite literal with the slices would be built in a temporary, and then copied.
	issued, links, events, matched := s.Issued[:0], s.Links[:0], s.Events[:0], s.Matched[:0]
	attributes := s.Attributes[:0]
	*s = SpanMetadata{}
	s.Attributes = attributes
	s.Issued, s.Links, s.Events, s.Matched = issued, links, events, matched
}
