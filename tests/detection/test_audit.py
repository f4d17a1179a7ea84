import json

import pytest

from labelwright import LabelwrightError
from labelwright.store.workspace import open_workspace
from tests import blobs, patch_scenes
from tests.blobs import GREEN, RED
from tests.patch_scenes import TEAL, scenes, some

CLASSES = ["red", "green"]
# The machine gets two right, adds a red and a green that are wrong, and misses the last.
PATCHES = [(RED, "red"), (RED, None), (GREEN, "green"), (TEAL, "red")]


@pytest.fixture
def coco(tmp_path):
    return lambda name, labels, **fields: blobs.write_coco(
        tmp_path / f"{name}.json", labels, CLASSES, **fields
    )


def test_without_a_sample_nothing_is_measured(project, photos, label, cli):
    scenes(photos, 2, PATCHES)
    label()
    printed = json.loads(cli("audit", "-p", project.folder, "--json").stdout)
    assert printed["precision"] == printed["recall"] == dict.fromkeys(("estimate", "low", "high"))
    assert "pick --strategy audit" in printed["notes"][0]
    with pytest.raises(LabelwrightError, match="no run 7"):
        project.audit(against=7)


def test_error_rates_come_from_the_audit_sample_alone(project, photos, label, coco, cli):
    labels = scenes(photos, 14, PATCHES)
    label(classes=CLASSES)
    project.add(coco("chosen", {"000.png": []}), as_="gold")
    project.pick(10, strategy="audit")
    project.review(answers=coco("answers", labels))
    result = project.audit()
    assert (result.sample, result.pictures, result.boxes, result.objects) == ("audit", 10, 40, 30)
    assert (result.precision.estimate, result.recall.estimate) == (0.5, 0.6667)
    assert result.by_class["green"].recall.estimate == 1 > 0.8 > result.by_class["green"].recall.low
    assert result.by_source["detector"].precision == result.precision
    assert not result.precision_is_lower_bound
    assert project.eval().pictures == 11
    assert "at least 0.50" in cli("audit", "-p", project.folder, "--not-exhaustive").stdout


def test_imported_gold_stands_in_and_a_group_is_one_unit(project, photos, label, coco):
    labels = scenes(photos / "site", 6, PATCHES)
    label(group_by="folder")
    project.add(coco("gold", labels, not_exhaustive_category_ids=[[1]] * 6), as_="gold")
    result = project.audit()
    assert (result.sample, result.groups, result.recall.low) == ("imported gold", 1, 0)
    assert "stands in for a random sample" in result.notes[0]
    bounds = {name: rates.precision_is_lower_bound for name, rates in result.by_class.items()}
    assert bounds == {"red": True, "green": False}


def test_imported_machine_labels_are_a_source_of_their_own(project, photos, label, coco):
    labels = scenes(photos, 4, PATCHES)
    label(classes=CLASSES)
    project.add(coco("vendor", some(labels, 0, 2)), as_="machine", name="vendor")
    project.add(coco("gold", labels), as_="gold")
    result = project.audit()
    assert result.by_source["dataset vendor"].precision.estimate == 1
    assert (result.by_source["detector"].precision.estimate, result.precision.estimate) == (
        0.5,
        0.7143,
    )


def test_agreement_between_reviewers(project, photos, label, coco):
    labels = scenes(photos, 4, [(RED, "red"), (GREEN, "green")])
    label(classes=CLASSES)
    assert project.audit().agreement is None
    project.pick(4, strategy="random", overlap=2)
    project.review(answers=coco("first", labels), reviewer="first")
    others = {
        n: [(c, (x1, y1, x2, y2 - 8)) for c, (x1, y1, x2, y2) in own] for n, own in labels.items()
    }
    others["000.png"].pop()
    project.review(answers=coco("second", others), reviewer="second")
    found = project.audit().agreement
    (pair,) = found.pairs
    assert (found.pictures, pair.reviewers, pair.subjects, pair.same) == (
        4,
        ["first", "second"],
        8,
        0.875,
    )
    assert (pair.cohen_kappa, found.fleiss_kappa) == (0.7778, 0.7746)
    assert found.iou["median"] == pytest.approx(0.8)


def test_drift_between_runs_and_between_labeller_versions(project, photos, label, tmp_path):
    scenes(photos, 3, [(RED, "red"), (GREEN, "green"), ((120, 0, 0), None)])
    label(detector=blobs.save_detector(tmp_path / "old", classes=CLASSES))
    label()
    scenes(photos, 1, [(RED, "red")], start=3)
    label(threshold=0.6)
    runs, versions = project.audit().drift
    assert (runs.between, runs.before, runs.same, runs.removed, runs.added) == ("runs", 2, 6, 3, 0)
    assert (runs.new_pictures, runs.boxes_a_picture) == (1, {"shared": 2, "new": 1})
    assert runs.changed == ["policy", "thresholds", "pictures"]
    assert (versions.between, versions.before) == ("labeller versions", 1)
    assert "detector" in versions.changed


def test_the_worst_suspects_are_the_corrupted_boxes(project, photos, label, coco, monkeypatch):
    monkeypatch.setattr(blobs.BlobDetector, "embed", patch_scenes.embed, raising=False)
    labels = scenes(photos, 16, [(RED, "red"), (GREEN, "green")])
    labels["000.png"].pop()
    labels["001.png"][0] = ("green", labels["001.png"][0][1])
    x1, y1, x2, y2 = labels["002.png"][0][1]
    labels["002.png"][0] = ("red", (x1, y1 + 20, x2, y2 + 20))
    project.add(photos)
    project.add(coco("human", labels), as_="human")
    label(classes=CLASSES)
    worst = {(s["path"][-7:], s["kind"]) for s in project.audit(suspects=3).suspects}
    assert worst == {("000.png", "missed"), ("001.png", "misnamed"), ("002.png", "misplaced")}


def test_suspects_learn_from_new_labels_once_and_change_none(
    project, photos, label, coco, monkeypatch
):
    def runs():
        with open_workspace(project.folder, "read") as workspace:
            return [
                (run.manifest["purpose"], run.manifest["learned"]) for run in workspace.runs.all()
            ]

    monkeypatch.setattr(blobs.BlobDetector, "embed", patch_scenes.embed, raising=False)
    labels = scenes(photos, 12, [(TEAL, "red"), (GREEN, "green")])
    labels["000.png"].pop(0)
    label(classes=CLASSES)
    before = project.labels()
    project.add(coco("human", labels), as_="human")
    # No name finds a teal patch, so only a model that has learned can see that one was missed.
    (worst,) = project.audit(suspects=1).suspects
    assert (worst["path"][-7:], worst["kind"], worst["class"]) == ("000.png", "missed", "red")
    assert project.pick(1, strategy="suspects").items == [worst["path"]]
    project.check(learn=True)
    _, (purpose, learned) = runs()
    assert (purpose, learned["pictures"]) == ("score", 12)
    assert project.labels().equals(before)
    project.label()
    project.audit()
    assert len(runs()) == 3
