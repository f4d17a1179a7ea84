import {
  Autocomplete,
  Button,
  Checkbox,
  Group,
  Modal,
  Paper,
  Stack,
  Table,
  Text,
  Textarea,
} from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { ListTree, Merge, Tags, Undo2 } from "lucide-react";
import { useState } from "react";
import { useSearchParams } from "react-router";
import { useApp } from "../api/app";
import { api, unwrap } from "../api/client";
import { NextButton } from "../home/NextButton";
import { useStanding } from "../home/standing";
import { Problem } from "../jobs/JobCard";
import { ExampleCrop } from "../ui/ClassInstructions";
import { ClassName } from "../ui/classes";
import { count, counted } from "../ui/format";
import { Page } from "../ui/Page";
import { Empty, Loaded } from "../ui/states";
import { ClassEditor, ParentField } from "./ClassEditor";
import { CLASSES_KEY, type ClassList, namesIn, useClassChange } from "./changes";

/** The page on which classes are named, described, merged and removed. */
export function Classes() {
  const list = useQuery({ queryKey: CLASSES_KEY, queryFn: () => unwrap(api.GET("/api/classes")) });
  const isSettingUp = useStanding().data?.run === null;
  return (
    <Page
      title="Classes"
      description="Renaming, merging or removing a class never loses a label, and can be undone."
      actions={isSettingUp && <NextButton />}
    >
      <AddClasses />
      <Loaded query={list}>{(data) => <ClassTable list={data} />}</Loaded>
    </Page>
  );
}

function AddClasses() {
  const { kind, classes } = useApp();
  const [text, setText] = useState("");
  const names = namesIn(text);
  const adding = useClassChange(
    () => unwrap(api.POST("/api/classes/add", { body: { names } })),
    () => setText(""),
  );
  const add = () => names.length && !adding.isPending && adding.mutate();
  return (
    <Group align="flex-start" gap="xs">
      <Textarea
        flex={1}
        autosize
        maxRows={6}
        autoFocus={!classes.length}
        aria-label="New classes"
        placeholder={`New classes, with commas between them: ${kind === "rows" ? "spam, not spam" : "person, car, traffic light"}`}
        value={text}
        error={adding.error?.message}
        onChange={(event) => {
          setText(event.currentTarget.value);
          if (adding.error) adding.reset();
        }}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
          event.preventDefault();
          add();
        }}
      />
      <Button disabled={!names.length} loading={adding.isPending} onClick={add}>
        Add
      </Button>
    </Group>
  );
}

