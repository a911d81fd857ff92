// Amounts and times in words. They read the same in every locale and time zone.
const DAY_S = 86400;
const TIME_STEPS_S = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30]
  .concat([1, 2, 5, 10, 15, 30].map((minutes) => 60 * minutes))
  .concat([1, 2, 3, 6, 12].map((hours) => 3600 * hours))
  .concat([1, 2, 7, 14].map((days) => DAY_S * days));

function amount(value, unit) {
  const number = Number(value.toPrecision(Math.abs(value) < 1e4 ? 4 : 6));
  return `${number} ${number === 1 ? unit.replace(/^(core|replica)s$/, "$1") : unit}`;
}

// On an axis, all ticks keep one unit. A reading is given in the unit that suits it.
function reading(value, unit) {
  return unit === "GiB" && value && value < 1 ? amount(value * 1024, "MiB") : amount(value, unit);
}

// Splits a time into whole seconds and its decimals, which are cut off as a clock does.
function wholeAndDecimals(seconds, decimals) {
  const ms = Math.round(seconds * 1000);
  return [Math.floor(ms / 1000), decimals ? `.${String(ms % 1000).padStart(3, "0").slice(0, decimals)}` : ""];
}

function elapsed(seconds, decimals = 0) {
  const [whole, rest] = wholeAndDecimals(Math.abs(seconds), decimals);
  const two = (count) => String(Math.floor(count) % 60).padStart(2, "0");
  return `${seconds < 0 ? "-" : ""}${Math.floor(whole / 3600)}:${two(whole / 60)}:${two(whole)}${rest}`;
}

function dayAndTime(clock, seconds, decimals = 0) {
  const [whole, rest] = wholeAndDecimals(clock.origin_s + seconds, decimals);
  const [day, time] = new Date(whole * 1000).toISOString().split("T");
  return [clock.dated ? day : "", time.slice(0, 8) + rest];
}

// `view` is the time that the plots show, and `whole` all that they have.
function moment({ clock, view, whole }, seconds, withZone = true) {
  const span = view[1] - view[0];
  const decimals = span < 10 ? 2 : span < 600 ? 1 : 0;
  if (!clock) return elapsed(seconds, decimals) + (withZone ? " elapsed" : "");
  const words = dayAndTime(clock, seconds, decimals).join(" ").trim();
  return withZone ? `${words} ${clock.zone} (${elapsed(seconds - whole[0], decimals)} elapsed)` : words;
}

// Returns round times between the two, and their labels, of which `room` fit. A date stands under each day's first.
function timeTicks(clock, [from, to], room) {
  const stepFor = (count) => {
    const least = (to - from) / count;
    return TIME_STEPS_S.find((step) => step >= least) ?? Math.ceil(least / DAY_S) * DAY_S;
  };
  const most = Math.max(3, room);
  const hasLongLabels = stepFor(most) < 0.1 || stepFor(most) >= DAY_S / 2;
  const step = stepFor(hasLongLabels ? Math.max(2, room) : most);
  const decimals = step < 0.1 ? 2 : step < 1 ? 1 : 0;
  const origin = clock?.origin_s ?? 0;
  const first = Math.ceil((origin + from) / step - 1e-6);
  const times = Array.from({ length: most + 1 }, (_, count) => (first + count) * step - origin).filter((t) => t <= to);
  let dayBefore = "";
  const labels = times.map((seconds) => {
    if (!clock) return elapsed(seconds, decimals);
    const [day, time] = dayAndTime(clock, seconds, decimals);
    const under = day === dayBefore ? "" : `\n${day}`;
    dayBefore = day;
    return step >= DAY_S && day ? day : (step < 60 ? time : time.slice(0, 5)) + under;
  });
  return { times, labels };
}
