// The picked workload: its forecast, its processes and its history.
import { choice } from "./live-address.js";
import { PROCESS_COLUMNS, bound, colourOf, gpuLink, joined, tag } from "./live-cells.js";
import { drawCharts } from "./live-chart.js";
import { byId, h, say, show } from "./live-dom.js";
import { findWorkload, forecasts, store } from "./live-store.js";
import { cores, counted, moment, percent, second, size, span } from "./live-words.js";

function summary(workload) {
  const { gpus, ended, bottleneck, oom_kills: kills } = workload;
  const links = joined(gpus.map((index) => gpuLink(index)));
  return h("p", "facts",
    ended ? tag("", `ended at ${moment(ended, store.view)}`) : h("span", "", "Bound by ", bound(bottleneck)),
    " ",
    kills > 0 && tag("critical", `${counted(kills, "kill")} for lack of memory`),
    " ",
    h("span", "", gpus.length ? [ended ? "Was on " : "On ", ...links] : "No GPU"));
}

function forecastInWords({ name, time, left, limit }) {
  const who = name ? `its container ${name}` : "it";
  const what = limit ? `reach its limit of ${size(limit)}` : "run out of memory";
  const when = `in about ${span(left)}, near ${second(time + left, store.view)}`;
  const drawn = limit ? " The dashed line shows the way there." : "";
  return h("p", { key: `forecast ${name}`, class: "forecast" }, `At this rate, ${who} will ${what} ${when}.${drawn}`);
}

function processTable(workload) {
  const columns = PROCESS_COLUMNS.filter(([title]) => title !== "Workload");
  const rows = store.view.gpus.flatMap((gpu) => (gpu.processes ?? [])
    .filter((process) => process.workload === workload.id)
    .map((process) => h("tr", { key: `${gpu.index} ${process.pid}` },
      h("td", "name", gpuLink(gpu.index)), columns.map(([, name, content]) => h("td", name, content(process))))));
  const isUntold = store.view.gpus.some((gpu) => workload.gpus.includes(gpu.index) && !gpu.processes);
  const titles = [["GPU", "name"], ...columns].map(([title, name]) => h("th", name, title));
  return [
    rows.length > 0 && h("table", { key: "processes", id: "workload-processes", "aria-label": "Its GPU processes" },
      h("thead", "", h("tr", "", titles)), h("tbody", { "data-rows": "" }, rows)),
    isUntold && !workload.ended && h("p", "muted", "The driver does not tell which processes use its GPUs."),
  ];
}

function memoryCharts({ rounds }) {
  const names = [...new Set([...rounds.values()].flatMap((round) => [...round.containers.keys()]))];
  const coming = forecasts();
  return (names.length ? names : [""]).sort().map((name) => {
    const line = (label, column, colour, more) => (
      { label, colour, value: (round) => rounds.get(round.time)?.containers.get(name)?.[column], ...more });
    const forecast = coming.find((other) => other.name === name);
    const lines = [
      line("used", "memory_bytes", colourOf(0)),
      line("limit", "memory_limit_bytes", "critical", { style: "limit" }),
      line("OOM in", "memory_exhaustion_seconds", "warning", { style: "unplotted", format: span }),
    ];
    return { title: name ? `Memory of ${name}` : "Memory", format: size, top: forecast?.limit, forecast, lines };
  });
}

function charts(workload, history) {
  const chart = (title, format, top, label, column) => {
    const value = (round) => history.rounds.get(round.time)?.[column];
    return { title, format, top, lines: [{ label, colour: colourOf(0), value }] };
  };
  const hadGpu = workload.gpus.length || [...history.rounds.values()].some((round) => round.gpu_memory_bytes != null);
  const ofGpus = [
    chart("GPU use", percent, 1, "busy", "gpu_busy_ratio"),
    chart("GPU memory", size, 2 ** 20, "held", "gpu_memory_bytes"),
  ];
  const marks = store.events.filter((event) => event.kind === "kill" && event.workload === workload.id);
  const all = [...memoryCharts(history), chart("CPU", cores, 1, "used", "cpu_cores"), ...(hadGpu ? ofGpus : [])];
  return all.map((description) => ({ ...description, marks }));
}

export function drawWorkload() {
  const workload = choice.workload && findWorkload(choice.workload);
  show(byId("workload"), workload);
  drawCharts(byId("workload-charts"), workload ? charts(workload, store.workload) : []);
  if (!workload) {
    for (const id of ["workload-name", "workload-facts"]) say(id);
    return;
  }
  const coming = forecasts();
  const isCalm = store.workload.isLoaded && !coming.length && !workload.ended;
  const outlook = isCalm ? h("p", "muted", "It is not forecast to run out of memory.") : coming.map(forecastInWords);
  const whose = [workload.kind, workload.user].filter(Boolean).join(" of ");
  const key = workload.oom_kills > 0 && " · a red mark is a kill";
  say("workload-name", `${workload.name} `, h("small", "", whose, key));
  say("workload-facts", h("div", "", summary(workload), outlook), h("div", "", processTable(workload)));
}
