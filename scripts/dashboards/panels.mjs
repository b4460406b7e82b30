// The parts that both dashboards are made of.

/** @typedef {{expr: string, legendFormat: string, exemplar?: boolean, instant?: boolean, format?: string}} Query */
/** @typedef {{title: string, description: string, unit: string, queries: Query[]}} Content */
/** @typedef {Record<string, unknown>} Panel */

const datasource = { type: "prometheus", uid: "${datasource}" };

export const JOB = 'namespace=~"$namespace", job="$job"';
export const ROUTE = `${JOB}, route=~"$route"`;

/** @type {(legendFormat: string, expr: string) => Query} */
export const query = (legendFormat, expr) => ({ expr, legendFormat });

/** @type {(counter: string, selector: string, by?: string, range?: string) => string} */
export const rate = (counter, selector, by = "", range = "$__rate_interval") =>
  `sum by (${by}) (rate(truetail_${counter}{${selector}}[${range}]))`;

const HISTOGRAMS = {
  honest: ["honest_duration_seconds", ROUTE],
  served: ["request_duration_seconds", `${ROUTE}, outcome="ok"`],
  gap: ["stream_longest_gap_seconds", ROUTE],
  length: ["stream_duration_seconds", ROUTE],
};

/**
 * Buckets are summed first. Native ones are used where they are scraped, and else the classic ones.
 * @type {(share: number, histogram: keyof typeof HISTOGRAMS, by?: string, range?: string) => string}
 */
export const percentile = (share, histogram, by = "", range = undefined) => {
  const [name, selector] = HISTOGRAMS[histogram];
  const classic = rate(`${name}_bucket`, selector, by ? `${by}, le` : "le", range);
  return `histogram_quantile(${share}, ${rate(name, selector, by, range)}) or histogram_quantile(${share}, ${classic})`;
};

/** @type {(type: string, content: Content, options: object, defaults?: object) => Panel} */
const panel = (type, { title, description, unit, queries }, options, defaults = {}) => ({
  type,
  title,
  description,
  datasource,
  targets: queries.map((each, index) => ({ refId: String.fromCharCode(65 + index), datasource, ...each })),
  fieldConfig: { defaults: { unit, ...defaults }, overrides: [] },
  options,
});

/** @type {(content: Content, style?: "lines" | "stacked" | "log") => Panel} */
export const graph = (content, style = "lines") => {
  const custom = {
    lines: { fillOpacity: 0, axisSoftMin: 0 },
    stacked: { fillOpacity: 60, lineWidth: 0, stacking: { mode: "normal", group: "A" } },
    log: { fillOpacity: 0, scaleDistribution: { type: "log", log: 10 } },
  }[style];
  const legend = { showLegend: true, displayMode: "list", placement: "bottom", calcs: [] };
  return panel("timeseries", content, { legend, tooltip: { mode: "multi", sort: "desc" } }, { custom });
};

const latest = { calcs: ["lastNotNull"] };

/** @type {(content: Content) => Content} */
const instant = (content) => ({ ...content, queries: content.queries.map((each) => ({ ...each, instant: true })) });

/** @type {(content: Content, steps?: [number | null, string][]) => Panel} */
export const stat = (content, steps = [[null, "text"]]) =>
  panel(
    "stat",
    instant(content),
    { reduceOptions: latest, colorMode: "value", graphMode: "none" },
    { thresholds: { mode: "absolute", steps: steps.map(([value, color]) => ({ value, color })) } },
  );

/**
 * Without a displayName, Grafana leaves out the name of a bar that stands alone.
 * @type {(label: string, content: Content) => Panel}
 */
export const ranking = (label, content) =>
  panel(
    "bargauge",
    instant(content),
    { reduceOptions: latest, orientation: "horizontal", displayMode: "basic" },
    { displayName: `\${__field.labels.${label}}`, min: 0, color: { mode: "fixed", fixedColor: "orange" } },
  );

/** @type {(content: Content) => Panel} */
export const heatmap = (content) =>
  panel("heatmap", content, {
    calculate: false,
    color: { mode: "scheme", scheme: "Oranges", scale: "exponential", exponent: 0.3, steps: 64 },
    filterValues: { le: 1e-9 },
    yAxis: { unit: content.unit },
    exemplars: { color: "rgba(70, 130, 255, 0.9)" },
  });

/** @type {(name: string, selector: string, multi: boolean) => object} */
const variable = (name, selector, multi) => ({
  type: "query",
  name,
  datasource,
  query: `label_values(truetail_objective_seconds{${selector}}, ${name})`,
  refresh: 2,
  sort: 1,
  ...(multi && { multi, includeAll: true, allValue: ".*", current: { selected: true, text: "All", value: "$__all" } }),
});

/**
 * Each row is its height, and panels that share its width.
 * @type {(name: string, description: string, rows: [number, ...Panel[]][]) => object}
 */
export const dashboard = (name, description, rows) => {
  const panels = rows.flatMap(([h, ...row], index) => {
    const [w, y] = [24 / row.length, rows.slice(0, index).reduce((sum, [height]) => sum + height, 0)];
    return row.map((each, column) => ({ ...each, gridPos: { x: column * w, y, w, h } }));
  });
  const source = { type: "datasource", name: "datasource", label: "data source", query: "prometheus" };
  return {
    uid: `truetail-${name}`,
    title: `truetail: ${name}`,
    description,
    tags: ["truetail"],
    schemaVersion: 39,
    graphTooltip: 1,
    refresh: "30s",
    time: { from: "now-1h", to: "now" },
    links: [{ type: "dashboards", title: "truetail", tags: ["truetail"], includeVars: true, keepTime: true }],
    templating: {
      list: [source, variable("job", "", false), variable("namespace", 'job="$job"', true), variable("route", JOB, true)],
    },
    panels: panels.map((each, index) => ({ id: index + 1, ...each })),
  };
};
