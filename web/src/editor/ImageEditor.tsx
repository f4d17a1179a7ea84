import { Button, Group, Text } from "@mantine/core";
import { ImageOff, ListChecks, Redo2, TriangleAlert, Undo2 } from "lucide-react";
import {
  useCallback,
  useEffect,
  useEffectEvent,
  useLayoutEffect,
  useMemo,
  useReducer,
  useRef,
  useState,
} from "react";
import { useSearchParams } from "react-router";
import { useApp } from "../api/app";
import { useShortcuts } from "../keys/shortcuts";
import type { EditorProps } from "../review/contract";
import { ClassDot, useClassColour } from "../ui/classes";
import { count, counted } from "../ui/format";
import { Empty, Loading } from "../ui/states";
import { Canvas, type CanvasHandle, Tool } from "./Canvas";
import { ClassDialog, ClassPicker } from "./ClassPicker";
import { shortNames } from "./classNames";
import { Details } from "./Details";
import css from "./editor.module.css";
import { type Form, fittedToMask, frameOf, straightened, withAngle, withHandle } from "./forms";
import type { Box, Handle } from "./geometry";
import { imageUrl, useImage } from "./images";
import {
  alternativesOf,
  blockingOf,
  draftOf,
  faintOf,
  type ImageDraft,
  opened,
  ownerOf,
  reduce,
  replyOf,
  type Shape,
  selectedOf,
  visibleOf,
} from "./model";
import { usePageText } from "./pageText";
import type { Figure } from "./paint";
import { Action, Notice, ObjectList, Tally, useNotice } from "./panel";
import { Attributes, MaskRow } from "./ShapePanel";
import { formOf, skeletonOf } from "./shapes";
import { Hints, type Kit, Toolbox, useKit } from "./Toolbox";
import { type Bench, brushTool, closing, polygonTool } from "./tools";
import type { ImageItem, Verdict } from "./types";
import { ARROWS, arrowStep, arrowsWith } from "./useView";
import { useWand } from "./wand";

/** What carries over from one image to the next. */
const habits: { drawing?: string } = {};

