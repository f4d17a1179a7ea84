import {
  Anchor,
  Box,
  Breadcrumbs,
  Button,
  Code,
  Group,
  Input,
  Modal,
  Paper,
  Select,
  Stack,
  Text,
  TextInput,
  UnstyledButton,
} from "@mantine/core";
import { useDebouncedValue, useDisclosure } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ChevronRight, File, Folder, Search } from "lucide-react";
import { useState } from "react";
import { api, type Schemas, unwrap } from "../api/client";
import { counted } from "../ui/format";
import { Failed, Loading } from "../ui/states";
import styles from "./FolderPicker.module.css";

type Listing = Schemas["FolderListing"];

/** What a folder holds. Without a path, the first of those that the app may use. */
export function useListing(path: string | null, starting = "") {
  return useQuery({
    queryKey: ["folders", path, starting],
    queryFn: () => unwrap(api.GET("/api/folders", { params: { query: { path, starting } } })),
    placeholderData: keepPreviousData,
  });
}

type PickerProps = {
  folder: string | null;
  onFolder: (path: string | null) => void;
  /** With `onFile`, files are listed too, and one can be chosen. */
  file?: string | null;
  onFile?: (path: string | null) => void;
};

/** A browser of the folders that were named when the app was started. */
export function FolderPicker({ folder, onFolder, file, onFile }: PickerProps) {
  const [typed, setTyped] = useState("");
  const { data, error } = useListing(folder, useDebouncedValue(typed, 150)[0]);
  const open = (path: string | null) => {
    setTyped("");
    onFolder(path);
  };
  if (error) return <Failed error={error} retry={() => open(null)} />;
  if (!data) return <Loading />;
  return (
    <Paper withBorder radius="md">
      <Group px="sm" py={8} wrap="nowrap">
        <Trail listing={data} open={open} />
        <TextInput
          size="xs"
          w={150}
          flex="none"
          aria-label="Find by name"
          placeholder="Find by name"
          leftSection={<Search size={14} />}
          value={typed}
          onChange={(event) => setTyped(event.currentTarget.value)}
        />
      </Group>
      <Box h={264} className={styles.list}>
        {data.folders.map(({ name, path }) => (
          <UnstyledButton key={path} className={styles.entry} onClick={() => open(path)}>
            <Folder size={16} color="var(--mantine-primary-color-filled)" />
            <Text inherit truncate flex={1}>
              {name}
            </Text>
            <ChevronRight size={14} color="var(--mantine-color-dimmed)" />
          </UnstyledButton>
        ))}
        {onFile &&
          data.files.map(({ name, path }) => (
            <UnstyledButton
              key={path}
              className={styles.entry}
              aria-pressed={path === file}
              onClick={() => onFile(path === file ? null : path)}
            >
              <File size={16} />
              <Text inherit truncate>
                {name}
              </Text>
            </UnstyledButton>
          ))}
        <Text c="dimmed" size="sm" px="sm" py={6}>
          {describeRest(data, Boolean(onFile))}
        </Text>
      </Box>
      <Text c="dimmed" size="xs" px="sm" py={8}>
        To reach another folder, start the app with{" "}
        <Code fz="xs">labelwright review --folder PATH</Code>.
      </Text>
    </Paper>
  );
}

function describeRest({ images, unlisted, folders, files }: Listing, withFiles: boolean): string {
  const parts = [
    images > 0 && `${counted(images, "image")} in this folder.`,
    unlisted > 0 && `${counted(unlisted, "more name")}: type the start of one to find it.`,
  ].filter(Boolean);
  if (parts.length || folders.length || (withFiles && files.length)) return parts.join(" ");
  return withFiles ? "Nothing is here." : "No folders are here.";
}

function Trail({ listing, open }: { listing: Listing; open: (path: string | null) => void }) {
  const { roots, trail } = listing;
  return (
    <Group gap="xs" flex={1} miw={0} wrap="nowrap">
      {roots.length > 1 && (
        <Select
          size="xs"
          w={150}
          flex="none"
          aria-label="Start from"
          allowDeselect={false}
          data={roots.map(({ name, path }) => ({ value: path, label: name }))}
          value={trail[0]?.path}
          onChange={open}
        />
      )}
      <Breadcrumbs separatorMargin={6} style={{ flexWrap: "wrap" }}>
        {trail.map(({ name, path }, at) => (
          <Anchor
            key={path}
            component="button"
            type="button"
            size="sm"
            title={path}
            c={at === trail.length - 1 ? "var(--mantine-color-text)" : undefined}
            fw={500}
            onClick={() => open(path)}
          >
            {name}
          </Anchor>
        ))}
      </Breadcrumbs>
    </Group>
  );
}

type FieldProps = {
  label: string;
  description?: string;
  placeholder?: string;
  value: string | null;
  onChange: (path: string | null) => void;
  clearable?: boolean;
};

/** A form's field for a folder, which opens the picker. */
export function FolderField({ value, onChange, placeholder, clearable, ...wrapper }: FieldProps) {
  const [opened, { open, close }] = useDisclosure();
  const [folder, setFolder] = useState<string | null>(null);
  const here = useListing(folder).data?.trail.at(-1)?.path;
  const clear = clearable && value && (
    <Input.ClearButton aria-label="Clear" onClick={() => onChange(null)} />
  );
  return (
    <Input.Wrapper {...wrapper}>
      <Input
        component="button"
        type="button"
        pointer
        aria-label={wrapper.label}
        title={value ?? undefined}
        leftSection={<Folder size={16} />}
        rightSection={clear}
        rightSectionPointerEvents="all"
        onClick={open}
      >
        <Text inherit truncate c={value ? undefined : "dimmed"}>
          {value ?? placeholder}
        </Text>
      </Input>
      <Modal opened={opened} onClose={close} title={wrapper.label} size="lg">
        <Stack>
          <FolderPicker folder={folder} onFolder={setFolder} />
          <Button
            ml="auto"
            disabled={!here}
            onClick={() => {
              onChange(folder ?? here ?? null);
              close();
            }}
          >
            Choose this folder
          </Button>
        </Stack>
      </Modal>
    </Input.Wrapper>
  );
}
