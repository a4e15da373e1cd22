package genai

import (
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// RepairedKeys has the key under which the usage repair writes each [Count].
var RepairedKeys = NewCountKeys(ConventionsUsagePrefix)

// MaxMovedKeys bounds the work of the usage repair on a span that has any number of usage keys.
const MaxMovedKeys = 64

// NewCountKeys returns each of [CountNames] after prefix.
func NewCountKeys(prefix string) (keys [countKinds]string) {
	for count, name := range CountNames {
		keys[count] = prefix + name
	}
	return keys
}

// CutOriginalUsageKey returns the usage key whose value a repair has moved to key. isOriginal is false for any other key.
func CutOriginalUsageKey(key string) (usageKey string, isOriginal bool) {
	usageKey, isOriginal = strings.CutPrefix(key, OriginalPrefix)
	return usageKey, isOriginal && IsUsageKey(usageKey)
}

// RemoveRepairedCounts removes the attributes with [RepairedKeys].
func RemoveRepairedCounts(attributes pcommon.Map) {
	attributes.RemoveIf(func(key string, _ pcommon.Value) bool { return slices.Contains(RepairedKeys[:], key) })
}

// parseOriginalAttributes parses the attributes of a [Repaired] span again, as they were before the repair.
//
// Repaired counts depend on the order in which spans reached the earlier validator: they may be
// a part of the span's usage, or another span's. So they can't show which spans repeat each other.
func (r *Reader) parseOriginalAttributes(repaired pcommon.Map) {
	a := &r.spanAttributes
	counts, keyIDs := a.getUsage(), slices.Clone(a.keyIDs)
	r.span.RepairedCounts = Correction(counts[:])

	original := pcommon.NewMap()
	repaired.CopyTo(original)
	RemoveRepairedCounts(original)
	movedCount := 0
	for key, value := range repaired.All() {
		if usageKey, isOriginal := CutOriginalUsageKey(key); isOriginal && movedCount < MaxMovedKeys {
			value.CopyTo(original.PutEmpty(usageKey))
			movedCount++
		}
	}
	r.mapped.apply(r.Mappings, original)
	r.parseAttributes(a, &r.mapped)
	a.keyIDs = append(a.keyIDs[:0], keyIDs...)
}

// UseRepairedCounts replaces the input and the output of a [Repaired] span with its RepairedCounts. It ignores any other span.
func (s *SpanMetadata) UseRepairedCounts() {
	if !s.HasAny(Repaired) {
		return
	}
	s.Flags |= UsesRepairedCounts
	s.Usage[Input], s.Usage[Output] = s.RepairedCounts[Input], s.RepairedCounts[Output]
	if s.Usage.DetailTokens(Input) > s.Usage[Input] {
		s.Usage[CacheRead], s.Usage[CacheWrite] = 0, 0
	}
	s.Usage[Reasoning] = min(s.Usage[Reasoning], s.Usage[Output])
	s.Added, s.MediaTokens = Correction{}, Correction{}
	s.Excess = 0
	s.Convention = bothFinal
}

// NaiveUsage returns what s adds to a backend's sum over all spans.
func (s *SpanMetadata) NaiveUsage() Usage {
	if s.HasAny(Repaired) {
		return Usage{Input: s.RepairedCounts[Input], Output: s.RepairedCounts[Output]}
	}
	return s.ReportedUsage()
}
