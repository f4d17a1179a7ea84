import { Group, Image, Stack, Text } from "@mantine/core";
import { useApp } from "../api/app";
import { mediaUrl, type Schemas } from "../api/client";
import { ClassName } from "./classes";

/** The classes that have a description or examples, out of `names` or else of all. */
export function useInstructedClasses(names?: readonly string[]): Schemas["AppClass"][] {
  return useApp().classes.filter(
    ({ name, description, examples }) =>
      (!names || names.includes(name)) && (description || examples.length),
  );
}

/** What reviewers are told about classes: each one's description and example crops. */
export function ClassInstructions({ names }: { names?: readonly string[] }) {
  const classes = useInstructedClasses(names);
  if (!classes.length) return null;
  return (
    <Stack gap="sm" component="section" aria-label="Instructions" fz="sm">
      {classes.map(({ name, description, examples }) => (
        <Stack key={name} gap={4}>
          <Text component="div" inherit fw={600}>
            <ClassName name={name} />
          </Text>
          {description && (
            <Text inherit c="dimmed" style={{ whiteSpace: "pre-line", overflowWrap: "anywhere" }}>
              {description}
            </Text>
          )}
          <Group gap={4}>
            {examples.map((example) => (
              <ExampleCrop key={example} name={name} example={example} />
            ))}
          </Group>
        </Stack>
      ))}
    </Stack>
  );
}

/** The crop of one of a class's examples. */
export function ExampleCrop(props: { name: string; example: string; size?: number }) {
  const { name, example, size = 56 } = props;
  return (
    <Image
      src={mediaUrl("/api/classes/example", { name, example })}
      alt={`Example of ${name}`}
      w={size}
      h={size}
      fit="contain"
      radius="sm"
      bg="var(--app-stage)"
      loading="lazy"
    />
  );
}
