package tracestate

import (
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

// Flags are the boolean properties of a trace.
type Flags uint32

// The flags up to HasToolRequest come from spans, through [GetSpanFlags].
const (
	HasRoot Flags = 1 << iota
	HasGenAI
	HasAgent
	HasTool
	// HasIssuer is set by a span that lists call ids.
	HasIssuer
	// HasConversation is set by an agent span with a conversation id, and
	// AwaitsAgent by a span whose call ids are unique only with that id.
	HasConversation
	AwaitsAgent
	// HasToolContent is set by a tool span with a content hash.
	HasToolContent
	// HasRecordAttribute is set by a span without a GenAI role that has one of records::attributes, which runs beneath it inherit.
	HasRecordAttribute
	// HasToolRequest is set by a model call whose finish reason is a tool call.
	HasToolRequest

	// Released is set by the trace's first release.
	Released
	// Open is set if the last release expected more spans.
	Open
	// HasPending is set if the log may have tokens that wait for the trace's end.
	HasPending
	// Compacted is set while the log has only what token accounting needs.
	Compacted
	// NeedsCompaction is set if the log is to be compacted under the trace's next lease.
	NeedsCompaction
	// HasGaps is set if spans have been forwarded that are not in the log.
	HasGaps
	// Recovered is set if any of the trace comes from storage.
	Recovered
	// TenantKeysChanged is set if the state was stored under other metadata_keys,
	// so that the trace's late spans would belong to another tenant.
	TenantKeysChanged
	// Indexed is set while the correlation index is up to date for the trace.
	Indexed
	// Unevaluated is set if the trace's spans are forwarded without evaluation.
	Unevaluated
	// BufferedElsewhere is set if another replica had unreleased spans of the trace at its last lease.
	BufferedElsewhere
	// AwaitsReplay is set if stored requests may contain spans that are in the log.
	AwaitsReplay
	// DecisionsLost is set, with Unevaluated, if the decisions for such spans were evicted.
	DecisionsLost
	// HasLoggedCalls is set if the log has call ids from log records, and HasOnlyLoggedCalls until the first span follows them.
	HasLoggedCalls
	HasOnlyLoggedCalls
)

// GetSpanFlags returns the flags that span sets on its trace.
func GetSpanFlags(span *genai.SpanMetadata) (flags Flags) {
	flags.Set(HasRoot, span.ParentID.IsEmpty())
	if !span.IsGenAI() {
		flags.Set(HasRecordAttribute, slices.ContainsFunc(span.Attributes, func(a genai.Attribute) bool { return a.Key != "" && !a.IsResource }))
		return flags
	}
	flags.Set(HasAgent, span.Role == genai.Agent)
	flags.Set(HasTool, span.Role == genai.Tool)
	flags.Set(HasToolContent, span.ContentHash != 0)
	flags.Set(HasIssuer, len(span.Issued) > 0)
	flags.Set(HasConversation, span.Role == genai.Agent && span.Conversation != 0)
	flags.Set(AwaitsAgent, correlate.AwaitsAgent(span))
	flags.Set(HasToolRequest, span.Role == genai.Model && span.HasAny(genai.RequestedTools))
	return flags | HasGenAI
}

// HasAll reports whether all flags in mask are set.
func (f Flags) HasAll(mask Flags) bool { return f&mask == mask }

// HasAny reports whether any flag in mask is set.
func (f Flags) HasAny(mask Flags) bool { return f&mask != 0 }

// Set sets or clears the flags in mask.
func (f *Flags) Set(mask Flags, value bool) {
	if value {
		*f |= mask
	} else {
		*f &^= mask
	}
}

// IsOpen reports whether more spans of the trace are expected.
func (f Flags) IsOpen() bool { return f.HasAny(Open) || !f.HasAny(HasRoot|HasGenAI|HasOnlyLoggedCalls) }

// MayBeComplete is a necessary condition for [evaluate.Evaluation.IsComplete] that
// needs no evaluation: the root has arrived, and so has a tool span if any was requested.
func (f Flags) MayBeComplete() bool {
	// Requests of spans that were released before don't count against completeness.
	lacksTool := f.HasAny(HasIssuer|HasToolRequest) && !f.HasAny(HasTool|Released|Recovered)
	return f.HasAny(HasRoot) && !lacksTool
}
