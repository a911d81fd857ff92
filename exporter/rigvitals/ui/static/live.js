// The live page. Every address is relative, so that it works under a proxy's prefix; every name goes in as text.
"use strict";

const COLOURS = ["#3d7fe8", "#e8833a", "#2fa874", "#d6558f", "#8e6be0", "#21a5b8", "#b59a1c", "#7d8896"];
const KEPT_ROUNDS = 720;
const $ = (id) => document.getElementById(id);
const theme = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const colourOf = (index) => COLOURS[index % COLOURS.length];

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function styled(className, property, value) {
  const node = element("i", className);
  node.style.setProperty(property, value);
  return node;
}

// Amounts

const known = (format) => (value) => (value == null ? "–" : format(value));
const scaled = (base, units) => known((value) => {
  const step = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log(value || 1) / Math.log(base))));
  const number = value / base ** step;
  return `${+number.toFixed(number < 100 ? 1 : 0)} ${units[step]}`;
});
const size = scaled(1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const flow = scaled(1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);
const percent = known((ratio) => `${+(100 * ratio).toFixed(0)} %`);
const watts = known((value) => `${Math.round(value)} W`);
const celsius = known((value) => `${Math.round(value)} °C`);
const span = known((s) => (s < 100 ? `${Math.round(s)} s` : s < 6000 ? `${Math.round(s / 60)} min` : `${(s / 3600).toFixed(1)} h`));
const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString([], { hourCycle: "h23" });
const sum = (a, b) => (a == null || b == null ? null : a + b);
const both = (row, link) => sum(row[`${link}_tx_bytes_per_second`], row[`${link}_rx_bytes_per_second`]);

// State

let view = null;
let rounds = []; // each {time, machine: {column: value}, gpus: {uuid: {column: value}}}
let anomalies = [];
let chosen = null;

function remember(history) {
  const at = (columns, i) => Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[i]]));
  rounds.push(...history.times.map((time, i) => ({
    time,
    machine: at(history.machine, i),
    gpus: Object.fromEntries(Object.entries(history.gpus).map(([uuid, columns]) => [uuid, at(columns, i)])),
  })));
  rounds = rounds.slice(-KEPT_ROUNDS);
  anomalies = [...anomalies, ...history.anomalies].filter((anomaly) => anomaly.time >= rounds[0].time);
}

// Tables

const bar = (share) => (share == null || isNaN(share) ? "" : styled("bar", "--share", `${100 * share}%`));
const part = (used, total) => (used == null ? ["–"] : [size(used), element("span", "muted wide", total ? ` of ${size(total)}` : ""), bar(total && used / total)]);
const LEVEL_OF_BOUND = { compute: "ok", memory_bandwidth: "ok", unknown: "", idle: "" };
const bound = (name) => (name ? element("span", `tag ${LEVEL_OF_BOUND[name] ?? "warning"}`, name.replace("_", " ")) : "–");

function gpuState(gpu) {
  if (gpu.asleep) return element("span", "tag", "asleep");
  if (!gpu.up) return element("span", "tag critical", "no answer");
  return gpu.healthy ? bound(gpu.bottleneck) : element("span", "tag critical", "unhealthy");
}

// Each column: its title, its cell, and whether it needs a wide screen.
const GPU_COLUMNS = [
  ["GPU", (g) => [styled("dot", "background", colourOf(g.index)), `${g.index} `, element("span", "muted wide", g.name ?? "")]],
  ["Busy", (g) => [percent(g.utilization_ratio), bar(g.utilization_ratio)]],
  ["Memory", (g) => part(g.memory_used_bytes, g.memory_total_bytes)],
  ["Power", (g) => [watts(g.power_watts)]],
  ["Temp", (g) => [celsius(g.temperature_celsius)]],
  ["PCIe", (g) => [flow(both(g, "pcie"))], "wide"],
  ["NVLink", (g) => [flow(both(g, "nvlink"))], "wide"],
  ["Bound by", (g) => [gpuState(g)]],
];
const WORKLOAD_COLUMNS = [
  ["Workload", (w) => [w.name, element("span", "muted wide", ` ${w.kind}`)]],
  ["GPUs", (w) => [w.gpus.join(", ") || "–"], "wide"],
  ["GPU memory", (w) => [size(w.gpu_memory_bytes)], "wide"],
  ["Cores", (w) => [known((cores) => cores.toFixed(1))(w.cpu_cores)], "wide"],
  ["Memory", (w) => part(w.memory_bytes, w.memory_limit_bytes)],
  ["OOM in", (w) => [w.memory_exhaustion_seconds == null ? "–" : element("span", "tag warning", span(w.memory_exhaustion_seconds))]],
  ["Bound by", (w) => [bound(w.bottleneck)]],
];

