import { ROUTE, dashboard, graph, heatmap, percentile, query, ranking, rate, stat } from "./panels.mjs";

const NEEDS_ALL = 'With series = "lean", this needs the route "All".';
const BY_ROUTE = "namespace, route";

/** @type {(range?: string) => string} */
const burn = (range) =>
  `${rate("objective_misses_total", ROUTE, BY_ROUTE, range)} / ${rate("objective_requests_total", ROUTE, BY_ROUTE, range)}` +
  ` / (1 - max by (${BY_ROUTE}) (truetail_objective_ratio{${ROUTE}}))`;

/** @type {(view: "honest" | "served") => import("./panels.mjs").Query[]} */
const percentiles = (view) => [
  query("p50", percentile(0.5, view)),
  { ...query("p99", percentile(0.99, view)), exemplar: true },
  query("p99.9", percentile(0.999, view)),
  query("objective", `min(truetail_objective_seconds{${ROUTE}})`),
];

const requests = rate("requests_total", ROUTE);
const timed =
  `${rate("request_duration_seconds_count", ROUTE)} or histogram_count(${rate("request_duration_seconds", ROUTE)})` +
  ` or ${rate("objective_requests_total", ROUTE)}`;
const buckets = `${rate("honest_duration_seconds_bucket", ROUTE, "le")} or on () ${rate("honest_duration_seconds", ROUTE)}`;
const byOutcome =
  `${rate("request_duration_seconds_count", ROUTE, "outcome")}` +
  ` or histogram_count(${rate("request_duration_seconds", ROUTE, "outcome")})`;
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
        description: `Every request ends in exactly one. ${NEEDS_ALL}`,
        unit: "reqps",
        queries: [query("{{outcome}}", byOutcome)],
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
    ranking({
      title: "Slowest routes",
      description: "Each route's own honest p99, over the time range shown.",
      unit: "s",
      queries: [query("{{route}}", `sort_desc(topk(10, (${percentile(0.99, "honest", "route", "$__range")}) > 0))`)],
    }),
    ranking({
      title: "Slowest instances",
      description: "Each instance's own honest p99, over the time range shown.",
      unit: "s",
      queries: [query("{{instance}}", `sort_desc(topk(10, (${percentile(0.99, "honest", "instance", "$__range")}) > 0))`)],
    }),
  ],
]);
