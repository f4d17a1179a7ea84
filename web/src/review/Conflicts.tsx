import { Button, Group, Modal, Paper, SimpleGrid, Stack, Text } from "@mantine/core";
import { useTimeout } from "@mantine/hooks";
import { useMutation, useQuery } from "@tanstack/react-query";
import { GitCompareArrows } from "lucide-react";
import { useState, useSyncExternalStore } from "react";
import { api, labelsChanged, queryClient, type Schemas, unwrap } from "../api/client";
import { imageUrl } from "../editor/images";
import { ClassName, useClassColour } from "../ui/classes";
import { counted } from "../ui/format";
import { Outline } from "../ui/Outline";
import { notifyError } from "../ui/states";
import { timeOf } from "./panels";
import css from "./review.module.css";
import { CONFLICTS } from "./storage";

type Conflict = Schemas["Conflict"];
type Box = Schemas["ItemBox"];

// The dialog may open under a hand that is busy with something else.
const READING_MS = 700;

let resolutions = 0;
const listeners = new Set<() => void>();
const subscribe = (listener: () => void) => {
  listeners.add(listener);
  return () => void listeners.delete(listener);
};

/** How many conflicts have been settled in this tab. An open item may be one of them. */
export const useResolutions = () => useSyncExternalStore(subscribe, () => resolutions);

/** The reviewer's open conflicts: a button that counts them, and a dialog that opens on a new one. */
export function Conflicts({ reviewer }: { reviewer: string }) {
  const { data: conflicts = [] } = useQuery({
    queryKey: [CONFLICTS, reviewer],
    queryFn: () =>
      unwrap(api.GET("/api/review/conflicts", { params: { query: { reviewer } } })) as Promise<
        Conflict[]
      >,
  });
  const [putOff, setPutOff] = useState<readonly number[]>([]);
  const conflict = conflicts.find(({ id }) => !putOff.includes(id));
  if (!conflicts.length) return null;
  const later = () => setPutOff(conflicts.map(({ id }) => id));
  return (
    <>
      <Button
        size="compact-sm"
        variant="light"
        color="yellow"
        leftSection={<GitCompareArrows size={15} />}
        onClick={() => setPutOff([])}
      >
        {counted(conflicts.length, "conflict")}
      </Button>
      {conflict && (
        <Modal
          opened
          onClose={later}
          closeOnClickOutside={false}
          size={conflict.subject.text == null ? 980 : "lg"}
          title={`Two answers on ${conflict.subject.title}`}
        >
          <Sides
            key={`${conflict.id} ${conflict.version}`}
            conflict={conflict}
            reviewer={reviewer}
            later={later}
          />
        </Modal>
      )}
    </>
  );
}

