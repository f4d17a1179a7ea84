/** What a reviewer has done waits here until the server has it on disk, and goes in order. */

import { ApiError, type Schemas } from "../api/client";

export type Message =
  | { to: "answers"; body: Schemas["Submission"] }
  | { to: "undo"; body: Schemas["Undo"] }
  | { to: "draft"; body: Schemas["Draft"] };

export type Entry = Message & {
  /** Entries sort by it in the order that they were made. */
  id: string;
  /** The tab that made it, which alone sends it for as long as it is open. */
  owner: string;
  title: string;
  /** Why the server turned it down. It then waits for the reviewer, and holds up nothing. */
  refusal?: string;
};

/** Where entries outlast the page. */
export interface Shelf {
  put(entry: Entry): Promise<void>;
  remove(id: string): Promise<void>;
}

export interface OutboxState {
  /** How many answers and undos the server doesn't have yet, and how many drafts. */
  answers: number;
  drafts: number;
  refused: readonly Entry[];
  /** Why the server can't be reached, while it can't. */
  trouble: string | null;
  /** Why the browser could not store something, if that has happened. */
  shelfFailure: string | null;
}

const RETRY_MS = 1000;
const DRAFT_PAUSE_MS = 400;
// A request that crashes the server this often is set aside, so that later ones get through.
const MOST_CRASHES = 3;

export class Outbox {
  state: OutboxState = { answers: 0, drafts: 0, refused: [], trouble: null, shelfFailure: null };
  #entries: Entry[] = [];
  #unshelved = new Set<Entry>();
  #listeners = new Set<() => void>();
  #sending: Promise<void> | null = null;
  #inFlight: Entry | null = null;
  #wake = () => {};
  #hurried = 0;
  #stamp = 0;

  constructor(
    readonly owner: string,
    private shelf: Shelf,
    private send: (message: Message) => Promise<void>,
    /** Settles once the entries that an earlier page left behind have been adopted. */
    public opening: Promise<unknown> = Promise.resolve(),
  ) {}

  subscribe = (listener: () => void) => {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  };

  post(message: Message, title: string) {
    const last = this.#entries.at(-1);
    const key = keyOf(message);
    if (message.to === "draft" && last?.to === "draft" && keyOf(last) === key) {
      if (last !== this.#inFlight) this.discard(last);
    }
    for (const entry of this.state.refused) {
      const isUndone = message.to === "undo" && requestOf(entry) === message.body.undoes;
      if (isUndone || (entry.to === message.to && key && keyOf(entry) === key)) this.discard(entry);
    }
    this.#stamp = Math.max(Date.now(), this.#stamp + 1);
    const entry = { ...message, id: `${this.#stamp}/${this.owner}`, owner: this.owner, title };
    this.#entries.push(entry);
    this.#shelve(entry);
    if (message.to !== "draft") this.#wake();
    this.#flush();
  }

  /** Takes over the entries of a page that has closed. */
  adopt(entries: readonly Entry[]) {
    for (const entry of entries) {
      if (this.#entries.some(({ id }) => id === entry.id)) continue;
      const own = { ...entry, owner: this.owner };
      this.#entries.push(own);
      this.#shelve(own);
    }
    this.#entries.sort((a, b) => (a.id < b.id ? -1 : 1));
    this.#flush();
  }

  /** Sends a refused entry again. */
  retry(entry: Entry) {
    delete entry.refusal;
    this.#flush();
  }

  discard(entry: Entry) {
    this.#entries = this.#entries.filter((one) => one !== entry);
    this.#unshelved.delete(entry);
    this.shelf.remove(entry.id).catch((error) => this.shelfFailed(error));
    this.#changed();
  }

  /** Settles once the server has, or has refused, all that was posted. */
  async drained() {
    this.#hurried++;
    await this.opening;
    while (this.#sending) {
      this.#wake();
      await this.#sending;
    }
    this.#hurried--;
  }

  /** The entries that closing the page at this moment would lose. */
  atRisk = () => [...this.#unshelved];

  shelfFailed(error: unknown) {
    this.#changed({ shelfFailure: error instanceof Error ? error.message : String(error) });
  }

  #shelve(entry: Entry) {
    this.#unshelved.add(entry);
    this.shelf.put(entry).then(
      () => this.#unshelved.delete(entry),
      (error) => this.shelfFailed(error),
    );
  }

  #waiting = () => this.#entries.filter((entry) => !entry.refusal);

  #flush() {
    this.#changed();
    this.#sending ??= this.#sendAll();
  }

  async #sendAll() {
    await this.opening;
    for (let crashes = 0; this.#waiting().length; ) {
      const [first, second] = this.#waiting();
      if (first?.to === "draft" && !second && !this.#hurried) await this.#pause(DRAFT_PAUSE_MS);
      const [entry] = this.#waiting();
      if (!entry) break;
      const error = await this.#attempt(entry);
      crashes = error?.status === 500 ? crashes + 1 : 0;
      if (!error) this.discard(entry);
      else if (error.refused || crashes >= MOST_CRASHES) {
        entry.refusal = error.message;
        crashes = 0;
        this.#shelve(entry);
      } else {
        this.#changed({ trouble: error.message });
        await this.#pause(RETRY_MS);
        continue;
      }
      this.#changed({ trouble: null });
    }
    this.#sending = null;
    this.#changed({ trouble: null });
  }

  async #attempt(entry: Entry): Promise<ApiError | null> {
    this.#inFlight = entry;
    try {
      await this.send(entry);
      return null;
    } catch (error) {
      return error instanceof ApiError ? error : new ApiError(String(error), 0);
    } finally {
      this.#inFlight = null;
    }
  }

  #pause(milliseconds: number) {
    return new Promise<void>((resume) => {
      this.#wake = resume;
      setTimeout(resume, milliseconds);
    });
  }

  #changed(changes: Partial<OutboxState> = {}) {
    const waiting = this.#waiting();
    const drafts = waiting.filter((entry) => entry.to === "draft").length;
    const refused = this.#entries.filter((entry) => entry.refusal);
    this.state = { ...this.state, answers: waiting.length - drafts, drafts, refused, ...changes };
    for (const listener of this.#listeners) listener();
  }
}

/** Names the reviewer and review item that a message is about. */
function keyOf({ to, body }: Message): string | null {
  if (to === "undo") return null;
  return `${body.reviewer}/${to === "draft" ? body.item.key : body.key}`;
}

export const requestOf = ({ to, body }: Message) => (to === "draft" ? null : body.request);
