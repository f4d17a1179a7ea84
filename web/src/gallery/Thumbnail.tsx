import { ImageOff } from "lucide-react";
import { useState } from "react";
import { mediaUrl, type Schemas } from "../api/client";
import { useClassColour } from "../ui/classes";
import { Outline, type Outlined } from "../ui/Outline";
import styles from "./Thumbnail.module.css";

type Corners = readonly [number, number, number, number];
type Drawn = Outlined & Partial<Pick<Schemas["ShownBox"], "state" | "matches">>;
type Picture = {
  item: string;
  width: number | null | undefined;
  height: number | null | undefined;
  /** About how many pixels wide it is shown. */
  size?: number;
};

// The server cuts a crop with this share of its box's longer side around it.
const MARGIN = 0.15;
const SIDES = [128, 256, 384, 512, 768, 1024];

/** An image with its boxes, which fills its parent. Unresolved boxes are dashed. */
export function Thumbnail({ boxes = [], ...picture }: Picture & { boxes?: readonly Drawn[] }) {
  const { width, height } = picture;
  return (
    <Framed {...picture} frame={width && height ? [0, 0, width, height] : null} boxes={boxes} />
  );
}

/** One box with a little of its surroundings, which fills its parent. */
export function Crop({ item, width, height, size, ...drawn }: Picture & Drawn) {
  const picture = { item, width, height, size };
  const box = drawn.box as Corners;
  const [x1, y1, x2, y2] = box;
  const margin = MARGIN * Math.max(x2 - x1, y2 - y1, 1);
  const frame: Corners = [
    Math.max(x1 - margin, 0),
    Math.max(y1 - margin, 0),
    Math.min(x2 + margin, picture.width ?? Infinity),
    Math.min(y2 + margin, picture.height ?? Infinity),
  ];
  return <Framed {...picture} cut={box} frame={frame} boxes={[{ ...drawn, matches: true }]} />;
}

type FramedProps = Picture & { frame: Corners | null; cut?: Corners; boxes: readonly Drawn[] };

function Framed({ item, width, height, size = 256, frame, cut, boxes }: FramedProps) {
  const colourOf = useClassColour();
  const side = SIDES.find((one) => one >= size * devicePixelRatio) ?? SIDES.at(-1);
  const source = mediaUrl("/api/thumbnail", { item, side, box: cut?.join() });
  const [failure, setFailure] = useState<{ source: string; why?: string }>();
  const [loaded, setLoaded] = useState<string>();

  // An image's error doesn't say why, so the server is asked again.
  async function explain() {
    if (failure?.why) return;
    const reply = await fetch(source)
      .then((one) => one.json())
      .catch(() => null);
    setFailure({ source, why: reply?.error });
  }

  const isMissing = failure?.source === source;
  return (
    <div
      className={styles.thumbnail}
      data-crop={Boolean(cut) || undefined}
      data-ready={isMissing || loaded === item || undefined}
    >
      {!isMissing && (
        <img
          src={source}
          alt=""
          draggable={false}
          decoding="async"
          onLoad={() => setLoaded(item)}
          onError={() => setFailure({ source })}
        />
      )}
      {frame && (
        <svg
          viewBox={`${frame[0]} ${frame[1]} ${frame[2] - frame[0]} ${frame[3] - frame[1]}`}
          aria-hidden
        >
          {boxes.map((drawn, at) => (
            <g
              // biome-ignore lint/suspicious/noArrayIndexKey: two boxes can be identical.
              key={at}
              color={colourOf(drawn.state === "ignored" ? null : (drawn.name ?? null))}
              data-other={drawn.matches === false || undefined}
            >
              <Outline
                object={drawn}
                image={{ width: width ?? frame[2], height: height ?? frame[3] }}
                scale={
                  (size * devicePixelRatio) / Math.max(frame[2] - frame[0], frame[3] - frame[1])
                }
                data-state={drawn.state}
              />
            </g>
          ))}
        </svg>
      )}
      {isMissing && (
        <span className={styles.missing} title={failure.why} onPointerEnter={explain}>
          <ImageOff size={18} />
          Image missing
        </span>
      )}
    </div>
  );
}
