/** The addresses of images and their parts, and loading them. */

import { useCallback, useEffect, useState } from "react";
import { mediaUrl } from "../api/client";
import type { Box, Size } from "./geometry";

export const TILE_SIDE = 1024;

/** A whole image. The server scales down a very large one, whose detail comes from `tilesOf`. */
export const imageUrl = (item: string) => mediaUrl("/api/picture", { item });

/** A window of an image, at most `side` pixels wide and high. */
export const cropUrl = (item: string, window: readonly number[], side?: number) =>
  mediaUrl("/api/picture", { item, window, side });

/** The tiles that cover a window with `density` screen pixels to each pixel of the image. */
export function tilesOf(image: Size, window: Box, density: number): Box[] {
  const span = TILE_SIDE * 2 ** Math.max(Math.floor(-Math.log2(density)), 0);
  const starts = (from: number, to: number, most: number) => {
    const first = Math.floor(Math.max(from, 0) / span);
    const length = Math.ceil(Math.min(to, most) / span) - first;
    return Array.from({ length }, (_, at) => (first + at) * span);
  };
  return starts(window[1], window[3], image.height).flatMap((y) =>
    starts(window[0], window[2], image.width).map(
      (x): Box => [x, y, Math.min(x + span, image.width), Math.min(y + span, image.height)],
    ),
  );
}

/** An image once it has loaded, or null if it can't be. */
export function loadImage(url: string): Promise<HTMLImageElement | null> {
  return new Promise((resolve) => {
    const image = new Image();
    image.onload = () => resolve(image);
    image.onerror = () => resolve(null);
    image.src = url;
  });
}

/** The image at an address: undefined while it loads, and null if it failed. Also a retry. */
export function useImage(url: string): [HTMLImageElement | null | undefined, () => void] {
  const [loaded, setLoaded] = useState<{ url: string; image: HTMLImageElement | null }>();
  const image = loaded?.url === url ? loaded.image : undefined;
  const waits = image === undefined;
  useEffect(() => {
    let wanted = waits;
    if (waits) void loadImage(url).then((image) => wanted && setLoaded({ url, image }));
    return () => {
      wanted = false;
    };
  }, [url, waits]);
  return [image, useCallback(() => setLoaded(undefined), [])];
}
