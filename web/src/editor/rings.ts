/** Closed outlines: traced around a region, thinned out, and filled again. */

import { clamp, distance, type Point, type Size } from "./geometry";
import {
  columnAt,
  filled,
  merged,
  NOWHERE,
  ONLY_FIRST,
  type Region,
  union,
  without,
} from "./regions";

/** The outline of one part of a mask, or of a hole in it. */
export interface Ring {
  points: readonly Point[];
  hole: boolean;
}

/** The area inside some points: positive if they go clockwise on the screen. */
export function signedArea(points: readonly Point[]): number {
  return points.reduce((sum, [x1, y1], at) => {
    const [x2, y2] = points[(at + 1) % points.length] as Point;
    return sum + (x1 * y2 - x2 * y1) / 2;
  }, 0);
}

/** The rings along a region's pixel edges, the largest first. */
export function traced(region: Region): Ring[] {
  // Each edge leads from a corner to the next, clockwise around the region.
  const edges = new Map<number, Point[]>();
  const keyOf = ([x, y]: Point) => y * (region.columns.length + 1) + x - region.left;
  const link = (from: Point, to: Point) =>
    edges.get(keyOf(from))?.push(to) ?? edges.set(keyOf(from), [to]);
  const eachRun = (flips: readonly number[], run: (top: number, bottom: number) => void) => {
    for (let at = 0; at < flips.length; at += 2) run(flips[at] ?? 0, flips[at + 1] ?? 0);
  };
  for (let x = region.left; x <= region.left + region.columns.length; x++) {
    const [before, own] = [columnAt(region, x - 1), columnAt(region, x)];
    eachRun(merged(own, before, ONLY_FIRST), (top, bottom) => link([x, bottom], [x, top]));
    eachRun(merged(before, own, ONLY_FIRST), (top, bottom) => link([x, top], [x, bottom]));
    eachRun(own, (top, bottom) => {
      link([x, top], [x + 1, top]);
      link([x + 1, bottom], [x, bottom]);
    });
  }
  const rings: (Ring & { area: number })[] = [];
  for (const [start, leaving] of edges) {
    while (leaving.length) {
      const path = [leaving.pop() as Point];
      for (let at = path[0] as Point; keyOf(at) !== start; path.push(at)) {
        const ways = edges.get(keyOf(at)) as Point[];
        // Where two pixels touch at a corner, turning right keeps them apart.
        const from = path.at(-2) ?? at;
        const way = ways.length > 1 && turn(from, at, ways[0] as Point) > 0 ? 0 : -1;
        at = ways.splice(way, 1)[0] as Point;
      }
      const points = path.filter((point, at) =>
        turn(path.at(at - 1) as Point, point, path[(at + 1) % path.length] as Point),
      );
      const area = signedArea(points);
      rings.push({ points, hole: area < 0, area: Math.abs(area) });
    }
  }
  return rings.sort((a, b) => b.area - a.area).map(({ points, hole }) => ({ points, hole }));
}

/** A traced ring with its corners cut by half a pixel, which turns steps into slopes. */
export function bevelled({ points, hole }: Ring): Ring {
  const towards = ([x, y]: Point, [toX, toY]: Point): Point => [
    x + Math.sign(toX - x) / 2,
    y + Math.sign(toY - y) / 2,
  ];
  const cut = points.flatMap((point, at) => [
    towards(point, points.at(at - 1) as Point),
    towards(point, points[(at + 1) % points.length] as Point),
  ]);
  return { points: cut, hole };
}

const turn = (a: Point, b: Point, c: Point) =>
  (b[0] - a[0]) * (c[1] - b[1]) - (b[1] - a[1]) * (c[0] - b[0]);

/** The point of the line from `a` to `b` that is nearest to `point`. */
export function nearestOn(a: Point, b: Point, point: Point): Point {
  const [dx, dy] = [b[0] - a[0], b[1] - a[1]];
  const along = ((point[0] - a[0]) * dx + (point[1] - a[1]) * dy) / (dx * dx + dy * dy || 1);
  return [a[0] + clamp(along, 0, 1) * dx, a[1] + clamp(along, 0, 1) * dy];
}

/** A ring with the fewest points that stay within `tolerance` of it (Douglas and Peucker). */
export function simplified(ring: Ring, tolerance: number): Ring {
  const { points } = ring;
  const pointAt = (at: number) => points[at % points.length] as Point;
  const kept = new Set([0]);
  const spans: [number, number][] = [[0, points.length]];
  for (let span = spans.pop(); span; span = spans.pop()) {
    const [from, to] = span;
    let [furthest, most] = [-1, tolerance];
    for (let at = from + 1; at < to; at++) {
      const away = distance(pointAt(at), nearestOn(pointAt(from), pointAt(to), pointAt(at)));
      if (away > most) [furthest, most] = [at, away];
    }
    if (furthest < 0) continue;
    kept.add(furthest);
    spans.push([from, furthest], [furthest, to]);
  }
  return kept.size < 3 ? ring : { ...ring, points: points.filter((_, at) => kept.has(at)) };
}

/** The pixels of some rings. Each adds to those before it, or cuts a hole in them. */
export const regionIn = (rings: readonly Ring[], image: Size): Region =>
  rings.reduce(
    (region, { points, hole }) => (hole ? without : union)(region, filled(points, image)),
    NOWHERE,
  );

/** Whether two sides of a polygon cross. */
export function crossesItself(points: readonly Point[]): boolean {
  const side = (at: number) => [points[at], points[(at + 1) % points.length]] as [Point, Point];
  return points.some((_, first) => {
    const [a, b] = side(first);
    for (let second = first + 2; second < points.length; second++) {
      const [c, d] = side(second);
      if (turn(a, b, c) * turn(a, b, d) < 0 && turn(c, d, a) * turn(c, d, b) < 0) return true;
    }
    return false;
  });
}
