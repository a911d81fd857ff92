// Parts that the GPUs' and the workloads' tables share.
import { linkTo } from "./live-address.js";
import { h } from "./live-dom.js";
import { findWorkload, store } from "./live-store.js";
import { percent, size } from "./live-words.js";

const COLOURS = 16;
const LEVEL_OF_BOUND = { compute: "ok", memory_bandwidth: "ok", unknown: "", idle: "" };

export const colourOf = (index) => `series-${index % COLOURS}`;
export const tag = (level, words) => h("span", `tag ${level}`, words);
export const boundInWords = (name) => ({ cpu: "CPU", io: "I/O" })[name] ?? name?.replace("_", " ");
export const bound = (name) => (name ? tag(LEVEL_OF_BOUND[name] ?? "warning", boundInWords(name)) : "–");

export function bar(share) {
  return h("i", share == null ? "bar none" : { class: "bar", "--share": `${Math.round(100 * share)}%` });
}

export function usedOf(used, total) {
  const hasBoth = used != null && total > 0;
  return [size(used), hasBoth && h("span", "muted wide", ` of ${size(total)}`), bar(hasBoth ? used / total : null)];
}

export function workloadLink(id, name = findWorkload(id)?.name ?? id) {
  return h("a", { key: id, href: linkTo({ workload: id }), title: name }, name);
}

// A GPU that has never answered has no UUID, and so no history and no address.
export function gpuLink(index, words = `GPU ${index}`, label = null) {
  const gpu = store.view.gpus.find((other) => other.index === index)?.uuid;
  if (!gpu) return h("span", { key: `GPU ${index}` }, words);
  return h("a", { key: gpu, href: linkTo({ gpu }), "aria-label": label }, words);
}

export const joined = (parts) => parts.flatMap((part, at) => (at ? [", ", part] : [part]));

// Each has its title, its class and its content.
export const PROCESS_COLUMNS = [
  ["PID", "pid", (process) => String(process.pid)],
  ["User", "user", (process) => process.user ?? "–"],
  ["Program", "program", (process) => process.program ?? "–"],
  ["Workload", "owner", (process) => (process.workload ? workloadLink(process.workload) : "–")],
  ["Memory", "held", (process) => size(process.memory_bytes)],
  ["Busy", "busy", (process) => percent(process.utilization_ratio)],
];
