/** An object's form (its box, mask, oriented box and keypoints), and what each edit does to it. */

import type { Box, Handle, Point, Size } from "./geometry";
import {
  around,
  centreOf,
  clamp,
  grown,
  heightOf,
  holds,
  iou,
  reshaped,
  spanned,
  widthOf,
} from "./geometry";
import type { Mask } from "./masks";

/** An oriented box. It is turned clockwise about its centre. */
export type Turned = [cx: number, cy: number, width: number, height: number, degrees: number];
/** As COCO has it: 0 is not labelled, 1 is hidden, and 2 is visible. */
export type Keypoint = [x: number, y: number, visibility: number];

export interface Form {
  /** Upright, around `turned` if there is one. */
  box: Box;
  mask?: Mask | null;
  turned?: Turned | null;
  keypoints?: readonly Keypoint[] | null;
}

// A box that is moved until it overlaps itself less than this has left its object.
const ADJUSTED_IOU = 0.5;

/** A point turned clockwise about the origin. */
export function rotated([x, y]: Point, degrees: number): Point {
  const [sin, cos] = [Math.sin((degrees * Math.PI) / 180), Math.cos((degrees * Math.PI) / 180)];
  return [x * cos - y * sin, x * sin + y * cos];
}

/** A form's oriented box. An upright one has the angle 0. */
export const frameOf = ({ box, turned }: Form): Turned =>
  turned ?? [...centreOf(box), widthOf(box), heightOf(box), 0];

/** An oriented box as it would lie upright, about the origin. */
export const uprightOf = ([, , w, h]: Turned): Box => [-w / 2, -h / 2, w / 2, h / 2];

/** A point of the image, in the axes of `uprightOf`. */
export const intoFrame = ([cx, cy, , , degrees]: Turned, [x, y]: Point): Point =>
  rotated([x - cx, y - cy], -degrees);

export function outOfFrame([cx, cy, , , degrees]: Turned, point: Point): Point {
  const [x, y] = rotated(point, degrees);
  return [cx + x, cy + y];
}

export function cornersOf(frame: Turned): Point[] {
  const [x1, y1, x2, y2] = uprightOf(frame);
  const corners: Point[] = [
    [x1, y1],
    [x2, y1],
    [x2, y2],
    [x1, y2],
  ];
  return corners.map((corner) => outOfFrame(frame, corner));
}

/** Whether a point is in a form's box, or within `reach` of it. */
export function isInside(form: Form, point: Point, reach = 0): boolean {
  const frame = frameOf(form);
  return holds(grown(uprightOf(frame), reach), intoFrame(frame, point));
}

/** The rectangle around four corners, the first two of which are the ends of its top. */
export function frameAround(corners: readonly Point[]): Turned {
  const [a, b, c, d] = corners as [Point, Point, Point, Point];
  const radians = Math.atan2(b[1] - a[1] + c[1] - d[1], b[0] - a[0] + c[0] - d[0]);
  const axes: Turned = [0, 0, 0, 0, Math.round((18_000 * radians) / Math.PI) / 100];
  return reframed(axes, around(corners.map((corner) => intoFrame(axes, corner))));
}

function withFrame<T extends Form>(form: T, frame: Turned, image: Size): T {
  const [x1, y1, x2, y2] = around(cornersOf(frame));
  const box = spanned([x1, y1], [x2, y2], image);
  const turned = frame.map((value) => Math.round(100 * value) / 100) as Turned;
  return Math.min(widthOf(box), heightOf(box)) < 1 ? form : { ...form, box, turned };
}

/** The box `local`, given in a frame's own axes, as a frame with the same angle. */
const reframed = (frame: Turned, local: Box): Turned => [
  ...outOfFrame(frame, centreOf(local)),
  Math.max(Math.abs(widthOf(local)), 1),
  Math.max(Math.abs(heightOf(local)), 1),
  frame[4],
];

/**
 * The form with a handle of its box dragged.
 *
 * A mask and keypoints mark pixels, so they stay put while the box is fitted to the object. They
 * come along only when the box is moved away from it.
 */
export function withHandle<T extends Form>(form: T, handle: Handle, by: Point, image: Size): T {
  const { box, turned } = form;
  if (turned && handle !== "move") {
    const [dx, dy] = rotated(by, -turned[4]);
    const sides = uprightOf(turned).map(
      (side, at) => side + (handle.includes("wnes".charAt(at)) ? (at % 2 ? dy : dx) : 0),
    );
    return withFrame(form, reframed(turned, sides as Box), image);
  }
  const to = reshaped(box, handle, by, image);
  const [dx, dy] = [to[0] - box[0], to[1] - box[1]];
  const moved = turned
    ? withFrame(form, turned.with(0, turned[0] + dx).with(1, turned[1] + dy) as Turned, image)
    : { ...form, box: to };
  if (handle !== "move" || iou(to, box) >= ADJUSTED_IOU) return moved;
  const mask = form.mask?.moved([dx, dy]);
  return {
    ...moved,
    mask: mask?.bounds ? mask : form.mask,
    keypoints: form.keypoints?.map(([x, y, v]): Keypoint => (v ? [x + dx, y + dy, v] : [x, y, v])),
  };
}

/** The form with its box turned to an angle. */
export function withAngle<T extends Form>(form: T, degrees: number, image: Size): T {
  const angle = degrees - 360 * Math.ceil((degrees - 180) / 360);
  return withFrame(form, frameOf(form).with(4, angle) as Turned, image);
}

/** The form with an upright box of the size that its oriented one has. */
export const straightened = <T extends Form>(form: T, image: Size): T => ({
  ...withAngle(form, 0, image),
  turned: null,
});

/** The form with another mask. A side of the box follows it if it touched the last, or must grow. */
export function withMask<T extends Form>(form: T, mask: Mask | null): T {
  const [was, bounds] = [form.mask?.bounds, mask?.bounds];
  if (!bounds || form.turned) return { ...form, mask: bounds ? mask : null };
  const box = form.box.map((side, at) => {
    const [before, after] = [was?.[at], bounds[at] as number];
    const slack = Math.max(2, 0.04 * (at % 2 ? heightOf : widthOf)(form.box));
    if (before === after) return side;
    if (before !== undefined && Math.abs(before - side) <= slack) return after;
    return (at < 2 ? Math.min : Math.max)(side, after);
  }) as Box;
  return { ...form, mask, box: Math.min(widthOf(box), heightOf(box)) >= 1 ? box : bounds };
}

/** The form with its box drawn tight around its mask, at the angle that it has. */
export function fittedToMask<T extends Form>(form: T, image: Size): T {
  const { mask, turned } = form;
  if (!mask?.bounds) return form;
  if (!turned) return { ...form, box: mask.bounds };
  const points = mask.vertices.flatMap(({ points }) => points.map((one) => intoFrame(turned, one)));
  return withFrame(form, reframed(turned, around(points)), image);
}

/** A point, moved onto the image if it lies outside. */
export const onImage = ([x, y]: Point, { width, height }: Size): Point => [
  Math.round(100 * clamp(x, 0, width)) / 100,
  Math.round(100 * clamp(y, 0, height)) / 100,
];
