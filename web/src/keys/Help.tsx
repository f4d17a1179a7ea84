import {
  ActionIcon,
  Group,
  Kbd,
  Modal,
  SimpleGrid,
  Stack,
  Text,
  Title,
  Tooltip,
} from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { Keyboard } from "lucide-react";
import { capsOf } from "./names";
import { activeScopes, useShortcuts } from "./shortcuts";

/** A shortcut's keys, drawn as key caps. */
export function Keys({ name }: { name: string }) {
  return (
    <Group gap={3} wrap="nowrap" component="span" display="inline-flex">
      {capsOf(name).map((cap) => (
        <Kbd key={cap} size="xs">
          {cap}
        </Kbd>
      ))}
    </Group>
  );
}

/** The button, and the key, that list the shortcuts of the page in view. */
export function Help() {
  const [opened, { open, close }] = useDisclosure();
  useShortcuts("Everywhere", [{ keys: "?", label: "Show these shortcuts", run: open }]);
  return (
    <>
      <Tooltip label="Keyboard shortcuts (?)">
        <ActionIcon variant="subtle" color="gray" aria-label="Keyboard shortcuts" onClick={open}>
          <Keyboard size={18} />
        </ActionIcon>
      </Tooltip>
      <Modal opened={opened} onClose={close} title="Keyboard shortcuts" size="xl">
        <Listing />
      </Modal>
    </>
  );
}

function Listing() {
  const listed = activeScopes().flatMap(({ title, shortcuts }) =>
    shortcuts.filter(({ label }) => label).map((shortcut) => ({ title, ...shortcut })),
  );
  return (
    <Stack gap="lg">
      {[...Map.groupBy(listed, ({ title }) => title)].map(([title, shortcuts]) => (
        <Stack key={title} gap="xs">
          <Title order={3}>{title}</Title>
          <SimpleGrid cols={2} spacing="xl" verticalSpacing={6}>
            {shortcuts.map(({ keys, label, shown }) => (
              <Group key={label} justify="space-between" wrap="nowrap">
                <Text size="sm">{label}</Text>
                <Group gap={8} wrap="nowrap">
                  {[shown ?? keys].flat().map((name) => (
                    <Keys key={name} name={name} />
                  ))}
                </Group>
              </Group>
            ))}
          </SimpleGrid>
        </Stack>
      ))}
    </Stack>
  );
}
