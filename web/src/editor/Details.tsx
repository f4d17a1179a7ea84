import { ActionIcon, Flex, Group, Text, TextInput, Tooltip, UnstyledButton } from "@mantine/core";
import { Pencil, ScanText } from "lucide-react";
import { type ReactNode, type Ref, useEffect, useRef } from "react";
import { ClassDot } from "../ui/classes";
import { percent } from "../ui/format";
import css from "./editor.module.css";
import type { Box, Size } from "./geometry";
import { centreOf, heightOf, spanned, widthOf } from "./geometry";
import { cropUrl, useImage } from "./images";
import { alternativesOf, type Shape } from "./model";
import { type Figure, pathOf, WHITE } from "./paint";
import { Action } from "./panel";
import type { Verdict } from "./types";

interface Props {
  shape: Shape;
  figure: Figure;
  /** The row about its mask. */
  children: ReactNode;
  item: string;
  image: HTMLImageElement;
  size: Size;
  shortName: (name: string) => string;
  /** Given on a page, whose boxes have text. */
  textField?: Ref<HTMLInputElement>;
  readsText: boolean;
  decide: (verdict: Verdict) => void;
  rename: (name: string) => void;
  askName: () => void;
  toggleCrowd: () => void;
  type: (text: string) => void;
  readAgain: () => void;
}

const SQUARE = { width: 108, height: 108 };
const LINE = { width: 295, height: 46 };

/** The selected box up close: why it is in doubt, what else it may be, and its text. */
export function Details({ shape, textField, ...props }: Props) {
  const { shown, name, verdict } = shape;
  const standing = shown?.state ?? "drawn by you";
  return (
    <>
      <Flex gap={textField ? 4 : 10} direction={textField ? "column" : "row"} h={SQUARE.height}>
        <Loupe {...props} frame={textField ? LINE : SQUARE} />
        <div className={css.evidence}>
          <Group gap={6} wrap="nowrap" align="center">
            <ClassDot name={name ?? ""} />
            <UnstyledButton fz="sm" fw={600} lh={1.25} title="Rename (L)" onClick={props.askName}>
              {name ?? "No class"} <Pencil size={11} color="var(--mantine-color-dimmed)" />
            </UnstyledButton>
            <Text size="xs" c="dimmed" ml="auto" flex="none">
              {shown?.score?.toFixed(2)}
            </Text>
          </Group>
          <Group gap={4} my={3}>
            {alternativesOf(shape)
              .slice(0, 2)
              .map(([other, share], at) => (
                <Action
                  key={other}
                  size="compact-xs"
                  maw="100%"
                  shortcut={at ? undefined : "X"}
                  title={`Rename to ${other}`}
                  run={() => props.rename(other)}
                >
                  or {props.shortName(other)} {percent(share)}
                </Action>
              ))}
          </Group>
          {(shown?.reasons?.length
            ? shown.reasons
            : [`${standing.charAt(0).toUpperCase()}${standing.slice(1)}.`]
          ).map((reason) => (
            <Text key={reason} size="xs" c="dimmed" lh={1.35}>
              {reason}
            </Text>
          ))}
          {shown?.origin === "mask" && (
            <Text size="xs" lh={1.35} mt={3}>
              Mend the mask, or confirm it. Reject removes the whole object.
            </Text>
          )}
        </div>
      </Flex>
      {textField && (
        <TextInput
          ref={textField}
          size="xs"
          aria-label="Text in the box"
          aria-busy={shape.textIs === "due"}
          placeholder={shape.textIs === "due" ? "Reading the page…" : "Its text (T)"}
          spellCheck={false}
          autoComplete="off"
          maxLength={2000}
          value={shape.text ?? ""}
          onChange={(event) => props.type(event.target.value)}
          onKeyDown={(event) => {
            if (event.nativeEvent.isComposing || event.keyCode === 229) return;
            if (event.key !== "Enter" && event.key !== "Escape") return;
            event.preventDefault();
            event.currentTarget.blur();
            if (event.key === "Enter") props.decide("confirmed");
          }}
          rightSection={
            props.readsText &&
            shape.textIs === "typed" && (
              <Tooltip label="Take the text from the page">
                <ActionIcon
                  size="sm"
                  variant="subtle"
                  color="gray"
                  aria-label="Take the text from the page"
                  onClick={props.readAgain}
                >
                  <ScanText size={14} />
                </ActionIcon>
              </Tooltip>
            )
          }
        />
      )}
      {props.children}
      <Group gap={4} wrap="nowrap" mt="auto">
        <Action
          flex="auto"
          px={4}
          shortcut="Y"
          color="teal"
          pressed={verdict === "confirmed"}
          run={() => props.decide("confirmed")}
        >
          Confirm
        </Action>
        <Action
          flex="auto"
          px={4}
          shortcut="N"
          color="red"
          pressed={verdict === "rejected"}
          run={() => props.decide("rejected")}
        >
          {shown ? "Reject" : "Delete"}
        </Action>
        <Action
          flex="auto"
          px={4}
          shortcut="Q"
          color="yellow"
          title="Neither an object nor background"
          pressed={verdict === "unsure"}
          run={() => props.decide("unsure")}
        >
          Unsure
        </Action>
        <Action
          flex="auto"
          px={4}
          shortcut="C"
          title="Many objects in one box"
          pressed={shape.crowd}
          disabled={!name}
          run={props.toggleCrowd}
        >
          Crowd
        </Action>
      </Group>
    </>
  );
}

type LoupeProps = Pick<Props, "item" | "image" | "size" | "figure"> & { frame: Size };

/** A box enlarged, so that a small one can be judged without zooming. */
function Loupe({ item, image, size, figure, frame }: LoupeProps) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const { box, colour, mask } = figure;
  const zoom = Math.min(frame.width / widthOf(box), frame.height / heightOf(box), 8) / 1.25;
  const [scale, [x, y]] = [zoom * devicePixelRatio, centreOf(box)];
  const [left, top] = [x - frame.width / zoom / 2, y - frame.height / zoom / 2];
  // Of a very large image, the browser has only a reduced copy.
  const isBlurred = image.naturalWidth < size.width * Math.min(scale, 1);
  const part = spanned([left, top], [2 * x - left, 2 * y - top], size).map(Math.round) as Box;
  const [crop] = useImage(isBlurred ? cropUrl(item, part) : image.src);
  // biome-ignore lint/correctness/useExhaustiveDependencies: the rest follows from these.
  useEffect(() => {
    const context = canvas.current?.getContext("2d");
    if (!context) return;
    context.reset();
    context.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
    context.imageSmoothingQuality = "medium";
    if (isBlurred && crop) context.drawImage(crop, part[0], part[1], widthOf(part), heightOf(part));
    else context.drawImage(image, 0, 0, size.width, size.height);
    context.strokeStyle = colour;
    context.lineWidth = 1.5 / zoom;
    context.stroke(pathOf([figure]));
    context.strokeStyle = WHITE;
    context.lineWidth = 1 / zoom;
    if (mask) context.stroke(new Path2D(mask.path(zoom)));
  }, [figure, image, crop, scale]);
  return (
    <canvas
      ref={canvas}
      className={css.loupe}
      style={frame}
      width={frame.width * devicePixelRatio}
      height={frame.height * devicePixelRatio}
    />
  );
}
