package record

import (
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

// CallSignature is equal for the calls of one tool with equal arguments and an equal result.
type CallSignature struct {
	// Tool is a hash of the tool's name. Content includes the scope, because two libraries may each record every call.
	Tool, Content uint32
}

// GetCallSignature returns the signature of a tool span.
func GetCallSignature(span *genai.SpanMetadata) CallSignature {
	return CallSignature{span.Identity(), span.ContentHash ^ span.Scope}
}

// LoopState is a reported loop, of which only Span and Tool are set, or the calls of a series that compaction has removed.
type LoopState struct {
	// Span is in the loop's run: the finding's subject, or the aggregate that has replaced the calls.
	Span pcommon.SpanID
	CallSignature
	// Count is the number of calls, and Tokens what the run has spent since the first repeat.
	Count, Tokens int64
}

// IsReported reports whether s stands for a finding.
func (s *LoopState) IsReported() bool { return s.Count == 0 }

func (s *LoopState) listFields(c *pack.Coder) {
	c.SpanID(1, (*[8]byte)(&s.Span))
	c.Hash32(2, &s.Tool)
	c.Hash32(3, &s.Content)
	c.Number(4, &s.Count)
	c.Number(5, &s.Tokens)
}
