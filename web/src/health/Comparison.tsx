import {
  ActionIcon,
  Badge,
  Group,
  SegmentedControl,
  Select,
  SimpleGrid,
  Stack,
  Table,
  Text,
} from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ArrowRight, Equal, RefreshCw } from "lucide-react";
import { type ReactNode, useEffect, useRef } from "react";
import { Link, useSearchParams } from "react-router";
import { api, LABELS, type Schemas, unwrap } from "../api/client";
import { itemUrl } from "../gallery/address";
import { Thumbnail } from "../gallery/Thumbnail";
import { useJob } from "../jobs/activity";
import { JobCard, Notes } from "../jobs/JobCard";
import { ClassName } from "../ui/classes";
import { count, counted } from "../ui/format";
import { Section } from "../ui/Page";
import { Empty, Loaded, Loading } from "../ui/states";
import { cornersOf, fileName } from "./findings";
import styles from "./health.module.css";
import { Pages, usePage } from "./paging";

type Differences = Schemas["Differences"];
type Counts = Schemas["LabelCounts"];
type Change = Schemas["ItemChange"];
type Props = { before: string; after: string; choices: ReactNode };

const PAGE_SIZE = 12;
const COLOURS = {
  added: "teal",
  removed: "red",
  moved: "blue",
  renamed: "grape",
  edited: "orange",
  confirmed: "gray",
};
const CHANGES = Object.keys(COLOURS) as (keyof Counts)[];
const capital = (word: string) => word.charAt(0).toUpperCase() + word.slice(1);

