// The choice of GPU, workload, moment and range. It lives after the address's "#", which no proxy sees or rewrites.

const MAX_UNIX_TIME = 1e11;
const WRITE_DELAY_MS = 200; // browsers refuse to change the address as fast as a key repeats

export const choice = parse(location.hash); // {gpu, workload, at, from, to}, each null unless it is chosen

let listener = () => {};
let isStepping = false;
let pendingWrite = null;

export function parse(hash) {
  const query = new URLSearchParams(hash.slice(1));
  const id = (name) => query.get(name) || null;
  const time = (name) => (+query.get(name) > 0 && +query.get(name) < MAX_UNIX_TIME ? +query.get(name) : null);
  const [from, to] = time("from") && time("from") < time("to") ? [time("from"), time("to")] : [null, null];
  return { gpu: id("workload") ? null : id("gpu"), workload: id("workload"), at: time("at"), from, to };
}

export function addressOf({ gpu, workload, at, from, to }) {
  const chosen = Object.entries({ gpu: workload ? null : gpu, workload, at, from, to }).filter(([, value]) => value);
  return `#${new URLSearchParams(chosen)}`.replaceAll("%2F", "/");
}

// Returns the address of a GPU, of a workload, or of neither, at the present zoom.
export const linkTo = ({ gpu, workload }) => addressOf({ gpu, workload, from: choice.from, to: choice.to });

// The listener is told whether the browser made the change: by Back, by Forward, or for an address that was typed.
export function onChoice(newListener) {
  listener = newListener;
}

// A run of steps, as from a held key, makes one entry in the browser's history.
export function choose(changes, isStep = false) {
  if (addressOf({ ...choice, ...changes }) === addressOf(choice)) return;
  const replaces = isStep && isStepping;
  if (pendingWrite && !replaces) replaceAddress();
  Object.assign(choice, changes);
  isStepping = isStep;
  clearTimeout(pendingWrite);
  if (replaces) pendingWrite = setTimeout(replaceAddress, WRITE_DELAY_MS);
  else history.pushState(null, "", addressOf(choice));
  listener(false);
}

function replaceAddress() {
  pendingWrite = null;
  history.replaceState(null, "", addressOf(choice));
}

addEventListener("popstate", () => {
  clearTimeout(pendingWrite);
  [pendingWrite, isStepping] = [null, false];
  Object.assign(choice, parse(location.hash));
  listener(true);
});
