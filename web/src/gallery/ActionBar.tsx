import { Button, CloseButton, Divider, Menu, Paper, Text, Tooltip } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { ArchiveRestore, Ban, Check, ListPlus, type LucideIcon, Split, Tag, X } from "lucide-react";
import type { ComponentProps } from "react";
import { useApp } from "../api/app";
import type { Schemas } from "../api/client";
import { ClassDialog } from "../editor/ClassPicker";
import { useShortcuts } from "../keys/shortcuts";
import { count } from "../ui/format";
import type { ActionKind, useBulkAction } from "./actions";
import { type Query, withDefaults } from "./address";
import { valuesOf } from "./filter";
import styles from "./Gallery.module.css";
import { EVERYTHING, NOTHING, type Selection, sizeOf, targetOf } from "./selection";

type Props = {
  query: Query;
  page: Schemas["Page"];
  selection: Selection;
  bulk: ReturnType<typeof useBulkAction>;
  wasSeen: (id: string) => boolean;
  onSelect: (selection: Selection) => void;
};

/** What can be done to the selection, by button or by key. */
export function ActionBar({ query, page, selection, bulk, wasSeen, onSelect }: Props) {
  const { view, total } = page;
  const shown = [...selection.entries.values()];
  const [splitting, splits] = useDisclosure();
  const [renaming, classes] = useDisclosure();
  const names = useApp().classes.map(({ name }) => name);

  async function act(kind: ActionKind, value?: string | null) {
    const chosen = shown.filter(({ entry }) => !entry.gone);
    const targets = chosen.map(({ entry }) => targetOf(entry));
    const unseen = chosen.filter(({ entry }) => !wasSeen(entry.id)).length;
    const about = selection.all
      ? {
          query: withDefaults(query),
          order: page.order,
          version: page.answers,
          warning: "This is for all results, also those that you have not seen.",
        }
      : {
          version: Math.min(page.answers, ...chosen.map(({ version }) => version)),
          warning: unseen
            ? `You have not seen ${count(unseen)} of the ${count(chosen.length)} selected.`
            : undefined,
        };
    if (await bulk.run({ kind, value, targets, ...about })) onSelect(NOTHING);
  }

  const { kind, multi_label: isMultiLabel } = useApp();
  const listed = kind === "rows" ? "rows" : view;
  const what = {
    images: "the boxes shown",
    pages: "the boxes shown",
    crops: "the boxes",
    tracks: "the tracks",
    rows: "the labels",
  }[listed];
  const items = view === "crops" ? "their images" : "them";
  const isOut = selection.all
    ? valuesOf(query.where ?? "", "excluded").join() === "true"
    : shown.every(({ entry }) => entry.excluded);
  const actions = [
    { key: "a", name: "Confirm", icon: Check, label: `Confirm ${what}`, run: () => act("confirm") },
    {
      key: "r",
      name: "Reject",
      icon: X,
      label: `Reject ${what}`,
      run: () => act("reject"),
      not: "rows",
    },
    {
      key: "c",
      name: isMultiLabel ? "Add class" : "Rename",
      icon: Tag,
      label: isMultiLabel ? "Give them one more class" : `Give ${what} another class`,
      run: classes.open,
    },
    {
      key: "q",
      name: "Queue",
      icon: ListPlus,
      label: `Queue ${items} for review`,
      run: () => act("queue"),
    },
    {
      key: "s",
      name: "Split",
      icon: Split,
      label: `Move ${items} to a split`,
      run: splits.toggle,
      not: "tracks",
    },
    isOut
      ? {
          key: "e",
          name: "Include",
          icon: ArchiveRestore,
          label: `Bring ${items} back`,
          run: () => act("include"),
          not: "tracks",
        }
      : {
          key: "e",
          name: "Exclude",
          icon: Ban,
          label: `Leave ${items} out of the dataset`,
          run: () => act("exclude"),
          not: "tracks",
        },
  ].filter(({ not }) => not !== listed);
  useShortcuts(
    "Selection",
    actions.map(({ key, label, run }) => ({
      keys: key,
      label,
      run: () => run(),
      disabled: bulk.busy,
    })),
  );

  return (
    <Paper className={styles.bar} withBorder role="toolbar" aria-label="Actions">
      <CloseButton size="sm" aria-label="Clear the selection" onClick={() => onSelect(NOTHING)} />
      <Text size="sm" fw={600} aria-live="polite">
        {count(sizeOf(selection, total))} selected
      </Text>
      {sizeOf(selection, total) < total && (
        <Button variant="subtle" size="compact-sm" onClick={() => onSelect(EVERYTHING)}>
          All {count(total)}
        </Button>
      )}
      <Divider orientation="vertical" mx={4} />
      {actions.map(({ key, name, icon, label, run }) => {
        const button = {
          icon,
          hint: `${label} (${key.toUpperCase()})`,
          disabled: bulk.busy,
          children: view === "crops" && key === "e" ? `${name} images` : name,
        };
        if (name !== "Split") return <BarButton key={key} {...button} onClick={() => run()} />;
        return (
          <Menu
            key={key}
            opened={splitting}
            onChange={(open) => (open ? splits.open() : splits.close())}
            position="top"
            shadow="md"
            returnFocus={false}
          >
            <Menu.Target>
              <BarButton {...button} />
            </Menu.Target>
            <Menu.Dropdown>
              {["train", "val", "test"].map((split) => (
                <Menu.Item key={split} onClick={() => act("split", split)}>
                  {split}
                </Menu.Item>
              ))}
              <Menu.Divider />
              <Menu.Item onClick={() => act("split", null)}>Automatic</Menu.Item>
            </Menu.Dropdown>
          </Menu>
        );
      })}
      {renaming && (
        <ClassDialog
          title={`New class for ${what}`}
          classes={names}
          onChoose={(name) => act("rename", name)}
          onClose={classes.close}
        />
      )}
    </Paper>
  );
}

type BarButtonProps = { icon: LucideIcon; hint: string } & ComponentProps<"button">;

function BarButton({ icon: Icon, hint, ...rest }: BarButtonProps) {
  return (
    <Tooltip label={hint} disabled={Boolean(rest["aria-expanded"])}>
      <Button
        variant="subtle"
        color="gray"
        c="inherit"
        size="xs"
        fz="sm"
        px={8}
        leftSection={<Icon size={15} />}
        {...rest}
      />
    </Tooltip>
  );
}
