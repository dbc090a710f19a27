// What the page knows, and the loop that keeps it fresh.

import { call, fetchNode } from "./engine.js";
import { summarise } from "./states.js";

const EVERY = 5000;
const AT_LEAST_EVERY = 20_000;

export const page = {
  session: null,
  statedName: "",
  // The engine's answers, and what `summarise` makes of the first two.
  status: null,
  fleet: null,
  node: null,
  ...summarise(),
  // When all of it was last read, and why it has not been since.
  readAt: 0,
  trouble: "",
  // The reader's choices.
  search: "",
  shown: {},
};

/** Emits "read" for updates from the engine, "chosen" for the reader's choice, and "refused". */
export const changes = new EventTarget();
const emit = (name) => changes.dispatchEvent(new Event(name));

export const route = () => new URLSearchParams(location.hash.slice(1));

export function choose(choices) {
  Object.assign(page, choices);
  emit("chosen");
}

let timer;
let round = 0;

export function forget() {
  round += 1;
  clearTimeout(timer);
  Object.assign(page, summarise(), { session: null, status: null, fleet: null, node: null });
  Object.assign(page, { readAt: 0, trouble: "" });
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
  if (!page.session) await read(call("GET", "session"), (session) => (page.session = session));
  const id = route().get("node");
  if (page.session) {
    await Promise.all([
      read(call("GET", "api/v1/status"), keep("status")),
      read(call("GET", "api/v1/fleet"), keep("fleet")),
      id && read(readNode(id), (node) => (page.node = node)),
    ]);
  }
  if (mine !== round) return;
  if (errors.some((error) => error.status === 401)) {
    forget();
    return emit("refused");
  }
  page.trouble = errors[0]?.message ?? "";
  if (!errors.length) page.readAt = Date.now();
  emit("read");
  // The coordinator answers these queries, and a slow one has better things to do.
  timer = setTimeout(refresh, Math.min(Math.max(EVERY, 4 * (Date.now() - began)), AT_LEAST_EVERY));
}

async function readNode(id) {
  try {
    return { id, view: await fetchNode(id) };
  } catch (error) {
    if (error.status === 404 || error.status === 400) return { id, missing: error.message };
    throw error;
  }
}
