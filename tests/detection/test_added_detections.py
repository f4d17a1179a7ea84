"""Scored detections on still images, added from a file and resolved by `label`."""

import numpy as np
import pytest

from labelwright import LabelwrightError
from labelwright.methods.imported_detections import ScoreScale
from tests.blobs import BLUE, RED, calls, draw, read_coco, write_coco

BOX, NEAR, OTHER, THIRD = (10, 10, 60, 60), (12, 10, 62, 60), (100, 20, 150, 70), (20, 90, 70, 140)
FOUND = {
    "a.png": [("red", NEAR, 0.6), ("red", BOX, 0.9), ("red", OTHER, 0.02), ("blue", THIRD, 0.1)],
    "b.png": [("red", BOX, 0.8), ("blue", BOX, 0.75), ("blue", OTHER, 0.5)],
    "empty.png": [],
}


@pytest.fixture
def add(project, tmp_path):
    def run(found=FOUND, classes=("red", "blue"), name="found", scale=lambda s: s, **fields):
        boxes = {
            picture: [(c, box, {"score": scale(s), **dict(*more)}) for c, box, s, *more in own]
            for picture, own in found.items()
        }
        path = write_coco(tmp_path / name / f"{name}.json", boxes, classes, **fields)
        return project.add(path, as_="machine")

    return run


@pytest.fixture
def exported(project, tmp_path):
    def run(**options):
        project.export(tmp_path / "out", **options)
        return read_coco(tmp_path / "out")

    return run


@pytest.mark.parametrize("scale", [lambda s: s, lambda s: 100 * s, lambda s: np.log(s / (1 - s))])
def test_detections_are_merged_decided_and_explained(project, add, exported, scale):
    add(scale=scale)
    assert project.status().next_step == "labelwright label"
    result = project.label()
    assert (result.models, result.computed, result.cached, result.empty) == ({}, 0, 3, 1)
    assert result.states == {"accepted": 1, "unresolved": 3, "rejected": 1}
    images = exported()
    assert images["a.png"]["boxes"] == {("red", BOX)}
    assert images["b.png"]["boxes"] == {("red", BOX), ("blue", OTHER)}
    assert images["empty.png"]["absent"] == {"red", "blue"}
    assert project.status().next_step == "labelwright export OUT"

    contested = project.explain("b.png").labels[0]
    assert "classes_compete" in contested["reasons"]
    assert contested["probabilities"] == {"red": 0.516, "blue": 0.484}
    (best,) = project.explain(project.explain("a.png").labels[0]["id"]).labels
    assert best["claims"][0]["score"] == pytest.approx(scale(0.9), abs=1e-3)
    assert [claim["box"] for claim in best["alternatives"]] == [list(NEAR)]
    assert project.label(threshold=0.08).by_class["blue"]["kept"] == 2


@pytest.mark.parametrize("scores", [[0, 3, 7], [-9, -2, 0], [-500, 0, 9e3], [0, 0.5, np.inf]])
def test_any_scale_keeps_its_order(scores):
    scores = np.array(scores, np.float32)
    shares = ScoreScale.of(scores).apply(scores)
    assert 0 <= shares[0] < shares[1] < shares[2] <= 1


def test_the_size_of_a_part_changes_nothing(project, add, monkeypatch):
    add()
    project.label(threshold=0.3)
    monkeypatch.setattr("labelwright.methods.imported_detections._BOXES_A_SHARD", 2)
    monkeypatch.setattr("labelwright.methods.imported_detections._IMAGES_A_SHARD", 1)
    project.label(threshold={"red": 0.3, "blue": 0.3})
    assert len(list(project.folder.glob(".labelwright/runs/0002*/labels*"))) == 3
    assert project.labels(1).equals(project.labels(2))


@pytest.mark.parametrize(
    ("extra", "kept"), [({"state": "accepted"}, True), ({"iscrowd": 1}, False)]
)
def test_only_a_decided_box_is_exported_whatever_its_score(project, add, exported, extra, kept):
    add({"a.png": [("red", BOX, 0.01, extra if kept else {}), ("red", OTHER, 0.9, extra)]})
    with pytest.raises(LabelwrightError, match="No images yet"):
        project.label()
    assert (("red", BOX) in exported()["a.png"]["boxes"]) == kept


def test_the_newest_file_stands_and_what_none_examined_stays_unknown(project, add, exported):
    add({"a.png": [("red", BOX, 0.9)], "b.png": [("red", BOX, 0.9)]}, ["red"], "old")
    add({"a.png": [("red", OTHER, 90), ("blue", THIRD, 80)]}, name="new")
    project.label()
    images = exported(gaps="partial")
    assert images["a.png"]["boxes"] == {("red", OTHER), ("blue", THIRD)}
    assert (images["b.png"]["boxes"], images["b.png"]["absent"]) == ({("red", BOX)}, set())
    assert project.status().datasets[0].classes == {"red": "machine", "blue": "unknown"}


