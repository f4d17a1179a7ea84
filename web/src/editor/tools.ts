/** The tools that draw masks by hand: the brush, the eraser and the polygon. */

import { type Form, onImage, withMask } from "./forms";
import { distance, type Point, type Size } from "./geometry";
import type { CanvasTool, Grab, Pen, Pointer } from "./gestures";
import { drawnWith, nearest, REACH } from "./gestures";
import { Mask } from "./masks";
import type { Action, Mode, Sketch } from "./model";
import { dotsAt, type Figure, lineThrough, paintDots, paintLine, WHITE } from "./paint";
import { NOWHERE, sameRegion, swept, union, without } from "./regions";
import { nearestOn, type Ring } from "./rings";
import { onCanvas } from "./view";

/** What a tool works with. */
export interface Bench {
  size: Size;
  selected: Figure | undefined;
  pen: Pen;
  /** What a new outline or click does while no key is held. */
  mode: Mode;
  dispatch: (action: Action) => void;
  say: (text: string | null) => void;
}

// In screen pixels: how far apart the vertices of a dragged outline are.
const TRACING_STEP = 10;

/** Shift adds to the selected mask, and Alt cuts from it. */
export const modeOf = (keys: Pick<Pointer, "shift" | "alt">, usual: Mode): Mode =>
  keys.alt ? "cut" : keys.shift ? "add" : usual;

/** Paints on the selected object's mask, or starts an object. `width` is in screen pixels. */
export function brushTool(bench: Bench, width: number, erases: boolean): CanvasTool {
  const { size, selected, dispatch } = bench;
  const grab = (from: Pointer): Grab => {
    const isErasing = erases !== from.alt;
    if (isErasing && !selected?.mask)
      return { cursor: "not-allowed", click: () => bench.say("Select a mask to erase from.") };
    const before = selected?.mask?.region ?? NOWHERE;
    let [region, last] = [before, from.at];
    const drag = ({ at, scale }: Pointer): Figure | undefined => {
      // Less than this could slip between the centres of pixels.
      const radius = Math.max(width / 2 / scale, 0.71);
      region = (isErasing ? without : union)(region, swept(last, at, radius, size));
      last = at;
      const mask = Mask.ofRegion(region, size);
      if (selected) return withMask(selected, mask);
      return mask.bounds ? drawnWith(bench.pen, { box: mask.bounds, mask }) : undefined;
    };
    const drop = (to: Pointer) => {
      const figure = drag(to);
      if (!figure || sameRegion(region, before)) return;
      const { box, mask } = figure;
      if (selected) dispatch({ do: "reshape", id: selected.id, box, mask });
      else dispatch({ do: "add", id: crypto.randomUUID(), box, mask });
    };
    return { cursor: "none", isInstant: true, drag, drop };
  };
  return {
    grab,
    paint(context, view, pointer) {
      if (!pointer) return;
      const centre = onCanvas(view, pointer.at);
      context.setLineDash(erases !== pointer.alt ? [4, 3] : []);
      paintLine(context, dotsAt([centre], width / 2), WHITE);
      context.setLineDash([]);
      paintLine(context, dotsAt([centre], 0.5), WHITE);
    },
  };
}

