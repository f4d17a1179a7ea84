import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQueries, useQuery } from "@tanstack/react-query";
import { api, LABELS, queryClient, type Schemas, unwrap } from "../api/client";
import { type Query, queryOf, searchOf, withDefaults } from "./address";
import { type Field, forCounts } from "./filter";
import type { Shown } from "./selection";

const PAGE = 100;
const POLL_MS = 1500;

// A query's results keep their order while labels change, so that nothing moves under the pointer,
// and previous and next survive an answer. This holds the server's token for each order.
const orders = new Map<string, { token: string; version?: string; searched?: string }>();

export const keyOf = (query: Query) => searchOf(query).toString();

/** Lets go of a query's order, so that it is run afresh. */
export const forgetOrder = (query: Query) => orders.delete(keyOf(query));

/** The token of the order in which a query's results are shown. */
export const orderOf = (query: Query) => orders.get(keyOf(query))?.token;

function pageOptions(query: Query, number: number) {
  return {
    queryKey: [LABELS, "browse", keyOf(query), number],
    gcTime: 60_000,
    queryFn: async ({ signal }: { signal: AbortSignal }) => {
      const body = {
        query: withDefaults(query),
        offset: number * PAGE,
        limit: PAGE,
        order: orderOf(query),
      };
      const page = (await unwrap(
        api.POST("/api/browse/page", { body, signal }),
      )) as Schemas["Page"];
      if (page.order !== orderOf(query) || !orders.get(keyOf(query))?.version) {
        const { order: token, version, search } = page;
        orders.set(keyOf(query), { token, version, searched: progressOf(search) });
      }
      return { ...page, key: keyOf(query) };
    },
  };
}

// A search can also be pending with every item embedded, while its phrase is.
const progressOf = (search: Schemas["Page"]["search"]) => `${search?.embedded} ${search?.pending}`;

const pagesOf = (first: number, last: number) =>
  Array.from(
    { length: Math.floor(last / PAGE) - Math.floor(first / PAGE) + 1 },
    (_, at) => Math.floor(first / PAGE) + at,
  );

const shownOf = (page: Schemas["Page"]): Shown[] =>
  page.entries.map((entry) => ({ entry, version: page.answers }));

/** A query's first page, which says how many results there are. It follows work in progress. */
export function useFirstPage(query: Query) {
  const first = useQuery({
    ...pageOptions(query, 0),
    placeholderData: keepPreviousData,
    refetchInterval: ({ state: { data, error } }) =>
      !error && (data?.updating || data?.search?.pending) ? POLL_MS : false,
  });
  const [page, order] = [first.data, orders.get(keyOf(query))];
  const isKnown = page && order && !first.isPlaceholderData;
  return {
    first,
    /** Whether running the query again could give other results, or another order. */
    isOutdated: Boolean(
      isKnown && (order.version !== page.version || order.searched !== progressOf(page.search)),
    ),
    refresh() {
      forgetOrder(query);
      return queryClient.invalidateQueries({ queryKey: [LABELS, "browse", keyOf(query)] });
    },
  };
}

/** A function from a position to its entry, for those from `first` to `last` that have loaded. */
export function useEntries(query: Query, first: number, last: number) {
  // Pages that the scroll bar only passes over are not asked for.
  const numbers = pagesOf(first, last);
  const [settled] = useDebouncedValue(numbers.join(), 60);
  const pages = useQueries({
    queries: numbers.map((number) => ({
      ...pageOptions(query, number),
      enabled: settled === numbers.join(),
    })),
  });
  return {
    failed: pages.find((page) => page.error && !page.data),
    at(index: number): Shown | undefined {
      const page = pages[numbers.indexOf(Math.floor(index / PAGE))]?.data;
      const entry = page?.entries[index % PAGE];
      return page && entry && { entry, version: page.answers };
    },
  };
}

/** The entries from `first` to `last`, fetched if they have to be. */
export async function entriesBetween(query: Query, first: number, last: number): Promise<Shown[]> {
  const numbers = pagesOf(first, last);
  const pages = await Promise.all(
    numbers.map((number) => queryClient.ensureQueryData(pageOptions(query, number))),
  );
  return pages.flatMap(shownOf).slice(first % PAGE, (first % PAGE) + last - first + 1);
}

/** The project's views and fields. */
export const useOverview = () =>
  useQuery({
    queryKey: [LABELS, "overview"],
    queryFn: ({ signal }) => unwrap(api.GET("/api/browse", { signal })),
  });

/** The sidebar's counts. `version` is that of the results, which they follow. */
export function useFacets(
  { view, ids, text, where = "" }: Query,
  fields: Field[],
  version?: string,
) {
  const query = { view, ids, text, ...forCounts(where, fields) };
  return useQuery({
    queryKey: ["facets", query, version],
    queryFn: ({ signal }) => unwrap(api.POST("/api/browse/facets", { body: { query }, signal })),
    placeholderData: keepPreviousData,
    enabled: version !== undefined,
  });
}

/** An entry's place among the results of the query in an item's address, and its neighbours. */
export function useNeighbours(item: string, search: URLSearchParams) {
  const query = queryOf(search);
  const id = search.get("box") ?? item;
  return useQuery({
    queryKey: ["neighbours", keyOf(query), id],
    gcTime: 0,
    queryFn: async ({ signal }) => {
      const body = { query: withDefaults(query), id, order: orderOf(query) };
      const found = await unwrap(api.POST("/api/browse/neighbours", { body, signal }));
      if (found.order !== body.order) orders.set(keyOf(query), { token: found.order });
      return found;
    },
  });
}
