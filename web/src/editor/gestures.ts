/** What the pointer does on the canvas: the contract of a tool, and the gestures on boxes. */

import type Konva from "konva";
import type { Form, Keypoint } from "./forms";
import { frameOf, intoFrame, isInside, onImage, uprightOf, withAngle, withHandle } from "./forms";
import type { Box, Handle, Point, Size } from "./geometry";
import { areaOf, distance, edgeAt, grown, heightOf, holds, spanned, widthOf } from "./geometry";
import { type Figure, TURN_HANDLE } from "./paint";
import { covers } from "./regions";
import type { View } from "./view";

/** Where the pointer is on the image, and the keys that are held. A right click counts as Alt. */
export interface Pointer {
  at: Point;
  /** Screen pixels to a pixel of the image. */
  scale: number;
  shift: boolean;
  alt: boolean;
  ctrl: boolean;
}

/** What a press at some place would do. */
export interface Grab {
  cursor: string;
  /** Whether a press is a drag at once, without moving. */
  isInstant?: boolean;
  /** Follows the pointer, and gives the figure as it would be left. */
  drag?: (to: Pointer) => Figure | undefined;
  drop?: (to: Pointer) => void;
  click?: () => void;
  /** The points that its drag has laid so far. */
  line?: readonly Point[];
}

/** A tool other than that for boxes. Holding Ctrl gives way to that one. */
export interface CanvasTool {
  grab: (pointer: Pointer) => Grab;
  /** Paints over the figures. `inHand` is the selected one, or the one that is being dragged. */
  paint?: (
    context: Konva.Context,
    view: View,
    pointer: Pointer | null,
    inHand?: Figure,
    line?: Grab["line"],
  ) => void;
  /** Told what is in view, once the view rests. */
  onView?: (window: Box) => void;
}

export type Pen = Pick<Figure, "colour" | "caption">;

/** What the gestures on boxes work with. */
export interface BoxEditing {
  size: Size;
  figures: readonly Figure[];
  selected: Figure | undefined;
  /** Whether a drag inside the selected figure moves it. If not, it draws, and a grip moves it. */
  movable: boolean;
  /** Whether the selected figure has a handle that turns it. */
  turns?: boolean;
  /** The figure that a drag would draw. Null turns drawing and reshaping off. */
  pen: Pen | null;
  onSelect: (id: string | null) => void;
  onDraw: (box: Box) => void;
  onReshape: (form: Form & { id: string }) => void;
  /** Takes a click with Shift held. */
  onPoint?: (pointer: Pointer) => void;
}

/** In screen pixels: how near the pointer must be to take hold of something. */
export const REACH = 6;
const SNAP_DEGREES = 15;
const COMPASS: Handle[] = ["n", "ne", "e", "se", "s", "sw", "w", "nw"];
const CURSORS = ["ns-resize", "nesw-resize", "ew-resize", "nwse-resize"];

/** A figure that is not yet an object. */
export const drawnWith = (pen: Pen, form: Form): Figure => ({
  ...pen,
  ...form,
  id: "",
  verdict: "confirmed",
});

/** The figure under the pointer: one whose mask is there, or else the smallest. */
export function figureAt(figures: readonly Figure[], { at, scale }: Pointer): Figure | undefined {
  const near = figures
    .filter((one) => holds(grown(one.box, 2 / scale), at) && isInside(one, at, 2 / scale))
    .sort((a, b) => areaOf(a.box) - areaOf(b.box));
  return near.find(({ mask }) => !mask || covers(mask.region, at)) ?? near[0];
}

/** The place in a list of the point that the pointer is on, or -1. */
export function nearest(
  points: readonly (Point | null)[],
  { at, scale }: Pointer,
  reach = REACH + 1,
): number {
  let [found, least] = [-1, reach / scale];
  points.forEach((point, place) => {
    if (point && distance(point, at) < least) [found, least] = [place, distance(point, at)];
  });
  return found;
}

export const keypointAt = (figure: Figure | undefined, pointer: Pointer) =>
  nearest(figure?.keypoints?.map(([x, y, visible]) => (visible ? [x, y] : null)) ?? [], pointer);

/** A drag that spans a new box. */
export function spanning(from: Pointer, pen: Pen, size: Size, onDraw: (box: Box) => void): Grab {
  return {
    cursor: "crosshair",
    drag: (to) => drawnWith(pen, { box: spanned(from.at, to.at, size) }),
    drop(to) {
      const box = spanned(from.at, to.at, size);
      const side = Math.min(widthOf(box), heightOf(box));
      if (side >= 1 && side * to.scale >= 3) onDraw(box);
    },
  };
}

/** Selects, draws, moves, resizes and turns boxes, and drags their keypoints. */
export function grabBoxes(from: Pointer, editing: BoxEditing): Grab {
  const { size, selected, pen, onPoint, onReshape } = editing;
  const click = () =>
    from.shift && onPoint
      ? onPoint(from)
      : editing.onSelect(figureAt(editing.figures, from)?.id ?? null);
  if (!pen) return { cursor: "grab", click };
  const drawing = { ...spanning(from, pen, size, editing.onDraw), click };
  if (!selected || from.ctrl) return drawing;
  const reshaping = (cursor: string, drag: (to: Pointer) => Figure): Grab => ({
    cursor,
    drag,
    drop: (to) => onReshape(drag(to)),
    click,
  });

  const [place, { keypoints }] = [keypointAt(selected, from), selected];
  if (keypoints && place >= 0) {
    const [x, y, visibility] = keypoints[place] as Keypoint;
    const having = (point: Keypoint) => ({ ...selected, keypoints: keypoints.with(place, point) });
    return {
      ...reshaping("pointer", (to) => having([...onImage(to.at, size), visibility])),
      click: from.alt ? () => onReshape(having([x, y, visibility === 1 ? 2 : 1])) : () => {},
    };
  }

  const frame = frameOf(selected);
  const [box, at, reach] = [uprightOf(frame), intoFrame(frame, from.at), REACH / from.scale];
  if (editing.turns && distance(at, [0, box[1] - TURN_HANDLE / from.scale]) <= 1.5 * reach) {
    const turning = reshaping("grab", ({ at: [x, y], shift }) => {
      const degrees = (Math.atan2(x - frame[0], frame[1] - y) * 180) / Math.PI;
      const step = shift ? SNAP_DEGREES : 0.1;
      return withAngle(selected, step * Math.round(degrees / step), size);
    });
    return { ...turning, click: undefined };
  }
  const isHeld = editing.movable ? holds(box, at) : distance(at, [0, 0]) <= 1.3 * reach;
  const handle = edgeAt(box, at, reach) ?? (isHeld ? "move" : null);
  if (!handle) return drawing;
  const heading = COMPASS.indexOf(handle) + Math.round(frame[4] / 45);
  return reshaping(handle === "move" ? "move" : (CURSORS.at(heading % 4) as string), (to) =>
    withHandle(selected, handle, [to.at[0] - from.at[0], to.at[1] - from.at[1]], size),
  );
}
