import { Box, Group, Text, UnstyledButton } from "@mantine/core";
import { Pencil } from "lucide-react";
import { cropUrl } from "../editor/images";
import { Action } from "../editor/panel";
import { count } from "../ui/format";
import { useTrackColour } from "./colours";
import type { Editing } from "./editing";
import { boxAt, frameAt, type Track } from "./model";
import css from "./tracks.module.css";

const GLIMPSES = 5;

type Props = { editing: Editing; track: Track; askName: () => void };

/** The track in hand: crops from its start to its end, its standing, and what can be done to it. */
export function TrackDetails({ editing, track, askName }: Props) {
  const act = (action: () => unknown) => () => void editing.act(action);
  const colourOf = useTrackColour(editing.item.classes);
  const unseen = track.boxes - track.observed;
  const verdict = track.right === null ? "Split" : track.right ? "Confirmed" : "Rejected";
  return (
    <>
      <Group gap={6} wrap="nowrap">
        <Box w={10} h={10} bdrs={3} flex="none" bg={colourOf(track)} />
        <UnstyledButton fz="sm" fw={600} miw={0} title="Rename (L)" onClick={askName}>
          <Text inherit lineClamp={1}>
            {track.name} {track.track} <Pencil size={11} color="var(--mantine-color-dimmed)" />
          </Text>
        </UnstyledButton>
        <Text size="xs" c="dimmed" ml="auto" flex="none">
          {track.score?.toFixed(2)}
        </Text>
      </Group>
      {editing.item.has_images && <Glimpses editing={editing} track={track} />}
      <Text size="xs" c="dimmed" lineClamp={2}>
        Frames {track.first} to {track.last}
        {unseen ? `, unseen on ${count(unseen)}.` : "."}
        {!track.keep && track.right === null && " The model dropped it."}
        {!track.edited &&
          track.reviewers.length > 0 &&
          ` ${verdict} by ${track.reviewers.join(" and ")}.`}
      </Text>
      <Group gap={4} mt="auto">
        {editing.mode.is === "joining" ? (
          <>
            <Action flex={1} variant="filled" shortcut="J" run={act(() => editing.join())}>
              Join
            </Action>
            <Action flex={1} shortcut="Esc" run={act(() => editing.escape())}>
              Cancel
            </Action>
          </>
        ) : (
          <>
            <Action
              flex={1}
              shortcut="Y"
              color="teal"
              pressed={track.right === true}
              run={act(() => editing.decide(true))}
            >
              Confirm
            </Action>
            <Action
              flex={1}
              shortcut="N"
              color="red"
              pressed={track.right === false}
              run={act(() => editing.decide(false))}
            >
              Reject
            </Action>
          </>
        )}
      </Group>
    </>
  );
}

/** A few crops along a track, which show at a glance whether it stays on one object. */
function Glimpses({ editing, track }: Omit<Props, "askName">) {
  const seen = track.places.filter((_, row) => track.seen[row]);
  const spread = Array.from(
    { length: GLIMPSES },
    (_, at) => seen[Math.round((at * (seen.length - 1)) / (GLIMPSES - 1))] ?? [],
  );
  return (
    <div className={css.glimpses}>
      {[...new Set(spread.flat())].map((place) => {
        const [frame, here] = [frameAt(editing.stretch, place), boxAt(track, place)];
        return (
          frame &&
          here && (
            <UnstyledButton
              key={place}
              title={`Frame ${frame.number}`}
              onClick={() => editing.player.seek(place)}
            >
              <img src={cropUrl(frame.item, here.box)} alt="" />
            </UnstyledButton>
          )
        );
      })}
    </div>
  );
}
