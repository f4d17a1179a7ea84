import { expect, test } from "vitest";
import { capsOf, namesOf } from "./names";

const NONE = { ctrlKey: false, metaKey: false, altKey: false, shiftKey: false };

test.each([
  ["Russian", { key: "ф", code: "KeyA" }, "a"],
  ["Russian, on a sign's key", { key: "х", code: "BracketLeft" }, "["],
  ["Russian slash", { key: ".", code: "Slash" }, "/"],
  ["French letter", { key: "a", code: "KeyQ" }, "a"],
  ["French digit", { key: "&", code: "Digit1" }, "1"],
  ["French digit with Shift", { key: "1", code: "Digit1", shiftKey: true }, "1"],
  ["German slash", { key: "/", code: "Digit7", shiftKey: true }, "/"],
  ["Caps Lock", { key: "A", code: "KeyA" }, "a"],
  ["Command", { key: "z", code: "KeyZ", metaKey: true, shiftKey: true }, "Ctrl+Shift+z"],
  ["number pad", { key: "3", code: "Numpad3" }, "3"],
])("%s", (_, press, name) => {
  expect(namesOf({ ...NONE, ...press })).toContain(name);
});

test("a plus sign is a key too", () => {
  expect(capsOf("Ctrl++")).toEqual(["Ctrl", "+"]);
});
