import { UnstyledButton } from "@mantine/core";
import { ArrowDown, ArrowUp } from "lucide-react";
import type { Entry } from "./address";
import type { Field } from "./filter";
import styles from "./Gallery.module.css";
import { Thumbnail } from "./Thumbnail";
import { ClassLabel, Clipped, Confidence, Marks, WITHOUT_CLASS } from "./Tile";

export const ROW_HEIGHT = 46;
const [NARROW, WIDE] = [110, 320];

/** The table's own columns that are shown, and the widths of all as a CSS grid's template. */
export type Columns = { names: string[]; hasImages: boolean; template: string };

/** As many of the rows' columns as fit a width. Those with long text share what is left. */
export function columnsOf(entries: Entry[], width: number): Columns {
  const longest = new Map<string, number>();
  for (const [name, text] of entries.flatMap(({ row }) => row?.cells ?? [])) {
    longest.set(name, Math.max(longest.get(name) ?? 0, text.length));
  }
  const isWide = (name: string) => (longest.get(name) ?? 0) > 40;
  const hasImages = entries.some((entry) => entry.has_image);
  const classWidth = entries.some(({ row }) => (row?.classes.length ?? 0) > 1) ? 260 : 150;
  let room = width - 370 - classWidth - (hasImages ? 174 : 0);
  const names = [...longest.keys()].filter((name, at) => {
    room -= isWide(name) ? WIDE : NARROW;
    return at === 0 || room > 0;
  });
  const own = names.map((name) => `minmax(0, ${isWide(name) ? 4 : 1}fr)`).join(" ") || "1fr";
  // An image's id is its file's name, which is all that such a row has to read.
  const first = hasImages ? "200px 52px" : "90px";
  return { names, hasImages, template: `${first} ${own} ${classWidth}px 80px 76px` };
}

type HeaderProps = {
  columns: Columns;
  fields: Field[];
  sort: string;
  onSort: (sort: string) => void;
};

/** The table's headings, each of which sorts by its column. */
export function RowsHeader({ columns, fields, sort, onSort }: HeaderProps) {
  function heading(label: string, field?: string) {
    const Arrow = sort === field ? ArrowUp : sort === `-${field}` ? ArrowDown : null;
    return (
      <UnstyledButton
        key={`${label} ${field}`}
        disabled={!field}
        onClick={() => onSort(sort === field ? `-${field}` : (field ?? ""))}
      >
        <Clipped text={label} />
        {Arrow && <Arrow size={12} />}
      </UnstyledButton>
    );
  }
  // A column that is named like a built-in field is spelled in quotes.
  const fieldOf = (name: string) =>
    [`"${name.replaceAll('"', '""')}"`, name].find((one) =>
      fields.some((field) => field.name === one),
    );
  return (
    <div className={styles.rowsHeader} style={{ gridTemplateColumns: columns.template }}>
      {heading("Row", "id")}
      {columns.hasImages && <span />}
      {columns.names.length ? columns.names.map((name) => heading(name, fieldOf(name))) : <span />}
      {heading("Class", "class")}
      {heading("Confidence", "confidence")}
    </div>
  );
}

/** The cells of one row. */
export function RowContent({ entry, columns }: { entry: Entry; columns: Columns }) {
  const { row } = entry;
  const cells = new Map(row?.cells);
  return (
    <div className={styles.cells} style={{ gridTemplateColumns: columns.template }}>
      <span data-dimmed>
        <Clipped text={entry.name} />
      </span>
      {columns.hasImages && (
        <span className={styles.rowImage}>
          {entry.has_image && <Thumbnail item={entry.item} width={null} height={null} size={52} />}
        </span>
      )}
      {(columns.names.length ? columns.names : [""]).map((name) => (
        <span key={name} className={styles.cell} title={cells.get(name)} dir="auto">
          {cells.get(name)}
        </span>
      ))}
      {row?.classes.length ? (
        <span className={styles.rowClasses} title={row.classes.join(", ")}>
          {row.classes.map((name) => (
            <ClassLabel key={name} name={name} />
          ))}
        </span>
      ) : (
        <span data-dimmed>{WITHOUT_CLASS[entry.status]}</span>
      )}
      <span className={styles.line}>{row?.label && <Confidence {...row} />}</span>
      <Marks entry={entry} />
    </div>
  );
}
