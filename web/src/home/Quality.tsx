import { Alert, Box, Button, Group, Switch, Text } from "@mantine/core";
import { Gauge, TriangleAlert } from "lucide-react";
import { Link } from "react-router";
import { useApp } from "../api/app";
import { api, unwrap } from "../api/client";
import { isOpen, refreshActivity, useActivity } from "../jobs/activity";
import { Problem } from "../jobs/JobCard";
import { counted, percent } from "../ui/format";
import { Section } from "../ui/Page";
import { range, ScoreTable } from "../ui/ScoreTable";
import { Empty, Message, notifyError } from "../ui/states";
import type { Standing } from "./standing";

type Measured = NonNullable<Standing["quality"]>;

const WEAKEST_SHOWN = 5;

/** The measured quality of the machine's labels, as it changes with the answers. */
export function Quality({ standing }: { standing: Standing }) {
  const { quality, not_understood: unknown } = standing;
  const { kind, noun } = useApp();
  const basis =
    quality &&
    (quality.on === "gold"
      ? `On ${counted(quality.items, `gold ${noun}`)}.`
      : `On ${counted(quality.items, "reviewed image")}, each held out of the learning that scored it.`);
  return (
    <Section title="Quality" description={basis} actions={<LearningSwitch />}>
      {unknown.length > 0 && (
        <Alert color="yellow" p="xs" icon={<TriangleAlert size={16} />}>
          No model seems to know {unknown.slice(0, 5).join(", ")}
          {unknown.length > 5 && ` and ${unknown.length - 5} more`}. Such a class stays unknown, and
          exports leave it out, until you box it on about ten images.
        </Alert>
      )}
      {quality ? (
        <Scores quality={quality} />
      ) : (
        <Unmeasured hasGold={standing.has_gold} hasRows={kind === "rows"} />
      )}
      <LearningNote />
    </Section>
  );
}

function Unmeasured({ hasGold, hasRows }: { hasGold: boolean; hasRows: boolean }) {
  const audit = (
    <Button component={Link} to="/audit" variant="default" size="xs">
      {hasGold ? "See the audit" : "Start an audit"}
    </Button>
  );
  return (
    <Empty title={hasGold ? "Measured by the audit" : "Not measured"} icon={Gauge} actions={audit}>
      {hasGold
        ? "The error rates on gold are on the Audit page."
        : hasRows
          ? "Label a random sample blind to measure the machine's labels."
          : "Figures appear once the models have learned from a few reviewed images. A blind audit measures any labels."}
    </Empty>
  );
}

function Scores({ quality }: { quality: Measured }) {
  const { f1, overall, by_class: classes, history, paying } = quality;
  const sum = (own: Measured["overall"]) =>
    (own.precision.estimate ?? 0) + (own.recall.estimate ?? 0);
  const weakest = classes.toSorted((a, b) => sum(a) - sum(b)).slice(0, WEAKEST_SHOWN);
  return (
    <>
      <Group gap="xl" wrap="nowrap" align="flex-start">
        {Object.entries({ F1: f1, Precision: overall.precision, Recall: overall.recall }).map(
          ([label, rate]) => (
            <Box key={label} flex="none" role="group" aria-label={label}>
              <Text size="sm" c="dimmed">
                {label}
              </Text>
              <Text fz={24} fw={600} lh={1.3}>
                {percent(rate.estimate)}
              </Text>
              <Text size="xs" c="dimmed">
                {range(rate)}
              </Text>
            </Box>
          ),
        )}
        <Curve history={history} />
      </Group>
      <ScoreTable scores={weakest} />
      <Text size="xs" c="dimmed">
        {classes.length > weakest.length &&
          `The weakest ${weakest.length} of ${classes.length} classes. `}
        Ranges are 95% intervals.{" "}
        {paying !== null && (
          <Text span inherit fw={600} c="var(--mantine-color-text)">
            {paying ? "More review is still paying." : "More review has stopped paying."}
          </Text>
        )}
      </Text>
    </>
  );
}

/** F1 against the number of reviewed images, on a scale from 0 to 1. */
function Curve({ history }: { history: Measured["history"] }) {
  const [first, last] = [history[0], history.at(-1)];
  if (!first || !last || first === last) return null;
  const line = history
    .map(
      ({ images, f1 }) =>
        `${(images - first.images) / (last.images - first.images)},${1 - (f1 ?? 0)}`,
    )
    .join(" ");
  const ends = [first, last].map(
    ({ images, f1 }) => `${percent(f1)} at ${counted(images, "image")}`,
  );
  return (
    <Box flex={1} miw={0}>
      <svg
        role="img"
        aria-label={`F1 went from ${ends.join(" to ")}`}
        viewBox="0 0 1 1"
        preserveAspectRatio="none"
        width="100%"
        height={50}
        display="block"
        overflow="visible"
      >
        <polygon points={`0,1 ${line} 1,1`} fill="var(--mantine-primary-color-light)" />
        <polyline
          points={line}
          fill="none"
          stroke="var(--mantine-primary-color-filled)"
          strokeWidth={2}
          strokeLinejoin="round"
          vectorEffect="non-scaling-stroke"
        />
      </svg>
      <Group justify="space-between" wrap="nowrap" fz="xs" c="dimmed" aria-hidden>
        {ends.map((end) => (
          <span key={end}>{end}</span>
        ))}
      </Group>
    </Box>
  );
}

function LearningSwitch() {
  const learning = useActivity()?.learning;
  const set = (on: boolean) =>
    unwrap(api.PUT("/api/learning", { body: { on } })).then(refreshActivity, notifyError);
  return (
    <Switch
      size="xs"
      mt={3}
      labelPosition="left"
      label="Learn as I review"
      checked={learning?.on ?? false}
      onChange={(event) => set(event.currentTarget.checked)}
    />
  );
}

function LearningNote() {
  const activity = useActivity();
  if (!activity?.learning.on) return null;
  const { paused, pending } = activity.learning;
  const job = activity.jobs.findLast(({ kind }) => kind === "learn");
  if (job?.state === "failed") return <Problem title="Learning failed" message={job.error ?? ""} />;
  const text = paused
    ? `Learning is paused. ${paused}`
    : isOpen(job)
      ? "Learning from the latest answers…"
      : pending > 0 && `${counted(pending, "new answer")} to learn from, in a moment.`;
  return (
    text && (
      <Text size="xs" c="dimmed" role="status">
        <Message text={text} />
      </Text>
    )
  );
}
