// The state of one clip's tracks, and every change that a reviewer can make to it.

import { Clip } from "./clip.js";
import { counted, toast } from "./dom.js";
import { Player } from "./player.js";

export class TrackEditor {
  /** The id of the track in hand. */
  chosen = null;
  /** While joining: the possible partners, and which of them is in view. */
  joining = null;
  /** Whether the track in hand was clicked, as opposed to reached by a key. */
  grabbed = false;
  showsFaint = false;
  #entries = [];
  #work = Promise.resolve();
  #warned = false;
  #saved = false;

  /** `redraw` is called after every change; `stage` is set once it exists. */
  constructor(card, session, redraw) {
    Object.assign(this, { card, session, redraw, current: card.classes[0] });
    this.clip = new Clip(card);
    this.player = new Player(card, this.clip, () => this.#changed());
    this.player.closed = () => !this.stage.element.isConnected;
    this.act(async () => {
      // An undo may still be on its way, and the tracks would show the answer that it takes back.
      await session.outbox.drained();
      await this.player.seek(card.place);
      this.#choose(this.open()[0]);
    });
  }

  /** Keys come faster than the server's replies, so each waits for the one before. */
  act(action, { atOnce } = {}) {
    this.#work = this.#work
      .then(async () => {
        if (!atOnce) await this.player.seeking;
        if (!this.#saved) await action();
      })
      .catch((error) => toast(error.message, 10));
  }

  get track() {
    return this.clip.find(this.chosen);
  }

  get partner() {
    return this.clip.find(this.joining?.partners[this.joining.at].id);
  }

  isShown = (track) =>
    track.keep || track.edited || this.showsFaint || [this.track, this.partner].includes(track);

  /** Those that the card asks about, and any other that the reviewer has taken up. */
  listed() {
    if (this.joining) return this.joining.partners.map(({ id }) => this.clip.find(id) ?? []).flat();
    const taken = (track) => track.edited || track === this.track;
    return this.clip.tracks.filter((one) => this.isShown(one) && (this.asks(one) || taken(one)));
  }

  asks = (track) => track.start <= this.card.place && this.card.place <= track.end;
  open = () => this.listed().filter((track) => track.right === null);

  // What the stage draws, and the gestures that it reports.

  visible = () => [...this.#entries];

  get selected() {
    return this.#entries.find((entry) => entry.id === (this.partner?.track ?? this.chosen));
  }

  select(entry, grabbed) {
    this.act(() => {
      const track = this.clip.find(entry?.id);
      if (this.joining && track) return this.#join(track);
      this.#choose(track, grabbed);
    });
  }

  reshape(box) {
    this.act(() => this.track && this.place(box));
  }

  /** A drawn box extends the track in hand if that is not on this frame, and else starts one. */
  add(box) {
    this.act(async () => {
      if (this.track && !this.selected) return this.place(box);
      await this.place(box, { track: null, name: this.current });
    });
  }

  segment = () => toast("Drag to draw the box.");

  // The keys.

  async step(by) {
    if (this.joining) {
      const { partners, at } = this.joining;
      this.joining.at = (at + by + partners.length) % partners.length;
      return this.player.seek(partners[this.joining.at].place);
    }
    const listed = this.listed();
    const at = listed.indexOf(this.track);
    await this.visit(listed.at(at < 0 ? Math.min(by, 0) : (at + by) % listed.length));
  }

  /** Take it in hand, on a frame that shows it. */
  async visit(track) {
    if (this.joining && track) return this.#join(track);
    this.#choose(track);
    if (!track || this.selected) return;
    const near = this.asks(track) ? this.card.place : this.player.place;
    await this.player.seek(this.clip.nearestPlace(track, near));
  }

  async decide(right, name) {
    const { track } = this;
    if (!track || this.joining) return;
    this.#judge(track, right, name, false);
    const later = this.listed().slice(this.listed().indexOf(track));
    await this.visit(this.open().find((other) => later.includes(other)) ?? this.open()[0]);
  }

  decideRest(right) {
    if (this.joining) return;
    this.open().forEach((track, at) => this.#judge(track, right, undefined, at > 0));
    this.#choose(null);
  }

  /** Names the track in hand, and those that are drawn from now on. */
  async name(name) {
    this.current = name;
    await this.decide(true, name);
    this.redraw();
  }

  async split() {
    if (!this.selected || this.joining) return toast("Choose a track, on the frame to split at.");
    const { box } = this.selected;
    const frame = this.clip.frameAt(this.player.place);
    await this.#edit({ do: "split", track: this.clip.spotOf(this.track), frame }, box);
    toast(`Split. Track ${this.chosen} starts on this frame.`);
  }

  async join() {
    if (this.joining) return this.#join(this.partner);
    if (!this.track) return toast("Choose a track first.");
    const partners = this.clip.partnersOf(this.track);
    if (!partners.length) return toast("There is no other track near this one.");
    this.joining = { partners, at: 0, spot: this.clip.spotOf(this.track) };
    await this.step(0);
  }

  /** Out of joining, or else put the track down. */
  escape() {
    if (this.joining) this.joining = null;
    else this.chosen = null;
    this.#changed();
  }

  toggleSeen() {
    if (this.selected) return this.place(this.selected.box, { observed: this.selected.ignore });
  }

  toggleFaint() {
    this.showsFaint = !this.showsFaint;
    this.#changed();
  }

  /** With no edit left, the session takes back the last answer. */
  undo() {
    this.act(async () => {
      const { edits } = this.card;
      if (!edits.length) return this.session.undoAnswer();
      const kept = edits.findLastIndex((edit) => !edit.withLast);
      await this.clip.load(this.player.place, edits.slice(0, kept));
      const [undone] = edits.splice(kept);
      this.session.edited();
      this.joining = null;
      await this.visit(this.clip.find(undone.track?.track));
    });
  }

  save() {
    if (this.joining) return this.join();
    const open = this.open().filter((track) => track.keep).length;
    if (open && !this.#warned) {
      this.#warned = true;
      const undecided = counted(open, "track is", "tracks are");
      return toast(
        `${undecided} undecided. Confirm with Y or A, or press Enter again to save anyway.`,
        8,
      );
    }
    if (open && !this.card.edits.length) return this.skip();
    this.#submit([{ ticket: this.card.ticket, edits: this.card.edits }]);
  }

  skip() {
    this.#submit(this.card.ticket.queue ? [{ ticket: this.card.ticket, skip: true }] : []);
  }

  #submit(replies) {
    this.#saved = true;
    this.player.pause();
    this.session.submit(replies);
  }

  /** A verdict moves no box, so it needs no reply from the server. */
  #judge(track, right, name, withLast) {
    this.card.edits.push({ do: "judge", track: this.clip.spotOf(track), right, name, withLast });
    Object.assign(track, { right, class: name ?? track.class, edited: true });
    this.#warned = false;
    this.session.edited();
  }

  async #join(other) {
    const { spot } = this.joining;
    await this.#edit({ do: "join", track: spot, other: this.clip.spotOf(other) });
    this.#choose(this.clip.find(Math.min(spot.track, other.track)));
    toast(`Joined and confirmed as track ${this.chosen}.`);
  }

  /** A key frame of the track in hand. */
  place(box, more) {
    const { place } = this.player;
    if (this.joining) return this.#changed();
    if (this.clip.isBlind(place)) throw new Error("This frame waits for a blind audit.");
    const at = { frame: this.clip.frameAt(place), box };
    const track = this.track && this.clip.spotOf(this.track);
    return this.#edit({ do: "place", track, at, ...more }, box);
  }

  /** It counts only once the server has taken it. Then the track that has `box` is in hand. */
  async #edit(edit, box) {
    const { place } = this.player;
    this.player.pause();
    try {
      await this.clip.load(place, [...this.card.edits, edit]);
      this.card.edits.push(edit);
      this.session.edited();
      this.joining = null;
      this.#warned = false;
      const has = (track) => this.clip.boxOf(track, place)?.every((v, i) => near(v, box[i]));
      if (box) this.chosen = this.clip.tracks.findLast((t) => t.edited && has(t))?.track;
    } finally {
      this.#changed();
    }
  }

  #choose(track, grabbed = false) {
    Object.assign(this, { chosen: track?.track ?? null, grabbed });
    this.#changed();
  }

  #changed() {
    const { place } = this.player;
    const here = this.clip.tracks.filter((track) => track.rows.has(place) && this.isShown(track));
    this.#entries = here.map((track) => {
      const row = track.rows.get(place);
      const notes = [!track.seen[row] && " (unseen)", track.keys[row] && " ◆"].filter(Boolean);
      const inHand = [this.track, this.partner].includes(track);
      const name = inHand || this.card.classes.length > 1 ? `${track.class} ` : "";
      return {
        id: track.track,
        name: track.class,
        box: track.corners[row],
        verdict: track.right,
        ignore: !track.seen[row],
        caption: `${name}${track.track}${track.right === null ? "?" : ""}${inHand ? notes.join("") : ""}`,
        brief: String(track.track),
      };
    });
    this.redraw();
    if (this.selected && !this.grabbed) this.stage.reveal(this.selected.box);
  }
}

const near = (a, b) => Math.abs(a - b) < 0.02;
