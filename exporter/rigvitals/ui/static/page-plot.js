// One figure: its axes, its lines, its cursor and the values under it. `state` is shared by all on the page.
const HEIGHT = 230;
const COLOURS = 8;
const FONT = "12px system-ui, sans-serif";
const TICK_PX = 96;
const SNAP_PX = 8;
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function append(parent, tag, className, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function linesOf(plot) {
  return plot.lines.map((line, index) => {
    const [lows, highs] = line.ranges ?? [line.values, line.values];
    const name = `line-${(line.colour ?? index) % COLOURS}`;
    const look = { css: `var(--${name})`, colour: () => colour(name), crowded: plot.lines.length > 2, shown: true };
    return { ...line, ...look, lows, highs, times: line.times_s ?? plot.times_s, stepped: plot.stepped };
  });
}

class Figure {
  constructor(element, plot, lines, range, state) {
    Object.assign(this, { element, plot, lines, state });
    this.frame = append(element, "div", "plot");
    this.frame.tabIndex = 0;
    this.frame.setAttribute("role", "application");
    this.frame.setAttribute("aria-label", `${plot.title}: a plot. The arrow keys move the cursor.`);
    this.chart = new uPlot(this.options(range), [state.whole, [null, null]], this.frame);
    this.cursor = append(this.chart.over, "div", "cursor");
    this.selection = append(this.chart.over, "div", "selection");
    this.time = append(element, "p", "time");
    const legend = append(element, "div", "u-legend");
    this.values = lines.map((line) => this.legendEntry(legend, line));
  }

  get shown() {
    return this.lines.filter((line) => line.shown);
  }

  options(range) {
    const { state, plot } = this;
    const axis = { stroke: () => colour("faint"), font: FONT, ticks: { show: false } };
    const grid = { stroke: () => colour("rule"), width: 1 };
    const ticks = ({ bbox }) => timeTicks(state.clock, state.view, Math.floor(bbox.width / uPlot.pxRatio / TICK_PX));
    const time = {
      label: state.clock ? `time, ${state.clock.zone}` : "elapsed time (h:mm:ss)",
      labelFont: FONT,
      labelSize: 18,
      size: state.clock?.dated ? 46 : 30,
      splits: (chart) => ticks(chart).times,
      values: (chart) => ticks(chart).labels,
    };
    const height = { size: state.axisPx, values: (_, all) => all.map((value) => amount(value, plot.unit)) };
    return {
      width: this.element.clientWidth,
      height: HEIGHT,
      padding: [10, 34, 0, 0],
      cursor: { show: false },
      legend: { show: false },
      scales: { x: { time: false, range: () => state.view }, y: { range: () => range } },
      axes: [time, height].map((own) => ({ ...axis, grid, ...own })),
      series: [{}, {}],
      hooks: { draw: [(chart) => this.draw(chart)] },
    };
  }

  legendEntry(legend, line) {
    const entry = append(legend, "span", "entry");
    const button = append(entry, "button", "u-label", line.name);
    button.style.setProperty("--own", line.css);
    button.classList.toggle("dashed", line.dashed);
    button.setAttribute("aria-pressed", true);
    button.addEventListener("click", () => {
      button.setAttribute("aria-pressed", (line.shown = !line.shown));
      this.chart.redraw();
    });
    return append(entry, "span", "value");
  }

  draw(chart) {
    const { ctx: context, bbox } = chart;
    const margin = 3 * uPlot.pxRatio; // for a dot on the edge
    const [x, y] = ["x", "y"].map((scale) => (value) => chart.valToPos(value, scale, true));
    context.save();
    context.beginPath();
    context.rect(bbox.left - margin, bbox.top - margin, bbox.width + 2 * margin, bbox.height + 2 * margin);
    context.clip();
    this.shown.forEach((line) => drawLine(context, line, this.state.view, x, y));
    context.restore();
  }

  redraw() {
    const [min, max] = this.state.view;
    const width = this.element.clientWidth;
    if (width !== this.chart.width) this.chart.setSize({ width, height: HEIGHT });
    this.chart.setScale("x", { min, max });
  }

  secondsPerPixel() {
    return (this.state.view[1] - this.state.view[0]) / Math.max(1, this.chart.bbox.width / uPlot.pxRatio);
  }

  timeOf({ clientX }) {
    const { left, width } = this.chart.over.getBoundingClientRect();
    const [from, to] = this.state.view;
    return from + (to - from) * Math.min(1, Math.max(0, (clientX - left) / width));
  }

  // Returns the time that is pointed at: that of the nearest point, so that a thin peak is easy to hit.
  pointedAt(event) {
    const [seconds, perPixel] = [this.timeOf(event), this.secondsPerPixel()];
    const height = event.clientY - this.chart.over.getBoundingClientRect().top;
    const [from, to] = this.state.view;
    let [best, least] = [seconds, Infinity];
    for (const line of this.shown) {
      const near = [-SNAP_PX, SNAP_PX].map((pixels) => indexAt(line.times, seconds + pixels * perPixel));
      const indices = Array.from({ length: near[1] - near[0] }, (_, count) => near[0] + 1 + count);
      for (const index of line.stepped ? indices : [...indices, pointAt(line, seconds, 0)]) {
        if (line.values[index] == null || line.times[index] < from || line.times[index] > to) continue;
        const [top, bottom] = [line.highs, line.lows].map((all) => this.chart.valToPos(all[index], "y"));
        const across = (line.times[index] - seconds) / perPixel;
        const distance = Math.hypot(across, Math.max(0, top - height, height - bottom));
        if (distance < least) [best, least] = [line.times[index], distance];
      }
    }
    return best;
  }

  // Returns the time of the next point in that direction, passing over those too close to tell apart.
  nextTime(seconds, direction) {
    const beyond = seconds + direction * this.secondsPerPixel() * 0.25;
    const times = this.shown.map(({ times }) => times[indexAt(times, beyond) + (direction > 0)]);
    const found = times.filter((time) => time !== undefined);
    return found.length ? (direction > 0 ? Math.min : Math.max)(...found) : seconds;
  }

  share(seconds) {
    const [from, to] = this.state.view;
    return (100 * (seconds - from)) / (to - from);
  }

  showCursor() {
    const { at, dragged } = this.state;
    this.cursor.hidden = at === null;
    this.cursor.style.left = `${this.share(at)}%`;
    this.selection.hidden = !dragged;
    if (dragged) {
      const [left, right] = dragged.map((seconds) => this.share(seconds));
      Object.assign(this.selection.style, { left: `${left}%`, width: `${right - left}%` });
    }
    this.time.textContent = at === null ? "Lowest to highest:" : moment(this.state, at);
    const reach = 2 * this.secondsPerPixel();
    this.lines.forEach((line, index) => {
      const { unit } = this.plot;
      this.values[index].textContent =
        at === null ? extentInWords(line, unit) : readingInWords(line, pointAt(line, at, reach), unit);
    });
  }

  inWords() {
    const readings = this.lines.map((line, index) => `${line.name}: ${this.values[index].textContent}`);
    return [this.time.textContent, ...readings].join("; ");
  }
}
