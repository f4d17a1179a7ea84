/** What the server does for the image editor: it boxes a click, and reads the text in a box. */

import { useEffect, useEffectEvent, useLayoutEffect, useRef, useState } from "react";
import { api, unwrap } from "../api/client";
import type { CanvasHandle } from "./Canvas";
import { type Box, distance, iou, type Point } from "./geometry";
import { type Action, type EditorState, selectedOf, visibleOf } from "./model";

// In screen pixels.
const SAME_SPOT = 8;
const SAME_OBJECT_IOU = 0.9;
// A box that is being nudged is read once it rests.
const REST_MS = 120;

type Dispatch = (action: Action) => void;

/**
 * Click-to-box: the click that SAM is working on, and the function that takes a click.
 *
 * Clicks are ignored while one waits. Another click on the same spot takes SAM's next guess.
 */
export function useClickToBox(
  item: string,
  state: EditorState,
  dispatch: Dispatch,
  say: (text: string | null) => void,
): [Point | null, (point: Point, canvas: CanvasHandle) => void] {
  const [waiting, setWaiting] = useState<Point | null>(null);
  const last = useRef<{ point: Point; id: string; guesses: Box[] }>(null);
  const now = useRef(state);
  useLayoutEffect(() => {
    now.current = state;
  });

  const click = async (point: Point, { window, scale }: CanvasHandle) => {
    if (waiting) return;
    const before = last.current;
    const isAgain = before && before.id === selectedOf(state)?.id;
    if (isAgain && distance(point, before.point) * scale < SAME_SPOT) {
      before.guesses.push(before.guesses.shift() as Box);
      return dispatch({ do: "reshape", box: before.guesses[0] as Box });
    }
    setWaiting(point);
    say(null);
    try {
      const reply = await unwrap(api.POST("/api/segment", { body: { item, point, window } }));
      const boxes = reply.boxes as Box[];
      const [box] = boxes;
      if (!box) return say("SAM found nothing there. Draw the box.");
      const twin = visibleOf(now.current.present.shapes, now.current.showsFaint).find(
        (shape) => shape.verdict !== "rejected" && iou(shape.box, box) >= SAME_OBJECT_IOU,
      );
      const id = twin?.id ?? crypto.randomUUID();
      last.current = { point, id, guesses: [...boxes] };
      if (twin) say("That object has a box already. Click again for SAM's next guess.");
      dispatch(
        twin
          ? { do: "select", id, reached: "by click" }
          : { do: "add", id, box, name: state.drawing },
      );
    } catch (error) {
      say((error as Error).message);
    } finally {
      setWaiting(null);
    }
  };
  return [waiting, click];
}

/** Reads the page under each box whose text is due. The server reads any that it misses. */
export function usePageText(item: string, state: EditorState, dispatch: Dispatch) {
  const { shapes } = state.present;
  const due = shapes.find(({ textIs }) => textIs === "due");
  const done = useEffectEvent(dispatch);
  useEffect(() => {
    if (!due) return;
    const { id, box, shown } = due;
    const was = shown && { box: shown.box, text: shown.text };
    const timer = setTimeout(async () => {
      const reply = await unwrap(api.POST("/api/page-text", { body: { item, box, was } })).catch(
        () => null,
      );
      if (reply) done({ do: "read", id, box, text: reply.text ?? null });
    }, REST_MS);
    return () => clearTimeout(timer);
  }, [item, due]);
}
