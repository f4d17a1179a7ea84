/** The objects on one image as a reviewer edits them: a reducer, its draft, and the reply. */

import type { Reply } from "../review/contract";
import { type Form, withMask } from "./forms";
import type { Box, Point, Size } from "./geometry";
import { centreOf, distance, heightOf, iou, sameBox } from "./geometry";
import type { History } from "./history";
import { changed, redone, started, undone } from "./history";
import { Mask } from "./masks";
import { filled, sameRegion, union, without } from "./regions";
import { type Extras, extrasOf, formOf, reformed, sameExtras, type Value } from "./shapes";
import type { ImageItem, ItemBox, Verdict } from "./types";
import { isInView } from "./view";

/** One object on the image. */
export interface Shape extends Extras {
  id: string;
  name: string | null;
  box: Box;
  crowd: boolean;
  verdict: Verdict;
  text: string | null;
  /** The reviewer's typing is kept when the box changes. `due` text has yet to be read off the page. */
  textIs: "read" | "due" | "typed";
  /** The box as it was dealt, with its evidence; null for one that was drawn here. */
  shown: ItemBox | null;
}

/** How a shape came to be selected, which decides what a drag or a class does to it. */
export type Reached = "in turn" | "by key" | "by click" | "by drawing";

/** Whether an outline or a click makes a new object, adds to a mask or cuts from it. */
export type Mode = "new" | "add" | "cut";

/** A polygon that is not closed yet. `on` is the object that was selected as it began. */
export type Sketch = { points: readonly Point[]; mode: Mode; on: string | null };

interface Content {
  shapes: readonly Shape[];
  sketch: Sketch | null;
  /** The classes that the reviewer looked for; null for all. */
  covered: readonly string[] | null;
  selected: string | null;
  reached: Reached;
}

export interface EditorState extends History<Content> {
  /** The class of the next box to be drawn. */
  drawing: string | null;
  showsFaint: boolean;
  /** Whether a box takes its text from the page. In a blind answer it is typed. */
  readsText: boolean;
}

/** The reviewer's unsaved work: only what differs from the item as it was dealt. */
export interface ImageDraft {
  shapes: Shape[];
  covered: readonly string[] | null;
  sketch?: Sketch | null;
}

/** `window` is the part of the image in view, in which the next undecided box is sought first. */
export type Action =
  | { do: "select"; id: string | null; reached: Reached }
  | { do: "select closest"; box: Box }
  | { do: "step"; by: number }
  | { do: "next undecided"; window: Box }
  | { do: "decide"; verdict: Verdict; window: Box }
  | { do: "decide rest"; verdict: Verdict }
  | { do: "choose class"; name: string; window: Box }
  | { do: "rename"; name: string; window: Box }
  | ({ do: "add"; id: string; name?: string | null } & Form)
  // Without an id it is the selected object. What its form leaves out stays as it is.
  | ({ do: "reshape"; id?: string; burst?: string } & Form)
  | { do: "sketch"; sketch: Sketch | null }
  | { do: "close"; id: string; size: Size }
  | { do: "set"; attribute: string; value: Value | null }
  | { do: "toggle crowd" }
  | { do: "type"; text: string }
  | { do: "read again" }
  | { do: "read"; id: string; box: Box; text: string | null }
  | { do: "cover"; classes: readonly string[] | null }
  | { do: "toggle faint" }
  | { do: "undo" }
  | { do: "redo" };

// A new mask whose bounds overlap a box this much is that box's.
const OWNER_IOU = 0.7;
const EVERYWHERE: Box = [-Infinity, -Infinity, Infinity, Infinity];

export const selectedOf = ({ present }: EditorState) =>
  present.shapes.find((shape) => shape.id === present.selected);

const isFaint = (shape: Shape) => Boolean(shape.shown?.faint) && shape.verdict === "open";
export const faintOf = (shapes: readonly Shape[]) => shapes.filter(isFaint);
export const visibleOf = (shapes: readonly Shape[], showsFaint: boolean) =>
  showsFaint ? shapes : shapes.filter((shape) => !isFaint(shape));

/** The box with no mask that a new mask belongs to: the selected one, or one of its class. */
export function ownerOf(state: EditorState, bounds: Box): Shape | undefined {
  const { shapes, selected } = state.present;
  return visibleOf(shapes, state.showsFaint)
    .filter(({ id, name }) => id === selected || name === state.drawing)
    .filter(({ mask, verdict }) => !mask && verdict !== "rejected")
    .filter(({ box }) => iou(box, bounds) >= OWNER_IOU)
    .sort((a, b) => iou(b.box, bounds) - iou(a.box, bounds))[0];
}

