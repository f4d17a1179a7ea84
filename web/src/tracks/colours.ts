import { useClassColour } from "../ui/classes";
import { colourOf } from "../ui/colours";
import type { Track } from "./model";

/** A track's colour: its class's, or with only one class its own, which shows a swap of ids. */
export function useTrackColour(classes: readonly string[]): (track: Track) => string {
  const ofClass = useClassColour();
  return ({ name, track }) => (classes.length > 1 ? ofClass(name) : colourOf(track));
}
