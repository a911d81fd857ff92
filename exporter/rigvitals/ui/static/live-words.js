// Amounts and times in words. Times are the browser's own, on a 24-hour clock and with ISO dates, in every locale.

const known = (format) => (value) => (value == null ? "–" : format(value));
const scaled = (base, units) => known((value) => {
  const step = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log2(value || 1) / Math.log2(base))));
  const number = value / base ** step;
  return `${+number.toFixed(number < 100 ? 1 : 0)} ${units[step]}`;
});

export const size = scaled(1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
export const flow = scaled(1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);
export const percent = known((ratio) => `${Math.round(100 * ratio)} %`);
export const watts = known((value) => `${Math.round(value)} W`);
export const celsius = known((value) => `${Math.round(value)} °C`);
export const decimal = known((value) => value.toFixed(1));
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const cores = known((value) => counted(+value.toFixed(value < 1 ? 2 : 1), "core"));

const SPANS = [[86400, "d"], [3600, "h"], [60, "min"]];

export const span = known((seconds) => {
  const [length, unit] = SPANS.find(([length]) => seconds >= 1.5 * length) ?? [1, "s"];
  return `${+(seconds / length).toFixed(length > 1 && seconds < 10 * length ? 1 : 0)} ${unit}`;
});

const two = (count) => String(count).padStart(2, "0");
const dateOf = (seconds) => new Date(Math.round(seconds * 1000));

export function day(seconds) {
  const date = dateOf(seconds);
  return `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())}`;
}

export function clock(seconds) {
  const date = dateOf(seconds);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map(two).join(":");
}

export function zone(seconds) {
  const minutes = -dateOf(seconds).getTimezoneOffset();
  const offset = `${two(Math.floor(Math.abs(minutes) / 60))}:${two(Math.abs(minutes) % 60)}`;
  return minutes ? `UTC${minutes < 0 ? "-" : "+"}${offset}` : "UTC";
}

// The date is left out if it is that of the latest round, which the page's header gives.
export function second(seconds, view) {
  return day(seconds) === day(view.time) ? clock(seconds) : `${day(seconds)} ${clock(seconds)}`;
}

// With tenths, if rounds come so fast that a second would not tell them apart.
export function moment(seconds, view) {
  const tenths = view.interval_seconds < 1 ? `.${Math.floor(dateOf(seconds).getMilliseconds() / 100)}` : "";
  return second(seconds, view) + tenths;
}
