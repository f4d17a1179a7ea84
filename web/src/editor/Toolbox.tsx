/** The choice of tool: its buttons and keys, its options, and the line that says how it is used. */

import { Divider, Loader, SegmentedControl, Slider, Text } from "@mantine/core";
import { Brush, Eraser, Pentagon, RotateCw, SquareDashed, WandSparkles } from "lucide-react";
import { type ReactNode, useEffect, useState } from "react";
import { useShortcuts } from "../keys/shortcuts";
import { Tool, useHeldKeys } from "./Canvas";
import css from "./editor.module.css";
import { clamp } from "./geometry";
import type { Mode } from "./model";
import type { Figure } from "./paint";
import { modeOf } from "./tools";

const TOOLS = [
  { name: "box", key: "d", icon: SquareDashed, label: "Select, and draw boxes" },
  { name: "wand", key: "s", icon: WandSparkles, label: "Click to segment" },
  { name: "polygon", key: "o", icon: Pentagon, label: "Polygon" },
  { name: "brush", key: "b", icon: Brush, label: "Brush" },
  { name: "eraser", key: "w", icon: Eraser, label: "Eraser" },
] as const;
const MODES = [
  { value: "new", label: "New" },
  { value: "add", label: "Add" },
  { value: "cut", label: "Cut" },
];
// In screen pixels.
const [THINNEST, WIDEST] = [2, 160];

export type ToolName = (typeof TOOLS)[number]["name"];
/** The tool in hand, with its options. `turns` says whether upright boxes can be turned too. */
export type Kit = { tool: ToolName; mode: Mode; width: number; turns: boolean };

// It carries over from one image to the next.
let habit: Kit = { tool: "box", mode: "new", width: 24, turns: false };

const paints = (tool: ToolName) => tool === "brush" || tool === "eraser";

/** The reviewer's kit, and the function that changes it. */
export function useKit(first?: ToolName): [Kit, (changes: Partial<Kit>) => void] {
  const [kit, setKit] = useState<Kit>({ ...habit, mode: "new", tool: first ?? habit.tool });
  useEffect(() => {
    habit = kit;
  }, [kit]);
  return [kit, (changes) => setKit((was) => ({ ...was, ...changes }))];
}

type Props = {
  kit: Kit;
  change: (changes: Partial<Kit>) => void;
  /** Turns the selected box by some degrees. */
  turn: (degrees: number) => void;
  enabled: boolean;
  /** The buttons between the tools and their options. */
  children: ReactNode;
};

/** The tools' buttons, and the options of the one in hand. */
export function Toolbox({ kit, change, turn, enabled, children }: Props) {
  const { tool, width, turns } = kit;
  const held = useHeldKeys();
  const choose = (name: ToolName) => change({ tool: name === tool ? "box" : name, mode: "new" });
  const adjust = (key: string) => {
    const sign = ".>".includes(key) ? 1 : -1;
    if (!paints(tool)) return turn(sign * ("<>".includes(key) ? 15 : 1));
    change({ width: clamp(Math.round(width * 1.25 ** sign + sign / 2), THINNEST, WIDEST) });
  };
  useShortcuts(
    "Tools",
    [
      ...TOOLS.map(({ name, key, label }) => ({ keys: key, label, run: () => choose(name) })),
      {
        keys: "j",
        label: "Show the handle that turns a box",
        run: () => change({ turns: !turns }),
      },
      { keys: [",", "."], label: "Turn the box, or size the brush", repeats: true, run: adjust },
      { keys: ["<", ">"], label: "Turn it by 15°", repeats: true, run: adjust },
    ],
    enabled,
  );
  return (
    <>
      {TOOLS.map(({ name, key, icon, label }) => (
        <Tool
          key={name}
          icon={icon}
          label={`${label} (${key.toUpperCase()})`}
          on={tool === name}
          run={() => choose(name)}
        />
      ))}
      <Divider orientation="vertical" m={6} />
      {children}
      <Divider orientation="vertical" m={6} />
      <div className={css.options}>
        {tool === "box" && (
          <Tool
            icon={RotateCw}
            label="Show the handle that turns a box (J)"
            on={turns}
            run={() => change({ turns: !turns })}
          />
        )}
        {(tool === "wand" || tool === "polygon") && (
          <SegmentedControl
            size="xs"
            p={2}
            aria-label="What it does"
            data={MODES}
            value={modeOf({ shift: held.shiftKey, alt: held.altKey }, kit.mode)}
            onChange={(mode) => change({ mode: mode as Mode })}
            // A field with the focus would take the editor's keys.
            onFocus={({ target }) => target.matches(":focus-visible") || target.blur()}
          />
        )}
        {paints(tool) && (
          <>
            <Slider
              w={96}
              size="xs"
              label={null}
              thumbLabel="Brush size"
              min={THINNEST}
              max={WIDEST}
              value={width}
              onChange={(next) => change({ width: next })}
            />
            <Text size="xs" c="dimmed" w={42}>
              {width} px
            </Text>
          </>
        )}
      </div>
    </>
  );
}

type HintProps = { kit: Kit; selected?: Figure; isSketching: boolean; status: string | null };

/** The line under the image that says what the pointer and keys do at this moment. */
export function Hints({ status, ...props }: HintProps) {
  return (
    <div className={css.hints} data-testid="hints">
      {hintsFor(props).map(([keys, does]) => (
        <span key={keys}>
          <b>{keys}</b> {does}
        </span>
      ))}
      {status && (
        <span className={css.late} data-end>
          <Loader size={10} color="gray" /> {status}
        </span>
      )}
    </div>
  );
}

function hintsFor({ kit, selected, isSketching }: Omit<HintProps, "status">): string[][] {
  const when = (holds: unknown, ...hints: string[][]) => (holds ? hints : []);
  const name = selected?.caption.replace(/\?$/, "");
  const another = ["Ctrl+click", "select"];
  const does = { new: "a new object", add: "add to the mask", cut: "cut from the mask" }[kit.mode];
  switch (kit.tool) {
    case "box":
      return [
        ["Drag", "draw a box"],
        ...when(!selected, ["Click", "select"]),
        ...when(selected, ["Ctrl+drag", "draw over it"]),
        ["Shift+click", "segment"],
        ...when(selected, ["Comma or period", "turn"]),
        ...when(selected?.keypoints, ["Alt+click a point", "hidden or visible"]),
        ["Right-drag", "pan"],
      ];
    case "wand":
      return [
        ["Click or drag", does],
        ...when(selected, ["Shift+click", "add"], ["Right-click", "cut"]),
        ...when(selected?.mask, ["Same spot", "next guess"]),
        another,
      ];
    case "polygon":
      if (isSketching)
        return [
          ["Click or drag", "go on"],
          ["Enter or the first point", "close"],
          ["Backspace", "take a point back"],
          ["Esc", "cancel"],
        ];
      return [
        ["Click", does],
        ...when(selected, ["Shift+click", "a part"]),
        ...when(
          selected?.mask,
          ["Alt+click", "a hole"],
          ["Drag", "a point or side"],
          ["Right-click", "delete a point"],
        ),
        another,
      ];
    case "brush":
      return [
        ["Drag", selected ? `paint on ${name}` : "paint a new object"],
        ...when(selected, ["Alt+drag", "erase"], ["Esc", "start another object"]),
        ["Comma or period", "size"],
        another,
      ];
    case "eraser":
      return [
        ...when(selected?.mask, ["Drag", `erase from ${name}`], ["Alt+drag", "paint"]),
        ["Comma or period", "size"],
        another,
      ];
  }
}
