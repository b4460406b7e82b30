# The time to page of each incident in docs/prometheus.md, and what pages nobody. Run with `promtool test rules`.
# Scrapes are 15 s apart. Each incident begins just after the scrape at 5m, which is the worst moment.
rule_files: [rules.yml]
evaluation_interval: 15s
tests:
  - name: a dead service, whether or not its traffic goes on
    interval: 15s
    external_labels: {truetail_runbook: "https://wiki.example.com/runbook"}
    input_series:
      - series: 'truetail_upstream_up{job="shop", instance="a"}'
        values: 1x20 0x39
    promql_expr_test:
      - eval_time: 6m45s
        expr: &fired group by (alertname, severity) (max_over_time(ALERTS{alertstate="firing"}[1h]))
        exp_samples:
          - {labels: '{alertname="TruetailServiceDown", severity="critical"}', value: 1}
    alert_rule_test:
      - eval_time: 6m45s
        alertname: TruetailServiceDown
        exp_alerts:
          - exp_labels: {job: shop, instance: a, severity: critical}
            exp_annotations:
              summary: "shop on a: the service accepts no connections"
              runbook: docs/runbook.md#truetailservicedown
              runbook_url: https://wiki.example.com/runbook#truetailservicedown

  - name: one dead instance of a healthy fleet
    interval: 15s
    input_series:
      - series: 'truetail_upstream_up{job="shop", instance="a"}'
        values: 1x20 0x39
      - series: 'truetail_upstream_up{job="shop", instance="b"}'
        values: 1x60
      - series: 'truetail_upstream_up{job="shop", instance="c"}'
        values: 1x60
    promql_expr_test:
      - eval_time: 15m
        expr: *fired
        exp_samples:
          - {labels: '{alertname="TruetailServiceDown", severity="warning"}', value: 1}

  - name: one target of a healthy fleet cannot be scraped
    interval: 15s
    input_series:
      - series: 'up{job="shop", instance="a", sidecar="truetail"}'
        values: 1x20 0x39
      - series: 'up{job="shop", instance="b", sidecar="truetail"}'
        values: 1x60
    promql_expr_test:
      - eval_time: 15m
        expr: *fired
        exp_samples:
          - {labels: '{alertname="TruetailTargetDown", severity="warning"}', value: 1}

  - name: the only target cannot be scraped
    interval: 15s
    input_series:
      - series: 'up{job="shop", instance="a", sidecar="truetail"}'
        values: 1x20 0x39
    promql_expr_test:
      - eval_time: 7m15s
        expr: *fired
        exp_samples:
          - {labels: '{alertname="TruetailTargetDown", severity="critical"}', value: 1}

  - name: half of the requests fail
    interval: 15s
    external_labels: {truetail_runbook: "https://wiki.example.com/runbook"}
    input_series:
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="200"}'
        values: 0+150x20 3075+75x39
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="500"}'
        values: 0x20 75+75x39
      - series: 'truetail_failures_total{job="shop", instance="a", route="default", outcome="error", reason="service_status"}'
        values: 0x20 75+75x39
      - series: 'truetail_failures_total{job="shop", instance="a", route="default", outcome="shed", reason="queue_full"}'
        values: 0+1x60
    promql_expr_test:
      - eval_time: 7m15s
        expr: *fired
        exp_samples:
          - {labels: '{alertname="TruetailRequestsFailing", severity="critical"}', value: 1}
    alert_rule_test:
      - eval_time: 7m15s
        alertname: TruetailRequestsFailing
        exp_alerts:
          - exp_labels: {job: shop, route: default, severity: critical}
            exp_annotations:
              summary: "shop default: 50.67% of requests fail as service_status"
              runbook: docs/runbook.md#truetailrequestsfailing
              runbook_url: https://wiki.example.com/runbook#truetailrequestsfailing

  - name: the same with lean series, which have the reason apart
    interval: 15s
    external_labels: {truetail_runbook: "https://wiki.example.com/runbook"}
    input_series:
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="200"}'
        values: 0+150x20 3075+75x39
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="500"}'
        values: 0x20 75+75x39
      - series: 'truetail_failures_total{job="shop", instance="a", route="default", outcome="error"}'
        values: 0x20 75+75x39
      - series: 'truetail_failure_reasons_total{job="shop", instance="a", outcome="error", reason="service_status"}'
        values: 0x20 75+75x39
      - series: 'truetail_failures_total{job="shop", instance="a", route="default", outcome="shed"}'
        values: 0+1x60
    promql_expr_test:
      - eval_time: 7m15s
        expr: *fired
        exp_samples:
          - {labels: '{alertname="TruetailRequestsFailing", severity="critical"}', value: 1}
    alert_rule_test:
      - eval_time: 7m15s
        alertname: TruetailRequestsFailing
        exp_alerts:
          - exp_labels: {job: shop, route: default, severity: critical}
            exp_annotations:
              summary: "shop default: 50.67% of requests fail as service_status"
              runbook: docs/runbook.md#truetailrequestsfailing
              runbook_url: https://wiki.example.com/runbook#truetailrequestsfailing

  - name: a route without a clock gets only 500s
    interval: 15s
    input_series:
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="200"}'
        values: 0+1500x60
      - series: 'truetail_requests_total{job="shop", instance="a", route="events", code="500"}'
        values: 0x20 3+3x39
      - series: 'truetail_failures_total{job="shop", instance="a", route="events", outcome="error", reason="service_status"}'
        values: 0x20 3+3x39
    promql_expr_test:
      - eval_time: 7m15s
        expr: *fired
        exp_samples:
          - {labels: '{alertname="TruetailRequestsFailing", severity="critical"}', value: 1}

  - name: a frozen service whose callers give up
    interval: 15s
    external_labels: {truetail_runbook: "https://wiki.example.com/runbook"}
    input_series:
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="200"}'
        values: 0+150x20 3000x39
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="499"}'
        values: 0x20 150+150x39
      - series: 'truetail_failures_total{job="shop", instance="a", route="default", outcome="abandoned", reason="client_left"}'
        values: 0x20 150+150x39
      - series: 'truetail_objective_misses_total{job="shop", instance="a", route="default"}'
        values: 0x20 150+150x39
    promql_expr_test:
      - eval_time: 7m15s
        expr: *fired
        exp_samples:
          - {labels: '{alertname="TruetailRequestsFailing", severity="critical"}', value: 1}
    alert_rule_test:
      - eval_time: 7m15s
        alertname: TruetailRequestsFailing
        exp_alerts:
          - exp_labels: {job: shop, route: default, severity: critical}
            exp_annotations:
              summary: "shop default: 100% of requests fail as client_left"
              runbook: docs/runbook.md#truetailrequestsfailing
              runbook_url: https://wiki.example.com/runbook#truetailrequestsfailing

  - name: a hang, before any request has ended
    interval: 15s
    external_labels: {truetail_runbook: "https://wiki.example.com/runbook"}
    input_series:
      - series: 'truetail_objective_seconds{job="shop", instance="a", route="default"}'
        values: 0.5x60
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="200"}'
        values: 0+150x20 3000x39
      - series: 'truetail_inflight_stuck_requests{job="shop", instance="a", route="default"}'
        values: 0x20 150+150x39
      - series: 'truetail_inflight_oldest_seconds{job="shop", instance="a", route="default"}'
        values: 0x20 15+15x39
    promql_expr_test:
      - eval_time: 7m
        expr: *fired
        exp_samples:
          - {labels: '{alertname="TruetailRequestsHanging", severity="critical"}', value: 1}
    alert_rule_test:
      - eval_time: 7m
        alertname: TruetailRequestsHanging
        exp_alerts:
          - exp_labels: {job: shop, instance: a, route: default, severity: critical}
            exp_annotations:
              summary: "shop on a: requests to default hang, the oldest for 2m 0s"
              runbook: docs/runbook.md#truetailrequestshanging
              runbook_url: https://wiki.example.com/runbook#truetailrequestshanging

  - name: a hang with two callers, who time out and ask again
    interval: 15s
    input_series:
      - series: 'truetail_objective_seconds{job="shop", instance="a", route="default"}'
        values: 0.5x60
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="200"}'
        values: 0+150x20 3000x39
      - series: 'truetail_inflight_stuck_requests{job="shop", instance="a", route="default"}'
        values: 0x20 2 2 2 0 2 2 2 0 2 2 2 0
      - series: 'truetail_inflight_oldest_seconds{job="shop", instance="a", route="default"}'
        values: 0x20 15 30 45 0 15 30 45 0 15 30 45 0
    promql_expr_test:
      - eval_time: 7m30s
        expr: *fired
        exp_samples:
          - {labels: '{alertname="TruetailRequestsHanging", severity="critical"}', value: 1}

  - name: a frozen service without traffic
    interval: 15s
    input_series:
      - series: 'truetail_upstream_up{job="shop", instance="a"}'
        values: 1x60
      - series: 'truetail_objective_seconds{job="shop", instance="a", route="default"}'
        values: 0.5x60
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="200"}'
        values: 0+150x20 3000x39
      - series: 'truetail_accept_queue{job="shop", instance="a", side="upstream"}'
        values: 0x21 1x38
    promql_expr_test:
      - eval_time: 7m30s
        expr: *fired
        exp_samples:
          - {labels: '{alertname="TruetailServiceFrozen", severity="critical"}', value: 1}

  - name: a crash every 30 s
    interval: 15s
    external_labels: {truetail_runbook: "https://wiki.example.com/runbook"}
    input_series:
      - series: 'truetail_upstream_up{job="shop", instance="a"}'
        values: 1x60
      - series: 'truetail_upstream_outages_total{job="shop", instance="a"}'
        values: 0x20 1 1 2 2 3 3 4 4
    promql_expr_test:
      - eval_time: 6m15s
        expr: *fired
        exp_samples:
          - {labels: '{alertname="TruetailCrashLooping", severity="critical"}', value: 1}
    alert_rule_test:
      - eval_time: 6m15s
        alertname: TruetailCrashLooping
        exp_alerts:
          - exp_labels: {job: shop, instance: a, severity: critical}
            exp_annotations:
              summary: "shop on a: the service or its proxy has gone away 3 times in 5 minutes"
              runbook: docs/runbook.md#truetailcrashlooping
              runbook_url: https://wiki.example.com/runbook#truetailcrashlooping

  - name: the proxy itself crashes every 30 s
    interval: 15s
    input_series:
      - series: 'truetail_upstream_outages_total{job="shop", instance="a"}'
        values: 0x60
      - series: 'process_start_time_seconds{job="shop", instance="a"}'
        values: 0x20 301 301 331 331 361 361
    promql_expr_test:
      - eval_time: 6m15s
        expr: *fired
        exp_samples:
          - {labels: '{alertname="TruetailCrashLooping", severity="critical"}', value: 1}

  - name: a restart that takes a minute
    interval: 15s
    input_series:
      - series: 'truetail_upstream_up{job="shop", instance="a"}'
        values: 1x20 0x3 1x35
      - series: 'truetail_upstream_outages_total{job="shop", instance="a"}'
        values: 0x20 1x39
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="200"}'
        values: 0+150x20 3000x3 3150+150x35
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="502"}'
        values: 0x20 150+150x3 600x35
      - series: 'truetail_failures_total{job="shop", instance="a", route="default", outcome="error", reason="refused"}'
        values: 0x20 150+150x3 600x35
    promql_expr_test:
      - eval_time: 15m
        expr: *fired
        exp_samples: []

  - name: a deploy whose new instance takes three minutes to start
    interval: 15s
    input_series:
      - series: 'truetail_upstream_up{job="shop", instance="a"}'
        values: 1x34 stale
      - series: 'truetail_upstream_up{job="shop", instance="b"}'
        values: _x20 0x11 1x28
    promql_expr_test:
      - {eval_time: 15m, expr: *fired, exp_samples: []}

  - name: a scale-out by instances that take minutes to be scraped, to listen, or to accept
    interval: 15s
    input_series:
      - {series: 'truetail_upstream_up{job="shop", instance="a"}', values: 1x80}
      - {series: 'truetail_upstream_up{job="shop", instance="b"}', values: _x30 0x10 1x39}
      - {series: 'truetail_upstream_up{job="shop", instance="c"}', values: _x30 0x17 1x32}
      - {series: 'up{job="shop", instance="d", sidecar="truetail"}', values: _x30 0x12 1x37}
      - {series: 'truetail_upstream_up{job="shop", instance="e"}', values: _x30 1x50}
      - {series: 'truetail_accept_queue{job="shop", instance="e", side="upstream"}', values: _x30 1x12 0x37}
    promql_expr_test:
      - {eval_time: 20m, expr: *fired, exp_samples: []}

  - name: instances that never come up
    interval: 15s
    input_series:
      - {series: 'truetail_upstream_up{job="shop", instance="a"}', values: 1x80}
      - {series: 'truetail_upstream_up{job="shop", instance="b"}', values: _x20 0x60}
      - {series: 'truetail_upstream_up{job="shop", instance="c"}', values: _x20 0x60}
    promql_expr_test:
      - {eval_time: 10m, expr: *fired, exp_samples: []}
      - eval_time: 11m30s
        expr: *fired
        exp_samples:
          - {labels: '{alertname="TruetailServiceDown", severity="critical"}', value: 1}

  - name: the only instance that was up dies while others start
    interval: 15s
    input_series:
      - {series: 'truetail_upstream_up{job="shop", instance="a"}', values: 1x20 0x39}
      - {series: 'truetail_upstream_up{job="shop", instance="b"}', values: _x20 0x39}
      - {series: 'truetail_upstream_up{job="shop", instance="c"}', values: _x20 0x39}
    promql_expr_test:
      - eval_time: 6m45s
        expr: *fired
        exp_samples:
          - {labels: '{alertname="TruetailServiceDown", severity="critical"}', value: 1}

  - name: a pause of 30 s
    interval: 15s
    input_series:
      - series: 'truetail_objective_seconds{job="shop", instance="a", route="default"}'
        values: 0.5x60
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="200"}'
        values: 0+150x20 3000 3000 3450+150x37
      - series: 'truetail_inflight_stuck_requests{job="shop", instance="a", route="default"}'
        values: 0x20 150 300 0x37
      - series: 'truetail_inflight_oldest_seconds{job="shop", instance="a", route="default"}'
        values: 0x20 15 30 0x37
    promql_expr_test:
      - eval_time: 15m
        expr: *fired
        exp_samples: []

  - name: scanners and one stray 500 at night
    interval: 15s
    input_series:
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="404"}'
        values: 0+900x60
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="400"}'
        values: 0+900x60
      - series: 'truetail_failures_total{job="shop", instance="a", route="default", outcome="rejected", reason="malformed"}'
        values: 0+900x60
      - series: 'truetail_requests_total{job="shop", instance="a", route="api", code="500"}'
        values: 0x20 1x39
      - series: 'truetail_failures_total{job="shop", instance="a", route="api", outcome="error", reason="service_status"}'
        values: 0x20 1x39
    promql_expr_test:
      - eval_time: 15m
        expr: *fired
        exp_samples: []

  - name: an overload inside the service is no hang
    interval: 15s
    input_series:
      - series: 'truetail_objective_seconds{job="shop", instance="a", route="default"}'
        values: 0.5x60
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="200"}'
        values: 0+30x60
      - series: 'truetail_inflight_stuck_requests{job="shop", instance="a", route="default"}'
        values: 0x20 80x39
      - series: 'truetail_inflight_oldest_seconds{job="shop", instance="a", route="default"}'
        values: 0x20 40x39
      - series: 'truetail_window_duration_seconds{job="shop", instance="a", route="default", view="served", window="1m", percentile="50"}'
        values: 0.1x20 38x39
    promql_expr_test:
      - eval_time: 15m
        expr: *fired
        exp_samples: []

  - name: nor is it with lean series
    interval: 15s
    input_series:
      - series: 'truetail_objective_seconds{job="shop", instance="a", route="default"}'
        values: 0.5x60
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="200"}'
        values: 0+30x60
      - series: 'truetail_inflight_stuck_requests{job="shop", instance="a", route="default"}'
        values: 0x20 80x39
      - series: 'truetail_inflight_oldest_seconds{job="shop", instance="a", route="default"}'
        values: 0x20 40x39
      - series: 'truetail_window_duration_seconds{job="shop", instance="a", view="served", window="1m", percentile="50"}'
        values: 0.1x20 38x39
    promql_expr_test:
      - eval_time: 15m
        expr: *fired
        exp_samples: []

  - name: a service with one worker sends one long reply
    interval: 15s
    input_series:
      - series: 'truetail_upstream_up{job="shop", instance="a"}'
        values: 1x60
      - series: 'truetail_objective_seconds{job="shop", instance="a", route="default"}'
        values: 0.5x60
      - series: 'truetail_accept_queue{job="shop", instance="a", side="upstream"}'
        values: 0x21 1x38
      - series: 'truetail_inflight_requests{job="shop", instance="a", route="default"}'
        values: 0x20 1x39
      - series: 'truetail_inflight_stuck_requests{job="shop", instance="a", route="default"}'
        values: 0x60
    promql_expr_test:
      - eval_time: 15m
        expr: *fired
        exp_samples: []

  - name: scrapes a minute apart still page
    interval: 1m
    input_series:
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="200"}'
        values: 0+600x5 3000x9
      - series: 'truetail_requests_total{job="shop", instance="a", route="default", code="500"}'
        values: 0x5 600+600x9
      - series: 'truetail_failures_total{job="shop", instance="a", route="default", outcome="error", reason="service_status"}'
        values: 0x5 600+600x9
    promql_expr_test:
      - eval_time: 9m
        expr: *fired
        exp_samples:
          - {labels: '{alertname="TruetailRequestsFailing", severity="critical"}', value: 1}

  - name: a lock of 25 s on a job that has just started
    interval: 15s
    input_series:
      - series: 'truetail_objective_ratio{job="shop", instance="a", route="default"}'
        values: 0.99x60
      - series: 'truetail_objective_requests_total{job="shop", instance="a", route="default"}'
        values: 0+1500x60
      - series: 'truetail_objective_misses_total{job="shop", instance="a", route="default"}'
        values: 0x4 1500 2500x54
    promql_expr_test:
      - eval_time: 15m
        expr: *fired
        exp_samples: []

  - name: a page names the kind of the incident
    interval: 15s
    input_series:
      - series: 'truetail_objective_ratio{job="shop", instance="a", route="default"}'
        values: 0.99x60
      - series: 'truetail_objective_requests_total{job="shop", instance="a", route="default"}'
        values: 0+1500x60
      - series: 'truetail_objective_misses_total{job="shop", instance="a", route="default"}'
        values: 0+750x60
      - series: 'truetail_incident_open{job="shop", instance="a", kind="slow_dependency"}'
        values: 1x60
      - series: 'truetail_incident_open{job="shop", instance="a", kind="more_load"}'
        values: 0x60
    alert_rule_test:
      - eval_time: 5m
        alertname: TruetailBudgetBurnFast
        exp_alerts:
          - exp_labels: {job: shop, route: default, severity: critical}
            exp_annotations:
              summary: "shop default: the error budget burns 50 times too fast, mostly through slow replies; the incident is slow_dependency"
              runbook: docs/runbook.md#truetailbudgetburnfast
              runbook_url: ""