/** The other classes that were claimed for a box, likeliest first. */
export const alternativesOf = ({ shown, name }: Shape) =>
  (shown?.alternatives ?? []).filter(([other]) => other !== name).sort((a, b) => b[1] - a[1]);

/** The suggestions that must be decided before the image can be called complete. */
export const blockingOf = ({ present: { shapes, covered } }: EditorState) =>
  shapes.filter(
    (shape) =>
      shape.verdict === "open" &&
      !isFaint(shape) &&
      (covered === null || shape.name === null || covered.includes(shape.name)),
  );

/** The editor on an item. A draft that was made on another version of it keeps all its changes. */
export function opened(item: ImageItem, draft?: ImageDraft, lastClass?: string): EditorState {
  const dealt = inReviewOrder(shapesOf(item.boxes));
  const content = (
    shapes: Shape[],
    covered: Content["covered"],
    sketch: Sketch | null = null,
  ): Content => {
    const first = visibleOf(shapes, false).find((shape) => shape.verdict === "open");
    return {
      shapes,
      covered,
      sketch,
      selected: sketch?.on ?? first?.id ?? null,
      reached: "in turn",
    };
  };
  let history = started(content(dealt, null));
  if (draft) {
    const edited = new Map(draft.shapes.map((shape) => [shape.id, shape]));
    const shapes = dealt.map((shape) => {
      const own = edited.get(shape.id);
      edited.delete(shape.id);
      return own ? { ...shape, ...own, shown: shape.shown } : shape;
    });
    const drawn = [...edited.values()].map((shape) => ({ ...shape, ...extrasOf(shape) }));
    const restored = content([...shapes, ...drawn], draft.covered, draft.sketch);
    history = started(restored, [history.present]);
  }
  const drawing = [lastClass, ...item.boxes.map((box) => box.name), item.classes[0]].find(
    (name) => name != null && item.classes.includes(name),
  );
  const readsText = Boolean(item.has_text && !item.blind);
  return { ...history, drawing: drawing ?? null, showsFaint: false, readsText };
}

