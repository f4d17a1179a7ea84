import { QueryClient } from "@tanstack/react-query";
import createClient from "openapi-fetch";
import type { components, paths } from "./schema";
import { token } from "./token";

/** The server's models, by name. */
export type Schemas = components["schemas"];

/** A failed request. Its message is fit to show. The status is 0 if there was no reply. */
export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly body?: unknown,
  ) {
    super(message);
  }

  /** Whether the server understood the request and said no, so that asking again won't help. */
  get refused(): boolean {
    return this.status >= 400 && this.status < 500 && this.status !== 403;
  }
}

const LOST = "The connection to the server is lost. Is `labelwright review` still running?";

/** The typed client. Wrap a call in `unwrap` to get its data, or an `ApiError`. */
export const api = createClient<paths>();
api.use({
  onRequest({ request }) {
    request.headers.set("X-Token", token());
  },
  onError: ({ error, request }) =>
    request.signal.aborted ? (error as Error) : new ApiError(LOST, 0),
});

type Reply<Data> = { data?: Data; error?: unknown; response: Response };

/** A call's data. A failure is thrown as an `ApiError`. */
export async function unwrap<Data>(call: Promise<Reply<Data>>): Promise<Data> {
  const { data, error, response } = await call;
  if (response.ok) return data as Data;
  const said = (error as { error?: string } | undefined)?.error;
  throw new ApiError(said ?? `The server failed: ${response.statusText}.`, response.status, error);
}

type Value = string | number | boolean;

/** The address of a route for an `<img>`, which can't send the token in a header. */
export function mediaUrl(
  path: string,
  query: Record<string, Value | readonly Value[] | null | undefined> = {},
): string {
  const search = new URLSearchParams({ token: token() });
  for (const [name, given] of Object.entries(query)) {
    for (const value of [given ?? []].flat()) search.append(name, String(value));
  }
  return `${path}?${search}`;
}

export const queryClient = new QueryClient({
  defaultOptions: {
    // The server is on this machine, so it is there even when the browser is offline.
    queries: {
      networkMode: "always",
      refetchOnWindowFocus: false,
      retry: (failures, error) => error instanceof ApiError && error.status === 503 && failures < 3,
    },
    mutations: { networkMode: "always" },
  },
});

/** The first part of the key of every query whose data follows the current labels. */
export const LABELS = "labels";

/** Refetches whatever follows the current labels. */
export const labelsChanged = () => queryClient.invalidateQueries({ queryKey: [LABELS] });
