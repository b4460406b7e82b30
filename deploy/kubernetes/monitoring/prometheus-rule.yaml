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
        # The p99 includes the time of slow clients, so the misses must bear it out.
        - alert: TruetailHonestP99High
          expr: |
            job_route:truetail_honest_duration_seconds:p99_5m > max by (namespace, job, route) (truetail_objective_seconds)
            and max by (namespace, job, route) (truetail_objective_ratio) >= 0.99
            and sum by (namespace, job, route) (increase(truetail_objective_requests_total[5m])) >= 100
            and job_route:truetail_objective_late:increase5m
              > 0.01 * sum by (namespace, job, route) (increase(truetail_objective_requests_total[5m]))
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $labels.job }} {{ $labels.route }}: the honest p99 is {{ $value | humanizeDuration }}, above the objective
              {{- with printf `sum by (kind) (truetail_incident_open{namespace=%q, job=%q}) > 0` $labels.namespace $labels.job
              | query }}; the incident is {{ range $index, $each := . }}{{ if $index }}, {{ end }}{{ $each | label "kind" }}{{ end }}{{ end }}
            runbook: docs/runbook.md#truetailhonestp99high
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailhonestp99high{{ end }}"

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
        # These are the misses without the long replies, which began in time and kept coming, and so page nobody.
        - record: job_route:truetail_objective_late:increase5m
          expr: |
            sum by (namespace, job, route) (increase(truetail_objective_misses_total[5m]))
            - sum by (namespace, job, route) (increase(truetail_objective_long_replies_total[5m]))
            or sum by (namespace, job, route) (increase(truetail_objective_misses_total[5m]))
        - record: job_route:truetail_objective_late:increase30m
          expr: |
            sum by (namespace, job, route) (increase(truetail_objective_misses_total[30m]))
            - sum by (namespace, job, route) (increase(truetail_objective_long_replies_total[30m]))
            or sum by (namespace, job, route) (increase(truetail_objective_misses_total[30m]))
        - record: job_route:truetail_objective_late:increase1h
          expr: |
            sum by (namespace, job, route) (increase(truetail_objective_misses_total[1h]))
            - sum by (namespace, job, route) (increase(truetail_objective_long_replies_total[1h]))
            or sum by (namespace, job, route) (increase(truetail_objective_misses_total[1h]))
        - record: job_route:truetail_objective_late:increase6h
          expr: |
            sum by (namespace, job, route) (increase(truetail_objective_misses_total[6h]))
            - sum by (namespace, job, route) (increase(truetail_objective_long_replies_total[6h]))
            or sum by (namespace, job, route) (increase(truetail_objective_misses_total[6h]))
        # This is the commonest reason of failure, where it explains more of the misses than slow replies do.
        # With lean series it has no reason, and the summaries take the commonest one of the whole service.
        - record: job_route_reason:truetail_misses:top5m
          expr: |
            topk by (namespace, job, route) (
              1, sum by (namespace, job, route, reason) (rate(truetail_failures_total{outcome!="rejected"}[5m]))
            )
            and on (namespace, job, route) sum by (namespace, job, route) (rate(truetail_failures_total{outcome!="rejected"}[5m]))
              > 0.5 * sum by (namespace, job, route) (rate(truetail_objective_misses_total[5m]))
        # 2% of a 30-day budget in an hour, or 5% in six. The least number of misses guards low traffic.
        # A young job has so short a past that one brief event reaches those rates. So a good minute ends the page.
        - alert: TruetailBudgetBurnFast
          expr: |
            ((
              job_route:truetail_objective_late:increase1h
                / sum by (namespace, job, route) (increase(truetail_objective_requests_total[1h]))
                / job_route:truetail_objective_budget:ratio > 14.4
              and job_route:truetail_objective_late:increase5m
                / sum by (namespace, job, route) (increase(truetail_objective_requests_total[5m]))
                / job_route:truetail_objective_budget:ratio > 14.4
              and job_route:truetail_objective_late:increase1h >= 10
            ) or (
              job_route:truetail_objective_late:increase6h
                / sum by (namespace, job, route) (increase(truetail_objective_requests_total[6h]))
                / job_route:truetail_objective_budget:ratio > 6
              and job_route:truetail_objective_late:increase30m
                / sum by (namespace, job, route) (increase(truetail_objective_requests_total[30m]))
                / job_route:truetail_objective_budget:ratio > 6
              and job_route:truetail_objective_late:increase6h >= 20
            ))
            unless job_route:truetail_objective_late:increase1m < job_route:truetail_objective_budget:ratio
              * sum by (namespace, job, route) (increase(truetail_objective_requests_total[1m]))
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.job }} {{ $labels.route }}: the error budget burns {{ $value | humanize }} times too fast, mostly through
              {{ with printf `job_route_reason:truetail_misses:top5m{namespace=%q, job=%q, route=%q, reason!=""}
              or topk(1, rate(truetail_failure_reasons_total{namespace=%[1]q, job=%[2]q, outcome!="rejected"}[5m]))
              and on () job_route_reason:truetail_misses:top5m{namespace=%[1]q, job=%[2]q, route=%[3]q}`
              $labels.namespace $labels.job $labels.route | query }}{{ . | first | label "reason" }}{{ else }}slow replies{{ end }}
              {{- with printf `sum by (kind) (truetail_incident_open{namespace=%q, job=%q}) > 0` $labels.namespace $labels.job
              | query }}; the incident is {{ range $index, $each := . }}{{ if $index }}, {{ end }}{{ $each | label "kind" }}{{ end }}{{ end }}
            runbook: docs/runbook.md#truetailbudgetburnfast
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailbudgetburnfast{{ end }}"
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
            summary: >-
              {{ $labels.job }} {{ $labels.route }}: the error budget burns {{ $value | humanize }} times too fast, mostly through
              {{ with printf `job_route_reason:truetail_misses:top5m{namespace=%q, job=%q, route=%q, reason!=""}
              or topk(1, rate(truetail_failure_reasons_total{namespace=%[1]q, job=%[2]q, outcome!="rejected"}[5m]))
              and on () job_route_reason:truetail_misses:top5m{namespace=%[1]q, job=%[2]q, route=%[3]q}`
              $labels.namespace $labels.job $labels.route | query }}{{ . | first | label "reason" }}{{ else }}slow replies{{ end }}
              {{- with printf `sum by (kind) (truetail_incident_open{namespace=%q, job=%q}) > 0` $labels.namespace $labels.job
              | query }}; the incident is {{ range $index, $each := . }}{{ if $index }}, {{ end }}{{ $each | label "kind" }}{{ end }}{{ end }}
            runbook: docs/runbook.md#truetailbudgetburnslow
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailbudgetburnslow{{ end }}"

    # These page within three minutes. A cause waits less than its symptoms, so that alertmanager.yml can hold them back.
    - name: truetail-outages
      rules:
        # A target is known by the label that our scrape settings add, or by having been truetail within a day.
        - record: instance:truetail_target:up
          expr: |
            up{sidecar="truetail"}
            or (up and on (namespace, job, instance) max_over_time(truetail_build_info[1d]))
        # An instance has five minutes to come up for the first time. Until then it is starting, and not down.
        - record: instance:truetail_young:bool
          expr: |
            group by (namespace, job, instance, pod) (instance:truetail_target:up or truetail_upstream_up)
            unless on (namespace, job, instance, pod) (up offset 5m or truetail_upstream_up offset 5m)
        - record: instance:truetail_starting:bool
          expr: |
            instance:truetail_young:bool
            unless on (namespace, job, instance, pod) (
              max_over_time(truetail_upstream_up[10m]) == 1 or truetail_upstream_outages_total > 0
            )
        # The codes that truetail itself sends are left out. A window of a minute is empty where scrapes are rare.
        - record: instance_route:truetail_answers:rate1m
          expr: |
            sum without (method, code) (
              rate(truetail_requests_total{code!~"400|408|414|431|499|50[234]|CANCELLED|DEADLINE_EXCEEDED|UNAVAILABLE"}[1m])
              or rate(truetail_requests_total{code!~"400|408|414|431|499|50[234]|CANCELLED|DEADLINE_EXCEEDED|UNAVAILABLE"}[3m])
            )
            or 0 * truetail_objective_seconds
        - record: instance:truetail_restarts:increase5m
          expr: |
            (increase(truetail_upstream_outages_total[5m]) + changes(process_start_time_seconds[5m]))
            or increase(truetail_upstream_outages_total[5m])
        # This is 1 while connections wait for a service that answers nothing, and is busy with no reply that moves.
        # Some servers listen before they have loaded their application, so a young one must have answered before.
        - record: instance:truetail_frozen:bool
          expr: |
            group without (side) (truetail_accept_queue{side="upstream"} > 0)
            unless on (namespace, job, instance) (
              instance_route:truetail_answers:rate1m > 0 or truetail_inflight_requests > truetail_inflight_stuck_requests
            )
            unless on (namespace, job, instance) (
              instance:truetail_young:bool
              unless on (namespace, job, instance) max_over_time(instance_route:truetail_answers:rate1m[10m]) > 0
            )
            or 0 * truetail_upstream_up
        - record: instance:truetail_down:bool
          expr: |
            group by (namespace, job, instance) (instance:truetail_target:up == 0 or truetail_upstream_up == 0)
            unless on (namespace, job, instance) instance:truetail_starting:bool
        # An instance that is out pages if most of its fleet is out with it, and else warns.
        - record: job:truetail_instances_out:ratio
          expr: |
            avg by (namespace, job) (
              group by (namespace, job, instance) (
                instance:truetail_down:bool
                or instance:truetail_restarts:increase5m >= 3
                or instance:truetail_frozen:bool == 1
              )
              or 0 * group by (namespace, job, instance) (
                (instance:truetail_target:up or truetail_upstream_up)
                unless on (namespace, job, instance) instance:truetail_starting:bool
              )
            )
        - alert: TruetailServiceDown
          expr: |
            truetail_upstream_up == 0
            and on (namespace, job, instance) instance:truetail_down:bool
            and on (namespace, job) job:truetail_instances_out:ratio > 0.5
          for: 90s
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: the service accepts no connections"
            runbook: docs/runbook.md#truetailservicedown
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailservicedown{{ end }}"
        - alert: TruetailServiceDown
          expr: |
            truetail_upstream_up == 0
            and on (namespace, job, instance) instance:truetail_down:bool
            unless on (namespace, job) job:truetail_instances_out:ratio > 0.5
          for: 90s
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: the service accepts no connections"
            runbook: docs/runbook.md#truetailservicedown
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailservicedown{{ end }}"
        - alert: TruetailTargetDown
          expr: |
            instance:truetail_target:up == 0
            and on (namespace, job, instance) instance:truetail_down:bool
            and on (namespace, job) job:truetail_instances_out:ratio > 0.5
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: truetail cannot be scraped"
            runbook: docs/runbook.md#truetailtargetdown
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailtargetdown{{ end }}"
        - alert: TruetailTargetDown
          expr: |
            instance:truetail_target:up == 0
            and on (namespace, job, instance) instance:truetail_down:bool
            unless on (namespace, job) job:truetail_instances_out:ratio > 0.5
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: truetail cannot be scraped"
            runbook: docs/runbook.md#truetailtargetdown
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailtargetdown{{ end }}"
        - alert: TruetailCrashLooping
          expr: |
            round(instance:truetail_restarts:increase5m >= 3)
            and on (namespace, job) job:truetail_instances_out:ratio > 0.5
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: the service or its proxy has gone away {{ $value }} times in 5 minutes"
            runbook: docs/runbook.md#truetailcrashlooping
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailcrashlooping{{ end }}"
        - alert: TruetailCrashLooping
          expr: |
            round(instance:truetail_restarts:increase5m >= 3)
            unless on (namespace, job) job:truetail_instances_out:ratio > 0.5
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: the service or its proxy has gone away {{ $value }} times in 5 minutes"
            runbook: docs/runbook.md#truetailcrashlooping
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailcrashlooping{{ end }}"
        - alert: TruetailServiceFrozen
          expr: |
            instance:truetail_frozen:bool == 1
            and on (namespace, job) job:truetail_instances_out:ratio > 0.5
          for: 90s
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: the service listens, but takes no connection from its queue"
            runbook: docs/runbook.md#truetailservicefrozen
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailservicefrozen{{ end }}"
        - alert: TruetailServiceFrozen
          expr: |
            instance:truetail_frozen:bool == 1
            unless on (namespace, job) job:truetail_instances_out:ratio > 0.5
          for: 90s
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: the service listens, but takes no connection from its queue"
            runbook: docs/runbook.md#truetailservicefrozen
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailservicefrozen{{ end }}"
        # The first part wants a quarter of a minute's requests stuck, and far older than those that get an answer, as
        # they are not in an overload. The second bridges the moment at which a few callers time out and ask again.
        # With lean series, the windows have no route.
        - alert: TruetailRequestsHanging
          expr: |
            (
              truetail_inflight_oldest_seconds > 4 * truetail_objective_seconds
              and truetail_inflight_stuck_requests >= 2
              and 3 * truetail_inflight_stuck_requests >= 60 * instance_route:truetail_answers:rate1m
              unless truetail_inflight_oldest_seconds
                <= 2 * max without (view, window, percentile) (truetail_window_duration_seconds{view="served", percentile="50"})
              unless truetail_inflight_oldest_seconds <= ignoring (route) group_left
                2 * max without (view, window, percentile) (truetail_window_duration_seconds{route="", view="served", percentile="50"})
            ) or (
              max_over_time(truetail_inflight_oldest_seconds[45s]) > 4 * truetail_objective_seconds
              and max_over_time(truetail_inflight_stuck_requests[45s]) >= 2
              and instance_route:truetail_answers:rate1m == 0
            )
          for: 90s
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.job }} on {{ $labels.instance }}: requests to {{ $labels.route }} hang, the oldest for {{ $value | humanizeDuration }}
              {{- with printf `sum by (kind) (truetail_incident_open{namespace=%q, job=%q}) > 0` $labels.namespace $labels.job
              | query }}; the incident is {{ range $index, $each := . }}{{ if $index }}, {{ end }}{{ $each | label "kind" }}{{ end }}{{ end }}
            runbook: docs/runbook.md#truetailrequestshanging
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailrequestshanging{{ end }}"
        - record: job_route:truetail_requests:rate1m
          expr: sum by (namespace, job, route) (rate(truetail_requests_total[1m]) or rate(truetail_requests_total[3m]))
        - record: job_route:truetail_objective_late:increase1m
          expr: |
            sum by (namespace, job, route) (increase(truetail_objective_misses_total[1m]))
            - sum by (namespace, job, route) (increase(truetail_objective_long_replies_total[1m]))
            or sum by (namespace, job, route) (increase(truetail_objective_misses_total[1m]))
        # Callers who leave are failures only while the objective's counters say that they were not served.
        - record: job_route_reason:truetail_failures:rate1m
          expr: |
            sum by (namespace, job, route, outcome, reason) (
              rate(truetail_failures_total{outcome=~"error|timeout|shed"}[1m])
              or rate(truetail_failures_total{outcome=~"error|timeout|shed"}[3m])
              or rate(truetail_failures_total{outcome="abandoned"}[1m])
                and on (namespace, job, route)
                job_route:truetail_objective_late:increase1m > 0.25 * 60 * job_route:truetail_requests:rate1m
            )
        - alert: TruetailRequestsFailing
          expr: |
            clamp_max(sum by (namespace, job, route) (job_route_reason:truetail_failures:rate1m) / job_route:truetail_requests:rate1m, 1) > 0.25
            and sum by (namespace, job, route) (increase(truetail_failures_total{outcome!="rejected"}[3m])) >= 5
          for: 105s
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.job }} {{ $labels.route }}: {{ $value | humanizePercentage }} of requests fail
              {{ with printf `topk(1, job_route_reason:truetail_failures:rate1m{namespace=%q, job=%q, route=%q, reason!=""} > 0)
              or topk(1, rate(truetail_failure_reasons_total{namespace=%[1]q, job=%[2]q, outcome!="rejected"}[3m]) > 0)`
              $labels.namespace $labels.job $labels.route | query }}as {{ . | first | label "reason" }}{{ end }}
              {{- with printf `sum by (kind) (truetail_incident_open{namespace=%q, job=%q}) > 0` $labels.namespace $labels.job
              | query }}; the incident is {{ range $index, $each := . }}{{ if $index }}, {{ end }}{{ $each | label "kind" }}{{ end }}{{ end }}
            runbook: docs/runbook.md#truetailrequestsfailing
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailrequestsfailing{{ end }}"

    - name: truetail-requests
      rules:
        # Where over a quarter break, TruetailRequestsFailing pages. One restart breaks many at once, and ends before `for`.
        - alert: TruetailStreamsBroken
          expr: |
            sum by (namespace, job, route) (rate(truetail_streams_broken_total[5m]))
            / sum by (namespace, job, route) (rate(truetail_objective_requests_total[5m]))
            > job_route:truetail_objective_budget:ratio
            and sum by (namespace, job, route) (increase(truetail_streams_broken_total[5m])) >= 3
          for: 6m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} {{ $labels.route }}: the service breaks off {{ $value | humanizePercentage }} of replies in mid-stream"
            runbook: docs/runbook.md#truetailstreamsbroken
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailstreamsbroken{{ end }}"
        - alert: TruetailLongReplies
          expr: |
            sum by (namespace, job, route) (rate(truetail_objective_long_replies_total[30m]))
            / sum by (namespace, job, route) (rate(truetail_objective_requests_total[30m]))
            > job_route:truetail_objective_budget:ratio
            and sum by (namespace, job, route) (increase(truetail_objective_long_replies_total[30m])) >= 10
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} {{ $labels.route }}: {{ $value | humanizePercentage }} of replies begin in time and end after the objective"
            runbook: docs/runbook.md#truetaillongreplies
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetaillongreplies{{ end }}"
        - alert: TruetailShedding
          expr: |
            sum by (namespace, job, route) (rate(truetail_failures_total{outcome="shed"}[5m]))
            / sum by (namespace, job, route) (rate(truetail_requests_total[5m])) > 0.01
            and sum by (namespace, job, route) (increase(truetail_failures_total{outcome="shed"}[5m])) >= 10
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $labels.job }} {{ $labels.route }}: {{ $value | humanizePercentage }} of requests are shed
              {{ with printf `topk(1, job_route_reason:truetail_failures:rate1m{namespace=%q, job=%q, route=%q, outcome="shed", reason!=""} > 0)
              or topk(1, rate(truetail_failure_reasons_total{namespace=%[1]q, job=%[2]q, outcome="shed"}[3m]) > 0)`
              $labels.namespace $labels.job $labels.route | query }}as {{ . | first | label "reason" }}{{ end }}
              {{- with printf `sum by (kind) (truetail_incident_open{namespace=%q, job=%q}) > 0` $labels.namespace $labels.job
              | query }}; the incident is {{ range $index, $each := . }}{{ if $index }}, {{ end }}{{ $each | label "kind" }}{{ end }}{{ end }}
            runbook: docs/runbook.md#truetailshedding
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailshedding{{ end }}"
        # Callers who merely change their minds are no misses, and stay quiet.
        - alert: TruetailCallersGivingUp
          expr: |
            sum by (namespace, job, route) (rate(truetail_failures_total{outcome="abandoned"}[5m]))
            / sum by (namespace, job, route) (rate(truetail_requests_total[5m])) > 0.05
            and sum by (namespace, job, route) (increase(truetail_failures_total{outcome="abandoned"}[5m])) >= 20
            and job_route:truetail_objective_late:increase5m > 0.05 * sum by (namespace, job, route) (increase(truetail_requests_total[5m]))
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $labels.job }} {{ $labels.route }}: {{ $value | humanizePercentage }} of requests are abandoned
              {{- with printf `sum by (kind) (truetail_incident_open{namespace=%q, job=%q}) > 0` $labels.namespace $labels.job
              | query }}; the incident is {{ range $index, $each := . }}{{ if $index }}, {{ end }}{{ $each | label "kind" }}{{ end }}{{ end }}
            runbook: docs/runbook.md#truetailcallersgivingup
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailcallersgivingup{{ end }}"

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
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetaillittleheadroom{{ end }}"
        - alert: TruetailAcceptQueueOverflow
          expr: |
            increase(truetail_accept_drops_total[5m]) >= 10
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: the {{ $labels.side }} accept queue drops connections"
            runbook: docs/runbook.md#truetailacceptqueueoverflow
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailacceptqueueoverflow{{ end }}"
        - alert: TruetailProxyStalled
          expr: |
            rate(truetail_stalled_seconds_total[5m]) > 0.01
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: the proxy cannot run {{ $value | humanizePercentage }} of the time"
            runbook: docs/runbook.md#truetailproxystalled
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailproxystalled{{ end }}"
        - alert: TruetailProxyThrottled
          expr: |
            rate(truetail_cpu_throttled_periods_total[5m]) / rate(truetail_cpu_periods_total[5m]) > 0.05
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: a CPU quota throttles the proxy in {{ $value | humanizePercentage }} of periods"
            runbook: docs/runbook.md#truetailproxythrottled
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailproxythrottled{{ end }}"

    # docs/how-to/autoscale.md explains these. At a load of 1, an instance is about to miss its objective.
    - name: truetail-autoscaling
      interval: 15s
      rules:
        # An instance without an estimate is taken to be full at this many requests in flight. Set it for your services.
        - record: instance:truetail_concurrency:full
          expr: 10 * group by (namespace, job, instance, pod) (truetail_build_info)
        - record: instance:truetail_concurrency:rate1m
          expr: |
            sum by (namespace, job, instance, pod) (
              rate(truetail_pool_active_seconds_total[1m]) + rate(truetail_pool_queued_seconds_total[1m])
            )
            or 0 * instance:truetail_concurrency:full
        # Shed requests are never in flight, so the concurrency is raised by what they would have added.
        - record: instance:truetail_offered_to_admitted:ratio1m
          expr: |
            1 / clamp_min(
              1 - sum by (namespace, job, instance, pod) (rate(truetail_failures_total{outcome="shed"}[1m]))
                / (sum by (namespace, job, instance, pod) (rate(truetail_requests_total[1m])) > 0),
              0.1
            )
            or 1 + 0 * instance:truetail_concurrency:full
        - record: instance:truetail_load:ratio
          expr: |
            max by (namespace, job, instance, pod) (
              truetail_estimated_utilization_ratio * truetail_estimated_capacity_rps
              / (truetail_estimated_knee_rps > 0 or truetail_estimated_capacity_rps)
            )
            or instance:truetail_concurrency:rate1m * instance:truetail_offered_to_admitted:ratio1m
              / instance:truetail_concurrency:full
        - record: job:truetail_load:sum
          expr: sum by (namespace, job) (instance:truetail_load:ratio)

    - name: truetail-targets
      rules:
        - alert: TruetailTargetsGone
          expr: |
            group by (namespace, job) (max_over_time(truetail_build_info[1h])) unless on (namespace, job) up
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }}: no truetail is left to scrape"
            runbook: docs/runbook.md#truetailtargetsgone
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailtargetsgone{{ end }}"
        - alert: TruetailReloadFailed
          expr: |
            truetail_config_last_reload_successful == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.job }} on {{ $labels.instance }}: the settings file was refused, and a restart would fail"
            runbook: docs/runbook.md#truetailreloadfailed
            runbook_url: "{{ with $externalLabels.truetail_runbook }}{{ . }}#truetailreloadfailed{{ end }}"
