import { Paper, Text } from "@mantine/core";
import type { ReactNode } from "react";
import { Link } from "react-router";

type StatProps = { label: string; value: string; to?: string; children?: ReactNode };

/** A card with one figure, and a line on it. With `to`, it is a link. */
export function Stat({ label, value, to, children }: StatProps) {
  return (
    <Paper
      withBorder
      px="md"
      py="sm"
      c="inherit"
      className="mantine-focus-auto"
      renderRoot={(props) =>
        to ? <Link to={to} {...props} /> : <section aria-label={label} {...props} />
      }
    >
      <Text size="sm" c="dimmed">
        {label}
      </Text>
      <Text fz={24} fw={600} lh={1.3}>
        {value}
      </Text>
      <Text size="xs" c="dimmed" truncate>
        {children}
      </Text>
    </Paper>
  );
}
