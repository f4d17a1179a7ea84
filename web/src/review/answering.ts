/** One reviewer's answers and drafts, as messages for the outbox, and the answers to take back. */

import { lap } from "./attention";
import type { Dealt, Reply, ReviewItem, View } from "./contract";
import type { Outbox } from "./outbox";

/** An answer that was given since the page was loaded, with what it was made from. */
export type Given = { request: string; reviewer: string; dealt: Dealt; isSkip: boolean };

const MOST_RECENT = 30;
let given: readonly Given[] = [];

export function ticketsOf(item: ReviewItem) {
  if (item.type === "grid") return item.tiles.map(({ ticket }) => ticket);
  return item.type === "crops" ? item.crops : [item.ticket];
}

export class Answering {
  constructor(
    readonly outbox: Outbox,
    readonly reviewer: string,
    /** The view that offers its drafts again. */
    readonly view: View,
  ) {}

  /** The reviewer's latest answers, the last one first. */
  recent = () => given.filter(({ reviewer }) => reviewer === this.reviewer);

  keep({ item, draft = null }: Dealt) {
    const body = { reviewer: this.reviewer, view: this.view, item, draft };
    this.outbox.post({ to: "draft", body }, item.title);
  }

  submit(dealt: Dealt, replies: Reply[]) {
    const { reviewer } = this;
    const request = crypto.randomUUID();
    const body = { request, reviewer, seconds: lap(), replies, key: dealt.item.key };
    this.outbox.post({ to: "answers", body }, dealt.item.title);
    const isSkip = replies.every((reply) => reply.skip);
    given = [{ request, reviewer, dealt, isSkip }, ...given].slice(0, MOST_RECENT);
  }

  /** Withdraws one answer. What it was made from is a draft again, so that no work is lost. */
  withdraw({ request, dealt }: Given) {
    this.undo(request, dealt.item.title);
    if (dealt.draft != null) this.keep(dealt);
  }

  undo(undoes: string, title: string) {
    const body = { request: crypto.randomUUID(), reviewer: this.reviewer, undoes };
    this.outbox.post({ to: "undo", body }, title);
    given = given.filter(({ request }) => request !== undoes);
  }
}