/** The editor of one image or page: the canvas, and beside it the objects on it. */
export function ImageEditor({ item, draft, ...host }: EditorProps<ImageItem, ImageDraft>) {
  const id = item.ticket.item;
  const [state, dispatch] = useReducer(reduce, null, () => opened(item, draft, habits.drawing));
  const { shapes, covered, sketch, reached } = state.present;
  const selected = selectedOf(state);
  const visible = useMemo(() => visibleOf(shapes, state.showsFaint), [shapes, state.showsFaint]);
  const [image, retry] = useImage(imageUrl(id));
  const [width, height] = [item.width ?? image?.width ?? 1, item.height ?? image?.height ?? 1];
  const size = useMemo(() => ({ width, height }), [width, height]);
  const canvas = useRef<CanvasHandle>(null);
  const textField = useRef<HTMLInputElement>(null);
  const [kit, setKit] = useKit(sketch ? "polygon" : undefined);
  const [dialog, setDialog] = useState<"rename" | "cover" | null>(null);
  const [notice, say] = useNotice();
  const [isWarned, setWarned] = useState(false);
  usePageText(id, state, dispatch);

  // The gallery opens a crop with its id, which is the item's id, the box's corners and its class.
  const corners = useSearchParams()[0].get("box")?.split(":")[1];
  useEffect(() => {
    if (corners) dispatch({ do: "select closest", box: corners.split(",").map(Number) as Box });
  }, [corners]);

  const seen = useEffectEvent(host.onSeen);
  useEffect(() => void (image && seen()), [image]);
  const kept = useRef<unknown[]>([shapes, covered, sketch]);
  const keep = useEffectEvent(host.onDraft);
  useLayoutEffect(() => {
    const now = [shapes, covered, sketch];
    if (now.some((part, at) => part !== kept.current[at])) keep(draftOf(shapes, covered, sketch));
    kept.current = now;
  }, [shapes, covered, sketch]);
  useEffect(() => {
    habits.drawing = state.drawing ?? undefined;
  }, [state.drawing]);

  const { classes } = useApp();
  const declared = useMemo(() => new Map(classes.map((one) => [one.name, one])), [classes]);
  const colourOf = useClassColour();
  const short = useMemo(() => shortNames(item.classes), [item.classes]);
  const shortName = useCallback((name: string) => short.get(name) ?? name, [short]);
  const figures = useMemo(() => {
    const figureOf = (shape: Shape): Figure => ({
      id: shape.id,
      ...formOf(shape, size),
      skeleton: skeletonOf(shape.keypoints, declared.get(shape.name ?? "")),
      verdict: shape.verdict,
      colour: colourOf(shape.verdict === "unsure" ? null : shape.name),
      shaded: shape.crowd || shape.verdict === "unsure",
      caption: nameOf(shape, shortName) + (shape.verdict === "open" ? "?" : ""),
      // On a page it would hide the line above.
      quiet: item.has_text,
    });
    return image ? visible.map(figureOf) : [];
  }, [image, visible, size, declared, colourOf, shortName, item.has_text]);
  const figure = figures.find((one) => one.id === selected?.id);

  const inView = (): Box => canvas.current?.window ?? [0, 0, width, height];
  const decide = (verdict: Verdict) => dispatch({ do: "decide", verdict, window: inView() });
  const decideRest = (right: boolean) =>
    dispatch({ do: "decide rest", verdict: right ? "confirmed" : "rejected" });
  const rename = (name: string) => dispatch({ do: "rename", name, window: inView() });
  const select = (id: string | null) => dispatch({ do: "select", id, reached: "by click" });
  const undo = () => (state.past.length ? dispatch({ do: "undo" }) : host.onUndoAnswer());
  const reshape = (change: (form: Figure) => Form, burst?: string) =>
    figure && dispatch({ do: "reshape", ...change(figure), burst });
  const nudge = (handle: Handle) => (_: string, event: KeyboardEvent) => {
    // Zoomed out, a step of one pixel of the image would not be seen.
    const step = arrowStep(event, Math.max(Math.floor(1 / (canvas.current?.scale ?? 1)), 1));
    reshape((form) => withHandle(form, handle, step, size), "nudging");
  };
  const turn = (by: number) =>
    reshape((form) => withAngle(form, frameOf(form)[4] + by, size), "turning");
  const fit = () => reshape((form) => fittedToMask(form, size));

  const pen = { colour: colourOf(state.drawing), caption: shortName(state.drawing ?? "") };
  const bench: Bench = { size, selected: figure, pen, mode: kit.mode, dispatch, say };
  const wand = useWand(bench, {
    item: id,
    figures,
    inView,
    names: { selected: selected?.name, drawing: state.drawing },
    ownerOf: (bounds) => ownerOf(state, bounds)?.id,
  });
  // An undo may bring back an outline that was not closed.
  const inHand = sketch ? "polygon" : kit.tool;
  const tool = {
    box: undefined,
    wand: wand.tool,
    polygon: polygonTool(bench, sketch),
    brush: brushTool(bench, kit.width, false),
    eraser: brushTool(bench, kit.width, true),
  }[inHand];
  const changeKit = (changes: Partial<Kit>) => {
    if (changes.tool) dispatch(closing(size));
    setKit(changes);
  };

  const isRuling = item.ticket.kind === "ruling";
  const blocking = isRuling
    ? visible.filter(({ verdict }) => verdict === "open")
    : blockingOf(state);
  if (isWarned && !blocking.length) setWarned(false);
  const save = (complete: boolean) => {
    if (!image) return say("An image that is not shown can't be answered.");
    if (wand.isBusy()) return say("SAM is still working on your click.");
    if (sketch) return say("Close the outline (Enter) or cancel it (Esc) first.");
    if (blocking.length && (complete || isRuling)) {
      if (selected?.verdict !== "open") dispatch({ do: "next undecided", window: inView() });
      return setWarned(true);
    }
    const reply = replyOf(state, item, complete);
    const saysSomething = [reply.boxes, reply.rejected, reply.complete].some(
      (part) => part?.length,
    );
    const repeatsOthers = item.ticket.kind === "correction" && !complete && !draftOf(shapes, null);
    host.onSubmit(saysSomething && !repeatsOthers ? [reply] : []);
  };

  const takeBackPoint = () => {
    const points = sketch?.points.slice(0, -1) ?? [];
    dispatch({ do: "sketch", sketch: sketch && points.length ? { ...sketch, points } : null });
  };
  const runnerUp = selected && alternativesOf(selected)[0];
  const faint = faintOf(shapes).length;
  useShortcuts(
    "Boxes",
    [
      { keys: "y", label: "Confirm the box", run: () => decide("confirmed") },
      {
        keys: ["n", "Delete", "Backspace"],
        label: "Reject it",
        shown: "n",
        disabled: Boolean(sketch),
        run: () => decide("rejected"),
      },
      { keys: ["Delete", "Backspace"], disabled: !sketch, run: takeBackPoint },
      { keys: "q", label: "Unsure: neither object nor background", run: () => decide("unsure") },
      { keys: "c", label: "A crowd", run: () => dispatch({ do: "toggle crowd" }) },
      { keys: "a", label: "Confirm the rest", run: () => decideRest(true) },
      { keys: "r", label: "Reject the rest", run: () => decideRest(false) },
      { keys: "x", label: "Take the runner-up class", run: () => runnerUp && rename(runnerUp[0]) },
      { keys: "l", label: "Rename the box", run: () => selected && setDialog("rename") },
      {
        keys: Object.keys(ARROWS),
        label: "Select the next or previous box",
        shown: "Arrows",
        repeats: true,
        run: (_, event) =>
          dispatch({ do: "step", by: arrowStep(event, 1).reduce((a, b) => a + b) }),
      },
      {
        keys: "Escape",
        label: "Select nothing",
        run: () => (sketch ? dispatch({ do: "sketch", sketch: null }) : select(null)),
      },
      {
        keys: arrowsWith("Shift"),
        label: "Move the box",
        shown: "Shift+Arrows",
        repeats: true,
        run: nudge("move"),
      },
      {
        keys: arrowsWith("Alt"),
        label: "Resize it",
        shown: "Alt+Arrows",
        repeats: true,
        run: nudge("se"),
      },
      { keys: "Shift+s", label: "Segment the box", run: wand.segmentBox },
      { keys: "Shift+f", label: "Fit the box to its mask", run: fit },
      { keys: "m", label: "Show low scores", run: () => dispatch({ do: "toggle faint" }) },
      ...(item.has_text
        ? [{ keys: "t", label: "Edit the text", run: () => textField.current?.focus() }]
        : []),
      {
        keys: ["Shift+u", "Ctrl+Shift+z", "Ctrl+y"],
        label: "Redo",
        shown: "Shift+u",
        run: () => dispatch({ do: "redo" }),
      },
    ],
    Boolean(image),
  );
  useShortcuts("This image", [
    {
      keys: "Enter",
      label: "Save: there is nothing else here",
      run: () => (sketch ? dispatch(closing(size)) : save(true)),
    },
    { keys: "p", label: "Save as partial", run: () => save(false) },
    { keys: "k", label: host.onSkip && "Skip", disabled: !host.onSkip, run: () => host.onSkip?.() },
    {
      keys: ["u", "Ctrl+z"],
      label: "Undo the last edit, and then the last answer",
      shown: "u",
      run: undo,
    },
    { keys: "Space", run: () => {} },
  ]);

  const namesSelected = selected && reached !== "by drawing";
  const ticked = new Set(covered ?? item.classes);
  const cover = (classes: readonly string[]) =>
    dispatch({ do: "cover", classes: classes.length < item.classes.length ? classes : null });
  const undecided = counted(blocking.length, "box is", "boxes are");

  return (
    <div className={css.editor}>
      <Canvas
        ref={canvas}
        size={size}
        item={id}
        image={image}
        figures={figures}
        selected={figure}
        movable={reached === "by click" || reached === "by key"}
        turns={kit.turns || figures.some(({ turned }) => turned)}
        pen={image && state.drawing ? pen : null}
        tool={tool}
        waiting={wand.waiting}
        onSelect={select}
        onDraw={(box) => dispatch({ do: "add", id: crypto.randomUUID(), box })}
        onReshape={(form) => dispatch({ do: "reshape", ...form })}
        onPoint={wand.clickNew}
        hints={
          <Hints
            kit={{ ...kit, tool: inHand }}
            selected={figure}
            isSketching={Boolean(sketch)}
            status={wand.status}
          />
        }
        tools={
          <>
            <Toolbox
              kit={{ ...kit, tool: inHand }}
              change={changeKit}
              turn={turn}
              enabled={Boolean(image)}
            >
              <Tool icon={Undo2} label="Undo (U)" disabled={!state.past.length} run={undo} />
              <Tool
                icon={Redo2}
                label="Redo (Shift+U)"
                disabled={!state.future.length}
                run={() => dispatch({ do: "redo" })}
              />
            </Toolbox>
            {faint > 0 && (
              <Action
                ml={8}
                shortcut="M"
                pressed={state.showsFaint}
                run={() => dispatch({ do: "toggle faint" })}
              >
                {counted(faint, "low score")}
              </Action>
            )}
          </>
        }
      >
        {!image && (
          <div className={css.cover}>
            {image === null ? <Missing retry={retry} skip={host.onSkip} /> : <Loading />}
          </div>
        )}
        <div className={css.notices}>
          {wand.waiting && (
            <Notice>Asking SAM. It takes a while to load, and to read an image.</Notice>
          )}
          {isWarned && (
            <Notice warns>
              {isRuling
                ? `${undecided} still in dispute. Confirm (Y) or reject (N) each.`
                : `${undecided} undecided. Confirm the rest (A), reject the rest (R), or save as partial (P).`}
            </Notice>
          )}
          {notice}
        </div>
      </Canvas>

      <aside className={css.panel} aria-label="Objects">
        <Tally
          verdicts={visible.map(({ verdict }) => verdict)}
          none="No boxes"
          decideRest={decideRest}
          disabled={!image}
        />
        <section
          className={css.details}
          style={{ height: item.has_text ? 228 : undefined }}
          aria-label="Selected box"
        >
          {selected && figure && image ? (
            <Details
              shape={selected}
              figure={figure}
              item={id}
              image={image}
              size={size}
              shortName={shortName}
              textField={item.has_text ? textField : undefined}
              readsText={state.readsText}
              decide={decide}
              rename={rename}
              askName={() => setDialog("rename")}
              toggleCrowd={() => dispatch({ do: "toggle crowd" })}
              type={(text) => dispatch({ do: "type", text })}
              readAgain={() => dispatch({ do: "read again" })}
            >
              <MaskRow
                shape={selected}
                figure={figure}
                segment={wand.segmentBox}
                fit={fit}
                remove={() => reshape((form) => ({ ...form, mask: null }))}
                straighten={() => reshape((form) => straightened(form, size))}
              />
            </Details>
          ) : (
            <Text size="sm" c="dimmed" ta="center" m="auto" px="sm">
              {image &&
                "Drag on the image to draw a box, or click one to change it. When every object has a box, press Enter."}
            </Text>
          )}
        </section>
        <ObjectList
          label="Boxes"
          rows={visible}
          selected={selected}
          verdictOf={(shape) => shape.verdict}
          onSelect={(shape) => select(shape.id)}
          empty={item.blind ? "No suggestions are shown." : "Nothing was found here."}
        >
          {(shape) => (
            <>
              <ClassDot name={shape.verdict === "unsure" ? "" : (shape.name ?? "")} />
              <span title={shape.name ?? undefined}>{nameOf(shape, shortName)}</span>
              <small>{shape.text || (shape.verdict === "open" && shape.shown?.reasons?.[0])}</small>
              <data value={shape.shown?.score ?? ""}>
                {shape.shown ? shape.shown.score?.toFixed(2) : "new"}
              </data>
            </>
          )}
        </ObjectList>
        {selected && image && (
          <Attributes
            key={selected.id}
            declared={declared.get(selected.name ?? "")?.attributes ?? []}
            values={selected.attributes}
            onChange={(attribute, value) => dispatch({ do: "set", attribute, value })}
          />
        )}
        <div className={css.section}>
          <ClassPicker
            classes={item.classes}
            title={namesSelected ? "Class of the selected box" : "Class to draw next"}
            value={namesSelected ? selected.name : state.drawing}
            disabled={!image}
            onChoose={(name) => dispatch({ do: "choose class", name, window: inView() })}
          />
        </div>
        <div className={css.section}>
          {item.hinted?.map((name) => (
            <Text key={name} size="xs" mb={6}>
              <TriangleAlert size={12} color="var(--mantine-color-yellow-text)" /> This page may
              have a {name} that was not found.
            </Text>
          ))}
          <Button.Group mb={6}>
            <Action
              flex={1}
              miw={0}
              size="sm"
              fz="sm"
              variant="filled"
              shortcut="Enter"
              disabled={!image}
              run={() => save(true)}
            >
              {finishing(covered, shortName)}
            </Action>
            {item.classes.length > 1 && (
              <Button
                variant="light"
                px={10}
                title="Choose the classes that you looked for"
                aria-label="Classes that you looked for"
                disabled={!image}
                onClick={() => setDialog("cover")}
              >
                <ListChecks size={17} />
              </Button>
            )}
          </Button.Group>
          <Group gap={6} grow>
            <Action
              shortcut="P"
              title="Only your verdicts on single boxes count"
              disabled={!image}
              run={() => save(false)}
            >
              Save as partial
            </Action>
            {host.onSkip && (
              <Action shortcut="K" run={host.onSkip}>
                Skip
              </Action>
            )}
          </Group>
        </div>
      </aside>

      {dialog === "rename" && selected && (
        <ClassDialog
          title="Rename the selected box"
          classes={item.classes}
          first={alternativesOf(selected).map(([name]) => name)}
          shares={alternativesOf(selected)}
          onChoose={rename}
          onClose={() => setDialog(null)}
        />
      )}
      {dialog === "cover" && (
        <ClassDialog
          title="Classes that you looked for"
          classes={item.classes}
          ticked={ticked}
          onChoose={(name) =>
            cover(item.classes.filter((one) => ticked.has(one) !== (one === name)))
          }
          onClose={() => setDialog(null)}
        >
          <Text size="xs" c="dimmed" my="xs">
            Saving says that the ticked classes have no other object here. The rest stay as they
            were.
          </Text>
          <Group gap={6}>
            <Action run={() => cover(item.classes)}>All</Action>
            <Action run={() => cover([])}>None</Action>
            <Action ml="auto" variant="filled" run={() => setDialog(null)}>
              Done
            </Action>
          </Group>
        </ClassDialog>
      )}
    </div>
  );
}

function nameOf({ name, crowd, verdict }: Shape, shortName: (name: string) => string): string {
  if (verdict === "unsure" || name === null) return "unsure";
  return shortName(name) + (crowd ? " (crowd)" : "");
}

/** What the main button says of the classes that the reviewer looked for. */
function finishing(covered: readonly string[] | null, shortName: (name: string) => string): string {
  if (covered === null) return "Nothing else here";
  if (covered.length > 1) return `Nothing else of ${count(covered.length)} classes`;
  return covered[0] === undefined
    ? "Save, with no class complete"
    : `No other ${shortName(covered[0])}`;
}

function Missing({ retry, skip }: { retry: () => void; skip?: () => void }) {
  const actions = (
    <>
      <Button variant="default" onClick={retry}>
        Try again
      </Button>
      {skip && <Button onClick={skip}>Skip it</Button>}
    </>
  );
  return (
    <Empty title="This image can't be shown" icon={ImageOff} colour="yellow" actions={actions}>
      Its file has moved or changed, its labels were added without it, or the server is out of
      reach. It can't be answered until it is shown.
    </Empty>
  );
}
