// Draws each <figure> from the JSON inside it. Drag to zoom; double-click to zoom out.
(() => {
  const HEIGHT = 220;
  const COLOURS = 8;
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const figures = [...document.querySelectorAll("figure")];
  const plots = figures.map((figure) => JSON.parse(figure.querySelector("script").textContent));

  const ranges = new Map();
  for (const { unit, lines } of plots) {
    let [low, high] = ranges.get(unit) ?? [0, 0];
    for (const value of lines.flatMap((line) => line.values)) {
      [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
    ranges.set(unit, [low, high]);
  }

  const series = (plot) => (line, index) => {
    const own = () => colour(`line-${(line.colour ?? index) % COLOURS}`);
    return {
      label: line.name,
      stroke: own,
      fill: line.filled ? () => `${own()}30` : undefined,
      width: line.filled ? 1 : 1.5,
      dash: line.dashed ? [3, 5] : undefined,
      paths: plot.stepped ? uPlot.paths.stepped({ align: 1, alignGaps: 0 }) : undefined,
      points: { show: false },
    };
  };
  const axis = (label) => ({
    label,
    stroke: () => colour("faint"),
    grid: { stroke: () => colour("rule"), width: 1 },
    ticks: { show: false },
  });

  const charts = plots.map((plot, index) => {
    const [low, high] = ranges.get(plot.unit);
    const time = plot.dated ? "UTC" : "seconds";
    const options = {
      width: figures[index].clientWidth,
      height: HEIGHT,
      cursor: { sync: { key: "page" }, y: false },
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      scales: { x: { time: plot.dated }, y: { range: [low * 1.05, high * 1.05 || 1] } },
      axes: [axis(plot.dated ? undefined : time), axis(plot.unit)],
      series: [{ label: time }, ...plot.lines.map(series(plot))],
    };
    return new uPlot(options, [plot.times_s, ...plot.lines.map((line) => line.values)], figures[index]);
  });

  addEventListener("resize", () => {
    charts.forEach((chart, index) => chart.setSize({ width: figures[index].clientWidth, height: HEIGHT }));
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    charts.forEach((chart) => chart.redraw(false));
  });
})();
