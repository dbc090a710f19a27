// What the page knows, and the loop that keeps it fresh.

import { call, pathTo } from "./engine.js";
import { summarise } from "./states.js";

const EVERY = 5000;
const AT_LEAST_EVERY = 20_000;
const TYPING = 200;
export const PAGE = 200;

export const page = {
  session: null,
  statedName: "",
  // The engine's answers, and what `summarise` makes of the first two.
  status: null,
  fleet: null,
  // The status under the reader's search and filters, with the query that it answers.
  found: null,
  // The node or the rollout that the address names.
  subject: null,
  ...summarise(),
  // When all of it was last read, and why it has not been since.
  readAt: 0,
  trouble: "",
  // Why the sign-in form is back.
  ended: "",
  // The reader's choices.
  filters: {},
  limit: PAGE,
  shown: {},
  pointedAt: null,
};

/** Emits "read" for updates from the engine, "chosen" for the reader's choice, and "refused". */
export const changes = new EventTarget();
const emit = (name) => changes.dispatchEvent(new Event(name));

export const route = () => new URLSearchParams(location.hash.slice(1));

export function choose(choices) {
  Object.assign(page, choices);
  emit("chosen");
}

export const query = () => `${new URLSearchParams(Object.entries(page.filters).filter(([, value]) => value.trim()))}`;

/** The engine filters and pages, so these choices are read from it once the typing rests. */
export function chooseIncidents(choices) {
  choose(choices);
  round += 1;
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING);
}

export const may = (action) => page.session.may.includes(action);

const lookedUp = new Map();

/** What is too costly to poll. It is read on each visit, and again when `version` changes. */
export function lookUp(path, version = "", key = path) {
  const known = lookedUp.get(key);
  if (known?.version === version) return known;
  const found = { version, view: known?.view, again: () => lookedUp.delete(key) && emit("chosen") };
  lookedUp.set(key, found);
  call("GET", path)
    .then((view) => (found.view = view))
    .catch((error) => (found.missing = error.message))
    .then(() => emit("read"));
  return found;
}

/** What was read on an earlier visit may be hours old. */
export function leaveView() {
  lookedUp.clear();
  page.subject = null;
}

let timer;
let round = 0;

export function forget() {
  round += 1;
  clearTimeout(timer);
  Object.assign(page, summarise(), { session: null, status: null, found: null, fleet: null, filters: {} });
  Object.assign(page, { readAt: 0, trouble: "", ended: "" });
  leaveView();
}

export function signInEnded(consequence = "") {
  const { session, ended } = page;
  const how = session?.canSignOut ? "Sign in again." : "Reload the page, or sign in with a token.";
  forget();
  page.ended = session ? ["Your sign-in has ended.", consequence, how].filter(Boolean).join(" ") : ended;
  emit("refused");
}

export async function refresh() {
  clearTimeout(timer);
  if (document.hidden) return;
  const mine = ++round;
  const began = Date.now();
  const errors = [];
  // Each part is shown as it comes: with no worker, the map still answers and the rest takes long.
  const read = async (asked, keep) => {
    try {
      const answer = await asked;
      if (mine !== round) return;
      keep(answer);
      emit("read");
    } catch (error) {
      errors.push(error);
    }
  };
  const keep = (part) => (answer) => {
    page[part] = answer;
    Object.assign(page, summarise(page.status, page.fleet));
  };
  // A role or a policy may change, so this is read each time. Only the first is waited for.
  const session = read(call("GET", "session"), (session) => (page.session = session));
  if (!page.session) await session;
  const kind = ["node", "rollout"].find((name) => route().get(name));
  if (page.session) {
    await Promise.all([
      read(call("GET", `api/v1/status?limit=${page.limit}&withNodes=true`), keep("status")),
      query() && read(readFound(query()), (found) => (page.found = found)),
      read(call("GET", "api/v1/fleet"), keep("fleet")),
      kind && read(readSubject(kind, route().get(kind)), (subject) => (page.subject = subject)),
      session,
    ]);
  }
  if (mine !== round) return;
  if (errors.some((error) => error.status === 401)) return signInEnded();
  page.trouble = errors[0]?.message ?? "";
  if (!errors.length) page.readAt = Date.now();
  emit("read");
  // The coordinator answers these queries, and a slow one has better things to do.
  timer = setTimeout(refresh, Math.min(Math.max(EVERY, 4 * (Date.now() - began)), AT_LEAST_EVERY));
}

async function readFound(asked) {
  return { asked, ...(await unlessMissing(`api/v1/status?limit=${page.limit}&${asked}`)) };
}

async function readSubject(kind, id) {
  return { id, ...(await unlessMissing(pathTo(`${kind}s`, id))) };
}

async function unlessMissing(path) {
  try {
    return { view: await call("GET", path) };
  } catch (error) {
    if ([400, 403, 404].includes(error.status)) return { missing: error.message };
    throw error;
  }
}
