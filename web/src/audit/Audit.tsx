import { Button, Group, NumberInput, Progress, SimpleGrid, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { Link } from "react-router";
import { api, LABELS, type Schemas, unwrap } from "../api/client";
import { useNoun, useStanding } from "../home/standing";
import { useJob } from "../jobs/activity";
import { JobCard, Notes } from "../jobs/JobCard";
import { count, counted, percent } from "../ui/format";
import { Page, Section } from "../ui/Page";
import { range, ScoreTable } from "../ui/ScoreTable";
import { Stat } from "../ui/Stat";
import { Loaded } from "../ui/states";

type State = Schemas["AuditState"];

/** The page that draws a blind sample, and shows the error rates measured on it. */
export function Audit() {
  const standing = useStanding().data;
  const measuring = useJob("audit", () => unwrap(api.POST("/api/audit")));
  const { job, start, busy, refusal } = measuring;
  const state = useQuery({
    queryKey: [LABELS, "audit", job?.id, job?.state],
    queryFn: () => unwrap(api.GET("/api/audit")),
    placeholderData: (last) => last,
  });
  const isDue =
    standing?.has_gold &&
    state.data?.is_current === false &&
    !state.isFetching &&
    !busy &&
    !refusal;
  useEffect(() => {
    if (isDue) start();
  }, [isDue, start]);
  return (
    <Page
      title="Audit"
      description="Label a random sample without seeing the machine's suggestions. That measures its labels on the whole dataset."
    >
      <Loaded query={state}>
        {(data) => (
          <>
            {job?.state !== "done" && <JobCard {...measuring} />}
            {(refusal || (job && !busy && job.state !== "done")) && (
              <Button variant="default" mr="auto" onClick={() => start()}>
                Measure again
              </Button>
            )}
            {data.figures?.sample ? (
              <Figures figures={data.figures} notes={data.notes} />
            ) : (
              <Unmeasured />
            )}
            <Sample state={data} items={standing?.items} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Sample({ state: { waiting, answered }, items = 0 }: { state: State; items?: number }) {
  const noun = useNoun();
  const [typed, setSize] = useState<number | string>();
  // Gold is never exported, so a small dataset gives up only a fifth of itself.
  const size = typed ?? Math.min(100, Math.ceil(items / 5));
  const drawing = useJob("draw_audit_sample", () =>
    unwrap(api.POST("/api/audit/sample", { body: { size: Number(size) } })),
  );
  if (waiting) {
    const go = (
      <Button component={Link} to="/review">
        Label the sample
      </Button>
    );
    return (
      <Section
        title="The blind sample"
        description={`${count(answered)} of ${counted(answered + waiting, noun)} labelled. The rest stay hidden everywhere until you have labelled them.`}
        actions={go}
      >
        <Progress value={(100 * answered) / (answered + waiting)} aria-label="Labelled" />
      </Section>
    );
  }
  return (
    <Section
      title={answered ? "Narrow the intervals" : "Start a blind audit"}
      description={`The sampled ${noun}s become gold: they score the machine, and are never trained on or exported. Four times as many halve an interval's width.`}
    >
      <Group align="flex-end" gap="xs">
        <NumberInput
          label={`Number of ${noun}s`}
          w={160}
          min={1}
          allowDecimal={false}
          value={size}
          onChange={setSize}
        />
        <Button
          variant={answered ? "default" : "filled"}
          disabled={drawing.busy || !size}
          onClick={() => drawing.start()}
        >
          Draw a sample
        </Button>
      </Group>
      {(drawing.busy || drawing.started || drawing.refusal) && <JobCard {...drawing} />}
    </Section>
  );
}

function Figures({ figures, notes }: { figures: Schemas["AuditFigures"]; notes: string[] }) {
  const noun = useNoun();
  const { precision, recall } = figures.overall;
  const rates = {
    [figures.precision_is_lower_bound ? "Precision, at least" : "Precision"]: precision,
    Recall: recall,
    "Precision of accepted labels": figures.accepted_precision,
  };
  const source = figures.sample === "audit" ? "labelled blind" : "of imported gold";
  return (
    <>
      <SimpleGrid cols={3}>
        {Object.entries(rates).map(([label, rate]) => (
          <Stat key={label} label={label} value={percent(rate.estimate)}>
            {rate.low != null && "95% interval: "}
            {range(rate)}
          </Stat>
        ))}
      </SimpleGrid>
      <Section
        title="By class"
        description={`On ${counted(figures.items, noun)} ${source}. Precision is the share of the machine's labels that are right. Recall is the share of the true labels that it found.`}
      >
        <ScoreTable scores={figures.by_class} />
        {figures.kappa != null && (
          <Text size="sm">
            Agreement between reviewers (Fleiss' kappa): {figures.kappa.toFixed(2)}.
          </Text>
        )}
        <Notes notes={notes} />
      </Section>
    </>
  );
}

function Unmeasured() {
  const meanings = {
    Precision: "The share of the machine's labels that are right",
    Recall: "The share of the true labels that it found",
    "Precision of accepted labels": "The same, for the labels that it is sure of",
  };
  return (
    <SimpleGrid cols={3}>
      {Object.entries(meanings).map(([label, meaning]) => (
        <Stat key={label} label={label} value="Not measured">
          {meaning}
        </Stat>
      ))}
    </SimpleGrid>
  );
}
