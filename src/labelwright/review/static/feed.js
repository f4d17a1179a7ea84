// Cards are fetched ahead, images and all, so that the next one shows at once.

import { insist } from "./api.js";

export class Feed {
  #ready = [];
  #fetching = Promise.resolve();
  #fresh = true;
  #closed = false;

  /** `draft` is a card that the page still has from before, with the work done on it. */
  constructor(reviewer, view, outbox, imagesOf, draft) {
    Object.assign(this, { reviewer, view, outbox, imagesOf, draft });
    // Fewer pages of crops, as those fetched early can't learn from the page in hand.
    // No tracks, as one answer may finish the frames that would come next.
    this.ahead = { grid: 1, tracks: 0, clips: 0 }[view] ?? 3;
  }

  async take() {
    // A new lease is dealt again whatever is still unsaved, and an empty queue may refill once
    // the answers are in. Otherwise there is no need to wait for them.
    if (!this.#ready.length && !this.#fresh && this.ahead) await this.#fill(1, false);
    if (!this.#ready.length) await this.#fill(1, true);
    const card = this.#ready.shift()?.card;
    // Not at once, so that fetching ahead doesn't compete with drawing this card.
    if (card) setTimeout(() => this.#fill(this.ahead, false), 80);
    return card;
  }

  putBack(card) {
    this.#ready.unshift({ card });
  }

  close() {
    this.#closed = true;
    return this.#fetching;
  }

  #fill(count, afterAnswers) {
    const filling = this.#fetching.then(async () => {
      if (afterAnswers && !this.#ready.length) await this.outbox.drained();
      while (!this.#closed && this.#ready.length < count) {
        const wish = { reviewer: this.reviewer, view: this.view, fresh: this.#fresh };
        const { card } = await insist("next", wish);
        this.#fresh = false;
        if (!card) return;
        if (!this.#isDraft(card)) {
          const images = this.imagesOf(card).map((src) => Object.assign(new Image(), { src }));
          for (const image of images) image.decode().catch(() => {});
          this.#ready.push({ card, images });
        }
      }
    });
    this.#fetching = filling.catch(() => {});
    return afterAnswers ? filling : this.#fetching;
  }

  /** The server deals the draft's questions again, and they must not be asked twice. */
  #isDraft(card) {
    const asked = (this.draft?.crops ?? [this.draft]).map((one) => one?.ticket.seal);
    if (!card.crops) return asked.includes(card.ticket.seal);
    card.crops = card.crops.filter((crop) => !asked.includes(crop.ticket.seal));
    return !card.crops.length;
  }
}
