import {
  ActionIcon,
  Button,
  Loader,
  SegmentedControl,
  Select,
  Slider,
  Text,
  Tooltip,
} from "@mantine/core";
import { useLocalStorage } from "@mantine/hooks";
import {
  ArrowDownWideNarrow,
  Blend,
  Grid2x2,
  PanelLeft,
  RefreshCw,
  SearchX,
  SquareDashed,
} from "lucide-react";
import { useEffect, useMemo, useRef, useState } from "react";
import { useNavigate, useNavigationType, useSearchParams } from "react-router";
import { useApp } from "../api/app";
import { ApiError, type Schemas } from "../api/client";
import { useShortcuts } from "../keys/shortcuts";
import { count, counted } from "../ui/format";
import { usePageTitle } from "../ui/Page";
import { Empty, Failed, Loaded, Loading, Message } from "../ui/states";
import { useBulkAction, useUndoKey } from "./actions";
import {
  BY_CLASS,
  browseUrl,
  isSearch,
  type Query,
  queryOf,
  type View,
  withDefaults,
} from "./address";
import styles from "./Gallery.module.css";
import type { Anchor } from "./Grid";
import { History } from "./History";
import { Results } from "./Results";
import { forgetOrder, keyOf, useFacets, useFirstPage, useOverview } from "./results";
import { SearchBar } from "./SearchBar";
import { Sidebar } from "./Sidebar";

const NAMES: Record<View, string> = {
  images: "Images",
  pages: "Pages",
  crops: "Crops",
  tracks: "Tracks",
  rows: "Rows",
};
const USUAL_SIZES: Record<View, number> = {
  images: 220,
  pages: 220,
  crops: 120,
  tracks: 160,
  rows: 0,
};
const [SMALLEST, LARGEST, SIZE_STEP] = [80, 480, 20];
const TOP: Anchor = { index: 0, offset: 0 };

// The query whose item was last opened.
let left: string | undefined;
const placeKey = (key: string) => `labelwright.place:${key}`;

/** The gallery's page. */
export function Gallery() {
  usePageTitle("Browse");
  return <Loaded query={useOverview()}>{(overview) => <Browser overview={overview} />}</Loaded>;
}

