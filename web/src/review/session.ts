/** One pass of a reviewer through a view: the item in hand, and those fetched ahead of it. */

import { ApiError, api, unwrap } from "../api/client";
import { imageUrl } from "../editor/images";
import { type Answering, type Given, ticketsOf } from "./answering";
import { cropImage } from "./CropGrid";
import type { Dealt, Reply, ReviewItem, View } from "./contract";
import { tileImage } from "./RowGrid";

export type Showing =
  | { is: "loading" }
  | { is: "item"; dealt: Dealt; turn: number }
  | { is: "empty" }
  | { is: "failed"; error: unknown };

// A grid that is fetched early can't learn from the one in hand, and one answer on tracks may
// finish the frames that would come next.
const AHEAD: Partial<Record<View, number>> = { crops: 1, grid: 1, tracks: 0, clips: 0 };
const USUALLY_AHEAD = 3;
const DRAWING_MS = 80;
const RETRY_MS = 1500;

// The next session waits for this, or it would find its own items held.
let released: Promise<unknown> = Promise.resolve();

export class Session {
  readonly lease = crypto.randomUUID();
  showing: Showing = { is: "loading" };
  #ready: { dealt: Dealt; images?: HTMLImageElement[] }[] = [];
  #asked = new Set<string>();
  #fetching: Promise<unknown> = released;
  #listeners = new Set<() => void>();
  #turn = 0;
  #isNew = true;
  #isClosed = false;

  constructor(
    readonly answering: Answering,
    /** The class to deal grids of first. */
    readonly name: string | null = null,
  ) {}

  subscribe = (listener: () => void) => {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  };

  /** What names this pass in a request. */
  get pass() {
    const { reviewer, view } = this.answering;
    return { reviewer, view, lease: this.lease, name: this.name };
  }

  /** Frees the items that it holds for other reviewers. */
  close() {
    this.#isClosed = true;
    const body = { lease: this.lease };
    released = api.POST("/api/review/release", { body, keepalive: true }).catch(() => null);
  }

  /** Keeps the edits of the item in hand. With `restart`, its editor starts again from them. */
  edit(draft: Dealt["draft"], restart = false) {
    if (this.showing.is !== "item") return;
    const dealt = { item: this.showing.dealt.item, draft };
    this.answering.keep(dealt);
    this.#show({ is: "item", dealt, turn: restart ? ++this.#turn : this.#turn });
  }

  /** Answers the item in hand, and goes on. With no replies, it is skipped. */
  submit(replies: Reply[]) {
    if (this.showing.is !== "item") return;
    const { dealt } = this.showing;
    if (replies.length) this.answering.submit(dealt, replies);
    else if (!("ticket" in dealt.item)) this.answering.keep({ item: dealt.item });
    else this.answering.submit(dealt, [{ ticket: dealt.item.ticket, skip: true }]);
    void this.advance();
  }

  /** Withdraws one answer, and shows its item again. The item in hand comes next, edits and all. */
  withdraw(given: Given) {
    const inHand = this.showing.is === "item" ? this.showing.dealt : undefined;
    const { item } = given.dealt;
    // Newer edits of the same item stay its draft.
    if (inHand?.item.key === item.key && inHand.draft != null) {
      this.answering.undo(given.request, item.title);
      this.#show({ ...this.showing });
    } else {
      this.answering.withdraw(given);
      this.reopen(given.dealt);
    }
  }

  reopen(dealt: Dealt) {
    if (this.showing.is === "item") this.#ready.unshift({ dealt: this.showing.dealt });
    this.#ready = this.#ready.filter((one) => one.dealt.item.key !== dealt.item.key);
    for (const name of questionsOf(dealt.item)) this.#asked.add(name);
    this.#show({ is: "item", dealt, turn: ++this.#turn });
  }

  /** Shows the next item. `quietly` leaves the page as it is until there is one. */
  async advance(quietly = false) {
    const turn = ++this.#turn;
    const isCurrent = () => turn === this.#turn && !this.#isClosed;
    const ahead = AHEAD[this.answering.view] ?? USUALLY_AHEAD;
    if (!this.#ready.length) {
      if (!quietly) this.#show({ is: "loading" });
      try {
        if (ahead && !this.#isNew) await this.#fill(1);
        // The server would deal again what is still unsaved, and an empty view may refill.
        if (!this.#ready.length) await this.answering.outbox.drained().then(() => this.#fill(1));
      } catch (error) {
        if (!isCurrent()) return;
        this.#show({ is: "failed", error });
        const mayPass = error instanceof ApiError && !error.refused;
        if (mayPass) setTimeout(() => isCurrent() && this.advance(true), RETRY_MS);
        return;
      }
    }
    if (!isCurrent()) return;
    this.#isNew = false;
    const next = this.#ready.shift();
    this.#show(next ? { is: "item", dealt: next.dealt, turn } : { is: "empty" });
    // Not at once, so that fetching ahead doesn't compete with drawing this item.
    if (next) setTimeout(() => this.#fill(ahead).catch(() => {}), DRAWING_MS);
  }

  #fill(count: number): Promise<void> {
    const filling = this.#fetching.then(async () => {
      while (!this.#isClosed && this.#ready.length < count) {
        const dealt = (await unwrap(
          api.POST("/api/review/next", { body: this.pass }),
        )) as Dealt | null;
        if (!dealt) return;
        if (this.#isUnasked(dealt.item)) this.#ready.push({ dealt, images: preload(dealt.item) });
      }
    });
    this.#fetching = filling.catch(() => {});
    return filling;
  }

  /** A restarted server has forgotten what it dealt, and nothing may be asked twice. */
  #isUnasked(item: ReviewItem): boolean {
    const names = questionsOf(item);
    const isNew = names.map((name) => !this.#asked.has(name));
    if (item.type === "crops") item.crops = item.crops.filter((_, at) => isNew[at]);
    if (item.type === "grid") item.tiles = item.tiles.filter((_, at) => isNew[at]);
    for (const name of names) this.#asked.add(name);
    return isNew.includes(true);
  }

  #show(showing: Showing) {
    this.showing = showing;
    for (const listener of this.#listeners) listener();
  }
}

const questionsOf = (item: ReviewItem) =>
  ticketsOf(item).map(({ kind, queue, item, name, box }) =>
    JSON.stringify([kind, queue, item, (box || kind === "correction") && [name, box]]),
  );

/** Loads and decodes an item's images, which the browser keeps while they are referred to. */
function preload(item: ReviewItem): HTMLImageElement[] {
  const hasImage = item.type === "image" || (item.type === "row" && item.has_image);
  const whole = hasImage ? [imageUrl(item.ticket.item)] : [];
  const tiles = item.type === "grid" ? item.tiles.filter((one) => one.has_image) : [];
  const crops = item.type === "crops" ? item.crops : [];
  return [...whole, ...tiles.map(tileImage), ...crops.map(cropImage)].map((src) => {
    const image = Object.assign(new Image(), { src });
    image.decode().catch(() => {});
    return image;
  });
}
