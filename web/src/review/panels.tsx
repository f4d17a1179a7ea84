/** The panels beside an opened item: what its sources said, and what people did. */

import { Accordion, Badge, Button, Group, Stack, Text, Timeline } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { EyeOff, History, SearchX } from "lucide-react";
import { useState } from "react";
import { api, LABELS, labelsChanged, type Schemas, unwrap } from "../api/client";
import { cropUrl } from "../editor/images";
import { ClassName } from "../ui/classes";
import { counted } from "../ui/format";
import { Empty, Loaded, notifyError } from "../ui/states";
import type { Answering } from "./answering";
import css from "./review.module.css";

const FIRST_LABELS = 60;
const STATE_COLOURS: Record<string, string> = {
  accepted: "teal",
  confirmed: "teal",
  present: "teal",
  unsure: "yellow",
  unresolved: "yellow",
  disputed: "yellow",
  "in conflict": "yellow",
  rejected: "red",
};

function State({ name }: { name: string }) {
  return (
    <Badge size="sm" flex="none" color={STATE_COLOURS[name] ?? "gray"}>
      {name}
    </Badge>
  );
}

/** What `explain` says of an item: each label with the rule and the sources behind it. */
export function EvidencePanel({ id }: { id: string }) {
  const [most, setMost] = useState(FIRST_LABELS);
  const evidence = useQuery({
    queryKey: [LABELS, "evidence", id],
    queryFn: ({ signal }) =>
      unwrap(api.GET("/api/review/evidence", { params: { query: { id } }, signal })),
    gcTime: 0,
  });
  return (
    <Loaded query={evidence}>
      {({ withheld, run, labels = [], sources = [], paths = [], text }) => {
        if (withheld)
          return (
            <Empty title="Hidden" icon={EyeOff}>
              {withheld}
            </Empty>
          );
        if (!labels.length && !sources.length) {
          return (
            <Empty title="No evidence yet" icon={SearchX}>
              No model or dataset has examined this item.
            </Empty>
          );
        }
        return (
          <div className={css.evidence}>
            {labels.length > 0 && <h2>{run ? `Labels of run ${run}` : "Label"}</h2>}
            <Accordion
              defaultValue="0"
              chevronSize={14}
              transitionDuration={0}
              classNames={{ label: css.summary }}
            >
              {labels.slice(0, most).map((label, at) => (
                // biome-ignore lint/suspicious/noArrayIndexKey: labels have no id, and never move.
                <Accordion.Item key={at} value={String(at)}>
                  <Accordion.Control px="sm" onMouseDown={(event) => event.preventDefault()}>
                    {label.box && (
                      <img src={cropUrl(id, squareOf(label.box), 64)} alt="" loading="lazy" />
                    )}
                    <ClassName name={label.name ?? "No label"} />
                    <Text component="output" size="xs" c="dimmed" ml="auto">
                      {label.score?.toFixed(2)}
                    </Text>
                    <State name={label.state} />
                  </Accordion.Control>
                  <Accordion.Panel styles={{ content: { padding: "0 12px 10px" } }}>
                    <Text size="xs" mb={6}>
                      {[label.rule, ...label.reasons].join(" ")}
                    </Text>
                    <Parts parts={label.parts} />
                  </Accordion.Panel>
                </Accordion.Item>
              ))}
            </Accordion>
            {labels.length > most && (
              <Button variant="subtle" size="xs" fullWidth onClick={() => setMost(labels.length)}>
                Show {counted(labels.length - most, "more label")}
              </Button>
            )}
            {sources.length > 0 && <h2>Sources</h2>}
            {sources.map(({ source, said }) => (
              <p key={source + said}>
                <b>{source}</b>
                {said}
              </p>
            ))}
            {text && <h2>Text that was read</h2>}
            {text && <p dir="auto">{text}</p>}
            {paths.length > 0 && <h2>{paths.length > 1 ? "Files" : "File"}</h2>}
            {paths.map((path) => (
              <p key={path}>{path}</p>
            ))}
          </div>
        );
      }}
    </Loaded>
  );
}

