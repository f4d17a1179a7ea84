/** Click to segment: SAM turns clicks, or a box, into a mask. */

import { useRef, useState } from "react";
import { api, type Schemas, unwrap } from "../api/client";
import { withMask } from "./forms";
import { type Box, centreOf, distance, iou, type Point } from "./geometry";
import { type CanvasTool, type Pointer, spanning } from "./gestures";
import { Mask } from "./masks";
import type { Mode } from "./model";
import { type Figure, paintDots, WHITE } from "./paint";
import { covers, isEmpty, NOWHERE, pieceAt, union, without } from "./regions";
import { type Bench, modeOf } from "./tools";
import { onCanvas } from "./view";

type Click = { point: Point; positive: boolean };
type Prompt = Pick<Schemas["MaskPrompt"], "box" | "mask"> & { clicks: Click[] };

/** What SAM was told of one object, and the masks that it offered. The first is the one in use. */
type Session = Prompt & { id: string; guesses: Mask[] };

// In screen pixels.
const SAME_SPOT = 8;
const SAME_OBJECT_IOU = 0.9;
// A reply that comes sooner needs no spinner, whose drawing would only delay it.
const PATIENCE_MS = 400;
const MOST_CLICKS = 64;
const [ADDS, CUTS] = ["#12b886", "#fa5252"];

/** What the wand needs to know besides its bench. */
interface Scene {
  item: string;
  figures: readonly Figure[];
  inView: () => Box;
  /** The class of the selected object, and that of the next one to be drawn. */
  names: { selected?: string | null; drawing: string | null };
  /** The box that has no mask yet, and that a new mask with these bounds belongs to. */
  ownerOf: (bounds: Box) => string | undefined;
}

