// Numbers, times and addresses, as the page writes them.

import { now } from "./engine.js";

const numbers = new Intl.NumberFormat("en");

export const number = (value) => numbers.format(value);
export const amount = (value) => number(value < 100 ? Math.round(value * 10) / 10 : Math.round(value));
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
export const inOrder = new Intl.Collator("en", { numeric: true }).compare;

export function span(milliseconds) {
  const minutes = Math.floor(milliseconds / 60_000);
  if (minutes < 1) return `${Math.max(0, Math.floor(milliseconds / 1000))} s`;
  if (minutes < 60) return `${minutes} min`;
  const hours = Math.floor(minutes / 60);
  if (hours >= 48) return `${Math.floor(hours / 24)} days`;
  return minutes % 60 ? `${hours} h ${minutes % 60} min` : `${hours} h`;
}

export const ago = (time) => `${span(now() - Date.parse(time))} ago`;

/** In UTC. */
export const moment = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ");

const STEPS = {
  powerCycle: "power cycle",
  forceDrain: "forced drain",
  resetGpu: "GPU reset",
  restartDevicePlugin: "device plugin restart",
  findGpuPods: "find the GPU's pods",
  awaitRepair: "wait for a person",
  awaitReturn: "wait until it is brought back",
};
export const stepName = (step) => STEPS[step] ?? step;

// Planned work stands in a fault's place. "Taken out" is kept for a node that is safe to work on.
const WORK = {
  Rollout: "Rollout",
  TakenOut: "Take-out",
  ActiveCheck: "Active check",
  NewNode: "Check of a new node",
  ProviderMaintenance: "The cloud's maintenance",
  PlannedWorkFailed: "Failed planned work",
};
export const faultNames = (faults) => faults.map((fault) => WORK[fault] ?? fault).join(", ");

export const idOf = (view) => `${view.cluster}/${view.node}`;
export const link = (kind, id) => `#${kind}=${encodeURIComponent(id).replaceAll("%2F", "/")}`;