function fill(table, columns, items) {
  const rows = items.map((item) => element("tr", "", ...columns.map(([, cell, wide]) => element("td", wide, ...cell(item)))));
  const head = element("tr", "", ...columns.map(([title, , wide]) => element("th", wide, title)));
  table.replaceChildren(element("thead", "", head), element("tbody", "", ...rows));
  return rows;
}

// Charts

class Chart {
  // `lines()` gives [{label, colour, value(round), z}]; `top()` the least height of the scale.
  constructor(parent, title, signal, format, lines, top = () => 0) {
    Object.assign(this, { signal, format, lines, top, legend: element("span"), holder: element("div") });
    parent.append(element("figure", "", element("figcaption", "", element("b", "", title), this.legend), this.holder));
    new ResizeObserver(() => this.plot?.setSize(this.size())).observe(this.holder);
  }

  size() {
    return { width: this.holder.clientWidth, height: 132 };
  }

  draw() {
    this.shown = this.lines();
    // An empty round wherever the daemon was away, so that no line bridges the gap.
    const limit = 3 * view.interval_seconds;
    const spaced = rounds.flatMap((round, i) => (i && round.time - rounds[i - 1].time > limit
      ? [{ time: round.time - limit / 2, machine: {}, gpus: {} }, round] : [round]));
    const data = [spaced.map((round) => round.time), ...this.shown.map((line) => spaced.map((round) => line.value(round) ?? null))];
    const shape = JSON.stringify([this.shown.map((line) => line.label), theme("muted")]);
    if (shape !== this.shape) {
      this.plot?.destroy();
      this.shape = shape;
      this.plot = new uPlot(this.options(), data, this.holder);
    } else this.plot.setData(data);
    this.describe(this.plot);
  }

  options() {
    const axis = { stroke: theme("muted"), font: "11px system-ui", ticks: { show: false }, grid: { stroke: theme("line"), width: 1 } };
    const binary = Array.from({ length: 50 }, (_, power) => 2 ** power);
    return {
      ...this.size(),
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      scales: {
        y: { range: (_, __, highest) => [0, Math.max(1.08 * highest, this.top()) || 1] },
        z: { range: (_, lowest, highest) => [Math.min(-6, lowest), Math.max(6, highest)] },
      },
      axes: [
        { ...axis, size: 24, space: 75, values: (_, times, __, ___, step) => times.map((time) => clock(time).slice(0, step < 60 ? 8 : 5)) },
        { ...axis, size: 64, space: 24, incrs: this.format === size ? binary : undefined, values: (_, values) => values.map(this.format) },
        ...(this.shown.some((line) => line.z) ? [{ ...axis, scale: "z", side: 1, size: 32, space: 24, grid: { show: false } }] : []),
      ],
      series: [{}, ...this.shown.map((line) => ({
        stroke: line.colour, width: line.z ? 1 : 1.6, dash: line.z ? [2, 3] : [], scale: line.z ? "z" : "y", points: { show: false },
      }))],
      hooks: { draw: [(plot) => this.mark(plot)], setCursor: [(plot) => this.describe(plot)] },
    };
  }

  // The values under the cursor, or else the latest. The table has those of many GPUs.
  describe(plot) {
    const at = plot.cursor.idx ?? plot.data[0].length - 1;
    const values = this.shown.map((line, i) => [line, plot.data[i + 1][at]]);
    const few = values.length <= 3 ? values : [];
    const unreported = plot.data.slice(1).every((column) => column.every((value) => value == null));
    this.legend.replaceChildren(...(unreported ? ["not reported"] : few.map(([line, value]) => element("span", "",
      styled("dot", "background", line.colour), `${line.label} ${line.z ? known((z) => z.toFixed(1))(value) : this.format(value)}`))));
  }

  mark({ ctx, bbox, valToPos }) {
    const marks = anomalies.filter((a) => a.signal === this.signal && (!chosen || !a.uuid || a.uuid === chosen));
    this.holder.dataset.anomalies = marks.length;
    ctx.save();
    ctx.fillStyle = theme("critical");
    for (const { time } of marks) {
      const [x, unit] = [valToPos(time, "x", true), devicePixelRatio];
      ctx.fillRect(x - unit / 2, bbox.top, unit, bbox.height);
      ctx.fillRect(x - 3 * unit, bbox.top - 3 * unit, 6 * unit, 6 * unit);
    }
    ctx.restore();
  }
}

const eachGpu = (value) => () => view.gpus.filter((gpu) => !chosen || gpu.uuid === chosen).map((gpu) => (
  { label: `GPU ${gpu.index}`, colour: colourOf(gpu.index), value: (round) => value(round.gpus[gpu.uuid] ?? {}) }));
