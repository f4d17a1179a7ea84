/** The text that the server reads under a page's boxes. */

import { useEffect, useEffectEvent } from "react";
import { api, unwrap } from "../api/client";
import type { Action, EditorState } from "./model";

// A box that is being nudged is read once it rests.
const REST_MS = 120;

/** Reads the page under each box whose text is due. The server reads any that it misses. */
export function usePageText(item: string, state: EditorState, dispatch: (action: Action) => void) {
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
