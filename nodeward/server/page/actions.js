// The buttons of nodes and pools. Each sends back what was on the screen when it was pressed, so
// that the engine can refuse a command that is out of date.

import { ask, choice, field, lookAhead, reasonField, send } from "./dialog.js";
import { h } from "./dom.js";
import { may, page } from "./store.js";
import { count, faultNames, idOf, stepName } from "./words.js";

const MOST_LISTED = 200;
// So many of the longest names fit in one request.
const AT_ONCE = 200;
const VERIFIED = "It is verified, and takes jobs again if it passes.";
const COSTS = {
  cordon: "It takes no new job. The jobs on it go on.",
  drain: "The jobs on it are evicted.",
  reboot: "It is restarted, and whatever still runs on it ends.",
  powerCycle: "Its power is cut and restored, and whatever still runs on it ends.",
  replace: "The machine is given up for another, with all that is on its disks.",
};

function retryEffect({ retrySteps }) {
  if (!retrySteps?.length) return "nodeward goes on from where it stopped. That may evict jobs or reboot it.";
  return `These steps follow: ${retrySteps.map(stepName).join(", ")}.`;
}

function faultField({ faultToHeal }) {
  return choice("Fault", "fault", page.session.choices.faults.map((fault) => [fault, fault]), faultToHeal);
}

/** For each command: its label, its question, its effect, and the fields before the reason. */
function commands(who, incident = {}) {
  const { approval } = incident;
  const step = stepName(approval?.step ?? "next step");
  const stays = incident.cordoned ? " It stays cordoned." : incident.takesJobs ? " It still takes jobs." : "";
  const duration = { required: true, value: "4h", hint: "such as 30m, 4h or 2d" };
  return {
    approve: [approval ? `Approve ${step}` : "Approve", `Approve the ${step} of ${who}?`, COSTS[approval?.step]],
    deny: ["Deny", `Deny the ${step} of ${who}?`, "It is not done, and the node waits for a person."],
    repaired: ["Repaired", `Verify and release ${who}?`, VERIFIED],
    retry: ["Retry", `Retry ${who}?`, retryEffect(incident)],
    abort: ["Abort", `Abort the work on ${who}?`, `Nothing more is done to it.${stays}`],
    "go-now": ["Go now", `Let ${who} go now?`, "It does not wait for a maintenance window. That may evict jobs or reboot it."],
    heal: ["Heal", `Heal ${who}?`, "The fault's runbook begins, within the budgets. That may evict jobs and reboot it.", () => faultField(incident)],
    test: ["Test", `Test ${who}?`, "It is cordoned, and checked once its jobs have ended. No job is evicted for that.", () => field("Check", "check", { hint: "leave it empty for all" })],
    "take-out": ["Take out", `Take ${who} out?`, "It is cordoned and its jobs are evicted. Work on it only once it shows “Taken out”."],
    "bring-back": ["Bring back", `Bring ${who} back?`, VERIFIED],
    maintenance: ["Maintenance", `Put ${who} in maintenance?`, "Its faults are ignored for that long. It is not cordoned for this.", () => field("For", "duration", duration)],
    release: ["Release", `Release ${who} without a check?`, "It is not verified. It takes jobs, even if it is still faulty."],
  };
}

function wording(verb, who, incident) {
  const [label, question, effect, own] = commands(who, incident)[verb] ?? [verb, `${verb} ${who}?`];
  return { label, question, effect, fields: [own?.(), reasonField(verb === "take-out")] };
}

export function button(label, subject, onclick, primary = false) {
  const attributes = { onclick, "data-key": `${label} ${subject}`, "aria-label": `${label}: ${subject}` };
  return h(primary ? "button.primary" : "button", attributes, label);
}

export const buttons = (...all) => all.flat().some(Boolean) && h("div.buttons", all);

function nodeButton(verb, view, incident) {
  const node = idOf(view);
  const seen = incident && { incident: incident.id, turn: incident.turn, approval: incident.approval?.id };
  const onclick = () =>
    ask({
      ...wording(verb, view.node, incident),
      about: incident && `${node} · ${faultNames(incident.faults)}`,
      node: incident && ["approve", "retry", "go-now", "heal"].includes(verb) && node,
      send: (given) => send("commands", { verb, node, ...seen, ...given }, node),
    });
  return button(commands("", incident)[verb]?.[0] ?? verb, node, onclick, verb === "approve");
}

export function incidentButtons(incident) {
  const pool = incident.awaitsResume && poolOf(incident);
  return buttons(pool && resumeButton(pool), incident.actions.map((verb) => nodeButton(verb, incident, incident)));
}

export const poolOf = ({ cluster, pool }) => page.status?.pools.find((p) => p.cluster === cluster && p.name === pool);

