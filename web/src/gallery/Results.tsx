import { ActionIcon, CheckboxIndicator } from "@mantine/core";
import { useElementSize } from "@mantine/hooks";
import { ScanSearch } from "lucide-react";
import {
  type CSSProperties,
  type MouseEvent,
  memo,
  useCallback,
  useEffect,
  useLayoutEffect,
  useMemo,
  useRef,
  useState,
} from "react";
import { Link, useNavigate } from "react-router";
import type { Schemas } from "../api/client";
import { useShortcuts } from "../keys/shortcuts";
import { count } from "../ui/format";
import { Failed, notifyError } from "../ui/states";
import { ActionBar } from "./ActionBar";
import type { useBulkAction } from "./actions";
import { browseUrl, type Entry, itemUrl, type Query, type View } from "./address";
import type { Field } from "./filter";
import styles from "./Gallery.module.css";
import { type Anchor, BAR, Grid, type GridHandle, type Window } from "./Grid";
import { type Layout, layoutOf, placeOf, rowsAway } from "./layout";
import { type Columns, columnsOf, ROW_HEIGHT, RowContent, RowsHeader } from "./Rows";
import { entriesBetween, useEntries } from "./results";
import { EVERYTHING, isSelected, NOTHING, type Selection, sizeOf, withEntries } from "./selection";
import { ClassLabel, captionHeight, TileContent } from "./Tile";

const [GAP, PADDING, SCROLL_BAR] = [8, 12, 10];
const MOST_IN_A_RANGE = 5000;
// The height of a tile's image, as a share of its width.
const SHAPES = { images: 0.75, pages: 1.3, crops: 1, tracks: 1 };

type Props = {
  query: Query;
  page: Schemas["Page"];
  fields: Field[];
  /** The least width of a tile. */
  size: number;
  bulk: ReturnType<typeof useBulkAction>;
  start: Anchor;
  onSort: (sort: string) => void;
  /** Told where the view is, and whether anything is selected. */
  onScroll: (anchor: Anchor) => void;
  onSelecting: (isSelecting: boolean) => void;
};

