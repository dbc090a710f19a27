// Rollouts: planning one, its card, and its nodes.

import { button, buttons, selectorField } from "./actions.js";
import { ask, choice, field, lookAhead, reasonField, send } from "./dialog.js";
import { h, sentence } from "./dom.js";
import { answered, back, section, some, title } from "./parts.js";
import { badge } from "./states.js";
import { may, page } from "./store.js";
import { ago, count, link, number } from "./words.js";

const EFFECTS = {
  Pause: "No more nodes get a turn. A node whose action or reboot has not begun goes back to work.",
  Resume: "More nodes are cordoned and drained, and follow its runbook.",
  Cancel: "No more nodes get a turn, and it cannot be resumed. No incident is touched.",
};
const HINTS = { Pause: "stops it for now", Resume: "continues it", Cancel: "ends it" };
const BADGES = {
  running: ["rebooting", "Running"],
  paused: ["queued", "Paused"],
  done: ["verifying", "Done"],
  cancelled: ["watched", "Cancelled"],
};
const LISTS = { failed: "Failed", active: "Active", pending: "Pending", done: "Done", skipped: "Skipped" };

const idOf = ({ cluster, name }) => `${cluster}/${name}`;
const isOpen = ({ phase }) => phase === "running" || phase === "paused";
const offered = (rollout) =>
  (isOpen(rollout) ? [rollout.phase === "paused" ? "Resume" : "Pause", "Cancel"] : []).filter((action) => may(`rollout-${action.toLowerCase()}`));

export function newRolloutButton() {
  const whole = { type: "number", min: 1 };
  const runbooks = () => ["reboot", ...page.session.choices.runbooks].map((name) => [name, name]);
  const onclick = () =>
    ask({
      label: "Show the plan",
      question: "Plan a rollout",
      effect: "Each node goes through a runbook, a few at a time. Nothing begins before you have seen the plan.",
      fields: [
        field("Name", "name", { required: true, hint: page.several && "as cluster/name" }),
        selectorField(),
        choice("Runbook", "runbook", [...new Map(runbooks())], "reboot"),
        h(
          "details",
          h("summary", "Limits"),
          h(
            "div.limits",
            field("Nodes at once", "maxUnavailable", { placeholder: "10%" }),
            field("Racks at once", "racksAtOnce", { ...whole, placeholder: "1" }),
            field("Nodes an hour", "maxPerHour", { ...whole, placeholder: "no limit" }),
            field("Failures to stop", "maxFailed", { ...whole, placeholder: "3" }),
          ),
        ),
      ],
      send: showPlan,
    });
  return may("rollout-plan") && button("New rollout…", "fleet", onclick);
}

async function showPlan({ runbook, ...given }) {
  // The engine's own default has no name in a policy.
  const isOwn = page.session.choices.runbooks.includes(runbook);
  const body = { ...given, ...(isOwn && { runbook }) };
  const plan = await lookAhead(given.name, "POST", "api/v1/rollouts/plan", body);
  const name = idOf(plan);
  const mayStart = may("rollout-start");
  ask({
    label: mayStart && "Start rollout",
    question: mayStart ? `Start ${name} on ${count(plan.racks.flat().length, "node")}?` : `The plan of ${name}`,
    effect: !mayStart && "Only an admin can start it.",
    chapters: plan.chapters,
    fields: mayStart ? [reasonField()] : [],
    send: (more) => send("rollouts/start", { ...body, name, racks: plan.racks, ...more }, name),
  });
}

function rolloutButtons(rollout) {
  const name = idOf(rollout);
  const one = (action) => {
    const verb = action.toLowerCase();
    const onclick = () =>
      ask({
        label: `${action} rollout`,
        question: `${action} the rollout ${name}?`,
        effect: EFFECTS[action],
        send: (given) => send("rollouts/change", { name, verb, id: rollout.id, ...given }, name),
      });
    return button(action, `rollout ${name}`, onclick);
  };
  return buttons(offered(rollout).map(one));
}

function rolloutCard(rollout, { named = true } = {}) {
  const { phase, counts, waitingFor, reason } = rollout;
  const unnamed = offered(rollout).filter((action) => !waitingFor?.includes(`“${action}”`));
  const id = idOf(rollout);
  const total = Object.values(counts).reduce((sum, count) => sum + count);
  const others = ["active", "failed", "skipped"].filter((key) => counts[key]);
  const bar = h("rect", { width: `${(100 * counts.done) / total}%`, height: "100%" });
  const name = h("h3", h("a.opens", { href: link("rollout", id) }, page.several ? id : rollout.name));
  return h(
    "article.card.pool",
    { "data-key": `rollout ${id}`, "data-anchor": true },
    h("div.head", h("div.badges", named && name, badge(...BADGES[phase])), rolloutButtons(rollout)),
    h(
      "div.gauge",
      h("span", h("b", number(counts.done)), ` of ${number(total)} done`),
      h("span.muted", others.map((key) => `${number(counts[key])} ${key}`).join(" · ")),
      h("svg", { "aria-hidden": "true" }, bar),
    ),
    waitingFor && h(phase === "paused" ? "p.note.queued" : "p", sentence(waitingFor)),
    unnamed.length > 0 && h("p", unnamed.map((action) => `“${action}” ${HINTS[action]}.`).join(" ")),
    h("p.muted", [rollout.runbook, `by ${rollout.by}`, ago(rollout.since), reason].filter(Boolean).join(" · ")),
  );
}

export function rolloutList({ rollouts }) {
  const open = rollouts.filter(isOpen);
  const over = rollouts.filter((one) => !isOpen(one)).sort((a, b) => Date.parse(b.since) - Date.parse(a.since));
  const cards = some("rollouts", [...open, ...over], Math.max(open.length, 1), (one) => rolloutCard(one));
  return rollouts.length > 0 && section("rollouts", "Rollouts", open.length, cards);
}

export function rolloutView(id) {
  const nodes = (rollout, key) => {
    const row = (node) =>
      h(
        "a.row",
        { href: link("node", `${rollout.cluster}/${node}`), "data-key": `row ${node}` },
        h("b", node),
        key === "active" && h("p.step", sentence(rollout.steps[node] ?? "")),
      );
    const rows = h("div.card.rows", some(`rollout ${key}`, rollout[key], 8, row));
    return rollout[key].length > 0 && section(key, LISTS[key], rollout[key].length, rows);
  };
  const body = (rollout) => [rolloutCard(rollout, { named: false }), Object.keys(LISTS).map((key) => nodes(rollout, key))];
  const subject = page.subject?.id === id ? page.subject : {};
  return h("div.narrow", { "data-key": `rollout ${id}` }, back(), title(`Rollout ${id}`), answered(subject, body));
}
