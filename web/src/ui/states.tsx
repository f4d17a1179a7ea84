import { Button, Center, Code, Group, Loader, Stack, Text, ThemeIcon, Title } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import type { UseQueryResult } from "@tanstack/react-query";
import { CircleAlert, Inbox, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";

type EmptyProps = {
  title: string;
  icon?: LucideIcon;
  colour?: string;
  actions?: ReactNode;
  children?: ReactNode;
};

/** What stands in for content that isn't there: why not, and what to do about it. */
export function Empty({
  title,
  icon: Icon = Inbox,
  colour = "gray",
  actions,
  children,
}: EmptyProps) {
  return (
    <Center h="100%" p="xl">
      <Stack align="center" gap={6} maw={460} ta="center">
        <ThemeIcon size={44} radius="xl" variant="light" color={colour} mb={6}>
          <Icon size={22} />
        </ThemeIcon>
        <Title order={2}>{title}</Title>
        {children && <Text c="dimmed">{children}</Text>}
        {actions && (
          <Group gap="xs" mt="sm" justify="center">
            {actions}
          </Group>
        )}
      </Stack>
    </Center>
  );
}

/** A server's message, with the parts between backticks set as code. */
export function Message({ text }: { text: string }) {
  // biome-ignore lint/suspicious/noArrayIndexKey: the parts never move.
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? <Code key={at}>{part}</Code> : part));
}

const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

/** What stands in for content that failed to load. */
export function Failed({ error, retry }: { error: unknown; retry?: () => void }) {
  const again = retry && (
    <Button variant="default" onClick={() => retry()}>
      Try again
    </Button>
  );
  return (
    <Empty title="This could not be shown" icon={CircleAlert} colour="red" actions={again}>
      <span role="alert">
        <Message text={messageOf(error)} />
      </span>
    </Empty>
  );
}

/** What stands in for content that is on its way. */
export function Loading() {
  return (
    <Center h="100%" p="xl">
      <Loader size="sm" role="progressbar" aria-label="Loading" />
    </Center>
  );
}

type LoadedProps<Data> = { query: UseQueryResult<Data>; children: (data: Data) => ReactNode };

/** A query's data, drawn by `children`, or else its loading or error state. */
export function Loaded<Data>({ query, children }: LoadedProps<Data>) {
  if (query.data !== undefined) return children(query.data);
  return query.error ? <Failed error={query.error} retry={query.refetch} /> : <Loading />;
}

/** Tells of a failed action in a corner of the page. */
export function notifyError(error: unknown) {
  notifications.show({
    color: "red",
    message: <Message text={messageOf(error)} />,
    autoClose: 10_000,
  });
}
