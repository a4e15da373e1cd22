package genai

import "strings"

const (
	// KeyPrefix starts every key and event name that the validator writes.
	KeyPrefix = "gen_ai_validator."
	// OriginalPrefix starts the keys under which repairs keep what they replace.
	OriginalPrefix = KeyPrefix + "original."
	// RepairKey marks a link that a repair added. The rules ignore such links.
	RepairKey = KeyPrefix + "repair"
)

// IsAnnotation reports whether a key or an event name is one of the validator's
// annotations. Originals are the sender's data, and are not annotations.
func IsAnnotation(key string) bool {
	return strings.HasPrefix(key, KeyPrefix) && !strings.HasPrefix(key, OriginalPrefix)
}
