const token = new URLSearchParams(location.search).get("token");

/** A reply that asking again would not change. */
export class Refused extends Error {}

const LOST = "The connection to the server is lost.";
const RESTARTED = "The server was restarted. Open the new address that it printed.";
const RETRY_MS = 1000;

export async function call(path, body) {
  const options = { headers: { "X-Token": token, "Content-Type": "application/json" } };
  if (body) Object.assign(options, { method: "POST", body: JSON.stringify(body) });
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error(LOST);
  });
  if (response.ok) return response.json();
  if (response.status === 403) throw new Error(RESTARTED);
  const { error = response.statusText } = await response.json().catch(() => ({}));
  throw response.status < 500 ? new Refused(error) : new Error(`The server failed: ${error}.`);
}

/** Calls until the server replies. A `trouble` event tells of each failure, and of the recovery. */
export async function insist(path, body) {
  const report = (detail) => dispatchEvent(new CustomEvent("trouble", { detail }));
  for (;;) {
    try {
      const reply = await call(path, body);
      report(null);
      return reply;
    } catch (error) {
      report(error instanceof Refused ? null : error.message);
      if (error instanceof Refused) throw error;
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
    }
  }
}

export function imageUrl(item, window = []) {
  const query = new URLSearchParams([
    ["token", token],
    ["item", item],
    ...window.map((v) => ["window", v]),
  ]);
  return `/api/picture?${query}`;
}
