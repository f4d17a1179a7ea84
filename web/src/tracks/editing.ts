/** One clip's tracks as a reviewer edits them. The server works out what each edit does. */

import type { Box } from "../editor/geometry";
import { changed, type History, redone, started, undone } from "../editor/history";
import type { Edit, Partner, Spot, Stretch, Track, TrackDraft, TrackItem } from "./model";
import { boxAt, frameAt, nearestPlace, partnersOf, settled, spotOf } from "./model";
import { Player } from "./player";

export interface Surroundings {
  /** The frames around a place, and their tracks as some edits would leave them. */
  preview: (edits: Edit[], place: number) => Promise<Stretch>;
  load: (item: string) => Promise<HTMLImageElement | null>;
  onDraft: (draft: TrackDraft | undefined) => void;
  say: (text: string, warns?: boolean) => void;
}

/** What the next drag, click or key means, beyond editing the chosen track. */
export type Mode =
  | { is: "editing" | "just drawn" | "extending" }
  | { is: "joining"; partners: Partner[]; at: number; own: Spot };

const EDITING: Mode = { is: "editing" };

/** The state of the track editor, and every change that a reviewer can make to it. */
export class Editing {
  stretch: Stretch | null = null;
  history: History<Edit[][]>;
  /** The id of the track in hand. */
  chosen: number | null = null;
  mode: Mode = EDITING;
  /** The class of the next track to be drawn. */
  drawing: string | undefined;
  showsFaint = false;
  /** A dragged box, shown until the server has taken it. */
  moved: Box | null = null;
  /** Why the clip could not be opened. */
  failure: unknown = null;
  readonly player: Player;
  #work: Promise<unknown> = Promise.resolve();
  #loading: Promise<unknown> = Promise.resolve();
  #waiting = 0;
  #version = 0;
  #listeners = new Set<() => void>();