/** The commands that apply to the node, and that its incident's card does not offer. */
export function otherButtons(view) {
  const { incident, maintenance } = view;
  const isTakenOut = maintenance && !maintenance.until;
  const applies = {
    heal: !maintenance,
    test: !maintenance && !incident,
    "take-out": !maintenance,
    maintenance: !isTakenOut,
    release: incident && !isTakenOut && incident.phase !== "releasing",
  };
  const offered = (verb) => applies[verb] && view.may.includes(verb) && !incident?.actions.includes(verb);
  const node = idOf(view);
  const end = {
    label: "End maintenance",
    question: `End the maintenance of ${view.node}?`,
    effect: "Its faults are acted on again.",
    send: (given) => send("commands", { verb: "maintenance", node, duration: "0s", ...given }, node),
  };
  return buttons(
    Object.keys(applies).filter(offered).map((verb) => nodeButton(verb, view, incident ?? undefined)),
    maintenance?.until && offered("maintenance") && button(end.label, node, () => ask(end)),
  );
}

export const selectorField = () => field("Nodes", "selector", { required: true, hint: "a label selector, such as rack=r7" });

export function manyNodesButton() {
  const options = Object.entries(commands("")).filter(([verb]) => may(verb)).map(([verb, [label]]) => [verb, label]);
  const onclick = () =>
    ask({
      label: "List the nodes",
      question: "Give many nodes a command",
      fields: [selectorField(), choice("Command", "verb", options)],
      send: confirmMany,
    });
  return options.length > 0 && button("Many nodes…", "fleet", onclick);
}

/** A role is given for each pool, so an admin of one pool may be only an operator in the next. */
function notHeld() {
  const outcome = may("release") ? "Where you are an admin, its faults are dismissed." : "It stays as it is: only an admin can dismiss its faults.";
  return ` A node that nodeward has not cordoned cannot be verified. ${outcome}`;
}

async function confirmMany({ verb, selector }) {
  const nodes = await lookAhead(selector, "GET", `api/v1/selection?${new URLSearchParams({ selector, verb })}`);
  // Not the selector: by the time of the answer, it may match a node that was not listed.
  const batch = (_, at) => ({ nodes: nodes.slice(at * AT_ONCE, (at + 1) * AT_ONCE) });
  let [lines, bodies] = [nodes, Array.from({ length: Math.ceil(nodes.length / AT_ONCE) }, batch)];
  if (verb === "approve" || verb === "deny") {
    // Each answer names its request, so only those that are listed here are answered.
    const { incidents } = await lookAhead(selector, "GET", `api/v1/status?${new URLSearchParams({ selector })}`);
    const asking = incidents.filter((one) => one.approval && nodes.includes(idOf(one)));
    lines = asking.map((one) => `${idOf(one)}: ${stepName(one.approval.step)}`);
    bodies = asking.map((one) => ({ node: idOf(one), approval: one.approval.id }));
    if (!asking.length) throw new Error("None of these nodes waits for an approval.");
  }
  const more = lines.length > MOST_LISTED ? [`and ${count(lines.length - MOST_LISTED, "more node")}`] : [];
  const words = wording(verb, count(lines.length, "node"));
  ask({
    ...words,
    effect: words.effect && `For each node: ${words.effect}${verb === "repaired" ? notHeld() : ""}`,
    chapters: [{ heading: selector, lines: [...lines.slice(0, MOST_LISTED), ...more] }],
    send: (given) => send("commands", bodies.map((body) => ({ verb, ...body, ...given })), selector),
  });
}

function pauseButton(label, subject, scope) {
  const onclick = () =>
    ask({
      label,
      question: `Pause ${subject}?`,
      effect: "No cordon, eviction or reboot begins until somebody resumes.",
      send: (given) => send("pause", { paused: true, ...scope, ...given }, subject),
    });
  return button(label, subject, onclick);
}

export const mayResume = (pool) => pool.stop && pool.may.includes(pool.stoppedWithAll ? "resume-all" : "resume");

function resumeButton(pool) {
  const id = `${pool.cluster}/${pool.name}`;
  const all = pool.stoppedWithAll;
  const label = all ? "Resume all pools" : "Resume";
  const onclick = () =>
    ask({
      label,
      question: all ? "End the pause of all pools?" : `Resume ${id}?`,
      about: !all && pool.breaker && `The breaker tripped: ${pool.breaker}. It is reset.`,
      effect: [
        pool.stop === "checks" ? "Its stopped checks run again." : "Waiting nodes are cordoned, drained and rebooted, within the budgets.",
        all && " A pool that has a pause or a tripped breaker of its own stays stopped.",
      ],
      send: (given) => send("pause", { paused: false, stop: pool.stop, ...(all ? { all } : { pool: id }), ...given }, id),
    });
  return mayResume(pool) && button(label, id, onclick);
}

export const mayPause = (pool) => !pool.paused && pool.may.includes("pause");

export function poolButtons(pool) {
  const id = `${pool.cluster}/${pool.name}`;
  return buttons(mayPause(pool) && pauseButton("Pause", id, { pool: id }), resumeButton(pool));
}

export function pauseAllButton({ pools }) {
  const applies = pools.length > 1 && pools.some((pool) => !pool.stoppedWithAll);
  return applies && may("pause-all") && pauseButton("Pause all pools", "all pools", { all: true });
}
