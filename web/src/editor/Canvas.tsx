import { ActionIcon, Loader, Text, Tooltip } from "@mantine/core";
import { useMergedRef, useWindowEvent } from "@mantine/hooks";
import {
  Blend,
  Eye,
  EyeOff,
  Focus,
  type LucideIcon,
  Maximize,
  ZoomIn,
  ZoomOut,
} from "lucide-react";
import type { PointerEvent, ReactNode, Ref } from "react";
import { memo, useEffect, useEffectEvent, useImperativeHandle, useRef, useState } from "react";
import { Layer, Image as Picture, Shape, Stage } from "react-konva";
import { useShortcuts } from "../keys/shortcuts";
import css from "./editor.module.css";
import { type Box, distance, heightOf, type Point, type Size, widthOf } from "./geometry";
import type { BoxEditing, CanvasTool, Grab, Pointer } from "./gestures";
import { figureAt, grabBoxes, keypointAt } from "./gestures";
import { cropUrl, TILE_SIDE, tilesOf, useImage } from "./images";
import {
  type Figure,
  paintFigures,
  paintHighlight,
  paintKeypointName,
  paintSelected,
} from "./paint";
import { pointOf, useView } from "./useView";
import { toCanvas, toImage, type View, windowOf } from "./view";

/** What an editor may ask of its canvas. */
export interface CanvasHandle {
  /** The part of the image's plane that is in view. */
  window: Box;
  /** Screen pixels to a pixel of the image. */
  scale: number;
}

interface Props extends BoxEditing {
  ref?: Ref<CanvasHandle>;
  /** The item whose image this is, from which sharper tiles are fetched. */
  item?: string;
  image: HTMLImageElement | null | undefined;
  /** Without one, the pointer works on boxes. */
  tool?: CanvasTool;
  /** Where a click waits for the server. */
  waiting?: Point | null;
  /** Called as a drag or click begins. */
  onPress?: () => void;
  /** The editor's own buttons, at the start of the toolbar. */
  tools?: ReactNode;
  /** A line of help, under the image. */
  hints?: ReactNode;
  /** Notices, laid over the image. */
  children?: ReactNode;
}

/** A press of the pointer: where it is on the canvas, what it does, and the figure that it holds. */
type Press = { on: Point; grab: Grab; pans: boolean; dragged: boolean; figure?: Figure };

// In screen pixels.
const LEAST_DRAG = 4;
const REST_MS = 300;

