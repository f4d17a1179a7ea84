import {
  BadgeCheck,
  Ban,
  Brush,
  Clock,
  EyeOff,
  type LucideIcon,
  Medal,
  WandSparkles,
} from "lucide-react";
import { useApp } from "../api/app";
import { shortNames } from "../editor/classNames";
import { useClassColour } from "../ui/classes";
import { count, counted } from "../ui/format";
import type { Entry, View } from "./address";
import styles from "./Gallery.module.css";
import { useShaped } from "./shapes";
import { Crop, Thumbnail } from "./Thumbnail";

/** The height of the caption under a view's tiles. */
export const captionHeight = (view: View, width: number) =>
  view === "crops" ? 24 : width < 150 && view !== "tracks" ? 0 : 46;

/** What a tile of an image, page, crop or track shows. */
export function TileContent({ entry, view, width }: { entry: Entry; view: View; width: number }) {
  const picture = { item: entry.item, width: entry.width, height: entry.height, size: width };
  const isCrop = view === "crops" || view === "tracks";
  const boxes = useShaped((isCrop && entry.boxes[0]?.id) || entry.item, entry.boxes);
  const box = isCrop ? boxes[0] : undefined;
  const height = captionHeight(view, width);
  return (
    <>
      <div className={styles.picture}>
        {box ? <Crop {...picture} {...box} /> : <Thumbnail {...picture} boxes={boxes} />}
        <Marks entry={entry} />
      </div>
      {height > 0 && (
        <div className={styles.caption} style={{ height }}>
          {box ? (
            <BoxCaption entry={entry} box={box} />
          ) : entry.row ? (
            <RowCaption entry={entry} row={entry.row} />
          ) : (
            <ImageCaption entry={entry} width={width} />
          )}
        </div>
      )}
    </>
  );
}

