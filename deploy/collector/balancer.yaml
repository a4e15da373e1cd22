# The first of two tiers: sends all spans of a trace to one replica.yaml. It keeps
# nothing, so run as many as you need. Give it 512 MiB, with GOMEMLIMIT=400MiB.
#
# Needs TLS_CERT_FILE, TLS_KEY_FILE, INGEST_TOKEN, REPLICA_HOSTNAME and
# REPLICA_TOKEN. docs/deployment.md lists the other variables.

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

exporters:
  load_balancing:
    routing_key: traceID
    resolver:
      dns:
        hostname: ${env:REPLICA_HOSTNAME}
        port: ${env:REPLICA_PORT:-4317}
    # No queue on either level: a request is acknowledged once the replicas have
    # stored it. A replica's own queue would be dropped when the replica is removed,
    # whereas a retry on this level goes to the replica that replaced it.
    sending_queue:
      enabled: false
    retry_on_failure:
      enabled: true
      initial_interval: 200ms
      randomization_factor: 0.5
      multiplier: 1.5
      max_interval: 2s
      max_elapsed_time: 0s # for as long as the sender waits
    protocol:
      otlp:
        sending_queue:
          enabled: false
        retry_on_failure:
          enabled: false
        tls:
          ca_file: ${env:REPLICA_CA_FILE:-}
          server_name_override: ${env:REPLICA_HOSTNAME} # the resolver gives addresses
        auth:
          authenticator: bearertokenauth/replicas

extensions:
  bearertokenauth:
    token: ${env:INGEST_TOKEN}
  bearertokenauth/replicas:
    token: ${env:REPLICA_TOKEN}
  health_check:
    endpoint: ${env:HEALTH_LISTEN:-localhost:13133}

service:
  extensions: [bearertokenauth, bearertokenauth/replicas, health_check]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [load_balancing]
    # The replicas read tool call ids from log records, and share them through Redis.
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [load_balancing]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:METRICS_HOST:-localhost}
                port: ${env:METRICS_PORT:-8888}
