# The first step of a roll-out, which changes no span. Pass it as a second --config
# after gateway.yaml, multi-tenant.yaml, replica.yaml or sidecar.yaml. For a sidecar,
# set INSTANCE_MEMORY_MIB=32.

processors:
  # The two instances divide the first file's memory and shutdown time.
  gen_ai_validator:
    hold: none
    memory_limit_mib: ${env:INSTANCE_MEMORY_MIB:-200}
    shutdown_timeout: 10s
  # With hold: none, the validator neither stores nor retries spans, and the first
  # file's exporter doesn't either. This instance does, and validates nothing.
  gen_ai_validator/queue:
    queue_only: true
    memory_limit_mib: ${env:INSTANCE_MEMORY_MIB:-200}
    shutdown_timeout: 10s
    storage: file_storage
    metadata_keys: [x-scope-orgid] # only multi-tenant.yaml receives metadata

connectors:
  # Spans that an earlier validator has quarantined go to the backend too.
  routing:
    table:
      - condition: "false"
        pipelines: [traces/quarantine]

service:
  pipelines:
    traces:
      processors: [memory_limiter, gen_ai_validator, gen_ai_validator/queue]
