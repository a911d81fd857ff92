// Follows the page's own links, and clicks on their rows, and brings what was picked into sight.
import { choice, choose, parse } from "./live-address.js";
import { byId } from "./live-dom.js";
import { pickedEvents } from "./live-events.js";
import { press } from "./live-press.js";

const CLICK_PX = 5;
let lastLink = null;

// Not scrollIntoView, which would also scroll the notebook around a frame.
function scrollToTop(section) {
  scrollBy(0, section.getBoundingClientRect().top - byId("bar").offsetHeight - 8);
}

// On a phone, or with many GPUs, the table leaves no room on the screen for the charts under it.
const hidesCharts = () => byId("gpus").offsetHeight > 0.7 * innerHeight;

// Returns the section that shows the choice, and the element in it that is to have the focus.
function destination() {
  if (choice.workload) return byId("workload").hidden ? [] : [byId("workload"), byId("workload-name")];
  if (choice.at === null && choice.gpu && hidesCharts()) {
    return [byId("gpu-facts"), document.querySelector("#gpu-charts .plot")];
  }
  if (choice.at === null) return [byId("gpu-section"), document.querySelector("#gpus [aria-current] a")];
  const [event] = pickedEvents();
  const plots = [...document.querySelectorAll(".plot")];
  const signal = event?.signal ?? (event?.kind === "kill" ? "memory" : null);
  const plot = plots.find((other) => other.dataset.signal === signal) ?? plots[0];
  return [plot.closest(".charts"), plot];
}

export function reveal({ movesFocus }) {
  const [section, target] = destination();
  scrollToTop(section ?? byId("content"));
  if (movesFocus) (target ?? byId("all")).focus({ preventScroll: true });
}

// After Back, the keyboard goes on from the link that led away.
export function refocusLastLink() {
  if (lastLink?.isConnected) lastLink.focus({ preventScroll: true });
  lastLink = null;
}

function clickedLink(event) {
  const link = event.target.closest("a[href^='#']");
  if (link || event.target.closest("a, button")) return link;
  const hasMoved = Math.hypot(event.clientX - press.x, event.clientY - press.y) > CLICK_PX;
  const selectsText = !getSelection().isCollapsed && (hasMoved || event.detail > 1);
  return selectsText ? null : event.target.closest("#gpus tbody tr, #workloads tbody tr")?.querySelector(".name a");
}

document.addEventListener("click", (event) => {
  const link = clickedLink(event);
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return; // those open another tab
  event.preventDefault();
  const hadWorkload = choice.workload !== null;
  const isInPlace = link.id === "all" || event.target.closest(hidesCharts() ? "#gpus .processes" : "#gpus");
  choose(parse(link.getAttribute("href")));
  lastLink = link;
  if (hadWorkload || choice.workload || !isInPlace) reveal({ movesFocus: true });
});
