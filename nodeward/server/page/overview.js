// The first screen: whether anybody is needed, then the incidents, the pools and the map.

import { buttons, manyNodesButton, pauseAllButton } from "./actions.js";
import { poolCard } from "./cards.js";
import { h, sentence } from "./dom.js";
import { incidents } from "./incidents.js";
import { fleetMap } from "./map.js";
import { maintenanceText } from "./node.js";
import { section, some, title } from "./parts.js";
import { newRolloutButton, rolloutList } from "./rollouts.js";
import { howMany, isHealing, needsPerson } from "./states.js";
import { page } from "./store.js";
import { ago, count, idOf, link, number } from "./words.js";

export function headline() {
  const { status, trouble } = page;
  if (!status) return trouble ? "The incidents are unknown" : "Reading the incidents…";
  if (status.incomplete.length) return `The incidents of ${status.incomplete.join(", ")} are unknown or out of date`;
  const needed = howMany(status, needsPerson);
  const stopped = status.pools.filter((pool) => pool.paused || pool.breaker).length;
  if (needed) return `${count(needed, "node needs", "nodes need")} a person`;
  const [blind] = status.pools.flatMap((pool) => pool.blind);
  if (blind) return `Faults may be missed: ${blind.title}`;
  if (stopped) return `${count(stopped, "pool is", "pools are")} stopped`;
  // With a warning, it is no time for an all-clear.
  if (status.warnings.length) return count(status.warnings.length, "warning");
  return howMany(status) ? "No node needs a person" : "No open incident";
}

function figures() {
  const { status, nodes } = page;
  const healing = howMany(status, isHealing);
  const waiting = howMany(status) - healing - howMany(status, needsPerson);
  const stopped = status.pools.filter((pool) => pool.paused || pool.breaker).length;
  const inService = [...nodes.values()].filter((node) => node.inService).length;
  const figure = (target, value, label, alarming) =>
    h(
      alarming ? "button.figure.alarming" : "button.figure",
      { onclick: () => document.getElementById(target)?.scrollIntoView() },
      h("b", value),
      h("span", label),
    );
  return h(
    "div.figures",
    figure("others", number(healing), "healing"),
    figure("others", number(waiting), "waiting"),
    figure("pools", number(stopped), stopped === 1 ? "pool stopped" : "pools stopped", stopped),
    figure("map", page.fleet ? number(inService) : "–", "in service"),
  );
}

function inMaintenance({ maintenance }) {
  const row = (one) =>
    h(
      "a.row",
      { href: link("node", idOf(one)), "data-key": `maintenance ${idOf(one)}` },
      h("b", page.several ? idOf(one) : one.node),
      h("p", maintenanceText(one)),
    );
  const rows = h("div.card.rows", some("maintenance", maintenance, 5, row));
  return maintenance.length > 0 && section("maintenance", "In maintenance", maintenance.length, rows);
}

function fleetCommands(status) {
  const all = buttons(pauseAllButton(status), newRolloutButton(), manyNodesButton());
  return all && section("commands", "Commands", 0, all);
}

function unmatched(alerts) {
  const row = ({ alert, since, reason }) =>
    h("div.row", h("b", alert), h("span.muted", ago(since)), h("p", sentence(reason)));
  const rows = h("div.card.rows", some("unmatched", [...alerts].reverse(), 5, row));
  return alerts.length > 0 && section("unmatched", "Alerts that matched nothing", alerts.length, rows);
}

export function overview() {
  const { status, fleet } = page;
  const warning = (text) => h("p.note.queued", h("b", "Warning: "), sentence(text));
  const pools = status && section("pools", "Pools", 0, some("pools", status.pools, 12, poolCard));
  return h(
    "div.overview",
    { "data-key": "overview" },
    h("div.summary", title(headline()), status && figures()),
    h("div.warnings", status && some("warnings", status.warnings, 3, warning)),
    h(
      "div.columns",
      h("div", incidents(), status && unmatched(status.unmatched)),
      h("div", status && [fleetCommands(status), rolloutList(status), inMaintenance(status)], pools, fleet && fleetMap()),
    ),
  );
}
