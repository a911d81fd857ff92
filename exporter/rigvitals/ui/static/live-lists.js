// What the lists share: cutting a long one, narrowing it to a kind, and moving through it by keyboard.
import { byId, h, keysInUse, patch, say, setAttribute } from "./live-dom.js";

const CONTROLS = "a, button";
const lastRows = new WeakMap(); // of each list, the row that last had the focus

// Has the page drawn again after the user has changed how a list is shown.
export const changed = () => document.dispatchEvent(new Event("listchange"));

// Returns a function that fills a list with its first rows, and offers the rest. Each item has a `key`.
export function cutList(list, moreId, most, noun) {
  let showsAll = false;
  const toggle = () => {
    showsAll = !showsAll;
    changed();
  };
  return (items, row, { first = items.slice(0, most), valuesOnly = false } = {}) => {
    const [wanted, inUse] = [new Set(first), keysInUse(list)];
    const shown = showsAll ? items : items.filter((item) => wanted.has(item) || inUse.has(item.key));
    patch(list, shown.map(row), valuesOnly);
    if (valuesOnly) return;
    const words = showsAll ? `Show fewer ${noun}` : `Show all ${items.length} ${noun}`;
    const button = h("button", { class: "more", "aria-expanded": String(showsAll), onclick: toggle }, words);
    say(moreId, items.length > most && button);
  };
}

// Returns a function that draws a button for each kind, and gives the items of the kind that is pressed.
// `kinds` has a test for each name, and the first is pressed at the start.
export function kindButtons(id, kinds) {
  let pressed = Object.keys(kinds)[0];
  const press = (name) => () => {
    pressed = name;
    changed();
  };
  return (items, valuesOnly = false) => {
    const buttons = Object.entries(kinds).map(([name, test]) => {
      const count = items.filter(test).length;
      const attributes = { key: name, "aria-pressed": String(name === pressed), onclick: press(name) };
      return (count > 0 || name === pressed) && h("button", attributes, `${name} `, h("span", "muted", String(count)));
    });
    if (!valuesOnly) patch(byId(id), buttons);
    return items.filter(kinds[pressed]);
  };
}

const controlOf = (row) => (row.matches(CONTROLS) ? row : row.querySelector(CONTROLS));

// A list is one stop for Tab, however long it is. With data-rows="each", each of its rows is one.
export function setTabStops(lists = document.querySelectorAll("[data-rows]")) {
  for (const list of lists) {
    const firsts = [...list.children].map(controlOf).filter(Boolean);
    const current = firsts.find((control) => lastRows.get(list)?.contains(control)) ?? firsts[0];
    const stops = new Set(list.dataset.rows === "each" ? firsts : [current]);
    for (const control of list.querySelectorAll(CONTROLS)) {
      setAttribute(control, "tabindex", stops.has(control) ? 0 : -1);
    }
  }
}

function neighbour(list, control, key) {
  const firsts = [...list.children].map(controlOf).filter(Boolean);
  const row = firsts.findIndex((first) => lastRows.get(list).contains(first));
  if (key === "ArrowLeft" || key === "ArrowRight") {
    const all = [...list.querySelectorAll(CONTROLS)].filter((other) => other.offsetParent);
    return all[all.indexOf(control) + (key === "ArrowLeft" ? -1 : 1)] ?? control;
  }
  const to = { ArrowUp: row - 1, ArrowDown: row + 1, PageUp: row - 10, PageDown: row + 10, Home: 0, End: Infinity };
  return Object.hasOwn(to, key) ? firsts[Math.max(0, Math.min(firsts.length - 1, to[key]))] : null;
}

document.addEventListener("focusin", ({ target }) => {
  const row = target.closest("[data-rows] > *");
  if (!row) return;
  lastRows.set(row.parentElement, row);
  setTabStops([row.parentElement]);
});

document.addEventListener("keydown", (event) => {
  const list = event.target.closest("[data-rows]");
  if (!lastRows.has(list) || event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
  const next = neighbour(list, event.target, event.key);
  if (!next) return;
  event.preventDefault();
  next.focus();
});
