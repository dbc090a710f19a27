// One node: what broke, what it will cost, and what has been done.

import { incidentButtons, otherButtons, poolOf } from "./actions.js";
import { phaseBadge, poolCard, ticketState, waiting } from "./cards.js";
import { h, outside, sentence } from "./dom.js";
import { now } from "./engine.js";
import { events, gpuLink, nodeHistory, pastOf } from "./history.js";
import { alsoBadges, answered, back, chapter, section, some, title } from "./parts.js";
import { badge, stateOf } from "./states.js";
import { page } from "./store.js";
import { ago, faultNames, idOf, link, moment, span, stepName } from "./words.js";

// The page has a fuller list of its own.
const PAST = "Past incidents";

export function maintenanceText({ until, by, reason }) {
  const how = until ? `In maintenance for another ${span(Date.parse(until) - now())}` : "Take-out";
  return `${how}, by ${by}${reason && `: ${reason}`}`;
}

const isUnknown = (cluster) => page.status?.incomplete.includes(cluster);

function standing({ cluster, incident, nextSteps, ticket, workflowUrl }) {
  const itsTicket = (incident && ticketState(incident)) || outside(ticket?.url, "Ticket");
  const links = [itsTicket && h("span", itsTicket), outside(workflowUrl, "Workflow in Temporal")];
  const steps = nextSteps.map((step) => h("li", stepName(step)));
  const linked = links.some(Boolean) && h("p.links", links);
  if (!incident && isUnknown(cluster)) {
    const warnings = page.status.warnings.map((warning) => h("p.muted", sentence(warning)));
    return h("div.card", h("p", `The incidents of ${cluster} are unknown or out of date.`), warnings, linked);
  }
  if (!incident) return h("div.card.incident.healthy", h("p", "No open incident."), linked);
  return h(
    `div.card.incident.${stateOf(incident)}`,
    h("p.faults", faultNames(incident.faults)),
    waiting(incident),
    steps.length > 0 && h("div.next", h("span.muted", "Next:"), h("ol", steps)),
    h("div.foot", linked, incidentButtons(incident)),
  );
}

function evidenceRow({ fault, since, gpu, xid, by, summary }) {
  const details = [gpu && gpuLink(gpu), xid && `Xid ${xid}`, by && `from ${by}`].filter(Boolean);
  return h(
    "div.row",
    h("b", faultNames([fault])),
    h("span.muted", { title: `${moment(since)} UTC` }, ago(since)),
    summary && h("p", summary),
    details.length > 0 && h("p.muted", details.map((detail, at) => [at > 0 && " · ", detail])),
  );
}

function timeline({ incident, timeline }, hasPast) {
  const entries = h("div.card", events("timeline", timeline));
  const heading = incident ? "Timeline, newest first" : "The last repair, newest first";
  // An incident that is over is among the past ones, with its timeline, if those can be read.
  return timeline.length > 0 && (incident || !hasPast) && section("timeline", heading, 0, entries);
}

function ticketCard({ key, open, title, body }) {
  const summary = h("summary", title, h("span.muted", ` (${open ? "open" : "closed"})`));
  return section("ticket", "Ticket", 0, h("details.card", summary, h("p.muted", key), h("pre", body)));
}

export function nodeView(id) {
  const { view, missing } = page.subject?.id === id ? page.subject : {};
  const frame = (...children) => h("div.node", { "data-key": `node ${id}` }, back(), children);
  if (!view) {
    // A node that is gone may still have a past.
    const past = missing && pastOf(id).view && nodeHistory(pastOf(id));
    return frame(h("div.badges", title(id)), answered({ missing }), past);
  }
  const { incident, evidence, cluster } = view;
  const chapters = view.chapters.filter(({ heading }) => heading !== PAST);
  const past = pastOf(idOf(view), incident);
  const others = otherButtons(view);
  const known = page.nodes.get(idOf(view));
  const pool = incident && poolOf(incident);
  const rack = known?.rack.name && h("a", { href: link("rack", known.rack.id) }, known.rack.name);
  const state = incident ? phaseBadge(incident) : known && !isUnknown(cluster) && badge(known.state, known.label);
  const rows = h("div.card.rows", some("evidence", evidence, 8, evidenceRow));
  return frame(
    h("div.badges", title(view.node), state, alsoBadges(known)),
    h(
      "p.muted",
      cluster,
      rack && [" · ", rack],
      incident?.cordoned && " · cordoned",
      incident && ` · began ${ago(incident.since)}`,
    ),
    h(
      "div.columns",
      h(
        "div",
        view.maintenance?.until && h("p.note.queued", `${maintenanceText(view.maintenance)}. Its faults are not acted on.`),
        section("now", "Now", 0, standing(view)),
        evidence.length > 0 && section("evidence", "Evidence", 0, rows),
        others && section("commands", incident ? "Other commands" : "Commands", 0, others),
        chapters.length > 0 && section("chapters", "About this node", 0, h("div.card", chapters.map(chapter))),
      ),
      h(
        "div",
        timeline(view, !past.missing && past.view?.incidents[0]?.timeline.length !== 0),
        nodeHistory(past),
        view.ticket && ticketCard(view.ticket),
        pool && section("pool", "Pool", 0, poolCard(pool)),
      ),
    ),
  );
}
