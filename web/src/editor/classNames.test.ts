import { expect, test } from "vitest";
import { classDigits, classSearch, shortNames } from "./classNames";

test("a search ignores case, accents and separators", () => {
  const search = classSearch(["Éclair", "Straße", "traffic_light", "Ёж", "Łódź", "_"]);
  const typed = ["ECL", "strasse", "light traffic", "еж", "lodz"];
  expect(typed.flatMap(search)).toEqual(["Éclair", "Straße", "traffic_light", "Ёж", "Łódź"]);
  expect(search("_")).toContain("_");
});

test("the closest name comes first", () => {
  expect(classSearch(["scar", "toy car", "carrot", "Car", "car"])("car")).toEqual([
    "car",
    "Car",
    "carrot",
    "toy car",
    "scar",
  ]);
});

test("classes that are digits keep their own keys", () => {
  expect(classDigits(["0", "1"]).get("0")).toBe("0");
  expect(classDigits(["0", "cat"]).get("0")).toBe("1");
});

test("long names are shortened, and stay distinct", () => {
  const start = "surface defect on the outer housing: ";
  const names = [
    `${start}scratch`,
    `${start}dent`,
    "cat",
    ...["a", "b"].flatMap((one) => [1, 2].map((n) => `${start}${one}${start}${n}`)),
  ];
  const short = shortNames(names);
  expect(new Set(short.values()).size).toBe(names.length);
  expect(short.get(`${start}scratch`)).toMatch(/^surface….*scratch$/);
  expect(short.get("cat")).toBe("cat");
});