function Browser({ overview: { views, fields } }: { overview: Schemas["Overview"] }) {
  const [search] = useSearchParams();
  const navigate = useNavigate();
  const wentBack = useNavigationType() === "POP";
  const key = keyOf(queryOf(search));
  // Coming back to a query finds it as it was left. Any other way to it runs it afresh.
  // biome-ignore lint/correctness/useExhaustiveDependencies: only a new query counts as arriving.
  const { query, place } = useMemo(() => {
    const query = queryOf(new URLSearchParams(key));
    const isReturn = wentBack || left === key;
    if (!isReturn) forgetOrder(query);
    const stored = isReturn && sessionStorage.getItem(placeKey(key));
    return { query, place: { anchor: stored ? (JSON.parse(stored) as Anchor) : TOP } };
  }, [key]);
  useEffect(() => {
    const save = () => sessionStorage.setItem(placeKey(key), JSON.stringify(place.anchor));
    addEventListener("pagehide", save);
    return () => {
      removeEventListener("pagehide", save);
      save();
      left = location.pathname.startsWith("/item/") ? key : undefined;
    };
  }, [key, place]);

  const offered = Object.keys(views) as View[];
  const view = query.view ?? offered[0] ?? "images";
  const { first, isOutdated, refresh } = useFirstPage(query);
  const page = first.data;
  const isCurrent = page?.key === key;
  const facets = useFacets(query, fields, isCurrent ? page.version : undefined);
  const bulk = useBulkAction();
  const [sizes, setSizes] = useStored("sizes", USUAL_SIZES);
  const [hasSidebar, setHasSidebar] = useStored("sidebar", true);
  const [hasBoxes, setHasBoxes] = useState(true);
  const [showsMasks, setShowsMasks] = useStored("masks", true);
  const hasMasks = facets.data?.facets.some(
    ({ field, values }) => field === "mask_by" && values.some(({ value }) => value),
  );
  const [isSelecting, setSelecting] = useState(false);

  // A search improves as more is indexed, but never moves what someone is working on.
  const wasIndexing = useRef(false);
  useEffect(() => {
    const mayMove = wasIndexing.current && !isSelecting && !place.anchor.index;
    if (isOutdated && !first.isFetching && (mayMove || !page?.total)) refresh();
    wasIndexing.current = Boolean(page?.search?.pending);
  });

  // The address is ahead of the page while the last change is being drawn.
  const change = (changes: Query) =>
    navigate(browseUrl({ ...queryOf(new URLSearchParams(location.search)), ...changes }));
  const resize = (size: number) =>
    setSizes({ ...sizes, [view]: Math.max(SMALLEST, Math.min(size, LARGEST)) });
  const isTable = view === "rows";
  const ofBoxes = useApp().kind === "boxes";
  useUndoKey(bulk.undoLast);
  useShortcuts("View", [
    {
      keys: ["+", "="],
      label: "Larger tiles",
      repeats: true,
      disabled: isTable,
      run: () => resize(sizes[view] + 2 * SIZE_STEP),
    },
    {
      keys: "-",
      label: "Smaller tiles",
      repeats: true,
      disabled: isTable,
      run: () => resize(sizes[view] - 2 * SIZE_STEP),
    },
    {
      keys: "b",
      label: "Show or hide the boxes",
      disabled: !ofBoxes,
      run: () => setHasBoxes(!hasBoxes),
    },
    {
      keys: "m",
      label: "Show or hide the masks",
      disabled: isTable,
      run: () => setShowsMasks(!showsMasks),
    },
    { keys: "f", label: "Show or hide the filters", run: () => setHasSidebar(!hasSidebar) },
  ]);

  // The last results stay until the next ones come, so that the page doesn't flash.
  const shown = useRef({ query, place });
  if (isCurrent) shown.current = { query, place };
  const clear = (
    <Button
      variant="default"
      onClick={() => navigate(browseUrl({ view: offered.includes(view) ? query.view : undefined }))}
    >
      Clear the search and filters
    </Button>
  );

  function content() {
    if (first.error && !isCurrent) {
      if (!(first.error instanceof ApiError && first.error.refused))
        return <Failed error={first.error} retry={first.refetch} />;
      return (
        <Empty title="This search can't be run" icon={SearchX} colour="red" actions={clear}>
          <span role="alert">
            <Message text={first.error.message} />
          </span>
        </Empty>
      );
    }
    if (!page) return <Loading />;
    if (!page.total) {
      if (page.search?.pending)
        return (
          <Empty title="Getting ready to search" icon={SearchX}>
            The first results come as soon as some images are indexed.
          </Empty>
        );
      return key.replace(/^view=\w+$/, "") ? (
        <Empty title="Nothing matches" icon={SearchX} actions={clear}>
          No {view} meet all of these conditions.
        </Empty>
      ) : (
        <Empty title={`No ${view} yet`}>
          They appear here once the project is labelled. Excluded items are under “Only”, in the
          filters.
        </Empty>
      );
    }
    const { query: own, place: at } = shown.current;
    return (
      <Results
        key={page.key}
        query={own}
        page={page}
        fields={fields}
        size={sizes[page.view]}
        bulk={bulk}
        start={at.anchor}
        onSort={(sort) => change({ sort })}
        onScroll={(anchor) => {
          at.anchor = anchor;
        }}
        onSelecting={setSelecting}
      />
    );
  }

  return (
    <div className={styles.gallery}>
      {hasSidebar && (
        <Sidebar
          facets={facets.data}
          fields={fields}
          where={query.where ?? ""}
          onChange={(where) => change({ where })}
        />
      )}
      <div className={styles.main}>
        <div className={styles.toolbar}>
          <Toggle label="Filters" icon={PanelLeft} on={hasSidebar} onChange={setHasSidebar} />
          <SearchBar query={query} view={view} fields={fields} onChange={change} />
          {offered.length > 1 && (
            <SegmentedControl
              aria-label="View"
              value={view}
              data={offered.map((value) => ({ value, label: NAMES[value] }))}
              onChange={(next) => change({ view: next as View, sort: "", like: "" })}
            />
          )}
        </div>
        <div className={styles.status}>
          {page && !first.error && <Summary page={page} />}
          {!isCurrent && first.isFetching && <Loader size={12} color="gray" />}
          {isOutdated && (
            <Button
              variant="light"
              size="compact-xs"
              leftSection={<RefreshCw size={12} />}
              title="The results keep their places until you refresh them"
              onClick={refresh}
            >
              Refresh
            </Button>
          )}
          <span className={styles.end} />
          <Sort query={query} view={view} onChange={(sort) => change({ sort })} />
          {!isTable && (
            <>
              <Grid2x2 size={14} />
              <Slider
                w={90}
                size="xs"
                label={null}
                thumbLabel="Tile size"
                min={SMALLEST}
                max={LARGEST}
                step={SIZE_STEP}
                value={sizes[view]}
                onChange={resize}
              />
              {ofBoxes && (
                <Toggle label="Boxes" icon={SquareDashed} on={hasBoxes} onChange={setHasBoxes} />
              )}
              {hasMasks && (
                <Toggle label="Masks" icon={Blend} on={showsMasks} onChange={setShowsMasks} />
              )}
            </>
          )}
          <History />
        </div>
        <div
          className={styles.content}
          data-hide-boxes={!hasBoxes || undefined}
          data-hide-masks={!showsMasks || undefined}
          aria-busy={!isCurrent && first.isFetching}
          inert={!isCurrent && !first.error}
        >
          {content()}
        </div>
      </div>
      {bulk.dialog}
    </div>
  );
}