  constructor(
    readonly item: TrackItem,
    draft: TrackDraft | undefined,
    private readonly around: Surroundings,
  ) {
    const steps = draft?.steps ?? [];
    this.history = started(
      steps,
      steps.map((_, at) => steps.slice(0, at)),
    );
    this.drawing = item.classes[0];
    this.player = new Player(
      {
        ...item,
        reach: (place) => (frameAt(this.stretch, place) ? undefined : this.#load(place)),
        itemAt: (place) => (item.has_images ? frameAt(this.stretch, place)?.item : undefined),
        load: around.load,
        changed: () => this.#changed(),
        failed: (error) => this.#failed(error),
      },
      item.place,
    );
  }

  subscribe = (listener: () => void) => {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  };

  version = () => this.#version;

  /** Does an action after those before it, since keys come faster than the server's replies. */
  act(action: () => unknown, { atOnce = false } = {}): Promise<unknown> {
    this.#waiting++;
    this.#work = this.#work
      .then(async () => {
        if (!atOnce) await this.player.seeking;
        await action();
      })
      .catch((error) => this.#failed(error))
      .finally(() => {
        this.#waiting--;
        this.#changed();
      });
    return this.#work;
  }

  /** Does what a drag asks, unless keys that were still waiting have changed what it was aimed at. */
  actOnShown(action: () => unknown): Promise<unknown> {
    const [place, chosen] = [this.player.place, this.chosen];
    return this.act(() =>
      place === this.player.place && chosen === this.chosen
        ? action()
        : this.around.say("The frame or the track changed under that drag. Make it again."),
    );
  }

  get isBusy() {
    return this.#waiting > 0;
  }

  get edits(): Edit[] {
    return this.history.present.flat();
  }

  get tracks(): Track[] {
    return this.stretch?.tracks ?? [];
  }

  get track() {
    return this.#find(this.chosen);
  }

  /** While joining, the track that is being considered. */
  get partner() {
    return this.mode.is === "joining"
      ? this.#find(this.mode.partners[this.mode.at]?.track)
      : undefined;
  }

  /** The box of the track in hand on the frame in view. */
  get here() {
    return this.track && boxAt(this.track, this.player.place);
  }

  isShown = (track: Track) =>
    track.keep || track.edited || this.showsFaint || track === this.track || track === this.partner;

  /** Whether a track passes through the frame that the item was opened on. */
  isAsked = ({ start, end }: Track) => start <= this.item.place && this.item.place <= end;

  /** The tracks that the item asks about, and any other that the reviewer has taken up. */
  get dealt(): Track[] {
    const isTaken = (track: Track) => track.edited || track === this.track;
    return this.tracks.filter(
      (track) => this.isShown(track) && (this.isAsked(track) || isTaken(track)),
    );
  }

  /** The tracks to list: while joining, the possible partners. */
  get listed(): Track[] {
    if (this.mode.is !== "joining") return this.dealt;
    return this.mode.partners.flatMap(({ track }) => this.#find(track) ?? []);
  }

  get undecided(): Track[] {
    return this.dealt.filter(({ right }) => right === null);
  }

  async open() {
    this.failure = null;
    await this.player.seek(this.item.place);
    await this.visit(this.#find(this.item.track) ?? this.undecided[0]);
  }

  /** Asks the server for the tracks again, which shows what others have answered meanwhile. */
  refresh() {
    return this.#load(this.player.place);
  }

  /** Takes a track in hand, on a frame that shows it. While joining, it is the one to join. */
  async visit(track: Track | undefined) {
    if (this.mode.is === "joining" && track) return this.#join(track);
    this.mode = EDITING;
    this.chosen = track?.track ?? null;
    if (!track || this.here) return;
    await this.player.seek(
      nearestPlace(track, this.isAsked(track) ? this.item.place : this.player.place),
    );
  }

  async select(id: number | null) {
    // A click that misses must not end a join or an extension that is under way.
    if (id !== null || this.mode.is === "editing" || this.mode.is === "just drawn")
      await this.visit(this.#find(id));
  }

  async step(by: number) {
    if (this.mode.is === "joining") {
      const { partners } = this.mode;
      const at = (this.mode.at + by + partners.length) % partners.length;
      this.mode = { ...this.mode, at };
      return this.player.seek((partners[at] as Partner).place);
    }
    const { listed, track } = this;
    const at = track ? listed.indexOf(track) : -1;
    await this.visit(listed.at(at < 0 ? Math.min(by, 0) : (at + by) % listed.length));
  }

  async decide(right: boolean, name?: string) {
    const { track, listed } = this;
    if (!track || this.mode.is === "joining") return;
    const later = new Set(listed.slice(listed.indexOf(track)).map((one) => one.track));
    await this.#judge([track], right, name);
    await this.visit(this.undecided.find((other) => later.has(other.track)) ?? this.undecided[0]);
  }

  async decideRest(right: boolean) {
    if (this.mode.is === "joining" || !this.undecided.length) return;
    await this.#judge(this.undecided, right);
    await this.visit(undefined);
  }

  /** Names the track in hand, unless it was just drawn, and those that are drawn from now on. */
  async chooseClass(name: string) {
    this.drawing = name;
    await (this.mode.is === "just drawn" ? this.visit(undefined) : this.decide(true, name));
  }

  async split() {
    const { track, here } = this;
    if (!track || !here || this.mode.is === "joining")
      return this.around.say("Choose a track, on the frame to split at.");
    await this.#edit({ do: "split", track: this.#spot(track), frame: this.#frame() }, here.box);
    this.around.say(`Split. Track ${this.chosen} starts on this frame.`, false);
  }

  async join() {
    const { track, partner } = this;
    if (partner) return this.#join(partner);
    if (!track) return this.around.say("Choose a track first.");
    const partners = partnersOf(track, this.tracks, this.item.pace);
    if (!partners.length) return this.around.say("There is no other track near this one.");
    this.mode = { is: "joining", partners, at: 0, own: this.#spot(track) };
    await this.step(0);
  }

  /** Has the next drawn box extend the track in hand, where otherwise it starts a track. */
  toggleExtending() {
    if (!this.track) return this.around.say("Choose the track to extend first.");
    this.mode = this.mode.is === "extending" ? EDITING : { is: "extending" };
  }

  /** Leaves joining or extending, or else puts the track down. */
  escape() {
    if (this.mode.is !== "joining" && this.mode.is !== "extending") this.chosen = null;
    this.mode = EDITING;
  }

  async draw(box: Box) {
    if (this.mode.is === "extending") return this.reshape(box);
    await this.#edit({ do: "place", at: { frame: this.#frame(), box }, name: this.drawing }, box);
    this.mode = { is: "just drawn" };
  }

  /** Sets a key frame of the track in hand. Nudges of one box, one after another, are one step. */
  async reshape(box: Box, { nudges = false, observed = undefined as boolean | undefined } = {}) {
    const { track, mode, history } = this;
    if (!track || mode.is === "joining") return;
    const at = { frame: this.#frame(), box };
    const burst = nudges ? `nudging ${track.track} ${at.frame}` : undefined;
    const last = burst && burst === history.burst ? history.present.at(-1)?.[0] : undefined;
    this.moved = box;
    this.#changed();
    try {
      if (last && "at" in last)
        await this.#edit({ ...last, at }, box, burst, history.present.slice(0, -1));
      else await this.#edit({ do: "place", track: this.#spot(track), at, observed }, box, burst);
    } finally {
      this.moved = null;
    }
    if (mode.is === "just drawn") this.mode = mode;
  }

  async toggleSeen() {
    if (this.here) await this.reshape(this.here.box, { observed: !this.here.seen });
  }

  async undo() {
    await this.#travel(undone(this.history), this.history.present.at(-1));
  }

  async redo() {
    await this.#travel(redone(this.history), this.history.future[0]?.at(-1));
  }

  /** Ends every clash with what others have answered meanwhile. */
  async settle(keep: "mine" | "theirs") {
    const steps = settled(this.history.present, this.stretch?.clashes ?? [], keep);
    await this.#travel(changed(this.history, steps));
  }

  #find(id: number | null | undefined) {
    return this.tracks.find(({ track }) => track === id);
  }

  #spot(track: Track) {
    return spotOf(this.stretch as Stretch, track);
  }

  #frame(): number {
    const frame = frameAt(this.stretch, this.player.place);
    if (!frame || frame.blind)
      throw new Error("This frame can't be edited until the blind audit is done.");
    return frame.number;
  }

  /** A verdict moves no box, so it needs no reply, unless it fills a dropped track's gaps. */
  async #judge(tracks: Track[], right: boolean, name?: string) {
    const step = tracks.map(
      (track): Edit => ({ do: "judge", track: this.#spot(track), right, name }),
    );
    this.#record(changed(this.history, [...this.history.present, step]));
    const judged = (track: Track) =>
      tracks.includes(track) ? { ...track, right, name: name ?? track.name, edited: true } : track;
    this.stretch = { ...(this.stretch as Stretch), tracks: this.tracks.map(judged) };
    if (right && tracks.some(({ keep }) => !keep)) await this.refresh();
  }

  async #join(other: Track) {
    if (this.mode.is !== "joining") return;
    const box = boxAt(other, this.player.place)?.box;
    const ids = [this.chosen, other.track];
    await this.#edit({ do: "join", track: this.mode.own, other: this.#spot(other) }, box);
    this.chosen =
      this.tracks.find(({ track, right }) => right && ids.includes(track))?.track ?? null;
    this.around.say(`Joined and confirmed as track ${this.chosen}.`, false);
  }

  /** An edit counts only once the server has taken it. Then the track with `box` is in hand. */
  async #edit(edit: Edit, box?: Box, burst?: string, before = this.history.present) {
    const { place } = this.player;
    const steps = [...before, [edit]];
    this.player.pause();
    await this.#load(place, steps);
    this.#record(changed(this.history, steps, burst));
    this.mode = EDITING;
    const has = (track: Track) =>
      boxAt(track, place)?.box.every(
        (value, at) => Math.abs(value - (box?.[at] ?? Number.NaN)) < 0.02,
      );
    this.chosen = this.tracks.findLast((track) => track.edited && has(track))?.track ?? this.chosen;
  }

  /** Goes to another point of the history, and shows the track that `step` was about. */
  async #travel(history: History<Edit[][]>, step?: Edit[]) {
    if (history === this.history) return;
    await this.#load(this.player.place, history.present);
    this.#record(history);
    this.mode = EDITING;
    await this.visit(this.#find(step?.[0]?.track?.track ?? this.chosen));
  }

  #record(history: History<Edit[][]>) {
    this.history = history;
    this.around.onDraft(history.present.length ? { steps: history.present } : undefined);
  }

  /** One request at a time, so that a slow reply can't replace a newer one. */
  #load(place: number, steps?: Edit[][]): Promise<void> {
    const loading = this.#loading.then(async () => {
      this.stretch = await this.around.preview(steps?.flat() ?? this.edits, place);
    });
    this.#loading = loading.catch(() => {});
    return loading;
  }

  #failed(error: unknown) {
    if (this.stretch) this.around.say(error instanceof Error ? error.message : String(error));
    else this.failure = error;
    this.#changed();
  }

  #changed() {
    this.#version++;
    for (const listener of this.#listeners) listener();
  }
}
