// The line to the engine. Every address is relative, so a proxy may add a prefix.

const TIMEOUT = 25_000;
// A plan asks each node for its jobs, and a report may wait for the database.
const SLOW = /^api\/v1\/(rollouts\/plan|report|history)/;
let clockError = 0;

/** The engine's time: a phone's clock may be wrong, and approvals expire. */
export const now = () => Date.now() + clockError;

export class Refusal extends Error {
  /** `status` is 0 where the engine itself did not answer. */
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

export async function call(method, route, body, name = "") {
  const headers = { "X-Nodeward-Page": "1", "X-Nodeward-Text": "page", "Content-Type": "application/json" };
  if (name) headers["X-Nodeward-As"] = encodeURIComponent(name);
  let reply, text;
  try {
    reply = await fetch(route, {
      method,
      headers,
      body: body && JSON.stringify(body),
      redirect: "manual",
      signal: AbortSignal.timeout(SLOW.test(route) ? 3 * TIMEOUT : TIMEOUT),
    });
    text = await reply.text();
  } catch {
    throw new Refusal("The engine is unreachable.");
  }
  if (reply.type === "opaqueredirect") {
    throw new Refusal("The proxy wants you to sign in again. Reload the page.");
  }
  if (reply.status === 204) return null;
  let answer;
  try {
    answer = JSON.parse(text);
  } catch {
    throw new Refusal(`The engine is unreachable: a proxy answers ${reply.status} in its place.`);
  }
  if (!reply.ok) throw new Refusal(String(answer?.detail ?? `Error ${reply.status}.`), reply.status);
  const error = Date.parse(reply.headers.get("Date")) - Date.now();
  clockError = Math.abs(error) > 30_000 ? error : 0;
  return answer;
}

export function pathTo(kind, id) {
  // The browser would resolve a part such as ".." to another route. With a space, it names nothing.
  const parts = id.split("/").map((part) => (/^\.*$/.test(part) ? `${part} ` : part));
  return `api/v1/${kind}/${parts.map(encodeURIComponent).join("/")}`;
}

export const fetchNode = (id) => call("GET", pathTo("nodes", id));
