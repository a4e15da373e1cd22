package genai

import (
	"cmp"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

// fastTier is Anthropic's fast mode. It is reported as a speed, beside the service tier "standard".
const fastTier = "fast"

// providerKeys name a call's provider, the most reliable first. OpenInference's llm.system is the model's maker.
var providerKeys = [...]string{
	"gen_ai.provider.name", "llm.provider", "gen_ai.system", "ai.model.provider", "llm.system",
	"langsmith.metadata.ls_provider", "traceloop.association.properties.ls_provider", "langwatch.langgraph.ls_provider",
}

// reportedCostKeys hold a cost in US dollars, the most reliable first.
var reportedCostKeys = [...]string{"gen_ai.cost.total_cost", "gen_ai.usage.cost", "llm.cost.total", "operation.cost"}

var tierKeys = [...]string{
	"gen_ai.response.service_tier", "openai.response.service_tier", "gen_ai.openai.response.service_tier",
	"anthropic.response.service_tier", "llm.openai.service_tier",
}

var requestedTierKeys = [...]string{"gen_ai.request.service_tier", "openai.request.service_tier", "gen_ai.openai.request.service_tier"}

var detailKeys = [detailKinds][]string{
	AudioInput: {
		"gen_ai.usage.audio.input_tokens", "gen_ai.usage.input_audio_tokens", "gen_ai.usage.details.input_audio_tokens",
		"gen_ai.usage.prompt_tokens_details.audio_tokens", "llm.token_count.prompt_details.audio",
	},
	AudioOutput: {
		"gen_ai.usage.audio.output_tokens", "gen_ai.usage.output_audio_tokens", "gen_ai.usage.details.output_audio_tokens",
		"gen_ai.usage.completion_tokens_details.audio_tokens", "llm.token_count.completion_details.audio",
	},
	AudioCacheRead:    {"gen_ai.usage.audio.cache_read.input_tokens", "gen_ai.usage.details.cache_audio_read_tokens"},
	ImageInput:        {"gen_ai.usage.image.input_tokens"},
	ImageOutput:       {"gen_ai.usage.image.output_tokens"},
	ImageCacheRead:    {"gen_ai.usage.image.cache_read.input_tokens"},
	CacheWriteOneHour: {"anthropic.usage.cache_creation.ephemeral_1h_input_tokens"},
	WebSearches:       {"gen_ai.usage.server_tool_use.web_search_requests", "anthropic.usage.server_tool_use.web_search_requests"},
}

// billingAttributes is the result of a pass over a span's attributes for its [Billing].
type billingAttributes struct {
	providers           [len(providerKeys)]string
	tier, requestedTier prioritized[string]
	reportedCost        prioritized[float64]
	region, address     string
	port                int64
	// inferenceRegion is where Anthropic ran the call.
	inferenceRegion string
	isFast          bool
	details         Details
	// dialect is the one that set the span's role.
	dialect Dialect
}

type billingKeyReader func(*billingAttributes, pcommon.Value)

// A billingValue is an attribute's value with the reader of its key.
type billingValue struct {
	read  billingKeyReader
	value pcommon.Value
}

var billingKeys = listBillingKeys()

func listBillingKeys() map[string]billingKeyReader {
	readers := map[string]billingKeyReader{
		// A resource's region is where the application runs, so only the span's is read.
		"cloud.region":   func(b *billingAttributes, v pcommon.Value) { b.region = v.Str() },
		"server.address": func(b *billingAttributes, v pcommon.Value) { b.address = v.Str() },
		"server.port":    func(b *billingAttributes, v pcommon.Value) { b.port, _ = parseCount(v) },

		"llm.invocation_parameters": func(b *billingAttributes, v pcommon.Value) {
			setText(&b.requestedTier, findTier(v.Str()), priorityFallback)
		},

		"metadata.usage_object":              func(b *billingAttributes, v pcommon.Value) { b.readUsage(pythonToJSON.Replace(v.Str())) },
		"langfuse.observation.usage_details": func(b *billingAttributes, v pcommon.Value) { b.readUsage(v.Str()) },
		"langfuse.observation.cost_details":  readLangfuseCost,
		"gen_ai.usage.input_token_details":   newDetailsObjectReader(inputModalities),
		"gen_ai.usage.output_token_details":  newDetailsObjectReader(outputModalities),

		"speed":    restrictToClaudeCode(func(b *billingAttributes, v pcommon.Value) { b.setSpeed(v.Str()) }),
		"cost_usd": restrictToClaudeCode(func(b *billingAttributes, v pcommon.Value) { b.setReportedCost(parseNumber(v), priorityFallback) }),
	}
	// The first key of a list has the highest priority, and all are above priorityFallback.
	getPriority := func(index, count int) priority { return priorityFallback + priority(count-index) }
	for i, key := range providerKeys {
		readers[key] = func(b *billingAttributes, v pcommon.Value) { b.providers[i] = v.Str() }
	}
	for i, key := range reportedCostKeys {
		readers[key] = func(b *billingAttributes, v pcommon.Value) {
			b.setReportedCost(parseNumber(v), getPriority(i, len(reportedCostKeys)))
		}
	}
	for i, key := range tierKeys {
		readers[key] = func(b *billingAttributes, v pcommon.Value) { setText(&b.tier, v.Str(), getPriority(i, len(tierKeys))) }
	}
	for i, key := range requestedTierKeys {
		readers[key] = func(b *billingAttributes, v pcommon.Value) {
			setText(&b.requestedTier, v.Str(), getPriority(i, len(requestedTierKeys)))
		}
	}
	for detail, keys := range detailKeys {
		for _, key := range keys {
			readers[key] = func(b *billingAttributes, v pcommon.Value) {
				count, _ := parseCount(v)
				b.setDetail(Detail(detail), count)
			}
		}
	}
	return readers
}

// restrictToClaudeCode is for a key that any program might use.
func restrictToClaudeCode(read billingKeyReader) billingKeyReader {
	return func(b *billingAttributes, v pcommon.Value) {
		if b.dialect == claudeCodeDialect {
			read(b, v)
		}
	}
}

var claudeCodeDialect = allDialects.spanNames["claude_code.llm_request"].dialect

func readLangfuseCost(b *billingAttributes, v pcommon.Value) {
	var total float64
	ok := parseJSON(v.Str(), func(j *jsonReader) {
		j.readMember("total", func() { total, _ = strconv.ParseFloat(j.readScalar(), 64) })
	})
	if ok {
		b.setReportedCost(total, priorityFallback)
	}
}

func setText(target *prioritized[string], text string, level priority) {
	if text != "" {
		target.setIfHigherPriority(text, level)
	}
}

func (b *billingAttributes) setDetail(detail Detail, count int64) {
	b.details[detail] = max(b.details[detail], count)
}

func (b *billingAttributes) setSpeed(speed string) { b.isFast = b.isFast || speed == fastTier }

// setReportedCost ignores 0, which libraries report for a model that they have no price for, and invalid values.
func (b *billingAttributes) setReportedCost(cost float64, level priority) {
	if cost > 0 && cost <= MaxReportedCost {
		b.reportedCost.setIfHigherPriority(cost, level)
	}
}

func (b *billingAttributes) resolve() Billing {
	endpointProvider, endpointRegion := parseEndpoint(normalizeText(b.address), b.port)
	billing := Billing{
		Region:        cmp.Or(normalizeText(b.inferenceRegion), endpointRegion, normalizeText(b.region)),
		Tier:          normalizeText(b.tier.value),
		RequestedTier: normalizeText(b.requestedTier.value),
		Details:       b.details,
		ReportedCost:  b.reportedCost.value,
	}
	if b.isFast {
		billing.Tier = fastTier
	}
	for _, provider := range &b.providers {
		billing.addProvider(normalizeText(provider))
	}
	billing.addProvider(endpointProvider)
	return billing
}

func normalizeText(text string) string {
	if text == "" {
		return ""
	}
	return strings.ToLower(TruncateName(strings.TrimSpace(text)))
}

// A billingReader reads the [Billing] of spans.
type billingReader struct {
	attributes billingAttributes
	buffer     []byte
	// previous is the last result that was not empty, and previousAttributes its input. Consecutive calls often share them.
	previous           PackedBilling
	previousAttributes billingAttributes
}

// read returns the billing of the span that parsed was read from.
func (r *billingReader) read(parsed *parsedAttributes) PackedBilling {
	b := &r.attributes
	*b = billingAttributes{dialect: parsed.dialect}
	for _, attribute := range parsed.billingValues {
		attribute.read(b, attribute.value)
	}
	b.readResponse(&parsed.providerResponse)
	if *b == r.previousAttributes {
		return r.previous
	}
	if *b == (billingAttributes{dialect: b.dialect}) {
		return ""
	}
	billing := b.resolve()
	if billing == (Billing{}) {
		return ""
	}
	var c pack.Coder
	c.Pack(r.buffer[:0])
	billing.listFields(&c)
	r.buffer = c.Packed()
	if string(r.buffer) != string(r.previous) {
		r.previous = PackedBilling(r.buffer)
	}
	r.previousAttributes = *b
	return r.previous
}