function ClassTable({ list }: { list: ClassList }) {
  const described = new Map(useApp().classes.map((one) => [one.id, one]));
  const [address, setAddress] = useSearchParams();
  const [ticked, setTicked] = useState<number[]>([]);
  const [asking, setAsking] = useState<"merge" | "parent" | null>(null);
  const finish = () => {
    setAsking(null);
    setTicked([]);
  };
  const undoing = useClassChange(() => unwrap(api.POST("/api/classes/undo")));
  const chosen = list.classes.filter(({ id }) => ticked.includes(id)).map(({ name }) => name);
  const edited = list.classes.find(({ id }) => String(id) === address.get("edit"));
  const details = edited && described.get(edited.id);
  const last = list.changes.at(-1);
  if (!list.classes.length) {
    return (
      <Empty title="There are no classes yet" icon={Tags}>
        Use the words that anyone would use for each thing. You can rename a class later.
      </Empty>
    );
  }
  return (
    <Paper withBorder>
      <Group px="sm" py={8} gap="xs" wrap="nowrap">
        <Button
          variant="default"
          size="xs"
          flex="none"
          leftSection={<Merge size={14} />}
          disabled={chosen.length < 2}
          onClick={() => setAsking("merge")}
        >
          Merge
        </Button>
        <Button
          variant="default"
          size="xs"
          flex="none"
          leftSection={<ListTree size={14} />}
          disabled={!chosen.length}
          onClick={() => setAsking("parent")}
        >
          Set parent
        </Button>
        <Text size="sm" c="dimmed" flex={1} ta="right" truncate role="status">
          {last}
        </Text>
        {last && (
          <Button
            variant="default"
            size="xs"
            flex="none"
            leftSection={<Undo2 size={14} />}
            loading={undoing.isPending}
            onClick={() => undoing.mutate()}
          >
            Undo
          </Button>
        )}
      </Group>
      {undoing.error && <Problem message={undoing.error.message} />}
      <Table
        fz="sm"
        layout="fixed"
        highlightOnHover
        verticalSpacing={5}
        horizontalSpacing="sm"
        borderColor="var(--app-border)"
      >
        <Table.Thead>
          <Table.Tr>
            <Table.Th w={40}>
              <Checkbox
                size="xs"
                aria-label="Choose all"
                checked={chosen.length === list.classes.length}
                indeterminate={chosen.length > 0 && chosen.length < list.classes.length}
                onChange={() => setTicked(chosen.length ? [] : list.classes.map(({ id }) => id))}
              />
            </Table.Th>
            <Table.Th w="20%">Name</Table.Th>
            <Table.Th w="12%">Parent</Table.Th>
            <Table.Th>Instructions</Table.Th>
            <Table.Th w="14%">Aliases</Table.Th>
            <Table.Th w={84} ta="right">
              People
            </Table.Th>
            <Table.Th w={96} ta="right" title="The machine's labels, before any review">
              Proposed
            </Table.Th>
            <Table.Th w={72} aria-label="Actions" />
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {list.classes.map(({ id, name, parent, aliases, human, gold, machine }) => (
            <Table.Tr key={id}>
              <Table.Td>
                <Checkbox
                  size="xs"
                  aria-label={`Choose ${name}`}
                  checked={ticked.includes(id)}
                  onChange={() =>
                    setTicked(
                      ticked.includes(id)
                        ? ticked.filter((other) => other !== id)
                        : [...ticked, id],
                    )
                  }
                />
              </Table.Td>
              <Table.Td fw={500}>
                <ClassName name={name} />
              </Table.Td>
              <Table.Td>
                <Text inherit truncate c="dimmed">
                  {parent}
                </Text>
              </Table.Td>
              <Table.Td>
                <Group gap={4} wrap="nowrap">
                  {described
                    .get(id)
                    ?.examples.slice(0, 3)
                    .map((example) => (
                      <ExampleCrop key={example} name={name} example={example} size={26} />
                    ))}
                  <Text inherit truncate c="dimmed">
                    {described.get(id)?.description}
                  </Text>
                </Group>
              </Table.Td>
              <Table.Td>
                <Text inherit truncate c="dimmed">
                  {aliases.join(", ")}
                </Text>
              </Table.Td>
              <Table.Td ta="right">{count(human + gold)}</Table.Td>
              <Table.Td ta="right">{count(machine)}</Table.Td>
              <Table.Td ta="right">
                <Button
                  variant="subtle"
                  size="compact-xs"
                  aria-label={`Edit ${name}`}
                  onClick={() => setAddress({ edit: String(id) })}
                >
                  Edit
                </Button>
              </Table.Td>
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
      {edited && details && (
        <ClassEditor
          key={edited.id}
          info={edited}
          details={details}
          onClose={() => setAddress({}, { replace: true })}
        />
      )}
      <Modal
        opened={asking === "merge"}
        onClose={() => setAsking(null)}
        title={`Merge ${chosen.length} classes`}
      >
        <MergeForm names={chosen} onDone={finish} />
      </Modal>
      <Modal
        opened={asking === "parent"}
        onClose={() => setAsking(null)}
        title={`Set the parent of ${counted(chosen.length, "class", "classes")}`}
      >
        <ParentForm names={chosen} onDone={finish} />
      </Modal>
    </Paper>
  );
}

function MergeForm({ names, onDone }: { names: string[]; onDone: () => void }) {
  const [into, setInto] = useState(names[0] ?? "");
  const merging = useClassChange(
    () => unwrap(api.POST("/api/classes/merge", { body: { names, into } })),
    onDone,
  );
  return (
    <Stack gap="sm">
      <Autocomplete
        label="Into"
        description="One of them, or a new name. The other names become its aliases."
        data={names}
        filter={({ options }) => options}
        value={into}
        onChange={setInto}
      />
      {merging.error && <Problem message={merging.error.message} />}
      <Button
        ml="auto"
        disabled={!into.trim()}
        loading={merging.isPending}
        onClick={() => merging.mutate()}
      >
        Merge
      </Button>
    </Stack>
  );
}

function ParentForm({ names, onDone }: { names: string[]; onDone: () => void }) {
  const [parent, setParent] = useState<string | null>(null);
  const saving = useClassChange(
    () => unwrap(api.POST("/api/classes/parent", { body: { names, parent } })),
    onDone,
  );
  return (
    <Stack
      component="form"
      gap="sm"
      onSubmit={(event) => {
        event.preventDefault();
        saving.mutate();
      }}
    >
      <ParentField data-autofocus of={names} value={parent} onChange={setParent} />
      {saving.error && <Problem message={saving.error.message} />}
      <Button type="submit" ml="auto" loading={saving.isPending}>
        Save
      </Button>
    </Stack>
  );
}
