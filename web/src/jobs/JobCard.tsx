import { Alert, Button, Group, List, Paper, Progress, Spoiler, Stack, Text } from "@mantine/core";
import { CircleAlert, CircleCheck, CircleSlash } from "lucide-react";
import type { ReactNode } from "react";
import { count } from "../ui/format";
import { Message, notifyError } from "../ui/states";
import { cancelJob, isOpen, type Job } from "./activity";

/** A running job's step and progress, with the button that cancels it. */
export function JobProgress({ job }: { job: Job }) {
  const measured = job.state === "running" && job.total > 0;
  const step = {
    waiting: "Waiting for another job",
    cancelling: "Stopping",
  }[job.state as string];
  return (
    <Stack gap={6} role="group" aria-label={job.title}>
      <Group justify="space-between" wrap="nowrap">
        <Text fw={600} truncate>
          {job.title}
        </Text>
        <Button
          variant="default"
          size="compact-xs"
          flex="none"
          disabled={job.state === "cancelling"}
          onClick={() => cancelJob(job.id).catch(notifyError)}
        >
          Cancel
        </Button>
      </Group>
      <Progress
        value={measured ? (100 * job.done) / job.total : 100}
        animated={!measured}
        color={measured ? undefined : "gray"}
        aria-label="Progress"
      />
      <Group justify="space-between" wrap="nowrap" c="dimmed" fz="xs">
        <Text inherit truncate>
          {step ?? (job.step || "Starting")}
        </Text>
        {measured && (
          <output style={{ flex: "none" }}>
            {count(job.done)} of {count(job.total)}
          </output>
        )}
      </Group>
    </Stack>
  );
}

type CardProps = { job: Job | undefined; refusal?: Error | null; next?: ReactNode };

/** A job as its page shows it: its progress, and then what came of it, with the `next` step. */
export function JobCard({ job, refusal, next }: CardProps) {
  if (refusal) return <Problem message={refusal.message} />;
  if (!job) return null;
  if (isOpen(job))
    return (
      <Paper withBorder p="md">
        <JobProgress job={job} />
      </Paper>
    );
  if (job.state === "failed")
    return <Problem title={`${job.title} failed`} message={job.error ?? ""} />;
  if (job.state === "cancelled") {
    return (
      <Alert
        color="gray"
        role="status"
        icon={<CircleSlash size={18} />}
        title={`${job.title} was cancelled`}
      >
        Nothing is lost. Start it again to go on.
      </Alert>
    );
  }
  return (
    <Alert color="teal" role="status" icon={<CircleCheck size={18} />}>
      <Stack gap="xs" align="flex-start" style={{ overflowWrap: "anywhere" }}>
        <Text size="sm" fw={500}>
          <Message text={job.summary ?? "Done."} />
        </Text>
        <Notes notes={job.notes ?? []} />
        {next}
      </Stack>
    </Alert>
  );
}

/** An error that stays in view, beside what caused it. */
export function Problem({ title, message }: { title?: string; message: string }) {
  return (
    <Alert
      color="red"
      icon={<CircleAlert size={18} />}
      title={title}
      style={{ overflowWrap: "anywhere" }}
    >
      <Message text={message} />
    </Alert>
  );
}

/** A verb's notes. Many are folded away. */
export function Notes({ notes }: { notes: readonly string[] }) {
  if (!notes.length) return null;
  return (
    <Spoiler maxHeight={84} showLabel="Show all notes" hideLabel="Show fewer" fz="sm">
      <List size="sm" spacing={2} c="dimmed" pl="md">
        {[...new Set(notes)].map((note) => (
          <List.Item key={note}>
            <Message text={note} />
          </List.Item>
        ))}
      </List>
    </Spoiler>
  );
}
