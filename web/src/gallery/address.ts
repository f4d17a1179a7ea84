import type { Schemas } from "../api/client";

export type Entry = Schemas["Entry"];
export type View = Schemas["Page"]["view"];
/** What the gallery shows. All of it is in the address, and the filter is one expression. */
export type Query = Pick<Schemas["Query"], "view" | "where" | "text" | "like" | "sort" | "ids">;

const VIEWS: readonly View[] = ["images", "pages", "crops", "tracks", "rows"];
const TEXTS = ["where", "text", "like", "sort"] as const;
export const BY_CLASS = "class,-doubt";

/** The query in an address. Parameters that aren't the gallery's are passed over. */
export function queryOf(search: URLSearchParams): Query {
  const query: Query = {};
  const view = VIEWS.find((name) => name === search.get("view"));
  if (view) query.view = view;
  for (const name of TEXTS) if (search.get(name)) query[name] = search.get(name) as string;
  if (search.has("id")) query.ids = search.getAll("id");
  return query;
}

/** A query as an address's parameters. Equal queries give equal text. */
export function searchOf(query: Query): URLSearchParams {
  const search = new URLSearchParams();
  for (const name of ["view", ...TEXTS] as const) if (query[name]) search.set(name, query[name]);
  for (const id of query.ids ?? []) search.append("id", id);
  return search;
}

/** Whether a query ranks its results by their likeness to a phrase or an example. */
export const isSearch = (query: Query) => Boolean(query.text || query.like);

/** The query as the server gets it: crops come by class, unless they have another order. */
export function withDefaults(query: Query): Query {
  const hasOrder = query.sort || isSearch(query) || query.ids;
  return query.view === "crops" && !hasOrder ? { ...query, sort: BY_CLASS } : query;
}

const joined = (path: string, search: URLSearchParams) =>
  search.size ? `${path}?${search}` : path;

/** The gallery's address for a query. */
export const browseUrl = (query: Query) => joined("/browse", searchOf(query));

/** The address that opens an entry, and keeps the query for previous and next. */
export function itemUrl(entry: Pick<Entry, "id" | "item" | "track">, query: Query): string {
  const search = searchOf(query);
  if (entry.track) search.set("track", String(entry.track.track));
  if (entry.id !== entry.item) search.set("box", entry.id);
  return joined(`/item/${encodeURIComponent(entry.item)}`, search);
}