/** One query's results as a grid or a table, with their selection and its actions. */
export function Results({
  query,
  page,
  fields,
  size,
  bulk,
  start,
  onSort,
  onScroll,
  onSelecting,
}: Props) {
  const { view, total } = page;
  const navigate = useNavigate();
  const { ref: frame, width, height } = useElementSize();
  const grid = useRef<GridHandle>(null);
  const [selection, setSelection] = useState(NOTHING);
  const [cursor, setCursor] = useState<number>();
  // Where a range starts, and whether it selects or clears.
  const pivot = useRef<{ index: number; selects: boolean }>(undefined);
  const seen = useRef(new Set<string>());
  const inView = useRef(0);

  const inner = width - 2 * PADDING - SCROLL_BAR;
  const across = view === "rows" ? 1 : Math.max(1, Math.floor((inner + GAP) / (size + GAP)));
  const tile = view === "rows" ? 0 : Math.floor((inner + GAP) / across) - GAP;
  const rowHeight =
    view === "rows"
      ? ROW_HEIGHT
      : Math.round(tile * SHAPES[view]) + captionHeight(view, tile) + GAP;
  const layout = useMemo(() => {
    const groups =
      view === "rows" ? [] : page.groups?.map(({ value, count }) => ({ name: value, count }));
    const laid = layoutOf(total, across, rowHeight, groups);
    return { ...laid, height: laid.height + BAR };
  }, [view, total, across, rowHeight, page.groups]);
  const columns = useMemo(() => columnsOf(page.entries, width), [page.entries, width]);

  const selected = sizeOf(selection, total);
  useEffect(() => onSelecting(selected > 0), [selected, onSelecting]);

  async function setRange(from: number, to: number, selects: boolean) {
    const [first, last] = [Math.min(from, to), Math.max(from, to)];
    if (last - first >= MOST_IN_A_RANGE) {
      return notifyError(
        `A range can have up to ${count(MOST_IN_A_RANGE)} entries. Narrow the filter, and select all.`,
      );
    }
    const shown = await entriesBetween(query, first, last).catch(notifyError);
    if (shown) setSelection((now) => withEntries(now, shown, selects));
  }

  const entryAt = async (index: number) => (await entriesBetween(query, index, index))[0]?.entry;

  async function toggle(index: number, extend = false) {
    setCursor(index);
    if (extend && pivot.current) return setRange(pivot.current.index, index, pivot.current.selects);
    const entry = await entryAt(index);
    pivot.current = { index, selects: !isSelected(selection, entry?.id ?? "") };
    await setRange(index, index, pivot.current.selects);
  }

  function step(key: string) {
    const rows = Math.max(1, Math.floor(height / rowHeight));
    const from = cursor ?? inView.current;
    const moves: Record<string, () => number> = {
      ArrowLeft: () => from - 1,
      ArrowRight: () => from + 1,
      ArrowUp: () => rowsAway(layout, from, -1),
      ArrowDown: () => rowsAway(layout, from, 1),
      PageUp: () => rowsAway(layout, from, -rows),
      PageDown: () => rowsAway(layout, from, rows),
      Home: () => 0,
      End: () => total - 1,
    };
    const isFirst = cursor === undefined && key.startsWith("Arrow");
    const to = isFirst
      ? from
      : Math.max(0, Math.min(moves[key.replace("Shift+", "")]?.() ?? from, total - 1));
    if (key.startsWith("Shift+")) setRange(from, to, true);
    setCursor(to);
    grid.current?.reveal(to);
    grid.current?.focus();
  }

  const goTo = (address: (entry: Entry) => string) => async () => {
    const entry = cursor === undefined ? undefined : await entryAt(cursor);
    if (entry) navigate(address(entry));
  };
  const arrows = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"];
  const noCursor = cursor === undefined;
  useShortcuts("Gallery", [
    {
      keys: [...arrows, "PageUp", "PageDown", "Home", "End"],
      shown: "Arrows",
      label: "Move",
      repeats: true,
      run: step,
    },
    {
      keys: arrows.map((key) => `Shift+${key}`),
      shown: "Shift+Arrows",
      label: "Select while moving",
      repeats: true,
      run: step,
    },
    { keys: "Space", label: "Select or unselect", run: () => toggle(cursor ?? inView.current) },
    { keys: "Ctrl+a", label: "Select all results", run: () => setSelection(EVERYTHING) },
    { keys: "Escape", label: "Clear the selection", run: () => setSelection(NOTHING) },
    {
      keys: "Enter",
      label: "Open",
      disabled: noCursor,
      run: goTo((entry) => itemUrl(entry, query)),
    },
    {
      keys: "l",
      label: "More like this",
      disabled: noCursor,
      run: goTo((entry) => likeUrl(entry, query)),
    },
  ]);

  // One lasting function, so that scrolling doesn't draw the tiles again.
  const onPress = useRef((_index: number, _event: MouseEvent) => {});
  useLayoutEffect(() => {
    onPress.current = (index, event) => {
      const onBox = (event.target as Element).closest("[data-check]");
      if (!(selected || onBox || event.shiftKey || event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      grid.current?.focus();
      toggle(index, event.shiftKey);
    };
  });
  const press = useCallback(
    (index: number, event: MouseEvent) => onPress.current(index, event),
    [],
  );

  function onSeen(from: number, ids: string[]) {
    inView.current = from;
    for (const id of ids) seen.current.add(id);
  }

  const shared = { query, view, layout, tile, columns, selection, cursor, press, onSeen };
  return (
    <div
      className={styles.results}
      data-view={view}
      data-selecting={selected > 0 || undefined}
      data-one-split={
        (page.entries.length > 1 &&
          page.entries.every(({ split }) => split === page.entries[0]?.split)) ||
        undefined
      }
    >
      {view === "rows" && (
        <RowsHeader columns={columns} fields={fields} sort={query.sort ?? ""} onSort={onSort} />
      )}
      <div ref={frame} className={styles.frame}>
        {width > 0 && (
          <Grid
            ref={grid}
            layout={layout}
            viewport={height}
            start={start}
            onScroll={onScroll}
            label="Results"
            activeId={noCursor ? undefined : `entry-${cursor}`}
          >
            {(window) => (
              <Entries
                {...shared}
                window={window}
                selectGroup={(first, size) => setRange(first, first + size - 1, true)}
              />
            )}
          </Grid>
        )}
      </div>
      {selected > 0 && (
        <ActionBar
          {...{ query, page, selection, bulk }}
          wasSeen={(id) => seen.current.has(id)}
          onSelect={(next) => {
            setSelection(next);
            grid.current?.focus();
          }}
        />
      )}
    </div>
  );
}

const likeUrl = (entry: Entry, { view, where }: Query) =>
  browseUrl({ view, where, like: entry.id });

type Shared = {
  query: Query;
  view: View;
  columns: Columns;
  press: (index: number, event: MouseEvent) => void;
};
type EntriesProps = Shared & {
  layout: Layout;
  tile: number;
  window: Window;
  selection: Selection;
  cursor?: number;
  onSeen: (from: number, ids: string[]) => void;
  selectGroup: (first: number, size: number) => void;
};

function Entries({
  layout,
  tile,
  window,
  selection,
  cursor,
  onSeen,
  selectGroup,
  ...shared
}: EntriesProps) {
  const { first, last, from, to, top, shift } = window;
  const { at, failed } = useEntries(shared.query, first, last);
  const indices = Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
  useEffect(() =>
    onSeen(
      from,
      indices.flatMap((index) => (from <= index && index <= to && at(index)?.entry.id) || []),
    ),
  );
  const sections = layout.heading
    ? layout.sections.filter((one) => one.first <= last && one.first + one.count > first)
    : [];
  return (
    <>
      {sections.map((section) => {
        // A section can be taller than an element may be, so only its part near the view is drawn.
        const [y1, y2] = [
          Math.max(section.top, top - 5000),
          Math.min(section.bottom, top + 10_000),
        ];
        return (
          <div
            key={section.first}
            className={styles.section}
            style={{ top: y1 - shift, height: y2 - y1 }}
          >
            <h2 style={{ height: layout.heading }}>
              <ClassLabel name={section.name} after={count(section.count)} whole />
              {section.count <= MOST_IN_A_RANGE && (
                <button type="button" onClick={() => selectGroup(section.first, section.count)}>
                  Select all
                </button>
              )}
            </h2>
          </div>
        );
      })}
      {indices.map((index) => {
        const entry = at(index)?.entry;
        const place = placeOf(layout, index);
        return (
          <Cell
            key={index}
            {...shared}
            index={index}
            entry={entry}
            left={tile && PADDING + place.column * (tile + GAP)}
            top={place.top - shift + (tile && !layout.heading ? PADDING : 0)}
            width={tile}
            height={layout.rowHeight - (tile && GAP)}
            isChosen={entry !== undefined && isSelected(selection, entry.id)}
            isActive={index === cursor}
          />
        );
      })}
      {failed && (
        <div className={styles.failed} style={{ top: top - shift }}>
          <Failed error={failed.error} retry={failed.refetch} />
        </div>
      )}
    </>
  );
}

type CellProps = Shared & {
  index: number;
  entry?: Entry;
  isChosen: boolean;
  isActive: boolean;
} & Record<"left" | "top" | "width" | "height", number>;

const Cell = memo(function Cell({
  query,
  view,
  columns,
  press,
  index,
  entry,
  isChosen,
  isActive,
  width,
  ...place
}: CellProps) {
  const style: CSSProperties = { ...place, width: width || "100%" };
  if (!entry) return <div className={styles.entry} style={style} data-loading />;
  return (
    <div
      id={`entry-${index}`}
      className={styles.entry}
      style={style}
      role="option"
      tabIndex={-1}
      aria-label={[entry.name, entry.id === entry.item ? null : entry.boxes[0]?.name]
        .filter(Boolean)
        .join(": ")}
      aria-selected={isChosen}
      data-active={isActive || undefined}
      data-out={(entry.excluded && !query.where?.includes("excluded")) || entry.gone || undefined}
    >
      <Link
        to={itemUrl(entry, query)}
        tabIndex={-1}
        draggable={false}
        onClick={(event) => press(index, event)}
      >
        {view === "rows" ? (
          <RowContent entry={entry} columns={columns} />
        ) : (
          <TileContent entry={entry} view={view} width={width} />
        )}
        <span className={styles.check} data-check>
          <CheckboxIndicator checked={isChosen} size="xs" radius="sm" />
        </span>
      </Link>
      <ActionIcon
        component={Link}
        to={likeUrl(entry, query)}
        className={styles.like}
        variant="default"
        size={24}
        tabIndex={-1}
        title="More like this"
        aria-label="More like this"
      >
        <ScanSearch size={14} />
      </ActionIcon>
    </div>
  );
});
