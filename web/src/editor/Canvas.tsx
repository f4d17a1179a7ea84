import { ActionIcon, Loader, Text, Tooltip } from "@mantine/core";
import { useMergedRef, useWindowEvent } from "@mantine/hooks";
import { Eye, EyeOff, Focus, type LucideIcon, Maximize, ZoomIn, ZoomOut } from "lucide-react";
import type { PointerEvent, ReactNode, Ref } from "react";
import { memo, useEffect, useEffectEvent, useImperativeHandle, useRef, useState } from "react";
import { Layer, Image as Picture, Shape, Stage } from "react-konva";
import { useShortcuts } from "../keys/shortcuts";
import css from "./editor.module.css";
import type { Box, Handle, Point, Size } from "./geometry";
import {
  centreOf,
  distance,
  edgeAt,
  heightOf,
  holds,
  reshaped,
  spanned,
  under,
  widthOf,
} from "./geometry";
import { cropUrl, TILE_SIDE, tilesOf, useImage } from "./images";
import { type Figure, paintFigures, paintHighlight, paintSelected } from "./paint";
import { pointOf, useView } from "./useView";
import { toCanvas, toImage, type View, windowOf } from "./view";

/** What an editor may ask of its canvas. */
export interface CanvasHandle {
  /** The part of the image's plane that is in view. */
  window: Box;
  /** Screen pixels to a pixel of the image. */
  scale: number;
}

interface Props {
  ref?: Ref<CanvasHandle>;
  size: Size;
  /** The item whose image this is, from which sharper tiles are fetched. */
  item?: string;
  image: HTMLImageElement | null | undefined;
  figures: readonly Figure[];
  selected: Figure | undefined;
  /** Whether a drag inside the selected figure moves it. If not, it draws, and a grip moves it. */
  movable: boolean;
  /** The figure that a drag would draw. Null turns drawing and reshaping off. */
  pen: Pick<Figure, "colour" | "caption"> | null;
  /** A click goes to `onPoint` with the `point` tool or Shift, and otherwise selects. */
  tool?: "box" | "point";
  /** Where a click waits for the server. */
  waiting?: Point | null;
  onSelect: (id: string | null) => void;
  onDraw: (box: Box) => void;
  onReshape: (box: Box) => void;
  onPoint?: (point: Point) => void;
  /** Called as a drag or click begins. */
  onPress?: () => void;
  /** The editor's own buttons, at the start of the toolbar. */
  tools?: ReactNode;
  /** Notices, laid over the image. */
  children?: ReactNode;
}

/** A press of the pointer: where it began on the image, and what dragging it does. */
type Press = { on: Point; from: Point; dragged: boolean } & (
  | { does: "pan" | "draw" }
  | { does: "reshape"; handle: Handle; id: string; box: Box }
);

// In screen pixels.
const LEAST_DRAG = 4;
const REACH = 6;
const CURSORS: Record<Handle, string> = {
  nw: "nwse-resize",
  se: "nwse-resize",
  ne: "nesw-resize",
  sw: "nesw-resize",
  n: "ns-resize",
  s: "ns-resize",
  e: "ew-resize",
  w: "ew-resize",
  move: "move",
};

