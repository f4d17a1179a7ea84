import { Divider, Group, Text } from "@mantine/core";
import { Redo2, Undo2 } from "lucide-react";
import {
  useEffect,
  useEffectEvent,
  useLayoutEffect,
  useMemo,
  useRef,
  useState,
  useSyncExternalStore,
} from "react";
import { ApiError, api, unwrap } from "../api/client";
import { Canvas, Tool } from "../editor/Canvas";
import { ClassDialog, ClassPicker } from "../editor/ClassPicker";
import { shortNames } from "../editor/classNames";
import css from "../editor/editor.module.css";
import { type Handle, reshaped } from "../editor/geometry";
import { imageUrl, loadImage } from "../editor/images";
import type { Figure } from "../editor/paint";
import { Action, Notice, ObjectList, Tally, useNotice } from "../editor/panel";
import { arrowStep, arrowsWith } from "../editor/useView";
import { useShortcuts } from "../keys/shortcuts";
import type { EditorProps } from "../review/contract";
import { useOutbox } from "../review/storage";
import { useClassColour } from "../ui/classes";
import { counted } from "../ui/format";
import { Failed, Loading } from "../ui/states";
import { useTrackColour } from "./colours";
import { Editing } from "./editing";
import { boxAt, frameAt, type Stretch, type TrackDraft, type TrackItem, verdictOf } from "./model";
import { Lane, Timeline } from "./Timeline";
import { TrackDetails } from "./TrackDetails";
import own from "./tracks.module.css";

const NUDGE = 2;

