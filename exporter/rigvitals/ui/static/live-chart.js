// Draws charts. uPlot paints the axes and the lines; the cursor and the zoom are the timeline's.
//
// A chart is described by {title, format, lines, top, signal, marks, forecast}. `top` is the least height of its
// scale, and `marks` are the events to mark. A line is {label, colour, value(round)}, and perhaps `style` (a key of
// STYLES), a `format` of its own, and `badge`, which stands for its label.
import { followInput } from "./live-chart-input.js";
import { h, patch, setAttribute } from "./live-dom.js";
import { gapLimit, store } from "./live-store.js";
import { describedRound, emptyRound, markedTime, shownRange, timeline } from "./live-timeline.js";
import { clock, day, moment, size } from "./live-words.js";

const HEIGHT_PX = 128;
const DAY_S = 86400;
const TIME_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800]
  .concat([1, 2, 3, 6, 12, 24, 48, 168, 720].map((hours) => 3600 * hours));
const BINARY_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);
const STYLES = {
  reading: { width: 1.5 },
  limit: { width: 1 },
  zscore: { width: 1, dash: [2, 3], scale: "z" },
  unplotted: { show: false },
};

export const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const palettes = new Map(); // by scheme, since asking for a style makes the browser work all styles out
const chartsIn = new Map();

function theme(name) {
  const key = `${darkScheme.matches} ${name}`;
  if (!palettes.has(key)) palettes.set(key, getComputedStyle(document.body).getPropertyValue(`--${name}`));
  return palettes.get(key);
}

export function drawCharts(parent, descriptions) {
  const charts = chartsIn.get(parent) ?? [];
  chartsIn.set(parent, charts);
  charts.splice(descriptions.length).forEach((chart) => chart.remove());
  while (charts.length < descriptions.length) charts.push(new Chart(parent));
  const frame = { rounds: withGaps(store.rounds), range: shownRange(), marked: markedTime() };
  charts.forEach((chart, at) => chart.draw(descriptions[at], frame));
}

export function showCursor() {
  const round = describedRound();
  for (const charts of chartsIn.values()) charts.forEach((chart) => chart.showCursor(round));
}

// An empty round wherever the daemon was away, so that no line bridges the gap.
function withGaps(rounds) {
  const limit = gapLimit();
  return rounds.flatMap((round, at) => (
    at && round.time - rounds[at - 1].time > limit ? [emptyRound(round.time - limit / 2), round] : [round]));
}

// A reading between two gaps is part of no line, so it gets a dot.
function loneReadings(plot, series) {
  const values = plot.data[series];
  const isLone = (at) => values[at] !== null && values[at - 1] == null && values[at + 1] == null;
  const lone = [...values.keys()].filter(isLone);
  return lone.length ? lone : null;
}

function timeLabels(_, times, __, ___, step) {
  return times.map((time) => (
    step >= DAY_S || clock(time) === "00:00:00" ? day(time) : clock(time).slice(0, step < 60 ? 8 : 5)));
}

function element(tag, className = "") {
  return Object.assign(document.createElement(tag), { className });
}

class Chart {
  constructor(parent) {
    this.figure = element("figure", "card");
    [this.caption, this.holder, this.legend] = [element("figcaption"), element("div", "plot"), element("ul", "legend")];
    [this.cursor, this.dragged] = [element("i", "cursor"), element("i", "dragged")];
    this.holder.tabIndex = 0;
    this.holder.setAttribute("role", "application"); // or a screen reader would keep the arrow keys for itself
    this.holder.setAttribute("aria-describedby", "keys");
    this.figure.append(this.caption, this.holder, this.legend);
    parent.append(this.figure);
    this.width = 300;
    this.observer = new ResizeObserver(([{ contentRect }]) => {
      this.width = Math.floor(contentRect.width) || this.width;
      this.plot.setSize({ width: this.width, height: HEIGHT_PX });
    });
    this.observer.observe(this.holder);
    followInput(this);
  }

  remove() {
    this.observer.disconnect();
    this.plot.destroy();
    this.figure.remove();
  }

  draw(description, { rounds, range, marked }) {
    const { title, lines, marks = [], signal } = description;
    Object.assign(this, { description, range, marked, marks });
    const shape = JSON.stringify([title, lines.map((line) => [line.label, line.colour]), darkScheme.matches]);
    const content = JSON.stringify([shape, store.revision, range, marked, marks.length]);
    if (content === this.content) return;
    const columns = lines.map((line) => rounds.map((round) => line.value(round) ?? null));
    const data = [rounds.map((round) => round.time), ...columns];
    if (shape === this.shape) this.plot.setData(data);
    else {
      this.plot?.destroy();
      this.plot = new uPlot(this.options(), data, this.holder);
      this.plot.over.append(this.dragged, this.cursor);
    }
    Object.assign(this, { shape, content });
    this.isReported = columns.some((column) => column.some((value) => value !== null));
    setAttribute(this.holder, "aria-label", `${title} chart`);
    setAttribute(this.holder, "data-signal", signal);
    setAttribute(this.holder, "data-anomalies", marks.filter((mark) => mark.kind === "anomaly").length);
  }

