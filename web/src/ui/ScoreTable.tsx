import { Box, Group, Table, Text } from "@mantine/core";
import type { Schemas } from "../api/client";
import { ClassName } from "./classes";
import { count, percent } from "./format";

type Estimate = Schemas["Estimate"];

/** An estimate's 95% interval, in words. */
export const range = ({ low, high }: Estimate) =>
  low == null ? "Not measured" : `${percent(low)} to ${percent(high)}`;

/** Each class's precision and recall, with their intervals. */
export function ScoreTable({ scores }: { scores: Schemas["ClassScores"][] }) {
  return (
    <Table fz="sm" layout="fixed" verticalSpacing={4} borderColor="var(--app-border)">
      <Table.Thead>
        <Table.Tr>
          <Table.Th w="20%">Class</Table.Th>
          <Table.Th w={100} ta="right" pr="md">
            In sample
          </Table.Th>
          <Table.Th>Precision</Table.Th>
          <Table.Th>Recall</Table.Th>
        </Table.Tr>
      </Table.Thead>
      <Table.Tbody>
        {scores.map((own) => (
          <Table.Tr key={own.name}>
            <Table.Td>
              <ClassName name={own.name} />
            </Table.Td>
            <Table.Td ta="right" pr="md">
              {count(own.objects)}
            </Table.Td>
            <Table.Td>
              <Interval rate={own.precision} />
            </Table.Td>
            <Table.Td>
              <Interval rate={own.recall} />
            </Table.Td>
          </Table.Tr>
        ))}
      </Table.Tbody>
    </Table>
  );
}

/** An estimate, with its interval drawn on a scale from 0 to 100%. */
function Interval({ rate }: { rate: Estimate }) {
  const { estimate, low, high } = rate;
  if (estimate == null || low == null || high == null)
    return (
      <Text inherit c="dimmed">
        Not measured
      </Text>
    );
  return (
    <Group gap="xs" wrap="nowrap">
      <Text inherit w={36} flex="none" fw={500}>
        {percent(estimate)}
      </Text>
      <Box flex={1} h={6} pos="relative" bdrs="xl" bg="var(--app-stage)" aria-hidden>
        <Box
          pos="absolute"
          h="100%"
          bdrs="xl"
          bg="var(--app-faint)"
          left={percent(low)}
          w={percent(high - low)}
        />
        <Box
          pos="absolute"
          w={3}
          h={12}
          top={-3}
          ml={-1}
          bdrs="xl"
          bg="indigo"
          left={percent(estimate)}
        />
      </Box>
      <Text size="xs" c="dimmed" w={80} flex="none">
        {range(rate)}
      </Text>
    </Group>
  );
}
