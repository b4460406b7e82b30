import { JOB, ROUTE, dashboard, graph, heatmap, percentile, query, ranking, rate, stat } from "./panels.mjs";

const NEEDS_ALL = 'With series = "lean", this needs the route "All".';
const BY_ROUTE = "namespace, route";

/** @type {(range?: string) => string} */
const burn = (range) =>
  `${rate("objective_misses_total", ROUTE, BY_ROUTE, range)} / ${rate("objective_requests_total", ROUTE, BY_ROUTE, range)}` +
  ` / (1 - max by (${BY_ROUTE}) (truetail_objective_ratio{${ROUTE}}))`;

/** @type {(view: "honest" | "served") => import("./panels.mjs").Query[]} */
const percentiles = (view) => [
  // Grafana asks for exemplars only with a panel's first query of a histogram.
  { ...query("p99", percentile(0.99, view)), exemplar: true },
  query("p50", percentile(0.5, view)),
  query("p99.9", percentile(0.999, view)),
  query("objective", `min(truetail_objective_seconds{${ROUTE}})`),
];

const requests = rate("requests_total", ROUTE);
// VictoriaMetrics refuses histogram_count, so where only native histograms are scraped, counters stand in.
const timed = `${rate("request_duration_seconds_count", ROUTE)} or ${rate("objective_requests_total", ROUTE)}`;
const buckets = `${rate("honest_duration_seconds_bucket", ROUTE, "le")} or on () ${rate("honest_duration_seconds", ROUTE)}`;
// Probes have no series of failures, and so they drop out of the difference.
const served = `clamp_min(sum(${rate("requests_total", ROUTE, BY_ROUTE)} - ${rate("failures_total", ROUTE, BY_ROUTE)}), 0)`;
const byReason =
  `${rate("failures_total", `${ROUTE}, reason!=""`, "outcome, reason")}` +
  ` or ${rate("failure_reasons_total", ROUTE, "outcome, reason")}`;

export default dashboard("overview", "What callers experience, and where the time goes.", [
  [
    4,
    stat({
      title: "Honest p99",
      description: "Over 5 minutes. An unserved request is charged its timeout, so failing fast cannot lower this.",
      unit: "s",
      queries: [query("", percentile(0.99, "honest", "", "5m"))],
    }),
    stat({
      title: "Requests",
      description: "Ended requests of every outcome.",
      unit: "reqps",
      queries: [query("", requests)],
    }),
    stat(
      {
        title: "Error budget left",
        description: "Of the worst route, over the time range shown. Below zero, it missed its objective.",
        unit: "percentunit",
        queries: [query("", `1 - max(${burn("$__range")} >= 0)`)],
      },
      [[null, "red"], [0, "orange"], [0.25, "green"]],
    ),
    stat({
      title: "Oldest in flight",
      description: "The age of the oldest request that has not ended. A hang shows here before any histogram has it.",
      unit: "s",
      queries: [query("", `max(truetail_inflight_oldest_seconds{${ROUTE}})`)],
    }),
  ],
  [
    9,
    graph(
      {
        title: "Honest percentiles",
        description: "All requests, with unserved ones charged their timeout. The dots are exemplars, and lead to traces.",
        unit: "s",
        queries: percentiles("honest"),
      },
      "log",
    ),
    graph(
      {
        title: "Served percentiles",
        description: `Only the requests that succeeded. Where this is below the honest view, the gap is failures. ${NEEDS_ALL}`,
        unit: "s",
        queries: percentiles("served"),
      },
      "log",
    ),
  ],
  [
    9,
    heatmap({
      title: "Latency over time",
      description: "The whole honest distribution. A band at the top is unserved requests, at their charge.",
      unit: "s",
      queries: [{ ...query("{{le}}", buckets), format: "heatmap", exemplar: true }],
    }),
    graph(
      {
        title: "Where the time went",
        description: "The mean request's real time, by phase. kernel is the proxy's own delay, and queue its pool's.",
        unit: "s",
        queries: [query("{{phase}}", `${rate("phase_seconds_total", ROUTE, "phase")} / scalar(${timed})`)],
      },
      "stacked",
    ),
  ],
  [
    8,
    graph(
      {
        title: "Outcomes",
        description: "Every request ends in exactly one.",
        unit: "reqps",
        queries: [query("ok", served), query("{{outcome}}", rate("failures_total", ROUTE, "outcome"))],
      },
      "stacked",
    ),
    graph({
      title: "Failures by reason",
      description: `Why requests were not ok. Empty while there are none. ${NEEDS_ALL}`,
      unit: "reqps",
      queries: [query("{{outcome}}: {{reason}}", `(${byReason}) > 0`)],
    }),
    graph({
      title: "Error budget burn",
      description: "At 1, a route uses its budget up exactly. A request counts as soon as it is overdue.",
      unit: "suffix:×",
      queries: [query("{{route}}", burn())],
    }),
  ],
  [
    8,
    graph({
      title: "Services that are down",
      description: "Instances whose service accepts no connections, and how often one went away. Neither needs traffic.",
      unit: "short",
      queries: [
        query("down", `sum(1 - truetail_upstream_up{${JOB}})`),
        query("outages in 5 minutes", `sum(increase(truetail_upstream_outages_total{${JOB}}[5m]))`),
      ],
    }),
    graph({
      title: "Stuck requests",
      description: "Overdue, and without progress from the service. The instance's live page names their endpoints.",
      unit: "short",
      queries: [query("{{route}}", `sum by (route) (truetail_inflight_stuck_requests{${ROUTE}})`)],
    }),
    graph({
      title: "Slow for another reason",
      description: "Requests that were slow only through their client are no misses. Long replies are, but page nobody.",
      unit: "reqps",
      queries: [
        query("slow clients", rate("objective_excused_total", ROUTE)),
        query("long replies", rate("objective_long_replies_total", ROUTE)),
      ],
    }),
  ],
  [
    8,
    graph({
      title: "Streams",
      description: "Those that are open, and those that the service broke off. Each of the latter is a miss.",
      unit: "short",
      queries: [
        query("open", `sum(truetail_streams_open{${ROUTE}})`),
        query("broken in 5 minutes", `sum(increase(truetail_streams_broken_total{${ROUTE}}[5m]))`),
      ],
    }),
    graph(
      {
        title: "Longest gap in a stream",
        description: "Each ended stream's longest wait for its next token. The wait for its first is its latency.",
        unit: "s",
        queries: [query("p99", percentile(0.99, "gap")), query("p50", percentile(0.5, "gap"))],
      },
      "log",
    ),
    graph(
      {
        title: "Length of a stream",
        description: "From the request's arrival to the stream's end. Empty while no stream has ended.",
        unit: "s",
        queries: [query("p99", percentile(0.99, "length")), query("p50", percentile(0.5, "length"))],
      },
      "log",
    ),
  ],
  [
    8,
    ranking("route", {
      title: "Slowest routes",
      description: "Each route's own honest p99, over the time range shown.",
      unit: "s",
      queries: [query("{{route}}", `sort_desc(topk(10, (${percentile(0.99, "honest", "route", "$__range")}) > 0))`)],
    }),
    ranking("instance", {
      title: "Slowest instances",
      description: "Each instance's own honest p99, over the time range shown.",
      unit: "s",
      queries: [query("{{instance}}", `sort_desc(topk(10, (${percentile(0.99, "honest", "instance", "$__range")}) > 0))`)],
    }),
  ],
]);
