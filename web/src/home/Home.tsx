import {
  Anchor,
  Box,
  Button,
  Grid,
  Group,
  Paper,
  Progress,
  SimpleGrid,
  Stack,
  Stepper,
  Text,
  Title,
} from "@mantine/core";
import { ArrowRight } from "lucide-react";
import { Link, useNavigate } from "react-router";
import { useApp } from "../api/app";
import { Notes } from "../jobs/JobCard";
import { ClassName } from "../ui/classes";
import { count, counted, percent } from "../ui/format";
import { Page, Section } from "../ui/Page";
import { Stat } from "../ui/Stat";
import { Loaded } from "../ui/states";
import { Quality } from "./Quality";
import { nextStep, type Standing, useStanding } from "./standing";

const MOST_CLASSES = 10;

/** Where the dataset stands, and the one next step. */
export function Home() {
  return (
    <Loaded query={useStanding()}>
      {(standing) =>
        ["add", "classes", "seed", "label"].includes(standing.next_step) &&
        !standing.run &&
        !standing.by_class?.some((one) => one.machine) ? (
          <Welcome standing={standing} />
        ) : (
          <Overview standing={standing} />
        )
      }
    </Loaded>
  );
}

function Welcome({ standing }: { standing: Standing }) {
  const app = useApp();
  const { classes, kind, noun } = app;
  const navigate = useNavigate();
  const step = nextStep(standing, app);
  const steps = [
    {
      id: "add",
      to: "/add",
      title: "Add your data",
      text: standing.items ? counted(standing.items, noun) : "Images, videos, documents or a table",
    },
    {
      id: "classes",
      to: "/classes",
      title: "Name your classes",
      text: classes.length ? counted(classes.length, "class", "classes") : "What to look for",
    },
    ...(standing.next_step === "seed"
      ? [
          {
            id: "seed",
            to: "/review",
            title: "Label a few rows by hand",
            text: "There are no images or text for a model to read",
          },
        ]
      : []),
    { id: "label", to: "/label", title: "Let the machine label", text: "It runs on this computer" },
    {
      id: "review",
      to: "/review",
      title: "Review what it doubts",
      text: "It learns from your answers",
    },
    {
      id: "export",
      to: "/export",
      title: "Export a training set",
      text: kind === "rows" ? "CSV, class folders and more" : "YOLO, COCO and more",
    },
  ];
  return (
    <Page
      title="Welcome to Labelwright"
      description="From raw files to a training set, in a few steps."
      width={820}
    >
      <NextStep standing={standing} />
      <Paper withBorder p="xl" pb="xs">
        <Stepper
          orientation="vertical"
          size="sm"
          active={steps.findIndex(({ id }) => id === standing.next_step)}
          onStepClick={(at) => navigate(steps[at]?.to ?? "")}
        >
          {steps.map(({ id, title, text }) => (
            <Stepper.Step
              key={id}
              label={id === standing.next_step ? step.title : title}
              description={text}
              mih={68}
            />
          ))}
        </Stepper>
      </Paper>
    </Page>
  );
}

function NextStep({ standing }: { standing: Standing }) {
  const { title, why, action, to } = nextStep(standing, useApp());
  return (
    <Paper
      p="md"
      bg="var(--mantine-primary-color-light)"
      component="section"
      aria-label="Next step"
    >
      <Group justify="space-between" wrap="nowrap">
        <Box>
          <Text size="xs" fw={600} c="var(--mantine-primary-color-light-color)">
            Next step
          </Text>
          <Title order={2}>{title}</Title>
          <Text size="sm">{why}</Text>
        </Box>
        <Button component={Link} to={to} flex="none" rightSection={<ArrowRight size={16} />}>
          {action}
        </Button>
      </Group>
    </Paper>
  );
}

function Overview({ standing }: { standing: Standing }) {
  const { items, unlabelled, excluded, missing, answered, waiting, disputed, reviewers } = standing;
  const { kind, noun } = useApp();
  const total = (who: "human" | "machine") =>
    standing.by_class?.reduce((sum, one) => sum + one[who], 0) ?? 0;
  const labels = total("human") + total("machine");
  const aside = Object.entries({ unlabelled, excluded, missing })
    .filter(([, number]) => number)
    .map(([what, number]) => `${count(number)} ${what}`);
  return (
    <Page title="Home">
      <NextStep standing={standing} />
      <SimpleGrid cols={4}>
        <Stat label={noun === "row" ? "Rows" : "Images"} value={count(items)} to="/browse">
          {aside.join(", ") || "All labelled"}
        </Stat>
        <Stat
          label={kind === "rows" ? "Labels to export" : "Boxes to export"}
          value={standing.by_class ? count(labels) : "–"}
          to="/browse"
        >
          {!standing.by_class
            ? "Counted at the next export"
            : labels
              ? `${percent(total("human") / labels)} from people`
              : "None yet"}
        </Stat>
        <Stat label="Reviewed here" value={count(answered)} to="/review">
          {reviewers.length > 2
            ? `By ${counted(reviewers.length, "reviewer")}`
            : reviewers.length
              ? `By ${reviewers.join(" and ")}`
              : "Nothing yet"}
        </Stat>
        <Stat label="Waiting for review" value={count(waiting)} to="/review">
          {disputed ? `And ${counted(disputed, "dispute")}` : "No disputes"}
        </Stat>
      </SimpleGrid>
      <Grid>
        <Grid.Col span={7}>
          <Quality standing={standing} />
        </Grid.Col>
        <Grid.Col span={5}>
          <ClassBars classes={standing.by_class ?? []} />
        </Grid.Col>
      </Grid>
      <Notes notes={standing.notes} />
    </Page>
  );
}

function ClassBars({ classes }: { classes: NonNullable<Standing["by_class"]> }) {
  const sized = classes
    .map((one) => ({ ...one, all: one.human + one.machine }))
    .sort((a, b) => b.all - a.all);
  const most = Math.max(sized[0]?.all ?? 0, 1);
  const legend = Object.entries({ People: "indigo", Machine: "var(--app-faint)" }).map(
    ([who, colour]) => (
      <Group key={who} gap={6} fz="xs" c="dimmed" mt={3}>
        <Box w={8} h={8} bdrs={2} bg={colour} />
        {who}
      </Group>
    ),
  );
  return (
    <Section title="Labels by class" actions={legend}>
      <Stack gap={8} fz="sm">
        {sized.slice(0, MOST_CLASSES).map(({ name, human, machine, all }) => (
          <Group
            key={name}
            gap="sm"
            wrap="nowrap"
            title={`${count(human)} from people, ${count(machine)} from the machine`}
          >
            <Box w={120} flex="none">
              <ClassName name={name} />
            </Box>
            <Progress.Root flex={1} size={8} bg="transparent" radius="xs">
              <Progress.Section
                value={(100 * human) / most}
                color="indigo"
                aria-label="From people"
              />
              <Progress.Section
                value={(100 * machine) / most}
                color="var(--app-faint)"
                aria-label="From the machine"
              />
            </Progress.Root>
            <Text component="output" inherit miw={48} ta="right" c="dimmed">
              {count(all)}
            </Text>
          </Group>
        ))}
        <Anchor component={Link} to="/classes" inherit>
          {sized.length > MOST_CLASSES ? `All ${count(sized.length)} classes` : "Edit the classes"}
        </Anchor>
      </Stack>
    </Section>
  );
}
