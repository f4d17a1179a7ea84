import type { Schemas } from "../api/client";

export type ImageItem = Schemas["ImageItem"];
export type ItemBox = Schemas["ItemBox"];
export type Verdict = "open" | "confirmed" | "rejected" | "unsure";
