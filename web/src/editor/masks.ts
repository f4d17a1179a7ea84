/** Masks, which travel as the JSON text of a COCO segmentation: polygons, or run lengths. */

import { areaOf, around, type Box, clamp, type Point, type Size, spanned } from "./geometry";
import { boundsOf, isEmpty, NOWHERE, type Region, reduced, regionOf, shifted } from "./regions";
import {
  bevelled,
  crossesItself,
  type Ring,
  regionIn,
  signedArea,
  simplified,
  traced,
} from "./rings";

type RunLengths = { size: [height: number, width: number]; counts: string | number[] };

const MASKS_KEPT = 4000;
// In pixels. Any less would keep the steps of a slanted edge.
const SMOOTH = 0.8;
// The server gets no more of a vertex than this.
const hundredths = (value: number) => Math.round(100 * value) / 100;

/** One mask on an image. It never changes, and works out each of its forms once, when asked. */
export class Mask {
  static #known = new Map<string, Mask>();
  #text?: string;
  #region?: Region;
  /** The polygons that it was given as, which say more than its pixels do. */
  #rings?: readonly Ring[];
  #vertices?: readonly Ring[];
  #paths = new Map<number, string>();

  private constructor(readonly image: Size) {}

  /** The mask that a text stands for. A broken one is empty. */
  static of(text: string, image: Size): Mask {
    const known = Mask.#known.get(text);
    if (known?.image.width === image.width && known.image.height === image.height) return known;
    const mask = new Mask(image);
    try {
      const segmentation = JSON.parse(text) as number[][] | RunLengths;
      if (Array.isArray(segmentation)) mask.#rings = segmentation.flatMap(ringOf);
      else mask.#region = decoded(segmentation);
    } catch {
      mask.#region = NOWHERE;
    }
    mask.#remember(text);
    return mask;
  }

  static ofRegion(region: Region, image: Size): Mask {
    const mask = new Mask(image);
    mask.#region = region;
    return mask;
  }

  static ofRings(rings: readonly Ring[], image: Size): Mask {
    const mask = new Mask(image);
    mask.#rings = rings;
    return mask;
  }

