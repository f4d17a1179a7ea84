/** Sets of pixels, held as runs down each column, so that memory follows the outline. */

import type { Box, Point, Size } from "./geometry";

/** From `left` on, each column's heights at which the region starts and stops, in turn. */
export interface Region {
  left: number;
  columns: readonly (readonly number[])[];
}

export const NOWHERE: Region = { left: 0, columns: [] };
const NONE: readonly number[] = [];

export const columnAt = ({ left, columns }: Region, x: number) => columns[x - left] ?? NONE;

/** The region of the columns from `left` up to `right`, without the empty ones at its ends. */
export function regionOf(
  left: number,
  right: number,
  column: (x: number) => readonly number[],
): Region {
  const columns = Array.from({ length: Math.max(right - left, 0) }, (_, at) => column(left + at));
  const first = columns.findIndex(({ length }) => length);
  if (first < 0) return NOWHERE;
  const last = columns.findLastIndex(({ length }) => length);
  return { left: left + first, columns: columns.slice(first, last + 1) };
}

type Rule = (inFirst: boolean, inSecond: boolean) => boolean;

/** Two columns as one, which holds a pixel where `rule` says so. */
export function merged(a: readonly number[], b: readonly number[], rule: Rule): number[] {
  const flips: number[] = [];
  for (let [i, j] = [0, 0]; i < a.length || j < b.length; ) {
    const y = Math.min(a[i] ?? Infinity, b[j] ?? Infinity);
    while (a[i] === y) i++;
    while (b[j] === y) j++;
    if (rule(i % 2 === 1, j % 2 === 1) !== (flips.length % 2 === 1)) flips.push(y);
  }
  return flips;
}

export const EITHER: Rule = (a, b) => a || b;
export const ONLY_FIRST: Rule = (a, b) => a && !b;

function combined(a: Region, b: Region, rule: Rule): Region {
  const parts = [a, b].filter(({ columns }) => columns.length);
  return regionOf(
    Math.min(...parts.map(({ left }) => left)),
    Math.max(...parts.map(({ left, columns }) => left + columns.length)),
    (x) => {
      const [own, other] = [columnAt(a, x), columnAt(b, x)];
      return other.length || !rule(true, false) ? merged(own, other, rule) : own;
    },
  );
}

export const union = (a: Region, b: Region) => combined(a, b, EITHER);
export const without = (a: Region, b: Region) => combined(a, b, ONLY_FIRST);
export const isEmpty = ({ columns }: Region) => !columns.length;
export const sameRegion = (a: Region, b: Region) => isEmpty(combined(a, b, (p, q) => p !== q));

export const covers = (region: Region, [x, y]: Point) =>
  columnAt(region, Math.floor(x)).filter((flip) => flip <= y).length % 2 === 1;

/** The box around a region that is not empty. */
export function boundsOf({ left, columns }: Region): Box {
  let [top, bottom] = [Infinity, -Infinity];
  for (const column of columns) {
    top = Math.min(top, column[0] ?? top);
    bottom = Math.max(bottom, column.at(-1) ?? bottom);
  }
  return [left, top, left + columns.length, bottom];
}

/** The pixels of an image whose centres lie between the heights that `crossings` gives at an x. */
function sampled(from: number, to: number, image: Size, crossings: (x: number) => number[]) {
  const row = (y: number) => Math.min(Math.max(Math.round(y), 0), image.height);
  return regionOf(Math.max(Math.floor(from), 0), Math.min(Math.ceil(to), image.width), (x) =>
    merged(crossings(x + 0.5).map(row), NONE, EITHER),
  );
}

/** The pixels inside a polygon. */
export function filled(points: readonly Point[], image: Size): Region {
  const crossings = new Map<number, number[]>();
  let [from, to] = [Infinity, -Infinity];
  points.forEach(([x1, y1], at) => {
    const [x2, y2] = points[(at + 1) % points.length] as Point;
    [from, to] = [Math.min(from, x1), Math.max(to, x1)];
    const end = Math.min(Math.max(x1, x2), image.width);
    for (let x = Math.max(Math.ceil(Math.min(x1, x2) - 0.5), 0) + 0.5; x < end; x++) {
      if (!crossings.has(x)) crossings.set(x, []);
      crossings.get(x)?.push(y1 + ((x - x1) * (y2 - y1)) / (x2 - x1));
    }
  });
  return sampled(from, to, image, (x) => crossings.get(x)?.sort((a, b) => a - b) ?? []);
}

/** The pixels that a round brush covers on its way from `a` to `b`. */
export function swept(a: Point, b: Point, radius: number, image: Size): Region {
  const disc = ([cx, cy]: Point) =>
    sampled(cx - radius, cx + radius, image, (x) => {
      const half = Math.sqrt(Math.max(radius ** 2 - (x - cx) ** 2, 0));
      return [cy - half, cy + half];
    });
  const share = radius / (Math.hypot(b[0] - a[0], b[1] - a[1]) || 1);
  const [dx, dy] = [(a[1] - b[1]) * share, (b[0] - a[0]) * share];
  const band: Point[] = [
    [a[0] + dx, a[1] + dy],
    [b[0] + dx, b[1] + dy],
    [b[0] - dx, b[1] - dy],
    [a[0] - dx, a[1] - dy],
  ];
  return union(union(disc(a), disc(b)), filled(band, image));
}

/** A region moved by whole pixels. What leaves the image is cut off. */
export function shifted(region: Region, [dx, dy]: Point, image: Size): Region {
  const from = region.left + dx;
  return sampled(from, from + region.columns.length, image, (x) =>
    columnAt(region, Math.floor(x) - dx).map((y) => y + dy),
  );
}

/** A region at a `step`-th of its size. */
export function reduced(region: Region, step: number): Region {
  const right = Math.ceil((region.left + region.columns.length) / step);
  return regionOf(Math.floor(region.left / step), right, (x) => {
    const flips = columnAt(region, Math.floor((x + 0.5) * step)).map((y) => Math.round(y / step));
    return merged(flips, NONE, EITHER);
  });
}

/** The connected piece of a region that holds a point. */
export function pieceAt(region: Region, [px, py]: Point): Region {
  const found = new Map<number, number[]>();
  const waiting: [x: number, top: number, bottom: number][] = [[Math.floor(px), py, py + 1e-6]];
  for (let next = waiting.pop(); next; next = waiting.pop()) {
    const [x, top, bottom] = next;
    const column = columnAt(region, x);
    for (let at = 0; at < column.length; at += 2) {
      const [from = 0, to = 0] = [column[at], column[at + 1]];
      if (from >= bottom || to <= top || found.get(x)?.includes(from)) continue;
      found.set(x, merged(found.get(x) ?? NONE, [from, to], EITHER));
      waiting.push([x - 1, from, to], [x + 1, from, to]);
    }
  }
  return regionOf(region.left, region.left + region.columns.length, (x) => found.get(x) ?? NONE);
}
