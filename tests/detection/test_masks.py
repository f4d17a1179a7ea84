"""A project that wants masks: they join the current labels, are learned, scored and picked."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw

from labelwright import Project
from labelwright.core import masks
from labelwright.core.errors import LabelwrightError
from labelwright.detection.labels.current import CurrentLabels
from labelwright.sources.sam2 import Sam2Refiner, SegmentMask
from labelwright.store.workspace import open_workspace
from tests.blobs import RED, SIZE, draw, save_detector, write_coco

LEFT, RIGHT, DARK = (10, 10, 60, 60), (100, 20, 150, 70), (20, 100, 50, 140)
DISC, CORE = (pytest.approx(np.pi / 4 * side**2, rel=0.05) for side in (50, 36))


def disc(box, inset=0):
    image = Image.new("1", SIZE)
    ImageDraw.Draw(image).ellipse(np.add(box, [inset, inset, -inset - 1, -inset - 1]).tolist(), 1)
    return image


def outlined(box, image):
    return "coin", box, {"segmentation": json.loads(masks.encode(np.asarray(image), 0, 0, *SIZE))}


@pytest.fixture
def add(project, photos):
    """Add people's boxes, on images with a dim disc that has a bright core in LEFT and RIGHT."""

    def run(images, file="set.json", **options):
        for name in images:
            # Far enough apart that none is taken for a copy of a gold image.
            noise = np.random.default_rng(ord(name[0])).integers(0, 255, (3, 8, 3), np.uint8)
            image = Image.new("RGB", SIZE)
            image.paste(Image.fromarray(noise).resize((120, 60)), (80, 90))
            for box in (LEFT, RIGHT):
                image.paste((90, 0, 0), mask=disc(box))
                image.paste((220, 0, 0), mask=disc(box, 7))
            image.save(photos / name)
        return project.add(write_coco(photos / file, images, ["coin"]), **options)

    return run


def current(project, name="a.png"):
    """The maker and the area of each current mask on an image, by its box."""
    with open_workspace(project.folder, "read") as workspace:
        items = workspace.items.table().filter(name=name)["item"]
        boxes = CurrentLabels(workspace).where(items=items).boxes()
    return {
        tuple(box): mask and (by, masks.pixel_count(mask, *SIZE))
        for *box, mask, by in boxes["x1", "y1", "x2", "y2", "mask", "mask_by"].rows()
    }


def test_one_command_masks_a_box_dataset_and_the_setting_sticks(project, add, segmenter, tmp_path):
    add({"a.png": [("coin", LEFT), outlined(RIGHT, disc(RIGHT, 7)), ("coin", DARK)]})
    first = project.segment().masks
    assert (first.existing, first.made, first.failed, first.on_human_boxes) == (1, 1, 1, 1)
    assert current(project) == {LEFT: ("machine", DISC), RIGHT: (None, CORE), DARK: None}

    segmenter.clear()
    assert (project.segment().masks.cached, segmenter) == (1, [])
    add({"b.png": [("coin", LEFT)]}, "more.json")
    with pytest.warns(UserWarning, match="did not fit them: 1"):
        assert Project(project.folder).dataset().boxes["mask"].count() == 3
    counts = project.export(tmp_path / "out").masks
    written = json.loads((tmp_path / "out/annotations.json").read_text())["annotations"]
    assert [one.get("mask_by") for one in written].count("machine") == 2
    assert (counts.existing, counts.on_human_boxes) == (1, 2)


def test_label_segments_only_what_is_kept_until_masks_are_turned_off(
    project, photos, label, segmenter
):
    draw(photos / "a.png", (RED, LEFT), ((60, 0, 0), RIGHT))
    result = label(masks=True, threshold=0.5)
    assert (result.masks.made, segmenter) == (1, [(SIZE, 1)])
    assert current(project)[LEFT] == ("machine", 2500)
    assert label().masks.cached == 1
    assert (label(masks=False).masks, current(project)[LEFT]) == (None, None)


