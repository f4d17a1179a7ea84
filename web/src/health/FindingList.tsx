import { Badge, Button, Group, Menu, Stack, Text } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ChevronDown, CircleCheck, LayoutGrid } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "react-router";
import { api, LABELS, type Schemas, unwrap } from "../api/client";
import type { BulkAction, useBulkAction } from "../gallery/actions";
import { browseUrl, itemUrl, type Query } from "../gallery/address";
import { Crop, Thumbnail } from "../gallery/Thumbnail";
import { ClassName } from "../ui/classes";
import { count, counted } from "../ui/format";
import { Section } from "../ui/Page";
import { Empty, Loaded, notifyError } from "../ui/states";
import { cornersOf, FINDINGS, type Finding, fileName } from "./findings";
import styles from "./health.module.css";
import { Pages, usePage } from "./paging";

type Member = Schemas["Flagged"];
type Copies = Schemas["FlaggedGroup"];
type Choice = { group?: number; keep?: string; spare_one?: boolean };
type Fix = (action: Omit<BulkAction, "targets">, choice?: Choice) => void;
type Props = {
  finding: Finding;
  report: Schemas["Health"];
  isStale: boolean;
  bulk: ReturnType<typeof useBulkAction>;
};

const PAGE_SIZE = 20;
const SPLITS = ["train", "val", "test"];

/** The findings of one kind, with the fixes for one and for all. */
export function FindingList({ finding, report, isStale, bulk }: Props) {
  const { checked, unit } = report;
  const offset = (usePage() - 1) * PAGE_SIZE;
  const found = useQuery({
    queryKey: [LABELS, "findings", finding, checked, offset],
    queryFn: ({ signal }) =>
      unwrap(
        api.GET("/api/health/findings", {
          params: { query: { finding, offset, limit: PAGE_SIZE } },
          signal,
        }),
      ),
    placeholderData: keepPreviousData,
  });
  const fix: Fix = (action, choice) =>
    unwrap(api.GET("/api/health/targets", { params: { query: { finding, checked, ...choice } } }))
      .then((targets) => {
        if (!targets.length)
          throw new Error(
            "There is nothing to exclude. Identical files are used once, and gold is kept.",
          );
        return bulk.run({ ...action, targets });
      })
      .catch(notifyError);

  const { title, help } = FINDINGS[finding];
  const isGrouped = finding === "duplicate" || finding === "leak";
  const query = { where: `finding = ${finding}` };
  const actions = Boolean(found.data?.total) && (
    <>
      <Button
        component={Link}
        to={browseUrl(query)}
        variant="default"
        size="xs"
        leftSection={<LayoutGrid size={14} />}
      >
        Open in gallery
      </Button>
      <FixAll finding={finding} fix={fix} busy={bulk.busy} isStale={isStale} />
    </>
  );
  return (
    <Section title={title} description={help} actions={actions}>
      <Loaded query={found}>
        {({ total, groups }) => (
          <>
            {!total && <Empty title="None found" icon={CircleCheck} colour="teal" />}
            <div
              className={isGrouped ? styles.groups : unit === "image" ? styles.tiles : styles.rows}
            >
              {groups.map((group) =>
                isGrouped ? (
                  <CopyGroup
                    key={group.number}
                    group={group}
                    unit={unit}
                    isLeak={finding === "leak"}
                    fix={fix}
                  />
                ) : (
                  group.members.map((one) => (
                    <Tile key={group.number} member={one} unit={unit} query={query} />
                  ))
                ),
              )}
            </div>
            <Pages total={total} size={PAGE_SIZE} />
          </>
        )}
      </Loaded>
    </Section>
  );
}

type FixAllProps = { finding: Finding; fix: Fix; busy: boolean; isStale: boolean };

function FixAll({ finding, fix, busy, isStale }: FixAllProps) {
  const button = (label: string, onClick: () => void, disabled = false) => (
    <Button size="xs" onClick={onClick} disabled={busy || disabled}>
      {label}
    </Button>
  );
  if (finding === "leak") {
    const warning = "Every group of copies goes to one split.";
    return (
      <MoveTo
        label="Move all to"
        variant="filled"
        move={(value) => fix({ kind: "split", value, warning })}
      />
    );
  }
  if (finding === "duplicate") {
    const warning = "The first copy in each group stays, and these are the others.";
    return button("Keep the best of each", () =>
      fix({ kind: "exclude", warning }, { spare_one: true }),
    );
  }
  if (finding === "repeated_box") {
    const warning = "One box stays on each object, and these are the others.";
    return button(
      "Remove the repeats",
      () => fix({ kind: "reject", keep_repeats: true, warning }),
      isStale,
    );
  }
  return button("Queue for review", () => fix({ kind: "queue" }));
}

