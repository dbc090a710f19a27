// Draws the view that the address names, and says how far it can be trusted.

import { dismiss, tell } from "./dialog.js";
import { focusOn, keepingPlace, patch } from "./dom.js";
import { call } from "./engine.js";
import { gpuView } from "./history.js";
import { rackView, stateView } from "./map.js";
import { nodeView } from "./node.js";
import { headline, overview } from "./overview.js";
import { reportView } from "./report.js";
import { rolloutView } from "./rollouts.js";
import { changes, forget, leaveView, page, refresh, route } from "./store.js";
import { span } from "./words.js";

const STALE_AFTER = 30_000;
// A finger that has just scrolled is about to tap. One that rests must not freeze the page.
const STILL_FOR = 700;
const PRESSED_AT_MOST = 10_000;
const VIEWS = { node: nodeView, rollout: rolloutView, rack: rackView, state: stateView, gpu: gpuView, report: reportView };

const $ = (id) => document.getElementById(id);
const view = $("view");
const say = (id, text) => $(id).textContent !== text && ($(id).textContent = text);

function draw() {
  const { session } = page;
  if (session) document.body.classList.remove("out");
  say("who", session?.name ?? "");
  say("role", session?.role === "admin" ? "" : (session?.role ?? ""));
  $("report").hidden = !session;
  $("sign-out").hidden = !session?.canSignOut;
  const kind = Object.keys(VIEWS).find((name) => route().get(name));
  patch(view, session ? [kind ? VIEWS[kind](route().get(kind)) : overview()] : []);
  document.title = session ? `${route().get("node") ?? headline()} · nodeward` : "nodeward";
  drawAge();
}

function drawAge() {
  const age = page.readAt ? Date.now() - page.readAt : 0;
  const stale = Boolean(page.trouble) || age > STALE_AFTER;
  const consequence = page.readAt ? `What you see is stale: it is ${span(age)} old.` : "";
  say("age", stale ? "Stale" : page.readAt ? "Live" : "");
  say("trouble", stale ? `${page.trouble} ${consequence} Trying again.` : "");
  $("trouble").hidden = !stale;
  document.body.classList.toggle("stale", stale);
}

// Updates wait while a finger is on the screen, so that nothing moves from under it.
let stillUntil = 0;
let due;

function drawUpdates() {
  due = null;
  if (Date.now() < stillUntil) due = setTimeout(drawUpdates, 100);
  else keepingPlace(view, draw);
}

function holdStill(milliseconds) {
  return () => (stillUntil = Date.now() + milliseconds);
}

addEventListener("pointerdown", holdStill(PRESSED_AT_MOST));
for (const name of ["pointerup", "pointercancel", "touchmove", "touchend", "wheel"]) {
  addEventListener(name, holdStill(STILL_FOR), { passive: true });
}
// The tap has landed, and its answer should not wait.
addEventListener("click", holdStill(0));

// Going back returns to the same spot in the list.
const places = new Map();
history.scrollRestoration = "manual";
addEventListener("hashchange", ({ oldURL }) => {
  places.set(new URL(oldURL).hash, [scrollY, document.activeElement.dataset.key]);
  $("confirm").close();
  dismiss();
  leaveView();
  draw();
  const [top, key] = (!route().has("node") && places.get(location.hash)) || [0];
  scrollTo(0, top);
  focusOn(view, key ?? "title");
  if (route().has("node") || route().has("rollout")) refresh();
});

function showSignIn() {
  $("confirm").close();
  dismiss();
  say("refusal", page.ended);
  document.body.classList.add("out");
  draw();
}

$("sign-in").addEventListener("submit", async (event) => {
  event.preventDefault();
  say("refusal", "");
  try {
    await call("POST", "session", Object.fromEntries(new FormData(event.target)));
    page.ended = "";
    await refresh();
    if (page.session) event.target.reset();
    else say("refusal", page.trouble || "The browser did not keep the cookie. Allow cookies here.");
  } catch (error) {
    say("refusal", error.message);
  }
});

$("sign-out").addEventListener("click", async () => {
  try {
    await call("DELETE", "session");
    forget();
    showSignIn();
    // A proxy may still vouch for the person.
    refresh();
  } catch (error) {
    tell("person", "Still signed in.", error.message);
  }
});

// Answers that arrive together are drawn once.
changes.addEventListener("read", () => (due ??= setTimeout(drawUpdates)));
changes.addEventListener("chosen", draw);
changes.addEventListener("refused", showSignIn);
document.addEventListener("visibilitychange", () => {
  keepingPlace(view, drawAge);
  refresh();
});
addEventListener("online", refresh);
setInterval(() => document.hidden || due || keepingPlace(view, drawAge), 1000);

// Even after a 401: a link from another site arrives without the cookie, and this request has it.
refresh();
