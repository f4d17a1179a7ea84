import type { ComponentProps } from "react";
import { useApp } from "../api/app";
import type { Box, Size } from "../editor/geometry";
import { type Extras, formOf, skeletonOf } from "../editor/shapes";
import css from "./Outline.module.css";

export type Outlined = Partial<Extras> & { name?: string | null; box: readonly number[] };

type Props = {
  object: Outlined;
  image: Size;
  /** About how many pixels of the screen one of the image takes. */
  scale: number;
};

/** An object's mask, box and keypoints, for an SVG in the image's pixels. It takes their colour. */
export function Outline({ object, image, scale, ...box }: Props & ComponentProps<"rect">) {
  const declared = useApp().classes.find(({ name }) => name === object.name);
  const [x1, y1, x2, y2] = object.box as Box;
  const { mask, turned, keypoints } = formOf({ ...object, box: [x1, y1, x2, y2] }, image);
  const [cx, cy, width, height, degrees] = turned ?? [
    (x1 + x2) / 2,
    (y1 + y2) / 2,
    x2 - x1,
    y2 - y1,
    0,
  ];
  const at = (place = -1) => keypoints?.[place]?.slice(0, 2).join(" ");
  const bones = skeletonOf(object.keypoints, declared)?.bones.filter(([a, b]) => at(a) && at(b));
  return (
    <>
      {mask && (
        <path className={css.mask} d={mask.path(scale)} data-by={object.mask_by ?? "person"} />
      )}
      <rect
        {...box}
        x={cx - width / 2}
        y={cy - height / 2}
        width={Math.max(width, 0)}
        height={Math.max(height, 0)}
        transform={degrees ? `rotate(${degrees} ${cx} ${cy})` : undefined}
        data-masked={Boolean(mask) || undefined}
      />
      {keypoints && (
        <g className={css.keypoints}>
          <path d={bones?.map(([a, b]) => `M${at(a)} ${at(b)}`).join("")} />
          <path d={keypoints.map((_, place) => `M${at(place)}h0`).join("")} data-points />
        </g>
      )}
    </>
  );
}
