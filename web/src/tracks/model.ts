/** A stretch of a clip with its tracks, and what can be worked out from it. */

import type { Schemas } from "../api/client";
import { type Box, centreOf, distance, heightOf, touches, widthOf } from "../editor/geometry";
import type { Verdict } from "../editor/types";

export type TrackItem = Schemas["TrackItem"];
export type Stretch = Schemas["Stretch"];
export type Track = Schemas["StretchTrack"];
export type Spot = Schemas["Spot"];
export type Edit = NonNullable<Schemas["Preview"]["edits"]>[number];

/** The reviewer's unsaved edits, in the steps that undo takes back. */
export interface TrackDraft {
  steps: Edit[][];
}

/** A track that may be the same object as another, with the place at which to look at it. */
export interface Partner {
  track: number;
  place: number;
}

const MOST_PARTNERS = 8;

// A place counts the frames that the project has, from 0. A frame's number is the video's own.

/** What a stretch knows of the frame at a place, if it reaches that far. */
export function frameAt(stretch: Stretch | null, place: number) {
  const at = place - (stretch?.start ?? 0);
  const [number, item] = [stretch?.frame[at], stretch?.item[at]];
  return number === undefined || !item
    ? undefined
    : { number, item, blind: Boolean(stretch?.blind[at]) };
}

/** A track's box at a place, with whether the frame shows it and whether a person set it. */
export function boxAt(track: Track, place: number) {
  const row = place < track.start || place > track.end ? -1 : track.places.indexOf(place);
  const box = track.corners[row];
  return box && { box, seen: Boolean(track.seen[row]), key: Boolean(track.keys[row]) };
}

export const verdictOf = ({ right }: Track): Verdict =>
  right === null ? "open" : right ? "confirmed" : "rejected";

export const nearestPlace = ({ places }: Track, place: number) =>
  places.reduce((a, b) => (Math.abs(b - place) < Math.abs(a - place) ? b : a));

/** How an edit names a track: by one of its boxes, since ids change from run to run. */
export function spotOf(stretch: Stretch, track: Track): Spot {
  const row = Math.max(track.seen.indexOf(true), 0);
  return {
    frame: frameAt(stretch, track.places[row] as number)?.number as number,
    box: track.corners[row] as Box,
    track: track.track,
    version: track.version,
  };
}

/** The tracks that could be the same object as `own`, likeliest first. */
export function partnersOf(own: Track, tracks: readonly Track[], pace: number): Partner[] {
  const rated = tracks
    .filter((other) => other !== own && other.right !== false)
    .map((other) => {
      const place = nearestPlace(other, other.start > own.start ? own.end : own.start);
      const ours = boxAt(own, nearestPlace(own, place))?.box as Box;
      const theirs = boxAt(other, place)?.box as Box;
      const apart = distance(centreOf(ours), centreOf(theirs));
      // Time that they share counts against them as a gap does.
      const gap = Math.max(own.start, other.start) - Math.min(own.end, other.end);
      const unlike = (other.name === own.name ? 0 : 1) + (other.keep ? 0 : 3);
      // Two that are seen in different places at once are two objects.
      const isBeside =
        gap <= 0 && boxAt(own, place)?.seen && boxAt(other, place)?.seen && !touches(ours, theirs);
      const size = Math.hypot(widthOf(ours), heightOf(ours));
      const cost =
        apart / size + ((gap < 0 ? 2 : 0.5) * Math.abs(gap)) / pace + unlike + (isBeside ? 10 : 0);
      return { track: other.track, place, cost };
    });
  return rated.sort((a, b) => a.cost - b.cost).slice(0, MOST_PARTNERS);
}

/** The first and last place of each unbroken run. */
export function runsOf(places: readonly number[]): [number, number][] {
  const runs: [number, number][] = [];
  for (const place of places) {
    const last = runs.at(-1);
    if (last?.[1] === place - 1) last[1] = place;
    else runs.push([place, place]);
  }
  return runs;
}

/** The steps with each clashing edit made over the other person's answer, or else left out. */
export function settled(
  steps: Edit[][],
  clashes: Stretch["clashes"],
  keep: "mine" | "theirs",
): Edit[][] {
  const clashing = new Map(clashes.map((clash) => [clash.edit, clash]));
  let at = 0;
  return steps
    .map((step) =>
      step.flatMap((edit) => {
        const clash = clashing.get(at++);
        if (!clash) return [edit];
        return keep === "mine" && clash.redone ? [clash.redone] : [];
      }),
    )
    .filter((step) => step.length);
}
