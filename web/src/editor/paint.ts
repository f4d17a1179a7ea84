/** Painting boxes. Those that look alike share one path, which keeps thousands of them smooth. */

import type Konva from "konva";
import { textOn } from "../ui/colours";
import { theme } from "../ui/theme";
import { CAPTION_HEIGHT, placeCaptions, placesFor } from "./captions";
import type { Box, Size } from "./geometry";
import { grown, HANDLES, heightOf, touches, widthOf } from "./geometry";
import { outlineOf } from "./masks";
import type { Verdict } from "./types";
import type { View } from "./view";
import { toCanvas } from "./view";

/** One object as the canvas shows it. */
export interface Figure {
  id: string;
  box: Box;
  colour: string;
  verdict: Verdict;
  /** A region that is not one visible object: a crowd, or a track where it is unseen. */
  shaded?: boolean;
  caption: string;
  /** Whether its caption shows only while it is selected or pointed at. */
  quiet?: boolean;
  mask?: string | null;
}

const DASHES: Record<Verdict, number[]> = {
  open: [6, 4],
  confirmed: [],
  rejected: [2, 4],
  unsure: [2, 3],
};
// These lie on the image, so they are the same in light and dark.
const HALO = "rgb(0 0 0 / 0.5)";
const WHITE = "#ffffff";
const FONT = `600 11px ${theme.fontFamily}`;
const PADDING = 4;
// With more boxes than this in view, captions would be noise. Zooming in brings them back.
const MOST_CAPTIONED = 80;
const OUTLINES_KEPT = 4000;

const outlines = new Map<string, Path2D>();

/** Every figure in view, with as many captions as there is room for. */
export function paintFigures(
  context: Konva.Context,
  figures: readonly Figure[],
  view: View,
  canvas: Size,
  selected: Figure | undefined,
) {
  const shown = figures
    .filter(({ id }) => id !== selected?.id)
    .map((figure) => ({ ...figure, box: toCanvas(view, figure.box) }))
    .filter(({ box }) => touches(box, [0, 0, canvas.width, canvas.height]));
  for (const { mask, colour, box, verdict } of shown) {
    if (mask && verdict !== "rejected" && !isSmall(box)) paintMask(context, mask, colour, view);
  }
  const looks = Map.groupBy(shown, ({ colour, verdict, shaded, box }) =>
    [colour, verdict, shaded, isSmall(box)].join(),
  );
  for (const alike of looks.values()) {
    const boxes = alike.map(({ box }) => box);
    if (alike[0]) paintBoxes(context, boxes, alike[0]);
  }

  context.font = FONT;
  const named =
    shown.length > MOST_CAPTIONED
      ? []
      : shown.filter(({ verdict, quiet }) => verdict !== "rejected" && !quiet);
  const widths = named.map(({ box, caption }) => ({ box, width: captionWidth(context, caption) }));
  const reserved = selected ? selectedPlace(context, selected, view, canvas) : [];
  placeCaptions(widths, canvas, reserved).forEach((place, at) => {
    if (place && named[at]) paintCaption(context, named[at], place);
  });
}

/** The selected figure, with its handles. One that can't be dragged by its inside has a grip. */
export function paintSelected(
  context: Konva.Context,
  figure: Figure,
  view: View,
  canvas: Size,
  hasGrip: boolean,
) {
  const box = toCanvas(view, figure.box);
  if (figure.mask) paintMask(context, figure.mask, figure.colour, view);
  context.setLineDash([]);
  // The rim of a small box stands off it, which leaves the object clear and is easier to find.
  const rim = pathOf([isSmall(box) ? grown(box, 4) : box]);
  stroke(context, rim, HALO, isSmall(box) ? 5 : 6);
  stroke(context, rim, WHITE, isSmall(box) ? 2.5 : 4);
  context.setLineDash(DASHES[figure.verdict]);
  stroke(context, pathOf([box]), figure.colour, isSmall(box) ? 1.5 : 2.5);
  context.setLineDash([]);
  if (figure.shaded) shade(context, pathOf([box]), figure.colour);
  context.font = FONT;
  const [place] = selectedPlace(context, figure, view, canvas);
  if (place && figure.caption) paintCaption(context, figure, place);

  // On a small box, every handle would hide the object.
  const side = Math.min(widthOf(box), heightOf(box));
  const handles = new Path2D();
  for (const [name, [across, down]] of Object.entries(HANDLES)) {
    const shows =
      name === "move" ? hasGrip && side > 36 : name.length === 2 ? !isSmall(box) : side > 48;
    if (!shows) continue;
    const [x, y] = [box[0] + across * widthOf(box), box[1] + down * heightOf(box)];
    handles.roundRect(x - 4, y - 4, 8, 8, name === "move" ? 4 : 2);
  }
  context.fillStyle = WHITE;
  context.fill(handles);
  stroke(context, handles, figure.colour, 1.5);
}

