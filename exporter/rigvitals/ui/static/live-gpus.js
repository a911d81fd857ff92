// The GPUs: their table with each one's processes, and their charts.
import { choice } from "./live-address.js";
import { PROCESS_COLUMNS, bar, bound, colourOf, gpuLink, joined, tag, usedOf, workloadLink } from "./live-cells.js";
import { drawCharts } from "./live-chart.js";
import { byId, h, patch, say, show } from "./live-dom.js";
import { findWorkload, store } from "./live-store.js";
import { celsius, flow, percent, size, watts } from "./live-words.js";

// How many processes a GPU lists until it is picked: fewer where the table is long already.
const firstProcesses = () => (store.view.gpus.length > 8 ? 2 : 4);

// A typed address may name it by its index.
export function pickedGpu() {
  return choice.gpu && store.view.gpus.find((gpu) => gpu.uuid && [gpu.uuid, String(gpu.index)].includes(choice.gpu));
}

function chosenGpus() {
  const indices = choice.workload ? findWorkload(choice.workload)?.gpus : [pickedGpu()?.index];
  return store.view.gpus.filter((gpu) => indices?.includes(gpu.index));
}

function bothWays(row, link) {
  const [sent, received] = [row[`${link}_tx_bytes_per_second`], row[`${link}_rx_bytes_per_second`]];
  return sent == null || received == null ? null : sent + received;
}

function state(gpu) {
  if (gpu.asleep) return tag("", "asleep");
  if (!gpu.up) return tag("critical", "no answer");
  return gpu.healthy ? bound(gpu.bottleneck) : tag("critical", "unhealthy");
}

function processes(gpu) {
  if (!gpu.processes?.length) {
    const unknown = gpu.up ? "The driver does not tell which processes use it" : "Its processes are not known";
    return h("span", "muted", gpu.processes ? "No processes" : unknown);
  }
  const isCut = gpu !== pickedGpu() && gpu.uuid && gpu.processes.length > firstProcesses() + 1;
  const shown = isCut ? gpu.processes.slice(0, firstProcesses()) : gpu.processes;
  const rest = gpuLink(gpu.index, `Show all ${gpu.processes.length} processes`);
  return h("ul", "", shown.map(processRow), isCut && h("li", { key: "rest" }, rest));
}

function processRow(process) {
  const fields = PROCESS_COLUMNS.map(([title, name, content]) => {
    const value = content(process);
    return h("span", { class: name, title: value.tag ? null : `${title}: ${value}` }, value, " ");
  });
  return h("li", { key: process.pid, class: "process" }, fields);
}

const COLUMNS = [
  ["GPU", "name", (gpu) => gpuLink(gpu.index)],
  ["Busy", "", (gpu) => [percent(gpu.utilization_ratio), bar(gpu.utilization_ratio)]],
  ["Memory", "", (gpu) => usedOf(gpu.memory_used_bytes, gpu.memory_total_bytes)],
  ["Power", "", (gpu) => watts(gpu.power_watts)],
  ["Temp", "", (gpu) => celsius(gpu.temperature_celsius)],
  ["PCIe", "link", (gpu) => flow(bothWays(gpu, "pcie"))],
  ["NVLink", "link", (gpu) => flow(bothWays(gpu, "nvlink"))],
  ["Bound by", "state", state],
  [h("div", "process", PROCESS_COLUMNS.map(([title, name]) => h("span", name, `${title} `))), "processes", processes],
];

export function drawGpuTable(valuesOnly = false) {
  const chosen = chosenGpus();
  const rows = store.view.gpus.map((gpu) => {
    const attributes = { key: gpu.uuid ?? gpu.index, "aria-current": chosen.includes(gpu) };
    const cells = COLUMNS.map(([, name, content]) => h("td", name, content(gpu)));
    return h("tr", { ...attributes, "--colour": `var(--${colourOf(gpu.index)})` }, cells);
  });
  patch(byId("gpus").tHead, [h("tr", "", COLUMNS.map(([title, name]) => h("th", name, title)))]);
  patch(byId("gpus").tBodies[0], rows, valuesOnly);
}

function models(gpus) {
  const names = [...new Set(gpus.map((gpu) => gpu.name).filter(Boolean))];
  const indices = (name) => gpus.filter((gpu) => gpu.name === name).map((gpu) => gpu.index);
  if (names.length === 1) return `${indices(names[0]).length} × ${names[0]}`;
  return names.map((name) => `${indices(name).join(", ")}: ${name}`).join(" · ");
}

function facts(chosen) {
  const gpu = pickedGpu();
  if (!gpu) {
    const links = joined(chosen.map(({ index }) => gpuLink(index)));
    return chosen.length > 0 && h("p", "", "The charts show only the GPUs of this workload: ", links, ".");
  }
  const links = (workloads) => joined(
    workloads.filter(({ gpus }) => gpus.includes(gpu.index)).map(({ id, name }) => workloadLink(id, name)));
  const [living, ended] = [links(store.view.workloads), links(store.view.ended_workloads)];
  return h("p", "",
    h("b", "", `GPU ${gpu.index} `), h("span", "muted", `${gpu.name ?? ""} · ${gpu.uuid} `),
    living.length > 0 && h("span", { class: "owners", "data-rows": "" }, "Workloads: ", living, " "),
    ended.length > 0 && h("span", { class: "owners", "data-rows": "" }, "Ended: ", ended));
}

function charts(gpus) {
  const highest = (column) => Math.max(0, ...gpus.map((gpu) => gpu[column] ?? 0));
  const uuids = gpus.map((gpu) => gpu.uuid);
  const chart = (title, signal, format, top, value) => ({
    title, signal, format, top,
    marks: store.events.filter((event) => signal && event.signal === signal && uuids.includes(event.gpu)),
    lines: gpus.map(({ index, uuid }) => ({
      label: `GPU ${index}`,
      badge: gpus.length > 1 && String(index),
      colour: colourOf(index),
      value: (round) => value(round.gpus[uuid] ?? {}),
    })),
  });
  return [
    chart("Utilisation", "gpu_utilization", percent, 1, (row) => row.utilization_ratio),
    chart("Memory", "gpu_memory", size, highest("memory_total_bytes"), (row) => row.memory_used_bytes),
    chart("Power", "gpu_power", watts, highest("power_limit_watts"), (row) => row.power_watts),
    chart("Temperature", "gpu_temperature", celsius, 100, (row) => row.temperature_celsius),
    chart("PCIe, both ways", null, flow, 1e6, (row) => bothWays(row, "pcie")),
    chart("NVLink, both ways", null, flow, 1e6, (row) => bothWays(row, "nvlink")),
  ];
}

export function drawGpus() {
  const { gpus, collectors_off } = store.view;
  const chosen = chosenGpus();
  show(byId("gpus").parentElement, gpus.length);
  show(byId("no-gpus"), !gpus.length);
  say("no-gpus", collectors_off.gpu ? "None is shown while the gpu collector is off." : "No GPU has been found.");
  say("gpu-models", [models(gpus), gpus.length && "a red mark is an anomaly"].filter(Boolean).join(" · "));
  drawGpuTable();
  say("gpu-facts", facts(chosen));
  drawCharts(byId("gpu-charts"), gpus.length ? charts(chosen.length ? chosen : gpus) : []);
}
