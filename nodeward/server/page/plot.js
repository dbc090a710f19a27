// A bar for each step of a report's period. The text is HTML, so it keeps its size at any width.

import { h } from "./dom.js";
import { choose, page } from "./store.js";
import { amount, moment } from "./words.js";

const HEIGHT = 100;
const DAY = 86_400;

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [1, 2, 4, 6, 8, 10].map((times) => times * unit).find((top) => top >= value);
}

/** `layers` are stacked, each as [key of a point, label, tone]. */
export function plot(heading, { stepSeconds, points }, ...layers) {
  const sum = (point, upTo = layers.length) => layers.slice(0, upTo).reduce((all, [key]) => all + point[key], 0);
  const peak = points.reduce((most, point) => (sum(point) > sum(most) ? point : most));
  const top = roundUp(sum(peak));
  const when = ({ start }) => moment(start).slice(0, stepSeconds < DAY ? 16 : 10);
  const y = (value) => (HEIGHT * (1 - value / top)).toFixed(2);
  // A few bars stay slim, at the middle of their steps.
  const width = Math.min(0.8, points.length / 12);
  const bars = ([key, , tone], at) => {
    const bar = (point, x) => `M${x + (1 - width) / 2} ${y(sum(point, at))}V${y(sum(point, at + 1))}h${width}V${y(sum(point, at))}z`;
    return h(`path.cell.${tone}`, { d: points.map((point, x) => (point[key] ? bar(point, x) : "")).join("") });
  };
  const point = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const pointedAt = points[Math.floor((points.length * (event.clientX - box.left)) / box.width)];
    if (pointedAt !== page.pointedAt) choose({ pointedAt });
  };
  const chosen = points.indexOf(page.pointedAt);
  const shown = points[chosen] ?? peak;
  const values = layers.map(([key, label]) => `${amount(shown[key])} ${label}`.trim()).join(", ");
  const caption = sum(peak) ? `${chosen < 0 ? "Most: " : ""}${values}, on ${when(shown)} UTC` : "None in this period.";
  const size = { viewBox: `0 0 ${points.length} ${HEIGHT}`, preserveAspectRatio: "none" };
  const legend = layers.length > 1 && layers.map(([, label, tone]) => h(`span.key.${tone}`, label));
  return h(
    "figure.card.plot",
    { "data-key": `plot ${heading}` },
    h("div.head", h("h3", heading), legend && h("div.badges", legend)),
    h("figcaption.muted", caption),
    h(
      "div.axes",
      h("div.scale", h("span", amount(top)), h("span", "0")),
      h(
        "svg",
        { ...size, role: "img", "aria-label": `${heading}. ${caption}`, onpointermove: point, onclick: point },
        chosen >= 0 && h("rect.pointed", { x: chosen, width: 1, height: HEIGHT }),
        layers.map(bars),
      ),
      h("div.times", h("span", when(points[0])), points.length > 1 && h("span", when(points.at(-1)))),
    ),
  );
}
