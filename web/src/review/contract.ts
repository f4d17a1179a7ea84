import type { Schemas } from "../api/client";

export type Dealt = Schemas["Dealt"];
export type ReviewItem = Dealt["item"];
export type Reply = Schemas["Reply"];
export type View = Schemas["Next"]["view"];

/** What a component that answers one review item is given. It is mounted anew for each item. */
export interface EditorProps<Item, Draft> {
  item: Item;
  /** The state to start from: what `onDraft` was last given, before a reload, a skip or an undo. */
  draft: Draft | undefined;
  /** Call it after every edit, with any JSON. Undefined says that the item is untouched again. */
  onDraft: (draft: Draft | undefined) => void;
  /** Call it once the item is on screen. Until then, nothing is submitted. */
  onSeen: () => void;
  /** With no replies, the reviewer has nothing to say, which in a queue skips the item. */
  onSubmit: (replies: Reply[]) => void;
  /** Absent where there is no queue to go on in. */
  onSkip?: () => void;
  /** Call it for an undo when no edit is left to undo. */
  onUndoAnswer: () => void;
}
