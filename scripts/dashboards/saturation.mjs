import { JOB, ROUTE, dashboard, graph, query, rate } from "./panels.mjs";

/** @type {(gauge: string, how?: string, by?: string) => string} */
const all = (gauge, how = "sum", by = "") => `${how} by (${by}) (truetail_${gauge}{${JOB}})`;

/** @type {(counter: string) => string} */
const each = (counter) => `rate(${counter}{${JOB}}[$__rate_interval])`;

const offered = `sum(truetail_estimated_utilization_ratio{${JOB}} * truetail_estimated_capacity_rps{${JOB}})`;

const waiting = rate("dependency_waiting_seconds_total", JOB, "dependency");

export default dashboard("saturation", "What is full, and how much load is left before the objective fails.", [
  [
    9,
    graph({
      title: "Load against capacity",
      description: "Summed over the instances that have an estimate. Above the knee, the objective is predicted to fail.",
      unit: "reqps",
      queries: [
        query("offered", offered),
        query("knee", all("estimated_knee_rps")),
        query("capacity", all("estimated_capacity_rps")),
      ],
    }),
    graph({
      title: "Utilisation of the service",
      description: "Offered rate over estimated capacity. Empty where there is no evidence of a pool.",
      unit: "percentunit",
      queries: [query("{{instance}}", all("estimated_utilization_ratio", "max", "instance"))],
    }),
  ],
  [
    8,
    graph({
      title: "The service's CPU",
      description: "In cores, summed over the instances whose service can be seen: on the same host, or in a shared process namespace.",
      unit: "short",
      queries: [
        query("used", rate("service_cpu_seconds_total", JOB)),
        query("waiting for a core", rate("service_cpu_waiting_seconds_total", JOB)),
        query("throttled", rate("service_cpu_throttled_seconds_total", JOB)),
        query("available", all("service_cpu_cores")),
      ],
    }),
    graph({
      title: "Load against the ceilings",
      description: "What the service's CPU and each dependency's pool allow. They are known at any load, and the lowest is the bottleneck.",
      unit: "reqps",
      queries: [
        query("requests", rate("requests_total", JOB)),
        query("CPU", all("estimated_cpu_capacity_rps")),
        query("{{dependency}}", all("estimated_dependency_capacity_rps", "sum", "dependency")),
      ],
    }),
    graph({
      title: "Age of the estimate",
      description: "An estimate is remembered for up to a day after the pool was last seen.",
      unit: "s",
      queries: [query("{{instance}}", all("estimated_age_seconds", "max", "instance"))],
    }),
  ],
  [
    8,
    graph({
      title: "Where a request's time goes",
      description: "The mean request's wait for each dependency, beside the service's CPU time for it.",
      unit: "s",
      queries: [
        query("{{dependency}}", `${waiting} / scalar(${rate("requests_total", JOB)})`),
        query("CPU", `${rate("service_cpu_seconds_total", JOB)} / ${rate("requests_total", JOB)}`),
      ],
    }),
    graph({
      title: "Time of a call",
      description: "The mean, by dependency. One whose connections carry several calls at once is left out.",
      unit: "s",
      queries: [query("{{dependency}}", `${waiting} / ${rate("dependency_calls_total", JOB, "dependency")}`)],
    }),
    graph({
      title: "Connections to dependencies",
      description: "A pool is full when all its connections wait. Replies lie unread while the service does not run.",
      unit: "short",
      queries: [
        query("{{dependency}} open", all("dependency_connections", "sum", "dependency")),
        query("{{dependency}} waiting", waiting),
        query("{{dependency}} unread", rate("dependency_unread_seconds_total", JOB, "dependency")),
      ],
    }),
    graph({
      title: "Trouble on the way to dependencies",
      description: "Connections that failed to open, and segments that had to be sent again.",
      unit: "ops",
      queries: [
        query("{{dependency}} failed to open", rate("dependency_failed_opens_total", JOB, "dependency")),
        query("{{dependency}} sent again", rate("dependency_retransmissions_total", JOB, "dependency")),
      ],
    }),
  ],
  [
    8,
    graph({
      title: "The service's memory",
      description: "The resident memory of its processes, added up.",
      unit: "bytes",
      queries: [query("{{instance}}", all("service_resident_memory_bytes", "max", "instance"))],
    }),
    graph({
      title: "The service's restarts",
      description: "Over the last five minutes.",
      unit: "short",
      queries: [query("{{instance}}", `increase(truetail_service_restarts_total{${JOB}}[5m])`)],
    }),
  ],
  [
    8,
    graph({
      title: "Workers and hidden queue",
      description: "The service's inferred workers, and the requests that wait for them where its own metrics cannot see.",
      unit: "short",
      queries: [query("workers", all("estimated_workers")), query("waiting", all("estimated_hidden_queue"))],
    }),
    graph({
      title: "Pools",
      description: "Exact means from integrals over time, so no burst falls between two scrapes.",
      unit: "short",
      queries: [
        query("{{pool}} active", rate("pool_active_seconds_total", JOB, "pool")),
        query("{{pool}} queued", rate("pool_queued_seconds_total", JOB, "pool")),
        query("{{pool}} limit", all("pool_limit", "sum", "pool")),
      ],
    }),
    graph({
      title: "Automatic limit",
      description: 'Why the limit changed, and what a dry run would have shed. It needs max_concurrency = "auto", or dry_run.',
      unit: "ops",
      queries: [
        query("{{pool}} {{reason}}", rate("pool_limit_changes_total", JOB, "pool, reason")),
        query("would shed", rate("would_shed_total", JOB)),
      ],
    }),
    graph({
      title: "In flight",
      description: "Requests that have begun and not ended, and open streams.",
      unit: "short",
      queries: [
        query("{{route}}", `sum by (route) (truetail_inflight_requests{${ROUTE}})`),
        query("streams", `sum(truetail_streams_open{${ROUTE}})`),
      ],
    }),
  ],
  [
    8,
    graph({
      title: "Accept queues",
      description: "How full the fullest listener's queue is, at the proxy and at a local service.",
      unit: "percentunit",
      queries: [query("{{side}}", `max by (side) (truetail_accept_queue{${JOB}} / truetail_accept_queue_limit{${JOB}})`)],
    }),
    graph({
      title: "Connections made and lost",
      description: "A dropped SYN costs its client a second or more, which no histogram can show.",
      unit: "ops",
      queries: [
        query("dropped at {{side}}", rate("accept_drops_total", JOB, "side")),
        query("opened to the service", rate("upstream_connects_total", JOB)),
        query("failed to open", rate("upstream_connect_failures_total", JOB)),
      ],
    }),
    graph({
      title: "Open connections",
      description: "From clients, and to the service.",
      unit: "short",
      queries: [query("clients", all("client_connections")), query("service", all("upstream_connections"))],
    }),
  ],
  [
    8,
    graph({
      title: "The proxy's stalls",
      description: "The share of time in which the worst instance could not run, or was held back by its CPU quota.",
      unit: "percentunit",
      queries: [
        query("stalled", `max(${each("truetail_stalled_seconds_total")})`),
        query("throttled", `max(${each("truetail_cpu_throttled_seconds_total")})`),
      ],
    }),
    graph({
      title: "The proxy's CPU",
      description: "As a share of one core. Near 100% for each worker, raise the setting workers.",
      unit: "percentunit",
      queries: [query("{{instance}}", `${each("process_cpu_seconds_total")} and on (instance) truetail_build_info{${JOB}}`)],
    }),
    graph({
      title: "The proxy's memory",
      description: "Resident memory over max_memory, where there is one. New requests are shed from 88%.",
      unit: "percentunit",
      queries: [query("{{instance}}", `process_resident_memory_bytes{${JOB}} / truetail_max_memory_bytes{${JOB}}`)],
    }),
    graph({
      title: "The proxy's file descriptors",
      description: "Open ones over the limit. New clients are refused from 75%.",
      unit: "percentunit",
      queries: [
        query(
          "{{instance}}",
          `process_open_fds{${JOB}} / process_max_fds{${JOB}} and on (instance) truetail_build_info{${JOB}}`,
        ),
      ],
    }),
  ],
]);
