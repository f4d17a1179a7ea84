import { queryOptions, useSuspenseQuery } from "@tanstack/react-query";
import { api, LABELS, unwrap } from "./client";

export const appQuery = queryOptions({
  queryKey: [LABELS, "app"],
  queryFn: () => unwrap(api.GET("/api/app")),
  staleTime: 10_000,
});

/** The project's name, kind and classes. The shell has loaded them before any page is shown. */
export const useApp = () => useSuspenseQuery(appQuery).data;
