import {
  Avatar,
  Button,
  Center,
  Paper,
  Popover,
  Stack,
  Text,
  TextInput,
  Title,
} from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { UserRound } from "lucide-react";
import { type ReactNode, useState, useSyncExternalStore } from "react";

// Each tab has its own reviewer. The last name given is offered to a new tab.
const KEY = "reviewer";
const listeners = new Set<() => void>();

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

function setReviewer(name: string) {
  sessionStorage.setItem(KEY, name);
  localStorage.setItem(KEY, name);
  for (const listener of listeners) listener();
}

/** The name that this tab's answers are kept under, or null if none has been given. */
export const useReviewer = () => useSyncExternalStore(subscribe, () => sessionStorage.getItem(KEY));

/** A form that asks for the reviewer's name. */
export function ReviewerForm({ onDone }: { onDone?: (name: string) => void }) {
  const [name, setName] = useState(useReviewer() ?? localStorage.getItem(KEY) ?? "");
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        setReviewer(name.trim());
        onDone?.(name.trim());
      }}
    >
      <Stack gap="sm">
        <TextInput
          label="Your name"
          value={name}
          maxLength={80}
          onChange={(event) => setName(event.currentTarget.value)}
          autoFocus
          data-autofocus
        />
        <Button type="submit" disabled={!name.trim()}>
          Continue
        </Button>
      </Stack>
    </form>
  );
}

/** Asks who is reviewing, if this tab doesn't know, before it shows its children. */
export function WithReviewer({ children }: { children: (reviewer: string) => ReactNode }) {
  const reviewer = useReviewer();
  if (reviewer) return children(reviewer);
  return (
    <Center h="100%">
      <Paper withBorder p="xl" w={380}>
        <Title order={1}>Who is reviewing?</Title>
        <Text c="dimmed" mt={4} mb="md">
          Each answer is kept under its reviewer's name.
        </Text>
        <ReviewerForm />
      </Paper>
    </Center>
  );
}

/** The reviewer's name in the header, where it can be changed. */
export function ReviewerButton() {
  const reviewer = useReviewer();
  const [opened, { toggle, close }] = useDisclosure();
  const avatar = reviewer ? (
    <Avatar name={reviewer} size={22} color="indigo" aria-hidden />
  ) : (
    <UserRound size={16} />
  );
  return (
    <Popover
      opened={opened}
      onDismiss={close}
      position="bottom-end"
      width={260}
      shadow="md"
      trapFocus
    >
      <Popover.Target>
        <Button
          variant="subtle"
          color="gray"
          size="xs"
          fz="sm"
          px={8}
          maw={200}
          title="Change the reviewer"
          leftSection={avatar}
          onClick={toggle}
        >
          {reviewer ?? "Set reviewer"}
        </Button>
      </Popover.Target>
      <Popover.Dropdown>
        <ReviewerForm onDone={close} />
      </Popover.Dropdown>
    </Popover>
  );
}
