import {
  ActionIcon,
  Badge,
  Box,
  Button,
  Grid,
  Group,
  Modal,
  NumberInput,
  Select,
  SimpleGrid,
  Stack,
  Text,
  TextInput,
  Tooltip,
} from "@mantine/core";
import { useSetState } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { X } from "lucide-react";
import { useState } from "react";
import { useSearchParams } from "react-router";
import { useApp } from "../api/app";
import { api, labelsChanged, type Schemas, unwrap } from "../api/client";
import { NextButton } from "../home/NextButton";
import { useNoun, useStanding } from "../home/standing";
import { useJob } from "../jobs/activity";
import { JobCard } from "../jobs/JobCard";
import { Choices } from "../ui/Choices";
import { counted } from "../ui/format";
import { Page, Section } from "../ui/Page";
import { Loaded, notifyError } from "../ui/states";
import { FolderField, FolderPicker, useListing } from "./FolderPicker";

type Options = Omit<Schemas["AddOptions"], "path">;

const HOLDS = {
  images: "Images alone",
  human: "People's labels",
  machine: "A model's labels",
  gold: "Gold labels, for scoring only",
  rows: "Rows to classify",
  votes: "Votes on rows",
};
const JOBS = [
  { value: "boxes", title: "Find objects", text: "Draw a box around each." },
  { value: "whole", title: "Classify images", text: "Give each image a class." },
  { value: "sorted", title: "Go on sorting", text: "Sub-folders are the classes." },
];
const UNSUITED = { empty: [], boxes: ["rows", "votes"], rows: ["images"] } as Record<
  string,
  string[]
>;
const TABLE = /\.(csv|tsv|jsonl|ndjson|xlsx|xls|parquet)(\.gz)?$/i;
const lastPart = (path: string) => path.split(/[\\/]/).at(-1) ?? path;

/** The page that adds a folder, a file of labels or a table. */
export function AddData() {
  const { kind } = useApp();
  const [address, setAddress] = useSearchParams();
  const folder = address.get("folder");
  const [chosen, setFile] = useState<string | null>(null);
  const listing = useListing(folder).data;
  // Back may lead out of the chosen file's folder.
  const here = folder ?? listing?.trail.at(-1)?.path;
  const file =
    chosen && here && chosen.slice(0, -lastPart(chosen).length - 1) === here ? chosen : null;
  const path = file ?? here;
  const [options, set] = useSetState<Options>({});
  const adding = useJob("add", (body: Schemas["AddOptions"]) =>
    unwrap(api.POST("/api/add", { body })),
  );
  const isTable = kind !== "boxes" && TABLE.test(file ?? "");
  const hasLabels = Boolean(file) || ["human", "machine", "gold"].includes(options.holds ?? "");
  // The first thing added decides whether the project holds boxes or classes.
  const [job, setJob] = useState("boxes");
  const asksJob = kind === "empty" && !file;
  const isWhole = asksJob && job !== "boxes";
  const add = () => {
    const { holds, images, fps, ...columns } = options;
    const own = isTable ? columns : hasLabels ? { images } : kind === "rows" ? {} : { fps };
    if (!path) return;
    if (asksJob && job === "sorted") adding.start({ path, holds: "human", label_column: "folder" });
    else if (isWhole) adding.start({ path, holds: "rows" });
    else adding.start({ path, holds, ...own });
  };
  return (
    <Page
      title="Data"
      description="Add images, videos, documents or a table, with or without labels. Files stay where they are."
    >
      <Grid>
        <Grid.Col span={7}>
          <Section
            title="Choose a folder or a file"
            description="A folder is added with all that is in it."
          >
            <FolderPicker
              folder={folder}
              onFolder={(to) => setAddress(to ? { folder: to } : {})}
              file={file}
              onFile={setFile}
            />
            {asksJob && (
              <Choices
                label="What do you want to do?"
                value={job}
                onChange={setJob}
                choices={JOBS}
              />
            )}
            <SimpleGrid cols={2} spacing="sm" display={isWhole ? "none" : undefined}>
              <Select
                label="It holds"
                placeholder="Find out from the files"
                clearable
                data={Object.entries(HOLDS)
                  .filter(([value]) => !UNSUITED[kind]?.includes(value))
                  .map(([value, label]) => ({ value, label }))}
                value={options.holds ?? null}
                onChange={(holds) => set({ holds: holds as Options["holds"] })}
              />
              {isTable ? (
                (["id", "text", "label"] as const).map((column) => (
                  <TextInput
                    key={column}
                    label={`Column of ${column}s`}
                    placeholder={column}
                    value={options[`${column}_column`] ?? ""}
                    onChange={(event) =>
                      set({ [`${column}_column`]: event.currentTarget.value || null })
                    }
                  />
                ))
              ) : hasLabels ? (
                <FolderField
                  label="Its images"
                  placeholder="Beside the labels"
                  clearable
                  value={options.images ?? null}
                  onChange={(images) => set({ images })}
                />
              ) : (
                kind !== "rows" && (
                  <NumberInput
                    label="Frames a second, for videos"
                    placeholder="Automatic"
                    min={0}
                    value={options.fps ?? ""}
                    onChange={(fps) => set({ fps: fps === "" ? null : Number(fps) })}
                  />
                )
              )}
            </SimpleGrid>
            <Button ml="auto" maw="100%" disabled={!path || adding.busy} onClick={add}>
              Add {path && `“${lastPart(path)}”`}
            </Button>
          </Section>
        </Grid.Col>
        <Grid.Col span={5}>
          <Stack>
            <JobCard {...adding} next={<NextButton />} />
            <Section title="In this project">
              <Loaded query={useStanding()}>{({ data }) => <Added data={data} />}</Loaded>
            </Section>
          </Stack>
        </Grid.Col>
      </Grid>
    </Page>
  );
}