const useStored = <Value,>(name: string, defaultValue: Value) =>
  useLocalStorage({ key: `labelwright.${name}`, defaultValue, getInitialValueInEffect: false });

type ToggleProps = {
  label: string;
  icon: typeof PanelLeft;
  on: boolean;
  onChange: (on: boolean) => void;
};

function Toggle({ label, icon: Icon, on, onChange }: ToggleProps) {
  return (
    <Tooltip label={`${on ? "Hide" : "Show"} the ${label.toLowerCase()}`}>
      <ActionIcon
        variant="subtle"
        color={on ? "gray" : undefined}
        aria-label={label}
        aria-pressed={on}
        onClick={() => onChange(!on)}
      >
        <Icon size={16} />
      </ActionIcon>
    </Tooltip>
  );
}

function Summary({
  page: { view, total, items, boxes, search, updating },
}: {
  page: Schemas["Page"];
}) {
  const ofBoxes = useApp().kind === "boxes";
  const more = {
    images: ofBoxes && counted(boxes, "box", "boxes"),
    pages: counted(boxes, "box", "boxes"),
    crops: `on ${counted(items, "image")}`,
    tracks: "",
    rows: "",
  }[view];
  const indexing =
    search?.pending &&
    (search.embedded < search.total
      ? `Indexing for search: ${count(search.embedded)} of ${count(search.total)}`
      : "Loading the search model");
  return (
    <>
      <Text size="sm" role="status" flex="none">
        <Text span inherit fw={600} c="var(--mantine-color-text)">
          {counted(total, view.slice(0, -1))}
        </Text>{" "}
        {more}
      </Text>
      {(indexing || updating) && (
        <>
          <Loader size={12} color="gray" />
          <Text size="xs" truncate>
            {indexing || "Reading the new labels"}
          </Text>
        </>
      )}
      {search?.problem && (
        <Text size="xs" c="red" truncate role="alert" title={search.problem}>
          {search.problem}
        </Text>
      )}
    </>
  );
}

function Sort({
  query,
  view,
  onChange,
}: {
  query: Query;
  view: View;
  onChange: (sort: string) => void;
}) {
  const ofBoxes = useApp().kind === "boxes";
  const ofImages = ofBoxes && (view === "images" || view === "pages");
  const usual = isSearch(query)
    ? "Best match"
    : query.ids
      ? "As chosen"
      : view === "crops"
        ? "By class"
        : "Most doubtful";
  const orders: [string, string, boolean?][] = [
    ["-doubt", "Most doubtful"],
    ["doubt", "Least doubtful"],
    [BY_CLASS, "By class"],
    ["confidence", "Lowest confidence"],
    ["-confidence", "Highest confidence"],
    ofBoxes ? ["name", "By name"] : ["id", "By id"],
    ["size", "Smallest box", ofBoxes],
    ["-size", "Largest box", ofBoxes],
    ["-boxes", "Most boxes", ofImages],
    ["boxes", "Fewest boxes", ofImages],
    ["-megapixels", "Largest image", ofImages],
    ...["state", "source", "split", "reviewer"].map((name): [string, string] => [
      name,
      `By ${name}`,
    ]),
    ["dataset", "By dataset", ofBoxes],
  ];
  const data = orders
    .filter(([, label, shown = true]) => shown && label !== usual)
    .map(([value, label]) => ({ value, label }));
  const sort = query.sort === withDefaults({ ...query, sort: "" }).sort ? "" : (query.sort ?? "");
  if (sort && !data.some(({ value }) => value === sort)) data.push({ value: sort, label: sort });
  return (
    <Select
      aria-label="Sort"
      size="xs"
      w={170}
      variant="unstyled"
      leftSection={<ArrowDownWideNarrow size={14} />}
      maxDropdownHeight={460}
      allowDeselect={false}
      data={[{ value: "", label: usual }, ...data]}
      value={sort}
      onChange={(next) => onChange(next ?? "")}
    />
  );
}