/** The wand, where it is waiting for SAM, and its state in words. It takes one click at a time. */
export function useWand(bench: Bench, scene: Scene) {
  const [waiting, setWaiting] = useState<Point | null>(null);
  const [status, setStatus] = useState<string | null>(null);
  const [last, setSession] = useState<Session | null>(null);
  const isBusy = useRef(false);
  const views = useRef(0);
  // SAM's reply is applied to the objects as they are by then.
  const now = useRef({ ...bench, ...scene });
  now.current = { ...bench, ...scene };
  const { size, selected, dispatch, say } = bench;
  const isOwn = last?.id === selected?.id && last?.guesses[0]?.text === selected?.mask?.text;
  const session = isOwn ? last : null;

  async function ask(at: Point, prompt: Prompt, name: Scene["names"]["selected"]): Promise<Mask[]> {
    isBusy.current = true;
    const timer = setTimeout(() => setWaiting(at), PATIENCE_MS);
    say(null);
    try {
      const body = { ...prompt, item: scene.item, window: scene.inView(), name };
      const { guesses } = await unwrap(api.POST("/api/masks", { body }));
      const masks = guesses.map(({ mask }) => Mask.of(mask, size)).filter(({ bounds }) => bounds);
      if (!masks.length) say("SAM found nothing there. Draw it with the polygon or the brush.");
      return masks;
    } catch (error) {
      say((error as Error).message);
      return [];
    } finally {
      isBusy.current = false;
      clearTimeout(timer);
      setWaiting(null);
    }
  }

  function give(id: string, mask: Mask | undefined) {
    const figure = now.current.figures.find((one) => one.id === id);
    if (!figure || !mask) return;
    const changed = withMask(figure, mask);
    dispatch({ do: "reshape", id, box: changed.box, mask: changed.mask });
  }

  async function start(at: Point, prompt: Prompt) {
    const guesses = await ask(at, prompt, scene.names.drawing);
    const [mask, box] = [guesses[0], guesses[0]?.bounds];
    if (!box) return;
    const twin = now.current.figures.find(
      (one) =>
        one.verdict !== "rejected" && iou(one.mask?.bounds ?? one.box, box) >= SAME_OBJECT_IOU,
    );
    const owner = now.current.ownerOf(box);
    const id = owner ?? twin?.id ?? crypto.randomUUID();
    if (owner) give(id, mask);
    else if (twin) say("That object is labelled already. Click again for SAM's guess.");
    else dispatch({ do: "add", id, box, mask, name: scene.names.drawing });
    if (owner || twin) dispatch({ do: "select", id, reached: "by click" });
    const kept = !owner && twin?.mask;
    setSession({ ...prompt, id, guesses: kept ? [kept, ...guesses] : guesses });
  }

  async function redo(at: Point, { id }: Figure, prompt: Prompt) {
    const guesses = await ask(at, prompt, scene.names.selected);
    give(id, guesses[0]);
    if (guesses.length) setSession({ ...prompt, id, guesses });
  }

  /** Of a mask that SAM didn't just make, only the piece under the click changes. */
  async function mend(click: Click, { id, mask }: Figure) {
    const prompt = { clicks: [click], mask: mask?.text };
    const guesses = await ask(click.point, prompt, scene.names.selected);
    const own = now.current.figures.find((one) => one.id === id)?.mask?.region ?? NOWHERE;
    const piece = guesses
      .map(({ region }) => (click.positive ? without(region, own) : without(own, region)))
      .map((difference) => pieceAt(difference, click.point))
      .find((one) => !isEmpty(one));
    if (piece) give(id, Mask.ofRegion((click.positive ? union : without)(own, piece), size));
    else if (guesses.length) say("SAM sees no separate part there. Use the brush or the eraser.");
  }

  function click({ at, scale }: Pointer, mode: Mode) {
    if (isBusy.current) return;
    const own = { point: at, positive: mode !== "cut" };
    if (mode === "new") {
      const spot = session?.clicks.at(-1)?.point;
      if (!session || !spot || distance(at, spot) * scale >= SAME_SPOT)
        return start(at, { clicks: [own] });
      const guesses = [...session.guesses.slice(1), ...session.guesses.slice(0, 1)];
      setSession({ ...session, guesses });
      return give(session.id, guesses[0]);
    }
    if (!selected) return say("Select a mask first.");
    if (session || !selected.mask) {
      const clicks = [...(session?.clicks ?? []), own].slice(-MOST_CLICKS);
      const box = session ? session.box : selected.box;
      return redo(at, selected, { clicks, box, mask: selected.mask?.text });
    }
    if (covers(selected.mask.region, at) !== own.positive) return mend(own, selected);
    say(own.positive ? "That is in the mask already." : "That is outside the mask already.");
  }

  async function boxed(box: Box, mode: Mode) {
    if (isBusy.current) return;
    if (mode === "new") return start(centreOf(box), { clicks: [], box });
    if (!selected) return say("Select a mask first.");
    const [part] = await ask(centreOf(box), { clicks: [], box }, null);
    const own = now.current.figures.find((one) => one.id === selected.id)?.mask?.region ?? NOWHERE;
    const join = mode === "add" ? union : without;
    if (part) give(selected.id, Mask.ofRegion(join(own, part.region), size));
  }

  const tool: CanvasTool = {
    grab(from) {
      const mode = modeOf(from, bench.mode);
      return {
        ...spanning(from, bench.pen, size, (box) => void boxed(box, mode)),
        click: () => void click(from, mode),
      };
    },
    paint(context, view) {
      for (const { point, positive } of session?.clicks ?? [])
        paintDots(context, [onCanvas(view, point)], 4.5, positive ? ADDS : CUTS, WHITE);
    },
    async onView(window) {
      const own = ++views.current;
      setStatus("SAM is reading the image…");
      const problem = await unwrap(
        api.POST("/api/masks/prepare", { body: { item: scene.item, window } }),
      ).then(
        () => null,
        (error: Error) => error.message,
      );
      if (own !== views.current) return;
      setStatus(null);
      if (problem) say(problem);
    },
  };
  return {
    tool,
    waiting,
    isBusy: () => isBusy.current,
    status,
    clickNew: (pointer: Pointer) => void click(pointer, "new"),
    /** Gives the selected box the mask that SAM finds in it. */
    segmentBox() {
      if (selected && !isBusy.current)
        void redo(centreOf(selected.box), selected, { clicks: [], box: selected.box });
    },
  };
}