function ImageCaption({ entry, width }: { entry: Entry; width: number }) {
  const counts = new Map<string, number>();
  const objects = entry.boxes.filter(({ state }) => state !== "ignored");
  for (const { name } of objects.filter(({ matches }) => matches)) {
    if (name) counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  const classes = [...counts].sort(([, one], [, other]) => other - one);
  // As many classes as there is room to spell out, and always the first.
  let room = width - 44;
  const shown = classes.filter(([name], at) => {
    room -= 6.4 * name.length + 36;
    return at === 0 || room > 0;
  });
  const unresolved = objects.filter(
    ({ state, matches }) => matches && state === "unresolved",
  ).length;
  return (
    <>
      <div className={styles.line}>
        <Clipped text={entry.name} />
        {unresolved > 0 && (
          <span
            className={styles.doubt}
            title={counted(unresolved, "unresolved box", "unresolved boxes")}
          >
            {count(unresolved)}
          </span>
        )}
      </div>
      <div
        className={styles.line}
        data-dimmed
        title={classes.map(([name, n]) => `${name} ${n}`).join(", ")}
      >
        {shown.map(([name, boxes]) => (
          <ClassLabel key={name} name={name} after={boxes > 1 ? count(boxes) : undefined} />
        ))}
        {classes.length > shown.length && <span>+{classes.length - shown.length}</span>}
        {!classes.length && whyEmpty(entry)}
      </div>
    </>
  );
}

/** What stands in for the class of a row that has none. */
export const WITHOUT_CLASS: Record<Entry["status"], string> = {
  blind: "Hidden",
  unlabelled: "No label",
  labelled: "No class",
  reviewed: "None of these",
};

function RowCaption({ entry, row }: { entry: Entry; row: NonNullable<Entry["row"]> }) {
  return (
    <>
      <div className={styles.line} title={row.classes.join(", ")}>
        {row.classes.slice(0, 2).map((name) => (
          <ClassLabel key={name} name={name} />
        ))}
        {row.classes.length > 2 && <span>+{row.classes.length - 2}</span>}
        {row.classes.length ? <Confidence {...row} /> : WITHOUT_CLASS[entry.status]}
      </div>
      <div className={styles.line} data-dimmed>
        <Clipped text={entry.name} />
      </div>
    </>
  );
}

function whyEmpty({ status, box_count }: Entry): string {
  if (status === "blind") return "Hidden for a blind answer";
  if (box_count === null) return "Not examined";
  return box_count ? counted(box_count, "other box", "other boxes") : "No boxes";
}

function BoxCaption({
  entry: { track },
  box,
}: {
  entry: Entry;
  box: ReturnType<typeof useShaped>[number];
}) {
  const maker = box.mask_by ? "A machine made its mask" : "A person made its mask";
  const Maker = box.mask_by ? WandSparkles : Brush;
  return (
    <>
      <div className={styles.line}>
        <ClassLabel name={box.name} text={box.text} />
        {box.mask && (
          <Maker size={12} className={styles.maker} role="img" aria-label={maker}>
            <title>{maker}</title>
          </Maker>
        )}
        <Confidence {...box} />
      </div>
      {track && (
        <div
          className={styles.line}
          data-dimmed
          title={`${track.sequence}, frames ${track.first_frame} to ${track.last_frame}`}
        >
          <span>#{track.track}</span>
          <Clipped text={track.sequence} />
          <span className={styles.end}>{counted(track.frames, "frame")}</span>
        </div>
      )}
    </>
  );
}

type Judged = { confidence: number | null; state: string | null; origin: string | null };

/** A machine's confidence, marked if its label is unresolved; or a tick for a person's label. */
export function Confidence({ confidence, state, origin }: Judged) {
  if (origin === "human" || origin === "gold") {
    return <BadgeCheck size={14} className={styles.human} role="img" aria-label="From a person" />;
  }
  const isOpen = state === "unresolved";
  return (
    <span className={isOpen ? styles.doubt : styles.end} title={state ?? undefined}>
      {confidence?.toFixed(2) ?? (isOpen ? "?" : "")}
    </span>
  );
}

const SHORT = 18;
const shortened = new WeakMap<object, Map<string, string>>();

function useShortName(name: string | null) {
  const { classes } = useApp();
  if (!shortened.has(classes))
    shortened.set(
      classes,
      shortNames(
        classes.map((one) => one.name),
        SHORT,
      ),
    );
  return shortened.get(classes)?.get(name ?? "") ?? name;
}

/** A class's name, or the `text` that was read, after a dot in the class's colour. */
export function ClassLabel({
  name,
  text,
  after,
  whole,
}: {
  name: string | null;
  text?: string | null;
  after?: string;
  /** Whether there is room for a long name. */
  whole?: boolean;
}) {
  const short = useShortName(name);
  return (
    <span className={styles.classLabel} title={name ?? undefined}>
      <i style={{ background: useClassColour()(name) }} />
      <Clipped text={text || (whole ? name : short) || "any class"} title={text || name} />
      {after && <b>{after}</b>}
    </span>
  );
}

/** Text that loses its middle if it is too long, since long names mostly differ at one end. */
export function Clipped({ text, title = text }: { text: string; title?: string | null }) {
  const letters = [...text];
  // A name that is shortened already keeps what follows its gap.
  const gap = letters.slice(0, -1).indexOf("…");
  const cut = gap >= 0 ? gap : letters.length - (letters.length > 14 ? 7 : 0);
  return (
    <span className={styles.clipped} title={title ?? undefined} dir="auto">
      <span style={gap >= 0 ? { textOverflow: "clip" } : undefined}>
        {letters.slice(0, cut).join("")}
      </span>
      <span>{letters.slice(cut).join("")}</span>
    </span>
  );
}

/** What is special about an entry: its split, and whether it is excluded, gold, queued or reviewed. */
export function Marks({ entry }: { entry: Entry }) {
  const isWhole = entry.id === entry.item;
  const by = entry.reviewers.length
    ? `Reviewed by ${entry.reviewers.join(", ")}`
    : "Labelled by people";
  const marks: [boolean, LucideIcon, string][] = [
    [entry.status === "blind", EyeOff, "Waits for a blind answer"],
    [entry.gold, Medal, "Gold"],
    [isWhole && entry.queued && entry.status !== "blind", Clock, "Queued for review"],
    [isWhole && !entry.row && entry.status === "reviewed" && !entry.gold, BadgeCheck, by],
  ];
  return (
    <span className={styles.marks}>
      {(entry.excluded || entry.gone) && (
        <span>
          <Ban size={12} /> {entry.gone ? "Removed" : "Excluded"}
        </span>
      )}
      {isWhole && entry.split && <span data-split>{entry.split}</span>}
      {marks.map(
        ([shown, Icon, title]) =>
          shown && (
            <span key={title} title={title} role="img" aria-label={title}>
              <Icon size={12} />
            </span>
          ),
      )}
    </span>
  );
}
