import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from labelwright import LabelwrightError
from labelwright.core.policy import Policy
from labelwright.methods.resolve import resolve
from labelwright.sources.sam2 import SegmentMask
from labelwright.store.workspace import open_workspace
from tests import blobs, patch_scenes
from tests.blobs import GREEN, RED
from tests.patch_scenes import TEAL, kept, scenes, some

DIM_RED = (110, 0, 0)
CLASSES = ["red", "green"]


@pytest.fixture(autouse=True)
def _embeddings(monkeypatch):
    monkeypatch.setattr(blobs.BlobDetector, "embed", patch_scenes.embed, raising=False)


@pytest.fixture
def teach(project, tmp_path):
    def add(labels, classes=CLASSES, as_="human", **fields):
        path = blobs.write_coco(tmp_path / f"{as_}.json", labels, classes, **fields)
        project.add(path, as_=as_, replace=True)

    return add


@pytest.fixture
def review(project, tmp_path):
    def answer(labels, budget, strategy):
        project.pick(budget, strategy=strategy)
        project.review(answers=blobs.write_coco(tmp_path / "answers.json", labels, CLASSES))

    return answer


def write_settings(project, text):
    project.folder.mkdir(exist_ok=True)
    (project.folder / "labelwright.yaml").write_text(text)


def test_the_probe_finds_what_the_prompt_missed_with_no_new_image_pass(
    project, photos, label, teach, detector
):
    labels = scenes(photos, 14, [(TEAL, "red"), (DIM_RED, None)])
    assert label(classes="red").learned is None
    assert kept(project, "013.png") == [("red", 55)]
    teach(some(labels, 0, 12), ["red"])
    result = label(classes="red")
    assert kept(project, "013.png") == [("red", 10)]
    assert (result.computed, blobs.calls(detector)) == (0, 14)
    assert result.learned["by_class"] == {
        "red": {"complete_pictures": 12, "objects": 12, "refused": 0}
    }
    looks = {look["source"]: look for look in project.explain("013.png").looks}
    assert "12 images" in looks["learner"]["reason"]

    with open_workspace(project.folder, "read") as workspace:
        run = workspace.runs.latest()
        again = resolve(
            next(run.evidence()), run.ontology, Policy(**run.manifest["policy"]), run.sources
        )
        assert_frame_equal(again, run.scan("labels").collect())
    label(classes="red", learn=False)
    assert kept(project, "013.png") == [("red", 55)]


def test_images_that_are_first_examined_for_learning_count_as_computed(
    project, photos, label, teach, detector
):
    labels = scenes(photos, 4, [(RED, "red")])
    project.add(photos)
    teach(some(labels, 0, 3))
    assert (label().computed, blobs.calls(detector)) == (4, 4)


def test_unknown_and_partly_labelled_classes_are_not_background(project, photos, label, teach):
    labels = scenes(photos, 13, [(RED, "red"), (RED, None), (RED, None), (GREEN, None)])
    label()
    before = project.labels()
    teach(some(labels, 0, 12), ["red"], not_exhaustive_category_ids=[[1]] * 12)
    assert label().learned["probe"]
    both = before.join(project.labels(), on=["item", "x1", "class"])
    assert both.height == before.height
    assert (both["score_right"] >= both["score"] - 1e-4).all()


def test_gold_teaches_nothing(project, photos, label, teach):
    labels = scenes(photos, 8, [(TEAL, "red"), (RED, None)])
    label()
    before = project.labels().sort("item", "label")
    teach(labels, as_="gold")
    teach(labels)
    assert label().learned is None
    assert_frame_equal(project.labels().sort("item", "label"), before)


def test_one_wrong_answer_does_no_harm(project, photos, label, teach):
    scenes(photos, 3, [(RED, "red"), (GREEN, "green")])
    label()
    teach({"000.png": []})
    assert label().learned["pictures"] == 1
    assert kept(project, "002.png") == [("green", 55), ("red", 10)]


def test_a_detector_without_embeddings_is_only_calibrated(
    project, photos, label, teach, monkeypatch
):
    monkeypatch.delattr(blobs.BlobDetector, "embed")
    labels = scenes(photos, 21, [(DIM_RED, "red")] * 3)
    label()
    teach(some(labels, 0, 20))
    learned = label().learned
    assert (learned["probe"], learned["calibrated"]) == (False, True)
    assert project.labels()["score"].min() > 0.7


def test_learning_is_bounded_and_keeps_a_rare_class(photos, label, teach, monkeypatch):
    monkeypatch.setattr("labelwright.detection.steps.supervision._MOST_IMAGES", 4)
    labels = scenes(photos, 12, [(RED, "red")]) | scenes(photos, 1, [(GREEN, "green")], start=12)
    label()
    teach(labels)
    learned = label(classes=CLASSES).learned
    assert (learned["pictures"], learned["unused"], learned["by_class"]["green"]["objects"]) == (
        4,
        9,
        1,
    )


def test_example_boxes_stand_in_for_a_name(project, photos, label):
    labels = scenes(photos, 3, [(TEAL, "red"), (RED, None), (DIM_RED, None)])
    box = ",".join(map(str, labels["000.png"][0][1]))
    write_settings(project, f"classes:\n- name: red\n  examples: 000.png:{box}\n")
    assert label(classes=None).learned["by_example"] == ["red"]
    assert kept(project, "002.png") == [("red", 10)]
    for example, remedy in [
        (f"no.png:{box}", "not on one of"),
        ("000.png:5,5", "x1,y1,x2,y2"),
        ("000.png:900,5,950,9", "outside"),
    ]:
        write_settings(project, f"classes:\n- name: red\n  examples: {example}\n")
        with pytest.raises(LabelwrightError, match=remedy):
            label(classes=None)


