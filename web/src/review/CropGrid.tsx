import { Group, Text } from "@mantine/core";
import { Check, ImageOff, X } from "lucide-react";
import { type MouseEvent, useEffect, useEffectEvent, useState } from "react";
import type { Schemas } from "../api/client";
import { cropUrl } from "../editor/images";
import { Action } from "../editor/panel";
import { useShortcuts } from "../keys/shortcuts";
import { ClassName, useClassColour } from "../ui/classes";
import { Outline } from "../ui/Outline";
import type { EditorProps } from "./contract";
import css from "./review.module.css";

type Ticket = Schemas["Ticket"];
/** The verdict on each crop that has one, by its ticket's seal. */
type Verdicts = Record<string, boolean>;

const CONTEXT = 1.3;
const LEAST_WINDOW = 48;
const CROP_PIXELS = 320;
/** How far each arrow key moves in a grid, across and down. */
export const STEPS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
} as const;

const cornersOf = ({ box }: Ticket) => (box ?? [0, 0, 0, 0]) as [number, number, number, number];
const sealOf = ({ seal }: Ticket) => seal ?? "";

function windowOf(ticket: Ticket): [left: number, top: number, side: number] {
  const [x1, y1, x2, y2] = cornersOf(ticket);
  const side = Math.round(Math.max(CONTEXT * (x2 - x1), CONTEXT * (y2 - y1), LEAST_WINDOW));
  return [Math.round((x1 + x2 - side) / 2), Math.round((y1 + y2 - side) / 2), side];
}

/** The address of a square around a crop's box. */
export function cropImage(ticket: Ticket): string {
  const [left, top, side] = windowOf(ticket);
  return cropUrl(ticket.item, [left, top, left + side, top + side]);
}

