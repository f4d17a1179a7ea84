import { Box, Group, Text } from "@mantine/core";
import { useMemo } from "react";
import { useApp } from "../api/app";
import { colourOf } from "./colours";

/** A function from a class's name to its colour, which is the same on every page. */
export function useClassColour(): (name: string | null | undefined) => string {
  const { classes } = useApp();
  return useMemo(() => {
    const ids = new Map(classes.map(({ id, name }) => [name, id]));
    return (name) => colourOf(ids.get(name ?? ""));
  }, [classes]);
}

/** A dot in a class's colour. */
export function ClassDot({ name }: { name: string }) {
  return <Box w={10} h={10} bdrs={3} flex="none" bg={useClassColour()(name)} />;
}

/** A class's name, after a dot in its colour. */
export function ClassName({ name }: { name: string }) {
  return (
    <Group gap={8} wrap="nowrap" miw={0}>
      <ClassDot name={name} />
      <Text inherit truncate title={name}>
        {name}
      </Text>
    </Group>
  );
}