def test_boxes_that_only_the_probe_likes_are_segmented_once(
    project, photos, label, teach, tmp_path, monkeypatch
):
    outlined = []

    def outline(self, view, boxes):
        outlined.extend(boxes)
        corners = boxes.round().astype(int).tolist()
        return [
            SegmentMask(left=x1, top=y1, patch=np.ones((y2 - y1, x2 - x1), bool), quality=0.9)
            for x1, y1, x2, y2 in corners
        ]

    monkeypatch.setattr("labelwright.sources.sam2.Sam2Refiner.segment", outline)
    refiner = blobs.save_detector(tmp_path / "sam", model_type="sam2")
    labels = scenes(photos, 20, [(TEAL, "red"), (RED, "red")])
    label(classes="red", refiner=refiner)
    teach(some(labels, 0, 19), ["red"])
    assert (label(classes="red").computed, len(outlined)) == (20, 40)
    assert set(project.labels().filter("keep")["boundary_check"]) == {"passed"}
    teach(labels, ["red"])
    settings = project.folder / "labelwright.yaml"
    settings.write_text(settings.read_text() + "policy: {outline_learned: true}\n")
    assert (label(classes="red").computed, len(outlined)) == (0, 40)


def test_a_box_left_at_a_parent_is_named_by_the_nearest_human_crops(
    project, photos, label, teach, tmp_path, monkeypatch
):
    def mean_colour(checkpoint, runtime):
        return lambda pixels: pixels.mean(axis=(0, 1))

    monkeypatch.setattr("labelwright.sources.dinov2._load", mean_colour)
    monkeypatch.delattr(blobs.BlobDetector, "embed")
    namer = blobs.save_detector(tmp_path / "dino", model_type="dinov2", hidden_size=3)
    labels = scenes(photos, 3, [((255, 230, 0), "green"), ((230, 255, 255), "red")])
    classes = [{"name": name, "parent": "colour"} for name in CLASSES]
    write_settings(project, json.dumps({"classes": classes, "policy": {"namer": str(namer)}}))
    label(classes=None)
    assert set(project.labels()["name"]) == {"colour"}
    teach(some(labels, 0, 2))
    assert label(classes=None).learned["crops"]
    assert kept(project, "002.png") == [("green", 10), ("red", 55)]
    assert set(project.labels()["granularity_check"]) == {"passed"}
    assert label(classes=None).computed == 0


def test_the_verifiers_threshold_is_fitted_then_frozen(project, photos, label, teach, tmp_path):
    verifier = blobs.save_detector(tmp_path / "second", family="other")
    labels = scenes(photos, 10, [((200, 0, 0), "red"), (RED, "red")])
    with pytest.raises(LabelwrightError, match="--verifier"):
        label(sensitivity=0.9)
    assert label(sensitivity=0.9, verifier=verifier).sensitivity["threshold"] is None
    teach(labels)
    fitted = label().sensitivity
    assert (fitted["threshold"], fitted["boxes"]) == (pytest.approx(200 / 255), 20)
    labels |= scenes(photos, 10, [(DIM_RED, "red")], start=10)
    label()
    teach(labels)
    assert label().sensitivity == fitted
    assert (
        project.labels().filter(pl.col("reasons").list.contains("verifier_disagrees")).height == 10
    )
    assert label(sensitivity=0.8).sensitivity["threshold"] == pytest.approx(110 / 255)


@pytest.mark.parametrize("strategy", ["random", "audit"])
def test_only_a_certified_score_is_accepted(project, photos, label, review, strategy):
    labels = scenes(photos, 60, [(RED, "red"), ((190, 0, 0), None)])
    result = label(classes=CLASSES, precision=0.75)
    assert (result.states["accepted"], result.certificate["threshold"]) == (0, None)
    assert result.certificate["more_pictures"] > 10
    before = project.labels().filter("keep").sort("item", "label")["item", "x1", "score"]
    review(labels, 55, strategy)
    result = label(classes=CLASSES)
    accepted = project.labels().filter(state="accepted")
    assert (accepted["x1"].round() == 10).sum() == 60
    assert accepted.height <= 80
    assert result.certificate["recall"]["estimate"] == 1
    if strategy == "audit":
        after = project.labels().filter("keep").sort("item", "label")["item", "x1", "score"]
        assert_frame_equal(after, before)
    else:
        assert result.certificate["pictures"] == 55 - result.learned["pictures"] < 55


def test_labels_not_known_to_be_random_certify_nothing(photos, label, teach):
    labels = scenes(photos, 40, [(RED, "red")])
    label()
    teach(some(labels, 0, 20))
    teach(some(labels, 20, 40), as_="gold")
    result = label(precision=0.5)
    assert (result.certificate["pictures"], result.states["accepted"]) == (0, 0)


def test_a_group_that_teaches_does_not_test(photos, label, teach, review):
    labels = scenes(photos / "site", 12, [(RED, "red")])
    label(classes=CLASSES, group_by="folder")
    teach(some(labels, 0, 1))
    review(labels, 11, "random")
    result = label(classes=CLASSES, precision=0.5)
    assert (result.learned["pictures"], result.certificate["pictures"]) == (12, 0)
