import {
  ActionIcon,
  Alert,
  Badge,
  Button,
  Group,
  SegmentedControl,
  Tabs,
  Text,
  Tooltip,
} from "@mantine/core";
import { useLocalStorage } from "@mantine/hooks";
import { notifications } from "@mantine/notifications";
import { useQuery } from "@tanstack/react-query";
import {
  ArrowLeft,
  ChevronLeft,
  ChevronRight,
  Eye,
  EyeOff,
  Lock,
  type LucideIcon,
  PanelRight,
  ScanSearch,
} from "lucide-react";
import { useEffect, useMemo, useState } from "react";
import { Link, useNavigate, useParams, useSearchParams } from "react-router";
import { api, type Schemas, unwrap } from "../api/client";
import { imageUrl, loadImage } from "../editor/images";
import { useBulkAction } from "../gallery/actions";
import { browseUrl, itemUrl, queryOf } from "../gallery/address";
import { useNeighbours } from "../gallery/results";
import { useShortcuts } from "../keys/shortcuts";
import { WithReviewer } from "../shell/reviewer";
import { ClassInstructions, useInstructedClasses } from "../ui/ClassInstructions";
import { count } from "../ui/format";
import { usePageTitle } from "../ui/Page";
import { Loaded } from "../ui/states";
import { Answering } from "./answering";
import { LabelledImage, useResolutions } from "./Conflicts";
import type { Dealt } from "./contract";
import { EvidencePanel, HistoryPanel } from "./panels";
import { Heading, Question } from "./Question";
import { RowFields } from "./RowView";
import css from "./review.module.css";
import { useOutbox } from "./storage";

/** Any item, opened by its id. The rest of the address is the gallery's query. */
export function ItemPage() {
  const { id = "" } = useParams();
  const [search] = useSearchParams();
  const mode = [
    search.get("track"),
    search.get("view"),
    search.get("as"),
    search.get("box"),
  ].join();
  return (
    <WithReviewer>
      {(reviewer) => <Item key={`${id} ${mode} ${reviewer}`} id={id} reviewer={reviewer} />}
    </WithReviewer>
  );
}