  /** Polygons, or run lengths where it was painted, has a hole or crosses itself. */
  get text(): string {
    if (this.#text !== undefined) return this.#text;
    const isPlain = this.#rings?.every(({ points, hole }) => !hole && !crossesItself(points));
    const polygons = isPlain && this.#rings?.map(({ points }) => points.flat().map(hundredths));
    return this.#remember(JSON.stringify(polygons || encoded(this.region, this.image)));
  }

  get region(): Region {
    this.#region ??= regionIn(this.#rings ?? [], this.image);
    return this.#region;
  }

  /** The box around it; null if it is empty. */
  get bounds(): Box | null {
    if (isEmpty(this.region)) return null;
    if (!this.#rings || this.#rings.some(({ hole }) => hole)) return boundsOf(this.region);
    const [x1, y1, x2, y2] = around(this.#rings.flatMap(({ points }) => points));
    return spanned([x1, y1], [x2, y2], this.image);
  }

  /** Whether it has vertices of its own, which need not be traced. */
  get isPolygon(): boolean {
    return Boolean(this.#rings);
  }

  /** The rings to edit it by: its own, or its outline with few enough vertices to drag. */
  get vertices(): readonly Ring[] {
    this.#vertices ??= this.#rings;
    if (this.#vertices) return this.#vertices;
    const tolerance = clamp(Math.sqrt(areaOf(this.bounds ?? [0, 0, 0, 0])) / 250, SMOOTH, 4);
    this.#vertices = traced(this.region).map((ring) => simplified(ring, tolerance));
    return this.#vertices;
  }

  /** Its outline as an SVG path, in as much detail as shows at `scale`. Fill it by `nonzero`. */
  path(scale: number): string {
    // From this close, single pixels show.
    const step = scale >= 3 ? 0 : 2 ** Math.max(Math.floor(-Math.log2(scale)), 0);
    const own = this.#rings?.every(({ hole }) => !hole) ? this.#rings : undefined;
    if (!this.#paths.has(step)) {
      const rings = own ?? traced(step > 1 ? reduced(this.region, step) : this.region);
      const unit = own ? 1 : Math.max(step, 1);
      const parts = rings.map((ring) => {
        const { points } = step
          ? simplified(own ? ring : bevelled(ring), own ? step / 4 : SMOOTH)
          : ring;
        // Parts that overlap would cancel out if they went opposite ways.
        const wound = own && signedArea(points) < 0 ? points.toReversed() : points;
        return `M${wound.map(([x, y]) => `${x * unit} ${y * unit}`).join(" ")}Z`;
      });
      this.#paths.set(step, parts.join(""));
    }
    return this.#paths.get(step) as string;
  }

  /** The same mask, moved by whole pixels. */
  moved([dx, dy]: Point): Mask {
    const by: Point = [Math.round(dx), Math.round(dy)];
    if (!this.#rings) return Mask.ofRegion(shifted(this.region, by, this.image), this.image);
    const rings = this.#rings.map(({ points, hole }) => ({
      points: points.map(([x, y]): Point => [x + by[0], y + by[1]]),
      hole,
    }));
    return Mask.ofRings(rings, this.image);
  }

  #remember(text: string): string {
    if (Mask.#known.size >= MASKS_KEPT) Mask.#known.delete(Mask.#known.keys().next().value ?? "");
    Mask.#known.set(text, this);
    this.#text = text;
    return text;
  }
}

function ringOf(numbers: number[]): Ring[] {
  const points = Array.from(
    { length: numbers.length >> 1 },
    (_, at) => numbers.slice(2 * at, 2 * at + 2) as Point,
  );
  return points.length < 3 ? [] : [{ points, hole: false }];
}

/** Runs go down each column in turn, and start with background. */
function decoded({ size: [height, width], counts }: RunLengths): Region {
  const columns = new Map<number, number[]>();
  let at = 0;
  (typeof counts === "string" ? unpacked(counts) : counts).forEach((count, run) => {
    const end = Math.min(at + count, width * height);
    while (run % 2 === 1 && at < end) {
      const [x, top] = [Math.floor(at / height), at % height];
      const bottom = Math.min(top + end - at, height);
      const column = columns.get(x) ?? [];
      if (column.at(-1) === top) column.pop();
      else column.push(top);
      column.push(bottom);
      columns.set(x, column);
      at += bottom - top;
    }
    at = end;
  });
  const used = [...columns.keys()];
  return regionOf(used[0] ?? 0, (used.at(-1) ?? 0) + 1, (x) => columns.get(x) ?? []);
}

function encoded({ left, columns }: Region, { width, height }: Size): RunLengths {
  const places: number[] = [];
  columns.forEach((column, at) => {
    for (const y of column) {
      // A run that ends at the foot of one column and starts at the head of the next is one run.
      const place = (left + at) * height + y;
      if (places.at(-1) === place) places.pop();
      else places.push(place);
    }
  });
  if (places.at(-1) !== width * height) places.push(width * height);
  const counts = places.map((place, at) => place - (places[at - 1] ?? 0));
  return { size: [height, width], counts: packed(counts) };
}

/** COCO's packed runs: five bits a character, and from the fourth on, a change from two runs back. */
function unpacked(text: string): number[] {
  const counts: number[] = [];
  let [value, weight] = [0, 1];
  for (const character of text) {
    const code = character.charCodeAt(0) - 48;
    value += (code & 31) * weight;
    weight *= 32;
    if (code & 32) continue;
    if (code & 16) value -= weight;
    counts.push(value + (counts.length > 2 ? (counts.at(-2) ?? 0) : 0));
    [value, weight] = [0, 1];
  }
  return counts;
}

function packed(counts: number[]): string {
  let text = "";
  counts.forEach((count, at) => {
    let rest = count - (at > 2 ? (counts[at - 2] ?? 0) : 0);
    for (let goesOn = true; goesOn; ) {
      const bits = rest & 31;
      rest = Math.floor(rest / 32);
      goesOn = rest !== (bits & 16 ? -1 : 0);
      text += String.fromCharCode(48 + bits + (goesOn ? 32 : 0));
    }
  });
  return text;
}