def test_peoples_masks_choose_the_reading_and_a_snapshot_keeps_the_old_one(
    project, add, segmenter, tmp_path
):
    add({"a.png": [("coin", LEFT)]})
    project.segment()
    project.snapshot("before")
    cores = [outlined(box, disc(box, 7)) for box in (LEFT, RIGHT)]
    add({"g.png": cores, "h.png": cores}, "gold.json", as_="gold")
    assert not project.segment().masks.learned

    add({"b.png": cores, "c.png": cores}, "cores.json")
    segmenter.clear()
    learned = project.segment().masks.learned["coin"]
    assert (learned.way, learned.masks) == ("reading", 4)
    assert learned.iou > 0.9 > 0.6 > learned.default_iou
    assert current(project) == {LEFT: ("machine", CORE)}
    assert segmenter == [(SIZE, 2)] * 2
    (mask,) = project.dataset(snapshot="before").boxes["mask"]
    assert masks.pixel_count(mask, *SIZE) == DISC


def test_a_head_is_trained_where_no_reading_is_right(project, add, segmenter):
    def ring(box):
        return outlined(box, np.asarray(disc(box)) & ~np.asarray(disc(box, 7)))

    add({"a.png": [("coin", LEFT)], **{f"{n}.png": [ring(LEFT), ring(RIGHT)] for n in "bcd"}})
    learned = project.segment().masks.learned["coin"]
    assert (learned.way, learned.iou > 0.85) == ("head", True)
    area = np.pi / 4 * (50**2 - 36**2)
    assert current(project) == {LEFT: ("machine", pytest.approx(area, rel=0.15))}


def test_doubtful_masks_are_picked_even_on_peoples_boxes(project, add, segmenter):
    add({"a.png": [("coin", LEFT)], "b.png": [("coin", LEFT), ("coin", DARK)]})
    with pytest.raises(LabelwrightError, match="labelwright segment"):
        project.pick(2, strategy="masks")
    assert project.segment().masks.doubtful == 1
    assert [path[-5:] for path in project.pick(2, strategy="masks").items] == ["b.png"]


def test_a_damaged_or_deleted_file_of_masks_is_made_again(project, add, segmenter):
    add({"a.png": [("coin", LEFT)]})
    project.segment()
    (project.folder / ".labelwright/masks.parquet").write_bytes(b"PAR1 cut off")
    assert current(project) == {LEFT: None}
    assert (project.segment().masks.cached, current(project)) == (1, {LEFT: ("machine", DISC)})


def test_eval_and_audit_match_by_mask_or_oriented_box(project, photos, label, segmenter):
    band = [100, 20, 110, 20, 150, 60, 150, 70, 140, 70, 100, 30]
    square = [10, 10, 60, 10, 60, 60, 10, 60]
    for name, colour in (("a.png", RED), ("b.png", (250, 0, 0))):
        draw(photos / name, (colour, LEFT), (colour, RIGHT))
    label(classes="red")
    boxes_only = {"b.png": [("red", LEFT), ("red", RIGHT)]}
    with pytest.raises(LabelwrightError, match="Gold has no mask"):
        project.eval(gold=write_coco(photos / "gold.json", boxes_only, ["red"]), match="mask")

    shaped = [
        ("red", box, {"segmentation": [ring]}) for box, ring in ((LEFT, square), (RIGHT, band))
    ]
    project.add(
        write_coco(photos / "gold.json", {"a.png": shaped} | boxes_only, ["red"]), as_="gold"
    )
    assert project.eval().f1.estimate == 1
    by_mask, audited = project.eval(match="mask"), project.audit(match="mask", suspects=0)
    assert (by_mask.pictures, by_mask.f1.estimate) == (1, 0.5)
    assert (audited.f1, audited.matching) == (by_mask.f1, "mask")
    assert any("an object has no mask: 1" in note for note in by_mask.notes)
    assert project.eval(match="mask", overlap=0.3).f1.estimate == 1
    assert project.eval(match="obb").f1.estimate == 0.75


def test_a_confirmed_tracks_masks_stay_the_machines(project, photos, label, tmp_path, monkeypatch):
    whole = SegmentMask(np.ones((50, 50), bool), 10, 10, 0.9)
    monkeypatch.setattr(Sam2Refiner, "segment", lambda self, view, boxes: [whole] * len(boxes))
    for n in range(6):
        draw(photos / f"{n}.png", (RED, LEFT), ((9, 0, 0), (190, n, 195, n + 9)))
    label(sequence=True, key_frames=1, refiner=save_detector(tmp_path / "sam", model_type="sam2"))
    project.review_track(1, right=True)
    boxes = project.dataset(gaps="partial").boxes.drop_nulls("mask")
    assert set(boxes["score", "mask_by"].rows()) == {(None, "machine")}
