# A gateway that sends every span to two backends. An outage of one sends the
# other no copies. Give it 2 GiB, with GOMEMLIMIT=1600MiB, and 15 GiB of disk.
#
# Needs TLS_CERT_FILE, TLS_KEY_FILE, INGEST_TOKEN, BACKEND_ENDPOINT and
# SECOND_BACKEND_ENDPOINT. docs/deployment.md lists the other variables.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_LISTEN:-0.0.0.0:4317}
        max_recv_msg_size_mib: 20 # as over HTTP
        tls: &tls
          cert_file: ${env:TLS_CERT_FILE}
          key_file: ${env:TLS_KEY_FILE}
          reload_interval: 1h
        auth:
          authenticator: bearertokenauth
      http:
        endpoint: ${env:OTLP_HTTP_LISTEN:-0.0.0.0:4318}
        tls: *tls
        auth:
          authenticator: bearertokenauth

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 90
    spike_limit_percentage: 10
  gen_ai_validator:
    memory_limit_mib: 400
    storage: file_storage

# The validator can't offer a batch to one exporter alone, so an error from either
# sends it to both again. These never return one for an outage: each has a queue
# on disk, retries from there, and waits when that queue is full.
exporters:
  otlp_grpc:
    endpoint: ${env:BACKEND_ENDPOINT}
    headers:
      authorization: ${env:BACKEND_AUTHORIZATION:-}
    tls:
      ca_file: ${env:BACKEND_CA_FILE:-}
      insecure: ${env:BACKEND_INSECURE:-false}
    timeout: 10s
    retry_on_failure: &retry
      max_elapsed_time: 0s # never give up
    sending_queue: &queue
      storage: file_storage
      sizer: bytes
      queue_size: 2147483648 # 2 GiB
      block_on_overflow: true
  otlp_grpc/second:
    endpoint: ${env:SECOND_BACKEND_ENDPOINT}
    headers:
      authorization: ${env:SECOND_BACKEND_AUTHORIZATION:-}
    tls:
      ca_file: ${env:SECOND_BACKEND_CA_FILE:-}
      insecure: ${env:SECOND_BACKEND_INSECURE:-false}
    timeout: 10s
    retry_on_failure: *retry
    sending_queue: *queue

extensions:
  bearertokenauth:
    token: ${env:INGEST_TOKEN}
  file_storage:
    directory: ${env:STORAGE_DIR:-/var/lib/otelcol-genai}
    create_directory: true
    fsync: true
    # Rewrites each file without its delivered spans: at a start, and every minute
    # while it has at most 128 MiB of others.
    compaction:
      directory: ${env:STORAGE_DIR:-/var/lib/otelcol-genai}
      on_start: true
      cleanup_on_start: true
      on_rebound: true
      check_interval: 1m
      rebound_needed_threshold_mib: 0
      rebound_trigger_threshold_mib: 128
      max_transaction_size: 16777216 # bytes between two writes to disk
  health_check:
    endpoint: ${env:HEALTH_LISTEN:-localhost:13133}

service:
  extensions: [bearertokenauth, file_storage, health_check]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, gen_ai_validator]
      exporters: [otlp_grpc, otlp_grpc/second]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:METRICS_HOST:-localhost}
                port: ${env:METRICS_PORT:-8888}
