// Bright enough to show on a photo and on a dark page, and deep enough for a white one.
const FIRST = [
  "#3b82f6",
  "#f97316",
  "#22b855",
  "#ec4899",
  "#a56bf7",
  "#dfb007",
  "#0bb8d4",
  "#ef4444",
  "#8cc416",
  "#b9784a",
  "#14a38b",
  "#d946ef",
];
const UNKNOWN = "#8b93a1";
const GOLDEN_ANGLE = 137.508;

/** The colour of the class with this id, as `#rrggbb`. An id outlives a rename. */
export function colourOf(id: number | undefined): string {
  if (id === undefined) return UNKNOWN;
  return FIRST[id - 1] ?? hex((id * GOLDEN_ANGLE) % 360, 0.7, [0.44, 0.56, 0.66][id % 3] as number);
}

/** Black or white, whichever reads better on a `#rrggbb` colour. */
export function textOn(colour: string): string {
  const [red = 0, green = 0, blue = 0] = [1, 3, 5].map(
    (at) => (Number.parseInt(colour.slice(at, at + 2), 16) / 255) ** 2.2,
  );
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.2 ? "#000000" : "#ffffff";
}

function hex(hue: number, saturation: number, lightness: number): string {
  const reach = saturation * Math.min(lightness, 1 - lightness);
  const channels = [0, 8, 4].map((offset) => {
    const turn = (offset + hue / 30) % 12;
    return lightness - reach * Math.max(-1, Math.min(turn - 3, 9 - turn, 1));
  });
  return `#${channels
    .map((value) =>
      Math.round(value * 255)
        .toString(16)
        .padStart(2, "0"),
    )
    .join("")}`;
}
