// An incident and a pool, each with its buttons.

import { incidentButtons, mayPause, mayResume, poolButtons } from "./actions.js";
import { h, outside, sentence } from "./dom.js";
import { badge, labelOf, stateOf } from "./states.js";
import { page } from "./store.js";
import { ago, count, faultNames, idOf, link, number } from "./words.js";

const BUDGETS = {
  maxHealConcurrency: "Healing now",
  maxHealNodesPerHour: "Last hour",
  maxHealNodesPerDay: "Last day",
  maxUnavailable: "Unavailable",
};

export const phaseBadge = (incident) => badge(stateOf(incident), labelOf(incident));

export function ticketState({ ticketOpen, ticketUrl, ticketError }) {
  const words = ticketOpen && !ticketError ? "Ticket open" : "Ticket";
  return outside(ticketUrl, words) ?? (ticketOpen && !ticketError && words);
}

export function waiting({ waitingFor, takesJobs, planned, ticketError }) {
  return [
    waitingFor && h("p", sentence(waitingFor)),
    takesJobs && !planned && h("p.note.repair", "The node is not cordoned, so it still takes jobs."),
    ticketError && h("p.note.queued", `The ticket is not delivered: ${ticketError}.`),
  ];
}

export function incidentCard(incident) {
  const id = idOf(incident);
  const rack = page.nodes.get(id)?.rack.name;
  const facts = [incident.pool, rack, incident.cordoned && "cordoned", ago(incident.since)];
  const ticket = ticketState(incident);
  const name = page.several ? id : incident.node;
  return h(
    `article.card.incident.${stateOf(incident)}`,
    { "data-key": `incident ${id}`, "data-anchor": true },
    h(
      "div.head",
      h("h3", h("a.opens", { href: link("node", id), "data-key": `open ${id}` }, name)),
      phaseBadge(incident),
    ),
    h("p.faults", faultNames(incident.faults)),
    waiting(incident),
    h(
      "div.foot",
      h("p.muted", facts.filter(Boolean).join(" · "), ticket && [" · ", ticket]),
      incidentButtons(incident),
    ),
  );
}

function gauge([key, { used, limit }]) {
  const label = BUDGETS[key] ?? key;
  const full = used >= limit;
  const bar = h("rect", { width: `${full ? 100 : (100 * used) / limit}%`, height: "100%" });
  return h(
    full ? "div.gauge.full" : "div.gauge",
    { title: key },
    h("span.muted", label),
    h("span", h("b", number(used)), ` / ${number(limit)}`, full && h("em", " full")),
    h("svg", { "aria-hidden": "true" }, bar),
  );
}

export function poolCard(pool) {
  const id = `${pool.cluster}/${pool.name}`;
  const blind = pool.blind.map((why) => why.title).join(", and ");
  const hints = [
    mayResume(pool) && !pool.paused?.includes("“Resume”") && "“Resume” lets the stopped work continue.",
    mayPause(pool) && "“Pause” stops this pool's cordons, evictions and reboots.",
  ].filter(Boolean);
  return h(
    "article.card.pool",
    { "data-key": `pool ${id}`, "data-anchor": true },
    h(
      "div.head",
      h(
        "div.badges",
        h("h3", page.several ? id : pool.name),
        h("span.muted", count(pool.nodes, "node")),
        pool.breaker && badge("person", "Breaker tripped"),
        pool.paused && badge("queued", "Paused"),
        pool.dryRun && badge("watched", "Dry run"),
        blind && badge("person", "May miss faults"),
        !(pool.breaker || pool.paused || pool.dryRun || blind) && badge("healthy", "Active"),
      ),
      poolButtons(pool),
    ),
    pool.breaker && h("p.note.person", sentence(`The breaker tripped: ${pool.breaker}.`)),
    pool.paused && h("p.note.queued", sentence(pool.paused)),
    pool.stoppedChecks.map((check) => h("p.note.person", `The check ${check} is stopped, because it fails on many nodes.`)),
    blind && h("p.note.person", `Faults may be missed: ${blind}.`),
    h("div.gauges", Object.entries(pool.budgets).map(gauge)),
    hints.length > 0 && h("p.muted", hints.join(" ")),
  );
}
