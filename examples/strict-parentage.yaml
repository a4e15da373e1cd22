# Strict parentage: cost follows parent ids, and nothing else.
#
# A tool that lost its context is not joined to any run. It goes to a backend of
# its own, with its subtree, until its team fixes the instrumentation. So does
# every other violation of the strict profile. That includes a tool which is
# neither under nor linked to the model call that requested it, as most
# frameworks emit: to let those pass, add
#   rules: {tool_not_under_model: {level: info}}
#
#   BACKEND_ENDPOINT=https://traces.example.com:4317 \
#   QUARANTINE_ENDPOINT=https://quarantine.example.com:4317 \
#   bin/otelcol-genai --config examples/strict-parentage.yaml

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_LISTEN:-127.0.0.1:4317}
      http:
        endpoint: ${env:OTLP_HTTP_LISTEN:-127.0.0.1:4318}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 2048
  gen_ai_validator:
    profile: strict
    action: quarantine
    scope: subtree
    correlation:
      enabled: false

connectors:
  routing:
    default_pipelines: [traces/accepted]
    table:
      - condition: resource.attributes["gen_ai_validator.quarantined"] == true
        pipelines: [traces/quarantine]

exporters:
  otlp_grpc/backend:
    endpoint: ${env:BACKEND_ENDPOINT:-http://127.0.0.1:14317}
    # Only an endpoint that starts with https:// gets TLS.
    tls: &tls
      insecure: true
    # The validator retries, and isolates a span that the backend always fails.
    retry_on_failure: {enabled: false}
    sending_queue: {enabled: false}
  otlp_grpc/quarantine:
    endpoint: ${env:QUARANTINE_ENDPOINT:-http://127.0.0.1:24317}
    tls: *tls
    retry_on_failure: {enabled: false}
    sending_queue: {enabled: false}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, gen_ai_validator]
      exporters: [routing]
    traces/accepted:
      receivers: [routing]
      exporters: [otlp_grpc/backend]
    traces/quarantine:
      receivers: [routing]
      exporters: [otlp_grpc/quarantine]
