package price

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/setting"
)

// Config says where prices come from. With the zero value, nothing is priced.
type Config struct {
	// File is the path of a file in the format of LiteLLM's `model_prices_and_context_window.json`, plain or gzipped, with
	// prices per token. A relative path starts at the working directory. The start fails if the file is unreadable, is over 32
	// MiB decompressed, or has no price or an invalid one. Besides the keys below, it reads the prices for long inputs
	// (`_above_200k_tokens` and the like, and `tiered_pricing`), and the factors for regions and Anthropic's fast mode
	// (`regional_processing_uplift_multiplier_eu` and `_us`, and `us` and `fast` in `provider_specific_entry`).
	File string `mapstructure:"file"`
	// Models sets prices by model name, per million tokens. A name may include a provider and a region, as in `azure/eu/gpt-4o`.
	// An entry replaces the file's entry entirely. Tokens without a price or a default are unpriced, never free.
	Models map[string]ModelConfig `mapstructure:"models"`
	// ReportedCost selects when a cost that a span reports replaces that of the whole call: `fallback` if any part of the call
	// has no price, `prefer` always, or `ignore`. Such a cost is in US dollars, as the file's prices are, so the default is
	// `fallback` with `file` and `ignore` without. Values of 0 or less, or above 100,000, are ignored. An agent's is used only
	// if all of the run's usage is on its span. OpenInference's Claude Agent SDK spans report the session's cumulative cost, so
	// don't use `prefer` with sessions of several prompts.
	ReportedCost string `mapstructure:"reported_cost"`

	// prevent unkeyed literal initialization
	_ struct{}
}

// ModelConfig has one model's prices.
type ModelConfig struct {
	// Provider restricts the entry to one provider's calls. In the file: `litellm_provider`, or else the name's prefix.
	Provider string `mapstructure:"provider"`
	// TokenPrices are those of the standard service tier.
	TokenPrices `mapstructure:",squash"`
	// Tiers sets the token prices of other service tiers, such as `priority`. A call in a tier without prices is unpriced. In
	// the file: the suffixes `_priority`, `_flex`, `_batches`, `_balanced` and `_ultrafast`.
	Tiers map[string]TokenPrices `mapstructure:"tiers"`
	// PerRequest is the fee for one call, unless it failed without usage. The default is none. In the file:
	// `input_cost_per_request`.
	PerRequest *float64 `mapstructure:"per_request"`
	// PerSearch is the fee for one web search that the provider runs. Gemini before version 3 bills one per call. The default is
	// none, or the reported cost. In the file: `search_context_cost_per_query`, if all context sizes cost the same.
	PerSearch *float64 `mapstructure:"per_search"`

	// prevent unkeyed literal initialization
	_ struct{}
}

// TokenPrices are prices per million tokens. Tokens without a price or a default are unpriced.
type TokenPrices struct {
	// Input prices text input. In the file: `input_cost_per_token`.
	Input *float64 `mapstructure:"input"`
	// Output prices text output. In the file: `output_cost_per_token`.
	Output *float64 `mapstructure:"output"`
	// CacheRead prices cached input. The default is `input`. In the file: `cache_read_input_token_cost` or
	// `input_cost_per_token_cache_hit`.
	CacheRead *float64 `mapstructure:"cache_read"`
	// CacheWrite prices input that is written to the cache. The default is `input`. In the file:
	// `cache_creation_input_token_cost`.
	CacheWrite *float64 `mapstructure:"cache_write"`
	// CacheWriteOneHour prices cache writes with a lifetime of one hour. In the file:
	// `cache_creation_input_token_cost_above_1hr`.
	CacheWriteOneHour *float64 `mapstructure:"cache_write_1h"`
	// Reasoning prices reasoning output. The default is `output`. In the file: `output_cost_per_reasoning_token`.
	Reasoning *float64 `mapstructure:"reasoning"`
	// AudioInput prices audio input. In the file: `input_cost_per_audio_token`.
	AudioInput *float64 `mapstructure:"audio_input"`
	// AudioOutput prices audio output. In the file: `output_cost_per_audio_token`.
	AudioOutput *float64 `mapstructure:"audio_output"`
	// AudioCacheRead prices cached audio. In the file: `cache_read_input_audio_token_cost`.
	AudioCacheRead *float64 `mapstructure:"audio_cache_read"`
	// ImageInput prices image input. In the file: `input_cost_per_image_token`, or the text price if the entry has
	// `supports_vision` and no `input_cost_per_image`.
	ImageInput *float64 `mapstructure:"image_input"`
	// ImageOutput prices image output. In the file: `output_cost_per_image_token`.
	ImageOutput *float64 `mapstructure:"image_output"`
	// ImageCacheRead prices cached images. In the file: `cache_read_input_image_token_cost`.
	ImageCacheRead *float64 `mapstructure:"image_cache_read"`

	// prevent unkeyed literal initialization
	_ struct{}
}

// Check adds a problem for each invalid setting. It doesn't open the file.
func (c *Config) Check(problems *setting.Problems) {
	c.parseReportedCost(problems)
	c.parseModels(problems)
}

