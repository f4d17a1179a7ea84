import {
  ActionIcon,
  Badge,
  Button,
  Group,
  Menu,
  Progress,
  Tabs,
  Text,
  Tooltip,
} from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { BookOpen, ChevronDown, Undo2 } from "lucide-react";
import { useEffect, useEffectEvent, useMemo, useState, useSyncExternalStore } from "react";
import { Link, Navigate, useSearchParams } from "react-router";
import { api, LABELS, type Schemas, unwrap } from "../api/client";
import { useShortcuts } from "../keys/shortcuts";
import { WithReviewer } from "../shell/reviewer";
import { ClassInstructions, useInstructedClasses } from "../ui/ClassInstructions";
import { count } from "../ui/format";
import { usePageTitle } from "../ui/Page";
import { Failed, Loaded, Loading } from "../ui/states";
import { Answering, type Given } from "./answering";
import type { View } from "./contract";
import { NothingLeft, VIEW_NAMES } from "./NothingLeft";
import { requestOf } from "./outbox";
import { Heading, Question } from "./Question";
import css from "./review.module.css";
import { Session } from "./session";
import { useOutbox, useOutboxState } from "./storage";

const HEARTBEAT_MS = 10_000;

/** The review queue, in the view that the address names. */
export function QueuePage() {
  usePageTitle("Review");
  const [search] = useSearchParams();
  const [round, setRound] = useState(0);
  const offered = useQuery({
    queryKey: [LABELS, "review views"],
    queryFn: () => unwrap(api.GET("/api/review")),
    gcTime: 0,
  });
  return (
    <WithReviewer>
      {(reviewer) => (
        <Loaded query={offered}>
          {(views) => {
            const view = views.views.find((name) => name === search.get("view"));
            if (!view) return <Navigate to={`?view=${views.first}`} replace />;
            const restart = () => setRound(round + 1);
            const name = search.get("class");
            const key = JSON.stringify([round, view, reviewer, name]);
            return <Queue key={key} {...{ reviewer, view, name, views, restart }} />;
          }}
        </Loaded>
      )}
    </WithReviewer>
  );
}

type QueueProps = {
  reviewer: string;
  view: View;
  /** The class to deal grids of first. */
  name: string | null;
  views: Schemas["QueueViews"];
  restart: () => void;
};

function Queue({ reviewer, view, name, views, restart }: QueueProps) {
  const outbox = useOutbox();
  const [, setSearch] = useSearchParams();
  const [session] = useState(() => new Session(new Answering(outbox, reviewer, view), name));
  const showing = useSyncExternalStore(session.subscribe, () => session.showing);
  useEffect(() => {
    const close = () => session.close();
    void session.advance();
    addEventListener("pagehide", close);
    return () => {
      removeEventListener("pagehide", close);
      close();
    };
  }, [session]);

  const { data: progress, dataUpdatedAt } = useQuery({
    queryKey: [LABELS, "review progress", session.lease],
    queryFn: () => unwrap(api.POST("/api/review/progress", { body: session.pass })),
    placeholderData: keepPreviousData,
    refetchInterval: HEARTBEAT_MS,
    refetchIntervalInBackground: true,
    gcTime: 0,
  });
  // Others may have let go of items, or queued some.
  useEffect(() => {
    if (dataUpdatedAt && session.showing.is === "empty") void session.advance(true);
  }, [dataUpdatedAt, session]);

  const recent = session.answering.recent();
  const withdraw = (given: Given | undefined) => {
    if (given) session.withdraw(given);
    const message = given
      ? `Your answer on ${given.dealt.item.title} was taken back. Change it, and save it again.`
      : "Nothing has been answered since this page was loaded. To change an earlier answer, open its item from Browse.";
    notifications.show({ color: "gray", message });
  };
  const go = (to: View) => (to === view ? restart() : setSearch({ view: to }));
  const dealt = showing.is === "item" ? showing.dealt : undefined;
  const instructed = useInstructedClasses(dealt?.item.classes);
  const [isInstructing, setInstructing] = useState(true);
  const toggleInstructions = () => setInstructing(!isInstructing);
  useShortcuts("Queue", [
    {
      keys: "v",
      label: "Next view",
      run: () => go(views.views[(views.views.indexOf(view) + 1) % views.views.length] ?? view),
    },
    { keys: "i", label: instructed.length ? "Instructions" : undefined, run: toggleInstructions },
    // An editor binds these itself, and undoes its own edits first.
    { keys: ["u", "Ctrl+z"], disabled: Boolean(dealt), run: () => withdraw(recent[0]) },
  ]);

  const counts: Partial<Record<View, number>> = {
    disputes: progress?.disputes,
    later: progress?.later,
  };
  return (
    <div className={css.page}>
      <ReopenRefused session={session} />
      <div className={css.bar}>
        <Tabs
          value={view}
          onChange={(to) => to !== view && go(to as View)}
          variant="pills"
          color="gray"
          flex="none"
          activateTabWithKeyboard={false}
        >
          <Tabs.List className={css.tabs} aria-label="Views">
            {views.views.map((name) => (
              <Tabs.Tab
                key={name}
                value={name}
                rightSection={
                  counts[name] ? (
                    <Badge size="sm" color={name === "disputes" ? "yellow" : "gray"}>
                      {count(counts[name])}
                    </Badge>
                  ) : null
                }
                // With the focus, it would take the editor's arrow keys.
                onMouseDown={(event) => event.preventDefault()}
              >
                {VIEW_NAMES[name]}
              </Tabs.Tab>
            ))}
          </Tabs.List>
        </Tabs>
        {dealt && <Heading dealt={dealt} onDiscard={() => session.edit(undefined, true)} />}
        <Group gap="sm" wrap="nowrap" ml="auto" flex="none">
          {progress && progress.total > 0 && (
            <>
              <Progress
                value={(100 * progress.done) / progress.total}
                w={110}
                size="sm"
                aria-label="Progress"
              />
              <Text component="output" size="sm" c="dimmed" data-testid="progress">
                {count(progress.done)} of {progress.is_estimate && "about "}
                {count(progress.total)}
              </Text>
            </>
          )}
          <Recent recent={recent} withdraw={withdraw} />
          {instructed.length > 0 && (
            <Tooltip label="Instructions (I)">
              <ActionIcon
                variant={isInstructing ? "light" : "default"}
                aria-label="Instructions"
                aria-pressed={isInstructing}
                onClick={toggleInstructions}
              >
                <BookOpen size={16} />
              </ActionIcon>
            </Tooltip>
          )}
        </Group>
      </div>
      <div className={css.body}>
        {showing.is === "item" ? (
          <Question
            key={showing.turn}
            dealt={showing.dealt}
            onDraft={(draft) => session.edit(draft)}
            onSubmit={(replies) => session.submit(replies)}
            onSkip={() => session.submit([])}
            onUndoAnswer={() => withdraw(recent[0])}
          />
        ) : (
          <div className={css.fill}>
            {showing.is === "failed" ? (
              <Failed error={showing.error} retry={() => session.advance()} />
            ) : showing.is === "empty" && progress ? (
              <NothingLeft {...{ view, views, progress, go }} />
            ) : (
              <Loading />
            )}
          </div>
        )}
        {dealt && isInstructing && instructed.length > 0 && (
          <aside className={css.instructions}>
            <ClassInstructions names={dealt.item.classes} />
          </aside>
        )}
      </div>
    </div>
  );
}

