import { Badge, Button, Group, Menu, Text } from "@mantine/core";
import { PencilLine } from "lucide-react";
import { type ComponentType, useEffect, useRef, useState } from "react";
import { ImageEditor } from "../editor/ImageEditor";
import { TrackEditor } from "../tracks/TrackEditor";
import { GLANCE_MS, isDeliberate, lap } from "./attention";
import { CropGrid } from "./CropGrid";
import type { Dealt, EditorProps, ReviewItem } from "./contract";
import { RowGrid } from "./RowGrid";
import { RowView } from "./RowView";
import css from "./review.module.css";

type Host = Omit<EditorProps<ReviewItem, unknown>, "item" | "draft" | "onSeen">;

const EDITORS = {
  image: ImageEditor,
  track: TrackEditor,
  crops: CropGrid,
  grid: RowGrid,
  row: RowView,
};

/**
 * A review item in its editor. Key it by each showing.
 *
 * It passes on one answer at most, and only from a press that was made after the item was seen.
 */
export function Question({ dealt, ...host }: Host & { dealt: Dealt }) {
  const [start] = useState(() => ({ draft: dealt.draft ?? undefined, at: performance.now() }));
  const [seenAt, setSeenAt] = useState<number>();
  const [isReady, setReady] = useState(false);
  const isDone = useRef(false);
  useEffect(() => {
    if (seenAt === undefined) return;
    lap();
    const timer = setTimeout(() => setReady(true), GLANCE_MS);
    return () => clearTimeout(timer);
  }, [seenAt]);

  const mayLeave = (since: number | undefined) =>
    !isDone.current && since !== undefined && isDeliberate(since);
  const leave = (since: number | undefined, go: () => void) => {
    if (!mayLeave(since)) return;
    isDone.current = true;
    go();
  };
  const { onSkip } = host;
  const Editor = EDITORS[dealt.item.type] as ComponentType<EditorProps<ReviewItem, unknown>>;
  return (
    <div
      className={css.question}
      data-item={dealt.item.title}
      data-seen={seenAt !== undefined || undefined}
      data-ready={isReady || undefined}
    >
      <Editor
        item={dealt.item}
        draft={start.draft}
        onDraft={(draft) => isDone.current || host.onDraft(draft)}
        onSeen={() => setSeenAt((at) => at ?? performance.now())}
        onSubmit={(replies) => {
          // With nothing to say and no queue to go on in, the item stays open.
          if (replies.length || onSkip) leave(seenAt, () => host.onSubmit(replies));
        }}
        onSkip={onSkip && (() => leave(start.at, onSkip))}
        onUndoAnswer={() => mayLeave(start.at) && host.onUndoAnswer()}
      />
    </div>
  );
}

/** How far people have labelled an item. */
function standingOf(item: ReviewItem): string | undefined {
  if (item.type === "row") {
    const judged = (item.present?.length ?? 0) + (item.absent?.length ?? 0);
    if (item.multi_label && judged && judged < item.classes.length) return "Partly labelled";
    return item.label || judged >= item.classes.length ? "Labelled" : undefined;
  }
  if (item.type !== "image" || item.ticket.kind === "ruling") return undefined;
  if (item.classes.every((name) => item.complete?.includes(name))) return "Labelled";
  const hasAny = item.complete?.length || item.boxes.some(({ verdict }) => verdict);
  return hasAny ? "Partly labelled" : undefined;
}

/** An item's name, with what is special about the question, and its draft if there is one. */
export function Heading({ dealt, onDiscard }: { dealt: Dealt; onDiscard: () => void }) {
  const { item } = dealt;
  const standing = standingOf(item);
  return (
    <Group gap={8} wrap="nowrap" miw={0}>
      {"ticket" in item && (
        <Text component="h1" size="sm" fw={600} truncate title={item.title}>
          {item.title}
        </Text>
      )}
      {item.blind && (
        <Badge color="gray" flex="none" title="No suggestions are shown, and no file name">
          Blind
        </Badge>
      )}
      {"ticket" in item && item.ticket.kind === "ruling" && (
        <Badge color="yellow" flex="none">
          Disputed
        </Badge>
      )}
      {standing && (
        <Badge color="teal" flex="none">
          {standing}
        </Badge>
      )}
      {dealt.draft != null && (
        <Menu position="bottom-start" width={260}>
          <Menu.Target>
            <Button
              size="compact-xs"
              variant="light"
              flex="none"
              leftSection={<PencilLine size={12} />}
            >
              Draft
            </Button>
          </Menu.Target>
          <Menu.Dropdown>
            <Menu.Label>Your edits are kept for you, and count once you save the item.</Menu.Label>
            <Menu.Item color="red" onClick={onDiscard}>
              Discard the draft
            </Menu.Item>
          </Menu.Dropdown>
        </Menu>
      )}
    </Group>
  );
}
