import { Group, Select, Stack, Text } from "@mantine/core";
import { EyeOff, ImageOff, X } from "lucide-react";
import { useEffect, useEffectEvent, useRef, useState } from "react";
import { useSearchParams } from "react-router";
import { mediaUrl, type Schemas } from "../api/client";
import { ClassPicker } from "../editor/ClassPicker";
import { Action } from "../editor/panel";
import { useShortcuts } from "../keys/shortcuts";
import { ClassDot, ClassName, useClassColour } from "../ui/classes";
import { count } from "../ui/format";
import { STEPS } from "./CropGrid";
import type { EditorProps, Reply } from "./contract";
import review from "./review.module.css";
import css from "./rows.module.css";

type Tile = Schemas["Tile"];
/** What is said of a tile in place of the page's class: another, none, or nothing at all. */
type Verdict = { label: string } | "no" | "unsure";
/** By the seal of the tile's ticket. A tile without one is confirmed. */
type Verdicts = Record<string, Verdict>;

const NONE = "None of these";
// Width over height: of a photo, and of the sheet on a laptop.
const [USUAL_SHAPE, SHEET_SHAPE] = [4 / 3, 1.6];

const sealOf = ({ ticket }: Tile) => ticket.seal ?? "";
const thumbnail = ({ ticket }: Tile, side: number) =>
  mediaUrl("/api/thumbnail", { item: ticket.item, side });

/** The address of a tile's image. */
export const tileImage = (tile: Tile) => thumbnail(tile, 384);

/**
 * A page of images or short texts that the machine gives one class. All are on screen at once.
 *
 * Saving confirms every tile that was not marked, except one that could not be seen in full.
 */