function Added({ data }: { data: Schemas["AddedData"][] }) {
  const noun = useNoun();
  const [leaving, setLeaving] = useState<string | null>(null);
  const removal = useMutation({
    mutationFn: (name: string) => unwrap(api.POST("/api/datasets/remove", { body: { name } })),
    onSuccess: labelsChanged,
    onError: notifyError,
    onSettled: () => setLeaving(null),
  });
  if (!data.length)
    return (
      <Text c="dimmed" size="sm">
        Nothing has been added yet.
      </Text>
    );
  return (
    <Stack gap="sm">
      {data.map(({ name, kind, items, labels }) => (
        <Group key={`${kind}/${name}`} wrap="nowrap" gap="xs">
          <Box flex={1} miw={0}>
            <Text size="sm" fw={500} truncate>
              {items == null ? lastPart(name) : name}
            </Text>
            <Text size="xs" c="dimmed" truncate title={name}>
              {items == null ? name : `${counted(items, noun)}, ${counted(labels ?? 0, "label")}`}
            </Text>
          </Box>
          <Badge color={{ human: "teal", gold: "yellow" }[kind] ?? "gray"}>{kind}</Badge>
          {items != null && (
            <Tooltip label="Stop using it">
              <ActionIcon
                variant="subtle"
                color="gray"
                size="sm"
                aria-label={`Stop using ${name}`}
                onClick={() => setLeaving(name)}
              >
                <X size={14} />
              </ActionIcon>
            </Tooltip>
          )}
        </Group>
      ))}
      <Modal
        opened={leaving !== null}
        onClose={() => setLeaving(null)}
        title={`Stop using “${leaving}”?`}
      >
        <Text size="sm">
          Its labels leave the dataset until you add it again. Its files, and the answers given in
          review, are kept.
        </Text>
        <Group justify="flex-end" mt="md" gap="xs">
          <Button variant="default" onClick={() => setLeaving(null)}>
            Keep it
          </Button>
          <Button
            color="red"
            loading={removal.isPending}
            onClick={() => leaving && removal.mutate(leaving)}
          >
            Stop using it
          </Button>
        </Group>
      </Modal>
    </Stack>
  );
}