/** Draws an outline point by point, and moves, adds and deletes the selected mask's vertices. */
export function polygonTool(bench: Bench, sketch: Sketch | null): CanvasTool {
  const { size, selected, dispatch } = bench;

  const sketching = (from: Pointer): Grab => {
    const points = [...(sketch?.points ?? []), onImage(from.at, size)];
    const mode = sketch?.mode ?? modeOf(from, bench.mode);
    if (!sketch && mode !== "new" && !(mode === "add" ? selected : selected?.mask))
      return { cursor: "not-allowed", click: () => bench.say("Select a mask first.") };
    const lay = () => {
      const on = sketch ? sketch.on : (selected?.id ?? null);
      dispatch({ do: "sketch", sketch: { points, mode, on } });
    };
    const isEnd = (point: Point | undefined, at = from) => nearest([point ?? null], at) === 0;
    const closes = points.length > 3 && (isEnd(points[0]) || isEnd(points.at(-2)));
    if (closes) return { cursor: "pointer", click: () => dispatch(closing(size)) };
    if (isEnd(points.at(-2))) return { cursor: "crosshair" };
    return {
      cursor: "crosshair",
      click: lay,
      drag({ at, scale }) {
        const isFar = distance(at, points.at(-1) as Point) * scale >= TRACING_STEP;
        if (isFar) points.push(onImage(at, size));
        return undefined;
      },
      drop(to) {
        lay();
        if (points.length > 3 && isEnd(points[0], { ...to, scale: to.scale / 2 }))
          dispatch(closing(size));
      },
      line: points,
    };
  };

  const grab = (from: Pointer): Grab => {
    const rings = selected?.mask?.vertices;
    const hit = rings && !sketch && !from.shift && spotAt(rings, from);
    if (!selected || !rings || !hit) return sketching(from);
    const having = (...points: Point[]): Figure => {
      const own = rings[hit.ring] as Ring;
      const ring = {
        ...own,
        points: own.points.toSpliced(hit.at, hit.isVertex ? 1 : 0, ...points),
      };
      const kept = rings.with(hit.ring, ring).filter((one) => one.points.length > 2);
      return withMask(selected, Mask.ofRings(kept, size));
    };
    const keep = ({ box, mask }: Form) => dispatch({ do: "reshape", id: selected.id, box, mask });
    if (from.alt && !hit.isVertex) return sketching(from);
    if (from.alt) return { cursor: "pointer", click: () => keep(having()) };
    const drag = (to: Pointer) => having(onImage(to.at, size));
    return {
      cursor: hit.isVertex ? "move" : "copy",
      drag,
      drop: (to) => keep(drag(to)),
      click: hit.isVertex ? undefined : () => keep(having(onImage(hit.point, size))),
    };
  };

  return {
    grab,
    paint(context, view, pointer, inHand, line = sketch?.points) {
      if (line) {
        const points = line.map((point) => onCanvas(view, point));
        const path = lineThrough(pointer ? [...points, onCanvas(view, pointer.at)] : points);
        const isNew = (sketch?.mode ?? "new") === "new";
        const { colour } = isNew ? bench.pen : (selected ?? bench.pen);
        context.fillStyle = sketch?.mode === "cut" ? "#00000059" : `${colour}3d`;
        context.fill(path);
        paintLine(context, path, WHITE);
        paintDots(context, points, 3, WHITE, colour);
        return paintDots(context, points.slice(0, 1), 5.5, colour, WHITE);
      }
      const rings = inHand?.mask?.vertices;
      if (!inHand || !rings) return;
      for (const ring of rings) {
        const points = ring.points.map((point) => onCanvas(view, point));
        const around = points.reduce((sum, p, at) => sum + distance(p, points.at(at - 1) ?? p), 0);
        // Crowded vertices would hide the edge that they mark.
        paintDots(context, points, around > 9 * points.length ? 3.5 : 2, WHITE, inHand.colour);
      }
      const hit = pointer && !pointer.shift && spotAt(rings, pointer);
      if (hit)
        paintDots(context, [onCanvas(view, hit.point)], hit.isVertex ? 6 : 4, inHand.colour, WHITE);
    },
  };
}

/** The action that closes the outline which is being drawn. */
export const closing = (size: Size): Action => ({ do: "close", id: crypto.randomUUID(), size });

/** The vertex under the pointer or, on a side, the place where one would be added. */
function spotAt(rings: readonly Ring[], pointer: Pointer) {
  const spots = (isVertex: boolean) =>
    rings.flatMap(({ points }, ring) =>
      points.map((own, at) => {
        const point = isVertex ? own : nearestOn(points.at(at - 1) as Point, own, pointer.at);
        return { ring, at, isVertex, point };
      }),
    );
  for (const isVertex of [true, false]) {
    const all = spots(isVertex);
    const reach = isVertex ? REACH + 1 : REACH - 1;
    const found = nearest(
      all.map(({ point }) => point),
      pointer,
      reach,
    );
    if (found >= 0) return all[found];
  }
  return undefined;
}
