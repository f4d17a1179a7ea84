// A clip: the stage and its timeline, and beside them the tracks, each to settle whole.

import { imageUrl } from "./api.js";
import { classButton, classKeys } from "./classes.js";
import { VERDICT_SIGNS, button, classColour, counted, html, verdictName } from "./dom.js";
import { ARROWS } from "./keys.js";
import { Stage } from "./stage.js";
import { lane, timeline } from "./timeline.js";
import { TrackEditor } from "./track_editor.js";

const GLIMPSES = 5;

export const imagesOf = (card) => (card.has_pictures ? [imageUrl(card.ticket.item)] : []);

export function mount(card, session) {
  const editor = new TrackEditor(card, session, redraw);
  const { clip, player } = editor;
  const stage = (editor.stage = new Stage(card, null, editor));
  const act = (action) => (key) => editor.act(() => action(key));
  const decide = (right) => act(() => editor.decide(right));
  const name = act((chosen) => editor.name(chosen));
  const [split, join, save, skip, toggleFaint] = [
    "split",
    "join",
    "save",
    "skip",
    "toggleFaint",
  ].map((action) => act(() => editor[action]()));
  const ends = () => [editor.track?.start ?? 0, editor.track?.end ?? card.length - 1];
  const play = act(() => void player.toggle(...(editor.joining ? [0, card.length - 1] : ends())));
  const bar = timeline(card, editor, play);
  const [palette, tools] = [html("div", { class: "classes" }), html("div", { class: "tools" })];
  const [caption, banner] = [html("h2"), html("p", { class: "banner" })];
  const list = html("ol", { class: "boxes" });
  let drawn = null;

  /** Crops from its start to its end, which show at a glance whether it stays on one object. */
  function glimpses(track) {
    const seen = track.places.filter((_, row) => track.seen[row]);
    const spread = [...Array(GLIMPSES).keys()].map((step) => step / (GLIMPSES - 1));
    const places = new Set(spread.map((share) => seen[Math.round(share * (seen.length - 1))]));
    const crops = (seen.length ? [...places] : []).map((place) =>
      html("img", {
        src: imageUrl(clip.itemAt(place), clip.boxOf(track, place)),
        alt: "",
        title: `Frame ${clip.frameAt(place)}`,
        onclick: () => player.seek(place),
      }),
    );
    return html("div", { class: "glimpses" }, crops);
  }

  function entryOf(track) {
    const selected = track === (editor.partner ?? editor.track);
    const verdict = verdictName(track.right);
    const summary = html(
      "div",
      { onclick: act(() => editor.visit(track)) },
      html("b", {}, VERDICT_SIGNS[verdict]),
      html("span", {}, `${track.class} ${track.track}`),
      lane(card, track),
      html("small", {}, track.score?.toFixed(2) ?? "drawn"),
    );
    const unseen = track.boxes - track.observed;
    const details =
      selected &&
      html(
        "aside",
        {},
        card.has_pictures && glimpses(track),
        html(
          "p",
          {},
          `Frames ${track.first} to ${track.last}`,
          unseen ? `, unseen on ${unseen}.` : ".",
          !track.keep && track.right === null && " The model dropped it.",
        ),
        html(
          "p",
          {},
          editor.joining
            ? [
                button("Join", "J", join),
                button(
                  "Cancel",
                  "Esc",
                  act(() => editor.escape()),
                ),
              ]
            : [
                button("Confirm", "Y", decide(true)),
                button("Reject", "N", decide(false)),
                button("Split here", "S", split),
                button("Join", "J", join),
              ],
        ),
      );
    const look = `${verdict} ${selected ? "selected" : ""}`;
    const colour = classColour(card.classes, track.class);
    return html("li", { class: look, colour }, summary, details);
  }

  function drawPanel() {
    const named = editor.track?.class ?? editor.current;
    caption.textContent = editor.track ? "Name the selected track" : "Class to draw";
    palette.replaceChildren(
      ...card.classes.map((one) => classButton(card.classes, one, name, one === named)),
    );
    const faint = clip.tracks.filter((track) => !track.keep && !track.edited);
    const label = `${counted(faint.length, "dropped track")}, ${faint.filter(editor.asks).length} here`;
    tools.replaceChildren(
      ...(editor.joining
        ? [html("mark", {}, `Which is the same object as track ${editor.chosen}?`)]
        : faint.length
          ? [button(label, "M", toggleFaint, editor.showsFaint && "on")]
          : []),
    );
    const entries = editor.listed().map(entryOf);
    const advice = "No track passes through this frame. Drag on the image to start one.";
    list.replaceChildren(...(entries.length ? entries : [html("p", { class: "faint" }, advice)]));
    list.querySelector(".selected")?.scrollIntoView({ block: "nearest" });
    bar.drawTracks();
  }

  function redraw() {
    // Playing changes the frame many times a second, and none of these.
    const state = [clip.tracks, card.edits.length, editor.chosen, editor.partner, editor.current];
    state.push(editor.showsFaint);
    if (state.some((part, at) => part !== drawn?.[at])) drawPanel();
    drawn = state;
    stage.showImage(player.image);
    banner.textContent = clip.isBlind(player.place)
      ? "This frame waits for a blind audit, so its boxes are hidden."
      : !card.has_pictures
        ? "The project has no images of this clip. Add its video or frames to see them."
        : player.image
          ? ""
          : "This frame's image can't be loaded.";
    bar.drawPlace();
  }

  const seek = (keys, shown, hint, to) => ({
    ...{ keys, shown, hint, repeats: true },
    // Not awaited, so that a key held down skips the frames that are slow to load.
    run: (key) => editor.act(() => void player.seek(to(keys.indexOf(key))), { atOnce: true }),
  });
  const by = (frames) => (side) => player.wanted + (side ? frames : -frames);
  const nudge = (modifier, grip, hint) => ({
    keys: Object.keys(ARROWS).map((key) => `${modifier}+${key}`),
    shown: `${modifier} ←→`,
    hint,
    run: act((key) => {
      const { selected } = editor;
      const shift = ARROWS[key.split("+")[1]].map((way) => 2 * way);
      return selected && editor.place(stage.reshaped(selected.box, grip, shift));
    }),
  });
  const panel = html(
    "div",
    { class: "panel" },
    html("h1", { title: card.title }, card.title),
    caption,
    palette,
    tools,
    list,
    html(
      "div",
      { class: "finish" },
      button("Save these tracks", "Enter", save, "primary"),
      button("Skip", "K", skip),
    ),
  );
  const screen = html("div", { class: "screen" }, stage.element, banner, bar.element);
  return {
    element: html("section", { class: "picture clip" }, screen, panel),
    undo: () => editor.undo() ?? true,
    keys: [
      { keys: ["y"], hint: "confirm", run: decide(true) },
      { keys: ["n", "Delete", "Backspace"], hint: "reject", run: decide(false) },
      { keys: ["a"], hint: "confirm the rest", run: act(() => editor.decideRest(true)) },
      { keys: ["r"], hint: "reject the rest", run: act(() => editor.decideRest(false)) },
      {
        keys: ["ArrowUp", "ArrowDown"],
        shown: "↑ ↓",
        hint: "select",
        run: act((key) => editor.step(ARROWS[key][1])),
      },
      ...classKeys(card.classes, name, "name"),
      { keys: [" "], run: play },
      seek(["ArrowLeft", "ArrowRight"], "← →", "a frame", by(1)),
      seek([",", "."], ", .", "a second", by(Math.max(Math.round(card.pace), 1))),
      seek(["Home", "End"], "Home End", "the track's ends", (side) => ends()[side]),
      { keys: ["s"], hint: "split here", run: split },
      { keys: ["j"], hint: "join", run: join },
      { keys: [], shown: "Drag", hint: "correct or draw" },
      nudge("Shift", "move", "move"),
      nudge("Alt", "se", "resize"),
      { keys: ["o"], hint: "seen or unseen here", run: act(() => editor.toggleSeen()) },
      ...stage.keys(() => editor.selected?.box),
      { keys: [], shown: "Right drag", hint: "pan" },
      { keys: ["Escape"], shown: "Esc", hint: "deselect", run: act(() => editor.escape()) },
      { keys: ["m"], run: toggleFaint },
      { keys: ["Enter"], run: save },
      { keys: ["k"], run: skip },
    ],
  };
}
