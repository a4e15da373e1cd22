package genai

import (
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// A providerResponse is the model provider's response, as recorded on a span.
type providerResponse struct {
	// usage is its JSON object of counts, if the response had to be parsed anyway. Otherwise text is set.
	usage, text string
}

// saveResponse keeps a response in case the attributes leave the counts ambiguous.
func saveResponse(a *parsedAttributes, v pcommon.Value) { a.providerResponse.text = v.Str() }

// searchWindowBytes is how much of each end of a response is searched for its counts.
// Providers put them before or after the content, so its size doesn't matter.
const searchWindowBytes = 1536

var responseUsageKeys = [...]string{"usage", "usage_metadata", "usageMetadata"}

// findUsage returns the response's usage object, or "". It searches all of the response only if searchAll is set.
func (c *providerResponse) findUsage(searchAll bool) string {
	if c.usage != "" || c.text == "" {
		return c.usage
	}
	if len(c.text) <= searchWindowBytes {
		return findUsageInRange(c.text, 0, len(c.text))
	}
	if object := findUsageInRange(c.text, len(c.text)-searchWindowBytes, len(c.text)); object != "" {
		return object
	}
	if searchAll && len(c.text) <= maxContentBytes {
		return findUsageInRange(c.text, 0, len(c.text))
	}
	return findUsageInRange(c.text, 0, searchWindowBytes)
}

// findTopLevelUsage returns a usage object that can serve as the span's only counts: one at the
// top level of a well-formed response. A nested one may be an earlier call's, in a history.
func (c *providerResponse) findTopLevelUsage() string {
	if c.usage == "" && c.findUsage(false) != "" {
		c.usage = findTopLevelObject(c.text, responseUsageKeys[:]...)
	}
	return c.usage
}

// findTopLevelObject returns the object under one of keys at the top level of a well-formed response, or "".
func findTopLevelObject(response string, keys ...string) (object string) {
	ok := parseJSON(response, func(j *jsonReader) {
		j.readMembers(func(key string) {
			if slices.Contains(keys, key) && j.isNext('{') {
				object = j.readRaw()
			}
		})
	})
	if !ok {
		return ""
	}
	return object
}

// findUsageInRange returns the object under the first of responseUsageKeys in text[from:to].
// Inside a JSON string the key's quotes would be escaped, so content can't match.
func findUsageInRange(text string, from, to int) string {
	for {
		offset := strings.Index(text[from:to], `"usage`)
		if offset < 0 {
			return ""
		}
		from += offset + 1
		for _, key := range responseUsageKeys {
			if rest, ok := strings.CutPrefix(text[from:], key); ok && strings.HasPrefix(rest, `":`) {
				if object := readFirstValue(rest[2:]); strings.HasPrefix(object, "{") {
					return object
				}
				return ""
			}
		}
	}
}

// readFirstValue returns the value that text starts with, or "" if it is not complete within searchWindowBytes.
func readFirstValue(text string) (value string) {
	parseFirstValue(text[:min(len(text), searchWindowBytes)], func(j *jsonReader) { value = j.readRaw() })
	return value
}
