export type Finding = keyof typeof FINDINGS;
type Description = { title: string; help: string; colour: string; ofBoxes?: boolean };

/** Each kind of finding, the most serious first. */
export const FINDINGS = {
  leak: {
    title: "Leaks between splits",
    help: "Copies that are in different splits, so a model is scored on what it was trained on.",
    colour: "red",
  },
  duplicate: {
    title: "Near-duplicates",
    help: "Copies of one thing, with the best first. Exports keep them in one split when they draw the splits.",
    colour: "yellow",
  },
  repeated_box: {
    title: "Repeated boxes",
    help: "A second box of the same class on the same object.",
    colour: "yellow",
    ofBoxes: true,
  },
  suspect: {
    title: "Suspect labels",
    help: "Labels that a model finds likelier wrong than right.",
    colour: "yellow",
  },
  gap: {
    title: "Gaps in coverage",
    help: "Nobody has fully labelled these. A gap is never exported as background.",
    colour: "gray",
  },
  tiny_box: {
    title: "Tiny boxes",
    help: "Smaller than 8 × 8 pixels, or thinner than 2. Some are stray clicks.",
    colour: "gray",
    ofBoxes: true,
  },
  huge_box: {
    title: "Huge boxes",
    help: "They cover 90% of their image or more, which is unusual for their class.",
    colour: "gray",
    ofBoxes: true,
  },
  odd_shape: {
    title: "Odd shapes",
    help: "One side is at least 8 times the other, which is unusual for their class.",
    colour: "gray",
    ofBoxes: true,
  },
  size_outlier: {
    title: "Unusual sizes",
    help: "Far larger or smaller than the other boxes of their class.",
    colour: "gray",
    ofBoxes: true,
  },
} satisfies Record<string, Description>;

/** The kinds of finding that a project of images, or of rows, can have. */
export const findingsOf = (unit: string) =>
  (Object.keys(FINDINGS) as Finding[]).filter(
    (name) => unit === "image" || !("ofBoxes" in FINDINGS[name]),
  );

/** A name as the filter language reads it. */
export const quoted = (name: string) => `"${name.replaceAll('"', '""')}"`;

/** A box from the server, which always has four corners. */
export const cornersOf = (box: number[]) => box as [number, number, number, number];

/** The last part of a path. */
export const fileName = (path: string) => path.split(/[/\\]/).at(-1) ?? path;

/** A time from the server, in the reader's own zone. */
export const localTime = (time: string) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
