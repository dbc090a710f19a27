// The buttons. Each sends back what was on the screen when it was pressed, so that the engine can
// refuse a command that is out of date.

import { h, patch, sentence } from "./dom.js";
import { call, fetchNode } from "./engine.js";
import { chapter } from "./parts.js";
import { page, refresh } from "./store.js";
import { idOf, stepName } from "./words.js";

// The second half of a double tap must not confirm the first.
const ARMED_AFTER = 400;
const SHOWN_FOR = 12_000;

const COSTS = {
  drain: "The jobs on it are evicted.",
  reboot: "It is restarted, and whatever still runs on it ends.",
  powerCycle: "Its power is cut and restored, and whatever still runs on it ends.",
  replace: "The machine is given up for another, with all that is on its disks.",
};

function wording(verb, { node, approval }) {
  const step = stepName(approval?.step ?? "step");
  const known = {
    approve: [`Approve ${step}`, `Approve the ${step} of ${node}?`, COSTS[approval?.step]],
    deny: ["Deny", `Deny the ${step} of ${node}?`, "It is not done, and the node waits for a person."],
    retry: ["Retry", `Retry ${node}?`, "The stuck step is tried again. That may evict jobs or reboot it."],
    abort: ["Abort", `Abort the work on ${node}?`, "Nothing more is done to it, and a cordon stays."],
    repaired: ["Repaired", `Is ${node} repaired?`, "It is verified, and takes jobs again if it passes."],
    "bring-back": ["Bring back", `Is the work on ${node} done?`, "It is verified, and takes jobs again if it passes."],
    "go-now": ["Go now", `Let ${node} go now?`, "It does not wait for a maintenance window. That may evict jobs or reboot it."],
  };
  const [label, question, effect] = known[verb] ?? [verb, `${verb} ${node}?`];
  return { label, question, effect };
}

export function incidentButtons(incident) {
  const node = idOf(incident);
  const button = (verb) => {
    const words = wording(verb, incident);
    const body = { verb, node, incident: incident.id, turn: incident.turn };
    if (incident.approval) body.approval = incident.approval.id;
    const onclick = () =>
      ask({
        ...words,
        about: `${node} · ${incident.faults.join(", ")}`,
        node: ["approve", "retry", "go-now"].includes(verb) && node,
        send: () => send("commands", body, node),
      });
    const attributes = { onclick, "data-key": `${verb} ${node}`, "aria-label": `${words.label}: ${node}` };
    return h(verb === "approve" ? "button.primary" : "button", attributes, words.label);
  };
  return incident.actions.length > 0 && h("div.buttons", incident.actions.map(button));
}

export function poolButtons(pool) {
  const id = `${pool.cluster}/${pool.name}`;
  const all = pool.stoppedWithAll;
  const pause = {
    label: "Pause",
    question: `Pause ${id}?`,
    effect: "No cordon, eviction or reboot begins until somebody resumes.",
    send: () => send("pause", { paused: true, pool: id }, id),
  };
  const resume = {
    label: all ? "Resume all pools" : "Resume",
    question: all ? "Resume every pool?" : `Resume ${id}?`,
    about: [pool.paused, pool.breaker && `The breaker tripped: ${pool.breaker}.`].filter(Boolean).join(" "),
    effect: "The breaker is reset. Waiting nodes are cordoned, drained and rebooted, within the budgets.",
    send: () => send("pause", { paused: false, stop: pool.stop, ...(all ? { all } : { pool: id }) }, id),
  };
  const button = ({ label }, onclick) =>
    h("button", { onclick, "data-key": `${label} ${id}`, "aria-label": `${label}: ${id}` }, label);
  return h(
    "div.buttons",
    // Stopping harms nothing, so it takes one tap.
    !pool.paused && button(pause, () => (page.session.name ? pause.send() : ask(pause))),
    pool.stop && button(resume, () => ask(resume)),
  );
}

const ROLLOUT_EFFECTS = {
  Pause: "No more nodes get a turn. A node whose action or reboot has not begun goes back to work.",
  Resume: "More nodes are cordoned and drained, and follow its runbook.",
  Cancel: "No more nodes get a turn, and it cannot be resumed. No incident is touched.",
};

export function rolloutButtons(rollout) {
  const name = `${rollout.cluster}/${rollout.name}`;
  const button = (action) => {
    const body = { name, verb: action.toLowerCase(), id: rollout.id };
    const label = `${action} rollout`;
    const effect = ROLLOUT_EFFECTS[action];
    const onclick = () =>
      ask({ label, question: `${label} ${name}?`, effect, send: () => send("rollouts/change", body, name) });
    return h("button", { onclick, "data-key": `${label} ${name}`, "aria-label": `${label}: ${name}` }, action);
  };
  return h("div.buttons", button(rollout.phase === "paused" ? "Resume" : "Pause"), button("Cancel"));
}

function ask({ label, question, about, effect, node, send }) {
  const dialog = document.querySelector("#confirm");
  const stakes = h("div.stakes", node && h("p.muted", "Looking up what is at stake…"));
  const name =
    !page.session.name && h("input", { required: true, pattern: ".*\\S.*", value: page.statedName });
  const yes = h("button.primary", { disabled: true }, label);
  const onsubmit = (event) => {
    event.preventDefault();
    if (name) page.statedName = name.value.trim();
    dialog.close();
    send();
  };
  const cancel = h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Cancel");
  dialog.replaceChildren(
    h(
      "form",
      { onsubmit },
      h("h2", { id: "question" }, question),
      about && h("p.muted", sentence(about)),
      effect && h("p", effect),
      stakes,
      name && h("label", "Your name, for the record", name),
      h("div.buttons", cancel, yes),
    ),
  );
  dialog.showModal();
  setTimeout(() => (yes.disabled = false), ARMED_AFTER);
  if (!node) return;
  fetchNode(node).then(
    (view) => patch(stakes, view.chapters.map(chapter)),
    (error) => patch(stakes, [h("p.note.person", `What is at stake is unknown. ${error.message}`)]),
  );
}

async function send(route, body, subject) {
  const sending = tell("queued", subject, "Sending…");
  try {
    const replies = await call("POST", `api/v1/${route}`, body, page.statedName);
    for (const { cluster, subject, accepted, message } of [replies].flat()) {
      const about = subject === "*" ? cluster : `${cluster}/${subject}`;
      const shown = tell(accepted ? "verifying" : "person", accepted ? about : `Not done: ${about}`, message);
      if (accepted) setTimeout(() => shown.remove(), SHOWN_FOR);
    }
  } catch (error) {
    // A command that got no answer may still have arrived.
    const refused = error.status >= 400 && error.status < 500;
    tell("person", `${refused ? "Not done" : "It may or may not be done"}: ${subject}`, error.message);
  }
  sending.remove();
  refresh();
}

export function tell(tone, title, message) {
  const close = h("button.quiet", { "aria-label": "Dismiss", onclick: () => reply.remove() }, "×");
  const reply = h(`div.reply.${tone}`, h("p", h("b", title), " ", sentence(message)), close);
  document.querySelector("#replies").append(reply);
  return reply;
}
