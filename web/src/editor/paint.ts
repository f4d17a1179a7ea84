/** Painting figures. Boxes that look alike share one path, which keeps thousands of them smooth. */

import type Konva from "konva";
import { textOn } from "../ui/colours";
import { theme } from "../ui/theme";
import { CAPTION_HEIGHT, placeCaptions, placesFor } from "./captions";
import { cornersOf, type Form, frameOf, outOfFrame } from "./forms";
import type { Box, Point, Size } from "./geometry";
import { grown, HANDLES, heightOf, touches, widthOf } from "./geometry";
import type { Mask } from "./masks";
import type { Verdict } from "./types";
import type { View } from "./view";
import { onCanvas, toCanvas } from "./view";

/** One object as the canvas shows it. */
export interface Figure extends Form {
  id: string;
  colour: string;
  verdict: Verdict;
  /** A region that is not one visible object: a crowd, or a track where it is unseen. */
  shaded?: boolean;
  caption: string;
  /** Whether its caption shows only while it is selected or pointed at. */
  quiet?: boolean;
  /** The names of its keypoints, and which of them are joined. */
  skeleton?: Skeleton;
}

export type Skeleton = { names: readonly string[]; bones: readonly (readonly number[])[] };

/** How the selected figure is shown. One that can't be dragged by its inside has a `grip`. */
type Look = { handles: boolean; grip: boolean; turns?: boolean; showsMasks: boolean };

/** In screen pixels: how far above a box its turning handle is. */
export const TURN_HANDLE = 30;

const DASHES: Record<Verdict, number[]> = {
  open: [6, 4],
  confirmed: [],
  rejected: [2, 4],
  unsure: [2, 3],
};
// These lie on the image, so they are the same in light and dark.
export const HALO = "rgb(0 0 0 / 0.5)";
export const WHITE = "#ffffff";
const FONT = `600 11px ${theme.fontFamily}`;
const PADDING = 4;
// With more boxes than this in view, captions would be noise. Zooming in brings them back.
const MOST_CAPTIONED = 80;

const outlines = new WeakMap<Mask, { text: string; path: Path2D }>();

/** Every figure in view, with as many captions as there is room for. */
export function paintFigures(
  context: Konva.Context,
  figures: readonly Figure[],
  view: View,
  canvas: Size,
  selected: Figure | undefined,
  showsMasks: boolean,
) {
  const shown = figures
    .filter(({ id }) => id !== selected?.id)
    .map((figure) => placed(figure, view))
    .filter(({ box }) => touches(box, [0, 0, canvas.width, canvas.height]));
  const standing = shown.filter(({ verdict }) => verdict !== "rejected");
  for (const { mask, colour } of showsMasks ? standing : []) {
    if (mask) paintMask(context, mask, colour, view, 0.24);
  }
  const isMasked = ({ mask, turned, verdict }: Figure) =>
    showsMasks && Boolean(mask) && !turned && verdict !== "rejected";
  const looks = Map.groupBy(shown, (one) =>
    [one.colour, one.verdict, one.shaded, isSmall(one.box), isMasked(one)].join(),
  );
  for (const [look, ...alike] of looks.values()) {
    if (!look) continue;
    // A mask says more than its box, which gives way to it unless it waits for a verdict.
    context.globalAlpha = isMasked(look) && look.verdict !== "open" ? 0.25 : 1;
    paintBoxes(context, [look, ...alike], look, isMasked(look) || isSmall(look.box));
  }
  context.globalAlpha = 1;
  for (const figure of standing)
    paintKeypoints(context, figure, view, isSmall(figure.box) ? 1.5 : 3);

  context.font = FONT;
  const named =
    shown.length > MOST_CAPTIONED
      ? []
      : shown.filter(({ verdict, quiet }) => verdict !== "rejected" && !quiet);
  const widths = named.map((one) => ({
    box: captioned(one),
    width: captionWidth(context, one.caption),
  }));
  const reserved = selected ? selectedPlace(context, selected, view, canvas) : [];
  placeCaptions(widths, canvas, reserved).forEach((place, at) => {
    if (place && named[at]) paintCaption(context, named[at], place);
  });
}

