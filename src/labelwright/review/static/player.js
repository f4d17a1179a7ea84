// Where in a clip the reviewer is: stepping, playing, and loading the frames that come next.

import { imageUrl } from "./api.js";

const FRAMES_AHEAD = 8;
const FRAMES_KEPT = 48;

export class Player {
  playing = false;
  #images = new Map();
  #turn = 0;

  /** `clip` has `itemAt(place)` and `reach(place)`. `show` is called once a frame is at hand. */
  constructor(card, clip, show) {
    Object.assign(this, { card, clip, show });
    /** The frame in view, and the one that is on its way. Both count from 0. */
    this.place = this.wanted = card.place;
  }

  /** The image of the frame in view, or null if there is none. */
  get image() {
    const image = this.#images.get(this.clip.itemAt(this.place))?.image;
    return image?.naturalWidth ? image : null;
  }

  /** Boxes never run ahead of their image, and a fast drag skips the frames that it passed. */
  seek(place) {
    this.pause();
    this.wanted = Math.min(Math.max(Math.round(place), 0), this.card.length - 1);
    return (this.seeking ??= this.#catchUp().finally(() => (this.seeking = null)));
  }

  pause() {
    this.playing = false;
    this.#turn++;
  }

  /** Plays to `last`, and from `first` if it is not between the two. */
  async toggle(first, last) {
    if (this.playing) return this.seek(this.place);
    await this.seek(this.place >= last || this.place < first ? first : this.place);
    const turn = ++this.#turn;
    this.playing = true;
    const stopped = () => turn !== this.#turn || this.closed();
    while (this.place < last) {
      const due = new Promise((resume) => setTimeout(resume, 1000 / this.card.pace));
      const next = this.place + 1;
      await Promise.all([this.#load(next), due]);
      if (stopped()) return;
      for (let ahead = 1; ahead <= FRAMES_AHEAD; ahead++) this.#imageAt(next + ahead);
      this.place = this.wanted = next;
      this.show();
    }
    this.pause();
    this.show();
  }

  async #catchUp() {
    do {
      const place = this.wanted;
      await this.#load(place);
      this.place = place;
      this.show();
    } while (this.place !== this.wanted);
  }

  async #load(place) {
    await this.clip.reach(place);
    await this.#imageAt(place);
  }

  #imageAt(place) {
    const item = this.clip.itemAt(place);
    if (!item || !this.card.has_pictures) return;
    let entry = this.#images.get(item);
    if (!entry) {
      const image = Object.assign(new Image(), { src: imageUrl(item) });
      // One that failed is asked for again the next time.
      entry = { image, loaded: image.decode().catch(() => this.#images.delete(item)) };
    }
    this.#images.delete(item);
    this.#images.set(item, entry);
    if (this.#images.size > FRAMES_KEPT) this.#images.delete(this.#images.keys().next().value);
    return entry.loaded;
  }
}
