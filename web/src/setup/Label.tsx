import { Button, MultiSelect, Paper, Stack, Switch, Text } from "@mantine/core";
import { useSetState } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { Tags } from "lucide-react";
import { Link } from "react-router";
import { useApp } from "../api/app";
import { api, LABELS, type Schemas, unwrap } from "../api/client";
import { NextButton } from "../home/NextButton";
import { useNoun, useStanding } from "../home/standing";
import { useJob } from "../jobs/activity";
import { JobCard } from "../jobs/JobCard";
import { Choices } from "../ui/Choices";
import { counted } from "../ui/format";
import { Page } from "../ui/Page";
import { Empty, Loaded } from "../ui/states";
import { FolderField } from "./FolderPicker";
import { Segment } from "./Segment";

type Options = Schemas["LabelOptions"];

const PRESETS: Record<string, { title: string; text: string }> = {
  fast: { title: "Fast", text: "The quickest first look." },
  standard: { title: "Standard", text: "Checks each box with more models. Suits a laptop." },
  accurate: { title: "Accurate", text: "The largest models. Best with a GPU." },
};

/** The page that has the machine label the project. */
export function Label() {
  const { classes } = useApp();
  const setup = useQuery({
    queryKey: [LABELS, "label"],
    queryFn: () => unwrap(api.GET("/api/label")),
  });
  if (!classes.length) {
    const name = (
      <Button component={Link} to="/classes">
        Name classes
      </Button>
    );
    return (
      <Empty title="There are no classes yet" icon={Tags} actions={name}>
        The machine needs to know what to look for.
      </Empty>
    );
  }
  return (
    <Page
      title="Label"
      width={820}
      description="The machine proposes labels. It never changes a person's, and never does the same work twice."
    >
      <Loaded query={setup}>{(data) => <Form setup={data} />}</Loaded>
    </Page>
  );
}

function Form({ setup }: { setup: Schemas["LabelSetup"] }) {
  const { classes, kind } = useApp();
  const standing = useStanding().data;
  const noun = useNoun();
  // Only what is changed here is sent, so that the project's other settings stand.
  const [changes, set] = useSetState<Options>({});
  const labelling = useJob("label", (body: Options) => unwrap(api.POST("/api/label", { body })));
  const voters =
    setup.sources +
    (standing?.data.filter((one) => ["votes", "machine"].includes(one.kind)).length ?? 0);
  const isFirst = !voters && !setup.propagate && !standing?.run;
  const classify = changes.classify ?? (setup.classify || (setup.can_classify && isFirst));
  const multiLabel = changes.multi_label ?? setup.multi_label;
  const propagate =
    !multiLabel && (changes.propagate ?? (setup.propagate || !(voters || classify)));
  const wanted = changes.classes ?? setup.classes;
  const detector = changes.detector ?? setup.detector;
  const start = () =>
    labelling.start(
      kind === "rows"
        ? {
            classify,
            multi_label: multiLabel,
            propagate: propagate === setup.propagate ? null : propagate,
          }
        : changes,
    );
  return (
    <>
      <Paper withBorder p="md">
        <Stack>
          {kind === "rows" ? (
            <>
              <Choices
                label={`Each ${noun} has`}
                value={multiLabel ? "several" : "one"}
                onChange={(value) => set({ multi_label: value === "several" })}
                choices={[
                  { value: "one", title: "One class", text: "Such as glass, metal or paper." },
                  { value: "several", title: "Any number of classes", text: "Such as tags." },
                ]}
              />
              {setup.can_classify && (
                <Switch
                  label="Classify by the classes' names"
                  description="It needs no labels, reads the classes' descriptions, and learns from your answers. Models are downloaded on first use."
                  checked={classify}
                  onChange={(event) => set({ classify: event.currentTarget.checked })}
                />
              )}
              <Switch
                label={`Spread people's labels to similar ${noun}s`}
                description={`It needs a few labelled ${noun}s of each class.`}
                checked={propagate}
                disabled={multiLabel}
                onChange={(event) => set({ propagate: event.currentTarget.checked })}
              />
              {(voters > 0 || !classify) && (
                <Text size="sm" c="dimmed">
                  {voters
                    ? `${counted(voters, "source")} of votes will be combined with people's labels.`
                    : "No rules or votes have been added, so the machine goes by the rows that people have labelled."}
                </Text>
              )}
            </>
          ) : (
            <>
              <Choices
                label="Models"
                value={changes.preset ?? setup.preset}
                onChange={(preset) => set({ preset })}
                choices={setup.presets.map((value) => ({
                  value,
                  ...(PRESETS[value] ?? { title: value, text: "" }),
                }))}
              />
              <MultiSelect
                label="Look for"
                searchable
                hidePickedOptions
                data={[...new Set([...classes.map(({ name }) => name), ...wanted])]}
                value={wanted}
                onChange={(names) => set({ classes: names })}
              />
              <Switch
                label="Give every object a mask"
                description="For segmentation. It takes longer."
                checked={changes.masks ?? setup.masks}
                onChange={(event) => set({ masks: event.currentTarget.checked })}
              />
              <FolderField
                label="Your own detector"
                description="A folder with config.json and weights, in place of the preset's detector."
                placeholder="None"
                clearable
                value={detector === "auto" ? null : detector}
                onChange={(folder) => set({ detector: folder ?? "auto" })}
              />
              <Text size="xs" c="dimmed">
                Models are downloaded on first use. Your files never leave this computer.
              </Text>
            </>
          )}
          <Button
            ml="auto"
            disabled={labelling.busy || !standing || !wanted.length}
            onClick={start}
          >
            {standing?.run
              ? "Label again"
              : `Label ${standing ? counted(standing.items, noun) : ""}`}
          </Button>
        </Stack>
      </Paper>
      <JobCard {...labelling} next={<NextButton />} />
      {kind === "boxes" && <Segment />}
    </>
  );
}