/** An image with its boxes: zooming and panning, and drags that draw, move and resize. */
export function Canvas({ ref, size, figures, selected, pen, tool = "box", ...props }: Props) {
  const viewer = useView(size, selected?.box);
  const { view, canvas, element } = viewer;
  const [pointer, setPointer] = useState<Point | null>(null);
  const [press, setPress] = useState<Press | null>(null);
  const [hidden, setHidden] = useState(false);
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
  ]);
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

  const handleAt = (on: Point, draws: boolean): Handle | null => {
    if (!selected || !pen || draws) return null;
    const box = toCanvas(view, selected.box);
    const inside = props.movable ? holds(box, on) : distance(centreOf(box), on) <= REACH + 2;
    return edgeAt(box, on, REACH) ?? (inside ? "move" : null);
  };
  const figuresAt = (on: Point) =>
    hidden ? [] : under(figures, toImage(view, on), 2 / view.scale);
  const draggedTo = (from: Press, on: Point): Box => {
    const to = toImage(view, on);
    if (from.does !== "reshape") return spanned(from.from, to, size);
    return reshaped(from.box, from.handle, [to[0] - from.from[0], to[1] - from.from[1]], size);
  };

  const onPointerDown = (event: PointerEvent) => {
    if (press) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    props.onPress?.();
    const on = pointOf(event, element.current);
    const start = { on, from: toImage(view, on), dragged: false };
    const handle = handleAt(on, event.ctrlKey || event.metaKey);
    setPointer(on);
    if (event.button !== 0 || held.space || !pen) setPress({ ...start, does: "pan" });
    else if (!handle || !selected) setPress({ ...start, does: "draw" });
    else setPress({ ...start, does: "reshape", handle, id: selected.id, box: selected.box });
  };
  const onPointerMove = (event: PointerEvent) => {
    const on = pointOf(event, element.current);
    setPointer(on);
    if (!press || !(press.dragged || distance(on, press.on) >= LEAST_DRAG)) return;
    if (press.does === "pan") viewer.pan([on[0] - press.on[0], on[1] - press.on[1]]);
    if (press.does === "pan" || !press.dragged) setPress({ ...press, on, dragged: true });
  };
  const onPointerUp = (event: PointerEvent) => {
    setPress(null);
    if (!press) return;
    const on = pointOf(event, element.current);
    const box = draggedTo(press, on);
    if (press.dragged || distance(on, press.on) >= LEAST_DRAG) {
      const side = Math.min(widthOf(box), heightOf(box));
      if (press.does === "reshape" && press.id === selected?.id) props.onReshape(box);
      if (press.does === "draw" && side >= 1 && side * view.scale >= 3) props.onDraw(box);
    } else if (event.button !== 0 || held.space) return;
    else if (props.onPoint && (tool === "point" || event.shiftKey)) props.onPoint(press.from);
    else props.onSelect(figuresAt(on)[0]?.id ?? null);
  };

  const dragged = press?.dragged && press.does !== "pan" && pointer && draggedTo(press, pointer);
  const handle =
    press?.does === "reshape" ? press.handle : !press && pointer && handleAt(pointer, held.ctrl);
  const pans = press?.does === "pan" || held.space || !pen;
  const inHand =
    selected && dragged && press.does === "reshape" ? { ...selected, box: dragged } : selected;
  const drawn =
    pen && dragged && press.does === "draw" ? { ...pen, ...DRAWN, box: dragged } : undefined;
  const hovered =
    pointer && !press && !handle && tool === "box" ? figuresAt(pointer)[0] : undefined;
  const highlight = drawn ?? (hovered?.id === selected?.id ? undefined : hovered);
  const [left, top, right, bottom] = toCanvas(view, [0, 0, size.width, size.height]);
  const cursor = pans ? (press ? "grabbing" : "grab") : handle ? CURSORS[handle] : "crosshair";
  const waiting = props.waiting && toCanvas(view, [...props.waiting, 0, 0]);

  return (
    <div className={css.screen}>
      <div className={css.toolbar} role="toolbar" aria-label="Canvas">
        {props.tools}
        <Text size="xs" c="dimmed" flex={1} miw={0} mr={6} ta="end" truncate>
          {dragged ? `${Math.round(widthOf(dragged))} × ${Math.round(heightOf(dragged))} px` : ""}
        </Text>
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
                  view={view}
                  canvas={canvas}
                />
                <Layer listening={false}>
                  <Shape
                    sceneFunc={(context) => {
                      if (highlight) paintHighlight(context, highlight, view, canvas);
                      if (inHand) paintSelected(context, inHand, view, canvas, !props.movable);
                    }}
                  />
                </Layer>
              </Stage>
            </>
          )}
          {pointer && cursor === "crosshair" && tool === "box" && (
            <>
              <i className={css.across} style={{ translate: `0 ${pointer[1]}px` }} />
              <i className={css.down} style={{ translate: `${pointer[0]}px 0` }} />
            </>
          )}
          {waiting && (
            <Loader size={24} pos="absolute" left={waiting[0] - 12} top={waiting[1] - 12} />
          )}
        </div>
        {props.children}
      </div>
    </div>
  );
}

const NONE: readonly Figure[] = [];
const DRAWN = { id: "", verdict: "confirmed" } as const;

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

const Figures = memo(
  ({ figures, selected, view, canvas }: Placed & Pick<Props, "figures" | "selected">) => (
    <Layer listening={false}>
      <Shape sceneFunc={(context) => paintFigures(context, figures, view, canvas, selected)} />
    </Layer>
  ),
);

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

/** Space turns a drag into a pan, and Ctrl into a new box. */
function useHeldKeys() {
  const [space, setSpace] = useState(false);
  const [ctrl, setCtrl] = useState(false);
  const follow = (event: KeyboardEvent) => {
    if (event.key === " ") setSpace(event.type === "keydown");
    setCtrl(event.ctrlKey || event.metaKey);
  };
  useWindowEvent("keydown", follow);
  useWindowEvent("keyup", follow);
  useWindowEvent("blur", () => [setSpace(false), setCtrl(false)]);
  return { space, ctrl };
}
