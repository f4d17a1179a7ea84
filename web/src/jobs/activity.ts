import { queryOptions, useMutation, useQuery } from "@tanstack/react-query";
import { api, queryClient, type Schemas, unwrap } from "../api/client";

export type Job = Schemas["JobStatus"];

export const isOpen = (job: Job | undefined) =>
  job !== undefined && ["waiting", "running", "cancelling"].includes(job.state);

export const activityQuery = queryOptions({
  queryKey: ["activity"],
  queryFn: ({ signal }) => unwrap(api.GET("/api/activity", { signal })),
  staleTime: Number.POSITIVE_INFINITY,
});

/** The server's jobs. The header keeps them fresh. */
export const useActivity = () => useQuery(activityQuery).data;

export const refreshActivity = () => queryClient.invalidateQueries(activityQuery);

/** The newest job of a kind, which outlives a reload, and the means to start another. */
export function useJob<Options = void>(kind: string, start: (options: Options) => Promise<Job>) {
  const job = useActivity()?.jobs.findLast((one) => one.kind === kind);
  const starting = useMutation({ mutationFn: start, onSuccess: refreshActivity });
  return {
    job: starting.isPending ? undefined : job,
    start: starting.mutate,
    /** The job that this component started, once it has. */
    started: starting.data?.id,
    refusal: starting.error,
    busy: starting.isPending || isOpen(job),
  };
}

export async function cancelJob(job: number) {
  await unwrap(api.POST("/api/jobs/{job}/cancel", { params: { path: { job } } }));
  await refreshActivity();
}
