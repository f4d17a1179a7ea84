/** The part of the side panel about the selected object's mask, angle and attributes. */

import { Group, NativeSelect, Text, TextInput } from "@mantine/core";
import { type KeyboardEvent, useState } from "react";
import type { Schemas } from "../api/client";
import css from "./editor.module.css";
import type { Shape } from "./model";
import type { Figure } from "./paint";
import { Action } from "./panel";
import type { Value } from "./shapes";

type Attribute = Schemas["Attribute"];
type MaskProps = {
  shape: Shape;
  figure: Figure;
  segment: () => void;
  fit: () => void;
  remove: () => void;
  straighten: () => void;
};

/** Who made the object's mask, with the buttons that make one, fit the box to it and remove it. */
export function MaskRow({ shape, figure: { mask, turned }, ...props }: MaskProps) {
  const isOwn = shape.mask !== shape.shown?.mask;
  const maker = shape.mask_by ? "Machine's mask" : isOwn ? "Your mask" : "Person's mask";
  return (
    <Group gap={4} wrap="nowrap" h={22}>
      <Text size="xs" c="dimmed" mr="auto" truncate data-testid="mask">
        {mask ? maker : "No mask"}
      </Text>
      {turned && (
        <Small title="Make the box upright" run={props.straighten}>
          {`${Number(turned[4].toFixed(1))}° ×`}
        </Small>
      )}
      <Small
        title="Have SAM find the mask in this box (Shift+S)"
        shortcut={mask ? undefined : "Shift+S"}
        run={props.segment}
      >
        Segment
      </Small>
      {mask && (
        <>
          <Small title="Fit the box to the mask (Shift+F)" run={props.fit}>
            Fit
          </Small>
          <Small title="Remove the mask for good, and keep the box" run={props.remove}>
            Clear
          </Small>
        </>
      )}
    </Group>
  );
}

const Small = (props: Parameters<typeof Action>[0]) => (
  <Action size="compact-xs" px={6} flex="none" {...props} />
);

type AttributeProps = {
  declared: readonly Attribute[];
  values: Shape["attributes"];
  onChange: (name: string, value: Value | null) => void;
};

/** A field for each attribute that the object's class declares, or that the object has anyway. */
export function Attributes({ declared, values, onChange }: AttributeProps) {
  const given = new Map(Object.entries(values ?? {}));
  // An undeclared one keeps its field while it is empty, so that it can be typed anew.
  const [came] = useState(given);
  const kinds = { boolean: "boolean", number: "number" } as Record<string, Attribute["kind"]>;
  const others = [...new Map([...came, ...given])]
    .filter(([name]) => !declared.some((one) => one.name === name))
    .map(([name, value]): Attribute => ({ name, kind: kinds[typeof value] ?? "text" }));
  if (!declared.length && !others.length) return null;
  return (
    <fieldset className={css.attributes} aria-label="Attributes">
      {[...declared, ...others].map((attribute) => (
        <Field
          key={attribute.name}
          {...attribute}
          value={given.get(attribute.name)}
          onChange={(value) => onChange(attribute.name, value)}
        />
      ))}
    </fieldset>
  );
}

type FieldProps = Attribute & { value?: Value; onChange: (value: Value | null) => void };

/** An empty field says that nobody has given a value, which is not the same as no. */
function Field({ name, kind, choices = [], value, onChange }: FieldProps) {
  const [typed, setTyped] = useState<string>();
  const text = String(value ?? "");
  const shared = {
    size: "xs",
    label: name,
    title: name,
    // The editor's keys work again once the field is left.
    onKeyDown(event: KeyboardEvent<HTMLElement>) {
      if (event.nativeEvent.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      event.currentTarget.blur();
    },
  };
  if (kind === "boolean" || kind === "choice") {
    const words: Record<string, string> = kind === "boolean" ? { true: "yes", false: "no" } : {};
    const offered = [...new Set(["", ...Object.keys(words), ...choices, text])];
    const labelOf = (one: string) => (Object.hasOwn(words, one) ? words[one] : one) || "not set";
    return (
      <NativeSelect
        {...shared}
        data={offered.map((one) => ({ value: one, label: labelOf(one) }))}
        value={text}
        onChange={({ currentTarget: field }) => {
          onChange(
            Object.hasOwn(words, field.value) ? field.value === "true" : field.value || null,
          );
          if (!field.dataset.byKey) field.blur();
        }}
        onKeyDownCapture={({ currentTarget }) => currentTarget.setAttribute("data-by-key", "true")}
        onPointerDown={({ currentTarget }) => currentTarget.removeAttribute("data-by-key")}
      />
    );
  }
  const numberIn = (own: string) => Number(own.replace(",", "."));
  const isBad = (own: string) => kind === "number" && !Number.isFinite(numberIn(own));
  return (
    <TextInput
      {...shared}
      placeholder="not set"
      inputMode={kind === "number" ? "decimal" : undefined}
      autoComplete="off"
      maxLength={2000}
      error={isBad(typed ?? "")}
      value={typed ?? text}
      onBlur={() => setTyped(undefined)}
      onChange={({ currentTarget: { value: own } }) => {
        setTyped(own);
        if (!own.trim()) onChange(null);
        else if (!isBad(own)) onChange(kind === "number" ? numberIn(own) : own.trim());
      }}
    />
  );
}
