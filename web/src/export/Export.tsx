import {
  Button,
  Group,
  MultiSelect,
  NumberInput,
  Paper,
  SegmentedControl,
  Select,
  SimpleGrid,
  Stack,
  Switch,
  Text,
  TextInput,
} from "@mantine/core";
import { useSetState } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useSearchParams } from "react-router";
import { useApp } from "../api/app";
import { api, type Schemas, unwrap } from "../api/client";
import { useJob } from "../jobs/activity";
import { JobCard } from "../jobs/JobCard";
import { FolderField } from "../setup/FolderPicker";
import { Choices } from "../ui/Choices";
import { Page } from "../ui/Page";
import { Loaded } from "../ui/states";

type Options = Schemas["ExportOptions"];

const COMMON = [
  { value: "yolo", title: "YOLO", text: "For Ultralytics and its kin." },
  { value: "coco", title: "COCO", text: "Also records what is unknown." },
  { value: "voc", title: "Pascal VOC", text: "An XML file for each image." },
  { value: "csv", title: "CSV", text: "Opens in any spreadsheet." },
  { value: "jsonl", title: "JSON Lines", text: "One object for each row." },
];
const TASKS: Record<string, typeof COMMON> = {
  Boxes: COMMON,
  Masks: [
    { value: "yolo-seg", title: "YOLO", text: "One polygon for each object." },
    { value: "coco-seg", title: "COCO", text: "Keeps holes and several parts." },
    { value: "semantic-png", title: "PNG", text: "A class for each pixel, or unknown." },
  ],
  "Oriented boxes": [
    { value: "yolo-obb", title: "YOLO", text: "For Ultralytics' OBB models." },
    { value: "dota", title: "DOTA", text: "Four corners on each line." },
  ],
  Keypoints: [
    { value: "yolo-pose", title: "YOLO", text: "For Ultralytics' pose models." },
    { value: "coco", title: "COCO", text: "With names and the skeleton." },
  ],
};
const MADE: Record<string, string> = {
  Masks: "SAM makes a mask for each object that has none.",
  "Oriented boxes": "An object with no angle gets the tightest box around its mask.",
};
const FOR_ROWS = [
  { value: "parquet", title: "Parquet", text: "For pandas and Polars." },
  { value: "folders", title: "Class folders", text: "For torchvision, Keras and YOLO." },
  { value: "huggingface", title: "Hugging Face", text: "For load_dataset, with splits." },
];
const FOLDERS = ["folders", "huggingface"];
const WHOSE = [
  { value: "human", label: "People's only" },
  { value: "machine", label: "The machine's only" },
];

/** The page that writes a training set. */
export function Export() {
  const setup = useQuery({ queryKey: ["export"], queryFn: () => unwrap(api.GET("/api/export")) });
  return (
    <Page
      title="Export"
      width={820}
      description="Write a training set. Gold and excluded items are left out, and what nobody examined is never written as background."
    >
      <Loaded query={setup}>{(data) => <Form setup={data} />}</Loaded>
    </Page>
  );
}

function Form({ setup }: { setup: Schemas["ExportSetup"] }) {
  const { kind, classes, multi_label } = useApp();
  const hasRows = kind === "rows";
  const [address, setAddress] = useSearchParams();
  const snapshot = address.get("snapshot");
  const [task, setTask] = useState(setup.masks ? "Masks" : "Boxes");
  const offered = (cards: typeof COMMON = []) =>
    cards.filter(({ value }) => setup.formats.includes(value));
  const common = offered(hasRows ? [...COMMON, ...FOR_ROWS] : TASKS[task]);
  const others = setup.formats.filter((name) => !common.some(({ value }) => value === name));
  const [options, set] = useSetState<Options>({
    format: common[0]?.value ?? "",
    folder: setup.folder,
    name: "",
  });
  const isTable = hasRows && !FOLDERS.includes(options.format);
  // Where a format can say that one class of a row is unknown, a doubtful one is written so.
  const keepsDoubt = multi_label && options.format !== "folders";
  const usualName = isTable ? `labels.${options.format}` : `dataset-${options.format}`;
  const exporting = useJob("export", (body: Options) => unwrap(api.POST("/api/export", { body })));
  const share = (split: "val" | "test", label: string) => (
    <NumberInput
      label={label}
      placeholder="Automatic"
      suffix="%"
      min={0}
      max={99}
      allowDecimal={false}
      onChange={(given) => set({ [split]: given === "" ? null : Number(given) / 100 })}
    />
  );
  return (
    <>
      <Paper withBorder p="md">
        <Stack gap="sm">
          {!hasRows && (
            <Group gap="sm">
              <SegmentedControl
                aria-label="Task"
                data={Object.keys(TASKS)}
                value={task}
                onChange={(next) => {
                  setTask(next);
                  set({ format: offered(TASKS[next])[0]?.value ?? options.format });
                }}
              />
              <Text size="xs" c="dimmed">
                {MADE[task]}
              </Text>
            </Group>
          )}
          <Choices
            label="Format"
            choices={common}
            value={options.format}
            onChange={(format) => set({ format })}
          />
          <SimpleGrid cols={3} spacing="xs" verticalSpacing="sm">
            <Select
              label="Other formats"
              placeholder="Choose one"
              searchable
              data={others}
              value={others.includes(options.format) ? options.format : null}
              onChange={(format) => format && set({ format })}
            />
            <Select
              label="Version"
              placeholder="As it is now"
              clearable
              data={setup.snapshots}
              nothingFoundMessage="There are no snapshots yet."
              value={snapshot}
              onChange={(name) => setAddress(name ? { snapshot: name } : {}, { replace: true })}
            />
            <Select
              label="Labels"
              placeholder="People's and the machine's"
              clearable
              data={WHOSE}
              onChange={(only) => set({ only: only as Options["only"] })}
            />
            <Select
              label="Labels in doubt"
              placeholder={keepsDoubt ? "Write them as unknown" : "Take the best guess"}
              clearable
              data={[
                { value: "withhold", label: hasRows ? "Leave the row out" : "Leave the image out" },
                {
                  value: "mask",
                  label: hasRows ? "Leave the label empty" : "Mark as ignore regions",
                },
                ...(multi_label ? [{ value: "best-guess", label: "Take the best guess" }] : []),
                ...(hasRows ? [] : [{ value: "paint", label: "Paint them grey" }]),
              ]}
              onChange={(unresolved) => set({ unresolved })}
            />
            {share("val", "Validation share")}
            {share("test", "Test share")}
          </SimpleGrid>
          {!hasRows && (
            <MultiSelect
              label="Classes"
              placeholder={options.classes ? undefined : "All"}
              searchable
              hidePickedOptions
              data={classes.map(({ name }) => name)}
              onChange={(names) => set({ classes: names.length ? names : null })}
            />
          )}
          <SimpleGrid cols={2} spacing="xs">
            <FolderField
              label="Into the folder"
              value={options.folder}
              onChange={(folder) => folder && set({ folder })}
            />
            <TextInput
              label="Name"
              placeholder={usualName}
              value={options.name}
              onChange={(event) => set({ name: event.currentTarget.value })}
            />
          </SimpleGrid>
          {!hasRows && (
            <Switch
              label="Copy the images too"
              defaultChecked
              onChange={(event) => set({ pictures: event.currentTarget.checked })}
            />
          )}
          <Button
            ml="auto"
            disabled={exporting.busy}
            onClick={() =>
              exporting.start({ ...options, snapshot, name: options.name.trim() || usualName })
            }
          >
            Export
          </Button>
        </Stack>
      </Paper>
      <JobCard {...exporting} />
    </>
  );
}
