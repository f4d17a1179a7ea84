import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { ApiError, type Schemas } from "../api/client";
import { type Entry, type Message, Outbox, requestOf } from "./outbox";

const answer = (request: string): Message => ({
  to: "answers",
  body: { request, reviewer: "first", seconds: 1, replies: [], key: request },
});
const draft = (key: string, value: number): Message => ({
  to: "draft",
  body: { reviewer: "first", view: "images", item: { key } as Schemas["ImageItem"], draft: value },
});

/** An outbox whose server fails with the status that `fails` gives, if it gives one. */
function setUp(fails: (message: Message) => number | undefined = () => undefined) {
  const shelved = new Map<string, Entry>();
  const received: unknown[] = [];
  const shelf = {
    put: async (entry: Entry) => void shelved.set(entry.id, structuredClone(entry)),
    remove: async (id: string) => void shelved.delete(id),
  };
  const outbox = new Outbox("tab", shelf, async (message) => {
    const status = fails(message);
    if (status !== undefined) throw new ApiError("It failed.", status);
    received.push(message.to === "draft" ? message.body.draft : requestOf(message));
  });
  return { outbox, shelved, received };
}

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test("what a closed page could not send is sent by the next, in order", async () => {
  const offline = setUp(() => 0);
  for (const message of [answer("a"), draft("b", 1), draft("b", 2), answer("b")])
    offline.outbox.post(message, "");
  await vi.advanceTimersByTimeAsync(5000);
  expect(offline.outbox.state).toMatchObject({ answers: 2, drafts: 1, trouble: "It failed." });

  const next = setUp();
  next.outbox.adopt([...offline.shelved.values()].reverse());
  await next.outbox.drained();
  expect(next.received).toEqual(["a", 2, "b"]);
  expect(next.shelved.size).toBe(0);
});

test.each([400, 500])("an answer that gets a %i is kept, and holds up no other", async (status) => {
  let isBroken = true;
  const { outbox, shelved, received } = setUp((message) =>
    isBroken && requestOf(message) === "a" ? status : undefined,
  );
  outbox.post(answer("a"), "");
  outbox.post(answer("b"), "");
  await vi.advanceTimersByTimeAsync(5000);
  expect([received, [...shelved.values()].map(({ refusal }) => refusal)]).toEqual([
    ["b"],
    ["It failed."],
  ]);

  isBroken = false;
  outbox.retry(outbox.state.refused[0] as Entry);
  await outbox.drained();
  expect([received, outbox.state.refused]).toEqual([["b", "a"], []]);
});
