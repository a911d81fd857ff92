// What the daemon has said, in bounded memory. Every address is relative, so that it works under a proxy's prefix.

const KEPT_ROUNDS = 360; // as many as the daemon keeps, so that a link shows its reader what its sender saw
const KEPT_OF_A_KIND = 200;
const TIMEOUT_MS = 5000;

export const store = {
  view: null, // the last good reply of /api/v1/now
  trouble: null, // why there is no newer one: {reason, summary, error}
  rounds: [], // each {time, machine: {column: value}, gpus: {uuid: {column: value}}}
  events: [], // oldest first
  workload: null, // the picked one: {id, isLoaded, rounds: Map of time to {column: value, containers: Map}}
  revision: 0, // counts the changes to what the charts draw
};

// Rounds that are further apart than this have a gap between them.
export const gapLimit = () => 3 * store.view.interval_seconds;

export function findWorkload(id) {
  const isIt = (workload) => workload.id === id;
  return store.view.workloads.find(isIt) ?? store.view.ended_workloads.find(isIt);
}

// Returns the picked workload's containers that are forecast to run out of memory, the soonest first.
export function forecasts() {
  const [time, round] = [...(store.workload?.rounds ?? [])].at(-1) ?? [];
  return [...(round?.containers ?? [])]
    .filter(([, usage]) => usage.memory_exhaustion_seconds != null)
    .map(([name, usage]) => (
      { name, time, left: usage.memory_exhaustion_seconds, used: usage.memory_bytes, limit: usage.memory_limit_bytes }))
    .sort((a, b) => a.left - b.left);
}

class Trouble extends Error {
  constructor(reason, summary, error) {
    super(summary);
    Object.assign(this, { reason, summary, error });
  }
}

async function get(path, query = {}) {
  const address = new URL(`api/v1/${path}`, location.href);
  address.username = address.password = ""; // the browser sends them itself, and refuses them here
  address.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  const response = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => null);
  const body = await response?.json().catch(() => null);
  if (body && response.ok) return body;
  if (body?.reason && body.summary) throw new Trouble(body.reason, body.summary, body.error);
  const reply = response && !response.ok ? `The reply to this page was HTTP ${response.status}. ` : "";
  throw new Trouble("silent", "The daemon does not answer", `${reply}This page keeps trying.`);
}

async function noting(request) {
  try {
    await request();
  } catch (error) {
    if (!(error instanceof Trouble)) throw error;
    store.trouble = error;
  }
}

export const fetchRound = () => noting(async () => {
  const view = await get("now");
  const wasSetBack = view.time < store.view?.time;
  const history = await get("history", { since: wasSetBack ? null : store.rounds.at(-1)?.time });
  if (wasSetBack) {
    Object.assign(store, { rounds: [], events: [] });
    store.workload &&= emptyHistory(store.workload.id);
  }
  Object.assign(store, { view, trouble: null });
  if (history.times.length) remember(history);
});

const emptyHistory = (id) => ({ id, isLoaded: false, rounds: new Map() });
const rowAt = (columns, at) => Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[at]]));
const rowsAt = (tables, at) => Object.entries(tables).map(([name, columns]) => [name, rowAt(columns, at)]);

function remember({ times, machine, gpus, events }) {
  const rounds = times.map((time, at) => (
    { time, machine: rowAt(machine, at), gpus: Object.fromEntries(rowsAt(gpus, at)) }));
  store.rounds = [...store.rounds, ...rounds].slice(-KEPT_ROUNDS);
  const oldest = store.rounds.length < KEPT_ROUNDS ? -Infinity : store.rounds[0].time - gapLimit();
  const counts = {};
  const isKept = ({ kind, time }) => time >= oldest && (counts[kind] = (counts[kind] ?? 0) + 1) <= KEPT_OF_A_KIND;
  store.events = [...store.events, ...events].sort((a, b) => a.time - b.time).reverse().filter(isKept).reverse();
  store.revision++;
}

// Returns whether that is another workload than before, whose history is yet to be fetched.
export function followWorkload(id) {
  if (id === (store.workload?.id ?? null)) return false;
  store.workload = id === null ? null : emptyHistory(id);
  store.revision++;
  return id !== null;
}

export const fetchWorkload = () => noting(async () => {
  const history = store.workload;
  if (!history || !store.view || store.trouble || !findWorkload(history.id)) return;
  const last = () => [...history.rounds.keys()].at(-1);
  const { times, workloads } = await get("history/workloads", { id: history.id, since: last() });
  const { containers = {}, ...own } = Object.values(workloads)[0] ?? {};
  const known = last() ?? -Infinity; // a pick and a refresh may both have asked
  times.forEach((time, at) => {
    if (time > known) history.rounds.set(time, { ...rowAt(own, at), containers: new Map(rowsAt(containers, at)) });
  });
  for (const time of [...history.rounds.keys()].slice(0, -KEPT_ROUNDS)) history.rounds.delete(time);
  history.isLoaded = true;
  if (times.length) store.revision++;
});
