import numpy as np
import pytest
import torch
from PIL import Image

from labelwright.core.batch import FULL, PARTIAL
from labelwright.methods.human_boxes import OBJECT, REFUSED, HumanBoxes
from labelwright.training import StudentSettings, background_mask
from labelwright.training.backbone import input_size
from labelwright.training.examples import Example, with_scale
from labelwright.training.mosaics import Mosaics, ScaledImages


def example(size, *boxes, coverage=FULL, kinds=None):
    """White boxes on black."""

    def load():
        image = Image.new("RGB", size)
        for box in boxes:
            image.paste("white", box)
        return image

    count = len(boxes)
    kinds = np.array(kinds or [OBJECT] * count)
    marks = HumanBoxes(np.array([coverage]), np.array(boxes, float), np.zeros(count, int), kinds)
    return Example(load, size, marks, np.ones(count))


def batches(examples, folder):
    settings = with_scale(StudentSettings(), examples)
    mosaics = Mosaics(examples, ScaledImages(folder, settings), settings, np.random.default_rng(0))
    return [mosaics.draw() for _ in range(8)]


def background(target, side):
    """(side, side), whether each pixel is trained as holding no object."""
    points = torch.cartesian_prod(*[torch.arange(side) + 0.5] * 2).flip(1)
    mask = background_mask(target, points).view(side, side)
    for left, top, right, bottom in target["boxes"].round().int().tolist():
        mask[max(top - 2, 0) : bottom + 2, max(left - 2, 0) : right + 2] = False
    return mask


def test_boxes_follow_their_pixels_through_every_augmentation(tmp_path):
    for batch in batches([example((500, 300), (20, 30, 110, 60), (300, 200, 330, 290))], tmp_path):
        for pixels, target in zip(batch.pixels, batch.targets, strict=True):
            bright = pixels.mean(0) > 0.5
            for left, top, right, bottom in target["boxes"].round().int().tolist():
                assert bright[top:bottom, left:right].float().mean() > 0.75
            assert bright[background(target, len(bright))].sum() < 20


def test_an_image_with_single_verdicts_teaches_no_background(tmp_path):
    shown = [(x, y, x + 40, y + 40) for x in (10, 70, 130) for y in (10, 70, 130)]
    partly = example((200, 200), *shown[:2], coverage=PARTIAL, kinds=[OBJECT, REFUSED])
    partly = Example(example((200, 200), *shown).load, partly.size, partly.marks, partly.weights)
    drawn = batches([example((200, 200), (80, 80, 120, 120)), partly], tmp_path)
    assert any(len(boxes) for batch in drawn for boxes, _ in batch.refused)
    for batch in drawn:
        for pixels, target in zip(batch.pixels, batch.targets, strict=True):
            assert (pixels.mean(0) > 0.5)[background(target, pixels.shape[1])].sum() < 20


@pytest.mark.parametrize("side", [12, 30, 400])
def test_objects_are_seen_at_a_size_that_can_be_learned(side):
    settings = with_scale(StudentSettings(), [example((1600, 1200), (0, 0, side, side))])
    assert 23 <= side * input_size((1600, 1200), settings)[0] / 1600 <= 82


def test_a_larger_image_of_small_objects_is_a_wider_scene_and_of_large_ones_a_sharper_one():
    small, large = (
        with_scale(StudentSettings(), [example((640, 640), (0, 0, side, side))])
        for side in (24, 200)
    )
    assert input_size((4000, 4000), small) == (4000, 4000)
    assert input_size((4000, 4000), large) == input_size((640, 640), large)
