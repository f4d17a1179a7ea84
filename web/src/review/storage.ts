/** This tab's outbox: kept in IndexedDB, sent to the server, and left to the next tab if need be. */

import { createStore, del, set, values } from "idb-keyval";
import { useSyncExternalStore } from "react";
import { useApp } from "../api/app";
import { api, labelsChanged, queryClient, unwrap } from "../api/client";
import { type Entry, type Message, Outbox } from "./outbox";

const SEARCH_MS = 5000;
// A page that is being reloaded gives up its lock within this time.
const HANDOVER_MS = 1000;

export const CONFLICTS = "conflicts";

async function send(message: Message) {
  if (message.to === "draft") {
    const { body } = message;
    await unwrap(api.POST("/api/review/draft", { body }));
    if (body.view === "later" || body.draft === null) void labelsChanged();
    return;
  }
  let hasConflicts = true;
  if (message.to === "undo") await unwrap(api.POST("/api/review/undo", { body: message.body }));
  else {
    const receipt = await unwrap(api.POST("/api/review/answers", { body: message.body }));
    hasConflicts = Boolean(receipt.conflicts);
  }
  if (hasConflicts) void queryClient.invalidateQueries({ queryKey: [CONFLICTS] });
  void labelsChanged();
}

function open(project: string): Outbox {
  const store = createStore(`labelwright-${project}`, "outbox");
  const outbox = new Outbox(
    crypto.randomUUID(),
    { put: async (entry) => set(entry.id, entry, store), remove: async (id) => del(id, store) },
    send,
  );

  // Each page holds a lock while it lives, so whoever is granted that lock inherits its entries.
  const lockOf = (owner: string) => `labelwright-${project}-${owner}`;
  void navigator.locks.request(lockOf(outbox.owner), () => new Promise(() => {}));
  const awaited = new Set<string>([outbox.owner]);
  const inherit = async (owner: string) => {
    awaited.add(owner);
    await navigator.locks.request(lockOf(owner), async () => {
      outbox.adopt((await values<Entry>(store)).filter((entry) => entry.owner === owner));
    });
  };
  const search = async () => {
    const owners = new Set((await values<Entry>(store)).map((entry) => entry.owner));
    await Promise.all([...owners].filter((owner) => !awaited.has(owner)).map(inherit));
  };
  const searched = () => search().catch((error) => outbox.shelfFailed(error));
  const timeout = new Promise((resume) => setTimeout(resume, HANDOVER_MS));
  outbox.opening = Promise.race([searched(), timeout]);
  setInterval(searched, SEARCH_MS);

  // IndexedDB takes a moment to write, and a reload doesn't wait for it.
  const spill = `labelwright-${project}-unwritten`;
  outbox.adopt(JSON.parse(sessionStorage.getItem(spill) ?? "[]"));
  sessionStorage.removeItem(spill);
  addEventListener("pagehide", () => {
    if (outbox.atRisk().length) sessionStorage.setItem(spill, JSON.stringify(outbox.atRisk()));
  });
  addEventListener("beforeunload", (event) => outbox.atRisk().length && event.preventDefault());
  return outbox;
}

const outboxes = new Map<string, Outbox>();

/** The outbox of the project that the app shows. */
export function useOutbox(): Outbox {
  const { id } = useApp();
  if (!outboxes.has(id)) outboxes.set(id, open(id));
  return outboxes.get(id) as Outbox;
}

/** What the outbox holds, and what is wrong with it. */
export function useOutboxState() {
  const outbox = useOutbox();
  return useSyncExternalStore(outbox.subscribe, () => outbox.state);
}
