import json

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from labelwright.core import masks
from labelwright.core.errors import LabelwrightError

WIDTH, HEIGHT, MARGIN = 7, 5, 20
patches = arrays(bool, array_shapes(min_dims=2, max_dims=2, min_side=0, max_side=9))
offsets = st.integers(-9, 9)


@given(patches, offsets, offsets)
@example(np.ones((HEIGHT, WIDTH), bool), 0, 0)
@example(np.ones((HEIGHT, 2), bool), 3, 0)
def test_a_patch_encodes_as_pycocotools_encodes_the_whole_image(patch, left, top):
    canvas = np.zeros((2 * MARGIN, 2 * MARGIN), bool)
    canvas[MARGIN + top :, MARGIN + left :][: patch.shape[0], : patch.shape[1]] = patch
    whole = canvas[MARGIN:, MARGIN:][:HEIGHT, :WIDTH]
    counts = coco_mask.encode(np.asfortranarray(whole, np.uint8))["counts"].decode()

    mask = masks.encode(patch, left, top, np.int32(WIDTH), np.int32(HEIGHT))
    assert json.loads(mask) == {"size": [HEIGHT, WIDTH], "counts": counts}
    np.testing.assert_array_equal(masks.decode(mask, WIDTH, HEIGHT), whole)
    assert masks.pixel_count(mask, WIDTH, HEIGHT) == whole.sum()


@pytest.mark.parametrize(
    "segmentation",
    [
        [[1, 0, 4, 0, 4, 2, 1, 2]],
        [[0, 0, 3, 3], [1, 0, 2, 0, 2, 2, 1, 2], [2, 0, 4, 0, 4, 2, 2, 2]],
        {"size": [HEIGHT, WIDTH], "counts": [5, 2, 3, 2, 3, 2, 18]},
    ],
    ids=["polygon", "a line and two parts", "plain run lengths"],
)
def test_other_spellings_of_a_mask(segmentation):
    expected = np.zeros((HEIGHT, WIDTH), bool)
    expected[:2, 1:4] = True
    np.testing.assert_array_equal(masks.decode(json.dumps(segmentation), WIDTH, HEIGHT), expected)


@pytest.mark.parametrize("mask", ["[]", "[[]]", "[[1, 1, 3, 3]]"])
def test_polygons_that_enclose_nothing(mask):
    assert masks.decode(mask, WIDTH, HEIGHT).tolist() == [[False] * WIDTH] * HEIGHT
    assert masks.pixel_count(mask, WIDTH, HEIGHT) == 0


def test_a_mask_of_another_size_is_refused():
    mask = masks.encode(np.ones((1, 1), bool), 0, 0, WIDTH, HEIGHT)
    with pytest.raises(LabelwrightError, match="7x5 but its image is 5x7"):
        masks.decode(mask, HEIGHT, WIDTH)