/** The editor of a clip's tracks: the player, and beside it the tracks, each to settle whole. */
export function TrackEditor({ item, draft, ...props }: EditorProps<TrackItem, TrackDraft>) {
  const outbox = useOutbox();
  const [notice, say] = useNotice();
  // Null once the editor has closed, so that a key that was still waiting answers nothing.
  const host = useRef<typeof props | null>(props);
  useLayoutEffect(() => {
    host.current = props;
    return () => {
      host.current = null;
    };
  });
  const [editing] = useState(
    () =>
      new Editing(item, draft, {
        preview: (edits, place) =>
          unwrap(
            api.POST("/api/tracks/preview", { body: { ticket: item.ticket, edits, place } }),
          ) as Promise<Stretch>,
        load: (frame) => loadImage(imageUrl(frame)),
        onDraft: (draft) => host.current?.onDraft(draft),
        say,
      }),
  );
  useSyncExternalStore(editing.subscribe, editing.version);
  const { player, track, partner, mode, stretch } = editing;
  const act = (action: () => unknown) => () => void editing.act(action);
  useEffect(() => {
    // The answer before this one, or its undo, may still be on its way, and may be about these tracks.
    void editing.act(() => outbox.drained().then(() => editing.open()));
    return () => editing.player.pause();
  }, [editing, outbox]);
  const isShown = Boolean(item.has_images ? player.image : stretch);
  const seen = useEffectEvent(props.onSeen);
  useEffect(() => void (isShown && seen()), [isShown]);

  const size = useMemo(
    () => ({ width: item.width, height: item.height }),
    [item.width, item.height],
  );
  const short = useMemo(() => shortNames(item.classes), [item.classes]);
  const classColour = useClassColour();
  const colourOf = useTrackColour(item.classes);
  const [renaming, setRenaming] = useState(false);
  const frame = frameAt(stretch, player.place);
  const inHand = partner ?? track;
  const figures = editing.tracks.filter(editing.isShown).flatMap((one): Figure[] => {
    const here = boxAt(one, player.place);
    if (!here) return [];
    const isInHand = one === inHand;
    const name = isInHand || item.classes.length > 1 ? `${short.get(one.name) ?? one.name} ` : "";
    const notes = isInHand ? `${here.seen ? "" : " (unseen)"}${here.key ? " ◆" : ""}` : "";
    const caption = `${name}${one.track}${one.right === null ? "?" : ""}${notes}`;
    const box = (isInHand && editing.moved) || here.box;
    return [
      {
        id: String(one.track),
        box,
        colour: colourOf(one),
        verdict: verdictOf(one),
        shaded: !here.seen,
        caption,
      },
    ];
  });

  const ends = (): [number, number] =>
    editing.track && editing.mode.is !== "joining" && editing.mode.is !== "extending"
      ? [editing.track.start, editing.track.end]
      : [0, item.length - 1];
  const play = act(() => void (player.playing ? player.pause() : player.play(...ends())));
  const undo = act(() =>
    editing.history.past.length ? editing.undo() : host.current?.onUndoAnswer(),
  );
  const toggleFaint = act(() => {
    editing.showsFaint = !editing.showsFaint;
  });
  // It is not awaited, so that a held key skips the frames that are slow to load.
  const seek = (to: () => number) =>
    void editing.act(() => void player.seek(to()), { atOnce: true });
  const nudge = (handle: Handle) => (_: string, event: KeyboardEvent) => {
    if (event.repeat && editing.isBusy) return;
    const step = arrowStep(event, NUDGE);
    void editing.act(
      () =>
        editing.here &&
        editing.reshape(reshaped(editing.here.box, handle, step, size), { nudges: true }),
    );
  };

  /** With `all`, it first asks for a verdict on every track that was dealt. */
  const save = async (all: boolean) => {
    if (editing.mode.is === "joining") return editing.join();
    if (!editing.stretch) return;
    player.pause();
    // With the server out of reach, the answer is kept and sent later, and is checked then.
    await editing.refresh().catch((error) => {
      if (error instanceof ApiError && error.refused) throw error;
    });
    if (editing.stretch.clashes.length) return;
    const open = editing.undecided.filter((one) => one.keep && editing.isAsked(one)).length;
    if (open && all && props.onSkip) {
      return say(
        `${counted(open, "track is", "tracks are")} undecided. Confirm the rest (A), reject the rest (R), or save as partial (P).`,
      );
    }
    const { edits } = editing;
    const saysSomething = edits.length > 0 || (item.ticket.queue !== 0 && !open);
    host.current?.onSubmit(saysSomething ? [{ ticket: item.ticket, edits }] : []);
  };

  const second = Math.max(Math.round(item.pace), 1);
  useShortcuts("Tracks", [
    { keys: "y", label: "Confirm the track", run: act(() => editing.decide(true)) },
    {
      keys: ["n", "Delete", "Backspace"],
      label: "Reject it",
      shown: "n",
      run: act(() => editing.decide(false)),
    },
    { keys: "a", label: "Confirm the rest", run: act(() => editing.decideRest(true)) },
    { keys: "r", label: "Reject the rest", run: act(() => editing.decideRest(false)) },
    { keys: "l", label: "Rename the track", run: () => setRenaming(Boolean(track)) },
    {
      keys: ["ArrowUp", "ArrowDown"],
      label: "Select the previous or next track",
      run: (key) => void editing.act(() => editing.step(key === "ArrowUp" ? -1 : 1)),
    },
    { keys: "Escape", label: "Select nothing", run: act(() => editing.escape()) },
    { keys: "s", label: "Split it at this frame", run: act(() => editing.split()) },
    { keys: "j", label: "Join it to another", run: act(() => editing.join()) },
    {
      keys: "x",
      label: "Extend it with the next box drawn",
      run: act(() => editing.toggleExtending()),
    },
    { keys: "o", label: "Seen or unseen on this frame", run: act(() => editing.toggleSeen()) },
    {
      keys: arrowsWith("Shift"),
      label: "Move its box",
      shown: "Shift+Arrows",
      repeats: true,
      run: nudge("move"),
    },
    {
      keys: arrowsWith("Alt"),
      label: "Resize its box",
      shown: "Alt+Arrows",
      repeats: true,
      run: nudge("se"),
    },
    { keys: "m", label: "Show dropped tracks", run: toggleFaint },
    {
      keys: ["u", "Ctrl+z"],
      label: "Undo the last edit, and then the last answer",
      shown: "u",
      run: undo,
    },
    {
      keys: ["Shift+u", "Ctrl+Shift+z", "Ctrl+y"],
      label: "Redo",
      shown: "Shift+u",
      run: act(() => editing.redo()),
    },
    { keys: "Enter", label: "Save", run: act(() => save(true)) },
    { keys: "p", label: "Save with tracks undecided", run: act(() => save(false)) },
    {
      keys: "k",
      label: props.onSkip && "Skip",
      disabled: !props.onSkip,
      run: act(() => host.current?.onSkip?.()),
    },
  ]);
  useShortcuts("Player", [
    { keys: "Space", label: "Play or pause", run: play },
    {
      keys: ["ArrowLeft", "ArrowRight"],
      label: "Step a frame",
      repeats: true,
      run: (key) => seek(() => player.wanted + (key === "ArrowLeft" ? -1 : 1)),
    },
    {
      keys: [",", "."],
      label: "Step a second",
      repeats: true,
      run: (key) => seek(() => player.wanted + (key === "," ? -second : second)),
    },
    {
      keys: ["Home", "End"],
      label: "Go to the track's start or end",
      run: (key) => seek(() => ends()[key === "Home" ? 0 : 1]),
    },
  ]);

  const faint = editing.tracks.filter(
    ({ keep, edited, right }) => !keep && !edited && right === null,
  );
  const clashes = stretch?.clashes ?? [];
  const namesTrack = track && mode.is !== "just drawn";
  const pen =
    track && mode.is === "extending"
      ? { colour: colourOf(track), caption: `track ${track.track}` }
      : {
          colour: classColour(editing.drawing),
          caption: `new ${short.get(editing.drawing ?? "")}`,
        };
  const isJoining = mode.is === "joining";

  return (
    <div className={css.editor} aria-busy={editing.isBusy} data-testid="track-editor">
      <div className={css.main}>
        <Canvas
          size={size}
          item={frame?.item}
          image={player.image}
          figures={figures}
          selected={figures.find(({ id }) => id === String(inHand?.track))}
          movable
          pen={frame && !frame.blind && !isJoining ? pen : null}
          onPress={() => player.pause()}
          onSelect={(id) => void editing.act(() => editing.select(id === null ? null : Number(id)))}
          onDraw={(box) => void editing.actOnShown(() => editing.draw(box))}
          onReshape={({ box }) => void editing.actOnShown(() => editing.reshape(box))}
          tools={
            <>
              <Tool
                icon={Undo2}
                label="Undo (U)"
                disabled={!editing.history.past.length}
                run={undo}
              />
              <Tool
                icon={Redo2}
                label="Redo (Shift+U)"
                disabled={!editing.history.future.length}
                run={act(() => editing.redo())}
              />
              <Divider orientation="vertical" m={8} />
              <Group gap={4} wrap="nowrap">
                <Action
                  shortcut="S"
                  disabled={!editing.here || isJoining}
                  run={act(() => editing.split())}
                >
                  Split
                </Action>
                <Action
                  shortcut="J"
                  pressed={isJoining}
                  disabled={!track}
                  run={act(() => editing.join())}
                >
                  Join
                </Action>
                <Action
                  shortcut="X"
                  pressed={mode.is === "extending"}
                  disabled={!track || isJoining}
                  run={act(() => editing.toggleExtending())}
                >
                  Extend
                </Action>
                <Action
                  shortcut="O"
                  pressed={editing.here?.seen === false}
                  disabled={!editing.here || isJoining}
                  run={act(() => editing.toggleSeen())}
                >
                  Unseen
                </Action>
                {faint.length > 0 && (
                  <Action
                    shortcut="M"
                    title="Show the tracks that the model dropped. The count is of this frame"
                    pressed={editing.showsFaint}
                    run={toggleFaint}
                  >
                    {faint.filter((one) => boxAt(one, player.place)).length} dropped
                  </Action>
                )}
              </Group>
            </>
          }
        >
          {player.image === undefined && (
            <div className={css.cover}>
              {editing.failure ? (
                <Failed error={editing.failure} retry={act(() => editing.open())} />
              ) : (
                <Loading />
              )}
            </div>
          )}
          <div className={css.notices}>
            {frame?.blind && (
              <Notice>
                This frame, or one close to it, waits for a blind audit, so its boxes are hidden.
              </Notice>
            )}
            {stretch && !item.has_images && (
              <Notice>
                The project has no images of this clip. Add its video or frames to see them.
              </Notice>
            )}
            {item.has_images && player.image === null && (
              <Notice warns>This frame's image can't be shown. Its file may have moved.</Notice>
            )}
            {isJoining && (
              <Notice>
                Which is the same object as track {editing.chosen}? Try each with ↑ ↓, and take one
                with J or a click.
              </Notice>
            )}
            {mode.is === "extending" && (
              <Notice>
                Go to a frame beyond the ends of track {editing.chosen}, and draw its box there.
              </Notice>
            )}
            {clashes.length > 0 && (
              <Notice warns>
                {[...new Set(clashes.map(({ message }) => message))].join(" ")}
                <Group gap={6} mt={6} justify="end">
                  <Action run={act(() => editing.settle("theirs"))}>Keep theirs</Action>
                  {clashes.some(({ redone }) => redone) && (
                    <Action run={act(() => editing.settle("mine"))}>Use mine</Action>
                  )}
                </Group>
              </Notice>
            )}
            {notice}
          </div>
        </Canvas>
        <Timeline editing={editing} play={play} />
      </div>

      <aside className={css.panel} aria-label="Objects">
        <Tally
          verdicts={editing.dealt.map(verdictOf)}
          none="No tracks"
          disabled={isJoining}
          decideRest={(right) => void editing.act(() => editing.decideRest(right))}
        />
        <section
          className={css.details}
          style={{ height: item.has_images ? 194 : 112 }}
          aria-label="Selected track"
        >
          {inHand ? (
            <TrackDetails editing={editing} track={inHand} askName={() => setRenaming(true)} />
          ) : (
            <Text size="sm" c="dimmed" ta="center" m="auto" px="sm">
              {stretch && "Click a box to take up its track, or drag on the image to start one."}
            </Text>
          )}
        </section>
        <ObjectList
          label="Tracks"
          rows={editing.listed}
          selected={inHand}
          verdictOf={verdictOf}
          onSelect={(one) => void editing.act(() => editing.select(one.track))}
          empty={stretch && "No track passes through this frame."}
        >
          {(one) => (
            <>
              <span title={one.name} style={{ width: "42%" }}>
                {short.get(one.name) ?? one.name} {one.track}
              </span>
              <div className={own.rowLane}>
                <Lane track={one} range={[0, item.length]} colour={colourOf(one)} />
              </div>
              <data value={one.score ?? ""}>{one.score?.toFixed(2) ?? "new"}</data>
            </>
          )}
        </ObjectList>
        <div className={css.section}>
          <ClassPicker
            classes={item.classes}
            title={namesTrack ? "Class of the selected track" : "Class to draw next"}
            value={namesTrack ? track.name : editing.drawing}
            disabled={isJoining}
            onChoose={(name) => void editing.act(() => editing.chooseClass(name))}
          />
        </div>
        <div className={css.section}>
          <Action
            fullWidth
            size="sm"
            fz="sm"
            variant="filled"
            shortcut="Enter"
            disabled={!stretch}
            run={act(() => save(true))}
          >
            Save these tracks
          </Action>
          {props.onSkip && (
            <Group gap={6} mt={6} grow>
              <Action
                shortcut="P"
                title="Undecided tracks stay open"
                disabled={!stretch}
                run={act(() => save(false))}
              >
                Save as partial
              </Action>
              <Action shortcut="K" run={props.onSkip}>
                Skip
              </Action>
            </Group>
          )}
        </div>
      </aside>
      {renaming && track && (
        <ClassDialog
          title={`Rename track ${track.track}`}
          classes={item.classes}
          onChoose={(name) => void editing.act(() => editing.decide(true, name))}
          onClose={() => setRenaming(false)}
        />
      )}
    </div>
  );
}
