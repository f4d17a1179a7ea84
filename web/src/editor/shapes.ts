/** An object's shape as the server gives and takes it, and its form on the canvas. */

import type { Schemas } from "../api/client";
import { cornersOf, type Form, frameAround, type Keypoint } from "./forms";
import type { Box, Point, Size } from "./geometry";
import { Mask } from "./masks";
import type { Skeleton } from "./paint";

/** All that an object has besides its class, box and text. */
export type Extras = Required<Schemas["Extras"]>;
export type Value = NonNullable<Extras["attributes"]>[string];

export const extrasOf = (given: Partial<Extras>): Extras => ({
  mask: given.mask ?? null,
  mask_by: given.mask_by ?? null,
  obb: given.obb ?? null,
  keypoints: given.keypoints ?? null,
  attributes: given.attributes ?? null,
});

const same = (a: unknown, b: unknown) =>
  a === b || JSON.stringify(a ?? null) === JSON.stringify(b ?? null);

export const sameExtras = (a: Partial<Extras>, b: Partial<Extras>) =>
  (["mask", "obb", "keypoints", "attributes"] as const).every((key) => same(a[key], b[key]));

const frameIn = (obb: readonly number[] | null | undefined) =>
  obb && frameAround([0, 2, 4, 6].map((at) => obb.slice(at, at + 2) as Point));

export function formOf(object: Partial<Extras> & { box: Box }, image: Size): Form {
  const { box, mask, obb, keypoints } = object;
  return {
    box,
    mask: mask ? Mask.of(mask, image) : null,
    turned: frameIn(obb),
    keypoints: keypoints && (Object.values(keypoints) as Keypoint[]),
  };
}

/** The extras after an edit gave them this form. What it didn't change stays as it was, exactly. */
export function reformed(was: Extras, form: Form): Extras {
  const { turned, keypoints } = form;
  const now = extrasOf(was);
  if (form.mask !== undefined) now.mask = form.mask?.text ?? null;
  if (now.mask !== was.mask) now.mask_by = now.mask ? null : "box";
  if (turned !== undefined && !same(turned, frameIn(was.obb))) {
    const corners = turned && cornersOf(turned).flat();
    now.obb = corners?.map((value) => Math.round(1000 * value) / 1000) ?? null;
  }
  if (keypoints && was.keypoints) {
    const names = Object.keys(was.keypoints);
    now.keypoints = Object.fromEntries(keypoints.map((point, at) => [names[at], point]));
  }
  return now;
}

/** The names of an object's keypoints, and the lines that its class draws between them. */
export function skeletonOf(
  keypoints: Extras["keypoints"] | undefined,
  declared: Pick<Schemas["AppClass"], "keypoints" | "skeleton"> | undefined,
): Skeleton | undefined {
  if (!keypoints) return undefined;
  const known = declared?.keypoints ?? [];
  // A file that names no keypoints numbers them from 1.
  const nameOf = (key: string) => (known.includes(key) ? key : (known[Number(key) - 1] ?? key));
  const names = Object.keys(keypoints).map(nameOf);
  const bones = declared?.skeleton.map((pair) => pair.map((key) => names.indexOf(nameOf(key))));
  return { names, bones: bones ?? [] };
}
