"""A project's label kind is chosen once, and takes only its own options."""

import shutil

import polars as pl
import pytest

from labelwright import LabelwrightError
from labelwright.store.workspace import open_workspace
from labelwright.verbs.kinds import kind_of
from tests.blobs import RED, draw

ROWS = pl.DataFrame({"id": ["a", "b"], "text": ["buy now", "hello"], "label": ["spam", "ham"]})


@pytest.fixture
def photos(photos):
    draw(photos / "a.png", (RED, (20, 20, 70, 60)))
    return photos


def kind_name(project):
    with open_workspace(project.folder, "read") as workspace:
        return kind_of(workspace).name


def zipped(folder):
    return shutil.make_archive(str(folder), "zip", folder)


def test_what_is_added_first_chooses_the_kind(project):
    project.init("ham,spam")
    project.add(ROWS)
    assert kind_name(project) == "tables"
    assert project.status().rows == 2


def test_a_table_is_refused_by_a_project_of_boxes(project, photos):
    project.add(photos)
    with pytest.raises(LabelwrightError, match="labels boxes, and this is a table"):
        project.add(ROWS)
    assert kind_name(project) == "boxes"


@pytest.mark.parametrize(
    ("verb", "options", "message"),
    [
        ("add", {"path": ROWS, "fps": 0}, "--fps can be used only with boxes"),
        ("add", {"path": ROWS, "covers": "a"}, "--covers is for boxes and multi-label rows"),
        ("add", {"path": ROWS, "group_by": "folder"}, "boxes; rows take --group-column"),
        ("label", {"threshold": 0}, "--threshold can be used only with boxes"),
        ("label", {"executor": "ray"}, "--executor can be used only with boxes"),
        ("eval", {"match": "iou"}, "--match"),
        ("export", {"out": "rows.csv", "dry_run": True}, "--dry-run"),
        ("train", {"gaps": "hard", "mapping": "a=b"}, "--gaps, --map "),
        ("compare", {}, "--compare can be used only with boxes"),
        ("audit", {"exhaustive": False}, "--not-exhaustive"),
        ("loop", {"verify_iou": 0.5}, "--verify-iou"),
        ("synth", {}, "This project holds rows"),
        ("send_queue", {"out": "sent", "format": "cvat"}, "Only images can be sent"),
    ],
)
def test_rows_refuse_what_is_for_boxes(project, verb, options, message):
    project.add(ROWS)
    with pytest.raises(LabelwrightError, match=message):
        getattr(project, verb)(**options)


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("label", {"propagate": "auto"}),
        ("label", {"sources": [len]}),
        ("export", {"out": "out", "columns": "all"}),
        ("train", {"drop_flagged": True}),
        ("audit", {"judge": "classifier"}),
        ("loop", {"features": "tfidf"}),
    ],
)
def test_boxes_refuse_what_is_for_rows(project, photos, verb, options):
    project.add(photos)
    with pytest.raises(LabelwrightError, match="can be used only with tables"):
        getattr(project, verb)(**options)


def test_as_images_means_as_pictures(project, photos):
    first, again = (project.add(photos, as_=word) for word in ("images", "pictures"))
    assert first.kind == again.kind == "pictures"
    assert (first.new_pictures, again.new_pictures) == (first.pictures, 0)


def test_a_zip_of_images_is_labelled_like_its_folder(project, photos, detector):
    (photos / "broken.jpg").write_bytes(b"no image")
    archive = zipped(photos)
    first = project.label(archive, classes="red,green", detector=detector, preset="fast")
    assert first.computed > 0
    assert [one.path for one in first.failures] == [f"{archive}/broken.jpg"]
    for source in (archive, photos):
        again = project.label(source)
        assert (again.computed, again.by_class) == (0, first.by_class)


def test_a_zip_of_a_table_is_labelled_as_rows(project, tmp_path):
    (folder := tmp_path / "comments").mkdir()
    ROWS.write_csv(folder / "comments.csv")
    assert project.label(zipped(folder)).rows == 2
    assert project.label(zipped(folder)).rows == 2
