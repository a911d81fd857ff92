// The top of the page: whether all is well and, if not, what to do.
import { linkTo } from "./live-address.js";
import { byId, h, patch, say, setAttribute } from "./live-dom.js";
import { cutList } from "./live-lists.js";
import { store } from "./live-store.js";
import { moment } from "./live-words.js";

const FIRST_ROWS = 7;
const LEVEL_OF_REASON = { off: "warning", starting: "info" };
const fill = cutList(byId("findings"), "more-findings", FIRST_ROWS, "findings");
let announced = null;

function status() {
  const { view, trouble } = store;
  if (!trouble) return view.status;
  const notes = [trouble.error, view && `What is below is from ${moment(view.time, view)}.`].filter(Boolean);
  return { level: LEVEL_OF_REASON[trouble.reason] ?? "critical", summary: trouble.summary, findings: [], notes };
}

// A finding's text can hold a countdown, so that of a GPU or a workload goes by its advice.
function withKey(finding) {
  const subject = finding.workload ?? finding.gpu;
  return { ...finding, key: subject ? `${subject} ${finding.advice}` : finding.text.replace(/[\d.]+ \S+/g, "") };
}

function row(finding) {
  const { key, level, text, advice, gpu, workload } = finding;
  const words = gpu || workload ? h("a", { href: linkTo(finding) }, text) : text;
  return h("li", { key, class: level }, words, " ", h("span", "muted", advice));
}

// A screen reader is told of a new level and of a change in what is critical, but not of every warning or countdown.
function announce({ level, summary, findings }) {
  const critical = findings.filter((finding) => finding.level === "critical").length;
  const news = `${level} ${critical} ${store.trouble?.reason}`;
  if (news !== announced) byId("announced").textContent = `${summary}.`;
  announced = news;
}

export function drawStatus() {
  const now = status();
  setAttribute(byId("status"), "class", `card ${now.level}`);
  patch(document.querySelector("h1"), [now.summary]);
  fill(now.findings.map(withKey), row);
  say("notes", ...now.notes.map((note) => h("li", { key: note }, note)));
  announce(now);
}
