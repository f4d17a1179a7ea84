// The token is kept in local storage, which no other port can read. A cookie would be sent to
// every server on this machine.

const KEY = "labelwright.token";

function takeFromAddress(): string | null {
  const address = new URL(location.href);
  const given = address.searchParams.get("token");
  if (given === null) return null;
  localStorage.setItem(KEY, given);
  // Out of the address, it can't end up in a bookmark, a shared link or a screenshot.
  address.searchParams.delete("token");
  history.replaceState(history.state, "", address);
  return given;
}

// Unit tests import the client without a browser.
const inBrowser = typeof location !== "undefined";
let current = inBrowser ? (takeFromAddress() ?? localStorage.getItem(KEY) ?? "") : "";

/** The secret that the server asks of every request. */
export const token = () => current;

/** Takes up a restarted server's token once another tab has it, if the project is the same. */
export function followRestarts(project: string, onRestart: () => void): () => void {
  const listener = async ({ key, newValue }: StorageEvent) => {
    if (key !== KEY || !newValue) return;
    const reply = await fetch("/api/app", { headers: { "X-Token": newValue } }).catch(() => null);
    if (!reply?.ok || (await reply.json()).id !== project) return;
    current = newValue;
    onRestart();
  };
  addEventListener("storage", listener);
  return () => removeEventListener("storage", listener);
}
