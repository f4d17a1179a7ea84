import { Menu, Text, UnstyledButton } from "@mantine/core";
import { Pause, Play, StepBack, StepForward } from "lucide-react";
import type { PointerEvent, ReactNode } from "react";
import { Tool } from "../editor/Canvas";
import { clamp } from "../editor/geometry";
import { useTrackColour } from "./colours";
import type { Editing } from "./editing";
import { frameAt, runsOf, type Track } from "./model";
import css from "./tracks.module.css";

/** The first place on a bar, and the one after its last. */
type Range = [from: number, to: number];

const SPEEDS = [0.25, 0.5, 1, 2, 4];
const OVERVIEW_LANES = 6;

/** The player's controls, a bar of the whole clip, and a closer one of the track in hand. */
export function Timeline({ editing, play }: { editing: Editing; play: () => void }) {
  const { item, player, track, partner, stretch } = editing;
  const colourOf = useTrackColour(item.classes);
  const inHand = [track ?? [], partner ?? []].flat();
  const [start, end] = [
    Math.min(...inHand.map((one) => one.start)),
    Math.max(...inHand.map((one) => one.end)),
  ];
  const margin = Math.max(Math.round((end - start) / 8), Math.round(item.pace), 2);
  const whole: Range = [0, item.length];
  const close: Range = inHand.length
    ? [Math.max(start - margin, 0), Math.min(end + 1 + margin, item.length)]
    : whole;
  const seek = (place: number) => void player.seek(place);
  return (
    <div className={css.timeline}>
      <div className={css.controls}>
        <Tool icon={StepBack} label="Previous frame (←)" run={() => seek(player.wanted - 1)} />
        <Tool
          icon={player.playing ? Pause : Play}
          label={player.playing ? "Pause (Space)" : "Play (Space)"}
          run={play}
        />
        <Tool icon={StepForward} label="Next frame (→)" run={() => seek(player.wanted + 1)} />
        <Menu position="top" returnFocus={false}>
          <Menu.Target>
            <UnstyledButton fz="xs" c="dimmed" w={38} ta="center" aria-label="Speed">
              {player.speed}×
            </UnstyledButton>
          </Menu.Target>
          <Menu.Dropdown>
            {SPEEDS.map((speed) => (
              <Menu.Item key={speed} onClick={() => player.setSpeed(speed)}>
                {speed}×
              </Menu.Item>
            ))}
          </Menu.Dropdown>
        </Menu>
      </div>
      <Text size="xs" c="dimmed">
        Clip
      </Text>
      <Bar label="Frame" range={whole} place={player.place} seek={seek}>
        <svg
          className={css.lane}
          viewBox={`0 0 ${item.length} ${OVERVIEW_LANES}`}
          preserveAspectRatio="none"
          aria-hidden
        >
          {inHand.length > 0 && (
            <rect
              className={css.close}
              x={close[0]}
              width={close[1] - close[0]}
              height={OVERVIEW_LANES}
            />
          )}
          {editing.tracks.filter(editing.isShown).map((one, at) => (
            <rect
              key={one.track}
              x={one.start}
              width={one.end - one.start + 1}
              y={(at % OVERVIEW_LANES) + 0.2}
              height={0.6}
              fill={colourOf(one)}
              opacity={one.right === null ? 0.4 : one.right ? 1 : 0.12}
            />
          ))}
        </svg>
      </Bar>
      <Text size="xs" className={css.clock} data-testid="clock">
        Frame {frameAt(stretch, player.place)?.number ?? "…"} ·{" "}
        {(player.place / item.pace).toFixed(1)} s
      </Text>
      <Text size="xs" c="dimmed">
        {track ? `Track ${track.track}` : "No track"}
      </Text>
      <Bar label="Frame of the track" range={close} place={player.place} seek={seek}>
        {inHand.map((one) => (
          <Lane key={one.track} track={one} range={close} colour={colourOf(one)} />
        ))}
      </Bar>
    </div>
  );
}

type BarProps = {
  label: string;
  range: Range;
  place: number;
  seek: (place: number) => void;
  children: ReactNode;
};

/** A bar that is dragged to scrub. The editor's arrow keys step through it. */
function Bar({ label, range: [from, to], place, seek, children }: BarProps) {
  const scrub = ({ currentTarget, clientX }: PointerEvent) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    seek(clamp(Math.floor(from + ((clientX - left) / width) * (to - from)), from, to - 1));
  };
  return (
    <div
      className={css.bar}
      role="slider"
      tabIndex={-1}
      aria-label={label}
      aria-valuemin={from + 1}
      aria-valuemax={to}
      aria-valuenow={clamp(place + 1, from + 1, to)}
      onPointerDown={(event) => {
        event.currentTarget.setPointerCapture(event.pointerId);
        scrub(event);
      }}
      onPointerMove={(event) =>
        event.currentTarget.hasPointerCapture(event.pointerId) && scrub(event)
      }
    >
      {children}
      {place >= from && place < to && (
        <i style={{ left: `${(100 * (place - from + 0.5)) / (to - from)}%` }} />
      )}
    </div>
  );
}

/** A track along a range: solid where its frames show it, thin where not, and ticked at key frames. */
export function Lane({
  track,
  range: [from, to],
  colour,
}: {
  track: Track;
  range: Range;
  colour: string;
}) {
  const where = (flags: boolean[]) => track.places.filter((_, row) => flags[row]);
  return (
    <svg
      className={css.lane}
      viewBox={`${from} 0 ${to - from} 10`}
      preserveAspectRatio="none"
      fill={colour}
      aria-hidden
    >
      <rect x={track.start} width={track.end - track.start + 1} y={4.4} height={1.2} />
      {runsOf(where(track.seen)).map(([first, last]) => (
        <rect key={first} x={first} width={last - first + 1} y={2.5} height={5} />
      ))}
      {where(track.keys).map((place) => (
        <line
          key={place}
          className={css.keyFrame}
          x1={place + 0.5}
          x2={place + 0.5}
          y1={1}
          y2={9}
          data-testid="key-frame"
        />
      ))}
    </svg>
  );
}
