import { Switch, Text } from "@mantine/core";
import { api, unwrap } from "../api/client";
import { isOpen, refreshActivity, useActivity } from "../jobs/activity";
import { Problem } from "../jobs/JobCard";
import { counted } from "../ui/format";
import { Section } from "../ui/Page";
import { Empty, Message, notifyError } from "../ui/states";
import type { Standing } from "./standing";

/** The measured quality of the machine's labels, as it changes with the answers. */
export function Quality({ standing }: { standing: Standing }) {
  return (
    <Section title="Quality" actions={<LearningSwitch />}>
      <Empty title="Not measured">{standing.answered}</Empty>
      <LearningNote />
    </Section>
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
