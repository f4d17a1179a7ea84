// The image with its boxes on it: zooming, panning, and dragging that draws, moves or resizes.

import { classColour, html, svg, verdictName } from "./dom.js";

const HANDLES = {
  nw: [0, 0],
  n: [0.5, 0],
  ne: [1, 0],
  e: [1, 0.5],
  se: [1, 1],
  s: [0.5, 1],
  sw: [0, 1],
  w: [0, 0.5],
};
const LEAST_DRAG = 4;
const LETTER_WIDTH = 7;
const area = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
const holds = ([x1, y1, x2, y2], [x, y]) => x >= x1 && x <= x2 && y >= y1 && y <= y2;
const within = (value, least, most) => Math.min(Math.max(value, least), most);

let spaceHeld = false;
for (const type of ["keydown", "keyup", "blur"]) {
  addEventListener(type, (event) => {
    if (event.key === " " || type === "blur") spaceHeld = type === "keydown";
  });
}

export class Stage {
  #scale = 1;
  #origin = [0, 0];
  #preview = null;
  #zoomed = false;
  #shown = null;

  /** `editor` has the boxes, and is told of each gesture. With no `url`, see `showImage`. */
  constructor(card, url, editor) {
    Object.assign(this, { card, editor });
    this.image = url ? html("img", { src: url, alt: "", draggable: "false" }) : html("canvas");
    this.layer = svg("svg");
    this.element = html(
      "div",
      {
        class: "stage",
        onpointerdown: (event) => this.#press(event),
        oncontextmenu: (event) => event.preventDefault(),
        onwheel: (event) => {
          event.preventDefault();
          this.zoom(Math.exp(-within(event.deltaY, -150, 150) / 400), this.#onScreen(event));
        },
      },
      this.image,
      this.layer,
    );
    new ResizeObserver(() => this.#zoomed || this.fit()).observe(this.element);
  }

  get #size() {
    return [this.element.clientWidth, this.element.clientHeight];
  }

  get #fitting() {
    const [width, height] = this.#size;
    return Math.max(
      Math.min((width - 32) / this.card.width, (height - 48) / this.card.height),
      1e-3,
    );
  }

