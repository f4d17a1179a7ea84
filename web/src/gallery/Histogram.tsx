import { RangeSlider } from "@mantine/core";
import { type PointerEvent, useRef, useState } from "react";
import type { Schemas } from "../api/client";
import { count } from "../ui/format";
import type { Range } from "./filter";
import styles from "./Sidebar.module.css";

type Bins = [from: number, to: number];
type Props = {
  histogram: Schemas["Histogram"];
  label: string;
  range: Range;
  onChange: (range: Range) => void;
};

/** A number to three figures, as a filter can spell it. */
const short = (value: number) => (Number.isInteger(value) ? value : Number(value.toPrecision(3)));

/** A field's counts as bars. Dragging over them, or moving the handles, chooses a range. */
export function Histogram({ histogram: { edges, counts, unit }, label, range, onChange }: Props) {
  const [dragged, setDragged] = useState<Bins>();
  const origin = useRef<number>(undefined);
  const nearest = (value: number) => {
    const gaps = edges.map((edge) => Math.abs(edge - value));
    return gaps.indexOf(Math.min(...gaps));
  };
  const [from, to] = dragged ?? [
    range[0] === null ? 0 : nearest(range[0]),
    range[1] === null ? counts.length : nearest(range[1]),
  ];
  const edge = (at: number) => short(edges[at] as number);
  const most = Math.max(1, ...counts);

  function commit([low, high]: Bins) {
    origin.current = undefined;
    setDragged(undefined);
    onChange([low > 0 ? edge(low) : null, high < counts.length ? edge(high) : null]);
  }

  function binsAt({ clientX, currentTarget }: PointerEvent): Bins {
    const { left, width } = currentTarget.getBoundingClientRect();
    const bin = Math.max(
      0,
      Math.min(Math.floor(((clientX - left) / width) * counts.length), counts.length - 1),
    );
    origin.current ??= bin;
    return [Math.min(bin, origin.current), Math.max(bin, origin.current) + 1];
  }

  const [low, high] = dragged
    ? [edge(from), edge(to)]
    : [range[0] ?? edge(0), range[1] ?? edge(counts.length)];
  const isOpenEnded = to === counts.length && edge(to) > 10 * edge(to - 1) && to > 2;
  return (
    <div className={styles.histogram}>
      <div
        className={styles.bars}
        role="img"
        aria-label={`Histogram of ${label}`}
        onPointerDown={(event) => {
          event.currentTarget.setPointerCapture(event.pointerId);
          setDragged(binsAt(event));
        }}
        onPointerMove={(event) => origin.current !== undefined && setDragged(binsAt(event))}
        onPointerUp={(event) => origin.current !== undefined && commit(binsAt(event))}
      >
        {counts.map((entries, bin) => (
          <span
            key={edges[bin]}
            title={`${edge(bin)} to ${edge(bin + 1)}: ${count(entries)} ${unit}`}
            data-in={(from <= bin && bin < to) || undefined}
          >
            {/* The square root keeps a rare value in sight beside a common one. */}
            <i style={{ height: `${100 * Math.sqrt(entries / most)}%`, minHeight: entries && 2 }} />
          </span>
        ))}
      </div>
      <RangeSlider
        size={2}
        thumbSize={11}
        min={0}
        max={counts.length}
        minRange={1}
        label={null}
        value={[from, to]}
        onChange={setDragged}
        onChangeEnd={commit}
        thumbFromLabel={`Least ${label}`}
        thumbToLabel={`Greatest ${label}`}
      />
      <div className={styles.ends}>
        <span>{low}</span>
        <span>{isOpenEnded ? `${edge(to - 1)}+` : high}</span>
      </div>
    </div>
  );
}
