package genai

import (
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// pythonToJSON converts the string form of a Python dictionary whose strings have no quotes.
var pythonToJSON = strings.NewReplacer("'", `"`, "None", "null", "True", "true", "False", "false")

// modalities has the details that the audio and the images of one count are.
type modalities struct{ audio, image Detail }

var (
	inputModalities  = modalities{AudioInput, ImageInput}
	outputModalities = modalities{AudioOutput, ImageOutput}
	cacheModalities  = modalities{AudioCacheRead, ImageCacheRead}
)

// readResponse reads the provider's response, if the span has recorded it.
func (b *billingAttributes) readResponse(response *providerResponse) {
	if *response == (providerResponse{}) {
		return
	}
	b.readUsage(response.findUsage(false))
	if b.tier.value == "" {
		setText(&b.tier, findTier(response.text), priorityFallback)
	}
}

// findTier returns the service tier in a request or a response. OpenAI has it at the top level, and
// the Vercel AI SDK under the provider's name. Only an object with such a key near either end is parsed.
func findTier(object string) (tier string) {
	head, tail := object[:min(len(object), searchWindowBytes)], object[max(len(object)-searchWindowBytes, 0):]
	if !hasTierText(tail) && (len(object) <= searchWindowBytes || !hasTierText(head)) {
		return ""
	}
	ok := parseJSON(object, func(j *jsonReader) {
		j.readMembers(func(key string) {
			switch key {
			case "service_tier":
				tier = j.readString()
			case "openai", "azure", "google":
				j.readMember("serviceTier", func() { tier = j.readString() })
			}
		})
	})
	if !ok {
		return ""
	}
	return tier
}

func hasTierText(text string) bool {
	return strings.Contains(text, `_tier":"`) || strings.Contains(text, `_tier": "`) || strings.Contains(text, `Tier":"`)
}

// readUsage reads a provider's or a library's usage object.
func (b *billingAttributes) readUsage(object string) {
	b.readObject(object, func(j *jsonReader) { j.readMembers(func(key string) { b.readUsageMember(j, key) }) })
}

// readObject leaves b unchanged if object is malformed.
func (b *billingAttributes) readObject(object string, read func(*jsonReader)) {
	if object == "" {
		return
	}
	before := *b
	if !parseJSON(object, read) {
		*b = before
	}
}

func newDetailsObjectReader(m modalities) billingKeyReader {
	return func(b *billingAttributes, v pcommon.Value) {
		b.readObject(v.Str(), func(j *jsonReader) { b.readDetails(j, m) })
	}
}

func (b *billingAttributes) readUsageMember(j *jsonReader, key string) {
	switch key {
	case "service_tier", "trafficType", "traffic_type":
		setText(&b.tier, j.readString(), priorityFallback)
	case "speed":
		b.setSpeed(j.readString())
	case "inference_geo":
		if region := j.readString(); region != "global" && region != "not_available" {
			b.inferenceRegion = region
		}
	case "prompt_tokens_details", "input_tokens_details", "input_token_details", "promptTokensDetails", "cache_creation", "server_tool_use":
		b.readDetails(j, inputModalities)
	case "completion_tokens_details", "output_tokens_details", "output_token_details", "candidatesTokensDetails", "candidates_tokens_details":
		b.readDetails(j, outputModalities)
	case "cacheTokensDetails", "cache_tokens_details":
		b.readDetails(j, cacheModalities)
	case "input_audio", "input_audio_tokens":
		b.readDetail(j, AudioInput)
	case "output_audio", "output_audio_tokens":
		b.readDetail(j, AudioOutput)
	}
}

// readDetails reads the parts of one count: an object, or Gemini's list.
func (b *billingAttributes) readDetails(j *jsonReader, m modalities) {
	if j.isNext('[') {
		j.readElements(func() { b.readGeminiModality(j, m) })
		return
	}
	j.readMembers(func(key string) {
		switch key {
		case "audio_tokens", "audio":
			b.readDetail(j, m.audio)
		case "image_tokens":
			b.readDetail(j, m.image)
		case "ephemeral_1h_input_tokens", "ephemeral_1hr_input_tokens":
			b.readDetail(j, CacheWriteOneHour)
		case "web_search_requests":
			b.readDetail(j, WebSearches)
		case "cached_tokens_details", "cache_creation_token_details":
			// The condition bounds the recursion.
			if m != cacheModalities {
				b.readDetails(j, cacheModalities)
			}
		}
	})
}

func (b *billingAttributes) readGeminiModality(j *jsonReader, m modalities) {
	var modality string
	var count int64
	j.readMembers(func(key string) {
		switch key {
		case "modality":
			modality = j.readString()
		case "tokenCount", "token_count":
			count = j.readCount()
		}
	})
	switch {
	case modality == "AUDIO":
		b.setDetail(m.audio, count)
	// Google has one price for text and images in the input.
	case modality == "IMAGE" && m == outputModalities:
		b.setDetail(m.image, count)
	}
}

func (b *billingAttributes) readDetail(j *jsonReader, detail Detail) {
	b.setDetail(detail, j.readCount())
}
