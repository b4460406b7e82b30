# Made from config/prometheus/rules.yml by scripts/generate.mjs.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: truetail
spec:
  groups:
    # Buckets are summed first, and percentiles taken last. Native buckets are used where they are scraped.
    # Their sum is not recorded: Prometheus 2.42 discards such a sample whenever its rounding is unlucky.
    - name: truetail-latency
      rules:
        - record: job_route:truetail_honest_duration_seconds_bucket:rate5m
          expr: sum by (namespace, job, route, le) (rate(truetail_honest_duration_seconds_bucket[5m]))
        - record: job_route:truetail_honest_duration_seconds:p50_5m
          expr: |
            histogram_quantile(0.5, sum by (namespace, job, route) (rate(truetail_honest_duration_seconds[5m])))
            or histogram_quantile(0.5, job_route:truetail_honest_duration_seconds_bucket:rate5m)
        - record: job_route:truetail_honest_duration_seconds:p99_5m
          expr: |
            histogram_quantile(0.99, sum by (namespace, job, route) (rate(truetail_honest_duration_seconds[5m])))
            or histogram_quantile(0.99, job_route:truetail_honest_duration_seconds_bucket:rate5m)
        - record: job_route:truetail_honest_duration_seconds:p999_5m
          expr: |
            histogram_quantile(0.999, sum by (namespace, job, route) (rate(truetail_honest_duration_seconds[5m])))
            or histogram_quantile(0.999, job_route:truetail_honest_duration_seconds_bucket:rate5m)
        - record: job:truetail_honest_duration_seconds:p99_5m
          expr: |
            histogram_quantile(0.99, sum by (namespace, job) (rate(truetail_honest_duration_seconds[5m])))
            or histogram_quantile(0.99, sum without (route) (job_route:truetail_honest_duration_seconds_bucket:rate5m))
        - record: job_route:truetail_served_duration_seconds_bucket:rate5m
          expr: sum by (namespace, job, route, le) (rate(truetail_request_duration_seconds_bucket{outcome="ok"}[5m]))
        - record: job_route:truetail_served_duration_seconds:p50_5m
          expr: |
            histogram_quantile(0.5, sum by (namespace, job, route) (rate(truetail_request_duration_seconds{outcome="ok"}[5m])))
            or histogram_quantile(0.5, job_route:truetail_served_duration_seconds_bucket:rate5m)
        - record: job_route:truetail_served_duration_seconds:p99_5m
          expr: |
            histogram_quantile(0.99, sum by (namespace, job, route) (rate(truetail_request_duration_seconds{outcome="ok"}[5m])))
            or histogram_quantile(0.99, job_route:truetail_served_duration_seconds_bucket:rate5m)
        - record: job_route:truetail_served_duration_seconds:p999_5m
          expr: |
            histogram_quantile(0.999, sum by (namespace, job, route) (rate(truetail_request_duration_seconds{outcome="ok"}[5m])))
            or histogram_quantile(0.999, job_route:truetail_served_duration_seconds_bucket:rate5m)
        - record: job:truetail_served_duration_seconds:p99_5m
          expr: |
            histogram_quantile(0.99, sum by (namespace, job) (rate(truetail_request_duration_seconds{outcome="ok"}[5m])))
            or histogram_quantile(0.99, sum without (route) (job_route:truetail_served_duration_seconds_bucket:rate5m))
        - alert: TruetailHonestP99High
          expr: |
            job_route:truetail_honest_duration_seconds:p99_5m > max by (namespace, job, route) (truetail_objective_seconds)
            and max by (namespace, job, route) (truetail_objective_ratio) >= 0.99
            and sum by (namespace, job, route) (increase(truetail_objective_requests_total[5m])) >= 100
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} {{ $labels.route }}: the honest p99 is {{ $value | humanizeDuration }}, above the objective"
            runbook: docs/runbook.md#truetailhonestp99high

    # A burn rate of 1 uses up the error budget in exactly its period. These counters see a hang at once.
    - name: truetail-budget
      rules:
        - record: job_route:truetail_objective_budget:ratio
          expr: 1 - max by (namespace, job, route) (truetail_objective_ratio)
        - record: job_route:truetail_objective_burn:rate5m
          expr: |
            sum by (namespace, job, route) (rate(truetail_objective_misses_total[5m]))
            / sum by (namespace, job, route) (rate(truetail_objective_requests_total[5m]))
            / job_route:truetail_objective_budget:ratio
        - record: job_route:truetail_objective_burn:rate30m
          expr: |
            sum by (namespace, job, route) (rate(truetail_objective_misses_total[30m]))
            / sum by (namespace, job, route) (rate(truetail_objective_requests_total[30m]))
            / job_route:truetail_objective_budget:ratio
        - record: job_route:truetail_objective_burn:rate1h
          expr: |
            sum by (namespace, job, route) (rate(truetail_objective_misses_total[1h]))
            / sum by (namespace, job, route) (rate(truetail_objective_requests_total[1h]))
            / job_route:truetail_objective_budget:ratio
        - record: job_route:truetail_objective_burn:rate2h
          expr: |
            sum by (namespace, job, route) (rate(truetail_objective_misses_total[2h]))
            / sum by (namespace, job, route) (rate(truetail_objective_requests_total[2h]))
            / job_route:truetail_objective_budget:ratio
        - record: job_route:truetail_objective_burn:rate6h
          expr: |
            sum by (namespace, job, route) (rate(truetail_objective_misses_total[6h]))
            / sum by (namespace, job, route) (rate(truetail_objective_requests_total[6h]))
            / job_route:truetail_objective_budget:ratio
        - record: job_route:truetail_objective_burn:rate1d
          expr: |
            sum by (namespace, job, route) (rate(truetail_objective_misses_total[1d]))
            / sum by (namespace, job, route) (rate(truetail_objective_requests_total[1d]))
            / job_route:truetail_objective_budget:ratio
        - record: job_route:truetail_objective_burn:rate3d
          expr: |
            sum by (namespace, job, route) (rate(truetail_objective_misses_total[3d]))
            / sum by (namespace, job, route) (rate(truetail_objective_requests_total[3d]))
            / job_route:truetail_objective_budget:ratio
        # 2% of a 30-day budget in an hour, or 5% in six. The least number of misses guards low traffic.
        - alert: TruetailBudgetBurnFast
          expr: |
            (
              job_route:truetail_objective_burn:rate1h > 14.4 and job_route:truetail_objective_burn:rate5m > 14.4
              and sum by (namespace, job, route) (increase(truetail_objective_misses_total[1h])) >= 10
            ) or (
              job_route:truetail_objective_burn:rate6h > 6 and job_route:truetail_objective_burn:rate30m > 6
              and sum by (namespace, job, route) (increase(truetail_objective_misses_total[6h])) >= 20
            )
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.job }} {{ $labels.route }}: the error budget burns {{ $value | humanize }} times too fast"
            runbook: docs/runbook.md#truetailbudgetburnfast
        # 10% in a day, or 10% in three.
        - alert: TruetailBudgetBurnSlow
          expr: |
            (
              job_route:truetail_objective_burn:rate1d > 3 and job_route:truetail_objective_burn:rate2h > 3
              and sum by (namespace, job, route) (increase(truetail_objective_misses_total[1d])) >= 30
            ) or (
              job_route:truetail_objective_burn:rate3d > 1 and job_route:truetail_objective_burn:rate6h > 1
              and sum by (namespace, job, route) (increase(truetail_objective_misses_total[3d])) >= 50
            )
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} {{ $labels.route }}: the error budget burns {{ $value | humanize }} times too fast"
            runbook: docs/runbook.md#truetailbudgetburnslow

    - name: truetail-requests
      rules:
        # Most requests must be overdue, so that one long download wakes nobody.
        - alert: TruetailRequestsHanging
          expr: |
            truetail_inflight_oldest_seconds > 4 * truetail_objective_seconds
            and rate(truetail_objective_misses_total[2m]) > 0.5 * rate(truetail_objective_requests_total[2m])
            and increase(truetail_objective_misses_total[2m]) >= 3
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: requests to {{ $labels.route }} hang, the oldest for {{ $value | humanizeDuration }}"
            runbook: docs/runbook.md#truetailrequestshanging
        - alert: TruetailShedding
          expr: |
            sum by (namespace, job, route) (rate(truetail_failures_total{outcome="shed"}[5m]))
            / sum by (namespace, job, route) (rate(truetail_requests_total[5m])) > 0.01
            and sum by (namespace, job, route) (increase(truetail_failures_total{outcome="shed"}[5m])) >= 10
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} {{ $labels.route }}: {{ $value | humanizePercentage }} of requests are shed"
            runbook: docs/runbook.md#truetailshedding
        - alert: TruetailCallersGivingUp
          expr: |
            sum by (namespace, job, route) (rate(truetail_failures_total{outcome="abandoned"}[5m]))
            / sum by (namespace, job, route) (rate(truetail_requests_total[5m])) > 0.05
            and sum by (namespace, job, route) (increase(truetail_failures_total{outcome="abandoned"}[5m])) >= 20
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} {{ $labels.route }}: {{ $value | humanizePercentage }} of requests are abandoned"
            runbook: docs/runbook.md#truetailcallersgivingup

    - name: truetail-saturation
      rules:
        - alert: TruetailLittleHeadroom
          expr: |
            sum by (namespace, job) (truetail_estimated_utilization_ratio * truetail_estimated_capacity_rps)
            / sum by (namespace, job) (truetail_estimated_knee_rps or truetail_estimated_capacity_rps) > 0.9
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }}: the load is {{ $value | humanizePercentage }} of what the objective allows"
            runbook: docs/runbook.md#truetaillittleheadroom
        - alert: TruetailAcceptQueueOverflow
          expr: |
            increase(truetail_accept_drops_total[5m]) >= 10
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: the {{ $labels.side }} accept queue drops connections"
            runbook: docs/runbook.md#truetailacceptqueueoverflow
        - alert: TruetailProxyStalled
          expr: |
            rate(truetail_stalled_seconds_total[5m]) > 0.01
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: the proxy cannot run {{ $value | humanizePercentage }} of the time"
            runbook: docs/runbook.md#truetailproxystalled
        - alert: TruetailProxyThrottled
          expr: |
            rate(truetail_cpu_throttled_periods_total[5m]) / rate(truetail_cpu_periods_total[5m]) > 0.05
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: a CPU quota throttles the proxy in {{ $value | humanizePercentage }} of periods"
            runbook: docs/runbook.md#truetailproxythrottled

    - name: truetail-targets
      rules:
        # Known by the label that our scrape settings add, or by having been truetail within a day.
        - alert: TruetailTargetDown
          expr: |
            up{sidecar="truetail"} == 0
            or (up == 0 and on (namespace, job, instance) max_over_time(truetail_build_info[1d]))
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: truetail cannot be scraped"
            runbook: docs/runbook.md#truetailtargetdown
        - alert: TruetailTargetsGone
          expr: |
            group by (namespace, job) (max_over_time(truetail_build_info[1h])) unless on (namespace, job) up
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }}: no truetail is left to scrape"
            runbook: docs/runbook.md#truetailtargetsgone
        - alert: TruetailReloadFailed
          expr: |
            truetail_config_last_reload_successful == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: the settings file was refused, and a restart would fail"
            runbook: docs/runbook.md#truetailreloadfailed
