// The pages load uPlot as a global.
import Chart from "uplot";

declare global {
  const uPlot: typeof Chart;
  type Plot = Chart;
  type PlotOptions = Chart.Options;
  type PlotAxis = Chart.Axis;
}
