# The second of two tiers, behind balancer.yaml. Replicas share the state of
# traces through Redis. Give each 2 GiB, with GOMEMLIMIT=1600MiB, and 10 GiB of
# disk of its own.
#
# Needs TLS_CERT_FILE, TLS_KEY_FILE, REPLICA_TOKEN, REDIS_ENDPOINT, REDIS_PASSWORD
# and BACKEND_ENDPOINT. docs/deployment.md lists the other variables.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_LISTEN:-0.0.0.0:4317}
        max_recv_msg_size_mib: 20 # as the balancer
        tls:
          cert_file: ${env:TLS_CERT_FILE}
          key_file: ${env:TLS_KEY_FILE}
          reload_interval: 1h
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
    prices:
      file: ${env:PRICES_FILE:-} # LiteLLM's price file, plain or gzipped
    action: ${env:VALIDATOR_ACTION:-annotate}
    correlation:
      window: 10m
      storage: redis_storage

exporters:
  nop:
  otlp_grpc:
    endpoint: ${env:BACKEND_ENDPOINT}
    headers:
      authorization: ${env:BACKEND_AUTHORIZATION:-}
    tls:
      ca_file: ${env:BACKEND_CA_FILE:-}
      insecure: ${env:BACKEND_INSECURE:-false}
    timeout: 10s
    # gen_ai_validator stores and retries spans, and isolates those that the
    # backend rejects. With these two off, it gets every error.
    retry_on_failure: {enabled: false}
    sending_queue: {enabled: false}
  # With rotation, writes are not buffered and a restart appends. Past eleven
  # files the oldest is deleted.
  file/quarantine:
    path: ${env:STORAGE_DIR:-/var/lib/otelcol-genai}/quarantine/spans.jsonl
    create_directory: true
    directory_permissions: "0700"
    rotation:
      max_megabytes: 100
      max_backups: 10
  # For RECORDS_EXPORTER=otlp_http/records. gen_ai_validator stores and retries
  # its log records too.
  otlp_http/records:
    logs_endpoint: ${env:RECORDS_ENDPOINT:-https://records-endpoint-is-unset.invalid}
    headers:
      authorization: ${env:RECORDS_AUTHORIZATION:-}
    tls:
      ca_file: ${env:RECORDS_CA_FILE:-}
    timeout: 10s
    retry_on_failure: {enabled: false}
    sending_queue: {enabled: false}

connectors:
  routing:
    table:
      # With hold: none, a request keeps its client and any earlier validator's mark.
      - condition: resource.attributes["gen_ai_validator.quarantined"] == true and otelcol.client.addr == nil
        pipelines: [traces/quarantine]
    default_pipelines: [traces/backend]
  routing/logs:
    table:
      - context: log
        condition: scope.name == "gen_ai_validator" and otelcol.client.addr == nil
        pipelines: [logs/records]
      # An earlier validator's records: this one counts the same spans again.
      - context: log
        condition: scope.name == "gen_ai_validator"
        pipelines: [logs/duplicates]
    default_pipelines: [logs/applications]

extensions:
  bearertokenauth:
    token: ${env:REPLICA_TOKEN}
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
  redis_storage:
    endpoint: ${env:REDIS_ENDPOINT}
    password: ${env:REDIS_PASSWORD}
    expiration: 90m # 1.5 times run_timeout; nothing else removes a key
    tls:
      ca_file: ${env:REDIS_CA_FILE:-}
  health_check:
    endpoint: ${env:HEALTH_LISTEN:-localhost:13133}

service:
  extensions: [bearertokenauth, file_storage, redis_storage, health_check]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, gen_ai_validator]
      exporters: [routing]
    traces/backend:
      receivers: [routing]
      exporters: [otlp_grpc]
    traces/quarantine:
      receivers: [routing]
      exporters: [file/quarantine]
    # The validator reads tool call ids from the applications' log records, and
    # emits a record for each run and finding.
    logs:
      receivers: [otlp]
      processors: [memory_limiter, gen_ai_validator]
      exporters: [routing/logs]
    logs/records:
      receivers: [routing/logs]
      exporters: ["${env:RECORDS_EXPORTER:-otlp_grpc}"]
    logs/duplicates:
      receivers: [routing/logs]
      exporters: [nop]
    # These can hold prompts. LOGS_EXPORTER=otlp_grpc sends them to the backend.
    logs/applications:
      receivers: [routing/logs]
      exporters: ["${env:LOGS_EXPORTER:-nop}"]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:METRICS_HOST:-localhost}
                port: ${env:METRICS_PORT:-8888}
