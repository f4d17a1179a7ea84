import { Button, Group, Select, Table, Text, TextInput } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { ArrowRight, Camera, History } from "lucide-react";
import { useEffect, useState } from "react";
import { Link, useSearchParams } from "react-router";
import { api, type Schemas, unwrap } from "../api/client";
import { isOpen, useJob } from "../jobs/activity";
import { JobCard } from "../jobs/JobCard";
import { count } from "../ui/format";
import { Page, Section } from "../ui/Page";
import { Empty, Loaded } from "../ui/states";
import { Comparison } from "./Comparison";
import { localTime } from "./findings";

type Snapshot = Schemas["Snapshot"];

const NOW = "now";

/** The project's snapshots: take one, export one, and compare any two. */
export function Snapshots() {
  const [name, setName] = useState("");
  const taking = useJob("snapshot", (name: string) =>
    unwrap(api.POST("/api/snapshots", { body: { name } })),
  );
  const list = useQuery({
    queryKey: ["snapshots"],
    queryFn: ({ signal }) => unwrap(api.GET("/api/snapshots", { signal })),
    gcTime: 0,
  });
  const { refetch } = list;
  const taken = taking.job?.state === "done" ? taking.job : undefined;
  // biome-ignore lint/correctness/useExhaustiveDependencies: it runs once for each snapshot taken.
  useEffect(() => {
    if (!taken) return;
    refetch();
    setName((typed) => (typed.trim() === taken.result ? "" : typed));
  }, [taken?.id]);

  const form = (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        if (name.trim() && !taking.busy) taking.start(name);
      }}
    >
      <Group gap="xs" wrap="nowrap">
        <TextInput
          aria-label="Name"
          placeholder="A name, such as v1"
          w={220}
          maxLength={100}
          value={name}
          onChange={(event) => setName(event.target.value)}
        />
        <Button
          type="submit"
          leftSection={<Camera size={16} />}
          disabled={!name.trim()}
          loading={taking.busy}
        >
          Take snapshot
        </Button>
      </Group>
    </form>
  );
  const hasFailed = taking.job?.state === "failed" && taking.job.id === taking.started;
  return (
    <Page
      title="Snapshots"
      description="A snapshot exports the same labels, classes and splits, whatever happens later."
      actions={form}
    >
      {(taking.refusal || hasFailed || isOpen(taking.job)) && (
        <JobCard job={taking.job} refusal={taking.refusal} />
      )}
      <Loaded query={list}>
        {({ snapshots }) =>
          snapshots.length ? (
            <Versions snapshots={snapshots.toReversed()} />
          ) : (
            <Empty title="No snapshots yet" icon={History}>
              Take one before you train or relabel. It copies no images.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function Versions({ snapshots }: { snapshots: Snapshot[] }) {
  const [address, setAddress] = useSearchParams();
  const names = snapshots.map(({ name }) => name);
  const pair = {
    before: address.get("before") ?? names[0] ?? NOW,
    after: address.get("after") ?? NOW,
  };
  const choice = (side: "before" | "after", label: string) => (
    <Select
      aria-label={label}
      size="xs"
      w={180}
      allowDeselect={false}
      data={[{ value: NOW, label: "Now" }, ...names]}
      value={pair[side]}
      onChange={(name) => name && setAddress({ ...pair, [side]: name })}
    />
  );
  return (
    <>
      <Section title="Saved">
        <Table.ScrollContainer minWidth={600} maxHeight={220} type="native">
          <Table stickyHeader highlightOnHover verticalSpacing={4}>
            <Table.Thead>
              <Table.Tr>
                <Table.Th>Name</Table.Th>
                <Table.Th>Taken</Table.Th>
                <Table.Th ta="right">{snapshots[0]?.unit === "row" ? "Rows" : "Images"}</Table.Th>
                <Table.Th ta="right">Labels</Table.Th>
                <Table.Th ta="right">Classes</Table.Th>
                <Table.Th pl="xl">Splits</Table.Th>
                <Table.Th aria-label="Actions" />
              </Table.Tr>
            </Table.Thead>
            <Table.Tbody>
              {snapshots.map((one) => (
                <Saved key={one.name} snapshot={one} />
              ))}
            </Table.Tbody>
          </Table>
        </Table.ScrollContainer>
      </Section>
      <Comparison
        key={JSON.stringify(pair)}
        {...pair}
        choices={
          <>
            {choice("before", "From")}
            <ArrowRight size={16} />
            {choice("after", "To")}
          </>
        }
      />
    </>
  );
}

function Saved({
  snapshot: { name, created, items, labels, classes, splits },
}: {
  snapshot: Snapshot;
}) {
  const parts = Object.entries(splits).map(([split, size]) => `${count(size)} ${split}`);
  return (
    <Table.Tr>
      <Table.Td maw={260}>
        <Text inherit fw={600} truncate title={name}>
          {name}
        </Text>
      </Table.Td>
      <Table.Td c="dimmed">{localTime(created)}</Table.Td>
      <Table.Td ta="right">{count(items)}</Table.Td>
      <Table.Td ta="right">{count(labels)}</Table.Td>
      <Table.Td ta="right">{count(classes.length)}</Table.Td>
      <Table.Td c="dimmed" pl="xl">
        {parts.join(", ") || "–"}
      </Table.Td>
      <Table.Td>
        <Group gap={4} justify="flex-end" wrap="nowrap">
          <Button
            component={Link}
            to={`/snapshots?${new URLSearchParams({ before: name })}`}
            size="compact-sm"
            variant="subtle"
          >
            Compare with now
          </Button>
          <Button
            component={Link}
            to={`/export?${new URLSearchParams({ snapshot: name })}`}
            size="compact-sm"
            variant="subtle"
          >
            Export
          </Button>
        </Group>
      </Table.Td>
    </Table.Tr>
  );
}
