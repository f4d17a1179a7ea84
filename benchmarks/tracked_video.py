"""Label a MOT sequence's frames, encoded as an MP4: per frame, tracked, and from key frames.

    python benchmarks/tracked_video.py DATA [--preset fast] [--key-frames 5]

Both timed runs start from an empty project; the per-frame labels come from the first one's cache.
"""

import argparse
import tempfile
from pathlib import Path

import av
from measuring import labelwright, print_table
from mot_scoring import f1, read_boxes
from PIL import Image

SEQUENCE, RATE = "TUD-Stadtmitte", 25


def encode(frames: Path, video: Path) -> None:
    with av.open(video, "w") as container:
        stream = container.add_stream("libx264", RATE, {"crf": "18"})
        files = sorted(frames.iterdir())
        stream.width, stream.height = Image.open(files[0]).size
        for file in files:
            frame = av.VideoFrame.from_image(Image.open(file))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--preset", default="standard")
    parser.add_argument("--key-frames", type=int, default=5)
    given = parser.parse_args()
    home = given.data / "mot" / SEQUENCE
    truth, rows = read_boxes(home / "gt/gt.txt", truth=True), []
    with tempfile.TemporaryDirectory() as scratch:
        video = Path(scratch, "clip.mp4")
        encode(home / "img1", video)
        for name, project, flags in (
            ("tracked", "all", ()),
            (f"every {given.key_frames}th frame", "key", ("--key-frames", given.key_frames)),
            ("per frame (cached)", "all", ("--no-tracks",)),
        ):
            folder, out = Path(scratch, project), Path(scratch, f"out-{len(rows)}")
            asked = ("--classes", "person", "--preset", given.preset, *flags)
            run = labelwright(folder, "label", video, *asked)
            labelwright(folder, "export", out, "--format", "mot", "--no-pictures")
            score = f1(read_boxes(out / "clip/gt/gt.txt"), truth)
            rows.append((name, score, run.output["computed"], run.seconds, run.peak_gb))
    print_table(("labels", "F1", "frames computed", "seconds", "peak GB"), rows)
    print(f"\nKey frames are {rows[0][3] / rows[1][3]:.1f} times as fast.")


if __name__ == "__main__":
    main()
