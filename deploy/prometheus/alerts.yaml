# Rules on the Collector's own metrics. The dashboard needs the recording rules. The alerts
# of the first group are for the team that owns `service`: they have the labels of
# metrics.dimensions, and most need a minimum volume. Those of the second are for whoever
# runs the Collector.
#
# `search` finds an alert's traces in TraceQL, and `jaeger_tags` in Jaeger. The windows
# assume the default run_timeout of an hour. `runbook` is a path in the repository.
groups:
  - name: gen_ai_validator.agents
    rules:
      # increase() extrapolates, and misses the value that a series appears with, which can
      # be a service's only run. These two rules record exact differences instead.
      #
      # The snapshot has the counters of services, with their names in the label `metric`.
      # It is one query, so that the counters and the uptime are from the same scrape.
      # A counter that a restart has removed is recorded once as zero.
      - record: instance:gen_ai_validator:snapshot
        expr: |
          label_replace(
            label_replace(
              {__name__=~"otelcol_processor_gen_ai_validator_(.*runs|.*findings|tool_calls_.+|model_calls|tokens_.+|agent_tokens|.*cost)"},
              "exported_metric", "$1", "metric", "(.+)"
            ),
            "metric", "$1", "__name__", "otelcol_processor_gen_ai_validator_(.+)"
          )
          or label_replace(otelcol_process_uptime, "metric", "uptime", "", "")
          or label_replace(timestamp(otelcol_process_uptime), "metric", "scrape_time", "", "")
          or 0 * (last_over_time(instance:gen_ai_validator:snapshot[2h]) > 0) and on (job, instance) otelcol_process_uptime
      # What each counter has gained since the previous snapshot, summed over all replicas.
      # A counter that is new, or whose Collector has started since that snapshot, counts
      # from zero. The exception is the first scrape of a Collector that has run for over
      # five minutes: its counters hold a history of unknown length.
      #
      # `without` keeps the dimensions, whatever their names. If your scrape configuration
      # adds another label that differs between replicas, add it to this list.
      - record: service:gen_ai_validator:delta
        expr: |
          sum without (
            job, instance, processor, service_instance_id, node, pod, kubernetes_pod_name, pod_template_hash,
            controller_revision_hash, statefulset_kubernetes_io_pod_name, apps_kubernetes_io_pod_index
          ) (
            instance:gen_ai_validator:snapshot{metric!~"uptime|scrape_time"}
              - last_over_time(instance:gen_ai_validator:snapshot[2h] offset 1ms) >= 0
            unless on (job, instance) (
              instance:gen_ai_validator:snapshot{metric="scrape_time"}
                - last_over_time(instance:gen_ai_validator:snapshot{metric="scrape_time"}[2h] offset 1ms)
              > ignoring (metric) instance:gen_ai_validator:snapshot{metric="uptime"}
            )
            or instance:gen_ai_validator:snapshot{metric!~"uptime|scrape_time"}
            unless on (job, instance) (
              instance:gen_ai_validator:snapshot{metric="uptime"} > 5 * 60
              unless last_over_time(instance:gen_ai_validator:snapshot{metric="uptime"}[2h] offset 1ms)
            )
          )

      - alert: GenAIToolCallLoop
        # This alert and the next fire on a single run, at once, since it may still be in progress.
        expr: sum without (metric, rule, level) (sum_over_time(service:gen_ai_validator:delta{metric="findings", rule="tool_call_loop", level!="info"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "An agent of {{ $labels.service }} repeats a tool call without progress"
          description: The run may still be spending tokens. The Collector logs "Example of tool_call_loop" with a trace id.
          runbook: docs/runbook.md#genaitoolcallloop
          search: '{ resource.service.name = {{ printf "%q" $labels.service }} } && { event.gen_ai_validator.rule = "tool_call_loop" }'
          jaeger_tags: gen_ai_validator.rule=tool_call_loop

      - alert: GenAIRunOverBudget
        expr: sum without (metric, rule, level) (sum_over_time(service:gen_ai_validator:delta{metric="findings", rule="run_over_budget", level!="info"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A run of {{ $labels.service }} is over its budget"
          description: The run may still be spending tokens. The Collector logs "Example of run_over_budget" with a trace id.
          runbook: docs/runbook.md#genairunoverbudget
          search: '{ resource.service.name = {{ printf "%q" $labels.service }} } && { event.gen_ai_validator.rule = "run_over_budget" }'
          jaeger_tags: gen_ai_validator.rule=run_over_budget

      - record: service:gen_ai_validator_runs:increase15m
        expr: sum without (metric, verdict) (sum_over_time(service:gen_ai_validator:delta{metric="runs"}[15m]))
      - record: service_rule:gen_ai_validator_faulty_runs:increase15m
        expr: sum without (metric) (sum_over_time(service:gen_ai_validator:delta{metric="faulty_runs"}[15m]))

      - alert: GenAIViolationRate
        # A fault can be counted a run_timeout after its run, so it is compared with the
        # busiest 15 minutes that the run can be from. It can also precede its run.
        expr: |
          clamp_max(
            service_rule:gen_ai_validator_faulty_runs:increase15m
              / ignoring (rule) group_left max_over_time(service:gen_ai_validator_runs:increase15m[90m]),
            1
          ) > 0.05
          and ignoring (rule) (
            max_over_time(service:gen_ai_validator_runs:increase15m[90m]) >= 20
            or service_rule:gen_ai_validator_faulty_runs:increase15m >= 20
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.service }} violate {{ $labels.rule }}"
          description: The finding event holds the fix. The Collector logs "Example of {{ $labels.rule }}" with a trace id, also for findings at run_timeout, which are on no span.
          runbook: docs/runbook.md#genaiviolationrate
          search: '{ resource.service.name = {{ printf "%q" $labels.service }} } && { event.gen_ai_validator.rule = "{{ $labels.rule }}" }'
          jaeger_tags: gen_ai_validator.rule={{ $labels.rule }}

      - record: service:gen_ai_validator_tool_calls_requested:increase30m
        expr: sum without (metric) (sum_over_time(service:gen_ai_validator:delta{metric="tool_calls_requested"}[30m]))
      - record: service:gen_ai_validator_tool_calls_executed:increase30m
        # The `or` covers a service that has never reported a tool span.
        expr: |
          sum without (metric) (sum_over_time(service:gen_ai_validator:delta{metric="tool_calls_executed"}[30m]))
          or 0 * service:gen_ai_validator_tool_calls_requested:increase30m

      - alert: GenAIToolCallRatio
        # A long tool is executed in a later window than it is requested in, so a gap
        # needs more proof. Too few: calls have timed out, or more are unanswered than
        # were made within a run_timeout. Too many: no earlier requests explain them.
        expr: |
          abs(
            service:gen_ai_validator_tool_calls_executed:increase30m
              / (service:gen_ai_validator_tool_calls_requested:increase30m >= 50)
            - 1
          ) > 0.1
          and (
            sum without (metric, rule, level) (sum_over_time(service:gen_ai_validator:delta{metric="findings", rule="tool_span_missing"}[30m])) >= 5
            or
            sum without (metric) (sum_over_time(service:gen_ai_validator:delta{metric="tool_calls_requested"}[12h] offset 1h))
              > 1.1 * (
                sum without (metric) (sum_over_time(service:gen_ai_validator:delta{metric="tool_calls_executed"}[13h]))
                or 0 * service:gen_ai_validator_tool_calls_requested:increase30m
              )
            or
            service:gen_ai_validator_tool_calls_executed:increase30m
              > 1.1 * max_over_time(service:gen_ai_validator_tool_calls_requested:increase30m[90m])
            and sum without (metric) (sum_over_time(service:gen_ai_validator:delta{metric="tool_calls_executed"}[12h]))
              > sum without (metric) (sum_over_time(service:gen_ai_validator:delta{metric="tool_calls_requested"}[13h]))
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Executed and requested tool calls of {{ $labels.service }} differ by {{ $value | humanizePercentage }}"
          description: Fewer executions mean that tool spans are lost or never made, and the Collector logs "Example of tool_span_missing" with a trace id. More mean that tools are recorded twice or model spans are lost, and the search finds traces with tools to compare.
          runbook: docs/runbook.md#genaitoolcallratio
          search: '{ resource.service.name = {{ printf "%q" $labels.service }} && span.gen_ai_validator.run.tool_calls > 0 }'
          jaeger_tags: gen_ai.operation.name=execute_tool

      - alert: GenAITokensUnverified
        # `for` outlasts the window, so that one restart without storage doesn't fire it.
        expr: |
          (sum without (metric, model, type) (sum_over_time(service:gen_ai_validator:delta{metric="tokens_unverified"}[30m])) >= 1000)
            / (
              sum without (metric, model, type) (sum_over_time(service:gen_ai_validator:delta{metric="tokens_unverified"}[30m]))
              + sum without (metric, model, type) (sum_over_time(service:gen_ai_validator:delta{metric="tokens_counted"}[30m]))
            )
          > 0.05
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: "Up to {{ $value | humanizePercentage }} of the tokens of {{ $labels.service }} are missing from its total"
          description: Its runs outlive their trace state. Raise run_timeout above their longest pause, set storage, or raise memory_limit_mib if trace state is evicted.
          runbook: docs/runbook.md#genaitokensunverified
          search: '{ resource.service.name = {{ printf "%q" $labels.service }} && span.gen_ai_validator.usage.role = "unverified" }'
          jaeger_tags: gen_ai_validator.usage.role=unverified

      - alert: GenAIUnpricedTokens
        # The metric exists only with prices.
        expr: sum without (metric) (sum_over_time(service:gen_ai_validator:delta{metric="tokens_unpriced"}[1h])) >= 1000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Tokens of {{ $labels.service }} have no price for the model "{{ $labels.model }}"'
          description: Costs exclude them. Add the model to prices::models, or update the price file. An empty model means that the spans name none.
          runbook: docs/runbook.md#genaiunpricedtokens
          search: '{ resource.service.name = {{ printf "%q" $labels.service }} && span.gen_ai_validator.usage.unpriced_tokens > 0 }'
          jaeger_tags: gen_ai_validator.usage.model={{ printf "%q" $labels.model }}

      - alert: GenAIIncompleteRunsRising
        # Some services always have incomplete runs, so the share must also be
        # more than twice that of the day before the last hour. `for` outlasts the
        # window, so that one restart without storage doesn't fire it.
        expr: |
          sum without (metric, verdict) (sum_over_time(service:gen_ai_validator:delta{metric="runs", verdict="incomplete"}[30m]))
            / (sum without (metric, verdict) (sum_over_time(service:gen_ai_validator:delta{metric="runs"}[30m])) >= 20)
          > 0.1
          unless
          sum without (metric, verdict) (sum_over_time(service:gen_ai_validator:delta{metric="runs", verdict="incomplete"}[30m]))
            / sum without (metric, verdict) (sum_over_time(service:gen_ai_validator:delta{metric="runs"}[30m]))
          <= 2 * sum without (metric, verdict) (sum_over_time(service:gen_ai_validator:delta{metric="runs", verdict="incomplete"}[1d] offset 1h))
            / sum without (metric, verdict) (sum_over_time(service:gen_ai_validator:delta{metric="runs"}[1d] offset 1h))
        for: 35m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.service }} are incomplete"
          description: Spans are lost, sampled or sent to another Collector before they reach this one, or runs outlive their trace state. A run whose parent span never arrived has the verdict pending, and the Collector logs "Example of missing_parent" with a trace id.
          runbook: docs/runbook.md#genaiincompleterunsrising
          search: '{ resource.service.name = {{ printf "%q" $labels.service }} && span.gen_ai_validator.verdict = "incomplete" }'
          jaeger_tags: gen_ai_validator.verdict=incomplete

  - name: gen_ai_validator.collector
    rules:
      - alert: GenAIValidatorEarlyReleases
        expr: |
          sum by (job, instance, processor) (increase(otelcol_processor_gen_ai_validator_releases{cause="memory"}[10m]))
            / sum by (job, instance, processor) (increase(otelcol_processor_gen_ai_validator_releases[10m]))
          > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} releases {{ $value | humanizePercentage }} of traces early, for lack of memory"
          description: No span is lost, but findings are. Raise memory_limit_mib or add replicas.
          runbook: docs/runbook.md#genaivalidatorearlyreleases

      - alert: GenAIValidatorOutlinesDropped
        expr: sum by (job, instance) (increase(otelcol_processor_gen_ai_validator_outlines_dropped[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} evicts traces that are still open, for lack of memory"
          description: No span is lost, but their runs are incomplete and their tokens may be unverified. The log line "Evicting open traces" names the service. Have it send its root spans here, or raise memory_limit_mib.
          runbook: docs/runbook.md#genaivalidatoroutlinesdropped

      - alert: GenAIValidatorRecordsStalled
        expr: sum by (job, instance) (otelcol_processor_gen_ai_validator_stalled_records) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} run and finding records that its logs pipeline does not accept"
          description: They are kept until the memory is full. The usual causes are an outage, a wrong credential and a wrong URL. The Collector's log has the error.
          runbook: docs/runbook.md#genaivalidatorrecordsstalled

      - alert: GenAIValidatorRecordsDropped
        expr: sum by (job, instance, reason) (increase(otelcol_processor_gen_ai_validator_records_dropped{reason!="unsupported"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops run and finding records, for the reason {{ $labels.reason }}"
          description: No span is lost, but sums over the records are too low. For rejected and memory, find the error of the logs pipeline in the Collector's log.
          runbook: docs/runbook.md#genaivalidatorrecordsdropped

      - alert: GenAIValidatorSpansUnjudged
        expr: sum by (job, instance, reason) (increase(otelcol_processor_gen_ai_validator_spans_unjudged[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} forwards spans without evaluation, for the reason {{ $labels.reason }}"
          description: No span is lost, but their tokens are not counted. For memory, look for tenants whose spans can't be exported. For no_trace_id, fix the sender. For panic, report the stack in the Collector's log.
          runbook: docs/runbook.md#genaivalidatorspansunjudged

      - alert: GenAIValidatorRefusingSpans
        # The receiver's count includes the refusals of memory_limiter and of the balancer.
        expr: sum by (job, instance) (rate(otelcol_receiver_refused_spans[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses {{ $value | humanize }} spans a second"
          description: Senders drop spans once their retries are exhausted. If otelcol_processor_gen_ai_validator_spans_refused rises, its reason label gives the cause. If not, look at memory_limiter.
          runbook: docs/runbook.md#genaivalidatorrefusingspans

      - alert: GenAIValidatorBackendStalled
        # An exporter that retries by itself reports no failure, so look for a queue that
        # doesn't move. One that returns its errors has only failures, which the validator retries.
        # Retries of an isolated span on an idle Collector are not a stall.
        expr: |
          (
            sum by (job, instance, exporter) (min_over_time(otelcol_exporter_queue_size{data_type="traces"}[5m])) > 0
            or sum by (job, instance, exporter) (increase(otelcol_exporter_send_failed_spans[5m])) > 0
              and on (job, instance) min_over_time(otelcol_processor_gen_ai_validator_stalled_tenants[5m]) > 0
          )
          unless sum by (job, instance, exporter) (increase(otelcol_exporter_sent_spans[5m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.exporter }} on {{ $labels.instance }} has spans to send, and has sent none for five minutes"
          description: Spans are kept until the queue and the validator are full, and then refused. The Collector's log has the backend's error.
          runbook: docs/runbook.md#genaivalidatorbackendstalled

      # These counts appear with their first failure, which increase() can't see. It
      # also extrapolates, and the two are compared with each other.
      - record: instance:gen_ai_validator_history_unknown:10m
        expr: otelcol_process_uptime > 10 * 60 unless otelcol_process_uptime offset 10m
      - record: exporter:otelcol_exporter_send_failed_spans:increase10m
        expr: |
          sum by (job, instance, exporter) (
            (otelcol_exporter_send_failed_spans - otelcol_exporter_send_failed_spans offset 10m >= 0)
            unless resets(otelcol_exporter_send_failed_spans[10m]) > 0
            or otelcol_exporter_send_failed_spans unless on (job, instance) instance:gen_ai_validator_history_unknown:10m
          )
      - record: exporter:otelcol_exporter_enqueue_failed_spans:increase10m
        expr: |
          sum by (job, instance, exporter) (
            (otelcol_exporter_enqueue_failed_spans - otelcol_exporter_enqueue_failed_spans offset 10m >= 0)
            unless resets(otelcol_exporter_enqueue_failed_spans[10m]) > 0
            or otelcol_exporter_enqueue_failed_spans unless on (job, instance) instance:gen_ai_validator_history_unknown:10m
          )

      # tail_sampling only logs the next component's errors, unless that is a validator
      # which retries them. Such a validator is recognized by its name.
      - record: instance:gen_ai_validator_sampler_without_retries:count
        expr: |
          count by (job, instance) (otelcol_processor_tail_sampling_new_trace_id_received)
          unless on (job, instance) otelcol_processor_gen_ai_validator_held_spans{processor=~"gen_ai_validator/queue.*"}

      - alert: GenAIValidatorDownstreamFailures
        # An export that fails is not a loss if the validator gets the error: it splits or
        # retries the batch, and counts what is lost itself. It gets the error from an
        # exporter without a queue, and with wait_for_result, where each failed export
        # is a failed enqueue too: within 10%, since a scrape can fall between the two counts.
        # Further failed enqueues are timeouts, unless the queue was full, which a waiting one
        # rarely is. A sampler in between does not propagate the error.
        expr: |
          sum by (job, instance) (
            otelcol_processor_gen_ai_validator_spans_failed
            unless otelcol_processor_gen_ai_validator_spans_failed offset 10m
            unless on (job, instance) instance:gen_ai_validator_history_unknown:10m
            or increase(otelcol_processor_gen_ai_validator_spans_failed[10m])
          ) > 0
          or sum by (job, instance) (
            exporter:otelcol_exporter_send_failed_spans:increase10m{exporter!~"load_balancing.*"} > 0
            and on (job, instance, exporter) otelcol_exporter_queue_capacity
            unless abs(exporter:otelcol_exporter_enqueue_failed_spans:increase10m / exporter:otelcol_exporter_send_failed_spans:increase10m - 1) < 0.1
            unless (
              exporter:otelcol_exporter_enqueue_failed_spans:increase10m > exporter:otelcol_exporter_send_failed_spans:increase10m
              and on (job, instance, exporter)
                max_over_time(otelcol_exporter_queue_size{data_type="traces"}[10m]) < 0.9 * otelcol_exporter_queue_capacity
            )
          )
          or sum by (job, instance) (exporter:otelcol_exporter_send_failed_spans:increase10m) > 0
            and on (job, instance) instance:gen_ai_validator_sampler_without_retries:count
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} lost spans that the backend did not accept"
          description: The usual causes are a wrong credential and a request over the backend's size limit. The Collector's log has the error.
          runbook: docs/runbook.md#genaivalidatordownstreamfailures

      - alert: GenAIValidatorEnqueueFailures
        # With wait_for_result, the count includes failed exports.
        expr: |
          exporter:otelcol_exporter_enqueue_failed_spans:increase10m > 0
          unless exporter:otelcol_exporter_enqueue_failed_spans:increase10m
            <= 1.1 * exporter:otelcol_exporter_send_failed_spans:increase10m
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.exporter }} on {{ $labels.instance }} has refused spans"
          description: The queue or its disk is full. The validator retries the spans, also to any other exporter. Behind tail_sampling or batch they are lost.
          runbook: docs/runbook.md#genaivalidatorenqueuefailures

      - alert: GenAIValidatorSampledSpansLost
        # The sampler only logs an error, so here a failed enqueue is a loss.
        expr: |
          exporter:otelcol_exporter_enqueue_failed_spans:increase10m > 0
          and on (job, instance) instance:gen_ai_validator_sampler_without_retries:count
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.exporter }} on {{ $labels.instance }} has refused spans, and tail_sampling doesn't retry"
          description: Set block_on_overflow in the exporter's sending_queue, and check the space on its disk. The Collector's log has the error.
          runbook: docs/runbook.md#genaivalidatorsampledspanslost

      - alert: GenAIValidatorSharedIndexFailing
        expr: sum by (job, instance) (rate(otelcol_processor_gen_ai_validator_correlation_errors[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't use the state that replicas share"
          description: No span is lost, but runs are incomplete and some tokens are unverified. Check Redis.
          runbook: docs/runbook.md#genaivalidatorsharedindexfailing
