package genai

import "go.opentelemetry.io/collector/pdata/pcommon"

// modalityCounts has the parts of the input, the output and the cache reads of a span, indexed by [Count].
type modalityCounts struct {
	text, audio, image [CacheRead + 1]int64
	hasAny             bool
}

func (m *modalityCounts) sum(count int) int64 { return m.text[count] + m.audio[count] + m.image[count] }

// modalityKeys reads the counts by modality, in any library's keys.
var modalityKeys = dialect{attributes: listModalityReaders()}

func listModalityReaders() map[string]attributeReader {
	readers := map[string]attributeReader{}
	add := func(keys []string, target func(*modalityCounts) *int64) {
		for _, key := range keys {
			readers[key] = func(a *parsedAttributes, v pcommon.Value) {
				if tokens, _ := parseCount(v); tokens > *target(&a.modalities) {
					*target(&a.modalities) = tokens
					a.modalities.hasAny = true
				}
			}
		}
	}
	for count, details := range [...]modalities{Input: inputModalities, Output: outputModalities, CacheRead: cacheModalities} {
		add([]string{ConventionsUsagePrefix + "text." + CountNames[count]}, func(m *modalityCounts) *int64 { return &m.text[count] })
		add(detailKeys[details.audio], func(m *modalityCounts) *int64 { return &m.audio[count] })
		add(detailKeys[details.image], func(m *modalityCounts) *int64 { return &m.image[count] })
	}
	return readers
}

// correctByModalities adds the audio and image tokens to each count that the span shows to exclude them.
// Where it shows nothing, they are left in s.MediaTokens. total is the span's own, or 0.
func (s *SpanMetadata) correctByModalities(m *modalityCounts, total int64) {
	var media Correction
	for count := range m.text {
		switch {
		case s.Usage[count] == 0 && m.sum(count) > 0:
			// The parts are the only record of this count.
			s.Usage[count] = m.sum(count)
		case m.sum(count) == s.Usage[count]:
			// The parts add up to the count, so it includes them.
		case count < len(media) && (m.text[count] == 0 || m.text[count] == s.Usage[count]):
			media[count] = m.audio[count] + m.image[count]
		}
	}
	difference := total - s.Usage[Input] - s.Usage[Output]
	for _, direction := range directions {
		count := direction.count
		switch tokens := media[count]; {
		case tokens == 0:
		case difference == tokens, difference == media[Input]+media[Output], m.text[count] > 0,
			// The media may be part of details that the total shows to be excluded.
			tokens > s.Usage[count] && (difference <= 0 || difference != s.Usage.DetailTokens(count)):
			s.Correct(count, tokens)
			s.Convention |= direction.excludesMedia
		default:
			s.MediaTokens[count] = tokens
		}
	}
}
