import { Box, Group, Paper, Stack, Text, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import type { ReactNode } from "react";
import { useApp } from "../api/app";

type Heading = {
  title: string;
  description?: ReactNode;
  actions?: ReactNode;
  children?: ReactNode;
};

/** Names the browser's tab, and the entry in its history. `Page` does this itself. */
export function usePageTitle(title: string) {
  useDocumentTitle(`${title} · ${useApp().name} · Labelwright`);
}

/** A page that scrolls as a whole: a heading over a column of sections. */
export function Page({ width, children, ...heading }: Heading & { width?: number }) {
  usePageTitle(heading.title);
  return (
    <Stack maw={Math.max(width ?? 0, 1180)} mx="auto" px="xl" py="lg" gap="md">
      <HeadingRow order={1} {...heading} />
      <Stack maw={width} gap="md">
        {children}
      </Stack>
    </Stack>
  );
}

/** A card with a heading. */
export function Section({ children, ...heading }: Heading) {
  return (
    <Paper withBorder p="md" component="section" aria-label={heading.title} miw={0}>
      <Stack gap="sm">
        <HeadingRow order={2} {...heading} />
        {children}
      </Stack>
    </Paper>
  );
}

function HeadingRow({ order, title, description, actions }: Heading & { order: 1 | 2 }) {
  return (
    <Group justify="space-between" align="flex-start" wrap="nowrap">
      <Box miw={0}>
        <Title order={order}>{title}</Title>
        {description && (
          <Text c="dimmed" size={order === 1 ? "md" : "sm"} mt={2}>
            {description}
          </Text>
        )}
      </Box>
      {actions && (
        <Group gap="xs" wrap="nowrap" flex="none">
          {actions}
        </Group>
      )}
    </Group>
  );
}
