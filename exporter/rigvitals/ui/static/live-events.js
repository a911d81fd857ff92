// The list of events. Each is a link to its moment, and to its GPU or workload.
import { addressOf, choice } from "./live-address.js";
import { byId, h, show } from "./live-dom.js";
import { cutList, kindButtons } from "./live-lists.js";
import { store } from "./live-store.js";
import { moment } from "./live-words.js";

const FIRST_ROWS = 7;
const oneOf = (...kinds) => (event) => kinds.includes(event.kind);
const GRAVE = {
  Kills: oneOf("kill"),
  XIDs: oneOf("xid"),
  Problems: oneOf("problem_began", "problem_ended"),
  Anomalies: oneOf("anomaly"),
};
const isRoutine = oneOf("workload_started", "workload_finished");
const fill = cutList(byId("events"), "more-events", FIRST_ROWS, "events");
const ofKind = kindButtons("event-kinds", { All: () => true, ...GRAVE, "Starts, ends": isRoutine });

function isPicked({ time, gpu, workload }) {
  return time === choice.at && workload === choice.workload && (workload || gpu === choice.gpu);
}

// Events of one round can share their time and their subject. The gravest comes first.
export const pickedEvents = () => store.events.filter(isPicked).sort((a, b) => isRoutine(a) - isRoutine(b));

// The grave kinds take turns, each with its latest, so that a flood of one hides no other. Kills and XIDs get most of
// the turns, and starts and ends only the room that is left.
function firstRows(events) {
  const turn = (event, at) => [oneOf("kill", "xid")(event) ? at : at * FIRST_ROWS, event];
  const turns = Object.values(GRAVE).flatMap((test) => events.filter(test).map(turn));
  const grave = turns.sort(([a], [b]) => a - b).map(([, event]) => event);
  return [...grave, ...events.filter(isRoutine)].slice(0, FIRST_ROWS);
}

function row(event) {
  const { key, time, level, text, gpu, workload } = event;
  const link = { href: addressOf({ gpu, workload, at: time }), "aria-current": Boolean(isPicked(event)) };
  const words = [h("time", "", moment(time, store.view)), " ", h("span", "", text)];
  return h("li", { key, class: level }, h("a", link, words));
}

export function drawEvents() {
  const events = ofKind(store.events.map((event) => ({ ...event, key: `${event.time} ${event.text}` })).reverse());
  fill(events, row, { first: firstRows(events) });
  show(byId("no-events"), !events.length);
}