export function reduce(state: EditorState, action: Action): EditorState {
  const { present } = state;
  const shape = selectedOf(state);
  const visible = visibleOf(present.shapes, state.showsFaint);
  const change = (content: Partial<Content>, burst?: string): EditorState => ({
    ...state,
    ...changed(state, { ...present, ...content }, burst),
  });
  const replaced = (id: string, changes: Partial<Shape>) =>
    present.shapes.map((one) => (one.id === id ? { ...one, ...changes } : one));
  // Any correction confirms the box, but an unsure region stays unsure when it is only reshaped.
  const edit = (changes: Partial<Shape>, burst?: string) =>
    shape
      ? change(
          { shapes: replaced(shape.id, { verdict: "confirmed", ...changes }) },
          burst && `${burst} ${shape.id}`,
        )
      : state;

  switch (action.do) {
    case "select":
      return selecting(state, action.id, action.reached);
    case "select closest": {
      const [closest] = present.shapes.toSorted(
        (a, b) => iou(b.box, action.box) - iou(a.box, action.box),
      );
      if (!closest || !iou(closest.box, action.box)) return state;
      return {
        ...selecting(state, closest.id, "by click"),
        showsFaint: state.showsFaint || isFaint(closest),
      };
    }
    case "step": {
      const at = shape ? visible.indexOf(shape) : -1;
      const to = at < 0 ? Math.min(action.by, 0) : (at + action.by) % visible.length;
      return selecting(state, visible.at(to)?.id ?? null, "by key");
    }
    case "next undecided":
      return advanced(state, shape, action.window);
    case "decide": {
      if (!shape) return state;
      const { verdict, window } = action;
      // With no class, a box can only be a region that nobody is sure of.
      const own = verdict === "confirmed" && shape.name === null ? "unsure" : verdict;
      const decided =
        verdict === "rejected" && !shape.shown
          ? change({ shapes: present.shapes.filter((one) => one !== shape) })
          : own === shape.verdict
            ? state
            : edit({ verdict: own });
      return advanced(decided, shape, window);
    }
    case "decide rest": {
      const { verdict } = action;
      // A person's box must not go with the wrong suggestions just because its mask is in doubt.
      const isSpared = (one: Shape) => verdict === "rejected" && one.shown?.origin === "mask";
      const rest = new Set(visible.filter((one) => one.verdict === "open" && !isSpared(one)));
      if (!rest.size) return state;
      const shapes = present.shapes.map((one) => (rest.has(one) ? { ...one, verdict } : one));
      return change({ shapes, selected: null });
    }
    case "choose class":
      return shape && present.reached !== "by drawing"
        ? reduce(state, { ...action, do: "rename" })
        : { ...selecting(state, null, "in turn"), drawing: action.name };
    case "rename": {
      const named = { ...edit({ name: action.name }), drawing: action.name };
      const stays = present.reached === "by click" || present.reached === "by drawing";
      return stays ? named : advanced(named, shape, action.window);
    }
    case "add": {
      const { id, box, name = state.drawing } = action;
      const textIs = state.readsText ? "due" : "read";
      const extras = reformed(extrasOf({}), action);
      const added: Shape = { ...UNTOUCHED, ...extras, id, name, box, verdict: "confirmed", textIs };
      return change({ shapes: [...present.shapes, added], selected: id, reached: "by drawing" });
    }
    case "reshape": {
      const { id = present.selected, box, burst } = action;
      const own = present.shapes.find((one) => one.id === id);
      if (!own) return state;
      const [extras, isMoved] = [reformed(own, action), !sameBox(own.box, box)];
      if (!isMoved && sameExtras(extras, own)) return state;
      const textIs = isMoved && state.readsText && own.textIs !== "typed" ? "due" : own.textIs;
      const verdict = own.verdict === "unsure" ? "unsure" : "confirmed";
      const shapes = replaced(own.id, { ...extras, box, textIs, verdict });
      return change({ shapes }, burst && `${burst} ${own.id}`);
    }
    case "sketch":
      return change({ sketch: action.sketch });
    case "close": {
      if (!present.sketch) return state;
      const outcome = outcomeOf(state, present.sketch, action.id, action.size);
      const done = outcome ? reduce(state, outcome).present : present;
      return change({ ...done, sketch: null });
    }
    case "set": {
      const values = Object.entries({ ...shape?.attributes, [action.attribute]: action.value })
        .filter(([, value]) => value !== null)
        .sort(([a], [b]) => (a < b ? -1 : 1));
      const attributes = values.length ? (Object.fromEntries(values) as Shape["attributes"]) : null;
      const verdict = shape?.verdict === "unsure" ? "unsure" : "confirmed";
      return edit({ attributes, verdict }, `setting ${action.attribute}`);
    }
    case "toggle crowd":
      return shape?.name ? edit({ crowd: !shape.crowd }) : state;
    case "type":
      return edit({ text: action.text, textIs: "typed" }, "typing");
    case "read again":
      return edit({ textIs: "due" });
    case "read": {
      // The reading is of a box that may have moved on since, and is no step to undo.
      const own = present.shapes.find(({ id }) => id === action.id);
      if (own?.textIs !== "due" || !sameBox(own.box, action.box)) return state;
      const shapes = replaced(own.id, { text: action.text, textIs: "read" });
      return { ...state, present: { ...present, shapes } };
    }
    case "cover":
      return change({ covered: action.classes }, "covering");
    case "toggle faint": {
      const toggled = { ...state, showsFaint: !state.showsFaint };
      const stays = shape && (toggled.showsFaint || !isFaint(shape));
      return stays ? toggled : advanced(toggled, undefined, EVERYWHERE);
    }
    case "undo":
      return { ...state, ...undone(state), burst: undefined };
    case "redo":
      return { ...state, ...redone(state), burst: undefined };
  }
}

/** What closing an outline does; nothing if it encloses or changes nothing. */
function outcomeOf(state: EditorState, sketch: Sketch, id: string, size: Size): Action | undefined {
  const { points, mode, on } = sketch;
  const drawn = Mask.ofRings([{ points, hole: false }], size);
  if (!drawn.bounds) return undefined;
  const target = state.present.shapes.find((shape) => shape.id === on);
  const own = mode === "new" ? ownerOf(state, drawn.bounds) : target;
  if (!own) return mode === "cut" ? undefined : { do: "add", id, box: drawn.bounds, mask: drawn };
  const form = formOf(own, size);
  let mask = mode === "cut" ? null : drawn;
  if (form.mask) {
    const region = (mode === "cut" ? without : union)(form.mask.region, filled(points, size));
    if (sameRegion(region, form.mask.region)) return undefined;
    // A polygon keeps its vertices, and a painted mask its pixels.
    mask = form.mask.isPolygon
      ? Mask.ofRings([...form.mask.vertices, { points, hole: mode === "cut" }], size)
      : Mask.ofRegion(region, size);
  }
  return { do: "reshape", id: own.id, ...withMask(form, mask) };
}

/** The draft of some shapes, or undefined if the reviewer has changed nothing. */
export function draftOf(
  shapes: readonly Shape[],
  covered: Content["covered"],
  sketch: Sketch | null = null,
): ImageDraft | undefined {
  const edited = shapes
    .filter(isEdited)
    .map((shape) => ({ ...shape, shown: shape.shown && { ...shape.shown, mask: null } }));
  return edited.length || covered || sketch ? { shapes: edited, covered, sketch } : undefined;
}

