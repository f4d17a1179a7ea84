import { Badge, Button, Loader, Popover, Stack, Tooltip } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { useQuery } from "@tanstack/react-query";
import { useEffect, useRef } from "react";
import { labelsChanged } from "../api/client";
import { percent } from "../ui/format";
import { Message } from "../ui/states";
import { activityQuery, isOpen, type Job } from "./activity";
import { JobProgress } from "./JobCard";

// The page that shows each kind of job. Elsewhere, its end is told in a corner.
const PAGES: Record<string, string> = {
  add: "/add",
  label: "/label",
  pick: "/review",
  export: "/export",
  audit: "/audit",
  draw_audit_sample: "/audit",
};
const CHANGE_LABELS = ["add", "label", "segment", "learn", "pick", "export", "draw_audit_sample"];

/** The header's sign of running jobs. It is also what polls the server for them. */
export function JobsButton() {
  const { data, error } = useQuery({
    ...activityQuery,
    refetchInterval: ({ state }) =>
      state.data?.jobs.some((job) => isOpen(job) && !job.background) ? 400 : 2000,
  });
  const jobs = data?.jobs;
  useEnds(jobs);
  if (error) {
    return (
      <Tooltip label={error.message.replaceAll("`", "")}>
        <Badge color="red" role="status">
          Disconnected
        </Badge>
      </Tooltip>
    );
  }
  const open = jobs?.filter(isOpen) ?? [];
  const shown = open.find((job) => job.state !== "waiting") ?? open[0];
  if (!shown) return null;
  return (
    <Popover position="bottom-end" width={340} shadow="md">
      <Popover.Target>
        <Button
          variant="subtle"
          color="gray"
          size="xs"
          fz="sm"
          px={8}
          maw={300}
          leftSection={<Loader size={14} />}
        >
          {shown.title}
          {shown.total > 0 && ` · ${percent(shown.done / shown.total)}`}
        </Button>
      </Popover.Target>
      <Popover.Dropdown>
        <Stack>
          {open.map((job) => (
            <JobProgress key={job.id} job={job} />
          ))}
        </Stack>
      </Popover.Dropdown>
    </Popover>
  );
}

function useEnds(jobs: Job[] | undefined) {
  const told = useRef<Set<number>>(null);
  useEffect(() => {
    if (!jobs) return;
    const ended = jobs.filter((job) => !isOpen(job));
    for (const job of ended) if (told.current && !told.current.has(job.id)) tell(job);
    told.current = new Set(ended.map(({ id }) => id));
  }, [jobs]);
}

function tell(job: Job) {
  if (CHANGE_LABELS.includes(job.kind)) labelsChanged();
  const text = job.error ?? job.summary;
  if (!text || job.background || location.pathname === PAGES[job.kind]) return;
  notifications.show({
    color: job.error ? "red" : "teal",
    title: job.error && `${job.title} failed`,
    message: <Message text={text} />,
    autoClose: !job.error && 6000,
  });
}