  options() {
    const { format, lines } = this.description;
    const grid = { stroke: theme("line"), width: 1 };
    const axis = { stroke: theme("muted"), font: "11px system-ui", ticks: { show: false }, grid };
    const amounts = { incrs: format === size ? BINARY_STEPS : undefined, values: (_, values) => values.map(format) };
    const zscores = { ...axis, scale: "z", side: 1, size: 30, space: 24, grid: { show: false } };
    const hasZscore = lines.some((line) => line.style === "zscore");
    return {
      width: this.width,
      height: HEIGHT_PX,
      padding: [8, hasZscore ? 0 : 24, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: {
        x: { range: () => this.range },
        y: { range: (_, __, highest) => [0, 1.05 * Math.max(highest, this.description.top || 0) || 1] },
        z: { range: (_, lowest, highest) => [Math.min(-6, lowest), Math.max(6, highest)] },
      },
      axes: [
        { ...axis, size: 22, space: 72, incrs: TIME_STEPS_S, values: timeLabels },
        { ...axis, size: 68, space: 24, ...amounts },
        ...(hasZscore ? [zscores] : []),
      ],
      series: [{}, ...lines.map(({ colour, style = "reading" }) => ({
        stroke: theme(colour),
        points: { show: false, filter: loneReadings, size: 4, fill: theme(colour) },
        ...STYLES[style],
      }))],
      hooks: { draw: [(plot) => this.annotate(plot)] },
    };
  }

  annotate(plot) {
    const { ctx, bbox } = plot;
    const unit = uPlot.pxRatio;
    const xOf = (time) => bbox.left + bbox.width * this.shareOf(time);
    const stroke = (colour, width, dash, from, to) => {
      Object.assign(ctx, { strokeStyle: theme(colour), lineWidth: width * unit });
      ctx.setLineDash(dash.map((length) => length * unit));
      ctx.stroke(new Path2D(`M${from} L${to}`));
    };
    const upright = (time) => [[xOf(time), bbox.top], [xOf(time), bbox.top + bbox.height]];
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left - unit, 0, bbox.width + 2 * unit, bbox.top + bbox.height);
    ctx.clip();
    ctx.fillStyle = theme("critical");
    for (const { time } of this.marks) {
      stroke("critical-faint", 1, [], ...upright(time));
      ctx.fillRect(xOf(time) - 2.5 * unit, bbox.top - 5 * unit, 5 * unit, 5 * unit);
    }
    if (this.marked !== null) stroke("marked", 2, [], ...upright(this.marked));
    const { forecast } = this.description;
    if (forecast?.limit) {
      const at = (time, bytes) => [xOf(time), plot.valToPos(bytes, "y", true)];
      const { time, left, used, limit } = forecast;
      stroke("critical", 1, [], at(time, limit), at(this.range[1], limit));
      stroke("warning", 2, [5, 4], at(time, used), at(time + left, limit));
    }
    ctx.restore();
  }

  shareOf(time) {
    return (time - this.range[0]) / (this.range[1] - this.range[0]);
  }

  timeAt(clientX) {
    const { left, width } = this.plot.over.getBoundingClientRect();
    return this.range[0] + (this.range[1] - this.range[0]) * Math.max(0, Math.min(1, (clientX - left) / width));
  }

  valuesIn(round) {
    return this.description.lines.map((line) => [line, (line.format ?? this.description.format)(line.value(round))]);
  }

  inWords() {
    const round = describedRound();
    const values = this.valuesIn(round).map(([line, value]) => `${line.label} ${value}`);
    return `${this.description.title} at ${moment(round.time, store.view)}: ${values.join(", ")}`;
  }

  showCursor(round) {
    const isPointed = timeline.cursor !== null || this.marked !== null;
    patch(this.caption, [
      h("b", "", this.description.title),
      !this.isReported && h("span", "muted", " not reported"),
      " ",
      h("time", isPointed ? "pointed" : "", moment(round.time, store.view)),
    ]);
    patch(this.legend, this.valuesIn(round).map(([{ label, badge, colour, style }, value]) => (
      h("li", { key: label, "--colour": `var(--${colour})` },
        badge ? h("span", "badge", h("span", "unseen", "GPU "), badge) : h("span", `swatch ${style ?? ""}`, label),
        " ",
        h("span", "value", value)))));
    this.legend.classList.toggle("many", this.description.lines.length > 3);
    this.place(this.cursor, timeline.cursor === null ? null : [timeline.cursor, timeline.cursor]);
    this.place(this.dragged, timeline.dragged);
  }

  place(overlay, times) {
    const [from, to] = times?.map((time) => this.shareOf(time)) ?? [];
    const isShown = from > -0.01 && to < 1.01;
    overlay.toggleAttribute("hidden", !isShown);
    if (isShown) Object.assign(overlay.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
  }
}
