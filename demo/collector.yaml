# The Collector that `make demo` runs. Violations go to one file, the rest to another.
receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:DEMO_ENDPOINT:-127.0.0.1:4318}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024
  gen_ai_validator:
    # The samples arrive at once. Live agents need the default of 30s.
    decision_wait: 1s
    action: quarantine

connectors:
  routing:
    default_pipelines: [traces/accepted]
    table:
      - context: resource
        condition: attributes["gen_ai_validator.quarantined"] == true
        pipelines: [traces/quarantined]

exporters:
  file/accepted:
    path: ${env:DEMO_OUTPUT:-.}/accepted.jsonl
    flush_interval: 100ms
  file/quarantined:
    path: ${env:DEMO_OUTPUT:-.}/quarantined.jsonl
    flush_interval: 100ms

service:
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, gen_ai_validator]
      exporters: [routing]
    traces/accepted:
      receivers: [routing]
      exporters: [file/accepted]
    traces/quarantined:
      receivers: [routing]
      exporters: [file/quarantined]
