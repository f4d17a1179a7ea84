import { Anchor, Checkbox, Skeleton, TextInput, UnstyledButton } from "@mantine/core";
import { useLocalStorage } from "@mantine/hooks";
import { ChevronRight, Search } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { Schemas } from "../api/client";
import { classSearch } from "../editor/classNames";
import { ClassDot } from "../ui/classes";
import { count, counted } from "../ui/format";
import { type Field, rangeOf, type Values, valuesOf, withRange, withValues } from "./filter";
import { Histogram } from "./Histogram";
import styles from "./Sidebar.module.css";

const TITLES: Record<string, string> = {
  class: "Class",
  unknown: "Unknown classes",
  confidence: "Confidence",
  state: "State",
  status: "Labelled by",
  origin: "Origin",
  mask_by: "Mask",
  finding: "Health findings",
  size: "Box size",
  source: "Source",
  dataset: "Dataset",
  split: "Split",
  reviewer: "Reviewer",
  sequence: "Clip",
  doubt: "Doubt",
  absent: "Absent classes",
  boxes: "Boxes per image",
  megapixels: "Megapixels",
};
const STATUSES: Record<string, string> = {
  reviewed: "people",
  labelled: "a machine",
  unlabelled: "nobody",
  blind: "hidden for an audit",
};
const MAKERS: Record<string, string> = { human: "by people", machine: "by a machine" };
const FLAGS = ["queued", "gold", "excluded", "oriented"];
const OPEN = ["class", "confidence", "state", "status", "mask_by", "finding", "flags"];
const FEW = 7;

type Props = {
  facets?: Schemas["Facets"];
  fields: Field[];
  where: string;
  onChange: (where: string) => void;
};

/** The filter's counts and histograms. Each control edits the filter's own expression. */
export function Sidebar({ facets, fields, where, onChange }: Props) {
  const [toggled, setToggled] = useLocalStorage<Record<string, boolean>>({
    key: "labelwright.panels",
    defaultValue: {},
    getInitialValueInEffect: false,
  });
  const choose = (field: Field, values: Values) => onChange(withValues(where, field, values));

  function panel(name: string, content: ReactNode, clear?: () => void) {
    const isOpen = toggled[name] ?? (OPEN.includes(name) || Boolean(clear));
    const title = name === "flags" ? "Only" : Object.hasOwn(TITLES, name) ? TITLES[name] : name;
    return (
      <section key={name} className={styles.panel} aria-label={title}>
        <header>
          <UnstyledButton
            aria-expanded={isOpen}
            onClick={() => setToggled({ ...toggled, [name]: !isOpen })}
          >
            <ChevronRight size={14} />
            {title}
          </UnstyledButton>
          {clear && (
            <Anchor component="button" type="button" size="xs" onClick={clear}>
              Clear
            </Anchor>
          )}
        </header>
        {isOpen && content}
      </section>
    );
  }

  function panelOf(field: Field) {
    const { name } = field;
    const histogram = facets?.histograms.find((one) => one.field === name);
    if (histogram) {
      const range = rangeOf(where, name);
      const bars = (
        <Histogram
          histogram={histogram}
          label={name}
          range={range}
          onChange={(next) => onChange(withRange(where, name, next))}
        />
      );
      return panel(
        name,
        bars,
        range.some((end) => end !== null) ? () => choose(field, []) : undefined,
      );
    }
    const [values = [], chosen] = [
      facets?.facets.find((one) => one.field === name)?.values,
      valuesOf(where, name),
    ];
    const isUseful =
      values.length > 1 || chosen.length > 0 || (name === "class" && values.length > 0);
    if (!isUseful || FLAGS.includes(name) || ["reviewed", "complete", "mask"].includes(name))
      return null;
    const list = (
      <Choices
        field={name}
        values={values}
        chosen={chosen}
        onChange={(next) => choose(field, next)}
      />
    );
    return panel(name, list, chosen.length ? () => choose(field, []) : undefined);
  }

  const flags = fields
    .filter(({ name }) => FLAGS.includes(name))
    .flatMap((field) => {
      const entries =
        facets?.facets
          .find((one) => one.field === field.name)
          ?.values.find(({ value }) => value === "true")?.count ?? 0;
      const checked = valuesOf(where, field.name).join() === "true";
      if (!entries && !checked) return [];
      return (
        <Choice
          key={field.name}
          label={field.name}
          entries={entries}
          checked={checked}
          onToggle={() => choose(field, checked ? [] : ["true"])}
        />
      );
    });
  const order = Object.keys(TITLES);
  const place = ({ name }: Field) => (order.includes(name) ? order.indexOf(name) : order.length);
  const panels = fields.toSorted((one, other) => place(one) - place(other)).map(panelOf);
  return (
    <aside className={styles.sidebar} aria-label="Filters">
      {facets
        ? panels.toSpliced(4, 0, flags.length > 0 ? panel("flags", flags) : null)
        : [150, 90, 60].map((height) => <Skeleton key={height} h={height} m="sm" w="auto" />)}
    </aside>
  );
}

