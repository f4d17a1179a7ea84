/** Boxes and points in image pixels, and the handles by which a box is reshaped. */

export type Point = [x: number, y: number];
export type Box = [x1: number, y1: number, x2: number, y2: number];
export interface Size {
  width: number;
  height: number;
}

/** Where each handle lies on its box, as shares of the width and height. */
export const HANDLES = {
  nw: [0, 0],
  n: [0.5, 0],
  ne: [1, 0],
  e: [1, 0.5],
  se: [1, 1],
  s: [0.5, 1],
  sw: [0, 1],
  w: [0, 0.5],
  move: [0.5, 0.5],
} as const;
export type Handle = keyof typeof HANDLES;

export const clamp = (value: number, least: number, most: number) =>
  Math.min(Math.max(value, least), most);
export const widthOf = (box: Box) => box[2] - box[0];
export const heightOf = (box: Box) => box[3] - box[1];
export const areaOf = (box: Box) => widthOf(box) * heightOf(box);
export const centreOf = ([x1, y1, x2, y2]: Box): Point => [(x1 + x2) / 2, (y1 + y2) / 2];
export const distance = (a: Point, b: Point) => Math.hypot(a[0] - b[0], a[1] - b[1]);
export const sameBox = (a: Box, b: Box) => a.every((value, at) => value === b[at]);
export const holds = ([x1, y1, x2, y2]: Box, [x, y]: Point) =>
  x >= x1 && x <= x2 && y >= y1 && y <= y2;
export const contains = (outer: Box, inner: Box) =>
  holds(outer, [inner[0], inner[1]]) && holds(outer, [inner[2], inner[3]]);
export const touches = (a: Box, b: Box) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
export const grown = ([x1, y1, x2, y2]: Box, by: number): Box => [
  x1 - by,
  y1 - by,
  x2 + by,
  y2 + by,
];

/** The intersection of two boxes over their union. */
export function iou(a: Box, b: Box): number {
  if (!touches(a, b)) return 0;
  const across = Math.min(a[2], b[2]) - Math.max(a[0], b[0]);
  const shared = across * (Math.min(a[3], b[3]) - Math.max(a[1], b[1]));
  return shared / (areaOf(a) + areaOf(b) - shared);
}

/** The box with a handle dragged by `[dx, dy]`. It stays on the image, and a pixel or more wide. */
export function reshaped(box: Box, handle: Handle, [dx, dy]: Point, image: Size): Box {
  const along = (low: number, high: number, by: number, most: number, sides: string): Point => {
    if (handle === "move") {
      // A tracked box may overhang the image, and must not jump when it is picked up.
      const shift = clamp(by, Math.min(-low, 0), Math.max(most - high, 0));
      return [low + shift, high + shift];
    }
    const side = (value: number, name: string) =>
      handle.includes(name) ? clamp(value + by, 0, most) : value;
    const ends = [side(low, sides.charAt(0)), side(high, sides.charAt(1))];
    const start = Math.min(...ends, most - 1);
    return [start, Math.max(...ends, start + 1)];
  };
  const [x1, x2] = along(box[0], box[2], dx, image.width, "we");
  const [y1, y2] = along(box[1], box[3], dy, image.height, "ns");
  return rounded([x1, y1, x2, y2]);
}

/** The part of the image between two corners. */
export function spanned(a: Point, b: Point, { width, height }: Size): Box {
  const xs = [clamp(a[0], 0, width), clamp(b[0], 0, width)];
  const ys = [clamp(a[1], 0, height), clamp(b[1], 0, height)];
  return rounded([Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)]);
}

/** The box around some points. */
export function around(points: readonly Point[]): Box {
  const box: Box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of points) {
    [box[0], box[1]] = [Math.min(box[0], x), Math.min(box[1], y)];
    [box[2], box[3]] = [Math.max(box[2], x), Math.max(box[3], y)];
  }
  return box;
}

/** The corner or edge of a box that lies within `reach` of a point. */
export function edgeAt(box: Box, point: Point, reach: number): Handle | null {
  if (!holds(grown(box, reach), point)) return null;
  // The edges of a small box leave its middle free, so that it can still be moved.
  const side = (at: number, low: number, high: number, names: string) => {
    const inward = Math.min(reach, (high - low) / 4);
    return at <= low + inward ? names.charAt(0) : at >= high - inward ? names.charAt(1) : "";
  };
  const name = side(point[1], box[1], box[3], "ns") + side(point[0], box[0], box[2], "we");
  return name ? (name as Handle) : null;
}

const rounded = (box: Box) => box.map((value) => Math.round(100 * value) / 100) as Box;
