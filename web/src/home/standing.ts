import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useEffect, useRef } from "react";
import { useApp } from "../api/app";
import { api, LABELS, labelsChanged, type Schemas, unwrap } from "../api/client";
import { isOpen, useActivity } from "../jobs/activity";
import { count, counted } from "../ui/format";

export type Standing = Schemas["Standing"];

/** Where the project stands. It follows other reviewers, and commands run in a terminal. */
export function useStanding() {
  const activity = useActivity();
  // A running job changes the project all the time, and its end is told anyway.
  const busy = activity?.jobs.some((job) => isOpen(job) && !job.background);
  const revision = busy ? undefined : activity?.revision;
  const seen = useRef(revision);
  useEffect(() => {
    if (revision === undefined) return;
    if (seen.current !== undefined && seen.current !== revision) labelsChanged();
    seen.current = revision;
  }, [revision]);
  return useQuery({
    queryKey: [LABELS, "standing"],
    queryFn: () => unwrap(api.GET("/api/standing")),
    placeholderData: keepPreviousData,
  });
}

/** What this project calls an item. */
export const useNoun = () => useApp().noun;

export type NextStep = { title: string; why: string; action: string; to: string };

/** The next step in words, with the page on which it is taken. */
export function nextStep(standing: Standing, { kind, noun }: Schemas["AppInfo"]): NextStep {
  const { waiting, waiting_blind: blind, disputed, unlabelled } = standing;
  switch (standing.next_step) {
    case "add":
      return {
        title: "Add your data",
        why: "Choose a folder of images, videos or documents, or a table. Files stay where they are.",
        action: "Add data",
        to: "/add",
      };
    case "classes":
      return {
        title: "Name your classes",
        why:
          kind === "rows"
            ? `Name the two or more classes to sort the ${noun}s into.`
            : "Say what to look for, in plain words such as “person” or “car”.",
        action: "Name classes",
        to: "/classes",
      };
    case "seed":
      return {
        title: "Label a few rows by hand",
        why: "About five rows of each class are enough to start. Their labels then spread to similar rows.",
        action: "Start reviewing",
        to: "/review",
      };
    case "label":
    case "learn":
      return unlabelled && standing.next_step === "label"
        ? {
            title: `Label ${counted(unlabelled, noun)}`,
            why: "The machine proposes labels, and marks those that it doubts.",
            action: "Go to labelling",
            to: "/label",
          }
        : {
            title: "Label again",
            why: "There are answers or changes that the last run hasn't seen. Only new work is done.",
            action: "Go to labelling",
            to: "/label",
          };
    case "review":
      if (blind)
        return {
          title: `Finish the audit: ${count(blind)} to go`,
          why: `These ${noun}s are shown without suggestions, and your answers measure the machine.`,
          action: "Continue reviewing",
          to: "/review",
        };
      if (waiting)
        return {
          title: `Review ${counted(waiting, `queued ${noun}`)}`,
          why: "Your answers replace the machine's at once, and it learns from them as you go.",
          action: "Continue reviewing",
          to: "/review",
        };
      if (disputed)
        return {
          title: `Settle ${counted(disputed, "dispute")}`,
          why: "Reviewers disagree on these, so they stay in doubt until someone rules.",
          action: "Continue reviewing",
          to: "/review",
        };
      return {
        title: "Review the doubtful labels",
        why: "A few answers teach the machine your classes, and it relabels as you go.",
        action: "Start reviewing",
        to: "/review",
      };
    case "audit":
      return {
        title: "Measure the error rate",
        why: `Label a small random sample of ${noun}s blind, to know how good the rest is.`,
        action: "Go to the audit",
        to: "/audit",
      };
    case "export":
      return {
        title: "Export the training set",
        why: "Nothing is waiting. Write the labels in the format that your trainer reads.",
        action: "Go to export",
        to: "/export",
      };
  }
}
