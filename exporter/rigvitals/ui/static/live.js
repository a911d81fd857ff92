// The live page: it follows the daemon, and draws again after each round and each choice.
import { choice, onChoice } from "./live-address.js";
import { drawBar, drawButtons } from "./live-bar.js";
import { darkScheme, showCursor } from "./live-chart.js";
import { byId, say, show, update } from "./live-dom.js";
import { drawEvents } from "./live-events.js";
import { drawGpuTable, drawGpus } from "./live-gpus.js";
import { refocusLastLink, reveal } from "./live-links.js";
import { setTabStops } from "./live-lists.js";
import { drawMachine } from "./live-machine.js";
import { press } from "./live-press.js";
import { drawStatus } from "./live-status.js";
import { fetchRound, fetchWorkload, followWorkload, store } from "./live-store.js";
import { timeline } from "./live-timeline.js";
import { clock, day, zone } from "./live-words.js";
import { drawWorkload } from "./live-workload.js";
import { drawWorkloads } from "./live-workloads.js";

let isBehind = false; // something was left undrawn during a press

function drawHeader() {
  const { host, time, version, simulated } = store.view;
  if (document.title !== `${host} · rigvitals`) document.title = `${host} · rigvitals`;
  say("host", host);
  say("clock", `updated ${day(time)} ${clock(time)} ${zone(time)}`);
  say("version", `rigvitals ${version}`);
  show(byId("simulated"), simulated);
}

function drawCursor() {
  showCursor();
  drawButtons();
}

function draw() {
  if (!store.view && !store.trouble) return;
  update(() => {
    drawStatus();
    document.body.classList.toggle("stale", Boolean(store.trouble));
    if (!store.view) return;
    for (const id of ["content", "event-section"]) show(byId(id), true);
    for (const part of [drawHeader, drawEvents, drawBar, drawWorkload, drawGpus, drawWorkloads, drawMachine]) part();
    drawCursor();
    setTabStops();
  });
  isBehind = false;
}

// During a press only the tables' figures change, which move nothing. The rest waits for the release.
function drawNews() {
  if (!press.isDown || byId("content").hidden) return draw();
  isBehind = true;
  return update(() => {
    drawHeader();
    drawGpuTable(true);
    drawWorkloads(true);
  });
}

// What the user asks for goes before the text that they had selected.
function drawAsked() {
  if (document.activeElement !== byId("filter")) getSelection().removeAllRanges();
  draw();
}

let timer;
let isAsking = false;

async function follow() {
  clearTimeout(timer);
  if (isAsking || document.hidden) return;
  isAsking = true;
  const isFirst = !store.view;
  try {
    await fetchRound();
    await fetchWorkload();
    drawNews();
    const isLinked = choice.workload || choice.gpu || choice.at;
    if (isFirst && store.view && isLinked && !scrollY) reveal({ movesFocus: false });
  } finally {
    isAsking = false;
    timer = setTimeout(follow, 1000 * Math.max(1, Math.min(store.view?.interval_seconds ?? 2, 5)));
  }
}

let markedBefore = choice.at;

onChoice((isByBrowser) => {
  if (choice.at !== markedBefore) timeline.cursor = null; // or it would hide the values at the mark
  markedBefore = choice.at;
  if (followWorkload(choice.workload)) fetchWorkload().then(drawNews);
  drawAsked();
  if (isByBrowser) refocusLastLink();
});
timeline.onCursor = () => update(drawCursor);
press.onRelease = () => isBehind && draw();
document.addEventListener("listchange", drawAsked);
document.addEventListener("selectionchange", () => byId("kept").hidden || drawNews());
document.addEventListener("visibilitychange", follow);
darkScheme.addEventListener("change", draw);
followWorkload(choice.workload);
follow();
