// A page of crops of one class, each to confirm or reject.

import { imageUrl } from "./api.js";
import { VERDICT_SIGNS, button, counted, html, svg, toast, verdictName } from "./dom.js";
import { ARROWS } from "./keys.js";

const CONTEXT = 1.3;
const LEAST_WINDOW = 48;

function windowOf([x1, y1, x2, y2]) {
  const half = Math.max(CONTEXT * (x2 - x1), CONTEXT * (y2 - y1), LEAST_WINDOW) / 2;
  const [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
  return [x - half, y - half, x + half, y + half].map(Math.round);
}

const cropUrl = ({ ticket }) => imageUrl(ticket.item, windowOf(ticket.box));

export const imagesOf = (card) => card.crops.map(cropUrl);

export function mount(card, session) {
  const { crops } = card;
  for (const crop of crops) crop.verdict ??= null;
  const past = [];
  let at = Math.max(
    crops.findIndex((crop) => crop.verdict === null),
    0,
  );

  const tiles = crops.map((crop, index) => {
    const [left, top, right, bottom] = windowOf(crop.ticket.box);
    const [x1, y1, x2, y2] = crop.ticket.box;
    const frame = { x: x1, y: y1, width: x2 - x1, height: y2 - y1 };
    const click = (verdict) => (event) => {
      event.preventDefault();
      at = index;
      decide([crop], verdict());
    };
    const onclick = click(() => (crop.verdict === null ? true : crop.verdict ? false : null));
    return html(
      "figure",
      { onclick, oncontextmenu: click(() => false) },
      html("img", {
        src: cropUrl(crop),
        alt: "",
        draggable: "false",
        onerror: () => (crop.unseen = true),
      }),
      svg(
        "svg",
        { viewBox: `${left} ${top} ${right - left} ${bottom - top}` },
        svg("rect", { ...frame, class: "shadow" }),
        svg("rect", frame),
      ),
      html("b"),
    );
  });
  const grid = html("div", { class: "crops" }, tiles);
  const tally = html("span", { class: "faint" });
  const having = (verdict) => crops.filter((crop) => crop.verdict === verdict);

  function draw() {
    tiles.forEach((tile, index) => {
      const name = verdictName(crops[index].verdict);
      tile.className = `${name} ${index === at ? "selected" : ""}`;
      tile.lastChild.textContent = VERDICT_SIGNS[name];
    });
    tiles[at].scrollIntoView({ block: "nearest" });
    tally.textContent = `${having(true).length} yes, ${having(false).length} no, ${having(null).length} undecided`;
  }

  function decide(chosen, verdict, step = 0) {
    past.push([crops.map((crop) => crop.verdict), at]);
    for (const crop of chosen) if (!crop.unseen) crop.verdict = verdict;
    at = Math.min(at + step, crops.length - 1);
    session.edited();
    draw();
  }

  function move(key) {
    const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const [across, down] = ARROWS[key];
    if (crops[at + across + down * columns]) at += across + down * columns;
    draw();
  }

  function save() {
    const decided = crops.filter((crop) => crop.verdict !== null);
    const left = crops.length - decided.length;
    session.submit(decided.map(({ ticket, verdict }) => ({ ticket, right: verdict })));
    if (left) toast(`${counted(left, "undecided box", "undecided boxes")} left unanswered.`);
  }

  function undo() {
    if (!past.length) return false;
    const [verdicts, where] = past.pop();
    crops.forEach((crop, index) => (crop.verdict = verdicts[index]));
    at = where;
    session.edited();
    draw();
    return true;
  }

  const rest = (verdict) => () => decide(having(null), verdict);
  const heading = html(
    "div",
    { class: "bar" },
    html("h1", {}, "Does each box hold one ", html("mark", {}, card.name), "?"),
    tally,
    button("Yes to the rest", "A", rest(true)),
    button("No to the rest", "R", rest(false)),
    button("Save", "Enter", save, "primary"),
  );
  draw();
  return {
    element: html("section", { class: "grid" }, heading, grid),
    undo,
    keys: [
      { keys: ["y"], hint: "yes", run: () => decide([crops[at]], true, 1) },
      { keys: ["n"], hint: "no", run: () => decide([crops[at]], false, 1) },
      { keys: [" "], shown: "Space", hint: "not sure", run: () => decide([crops[at]], null, 1) },
      { keys: Object.keys(ARROWS), shown: "← ↑ ↓ →", hint: "move", run: move, repeats: true },
      { keys: [], shown: "Click", hint: "yes, no, undecided" },
      { keys: [], shown: "Right click", hint: "no" },
      { keys: ["a"], run: rest(true) },
      { keys: ["r"], run: rest(false) },
      { keys: ["Enter"], run: save },
    ],
  };
}
