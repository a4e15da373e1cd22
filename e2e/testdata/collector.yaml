receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_LISTEN}
        include_metadata: true
      http:
        endpoint: ${env:OTLP_HTTP_LISTEN}

processors:
  gen_ai_validator:

exporters:
  # With no queue and no retry here, only the validator can keep a span from being lost.
  otlp_grpc/backend:
    endpoint: ${env:BACKEND_ENDPOINT}
    timeout: 5m
    tls:
      insecure: true
    sending_queue:
      enabled: false
    retry_on_failure:
      enabled: false

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [gen_ai_validator]
      exporters: [otlp_grpc/backend]
