// The first screen: whether anybody is needed, then the incidents, the pools and the map.

import { buttons, manyNodesButton, pauseAllButton } from "./actions.js";
import { incidentCard, poolCard } from "./cards.js";
import { h, sentence } from "./dom.js";
import { fleetMap } from "./map.js";
import { maintenanceText } from "./node.js";
import { nodeList, section, some, title } from "./parts.js";
import { newRolloutButton, rolloutList } from "./rollouts.js";
import { isHealing, labelOf, needsPerson } from "./states.js";
import { choose, page } from "./store.js";
import { ago, count, idOf, link, number } from "./words.js";

export function headline() {
  const { status, incidents, trouble } = page;
  if (!status) return trouble ? "The incidents are unknown" : "Reading the incidents…";
  if (status.incomplete.length) return `The incidents of ${status.incomplete.join(", ")} are unknown or out of date`;
  const needed = incidents.filter(needsPerson).length;
  const stopped = status.pools.filter((pool) => pool.paused || pool.breaker).length;
  if (needed) return `${count(needed, "node needs", "nodes need")} a person`;
  const [blind] = status.pools.flatMap((pool) => pool.blind);
  if (blind) return `Faults may be missed: ${blind.title}`;
  if (stopped) return `${count(stopped, "pool is", "pools are")} stopped`;
  // With a warning, it is no time for an all-clear.
  if (status.warnings.length) return count(status.warnings.length, "warning");
  return incidents.length ? "No node needs a person" : "No open incident";
}

function figures() {
  const { status, incidents, nodes } = page;
  const healing = incidents.filter(isHealing).length;
  const waiting = incidents.length - healing - incidents.filter(needsPerson).length;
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

function searchBox() {
  const label = "Find a node, fault, pool or GPU";
  return h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    autocapitalize: "none",
    value: page.search,
    oninput: (event) => choose({ search: event.target.value, shown: {} }),
  });
}

function incidentLists() {
  const words = page.search.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (...texts) => words.every((word) => texts.join(" ").toLowerCase().includes(word));
  const found = page.incidents.filter((i) => matches(idOf(i), i.pool, labelOf(i), ...i.faults));
  const list = (key, heading, items) =>
    items.length > 0 && section(key, heading, items.length, some(key, items, 8, incidentCard));
  const nodes = words.length ? [...page.nodes.values()].filter((node) => matches(node.id)) : [];
  const nothing = words.length ? "Nothing matches." : "No fault is known on any node.";
  const gpu = words.length === 1 && h("a", { href: link("gpu", page.search.trim()) }, "Look for a GPU with this UUID or serial number.");
  const hits = new Set(found);
  // A search never hides a node that needs a person.
  const alsoNeeded = page.incidents.filter((incident) => needsPerson(incident) && !hits.has(incident));
  return [
    list("needed", "Needs a person", found.filter(needsPerson)),
    list("others", "Healing or waiting", found.filter((incident) => !needsPerson(incident))),
    nodes.length > 0 && section("found", "Nodes", nodes.length, nodeList("found", nodes, 10)),
    page.status && !found.length && !nodes.length && section("none", "Incidents", 0, h("p.card.muted", nothing, " ", gpu)),
    list("also", "No match, but needs a person", alsoNeeded),
  ];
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
      h("div", searchBox(), incidentLists(), status && unmatched(status.unmatched)),
      h("div", status && [fleetCommands(status), rolloutList(status), inMaintenance(status)], pools, fleet && fleetMap()),
    ),
  );
}