/** An image with its objects: zooming and panning, and the pointer for whichever tool is in use. */
export function Canvas({ ref, ...props }: Props) {
  const { size, figures, selected, pen } = props;
  const viewer = useView(size, selected?.box);
  const { view, canvas, element } = viewer;
  const [pointer, setPointer] = useState<Point | null>(null);
  const [press, setPress] = useState<Press | null>(null);
  const [hidden, setHidden] = useState(false);
  const [showsMasks, setShowsMasks] = useState(true);
  const hasMasks = figures.some(({ mask }) => mask);
  const held = useHeldKeys();
  const window = windowOf(view, canvas);
  useImperativeHandle(ref, () => ({ window, scale: view.scale }));

  // The view holds still under the pointer: what was clicked or dragged is in sight already.
  const byPointer = useRef(false);
  const noteInput = ({ type, target }: Event) => {
    byPointer.current =
      type === "pointerdown" && Boolean(element.current?.contains(target as Node));
  };
  useWindowEvent("pointerdown", noteInput, { capture: true });
  useWindowEvent("keydown", noteInput, { capture: true });
  const reveal = useEffectEvent(
    () => selected && !press && !byPointer.current && viewer.reveal(selected.box),
  );
  // biome-ignore lint/correctness/useExhaustiveDependencies: it follows the selection alone.
  useEffect(() => void reveal(), [selected?.id, selected?.box]);
  useShortcuts("View", [
    { keys: "h", label: "Hide the other boxes", run: () => setHidden(!hidden) },
    {
      keys: "Shift+h",
      label: hasMasks ? "Hide the masks" : undefined,
      run: () => setShowsMasks(!showsMasks),
    },
  ]);
  const rested = useEffectEvent(() => canvas.width && props.tool?.onView?.(window));
  const isWatched = Boolean(props.tool?.onView && props.image);
  // biome-ignore lint/correctness/useExhaustiveDependencies: each new view starts the wait again.
  useEffect(() => {
    const timer = isWatched ? setTimeout(rested, REST_MS) : undefined;
    return () => clearTimeout(timer);
  }, [isWatched, view]);
  // Escape must end a drag before the editor takes it to deselect.
  useWindowEvent(
    "keydown",
    (event) => {
      if (event.key !== "Escape" || !press) return;
      event.preventDefault();
      setPress(null);
    },
    { capture: true },
  );

  const pointerAt = (on: Point, keys: Keys): Pointer => ({
    at: toImage(view, on),
    scale: view.scale,
    shift: keys.shiftKey,
    alt: keys.altKey || keys.button === 2,
    ctrl: keys.ctrlKey || keys.metaKey,
  });
  const toolFor = ({ ctrl }: Pick<Pointer, "ctrl">) => (ctrl || !pen ? undefined : props.tool);
  const grabAt = (at: Pointer) =>
    toolFor(at)?.grab(at) ?? grabBoxes(at, { ...props, figures: hidden ? NONE : figures });

  const onPointerDown = (event: PointerEvent) => {
    if (press) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    props.onPress?.();
    const on = pointOf(event, element.current);
    const at = pointerAt(on, event);
    const grab = held.space || event.button === 1 ? { cursor: "grab" } : grabAt(at);
    const pans = event.button !== 0 || !grab.drag;
    const dragged = Boolean(grab.isInstant) && !pans;
    setPointer(on);
    setPress({ on, grab, pans, dragged, figure: dragged ? grab.drag?.(at) : undefined });
  };
  const onPointerMove = (event: PointerEvent) => {
    const on = pointOf(event, element.current);
    setPointer(on);
    if (!press || !(press.dragged || distance(on, press.on) >= LEAST_DRAG)) return;
    if (press.pans) viewer.pan([on[0] - press.on[0], on[1] - press.on[1]]);
    const figure = press.pans ? undefined : press.grab.drag?.(pointerAt(on, event));
    setPress({ ...press, on, dragged: true, figure });
  };
  const onPointerUp = (event: PointerEvent) => {
    setPress(null);
    if (!press) return;
    const on = pointOf(event, element.current);
    if (!press.dragged && distance(on, press.on) < LEAST_DRAG) press.grab.click?.();
    else if (!press.pans) press.grab.drop?.(pointerAt(on, event));
  };

  const at = pointer && !held.space ? pointerAt(pointer, held) : null;
  const tool = toolFor({ ctrl: held.ctrlKey });
  const dragged = press?.figure;
  const cursor =
    press?.pans && press.dragged
      ? "grabbing"
      : (press?.grab ?? (at ? grabAt(at) : { cursor: "grab" })).cursor;
  const isFree = cursor === "crosshair" && !tool;
  const inHand = dragged && dragged.id === selected?.id ? dragged : selected;
  const hovered = at && !press && isFree && !hidden ? figureAt(figures, at) : undefined;
  const highlight = [dragged ?? hovered].find((one) => one?.id !== selected?.id);
  const look = { handles: !tool, grip: !props.movable, turns: props.turns, showsMasks };
  const [left, top, right, bottom] = toCanvas(view, [0, 0, size.width, size.height]);
  const waiting = props.waiting && toCanvas(view, [...props.waiting, 0, 0]);

  return (
    <div className={css.screen}>
      <div className={css.toolbar} role="toolbar" aria-label="Canvas">
        {props.tools}
        <span className={css.gap} />
        {hasMasks && (
          <Tool
            icon={Blend}
            label="Show the masks (Shift+H)"
            on={showsMasks}
            run={() => setShowsMasks(!showsMasks)}
          />
        )}
        <Tool
          icon={hidden ? EyeOff : Eye}
          label="Hide the other boxes (H)"
          on={hidden}
          run={() => setHidden(!hidden)}
        />
        <Tool icon={ZoomOut} label="Zoom out (−)" run={() => viewer.zoom(0.8)} />
        <Text size="xs" c="dimmed" w={40} ta="center">
          {canvas.width ? `${Math.round(100 * view.scale)}%` : ""}
        </Text>
        <Tool icon={ZoomIn} label="Zoom in (+)" run={() => viewer.zoom(1.25)} />
        <Tool
          icon={Focus}
          label="Zoom to the box (Z)"
          disabled={!selected}
          run={viewer.zoomToSelected}
        />
        <Tool icon={Maximize} label="Fit (F)" run={viewer.fit} />
      </div>
      <div className={css.stage}>
        <div
          ref={useMergedRef(element, viewer.measure)}
          className={css.surface}
          style={{ cursor }}
          role="application"
          aria-label="Image"
          onPointerDown={onPointerDown}
          onPointerMove={onPointerMove}
          onPointerUp={onPointerUp}
          onPointerCancel={() => setPress(null)}
          onPointerLeave={() => setPointer(null)}
          onContextMenu={(event) => event.preventDefault()}
        >
          {canvas.width > 0 && canvas.height > 0 && (
            <>
              <div
                className={css.sheet}
                data-testid="sheet"
                data-loaded={Boolean(props.image)}
                style={{ left, top, width: right - left, height: bottom - top }}
              />
              <Stage {...canvas} listening={false} className={css.layers}>
                <Backdrop
                  image={props.image}
                  item={props.item}
                  size={size}
                  view={view}
                  canvas={canvas}
                />
                <Figures
                  figures={hidden ? NONE : figures}
                  selected={selected}
                  showsMasks={showsMasks}
                  view={view}
                  canvas={canvas}
                />
                <Layer listening={false}>
                  <Shape
                    sceneFunc={(context) => {
                      if (highlight) paintHighlight(context, highlight, view, canvas);
                      if (inHand) paintSelected(context, inHand, view, canvas, look);
                      if (inHand && at && !tool)
                        paintKeypointName(context, inHand, keypointAt(inHand, at), view);
                      const line = press?.dragged && !press.pans ? press.grab.line : undefined;
                      tool?.paint?.(context, view, at, dragged ?? selected, line);
                    }}
                  />
                </Layer>
              </Stage>
            </>
          )}
          {pointer && isFree && (
            <>
              <i className={css.across} style={{ translate: `0 ${pointer[1]}px` }} />
              <i className={css.down} style={{ translate: `${pointer[0]}px 0` }} />
            </>
          )}
          {waiting && (
            <Loader size={24} pos="absolute" left={waiting[0] - 12} top={waiting[1] - 12} />
          )}
        </div>
        {dragged && !tool && <output className={css.measures}>{measures(dragged)}</output>}
        {props.children}
      </div>
      {props.hints}
    </div>
  );
}

