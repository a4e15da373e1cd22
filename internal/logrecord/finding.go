package logrecord

import (
	"encoding/binary"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// AppendFindings appends a record for each of reports that has at least minLevel.
func AppendFindings(records []Record, t *assembly.Trace, reports []rule.Report, minLevel rule.Level) []Record {
	type subject struct {
		rule *rule.Rule
		span pcommon.SpanID
	}
	// counts distinguishes the findings of one rule about one span.
	var counts map[subject]uint64
	for i := range reports {
		r := &reports[i]
		if r.Level < minLevel {
			continue
		}
		if counts == nil {
			counts = map[subject]uint64{}
		}
		identity := append(append([]byte(r.Rule.ID), r.Span[:]...), byte(r.Level))
		identity = binary.BigEndian.AppendUint64(identity, counts[subject{r.Rule, r.Span}])
		counts[subject{r.Rule, r.Span}]++
		added := newRecord(t, r.SubjectSpan)
		if r.Service() != added.Service && r.RelatedSpan != nil {
			// The subject has no service of its own unless it is a GenAI span.
			added.Resource, added.Service, added.Dimensions = r.RelatedSpan.Resource, r.RelatedSpan.Service, r.RelatedSpan.Dimensions
		}
		added.UID = newUID(t, identity)
		added.Span = r.Span
		added.Finding = r.Finding
		records = append(records, added)
	}
	return records
}
