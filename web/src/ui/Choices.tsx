import { Box, Group, Radio, SimpleGrid, Text } from "@mantine/core";

type ChoicesProps = {
  label: string;
  value: string | null;
  onChange: (value: string) => void;
  choices: { value: string; title: string; text: string }[];
};

/** A row of cards, of which one is chosen. */
export function Choices({ choices, ...group }: ChoicesProps) {
  return (
    <Radio.Group {...group}>
      <SimpleGrid cols={choices.length} spacing="xs" mt={4}>
        {choices.map(({ value, title, text }) => (
          <Radio.Card
            key={value}
            value={value}
            p="sm"
            display="flex"
            style={
              value === group.value
                ? { borderColor: "var(--mantine-primary-color-filled)" }
                : undefined
            }
          >
            <Group wrap="nowrap" align="flex-start" gap="xs">
              <Radio.Indicator size="xs" mt={2} />
              <Box>
                <Text size="sm" fw={600}>
                  {title}
                </Text>
                <Text size="xs" c="dimmed">
                  {text}
                </Text>
              </Box>
            </Group>
          </Radio.Card>
        ))}
      </SimpleGrid>
    </Radio.Group>
  );
}
