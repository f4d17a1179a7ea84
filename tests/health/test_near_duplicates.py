import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageDraw

from labelwright.methods import near_duplicates as method
from labelwright.methods.leaks import joined_groups
from tests.health.scenes import ALTERATIONS, scene


def groups(images, sources=None, leaders=None):
    sketches = np.array([method.sketch(image) for image in images])
    sources = np.arange(len(images)) if sources is None else np.array(sources)
    found = method.group_copies(
        method.Images(sketches, lambda row, side: images[row], sources), leaders
    )
    return sorted(np.flatnonzero(found == leader).tolist() for leader in set(found))


def test_each_kind_of_copy_is_found_among_other_images():
    originals = [scene(n) for n in range(250)]
    copies = [alter(originals[n]) for n, alter in enumerate(ALTERATIONS.values())]
    expected = [[n, 250 + n] for n in range(len(copies))]
    assert [g for g in groups(originals + copies) if len(g) > 1] == expected
    later = groups(copies + originals, leaders=np.arange(len(copies)))
    assert [g for g in later if len(g) > 1] == [[n, len(copies) + n] for n in range(len(copies))]


def test_many_copies_of_one_image_are_one_group():
    images = [scene(0).resize((120 + n, 90 + n % 7)) for n in range(40)]
    assert groups([*images, scene(1)]) == [list(range(40)), [40]]


def test_a_fixed_camera_whose_subject_moves_has_no_copies():
    frames = [scene(0) for _ in range(20)]
    for n, frame in enumerate(frames):
        frame.paste((20, 20, 20), (15 + 8 * n, 60, 25 + 8 * n, 80))
    assert len(groups(frames)) == 20


def test_forms_that_differ_only_in_a_number_are_not_copies():
    forms = [Image.new("RGB", (900, 1200), "white") for _ in range(3)]
    for form, number in zip(forms, ("10,482.17", "73,951.60", "10,482.17"), strict=True):
        form.paste(scene(0, (780, 200)), (60, 60))
        ImageDraw.Draw(form).text((500, 700), number, "black", font_size=30)
    assert groups(forms) == [[0, 2], [1]]


def test_a_slow_pan_is_not_chained_into_one_group():
    strip = Image.new("RGB", (1000, 150))
    for n in range(5):
        strip.paste(scene(n), (200 * n, 0))
    frames = [strip.crop((left, 0, left + 200, 150)) for left in range(0, 800, 12)]
    assert max(map(len, groups(frames))) <= 20
    assert len(groups(frames, sources=[0] * len(frames))) == len(frames)


@pytest.mark.parametrize(
    "other", [((200, 0, 0), (60, 40, 130, 95)), ((0, 0, 200), (50, 40, 120, 90))]
)
def test_plain_shapes_that_differ_in_place_or_colour_are_not_copies(other):
    images = [Image.new("RGB", (200, 150)) for _ in range(4)]
    images[0].paste((200, 0, 0), (50, 40, 120, 90))
    images[1].paste(*other)
    assert len(groups(images)) == 4


def test_a_drawing_with_a_recoloured_shape_is_no_copy_but_a_recompressed_one_is(tmp_path):
    images = [Image.new("RGB", (200, 150)) for _ in range(3)]
    for n, image in enumerate(images):
        image.paste((255, 0, 0), (10, 20, 60, 70))
        image.paste((0, 0, 120 + 20 * n), (100, 40, 150, 120))
    images[0].save(tmp_path / "copy.jpg", quality=90, subsampling=0)
    assert groups([*images, Image.open(tmp_path / "copy.jpg")]) == [[0, 3], [1], [2]]


def test_the_pairs_compared_grow_more_slowly_than_all_pairs(monkeypatch):
    compared = []
    putmask = np.putmask
    monkeypatch.setattr(
        np, "putmask", lambda t, *rest: (compared.append(t.size), putmask(t, *rest))
    )
    totals = []
    for count in (500, 4000):
        sketches = np.random.default_rng(0).integers(0, 256, (count, 32, 32), np.uint8)
        method.group_copies(method.Images(sketches, lambda row, side: None, np.arange(count)))
        totals.append(sum(compared))
    assert totals[1] - totals[0] < 12 * totals[0]


def test_clips_that_share_an_image_are_joined_while_some_are_left_to_validate_on():
    clips = pl.Series([name for name in "abc" for _ in range(10)])
    copies = pl.Series([{0: "x", 10: "x", 1: "x", 11: "y", 20: "y"}.get(n) for n in range(30)])
    joined = joined_groups(clips, copies, pl.int_range(30, eager=True))
    assert sorted(joined.value_counts()["count"]) == [10, 20]
