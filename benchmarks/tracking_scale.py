"""Add, track and export an hour of made-up detections: 30 frames a second, 20 objects a frame.

python benchmarks/tracking_scale.py [--minutes 60]
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from measuring import labelwright, print_table

RATE, OBJECTS, LIFE, WIDTH, HEIGHT = 30, 20, 450, 1920, 1080
MISSED = 0.05


def write_sequence(home: Path, frames: int) -> None:
    """Each object crosses the frame in 15 s, and another then takes its place."""
    generator = np.random.default_rng(0)
    frame, slot = np.divmod(np.arange(frames * OBJECTS), OBJECTS)
    life, age = np.divmod(frame + slot * LIFE // OBJECTS, LIFE)
    who = life * OBJECTS + slot
    start, end = generator.uniform(0, (WIDTH - 100, HEIGHT - 250), (2, who.max() + 1, 2))
    sides = generator.uniform(80, 220, (who.max() + 1, 1)) * (0.4, 1)
    boxes = np.hstack([start[who] + (end - start)[who] * age[:, None] / LIFE, sides[who]])
    boxes += generator.normal(0, 0.02, boxes.shape) * boxes[:, 3:]
    scores = generator.beta(8, 2, len(who))
    # Clutter takes the place of as many detections as are missed.
    false = generator.random(len(who)) < MISSED
    boxes[false, :2] = generator.uniform(0, (WIDTH - 100, HEIGHT - 250), (false.sum(), 2))
    scores[false] = generator.beta(2, 4, false.sum())
    lines = pl.DataFrame(boxes).select(pl.Series("frame", frame + 1), pl.lit(-1), pl.all())
    lines = lines.with_columns(score=scores, x=-1, y=-1, z=-1)
    (home / "det").mkdir(parents=True)
    lines.write_csv(home / "det/det.txt", include_header=False, float_precision=3)
    stated = f"frameRate={RATE}\nseqLength={frames}\nimWidth={WIDTH}\nimHeight={HEIGHT}\n"
    (home / "seqinfo.ini").write_text(f"[Sequence]\n{stated}")
    print(f"{len(who):,} detections of {len(np.unique(who)):,} objects.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    with tempfile.TemporaryDirectory() as scratch:
        home, project = Path(scratch, "hour"), Path(scratch, "project")
        # A child's peak memory starts from its parent's, so another process makes the data.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_sequence, home, int(parser.parse_args().minutes * 60 * RATE)).result()
        steps = {
            "add": labelwright(project, "add", home, "--as", "machine"),
            "label": labelwright(project, "label"),
            "export": labelwright(project, "export", Path(scratch, "out"), "--format", "mot"),
        }
    print(*steps["label"].output["notes"], f"Boxes exported: {steps['export'].output['boxes']:,}.")
    print_table(
        ("step", "seconds", "peak GB"), ((n, s.seconds, s.peak_gb) for n, s in steps.items())
    )


if __name__ == "__main__":
    main()
