/** The view: how an image is scaled and placed on the canvas. */

import type { Box, Point, Size } from "./geometry";
import { centreOf, clamp, contains, heightOf, holds, widthOf } from "./geometry";

/** An image point `p` is drawn at `p * scale + (x, y)`. */
export interface View {
  scale: number;
  x: number;
  y: number;
}

const MARGIN = 20;
const CLOSEST = 48;
// Panning leaves at least this much of the image on the canvas.
const LEAST_SHOWN = 60;

export const toImage = ({ scale, x, y }: View, point: Point): Point => [
  (point[0] - x) / scale,
  (point[1] - y) / scale,
];

export const onCanvas = ({ scale, x, y }: View, point: Point): Point => [
  point[0] * scale + x,
  point[1] * scale + y,
];

export const toCanvas = ({ scale, x, y }: View, box: Box): Box => [
  box[0] * scale + x,
  box[1] * scale + y,
  box[2] * scale + x,
  box[3] * scale + y,
];

/** The part of the image's plane that the canvas shows. */
export const windowOf = (view: View, canvas: Size): Box => [
  ...toImage(view, [0, 0]),
  ...toImage(view, [canvas.width, canvas.height]),
];

export function fitted(image: Size, canvas: Size): View {
  const across = (canvas.width - 2 * MARGIN) / image.width;
  const scale = Math.max(Math.min(across, (canvas.height - 2 * MARGIN) / image.height), 1e-4);
  return centred([0, 0, image.width, image.height], scale, image, canvas);
}

/** The view scaled by `factor`, with the image point under `around` staying where it is. */
export function zoomed(view: View, factor: number, around: Point, image: Size, canvas: Size): View {
  const fit = fitted(image, canvas).scale;
  const scale = clamp(view.scale * factor, fit / 2, Math.max(CLOSEST, fit));
  const [x, y] = toImage(view, around);
  const moved = { scale, x: around[0] - x * scale, y: around[1] - y * scale };
  return panned(moved, [0, 0], image, canvas);
}

export function panned({ scale, x, y }: View, [dx, dy]: Point, image: Size, canvas: Size): View {
  return {
    scale,
    x: clamp(x + dx, LEAST_SHOWN - image.width * scale, canvas.width - LEAST_SHOWN),
    y: clamp(y + dy, LEAST_SHOWN - image.height * scale, canvas.height - LEAST_SHOWN),
  };
}

/** The view in which a box fills half of the canvas. */
export function zoomedTo(box: Box, image: Size, canvas: Size): View {
  const filling = Math.min(canvas.width / widthOf(box), canvas.height / heightOf(box));
  return centred(
    box,
    Math.max(Math.min(filling / 2, 12), fitted(image, canvas).scale),
    image,
    canvas,
  );
}

/** Whether a box can be judged in a window: it is all there, or is too large and centred there. */
export function isInView(box: Box, window: Box): boolean {
  const isLarger = widthOf(box) > widthOf(window) || heightOf(box) > heightOf(window);
  return contains(window, box) || (isLarger && holds(window, centreOf(box)));
}

/** The same view if it shows the box; else one at the same scale that does. */
export function revealing(view: View, box: Box, image: Size, canvas: Size): View {
  const whole: Box = [0, 0, image.width, image.height];
  const window = windowOf(view, canvas);
  if (isInView(box, window) || contains(window, whole)) return view;
  return centred(box, view.scale, image, canvas);
}

/** At the image's edge the box is off the centre, so that the canvas shows image and not blank. */
function centred(box: Box, scale: number, image: Size, canvas: Size): View {
  const [x, y] = centreOf(box);
  const along = (at: number, side: number, room: number) =>
    side * scale + 2 * MARGIN <= room
      ? (room - side * scale) / 2
      : clamp(room / 2 - at * scale, room - side * scale - MARGIN, MARGIN);
  return {
    scale,
    x: along(x, image.width, canvas.width),
    y: along(y, image.height, canvas.height),
  };
}
