import { useElementSize, useReducedMotion } from "@mantine/hooks";
import { useEffect, useEffectEvent, useMemo, useRef, useState } from "react";
import { useShortcuts } from "../keys/shortcuts";
import type { Box, Point, Size } from "./geometry";
import { clamp } from "./geometry";
import type { View } from "./view";
import { fitted, panned, revealing, zoomed, zoomedTo } from "./view";

export const ARROWS: Record<string, Point> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

/** The four arrows with some keys held, such as `Shift`. */
export const arrowsWith = (held: string) => Object.keys(ARROWS).map((key) => `${held}+${key}`);

/** The step that an arrow key stands for. */
export function arrowStep({ key }: KeyboardEvent, length: number): Point {
  const [across, down] = ARROWS[key] ?? [0, 0];
  return [across * length, down * length];
}

const GLIDE_MS = 160;
// Wheel events closer together than this are one gesture.
const GESTURE_MS = 200;

/** The view of an image on an element, and the wheel, trackpad and keys that change it. */
export function useView(image: Size, selected: Box | undefined) {
  const element = useRef<HTMLDivElement>(null);
  const { ref: measure, width, height } = useElementSize<HTMLDivElement>();
  const canvas = useMemo(() => ({ width, height }), [width, height]);
  const fit = useMemo(() => fitted(image, canvas), [image, canvas]);
  // Null follows the canvas's size.
  const [own, setOwn] = useState<View | null>(null);
  const view = own ?? fit;
  const glide = useRef(0);
  const isStill = useReducedMotion();

  const change = (to: (view: View) => View | null) => {
    cancelAnimationFrame(glide.current);
    setOwn((own) => to(own ?? fit));
  };
  const zoom = (factor: number, around: Point = [width / 2, height / 2]) =>
    change((view) => zoomed(view, factor, around, image, canvas));
  const pan = (by: Point) => change((view) => panned(view, by, image, canvas));
  const fitAll = () => change(() => null);
  const zoomToSelected = () => selected && change(() => zoomedTo(selected, image, canvas));

  /** Brings a box into view. The view glides there, so that the eye can follow. */
  const reveal = (box: Box) => {
    cancelAnimationFrame(glide.current);
    const to = revealing(view, box, image, canvas);
    if (to === view || !width) return;
    const start = performance.now();
    const step = () => {
      const left = isStill ? 0 : Math.max(1 - (performance.now() - start) / GLIDE_MS, 0) ** 2;
      setOwn({ ...to, x: to.x + left * (view.x - to.x), y: to.y + left * (view.y - to.y) });
      if (left) glide.current = requestAnimationFrame(step);
    };
    step();
  };

  const gesture = useRef({ at: -Infinity, zooms: true });
  const onWheel = useEffectEvent((event: WheelEvent) => {
    event.preventDefault();
    const isNew = event.timeStamp - gesture.current.at > GESTURE_MS;
    const zooms = isNew ? isMouseWheel(event) : gesture.current.zooms;
    gesture.current = { at: event.timeStamp, zooms };
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 33;
    const [across, down] = [unit * event.deltaX, unit * event.deltaY];
    // A pinch arrives as a wheel with Ctrl held, in much smaller steps.
    const rate = event.ctrlKey && Math.abs(down) < 50 ? 100 : 400;
    if (event.shiftKey) pan([-(across || down), 0]);
    else if (!zooms && !event.ctrlKey) pan([-across, -down]);
    else zoom(Math.exp(-clamp(down, -150, 150) / rate), pointOf(event, element.current));
  });
  useEffect(() => {
    const own = element.current;
    // React's own wheel listeners are passive, and can't stop the page from zooming.
    own?.addEventListener("wheel", onWheel, { passive: false });
    return () => own?.removeEventListener("wheel", onWheel);
  }, []);

  useShortcuts("View", [
    {
      keys: ["+", "=", "-"],
      label: "Zoom, as the wheel or a pinch does",
      shown: "+ −",
      repeats: true,
      run: (key) => zoom(key === "-" ? 0.8 : 1.25),
    },
    {
      keys: arrowsWith("Ctrl"),
      label: "Pan, as a right-drag or two fingers do",
      shown: "Ctrl+Arrows",
      repeats: true,
      run: (_, event) => pan(arrowStep(event, -80)),
    },
    { keys: "z", label: "Zoom to the selected box", run: zoomToSelected },
    { keys: "f", label: "Fit the image", run: fitAll },
  ]);
  return { element, measure, canvas, view, zoom, pan, fit: fitAll, zoomToSelected, reveal };
}

/** Where an event is on an element. */
export function pointOf(event: { clientX: number; clientY: number }, on: Element | null): Point {
  const { left = 0, top = 0 } = on?.getBoundingClientRect() ?? {};
  return [event.clientX - left, event.clientY - top];
}

/** A mouse's wheel turns by notches. Two fingers on a trackpad start with a few pixels. */
function isMouseWheel(event: WheelEvent & { wheelDeltaY?: number }): boolean {
  if (event.deltaMode !== WheelEvent.DOM_DELTA_PIXEL) return true;
  const isNotch = Boolean(event.wheelDeltaY) && (event.wheelDeltaY ?? 0) % 120 === 0;
  return event.deltaX === 0 && (isNotch || Math.abs(event.deltaY) >= 50);
}
