// Reads and draws one line. Each has times of its own, so that no value is made up to fit another line's.

// Returns the index of the last time that is not after `seconds`, or -1.
function indexAt(times, seconds) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= seconds) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

// Returns the index of the point that stands for that time, or null in a gap. Beside a gap, one reaches `reach` far.
function pointAt({ times, values, stepped }, seconds, reach) {
  const before = indexAt(times, seconds);
  const known = (stepped ? [before] : [before, before + 1]).filter((index) => values[index] != null);
  const distance = (index) => Math.abs(times[index] - seconds);
  const near = stepped || known.length === 2 ? known : known.filter((index) => distance(index) <= reach);
  return near.sort((a, b) => distance(a) - distance(b))[0] ?? null;
}

function readingInWords({ values, lows, highs }, index, unit) {
  if (index === null) return "no reading";
  const [value, low, high] = [values, lows, highs].map((all) => reading(all[index], unit));
  return low === high ? value : `${low} to ${high}${values[index] < highs[index] ? `, mean ${value}` : ""}`;
}

// Returns the first and last index of each run of points without a gap, of those that show between the two times.
function stretchesOf({ times, values }, [from, to]) {
  const stretches = [];
  const last = Math.min(times.length - 1, indexAt(times, to) + 1);
  for (let index = Math.max(0, indexAt(times, from)); index <= last; index++) {
    if (values[index] === null) continue;
    if (stretches.at(-1)?.[1] === index - 1) stretches.at(-1)[1] = index;
    else stretches.push([index, index]);
  }
  return stretches;
}

// Returns the corners of a stretch on the canvas. Of many in one column of pixels, the ends and extremes are enough.
function cornersOf({ times, stepped }, values, [first, last], x, y) {
  const corners = [];
  let column = [];
  const flush = () => {
    const byHeight = column.length > 4 && [...column].sort((a, b) => a[1] - b[1]);
    corners.push(...(byHeight ? [column[0], byHeight[0], byHeight.at(-1), column.at(-1)] : column));
    column = [];
  };
  for (let index = first; index <= last; index++) {
    const [left, height] = [x(times[index]), y(values[index])];
    if (column.length && Math.floor(left) !== Math.floor(column[0][0])) flush();
    column.push([left, height]);
    if (stepped) column.push([x(times[index + 1] ?? times[index]), height]);
  }
  flush();
  return corners;
}

function drawLine(context, line, view, x, y) {
  const ratio = uPlot.pxRatio;
  const [path, shading, area, dots] = Array.from({ length: 4 }, () => new Path2D());
  const trace = (target, corners) => corners.forEach((at, index) => target[index ? "lineTo" : "moveTo"](...at));
  for (const stretch of stretchesOf(line, view)) {
    const cornersFor = (values) => cornersOf(line, values, stretch, x, y);
    const corners = cornersFor(line.values);
    const [[left, height], [right]] = [corners[0], corners.at(-1)];
    trace(path, corners);
    if (line.filled) trace(area, [[left, y(0)], ...corners, [right, y(0)]]);
    if (line.ranges) {
      const highs = cornersFor(line.highs);
      trace(shading, [...highs, ...cornersFor(line.lows).reverse(), highs[0]]);
    }
    if (right - left < 2 * ratio && !(line.stepped && line.dashed)) { // too short to show as a line
      dots.moveTo(left, height);
      dots.arc(left, height, 2.5 * ratio, 0, 2 * Math.PI);
    }
  }
  const paint = (how, target, alpha, width = 1) => {
    Object.assign(context, { globalAlpha: alpha, lineWidth: width * ratio });
    context[how](target);
  };
  Object.assign(context, { strokeStyle: line.colour(), fillStyle: line.colour(), lineJoin: "round" });
  context.setLineDash([]);
  paint("fill", area, 0.19);
  paint("fill", shading, line.crowded ? 0.06 : 0.15);
  paint("stroke", shading, line.crowded ? 0.55 : 0.8);
  paint("fill", dots, 1);
  context.setLineDash(line.dashed ? [3 * ratio, 5 * ratio] : []);
  paint("stroke", path, 1, line.filled ? 1 : 2);
}

// Returns the lowest and the highest of all a line's readings.
function extentOf(line) {
  const fold = (values, pick, start) => values.reduce((a, b) => (b === null ? a : pick(a, b)), start);
  return (line.extent ??= [fold(line.lows, Math.min, Infinity), fold(line.highs, Math.max, -Infinity)]);
}

function extentInWords(line, unit) {
  const extent = extentOf(line);
  return extent[0] > extent[1] ? "no reading" : [...new Set(extent.map((value) => reading(value, unit)))].join(" to ");
}
