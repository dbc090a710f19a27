// The finished incidents of a node, and all those of a GPU.

import { h, outside, sentence } from "./dom.js";
import { pathTo } from "./engine.js";
import { answered, back, section, some, title } from "./parts.js";
import { lookUp } from "./store.js";
import { ago, count, faultNames, idOf, link, moment, span } from "./words.js";

const STEPS = {
  "plugin-restarted": "device plugin restart",
  "gpu-reset": "GPU reset",
  "reboot-requested": "reboot",
  "power-cycle-requested": "power cycle",
  "replace-requested": "replacement",
  "ticket-opened": "ticket",
};

/** An index or a PCI address names a GPU only within one node, so it has no history of its own. */
export function gpuLink(name) {
  if (/^\d+$/.test(name)) return `GPU ${name}`;
  return name.includes(":") ? name : h("a", { href: link("gpu", name) }, name);
}

export function events(key, timeline) {
  const entry = ({ at, text }) =>
    h(
      "div.event",
      { "data-key": `event ${at}`, "data-anchor": true },
      h("time.muted", `${ago(at)} · ${moment(at)} UTC`),
      h("p", sentence(text)),
    );
  return some(key, [...timeline].reverse(), 30, entry);
}

function gpuLine({ name, serial, hardware, xids }) {
  const facts = [serial && `serial ${serial}`, hardware, ...xids.map((xid) => `Xid ${xid}`)];
  return h("li", gpuLink(name), facts.filter(Boolean).map((fact) => ` · ${fact}`));
}

function pastCard(past, withNode) {
  const key = `past ${idOf(past)} ${past.incident}`;
  const took = past.endedAt && `lasted ${span(Date.parse(past.endedAt) - Date.parse(past.openedAt))}`;
  const steps = Object.entries(past.steps).map(([step, times]) => count(times, STEPS[step] ?? step));
  const facts = [withNode && idOf(past), ago(past.openedAt), took, ...steps, past.inStorm && "in a storm"];
  const lines = [past.driver && `Driver ${past.driver}`, ...past.readings].filter(Boolean);
  const links = [withNode && h("a", { href: link("node", idOf(past)) }, "The node"), outside(past.ticket, "Ticket")];
  return h(
    "details.card.past",
    { "data-key": key },
    h(
      "summary",
      h("b", faultNames(past.faults)),
      h("p.muted", facts.filter(Boolean).join(" · ")),
      h("p", sentence(past.endedAt ? past.outcome || "Over." : "Still open.")),
    ),
    links.some(Boolean) && h("p.links", links),
    h("ul.lines", past.gpus.map(gpuLine), lines.map((line) => h("li", line))),
    past.timeline.length ? h("div", events(key, past.timeline)) : past.endedAt && h("p.muted", "No timeline was kept."),
  );
}

export function pastOf(node, incident) {
  // An incident can also come and go between two reads, so this is read again each minute.
  return lookUp(pathTo("history/nodes", node), `${incident?.id} ${Math.floor(Date.now() / 60_000)}`);
}

export function nodeHistory(past) {
  const list = ({ incidents }) => {
    const over = incidents.filter((one) => one.endedAt);
    return over.length ? some("history", over, 5, (one) => pastCard(one)) : h("p.card.muted", "None on record.");
  };
  return section("history", "Past incidents", 0, answered(past, list));
}

export function gpuView(name) {
  const list = ({ incidents }) => {
    if (!incidents.length) return h("p.card.muted", "No incident on record names this UUID or serial number.");
    const nodes = new Set(incidents.map(idOf)).size;
    const facts = [incidents.find((past) => past.model)?.model, `${count(incidents.length, "incident")} in ${count(nodes, "node")}`];
    const evidence = h("a", { href: pathTo("evidence/gpus", name), download: `${name}.txt` }, "Download the evidence for the vendor");
    return [h("p.muted", facts.filter(Boolean).join(" · ")), h("p.links", evidence), some("history", incidents, 20, (past) => pastCard(past, true))];
  };
  const found = lookUp(pathTo("history/gpus", name));
  return h("div.narrow", { "data-key": `gpu ${name}` }, back(), h("p.muted", "The history of the GPU"), title(name), answered(found, list));
}
