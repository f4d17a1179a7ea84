/** The parts of the side panel, and the notices, that both editors have. */

import { Button, type ButtonProps, Group, Progress, Text, UnstyledButton } from "@mantine/core";
import { useVirtualizer } from "@tanstack/react-virtual";
import { Check, CircleDashed, CircleHelp, X } from "lucide-react";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { count } from "../ui/format";
import { Message } from "../ui/states";
import css from "./editor.module.css";
import type { Verdict } from "./types";

const ROW_HEIGHT = 28;
const NOTICE_MS = 7000;
const SIGNS = {
  open: [CircleDashed, "var(--mantine-color-dimmed)"],
  confirmed: [Check, "var(--mantine-color-teal-text)"],
  rejected: [X, "var(--mantine-color-red-text)"],
  unsure: [CircleHelp, "var(--mantine-color-yellow-text)"],
} as const;

type ActionProps = ButtonProps & {
  shortcut?: string;
  title?: string;
  pressed?: boolean;
  run: () => void;
};

/** A small button that shows its key. */
export function Action({ shortcut, pressed, run, children, ...look }: ActionProps) {
  return (
    <Button
      size="compact-sm"
      px={7}
      fz="xs"
      variant={pressed ? "light" : "default"}
      aria-pressed={pressed}
      onClick={run}
      {...look}
    >
      {children}
      {shortcut && <kbd className={css.key}>{shortcut}</kbd>}
    </Button>
  );
}

type TallyProps = {
  verdicts: readonly Verdict[];
  none: string;
  decideRest: (right: boolean) => void;
  disabled?: boolean;
};

/** How many objects are left to decide, with the buttons that decide them all. */
export function Tally({ verdicts, none, decideRest, disabled }: TallyProps) {
  const having = (verdict: Verdict) => verdicts.filter((one) => one === verdict).length;
  const share = (verdict: Verdict) => (100 * having(verdict)) / Math.max(verdicts.length, 1);
  const [left, all] = [having("open"), count(verdicts.length)];
  return (
    <div className={css.section}>
      <Group gap={10} wrap="nowrap" mb={6}>
        <Text size="sm" fw={600} flex="none" data-testid="left">
          {left ? `${count(left)} of ${all} left` : verdicts.length ? `All ${all} decided` : none}
        </Text>
        <Progress.Root size={4} flex={1} aria-hidden>
          <Progress.Section value={share("confirmed")} color="teal" withAria={false} />
          <Progress.Section value={share("unsure")} color="yellow" withAria={false} />
          <Progress.Section value={share("rejected")} color="red" withAria={false} />
        </Progress.Root>
      </Group>
      <Group gap={4} grow>
        <Action shortcut="A" disabled={disabled || !left} run={() => decideRest(true)}>
          Confirm the rest
        </Action>
        <Action shortcut="R" disabled={disabled || !left} run={() => decideRest(false)}>
          Reject the rest
        </Action>
      </Group>
    </div>
  );
}

interface ListProps<Row> {
  label: string;
  rows: readonly Row[];
  selected: Row | undefined;
  verdictOf: (row: Row) => Verdict;
  onSelect: (row: Row) => void;
  empty: ReactNode;
  children: (row: Row) => ReactNode;
}

/** A list of objects of any length, which keeps the selected one in view. */
export function ObjectList<Row>({
  label,
  rows,
  selected,
  verdictOf,
  onSelect,
  empty,
  children,
}: ListProps<Row>) {
  const scroller = useRef<HTMLDivElement>(null);
  const list = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_HEIGHT,
    overscan: 10,
    scrollPaddingStart: ROW_HEIGHT,
    scrollPaddingEnd: ROW_HEIGHT,
  });
  const at = selected ? rows.indexOf(selected) : -1;
  useEffect(() => {
    if (at >= 0) list.scrollToIndex(at);
  }, [at, list]);
  return (
    <div className={css.list} ref={scroller} tabIndex={-1}>
      {/* Not a listbox, whose keys would be its own: the editor's arrows move through it. */}
      <div role="tree" aria-label={label} style={{ height: list.getTotalSize() }}>
        {list.getVirtualItems().map(({ index, start }) => {
          const row = rows[index] as Row;
          const verdict = verdictOf(row);
          const [Sign, colour] = SIGNS[verdict];
          return (
            <UnstyledButton
              key={index}
              component="div"
              role="treeitem"
              aria-selected={index === at}
              data-verdict={verdict}
              className={css.row}
              style={{ top: start, height: ROW_HEIGHT }}
              onClick={() => onSelect(row)}
            >
              <Sign size={14} color={colour} aria-label={verdict} />
              {children(row)}
            </UnstyledButton>
          );
        })}
      </div>
      {!rows.length && (
        <Text size="sm" c="dimmed" p="md" ta="center">
          {empty}
        </Text>
      )}
    </div>
  );
}

/** A line of text over the foot of the image. A warning is announced at once. */
export function Notice({ warns, children }: { warns?: boolean; children: ReactNode }) {
  return (
    <div className={css.notice} role={warns ? "alert" : "status"}>
      {children}
    </div>
  );
}

/** A passing notice, and the function that gives it. Null takes it away. */
export function useNotice(): [ReactNode, (text: string | null, warns?: boolean) => void] {
  const [said, setSaid] = useState<{ text: string; warns: boolean } | null>(null);
  useEffect(() => {
    const timer = said && setTimeout(() => setSaid(null), NOTICE_MS);
    return () => clearTimeout(timer ?? undefined);
  }, [said]);
  const notice = said && (
    <Notice warns={said.warns}>
      <Message text={said.text} />
    </Notice>
  );
  return [notice, (text, warns = true) => setSaid(text ? { text, warns } : null)];
}
