import { expect, test } from "vitest";
import type { Entry } from "./address";
import {
  HEADING,
  indexAt,
  layoutOf,
  placeOf,
  rowsAway,
  scrolled,
  scrollTo,
  TALLEST,
} from "./layout";
import { EVERYTHING, isSelected, NOTHING, sizeOf, targetOf, withEntries } from "./selection";

const grouped = layoutOf(9, 3, 100, [
  { name: "car", count: 4 },
  { name: "dog", count: 5 },
]);

test("each group starts a row under its heading", () => {
  expect(placeOf(grouped, 4)).toEqual({ column: 0, top: 200 + 2 * HEADING });
  for (let index = 0; index < 9; index++) {
    const { column, top } = placeOf(grouped, index);
    expect(indexAt(grouped, top + 50, column)).toBe(index);
  }
});

test("arrows cross headings and short rows, and stop at the ends", () => {
  const moves = [
    [2, 1],
    [3, 1],
    [6, -1],
    [8, -1],
    [1, -1],
    [7, 1],
    [0, 9],
  ] as const;
  expect(moves.map(([from, rows]) => rowsAway(grouped, from, rows))).toEqual([3, 4, 3, 5, 1, 7, 7]);
});

test("a million tiles scroll pixel for pixel, and the bar reaches both ends", () => {
  const [layout, viewport] = [layoutOf(1_000_000, 4, 240), 700];
  const { height } = layout;
  const middle = scrolled({ bar: 0, top: 0 }, (TALLEST - viewport) / 2, height, viewport);
  expect(indexAt(layout, middle.top + viewport / 2)).toBe(500_000);
  expect(scrolled(middle, middle.bar + 120, height, viewport).top).toBe(middle.top + 120);
  expect(scrollTo(middle.top, height, viewport)).toEqual(middle);
  expect(scrolled(middle, TALLEST - viewport, height, viewport).top).toBe(height - viewport);
  expect(scrolled({ bar: 50, top: 9000 }, 0, height, viewport).top).toBe(0);
});

const shown = (id: string, version = 1) => ({ entry: { id } as Entry, version });

test("a selection keeps what was seen when an entry was first chosen", () => {
  const selection = withEntries(withEntries(NOTHING, [shown("a")], true), [shown("a", 2)], true);
  expect(selection.entries.get("a")?.version).toBe(1);
  const rest = withEntries(EVERYTHING, [shown("a")], false);
  expect([isSelected(rest, "a"), isSelected(rest, "b"), sizeOf(rest, 10)]).toEqual([
    false,
    true,
    9,
  ]);
});

test("an action is about the boxes that match, and never an ignore region", () => {
  const boxes = [
    { id: "yes", matches: true },
    { id: "other", matches: false },
    { id: "crowd", matches: true, state: "ignored" },
  ];
  expect(targetOf({ item: "a", boxes } as Entry).boxes).toEqual(["yes"]);
});