/** The selected figure, with its handles. */
export function paintSelected(
  context: Konva.Context,
  figure: Figure,
  view: View,
  canvas: Size,
  look: Look,
) {
  const own = placed(figure, view);
  const { box, colour } = own;
  context.setLineDash([]);
  if (figure.mask && (look.showsMasks || !look.handles))
    paintMask(context, figure.mask, colour, view, look.showsMasks ? 0.38 : 0, WHITE);
  if (look.handles) {
    // The rim of a small box stands off it, which leaves the object clear and is easier to find.
    const rim = pathOf([isSmall(box) && !own.turned ? { box: grown(box, 4) } : own]);
    stroke(context, rim, HALO, isSmall(box) ? 5 : 6);
    stroke(context, rim, WHITE, isSmall(box) ? 2.5 : 4);
  } else stroke(context, pathOf([own]), figure.mask ? HALO : WHITE, figure.mask ? 2 : 3.5);
  context.setLineDash(DASHES[figure.verdict]);
  stroke(context, pathOf([own]), colour, isSmall(box) || !look.handles ? 1.5 : 2.5);
  context.setLineDash([]);
  if (figure.shaded && !figure.mask) shade(context, pathOf([own]), colour);
  context.font = FONT;
  const [place] = selectedPlace(context, figure, view, canvas);
  if (place && figure.caption) paintCaption(context, figure, place);
  if (look.handles) paintHandles(context, own, look);
  paintKeypoints(context, figure, view, 4.5);
}

function paintHandles(context: Konva.Context, figure: Figure, { grip, turns }: Look) {
  const frame = frameOf(figure);
  const [, , width, height] = frame;
  // On a small box, every handle would hide the object.
  const side = Math.min(width, height);
  const handles = new Path2D();
  for (const [name, [across, down]] of Object.entries(HANDLES)) {
    const shows = name === "move" ? grip && side > 36 : side >= (name.length === 2 ? 28 : 49);
    if (!shows) continue;
    const [x, y] = outOfFrame(frame, [(across - 0.5) * width, (down - 0.5) * height]);
    handles.roundRect(x - 4, y - 4, 8, 8, name === "move" ? 4 : 2);
  }
  if (turns) {
    const knob = outOfFrame(frame, [0, -height / 2 - TURN_HANDLE]);
    paintLine(context, lineThrough([outOfFrame(frame, [0, -height / 2]), knob]), WHITE);
    handles.addPath(dotsAt([knob], 6));
  }
  context.fillStyle = WHITE;
  context.fill(handles);
  stroke(context, handles, figure.colour, 1.5);
}

/** The figure under the pointer, or the one that is being drawn. */
export function paintHighlight(context: Konva.Context, figure: Figure, view: View, canvas: Size) {
  const own = placed(figure, view);
  if (figure.mask) paintMask(context, figure.mask, figure.colour, view, 0.3, WHITE);
  paintBoxes(context, [own], { ...figure, shaded: !figure.mask }, isSmall(own.box));
  context.font = FONT;
  const [place] = selectedPlace(context, figure, view, canvas);
  if (place && figure.caption) paintCaption(context, figure, place);
}

/** The name of one of a figure's keypoints, beside it. */
export function paintKeypointName(context: Konva.Context, figure: Figure, at: number, view: View) {
  const point = figure.keypoints?.[at];
  if (!point) return;
  const name = figure.skeleton?.names[at] ?? `point ${at + 1}`;
  const caption = point[2] === 1 ? `${name} (hidden)` : name;
  const [x, y] = onCanvas(view, [point[0], point[1]]);
  context.font = FONT;
  const right = x + 10 + captionWidth(context, caption);
  paintCaption(context, { ...figure, caption }, [x + 10, y - 20, right, y]);
}

/** A figure whose box is in the canvas's pixels. Its mask and keypoints stay in the image's. */
function placed(figure: Figure, view: View): Figure {
  const { box, turned: own } = figure;
  const turned: Form["turned"] = own && [
    ...onCanvas(view, [own[0], own[1]]),
    own[2] * view.scale,
    own[3] * view.scale,
    own[4],
  ];
  return { ...figure, box: toCanvas(view, box), turned };
}

/** Whether a box on the canvas is so small that a thick line would hide what is in it. */
const isSmall = (box: Box) => Math.min(widthOf(box), heightOf(box)) < 28;

