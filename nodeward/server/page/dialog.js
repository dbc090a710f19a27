// Asks before a command is sent, sends it, and shows the answer.

import { h, keepingPlace, patch, sentence } from "./dom.js";
import { call, fetchNode } from "./engine.js";
import { chapter } from "./parts.js";
import { page, refresh, signInEnded } from "./store.js";
import { number } from "./words.js";

// The second half of a double tap must not confirm the first.
const ARMED_AFTER = 400;
const SHOWN_FOR = 12_000;
const MOST_REPLIES = 3;
const NOT_BLANK = ".*\\S.*";

export function field(label, name, { hint, ...attributes } = {}) {
  const pattern = attributes.required && NOT_BLANK;
  const input = h("input", { name, pattern, autocapitalize: "none", autocomplete: "off", ...attributes });
  return h("label", h("span", label, hint && [" ", h("small", hint)]), input);
}

/** `options` are pairs of a value and its label. */
export function choice(label, name, options, chosen) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  // Without a value of its own, an option would send its label.
  const none = !options.some(([value]) => value === chosen) && Object.assign(h("option", "Choose…"), { value: "" });
  return h("label", label, h("select", { name, required: true }, none, options.map(option)));
}

export function reasonField(required = false) {
  const hint = required ? "for the record" : "optional, for the record";
  return field("Reason", "reason", { required, hint, maxlength: 300, autocapitalize: "sentences" });
}

/**
 * `send` gets the fields that were filled in. If it throws, the form comes back with the message.
 * `node` is looked up for what is at stake, and `chapters` say that at once.
 */
export function ask({ label, question, about, effect, node, chapters, fields = [reasonField()], send }) {
  const dialog = document.querySelector("#confirm");
  const stakes = h("div.stakes", node ? h("p.muted", "Looking up the affected jobs…") : chapters?.map(chapter));
  const name = !page.session.name && field("Your name", "", { required: true, value: page.statedName });
  const problem = h("p.note.person", { role: "alert", hidden: true });
  const yes = h("button.primary", { disabled: true, hidden: !label }, label);
  const onsubmit = async (event) => {
    event.preventDefault();
    if (name) page.statedName = name.querySelector("input").value.trim();
    const given = [...new FormData(form)].map(([key, value]) => [key, value.trim()]);
    dialog.close();
    try {
      await send(Object.fromEntries(given.filter(([, value]) => value)));
    } catch (error) {
      if (error.status === 401) return signInEnded("Nothing was done.");
      if (!form.isConnected) return tell("person", `Not done: ${question}`, error.message);
      patch(problem, [h("span", sentence(error.message))]);
      problem.hidden = false;
      dialog.showModal();
      problem.scrollIntoView({ block: "nearest" });
    }
  };
  const cancel = h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Close");
  const form = h(
    "form",
    { onsubmit },
    h(
      "div.asked",
      h("h2", { id: "question" }, question),
      about && h("p.muted", sentence(about)),
      effect && h("p", effect),
      stakes,
      fields,
      name,
      problem,
    ),
    h("div.buttons", cancel, yes),
  );
  dismiss();
  dialog.replaceChildren(form);
  dialog.showModal();
  setTimeout(() => (yes.disabled = !label), ARMED_AFTER);
  if (!node) return;
  fetchNode(node).then(
    (view) => patch(stakes, view.chapters.map(chapter)),
    (error) => patch(stakes, [h("p.note.person", `The affected jobs are unknown. ${error.message}`)]),
  );
}

/** For a form's first step, which changes nothing. */
export async function lookAhead(subject, ...request) {
  tell("queued", subject, "Looking…");
  try {
    const answer = await call(...request);
    // It may take long, and must not put another question under a finger.
    if (document.querySelector("#confirm").open) throw new Error("Another dialog was opened meanwhile.");
    return answer;
  } finally {
    dismiss();
  }
}

/** Post each body in turn. Only what the person can put right is thrown. */
export async function send(route, bodies, subject) {
  tell("queued", subject, "Sending…");
  const replies = [];
  try {
    for (const body of [bodies].flat()) replies.push(await call("POST", `api/v1/${route}`, body, page.statedName));
    showReplies(replies.flat());
  } catch (error) {
    if ([400, 401].includes(error.status) && !replies.length) {
      dismiss();
      throw error;
    }
    // A command that got no answer may still have arrived.
    const refused = error.status >= 400 && error.status < 500;
    const outcome = replies.length ? "Done only in part" : refused ? "Not done" : "It may or may not be done";
    tell("person", `${outcome}: ${subject}`, error.message);
  }
  refresh();
}

function showReplies(replies) {
  const nameOf = ({ cluster, subject }) => (subject === "*" ? cluster : `${cluster}/${subject}`);
  const refused = replies.filter((reply) => !reply.accepted);
  const tone = refused.length ? "person" : "verifying";
  let shown;
  if (replies.length === 1) {
    shown = tell(tone, `${refused.length ? "Not done: " : ""}${nameOf(replies[0])}`, replies[0].message);
  } else {
    const lines = (refused.length ? refused : replies).map((reply) => `${nameOf(reply)}: ${reply.message}`);
    const more = lines.length > MOST_REPLIES && `And ${number(lines.length - MOST_REPLIES)} more.`;
    const title = `${number(replies.length - refused.length)} accepted, ${number(refused.length)} not done`;
    shown = tell(tone, title, ...lines.slice(0, MOST_REPLIES), more);
  }
  if (!refused.length) setTimeout(() => shown.isConnected && dismiss(), SHOWN_FOR);
}

/** One message at a time, in a row of its own above the view, so that it covers no button. */
export function tell(tone, title, ...lines) {
  const close = h("button.quiet", { "aria-label": "Dismiss", onclick: dismiss }, "×");
  const said = lines.filter(Boolean).map((line) => h("p", sentence(line)));
  const reply = h(`div.reply.${tone}`, h("div", h("b", title), said), close);
  document.querySelector("#replies").replaceChildren(reply);
  return reply;
}

export function dismiss() {
  keepingPlace(document.querySelector("#view"), () => document.querySelector("#replies").replaceChildren());
}
