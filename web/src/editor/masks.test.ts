import { expect, test } from "vitest";
import { type Form, fittedToMask, withAngle, withHandle, withMask } from "./forms";
import type { Box, Point } from "./geometry";
import { Mask } from "./masks";
import {
  covers,
  EITHER,
  filled,
  merged,
  pieceAt,
  regionOf,
  swept,
  union,
  without,
} from "./regions";
import { regionIn, traced } from "./rings";
import { extrasOf, formOf, reformed } from "./shapes";

const image = { width: 200, height: 100 };
const cornersOf = ([x1, y1, x2, y2]: Box): Point[] => [
  [x1, y1],
  [x2, y1],
  [x2, y2],
  [x1, y2],
];
const block = (...box: Box) => filled(cornersOf(box), image);
const maskOf = (...box: Box) => Mask.ofRegion(block(...box), image);

test("run lengths are read and written as COCO packs them", () => {
  const size = { width: 4, height: 50 };
  const { region } = Mask.of('{"size":[50,4],"counts":[55,40,10,3,92]}', size);
  expect(region).toEqual({
    left: 1,
    columns: [
      [5, 45],
      [5, 8],
    ],
  });
  expect(Mask.ofRegion(region, size).text).toBe('{"size":[50,4],"counts":"g1X1:kNb2"}');
  expect(Mask.of("[[", size).bounds).toBeNull();
});

test("any pixels come back from their text, and from their outline", () => {
  let seed = 1;
  const chance = () => {
    seed = (seed * 16807) % 2147483647;
    return seed / 2147483647;
  };
  const size = { width: 12, height: 9 };
  for (let round = 0; round < 200; round++) {
    const share = chance();
    const flips = () => Array.from({ length: 9 }, (_, y) => (chance() < share ? [y, y + 1] : []));
    const region = regionOf(0, 12, () => merged(flips().flat(), [], EITHER));
    // The space makes it a text that no mask is known by.
    expect(Mask.of(` ${Mask.ofRegion(region, size).text}`, size).region).toEqual(region);
    expect(regionIn(traced(region), size)).toEqual(region);
  }
});

test("a hole and a second part have rings of their own, and only a hole needs run lengths", () => {
  const region = union(without(block(0, 0, 50, 50), block(10, 10, 30, 30)), block(60, 0, 70, 10));
  const { vertices } = Mask.ofRegion(region, image);
  expect(vertices.map(({ points, hole }) => [points.length, hole])).toEqual([
    [4, false],
    [4, true],
    [4, false],
  ]);
  expect(Mask.ofRings(vertices, image).text).toContain("counts");
  expect(JSON.parse(Mask.ofRings(vertices.toSpliced(1, 1), image).text)).toHaveLength(2);
  expect(pieceAt(region, [65, 5])).toEqual(block(60, 0, 70, 10));
});

test("a stroke has no gaps, stays on the image, and costs its outline", () => {
  const huge = { width: 50_000, height: 50_000 };
  const stroke = swept([-20, 10], [300, 40_000], 5, huge);
  expect([covers(stroke, [140, 20_005]), covers(stroke, [150, 20_005])]).toEqual([true, false]);
  expect([stroke.left, stroke.columns.flat().length]).toEqual([0, 610]);
});

test("a mask stays on its pixels until its box is moved off them", () => {
  const form: Form = {
    box: [10, 10, 50, 50],
    mask: maskOf(10, 10, 50, 50),
    keypoints: [[20, 20, 2]],
  };
  expect(withHandle(form, "move", [3, 0], image).mask).toBe(form.mask);
  expect(withHandle(form, "se", [-30, -30], image).mask).toBe(form.mask);
  const away = withHandle(form, "move", [100, 0], image);
  expect([away.mask?.bounds, away.keypoints]).toEqual([[110, 10, 150, 50], [[120, 20, 2]]]);
});

test("a box follows the sides of its mask that it touched, and is never shrunk to a first dab", () => {
  const tight: Form = { box: [10, 10, 50, 80], mask: maskOf(10, 10, 50, 50) };
  expect(withMask(tight, maskOf(20, 10, 60, 40)).box).toEqual([20, 10, 60, 80]);
  expect(withMask({ box: tight.box }, maskOf(20, 20, 25, 25)).box).toEqual(tight.box);
  expect(fittedToMask(tight, image).box).toEqual([10, 10, 50, 50]);
});

test("a turned box is resized along its own sides, and a quadrilateral is kept until then", () => {
  const turned = withAngle<Form>({ box: [40, 40, 80, 60] }, 450, image);
  expect([turned.box, turned.turned]).toEqual([
    [50, 30, 70, 70],
    [60, 50, 40, 20, 90],
  ]);
  expect(withHandle(turned, "e", [5, 10], image).turned).toEqual([60, 55, 50, 20, 90]);
  const skewed = extrasOf({ obb: [10, 10, 50, 12, 48, 30, 9, 31] });
  expect(reformed(skewed, formOf({ ...skewed, box: [9, 10, 50, 31] }, image))).toEqual(skewed);
});
