// Draws each <figure> from the JSON inside it, and gives them all one cursor and one zoom.
(() => {
  const DRAG_PX = 5;
  const NARROWEST_S = 0.2;
  const elements = [...document.querySelectorAll("figure")];
  if (!elements.length) return;
  const byId = (id) => document.getElementById(id);
  const plots = elements.map((element) => JSON.parse(element.querySelector("script").textContent));
  const lines = plots.map(linesOf);

  const ends = [...plots.map((plot) => plot.times_s), ...lines.flat().map((line) => line.times)];
  const start = Math.min(...ends.map((times) => times[0]));
  const whole = [start, Math.max(start + NARROWEST_S, ...ends.map((times) => times.at(-1)))];
  const ranges = plots.map((plot) => {
    const alike = lines.filter((_, at) => plots[at] === plot || (plot.scale && plots[at].scale === plot.scale));
    const extents = alike.flat().map(extentOf);
    const [low, high] = [Math.min(0, ...extents.map(([low]) => low)), Math.max(0, ...extents.map(([, high]) => high))];
    return [1.05 * low, 1.05 * high || 1];
  });
  // One width for all vertical axes keeps a time at the same place in every plot.
  const labels = plots.map((plot, index) => amount(Number(ranges[index][1].toPrecision(2)), plot.unit));
  const axisPx = Math.min(120, 18 + 6.5 * Math.max(...labels.map((label) => label.length)));
  const state = { clock: plots[0].clock, whole, view: whole, at: null, dragged: null, axisPx };
  const figures = plots.map((plot, index) => new Figure(elements[index], plot, lines[index], ranges[index], state));
  const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
  const span = () => state.view[1] - state.view[0];

  function point(at) {
    state.at = at;
    figures.forEach((figure) => figure.showCursor());
  }

  function show(from, length) {
    length = clamp(length, NARROWEST_S, whole[1] - whole[0]);
    const zoomed = length < (whole[1] - whole[0]) * 0.999;
    from = clamp(from, whole[0], whole[1] - length);
    state.view = zoomed ? [from, from + length] : whole;
    // Not `disabled`, which would take the focus away from the button that was just pressed.
    ["zoom-out", "zoom-reset"].forEach((id) => byId(id).setAttribute("aria-disabled", !zoomed));
    byId("shown").textContent = state.view.map((seconds) => moment(state, seconds, false)).join(" to ");
    figures.forEach((figure) => figure.redraw());
    point(state.at === null ? null : clamp(state.at, ...state.view));
  }

  const showAll = () => show(whole[0], Infinity);
  const zoom = (factor) => show((state.at ?? state.view[0] + span() / 2) - (span() * factor) / 2, span() * factor);

  function moveTo(seconds) {
    state.at = clamp(seconds, ...whole);
    if (state.at < state.view[0] || state.at > state.view[1]) show(state.at - span() / 2, span());
    else point(state.at);
  }

  function onKey(figure, event) {
    const step = (direction) => () => {
      if (state.at === null) moveTo(state.view[direction > 0 ? 0 : 1]);
      else moveTo(event.shiftKey ? state.at + (direction * span()) / 10 : figure.nextTime(state.at, direction));
    };
    const action = {
      ArrowLeft: step(-1),
      ArrowRight: step(1),
      Home: () => moveTo(whole[0]),
      End: () => moveTo(whole[1]),
      "+": () => zoom(0.5),
      "=": () => zoom(0.5),
      "-": () => zoom(2),
      0: showAll,
      Escape: () => (state.view === whole ? point(null) : showAll()),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return; // those are the browser's
    event.preventDefault();
    action();
    byId("spoken").textContent = figure.inWords();
  }

  // The cursor stays where the pointer left it, so that the buttons zoom there and other plots can be read.
  function followPointer(figure) {
    const { over } = figure.chart;
    let pressed = null;
    over.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      over.setPointerCapture(event.pointerId);
      pressed = event.pointerType === "touch" ? null : { x: event.clientX, seconds: figure.timeOf(event) };
      point(figure.pointedAt(event));
    });
    over.addEventListener("pointermove", (event) => {
      const drags = pressed && Math.abs(event.clientX - pressed.x) >= DRAG_PX;
      state.dragged = drags ? [pressed.seconds, figure.timeOf(event)].sort((a, b) => a - b) : null;
      point(figure.pointedAt(event));
    });
    over.addEventListener("lostpointercapture", () => {
      const { dragged } = state;
      pressed = state.dragged = null;
      if (dragged) show(dragged[0], dragged[1] - dragged[0]);
    });
    over.addEventListener("dblclick", showAll);
  }

  for (const figure of figures) {
    followPointer(figure);
    figure.frame.addEventListener("keydown", (event) => onKey(figure, event));
  }
  byId("zoom-in").addEventListener("click", () => zoom(0.5));
  byId("zoom-out").addEventListener("click", () => zoom(2));
  byId("zoom-reset").addEventListener("click", showAll);
  const redraw = () => show(state.view[0], span());
  addEventListener("resize", redraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  redraw();
})();