function paintBoxes(context: Konva.Context, forms: Form[], look: Figure, isThin: boolean) {
  const path = pathOf(forms);
  if (look.shaded) shade(context, path, look.colour);
  context.save();
  context.setLineDash(DASHES[look.verdict].map((length) => (isThin ? length / 2 : length)));
  if (look.verdict === "rejected") {
    context.globalAlpha = 0.55;
    for (const form of forms)
      path.addPath(lineThrough(cornersOf(frameOf(form)).filter((_, at) => at % 2)));
  } else if (!isThin) stroke(context, path, HALO, 3.5);
  stroke(context, path, look.colour, isThin ? 1.5 : 2);
  context.restore();
}

function paintMask(
  context: Konva.Context,
  mask: Mask,
  colour: string,
  view: View,
  opacity: number,
  edge = colour,
) {
  const text = mask.path(view.scale);
  if (outlines.get(mask)?.text !== text) outlines.set(mask, { text, path: new Path2D(text) });
  const path = outlines.get(mask)?.path as Path2D;
  context.save();
  context.translate(view.x, view.y);
  context.scale(view.scale, view.scale);
  context.lineJoin = "bevel";
  context.fillStyle = colour;
  context.globalAlpha = opacity;
  context.fill(path);
  context.globalAlpha = 1;
  if (edge !== colour) stroke(context, path, colour, 3 / view.scale);
  stroke(context, path, edge, 1.4 / view.scale);
  context.restore();
}

/** A visible keypoint is filled, and a hidden one is hollow. */
function paintKeypoints(context: Konva.Context, figure: Figure, view: View, radius: number) {
  const { keypoints, colour } = figure;
  if (!keypoints) return;
  const points = keypoints.map(([x, y, visibility]) =>
    visibility ? onCanvas(view, [x, y]) : null,
  );
  const bones = new Path2D();
  for (const [from = 0, to = 0] of figure.skeleton?.bones ?? []) {
    const [a, b] = [points[from], points[to]];
    if (a && b) bones.addPath(lineThrough([a, b]));
  }
  paintLine(context, bones, colour);
  for (const isHidden of [true, false]) {
    const own = points.filter((_, at) => (keypoints[at]?.[2] === 1) === isHidden);
    const labelled = own.filter((point) => point !== null);
    paintDots(context, labelled, radius, isHidden ? HALO : colour, WHITE);
  }
}

/** A thin line that shows on any image. */
export function paintLine(context: Konva.Context, path: Path2D, colour: string) {
  stroke(context, path, HALO, 3);
  stroke(context, path, colour, 1.5);
}

export function lineThrough(points: readonly Point[]): Path2D {
  const path = new Path2D();
  for (const [x, y] of points) path.lineTo(x, y);
  return path;
}

export function dotsAt(points: readonly Point[], radius: number): Path2D {
  const path = new Path2D();
  for (const [x, y] of points) {
    path.moveTo(x + radius, y);
    path.arc(x, y, radius, 0, 2 * Math.PI);
  }
  return path;
}

/** Round handles at some points of the canvas. */
export function paintDots(
  context: Konva.Context,
  points: readonly Point[],
  radius: number,
  fill: string,
  edge: string,
) {
  const dots = dotsAt(points, radius);
  context.fillStyle = fill;
  context.fill(dots);
  stroke(context, dots, edge, Math.min(radius / 2.5, 1.5));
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
  const [x1, y1, x2, y2] = captioned(placed(figure, view));
  const width = captionWidth(context, figure.caption);
  return placesFor([x1 - 1, y1 - 6, x2, y2 + 6], width, canvas).slice(0, 1);
}

/** The box that a caption is placed by. That of a turned box starts at its highest corner. */
function captioned({ box, turned }: Form): Box {
  const [top] = turned ? cornersOf(turned).sort((a, b) => a[1] - b[1] || a[0] - b[0]) : [];
  return top ? [...top, top[0] + widthOf(box), box[3]] : box;
}

const captionWidth = (context: Konva.Context, caption: string) =>
  caption ? Math.ceil(context.measureText(caption).width) + 2 * PADDING : 0;

/** The outlines of some boxes. */
export function pathOf(forms: Form[]): Path2D {
  const path = new Path2D();
  for (const { box, turned } of forms) {
    if (!turned) path.rect(box[0], box[1], widthOf(box), heightOf(box));
    else {
      path.addPath(lineThrough(cornersOf(turned)));
      path.closePath();
    }
  }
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
