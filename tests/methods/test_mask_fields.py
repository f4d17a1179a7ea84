"""Masks from logits, and their overlap, agree with the same sums on pixels."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labelwright.core import masks
from labelwright.core.boxes import corner_columns
from labelwright.methods import scoring
from labelwright.methods.masks import fields
from labelwright.methods.matching import MASK_IOU

SIZE = 40, 30
seeds = st.integers(0, 2**32)


def pixels(mask):
    return masks.decode(mask, *SIZE) if mask else np.zeros(SIZE[::-1], bool)


@settings(max_examples=30)
@given(seeds)
def test_a_mask_is_where_the_enlarged_logits_are_positive(seed):
    random = np.random.default_rng(seed)
    field = random.normal(size=random.integers(1, 9, 2)).astype(np.float32)
    left, top = random.integers(0, 12, 2)
    window = np.array([left, top, *SIZE], float)
    expected = np.zeros(SIZE[::-1], bool)
    centres = np.arange(left, SIZE[0]) + 0.5, np.arange(top, SIZE[1]) + 0.5
    expected[top:, left:] = fields.sampled(field, window, *centres) > 0
    assert (pixels(fields.to_mask(field, window, SIZE)) != expected).sum() <= 1


@settings(max_examples=30)
@given(seeds)
def test_masks_are_intersected_and_spliced_as_their_pixels_are(seed):
    random = np.random.default_rng(seed)
    a, b, region = planes = random.random((3, *SIZE[::-1])) < random.uniform(0.1, 1, (3, 1, 1))
    texts = [masks.encode(plane, 0, 0, *SIZE) for plane in planes]
    first, second, _ = (fields.edges_of(text, SIZE) for text in texts)
    assert (fields.area_of(first), fields.shared_area(first, second)) == (a.sum(), (a & b).sum())
    assert (pixels(fields.spliced(*texts, SIZE)) == np.where(region, b, a)).all()
    assert (fields.coverage(texts[0], SIZE, np.array([0, 0, *SIZE]), SIZE) == a).all()


def test_readings_survive_the_cache():
    logits = np.random.default_rng(0).uniform(-9, 9, (4, 8, 12))
    readings = fields.Readings(logits, np.array([1.5, 2, 30, 40]), np.array([0.1, 0.2, 0.3, 0.4]))
    back = fields.Readings.from_bytes(readings.to_bytes())
    assert back.logits == pytest.approx(logits, abs=0.07)
    assert [*back.window, *back.qualities] == pytest.approx([*readings.window, *readings.qualities])


def test_a_crowd_excuses_only_what_lies_in_its_mask():
    def shapes(*rows):
        boxes = corner_columns(np.array([box for box, _ in rows]))
        return MASK_IOU.shapes(
            pl.DataFrame(boxes).with_columns(mask=pl.Series([m for _, m in rows], dtype=str))
        )

    crowd = shapes(((0, 0, 40, 30), "[[0, 0, 40, 0, 0, 30]]"))
    found = shapes(((1, 1, 9, 9), None), ((30, 20, 39, 29), None))
    outcome = scoring.match(found, crowd[:0], crowd, np.array([0.5]), MASK_IOU)
    assert outcome.ravel().tolist() == [scoring.IGNORED, scoring.WRONG]
