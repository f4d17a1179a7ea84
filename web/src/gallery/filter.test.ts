import { expect, test } from "vitest";
import { browseUrl, itemUrl, queryOf } from "./address";
import {
  allOf,
  clausesOf,
  completionsOf,
  type Field,
  forCounts,
  isFilter,
  rangeOf,
  valuesOf,
  withRange,
  withValues,
} from "./filter";

const field = (name: string, type: Field["type"], values: string[] = []): Field => ({
  name,
  type,
  values,
  of_boxes: false,
  help: "",
});
const CLASS = field("class", "choice", ["car", "Café table", "and"]);
const GOLD = field("gold", "flag");
const FIELDS = [CLASS, GOLD, field("confidence", "number"), field("text", "text")];

test("a filter is cut only at an `and` that joins all of it", () => {
  expect(clausesOf('class = "salt and pepper" AND has(a = 1 and b = 2)')).toEqual([
    'class = "salt and pepper"',
    "has(a = 1 and b = 2)",
  ]);
  expect(clausesOf("a = 1 or b = 2 and c = 3")).toHaveLength(1);
  expect(allOf(["a = 1 or b = 2", "c = 3"])).toBe("(a = 1 or b = 2) and c = 3");
});

test.each([[["car"]], [["and", "none", null]], [['6" pipe', "it's", "a, b) or (c", "猫"]]])(
  "the values %j are read back as they were chosen",
  (values) => {
    const filter = withValues("size > 3 or gold", CLASS, values);
    expect(valuesOf(filter, "class")).toEqual(values);
    expect(withValues(filter, CLASS, [])).toBe("(size > 3 or gold)");
  },
);

test("a control replaces its own conditions, in place, and leaves the others", () => {
  const filter = "confidence > 0.2 and class != car and not gold";
  expect(rangeOf(filter, "confidence")).toEqual([0.2, null]);
  expect(valuesOf(filter, "class")).toEqual([]);
  expect(withRange(filter, "confidence", [null, 0.5])).toBe(
    "confidence <= 0.5 and class != car and not gold",
  );
  expect(withValues(filter, GOLD, ["true"])).toBe("confidence > 0.2 and class != car and gold");
});

test("counts are asked for with the same meaning as the filter", () => {
  const filter = "class in (car, bus) and class = bus and confidence >= 0.1 and confidence < 0.5";
  expect(forCounts(filter, FIELDS)).toEqual({
    where: "class = bus and confidence < 0.5",
    facets: { class: ["car", "bus"] },
    ranges: { confidence: [0.1, null] },
  });
});

test("a phrase is told from a filter", () => {
  const filters = ["clas = car", "not gold", "class in (car)", "text contains total"];
  const phrases = ["a dog in a car", "gold ring", "class in session", "IMG (2).jpg", "kid's bike"];
  expect([...filters, ...phrases].filter((text) => isFilter(text, FIELDS))).toEqual(filters);
});

test.each([
  ["conf", "confidence "],
  ["confidence ", "confidence < "],
  ["class=", "class= car"],
  ["gold and class = cafe", 'gold and class = "Café table"'],
  ["class not in (car, an", 'class not in (car, "and" '],
  ["class = car ", "class = car and "],
  ["cafe", 'class = "Café table"'],
])("%j is completed as %j", (typed, completed) => {
  expect(completionsOf(typed, FIELDS)[0]?.text).toBe(completed);
});

test("an address holds any query, also on the way to an item", () => {
  const query = { view: "crops" as const, where: 'class = "a&b=#?+"', ids: ["x:1,2", "y"] };
  for (const url of [browseUrl(query), itemUrl({ id: "x:1,2", item: "x/y" }, query)]) {
    expect(queryOf(new URL(url, "http://localhost").searchParams)).toEqual(query);
  }
});