def test_a_class_that_is_boxed_in_part_never_becomes_background(project, add, exported):
    add(not_exhaustive_category_ids=[[], [], [1]])
    assert "only in part" in " ".join(project.label().notes)
    assert exported(gaps="partial")["empty.png"]["absent"] == {"blue"}


def test_models_give_only_what_the_detections_lack(project, add, exported, photos, label, detector):
    for n, name in enumerate(("a.png", "b.png", "c.png")):
        draw(photos / name, (RED, BOX), (BLUE, (100, 20, 150, 70 + n)))
    project.add(photos)
    add({"a.png": [("red", THIRD, 0.8), ("red", NEAR, 0.01)]}, ["red"], "reds")
    add({"b.png": [("blue", THIRD, 0.9)]}, name="both")
    result = label(classes="red,blue")
    assert (result.computed, result.cached, calls(detector)) == (2, 1, 2)
    assert {name: image["boxes"] for name, image in exported().items()} == {
        "a.png": {("red", THIRD), ("blue", OTHER)},
        "b.png": {("blue", THIRD)},
        "c.png": {("red", BOX), ("blue", (100, 20, 150, 72))},
    }
    finders = [[c["source"] for c in one["claims"]] for one in project.explain("a.png").labels]
    assert finders == [["detector"], ["dataset reds"]]


def test_absent_images_are_picked_and_their_answers_follow_them(
    project, add, exported, photos, tmp_path
):
    add()
    project.label()
    with pytest.raises(LabelwrightError, match="looks at the images"):
        project.pick(budget=1, strategy="coverage")
    picked = project.pick(budget=1)
    # b.png has more doubtful boxes, and would cost far more to answer.
    assert (picked.items, picked.how) == (["a.png"], ["doubt"])
    truth = {"a.png": [("blue", THIRD)], "b.png": []}
    answers = write_coco(tmp_path / "truth.json", truth, ["red", "blue"])
    assert project.review(answers=answers).answered == 1
    assert sorted(project.pick(budget=5, strategy="random").items) == ["b.png", "empty.png"]

    for n, name in enumerate(FOUND):
        draw(photos / name, (RED, (0, 0, 5, 5 + n)))
    project.add(photos)
    with pytest.raises(LabelwrightError, match="before its images were found"):
        exported()
    assert project.label().computed == 0
    images = exported()
    assert (images["a.png"]["boxes"], images["b.png"]["boxes"]) == (
        {("blue", THIRD)},
        {("red", BOX), ("blue", OTHER)},
    )
    assert project.status().review.waiting == 2


def test_a_rerun_shares_sound_files_only(project, add):
    add()
    project.label()
    expected = project.labels()
    project.label()
    first, second = sorted(project.folder.glob(".labelwright/runs/*/labels*"))
    assert first.samefile(second)
    second.write_bytes(b"damaged")
    project.label()
    assert project.labels().equals(expected)


def test_a_detector_s_unclipped_box_is_clipped_but_one_far_outside_is_refused(add, exported):
    add({"a.png": [("red", (-20, 100, 60, 170), 0.9)]})
    assert exported()["a.png"]["boxes"] == {("red", (0, 100, 60, 150))}
    with pytest.raises(LabelwrightError, match="outside its image"):
        add({"a.png": [("red", (190, 100, 400, 300), 0.9)]}, name="scaled")


def test_gold_in_a_file_scores_detections_whose_images_are_absent(project, add, tmp_path):
    add({"a.png": [("red", BOX, 0.9)], "b.png": [("red", BOX, 0.9)]})
    project.label()
    truth = {"a.png": [("red", BOX)], "b.png": [("red", OTHER)]}
    scored = project.eval(gold=write_coco(tmp_path / "gold.json", truth, ["red"]))
    assert scored.recall.estimate == 0.5


@pytest.mark.parametrize("beside_a_model", [False, True])
def test_added_detections_point_at_suspect_labels(
    project, add, photos, label, tmp_path, beside_a_model
):
    draw(photos / "a.png", (RED, BOX), (RED, OTHER))
    project.add(photos)
    add({"a.png": [("red", BOX, 0.9), ("red", OTHER, 0.95)]}, ["red"])
    project.add(write_coco(tmp_path / "drawn.json", {"a.png": [("red", BOX)]}, ["red"]))
    label(learn=False) if beside_a_model else project.label()
    worst = project.audit().suspects[0]
    assert (worst["kind"], tuple(worst["box"])) == ("missed", OTHER)
