// Open rollouts, and the nodes in maintenance.

import { rolloutButtons } from "./actions.js";
import { h, sentence } from "./dom.js";
import { now } from "./engine.js";
import { section, some } from "./parts.js";
import { badge } from "./states.js";
import { page } from "./store.js";
import { ago, idOf, link, number, span } from "./words.js";

function rolloutCard(rollout) {
  const { cluster, name, phase, counts, waitingFor, reason } = rollout;
  const total = Object.values(counts).reduce((sum, count) => sum + count);
  const others = ["active", "failed", "skipped"].filter((key) => counts[key]);
  const bar = h("rect", { width: `${(100 * counts.done) / total}%`, height: "100%" });
  const paused = phase === "paused";
  return h(
    "article.card.pool",
    { "data-key": `rollout ${cluster}/${name}`, "data-anchor": true },
    h(
      "div.head",
      h(
        "div.badges",
        h("h3", page.several ? `${cluster}/${name}` : name),
        paused ? badge("queued", "Paused") : badge("rebooting", "Running"),
      ),
      rolloutButtons(rollout),
    ),
    h(
      "div.gauge",
      h("span", h("b", number(counts.done)), ` of ${number(total)} done`),
      h("span.muted", others.map((key) => `${number(counts[key])} ${key}`).join(" · ")),
      h("svg", { "aria-hidden": "true" }, bar),
    ),
    waitingFor && (paused ? h("p.note.queued", sentence(waitingFor)) : h("p", h("span.muted", "Waiting for: "), sentence(waitingFor))),
    h("p.muted", [rollout.runbook, `by ${rollout.by}`, ago(rollout.since), reason].filter(Boolean).join(" · ")),
  );
}

export function maintenanceText({ until, by, reason }) {
  const how = until ? `In maintenance for another ${span(Date.parse(until) - now())}` : "Taken out";
  return `${how}, by ${by}${reason && `: ${reason}`}`;
}

export function plannedWork({ rollouts, maintenance }) {
  const open = rollouts.filter(({ phase }) => phase === "running" || phase === "paused");
  const row = (one) =>
    h(
      "a.row",
      { href: link("node", idOf(one)), "data-key": `maintenance ${idOf(one)}` },
      h("b", page.several ? idOf(one) : one.node),
      h("p", maintenanceText(one)),
    );
  const rows = h("div.card.rows", some("maintenance", maintenance, 5, row));
  return [
    open.length > 0 && section("rollouts", "Rollouts", open.length, open.map(rolloutCard)),
    maintenance.length > 0 && section("maintenance", "In maintenance", maintenance.length, rows),
  ];
}
