# Run with: promtool test rules alerts_test.yaml
# Each test has series that must fire and series that must not.
rule_files: [alerts.yaml]

tests:
  - name: deltas add up to what was counted
    interval: 1m
    input_series:
      - {series: 'otelcol_process_uptime{instance="known"}', values: 9000+60x60}
      - {series: 'otelcol_processor_gen_ai_validator_cost{service="one-run", instance="known"}', values: _x30 2.75x30}
      - {series: 'otelcol_processor_gen_ai_validator_cost{service="replicated", instance="known"}', values: 500+1x60}
      - {series: 'otelcol_process_uptime{instance="added", pod="b"}', values: _x20 10+60x20 stale}
      - {series: 'otelcol_processor_gen_ai_validator_cost{service="replicated", instance="added", pod="b"}', values: _x20 5+1x20 stale}
      - {series: 'otelcol_process_uptime{instance="discovered"}', values: _x30 9000+60x30}
      - {series: 'otelcol_processor_gen_ai_validator_cost{service="discovered", instance="discovered"}', values: _x30 1000000+1x30}
      # It restarts between two scrapes. The counters return with less, with more, and later with the same.
      - {series: 'otelcol_process_uptime{instance="restarted"}', values: 10+60x29 10+60x30}
      - {series: 'otelcol_processor_gen_ai_validator_cost{service="less", instance="restarted"}', values: 8x29 3x30}
      - {series: 'otelcol_processor_gen_ai_validator_cost{service="more", instance="restarted"}', values: 8x29 9x30}
      - {series: 'otelcol_processor_gen_ai_validator_cost{service="later", instance="restarted"}', values: 8x29 stale _x9 8x20}
      # Scrapes fail for 20 minutes. One Collector keeps running, and the other restarts.
      - {series: 'otelcol_process_uptime{instance="unreachable"}', values: 10+60x19 stale _x19 2410+60x20}
      - {series: 'otelcol_processor_gen_ai_validator_cost{service="unreachable", instance="unreachable"}', values: 8x19 stale _x19 20x20}
      - {series: 'otelcol_process_uptime{instance="restarted-unseen"}', values: 10+60x4 stale _x19 900+60x35}
      - {series: 'otelcol_processor_gen_ai_validator_cost{service="restarted-unseen", instance="restarted-unseen"}', values: 8x4 stale _x19 20x35}
      - {series: 'otelcol_processor_gen_ai_validator_cost{service="dimensions", team="a", metric="m", instance="known"}', values: _x30 1x30}
      - {series: 'otelcol_processor_gen_ai_validator_cost{service="dimensions", team="b", metric="m", instance="known"}', values: _x30 2x30}
    promql_expr_test:
      - expr: sum_over_time(service:gen_ai_validator:delta{metric="cost"}[2h])
        eval_time: 1h
        exp_samples:
          - {labels: '{metric="cost", service="one-run"}', value: 2.75}
          - {labels: '{metric="cost", service="replicated"}', value: 85}
          - {labels: '{metric="cost", service="discovered"}', value: 30}
          - {labels: '{metric="cost", service="less"}', value: 11}
          - {labels: '{metric="cost", service="more"}', value: 17}
          - {labels: '{metric="cost", service="later"}', value: 16}
          - {labels: '{metric="cost", service="unreachable"}', value: 20}
          - {labels: '{metric="cost", service="restarted-unseen"}', value: 28}
          - {labels: '{metric="cost", service="dimensions", team="a", exported_metric="m"}', value: 1}
          - {labels: '{metric="cost", service="dimensions", team="b", exported_metric="m"}', value: 2}

  - name: alerts keep the dimensions, and sum over replicas
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="shop", squad="red", instance="a", pod="a", verdict="incomplete"}', values: 0+1x100}
      - {series: 'otelcol_processor_gen_ai_validator_faulty_runs{service="shop", squad="red", instance="a", pod="a", rule="orphaned_tool"}', values: 0+1x100}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="shop", squad="red", instance="b", pod="b", verdict="incomplete"}', values: 0+1x100}
      - {series: 'otelcol_processor_gen_ai_validator_faulty_runs{service="shop", squad="red", instance="b", pod="b", rule="orphaned_tool"}', values: 0+1x100}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_requested{service="shop", squad="red", instance="a", pod="a"}', values: 0+10x100}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_executed{service="shop", squad="red", instance="a", pod="a"}', values: 0+20x100}
      - {series: 'otelcol_processor_gen_ai_validator_tokens_counted{service="shop", squad="red", instance="a", pod="a", model="new", type="input"}', values: 0+100x100}
      - {series: 'otelcol_processor_gen_ai_validator_tokens_unverified{service="shop", squad="red", instance="a", pod="a", model="new", type="input"}', values: 0+100x100}
      - {series: 'otelcol_processor_gen_ai_validator_tokens_unpriced{service="shop", squad="red", instance="a", pod="a", model="new"}', values: 0+100x100}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="shop", squad="blue", instance="a", pod="a", verdict="clean"}', values: 0+1000x100}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 55m
        exp_samples:
          - {labels: 'ALERTS{alertname="GenAIViolationRate", alertstate="firing", severity="warning", service="shop", squad="red", rule="orphaned_tool"}', value: 1}
          - {labels: 'ALERTS{alertname="GenAIToolCallRatio", alertstate="firing", severity="warning", service="shop", squad="red"}', value: 1}
          - {labels: 'ALERTS{alertname="GenAITokensUnverified", alertstate="firing", severity="warning", service="shop", squad="red"}', value: 1}
          - {labels: 'ALERTS{alertname="GenAIUnpricedTokens", alertstate="firing", severity="warning", service="shop", squad="red", model="new"}', value: 1}
          - {labels: 'ALERTS{alertname="GenAIIncompleteRunsRising", alertstate="firing", severity="warning", service="shop", squad="red"}', value: 1}

  - name: a single runaway
    interval: 1m
    input_series:
      - {series: 'otelcol_process_uptime{instance="a"}', values: 9000+60x60}
      # The first finding of a service creates its series.
      - {series: 'otelcol_processor_gen_ai_validator_findings{service="shop", squad="red", instance="a", rule="tool_call_loop", level="warning"}', values: _x20 1x40}
      - {series: 'otelcol_processor_gen_ai_validator_findings{service="shop", squad="red", instance="a", rule="run_over_budget", level="violation"}', values: 7x19 8x40}
      - {series: 'otelcol_processor_gen_ai_validator_findings{service="earlier", instance="a", rule="tool_call_loop", level="warning"}', values: 5x60}
      - {series: 'otelcol_processor_gen_ai_validator_findings{service="noted", instance="a", rule="tool_call_loop", level="info"}', values: 0+1x60}
      - {series: 'otelcol_processor_gen_ai_validator_findings{service="other-rule", instance="a", rule="usage_missing", level="warning"}', values: 0+1x60}
      - {series: 'otelcol_processor_gen_ai_validator_exempt_findings{service="exempt", instance="a", rule="tool_call_loop", level="warning"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: GenAIToolCallLoop, eval_time: 19m}
      - alertname: GenAIToolCallLoop
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, service: shop, squad: red}
            exp_annotations:
              summary: An agent of shop repeats a tool call without progress
              description: The run may still be spending tokens. The Collector logs "Example of tool_call_loop" with a trace id.
              runbook: docs/runbook.md#genaitoolcallloop
              search: '{ resource.service.name = "shop" } && { event.gen_ai_validator.rule = "tool_call_loop" }'
              jaeger_tags: gen_ai_validator.rule=tool_call_loop
      - {alertname: GenAIToolCallLoop, eval_time: 36m}
      - {alertname: GenAIRunOverBudget, eval_time: 19m}
      - alertname: GenAIRunOverBudget
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, service: shop, squad: red}
            exp_annotations:
              summary: A run of shop is over its budget
              description: The run may still be spending tokens. The Collector logs "Example of run_over_budget" with a trace id.
              runbook: docs/runbook.md#genairunoverbudget
              search: '{ resource.service.name = "shop" } && { event.gen_ai_validator.rule = "run_over_budget" }'
              jaeger_tags: gen_ai_validator.rule=run_over_budget
      - {alertname: GenAIRunOverBudget, eval_time: 36m}

  - name: violation rate
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="bad", verdict="clean"}', values: 0+10x60}
      - {series: 'otelcol_processor_gen_ai_validator_faulty_runs{service="bad", rule="tool_outlives_agent"}', values: 0+1x60}
      - {series: 'otelcol_processor_gen_ai_validator_faulty_runs{service="bad", rule="orphaned_tool"}', values: 1x60}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="good", verdict="clean"}', values: 0+100x60}
      - {series: 'otelcol_processor_gen_ai_validator_faulty_runs{service="good", rule="orphaned_tool"}', values: 0+1x60}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="too-few", verdict="clean"}', values: 0+1x60}
      - {series: 'otelcol_processor_gen_ai_validator_faulty_runs{service="too-few", rule="orphaned_tool"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: GenAIViolationRate, eval_time: 5m}
      - alertname: GenAIViolationRate
        eval_time: 1h
        exp_alerts:
          - exp_labels: {service: bad, rule: tool_outlives_agent, severity: warning}
            exp_annotations:
              summary: 10% of the runs of bad violate tool_outlives_agent
              description: The finding event holds the fix. The Collector logs "Example of tool_outlives_agent" with a trace id, also for findings at run_timeout, which are on no span.
              runbook: docs/runbook.md#genaiviolationrate
              search: '{ resource.service.name = "bad" } && { event.gen_ai_validator.rule = "tool_outlives_agent" }'
              jaeger_tags: gen_ai_validator.rule=tool_outlives_agent

  - name: violations in series that appear with a value
    interval: 1m
    input_series:
      - {series: 'otelcol_process_uptime{instance="known"}', values: 9000+60x60}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="burst", verdict="clean", instance="known"}', values: _x30 90x30}
      - {series: 'otelcol_processor_gen_ai_validator_faulty_runs{service="burst", rule="orphaned_tool", instance="known"}', values: _x31 45x29}
      - {series: 'otelcol_process_uptime{instance="started"}', values: _x30 10+60x30}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="first-burst", verdict="clean", instance="started"}', values: _x30 90x30}
      - {series: 'otelcol_processor_gen_ai_validator_faulty_runs{service="first-burst", rule="orphaned_tool", instance="started"}', values: _x30 90x30}
      - {series: 'otelcol_process_uptime{instance="discovered"}', values: _x30 9000+60x30}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="fixed-long-ago", verdict="clean", instance="discovered"}', values: _x30 900+10x30}
      - {series: 'otelcol_processor_gen_ai_validator_faulty_runs{service="fixed-long-ago", rule="orphaned_tool", instance="discovered"}', values: _x30 800x30}
    alert_rule_test:
      - alertname: GenAIViolationRate
        eval_time: 43m
        exp_alerts:
          - exp_labels: {service: burst, rule: orphaned_tool, severity: warning}
            exp_annotations:
              summary: 50% of the runs of burst violate orphaned_tool
              description: The finding event holds the fix. The Collector logs "Example of orphaned_tool" with a trace id, also for findings at run_timeout, which are on no span.
              runbook: docs/runbook.md#genaiviolationrate
              search: '{ resource.service.name = "burst" } && { event.gen_ai_validator.rule = "orphaned_tool" }'
              jaeger_tags: gen_ai_validator.rule=orphaned_tool
          - exp_labels: {service: first-burst, rule: orphaned_tool, severity: warning}
            exp_annotations:
              summary: 100% of the runs of first-burst violate orphaned_tool
              description: The finding event holds the fix. The Collector logs "Example of orphaned_tool" with a trace id, also for findings at run_timeout, which are on no span.
              runbook: docs/runbook.md#genaiviolationrate
              search: '{ resource.service.name = "first-burst" } && { event.gen_ai_validator.rule = "orphaned_tool" }'
              jaeger_tags: gen_ai_validator.rule=orphaned_tool
      - {alertname: GenAIViolationRate, eval_time: 50m}

  - name: violations long before or after their runs
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="late", verdict="clean"}', values: 0x4 100x90}
      - {series: 'otelcol_processor_gen_ai_validator_faulty_runs{service="late", rule="orphaned_tool"}', values: _x66 30x30}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="late-but-rare", verdict="clean"}', values: 0x4 1000+2x90}
      - {series: 'otelcol_processor_gen_ai_validator_faulty_runs{service="late-but-rare", rule="orphaned_tool"}', values: _x66 25x30}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="early", verdict="clean"}', values: 0x95}
      - {series: 'otelcol_processor_gen_ai_validator_faulty_runs{service="early", rule="orphaned_tool"}', values: _x66 30x30}
    alert_rule_test:
      - {alertname: GenAIViolationRate, eval_time: 1h}
      - alertname: GenAIViolationRate
        eval_time: 78m
        exp_alerts:
          - exp_labels: {service: late, rule: orphaned_tool, severity: warning}
            exp_annotations:
              summary: 30% of the runs of late violate orphaned_tool
              description: The finding event holds the fix. The Collector logs "Example of orphaned_tool" with a trace id, also for findings at run_timeout, which are on no span.
              runbook: docs/runbook.md#genaiviolationrate
              search: '{ resource.service.name = "late" } && { event.gen_ai_validator.rule = "orphaned_tool" }'
              jaeger_tags: gen_ai_validator.rule=orphaned_tool
          - exp_labels: {service: early, rule: orphaned_tool, severity: warning}
            exp_annotations:
              summary: 100% of the runs of early violate orphaned_tool
              description: The finding event holds the fix. The Collector logs "Example of orphaned_tool" with a trace id, also for findings at run_timeout, which are on no span.
              runbook: docs/runbook.md#genaiviolationrate
              search: '{ resource.service.name = "early" } && { event.gen_ai_validator.rule = "orphaned_tool" }'
              jaeger_tags: gen_ai_validator.rule=orphaned_tool

  - name: tool call ratio
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_requested{service="fewer"}', values: 0+10x100}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_executed{service="fewer"}', values: 0+8x100}
      - {series: 'otelcol_processor_gen_ai_validator_findings{service="fewer", rule="tool_span_missing"}', values: _x61 2+2x40}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_requested{service="more"}', values: 0+10x100}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_executed{service="more"}', values: 0+15x100}
      # It gives no ids, so there is no finding.
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_requested{service="none"}', values: 0+10x100}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_requested{service="good"}', values: 0+100x100}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_executed{service="good"}', values: 0+97x100}
      - {series: 'otelcol_processor_gen_ai_validator_findings{service="good", rule="tool_span_missing"}', values: _x61 3+3x40}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_requested{service="too-few"}', values: 0+1x100}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_executed{service="no-requests"}', values: 0+10x100}
    alert_rule_test:
      - alertname: GenAIToolCallRatio
        eval_time: 100m
        exp_alerts:
          - exp_labels: {service: fewer, severity: warning}
            exp_annotations:
              summary: Executed and requested tool calls of fewer differ by 20%
              description: &ratio Fewer executions mean that tool spans are lost or never made, and the Collector logs "Example of tool_span_missing" with a trace id. More mean that tools are recorded twice or model spans are lost, and the search finds traces with tools to compare.
              runbook: docs/runbook.md#genaitoolcallratio
              search: '{ resource.service.name = "fewer" && span.gen_ai_validator.run.tool_calls > 0 }'
              jaeger_tags: gen_ai.operation.name=execute_tool
          - exp_labels: {service: more, severity: warning}
            exp_annotations:
              summary: Executed and requested tool calls of more differ by 50%
              description: *ratio
              runbook: docs/runbook.md#genaitoolcallratio
              search: '{ resource.service.name = "more" && span.gen_ai_validator.run.tool_calls > 0 }'
              jaeger_tags: gen_ai.operation.name=execute_tool
          - exp_labels: {service: none, severity: warning}
            exp_annotations:
              summary: Executed and requested tool calls of none differ by 100%
              description: *ratio
              runbook: docs/runbook.md#genaitoolcallratio
              search: '{ resource.service.name = "none" && span.gen_ai_validator.run.tool_calls > 0 }'
              jaeger_tags: gen_ai.operation.name=execute_tool

  - name: tools that take 50 minutes
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_requested{service="starting"}', values: 0+10x240}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_executed{service="starting"}', values: 0x50 10+10x189}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_requested{service="rising"}', values: 0+10x120 1250+50x119}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_executed{service="rising"}', values: 0x50 10+10x119 1250+50x69}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_requested{service="falling"}', values: 0+50x120 6010+10x119}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_executed{service="falling"}', values: 0x50 50+50x119 6010+10x69}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_requested{service="approved-at-once"}', values: 0+10x50 500+2x189}
      - {series: 'otelcol_processor_gen_ai_validator_tool_calls_executed{service="approved-at-once"}', values: 0x50 500+2x189}
    alert_rule_test:
      - {alertname: GenAIToolCallRatio, eval_time: 45m}
      - {alertname: GenAIToolCallRatio, eval_time: 70m}
      - {alertname: GenAIToolCallRatio, eval_time: 80m}
      - {alertname: GenAIToolCallRatio, eval_time: 150m}
      - {alertname: GenAIToolCallRatio, eval_time: 170m}
      - {alertname: GenAIToolCallRatio, eval_time: 190m}

  - name: unverified tokens
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_gen_ai_validator_tokens_counted{service="pausing"}', values: 0+900x60}
      - {series: 'otelcol_processor_gen_ai_validator_tokens_unverified{service="pausing"}', values: 0+100x60}
      - {series: 'otelcol_processor_gen_ai_validator_tokens_counted{service="one-restart"}', values: 0+900x60}
      - {series: 'otelcol_processor_gen_ai_validator_tokens_unverified{service="one-restart"}', values: 0x10 50000x49}
      - {series: 'otelcol_processor_gen_ai_validator_tokens_counted{service="rare"}', values: 0+9000x60}
      - {series: 'otelcol_processor_gen_ai_validator_tokens_unverified{service="rare"}', values: 0+100x60}
      - {series: 'otelcol_processor_gen_ai_validator_tokens_counted{service="too-few"}', values: 0+10x60}
      - {series: 'otelcol_processor_gen_ai_validator_tokens_unverified{service="too-few"}', values: 0+10x60}
    alert_rule_test:
      - {alertname: GenAITokensUnverified, eval_time: 40m}
      - alertname: GenAITokensUnverified
        eval_time: 1h
        exp_alerts:
          - exp_labels: {service: pausing, severity: warning}
            exp_annotations:
              summary: Up to 10% of the tokens of pausing are missing from its total
              description: Its runs outlive their trace state. Raise run_timeout above their longest pause, set storage, or raise memory_limit_mib if trace state is evicted.
              runbook: docs/runbook.md#genaitokensunverified
              search: '{ resource.service.name = "pausing" && span.gen_ai_validator.usage.role = "unverified" }'
              jaeger_tags: gen_ai_validator.usage.role=unverified

  - name: incomplete runs
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="rising", verdict="incomplete"}', values: 0+1x120 145+25x60}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="rising", verdict="clean"}', values: 0+75x180}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="first", verdict="incomplete"}', values: _x125 0+5x60}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="first", verdict="clean"}', values: 0+5x180}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="steady", verdict="incomplete"}', values: 0+25x180}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="steady", verdict="clean"}', values: 0+75x180}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="still-low", verdict="incomplete"}', values: 0x120 5+5x60}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="still-low", verdict="clean"}', values: 0+95x180}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="one-restart", verdict="incomplete"}', values: 0x155 500x24}
      - {series: 'otelcol_processor_gen_ai_validator_runs{service="one-restart", verdict="clean"}', values: 0+10x180}
    alert_rule_test:
      - {alertname: GenAIIncompleteRunsRising, eval_time: 2h}
      - alertname: GenAIIncompleteRunsRising
        eval_time: 3h
        exp_alerts:
          - exp_labels: {service: rising, severity: warning}
            exp_annotations:
              summary: 25% of the runs of rising are incomplete
              description: &incomplete Spans are lost, sampled or sent to another Collector before they reach this one, or runs outlive their trace state. A run whose parent span never arrived has the verdict pending, and the Collector logs "Example of missing_parent" with a trace id.
              runbook: docs/runbook.md#genaiincompleterunsrising
              search: '{ resource.service.name = "rising" && span.gen_ai_validator.verdict = "incomplete" }'
              jaeger_tags: gen_ai_validator.verdict=incomplete
          - exp_labels: {service: first, severity: warning}
            exp_annotations:
              summary: 50% of the runs of first are incomplete
              description: *incomplete
              runbook: docs/runbook.md#genaiincompleterunsrising
              search: '{ resource.service.name = "first" && span.gen_ai_validator.verdict = "incomplete" }'
              jaeger_tags: gen_ai_validator.verdict=incomplete

  - name: early releases
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_gen_ai_validator_releases{instance="full", cause="memory"}', values: 0+5x30}
      - {series: 'otelcol_processor_gen_ai_validator_releases{instance="full", cause="complete"}', values: 0+95x30}
      - {series: 'otelcol_processor_gen_ai_validator_releases{instance="full", processor="gen_ai_validator/second", cause="complete"}', values: 0+1000x30}
      - {series: 'otelcol_processor_gen_ai_validator_releases{instance="long-runs", cause="memory"}', values: 0x30}
      - {series: 'otelcol_processor_gen_ai_validator_releases{instance="long-runs", cause="max_trace_age"}', values: 0+50x30}
    alert_rule_test:
      - alertname: GenAIValidatorEarlyReleases
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: full, severity: warning}
            exp_annotations:
              summary: full releases 5% of traces early, for lack of memory
              description: No span is lost, but findings are. Raise memory_limit_mib or add replicas.
              runbook: docs/runbook.md#genaivalidatorearlyreleases

  - name: evicted trace state
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_gen_ai_validator_outlines_dropped{instance="full"}', values: 0x15 3x20}
      - {series: 'otelcol_processor_gen_ai_validator_outlines_dropped{instance="roomy"}', values: 0x36}
    alert_rule_test:
      - {alertname: GenAIValidatorOutlinesDropped, eval_time: 10m}
      - {alertname: GenAIValidatorOutlinesDropped, eval_time: 30m}
      - alertname: GenAIValidatorOutlinesDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: full, severity: warning}
            exp_annotations:
              summary: full evicts traces that are still open, for lack of memory
              description: No span is lost, but their runs are incomplete and their tokens may be unverified. The log line "Evicting open traces" names the service. Have it send its root spans here, or raise memory_limit_mib.
              runbook: docs/runbook.md#genaivalidatoroutlinesdropped

  - name: stalled records
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_gen_ai_validator_stalled_records{instance="wrong-url"}', values: 0x4 7x15 0x10}
      - {series: 'otelcol_processor_gen_ai_validator_stalled_records{instance="short-outage"}', values: 0x9 7x7 0x13}
    alert_rule_test:
      - {alertname: GenAIValidatorRecordsStalled, eval_time: 10m}
      - {alertname: GenAIValidatorRecordsStalled, eval_time: 25m}
      - alertname: GenAIValidatorRecordsStalled
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: wrong-url, severity: warning}
            exp_annotations:
              summary: wrong-url has 7 run and finding records that its logs pipeline does not accept
              description: They are kept until the memory is full. The usual causes are an outage, a wrong credential and a wrong URL. The Collector's log has the error.
              runbook: docs/runbook.md#genaivalidatorrecordsstalled

  - name: dropped records
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_gen_ai_validator_records_dropped{instance="traces-only", reason="rejected"}', values: 0x15 3x20}
      - {series: 'otelcol_processor_gen_ai_validator_records_dropped{instance="traces-only", reason="memory"}', values: 0x36}
      - {series: 'otelcol_processor_gen_ai_validator_records_dropped{instance="traces-only", reason="unsupported"}', values: 0+5x36}
    alert_rule_test:
      - {alertname: GenAIValidatorRecordsDropped, eval_time: 10m}
      - {alertname: GenAIValidatorRecordsDropped, eval_time: 30m}
      - alertname: GenAIValidatorRecordsDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: traces-only, reason: rejected, severity: warning}
            exp_annotations:
              summary: traces-only drops run and finding records, for the reason rejected
              description: No span is lost, but sums over the records are too low. For rejected and memory, find the error of the logs pipeline in the Collector's log.
              runbook: docs/runbook.md#genaivalidatorrecordsdropped

  - name: unjudged spans
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_gen_ai_validator_spans_unjudged{instance="full", reason="memory"}', values: 0x15 3x20}
      - {series: 'otelcol_processor_gen_ai_validator_spans_unjudged{instance="full", reason="panic"}', values: 0x36}
    alert_rule_test:
      - {alertname: GenAIValidatorSpansUnjudged, eval_time: 10m}
      - {alertname: GenAIValidatorSpansUnjudged, eval_time: 30m}
      - alertname: GenAIValidatorSpansUnjudged
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: full, reason: memory, severity: warning}
            exp_annotations:
              summary: full forwards spans without evaluation, for the reason memory
              description: No span is lost, but their tokens are not counted. For memory, look for tenants whose spans can't be exported. For no_trace_id, fix the sender. For panic, report the stack in the Collector's log.
              runbook: docs/runbook.md#genaivalidatorspansunjudged

  - name: refusals
    interval: 1m
    input_series:
      - {series: 'otelcol_receiver_refused_spans{instance="refusing"}', values: 0+120x10}
      - {series: 'otelcol_receiver_refused_spans{instance="one-burst"}', values: 0x8 500 500}
    alert_rule_test:
      - alertname: GenAIValidatorRefusingSpans
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: refusing, severity: critical}
            exp_annotations:
              summary: refusing refuses 2 spans a second
              description: Senders drop spans once their retries are exhausted. If otelcol_processor_gen_ai_validator_spans_refused rises, its reason label gives the cause. If not, look at memory_limiter.
              runbook: docs/runbook.md#genaivalidatorrefusingspans

  - name: stalled backend
    interval: 1m
    input_series:
      - {series: 'otelcol_exporter_queue_size{instance="stalled", exporter="otlp_grpc", data_type="traces"}', values: 1000x20}
      - {series: 'otelcol_exporter_sent_spans{instance="stalled", exporter="otlp_grpc"}', values: 0+10x10 100x9}
      - {series: 'otelcol_exporter_queue_size{instance="busy", exporter="otlp_grpc", data_type="traces"}', values: 1000x20}
      - {series: 'otelcol_exporter_sent_spans{instance="busy", exporter="otlp_grpc"}', values: 0+10x20}
      - {series: 'otelcol_exporter_queue_size{instance="idle", exporter="otlp_grpc", data_type="traces"}', values: 0x20}
      # These exporters have no queue, so the validator holds the spans and retries.
      - {series: 'otelcol_exporter_send_failed_spans{instance="retrying", exporter="otlp_grpc"}', values: _x11 8+8x9}
      - {series: 'otelcol_exporter_sent_spans{instance="retrying", exporter="otlp_grpc"}', values: 0+10x10 100x9}
      - {series: 'otelcol_processor_gen_ai_validator_stalled_tenants{instance="retrying"}', values: 0x10 1x9}
      - {series: 'otelcol_exporter_send_failed_spans{instance="intermittent", exporter="otlp_grpc"}', values: 0+8x20}
      - {series: 'otelcol_exporter_sent_spans{instance="intermittent", exporter="otlp_grpc"}', values: 0+10x20}
      - {series: 'otelcol_processor_gen_ai_validator_stalled_tenants{instance="intermittent"}', values: 1x20}
      - {series: 'otelcol_exporter_send_failed_spans{instance="just-failed", exporter="otlp_grpc"}', values: _x17 8+8x3}
      - {series: 'otelcol_processor_gen_ai_validator_stalled_tenants{instance="just-failed"}', values: 0x16 1x3}
      - {series: 'otelcol_exporter_send_failed_spans{instance="one-isolated-span", exporter="otlp_grpc"}', values: 0+1x20}
      - {series: 'otelcol_processor_gen_ai_validator_stalled_tenants{instance="one-isolated-span"}', values: 0x20}
    alert_rule_test:
      - {alertname: GenAIValidatorBackendStalled, eval_time: 12m}
      - alertname: GenAIValidatorBackendStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: stalled, exporter: otlp_grpc, severity: critical}
            exp_annotations:
              summary: otlp_grpc on stalled has spans to send, and has sent none for five minutes
              description: &stalled Spans are kept until the queue and the validator are full, and then refused. The Collector's log has the backend's error.
              runbook: docs/runbook.md#genaivalidatorbackendstalled
          - exp_labels: {instance: retrying, exporter: otlp_grpc, severity: critical}
            exp_annotations:
              summary: otlp_grpc on retrying has spans to send, and has sent none for five minutes
              description: *stalled
              runbook: docs/runbook.md#genaivalidatorbackendstalled

  - name: downstream failures
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_gen_ai_validator_spans_failed{instance="validator"}', values: 0x27 8x20}
      - {series: 'otelcol_exporter_send_failed_spans{instance="first", exporter="otlp_grpc"}', values: _x28 8x20}
      - {series: 'otelcol_exporter_send_failed_spans{instance="again", exporter="otlp_grpc"}', values: 8x27 16x20}
      - {series: 'otelcol_exporter_send_failed_spans{instance="balancer", exporter="load_balancing"}', values: _x28 8+8x20}
      - {series: 'otelcol_exporter_queue_capacity{instance="first", exporter="otlp_grpc"}', values: 1000x48}
      - {series: 'otelcol_exporter_queue_capacity{instance="again", exporter="otlp_grpc"}', values: 1000x48}
      - {series: 'otelcol_exporter_queue_capacity{instance="balancer", exporter="load_balancing"}', values: 1000x48}
      # Its queue has overflowed too, which hides no loss.
      - {series: 'otelcol_exporter_send_failed_spans{instance="overflowing", exporter="otlp_grpc"}', values: _x28 8x20}
      - {series: 'otelcol_exporter_enqueue_failed_spans{instance="overflowing", exporter="otlp_grpc"}', values: _x25 900x23}
      - {series: 'otelcol_exporter_queue_size{instance="overflowing", exporter="otlp_grpc", data_type="traces"}', values: 0x23 1000x3 0x20}
      - {series: 'otelcol_exporter_queue_capacity{instance="overflowing", exporter="otlp_grpc", data_type="traces"}', values: 1000x48}
      # The validator gets these errors, and has delivered every span.
      - {series: 'otelcol_exporter_send_failed_spans{instance="no-queue", exporter="otlp_grpc"}', values: _x28 8x20}
      - {series: 'otelcol_exporter_send_failed_spans{instance="waiting", exporter="otlp_grpc"}', values: 5x27 13x20}
      - {series: 'otelcol_exporter_enqueue_failed_spans{instance="waiting", exporter="otlp_grpc"}', values: 70x27 78x20}
      - {series: 'otelcol_exporter_queue_capacity{instance="waiting", exporter="otlp_grpc"}', values: 1000x48}
      - {series: 'otelcol_exporter_send_failed_spans{instance="waiting-scraped-between", exporter="otlp_grpc"}', values: 0+1001x48}
      - {series: 'otelcol_exporter_enqueue_failed_spans{instance="waiting-scraped-between", exporter="otlp_grpc"}', values: 0+1000x48}
      - {series: 'otelcol_exporter_queue_capacity{instance="waiting-scraped-between", exporter="otlp_grpc"}', values: 1000x48}
      - {series: 'otelcol_exporter_send_failed_spans{instance="waiting-timed-out", exporter="otlp_grpc"}', values: _x28 8x20}
      - {series: 'otelcol_exporter_enqueue_failed_spans{instance="waiting-timed-out", exporter="otlp_grpc"}', values: _x28 16x20}
      - {series: 'otelcol_exporter_queue_size{instance="waiting-timed-out", exporter="otlp_grpc", data_type="traces"}', values: 100x48}
      - {series: 'otelcol_exporter_queue_capacity{instance="waiting-timed-out", exporter="otlp_grpc", data_type="traces"}', values: 1000x48}
      # Its losses are from before Prometheus found it.
      - {series: 'otelcol_process_uptime{instance="discovered"}', values: _x25 9000+60x23}
      - {series: 'otelcol_processor_gen_ai_validator_spans_failed{instance="discovered"}', values: _x25 8x23}
      - {series: 'otelcol_exporter_send_failed_spans{instance="discovered", exporter="otlp_grpc"}', values: _x25 8x23}
      - {series: 'otelcol_exporter_queue_capacity{instance="discovered", exporter="otlp_grpc"}', values: 1000x48}
      # A validator behind the sampler retries this one.
      - {series: 'otelcol_exporter_send_failed_spans{instance="sampler-and-queue", exporter="otlp_grpc"}', values: _x28 8x20}
      - {series: 'otelcol_processor_tail_sampling_new_trace_id_received{instance="sampler-and-queue"}', values: 0+10x48}
      - {series: 'otelcol_processor_gen_ai_validator_held_spans{instance="sampler-and-queue", processor="gen_ai_validator/queue"}', values: 0x48}
      # The sampler gets this one.
      - {series: 'otelcol_exporter_send_failed_spans{instance="sampler", exporter="otlp_grpc"}', values: _x28 8x20}
      - {series: 'otelcol_processor_tail_sampling_new_trace_id_received{instance="sampler"}', values: 0+10x48}
    alert_rule_test:
      - {alertname: GenAIValidatorDownstreamFailures, eval_time: 20m}
      - {alertname: GenAIValidatorDownstreamFailures, eval_time: 45m}
      - alertname: GenAIValidatorDownstreamFailures
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: validator, severity: critical}
            exp_annotations:
              summary: validator lost spans that the backend did not accept
              description: &failures The usual causes are a wrong credential and a request over the backend's size limit. The Collector's log has the error.
              runbook: docs/runbook.md#genaivalidatordownstreamfailures
          - exp_labels: {instance: first, severity: critical}
            exp_annotations:
              summary: first lost spans that the backend did not accept
              description: *failures
              runbook: docs/runbook.md#genaivalidatordownstreamfailures
          - exp_labels: {instance: again, severity: critical}
            exp_annotations:
              summary: again lost spans that the backend did not accept
              description: *failures
              runbook: docs/runbook.md#genaivalidatordownstreamfailures
          - exp_labels: {instance: overflowing, severity: critical}
            exp_annotations:
              summary: overflowing lost spans that the backend did not accept
              description: *failures
              runbook: docs/runbook.md#genaivalidatordownstreamfailures
          - exp_labels: {instance: sampler, severity: critical}
            exp_annotations:
              summary: sampler lost spans that the backend did not accept
              description: *failures
              runbook: docs/runbook.md#genaivalidatordownstreamfailures

  - name: failed enqueues
    interval: 1m
    input_series:
      - {series: 'otelcol_exporter_enqueue_failed_spans{instance="first", exporter="otlp_grpc"}', values: _x28 8x20}
      - {series: 'otelcol_exporter_enqueue_failed_spans{instance="again", exporter="otlp_grpc"}', values: 8x27 16x20}
      - {series: 'otelcol_exporter_send_failed_spans{instance="again", exporter="otlp_grpc"}', values: 5x48}
      - {series: 'otelcol_exporter_send_failed_spans{instance="again", exporter="otlp_grpc/second"}', values: 0+5x48}
      - {series: 'otelcol_exporter_enqueue_failed_spans{instance="restarted", exporter="otlp_grpc"}', values: 900x24 stale _x2 8x20}
      # With wait_for_result, a request that the backend rejects is counted in both.
      - {series: 'otelcol_exporter_enqueue_failed_spans{instance="first-rejection", exporter="otlp_grpc"}', values: _x28 8x20}
      - {series: 'otelcol_exporter_send_failed_spans{instance="first-rejection", exporter="otlp_grpc", error_permanent="true"}', values: _x28 8x20}
      - {series: 'otelcol_exporter_enqueue_failed_spans{instance="rejections", exporter="otlp_grpc"}', values: 0+8x48}
      - {series: 'otelcol_exporter_send_failed_spans{instance="rejections", exporter="otlp_grpc", error_permanent="true"}', values: 0+8x48}
    alert_rule_test:
      - {alertname: GenAIValidatorEnqueueFailures, eval_time: 20m}
      - {alertname: GenAIValidatorEnqueueFailures, eval_time: 45m}
      - {alertname: GenAIValidatorSampledSpansLost, eval_time: 30m}
      - alertname: GenAIValidatorEnqueueFailures
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: first, exporter: otlp_grpc, severity: warning}
            exp_annotations:
              summary: The queue of otlp_grpc on first has refused spans
              description: &refused The queue or its disk is full. The validator retries the spans, also to any other exporter. Behind tail_sampling or batch they are lost.
              runbook: docs/runbook.md#genaivalidatorenqueuefailures
          - exp_labels: {instance: again, exporter: otlp_grpc, severity: warning}
            exp_annotations:
              summary: The queue of otlp_grpc on again has refused spans
              description: *refused
              runbook: docs/runbook.md#genaivalidatorenqueuefailures
          - exp_labels: {instance: restarted, exporter: otlp_grpc, severity: warning}
            exp_annotations:
              summary: The queue of otlp_grpc on restarted has refused spans
              description: *refused
              runbook: docs/runbook.md#genaivalidatorenqueuefailures

  - name: failed enqueues behind a sampler
    interval: 1m
    input_series:
      - {series: 'otelcol_exporter_enqueue_failed_spans{instance="first", exporter="otlp_grpc"}', values: _x28 8x20}
      - {series: 'otelcol_processor_tail_sampling_new_trace_id_received{instance="first"}', values: 0+10x48}
      - {series: 'otelcol_exporter_enqueue_failed_spans{instance="again", exporter="otlp_grpc"}', values: 8x27 16x20}
      - {series: 'otelcol_processor_tail_sampling_new_trace_id_received{instance="again"}', values: 0+10x48}
      - {series: 'otelcol_processor_tail_sampling_new_trace_id_received{instance="healthy"}', values: 0+10x48}
      - {series: 'otelcol_exporter_enqueue_failed_spans{instance="no-sampler", exporter="otlp_grpc"}', values: 0+8x48}
    alert_rule_test:
      - {alertname: GenAIValidatorSampledSpansLost, eval_time: 20m}
      - {alertname: GenAIValidatorSampledSpansLost, eval_time: 45m}
      - alertname: GenAIValidatorSampledSpansLost
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: first, exporter: otlp_grpc, severity: critical}
            exp_annotations:
              summary: otlp_grpc on first has refused spans, and tail_sampling doesn't retry
              description: &sampled Set block_on_overflow in the exporter's sending_queue, and check the space on its disk. The Collector's log has the error.
              runbook: docs/runbook.md#genaivalidatorsampledspanslost
          - exp_labels: {instance: again, exporter: otlp_grpc, severity: critical}
            exp_annotations:
              summary: otlp_grpc on again has refused spans, and tail_sampling doesn't retry
              description: *sampled
              runbook: docs/runbook.md#genaivalidatorsampledspanslost

  - name: shared index
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_gen_ai_validator_correlation_errors{instance="cut-off"}', values: 0+3x20}
      - {series: 'otelcol_processor_gen_ai_validator_correlation_errors{instance="one-burst"}', values: 0x17 9x2}
    alert_rule_test:
      - alertname: GenAIValidatorSharedIndexFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: cut-off, severity: warning}
            exp_annotations:
              summary: cut-off can't use the state that replicas share
              description: No span is lost, but runs are incomplete and some tokens are unverified. Check Redis.
              runbook: docs/runbook.md#genaivalidatorsharedindexfailing

  - name: unpriced tokens
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_gen_ai_validator_tokens_unpriced{service="shop", model="new"}', values: 0+100x60}
      - {series: 'otelcol_processor_gen_ai_validator_tokens_unpriced{service="shop", model="priced-since"}', values: 90000+0x60}
      - {series: otelcol_process_uptime, values: 9000+60x60}
      - {series: 'otelcol_processor_gen_ai_validator_tokens_unpriced{service="shop", model="too-few"}', values: 0+1x60}
    alert_rule_test:
      - alertname: GenAIUnpricedTokens
        eval_time: 1h
        exp_alerts:
          - exp_labels: {service: shop, model: new, severity: warning}
            exp_annotations:
              summary: Tokens of shop have no price for the model "new"
              description: Costs exclude them. Add the model to prices::models, or update the price file. An empty model means that the spans name none.
              runbook: docs/runbook.md#genaiunpricedtokens
              search: '{ resource.service.name = "shop" && span.gen_ai_validator.usage.unpriced_tokens > 0 }'
              jaeger_tags: gen_ai_validator.usage.model="new"
