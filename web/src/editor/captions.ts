/** Where the captions of boxes go, so that none hides another or a small neighbour. */

import type { Box, Size } from "./geometry";
import { clamp, contains, heightOf, touches, widthOf } from "./geometry";

export const CAPTION_HEIGHT = 16;

/** A caption's place just above its box, or below or inside it at the canvas's edge. */
export function placesFor(box: Box, width: number, canvas: Size): Box[] {
  const x = clamp(box[0] - 1, 0, Math.max(Math.min(canvas.width, box[2] + width) - width, 0));
  const tops = [box[1] - CAPTION_HEIGHT - 1, box[3] + 1];
  if (heightOf(box) > 3 * CAPTION_HEIGHT) tops.splice(1, 0, Math.max(box[1], 0));
  return tops
    .map((y): Box => [x, y, x + width, y + CAPTION_HEIGHT])
    .filter((place) => contains([0, 0, Infinity, canvas.height], place));
}

/** For boxes on the canvas, each with its caption's width: where that goes, or null to omit it. */
export function placeCaptions(
  boxes: readonly { box: Box; width: number }[],
  canvas: Size,
  reserved: readonly Box[] = [],
): (Box | null)[] {
  const small = boxes.map(({ box }) => box).filter((box) => heightOf(box) < 5 * CAPTION_HEIGHT);
  const taken = [...reserved];
  return boxes.map(({ box, width }) => {
    // A caption much wider than its box would seem to belong to the neighbours.
    if (!width || width > widthOf(box) + 24) return null;
    const place = placesFor(box, width, canvas).find(
      (one) =>
        !taken.some((other) => touches(one, other)) &&
        !small.some((other) => other !== box && touches(one, other)),
    );
    if (place) taken.push(place);
    return place ?? null;
  });
}