  /** The part of the image that is in view. */
  get window() {
    return [...this.#inImage([0, 0]), ...this.#inImage(this.#size)];
  }

  /** A clip's frame, or null for a blank. A canvas doesn't blink between frames. */
  showImage(image) {
    if (image !== this.#shown) {
      Object.assign(this.image, { width: image?.width ?? 1, height: image?.height ?? 1 });
      if (image) this.image.getContext("2d").drawImage(image, 0, 0);
    }
    this.#shown = image;
    this.draw();
  }

  /** `selectedBox` gives the box to zoom to, if there is one. */
  keys(selectedBox) {
    return [
      {
        keys: ["+", "=", "-"],
        shown: "Wheel + −",
        hint: "zoom",
        repeats: true,
        run: (key) => this.zoom(key === "-" ? 0.8 : 1.25),
      },
      { keys: ["z"], hint: "zoom to box", run: () => selectedBox() && this.zoomTo(selectedBox()) },
      { keys: ["f"], hint: "fit", run: () => this.fit() },
      { keys: ["h"], hint: "hide boxes", run: () => this.layer.classList.toggle("hidden") },
    ];
  }

  fit() {
    this.#centre([0, 0, this.card.width, this.card.height], this.#fitting);
    this.#zoomed = false;
  }

  zoom(factor, around = this.#size.map((side) => side / 2)) {
    this.#zoomed = true;
    const fixed = this.#inImage(around);
    this.#scale = within(this.#scale * factor, this.#fitting / 2, Math.max(40, this.#fitting));
    this.#origin = around.map((value, axis) => value - fixed[axis] * this.#scale);
    this.draw();
  }

  zoomTo(box) {
    const [width, height] = this.#size;
    this.#zoomed = true;
    const close = Math.min(width / (box[2] - box[0]), height / (box[3] - box[1]), 24) / 2;
    this.#centre(box, Math.max(close, this.#fitting));
  }

  reveal(box) {
    const seen = holds(this.window, box.slice(0, 2)) && holds(this.window, box.slice(2));
    if (!seen && this.#scale > this.#fitting) this.#centre(box, this.#scale);
  }

  /** `box` with the sides that `grip` names shifted, or all of them, within the image. */
  reshaped([x1, y1, x2, y2], grip, [dx, dy]) {
    const { width, height } = this.card;
    if (grip === "move") [dx, dy] = [within(dx, -x1, width - x2), within(dy, -y1, height - y2)];
    const shift = (side, by) => (grip === "move" || grip.includes(side) ? by : 0);
    const pair = (a, b, most) => {
      const [low, high] = [a, b].map((v) => within(v, 0, most)).sort((p, q) => p - q);
      return [Math.min(low, most - 1), Math.min(Math.max(high, low + 1), most)];
    };
    const xs = pair(x1 + shift("w", dx), x2 + shift("e", dx), width);
    const ys = pair(y1 + shift("n", dy), y2 + shift("s", dy), height);
    return [xs[0], ys[0], xs[1], ys[1]].map((value) => Math.round(100 * value) / 100);
  }

  draw() {
    const [left, top] = this.#origin;
    Object.assign(this.image.style, {
      transform: `translate(${left}px, ${top}px)`,
      width: `${this.card.width * this.#scale}px`,
      height: `${this.card.height * this.#scale}px`,
    });
    const { selected } = this.editor;
    const shown = this.editor.visible().sort((a, b) => (a === selected) - (b === selected));
    const shapes = shown.map((entry) => {
      const box = this.#preview?.entry === entry ? this.#preview.box : entry.box;
      return this.#shape(entry, box, entry === selected);
    });
    if (this.#preview && !this.#preview.entry) {
      shapes.push(
        this.#shape({ name: this.editor.current, verdict: true }, this.#preview.box, false),
      );
    }
    this.layer.replaceChildren(...shapes);
  }

  #shape(entry, box, selected) {
    const [x, y, right, bottom] = box.map(
      (value, axis) => value * this.#scale + this.#origin[axis % 2],
    );
    const frame = { x, y, width: right - x, height: bottom - y };
    const looks = [verdictName(entry.verdict), selected && "selected", entry.ignore && "crowd"];
    if (selected && this.editor.grabbed) looks.push("grabbed");
    const grips = Object.entries({ ...HANDLES, move: [0.5, 0.5] }).filter(
      // On a small box, every handle would hide the object.
      ([grip]) => Math.min(frame.width, frame.height) > 36 || grip === "nw" || grip === "se",
    );
    const text =
      entry.caption ??
      `${entry.name ?? "ignored"}${entry.ignore ? " (crowd)" : ""}${entry.verdict === null ? "?" : ""}`;
    // A name wider than its box would run into its neighbours'.
    const named = entry.verdict !== false && frame.width > LETTER_WIDTH * text.length;
    const shown = selected || named ? text : entry.brief;
    return svg(
      "g",
      {
        class: ["box", ...looks.filter(Boolean)].join(" "),
        colour: classColour(this.card.classes, entry.name),
      },
      svg("rect", { ...frame, class: "shadow" }),
      svg("rect", { ...frame, class: "frame" }),
      shown && svg("text", { x: x + 2, y: y - 7 }, shown),
      selected &&
        grips.map(([grip, [across, down]]) =>
          svg("circle", {
            "data-grip": grip,
            cx: x + across * frame.width,
            cy: y + down * frame.height,
            r: 4.5,
          }),
        ),
    );
  }

  #centre([x1, y1, x2, y2], scale) {
    const [width, height] = this.#size;
    this.#scale = scale;
    this.#origin = [(width - (x1 + x2) * scale) / 2, (height - (y1 + y2) * scale) / 2];
    this.draw();
  }

  #onScreen(event) {
    const { left, top } = this.element.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  #inImage(point) {
    return point.map((value, axis) => (value - this.#origin[axis]) / this.#scale);
  }

  #press(press) {
    const { editor, element } = this;
    const [start, origin] = [this.#onScreen(press), this.#origin];
    const point = this.#inImage(start);
    const pans = press.button !== 0 || spaceHeld;
    // Only a box that was clicked moves by its inside, so that one can draw within another.
    const inside = editor.grabbed && editor.selected && holds(editor.selected.box, point);
    const grip = press.target.dataset.grip ?? (inside ? "move" : null);
    const entry = grip ? editor.selected : null;
    let dragged = false;

    element.setPointerCapture(press.pointerId);
    element.onpointermove = (event) => {
      const moved = this.#onScreen(event).map((value, axis) => value - start[axis]);
      dragged ||= Math.hypot(...moved) >= LEAST_DRAG;
      if (!dragged) return;
      const shift = moved.map((value) => value / this.#scale);
      if (pans) this.#origin = origin.map((value, axis) => value + moved[axis]);
      else
        this.#preview = {
          entry,
          box: this.reshaped(entry?.box ?? [...point, ...point], grip ?? "se", shift),
        };
      this.draw();
    };
    element.onpointerup = element.onpointercancel = (event) => {
      const preview = this.#preview;
      element.onpointermove = element.onpointerup = element.onpointercancel = this.#preview = null;
      if (pans || event.type === "pointercancel") this.draw();
      else if (preview && entry) editor.reshape(preview.box);
      else if (preview && area(preview) * this.#scale ** 2 > LEAST_DRAG ** 2 && area(preview) > 2)
        editor.add(preview.box);
      else if (!preview && (press.shiftKey || editor.segmenting)) editor.segment(point);
      else
        editor.select(
          editor
            .visible()
            .filter(({ box }) => holds(box, point))
            .sort((a, b) => area(a) - area(b))[0],
          true,
        );
    };
  }
}