/** What changed from one version to another, as counts and item by item. */
export function Comparison({ before, after, choices }: Props) {
  const [address] = useSearchParams();
  const offset = (usePage() - 1) * PAGE_SIZE;
  const query = {
    before,
    after,
    offset,
    limit: PAGE_SIZE,
    change: address.get("change"),
    name: address.get("class"),
  };
  const found = useQuery({
    queryKey: [LABELS, "comparison", query],
    queryFn: ({ signal }) =>
      unwrap(api.GET("/api/snapshots/comparison", { params: { query }, signal })),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  const comparing = useJob("compare", () =>
    unwrap(api.POST("/api/snapshots/compare", { body: { before, after } })),
  );
  const job = comparing.job?.id === comparing.started ? comparing.job : undefined;
  const { refetch } = found;
  const done = job?.state === "done" && job.id;
  useEffect(() => {
    if (done) refetch();
  }, [done, refetch]);

  // Each missing comparison is asked for once, so a failed or cancelled job is not repeated.
  const missing = found.data && !found.data.differences ? found.data.key : null;
  const asked = useRef<string>(null);
  useEffect(() => {
    if (!missing || asked.current === missing) return;
    asked.current = missing;
    comparing.start();
  }, [missing, comparing.start]);

  const again = (
    <ActionIcon
      variant="default"
      size={30}
      aria-label="Compare again"
      title="Compare again"
      loading={comparing.busy}
      onClick={() => comparing.start()}
    >
      <RefreshCw size={14} />
    </ActionIcon>
  );
  const { differences, total = 0, items = [] } = found.data ?? {};
  const waiting =
    comparing.refusal || (job && !done) ? (
      <JobCard job={job} refusal={comparing.refusal} />
    ) : (
      <Loading />
    );
  return (
    <>
      <Section
        title="Changes"
        description={differences && summary(differences)}
        actions={
          <>
            {choices}
            {again}
          </>
        }
      >
        <Loaded query={found}>
          {() => (differences ? <Tables differences={differences} /> : waiting)}
        </Loaded>
      </Section>
      {differences && Object.values(differences.items).some(Boolean) && (
        <Section
          title={`Changed ${differences.unit}s`}
          description={differences.unit === "image" && "Labels that stayed as they were are faint."}
          actions={<Filters differences={differences} />}
        >
          {!total && <Empty title="None has such a change" />}
          <div className={differences.unit === "image" ? styles.pairs : styles.rows}>
            {items.map((one) => (
              <Pair key={one.changes.item} change={one} differences={differences} />
            ))}
          </div>
          <Pages total={total} size={PAGE_SIZE} />
        </Section>
      )}
    </>
  );
}

function summary({
  items,
  unit,
  splits,
  classes_added,
  classes_removed,
  classes_renamed,
}: Differences) {
  const parts = {
    [`${capital(unit)}s`]: Object.entries(items)
      .filter(([, size]) => size)
      .map(([state, size]) => `${count(size)} ${state}`),
    Splits: splits.map(
      (move) => `${count(move.items)} from ${move.before ?? "none"} to ${move.after ?? "none"}`,
    ),
    "Classes added": classes_added,
    "Classes removed": classes_removed,
    "Classes renamed": Object.entries(classes_renamed).map((names) => names.join(" to ")),
  };
  const said = Object.entries(parts).filter(([, list]) => list.length);
  return said.map(([what, list]) => `${what}: ${list.join(", ")}.`).join(" ");
}

function Tables({ differences }: { differences: Differences }) {
  const { by_class, by_whom, labels, notes } = differences;
  const changes = CHANGES.filter((change) => labels[change]);
  const hasCoverage = by_class.some((one) => one.coverage_gained || one.coverage_lost);
  const cells = (counts: Counts) =>
    changes.map((change) => (
      <Table.Td key={change} c={counts[change] ? COLOURS[change] : "dimmed"}>
        {counts[change] ? count(counts[change]) : "–"}
      </Table.Td>
    ));
  return (
    <>
      {!summary(differences) && <Empty title="Nothing changed" icon={Equal} />}
      {by_class.length > 0 && (
        <div className={styles.tables}>
          <CountTable
            heads={["Class", "Before", "After", ...changes, ...(hasCoverage ? ["Coverage"] : [])]}
          >
            {by_class.map((one) => (
              <Table.Tr key={one.name}>
                <Table.Td maw={160}>
                  <ClassName name={one.name} />
                </Table.Td>
                <Table.Td>{count(one.before)}</Table.Td>
                <Table.Td>{count(one.after)}</Table.Td>
                {cells(one)}
                {hasCoverage && (
                  <Table.Td
                    title={`Gained on ${counted(one.coverage_gained, differences.unit)}, lost on ${count(one.coverage_lost)}`}
                  >
                    {[
                      one.coverage_gained && `+${count(one.coverage_gained)}`,
                      one.coverage_lost && `−${count(one.coverage_lost)}`,
                    ]
                      .filter(Boolean)
                      .join(" ") || "–"}
                  </Table.Td>
                )}
              </Table.Tr>
            ))}
          </CountTable>
          {by_whom.length > 0 && (
            <CountTable heads={["By", ...changes]}>
              {by_whom.map((one) => (
                <Table.Tr key={`${one.kind} ${one.name}`}>
                  <Table.Td maw={180}>
                    <Text inherit truncate title={one.name}>
                      <Text inherit span c="dimmed">
                        {capital(one.kind)}
                      </Text>{" "}
                      {one.name}
                    </Text>
                  </Table.Td>
                  {cells(one)}
                </Table.Tr>
              ))}
            </CountTable>
          )}
        </div>
      )}
      <Notes notes={notes} />
    </>
  );
}

function CountTable({ heads, children }: { heads: string[]; children: ReactNode }) {
  return (
    <Table.ScrollContainer minWidth={0} maxHeight={250} type="native">
      <Table stickyHeader verticalSpacing={4} className={styles.counts}>
        <Table.Thead>
          <Table.Tr>
            {heads.map((head) => (
              <Table.Th key={head}>{capital(head)}</Table.Th>
            ))}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>{children}</Table.Tbody>
      </Table>
    </Table.ScrollContainer>
  );
}

function Filters({ differences: { labels, by_class } }: { differences: Differences }) {
  const [address, setAddress] = useSearchParams();
  function set(name: string, value: string | null) {
    const next = new URLSearchParams(address);
    next.delete("page");
    if (value) next.set(name, value);
    else next.delete(name);
    setAddress(next);
  }
  const kinds = CHANGES.filter((change) => labels[change]).map((value) => ({
    value,
    label: capital(value),
  }));
  if (!kinds.length) return null;
  return (
    <>
      <SegmentedControl
        size="xs"
        aria-label="Kind of change"
        data={[{ value: "", label: "All" }, ...kinds]}
        value={address.get("change") ?? ""}
        onChange={(value) => set("change", value)}
      />
      <Select
        size="xs"
        w={160}
        aria-label="Class"
        placeholder="Any class"
        clearable
        searchable
        data={by_class.map(({ name }) => name)}
        value={address.get("class")}
        onChange={(value) => set("class", value)}
      />
    </>
  );
}

function Pair({ change, differences }: { change: Change; differences: Differences }) {
  const { changes, width, height, text } = change;
  const { item, path, state, by } = changes;
  const to = itemUrl({ id: item, item }, {});
  const author = by.length > 0 && (
    <Text size="xs" c="dimmed" truncate maw={200} flex="none">
      by {by.join(", ")}
    </Text>
  );
  if (differences.unit !== "image") {
    const label = ([first]: Change["before"]) =>
      first ? (
        <ClassName name={first.name} />
      ) : (
        <Text inherit c="dimmed">
          none
        </Text>
      );
    return (
      <div className={styles.row}>
        <Link to={to} className={styles.text} title={path}>
          {text || path}
        </Link>
        <Badges changes={changes} kinds={[]} />
        {label(change.before)}
        <ArrowRight size={14} role="img" aria-label="became" />
        {label(change.after)}
        {author}
      </div>
    );
  }
  const isHeld = {
    before: !["added", "included"].includes(state),
    after: !["removed", "excluded"].includes(state),
  };
  return (
    <Stack gap={6} className={styles.group} role="group" aria-label={fileName(path)}>
      <Group justify="space-between" wrap="nowrap" gap="xs">
        <Link to={to} className={styles.text} title={path}>
          {fileName(path)}
        </Link>
        {author}
      </Group>
      <SimpleGrid cols={2} spacing={4}>
        {(["before", "after"] as const).map((side) => (
          <div key={side} className={styles.image} data-absent={!isHeld[side] || undefined}>
            <Thumbnail
              item={item}
              width={width}
              height={height}
              size={280}
              boxes={change[side].map((one) => ({
                name: one.name,
                box: cornersOf(one.box),
                matches: !["same", "confirmed"].includes(one.change),
              }))}
            />
            <Badge size="sm" variant="default" tt="none" className={styles.split}>
              {differences[side]}
            </Badge>
          </div>
        ))}
      </SimpleGrid>
      <Badges changes={changes} kinds={CHANGES} />
    </Stack>
  );
}

function Badges({ changes, kinds }: { changes: Change["changes"]; kinds: (keyof Counts)[] }) {
  const { state, split_before, split_after, coverage_changed } = changes;
  const isMoved = state === "changed" && split_before !== split_after;
  const others = [
    state !== "changed" && state,
    isMoved && `${split_before ?? "no split"} → ${split_after ?? "no split"}`,
    coverage_changed && "coverage changed",
  ];
  return (
    <Group gap={4} flex="none">
      {others.filter(Boolean).map((text) => (
        <Badge key={String(text)} size="sm" variant="default">
          {text}
        </Badge>
      ))}
      {kinds
        .filter((kind) => changes[kind])
        .map((kind) => (
          <Badge key={kind} size="sm" variant="light" color={COLOURS[kind]}>
            {count(changes[kind])} {kind}
          </Badge>
        ))}
    </Group>
  );
}