export function RowGrid({ item, draft, ...host }: EditorProps<Schemas["GridItem"], Verdicts>) {
  const { tiles, name, classes, multi_label: isMulti } = item;
  const [verdicts, setVerdicts] = useState(draft ?? {});
  const [past, setPast] = useState<[Verdicts, number][]>(draft ? [[{}, 0]] : []);
  const [at, setAt] = useState(0);
  const [chosen, setChosen] = useState<readonly number[]>([]);
  // Each image's width over its height, or 0 if it failed to load.
  const [loaded, setLoaded] = useState<Record<string, number>>({});
  const [opened, setOpened] = useState<readonly number[]>([0]);
  const [sheet, clipped] = useClipped();
  const [, setSearch] = useSearchParams();
  const colourOf = useClassColour();

  const hasTexts = tiles.some(({ text }) => text != null);
  const hasSettled = tiles.every((tile) => !tile.has_image || sealOf(tile) in loaded);
  const shapes = Object.values(loaded)
    .filter(Boolean)
    .sort((a, b) => a - b);
  const shape = (hasSettled && shapes[shapes.length >> 1]) || USUAL_SHAPE;
  const places = Math.max(tiles.length, hasTexts ? 18 : 8);
  const columns = hasTexts ? 3 : columnsFor(places, shape);
  const rows = Math.ceil(places / columns);
  const seen = useEffectEvent(host.onSeen);
  useEffect(() => void (hasSettled && seen()), [hasSettled]);

  const isShown = (tile: Tile, index: number) =>
    (!tile.has_image || Boolean(loaded[sealOf(tile)])) &&
    (!clipped.includes(index) || opened.includes(index));
  const standing = tiles.map((tile, index) => {
    if (!isShown(tile, index)) return "unseen";
    return chosen.includes(index) ? "chosen" : (verdicts[sealOf(tile)] ?? "yes");
  });
  const replies = tiles.flatMap(({ ticket }, index): Reply[] => {
    const verdict = standing[index];
    if (typeof verdict === "object") return [{ ticket, label: verdict.label }];
    if (verdict !== "yes" && verdict !== "no") return [];
    if (isMulti && name) return [{ ticket, [verdict === "yes" ? "present" : "absent"]: [name] }];
    return [verdict === "yes" && name ? { ticket, label: name } : { ticket, absent: classes }];
  });
  const confirmed = standing.filter((one) => one === "yes").length;
  const leftOut = tiles.length - replies.length;

  const goTo = (index: number) => {
    setAt(index);
    setOpened((all) => [...all, index]);
  };
  const change = (to: Verdicts, place: number) => {
    setVerdicts(to);
    setChosen([]);
    goTo(Math.min(place, tiles.length - 1));
    host.onDraft(Object.keys(to).length ? to : undefined);
  };
  const decide = (
    verdict: Verdict | undefined,
    places = chosen,
    next = places.length ? at : at + 1,
  ) => {
    const to = { ...verdicts };
    for (const place of places.length ? places : [at]) {
      const seal = sealOf(tiles[place] as Tile);
      if (verdict) to[seal] = verdict;
      else delete to[seal];
    }
    setPast([...past, [verdicts, at]]);
    change(to, next);
  };
  const mark = (index: number) => {
    if (isMulti) {
      return decide(verdicts[sealOf(tiles[index] as Tile)] ? undefined : "no", [index], index);
    }
    goTo(index);
    setChosen(chosen.includes(index) ? chosen.filter((one) => one !== index) : [...chosen, index]);
  };
  const undo = () => {
    const last = past.at(-1);
    if (chosen.length) return setChosen([]);
    if (!last) return host.onUndoAnswer();
    setPast(past.slice(0, -1));
    change(...last);
  };
  const move = (key: string) => {
    const [across, down] = STEPS[key as keyof typeof STEPS];
    if (tiles[at + across + down * columns]) goTo(at + across + down * columns);
  };
  const no = isMulti ? `Not ${name}` : NONE;
  const refuse = () => decide(name ? "no" : undefined);
  const save = () => host.onSubmit(replies);
  useShortcuts("Grid", [
    { keys: Object.keys(STEPS), label: "Move", shown: "Arrows", repeats: true, run: move },
    { keys: "Space", label: isMulti ? "Switch between yes and no" : "Select", run: () => mark(at) },
    { keys: "n", label: no, run: refuse },
    { keys: "s", label: "Not sure: leave it unanswered", run: () => decide("unsure") },
    { keys: "y", label: "Take its mark off", run: () => decide(undefined) },
    { keys: "Escape", disabled: !chosen.length, run: () => setChosen([]) },
    { keys: "Enter", label: "Save the page", run: save },
    { keys: "k", label: "Skip the page", run: () => host.onSubmit([]) },
    {
      keys: ["u", "Ctrl+z"],
      label: "Undo the last edit, and then the last page",
      shown: "u",
      run: undo,
    },
  ]);

  const current = tiles[at] as Tile;
  const ofCurrent = verdicts[sealOf(current)];
  const target = chosen.length > 1 ? `the ${chosen.length} selected` : "this one";
  const left = new Map(item.left);
  return (
    <div className={review.row}>
      <div className={review.crops}>
        <div className={review.bar}>
          <Text component="h1" fz="md" fw={400} flex="none">
            {isMulti ? "Does each have" : "Is each of these"}
          </Text>
          <Select
            aria-label="Class"
            size="xs"
            w={240}
            classNames={{ input: css.pageClass }}
            allowDeselect={false}
            disabled={past.length > 0}
            leftSection={name && <ClassDot name={name} />}
            data={item.left.map(([one]) => ({ value: `:${one}`, label: one || NONE }))}
            value={`:${name ?? ""}`}
            renderOption={({ option: { value, label } }) => (
              <Group justify="space-between" wrap="nowrap" w="100%" fz="sm">
                {value === ":" ? label : <ClassName name={label} />}
                <Text size="xs" c="dimmed" flex="none">
                  {count(left.get(value.slice(1)) ?? 0)} left
                </Text>
              </Group>
            )}
            onChange={(to) => to && setSearch({ view: "grid", class: to.slice(1) })}
          />
          <Text size="sm" c="dimmed" ml="auto" truncate>
            {isMulti
              ? "Click those that don't, then save."
              : "Click the odd ones, press their class's key, then save."}
          </Text>
        </div>
        <div
          ref={sheet}
          className={css.sheet}
          data-texts={hasTexts || undefined}
          style={{ "--columns": columns, "--rows": rows } as object}
        >
          {tiles.map((tile, index) => {
            const [seal, verdict] = [sealOf(tile), standing[index]];
            const word = typeof verdict === "object" ? "other" : verdict;
            const settle = (own: number) => setLoaded((all) => ({ ...all, [seal]: own }));
            return (
              <button
                key={seal}
                type="button"
                tabIndex={-1}
                className={css.tile}
                aria-label={`${tile.text ?? `Image ${index + 1}`}: ${word}`}
                aria-current={index === at}
                data-verdict={word}
                style={
                  typeof verdict === "object"
                    ? ({ "--edge": colourOf(verdict.label) } as object)
                    : undefined
                }
                onClick={() => (verdict === "unseen" ? goTo(index) : mark(index))}
              >
                {loaded[seal] === 0 ? (
                  <span className={review.missing}>
                    <ImageOff size={18} />
                    Image missing
                  </span>
                ) : (
                  tile.has_image && (
                    <img
                      src={tileImage(tile)}
                      alt=""
                      draggable={false}
                      onLoad={({ currentTarget: image }) =>
                        settle(image.naturalWidth / image.naturalHeight)
                      }
                      onError={() => settle(0)}
                    />
                  )
                )}
                {tile.text != null && (
                  <span className={css.text} dir="auto" data-text={index}>
                    {tile.text}
                  </span>
                )}
                <b>
                  {typeof verdict === "object" && <ClassName name={verdict.label} />}
                  {verdict === "chosen" && "Selected"}
                  {verdict === "no" && [<X key="icon" size={14} />, isMulti ? "No" : NONE]}
                  {verdict === "unsure" && "Not sure"}
                  {verdict === "unseen" &&
                    clipped.includes(index) && [<EyeOff key="icon" size={14} />, "Click to read"]}
                </b>
              </button>
            );
          })}
        </div>
      </div>
      <aside className={`${review.choices} ${css.beside}`} aria-label="Label">
        <section className={css.preview}>
          {Boolean(loaded[sealOf(current)]) && <img src={thumbnail(current, 768)} alt="" />}
          {current.text != null && <p dir="auto">{current.text}</p>}
        </section>
        <section className={review.votes}>
          <Stack gap={8}>
            {!isMulti && (
              <ClassPicker
                classes={classes}
                title={`The class of ${target}`}
                value={typeof ofCurrent === "object" ? ofCurrent.label : ofCurrent ? null : name}
                onChoose={(label) => decide(label === name ? undefined : { label })}
              />
            )}
            <Group gap={4}>
              <Action maw="100%" shortcut="N" run={refuse}>
                {no}
              </Action>
              <Action shortcut="S" run={() => decide("unsure")}>
                Not sure
              </Action>
            </Group>
          </Stack>
        </section>
        <section>
          <Text component="output" display="block" size="sm" mb={8} data-testid="verdicts">
            <b>{count(confirmed)} to confirm</b>
            <Text span inherit c="dimmed">
              {replies.length > confirmed && ` · ${count(replies.length - confirmed)} corrected`}
              {leftOut > 0 && ` · ${count(leftOut)} left out`}
            </Text>
          </Text>
          <Group gap={4} wrap="nowrap">
            <Action flex={1} variant="filled" shortcut="Enter" run={save}>
              Save the page
            </Action>
            <Action shortcut="K" run={() => host.onSubmit([])}>
              Skip
            </Action>
          </Group>
        </section>
      </aside>
    </div>
  );
}

/** The number of columns in which this many images of one shape are largest. */
function columnsFor(images: number, shape: number): number {
  const height = (columns: number) =>
    Math.min(SHEET_SHAPE / columns / shape, 1 / Math.ceil(images / columns));
  const counts = Array.from({ length: images }, (_, at) => at + 1);
  return counts.reduce((best, one) => (height(one) > height(best) ? one : best));
}

/** A ref for the sheet, and the places of the tiles whose text doesn't fit. */
function useClipped() {
  const sheet = useRef<HTMLDivElement>(null);
  const [clipped, setClipped] = useState<readonly number[]>([]);
  useEffect(() => {
    const texts = [...(sheet.current?.querySelectorAll<HTMLElement>("[data-text]") ?? [])];
    const observer = new ResizeObserver(() => {
      const cut = texts.filter((one) => one.scrollHeight > one.clientHeight + 2);
      setClipped(cut.map((one) => Number(one.dataset.text)));
    });
    for (const one of texts) observer.observe(one);
    return () => observer.disconnect();
  }, []);
  return [sheet, clipped] as const;
}
