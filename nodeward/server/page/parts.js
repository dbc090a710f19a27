// Pieces that several views share.

import { h, sentence } from "./dom.js";
import { STATES, badge } from "./states.js";
import { choose, page } from "./store.js";
import { link, number } from "./words.js";

/** What was asked of the engine: `draw(view)` once it has come, and until then why not. */
export function answered({ view, missing, again }, draw) {
  if (view && !missing) return draw(view);
  const text = missing ?? (page.trouble ? "It cannot be read now." : "Reading…");
  return h("p.card.muted", sentence(text), missing && again && h("button.quiet", { onclick: again }, "Try again"));
}

export function section(key, title, total, ...children) {
  const heading = h("h2", { "data-anchor": true }, title, total > 0 && h("span.total", number(total)));
  return h("section", { id: key, "data-key": key }, heading, children);
}

/** The first `step` items and a button for more, so that the page's size is not the fleet's. */
export function some(key, items, step, draw) {
  const shown = page.shown[key] ?? step;
  const left = items.length - shown;
  const onclick = () => choose({ shown: { ...page.shown, [key]: shown + Math.max(step, 25) } });
  return [
    items.slice(0, shown).map(draw),
    left > 0 && h("button.more", { onclick, "data-key": `more ${key}` }, `Show more (${number(left)} left)`),
  ];
}

export function chapter({ heading, lines }) {
  const items = lines.map((line) => h("li", sentence(line)));
  return h("div.chapter", { "data-key": `chapter ${heading}` }, h("h3", heading), h("ul.lines", items));
}

export const alsoBadges = (node) => node?.also.map((state) => badge(state, STATES[state].label));

export function nodeList(key, nodes, step) {
  const row = (node) =>
    h(
      "a.row",
      { href: link("node", node.id), "data-key": `row ${node.id}`, "data-anchor": true },
      h("b", page.several ? node.id : node.name),
      h("span.badges", badge(node.state, node.label), alsoBadges(node)),
    );
  return h("div.card.rows", some(key, nodes, step, row));
}

export const back = () => h("a.back", { href: "#" }, "← Fleet");
export const title = (...text) => h("h1", { tabindex: "-1", "data-key": "title" }, text);