type ChoicesProps = {
  field: string;
  values: Schemas["FacetValue"][];
  chosen: Values;
  onChange: (values: Values) => void;
};

function Choices({ field, values, chosen, onChange }: ChoicesProps) {
  const [typed, setTyped] = useState("");
  const [most, setMost] = useState(FEW);
  const absent = chosen.filter((value) => !values.some((one) => one.value === value));
  const all = [...values, ...absent.map((value) => ({ value, count: 0, boxes: null }))];
  const names = new Set<string | null>(
    typed ? classSearch(all.flatMap(({ value }) => value ?? []))(typed) : [],
  );
  const found = typed ? all.filter(({ value }) => names.has(value)) : all;
  const room = found.length <= most + 1 ? found.length : most;
  const shown = found.filter(({ value }, at) => at < room || chosen.includes(value));
  const largest = Math.max(1, ...values.map((one) => one.count));
  return (
    <>
      {all.length > FEW + 1 && (
        <TextInput
          size="xs"
          mb={4}
          mx={6}
          variant="filled"
          leftSection={<Search size={13} />}
          placeholder={`Find among ${count(all.length)}`}
          aria-label={`Find a ${field}`}
          value={typed}
          onChange={(event) => setTyped(event.currentTarget.value)}
        />
      )}
      {shown.map(({ value, count: entries, boxes }) => (
        <Choice
          key={JSON.stringify(value)}
          label={
            value === null ? (
              <em>none</em>
            ) : (
              (field === "status" && STATUSES[value]) ||
              (field === "mask_by" && MAKERS[value]) ||
              (field === "finding" ? value.replaceAll("_", " ") : value)
            )
          }
          dot={field === "class" && value !== null && <ClassDot name={value} />}
          entries={entries}
          share={entries / largest}
          title={boxes === null ? undefined : counted(boxes, "box", "boxes")}
          checked={chosen.includes(value)}
          onToggle={() =>
            onChange(
              chosen.includes(value) ? chosen.filter((one) => one !== value) : [...chosen, value],
            )
          }
        />
      ))}
      {(found.length > shown.length || most > FEW) && (
        <Anchor
          component="button"
          type="button"
          size="xs"
          ml={6}
          mt={2}
          onClick={() => setMost(found.length > shown.length ? most + 100 : FEW)}
        >
          {found.length > shown.length ? `${count(found.length - shown.length)} more` : "Fewer"}
        </Anchor>
      )}
    </>
  );
}

type ChoiceProps = {
  label: ReactNode;
  dot?: ReactNode;
  entries: number;
  share?: number;
  title?: string;
  checked: boolean;
  onToggle: () => void;
};

function Choice({ label, dot, entries, share = 0, title, checked, onToggle }: ChoiceProps) {
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: Checkbox is one.
    <label
      className={styles.choice}
      title={title}
      data-empty={!entries || undefined}
      style={{ backgroundSize: `${100 * share}% 100%` }}
    >
      <Checkbox size="xs" radius="sm" checked={checked} onChange={onToggle} />
      {dot}
      <span>{label}</span>
      <small>{count(entries)}</small>
    </label>
  );
}
