// Builds elements from text, never from markup, and brings the page up to date in place.

const SVG = new Set(["svg", "path", "rect"]);
const HANDLERS = ["onclick", "oninput", "onsubmit", "onpointermove"];

/** `h("a.card", {href}, "text", child)`. Children that are false, null or empty are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (value || value === 0) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** The engine's sentences put commands in backticks. */
export function sentence(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
}

/** A link out of the page. Any address that is not http(s) gives nothing. */
export function outside(url, text) {
  if (!/^https?:\/\//i.test(url ?? "")) return null;
  return h("a.outside", { href: url, target: "_blank", rel: "noopener noreferrer" }, text);
}

const keyOf = (node) => node.dataset?.key;

/** Make `parent` hold `wanted`, keeping each element that has the same `data-key` or place. */
export function patch(parent, wanted) {
  const slots = (nodes) => {
    const seen = new Map();
    return nodes.map((node) => {
      const kind = `${node.nodeName} ${keyOf(node) ?? ""}`;
      seen.set(kind, (seen.get(kind) ?? 0) + 1);
      return [`${kind} ${seen.get(kind)}`, node];
    });
  };
  const old = new Map(slots([...parent.childNodes]));
  const next = slots(wanted).map(([slot, node]) => {
    const kept = old.get(slot);
    old.delete(slot);
    return kept ? update(kept, node) : node;
  });
  for (const gone of old.values()) gone.remove();
  let at = parent.firstChild;
  for (const node of next) {
    if (node === at) at = at.nextSibling;
    else parent.insertBefore(node, at);
  }
}

function update(kept, node) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (kept.data !== node.data) kept.data = node.data;
    return kept;
  }
  for (const name of kept.getAttributeNames()) {
    // Whether a <details> is open is the reader's business.
    if (!node.hasAttribute(name) && name !== "open") kept.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (kept.getAttribute(name) !== value) kept.setAttribute(name, value);
  }
  for (const name of HANDLERS) kept[name] = node[name];
  patch(kept, [...node.childNodes]);
  return kept;
}

/** Run `change`, then put the focus and what is being read back where they were on the screen. */
export function keepingPlace(root, change) {
  const focused = document.activeElement;
  const top = (element) => element.getBoundingClientRect().top;
  const inSight = (element) => top(element) >= 0 && top(element) < innerHeight;
  // At the very top, updates may push things down: that is where they should be seen.
  const anchors = (scrollY ? [...root.querySelectorAll("[data-anchor]")] : [])
    .filter(inSight)
    .map((element) => ({ element, before: top(element), pointedAt: element.matches(":hover") }));
  change();
  const kept = anchors.filter(({ element }) => element.isConnected);
  const pointedAt = kept.filter((anchor) => anchor.pointedAt);
  // The median, so that one card that changes rank does not drag the page along.
  const moves = (pointedAt.length ? pointedAt : kept)
    .map(({ element, before }) => top(element) - before)
    .sort((a, b) => a - b);
  const move = moves[moves.length >> 1] ?? 0;
  if (Math.abs(move) >= 1) scrollBy(0, move);
  if (document.activeElement !== focused) focusOn(root, keyOf(focused));
}

export function focusOn(root, key) {
  const element = key && root.querySelector(`[data-key="${CSS.escape(key)}"]`);
  element?.focus?.({ preventScroll: true });
}
