// What the mouse, a finger and the keys do on a chart.
import { byId } from "./live-dom.js";
import { KEYS, point, timeline, undoZoom, zoomTo } from "./live-timeline.js";

const DRAG_PX = { mouse: 5, pen: 12, touch: 12 };

export function followInput(chart) {
  followPointer(chart);
  chart.holder.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(KEYS, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key](event);
    byId("spoken").textContent = chart.inWords();
  });
}

// The style sheet leaves a finger's moves up and down to the browser, which then cancels the pointer and scrolls.
function followPointer(chart) {
  const on = (type, listener) => chart.holder.addEventListener(type, (event) => event.isPrimary && listener(event));
  let pressed = null;
  let hovered = null;
  on("pointerdown", (event) => {
    if (event.button) return;
    chart.holder.setPointerCapture(event.pointerId);
    pressed = { x: event.clientX, time: chart.timeAt(event.clientX) };
  });
  on("pointermove", (event) => {
    const time = chart.timeAt(event.clientX);
    const isDrag = pressed && Math.abs(event.clientX - pressed.x) >= (DRAG_PX[event.pointerType] ?? DRAG_PX.mouse);
    if (event.pointerType === "touch" && !isDrag && !timeline.dragged) return; // it may yet become a scroll
    timeline.dragged = isDrag ? [Math.min(pressed.time, time), Math.max(pressed.time, time)] : null;
    point(time);
    hovered = timeline.cursor;
  });
  on("pointerup", (event) => {
    if (!pressed) return;
    const { dragged } = timeline;
    pressed = timeline.dragged = null;
    point(chart.timeAt(event.clientX));
    hovered = timeline.cursor;
    if (dragged) zoomTo(dragged[0], dragged[1] - dragged[0]);
  });
  on("pointercancel", () => {
    pressed = timeline.dragged = null;
    timeline.onCursor();
  });
  // A cursor that a finger or the keys have put stays, so that the charts further down can be read at that time.
  on("pointerleave", (event) => event.pointerType === "mouse" && timeline.cursor === hovered && point(null));
  chart.holder.addEventListener("dblclick", undoZoom);
}
