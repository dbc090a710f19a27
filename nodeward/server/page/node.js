// One node: what broke, what it will cost, and what has been done.

import { incidentButtons } from "./actions.js";
import { phaseBadge, poolCard, waiting } from "./cards.js";
import { h, outside, sentence } from "./dom.js";
import { alsoBadges, back, chapter, section, some, title } from "./parts.js";
import { maintenanceText } from "./planned.js";
import { badge, stateOf } from "./states.js";
import { page } from "./store.js";
import { ago, idOf, link, moment, stepName } from "./words.js";

const isUnknown = (cluster) => page.status?.incomplete.includes(cluster);

function standing({ cluster, incident, nextSteps, ticket, workflowUrl }) {
  const links = [
    outside(ticket?.url ?? incident?.ticketUrl, "Ticket"),
    outside(workflowUrl, "Workflow in Temporal"),
  ];
  const steps = nextSteps.map((step) => h("li", stepName(step)));
  const linked = links.some(Boolean) && h("p.links", links);
  if (!incident && isUnknown(cluster)) {
    const warnings = page.status.warnings.map((warning) => h("p.muted", sentence(warning)));
    return h("div.card", h("p", `The incidents of ${cluster} are unknown or out of date.`), warnings, linked);
  }
  if (!incident) return h("div.card.incident.healthy", h("p", "No open incident."), linked);
  return h(
    `div.card.incident.${stateOf(incident)}`,
    h("p.faults", incident.faults.join(", ")),
    waiting(incident),
    steps.length > 0 && h("div.next", h("span.muted", "Next:"), h("ol", steps)),
    h("div.foot", linked, incidentButtons(incident)),
  );
}

function evidenceRow({ fault, since, gpu, xid, by, summary }) {
  const card = /^\d+$/.test(gpu) ? `GPU ${gpu}` : gpu;
  const details = [card, xid && `Xid ${xid}`, by && `from ${by}`];
  return h(
    "div.row",
    h("b", fault),
    h("span.muted", { title: `${moment(since)} UTC` }, ago(since)),
    summary && h("p", summary),
    details.some(Boolean) && h("p.muted", details.filter(Boolean).join(" · ")),
  );
}

function timeline({ incident, timeline }) {
  const entry = ({ at, text }) =>
    h(
      "div.event",
      { "data-key": `event ${at}`, "data-anchor": true },
      h("time.muted", `${moment(at)} UTC`),
      h("p", sentence(text)),
    );
  const entries = h("div.card", some("timeline", [...timeline].reverse(), 30, entry));
  const heading = incident ? "Timeline, newest first" : "The last incident, newest first";
  return timeline.length > 0 && section("timeline", heading, 0, entries);
}

function ticketCard({ key, open, title, body }) {
  const summary = h("summary", title, h("span.muted", ` (${open ? "open" : "closed"})`));
  return section("ticket", "Ticket", 0, h("details.card", summary, h("p.muted", key), h("pre", body)));
}

export function nodeView(id) {
  const { view, missing } = page.node?.id === id ? page.node : {};
  const frame = (...children) => h("div.node", { "data-key": `node ${id}` }, back(), children);
  if (!view) {
    const waitingText = page.trouble ? "It cannot be read now." : "Reading…";
    return frame(h("div.badges", title(id)), h("p.card.muted", missing ?? waitingText));
  }
  const { incident, evidence, chapters, cluster } = view;
  const known = page.nodes.get(idOf(view));
  const pool = page.status?.pools.find((p) => p.cluster === cluster && p.name === incident?.pool);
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
        chapters.length > 0 && section("chapters", "About this node", 0, h("div.card", chapters.map(chapter))),
      ),
      h("div", timeline(view), view.ticket && ticketCard(view.ticket), pool && section("pool", "Pool", 0, poolCard(pool))),
    ),
  );
}
