# Run with `promtool test rules`. Each check lists every alert that fires, so it also shows which stay quiet.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: a healthy service
    interval: 1m
    input_series:
      - series: 'truetail_objective_ratio{job="shop", instance="a", route="default"}'
        values: 0.99x120
      - series: 'truetail_objective_seconds{job="shop", instance="a", route="default"}'
        values: 0.5x120
      - series: 'truetail_objective_requests_total{job="shop", instance="a", route="default"}'
        values: 0+6000x120
      - series: 'truetail_objective_misses_total{job="shop", instance="a", route="default"}'
        values: 0+6x120
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="0.5"}'
        values: 0+5994x120
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="1"}'
        values: 0+6000x120
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="+Inf"}'
        values: 0+6000x120
      - series: 'truetail_inflight_oldest_seconds{job="shop", instance="a", route="default"}'
        values: 0.1x120
      - series: 'truetail_requests_total{job="shop", instance="a", route="default"}'
        values: 0+6000x120
      - series: 'truetail_failures_total{job="shop", instance="a", route="default", outcome="shed"}'
        values: 0+3x120
      - series: 'truetail_failures_total{job="shop", instance="a", route="default", outcome="abandoned"}'
        values: 0+60x120
      - series: 'truetail_estimated_utilization_ratio{job="shop", instance="a"}'
        values: 0.5x120
      - series: 'truetail_estimated_capacity_rps{job="shop", instance="a"}'
        values: 200x120
      - series: 'truetail_estimated_knee_rps{job="shop", instance="a"}'
        values: 170x120
      - series: 'truetail_accept_drops_total{job="shop", instance="a", side="proxy"}'
        values: 0x50 1x69
      - series: 'truetail_stalled_seconds_total{job="shop", instance="a"}'
        values: 0+0.05x120
      - series: 'truetail_cpu_periods_total{job="shop", instance="a"}'
        values: 0+600x120
      - series: 'truetail_cpu_throttled_periods_total{job="shop", instance="a"}'
        values: 0+3x120
      - series: 'truetail_config_last_reload_successful{job="shop", instance="a"}'
        values: 1x120
      - series: 'truetail_build_info{job="shop", instance="a"}'
        values: 1x120
      - series: 'up{job="shop", instance="a", sidecar="truetail"}'
        values: 1x50 0 1x68
      - series: 'up{job="other", instance="b"}'
        values: 0x120
    promql_expr_test:
      - eval_time: 53m
        expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 2h
        expr: *firing
        exp_samples: []

  - name: an outage pages, and the page ends soon after it
    interval: 1m
    input_series:
      - series: 'truetail_objective_ratio{job="shop", instance="a", route="default"}'
        values: 0.99x400
      - series: 'truetail_objective_seconds{job="shop", instance="a", route="default"}'
        values: 0.5x400
      - series: 'truetail_objective_requests_total{job="shop", instance="a", route="default"}'
        values: 0+6000x400
      - series: 'truetail_objective_misses_total{job="shop", instance="a", route="default"}'
        values: 0x360 3000+3000x19 60000x20
    promql_expr_test:
      - eval_time: 6h
        expr: *firing
        exp_samples: []
      - eval_time: 6h20m30s
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailBudgetBurnFast"}', value: 1}
      - eval_time: 6h30m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailBudgetBurnSlow"}', value: 1}

  - name: a steady leak is a warning and no page
    interval: 1m
    input_series:
      - series: 'truetail_objective_ratio{job="shop", instance="a", route="default"}'
        values: 0.99x120
      - series: 'truetail_objective_seconds{job="shop", instance="a", route="default"}'
        values: 0.5x120
      - series: 'truetail_objective_requests_total{job="shop", instance="a", route="default"}'
        values: 0+6000x120
      - series: 'truetail_objective_misses_total{job="shop", instance="a", route="default"}'
        values: 0+120x120
    promql_expr_test:
      - eval_time: 2h
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailBudgetBurnSlow"}', value: 1}

  - name: three misses at low traffic wake nobody
    interval: 1m
    input_series:
      - series: 'truetail_objective_ratio{job="shop", instance="a", route="default"}'
        values: 0.99x120
      - series: 'truetail_objective_seconds{job="shop", instance="a", route="default"}'
        values: 0.5x120
      - series: 'truetail_objective_requests_total{job="shop", instance="a", route="default"}'
        values: 0x60 1 2 3 4x57
      - series: 'truetail_objective_misses_total{job="shop", instance="a", route="default"}'
        values: 0x60 1 2 3x58
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="0.5"}'
        values: 0x63 1x57
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="1"}'
        values: 0x60 1 2 3 4x57
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="+Inf"}'
        values: 0x60 1 2 3 4x57
    promql_expr_test:
      - eval_time: 66m
        expr: *firing
        exp_samples: []
      - eval_time: 90m
        expr: *firing
        exp_samples: []

  - name: a p99 above the objective
    interval: 1m
    input_series:
      - series: 'truetail_objective_ratio{job="shop", instance="a", route="default"}'
        values: 0.99x120
      - series: 'truetail_objective_seconds{job="shop", instance="a", route="default"}'
        values: 0.5x120
      - series: 'truetail_objective_requests_total{job="shop", instance="a", route="default"}'
        values: 0+6000x14
      - series: 'truetail_objective_misses_total{job="shop", instance="a", route="default"}'
        values: 0+120x14
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="0.5"}'
        values: 0+5880x14
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="1"}'
        values: 0+6000x14
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="+Inf"}'
        values: 0+6000x14
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 14m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailHonestP99High"}', value: 1}

  - name: a route that promises less than a p99
    interval: 1m
    input_series:
      - series: 'truetail_objective_ratio{job="shop", instance="a", route="default"}'
        values: 0.95x120
      - series: 'truetail_objective_seconds{job="shop", instance="a", route="default"}'
        values: 0.5x120
      - series: 'truetail_objective_requests_total{job="shop", instance="a", route="default"}'
        values: 0+6000x14
      - series: 'truetail_objective_misses_total{job="shop", instance="a", route="default"}'
        values: 0+120x14
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="0.5"}'
        values: 0+5880x14
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="1"}'
        values: 0+6000x14
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="+Inf"}'
        values: 0+6000x14
    promql_expr_test:
      - eval_time: 14m
        expr: *firing
        exp_samples: []

  - name: one long download
    interval: 1m
    input_series:
      - series: 'truetail_objective_ratio{job="shop", instance="a", route="default"}'
        values: 0.99x120
      - series: 'truetail_objective_seconds{job="shop", instance="a", route="default"}'
        values: 0.5x120
      - series: 'truetail_objective_requests_total{job="shop", instance="a", route="default"}'
        values: 0+600x20
      - series: 'truetail_objective_misses_total{job="shop", instance="a", route="default"}'
        values: 0x10 1x9
      - series: 'truetail_inflight_oldest_seconds{job="shop", instance="a", route="default"}'
        values: 0x10 60+60x9
    promql_expr_test:
      - eval_time: 18m
        expr: *firing
        exp_samples: []

  - name: one stream in twenty breaks, which warns; a restart that breaks a hundred at once does not
    interval: 1m
    input_series:
      - series: 'truetail_objective_ratio{job="shop", instance="a", route="default"}'
        values: 0.99x60
      - series: 'truetail_objective_requests_total{job="shop", instance="a", route="default"}'
        values: 0+600x60
      - series: 'truetail_streams_broken_total{job="shop", instance="a", route="default"}'
        values: 0x10 100x20 130+30x28
    promql_expr_test:
      - eval_time: 30m
        expr: max_over_time(ALERTS{alertstate="firing"}[30m])
        exp_samples: []
      - eval_time: 42m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailStreamsBroken"}', value: 1}

  - name: healthy long replies warn, and page nobody
    interval: 1m
    input_series:
      - series: 'truetail_objective_ratio{job="shop", instance="a", route="default"}'
        values: 0.99x120
      - series: 'truetail_objective_requests_total{job="shop", instance="a", route="default"}'
        values: 0+600x120
      - series: 'truetail_objective_misses_total{job="shop", instance="a", route="default"}'
        values: 0+450x120
      - series: 'truetail_objective_long_replies_total{job="shop", instance="a", route="default"}'
        values: 0+450x120
    promql_expr_test:
      - eval_time: 2h
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailLongReplies"}', value: 1}
          - {labels: '{alertname="TruetailBudgetBurnSlow"}', value: 1}

  - name: slow clients raise the p99, a search box cancels a third of its calls, and neither is a miss
    interval: 1m
    input_series:
      - series: 'truetail_objective_ratio{job="shop", instance="a", route="default"}'
        values: 0.99x30
      - series: 'truetail_objective_seconds{job="shop", instance="a", route="default"}'
        values: 0.5x30
      - series: 'truetail_objective_requests_total{job="shop", instance="a", route="default"}'
        values: 0+400x30
      - series: 'truetail_objective_misses_total{job="shop", instance="a", route="default"}'
        values: 0x30
      - series: 'truetail_requests_total{job="shop", instance="a", route="default"}'
        values: 0+600x30
      - series: 'truetail_failures_total{job="shop", instance="a", route="default", outcome="abandoned"}'
        values: 0+200x30
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="0.5"}'
        values: 0+200x30
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="10"}'
        values: 0+400x30
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="+Inf"}'
        values: 0+400x30
    promql_expr_test:
      - eval_time: 30m
        expr: *firing
        exp_samples: []

  - name: shedding
    interval: 1m
    input_series:
      - series: 'truetail_requests_total{job="shop", instance="a", route="default"}'
        values: 0+6000x20
      - series: 'truetail_failures_total{job="shop", instance="a", route="default", outcome="shed"}'
        values: 0+300x20
    promql_expr_test:
      - eval_time: 3m
        expr: *firing
        exp_samples: []
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailShedding"}', value: 1}

  - name: callers give up
    interval: 1m
    input_series:
      - series: 'truetail_requests_total{job="shop", instance="a", route="default"}'
        values: 0+6000x20
      - series: 'truetail_failures_total{job="shop", instance="a", route="default", outcome="abandoned"}'
        values: 0+600x20
      - series: 'truetail_objective_misses_total{job="shop", instance="a", route="default"}'
        values: 0+600x20
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailCallersGivingUp"}', value: 1}

  - name: a large share of very few
    interval: 1m
    input_series:
      - series: 'truetail_requests_total{job="shop", instance="a", route="default"}'
        values: 0+1x20
      - series: 'truetail_failures_total{job="shop", instance="a", route="default", outcome="abandoned"}'
        values: 0+0.5x20
      - series: 'truetail_failures_total{job="shop", instance="a", route="default", outcome="shed"}'
        values: 0+0.5x20
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples: []

  - name: close to the knee
    interval: 1m
    input_series:
      - series: 'truetail_estimated_utilization_ratio{job="shop", instance="a"}'
        values: 0.8x20
      - series: 'truetail_estimated_capacity_rps{job="shop", instance="a"}'
        values: 200x20
      - series: 'truetail_estimated_knee_rps{job="shop", instance="a"}'
        values: 170x20
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailLittleHeadroom"}', value: 1}

  - name: every live instance has a load to scale on
    interval: 15s
    input_series:
      - {series: 'truetail_build_info{job="shop", instance="known"}', values: 1x20}
      - {series: 'truetail_estimated_utilization_ratio{job="shop", instance="known"}', values: 1.5x20}
      - {series: 'truetail_estimated_capacity_rps{job="shop", instance="known"}', values: 200x20}
      - {series: 'truetail_estimated_knee_rps{job="shop", instance="known"}', values: 150x20}
      - {series: 'truetail_pool_active_seconds_total{job="shop", instance="known"}', values: 0+15x20}
      - {series: 'truetail_pool_queued_seconds_total{job="shop", instance="known"}', values: 0x20}
      - {series: 'truetail_build_info{job="shop", instance="shedding"}', values: 1x20}
      - {series: 'truetail_pool_active_seconds_total{job="shop", instance="shedding"}', values: 0+60x20}
      - {series: 'truetail_pool_queued_seconds_total{job="shop", instance="shedding"}', values: 0+15x20}
      - {series: 'truetail_requests_total{job="shop", instance="shedding"}', values: 0+600x20}
      - {series: 'truetail_failures_total{job="shop", instance="shedding", outcome="shed"}', values: 0+300x20}
      - {series: 'truetail_build_info{job="shop", instance="idle"}', values: 1x20}
      - {series: 'truetail_requests_total{job="shop", instance="idle"}', values: 0x20}
      - {series: 'truetail_failures_total{job="shop", instance="idle", outcome="shed"}', values: 0x20}
      - {series: 'truetail_build_info{job="shop", instance="new"}', values: _x15 1x5}
    promql_expr_test:
      - eval_time: 4m
        expr: round(instance:truetail_load:ratio, 0.25)
        exp_samples:
          - {labels: '{job="shop", instance="known"}', value: 2}
          - {labels: '{job="shop", instance="shedding"}', value: 1}
          - {labels: '{job="shop", instance="idle"}', value: 0}
          - {labels: '{job="shop", instance="new"}', value: 0}
      - eval_time: 4m
        expr: round(job:truetail_load:sum, 0.25)
        exp_samples:
          - {labels: '{job="shop"}', value: 3}

  - name: overloaded, with no knee known
    interval: 1m
    input_series:
      - series: 'truetail_estimated_utilization_ratio{job="shop", instance="a"}'
        values: 1.2x20
      - series: 'truetail_estimated_capacity_rps{job="shop", instance="a"}'
        values: 200x20
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailLittleHeadroom"}', value: 1}

  - name: an accept queue overflows
    interval: 1m
    input_series:
      - series: 'truetail_accept_drops_total{job="shop", instance="a", side="upstream"}'
        values: 0+50x10
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailAcceptQueueOverflow"}', value: 1}

  - name: the proxy stalls
    interval: 1m
    input_series:
      - series: 'truetail_stalled_seconds_total{job="shop", instance="a"}'
        values: 0+3x20
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailProxyStalled"}', value: 1}

  - name: the proxy is throttled
    interval: 1m
    input_series:
      - series: 'truetail_cpu_periods_total{job="shop", instance="a"}'
        values: 0+600x20
      - series: 'truetail_cpu_throttled_periods_total{job="shop", instance="a"}'
        values: 0+100x20
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailProxyThrottled"}', value: 1}

  - name: a target that never came up
    interval: 1m
    input_series:
      - series: 'up{job="shop", instance="a", sidecar="truetail"}'
        values: 0x10
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 8m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailTargetDown"}', value: 1}

  - name: a target without our label goes down
    interval: 1m
    input_series:
      - series: 'truetail_build_info{job="shop", instance="a"}'
        values: 1x5 stale
      - series: 'up{job="shop", instance="a"}'
        values: 1x5 0x120
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 2h
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailTargetDown"}', value: 1}

  - name: all targets vanish
    interval: 1m
    input_series:
      - series: 'truetail_build_info{job="shop", instance="a"}'
        values: 1x5 stale
      - series: 'up{job="shop", instance="a"}'
        values: 1x5 stale
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailTargetsGone"}', value: 1}

  - name: a refused reload
    interval: 1m
    input_series:
      - series: 'truetail_config_last_reload_successful{job="shop", instance="a"}'
        values: 0x20
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TruetailReloadFailed"}', value: 1}

  - name: a small slow instance weighs as much as its requests
    interval: 1m
    input_series:
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="0.5"}'
        values: 0+9950x10
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="1"}'
        values: 0+9950x10
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="a", route="default", le="+Inf"}'
        values: 0+9950x10
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="b", route="default", le="0.5"}'
        values: 0x10
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="b", route="default", le="1"}'
        values: 0+50x10
      - series: 'truetail_honest_duration_seconds_bucket{job="shop", instance="b", route="default", le="+Inf"}'
        values: 0+50x10
    promql_expr_test:
      - eval_time: 10m
        expr: job:truetail_honest_duration_seconds:p99_5m < bool 0.5
        exp_samples:
          - {labels: '{job="shop"}', value: 1}
