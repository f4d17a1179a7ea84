/** A whole number with separators: 12,345. */
export const count = (value: number) => value.toLocaleString("en-US");

/** A count with its noun: 1 image, 2 images. */
export const counted = (value: number, one: string, many = `${one}s`) =>
  `${count(value)} ${value === 1 ? one : many}`;

/** A share from 0 to 1 as a percentage, or a dash if it isn't known. */
export const percent = (share: number | null | undefined, digits = 0) =>
  share == null ? "–" : `${(share * 100).toFixed(digits)}%`;