function squareOf([x1 = 0, y1 = 0, x2 = 0, y2 = 0]: readonly number[]): number[] {
  const half = Math.max(x2 - x1, y2 - y1, 8) / 2;
  const [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
  return [x - half, y - half, x + half, y + half].map(Math.round);
}

function Parts({ parts }: { parts: Schemas["Part"][] }) {
  return (
    <table className={css.parts}>
      <tbody>
        {parts.map(({ source, said, score }, at) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: a source may say the same thing twice.
          <tr key={at}>
            <th>{source}</th>
            <td>{said}</td>
            <td>{score?.toFixed(2)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** The time of a change, in the reader's own zone. */
export const timeOf = ({ when }: { when: string }) =>
  new Date(when).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

type HistoryProps = { id: string; answering: Answering; hasDraft: boolean; onChanged: () => void };

/** Who changed what on an item, and when. Any earlier answer can be restored. */
export function HistoryPanel({ id, answering, hasDraft, onChanged }: HistoryProps) {
  const { reviewer } = answering;
  const history = useQuery({
    queryKey: [LABELS, "history", id, reviewer],
    queryFn: ({ signal }) =>
      unwrap(api.GET("/api/review/history", { params: { query: { id, reviewer } }, signal })),
    gcTime: 0,
  });
  const restore = useMutation({
    mutationFn: (asked: { change: number; version: number }) => {
      const body = { request: crypto.randomUUID(), reviewer, item: id, ...asked };
      return unwrap(api.POST("/api/review/restore", { body }));
    },
    onError: notifyError,
    onSuccess: onChanged,
    onSettled: labelsChanged,
  });
  const look = {
    size: "compact-xs",
    variant: "default",
    disabled: hasDraft || restore.isPending || history.isFetching,
    title: hasDraft ? "Save or discard your draft first" : undefined,
  };
  return (
    <Loaded query={history}>
      {({ changes, hidden, version }) => {
        const kept = `${counted(hidden, "entry is", "entries are")} hidden, so that your own answer stays independent.`;
        if (!changes.length) {
          return (
            <Empty title={hidden ? "Hidden" : "No answers yet"} icon={hidden ? EyeOff : History}>
              {hidden
                ? kept
                : "Every answer on this item will be listed here, and can be restored."}
            </Empty>
          );
        }
        const present = changes.find(({ state, labels }) => state === "standing" && labels);
        return (
          <Stack p="sm" gap="md">
            <Timeline bulletSize={10} lineWidth={2} aria-label="History">
              {changes.map((change) => (
                <Timeline.Item
                  key={`${change.request} ${change.id}`}
                  mt={change === changes[0] ? 0 : "md"}
                  data-change={change.state}
                >
                  <Group gap={6} wrap="nowrap" mt={-5}>
                    <Text size="sm" fw={600} truncate>
                      {change.reviewer}
                    </Text>
                    {change.gold && <State name="gold" />}
                    {change.state !== "standing" && <State name={change.state} />}
                  </Group>
                  <Text size="xs" c="dimmed" mb={2}>
                    {timeOf(change)}
                    {change.origin !== "page" && ` · ${change.origin}`}
                  </Text>
                  <Text
                    size="sm"
                    c={change.state === "standing" ? undefined : "dimmed"}
                    style={{ overflowWrap: "anywhere" }}
                  >
                    {change.summary.join(". ")}.
                  </Text>
                  <Group gap={6} mt={4}>
                    {change.labels && change !== present && change.state !== "in conflict" && (
                      <Button
                        {...look}
                        onClick={() => restore.mutate({ change: change.id, version })}
                      >
                        Restore
                      </Button>
                    )}
                    {change.can_undo && (
                      <Button
                        {...look}
                        onClick={(event) => {
                          if (event.detail > 1) return;
                          answering.undo(change.request, "An earlier answer");
                          onChanged();
                        }}
                      >
                        Take back
                      </Button>
                    )}
                  </Group>
                </Timeline.Item>
              ))}
            </Timeline>
            {hidden > 0 && (
              <Text size="xs" c="dimmed">
                {kept}
              </Text>
            )}
          </Stack>
        );
      }}
    </Loaded>
  );
}
