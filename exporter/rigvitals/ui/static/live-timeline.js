// The one cursor and the one zoom that all charts share. Both are times, so new rounds leave them where they are.
import { choice, choose } from "./live-address.js";
import { forecasts, gapLimit, store } from "./live-store.js";

const NEAR_S = 120;

export const timeline = {
  cursor: null,
  dragged: null, // the two times between which a drag is in progress
  onCursor: () => {},
};

const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const narrowest = () => Math.max(2, 4 * store.view.interval_seconds);
const firstTime = () => store.rounds[0]?.time ?? store.view.time;
const lastTime = () => store.rounds.at(-1)?.time ?? store.view.time;

// Returns the picked moment if the history has it. An event can be a little older than the round that found it.
export function markedTime() {
  const { at } = choice;
  return at !== null && at >= firstTime() - gapLimit() && at <= lastTime() ? at : null;
}

// Returns all that can be shown: the history, and room for a forecast, up to its limit if that is near.
export function whole() {
  const last = lastTime();
  const first = Math.min(firstTime(), markedTime() ?? last, last - narrowest());
  const left = forecasts().find((forecast) => forecast.limit)?.left ?? 0;
  return [first, last + (left <= Math.max(NEAR_S, last - first) ? 1.1 * left : (last - first) / 4)];
}

// Returns the chosen range as far as the history has it, or null.
export function zoomedRange() {
  if (choice.from === null) return null;
  const [first, last] = whole();
  const [from, to] = [Math.max(first, choice.from), Math.min(last, choice.to)];
  return from < to ? [from, Math.max(to, from + narrowest() / 2)] : null;
}

export const shownRange = () => zoomedRange() ?? whole();

function nearestIndex(time) {
  const after = store.rounds.findIndex((round) => round.time >= time);
  if (after <= 0) return after < 0 ? store.rounds.length - 1 : 0;
  return time - store.rounds[after - 1].time < store.rounds[after].time - time ? after - 1 : after;
}

// Returns the round at that time. In a gap, or in the future, that is one with no values.
function roundAt(time) {
  const round = store.rounds[nearestIndex(time)];
  return round && Math.abs(round.time - time) <= gapLimit() / 2 ? round : emptyRound(time);
}

export const emptyRound = (time) => ({ time, machine: {}, gpus: {} });

// Returns the round whose values the charts give: that of the cursor or the mark, or else the last that is shown.
export function describedRound() {
  return roundAt(timeline.cursor ?? markedTime() ?? Math.min(lastTime(), shownRange()[1]));
}

export function point(time) {
  timeline.cursor = time === null ? null : roundAt(time).time;
  timeline.onCursor();
}

export function zoomTo(start, wantedLength, isStep = false) {
  const [first, last] = whole();
  const length = Math.max(wantedLength, narrowest());
  const from = clamp(start, first, last - length);
  const isAll = length >= 0.999 * (last - first);
  choose(isAll ? { from: null, to: null } : { from: +from.toFixed(3), to: +(from + length).toFixed(3) }, isStep);
}

export function zoomBy(factor) {
  const [from, to] = shownRange();
  const centres = [timeline.cursor, markedTime(), zoomedRange() ? null : lastTime(), (from + to) / 2];
  const centre = centres.find((time) => time !== null && time >= from && time <= to);
  zoomTo(centre - (factor * (to - from)) / 2, factor * (to - from), true);
}

export const undoZoom = () => choose({ from: null, to: null });

export function showLatest() {
  point(null);
  choose({ at: null, from: null, to: null });
}

function moveTo(index) {
  if (!store.rounds.length) return;
  const { time } = store.rounds[clamp(index, 0, store.rounds.length - 1)];
  const [from, to] = shownRange();
  point(time);
  if (time < from || time > to) zoomTo(time - (to - from) / 2, to - from, true);
}

function step(direction, isLong) {
  const [from, to] = shownRange();
  const time = timeline.cursor ?? markedTime();
  if (time === null) return moveTo(nearestIndex(direction > 0 ? from : to));
  const [here, far] = [nearestIndex(time), nearestIndex(time + (direction * (to - from)) / 10)];
  return moveTo(isLong && far !== here ? far : here + direction);
}

export const KEYS = {
  ArrowLeft: (event) => step(-1, event.shiftKey),
  ArrowRight: (event) => step(1, event.shiftKey),
  Home: () => moveTo(0),
  End: () => moveTo(Infinity),
  "+": () => zoomBy(0.5),
  "=": () => zoomBy(0.5),
  "-": () => zoomBy(2),
  0: undoZoom,
  Escape: () => (choice.from === null ? showLatest() : undoZoom()),
};
