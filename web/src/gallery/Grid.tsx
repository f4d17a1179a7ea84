import { useDebouncedCallback } from "@mantine/hooks";
import {
  type ReactNode,
  type Ref,
  useImperativeHandle,
  useLayoutEffect,
  useRef,
  useState,
} from "react";
import { flushSync } from "react-dom";
import styles from "./Gallery.module.css";
import { indexAt, type Layout, placeOf, type Scroll, scrolled, scrollTo, TALLEST } from "./layout";

export type GridHandle = {
  /** Scrolls just enough to show an entry. */
  reveal: (index: number) => void;
  focus: () => void;
};

/** The entries from `first` to `last` are to be drawn, and those from `from` to `to` are in view. */
export type Window = {
  first: number;
  last: number;
  from: number;
  to: number;
  top: number;
  shift: number;
};

/** A place in the grid that outlasts a change of layout: an entry, and how far its row is above. */
export type Anchor = { index: number; offset: number };

type Props = {
  ref: Ref<GridHandle>;
  layout: Layout;
  viewport: number;
  start: Anchor;
  onScroll: (anchor: Anchor) => void;
  label: string;
  activeId?: string;
  children: (window: Window) => ReactNode;
};

/** A scrolling area of any height, which draws only what is in or near view. */
export function Grid({ ref, layout, viewport, start, onScroll, label, activeId, children }: Props) {
  const { height, columns, rowHeight, heading, total } = layout;
  const element = useRef<HTMLDivElement>(null);
  const anchor = useRef(start);
  const topOf = ({ index, offset }: Anchor) =>
    index || offset ? placeOf(layout, index).top + offset : 0;
  const [scroll, setScroll] = useState(() => scrollTo(topOf(start), height, viewport));
  const latest = useRef(scroll);

  function move(next: Scroll) {
    latest.current = next;
    setScroll(next);
    const index = indexAt(layout, next.top);
    anchor.current = { index, offset: next.top ? next.top - placeOf(layout, index).top : 0 };
    onScroll(anchor.current);
  }

  function jump(top: number) {
    move(scrollTo(top, height, viewport));
    element.current?.scrollTo({ top: latest.current.bar });
  }

  // On a mapped scroll bar, a wheel makes the bar run ahead. It is put right during a pause.
  const settle = useDebouncedCallback(() => flushSync(() => jump(latest.current.top)), 200);

  // biome-ignore lint/correctness/useExhaustiveDependencies: it keeps the place when these change.
  useLayoutEffect(() => jump(topOf(anchor.current)), [height, columns, rowHeight, viewport]);

  useImperativeHandle(ref, () => ({
    focus: () => element.current?.focus({ preventScroll: true }),
    reveal(index) {
      const { top } = placeOf(layout, index);
      // The bar of actions covers the bottom of the view.
      const lowest = top + rowHeight + BAR - viewport;
      if (top - heading < latest.current.top) jump(top - heading);
      else if (lowest > latest.current.top) jump(Math.min(lowest, top - heading));
    },
  }));

  const [{ top }, spare] = [scroll, Math.max(2 * rowHeight, viewport / 2)];
  const last = (y: number) => Math.min(indexAt(layout, y, columns - 1), total - 1);
  return (
    <div
      ref={element}
      className={styles.scroller}
      role="listbox"
      aria-label={label}
      aria-multiselectable
      aria-activedescendant={activeId}
      tabIndex={0}
      onScroll={({ currentTarget: { scrollTop } }) => {
        if (Math.abs(scrollTop - latest.current.bar) < 0.5) return;
        move(scrolled(latest.current, scrollTop, height, viewport));
        if (height > TALLEST) settle();
      }}
    >
      <div className={styles.canvas} style={{ height: Math.min(height, TALLEST) }}>
        {children({
          first: indexAt(layout, top - spare),
          last: last(top + viewport + spare),
          from: indexAt(layout, top + rowHeight / 3),
          to: last(top + viewport - rowHeight / 2),
          top,
          shift: top - scroll.bar,
        })}
      </div>
    </div>
  );
}

/** The room left below the last row, in pixels. */
export const BAR = 72;
