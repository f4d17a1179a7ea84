import { ImageOff } from "lucide-react";
import { useState } from "react";
import { mediaUrl, type Schemas } from "../api/client";
import { useClassColour } from "../ui/classes";
import styles from "./Thumbnail.module.css";

type Corners = readonly [number, number, number, number];
type Drawn = Pick<Schemas["ShownBox"], "name"> & { box: Corners } & Partial<
    Pick<Schemas["ShownBox"], "state" | "matches">
  >;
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
export function Crop({
  box,
  name = null,
  state,
  ...picture
}: Picture & Partial<Drawn> & { box: Corners }) {
  const [x1, y1, x2, y2] = box;
  const margin = MARGIN * Math.max(x2 - x1, y2 - y1, 1);
  const frame: Corners = [
    Math.max(x1 - margin, 0),
    Math.max(y1 - margin, 0),
    Math.min(x2 + margin, picture.width ?? Infinity),
    Math.min(y2 + margin, picture.height ?? Infinity),
  ];
  return <Framed {...picture} cut={box} frame={frame} boxes={[{ box, name, state }]} />;
}

type FramedProps = Picture & { frame: Corners | null; cut?: Corners; boxes: readonly Drawn[] };

function Framed({ item, size = 256, frame, cut, boxes }: FramedProps) {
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
    <div className={styles.thumbnail} data-ready={isMissing || loaded === item || undefined}>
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
          {boxes.map(({ box: [x1, y1, x2, y2], name, state, matches }, at) => (
            <rect
              // biome-ignore lint/suspicious/noArrayIndexKey: two boxes can be identical.
              key={at}
              x={x1}
              y={y1}
              width={Math.max(x2 - x1, 0)}
              height={Math.max(y2 - y1, 0)}
              color={colourOf(state === "ignored" ? null : name)}
              data-state={state}
              data-other={matches === false || undefined}
            />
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
