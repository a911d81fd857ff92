// Knows whether a button or a finger is down. If a row moved meanwhile, the click would land elsewhere or be lost.

const TAP_TO_CLICK_MS = 400; // a tap's click comes a little after the finger has lifted

export const press = {
  isDown: false,
  x: 0, // where it began
  y: 0,
  onRelease: () => {},
};

let timer;

function release(delayMs) {
  if (!press.isDown) return;
  clearTimeout(timer);
  timer = setTimeout(() => {
    press.isDown = false;
    press.onRelease();
  }, delayMs);
}

const on = (type, listener) => addEventListener(type, listener, { capture: true, passive: true });

on("pointerdown", (event) => {
  clearTimeout(timer);
  Object.assign(press, { isDown: true, x: event.clientX, y: event.clientY });
});
on("pointerup", (event) => release(event.pointerType === "mouse" ? 0 : TAP_TO_CLICK_MS));
// A menu, another window or the edge of a frame can swallow the release.
on("pointermove", (event) => event.buttons || release(0));
for (const type of ["click", "pointercancel", "contextmenu"]) on(type, () => release(0));
addEventListener("blur", () => release(0));
