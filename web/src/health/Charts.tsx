import { Anchor, Badge, Stack, Text } from "@mantine/core";
import { Tags } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "react-router";
import type { Schemas } from "../api/client";
import { browseUrl } from "../gallery/address";
import { ClassName, useClassColour } from "../ui/classes";
import { count, counted, percent } from "../ui/format";
import { Section } from "../ui/Page";
import { Empty } from "../ui/states";
import { quoted } from "./findings";
import styles from "./health.module.css";

type Report = Schemas["Health"];

/** Class balance, box sizes and coverage. Each bar opens what it counts in the gallery. */
export function Charts({ report }: { report: Report }) {
  if (!report.labels) {
    return (
      <Section title="Class balance">
        <Empty title="No labels yet" icon={Tags}>
          The charts come with the first labels. Near-duplicates and leaks need none.
        </Empty>
      </Section>
    );
  }
  if (report.unit !== "image") return <Balance report={report} />;
  return (
    <div className={styles.charts}>
      <Balance report={report} />
      <Stack miw={0}>
        <Sizes bins={report.box_sizes} />
        <Coverage report={report} />
      </Stack>
    </div>
  );
}

type BarProps = {
  to: string;
  name: string;
  share: number;
  colour: string;
  value: string;
  title: string;
  badge?: ReactNode;
};

function Bar({ to, name, share, colour, value, title, badge }: BarProps) {
  return (
    <Link to={to} className={styles.bar} title={title}>
      <ClassName name={name} />
      <span className={styles.track}>
        <span style={{ width: `${100 * share}%`, minWidth: share ? 2 : 0, background: colour }} />
        {badge}
      </span>
      <span className={styles.number}>{value}</span>
    </Link>
  );
}

function Balance({ report: { classes, labels, unit, unlabelled } }: { report: Report }) {
  const colourOf = useClassColour();
  const most = classes[0]?.labels || 1;
  const splits = [...new Set(classes.flatMap((one) => Object.keys(one.splits)))].sort();
  const rest = unlabelled ? ` Without labels: ${counted(unlabelled, unit)}.` : "";
  return (
    <Section
      title="Class balance"
      description={`${unit === "image" ? "Boxes" : "Rows"} in each class.${rest}`}
    >
      <div className={styles.bars}>
        {classes.map((one) => {
          // Labels without a split are shared out by the export.
          const placed = Object.values(one.splits).reduce((sum, size) => sum + size, 0);
          const lacking = splits.filter((split) => placed === one.labels && !one.splits[split]);
          const inSplits = splits.map((split) => `, ${count(one.splits[split] ?? 0)} in ${split}`);
          const warning = one.rare ? "rare" : lacking.length > 0 && `none in ${lacking.join(", ")}`;
          return (
            <Bar
              key={one.name}
              to={browseUrl({ where: `class = ${quoted(one.name)}` })}
              name={one.name}
              share={one.labels / most}
              colour={colourOf(one.name)}
              value={count(one.labels)}
              title={`${percent(one.labels / labels, 1)} of the labels, on ${counted(one.items, unit)}${inSplits.join("")}`}
              badge={
                warning && (
                  <Badge size="xs" color="yellow" variant="light" ml={6} flex="none">
                    {warning}
                  </Badge>
                )
              }
            />
          );
        })}
      </div>
    </Section>
  );
}

function Sizes({ bins }: { bins: Report["box_sizes"] }) {
  if (!bins.length) return null;
  const most = Math.max(...bins.map((bin) => bin.boxes));
  return (
    <Section title="Box sizes" description="The side in pixels of a square of the same area.">
      <div className={styles.histogram}>
        {bins.map(({ low, high, boxes }) => (
          <Link
            key={low}
            to={browseUrl({
              view: "crops",
              where: `size >= ${low}${high ? ` and size < ${high}` : ""}`,
            })}
            aria-label={`${counted(boxes, "box", "boxes")} from ${low} ${high ? `to ${high} pixels` : "pixels up"}`}
          >
            <span className={styles.number}>
              {boxes > 0 && boxes.toLocaleString("en-US", { notation: "compact" })}
            </span>
            <span
              className={styles.column}
              style={{ height: boxes && Math.max((120 * boxes) / most, 2) }}
            />
            <span className={styles.tick}>{low ? `${low}+` : `<${high}`}</span>
          </Link>
        ))}
      </div>
    </Section>
  );
}

function Coverage({ report }: { report: Report }) {
  const gapped = report.classes.filter((one) => one.gaps).sort((a, b) => b.gaps - a.gaps);
  const gaps = gapped[0]?.gaps ?? 0;
  if (report.classes.every((one) => one.gaps === gaps)) {
    return (
      <Section title="Coverage">
        <Text size="sm">
          {gaps ? (
            <>
              <Anchor inherit component={Link} to="/health?finding=gap">
                {counted(gaps, "image")}
              </Anchor>{" "}
              of {count(report.items)} not fully labelled, for every class.
            </>
          ) : (
            "Every image was examined for every class."
          )}
        </Text>
      </Section>
    );
  }
  return (
    <Section
      title="Coverage"
      description="The share of the images that were fully labelled for a class."
    >
      <div className={styles.bars} data-short>
        {gapped.map(({ name, gaps }) => (
          <Bar
            key={name}
            to={browseUrl({ where: "finding = gap" })}
            name={name}
            share={1 - gaps / report.items}
            colour="var(--mantine-color-teal-filled)"
            value={percent(Math.floor(100 * (1 - gaps / report.items)) / 100)}
            title={`Not examined on ${counted(gaps, "image")}`}
          />
        ))}
      </div>
    </Section>
  );
}
