import { Button, Group, Loader, Popover, Stack, Text } from "@mantine/core";
import { Check, CloudOff, TriangleAlert } from "lucide-react";
import { useEffect, useState } from "react";
import { Link } from "react-router";
import { useApp } from "../api/app";
import { useReviewer } from "../shell/reviewer";
import { counted } from "../ui/format";
import { Message } from "../ui/states";
import { Conflicts } from "./Conflicts";
import type { Entry } from "./outbox";
import { useOutbox, useOutboxState } from "./storage";

/** Whether the reviewer's work has reached the server. The header shows it on every page. */
export function SaveState() {
  const reviewer = useReviewer();
  const outbox = useOutbox();
  const { kind } = useApp();
  const { answers, drafts, refused, trouble, shelfFailure } = useOutboxState();
  const [isOpen, setOpen] = useState(false);
  useEffect(() => void outbox.opening.then(() => setOpen(true)), [outbox]);
  // Each new problem opens its explanation, until the reviewer closes it.
  const problem = [trouble, shelfFailure, ...refused.map(({ id }) => id)].filter(Boolean).join();
  const [dismissed, setDismissed] = useState("");
  if (!problem && dismissed) setDismissed("");

  const hasFailed = Boolean(trouble) || refused.length > 0;
  const isSaving = answers + drafts > 0 || !isOpen;
  if (!reviewer && !answers && !drafts && !hasFailed) return null;
  const label = hasFailed ? "Not saved" : isSaving ? "Saving…" : "Saved";
  const work = [answers && counted(answers, "answer"), drafts && "your edits"]
    .filter(Boolean)
    .join(" and ");
  return (
    <>
      {reviewer && kind !== "empty" && <Conflicts reviewer={reviewer} />}
      <Popover
        opened={Boolean(problem) && dismissed !== problem}
        withRoles={false}
        position="bottom-end"
        width={360}
        shadow="md"
        withArrow
      >
        <Popover.Target>
          {problem ? (
            <Button
              size="compact-sm"
              variant="light"
              color={hasFailed ? "red" : "yellow"}
              leftSection={trouble ? <CloudOff size={15} /> : <TriangleAlert size={15} />}
              data-testid="save-state"
              onClick={() => setDismissed(dismissed === problem ? "" : problem)}
            >
              {label}
            </Button>
          ) : (
            <Group
              gap={6}
              c="dimmed"
              fz="sm"
              w={78}
              wrap="nowrap"
              role="status"
              data-testid="save-state"
            >
              {isSaving ? <Loader size={13} color="gray" /> : <Check size={15} />}
              {label}
            </Group>
          )}
        </Popover.Target>
        <Popover.Dropdown>
          <Stack gap="sm" fz="sm" role="alert">
            {trouble && (
              <Text inherit>
                <Message text={trouble} />{" "}
                {shelfFailure ? "Only this tab holds" : "This browser keeps"} {work} until the
                server is back. After a restart, open the new address that it prints.
              </Text>
            )}
            {shelfFailure && (
              <Text inherit>
                This browser can't store your work ({shelfFailure}). It still goes to the server:
                close the tab only when this says Saved.
              </Text>
            )}
            {refused.map((entry) => (
              <Refused key={entry.id} entry={entry} />
            ))}
            <Button
              size="compact-xs"
              variant="subtle"
              color="gray"
              ml="auto"
              onClick={() => setDismissed(problem)}
            >
              Hide
            </Button>
          </Stack>
        </Popover.Dropdown>
      </Popover>
    </>
  );
}

function Refused({ entry }: { entry: Entry }) {
  const outbox = useOutbox();
  const ticket = entry.to === "answers" ? entry.body.replies[0]?.ticket : undefined;
  const tracks = ticket?.kind === "track" ? "?view=tracks" : "";
  const look = { size: "compact-xs", variant: "default" };
  return (
    <div>
      <Text inherit style={{ overflowWrap: "anywhere" }}>
        <b>{entry.title}</b> was not saved. <Message text={entry.refusal ?? ""} />
      </Text>
      <Group gap={6} mt={6}>
        {ticket && ticket.kind !== "box" && (
          <Button
            {...look}
            component={Link}
            to={`/item/${encodeURIComponent(ticket.item)}${tracks}`}
          >
            Open it
          </Button>
        )}
        <Button {...look} onClick={() => outbox.retry(entry)}>
          Send again
        </Button>
        <Button {...look} onClick={() => outbox.discard(entry)}>
          Discard
        </Button>
      </Group>
    </div>
  );
}