function Sides({
  conflict,
  reviewer,
  later,
}: {
  conflict: Conflict;
  reviewer: string;
  later: () => void;
}) {
  const { subject, mine, theirs, changes, differences } = conflict;
  const [isRead, setRead] = useState(false);
  useTimeout(() => setRead(true), READING_MS, { autoInvoke: true });
  const resolve = useMutation({
    mutationFn: (keep: Schemas["Resolution"]["keep"]) => {
      const body = {
        request: crypto.randomUUID(),
        reviewer,
        conflict: conflict.id,
        version: conflict.version,
        keep,
      };
      return unwrap(api.POST("/api/review/resolve", { body }));
    },
    onError: notifyError,
    onSuccess: () => {
      resolutions++;
      for (const listener of listeners) listener();
      void labelsChanged();
    },
    onSettled: () => queryClient.invalidateQueries({ queryKey: [CONFLICTS] }),
  });
  const choice = (keep: Schemas["Resolution"]["keep"]) => ({
    disabled: !isRead || resolve.isPending,
    onClick: () => resolve.mutate(keep),
  });
  const side = (title: string, own: Conflict["mine"], other: Conflict["mine"], lines: string[]) => (
    <Paper withBorder p="sm" component="section" aria-label={title}>
      <Stack gap={6}>
        <Text fw={600}>{title}</Text>
        {subject.text == null ? (
          <div className={css.compared}>
            <LabelledImage subject={subject} boxes={own.boxes} shared={other.boxes} />
          </div>
        ) : (
          <ClassName name={own.label ?? "In dispute"} />
        )}
        {lines.map((line) => (
          <Text key={line} size="sm" c="dimmed">
            {line}
          </Text>
        ))}
      </Stack>
    </Paper>
  );
  return (
    // The focus starts here and not on a button, so that a stray Enter chooses nothing.
    <Stack gap="md" tabIndex={-1} data-autofocus style={{ outline: 0 }}>
      <Text size="sm">
        {changes.length
          ? "It was changed while you had it open."
          : "People's labels on it differ from your answer."}{" "}
        Your answer is stored, and counts only if you choose it. Both stay in the item's history.
      </Text>
      {subject.text != null && (
        <Text
          size="sm"
          lineClamp={5}
          dir="auto"
          p="sm"
          bg="var(--app-ground)"
          bdrs="md"
          style={{ overflowWrap: "anywhere" }}
        >
          {subject.text}
        </Text>
      )}
      <SimpleGrid cols={2} spacing="sm">
        {side(
          "As it is now",
          theirs,
          mine,
          changes
            .slice(-3)
            .map((one) => `${one.reviewer}, ${timeOf(one)}: ${one.summary.join(". ")}.`),
        )}
        {side("With your answer", mine, theirs, [`${differences.join(". ") || "No change"}.`])}
      </SimpleGrid>
      <Group gap="xs">
        <Button variant="subtle" color="gray" mr="auto" onClick={later}>
          Decide later
        </Button>
        <Button variant="default" {...choice("theirs")}>
          Leave it as it is
        </Button>
        <Button variant={conflict.can_merge ? "default" : "filled"} {...choice("mine")}>
          Use my answer
        </Button>
        {conflict.can_merge && (
          <Button {...choice("both")}>Use mine, and keep their new boxes</Button>
        )}
      </Group>
    </Stack>
  );
}

type ImageProps = { subject: Schemas["Subject"]; boxes: readonly Box[]; shared?: readonly Box[] };

/** An image with people's boxes, which fills its parent. Those that are `shared` are faint. */
export function LabelledImage({ subject, boxes, shared = [] }: ImageProps) {
  const colourOf = useClassColour();
  const [width, height] = [subject.width ?? 1000, subject.height ?? 1000];
  const keyOf = ({ name, box, ignore, text, mask, obb, keypoints, attributes }: Box) =>
    JSON.stringify([name, box.map(Math.round), ignore, text, mask, obb, keypoints, attributes]);
  const common = new Set(shared.map(keyOf));
  return (
    <svg
      className={css.labelled}
      viewBox={`0 0 ${width} ${height}`}
      fontSize={Math.max(width, height) / 38}
      role="img"
      aria-label={counted(boxes.length, "box", "boxes")}
    >
      <image href={imageUrl(subject.item)} width={width} height={height} />
      {boxes.map((one, at) => {
        const [x1 = 0, y1 = 0] = one.box;
        const values = Object.entries(one.attributes ?? {}).map((pair) => pair.join(" "));
        return (
          // biome-ignore lint/suspicious/noArrayIndexKey: two boxes can be identical.
          <g key={at} color={colourOf(one.name)} data-shared={common.has(keyOf(one)) || undefined}>
            <Outline object={one} image={{ width, height }} scale={900 / Math.max(width, height)} />
            <text x={x1} y={y1} dx="0.25em" dy="1.1em">
              {[one.name ?? "unsure", one.text, values.join(", ")].filter(Boolean).join(": ")}
            </text>
          </g>
        );
      })}
    </svg>
  );
}
