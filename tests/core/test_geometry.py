"""A new optional column of a box needs one entry in the registry, and no other edit."""

import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from labelwright.core import geometry
from labelwright.core.dataset import BOXES
from labelwright.core.evidence import CLAIMS
from labelwright.core.labels import LABELS
from tests.core import new_columns

# The schemas are built on import, so the entries are made first, in a process of their own.
REGISTER = """
import polars as pl
from labelwright.core import geometry

geometry.COLUMNS += (
    geometry.BoxColumn("angle", pl.Float32(), left_out="Angles left out"),
    geometry.BoxColumn(
        "anchor", pl.List(pl.Float32()), scale=lambda xy, x, y: [xy[0] * x, xy[1] * y]
    ),
    geometry.BoxColumn("occluded", pl.Boolean()),
)
"""
STORED = ["mask", "text", "track", "box3d", "observed"]


def test_stored_columns_keep_their_names_and_order():
    assert BOXES.names()[10:15] == LABELS.names()[25:30] == STORED
    assert CLAIMS.names()[13:17] == STORED[:4]


def test_only_chosen_polygons_are_scaled():
    masks = ["[[0.5, 0.5, 1, 0.5, 1, 1]]", "[[1, 1, 2, 2, 3, 1]]", None, '{"counts": "1"}']
    boxes = pl.DataFrame({"mask": masks, "chosen": [True, False, True, True]})
    (scaled,) = geometry.scaled(boxes, pl.col("chosen"), pl.lit(10), pl.lit(20))
    assert json.loads(scaled[0]) == [[5, 10, 10, 10, 10, 20]]
    assert scaled[1:].to_list() == masks[1:]


@pytest.mark.parametrize("journey", ["photos", "tracks"])
def test_a_new_column_travels_with_its_box(journey, tmp_path):

    # A project from before the columns were registered.
    digest = new_columns.plain_project(tmp_path / "before")
    script = f"{REGISTER}\nfrom tests.core import new_columns\nnew_columns.run()"
    done = subprocess.run(
        [sys.executable, "-c", script, journey, str(tmp_path), digest],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