/** The figure under the pointer, or the one that is being drawn. */
export function paintHighlight(context: Konva.Context, figure: Figure, view: View, canvas: Size) {
  paintBoxes(context, [toCanvas(view, figure.box)], { ...figure, shaded: true });
  context.font = FONT;
  const [place] = selectedPlace(context, figure, view, canvas);
  if (place && figure.caption) paintCaption(context, figure, place);
}

/** Whether a box on the canvas is so small that a thick line would hide what is in it. */
const isSmall = (box: Box) => Math.min(widthOf(box), heightOf(box)) < 28;

function paintBoxes(context: Konva.Context, boxes: Box[], look: Figure) {
  const path = pathOf(boxes);
  const isThin = boxes.every(isSmall);
  if (look.shaded) shade(context, path, look.colour);
  context.save();
  context.setLineDash(DASHES[look.verdict].map((length) => (isThin ? length / 2 : length)));
  if (look.verdict === "rejected") {
    context.globalAlpha = 0.55;
    for (const [x1, y1, x2, y2] of boxes) {
      path.moveTo(x1, y2);
      path.lineTo(x2, y1);
    }
  } else if (!isThin) stroke(context, path, HALO, 3.5);
  stroke(context, path, look.colour, isThin ? 1.5 : 2);
  context.restore();
}

function paintMask(context: Konva.Context, mask: string, colour: string, view: View) {
  let path = outlines.get(mask);
  if (!path) {
    path = new Path2D();
    for (const [x1, y1, x2, y2] of outlineOf(mask)) {
      path.moveTo(x1, y1);
      path.lineTo(x2, y2);
    }
    if (outlines.size >= OUTLINES_KEPT) outlines.clear();
    outlines.set(mask, path);
  }
  context.save();
  context.translate(view.x, view.y);
  context.scale(view.scale, view.scale);
  context.globalAlpha = 0.85;
  stroke(context, path, colour, 1.25 / view.scale);
  context.restore();
}

function paintCaption(context: Konva.Context, { caption, colour }: Figure, place: Box) {
  const chip = new Path2D();
  chip.roundRect(place[0], place[1], widthOf(place), CAPTION_HEIGHT, 3);
  context.fillStyle = colour;
  context.fill(chip);
  context.fillStyle = textOn(colour);
  context.textBaseline = "middle";
  context.fillText(caption, place[0] + PADDING, place[1] + CAPTION_HEIGHT / 2 + 0.5);
}

function selectedPlace(context: Konva.Context, figure: Figure, view: View, canvas: Size): Box[] {
  // It stands clear of the handles.
  const [x1, y1, x2, y2] = toCanvas(view, figure.box);
  const width = captionWidth(context, figure.caption);
  return placesFor([x1 - 1, y1 - 6, x2, y2 + 6], width, canvas).slice(0, 1);
}

const captionWidth = (context: Konva.Context, caption: string) =>
  caption ? Math.ceil(context.measureText(caption).width) + 2 * PADDING : 0;

function pathOf(boxes: Box[]): Path2D {
  const path = new Path2D();
  for (const box of boxes) path.rect(box[0], box[1], widthOf(box), heightOf(box));
  return path;
}

function stroke(context: Konva.Context, path: Path2D, colour: string, width: number) {
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.stroke(path);
}

function shade(context: Konva.Context, path: Path2D, colour: string) {
  context.fillStyle = `${colour}2e`;
  context.fill(path);
}
