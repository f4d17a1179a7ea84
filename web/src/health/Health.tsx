import { Badge, Button, NavLink, Paper, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Check, HeartPulse, RefreshCw } from "lucide-react";
import { useEffect, useRef } from "react";
import { Link, useSearchParams } from "react-router";
import { api, LABELS, type Schemas, unwrap } from "../api/client";
import { useBulkAction, useUndoKey } from "../gallery/actions";
import { isOpen, useJob } from "../jobs/activity";
import { JobCard, Notes } from "../jobs/JobCard";
import { count, counted } from "../ui/format";
import { Page } from "../ui/Page";
import { Empty, Loaded } from "../ui/states";
import { Charts } from "./Charts";
import { FindingList } from "./FindingList";
import { FINDINGS, type Finding, findingsOf, localTime } from "./findings";
import styles from "./health.module.css";

type Report = Schemas["Health"];

// A larger project is checked again only when the person asks.
const QUICK_TO_CHECK = 50_000;

/** The dataset's health: charts, and each kind of finding with its fix. */
export function Health() {
  const check = useJob("check", () => unwrap(api.POST("/api/health/check")));
  const ended = isOpen(check.job) ? undefined : check.job?.id;
  const last = useQuery({
    queryKey: [LABELS, "health"],
    queryFn: ({ signal }) => unwrap(api.GET("/api/health", { signal })),
    gcTime: 0,
  });
  const { refetch } = last;
  useEffect(() => {
    if (ended) refetch();
  }, [ended, refetch]);

  const report = last.data?.health;
  const isDue = last.data?.stale && (report?.items ?? 0) <= QUICK_TO_CHECK && !check.busy;
  // Each report is followed by one check at most, so a failed or cancelled one is not repeated.
  const followed = useRef<string>(null);
  useEffect(() => {
    if (!isDue || followed.current === (report?.checked ?? "")) return;
    followed.current = report?.checked ?? "";
    check.start();
  }, [isDue, report?.checked, check.start]);

  const bulk = useBulkAction();
  useUndoKey(bulk.undoLast);
  const isStale = Boolean(last.data?.stale);
  const needsCard =
    check.refusal || (check.job?.state === "failed" && isStale) || (!report && check.busy);
  return (
    <Page
      title="Health"
      width={1280}
      description={report && describe(report, isStale)}
      actions={
        <Button
          variant="default"
          leftSection={<RefreshCw size={16} />}
          disabled={check.busy}
          onClick={() => check.start()}
        >
          {report ? "Check again" : "Check"}
        </Button>
      }
    >
      {needsCard && <JobCard job={check.job} refusal={check.refusal} />}
      <Loaded query={last}>
        {({ health }) =>
          health ? (
            <Body report={health} isStale={isStale} bulk={bulk} />
          ) : (
            <Empty title="Not checked yet" icon={HeartPulse}>
              A check finds near-duplicates, leaks between splits, odd labels and gaps. It needs no
              labels, and changes nothing.
            </Empty>
          )
        }
      </Loaded>
      {bulk.dialog}
    </Page>
  );
}

function describe({ items, unit, labels, checked }: Report, isStale: boolean) {
  const found = unit === "image" ? counted(labels, "box", "boxes") : counted(labels, "label");
  const since = isStale ? " The dataset has changed since." : "";
  return `${counted(items, unit)} and ${found}, checked ${localTime(checked)}.${since}`;
}

type BodyProps = { report: Report; isStale: boolean; bulk: ReturnType<typeof useBulkAction> };

function Body({ report, isStale, bulk }: BodyProps) {
  const [address] = useSearchParams();
  const names = findingsOf(report.unit);
  const chosen = names.find((name) => name === address.get("finding"));
  return (
    <div className={styles.columns}>
      <Stack gap="sm" className={styles.side}>
        <Paper withBorder p={6} component="nav" aria-label="Findings">
          <NavLink component={Link} to="/health" label="Overview" active={!chosen} bdrs="sm" />
          <Text size="xs" c="dimmed" fw={600} px="sm" pt="sm" pb={4}>
            Findings
          </Text>
          {names.map((name) => (
            <FindingLink
              key={name}
              name={name}
              found={report.counts[name] ?? 0}
              active={name === chosen}
            />
          ))}
        </Paper>
        <Notes notes={report.notes} />
      </Stack>
      {chosen ? (
        <FindingList key={chosen} finding={chosen} report={report} isStale={isStale} bulk={bulk} />
      ) : (
        <Charts report={report} />
      )}
    </div>
  );
}

function FindingLink({ name, found, active }: { name: Finding; found: number; active: boolean }) {
  const { title, colour } = FINDINGS[name];
  return (
    <NavLink
      component={Link}
      to={`/health?finding=${name}`}
      label={title}
      active={active}
      bdrs="sm"
      rightSection={
        found ? (
          <Badge color={colour} variant="light">
            {count(found)}
          </Badge>
        ) : (
          <Check size={16} color="var(--mantine-color-teal-text)" role="img" aria-label="none" />
        )
      }
    />
  );
}