/** A page of crops of one class, each to confirm or reject. All of them are on screen at once. */
export function CropGrid({ item, draft, ...host }: EditorProps<Schemas["CropsItem"], Verdicts>) {
  const { crops, name } = item;
  const [verdicts, setVerdicts] = useState(draft ?? {});
  const [past, setPast] = useState<[Verdicts, number][]>(draft ? [[{}, 0]] : []);
  const [at, setAt] = useState(
    Math.max(
      crops.findIndex((crop) => !(sealOf(crop) in verdicts)),
      0,
    ),
  );
  const [loaded, setLoaded] = useState<Record<string, boolean>>({});
  const [showsMasks, setShowsMasks] = useState(true);
  const colour = useClassColour()(name);
  const columns = Math.max(Math.ceil(Math.sqrt(2 * crops.length)), 4);
  const rows = Math.max(Math.ceil(crops.length / columns), 2);

  const seen = useEffectEvent(host.onSeen);
  const hasSettled = crops.every((crop) => sealOf(crop) in loaded);
  useEffect(() => void (hasSettled && seen()), [hasSettled]);

  const change = (to: Verdicts, place: number) => {
    setVerdicts(to);
    setAt(Math.min(place, crops.length - 1));
    host.onDraft(Object.keys(to).length ? to : undefined);
  };
  const decide = (chosen: readonly Ticket[], verdict: boolean | undefined, place = at) => {
    const to = { ...verdicts };
    // A crop whose image isn't shown gets no verdict.
    for (const seal of chosen.map(sealOf).filter((one) => loaded[one])) {
      if (verdict === undefined) delete to[seal];
      else to[seal] = verdict;
    }
    setPast([...past, [verdicts, at]]);
    change(to, place);
  };
  const having = (verdict?: boolean) => crops.filter((crop) => verdicts[sealOf(crop)] === verdict);
  const decideThis = (verdict?: boolean) => () => decide(crops.slice(at, at + 1), verdict, at + 1);
  const decideRest = (verdict: boolean) => () => decide(having(undefined), verdict);
  const save = () => {
    const decided = crops.filter((crop) => sealOf(crop) in verdicts);
    host.onSubmit(decided.map((ticket) => ({ ticket, right: verdicts[sealOf(ticket)] })));
  };
  const undo = () => {
    const last = past.at(-1);
    if (!last) return host.onUndoAnswer();
    setPast(past.slice(0, -1));
    change(...last);
  };
  const move = (key: string) => {
    const [across, down] = STEPS[key as keyof typeof STEPS];
    if (crops[at + across + down * columns]) setAt(at + across + down * columns);
  };
  useShortcuts("Crops", [
    { keys: "y", label: "Yes", run: decideThis(true) },
    { keys: "n", label: "No", run: decideThis(false) },
    { keys: "Space", label: "Not sure", run: decideThis() },
    { keys: Object.keys(STEPS), label: "Move", shown: "Arrows", repeats: true, run: move },
    { keys: "a", label: "Yes to the rest", run: decideRest(true) },
    { keys: "r", label: "No to the rest", run: decideRest(false) },
    { keys: "Shift+h", label: "Hide the masks", run: () => setShowsMasks(!showsMasks) },
    { keys: "Enter", label: "Save, and leave the undecided unanswered", run: save },
    {
      keys: ["u", "Ctrl+z"],
      label: "Undo the last edit, and then the last answer",
      shown: "u",
      run: undo,
    },
  ]);

  return (
    <div className={css.crops}>
      <div className={css.bar}>
        <Group component="h1" gap={6} wrap="nowrap" fz="md" fw={400} m={0} miw={0}>
          <Text span inherit flex="none">
            Does each box hold one
          </Text>
          <Text component="div" inherit fw={600} miw={0} ml={2}>
            <ClassName name={name} />
          </Text>
          <Text span inherit ml={-5}>
            ?
          </Text>
        </Group>
        <Text component="output" size="sm" c="dimmed" ml="auto" flex="none">
          {having(true).length} yes, {having(false).length} no, {having(undefined).length} undecided
        </Text>
        <Action flex="none" shortcut="A" run={decideRest(true)}>
          Yes to the rest
        </Action>
        <Action flex="none" shortcut="R" run={decideRest(false)}>
          No to the rest
        </Action>
        <Action flex="none" shortcut="Enter" variant="filled" run={save}>
          Save
        </Action>
      </div>
      <div className={css.sheet} data-hide-masks={!showsMasks || undefined}>
        <div className={css.tiles} style={{ "--columns": columns, "--rows": rows } as object}>
          {crops.map((crop, index) => {
            const seal = sealOf(crop);
            const verdict = verdicts[seal];
            const [left, top, side] = windowOf(crop);
            const settle = (isShown: boolean) => () =>
              setLoaded((all) => ({ ...all, [seal]: isShown }));
            const click = (to: boolean | undefined) => (event: MouseEvent) => {
              event.preventDefault();
              decide([crop], to, index);
            };
            const word = verdict === undefined ? "undecided" : verdict ? "yes" : "no";
            return (
              <button
                key={seal}
                type="button"
                tabIndex={-1}
                className={css.tile}
                aria-label={`Crop ${index + 1}: ${word}`}
                aria-current={index === at}
                data-verdict={word}
                onClick={click(verdict === undefined ? true : verdict ? false : undefined)}
                onContextMenu={click(false)}
              >
                {loaded[seal] === false ? (
                  <span className={css.missing}>
                    <ImageOff size={18} />
                    Image missing
                  </span>
                ) : (
                  <>
                    <img
                      src={cropImage(crop)}
                      alt=""
                      draggable={false}
                      onLoad={settle(true)}
                      onError={settle(false)}
                    />
                    <svg viewBox={`${left} ${top} ${side} ${side}`} color={colour} aria-hidden>
                      <Outline
                        object={{ ...item.extras?.[index], name, box: cornersOf(crop) }}
                        image={{ width: left + 2 * side, height: top + 2 * side }}
                        scale={CROP_PIXELS / side}
                        stroke={colour}
                      />
                    </svg>
                  </>
                )}
                {verdict !== undefined && <b>{verdict ? <Check size={15} /> : <X size={15} />}</b>}
              </button>
            );
          })}
        </div>
      </div>
      <Text size="xs" c="dimmed" ta="center" pb={8} bg="var(--app-stage)">
        Y or N judges a crop, and Space passes it. A click steps through yes, no and undecided; a
        right click says no.
      </Text>
    </div>
  );
}
