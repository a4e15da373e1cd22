display_name: GenAI Validator Processor
type: gen_ai_validator

status:
  disable_codecov_badge: true
  class: processor
  stability:
    alpha: [traces, logs]

tests:
  # Spans are exported after their request has returned, on a context of their own.
  skip_context_propagation: true

attributes:
  agent:
    description: The agent's name, or empty for a run without one. Past the limit on series, `_other`.
    type: string
  cache_type:
    name_override: type
    description: The kind of cached tokens.
    type: string
    enum: [cache_read, cache_write]
  cause:
    description: Why a trace was released.
    type: string
    enum: [complete, decision_wait, max_trace_age, memory, shutdown, trace_size, runaway]
  level:
    description: The level of a finding.
    type: string
    enum: [info, warning, violation]
  model:
    description: The model's name in lower case, without its provider's prefix or a date, or empty if the spans give none. Past the limit on series, `_other`.
    type: string
  processor:
    description: The processor's id in the Collector's configuration.
    type: string
  reason:
    description: Why spans were refused (downstream, storage, tenants, stopped) or not evaluated (no_trace_id, memory, panic, tenants, stopped), or why log records were dropped (memory, rejected, shutdown, unsupported, unknown_tenant).
    type: string
  rule:
    description: The id of a rule. In `faulty_runs`, past the limit on series, `_other`.
    type: string
  service:
    description: The service.name of the span's resource. Past the limit on series, `_other`.
    type: string
  type:
    description: The kind of tokens.
    type: string
    enum: [input, output]
  verdict:
    description: The verdict of a run.
    type: string
    enum: [clean, incomplete, faulty]

