import type { Schemas } from "../api/client";
import type { Entry } from "./address";

/** An entry as it was shown when it was chosen, with the version of the answers that it had. */
export type Shown = { entry: Entry; version: number };

/** Some entries, or with `all` every result except those. */
export type Selection = { all: boolean; entries: ReadonlyMap<string, Shown> };

export const NOTHING: Selection = { all: false, entries: new Map() };
export const EVERYTHING: Selection = { all: true, entries: new Map() };

export const isSelected = ({ all, entries }: Selection, id: string) => entries.has(id) !== all;

export const sizeOf = ({ all, entries }: Selection, total: number) =>
  all ? total - entries.size : entries.size;

/** The selection with these entries in it, or out of it. */
export function withEntries(selection: Selection, shown: Shown[], selected: boolean): Selection {
  const entries = new Map(selection.entries);
  for (const one of shown) {
    if (selected === selection.all) entries.delete(one.entry.id);
    else if (!entries.has(one.entry.id)) entries.set(one.entry.id, one);
  }
  return { all: selection.all, entries };
}

/** What an action on an entry is about: the labels that it showed and that the filter matched. */
export function targetOf({ item, boxes, row, track }: Entry): Schemas["Target"] {
  return {
    item,
    boxes: boxes
      .filter((box) => (box.matches || track) && box.state !== "ignored")
      .map((box) => box.id),
    label: row?.label,
    track: track ? [track.sequence, track.track] : null,
  };
}
