import { Anchor, CloseButton, Combobox, Pill, PillsInput, Text, useCombobox } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { ListFilter, ScanSearch, Search } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import { ApiError, api, queryClient, type Schemas, unwrap } from "../api/client";
import { useShortcuts } from "../keys/shortcuts";
import { count } from "../ui/format";
import { Message, notifyError } from "../ui/states";
import type { Query, View } from "./address";
import { allOf, clausesOf, completionsOf, type Field, isFilter } from "./filter";
import styles from "./Gallery.module.css";

type Problem = Schemas["FilterProblem"];
const SUBMIT = "submit";

const checkOptions = (view: View, where: string) => ({
  queryKey: ["filter", view, where],
  queryFn: async (): Promise<Problem | null> => {
    try {
      await unwrap(api.POST("/api/browse/page", { body: { query: { view, where }, limit: 0 } }));
      return null;
    } catch (error) {
      const problem = error instanceof ApiError && (error.body as Schemas["BadFilter"])?.problem;
      if (problem) return problem;
      throw error;
    }
  },
});

type Props = { query: Query; view: View; fields: Field[]; onChange: (changes: Query) => void };

/** One field for a phrase, a file's name or a filter. Each part of the query is a pill in it. */
export function SearchBar({ query, view, fields, onChange }: Props) {
  const [typed, setTyped] = useState("");
  const [refused, setRefused] = useState<string>();
  const input = useRef<HTMLInputElement>(null);
  const combobox = useCombobox({ onDropdownClose: () => combobox.resetSelectedOption() });
  const clauses = clausesOf(query.where ?? "");
  const asFilter = isFilter(typed, fields);
  const completions = completionsOf(typed, fields);
  const [paused] = useDebouncedValue(typed, 400);
  // A filter that can still be completed isn't wrong yet.
  const isChecked = asFilter && (refused === typed || (paused === typed && !completions.length));
  const check = useQuery({ ...checkOptions(view, typed), enabled: isChecked });
  const problem = isChecked ? check.data : null;
  useShortcuts("Search", [
    { keys: "/", label: "Search or filter", run: () => input.current?.focus() },
  ]);

  function type(text: string) {
    setTyped(text);
    combobox.resetSelectedOption();
    combobox.openDropdown();
    input.current?.focus();
  }

  async function submit(text: string) {
    if (isFilter(text, fields)) {
      setTyped(text);
      if (await queryClient.fetchQuery(checkOptions(view, text))) return setRefused(text);
      onChange({ where: allOf([...clauses, ...clausesOf(text)]) });
    } else if (text.trim()) onChange({ text: text.trim(), like: "", sort: "" });
    setTyped("");
    combobox.closeDropdown();
    input.current?.blur();
  }

  const pills: { key: string; label: ReactNode; without: Query; text?: string }[] = clauses.map(
    (clause, at) => ({
      key: clause,
      label: clause,
      without: { where: allOf(clauses.toSpliced(at, 1)) },
      text: clause,
    }),
  );
  if (query.ids)
    pills.unshift({
      key: "the chosen entries",
      label: `${count(query.ids.length)} chosen`,
      without: { ids: undefined },
    });
  if (query.like)
    pills.push({
      key: "the example",
      label: (
        <>
          <ScanSearch size={12} /> like an example
        </>
      ),
      without: { like: "" },
    });
  if (query.text)
    pills.push({
      key: `“${query.text}”`,
      label: `“${query.text}”`,
      without: { text: "" },
      text: query.text,
    });

  function edit({ without, text = "" }: (typeof pills)[number]) {
    onChange(without);
    type(text);
  }

  const letters = [...typed];
  const mended = (one: Problem) =>
    [...letters.slice(0, one.start), one.suggestion, ...letters.slice(one.end)].join("");
  return (
    <Combobox
      store={combobox}
      shadow="md"
      keepMounted={false}
      onOptionSubmit={(value) => {
        const chosen = completions.find(({ text }) => `:${text}` === value);
        if (chosen && !chosen.ends) type(chosen.text);
        else submit(chosen?.text ?? typed).catch(notifyError);
      }}
    >
      <Combobox.DropdownTarget>
        <PillsInput
          flex={1}
          miw={0}
          error={Boolean(problem)}
          leftSection={asFilter ? <ListFilter size={16} /> : <Search size={16} />}
          rightSection={
            pills.length > 0 && (
              <CloseButton
                size="sm"
                aria-label="Clear the search and filters"
                onClick={(event) => {
                  event.stopPropagation();
                  onChange({ where: "", text: "", like: "", ids: undefined });
                }}
              />
            )
          }
        >
          <Pill.Group gap={4}>
            {pills.map((pill) => (
              <Pill
                key={pill.key}
                className={styles.pill}
                withRemoveButton
                onRemove={() => onChange(pill.without)}
                removeButtonProps={{ "aria-label": `Remove ${pill.key}`, "aria-hidden": false }}
              >
                <button
                  type="button"
                  title={pill.text}
                  disabled={!pill.text}
                  onClick={() => edit(pill)}
                >
                  {pill.label}
                </button>
              </Pill>
            ))}
            <Combobox.EventsTarget>
              <PillsInput.Field
                ref={input}
                aria-label="Search or filter"
                placeholder={
                  pills.length
                    ? "Add a search or a filter"
                    : view === "rows"
                      ? "Search for words, or filter: confidence < 0.6"
                      : "Search for a phrase or a file, or filter: confidence < 0.5"
                }
                value={typed}
                spellCheck={false}
                autoComplete="off"
                onChange={(event) => type(event.currentTarget.value)}
                onFocus={() => combobox.openDropdown()}
                onBlur={() => combobox.closeDropdown()}
                onKeyDown={(event) => {
                  const [last, chosen] = [pills.at(-1), combobox.getSelectedOptionIndex()];
                  if (event.nativeEvent.isComposing) return;
                  if (event.key === "Enter" && chosen < 0) submit(typed).catch(notifyError);
                  else if (event.key === "Escape") event.currentTarget.blur();
                  else if (
                    event.key === "Tab" &&
                    typed &&
                    !event.shiftKey &&
                    completions[0] &&
                    completions[0].text !== typed
                  ) {
                    event.preventDefault();
                    type(completions[0].text);
                  } else if (event.key === "Backspace" && !typed && last && !event.repeat) {
                    event.preventDefault();
                    edit(last);
                  }
                }}
              />
            </Combobox.EventsTarget>
          </Pill.Group>
        </PillsInput>
      </Combobox.DropdownTarget>
      <Combobox.Dropdown onMouseDown={(event) => event.preventDefault()}>
        {problem && (
          <div className={styles.problem} role="alert">
            <code>
              {letters.slice(0, problem.start)}
              <mark>{letters.slice(problem.start, problem.end).join("") || "  "}</mark>
              {letters.slice(problem.end)}
            </code>
            <Text size="sm">
              <Message text={problem.message} />{" "}
              {problem.suggestion && (
                <Anchor
                  component="button"
                  type="button"
                  size="sm"
                  onClick={() => type(mended(problem))}
                >
                  Use {problem.suggestion}
                </Anchor>
              )}
            </Text>
          </div>
        )}
        <Combobox.Options mah={340} style={{ overflowY: "auto" }}>
          {typed.trim() && !problem && (!asFilter || !completions.length) && (
            <Combobox.Option value={SUBMIT} className={styles.option}>
              {asFilter ? "Apply this filter" : `Search for “${typed.trim()}”`}
              <small>Enter</small>
            </Combobox.Option>
          )}
          {!typed && (
            <Combobox.Header className={styles.hint}>
              Type a phrase to search, or filter by a field
            </Combobox.Header>
          )}
          {completions.map(({ text, label, help }) => (
            <Combobox.Option key={text} value={`:${text}`} className={styles.option}>
              <code>{label}</code>
              <small>{help}</small>
            </Combobox.Option>
          ))}
        </Combobox.Options>
      </Combobox.Dropdown>
    </Combobox>
  );
}