/** The answer. With `complete`, the covered classes have no other object on the image. */
export function replyOf(state: EditorState, item: ImageItem, complete: boolean): Reply {
  const { shapes, covered } = state.present;
  const kept = shapes.filter(({ verdict }) => verdict === "confirmed" || verdict === "unsure");
  // To rename or reshape a box, or to doubt it, turns down the box that was shown.
  const turnedDown = shapes.flatMap(({ shown, verdict, ...shape }) => {
    if (!shown || verdict === "open") return [];
    const name = verdict === "unsure" ? null : shape.name;
    const stands = verdict !== "rejected" && name === shown.name && sameBox(shape.box, shown.box);
    return stands ? [] : [shown];
  });
  const judged = shapes.filter(
    (shape) => shape.shown?.verdict == null && shape.verdict !== "open" && !isReshaped(shape),
  );
  return {
    ticket: item.ticket,
    boxes: kept.map((shape) => ({
      name: shape.verdict === "unsure" ? null : shape.name,
      box: shape.box,
      ignore: shape.crowd || shape.verdict === "unsure",
      drawn: isReshaped(shape),
      shown: shape.shown?.box ?? null,
      extras: extrasOf(shape),
      // The server reads the text that is still due.
      text: item.has_text && shape.textIs !== "due" ? (shape.text ?? "") : null,
    })),
    rejected: turnedDown.map(({ name, box, ignore }) => ({ name, box, ignore })),
    complete: complete ? item.classes.filter((name) => covered?.includes(name) ?? true) : [],
    verified: judged.length,
  };
}

const UNTOUCHED = { crowd: false, text: null, textIs: "read", shown: null } as const;

const isReshaped = ({ box, shown }: Shape) => !shown || !sameBox(box, shown.box);

function dealtVerdict({ verdict, name }: ItemBox): Verdict {
  if (verdict == null) return "open";
  return !verdict ? "rejected" : name === null ? "unsure" : "confirmed";
}

function isEdited(shape: Shape): boolean {
  const { shown } = shape;
  return (
    !shown ||
    isReshaped(shape) ||
    !sameExtras(shape, shown) ||
    shape.verdict !== dealtVerdict(shown) ||
    shape.name !== shown.name ||
    shape.crowd !== isCrowd(shown) ||
    shape.text !== (shown.text ?? null)
  );
}

const isCrowd = (shown: ItemBox) => Boolean(shown.ignore) && shown.name !== null;

/** An id is made of the class and corners, so that a draft finds its boxes in a later version. */
function shapesOf(boxes: readonly ItemBox[]): Shape[] {
  const uses = new Map<string, number>();
  return boxes.map((shown) => {
    const key = JSON.stringify([shown.name, ...shown.box]);
    uses.set(key, (uses.get(key) ?? 0) + 1);
    const { name, box, text = null } = shown;
    const id = `${key}${uses.get(key)}`;
    const verdict = dealtVerdict(shown);
    return {
      ...UNTOUCHED,
      ...extrasOf(shown),
      id,
      name,
      box,
      text,
      crowd: isCrowd(shown),
      verdict,
      shown,
    };
  });
}

/** Doubtful boxes, then the other suggestions, then the settled ones: each as one reads a page. */
function inReviewOrder(shapes: Shape[]): Shape[] {
  const heights = shapes.map(({ box }) => heightOf(box)).sort((a, b) => a - b);
  const line = Math.max(heights[heights.length >> 1] ?? 1, 1);
  const group = ({ verdict, shown }: Shape) =>
    verdict !== "open" ? 3 : shown?.faint ? 2 : shown?.reasons?.length ? 0 : 1;
  const row = ({ box }: Shape) => Math.floor(centreOf(box)[1] / line);
  return shapes.sort((a, b) => group(a) - group(b) || row(a) - row(b) || a.box[0] - b.box[0]);
}

function selecting(state: EditorState, selected: string | null, reached: Reached): EditorState {
  return { ...state, burst: undefined, present: { ...state.present, selected, reached } };
}

/** Selects the next undecided box in view, so that the view need not move; else the nearest. */
function advanced(state: EditorState, from: Shape | undefined, window: Box): EditorState {
  const visible = visibleOf(state.present.shapes, state.showsFaint);
  const at = visible.findIndex(({ id }) => id === from?.id) + 1;
  const open = [...visible.slice(at), ...visible.slice(0, at)].filter(
    ({ verdict }) => verdict === "open",
  );
  const away = ({ box }: Shape) => distance(centreOf(box), centreOf(from?.box ?? window));
  const next =
    open.find(({ box }) => isInView(box, window)) ?? open.sort((a, b) => away(a) - away(b))[0];
  return selecting(state, next?.id ?? null, "in turn");
}