telemetry:
  metrics:
    processor_gen_ai_validator_agent_cost:
      enabled: true
      stability: alpha
      description: The cost of an agent's own tokens, without its sub-agents'. Only with `prices`.
      unit: "{currency}"
      attributes: [processor, service, agent]
      sum:
        value_type: double
        monotonic: true
    processor_gen_ai_validator_agent_tokens:
      enabled: true
      stability: alpha
      description: An agent's own counted tokens, without its sub-agents'.
      unit: "{token}"
      attributes: [processor, service, agent, type]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_call_ids_logged:
      enabled: true
      stability: alpha
      description: Tool call ids that were read from log records, by the same processor in a logs pipeline.
      unit: "{call}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_condition_errors:
      enabled: true
      stability: alpha
      description: Spans on which a custom rule's condition failed, and which the rule therefore did not check.
      unit: "{span}"
      attributes: [processor, rule]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_correlation_errors:
      enabled: true
      stability: alpha
      description: Failed or skipped operations on the storage that replicas share.
      unit: "{error}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_cost:
      enabled: true
      stability: alpha
      description: The cost of the counted tokens. Only with `prices`.
      unit: "{currency}"
      attributes: [processor, service, model]
      sum:
        value_type: double
        monotonic: true
    processor_gen_ai_validator_damaged_records:
      enabled: true
      stability: alpha
      description: Stored records that could not be read, and were skipped.
      unit: "{record}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_exempt_findings:
      enabled: true
      stability: alpha
      description: Findings that `exempt` has suppressed, each counted once.
      unit: "{finding}"
      attributes: [processor, rule, level, service]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_faulty_runs:
      enabled: true
      stability: alpha
      description: Runs that violate a rule, each counted once for each rule, under the service that has to fix it.
      unit: "{run}"
      attributes: [processor, rule, service]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_findings:
      enabled: true
      stability: alpha
      description: Findings, each counted once.
      unit: "{finding}"
      attributes: [processor, rule, level, service]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_held_bytes:
      enabled: true
      stability: alpha
      description: Memory in use for spans, trace state and the index.
      unit: By
      attributes: [processor]
      sum:
        value_type: int
        async: true
    processor_gen_ai_validator_held_spans:
      enabled: true
      stability: alpha
      description: Spans waiting for a decision or for the next consumer.
      unit: "{span}"
      attributes: [processor]
      sum:
        value_type: int
        async: true
    processor_gen_ai_validator_incomplete_traces:
      enabled: true
      stability: alpha
      description: Traces whose missing parent had not arrived by run_timeout.
      unit: "{trace}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_memory_limit_bytes:
      enabled: true
      stability: alpha
      description: The limit on held bytes.
      unit: By
      attributes: [processor]
      sum:
        value_type: int
        async: true
    processor_gen_ai_validator_model_calls:
      enabled: true
      stability: alpha
      description: Model calls, each counted once however many spans record it.
      unit: "{call}"
      attributes: [processor, service, model]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_outlines:
      enabled: true
      stability: alpha
      description: Released traces whose state is kept for late spans.
      unit: "{trace}"
      attributes: [processor]
      sum:
        value_type: int
        async: true
    processor_gen_ai_validator_outlines_dropped:
      enabled: true
      stability: alpha
      description: Open traces whose state was evicted before run_timeout, for lack of memory.
      unit: "{trace}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_records_dropped:
      enabled: true
      stability: alpha
      description: Run and finding records that never reached a logs pipeline, or that it rejected.
      unit: "{record}"
      attributes: [processor, reason]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_records_sent:
      enabled: true
      stability: alpha
      description: Run and finding records that a logs pipeline has accepted.
      unit: "{record}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_releases:
      enabled: true
      stability: alpha
      description: Releases of traces.
      unit: "{release}"
      attributes: [processor, cause]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_runs:
      enabled: true
      stability: alpha
      description: Runs, each counted once, when its own span is exported or it times out.
      unit: "{run}"
      attributes: [processor, verdict, service]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_send_retries:
      enabled: true
      stability: alpha
      description: Batches that the next consumer failed with a retryable error.
      unit: "{batch}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_spans_discarded:
      enabled: true
      stability: alpha
      description: Spans discarded as copies of a held span.
      unit: "{span}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_spans_dropped:
      enabled: true
      stability: alpha
      description: Spans removed by the drop action.
      unit: "{span}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_spans_failed:
      enabled: true
      stability: alpha
      description: Spans that the next consumer rejected with a permanent error, whose retries were exhausted, or that were undelivered at shutdown without storage. Spans that a backend rejects in an OTLP partial success are not among them.
      unit: "{span}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_spans_forwarded:
      enabled: true
      stability: alpha
      description: Spans that the next consumer accepted, including quarantined ones and those that a backend rejects in an OTLP partial success.
      unit: "{span}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_spans_late:
      enabled: true
      stability: alpha
      description: Spans that arrived after their trace was released.
      unit: "{span}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_spans_quarantined:
      enabled: true
      stability: alpha
      description: Forwarded spans that were quarantined.
      unit: "{span}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_spans_received:
      enabled: true
      stability: alpha
      description: Spans accepted, or recovered from storage. Equal to forwarded + dropped + discarded + failed + held.
      unit: "{span}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_spans_redelivered:
      enabled: true
      stability: alpha
      description: Spans that arrived more than once.
      unit: "{span}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_spans_refused:
      enabled: true
      stability: alpha
      description: Spans of requests that were refused for the sender to retry. They are not among the received.
      unit: "{span}"
      attributes: [processor, reason]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_spans_unjudged:
      enabled: true
      stability: alpha
      description: Spans forwarded without evaluation.
      unit: "{span}"
      attributes: [processor, reason]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_stalled_records:
      enabled: true
      stability: alpha
      description: Run and finding records that wait for a logs pipeline which has accepted none of their tenant for a minute.
      unit: "{record}"
      attributes: [processor]
      sum:
        value_type: int
        async: true
    processor_gen_ai_validator_stalled_tenants:
      enabled: true
      stability: alpha
      description: Tenants from which the next consumer accepts no spans, apart from isolated ones. Without metadata_keys it is 0 or 1.
      unit: "{tenant}"
      attributes: [processor]
      sum:
        value_type: int
        async: true
    processor_gen_ai_validator_storage_errors:
      enabled: true
      stability: alpha
      description: Failed operations on the storage of held spans.
      unit: "{error}"
      attributes: [processor]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_time_to_decide:
      enabled: true
      stability: alpha
      description: Time from a trace's first held span to its release.
      unit: s
      attributes: [processor]
      histogram:
        value_type: double
        bucket_boundaries: [0.1, 1, 5, 10, 15, 30, 45, 60, 120, 300, 600]
    processor_gen_ai_validator_tokens_cached:
      enabled: true
      stability: alpha
      description: The part of the counted input that was read from a cache or written to one.
      unit: "{token}"
      attributes: [processor, service, model, cache_type]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_tokens_counted:
      enabled: true
      stability: alpha
      description: Tokens that were billed.
      unit: "{token}"
      attributes: [processor, service, model, type]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_tokens_naive:
      enabled: true
      stability: alpha
      description: Tokens that a backend would report by summing every span.
      unit: "{token}"
      attributes: [processor, service, model, type]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_tokens_reasoning:
      enabled: true
      stability: alpha
      description: The part of the counted output that was reasoning.
      unit: "{token}"
      attributes: [processor, service, model]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_tokens_unexplained:
      enabled: true
      stability: alpha
      description: Tokens in agents' totals beyond their model calls, and in a span's own total beyond its parts. They are not among the counted.
      unit: "{token}"
      attributes: [processor, service, model, type]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_tokens_unpriced:
      enabled: true
      stability: alpha
      description: Counted tokens that have no price, and are excluded from costs. Only with `prices`.
      unit: "{token}"
      attributes: [processor, service, model]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_tokens_unverified:
      enabled: true
      stability: alpha
      description: Tokens that may repeat those of spans whose state was evicted. They are not among the counted.
      unit: "{token}"
      attributes: [processor, service, model, type]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_tool_calls_executed:
      enabled: true
      stability: alpha
      description: Tool calls that ran, under the service that requested them. Retries and nested spans of a call count once.
      unit: "{call}"
      attributes: [processor, service]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_tool_calls_requested:
      enabled: true
      stability: alpha
      description: Tool calls that models requested.
      unit: "{call}"
      attributes: [processor, service]
      sum:
        value_type: int
        monotonic: true
    processor_gen_ai_validator_tool_tail:
      enabled: true
      stability: alpha
      description: How long tools outlived their runs.
      unit: s
      attributes: [processor, service]
      histogram:
        value_type: double
        bucket_boundaries: [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600]
    processor_gen_ai_validator_violating_runs:
      enabled: true
      stability: alpha
      description: Runs that violate at least one rule, each counted once, however late the violation is proved.
      unit: "{run}"
      attributes: [processor, service]
      sum:
        value_type: int
        monotonic: true
