// The frame around the views: who is reviewing, the tabs, progress, and whether all is saved.

import { call, insist } from "./api.js";
import { button, byId, counted, html, toast } from "./dom.js";
import { Outbox } from "./outbox.js";
import { Session } from "./session.js";

const VIEW_NAMES = {
  tracks: "Tracks",
  clips: "All tracks",
  pictures: "Images",
  grid: "Crops",
  rows: "Rows",
  disputes: "Disputes",
};
const PROGRESS_MS = 10_000;
let [waiting, trouble, session, counting] = [0, null, null, null];

function showSaving() {
  const kept = waiting
    ? ` ${counted(waiting, "answer is", "answers are")} kept in this browser until it is back.`
    : "";
  Object.assign(byId("alarm"), { hidden: !trouble, textContent: trouble ? trouble + kept : "" });
  byId("saving").textContent = !waiting ? "Saved" : trouble ? "Not saved" : "Saving…";
  byId("saving").className = !waiting ? "yes" : trouble ? "no" : "open";
}

addEventListener("trouble", (event) => {
  trouble = event.detail;
  showSaving();
});

const project = await insist("project");
byId("project").textContent = project.name;
document.title = `${project.name} · Labelwright`;

async function showProgress() {
  const progress = await insist("progress");
  const [bar, text] = byId("progress").children;
  bar.value = progress.done / (progress.total || 1);
  text.textContent = `${progress.done.toLocaleString()} of ${progress.total.toLocaleString()}`;
  byId("tabs").lastChild.dataset.count = progress.disputes || "";
  return progress;
}

/** One count at a time, however fast the answers come. */
function recount(delay) {
  counting ??= new Promise((resume) => setTimeout(resume, delay)).then(() => {
    counting = null;
    return showProgress();
  });
}

const outbox = new Outbox(project.id, {
  changed(count) {
    waiting = count;
    showSaving();
    recount(300);
  },
  refused(message, request) {
    session?.reopen(request);
    toast(`Not saved: ${message}`, 30);
  },
});

const notice = (title, text, ...actions) =>
  html(
    "section",
    { class: "notice" },
    html("h1", {}, title),
    html("p", {}, text),
    html("p", {}, actions),
  );

async function pickMore() {
  toast("Picking…", 600);
  const { queued, message } = await call("pick", {}).catch((error) => error);
  toast(message ?? (queued ? null : "Every item is answered, queued or gold."));
  recount(0);
  session.open((await insist("project")).first);
}

async function whenEmpty(view) {
  const { done, total, disputes } = await showProgress();
  const go = (text, to) => [text, () => session.open(to)];
  const toImages = go("Go to images", "pictures");
  const ofView = {
    grid: [
      "No crops are waiting",
      "Crops can't show what the model missed. Whole images do.",
      toImages,
    ],
    disputes: [
      "No disputes are waiting",
      "Items come here when reviewers disagree.",
      go("Back to the queue", project.views[0]),
    ],
    tracks:
      done < total
        ? [
            "No tracks are waiting",
            "The rest of the queue is skipped, left to others, or asks for whole images.",
            toImages,
          ]
        : [
            total ? "Your queue is done" : "Nothing is queued",
            "Exports have the answers at once. Other tracks may still be open.",
            go("Go through all tracks", "clips"),
          ],
    clips: [
      "No tracks are left",
      "Each is answered, skipped or with someone else. Whole images show what they missed.",
      toImages,
    ],
  };
  const ofQueue = disputes
    ? [
        "Your queue is done",
        `Reviewers disagree on ${counted(disputes, "item")}.`,
        go("Go to disputes", "disputes"),
      ]
    : [
        total ? "Your queue is done" : "Nothing is queued",
        (done < total
          ? `${counted(total - done, "answer is", "answers are")} skipped or left to others. `
          : "") +
          (done
            ? "Run “labelwright label” to learn from the answers, or go on."
            : "Queue the items that most need a person."),
        [`Queue ${project.budget} more`, pickMore],
      ];
  const [title, text, [label, run]] = ofView[view] ?? ofQueue;
  // Not on Enter, which a reviewer may still be pressing as the last card goes.
  return {
    element: notice(title, text, button(label, "G", run, "primary")),
    keys: [{ keys: ["g"], run }],
  };
}

const nextView = () =>
  project.views[(project.views.indexOf(session.view) + 1) % project.views.length];
const frame = {
  keys: [
    { keys: ["u", "Ctrl+z"], run: () => session.undo() },
    { keys: ["v"], hint: "next view", run: () => session.open(nextView()) },
  ],
  viewChanged(view) {
    [...byId("tabs").children].forEach((tab, at) =>
      tab.setAttribute("aria-current", project.views[at] === view),
    );
  },
  whenEmpty,
  whenFailed: (message) => ({
    element: notice(
      "The next item can't be shown",
      message,
      button("Try again", null, () => session.open(session.view)),
    ),
    keys: [],
  }),
};

function start(reviewer) {
  const [reloaded, byTrack] = [
    sessionStorage.getItem("reviewer"),
    project.views.includes("tracks"),
  ];
  sessionStorage.setItem("reviewer", reviewer);
  localStorage.setItem("reviewer", reviewer);
  Object.assign(byId("reviewer"), { textContent: reviewer, hidden: false });
  session = new Session(project.id, reviewer, outbox, frame);
  // A reload resumes. A new sitting over clips starts with whatever the queue now asks for.
  const resumes = project.views.includes(session.lastView()) && (reloaded || !byTrack);
  session.open(resumes ? session.lastView() : project.first);
}

function askName() {
  const value = localStorage.getItem("reviewer");
  const input = html("input", {
    value,
    required: "",
    pattern: ".*\\S.*",
    maxlength: 80,
    "aria-label": "Your name",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    start(input.value.trim());
  };
  const form = html("form", { onsubmit }, input, html("button", { class: "primary" }, "Start"));
  byId("view").replaceChildren(
    notice("Who is reviewing?", "Each answer is kept under its reviewer's name.", form),
  );
  input.select();
}

byId("tabs").append(
  ...project.views.map((view) => button(VIEW_NAMES[view], null, () => session?.open(view))),
);
byId("undo").addEventListener("click", () => session.undo());
byId("reviewer").addEventListener("click", () => {
  sessionStorage.removeItem("reviewer");
  location.reload();
});
setInterval(() => trouble || recount(0), PROGRESS_MS);
if (sessionStorage.getItem("reviewer")) start(sessionStorage.getItem("reviewer"));
else askName();