function Item({ id, reviewer }: { id: string; reviewer: string }) {
  const [search, setSearch] = useSearchParams();
  const navigate = useNavigate();
  const outbox = useOutbox();
  const answering = useMemo(() => new Answering(outbox, reviewer, "later"), [outbox, reviewer]);
  const track = Number(search.get("track")) || undefined;
  const tracks = search.has("as")
    ? search.get("as") === "tracks"
    : Boolean(track) || search.get("view") === "tracks";

  // It is read again only when this reviewer changes it, so nothing moves under their hands.
  const [turn, setTurn] = useState(0);
  const reload = () => setTurn((last) => last + 1);
  const resolutions = useResolutions();
  const opened = useQuery({
    queryKey: ["open item", id, reviewer, tracks, track, turn, resolutions],
    queryFn: async ({ signal }) => {
      await outbox.drained();
      return unwrap(
        api.GET("/api/review/item", { params: { query: { id, reviewer, tracks, track } }, signal }),
      ) as Promise<Schemas["Opened"]>;
    },
    staleTime: "static",
    gcTime: 0,
  });
  const { data } = opened;
  const [edited, setEdited] = useState<{ of: unknown; draft: Dealt["draft"] }>();
  const dealt = data && { item: data.item, draft: edited?.of === data ? edited.draft : data.draft };
  const edit = (draft: Dealt["draft"]) => {
    setEdited({ of: data, draft });
    if (data) answering.keep({ item: data.item, draft });
  };
  usePageTitle(data?.item.title ?? "Item");

  const undoAnswer = () => {
    const given = answering
      .recent()
      .find(({ dealt: { item } }) => "ticket" in item && item.ticket.item === id);
    if (given) {
      answering.withdraw(given);
      reload();
    }
    const message = given
      ? "Your answer was taken back."
      : "No edit is left to undo. Earlier answers are in the item's history.";
    notifications.show({ color: "gray", message });
  };

  const query = queryOf(search);
  const neighbours = useNeighbours(id, search).data;
  const goTo = (entry: Parameters<typeof itemUrl>[0] | null | undefined) =>
    entry && navigate(itemUrl(entry, query));
  const next = neighbours?.next;
  const coming = data && next?.has_image ? next.item : undefined;
  useEffect(() => {
    if (!coming) return;
    void loadImage(imageUrl(coming));
    // The server keeps the boxes that it reads for this, so the next step is quick.
    api.GET("/api/review/item", { params: { query: { id: coming, reviewer } } }).catch(() => {});
  }, [coming, reviewer]);

  const { run, dialog } = useBulkAction();
  const toggleExcluded = async () => {
    if (await run({ kind: data?.excluded ? "include" : "exclude", targets: [{ item: id }] }))
      reload();
  };
  const [panel, setPanel] = useLocalStorage({
    key: "labelwright.item-panel",
    defaultValue: "evidence",
    getInitialValueInEffect: false,
  });
  const toggle = (name: string) => () => setPanel(panel === name ? "" : name);
  const hasInstructions = useInstructedClasses().length > 0;
  useShortcuts("Item", [
    { keys: "[", label: "Previous item", run: () => goTo(neighbours?.previous) },
    { keys: "]", label: "Next item", run: () => goTo(next) },
    { keys: "g", label: "Back to the gallery", run: () => navigate(browseUrl(query)) },
    { keys: "e", label: "Evidence", run: toggle("evidence") },
    { keys: "Shift+e", label: "History", run: toggle("history") },
    { keys: "i", label: "Instructions", disabled: !hasInstructions, run: toggle("instructions") },
  ]);

  const showAs = (as: string) =>
    setSearch({ ...Object.fromEntries(search), id: search.getAll("id"), as });
  return (
    <div className={css.page}>
      <div className={css.bar}>
        <Button
          size="compact-sm"
          variant="subtle"
          color="gray"
          flex="none"
          component={Link}
          to={browseUrl(query)}
          leftSection={<ArrowLeft size={15} />}
        >
          Gallery
        </Button>
        <Group gap={6} wrap="nowrap" flex="none">
          <Tool
            icon={ChevronLeft}
            label="Previous"
            shortcut="["
            disabled={!neighbours?.previous}
            run={() => goTo(neighbours?.previous)}
          />
          <Tool
            icon={ChevronRight}
            label="Next"
            shortcut="]"
            disabled={!next}
            run={() => goTo(next)}
          />
          {neighbours?.position != null && (
            <Text component="output" size="sm" c="dimmed" mx={4} data-testid="position">
              {count(neighbours.position + 1)} of {count(neighbours.total)}
            </Text>
          )}
        </Group>
        {dealt && (
          <Heading
            dealt={dealt}
            onDiscard={() => {
              edit(undefined);
              reload();
            }}
          />
        )}
        {data?.excluded && (
          <Badge color="red" flex="none">
            Excluded
          </Badge>
        )}
        <Group gap={6} wrap="nowrap" ml="auto" flex="none">
          {data?.has_tracks && (
            <SegmentedControl
              size="xs"
              value={tracks ? "tracks" : "image"}
              onChange={showAs}
              data={[
                { value: "image", label: "Frame" },
                { value: "tracks", label: "Tracks" },
              ]}
            />
          )}
          {data && !data.item.blind && (data.item.type !== "row" || data.item.has_image) && (
            <Button
              size="compact-sm"
              variant="default"
              component={Link}
              to={browseUrl({ like: id })}
              leftSection={<ScanSearch size={15} />}
            >
              More like this
            </Button>
          )}
          {data && (data.excluded || !data.item.blind) && (
            <Button
              size="compact-sm"
              variant="default"
              onClick={toggleExcluded}
              leftSection={data.excluded ? <Eye size={15} /> : <EyeOff size={15} />}
            >
              {data.excluded ? "Bring back" : "Exclude"}
            </Button>
          )}
          <Tool
            icon={PanelRight}
            label="Evidence and history"
            shortcut="E"
            on={Boolean(panel)}
            run={() => setPanel(panel ? "" : "evidence")}
          />
        </Group>
      </div>
      <div className={css.body}>
        <div className={css.fill}>
          <Loaded query={opened}>
            {(item) =>
              item.locked ? (
                <Locked opened={item} />
              ) : (
                <Question
                  key={opened.dataUpdatedAt}
                  dealt={item}
                  onDraft={edit}
                  onSubmit={(replies) => {
                    if (dealt) answering.submit(dealt, replies);
                    reload();
                  }}
                  onUndoAnswer={undoAnswer}
                />
              )
            }
          </Loaded>
        </div>
        {panel && !opened.error && (
          <Tabs
            value={panel}
            onChange={(name) => setPanel(name ?? "")}
            keepMounted={false}
            className={css.side}
            activateTabWithKeyboard={false}
          >
            <Tabs.List onMouseDown={(event) => event.preventDefault()}>
              <Tabs.Tab value="evidence">Evidence</Tabs.Tab>
              <Tabs.Tab value="history">History</Tabs.Tab>
              {hasInstructions && <Tabs.Tab value="instructions">Instructions</Tabs.Tab>}
            </Tabs.List>
            <Tabs.Panel value="evidence">
              <EvidencePanel id={id} />
            </Tabs.Panel>
            <Tabs.Panel value="history">
              <HistoryPanel
                id={id}
                answering={answering}
                hasDraft={dealt?.draft != null}
                onChanged={reload}
              />
            </Tabs.Panel>
            <Tabs.Panel value="instructions" p="sm">
              <ClassInstructions />
            </Tabs.Panel>
          </Tabs>
        )}
      </div>
      {dialog}
    </div>
  );
}

function Locked({ opened: { item, locked } }: { opened: Schemas["Opened"] }) {
  return (
    <div className={css.locked}>
      <Alert color="gray" icon={<Lock size={16} />} py="xs" flex="none">
        {locked}
      </Alert>
      {item.type === "image" && (
        <LabelledImage subject={{ ...item, item: item.ticket.item }} boxes={item.boxes} />
      )}
      {item.type === "row" && <RowFields item={item} onSeen={() => {}} />}
    </div>
  );
}

type ToolProps = {
  icon: LucideIcon;
  label: string;
  shortcut: string;
  disabled?: boolean;
  on?: boolean;
  run: () => void;
};

function Tool({ icon: Icon, label, shortcut, disabled, on, run }: ToolProps) {
  return (
    <Tooltip label={`${label} (${shortcut})`}>
      <ActionIcon
        size={26}
        variant={on ? "light" : "default"}
        aria-label={label}
        aria-pressed={on}
        disabled={disabled}
        onClick={run}
      >
        <Icon size={16} />
      </ActionIcon>
    </Tooltip>
  );
}
