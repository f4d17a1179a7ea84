import numpy as np
import polars as pl
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from labelwright.core.boxes import corner_columns
from labelwright.methods import scoring
from labelwright.methods.matching import OVERLAPS
from labelwright.methods.splitting import split_groups
from tests.methods import all_pairs


def test_average_precision_equals_pycocotools():
    random = np.random.default_rng(0)
    truth, found, scores, outcomes = [], [], [], []
    for image in range(20):
        starts = random.random((6, 2)) * 100
        true = np.hstack([starts, starts + 10 + random.random((6, 2)) * 40])
        boxes = np.repeat(true, 3, axis=0) + random.normal(0, 2.5, (18, 4))
        score = np.sort(random.random(18))[::-1]
        boxes = random.permutation(boxes)

        def entry(box, image=image):
            return {"image_id": image, "category_id": 1, "bbox": [*box[:2], *(box[2:] - box[:2])]}

        for n, box in enumerate(true):
            truth.append({**entry(box), "id": len(truth) + 1, "iscrowd": int(n == 0), "area": 1})
        found += [{**entry(box), "score": s} for box, s in zip(boxes, score, strict=True)]
        scores.append(score)
        outcomes.append(scoring.match(boxes, true[1:], true[:1], scoring.COCO_OVERLAPS))
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": n} for n in range(20)],
        "annotations": truth,
        "categories": [{"id": 1}],
    }
    coco.createIndex()
    reference = COCOeval(coco, coco.loadRes(found), "bbox")
    reference.evaluate()
    reference.accumulate()
    ours = [
        scoring.average_precision(np.concatenate(scores), o, 100) for o in np.vstack(outcomes).T
    ]
    assert ours == pytest.approx(reference.eval["precision"][:, :, 0, 0, 2].mean(axis=1), abs=1e-6)
    assert ours[0] > 0.3


def test_the_best_threshold_falls_between_right_and_wrong():
    scores, outcome = np.array([0.9, 0.6, 0.2, 0.1]), np.array([1, 1, 0, 0])
    assert scoring.best_threshold(scores, outcome, 2) == pytest.approx(0.4)
    assert scoring.best_threshold(scores, outcome * 0, 2) is None


def test_splits_ignore_order_and_always_leave_something_to_train_on():
    groups = [str(n) for n in range(50)]
    assert (
        split_groups(groups, {"val": 0.2}, 0) == split_groups(groups[::-1], {"val": 0.2}, 0)[::-1]
    )
    assert split_groups(["a"], {"val": 0.2}, 0) == ["train"]
    assert sorted(split_groups(["a", "b"], {"val": 0.1}, 0)) == ["train", "val"]
    assert split_groups(["big"] * 90 + list("abcdefghij"), {"val": 0.2}, 0)[0] == "train"


@pytest.mark.parametrize("matching", OVERLAPS)
def test_many_images_are_matched_as_each_is_alone(matching, monkeypatch):
    monkeypatch.setattr("labelwright.methods.overlaps._PAIRS_AT_ONCE", 100)
    random = np.random.default_rng(0)

    def drawn(count):  # On so coarse a grid, many boxes tie and compete.
        starts = random.integers(4, size=(count, 2))
        boxes = np.hstack([starts, starts + random.integers(4, 7, size=(count, 2))])
        if matching == "obb":  # Its areas are rounded, so none may lie exactly on a level.
            boxes = boxes + random.random(boxes.shape) / 10
        if matching == "iou3d":
            sizes, places = 4 + random.random((count, 3)), random.random((count, 4)) * 1.5
            solids = np.where(random.random((count, 1)) < 0.1, np.nan, np.hstack([sizes, places]))
            boxes = np.hstack([boxes, solids])
        return boxes.astype(np.float32), np.sort(random.integers(60, size=count))

    (boxes, picture), (truth, true_image) = drawn(400), drawn(180)
    ignored, overlaps = random.random(len(truth)) < 0.1, scoring.COCO_OVERLAPS
    alone = [
        all_pairs.match(
            boxes[picture == image],
            *(truth[(true_image == image) & kind] for kind in (~ignored, ignored)),
            overlaps,
            matching,
        )
        for image in range(60)
    ]
    if matching in ("mask", "obb"):  # A box with no other shape stands for its rectangle.
        tables = (pl.DataFrame(corner_columns(own)) for own in (boxes, truth))
        boxes, truth = (
            OVERLAPS[matching].shapes(one.with_columns(mask=None, obb=None)) for one in tables
        )
    at_once = scoring.match_images(
        boxes, picture, truth, true_image, ignored, overlaps, OVERLAPS[matching]
    )
    assert set(np.unique(at_once)) == {scoring.RIGHT, scoring.WRONG, scoring.IGNORED}
    np.testing.assert_array_equal(at_once, np.concatenate(alone))
