import { Button, Group, Text, UnstyledButton } from "@mantine/core";
import { Check, CircleHelp, Search } from "lucide-react";
import { useMemo, useState } from "react";
import type { Schemas } from "../api/client";
import { ClassDialog } from "../editor/ClassPicker";
import { classDigits } from "../editor/classNames";
import { Action } from "../editor/panel";
import { useShortcuts } from "../keys/shortcuts";
import { ClassName } from "../ui/classes";
import { count, percent } from "../ui/format";
import type { EditorProps } from "./contract";
import css from "./rows.module.css";

/** The classes that the reviewer has changed: present, absent, or null for not sure. */
export type Verdicts = [name: string, has: boolean | null][];

const WORDS = new Map([
  [true, "present"],
  [false, "absent"],
  [null, "not sure"],
]);

/** A multi-label row's classes, each ticked, unticked or marked as not sure, and saved together. */
export function ClassChecklist({
  item,
  draft,
  ...host
}: EditorProps<Schemas["RowItem"], Verdicts>) {
  const { ticket, classes, present = [], absent = [], probabilities = [], votes = [] } = item;
  const [edits, setEdits] = useState(draft ?? []);
  const [searching, setSearching] = useState(false);
  const digits = useMemo(() => classDigits(classes), [classes]);
  const byDigit = new Map([...digits].map(([name, digit]) => [digit, name]));
  const shares = new Map(probabilities);
  const given = new Map([...present, ...absent].map((name) => [name, present.includes(name)]));
  const voters = (label: string) => votes.filter(([, one]) => one === label).map(([who]) => who);

  // A disputed class starts open, so that saving at once takes no side.
  const start = (name: string) =>
    given.get(name) ?? (ticket.kind === "ruling" ? null : (shares.get(name) ?? 0) > 0.5);
  const verdicts = new Map([...classes.map((name) => [name, start(name)] as const), ...edits]);
  const having = (has: boolean | null) => classes.filter((name) => verdicts.get(name) === has);
  const change = (to: Verdicts) => {
    setEdits(to);
    host.onDraft(to.length ? to : undefined);
  };
  const toggle = (name: string) => change([...edits, [name, !verdicts.get(name)]]);
  // An answer can overturn what people said of a class, but can't make it unknown again.
  const doubt = (name: string) =>
    given.has(name) || change([...edits, [name, verdicts.get(name) === null ? false : null]]);
  const canSave = having(null).length < classes.length;
  const save = () =>
    canSave && host.onSubmit([{ ticket, present: having(true), absent: having(false) }]);

  const keys = [...byDigit.keys()];
  const range = keys.length > 1 ? `${keys[0]}–${keys.at(-1)}` : keys[0];
  const named = (key: string) => byDigit.get(key.slice(-1)) as string;
  useShortcuts("Classes", [
    { keys, label: "Tick or untick a class", shown: range, run: (key) => toggle(named(key)) },
    {
      keys: keys.map((key) => `Shift+${key}`),
      label: "Not sure of a class",
      shown: `Shift+${range}`,
      run: (key) => doubt(named(key)),
    },
    { keys: "/", label: "Find a class", run: () => setSearching(true) },
    { keys: "Enter", label: "Save", run: save },
    {
      keys: ["u", "Ctrl+z"],
      label: "Undo the last edit, and then the last answer",
      shown: "u",
      run: () => (edits.length ? change(edits.slice(0, -1)) : host.onUndoAnswer()),
    },
  ]);

  const unsure = having(null).length;
  return (
    <>
      <section className={css.checklist}>
        <Group justify="space-between" wrap="nowrap" gap="xs" mb={4}>
          <Text size="xs" c="dimmed" fw={500}>
            Tick every class that it has
          </Text>
          <Button
            variant="subtle"
            color="gray"
            size="compact-xs"
            leftSection={<Search size={13} />}
            onClick={() => setSearching(true)}
          >
            Find
          </Button>
        </Group>
        <ul>
          {classes.map((name) => {
            const has = verdicts.get(name) ?? null;
            const sides = { For: voters(name), Against: voters(`not ${name}`) };
            const said = Object.entries(sides).filter(([, who]) => who.length);
            return (
              <li key={name} data-verdict={WORDS.get(has)}>
                <UnstyledButton
                  role="checkbox"
                  aria-checked={has ?? "mixed"}
                  aria-label={name}
                  title={said.map(([side, who]) => `${side}: ${who.join(", ")}`).join("\n")}
                  onClick={() => toggle(name)}
                >
                  <i>{has === null ? "?" : has && <Check size={13} strokeWidth={3} />}</i>
                  <ClassName name={name} />
                  <small>
                    {given.has(name) ? "by people" : shares.has(name) && percent(shares.get(name))}
                  </small>
                  <kbd>{digits.get(name)}</kbd>
                </UnstyledButton>
                <UnstyledButton
                  aria-label={`Not sure of ${name}`}
                  aria-pressed={has === null}
                  title="Not sure: leave this class unknown"
                  disabled={given.has(name)}
                  onClick={() => doubt(name)}
                >
                  <CircleHelp size={15} />
                </UnstyledButton>
                {ticket.kind === "ruling" && !given.has(name) && (
                  <p>{said.map(([side, who]) => `${side}: ${who.join(", ")}.`).join(" ")}</p>
                )}
              </li>
            );
          })}
        </ul>
      </section>
      <section>
        <Text component="output" display="block" size="sm" mb={8} data-testid="verdicts">
          <b>{having(true).join(", ") || "No class"}</b>
          <Text span inherit c="dimmed">
            {` · ${count(having(false).length)} absent`}
            {unsure > 0 && ` · ${count(unsure)} unknown`}
          </Text>
        </Text>
        <Action w="100%" variant="filled" shortcut="Enter" disabled={!canSave} run={save}>
          Save
        </Action>
      </section>
      {searching && (
        <ClassDialog
          title="Tick every class that it has"
          classes={classes}
          shares={probabilities}
          ticked={new Set(having(true))}
          onChoose={toggle}
          onClose={() => setSearching(false)}
        />
      )}
    </>
  );
}
