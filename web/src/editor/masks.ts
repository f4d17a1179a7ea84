/** The outlines of masks, which arrive as the JSON text of a COCO segmentation. */

import type { Box } from "./geometry";

type Segmentation = number[][] | { size: [number, number]; counts: string | number[] };

/** The line segments around a mask, each as its two ends. A broken mask has none. */
export function outlineOf(mask: string): Box[] {
  try {
    const segmentation = JSON.parse(mask) as Segmentation;
    if (Array.isArray(segmentation)) return segmentation.flatMap(ringEdges);
    const { size, counts } = segmentation;
    return pixelEdges(typeof counts === "string" ? unpacked(counts) : counts, size[0]);
  } catch {
    return [];
  }
}

function ringEdges(ring: number[]): Box[] {
  const closed = [...ring, ...ring.slice(0, 2)];
  return Array.from(
    { length: ring.length >> 1 },
    (_, at) => closed.slice(2 * at, 2 * at + 4) as Box,
  );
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

/** Runs go down each column in turn, and start with background. */
function pixelEdges(counts: number[], height: number): Box[] {
  const edges: Box[] = [];
  // For each upright grid line, the heights at which the mask starts or stops on either side.
  const flips = new Map<number, number[]>();
  let at = 0;
  counts.forEach((count, run) => {
    for (let from = at; run % 2 === 1 && from < at + count; ) {
      const [x, top] = [Math.floor(from / height), from % height];
      const bottom = Math.min(top + at + count - from, height);
      edges.push([x, top, x + 1, top], [x, bottom, x + 1, bottom]);
      for (const line of [x, x + 1]) flips.set(line, [...(flips.get(line) ?? []), top, bottom]);
      from += bottom - top;
    }
    at += count;
  });
  for (const [x, heights] of flips) {
    heights.sort((a, b) => a - b);
    for (let pair = 0; pair < heights.length; pair += 2) {
      const [top = 0, bottom = 0] = heights.slice(pair, pair + 2);
      if (bottom > top) edges.push([x, top, x, bottom]);
    }
  }
  return edges;
}
