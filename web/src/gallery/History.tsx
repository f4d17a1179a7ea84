import { ActionIcon, Button, Group, Popover, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Undo2 } from "lucide-react";
import { api, LABELS, unwrap } from "../api/client";
import { useReviewer } from "../shell/reviewer";
import { Loaded } from "../ui/states";
import { undoAction } from "./actions";

/** A button that lists the latest bulk actions, of which the reviewer can undo their own. */
export function History() {
  return (
    <Popover position="bottom-end" width={380} shadow="md" trapFocus>
      <Popover.Target>
        <ActionIcon
          variant="subtle"
          color="gray"
          aria-label="Recent actions"
          title="Recent actions"
        >
          <Undo2 size={16} />
        </ActionIcon>
      </Popover.Target>
      <Popover.Dropdown mah={420} style={{ overflowY: "auto" }}>
        <Actions />
      </Popover.Dropdown>
    </Popover>
  );
}

function Actions() {
  const reviewer = useReviewer() ?? "";
  const past = useQuery({
    queryKey: [LABELS, "actions", reviewer],
    queryFn: () => unwrap(api.GET("/api/actions", { params: { query: { reviewer } } })),
  });
  return (
    <Loaded query={past}>
      {(actions) => (
        <Stack gap="xs">
          {!actions.length && (
            <Text size="sm" c="dimmed">
              Select some results to confirm, rename or exclude them. Each action is listed here, to
              be undone.
            </Text>
          )}
          {actions.map(({ request, summary, created, undone, is_own, reviewer: by }) => (
            <Group key={request} justify="space-between" wrap="nowrap">
              <div>
                <Text
                  size="sm"
                  td={undone ? "line-through" : undefined}
                  c={undone ? "dimmed" : undefined}
                >
                  {summary}
                </Text>
                <Text size="xs" c="dimmed">
                  {by} ·{" "}
                  {new Date(created).toLocaleString([], {
                    dateStyle: "medium",
                    timeStyle: "short",
                  })}
                </Text>
              </div>
              {is_own && !undone && (
                <Button
                  size="compact-xs"
                  variant="default"
                  flex="none"
                  onClick={() => undoAction(reviewer, request)}
                >
                  Undo
                </Button>
              )}
            </Group>
          ))}
        </Stack>
      )}
    </Loaded>
  );
}
