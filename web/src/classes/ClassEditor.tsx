import {
  Autocomplete,
  Box,
  Button,
  CloseButton,
  Group,
  Image,
  Input,
  Modal,
  SimpleGrid,
  Stack,
  TagsInput,
  Text,
  Textarea,
  TextInput,
  UnstyledButton,
} from "@mantine/core";
import { useSetState } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useApp } from "../api/app";
import { api, mediaUrl, type Schemas, unwrap } from "../api/client";
import { Problem } from "../jobs/JobCard";
import { ExampleCrop } from "../ui/ClassInstructions";
import { Loaded } from "../ui/states";
import { AttributeFields } from "./AttributeFields";
import { useClassChange } from "./changes";

type Example = Schemas["NewExample"];
type EditorProps = {
  info: Schemas["ClassInfo"];
  details: Schemas["AppClass"];
  onClose: () => void;
};

/** The dialog in which one class is renamed, described or removed. */
export function ClassEditor({ info, details, onClose }: EditorProps) {
  const { kind } = useApp();
  const [name, setName] = useState(info.name);
  const [edit, set] = useSetState<Omit<Schemas["ClassEdit"], "name">>({
    parent: info.parent,
    description: details.description,
    aliases: info.aliases,
    prompts: info.prompts,
    examples: details.examples,
    new_examples: [],
    attributes: details.attributes,
  });
  const saving = useClassChange(async () => {
    // A row that was added and left blank declares nothing.
    const attributes = edit.attributes?.filter((one) => one.name.trim());
    const saved = await unwrap(
      api.POST("/api/classes/edit", { body: { ...edit, attributes, name: info.name } }),
    );
    if (name.trim() === info.name) return saved;
    return unwrap(api.POST("/api/classes/rename", { body: { name: info.name, new: name } }));
  }, onClose);
  const removing = useClassChange(
    () => unwrap(api.POST("/api/classes/remove", { body: { name: info.name } })),
    onClose,
  );
  const error = saving.error ?? removing.error;
  return (
    <Modal
      opened
      onClose={onClose}
      title={`Edit “${info.name}”`}
      size={680}
      closeOnClickOutside={false}
    >
      <Stack gap="sm">
        <SimpleGrid cols={2} spacing="sm">
          <TextInput
            label="Name"
            description="The word that anyone would use."
            data-autofocus
            value={name}
            onChange={(event) => setName(event.currentTarget.value)}
          />
          <ParentField
            of={[info.name]}
            value={edit.parent}
            onChange={(parent) => set({ parent })}
          />
        </SimpleGrid>
        <Textarea
          label="Description"
          description="Reviewers see it as their instructions. Say what counts, and what doesn't."
          autosize
          minRows={2}
          maxRows={6}
          value={edit.description ?? ""}
          onChange={(event) => set({ description: event.currentTarget.value || null })}
        />
        <SimpleGrid cols={2} spacing="sm">
          <TagsInput
            label="Aliases"
            description="Its other names in the files that you add."
            value={edit.aliases}
            onChange={(aliases) => set({ aliases })}
          />
          <TagsInput
            label="Prompts"
            description="What a model is asked, in place of the name."
            splitChars={[]}
            value={edit.prompts}
            onChange={(prompts) => set({ prompts })}
          />
        </SimpleGrid>
        {kind === "boxes" && (
          <AttributeFields
            attributes={edit.attributes ?? []}
            onChange={(attributes) => set({ attributes })}
          />
        )}
        {kind === "boxes" && (
          <Input.Wrapper
            label="Examples"
            description="Reviewers see them, and the machine learns from them. Click boxes that people gave to add them."
          >
            <Group gap={6} mt={6}>
              {edit.examples.map((example) => (
                <Box key={example} pos="relative">
                  <ExampleCrop name={info.name} example={example} />
                  <CloseButton
                    size="xs"
                    pos="absolute"
                    top={2}
                    right={2}
                    bg="var(--mantine-color-body)"
                    aria-label="Remove this example"
                    onClick={() =>
                      set({ examples: edit.examples.filter((other) => other !== example) })
                    }
                  />
                </Box>
              ))}
            </Group>
            <Candidates
              name={info.name}
              chosen={edit.new_examples}
              onChange={(chosen) => set({ new_examples: chosen })}
            />
          </Input.Wrapper>
        )}
        {error && <Problem message={error.message} />}
        <Group gap="xs" mt={4}>
          <Button
            variant="subtle"
            color="red"
            mr="auto"
            loading={removing.isPending}
            onClick={() => removing.mutate()}
          >
            Remove class
          </Button>
          <Button variant="default" onClick={onClose}>
            Cancel
          </Button>
          <Button
            disabled={!name.trim()}
            loading={saving.isPending}
            onClick={() => saving.mutate()}
          >
            Save
          </Button>
        </Group>
      </Stack>
    </Modal>
  );
}

type ParentProps = {
  of: string[];
  value: string | null;
  onChange: (parent: string | null) => void;
};

/** The field for the parent of some classes, which offers the other classes and parents. */
export function ParentField({ of, value, onChange, ...rest }: ParentProps) {
  const names = useApp().classes.flatMap((one) => [one.parent ?? one.name, one.name]);
  return (
    <Autocomplete
      label="Parent"
      description="A broader kind, such as “vehicle” for “van”."
      placeholder="None"
      data={[...new Set(names)].filter((name) => !of.includes(name))}
      limit={20}
      openOnFocus={false}
      value={value ?? ""}
      onChange={(parent) => onChange(parent || null)}
      {...rest}
    />
  );
}

type CandidatesProps = { name: string; chosen: Example[]; onChange: (chosen: Example[]) => void };

function Candidates({ name, chosen, onChange }: CandidatesProps) {
  const boxes = useQuery({
    queryKey: ["example-candidates", name],
    async queryFn() {
      const query = {
        view: "crops" as const,
        facets: { class: [name], origin: ["human"] },
        sort: "-size",
      };
      const { entries } = await unwrap(
        api.POST("/api/browse/page", { body: { query, limit: 20 } }),
      );
      return entries.flatMap(({ item, boxes, has_image }) =>
        has_image ? boxes.map(({ box }) => ({ item, box }) as Example) : [],
      );
    },
  });
  return (
    <Loaded query={boxes}>
      {(found) => (
        <Group gap={6} mt={6}>
          {found.map((example) => {
            const isChosen = chosen.includes(example);
            return (
              <UnstyledButton
                key={`${example.item}:${example.box}`}
                aria-label="Use as an example"
                aria-pressed={isChosen}
                bdrs="sm"
                style={
                  isChosen
                    ? { boxShadow: "0 0 0 3px var(--mantine-primary-color-filled)" }
                    : undefined
                }
                onClick={() =>
                  onChange(
                    isChosen ? chosen.filter((other) => other !== example) : [...chosen, example],
                  )
                }
              >
                <Image
                  src={mediaUrl("/api/picture", { item: example.item, window: example.box })}
                  alt=""
                  w={56}
                  h={56}
                  fit="contain"
                  radius="sm"
                  bg="var(--app-stage)"
                />
              </UnstyledButton>
            );
          })}
          {!found.length && (
            <Text size="sm" c="dimmed">
              Nobody has confirmed a box of this class yet.
            </Text>
          )}
        </Group>
      )}
    </Loaded>
  );
}