const highest = (column) => () => Math.max(0, ...view.gpus.map((gpu) => gpu[column] ?? 0));
const machine = (signal, columns) => () => [
  ...Object.entries(columns).map(([label, column], i) => ({ label, colour: colourOf(i), value: (round) => round.machine[column] })),
  { label: "Z", colour: COLOURS[7], z: true, value: (round) => round.machine[`${signal}_zscore`] },
];
const gpuChart = (...rest) => new Chart($("gpu-charts"), ...rest);
const machineChart = (title, signal, format, columns, top) => new Chart($("machine-charts"), title, signal, format, machine(signal, columns), top);
const charts = [
  gpuChart("Utilisation", "gpu_utilization", percent, eachGpu((g) => g.utilization_ratio), () => 1),
  gpuChart("Memory", "gpu_memory", size, eachGpu((g) => g.memory_used_bytes), highest("memory_total_bytes")),
  gpuChart("Power", "gpu_power", watts, eachGpu((g) => g.power_watts), highest("power_limit_watts")),
  gpuChart("Temperature", "gpu_temperature", celsius, eachGpu((g) => g.temperature_celsius), () => 100),
  gpuChart("PCIe, both ways", null, flow, eachGpu((g) => both(g, "pcie")), () => 1e6),
  gpuChart("NVLink, both ways", null, flow, eachGpu((g) => both(g, "nvlink")), () => 1e6),
  machineChart("CPU", "cpu", percent, { busy: "cpu_utilization_ratio" }, () => 1),
  machineChart("Memory", "memory", size, { used: "memory_used_bytes" }, () => view.machine.memory_total_bytes),
  machineChart("Disk", "disk", flow, { read: "disk_read_bytes_per_second", write: "disk_write_bytes_per_second" }, () => 1e6),
  machineChart("Network", "network", flow, { in: "network_receive_bytes_per_second", out: "network_transmit_bytes_per_second" }, () => 1e6),
];

// The page

function announce({ level, summary, findings, notes }) {
  const status = $("status");
  const words = JSON.stringify([summary, findings, notes]);
  if (status.dataset.words === words) return; // or a screen reader would read it out every round
  status.dataset.words = words;
  status.className = level;
  status.firstChild.textContent = summary;
  status.lastChild.replaceChildren(
    ...findings.map((finding) => element("li", finding.level, `${finding.text} `, element("span", "muted", finding.advice))),
    ...notes.map((note) => element("li", "muted", note)));
}

function render() {
  if (!view.gpus.some((gpu) => gpu.uuid === chosen)) chosen = null;
  document.title = `${view.host} · rigvitals`;
  $("host").textContent = view.host;
  $("clock").textContent = `updated ${clock(view.time)}`;
  $("version").textContent = `rigvitals ${view.version}`;
  $("simulated").hidden = !view.simulated;
  $("content").hidden = false;
  $("gpu-section").hidden = !view.gpus.length;
  $("workload-section").hidden = !view.workloads.length;
  fill($("workloads"), WORKLOAD_COLUMNS, view.workloads);
  fill($("gpus"), GPU_COLUMNS, view.gpus).forEach((row, i) => {
    const { uuid } = view.gpus[i];
    row.classList.toggle("chosen", uuid !== null && uuid === chosen);
    row.onclick = () => {
      chosen = chosen === uuid ? null : uuid;
      render();
    };
  });
  charts.filter((chart) => chart.holder.offsetParent).forEach((chart) => chart.draw());
}

async function get(path) {
  const address = new URL(`api/v1/${path}`, location.href);
  address.username = address.password = ""; // the browser sends them itself, and refuses them here
  const response = await fetch(address, { signal: AbortSignal.timeout(5000) });
  if (!response.ok) throw new RangeError((await response.json()).error);
  return response.json();
}

let timer;
let asking = false;

async function follow() {
  clearTimeout(timer);
  if (asking || document.hidden) return;
  asking = true;
  try {
    const latest = await get("now");
    if (rounds.length && latest.time < rounds.at(-1).time - 60) [rounds, anomalies] = [[], []]; // its clock was set back
    remember(await get(rounds.length ? `history?since=${rounds.at(-1).time}` : "history"));
    view = latest;
    document.body.className = "";
    announce(view.status);
    render();
  } catch (error) {
    document.body.className = "stale";
    const notes = [error instanceof RangeError ? error.message : "This page keeps trying."];
    if (view) notes.push(`What is below is from ${clock(view.time)}.`);
    announce({ level: "critical", summary: "The daemon does not answer", findings: [], notes });
  }
  asking = false;
  timer = setTimeout(follow, 1000 * Math.max(1, Math.min(view?.interval_seconds ?? 2, 5)));
}

document.addEventListener("visibilitychange", follow);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => view && render());
follow();
