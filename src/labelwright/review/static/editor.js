// The state of one image's boxes, and every change that a reviewer can make to it.

import { call } from "./api.js";
import { counted, toast } from "./dom.js";

let lastClass = null;

export class Editor {
  selected = null;
  /** Whether the selected box was clicked, as opposed to reached by a key. */
  grabbed = false;
  segmenting = false;
  showsFaint = false;
  #past = [];
  #warned = false;
  #readings = null;

  /** `redraw` is called after every change; `stage` is set once it exists. */
  constructor(card, session, redraw) {
    Object.assign(this, { card, session, redraw });
    this.current = card.classes.includes(lastClass)
      ? lastClass
      : (card.boxes[0]?.name ?? card.classes[0]);
    this.selected = this.open()[0] ?? null;
  }

  visible = () => this.card.boxes.filter((b) => !b.faint || this.showsFaint || b.verdict !== null);
  open = () => this.visible().filter((entry) => entry.verdict === null);

  select(entry, grabbed = false) {
    Object.assign(this, { selected: entry ?? null, grabbed });
    if (entry && !grabbed) this.stage.reveal(entry.box);
    this.redraw();
  }

  step(by) {
    const visible = this.visible();
    const at = visible.indexOf(this.selected);
    this.select(visible.at(at < 0 ? Math.min(by, 0) : (at + by) % visible.length));
  }

  toggle(setting) {
    this[setting] = !this[setting];
    this.select(this.visible().includes(this.selected) ? this.selected : this.open()[0]);
  }

  decide(verdict) {
    const entry = this.selected;
    if (!entry) return;
    this.#change(() => {
      entry.verdict = verdict;
      if (entry.added && !verdict) this.card.boxes = this.card.boxes.filter((b) => b !== entry);
    });
    const later = this.card.boxes.slice(this.card.boxes.indexOf(entry));
    this.select(this.open().find((b) => later.includes(b)) ?? this.open()[0]);
  }

  decideRest(verdict) {
    this.#change(() => this.open().forEach((entry) => (entry.verdict = verdict)));
    this.select(null);
  }

  /** Names the selected box, and those that are drawn from now on. */
  name(name) {
    this.current = lastClass = name;
    if (this.selected?.added || this.grabbed) this.#edit({ name });
    else if (this.selected) {
      this.#edit({ name });
      this.select(this.open()[0]);
    }
    this.redraw();
  }

  reshape(box) {
    this.#edit({ box, drawn: true });
  }

  /** Typing confirms the box. It draws nothing again, which would take the field from the typist. */
  retype(entry, text, isFirstKey) {
    if (isFirstKey) this.#remember();
    Object.assign(entry, { text, verdict: true });
    this.session.edited();
  }

  toggleCrowd() {
    if (this.selected?.name) this.#edit({ ignore: !this.selected.ignore });
  }

  add(box) {
    const entry = { name: this.current, box, verdict: true, drawn: true, added: true };
    this.#change(() =>
      this.card.boxes.push({ ...entry, state: "drawn", reasons: [], alternatives: [] }),
    );
    this.select(this.card.boxes.at(-1));
  }

  /** A second click on the same spot takes SAM's next reading of it: a part, or the whole. */
  async segment(point) {
    const last = this.#readings;
    if (
      last?.entry === this.selected &&
      Math.hypot(...point.map((v, i) => v - last.point[i])) < 3
    ) {
      last.boxes.push(last.boxes.shift());
      return this.reshape(last.boxes[0]);
    }
    toast("Asking SAM. The first click loads it.", 120);
    try {
      const { boxes } = await call("segment", {
        item: this.card.ticket.item,
        point,
        window: this.stage.window,
      });
      toast(boxes.length ? null : "SAM found nothing there. Draw the box.");
      if (!boxes.length || !this.stage.element.isConnected) return;
      this.add(boxes[0]);
      this.#readings = { point, boxes, entry: this.selected };
    } catch (error) {
      toast(error.message, 10);
    }
  }

  undo() {
    if (!this.#past.length) return false;
    const [boxes, at] = this.#past.pop();
    this.card.boxes = boxes;
    this.session.edited();
    this.select(boxes[at]);
    return true;
  }

  /** `complete` says that there is nothing else here. */
  save(complete) {
    const { ticket, boxes, classes } = this.card;
    const open = this.open().filter((entry) => !entry.faint);
    const undecided = counted(open.length, "box is", "boxes are");
    if (!this.stage.image.naturalWidth)
      return toast("The image has not loaded. Wait, or skip it.");
    if (open.length && ticket.kind === "ruling") return toast(`${undecided} still in dispute.`);
    if (open.length && complete && !this.#warned) {
      this.#warned = true;
      return toast(
        `${undecided} undecided. Confirm with Y or A, or press Enter again to reject.`,
        8,
      );
    }
    const plain = ({ name, box, ignore, drawn, text }) => ({ name, box, ignore, drawn, text });
    // Renaming or reshaping a box turns down the box that was shown.
    const turnedDown = boxes.filter((b) => b.verdict === false || (b.shown && !same(b, b.shown)));
    const judged = boxes.filter(
      (b) => !b.drawn && b.state !== "labelled earlier" && b.verdict !== null,
    );
    const reply = {
      ticket,
      boxes: boxes.filter((entry) => entry.verdict).map(plain),
      rejected: turnedDown.map((entry) => entry.shown ?? plain(entry)),
      complete: complete ? classes : [],
      verified: judged.length + (complete ? open.length : 0),
    };
    const saysNothing = !complete && !reply.boxes.length && !reply.rejected.length;
    this.session.submit([saysNothing ? { ticket, skip: true } : reply]);
  }

  #edit(changes) {
    const entry = this.selected;
    this.#change(() => {
      if (!entry.added) entry.shown ??= { name: entry.name, box: entry.box, ignore: entry.ignore };
      Object.assign(entry, changes, { verdict: true });
    });
  }

  #remember() {
    this.#past.push([structuredClone(this.card.boxes), this.card.boxes.indexOf(this.selected)]);
    this.#warned = false;
  }

  #change(apply) {
    this.#remember();
    apply();
    this.session.edited();
    this.redraw();
  }
}

const same = (a, b) => a.name === b.name && a.box.every((value, axis) => value === b.box[axis]);
