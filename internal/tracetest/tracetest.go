// Package tracetest builds traces for tests. A span's name, of up to eight
// bytes, is its id, and times are milliseconds from a fixed moment.
package tracetest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Secret is a placeholder for a prompt. It is in the arguments of every tool call in a model's output.
const Secret = "s3cret prompt"

// Trace makes spans with one trace id.
type Trace uint64

// ID returns the trace id.
func (t Trace) ID() (id pcommon.TraceID) {
	binary.BigEndian.PutUint64(id[8:], uint64(t))
	return id
}

// SpanID returns the id of the span with the given name.
func SpanID(name string) (id pcommon.SpanID) {
	copy(id[:], name)
	return id
}

// Name is the reverse of [SpanID].
func Name(id pcommon.SpanID) string { return string(bytes.TrimRight(id[:], "\x00")) }

// Time turns milliseconds into a timestamp.
func Time(ms float64) pcommon.Timestamp { return pcommon.Timestamp(1_800_000_000e9 + int64(ms*1e6)) }

// Span is a span with the names of its service and its library.
type Span struct {
	ptrace.Span
	service, library, version string
}

// Other returns a span with no GenAI content.
func (t Trace) Other(name, parent string, start, end float64) Span {
	s := Span{ptrace.NewSpan(), "shop", "app", ""}
	s.SetName("span " + name)
	s.SetTraceID(t.ID())
	s.SetSpanID(SpanID(name))
	s.SetParentSpanID(SpanID(parent))
	s.SetStartTimestamp(Time(start))
	s.SetEndTimestamp(Time(end))
	return s
}

// Agent returns an agent's span.
func (t Trace) Agent(name, parent string, start, end float64) Span {
	return t.Other(name, parent, start, end).Set("gen_ai.operation.name", "invoke_agent").Set("gen_ai.agent.name", name)
}

// Step returns a framework's step.
func (t Trace) Step(name, parent string, start, end float64) Span {
	return t.Other(name, parent, start, end).Set("gen_ai.operation.name", "agent_step")
}

// Chat returns a model call.
func (t Trace) Chat(name, parent string, start, end float64) Span {
	return t.Other(name, parent, start, end).Set("gen_ai.operation.name", "chat").Set("gen_ai.request.model", "m1")
}

// Tool returns a tool's span.
func (t Trace) Tool(name, parent string, start, end float64) Span {
	return t.Other(name, parent, start, end).Set("gen_ai.operation.name", "execute_tool").Set("gen_ai.tool.name", name)
}

// Set sets an attribute.
func (s Span) Set(key string, value any) Span {
	if err := s.Attributes().PutEmpty(key).FromRaw(value); err != nil {
		panic(err)
	}
	return s
}

// SetAll sets attributes.
func (s Span) SetAll(attributes map[string]any) Span {
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		s.Set(key, attributes[key])
	}
	return s
}

// Usage sets the token counts.
func (s Span) Usage(input, output int64) Span {
	return s.Set("gen_ai.usage.input_tokens", input).Set("gen_ai.usage.output_tokens", output)
}

// Cached sets the tokens that were read from the cache.
func (s Span) Cached(tokens int64) Span { return s.Set("gen_ai.usage.cache_read.input_tokens", tokens) }

// Reasoning sets the reasoning tokens.
func (s Span) Reasoning(tokens int64) Span {
	return s.Set("gen_ai.usage.reasoning.output_tokens", tokens)
}

// Total sets the span's own total.
func (s Span) Total(tokens int64) Span { return s.Set("gen_ai.usage.total_tokens", tokens) }

// Model sets the requested model.
func (s Span) Model(name string) Span { return s.Set("gen_ai.request.model", name) }

// Call sets a tool's call id.
func (s Span) Call(id string) Span { return s.Set("gen_ai.tool.call.id", id) }

// Response sets a model call's response id.
func (s Span) Response(id string) Span { return s.Set("gen_ai.response.id", id) }

// Conversation sets the conversation id.
func (s Span) Conversation(id string) Span { return s.Set("gen_ai.conversation.id", id) }

// Finish sets a model call's finish reason.
func (s Span) Finish(reason string) Span {
	return s.Set("gen_ai.response.finish_reasons", []any{reason})
}

// WithToolCalls lists tool calls in a model's output.
func (s Span) WithToolCalls(ids ...string) Span {
	var parts []any
	for _, id := range ids {
		parts = append(parts, map[string]any{"type": "tool_call", "id": id, "arguments": Secret})
	}
	output, _ := json.Marshal([]any{map[string]any{"role": "assistant", "parts": parts}})
	return s.Set("gen_ai.output.messages", string(output))
}

// UsageEvent adds a turn's usage as an event, which may name a call.
func (s Span) UsageEvent(at float64, input, output int64, call ...string) Span {
	event := s.Events().AppendEmpty()
	event.SetName("gen_ai.usage")
	event.SetTimestamp(Time(at))
	event.Attributes().PutInt("gen_ai.usage.input_tokens", input)
	event.Attributes().PutInt("gen_ai.usage.output_tokens", output)
	for _, id := range call {
		event.Attributes().PutStr("gen_ai.tool.call.id", id)
	}
	return s
}

// Link adds a link.
func (s Span) Link(trace Trace, name string) Span {
	link := s.Links().AppendEmpty()
	link.SetTraceID(trace.ID())
	link.SetSpanID(SpanID(name))
	return s
}

// WithKind sets the span's kind.
func (s Span) WithKind(kind ptrace.SpanKind) Span {
	s.SetKind(kind)
	return s
}

// Failed sets an error status.
func (s Span) Failed() Span {
	s.Status().SetCode(ptrace.StatusCodeError)
	return s
}

// WithService puts the span in another service.
func (s Span) WithService(service string) Span {
	s.service = service
	return s
}

// Service returns the name of the span's service.
func (s Span) Service() string { return s.service }

// WithLibrary attributes the span to another library.
func (s Span) WithLibrary(library string) Span {
	s.library = library
	return s
}

// Version sets the version of the span's library.
func (s Span) Version(version string) Span {
	s.version = version
	return s
}

// Request copies spans into a request. Adjacent spans with the same service and library share a resource
// and a scope.
func Request(spans ...Span) ptrace.Traces {
	request := ptrace.NewTraces()
	var resource ptrace.ResourceSpans
	var scope ptrace.ScopeSpans
	for i, s := range spans {
		newResource := i == 0 || s.service != spans[i-1].service
		if newResource {
			resource = request.ResourceSpans().AppendEmpty()
			resource.SetSchemaUrl("https://example.com/resource/" + s.service)
			resource.Resource().Attributes().PutStr("service.name", s.service)
		}
		if newResource || s.library != spans[i-1].library || s.version != spans[i-1].version {
			scope = resource.ScopeSpans().AppendEmpty()
			scope.SetSchemaUrl("https://example.com/scope/" + s.library)
			scope.Scope().SetName(s.library)
			scope.Scope().SetVersion(s.version)
		}
		s.CopyTo(scope.Spans().AppendEmpty())
	}
	return request
}