// IsSet reports whether any call can have a cost.
func (c *Config) IsSet() bool {
	return c.File != "" || len(c.Models) > 0 || (c.ReportedCost != "" && c.ReportedCost != reportedCostModeNames[ignoreReported])
}

// Load reads the prices. The table is nil unless [Config.IsSet] is true.
func (c *Config) Load() (*Table, error) {
	if !c.IsSet() {
		return nil, nil
	}
	var problems setting.Problems
	mode := c.parseReportedCost(&problems)
	models := c.parseModels(&problems)
	var fileEntries []*entry
	if c.File != "" {
		var err error
		fileEntries, err = readFile(c.File)
		if err != nil {
			problems = append(problems, fmt.Errorf("prices::file: %s: %w", c.File, err))
		}
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return &Table{models: newSource(models), file: newSource(fileEntries), reportedCost: mode}, nil
}

func (c *Config) parseReportedCost(problems *setting.Problems) reportedCostMode {
	switch {
	case c.ReportedCost != "":
		return reportedCostMode(problems.CheckOneOf("prices::reported_cost", c.ReportedCost, reportedCostModeNames))
	case c.File != "":
		return fallBackToReported
	}
	return ignoreReported
}

// parseModels returns the entries sorted by name.
func (c *Config) parseModels(problems *setting.Problems) (entries []*entry) {
	for _, name := range slices.Sorted(maps.Keys(c.Models)) {
		key, model := "prices::models::"+name, c.Models[name]
		if strings.TrimSpace(name) == "" {
			problems.Addf("prices::models", "a model's name is empty")
		}
		e := &entry{name: name, provider: parseProvider(model.Provider), isRestricted: model.Provider != "", rate: model.parseRate(key, problems)}
		if !e.isRestricted {
			e.provider, _ = cutProvider(name)
		} else if e.provider == "" {
			problems.Addf(key+"::provider", "%q is not allowed; use a provider's name, such as azure", model.Provider)
		}
		entries = append(entries, e)
	}
	return entries
}

func (m *ModelConfig) parseRate(key string, problems *setting.Problems) *rate {
	if !m.hasUncachedPrice() && m.PerRequest == nil && len(m.Tiers) == 0 {
		problems.Addf(key, noPriceProblem)
	}
	stated := statedPrices{}
	*stated.ensure(standardTier, 0) = m.parsePrices(key, problems)
	for _, name := range slices.Sorted(maps.Keys(m.Tiers)) {
		tierKey, tierPrices := key+"::tiers::"+name, m.Tiers[name]
		t := parseTier(strings.ToLower(strings.TrimSpace(name)))
		switch {
		case t == standardTier:
			problems.Addf(tierKey, "is the standard tier; set its prices on the model itself")
		case stated[t] != nil:
			problems.Addf(tierKey, "is an alias of the tier %s; keep one", t)
		case !tierPrices.hasUncachedPrice():
			problems.Addf(tierKey, noPriceProblem)
		}
		*stated.ensure(t, 0) = tierPrices.parsePrices(tierKey, problems)
	}
	r := newRate(stated)
	r.perRequest = parseFee(key+"::per_request", m.PerRequest, problems)
	r.perSearch = parseFee(key+"::per_search", m.PerSearch, problems)
	return r
}

const noPriceProblem = "has no price; set input and output, per million tokens"

func (t *TokenPrices) hasUncachedPrice() bool {
	return cmp.Or(t.Input, t.Output, t.AudioInput, t.AudioOutput, t.ImageInput, t.ImageOutput) != nil
}

func (t *TokenPrices) parsePrices(key string, problems *setting.Problems) prices {
	fields := [tokenKinds]struct {
		name  string
		price *float64
	}{
		textInput: {"input", t.Input}, textOutput: {"output", t.Output}, reasoning: {"reasoning", t.Reasoning},
		cacheRead: {"cache_read", t.CacheRead}, cacheWrite: {"cache_write", t.CacheWrite}, cacheWriteOneHour: {"cache_write_1h", t.CacheWriteOneHour},
		audioInput: {"audio_input", t.AudioInput}, audioOutput: {"audio_output", t.AudioOutput}, audioCacheRead: {"audio_cache_read", t.AudioCacheRead},
		imageInput: {"image_input", t.ImageInput}, imageOutput: {"image_output", t.ImageOutput}, imageCacheRead: {"image_cache_read", t.ImageCacheRead},
	}
	p := noPrices
	for kind, field := range fields {
		if field.price == nil {
			continue
		}
		subunits, err := toSubunits(*field.price, 1e6)
		if err != nil {
			problems.Addf(key+"::"+field.name, "%v", err)
		}
		p[kind] = subunits
	}
	return p
}

func parseFee(key string, price *float64, problems *setting.Problems) *Amount {
	if price == nil {
		return nil
	}
	fee, err := toFee(*price)
	if err != nil {
		problems.Addf(key, "%v", err)
	}
	return fee
}
