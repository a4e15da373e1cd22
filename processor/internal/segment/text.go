package segment

import (
	"hash/maphash"
	"slices"
	"strings"
	"unsafe"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/spancodec"
)

// A text is a front-coded string: a prefix of an earlier text, its base, followed by suffix.
type text struct {
	suffix string
	// baseDistance is the text's index minus that of its base. Both fields are 0 if there is no base.
	// The base's prefixLength is less than this one, so each text in a chain of bases contributes a byte.
	prefixLength, baseDistance uint32
	// fingerprint is a hash of the string's first [spancodec.MinTextLength] bytes.
	fingerprint uint32
}

const (
	// The base of a text is one of the last maxCandidates with its fingerprint, among the last maxSearchDistance.
	// Agents that run in parallel may have the same instructions, and so the same fingerprint.
	maxCandidates     = 4
	maxSearchDistance = 512

	textOverhead = int(unsafe.Sizeof(text{}))
)

var fingerprintSeed = maphash.MakeSeed()

func (t *text) length() int { return int(t.prefixLength) + len(t.suffix) }

// encodeText returns value as a text to append to earlier, with a base among the last searchCount of them.
// The text shares no memory with value, since a substring would retain all of its source, uncounted.
func encodeText(value string, earlier []text, searchCount int) text {
	encoded := text{fingerprint: uint32(maphash.String(fingerprintSeed, value[:spancodec.MinTextLength]))}
	base, prefixLength := 0, 0
	candidateCount := 0
	first := max(len(earlier)-min(searchCount, maxSearchDistance), 0)
	for i := len(earlier) - 1; i >= first && candidateCount < maxCandidates && prefixLength < len(value); i-- {
		if earlier[i].fingerprint != encoded.fingerprint {
			continue
		}
		candidateCount++
		if earlier[i].length() <= prefixLength {
			continue
		}
		if length := measureSharedPrefix(value, earlier[:i+1]); length > prefixLength {
			base, prefixLength = i, length
		}
	}
	if prefixLength > 0 {
		for int(earlier[base].prefixLength) >= prefixLength {
			base -= int(earlier[base].baseDistance)
		}
		encoded.prefixLength = uint32(prefixLength)
		encoded.baseDistance = uint32(len(earlier) - base)
	}
	encoded.suffix = strings.Clone(value[prefixLength:])
	return encoded
}

// decodeLast returns the string of the last of texts. It copies nothing if that is a substring of one suffix.
func decodeLast(texts []text) string {
	return strings.Join(appendParts(make([]string, 0, typicalPartCount), texts), "")
}

// typicalPartCount is the length of the chains for which [appendParts] needs no heap allocation.
const typicalPartCount = 32

// appendParts appends to parts, which is empty, the substrings that make up the last of texts. It returns nil if texts lacks one of them.
func appendParts(parts []string, texts []text) []string {
	index := len(texts) - 1
	for end := texts[index].length(); end > 0; {
		if index < 0 {
			return nil
		}
		t := &texts[index]
		if part := t.suffix[:end-int(t.prefixLength)]; part != "" {
			parts = append(parts, part)
		}
		end = int(t.prefixLength)
		index -= int(t.baseDistance)
	}
	slices.Reverse(parts)
	return parts
}

// measureSharedPrefix returns the length of the common prefix of value and the last of texts.
func measureSharedPrefix(value string, texts []text) (length int) {
	for _, part := range appendParts(make([]string, 0, typicalPartCount), texts) {
		equalCount := countEqualBytes(value[length:], part)
		length += equalCount
		if equalCount < len(part) {
			break
		}
	}
	return length
}

// countEqualBytes returns the length of the common prefix of a and b. It compares blocks, for which == uses vector instructions.
func countEqualBytes(a, b string) (count int) {
	limit := min(len(a), len(b))
	for _, blockSize := range [...]int{4096, 256, 16, 1} {
		for count+blockSize <= limit && a[count:count+blockSize] == b[count:count+blockSize] {
			count += blockSize
		}
	}
	return count
}

func (t *text) pack(b []byte) []byte {
	b = pack.Fixed32(b, t.fingerprint)
	b = pack.Uint(b, uint64(t.prefixLength))
	b = pack.Uint(b, uint64(t.baseDistance))
	return pack.Text(b, t.suffix)
}

// unpackTexts appends the texts in packed, which is a concatenation of results of [text.pack].
func unpackTexts(texts []text, packed string) []text {
	for r := pack.Read(packed); r.More(); {
		texts = append(texts, text{fingerprint: r.Fixed32(), prefixLength: uint32(r.Uint()), baseDistance: uint32(r.Uint()), suffix: r.Text()})
	}
	return texts
}
