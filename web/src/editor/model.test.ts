import { describe, expect, test } from "vitest";
import type { Box } from "./geometry";
import {
  type Action,
  blockingOf,
  draftOf,
  type EditorState,
  opened,
  reduce,
  replyOf,
  selectedOf,
} from "./model";
import type { ImageItem, ItemBox } from "./types";

const window: Box = [0, 0, 1000, 1000];
const at = (x: number, y = 0): Box => [x, y, x + 10, y + 10];
const cat = (box: Box, more: Partial<ItemBox> = {}): ItemBox => ({
  name: "cat",
  box,
  verdict: null,
  ...more,
});
const itemOf = (boxes: ItemBox[], more: Partial<ImageItem> = {}): ImageItem => ({
  type: "image",
  key: "a",
  title: "a.png",
  classes: ["cat", "dog"],
  ticket: { kind: "item", queue: 1, item: "a" },
  width: 1000,
  height: 1000,
  boxes,
  ...more,
});
const doing = (state: EditorState, ...actions: Action[]) => actions.reduce(reduce, state);
const confirm: Action = { do: "decide", verdict: "confirmed", window };
const dog: Action = { do: "choose class", name: "dog", window };
const saved = (state: EditorState) =>
  JSON.parse(JSON.stringify(draftOf(state.present.shapes, state.present.covered)));

describe("masks", () => {
  test("rejecting the rest spares a person's box whose mask is in doubt", () => {
    const item = itemOf([cat(at(0), { origin: "mask" }), cat(at(50), { origin: "model" })]);
    const state = doing(opened(item), { do: "decide rest", verdict: "rejected" });
    expect(replyOf(state, item, false).rejected?.map(({ box }) => box)).toEqual([at(50)]);
  });

  test("a mask that is taken off is told from one that was never there", () => {
    const item = itemOf([cat(at(0), { mask: "[[0,0,9,0,9,9]]", mask_by: "machine" }), cat(at(50))]);
    const state = doing(
      opened(item),
      { do: "reshape", box: at(0), mask: null },
      { do: "decide rest", verdict: "confirmed" },
    );
    expect(replyOf(state, item, true).boxes?.map((box) => box.extras?.mask_by)).toEqual([
      "box",
      null,
    ]);
  });
});

describe("classes", () => {
  test("the class chosen after drawing is the next box's", () => {
    const state = doing(opened(itemOf([])), { do: "add", id: "1", box: at(0) }, dog, {
      do: "add",
      id: "2",
      box: at(20),
    });
    expect(state.present.shapes.map(({ name }) => name)).toEqual(["cat", "dog"]);
  });

  test("a drawn box is renamed once it is clicked", () => {
    const drawn = doing(opened(itemOf([])), { do: "add", id: "1", box: at(0) });
    expect(
      selectedOf(doing(drawn, { do: "select", id: "1", reached: "by click" }, dog))?.name,
    ).toBe("dog");
  });

  test("renaming a suggestion turns it down and moves on", () => {
    const item = itemOf([cat(at(0)), cat(at(20))]);
    const state = doing(opened(item), dog);
    expect(selectedOf(state)?.box).toEqual(at(20));
    expect(replyOf(state, item, false)).toMatchObject({
      boxes: [{ name: "dog", box: at(0), drawn: false }],
      rejected: [{ name: "cat", box: at(0) }],
      complete: [],
      verified: 1,
    });
  });
});

describe("the next box", () => {
  test("doubtful boxes come first, and faint ones not at all", () => {
    const item = itemOf([
      cat(at(0), { faint: true }),
      cat(at(20)),
      cat(at(40), { reasons: ["Low confidence."] }),
    ]);
    expect(selectedOf(opened(item))?.box).toEqual(at(40));
    expect(selectedOf(doing(opened(item), confirm, confirm))).toBeUndefined();
  });

  test("a crop opens on its own box, even a faint one", () => {
    const state = opened(itemOf([cat(at(0)), cat(at(20), { faint: true })]));
    const found = doing(state, { do: "select closest", box: at(20.4) });
    expect([selectedOf(found)?.box, found.showsFaint]).toEqual([at(20), true]);
  });

  test("one in view is taken before one that would move the view", () => {
    const state = opened(itemOf([cat(at(0)), cat(at(900)), cat(at(0, 50)), cat(at(200, 50))]));
    const zoomed: Action = { ...confirm, window: [0, 0, 100, 100] };
    expect(selectedOf(doing(state, zoomed))?.box).toEqual(at(0, 50));
    expect(selectedOf(doing(state, zoomed, zoomed))?.box).toEqual(at(200, 50));
  });
});

