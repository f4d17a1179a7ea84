import { Alert, Button, Group, Modal, Stack, Text } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { useRef, useState } from "react";
import { ApiError, api, labelsChanged, type Schemas, unwrap } from "../api/client";
import { useShortcuts } from "../keys/shortcuts";
import { ReviewerForm, useReviewer } from "../shell/reviewer";
import { notifyError } from "../ui/states";

type Preview = Schemas["ActionPreview"];
type Result = Schemas["ActionResult"];
export type ActionKind = Result["kind"];

/** One thing to do to some `targets`, or to all that a `query` matches. */
export type BulkAction = Omit<Schemas["ActionRequest"], "request" | "reviewer" | "expect"> & {
  /** Why the person is asked first, if they are. */
  warning?: string;
};

const ASKS: Record<ActionKind, [verb: string, effect: string]> = {
  confirm: [
    "Confirm",
    "They become your own labels. This says nothing of whatever else may be there.",
  ],
  reject: ["Reject", "They leave the labels. Everything else stays as it is."],
  rename: ["Rename", "They get this class, and become your own labels."],
  exclude: ["Exclude", "They leave exports, training and review. Their labels and files are kept."],
  include: ["Bring back", "They return to exports, training and review."],
  split: ["Move", "Exports keep them in this split, with the rest of their clip or group."],
  queue: ["Queue", "They wait on the Review page, in this order."],
};

// The other corner would cover the bar of actions.
const CORNER = "bottom-left";

// The tab's own actions, the latest last. They outlast a reload, so Ctrl+Z does too.
const STACK = "labelwright.actions";
const stack = (): string[] => JSON.parse(sessionStorage.getItem(STACK) ?? "[]");
const setStack = (requests: string[]) =>
  sessionStorage.setItem(STACK, JSON.stringify(requests.slice(-100)));

/** Takes back one of the reviewer's actions, and says so. */
export async function undoAction(reviewer: string, request: string) {
  const forget = () => setStack(stack().filter((one) => one !== request));
  try {
    const { summary } = await unwrap(
      api.POST("/api/actions/undo", { body: { reviewer, request } }),
    );
    forget();
    notifications.hide(request);
    notifications.show({ position: CORNER, color: "gray", message: summary });
    await labelsChanged();
  } catch (error) {
    if (error instanceof ApiError && error.refused) forget();
    notifyError(error);
  }
}

function announce({ request, summary, notes = [], left_alone = {} }: Result, reviewer: string) {
  if (request) setStack([...stack(), request]);
  const needsLook = !request || "changed" in left_alone;
  notifications.show({
    position: CORNER,
    id: request ?? undefined,
    color: needsLook ? "yellow" : "teal",
    autoClose: needsLook ? 15_000 : 6000,
    message: (
      <Group justify="space-between" wrap="nowrap">
        <div>
          <Text size="sm" c="var(--mantine-color-text)">
            {summary}
          </Text>
          {notes.length > 0 && <Text size="xs">{notes.join(" ")}</Text>}
        </div>
        {request && (
          <Button
            size="compact-sm"
            variant="light"
            flex="none"
            onClick={() => undoAction(reviewer, request)}
          >
            Undo
          </Button>
        )}
      </Group>
    ),
  });
}

type Question = { action: BulkAction; preview: Preview; isAgain: boolean };

/**
 * Bulk actions with their questions, a toast and undo. Show `dialog` somewhere.
 *
 * `run` gives the result, or null if the action failed or the person called it off.
 */
export function useBulkAction() {
  const known = useReviewer();
  const [naming, setNaming] = useState<{ reply: (name: string | null) => void }>();
  const [asking, setAsking] = useState<Question & { reply: (yes: boolean) => void }>();
  const [busy, setBusy] = useState(false);
  // State changes too late to stop a second press.
  const running = useRef(false);

  async function alone<Value>(work: () => Promise<Value>): Promise<Value | null> {
    if (running.current) return null;
    running.current = true;
    setBusy(true);
    try {
      return await work();
    } catch (error) {
      notifyError(error);
      return null;
    } finally {
      running.current = false;
      setBusy(false);
    }
  }

  async function carryOut(
    action: BulkAction,
    reviewer: string,
    isAgain = false,
  ): Promise<Result | null> {
    const { warning, ...asked } = action;
    const body: Schemas["ActionRequest"] = { ...asked, reviewer, request: crypto.randomUUID() };
    if (warning || action.query) {
      const preview = await unwrap(api.POST("/api/actions/preview", { body }));
      if (!preview.result.items) return preview.result;
      const yes = await new Promise<boolean>((reply) =>
        setAsking({ action, preview, isAgain, reply }),
      );
      setAsking(undefined);
      if (!yes) return null;
      body.expect = preview.digest;
    }
    try {
      return await unwrap(api.POST("/api/actions", { body }));
    } catch (error) {
      if (error instanceof ApiError && error.status === 409)
        return carryOut(action, reviewer, true);
      throw error;
    }
  }

  const run = (action: BulkAction) =>
    alone(async () => {
      const reviewer = known ?? (await new Promise<string | null>((reply) => setNaming({ reply })));
      setNaming(undefined);
      const result = reviewer ? await carryOut(action, reviewer) : null;
      if (reviewer && result) {
        announce(result, reviewer);
        await labelsChanged();
      }
      return result;
    });

  const dialog = (
    <>
      <Modal
        opened={Boolean(naming)}
        onClose={() => naming?.reply(null)}
        title="Who is making this change?"
        size="sm"
      >
        <ReviewerForm onDone={naming?.reply} />
      </Modal>
      {asking && <Confirmation {...asking} />}
    </>
  );

  async function undoLast() {
    const request = stack().at(-1);
    if (known && request) await alone(() => undoAction(known, request));
    else
      notifications.show({
        position: CORNER,
        color: "gray",
        message: "Nothing is left to undo in this tab.",
      });
  }

  return { run, undoLast, dialog, busy };
}

/** Binds Ctrl+Z to the `undoLast` of `useBulkAction`, on a page that has no undo of its own. */
export const useUndoKey = (undoLast: () => void) =>
  useShortcuts("Bulk actions", [{ keys: "Ctrl+z", label: "Undo the last action", run: undoLast }]);

function Confirmation({
  action,
  preview,
  isAgain,
  reply,
}: Question & { reply: (yes: boolean) => void }) {
  const { kind, what, value, notes = [] } = preview.result;
  const [verb, effect] = ASKS[kind];
  const to =
    kind === "rename"
      ? ` to “${value}”`
      : kind === "split"
        ? ` to ${value ?? "the automatic split"}`
        : "";
  return (
    <Modal opened onClose={() => reply(false)} title={`${verb} ${what}${to}?`}>
      <Stack gap="sm">
        {isAgain && (
          <Alert color="yellow">
            The results changed while you were asked. These are the new counts.
          </Alert>
        )}
        <Text size="sm">
          {action.warning} {effect} You can undo it.
        </Text>
        {notes.length > 0 && (
          <Text size="sm" c="dimmed">
            {notes.join(" ")}
          </Text>
        )}
        <Group justify="flex-end" gap="xs" mt="xs">
          <Button variant="default" onClick={() => reply(false)} data-autofocus>
            Cancel
          </Button>
          <Button
            color={kind === "reject" || kind === "exclude" ? "red" : undefined}
            onClick={() => reply(true)}
          >
            {verb} {what}
          </Button>
        </Group>
      </Stack>
    </Modal>
  );
}
