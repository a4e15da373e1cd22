// Package genaivalidatorprocessor provides gen_ai_validator, an OpenTelemetry
// Collector processor that holds each trace of an LLM agent until it is
// complete, checks its timing, parentage and token usage, and annotates,
// quarantines or drops the spans at fault.
package genaivalidatorprocessor