describe("the reply", () => {
  test("an unsure box is a region of no class", () => {
    const item = itemOf([cat(at(0))]);
    const state = doing(opened(item), { ...confirm, verdict: "unsure" });
    expect(replyOf(state, item, true).boxes).toMatchObject([{ name: null, ignore: true }]);
  });

  test("a class that was not looked for needs no verdict, and is not complete", () => {
    const item = itemOf([cat(at(0))]);
    const state = doing(opened(item), { do: "cover", classes: ["dog"] });
    expect(blockingOf(state)).toEqual([]);
    expect(replyOf(state, item, true)).toMatchObject({
      boxes: [],
      rejected: [],
      complete: ["dog"],
    });
  });

  test("a box that is moved and moved back is as it was", () => {
    const item = itemOf([cat(at(0))]);
    const state = doing(opened(item), { do: "reshape", box: at(1) }, { do: "reshape", box: at(0) });
    expect(replyOf(state, item, true)).toMatchObject({ boxes: [{ drawn: false }], rejected: [] });
  });
});

describe("text", () => {
  const item = itemOf([cat(at(0), { text: "12" })], { has_text: true });
  const resized = doing(opened(item), { do: "reshape", box: at(5) });
  const id = selectedOf(resized)?.id as string;
  const textOf = (state: EditorState) => replyOf(state, item, true).boxes?.[0]?.text;

  test("is left to the server until the page has been read", () => {
    expect(textOf(resized)).toBeNull();
    expect(textOf(doing(resized, { do: "read", id, box: at(4), text: "late" }))).toBeNull();
    expect(textOf(doing(resized, { do: "read", id, box: at(5), text: "123" }))).toBe("123");
  });

  test("that was typed outlasts a reading and a move", () => {
    const typed = doing(
      resized,
      { do: "type", text: "mine" },
      { do: "read", id, box: at(5), text: "123" },
    );
    expect(textOf(doing(typed, { do: "reshape", box: at(9) }))).toBe("mine");
  });

  test("of a blind answer is never the machine's", () => {
    const blind = opened(itemOf([], { has_text: true, blind: true }));
    expect(textOf(doing(blind, { do: "add", id: "1", box: at(0) }))).toBe("");
  });
});

describe("undo and drafts", () => {
  const item = itemOf([cat(at(0), { mask: "[[0,0,9,0,9,9]]" }), cat(at(20))]);

  test("a run of nudges is one step, which can be redone", () => {
    const nudges = [1, 2, 3].map((x): Action => ({ do: "reshape", box: at(x), burst: "nudging" }));
    const undone = doing(opened(item), ...nudges, { do: "undo" });
    expect(draftOf(undone.present.shapes, null)).toBeUndefined();
    expect(selectedOf(doing(undone, { do: "redo" }))?.box).toEqual(at(3));
  });

  test("a draft holds only the changes, and gives the same reply", () => {
    const state = doing(opened(item), dog, { do: "add", id: "1", box: at(50) });
    expect(saved(state).shapes).toMatchObject([{ shown: { mask: null } }, { id: "1" }]);
    const restored = opened(item, saved(state));
    expect(replyOf(restored, item, false)).toEqual(replyOf(state, item, false));
    expect(restored.past).toHaveLength(1);
  });

  test("a draft keeps its verdicts when the suggestions have changed", () => {
    const relabelled = itemOf([cat(at(70))]);
    const state = opened(relabelled, saved(doing(opened(item), confirm)));
    expect(replyOf(state, relabelled, false).boxes).toMatchObject([{ box: at(0) }]);
    expect(selectedOf(state)?.box).toEqual(at(70));
  });
});
