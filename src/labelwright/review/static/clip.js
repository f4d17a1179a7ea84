// A stretch of a clip and its tracks, as the server says that the card's edits would leave them.

import { insist } from "./api.js";

const MOST_PARTNERS = 8;

export class Clip {
  tracks = [];
  #stretch = null;
  #loading = Promise.resolve();

  constructor(card) {
    this.card = card;
  }

  async load(place, edits = this.card.edits) {
    // One at a time, so that a slow reply can't replace a newer one.
    const wish = { ticket: this.card.ticket, edits, place };
    const reply = this.#loading.then(() => insist("tracks", wish));
    this.#loading = reply.catch(() => {});
    this.#stretch = await reply;
    this.tracks = this.#stretch.tracks.map((track) => ({
      ...track,
      rows: new Map(track.places.map((at, row) => [at, row])),
    }));
  }

  reach = (place) => this.itemAt(place) ?? this.load(place);

  #of = (column, place) => this.#stretch?.[column][place - this.#stretch.start];
  itemAt = (place) => this.#of("item", place);
  frameAt = (place) => this.#of("frame", place);
  isBlind = (place) => this.#of("blind", place);
  find = (id) => this.tracks.find((track) => track.track === id);
  boxOf = (track, place) => track.corners[track.rows.get(place)];

  /** The server knows a track by one of its boxes, since ids change from run to run. */
  spotOf(track) {
    const row = Math.max(track.seen.indexOf(true), 0);
    return { frame: this.frameAt(track.places[row]), box: track.corners[row], track: track.track };
  }

  nearestPlace = (track, place) =>
    track.places.reduce((a, b) => (Math.abs(b - place) < Math.abs(a - place) ? b : a));

  /** The tracks that could be the same object, likeliest first, each with where to look at it. */
  partnersOf(own) {
    const middle = ([x1, y1, x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];
    const rated = this.tracks
      .filter((other) => other !== own && other.right !== false)
      .map((other) => {
        const place = this.nearestPlace(other, other.start > own.start ? own.end : own.start);
        const ours = this.nearestPlace(own, place);
        const [a, b] = [this.boxOf(own, ours), this.boxOf(other, place)];
        const apart = Math.hypot(...middle(a).map((value, axis) => value - middle(b)[axis]));
        const size = Math.hypot(a[2] - a[0], a[3] - a[1]);
        // Time that they share counts against them as a gap does.
        const gap = Math.max(own.start, other.start) - Math.min(own.end, other.end);
        const seconds = Math.abs(gap) / this.card.pace;
        const unlike = (other.class !== own.class) + (other.keep ? 0 : 3);
        const cost = apart / size + (gap < 0 ? 2 : 0.5) * seconds + unlike;
        return { id: other.track, place, cost };
      });
    return rated.sort((a, b) => a.cost - b.cost).slice(0, MOST_PARTNERS);
  }
}
