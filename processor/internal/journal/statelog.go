package journal

import (
	"fmt"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// validateStateLog checks a stored state log, which any release may have written. It returns
// a copy without the fields, enum values and findings that this release does not know.
func validateStateLog(stored string, rules *rule.Set) []byte {
	// A summary is not restored: storage keeps the spans that it replaces.
	return copyKnownRecords(stored, rules, false)
}

func copyKnownRecords(stored string, rules *rule.Set, keepsSummary bool) (log []byte) {
	var buffer []byte
	for r := range record.ReadLog(stored, rules) {
		switch r.Kind {
		case record.KindSpan:
			buffer = validateMetadata(&r.Span.Metadata, buffer)
			log = appendDecodedSpan(log, &r.Span)
		case record.KindUpdate:
			log = record.AppendUpdate(log, &r.Update)
		case record.KindSummary:
			if keepsSummary {
				log = append(log, r.Packed...)
			}
		default:
			panic(fmt.Sprintf("a state log has a record of the unknown kind %d", r.Kind))
		}
	}
	return log
}

// validateMetadata checks the range of the enum values in span, which Unpack does not on the hot path. It reuses and returns buffer.
func validateMetadata(span *genai.SpanMetadata, buffer []byte) []byte {
	var c pack.Coder
	c.Pack(buffer[:0])
	span.Fields(&c)
	*span = unpackMetadataFields(new(pack.Read(string(c.Packed()))))
	return c.Packed()
}

// ValidateSharedLog is like validateStateLog for a log from another replica. It keeps a summary, and returns an error instead of panicking.
func ValidateSharedLog(shared string, rules *rule.Set) (log []byte, err error) {
	defer recoverCorruption(&err)
	return copyKnownRecords(shared, rules, true), nil
}

// unpackMetadataFields reads a record with the fields of [genai.SpanMetadata.Fields].
func unpackMetadataFields(r *pack.Reader) (span genai.SpanMetadata) {
	var c pack.Coder
	c.Unpack(r)
	span.Fields(&c)
	return span
}

// appendDecodedSpan appends span to log, without the findings that this release does not know.
func appendDecodedSpan(log []byte, span *record.Span) []byte {
	d := &span.Decision
	d.Findings = slices.DeleteFunc(d.Findings, func(f rule.Finding) bool { return !f.IsKnown() })
	return record.AppendSpan(log, &span.Metadata, d)
}

// appendMigratedSpan is [appendDecodedSpan] for format versions 1 and 2. They show only by a finding that
// another trace has counted the span's tokens, which it would otherwise count again at its trace's end.
func appendMigratedSpan(log []byte, span *record.Span) []byte {
	d := &span.Decision
	d.Usage.IsCountFinal = slices.ContainsFunc(d.Findings, func(f rule.Finding) bool {
		return f.IsKnown() && (f.Rule.ID == "detached_model_call" || f.Rule.ID == "duplicate_model_call") && f.Span == span.Metadata.ID && !f.RelatedTrace.IsEmpty()
	})
	// They also lack the original counts of a repaired span.
	if m := &span.Metadata; m.HasAny(genai.Repaired) {
		m.Flags |= genai.UsesRepairedCounts
		m.RepairedCounts = genai.Correction(m.Usage[:])
	}
	return appendDecodedSpan(log, span)
}