const NONE: readonly Figure[] = [];

function measures({ box, turned }: Figure): string {
  const [width, height] = turned?.slice(2) ?? [widthOf(box), heightOf(box)];
  const sides = `${Math.round(width ?? 0)} × ${Math.round(height ?? 0)} px`;
  return turned ? `${sides}, ${turned[4].toFixed(1)}°` : sides;
}

type ToolProps = {
  icon: LucideIcon;
  label: string;
  on?: boolean;
  disabled?: boolean;
  run: () => void;
};

/** A button of the toolbar. With `on`, it is a switch. */
export function Tool({ icon: Icon, label, on, disabled, run }: ToolProps) {
  return (
    <Tooltip label={label}>
      <ActionIcon
        className={css.tool}
        variant={on ? "light" : "subtle"}
        color={on ? undefined : "gray"}
        aria-label={label}
        aria-pressed={on}
        disabled={disabled}
        onClick={run}
      >
        <Icon size={17} />
      </ActionIcon>
    </Tooltip>
  );
}

type Placed = { view: View; canvas: Size };

type FiguresProps = Placed & Pick<Props, "figures" | "selected"> & { showsMasks: boolean };

const Figures = memo(({ figures, selected, view, canvas, showsMasks }: FiguresProps) => (
  <Layer listening={false}>
    <Shape
      sceneFunc={(context) => paintFigures(context, figures, view, canvas, selected, showsMasks)}
    />
  </Layer>
));

const Backdrop = memo(
  ({ image, item, size, view, canvas }: Placed & Pick<Props, "image" | "item" | "size">) => {
    const density = view.scale * devicePixelRatio;
    const isReduced = image && image.naturalWidth < size.width;
    const isBlurred = item && isReduced && density * size.width > image.naturalWidth;
    const tiles = isBlurred ? tilesOf(size, windowOf(view, canvas), density) : [];
    // From this close, square pixels show where an edge is better than a blur does.
    const smooth = view.scale < 6;
    return (
      <Layer
        listening={false}
        x={view.x}
        y={view.y}
        scaleX={view.scale}
        scaleY={view.scale}
        imageSmoothingEnabled={smooth}
      >
        {image && (
          <Shape
            sceneFunc={(context) => {
              context.imageSmoothingQuality = "medium";
              context.drawImage(image, 0, 0, size.width, size.height);
            }}
          />
        )}
        {item && tiles.map((tile) => <Tile key={tile.join()} item={item} box={tile} />)}
      </Layer>
    );
  },
);

function Tile({ item, box }: { item: string; box: Box }) {
  const [image] = useImage(cropUrl(item, box, TILE_SIDE));
  return (
    image && (
      <Picture image={image} x={box[0]} y={box[1]} width={widthOf(box)} height={heightOf(box)} />
    )
  );
}

type Keys = Pick<MouseEvent, "shiftKey" | "altKey" | "ctrlKey" | "metaKey"> & { button?: number };
const NO_KEYS = { space: false, shiftKey: false, altKey: false, ctrlKey: false, metaKey: false };

/** The keys that change what the pointer does. Space turns a drag into a pan. */
export function useHeldKeys() {
  const [held, setHeld] = useState(NO_KEYS);
  const follow = ({ key, type, shiftKey, altKey, ctrlKey, metaKey }: KeyboardEvent) =>
    setHeld((was) => {
      const space = key === " " ? type === "keydown" : was.space;
      const now = { space, shiftKey, altKey, ctrlKey: ctrlKey || metaKey, metaKey };
      return JSON.stringify(now) === JSON.stringify(was) ? was : now;
    });
  useWindowEvent("keydown", follow);
  useWindowEvent("keyup", follow);
  useWindowEvent("blur", () => setHeld(NO_KEYS));
  return held;
}
