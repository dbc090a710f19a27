// What a node can be on the map. Each state has a mark of its own, so colour is never the only clue.

import { h } from "./dom.js";
import { idOf, inOrder } from "./words.js";

// The most urgent first. A mark is a relative path from the corner of a 12 by 12 cell.
export const STATES = {
  approval: { label: "Awaiting approval", mark: "m4.2 4.2a1.8 1.7 0 1 1 2.7 1.5q-.9.5-.9 1.1m0 2.6v.1" },
  person: { label: "Needs a person", mark: "m6 2.7v3.9m0 2.7v.1" },
  repair: { label: "Awaiting repair", mark: "m6 3v6m-3-3h6" },
  draining: { label: "Draining", mark: "m6 3v6m-2.5-2.5l2.5 2.5l2.5-2.5" },
  rebooting: { label: "Rebooting or replacing", mark: "m6 2.6v3m-2.2-1.2a3 3 0 1 0 4.4 0" },
  verifying: { label: "Verifying or releasing", mark: "m3.2 6.2l2 2.2l3.6-4.6" },
  queued: { label: "Queued", mark: "m4.4 3.5v5m3.2-5v5" },
  watched: { label: "Observed or reported", mark: "m4 6a2 2 0 1 0 4 0a2 2 0 1 0-4 0" },
  held: { label: "Held by nodeward", mark: "m3.2 6h5.6" },
  down: { label: "NotReady", mark: "m3.6 3.6l4.8 4.8m0-4.8l-4.8 4.8" },
  cordoned: { label: "Cordoned by somebody else", mark: "m3.2 8.8l5.6-5.6" },
  healthy: { label: "Healthy", mark: "" },
};

const PHASES = {
  "awaiting-approval": ["approval", "Awaiting approval"],
  "needs-person": ["person", "Needs a person"],
  aborted: ["person", "Aborted"],
  "awaiting-repair": ["repair", "Awaiting repair"],
  draining: ["draining", "Draining"],
  resetting: ["rebooting", "Resetting"],
  "running-action": ["rebooting", "Running an action"],
  rebooting: ["rebooting", "Rebooting"],
  replacing: ["rebooting", "Replacing"],
  verifying: ["verifying", "Verifying"],
  releasing: ["verifying", "Releasing"],
  "taken-out": ["held", "Taken out"],
  queued: ["queued", "Queued"],
  "awaiting-jobs": ["queued", "Awaiting jobs"],
  observing: ["watched", "Observing"],
  "dry-run": ["watched", "Dry run"],
  reported: ["watched", "Reported"],
};
const RANK = Object.fromEntries(Object.keys(STATES).map((state, rank) => [state, rank]));

const phaseOf = (incident) => PHASES[incident.phase] ?? ["watched", incident.phase];
export const stateOf = (incident) => phaseOf(incident)[0];
export const labelOf = (incident) => phaseOf(incident)[1];
export const needsPerson = (incident) => RANK[stateOf(incident)] <= RANK.repair;
export const isHealing = (i) => !needsPerson(i) && RANK[stateOf(i)] <= RANK.verifying;
/** How many incidents pass `test`, listed or not. */
export const howMany = (status, test = () => true) =>
  Object.entries(status.counts).reduce((sum, [phase, count]) => sum + (test({ phase }) ? count : 0), 0);
export const byUrgency = (a, b) => RANK[a] - RANK[b];

export const CELL = "m2.5 0h7q2.5 0 2.5 2.5v7q0 2.5-2.5 2.5h-7q-2.5 0-2.5-2.5v-7q0-2.5 2.5-2.5z";

export function cells(state, corners) {
  const path = (shape) => corners.map((corner) => `M${corner}${shape}`).join("");
  const { mark } = STATES[state];
  return [h(`path.cell.${state}`, { d: path(CELL) }), mark && h(`path.mark.${state}`, { d: path(mark) })];
}

export function icon(state) {
  return h("svg.icon", { viewBox: "0 0 12 12", "aria-hidden": "true" }, cells(state, ["0 0"]));
}

export const badge = (state, label) => h(`span.badge.${state}`, icon(state), label);

/** Lay the incidents over the scheduler's nodes. Either may be missing. */
export function summarise(status, fleet) {
  const open = new Map();
  for (const [cluster, phases] of Object.entries(status?.nodesByPhase ?? {})) {
    for (const [phase, nodes] of Object.entries(phases)) for (const node of nodes) open.set(idOf({ cluster, node }), { phase });
  }
  const nodes = new Map();
  const clusters = (fleet?.clusters ?? []).map((cluster) => {
    const racks = cluster.racks.map((rack) => rackOf(cluster.name, rack, open));
    for (const node of racks.flatMap((rack) => rack.nodes)) nodes.set(node.id, node);
    return { ...cluster, racks: racks.sort((a, b) => !a.name - !b.name || inOrder(a.name, b.name)) };
  });
  return { clusters, nodes, several: clusters.length > 1 };
}

function rackOf(cluster, given, open) {
  const rack = { id: `${cluster}/${given.name}`, name: given.name };
  const [down, cordoned, held] = [given.notReady, given.cordoned, given.held].map((l) => new Set(l));
  rack.nodes = [...given.nodes].sort(inOrder).map((name) => {
    const id = `${cluster}/${name}`;
    const incident = open.get(id);
    const facts = [held.has(name) && "held", down.has(name) && "down", cordoned.has(name) && "cordoned"]
      .filter(Boolean);
    const state = incident ? stateOf(incident) : (facts[0] ?? "healthy");
    const label = incident ? labelOf(incident) : STATES[state].label;
    // What the state does not already say.
    const also = facts.filter((fact) => fact !== state && fact !== "held");
    return { id, name, rack, state, label, also, inService: !facts.length };
  });
  return rack;
}