/** Brings back the item of an answer that the server has just turned down, with its edits. */
function ReopenRefused({ session }: { session: Session }) {
  const request = useOutboxState().refused.map(requestOf).findLast(Boolean);
  const known = useMemo(
    () => new Set(session.answering.outbox.state.refused.map(requestOf)),
    [session],
  );
  const reopen = useEffectEvent((refused: string) => {
    const given = session.answering.recent().find((one) => one.request === refused);
    if (given && !known.has(refused)) session.reopen(given.dealt);
    known.add(refused);
  });
  useEffect(() => void (request && reopen(request)), [request]);
  return null;
}

/** The answers given since the page was loaded. Any one can be opened, or taken back alone. */
function Recent({ recent, withdraw }: { recent: Given[]; withdraw: (given: Given) => void }) {
  return (
    <Menu position="bottom-end" width={320} returnFocus={false}>
      <Menu.Target>
        <Button
          size="compact-sm"
          variant="default"
          disabled={!recent.length}
          rightSection={<ChevronDown size={14} />}
        >
          Recent
        </Button>
      </Menu.Target>
      <Menu.Dropdown mah={420} style={{ overflowY: "auto" }}>
        <Menu.Label>Open an item to correct it, or take back that one answer.</Menu.Label>
        {recent.map((given) => {
          const { item } = given.dealt;
          const name = (
            <Text size="sm" truncate maw={230}>
              {item.type === "crops" ? `Crops of ${item.name}` : item.title}
              {given.isSkip && " (skipped)"}
            </Text>
          );
          const tracks = item.type === "track" ? "?view=tracks" : "";
          return (
            <Group key={given.request} gap={2} wrap="nowrap">
              {!("ticket" in item) ? (
                <Menu.Item disabled>{name}</Menu.Item>
              ) : (
                <Menu.Item
                  component={Link}
                  to={`/item/${encodeURIComponent(item.ticket.item)}${tracks}`}
                >
                  {name}
                </Menu.Item>
              )}
              <Menu.Item
                w={36}
                flex="none"
                aria-label={`Take back ${item.title}`}
                title="Take it back"
                onClick={() => withdraw(given)}
              >
                <Undo2 size={15} display="block" />
              </Menu.Item>
            </Group>
          );
        })}
      </Menu.Dropdown>
    </Menu>
  );
}
