"""Fit the weights of the box features, on images that no benchmark scores.

python benchmarks/fit_box_features.py DATA WORK [--write]
"""

import argparse
import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from domains import FITTING_SETS, Scene, fitting_scenes
from sklearn.linear_model import LogisticRegression

from labelwright.core import pictures
from labelwright.core.items import content_id
from labelwright.core.ontology import Ontology
from labelwright.core.settings import Tiling
from labelwright.detection.steps.detect import TiledDetector
from labelwright.detection.steps.presets import PRESETS
from labelwright.methods import box_features, scoring
from labelwright.methods.merging import merge_tiles
from labelwright.methods.overlaps import find_overlaps
from labelwright.pipeline.placement import Placement
from labelwright.sources.checkpoint import locate
from labelwright.sources.registry import open_detector
from labelwright.store.cache import ArrayCache

# The street photos and mosaics hold most boxes, and would otherwise decide everything.
DOMAIN_WEIGHTS = {"street_coco": 0.3, "mosaic": 0.25, "enlarged": 1.5}
# Faint wrong boxes are nearly all of the rows; one in this many stands for the rest.
THINNING = 10


def class_lists(scenes: list[Scene]) -> list[list[str]]:
    """Lists of the lengths that users type, over the commonest classes."""
    counts = Counter(str(n) for s in scenes if s.domain in FITTING_SETS for n in s.names)
    names = [name for name, _ in counts.most_common(46)]
    random.Random(0).shuffle(names)
    return [list(map(str, part)) for part in np.split(names, [12, 22, 30, 36, 41, 44])]


def candidates(scenes: list[Scene], names: list[str], cache: ArrayCache) -> pl.DataFrame:
    fast = PRESETS["fast"]
    checkpoint, runtime = locate(fast.detector), Placement(int8=fast.int8).runtime
    detector = open_detector(checkpoint, Ontology.from_names(names).classes, runtime)
    source = TiledDetector("detector", checkpoint, detector, Tiling())
    tables = []
    for number, scene in enumerate(scenes):
        item = content_id(scene.path)
        observed = cache.get(source.cache_key, item)
        if observed is None:
            observed = source.observe(pictures.load(scene.path))
            cache.put(source.cache_key, item, observed)
        found = source.detections(observed)
        winner = merge_tiles(found)
        kept = found.take(np.unique(winner))
        pairs = find_overlaps(kept.boxes, 0.5)
        features = box_features.box_features(
            found, winner, pairs, observed["views"], detector.card.pivot
        )
        outcome = np.zeros(len(kept), np.int8)
        for index, name in enumerate(names):
            rows, true = kept.classes == index, scene.names == name
            truth, crowds = scene.boxes[true & ~scene.crowd], scene.boxes[true & scene.crowd]
            outcome[rows] = scoring.match(kept.boxes[rows], truth, crowds, np.array([0.5]))[:, 0]
        columns = {name: values.astype(np.float32) for name, values in features.items()}
        tables.append(
            pl.DataFrame({**columns, "outcome": outcome}).with_columns(
                name=pl.Series(np.array(names)[kept.classes], dtype=pl.String),
                domain=pl.lit(scene.domain),
                scene=number,
            )
        )
    return pl.concat(tables)


def fit(table: pl.DataFrame) -> dict[str, float]:
    table = table.filter(pl.col("outcome") != scoring.IGNORED)
    faint = ((table["outcome"] == scoring.WRONG) & (table["score"] < -1.3)).to_numpy()
    rows = ~faint | (np.random.default_rng(0).random(len(table)) < 1 / THINNING)
    weights = table["domain"].replace_strict(DOMAIN_WEIGHTS, default=1.0).to_numpy()
    weights = weights * np.where(faint, THINNING, 1)
    features = table.drop("outcome", "name", "domain", "scene")
    model = LogisticRegression(C=0.3, solver="newton-cholesky").fit(
        features.to_numpy()[rows].astype(float), table["outcome"].to_numpy()[rows], weights[rows]
    )
    values = [*model.intercept_, *model.coef_[0]]
    return {
        n: round(float(v), 3) for n, v in zip(["constant", *features.columns], values, strict=True)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="keeps the made images and the model's outputs")
    parser.add_argument("--write", action="store_true", help="replace the weights that ship")
    options = parser.parse_args()
    scenes = fitting_scenes(options.data, options.work / "pictures")
    cache = ArrayCache(options.work / "cache")
    table = pl.concat(candidates(scenes, names, cache) for names in class_lists(scenes))
    table.write_parquet(options.work / "candidates.parquet")
    text = json.dumps(fit(table), indent=2) + "\n"
    print(text)
    if options.write:
        Path(box_features.__file__).with_suffix(".json").write_text(text)


if __name__ == "__main__":
    main()
