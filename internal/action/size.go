package action

import (
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// Bounds on parts of OTLP's protobuf.
const (
	// eventBytes is a finding's event without names, and without its rule's id, fix and summary, which is a custom rule's message.
	eventBytes = 1200
	// quotedBytes is what one byte of a name can take in a message.
	quotedBytes = 4
	// linkBytes is the link that a repair adds.
	linkBytes = 48 + len(genai.RepairKey)
	// lengthBytes is the growth of the lengths of a span and of the messages around it.
	lengthBytes = 6
)

// Size is the most that [Repair] and [Annotate] add to a span.
type Size struct {
	// Keys counts the attributes of [Annotate], for a caller that can preallocate them.
	Keys int
	// Bytes are those of OTLP's protobuf.
	Bytes int
}

// Measure returns the size of what a decision adds.
func Measure(d *record.Decision, enabled record.Repairs) Size {
	w := attributeWriter{isMeasuring: true}
	annotate(&w, d)
	if len(d.Findings) > 0 {
		w.putString(RulesKey, "")
		w.putString(LevelKey, rule.Violation.String())
	}
	keys := w.keys
	for i := range d.Findings {
		f := &d.Findings[i]
		w.bytes += attributeBytes + len(f.Rule.ID)
		if f.Level >= rule.Warning {
			w.bytes += eventBytes + len(f.Rule.ID) + len(f.Rule.Summary) + len(f.Rule.Fix) + quotedBytes*(len(f.Name)+len(f.RelatedName))
		}
	}
	repairs := d.Repairs.Select(enabled)
	if repairs&record.RepairLink != 0 {
		w.bytes += linkBytes
	}
	if repairs&record.RepairReparent != 0 {
		// The span may have had no parent before.
		w.measureOrAllow(OriginalParentKey, 4*len(d.Issuer))
	}
	if repairs&record.RepairUsage != 0 {
		w.putCounts(&genai.RepairedKeys, &d.GetBilledUsage().Counted)
		if repairs&record.KeepUsageKeys == 0 {
			w.bytes += genai.MaxMovedKeys * (len(genai.OriginalPrefix) + 2)
		}
	}
	if w.bytes == 0 {
		return Size{}
	}
	return Size{keys, w.bytes + lengthBytes}
}
