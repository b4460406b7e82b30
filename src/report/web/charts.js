// Draws the charts of report/charts.rs with uPlot.
/* exported draw, drawAll */

/** @typedef {"seconds" | "rate" | "nines" | "clock" | "since_start"} Unit */
/**
 * @typedef {object} Chart
 * @property {Unit} x
 * @property {Unit} y
 * @property {number[]} xs
 * @property {{name: string, colour: string, values: (number | null)[]}[]} lines
 * @property {{axis: "x" | "y", at: number, label: string, colour: string}[]} marks
 * @property {[left: number, right: number, bottom: number, top: number, count: number][]} cells
 * @property {[began: number, ended: number][]} incidents
 */

const FONT = "Inter, system-ui, sans-serif";
const HEIGHT = 230;

const colour = (/** @type {string} */ name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const digits = (/** @type {number} */ value) => Number(value.toPrecision(3));

/** @type {Record<Unit, (value: number) => string>} */
const formats = {
  seconds: (value) => (value >= 0.9995 ? `${digits(value)} s` : `${digits(value * 1e3)} ms`),
  rate: (value) => `${digits(value)}/s`,
  nines: (value) => (value === 0 ? "min" : `p${Number((100 - 100 * 10 ** -value).toFixed(Math.max(0, Math.ceil(value) - 1)))}`),
  clock: (value) => new Date(1000 * value).toISOString().slice(11, 19),
  since_start: (value) => `${Math.floor(value / 60)}:${String(Math.floor(value % 60)).padStart(2, "0")}`,
};

/** @type {(chart: Chart, axis: "x" | "y") => [number, number]} */
function range(chart, axis) {
  const data = axis === "x" ? chart.xs : [...chart.lines.flatMap((line) => line.values), ...chart.cells.flatMap((cell) => [cell[2], cell[3]])];
  const values = [...data, ...chart.marks.filter((mark) => mark.axis === axis).map((mark) => mark.at)].filter((value) => value !== null);
  const [low, high] = [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
  if (chart[axis] === "seconds") return [Math.max(low, high / 1e6) / 1.3, high * 1.6];
  return chart[axis] === "rate" ? [0, high * 1.05] : [low, high];
}

/** @type {(unit: Unit) => PlotAxis} */
function axis(unit) {
  const line = { stroke: colour("line"), width: 1 };
  /** @type {PlotAxis} */
  const common = { stroke: colour("muted"), font: `11px ${FONT}`, grid: line, ticks: { show: false } };
  const values = (/** @type {Plot} */ _, /** @type {number[]} */ ticks) => ticks.map(formats[unit]);
  if (unit === "nines") return { ...common, values, size: 28, splits: (_, __, ___, most) => [0, Math.log10(2), 1, 2, 3, 4, 5, 6].filter((at) => at <= most) };
  if (unit !== "seconds") return { ...common, values, space: unit === "rate" ? 50 : 90, size: (plot, _, index) => (index === 0 ? 28 : 56) };
  /** @type {(plot: Plot, index: number, low: number, high: number) => number[]} */
  const splits = (_, __, low, high) => {
    const factors = high / low > 3000 ? [1] : high / low > 30 ? [1, 3] : [1, 2, 5];
    const decades = Array.from({ length: 16 }, (_, index) => 10 ** (index - 8));
    return decades.flatMap((decade) => factors.map((factor) => factor * decade)).filter((at) => at >= low && at <= high);
  };
  return { ...common, values, splits, filter: (_, ticks) => ticks, size: 56 };
}

/** @type {(plot: Plot, chart: Chart) => void} */
function drawCells(plot, { cells }) {
  const { ctx } = plot;
  const most = cells.reduce((most, cell) => Math.max(most, cell[4]), 1);
  const place = (/** @type {number} */ value, /** @type {string} */ scale) => Math.round(plot.valToPos(value, scale, true));
  ctx.fillStyle = colour("honest");
  for (const [left, right, bottom, top, count] of cells) {
    // Logarithmic, so that a single slow request stays visible.
    ctx.globalAlpha = 0.16 + (0.84 * Math.log(count)) / Math.log(most + 1);
    const [x, y] = [place(left, "x"), place(top, "y")];
    ctx.fillRect(x, y, Math.max(1, place(right, "x") - x), place(bottom, "y") - y);
  }
  ctx.globalAlpha = 1;
}

/** @type {(plot: Plot, chart: Chart) => void} */
function drawIncidents(plot, { incidents }) {
  const [{ ctx, bbox }, pixel] = [plot, devicePixelRatio];
  Object.assign(ctx, { fillStyle: colour("bad"), font: `600 ${11 * pixel}px ${FONT}`, textAlign: "right", textBaseline: "bottom" });
  for (const span of incidents) {
    const [left, right] = span.map((second) => plot.valToPos(second, "x", true));
    ctx.globalAlpha = 0.12;
    ctx.fillRect(left, bbox.top, Math.max(2 * pixel, right - left), bbox.height);
    ctx.globalAlpha = 1;
    ctx.fillText("incident", Math.max(right, bbox.left + 50 * pixel) - 3 * pixel, bbox.top + bbox.height - 3 * pixel);
  }
}

/** @type {(plot: Plot, chart: Chart) => void} */
function drawMarks(plot, { marks }) {
  const [{ ctx, bbox }, pixel] = [plot, devicePixelRatio];
  Object.assign(ctx, { font: `500 ${11 * pixel}px ${FONT}`, textBaseline: "bottom", lineWidth: pixel });
  ctx.setLineDash([4 * pixel, 4 * pixel]);
  marks.forEach((mark, index) => {
    const at = Math.round(plot.valToPos(mark.at, mark.axis, true));
    const [right, bottom] = [bbox.left + bbox.width, bbox.top + bbox.height];
    ctx.strokeStyle = ctx.fillStyle = colour(mark.colour);
    ctx.stroke(new Path2D(mark.axis === "x" ? `M${at} ${bbox.top}V${bottom}` : `M${bbox.left} ${at}H${right}`));
    const leftwards = mark.axis === "x" && at > bbox.left + bbox.width / 2;
    ctx.textAlign = leftwards ? "right" : "left";
    const [x, y] = mark.axis === "x" ? [at, bbox.top + 14 * pixel * (1 + (index % 2))] : [bbox.left, at - 3 * pixel];
    ctx.fillText(mark.label, x + (leftwards ? -5 : 5) * pixel, y);
  });
  ctx.setLineDash([]);
}

/** @type {Map<HTMLElement, {chart: Chart, plot: Plot}>} */
const drawn = new Map();

/** @type {(place: HTMLElement, chart: Chart | null) => void} */
function draw(place, chart) {
  // The reader's pointer keeps its place in the new chart, and the page its height.
  const pointer = drawn.get(place)?.plot.cursor;
  place.style.minHeight = `${place.offsetHeight}px`;
  requestAnimationFrame(() => (place.style.minHeight = ""));
  drawn.get(place)?.plot.destroy();
  drawn.delete(place);
  if (!chart) return;
  const value = (/** @type {Unit} */ unit) => (/** @type {Plot} */ _, /** @type {number?} */ at) => (at === null ? "" : formats[unit](at));
  const lines = chart.lines.map((line) => ({
    label: line.name,
    stroke: colour(line.colour),
    width: 2,
    value: value(chart.y),
    points: { show: chart.xs.length < 30, fill: colour(line.colour) },
  }));
  /** @type {PlotOptions} */
  const options = {
    width: place.clientWidth,
    height: HEIGHT + (lines.length ? 0 : 28),
    padding: [8, 28, 0, 0],
    legend: { show: lines.length > 0 },
    cursor: { show: lines.length > 0, y: false, drag: { x: false } },
    scales: {
      x: { time: chart.x === "clock", range: () => range(chart, "x") },
      y: { distr: chart.y === "seconds" ? 3 : 1, range: () => range(chart, "y") },
    },
    axes: [axis(chart.x), axis(chart.y)],
    series: [{ label: " ", value: value(chart.x) }, ...(lines.length ? lines : [{}])],
    hooks: { draw: [drawIncidents, drawCells, drawMarks].map((paint) => (plot) => paint(plot, chart)) },
  };
  const values = lines.length ? chart.lines.map((line) => line.values) : [chart.xs.map(() => null)];
  const plot = new uPlot(options, [chart.xs, ...values], place);
  drawn.set(place, { chart, plot });
  if (pointer?.left !== undefined && pointer.left >= 0) plot.setCursor({ left: pointer.left, top: pointer.top ?? 0 });
}

/** For a report, whose charts are in its markup. */
function drawAll() {
  for (const place of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-chart]"))) {
    draw(place, JSON.parse(place.dataset.chart ?? "null"));
  }
}

const redraw = () => [...drawn].forEach(([place, { chart }]) => draw(place, chart));
addEventListener("resize", redraw);
matchMedia("print").addEventListener("change", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
