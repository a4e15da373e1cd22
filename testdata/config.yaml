gen_ai_validator:

gen_ai_validator/all:
  decision_wait: 1m
  decision_wait_after_root_received: 5s
  max_trace_age: 3m
  late_span_window: 0s
  memory_limit_mib: 64
  shutdown_timeout: 5s
  hold: gen_ai
  run_timeout: 2h
  num_shards: 4
  retry_on_failure:
    initial_interval: 2s
    multiplier: 2
    max_interval: 30s
    max_elapsed_time: 0s
    randomization_factor: 0.5
  profile: strict
  action: quarantine
  scope: span
  rules:
    usage_missing: {level: off}
    orphaned_tool: {level: violation, action: drop, scope: span}
  exempt:
    - {rule: tool_outlives_agent, service: billing, tool: audit_log}
  repair: [link, usage]
  clock_tolerance: 0
  cross_process_clock_tolerance: 1s
  correlation: {enabled: true, window: 2m, storage: redis_storage}
  storage: file_storage/spans
  records: {findings: false, attributes: [user.id]}
  metadata_keys: [x-tenant]
  metadata_cardinality_limit: 10
