// One reviewer's sitting: the card in hand, what comes next, and what can be taken back.

import { lap } from "./clock.js";
import { byId, toast } from "./dom.js";
import { Feed } from "./feed.js";
import * as grid from "./grid.js";
import { bindKeys } from "./keys.js";
import * as image from "./image.js";
import * as row from "./row.js";
import * as track from "./track.js";

const TYPES = { grid, picture: image, row, track };
const MOST_UNDOS = 20;

export class Session {
  #card = null;
  #mounted = null;
  #feed = null;
  /** Counts what was asked for, so that a slow reply can't replace a newer card. */
  #turn = 0;

  /** `frame` has `keys`, `viewChanged(view)`, `whenEmpty(view)` and `whenFailed(message)`. */
  constructor(project, reviewer, outbox, frame) {
    Object.assign(this, { reviewer, outbox, frame });
    this.prefix = `${project}/${reviewer}/`;
  }

  /** `card` is shown first; failing that, the one that was left half done in this view. */
  async open(view, card = this.#kept(`draft/${view}`)) {
    const turn = this.#clear();
    this.view = view;
    this.frame.viewChanged(view);
    this.#keep("view", view);
    const closing = this.#feed?.close();
    const imagesOf = (one) => TYPES[one.type].imagesOf(one);
    this.#feed = new Feed(this.reviewer, view, this.outbox, imagesOf, card);
    if (card) return this.#show(card);
    byId("view").replaceChildren();
    await closing;
    if (turn === this.#turn) await this.#advance();
  }

  lastView = () => this.#kept("view");

  edited() {
    this.#keep(`draft/${this.view}`, this.#card);
    byId("undo").disabled = false;
  }

  submit(replies) {
    if (!this.#card) return;
    const body = { reviewer: this.reviewer, seconds: lap(), replies };
    const request = replies.length ? this.outbox.post("answers", body) : null;
    const entry = { request, view: this.view, card: this.#card };
    this.#keep("history", [...this.#history(), entry].slice(-MOST_UNDOS));
    this.#keep(`draft/${this.view}`, null);
    toast(null);
    this.#advance();
  }

  /** The last edit of the card in hand; with none left, the last answer. */
  undo() {
    if (!this.#mounted?.undo?.()) this.undoAnswer();
  }

  undoAnswer() {
    const last = this.#history().at(-1);
    if (!last) return toast("There is nothing to undo.");
    if (last.request) this.outbox.post("undo", { reviewer: this.reviewer, undoes: last.request });
    this.reopen(last.request);
    toast("That answer was taken back. Change it, and save it again.");
  }

  /** Bring back the card of an answer that no longer stands. */
  reopen(request) {
    const history = this.#history();
    const entry = history.findLast((one) => one.request === request);
    if (!entry) return;
    this.#keep(
      "history",
      history.filter((one) => one !== entry),
    );
    if (entry.view === this.view) {
      if (this.#card) this.#feed.putBack(this.#card);
      this.#feed.draft = entry.card;
      this.#clear();
      this.#show(entry.card);
    } else this.open(entry.view, entry.card);
    this.edited();
  }

  async #advance() {
    const [turn, feed] = [this.#clear(), this.#feed];
    try {
      const card = await feed.take();
      if (turn !== this.#turn) return card && feed.putBack(card);
      if (card) this.#show(card);
      else this.#present(await this.frame.whenEmpty(this.view), turn);
    } catch (error) {
      this.#present(this.frame.whenFailed(error.message), turn);
    }
  }

  #clear() {
    this.#card = this.#mounted = null;
    byId("view").inert = true;
    bindKeys(this.frame.keys);
    return ++this.#turn;
  }

  #show(card) {
    this.#card = card;
    this.#present(TYPES[card.type].mount(card, this), this.#turn);
    lap();
  }

  #present(mounted, turn) {
    if (turn !== this.#turn) return;
    this.#mounted = mounted;
    byId("view").inert = false;
    byId("view").replaceChildren(mounted.element);
    byId("undo").disabled = !this.#history().length;
    bindKeys([...mounted.keys, ...this.frame.keys]);
  }

  #history = () => this.#kept("history") ?? [];

  #kept = (name) => JSON.parse(localStorage.getItem(this.prefix + name));

  #keep = (name, value) => localStorage.setItem(this.prefix + name, JSON.stringify(value));
}
