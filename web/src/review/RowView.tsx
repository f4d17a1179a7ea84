import { Alert, Button, Group, Paper, Stack, Text } from "@mantine/core";
import { ImageOff } from "lucide-react";
import { useEffect, useEffectEvent, useState } from "react";
import type { Schemas } from "../api/client";
import { ClassPicker } from "../editor/ClassPicker";
import { imageUrl, useImage } from "../editor/images";
import { Action } from "../editor/panel";
import { useShortcuts } from "../keys/shortcuts";
import { ClassName } from "../ui/classes";
import { count, counted, percent } from "../ui/format";
import { ClassChecklist, type Verdicts } from "./ClassChecklist";
import type { EditorProps } from "./contract";
import css from "./review.module.css";

type RowProps = EditorProps<Schemas["RowItem"], Verdicts>;
type Field = readonly [name: string, value: string];

const PROSE_CHARACTERS = 40;
// Laying out more than this at once would hold up the page.
const FIRST_CHARACTERS = 6000;
const FIRST_CELLS = 120;

const isProse = ([name, value]: Field) => name === "text" || value.length > PROSE_CHARACTERS;

/** A row of a table, or an image to classify as a whole, with the classes to choose from. */
export function RowView(props: RowProps) {
  const { item, ...host } = props;
  useShortcuts("This row", [
    { keys: "k", label: host.onSkip && "Skip", disabled: !host.onSkip, run: () => host.onSkip?.() },
  ]);

  return (
    <div className={css.row}>
      <RowFields item={item} onSeen={host.onSeen} />
      <aside className={css.choices} aria-label="Label">
        {item.multi_label ? <ClassChecklist {...props} /> : <OneClass {...props} />}
        {host.onSkip && (
          <section>
            <Action w="100%" shortcut="K" run={host.onSkip}>
              Skip
            </Action>
          </section>
        )}
      </aside>
    </div>
  );
}

function OneClass({ item, onSubmit, onUndoAnswer }: RowProps) {
  const { ticket, label, absent = [], probabilities = [], votes = [] } = item;
  const suggested = ticket.name;
  const isNone = !label && item.classes.every((name) => absent.includes(name));
  const choose = (name: string) => onSubmit([{ ticket, label: name }]);
  const agree = () => suggested && choose(suggested);
  const none = () => onSubmit([{ ticket, absent: item.classes }]);
  useShortcuts("This row", [
    { keys: "y", label: "Take the suggestion", disabled: !suggested, run: agree },
    { keys: "n", label: "None of these", run: none },
    { keys: ["u", "Ctrl+z"], label: "Undo the last answer", shown: "u", run: onUndoAnswer },
  ]);
  return (
    <>
      {(label || isNone) && (
        <section>
          <h2>Labelled by people</h2>
          {label ? <ClassName name={label} /> : "None of these"}
        </section>
      )}
      {suggested && (
        <section>
          <h2>Suggested</h2>
          <Group gap="xs" wrap="nowrap" fw={600}>
            <ClassName name={suggested} />
            <Text size="sm" c="dimmed" mr="auto">
              {percent(new Map(probabilities).get(suggested))}
            </Text>
            <Action flex="none" shortcut="Y" variant="filled" run={agree}>
              Agree
            </Action>
          </Group>
        </section>
      )}
      <section>
        <ClassPicker
          classes={item.classes}
          title="Choose its class"
          value={label}
          suggested={suggested}
          shares={probabilities}
          onChoose={choose}
        />
        <Action mt={6} shortcut="N" pressed={isNone} run={none}>
          None of these
        </Action>
      </section>
      <section className={css.votes}>
        {votes.length > 0 && <h2>{ticket.kind === "ruling" ? "Answers" : "Votes"}</h2>}
        {votes.map(([who, name], at) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: a reviewer may have answered two copies.
          <Group key={at} justify="space-between" wrap="nowrap" fz="sm" py={2}>
            <Text inherit c="dimmed" truncate title={who}>
              {who}
            </Text>
            <ClassName name={name} />
          </Group>
        ))}
      </section>
    </>
  );
}

/** A row's image and columns. Long ones are shown in part, until more is asked for. */
export function RowFields({ item, onSeen }: { item: Schemas["RowItem"]; onSeen: () => void }) {
  const { fields } = item;
  const seen = useEffectEvent(onSeen);
  useEffect(() => void (item.has_image || seen()), [item.has_image]);
  const cells = fields.filter((field) => !isProse(field));
  const [shownCells, setShownCells] = useState(FIRST_CELLS);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it.
    <article className={css.reading} tabIndex={0}>
      <Paper withBorder p="xl" maw={820} mx="auto">
        <Stack gap="lg">
          {item.has_image && (
            <RowImage id={item.ticket.item} isAll={!fields.length} onSeen={onSeen} />
          )}
          {fields.filter(isProse).map((field) => (
            <Prose key={field[0]} field={field} />
          ))}
          {cells.length > 0 && (
            <dl className={css.cells}>
              {cells.slice(0, shownCells).map(([name, value]) => (
                <div key={name}>
                  <dt title={name}>{name}</dt>
                  <dd dir="auto">{value}</dd>
                </div>
              ))}
            </dl>
          )}
          {cells.length > shownCells && (
            <Button variant="default" onClick={() => setShownCells(cells.length)}>
              Show {counted(cells.length - shownCells, "more column")}
            </Button>
          )}
          {!fields.length && !item.has_image && (
            <Text c="dimmed">This row has no columns to show.</Text>
          )}
        </Stack>
      </Paper>
    </article>
  );
}

function Prose({ field: [name, value] }: { field: Field }) {
  const [shown, setShown] = useState(FIRST_CHARACTERS);
  return (
    <div>
      <Text size="xs" c="dimmed" fw={500} mb={4} truncate>
        {name}
      </Text>
      <p className={css.prose} dir="auto">
        {value.slice(0, shown)}
      </p>
      {value.length > shown && (
        <Button variant="default" size="xs" mt="sm" onClick={() => setShown(shown * 10)}>
          Show more ({count(value.length - shown)} characters are left)
        </Button>
      )}
    </div>
  );
}

/** A row that is nothing but its image can't be answered without it. */
function RowImage({ id, isAll, onSeen }: { id: string; isAll: boolean; onSeen: () => void }) {
  const [image] = useImage(imageUrl(id));
  const seen = useEffectEvent(onSeen);
  const isSeen = Boolean(image) || (image === null && !isAll);
  useEffect(() => void (isSeen && seen()), [isSeen]);
  if (image !== null) return image && <img className={css.whole} src={image.src} alt="" />;
  return (
    <Alert color="yellow" icon={<ImageOff size={18} />} title="This row's image can't be shown">
      Its file has moved or changed, or the server is out of reach.
    </Alert>
  );
}
