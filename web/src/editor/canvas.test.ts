import { expect, test } from "vitest";
import { placeCaptions } from "./captions";
import { type Box, contains, edgeAt, reshaped, touches } from "./geometry";
import { tilesOf } from "./images";
import { fitted, revealing, toImage, windowOf, zoomed } from "./view";

const image = { width: 200, height: 100 };
const canvas = { width: 840, height: 600 };

test("a box stays on the image, and a side may pass the opposite one", () => {
  expect(reshaped([10, 10, 30, 30], "move", [-50, 500], image)).toEqual([0, 80, 20, 100]);
  expect(reshaped([10, 10, 30, 30], "w", [30, 9], image)).toEqual([30, 10, 40, 30]);
  expect(reshaped([-5, 10, 30, 30], "move", [0, 1], image)).toEqual([-5, 11, 30, 31]);
});

test("the middle of a tiny box is no edge", () => {
  expect(edgeAt([0, 0, 8, 8], [4, 4], 6)).toBeNull();
  expect(edgeAt([0, 0, 8, 8], [11, -3], 6)).toBe("ne");
});

test("zooming keeps the point under the pointer", () => {
  const fit = fitted(image, canvas);
  expect(toImage(zoomed(fit, 2, [300, 250], image, canvas), [300, 250])).toEqual(
    toImage(fit, [300, 250]),
  );
});

test("the view moves only for a box that it doesn't show", () => {
  const view = { scale: 20, x: 0, y: 0 };
  const far: Box = [190, 90, 200, 100];
  expect(revealing(view, [5, 5, 15, 15], image, canvas)).toBe(view);
  expect(contains(windowOf(revealing(view, far, image, canvas), canvas), far)).toBe(true);
});

test("tiles cover the window, and are coarser from further away", () => {
  const large = { width: 9000, height: 1500 };
  expect(tilesOf(large, [1000, -50, 1100, 50], 1)).toEqual([
    [0, 0, 1024, 1024],
    [1024, 0, 2048, 1024],
  ]);
  expect(tilesOf(large, [8500, 0, 9900, 900], 0.5)).toEqual([[8192, 0, 9000, 1500]]);
});

test("captions hide neither each other nor a small box", () => {
  const boxes = Array.from(
    { length: 30 },
    (_, at): Box => [
      30 * (at % 6),
      25 * Math.floor(at / 6),
      30 * (at % 6) + 24,
      25 * Math.floor(at / 6) + 20,
    ],
  );
  const places = placeCaptions(
    boxes.map((box) => ({ box, width: 45 })),
    canvas,
  ).filter((place) => place !== null);
  expect(places.length).toBeGreaterThan(0);
  for (const place of places)
    expect([...places, ...boxes].filter((other) => touches(place, other))).toEqual([place]);
});
