import {
  Button,
  CloseButton,
  Group,
  Input,
  Select,
  Stack,
  TagsInput,
  TextInput,
} from "@mantine/core";
import { Plus } from "lucide-react";
import type { Schemas } from "../api/client";

type Attribute = Schemas["Attribute"];

const KINDS = [
  { value: "choice", label: "One of a list" },
  { value: "boolean", label: "Yes or no" },
  { value: "number", label: "Number" },
  { value: "text", label: "Text" },
];

type Props = { attributes: Attribute[]; onChange: (attributes: Attribute[]) => void };

/** The fields in which a class's attributes are declared. */
export function AttributeFields({ attributes, onChange }: Props) {
  return (
    <Input.Wrapper
      label="Attributes"
      description="What reviewers say of each object, such as its colour. Taking one away keeps the values that were given."
    >
      <Stack gap={6} mt={6} align="start">
        {attributes.map((attribute, at) => {
          const set = (changes: Partial<Attribute>) =>
            onChange(attributes.with(at, { ...attribute, ...changes }));
          return (
            // biome-ignore lint/suspicious/noArrayIndexKey: a name changes as it is typed.
            <Group key={at} gap={6} wrap="nowrap" align="start" w="100%">
              <TextInput
                w={160}
                aria-label="Attribute"
                placeholder="Name"
                autoFocus={!attribute.name}
                value={attribute.name}
                onChange={(event) => set({ name: event.currentTarget.value })}
              />
              <Select
                w={140}
                aria-label="Kind"
                allowDeselect={false}
                data={KINDS}
                value={attribute.kind}
                onChange={(kind) => set({ kind: kind as Attribute["kind"] })}
              />
              {attribute.kind === "choice" && (
                <TagsInput
                  flex={1}
                  aria-label="Choices"
                  placeholder={attribute.choices?.length ? undefined : "red, green, blue"}
                  value={attribute.choices}
                  onChange={(choices) => set({ choices })}
                />
              )}
              <CloseButton
                mt={4}
                aria-label="Remove this attribute"
                onClick={() => onChange(attributes.toSpliced(at, 1))}
              />
            </Group>
          );
        })}
        <Button
          variant="default"
          size="compact-sm"
          leftSection={<Plus size={14} />}
          onClick={() => onChange([...attributes, { name: "", kind: "choice", choices: [] }])}
        >
          Add an attribute
        </Button>
      </Stack>
    </Input.Wrapper>
  );
}
