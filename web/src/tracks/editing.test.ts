import { expect, test } from "vitest";
import type { Box } from "../editor/geometry";
import { Editing } from "./editing";
import {
  type Edit,
  partnersOf,
  settled,
  type Track,
  type TrackDraft,
  type TrackItem,
} from "./model";

const LENGTH = 30;
const BOX: Box = [50, 50, 60, 70];
const item: TrackItem = {
  type: "track",
  key: "a",
  title: "clip",
  classes: ["cat", "dog"],
  ticket: { kind: "track", queue: 0, item: "a" },
  width: 100,
  height: 100,
  has_images: false,
  place: 5,
  length: LENGTH,
  pace: 10,
};

function trackOf(track: number, start: number, end: number, x = 0): Track {
  const places = Array.from({ length: end - start + 1 }, (_, at) => start + at);
  return {
    ...{
      track,
      name: "cat",
      version: "",
      reviewers: [],
      right: null,
      keep: true,
      edited: false,
      score: 0.9,
    },
    ...{
      first: start + 1,
      last: end + 1,
      start,
      end,
      boxes: places.length,
      observed: places.length,
      places,
    },
    corners: places.map(() => [x, 0, x + 10, 20]),
    seen: places.map(() => true),
    keys: places.map(() => false),
  };
}

/** An editor on two tracks, whose server changes nothing and may refuse. */
async function open(draft?: TrackDraft, refuses = (_: Edit[]) => false) {
  const log = { said: [] as string[], draft };
  const frame = Array.from({ length: LENGTH }, (_, at) => at + 1);
  const editing = new Editing(item, draft, {
    async preview(edits) {
      if (refuses(edits)) throw new Error("Refused.");
      const tracks = [trackOf(1, 0, 9), trackOf(2, 0, 29, 30)];
      return {
        start: 0,
        frame,
        item: frame.map(String),
        blind: frame.map((at) => at === 8),
        tracks,
        clashes: [],
      };
    },
    load: async () => null,
    onDraft: (kept) => Object.assign(log, { draft: kept }),
    say: (text) => log.said.push(text),
  });
  await editing.act(() => editing.open());
  return { editing, log };
}

test("a drawn box starts a track, unless the reviewer asked to extend", async () => {
  const { editing } = await open();
  await editing.player.seek(20);
  await editing.draw(BOX);
  editing.toggleExtending();
  await editing.draw(BOX);
  expect(editing.edits.map(({ track }) => track?.track)).toEqual([undefined, 1]);
});

test("the class chosen after drawing is the next track's", async () => {
  const { editing } = await open();
  await editing.draw(BOX);
  await editing.chooseClass("dog");
  await editing.draw(BOX);
  expect(editing.edits).toMatchObject([
    { do: "place", name: "cat" },
    { do: "place", name: "dog" },
  ]);
});

test("keys that come faster than replies are done in order", async () => {
  const { editing } = await open();
  void editing.act(() => editing.split());
  void editing.act(() => editing.decide(true));
  await editing.act(() => editing.decide(false));
  expect(editing.edits).toMatchObject([
    { do: "split" },
    { right: true, track: { track: 1 } },
    { right: false, track: { track: 2 } },
  ]);
});

test("a drag is not made on a track that a waiting key has moved on to", async () => {
  const { editing, log } = await open();
  void editing.act(() => editing.decide(true));
  await editing.actOnShown(() => editing.reshape(BOX));
  expect([editing.edits.length, log.said.length]).toEqual([1, 1]);
});

test("a refused edit, and one on a blind frame, leave nothing", async () => {
  const { editing, log } = await open(undefined, (edits) => edits.length > 0);
  await editing.act(() => editing.split());
  await editing.player.seek(7);
  await editing.act(() => editing.draw(BOX));
  expect(log).toEqual({
    draft: undefined,
    said: ["Refused.", expect.stringContaining("blind audit")],
  });
});

test("nudges are one edit, and a draft is undone step by step", async () => {
  const { editing, log } = await open();
  await editing.reshape([1, 0, 11, 20], { nudges: true });
  await editing.reshape([2, 0, 12, 20], { nudges: true });
  await editing.decideRest(true);
  const { editing: again } = await open(log.draft);
  await again.undo();
  expect(again.edits).toMatchObject([{ at: { box: [2, 0, 12, 20] } }]);
  await again.redo();
  expect(again.edits).toHaveLength(3);
});

test("the likeliest partner starts where the track ends", () => {
  const own = trackOf(1, 0, 9);
  const others = [
    trackOf(2, 0, 29, 30),
    trackOf(3, 12, 29, 2),
    { ...trackOf(4, 10, 29), right: false },
  ];
  expect(partnersOf(own, [own, ...others], 10)).toMatchObject([
    { track: 3, place: 12 },
    { track: 2 },
  ]);
});

test("a clash is settled for its own edit alone", () => {
  const judge = (version: string): Edit => ({
    do: "judge",
    right: true,
    track: { frame: 1, box: BOX, version },
  });
  const [steps, clashes] = [
    [[judge("a")], [judge("b")]],
    [{ edit: 1, message: "", redone: judge("c") }],
  ];
  expect(settled(steps, clashes, "theirs")).toEqual([[judge("a")]]);
  expect(settled(steps, clashes, "mine")).toEqual([[judge("a")], [judge("c")]]);
});
