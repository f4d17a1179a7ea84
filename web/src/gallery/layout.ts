// Where each entry lies in the grid, worked out without ever listing the entries.

export type Group = { name: string | null; count: number };
/** The entries from `first` on that lie under one heading, which starts at `top`. */
export type Section = Group & { first: number; top: number; bottom: number };

export type Layout = {
  columns: number;
  rowHeight: number;
  /** The height of a section's heading, or 0 if there are none. */
  heading: number;
  sections: Section[];
  total: number;
  height: number;
};

export const HEADING = 40;

/** The layout of `total` entries, with a heading and a new row for each of `groups`. */
export function layoutOf(
  total: number,
  columns: number,
  rowHeight: number,
  groups: Group[] = [],
): Layout {
  const heading = groups.length ? HEADING : 0;
  let [first, top] = [0, 0];
  const sections = (groups.length ? groups : [{ name: null, count: total }]).map((group) => {
    const bottom = top + heading + Math.ceil(group.count / columns) * rowHeight;
    const section = { ...group, first, top, bottom };
    [first, top] = [first + group.count, bottom];
    return section;
  });
  return { columns, rowHeight, heading, sections, total, height: top };
}

const sectionOf = ({ sections }: Layout, index: number) =>
  sections.findLast(({ first }) => first <= index) ?? (sections[0] as Section);

/** The column of an entry, and the top of its row. */
export function placeOf(layout: Layout, index: number): { column: number; top: number } {
  const { first, top } = sectionOf(layout, index);
  const row = Math.floor((index - first) / layout.columns);
  return {
    column: (index - first) % layout.columns,
    top: top + layout.heading + row * layout.rowHeight,
  };
}

/** The entry at a height, in a column or the nearest to it that has one. */
export function indexAt(layout: Layout, y: number, column = 0): number {
  const { sections, columns, heading, rowHeight } = layout;
  const { first, count, top } =
    sections.find(({ bottom }) => bottom > y) ?? (sections.at(-1) as Section);
  const rows = Math.ceil(count / columns);
  const row = Math.max(0, Math.min(Math.floor((y - top - heading) / rowHeight), rows - 1));
  return Math.max(0, first + Math.min(row * columns + column, count - 1));
}

/** The entry some rows above or below another. */
export function rowsAway(layout: Layout, index: number, rows: number): number {
  const { column, top } = placeOf(layout, index);
  const step = rows < 0 ? top - layout.heading - 1 : top + layout.rowHeight;
  if (step < 0 || step >= layout.height) return index;
  const next = indexAt(
    layout,
    rows < 0 && index - column > sectionOf(layout, index).first ? top - 1 : step,
    column,
  );
  return Math.abs(rows) > 1 ? rowsAway(layout, next, rows - Math.sign(rows)) : next;
}

// Browsers cap an element's height (Firefox at about 17 million pixels), and lose precision before
// that. A taller grid is mapped onto a shorter scroll bar, at full scale near both of its ends.
export const TALLEST = 4_000_000;
const MARGIN = 100_000;

/** A position on a range of `from` pixels, moved to a range of `to` pixels. */
export function rescaled(position: number, from: number, to: number): number {
  if (from === to || position <= MARGIN) return position;
  if (position >= from - MARGIN) return to - (from - position);
  return MARGIN + ((position - MARGIN) * (to - 2 * MARGIN)) / (from - 2 * MARGIN);
}

/** How far the scroll bar has gone, and how far down the grid that shows. */
export type Scroll = { bar: number; top: number };

/** The scroll once the bar has moved. A wheel or a key moves the grid by just as much. */
export function scrolled(last: Scroll, bar: number, height: number, viewport: number): Scroll {
  if (height <= TALLEST) return { bar, top: bar };
  const [barRange, range] = [TALLEST - viewport, height - viewport];
  const isJump = Math.abs(bar - last.bar) > 2 * viewport || bar <= 0 || bar >= barRange - 1;
  const top = isJump ? rescaled(bar, barRange, range) : last.top + bar - last.bar;
  return { bar, top: Math.max(0, Math.min(top, range)) };
}

/** The scroll that shows the grid from `top`. */
export function scrollTo(top: number, height: number, viewport: number): Scroll {
  const range = Math.max(0, height - viewport);
  const within = Math.round(Math.max(0, Math.min(top, range)));
  const barRange = height <= TALLEST ? range : TALLEST - viewport;
  return { bar: Math.round(rescaled(within, range, barRange)), top: within };
}
