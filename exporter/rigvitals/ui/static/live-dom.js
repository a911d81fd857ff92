// Patches the document by key, so that focus, selected text and a click in progress outlast a refresh.
// Strings only ever become text nodes and attribute values: a name from a user cannot become markup.

export const byId = (id) => document.getElementById(id);

const keyOf = new WeakMap();
const attributesOf = new WeakMap();
let selection = null; // the selected range, which is slow to ask for once the document has changed

// Describes an element. `attributes` may be a class alone. `key` names it among its siblings, and `--x` is a CSS
// property. A child is a description, a string, a list of them, or something false.
export function h(tag, attributes, ...children) {
  const named = typeof attributes === "string" ? { class: attributes || null } : attributes;
  return { tag, attributes: named, children: children.flat() };
}

// Makes the children of `parent` as described. With `valuesOnly`, no node comes, goes or moves.
export function patch(parent, children, valuesOnly = false) {
  const present = [...parent.childNodes];
  const leaving = new Map(present.map((node) => [keyOf.get(node) ?? node, node]));
  const wanted = [];
  let isKept = false;
  for (const [key, child] of keyed(children)) {
    const node = leaving.get(key) ?? create(key, child);
    leaving.delete(key);
    wanted.push(node);
    if (child.tag) {
      setAttributes(node, child.attributes);
      patch(node, child.children, valuesOnly);
    } else if (node.data !== child) {
      if (isSelected(node)) isKept = true;
      else node.data = child;
    }
  }
  if (!valuesOnly && (leaving.size || wanted.some((node, at) => node !== present[at]))) {
    if (!arrange(parent, present, wanted, leaving.values())) isKept = true;
  }
  parent.toggleAttribute("data-kept", isKept);
}

export const say = (id, ...children) => patch(byId(id), children);

export function show(element, isShown) {
  element.toggleAttribute("hidden", !isShown);
}

export function setAttribute(element, name, value) {
  if (value == null || value === false) element.removeAttribute(name);
  else if (element.getAttribute(name) !== String(value)) element.setAttribute(name, value);
}

// Returns the keys of the children that hold the focus or selected text.
export function keysInUse(parent) {
  const inUse = [...parent.children].filter((node) => node.contains(document.activeElement) || isSelected(node));
  return new Set(inUse.map((node) => keyOf.get(node)));
}

// Every change to the page goes through here. If the focused element has to go, its list keeps the focus.
export function update(change) {
  const selected = getSelection();
  selection = selected.isCollapsed ? null : selected.getRangeAt(0);
  const focused = document.activeElement;
  const list = focused.closest("[data-rows]");
  change();
  show(byId("kept"), selection && document.querySelector("[data-kept]"));
  if (focused === document.body || (focused === document.activeElement && !focused.closest("[hidden]"))) return;
  const heirs = [focused, list?.querySelector("[tabindex='0']"), byId("all")];
  heirs.find((heir) => heir?.isConnected && !heir.closest("[hidden]"))?.focus({ preventScroll: true });
}

const isSelected = (node) => selection?.intersectsNode(node);

// A child with no key goes by its place, in which one that is left out counts too.
function keyed(children) {
  const found = new Map();
  let place = 0;
  for (const child of children) {
    let key = child?.attributes?.key ?? `${place++} ${child?.tag}`;
    while (found.has(key)) key += "+";
    if (child) found.set(key, child);
  }
  return found;
}

function create(key, child) {
  const node = child.tag ? document.createElement(child.tag) : document.createTextNode("");
  keyOf.set(node, key);
  return node;
}

function setAttributes(element, attributes) {
  const before = attributesOf.get(element) ?? {};
  for (const name in { ...before, ...attributes }) {
    const value = attributes[name];
    if (name === "key" || value === before[name]) continue;
    if (name.startsWith("--")) element.style.setProperty(name, value ?? ""); // the CSP forbids a style attribute
    else if (name === "onclick") element.onclick = value;
    else setAttribute(element, name, value);
  }
  attributesOf.set(element, attributes);
}

// A node that is moved loses its focus and its selection, so the others move around it. Returns false, and changes
// nothing, if the selection could not stay as it is.
function arrange(parent, present, wanted, leaving) {
  const selected = present.filter(isSelected);
  const first = wanted.indexOf(selected[0]);
  if (selected.some((node, at) => first < 0 || wanted[first + at] !== node)) return false;
  const fixed = new Set(selected.length ? selected : present.filter((node) => node.contains(document.activeElement)));
  for (const node of leaving) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next || fixed.has(node)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
  return true;
}
