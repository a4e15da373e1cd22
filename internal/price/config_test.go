package price

import (
	"bytes"
	"compress/gzip"
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func writePriceFile(t *testing.T, text []byte) Config {
	path := filepath.Join(t.TempDir(), "prices.json")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	return Config{File: path}
}

func TestNoPricesGiveNoTable(t *testing.T) {
	table, err := new(Config).Load()
	require.NoError(t, err)
	assert.Nil(t, table)
}

func TestEveryInvalidModelIsReported(t *testing.T) {
	_, err := (&Config{Models: map[string]ModelConfig{
		"a": {Input: new(-1.0), Output: new(math.NaN())},
		"b": {CacheRead: new(1.0)},
		"c": {Input: new(1.0), CacheWrite: new(math.Inf(1))},
	}}).Load()
	assert.EqualError(t, err, "prices::models::a::input: -1 is not allowed; use a price from 0 to 1000000000\n"+
		"prices::models::a::output: NaN is not allowed; use a price from 0 to 1000000000\n"+
		"prices::models::b: has no price; set input and output, per million tokens\n"+
		"prices::models::c::cache_write: +Inf is not allowed; use a price from 0 to 1000000000")
}

func TestInvalidTiersFeesAndModesAreReported(t *testing.T) {
	prices := TokenPrices{Input: new(1.0)}
	_, err := (&Config{ReportedCost: "always", Models: map[string]ModelConfig{
		"a": {Provider: "?", PerRequest: new(-1.0), PerSearch: new(math.NaN())},
		"b": {Tiers: map[string]TokenPrices{"batch": prices, "batches": prices, "default": prices, "flex": {}, "priority": {AudioInput: new(-1.0)}}},
	}}).Load()
	assert.EqualError(t, err, `prices::reported_cost: "always" is not allowed; use one of ignore, fallback, prefer
prices::models::a::per_request: -1 is not allowed; use a price from 0 to 100000
prices::models::a::per_search: NaN is not allowed; use a price from 0 to 100000
prices::models::a::provider: "?" is not allowed; use a provider's name, such as azure
prices::models::b::tiers::batches: is an alias of the tier batch; keep one
prices::models::b::tiers::default: is the standard tier; set its prices on the model itself
prices::models::b::tiers::flex: has no price; set input and output, per million tokens
prices::models::b::tiers::priority::audio_input: -1 is not allowed; use a price from 0 to 1000000000`)
}

func compress(t *testing.T, text []byte) []byte {
	var compressed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&compressed, gzip.BestSpeed)
	require.NoError(t, err)
	_, err = writer.Write(text)
	require.NoError(t, errors.Join(err, writer.Close()))
	return compressed.Bytes()
}

func TestAGzippedFileIsReadWithinTheLimit(t *testing.T) {
	text, err := os.ReadFile(providerFixture)
	require.NoError(t, err)
	compressed := compress(t, append([]byte("\uFEFF"), text...))
	assert.Equal(t, newFinder(t, Config{File: providerFixture}), newFinder(t, writePriceFile(t, compressed)))

	for expected, content := range map[string][]byte{
		"decompressing gzip: unexpected EOF":                  compressed[:len(compressed)/2],
		"decompressing gzip: gzip: invalid header":            []byte(gzipMagic + "not a header"),
		"decompressing gzip: larger than the limit of 32 MiB": bytes.Repeat(compress(t, make([]byte, 1<<20)), 1000),
	} {
		config := writePriceFile(t, content)
		_, err := config.Load()
		assert.ErrorContains(t, err, expected)
	}
}

func TestABadFileIsRefused(t *testing.T) {
	for text, expected := range map[string]string{
		"":                                       "line 1: not JSON",
		"{\n\"m\": {,}\n}":                       "line 2: not JSON",
		"<!doctype html>":                        "line 1: not JSON",
		"[]":                                     "not a JSON object",
		`{"m": {"input": 3}}`:                    "no entry has input_cost_per_token",
		`{"m": {"input_cost_per_token": -1e-6}}`: `entry "m": input_cost_per_token: -1e-06 is not allowed`,
		`{"m": {"output_cost_per_token_above_200k_tokens": "free"}}`:                     `entry "m": output_cost_per_token_above_200k_tokens is not a number`,
		`{"m": {"input_cost_per_audio_token_priority": -1}}`:                             `entry "m": input_cost_per_audio_token_priority: -1 is not allowed`,
		`{"m": {"input_cost_per_request": 1e9}}`:                                         `entry "m": input_cost_per_request: 1e+09 is not allowed`,
		`{"m": {"search_context_cost_per_query": {"low": "free"}}}`:                      `entry "m": search_context_cost_per_query: low is not a number`,
		`{"m": {"regional_processing_uplift_multiplier_eu": -1}}`:                        `entry "m": the multiplier -1 for "eu" is not allowed`,
		`{"m": {"tiered_pricing": 3}}`:                                                   `entry "m": tiered_pricing: not a list`,
		`{"m": {"tiered_pricing": [{"range": []}]}}`:                                     `entry "m": tiered_pricing: a range is not`,
		`{"m": {"tiered_pricing": [{"range": [0, 9], "output_cost_per_token": -2e-6}]}}`: `entry "m": tiered_pricing: output_cost_per_token: -2e-06`,
	} {
		config := writePriceFile(t, []byte(text))
		_, err := config.Load()
		assert.ErrorContains(t, err, "prices::file: "+config.File+": "+expected)
	}
}

func TestUnrelatedProviderSpecificNumbersAreIgnored(t *testing.T) {
	config := writePriceFile(t, []byte(`{"m": {"input_cost_per_token": 1e-6, "provider_specific_entry": {"retries": 0, "max_batch": 4096}}}`))
	assert.Equal(t, "1", getInputPrice(newFinder(t, config), "", "m"))
}

func TestAMissingOrHugeFileIsRefused(t *testing.T) {
	config := writePriceFile(t, nil)
	require.NoError(t, os.Truncate(config.File, maxFileBytes+1))
	_, err := config.Load()
	require.ErrorContains(t, err, "larger than the limit of 32 MiB")

	require.NoError(t, os.Remove(config.File))
	_, err = config.Load()
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestAFileSavedOnWindowsGivesTheSamePrices(t *testing.T) {
	text, err := os.ReadFile(fixture)
	require.NoError(t, err)
	for _, saved := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		encoded, err := saved.NewEncoder().Bytes(bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")))
		require.NoError(t, err)
		assert.Equal(t, newFinder(t, Config{File: fixture}), newFinder(t, writePriceFile(t, encoded)))
	}
}
