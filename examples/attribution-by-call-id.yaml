# Attribution by call id: cost follows the model call that requested a tool.
#
# A tool that lost its context stays with the other spans, and is still reported.
# It names and links the model call that issued its call id, its retries are
# numbered, and its tokens are added to that run's gen_ai_validator.run.* totals.
#
#   BACKEND_ENDPOINT=https://traces.example.com:4317 \
#   bin/otelcol-genai --config examples/attribution-by-call-id.yaml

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
    repair: [link]
    correlation:
      enabled: true
      # The longest that a call may wait in a queue and still be joined.
      window: 10m

exporters:
  otlp_grpc/backend:
    endpoint: ${env:BACKEND_ENDPOINT:-http://127.0.0.1:14317}
    # Only an endpoint that starts with https:// gets TLS.
    tls:
      insecure: true
    # The validator retries, and isolates a span that the backend always fails.
    retry_on_failure: {enabled: false}
    sending_queue: {enabled: false}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, gen_ai_validator]
      exporters: [otlp_grpc/backend]
