// The bar under the image: play, scrub, and see where the track in hand is seen and corrected.

import { button, classColour, html, svg } from "./dom.js";

/** The first and last place of each unbroken stretch. */
function runsOf(places) {
  const runs = [];
  for (const place of places) {
    if (runs.at(-1)?.[1] === place - 1) runs.at(-1)[1] = place;
    else runs.push([place, place]);
  }
  return runs;
}

/** A track along the whole clip: solid where its frames show it, thin where they don't. */
export function lane(card, track) {
  const bar = ([first, last], look) =>
    svg("rect", { x: first, width: last - first + 1, class: look });
  const upright = (place, look) =>
    svg("line", { x1: place + 0.5, x2: place + 0.5, y2: 10, class: look });
  const where = (flags) => track.places.filter((_, row) => flags[row]);
  return svg(
    "svg",
    {
      class: "lane",
      viewBox: `0 0 ${card.length} 10`,
      preserveAspectRatio: "none",
      colour: track && classColour(card.classes, track.class),
    },
    track && bar([track.start, track.end], "span"),
    track && runsOf(where(track.seen)).map((run) => bar(run, "seen")),
    track && where(track.keys).map((place) => upright(place, "key")),
    upright(card.place, "asked"),
  );
}

export function timeline(card, editor, play) {
  const { clip, player } = editor;
  const [lanes, head, clock] = [html("div"), html("i"), html("span", { class: "faint" })];
  const scrub = (event) => {
    const { left, width } = bar.getBoundingClientRect();
    player.seek(Math.floor(((event.clientX - left) / width) * card.length));
  };
  const bar = html(
    "div",
    {
      class: "scrub",
      role: "slider",
      "aria-label": "Frame",
      "aria-valuemin": 1,
      "aria-valuemax": card.length,
      onpointerdown(event) {
        bar.setPointerCapture(event.pointerId);
        scrub(event);
      },
      onpointermove: (event) => bar.hasPointerCapture(event.pointerId) && scrub(event),
    },
    lanes,
    head,
  );
  const toggle = button("Play", "Space", play);
  return {
    element: html("div", { class: "timeline" }, toggle, bar, clock),
    drawTracks: () =>
      lanes.replaceChildren(
        lane(card, editor.track),
        ...(editor.partner ? [lane(card, editor.partner)] : []),
      ),
    drawPlace() {
      const { place, playing } = player;
      head.style.left = `${(100 * (place + 0.5)) / card.length}%`;
      bar.setAttribute("aria-valuenow", place + 1);
      toggle.firstChild.textContent = playing ? "Pause" : "Play";
      clock.textContent = `Frame ${clip.frameAt(place) ?? "…"} · ${(place / card.pace).toFixed(1)} s`;
    },
  };
}
