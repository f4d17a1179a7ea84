"""A class that no model understands is never exported as absent, and blocks no other class."""

import json
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from labelwright import LabelwrightError, formats
from labelwright.core.files import EXPORT_MANIFEST
from labelwright.detection.review.proposals import Proposals
from labelwright.store.workspace import open_workspace
from tests.blobs import BLUE, RED, draw, read_coco, save_detector, write_coco

LEFT, MIDDLE, RIGHT = (10, 10, 50, 50), (70, 60, 110, 100), (130, 90, 180, 140)
FAINT_GREEN = (0, 70, 0)


@pytest.fixture
def detector(tmp_path):
    return save_detector(tmp_path / "models" / "open", is_open=True)


@pytest.fixture(autouse=True)
def _scenes(photos):
    for n in range(4):
        moved = tuple(side + n for side in LEFT)
        draw(photos / f"{n}.png", (RED, moved), (FAINT_GREEN, MIDDLE), (BLUE, RIGHT))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def categories(folder):
    coco = json.loads((folder / "annotations.json").read_text())
    return {one["name"]: one["id"] for one in coco["categories"]}


def test_it_is_left_out_of_every_format_and_the_others_keep_their_ids(label, project, tmp_path):
    assert label().not_understood == ["green"]
    for format in (n for n in formats.names(writable=True) if not formats.get(n).keeps_tracks):
        done = project.export(tmp_path / format, format=format)
        assert (done.classes, done.not_understood, done.boxes) == (["red", "blue"], ["green"], 8)
        assert any("green" in note and "labelwright review" in note for note in done.notes)
    assert categories(tmp_path / "coco") == {"red": 1, "blue": 3}
    assert YAML().load(tmp_path / "yolo" / "data.yaml")["names"] == {0: "red", 1: "blue"}
    manifest = tmp_path / "coco" / EXPORT_MANIFEST
    assert json.loads(manifest.read_text())["not_understood"] == ["green"]
    assert project.export(tmp_path / "dry", dry_run=True).classes == ["red", "blue"]
    with pytest.warns(UserWarning, match="green"):
        assert project.dataset().classes == ("red", "blue")


def test_it_stays_unknown_with_partial_gaps(label, project, out):
    label()
    assert project.export(out, gaps="partial").classes == ["red", "green", "blue"]
    assert not any("green" in image["absent"] for image in read_coco(out).values())
    assert project.dataset(gaps="partial").images["unknown"].to_list() == [["green"]] * 4


def test_a_class_that_it_is_mapped_into_goes_with_it(label, project, out):
    label()
    done = project.export(out, mapping={"green": "cool", "blue": "cool"})
    assert done.classes == ["red"]
    assert "Machines' boxes left out with them, which --gaps partial keeps: 4." in done.notes


def test_an_export_is_refused_where_leaving_it_out_would_mislead(label, project, photos, out):
    label()
    with pytest.raises(LabelwrightError, match="show it as absent"):
        project.export(out, classes="red,green")
    with pytest.raises(LabelwrightError, match="no class to export"):
        project.export(out, classes="green")
    project.add(write_coco(photos / "a.json", {"0.png": [("green", MIDDLE)]}, ["green"]))
    with pytest.raises(LabelwrightError, match=r"people's boxes \(1\)"):
        project.export(out)
    assert not out.exists()
    assert project.export(out, classes="red,blue").boxes == 8


def test_a_labeller_fills_it_only_if_it_understands_it(label, project, detector, tmp_path):
    label()
    project.add_labeller(detector, classes="green", name="no better")
    done = project.export(tmp_path / "unfilled")
    assert (done.images, done.not_understood) == (4, ["green"])
    project.add_labeller(save_detector(tmp_path / "closed"), classes="green", threshold=0.1)
    done = project.export(tmp_path / "filled")
    assert (done.not_understood, done.boxes) == ([], 12)


def test_status_and_the_report_say_so_and_no_guess_is_offered_for_review(label, project):
    result = label()
    assert "No model shows a sign of knowing green" in Path(result.report).read_text()
    assert not any("No image has a likely" in note for note in result.notes)
    status = project.status()
    assert (status.not_understood, status.next_step) == (["green"], "labelwright review")
    labels = project.labels()
    assert "unresolved" in labels.filter(labels["class"] == "green")["state"]
    with open_workspace(project.folder, "read") as workspace:
        offered = Proposals(workspace, result.classes).candidates(labels["item"][0])
    assert {one.mark.name for one in offered} == {"red", "blue"}


def test_it_follows_a_rename_and_leaves_a_merged_class_incomplete(label, project, out):
    label()
    project.rename_class("green", "lime")
    assert project.export(out).not_understood == ["lime"]
    project.merge_classes(["lime"], "blue")
    assert project.status().not_understood == []
    assert project.dataset(gaps="partial").images["partial"].to_list() == [["blue"]] * 4
    with pytest.raises(LabelwrightError, match="gaps"):
        project.dataset()


@pytest.mark.parametrize(("images", "unknown"), [(2, ["green"]), (4, [])])
def test_imported_detections_cover_it_only_on_their_images(label, project, photos, images, unknown):
    found = {f"{n}.png": [("green", MIDDLE, {"score": 0.9})] for n in range(images)}
    project.init(classes="red,green,blue")
    project.add(write_coco(photos / "found.json", found, ["green"]), as_="machine")
    label()
    assert project.status().not_understood == unknown
    kept = project.dataset(gaps="partial")
    assert kept.images["unknown"].list.len().sum() == 4 - images
    assert (kept.boxes["class"] == "green").sum() == images
    assert project.export(photos.parent / "out").not_understood == unknown


def test_no_track_is_made_of_it(label, project, out):
    label(sequence=True)
    assert set(project.tracks()["class"]) == {"red", "blue"}
    done = project.export(out, format="mot")
    assert (done.classes, done.images) == (["red", "blue"], 4)
