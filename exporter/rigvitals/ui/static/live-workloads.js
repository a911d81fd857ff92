// The table of workloads, living and ended, with its filter and its order.
import { choice } from "./live-address.js";
import { bar, bound, boundInWords, gpuLink, joined, tag, usedOf, workloadLink } from "./live-cells.js";
import { byId, h, patch, say, show } from "./live-dom.js";
import { changed, cutList, kindButtons } from "./live-lists.js";
import { store } from "./live-store.js";
import { decimal, moment, percent, size, span } from "./live-words.js";

const FIRST_ROWS = 20;
const table = byId("workloads");
const fill = cutList(table.tBodies[0], "more-workloads", FIRST_ROWS, "workloads");
const ofKind = kindButtons("workload-kinds", {
  All: () => true,
  "On a GPU": (workload) => !workload.ended && workload.gpus.length,
  // One that has come back under its name may count from 0 again.
  Killed: ({ id, oom_kills }) => oom_kills || store.events.some((e) => e.kind === "kill" && e.workload === id),
  Ended: (workload) => workload.ended,
});
const { compare } = new Intl.Collator("en", { numeric: true });
let order = null; // {column, direction}

const amount = (title, name, key, content) => (
  { title, name, value: (workload) => workload[key], direction: -1, content: (w) => content(w[key], w) });
const state = (w) => (w.ended ? tag("", `ended ${moment(w.ended, store.view)}`) : bound(w.bottleneck));

// `direction` is that of the first click on the title: whichever puts the worst first.
const COLUMNS = [
  {
    title: "Workload", name: "name", value: (w) => w.name, direction: 1,
    content: (w) => [workloadLink(w.id, w.name), h("span", "muted wide", ` ${w.kind}`)],
  },
  { title: "User", name: "user wider", value: (w) => w.user, direction: 1, content: (w) => w.user ?? "–" },
  {
    title: "GPUs", name: "indices wide", value: (w) => w.gpus[0], direction: 1,
    content: (w) => (w.gpus.length ? joined(w.gpus.map((at) => gpuLink(at, String(at), `GPU ${at}`))) : "–"),
  },
  amount("GPU busy", "share wider", "gpu_busy_ratio", (ratio) => [percent(ratio), bar(ratio)]),
  amount("GPU memory", "held wide", "gpu_memory_bytes", size),
  amount("Cores", "few wide", "cpu_cores", decimal),
  amount("Memory", "memory", "memory_bytes", (bytes, w) => usedOf(bytes, w.memory_total_limit_bytes)),
  {
    ...amount("OOM in", "left", "memory_exhaustion_seconds", (s) => (s == null ? "–" : tag("warning", span(s)))),
    direction: 1,
  },
  amount("Kills", "few", "oom_kills", (count) => (count ? tag("critical", String(count)) : "–")),
  { title: "Bound by", name: "state", value: (w) => w.bottleneck, direction: 1, content: state },
];

// Returns every workload with the processes that it has on GPUs, which also tell whose a pod is.
function workloads() {
  const { gpus, workloads: living, ended_workloads: ended } = store.view;
  const all = new Map([...living, ...ended].map((w) => [w.id, { ...w, key: w.id, processes: [] }]));
  for (const process of gpus.flatMap((gpu) => gpu.processes ?? [])) {
    const owner = all.get(process.workload);
    owner?.processes.push(process);
    if (owner) owner.user ??= process.user;
  }
  return [...all.values()];
}

function matching(all) {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const textOf = (w) => [
    w.name, w.kind, w.user, boundInWords(w.bottleneck), w.ended && "ended", w.oom_kills ? "killed" : "",
    ...w.processes.flatMap((process) => [process.pid, process.user, process.program]),
  ].join("\n").toLowerCase();
  return words.length ? all.filter((w) => words.every((word) => textOf(w).includes(word))) : all;
}

// Until a title is clicked, the order changes seldom, and no cut hides a workload in trouble behind calm ones.
function rank(w) {
  if (!w.ended && w.gpus.length) return 0;
  return w.oom_kills || w.memory_exhaustion_seconds != null ? 1 : w.ended ? 3 : 2;
}

function inOrder(a, b) {
  if (!order) return rank(a) - rank(b);
  const [x, y] = [order.column.value(a), order.column.value(b)];
  if (x == null || y == null) return (x == null) - (y == null);
  return order.direction * (typeof x === "string" ? compare(x, y) : x - y);
}

function heading(column) {
  const direction = order?.column === column ? order.direction : 0;
  const onclick = () => {
    order = direction === -column.direction ? null : { column, direction: -direction || column.direction };
    changed();
  };
  const sorted = { 1: "ascending", "-1": "descending" }[direction];
  return h("th", { class: column.name, "aria-sort": sorted }, h("button", { onclick }, column.title));
}

function row(workload) {
  const attributes = { key: workload.id, "aria-current": workload.id === choice.workload };
  return h("tr", attributes, COLUMNS.map(({ name, content }) => h("td", name, content(workload))));
}

function whyNone(all) {
  if (store.view.collectors_off.workloads) return "None is shown while the workloads collector is off.";
  return all.length ? "No workload matches." : "No pod, job or GPU process is running.";
}

export function drawWorkloads(valuesOnly = false) {
  const all = workloads();
  const listed = ofKind(matching(all), valuesOnly).sort(inOrder);
  fill(listed, row, { valuesOnly });
  if (valuesOnly) return;
  patch(table.tHead, [h("tr", "", COLUMNS.map(heading))]);
  show(table.parentElement, listed.length);
  show(byId("no-workloads"), !listed.length);
  say("no-workloads", whyNone(all));
  for (const id of ["filter", "workload-kinds"]) show(byId(id), all.length);
}

byId("filter").addEventListener("input", changed);
