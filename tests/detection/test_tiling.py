from dataclasses import dataclass, field

import numpy as np
import pytest
from PIL import Image

from labelwright.core.boxes import box_sizes, inside, iou
from labelwright.core.items import fingerprint
from labelwright.core.ontology import ObjectClass
from labelwright.core.settings import Tiling
from labelwright.detection.steps.detect import TiledDetector
from labelwright.methods.tiling import MOST_TILES, search_tiles
from labelwright.sources.checkpoint import locate
from tests.blobs import GREEN, RED, BlobDetector, calls, save_detector


def search(width, height, objects):
    """The views chosen, the objects found and the passes made by a detector of limited reach."""
    objects, passes = np.array(objects, np.float32).reshape(-1, 4), {}

    def look(view):
        shown = box_sizes(objects).max(axis=1) >= box_sizes(view).max() / 40
        shown &= inside(objects, view[None])[:, 0] > 0.999
        passes[tuple(view)] = shown
        return objects[shown], np.ones(shown.sum())

    views = search_tiles(width, height, 640, 0.2, look)
    found = np.any([look(view) and passes[tuple(view)] for view in views], axis=0)
    return views, found, len(passes)


def scattered(count, side, width, height):
    corners = np.random.default_rng(0).random((count, 2)) * (width - side, height - side)
    return np.hstack([corners, corners + side]).tolist()


@pytest.mark.parametrize("size", [(4000, 4000), (12000, 8400), (30000, 700)])
@pytest.mark.parametrize("count", [1, 300])
def test_tiny_objects_are_found_in_a_huge_image_however_rare(size, count):
    _, found, _ = search(*size, scattered(count, 20, *size))
    assert found.all()


def test_a_photo_of_large_objects_takes_a_few_passes():
    views, found, passes = search(4000, 3000, scattered(4, 700, 4000, 3000))
    assert (len(views), found.all()) == (1, True)
    assert passes <= 7


@pytest.mark.parametrize(("side", "most"), [(20, 55), (80, 11)])
def test_large_objects_do_not_hide_common_smaller_ones(side, most):
    objects = [[0, 0, 900, 900], *scattered(200, side, 4000, 3000)]
    _, found, passes = search(4000, 3000, objects)
    assert found.all()
    assert passes <= most


def test_the_passes_are_bounded():
    assert search(40000, 40000, [])[2] < 1.1 * MOST_TILES


class NearSighted(BlobDetector):
    def observe(self, view):
        seen = super().observe(view)
        kept = box_sizes(seen["boxes"]).max(axis=1) > 1 / 20
        return {name: rows[kept] for name, rows in seen.items()}


@dataclass
class Work:
    pixels: Image.Image | None
    entries: dict = field(default_factory=dict)

    def stored(self, key):
        return self.entries.get(key)

    def store(self, key, arrays):
        self.entries[key] = arrays
        return arrays


@pytest.fixture
def source(tmp_path):
    checkpoint = locate(str(save_detector(tmp_path / "model")))

    def make(name, **tiling):
        detector = NearSighted(checkpoint, [ObjectClass(name=name)], None)
        return TiledDetector("detector", checkpoint, detector, Tiling(size=64, **tiling))

    return make


def test_another_class_runs_only_the_tiles_that_are_missing(source):
    work = Work(Image.new("RGB", (400, 300)))
    work.pixels.paste(RED, (20, 20, 150, 150))
    work.pixels.paste(GREEN, (300, 200, 305, 205))
    red, green = source("red"), source("green")
    log = red.checkpoint.folder

    assert len(red.observed(work)["views"]) == 1
    assert calls(log) == 7
    observed = green.observed(work)
    assert iou(green.detections(observed).boxes, np.array([[300, 200, 305, 205]])).max() > 0.99
    assert calls(log) == len(observed["views"]) + len(observed["spare"])

    # Each class gets what it would have got alone, without the image.
    work.pixels = None
    assert len(red.observed(work)["views"]) == 1
    np.testing.assert_array_equal(green.observed(work)["views"], observed["views"])


def test_max_tiles_fixes_the_grid_and_earlier_entries_stay_in_use(source):
    work = Work(Image.new("RGB", (400, 300), RED))
    assert len(source("red", max_tiles=0).observed(work)["views"]) == 1
    assert len(source("red", max_tiles=6).observed(work)["views"]) == 7
    assert len(source("red", max_tiles=48).observed(work)["views"]) == 49
    default = source("red")
    stored = {"size": 64, "overlap": 0.2, "max_tiles": 48}
    assert default.cache_key == fingerprint(default.checkpoint.revision, stored)
