import { Box, Button } from "@mantine/core";
import { CheckCheck, ListPlus } from "lucide-react";
import { useEffect, useEffectEvent } from "react";
import { Link } from "react-router";
import { api, type Schemas, unwrap } from "../api/client";
import { Action } from "../editor/panel";
import { isOpen, useJob } from "../jobs/activity";
import { JobCard } from "../jobs/JobCard";
import { useShortcuts } from "../keys/shortcuts";
import { counted } from "../ui/format";
import { Empty, notifyError } from "../ui/states";
import type { View } from "./contract";

export const VIEW_NAMES: Record<View, string> = {
  tracks: "Tracks",
  clips: "All tracks",
  images: "Images",
  crops: "Crops",
  grid: "Grid",
  rows: "Rows",
  disputes: "Disputes",
  later: "Later",
};

type Props = {
  view: View;
  views: Schemas["QueueViews"];
  progress: Schemas["QueueProgress"];
  go: (view: View) => void;
};
type Step = { label: string; run: () => void };

/** What a view shows when it has nothing to deal: why not, and the best things to do next. */
export function NothingLeft({ view, views, progress, go }: Props) {
  const { done, total, waiting, disputes, later } = progress;
  const picking = useJob("pick", () => unwrap(api.POST("/api/review/pick")));
  const own = picking.job?.id === picking.started ? picking.job : undefined;
  const showQueue = useEffectEvent(() =>
    unwrap(api.GET("/api/review")).then(({ first }) => first === view || go(first), notifyError),
  );
  useEffect(() => void (own?.result && showQueue()), [own?.result]);

  const whole: View = views.views.includes("rows") ? "rows" : "images";
  const to = (label: string, other: View): Step => ({ label, run: () => go(other) });
  const isQueue = view === whole || view === "tracks";
  const more = {
    label: `Queue ${views.budget} ${isQueue && !total ? whole : "more"}`,
    run: () => picking.busy || picking.start(),
  };
  const steps = [
    view !== whole && waiting > 0 && to(`Go to ${VIEW_NAMES[whole].toLowerCase()}`, whole),
    view !== "disputes" &&
      disputes > 0 &&
      to(`Rule on ${counted(disputes, "dispute")}`, "disputes"),
    later > 0 && to(`Finish ${counted(later, "item")} left for later`, "later"),
    view === "rows" && views.views.includes("grid") && to("Confirm many in a grid", "grid"),
    view === "tracks" && to("Go through all tracks", "clips"),
    more,
  ].filter((step): step is Step => Boolean(step));
  // Not on Enter, which a reviewer may still be pressing as the last item goes.
  useShortcuts("Queue", [{ keys: "g", label: steps[0]?.label, run: () => steps[0]?.run() }]);

  const left = total - done;
  const withOthers =
    left > 0 ? `${counted(left, "is", "are")} skipped, or open on another page. ` : "";
  const ofQueue = [
    total ? "Your queue is done" : "Nothing is queued yet",
    total
      ? `${withOthers}Your answers are in the labels already.`
      : "Queue the items that most need a person: the doubtful ones, and a few at random.",
  ];
  const [title, text] = {
    images: ofQueue,
    rows: ofQueue,
    grid: [
      "No guesses are left for a grid",
      `${withOthers}Long texts, and rows that the machine has no guess for, are answered one at a time.`,
    ],
    tracks: waiting
      ? [
          "No tracks are waiting",
          "The rest of the queue is skipped, with others, or asks for whole images.",
        ]
      : ofQueue,
    clips: ["No tracks are left", `${withOthers}Whole images show what the tracks missed.`],
    crops: ["No crops are waiting", "Crops can't show what the model missed. Whole images do."],
    disputes: disputes
      ? ["No dispute is free", withOthers]
      : ["No disputes are waiting", "Items come here when reviewers disagree."],
    later: later
      ? [
          "That was all for this round",
          `${counted(later, "item is", "items are")} still unfinished.`,
        ]
      : [
          "Nothing is left for later",
          "Items come here when you skip them, save them as partial, or leave a draft.",
        ],
  }[view];

  const shown = isOpen(picking.job) ? picking.job : own?.result ? undefined : own;
  const actions = (
    <>
      {steps.map((step, at) => (
        <Action
          key={step.label}
          size="sm"
          fz="sm"
          px="md"
          variant={at ? "default" : "filled"}
          shortcut={at ? undefined : "G"}
          disabled={step === more && picking.busy}
          run={step.run}
        >
          {step.label}
        </Action>
      ))}
      <Button variant="subtle" component={Link} to="/browse">
        Browse the dataset
      </Button>
      {(shown || picking.refusal) && (
        <Box w="100%" mt="sm" ta="left">
          <JobCard job={shown} refusal={picking.refusal} />
        </Box>
      )}
    </>
  );
  const isNew = isQueue && !total;
  return (
    <Empty
      title={title as string}
      icon={isNew ? ListPlus : CheckCheck}
      colour={isNew ? "indigo" : "teal"}
      actions={actions}
    >
      {text}
    </Empty>
  );
}