function MoveTo({
  label,
  variant,
  move,
}: {
  label: string;
  variant: string;
  move: (split: string) => void;
}) {
  return (
    <Menu position="bottom-end">
      <Menu.Target>
        <Button
          size={variant === "filled" ? "xs" : "compact-xs"}
          variant={variant}
          rightSection={<ChevronDown size={14} />}
        >
          {label}
        </Button>
      </Menu.Target>
      <Menu.Dropdown>
        {SPLITS.map((split) => (
          <Menu.Item key={split} onClick={() => move(split)}>
            {split}
          </Menu.Item>
        ))}
      </Menu.Dropdown>
    </Menu>
  );
}

function CopyGroup({
  group,
  unit,
  isLeak,
  fix,
}: {
  group: Copies;
  unit: string;
  isLeak: boolean;
  fix: Fix;
}) {
  const { number, size, members } = group;
  const ids = [...new Set(members.map(({ item }) => item))];
  const isOneItem = ids.length === 1 && size === members.length;
  const hidden = size > members.length ? `, of which ${count(members.length)} are shown` : "";
  return (
    <Stack
      gap={8}
      className={styles.group}
      data-rows={unit !== "image" || undefined}
      role="group"
      aria-label={`Copies of ${fileName(members[0]?.path ?? "")}`}
    >
      <Group justify="space-between" gap="xs" h={22} wrap="nowrap">
        <Text size="xs" c="dimmed">
          {isOneItem
            ? `${counted(size, "identical file")}, used once`
            : counted(size, "copy", "copies") + hidden}
        </Text>
        {isLeak && (
          <MoveTo
            label="Move to"
            variant="light"
            move={(value) => fix({ kind: "split", value }, { group: number })}
          />
        )}
      </Group>
      <div className={unit === "image" ? styles.copies : styles.rows}>
        {members.map((member) => (
          <Tile key={`${member.path} ${member.split}`} member={member} unit={unit} query={{ ids }}>
            {!isOneItem && (
              <Button
                size="compact-xs"
                variant="subtle"
                flex="none"
                aria-label={`Keep only ${fileName(member.path)}`}
                onClick={() =>
                  fix({ kind: "exclude" }, { group: number, keep: member.item, spare_one: true })
                }
              >
                Keep only this
              </Button>
            )}
          </Tile>
        ))}
      </div>
    </Stack>
  );
}

function Tile({
  member,
  unit,
  query,
  children,
}: {
  member: Member;
  unit: string;
  query: Query;
  children?: ReactNode;
}) {
  const { item, path, split, name, box, width, height, detail } = member;
  const to = itemUrl({ id: item, item }, query);
  const badge = split && (
    <Badge size="sm" variant="default" className={styles.split}>
      {split}
    </Badge>
  );
  if (unit !== "image") {
    return (
      <div className={styles.row}>
        <Text size="xs" c="dimmed" truncate w={90} flex="none" title={path}>
          {path}
        </Text>
        <Link to={to} className={styles.text}>
          {detail || "Open"}
        </Link>
        {badge}
        {name && <ClassName name={name} />}
        {children}
      </div>
    );
  }
  const picture = { item, width, height, size: 180 };
  return (
    <div className={styles.tile}>
      <Link to={to} className={styles.image} aria-label={`Open ${fileName(path)}`}>
        {box ? <Crop {...picture} box={cornersOf(box)} name={name} /> : <Thumbnail {...picture} />}
        {badge}
      </Link>
      {name && <ClassName name={name} />}
      <Text inherit truncate title={path} c={name ? "dimmed" : undefined}>
        {fileName(path)}
      </Text>
      <Group justify="space-between" gap={0} wrap="nowrap">
        <Text inherit c="dimmed" lineClamp={2} title={detail ?? undefined}>
          {detail ?? (width && `${width}×${height}`)}
        </Text>
        {children}
      </Group>
    </div>
  );
}
