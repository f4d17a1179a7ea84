/** The masks, oriented boxes and keypoints of the tiles in view, which a page of results lacks. */

import { useQuery } from "@tanstack/react-query";
import { api, LABELS, type Schemas, unwrap } from "../api/client";

type Shapes = Record<string, Schemas["Extras"]>;

// The tiles that appear within this time share one request.
const GATHER_MS = 80;
const MOST_IDS = 200;

let batch: { wanted: Map<string, AbortSignal>; reply: Promise<Shapes> } | null = null;

function shapesFor(id: string, signal: AbortSignal): Promise<Shapes> {
  if (!batch || batch.wanted.size >= MOST_IDS) {
    const wanted = new Map<string, AbortSignal>();
    const send = () => {
      if (batch?.wanted === wanted) batch = null;
      const ids = [...wanted].filter(([, own]) => !own.aborted).map(([one]) => one);
      return ids.length ? unwrap(api.POST("/api/browse/shapes", { body: { ids } })) : {};
    };
    const gathered = new Promise((resume) => setTimeout(resume, GATHER_MS));
    batch = { wanted, reply: gathered.then(send) as Promise<Shapes> };
  }
  batch.wanted.set(id, signal);
  return batch.reply;
}

/** A tile's boxes, each with its shape once that has come. `id` is its item's or its box's. */
export function useShaped(id: string, boxes: readonly Schemas["ShownBox"][]) {
  const { data } = useQuery({
    queryKey: [LABELS, "shapes", id],
    queryFn: ({ signal }) => shapesFor(id, signal),
    enabled: boxes.some((box) => box.has_shape),
    gcTime: 30_000,
  });
  return boxes.map((box) => ({ ...box, ...(box.has_shape && data?.[box.id]) }));
}
