// The bar that stays in sight: what is picked, the way back, the range and the zoom's buttons.
import { choice, linkTo } from "./live-address.js";
import { byId, h, say, setAttribute } from "./live-dom.js";
import { pickedEvents } from "./live-events.js";
import { pickedGpu } from "./live-gpus.js";
import { findWorkload, store } from "./live-store.js";
import { markedTime, showLatest, shownRange, timeline, undoZoom, zoomBy, zoomedRange } from "./live-timeline.js";
import { moment, second } from "./live-words.js";

const MAX_MARKED = 3;

function marked() {
  const texts = pickedEvents().slice(0, MAX_MARKED).map((event) => event.text);
  return h("p", { key: "marked", id: "marked" }, h("b", "", `${moment(choice.at, store.view)} `), texts.join(" "));
}

function remarks(workload, gpu) {
  const { view, trouble } = store;
  const why = view.collectors_off.workloads ? "the workloads collector is off" : "it may have ended too long ago";
  return [
    trouble && `This is not live: it is from ${moment(view.time, view)}.`,
    choice.workload && !workload && `The workload “${choice.workload}” is not known here: ${why}.`,
    choice.gpu && !gpu && `The GPU “${choice.gpu}” is not known here, so all are shown.`,
    choice.at !== null && markedTime() === null && "That moment is outside the history that is kept.",
    choice.from !== null && !zoomedRange() && "That range is outside the history that is kept, so all of it is shown.",
  ].map((remark) => remark && h("p", "remark", remark));
}

// Not `disabled`, which would take the focus away from the button that was just pressed.
export function drawButtons() {
  const isZoomed = choice.from !== null;
  for (const id of ["zoom-out", "zoom-reset"]) setAttribute(byId(id), "aria-disabled", !isZoomed);
  setAttribute(byId("latest"), "aria-disabled", !isZoomed && choice.at === null && timeline.cursor === null);
}

export function drawBar() {
  const [workload, gpu] = [choice.workload && findWorkload(choice.workload), pickedGpu()];
  setAttribute(byId("all"), "href", linkTo({}));
  setAttribute(byId("all"), "aria-current", !choice.workload && !choice.gpu);
  say("picked", workload?.name ?? (gpu && `GPU ${gpu.index}`));
  say("range", shownRange().map((time) => second(time, store.view)).join(" to "));
  say("remarks", markedTime() !== null && marked(), ...remarks(workload, gpu));
}

byId("zoom-in").addEventListener("click", () => zoomBy(0.5));
byId("zoom-out").addEventListener("click", () => zoomBy(2));
byId("zoom-reset").addEventListener("click", undoZoom);
byId("latest").addEventListener("click", showLatest);

// Whatever takes the focus is scrolled clear of the bar, however many lines it has.
new ResizeObserver(() => {
  document.documentElement.style.scrollPaddingTop = `${byId("bar").offsetHeight + 8}px`;
}).observe(byId("bar"));
