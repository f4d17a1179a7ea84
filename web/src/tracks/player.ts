/** Where in a clip the reviewer is: stepping, playing, and loading the frames that come next. */

import { clamp } from "../editor/geometry";

const FRAMES_AHEAD = 8;
const FRAMES_KEPT = 48;

export interface Footage {
  length: number;
  /** Frames a second. */
  pace: number;
  /** Makes sure that the tracks at a place are known. */
  reach: (place: number) => Promise<unknown> | undefined;
  /** The item at a place that has been reached, if it has an image. */
  itemAt: (place: number) => string | undefined;
  load: (item: string) => Promise<HTMLImageElement | null>;
  /** Called whenever the player has changed. */
  changed: () => void;
  failed: (error: unknown) => void;
}

/** The player of a clip. Boxes never run ahead of their image, since `place` waits for it. */
export class Player {
  playing = false;
  speed = 1;
  /** The frame's image: undefined before the first, and null where there is none. */
  image: HTMLImageElement | null | undefined;
  /** The place that is on its way. */
  wanted: number;
  seeking: Promise<void> | null = null;
  #images = new Map<string, Promise<HTMLImageElement | null>>();
  #turn = 0;

  constructor(
    private readonly footage: Footage,
    public place: number,
  ) {
    this.wanted = place;
  }

  /** Goes to a place. A fast drag or a held key skips the frames that it has passed. */
  seek(place: number): Promise<void> {
    this.pause();
    this.wanted = clamp(Math.round(place), 0, this.footage.length - 1);
    this.seeking ??= this.#catchUp()
      .catch(this.footage.failed)
      .finally(() => {
        this.seeking = null;
      });
    return this.seeking;
  }

  pause() {
    this.#turn++;
    if (!this.playing) return;
    this.playing = false;
    this.footage.changed();
  }

  setSpeed(speed: number) {
    this.speed = speed;
    this.footage.changed();
  }

  /** Plays to `last`, and from `first` if it is not between the two. */
  async play(first: number, last: number) {
    const seeking = this.seek(this.place >= last || this.place < first ? first : this.place);
    const turn = this.#turn;
    await seeking;
    if (turn !== this.#turn) return;
    this.playing = true;
    try {
      while (this.place < last) {
        const due = new Promise((resume) =>
          setTimeout(resume, 1000 / this.footage.pace / this.speed),
        );
        const next = this.place + 1;
        const [image] = await Promise.all([this.#frame(next), due]);
        if (turn !== this.#turn) return;
        for (let ahead = 1; ahead <= FRAMES_AHEAD; ahead++) void this.#imageAt(next + ahead);
        this.wanted = next;
        this.#show(next, image);
      }
    } catch (error) {
      this.footage.failed(error);
    }
    this.pause();
  }

  async #catchUp() {
    do {
      const place = this.wanted;
      this.#show(place, await this.#frame(place));
    } while (this.place !== this.wanted);
  }

  #show(place: number, image: HTMLImageElement | null) {
    this.place = place;
    this.image = image;
    this.footage.changed();
  }

  async #frame(place: number) {
    await this.footage.reach(place);
    return this.#imageAt(place);
  }

  async #imageAt(place: number) {
    const item = this.footage.itemAt(place);
    if (!item) return null;
    const loading = this.#images.get(item) ?? this.footage.load(item);
    this.#images.delete(item);
    this.#images.set(item, loading);
    if (this.#images.size > FRAMES_KEPT)
      this.#images.delete(this.#images.keys().next().value as string);
    const image = await loading;
    // One that failed is asked for again the next time.
    if (!image) this.#images.delete(item);
    return image;
  }
}
