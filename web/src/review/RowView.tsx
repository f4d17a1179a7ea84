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
import type { EditorProps } from "./contract";
import css from "./review.module.css";

type Field = readonly [name: string, value: string];

const PROSE_CHARACTERS = 40;
// Laying out more than this at once would hold up the page.
const FIRST_CHARACTERS = 6000;
const FIRST_CELLS = 120;

const isProse = ([name, value]: Field) => name === "text" || value.length > PROSE_CHARACTERS;

/** A row of a table, or an image to classify as a whole, with the classes to choose from. */
export function RowView({ item, ...host }: EditorProps<Schemas["RowItem"], never>) {
  const { ticket, label, probabilities = [], votes = [] } = item;
  const suggested = ticket.name;

  const choose = (name: string) => host.onSubmit([{ ticket, label: name }]);
  const agree = () => suggested && choose(suggested);
  useShortcuts("This row", [
    { keys: "y", label: "Take the suggestion", disabled: !suggested, run: agree },
    { keys: "k", label: host.onSkip && "Skip", disabled: !host.onSkip, run: () => host.onSkip?.() },
    { keys: ["u", "Ctrl+z"], label: "Undo the last answer", shown: "u", run: host.onUndoAnswer },
  ]);

  return (
    <div className={css.row}>
      <RowFields item={item} onSeen={host.onSeen} />
      <aside className={css.choices} aria-label="Label">
        {label && (
          <section>
            <h2>Labelled by people</h2>
            <ClassName name={label} />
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
