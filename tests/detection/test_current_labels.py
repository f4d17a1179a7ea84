"""The report, `status`, `explain`, `dataset()`, the review page and the export tell one story."""

import re
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from PIL import Image

from labelwright import LabelwrightError, formats
from labelwright.classification.labels import CurrentLabels as CurrentRows
from labelwright.detection.export import counts
from labelwright.detection.labels import gold_copies
from labelwright.detection.labels.current import CurrentLabels, Scope
from labelwright.detection.review.proposals import Proposals
from labelwright.store.moments import as_of
from labelwright.store.workspace import open_workspace
from tests.blobs import BLUE, RED, draw, write_coco
from tests.pinned import scenarios
from tests.tracking.scenes import walker, write_detections

BOX, NEAR, OTHER, THIRD = (10, 10, 60, 60), (12, 10, 62, 60), (100, 20, 150, 70), (20, 90, 70, 140)
CLASSES = ["red", "blue"]
CORNERS = ("x1", "y1", "x2", "y2")
DRAWN = re.compile(
    r'data-kind="(?:human|accepted|kept)"[^>]*><rect x="(-?\d+)" y="(-?\d+)"[^>]*><title>'
)


def objects(dataset):
    boxes = dataset.boxes.filter(~pl.col("ignore"))
    stems = [Path(name).stem for name in dataset.images["name"].gather(boxes["image"])]
    corners = boxes.select(pl.col(CORNERS).round().cast(int)).rows()
    return sorted(zip(stems, boxes["class"], corners, strict=True))


def report(project):
    page = (project.folder / "labelwright-report.html").read_text()
    assert 'id="out-of-date" hidden' in page
    return page


def agreed(project, **options):
    """Checks that every reader gives the export's boxes, and gives them."""
    page, status, dataset = report(project), project.status().labels, project.dataset(**options)
    out = project.folder.parent / "out"
    result = project.export(out, overwrite=True, **options)
    written = formats.read(out).dataset
    boxes = objects(dataset)
    assert sorted(box[1:] for box in objects(written)) == sorted(box[1:] for box in boxes)
    assert Counter(written.images["split"]) == Counter(dataset.images["split"])
    assert written.boxes["ignore"].sum() == dataset.boxes["ignore"].sum()
    assert (status.images, status.boxes) == (result.images, result.boxes)
    assert {name: sum(row.values()) for name, row in status.by_class.items()} == Counter(
        name for _, name, _ in boxes
    )
    assert f"<b>{result.boxes:,}</b>boxes in the default export" in page
    assert f"<b>{result.images:,}</b>images in the default export" in page
    drawn = sorted((int(x), int(y)) for x, y in DRAWN.findall(page))
    assert drawn == sorted(corners[:2] for *_, corners in boxes)
    return boxes


def scored(path, found, classes=CLASSES):
    boxes = {
        name: [(c, box, {"score": s} if s else {}) for c, box, s in own]
        for name, own in found.items()
    }
    return write_coco(path, boxes, classes)


@pytest.fixture
def labelled(project, photos, label):
    for number, name in enumerate("abcd"):
        draw(
            photos / f"{name}.png",
            (RED, BOX),
            (BLUE, (100, 20 + 20 * number, 150, 70 + 20 * number)),
        )
    label(classes=CLASSES)
    return project


def test_every_reader_follows_imports_reviews_and_removals(labelled, photos, tmp_path):
    project, by_run = labelled, agreed(labelled)
    assert len(by_run) == 8

    found = {"a.png": [("red", THIRD, 0.9), ("red", (21, 90, 71, 140), 0.6)], "b.png": []}
    project.add(scored(tmp_path / "found.json", found), images=photos)
    assert [box for box in agreed(project) if box[0] in "ab"] == [("a", "red", THIRD)]

    people = write_coco(tmp_path / "people.json", {"a.png": [("blue", OTHER)]}, CLASSES)
    project.add(people, images=photos)
    assert [box for box in agreed(project) if box[0] == "a"] == [("a", "blue", OTHER)]
    explained = project.explain("a.png")
    assert [(box["class"], box["layer"]) for box in explained.current] == [("blue", "people")]
    assert not any(one["current"] for one in explained.labels)
    assert "people has labelled this image without it" in str(explained.labels)

    truth = {f"{name}.png": [("red", NEAR)] for name in "abcd"}
    project.pick(2, strategy="random")
    project.review(answers=write_coco(tmp_path / "truth.json", truth, CLASSES))
    reviewed = [box for box in agreed(project) if box[2] == NEAR]
    assert len(reviewed) == 2
    assert project.status().labels.human == 3

    project.remove("found")
    project.remove("people")
    answered = {name for name, *_ in reviewed}
    assert agreed(project) == sorted([*reviewed, *(b for b in by_run if b[0] not in answered)])


def test_gold_and_its_copies_are_in_no_count(labelled, photos, label, tmp_path):
    draw(photos / "copy.bmp", (RED, BOX), (BLUE, OTHER), ((1, 1, 1), (0, 0, 1, 1)))
    label(classes=CLASSES)
    gold = write_coco(tmp_path / "gold.json", {"a.png": [("red", BOX)]}, CLASSES)
    labelled.add(gold, images=photos, as_="gold")
    assert not {"a", "copy"} & {name for name, *_ in agreed(labelled)}
    assert "a.png · not in the export" in report(labelled)


@pytest.mark.parametrize("path", ["imported", "video", "imported_tracks", "certified"])
def test_every_reader_agrees_on_each_way_of_labelling(path, project, tmp_path):
    getattr(scenarios, path)(project, tmp_path)
    assert agreed(project)


def test_reviewed_tracks_outlast_the_detections_that_were_tracked(project, tmp_path):
    frames = range(1, 21)
    rows = walker(frames, score=9.0) + walker(frames, y=200, score=9.0)
    rows += walker(frames, y=330, score=9.0)
    stated = {"frameRate": 10, "seqLength": 20, "imWidth": 640, "imHeight": 480}
    name = project.add(write_detections(tmp_path / "walk", rows, **stated), as_="machine").name
    project.label()
    assert len(agreed(project)) == 60
    project.review_track(1, right=True)
    project.review_track(2, right=False)
    assert len(agreed(project)) == 40
    project.remove(name)
    assert len(agreed(project, gaps="partial")) == 20
    assert project.tracks()["right"].to_list() == [True, False]
    assert project.export(tmp_path / "mot", format="mot").boxes == 20


def test_labels_made_of_removed_detections_are_not_exported(project, photos, tmp_path):
    draw(photos / "a.png", (RED, BOX))
    project.add(scored(tmp_path / "old.json", {"a.png": [("red", OTHER, 0.9)]}), images=photos)
    project.add(scored(tmp_path / "new.json", {"a.png": [("red", BOX, 0.9)]}), images=photos)
    project.label()
    assert agreed(project) == [("a", "red", BOX)]
    project.remove("new")
    assert agreed(project) == [("a", "red", OTHER)]
    assert "new was removed" in project.explain("a.png").labels[0]["rule"]
    project.remove("old")
    with pytest.raises(LabelwrightError, match="were removed or replaced"):
        project.dataset()
    status = project.status()
    assert (status.labels.boxes, status.unlabelled, status.next_step) == (0, 1, "labelwright label")
    assert project.labels().height == 1


def test_replaced_detections_leave_nothing_on_the_images_that_only_they_had(project, tmp_path):
    found = {"a.png": [("red", BOX, 0.9)], "b.png": [("red", BOX, 0.9)]}
    project.add(scored(tmp_path / "found.json", found))
    project.label()
    project.add(scored(tmp_path / "found.json", {"a.png": [("red", OTHER, 0.9)]}), replace=True)
    assert agreed(project) == [("a", "red", OTHER)]


def test_a_class_that_removed_detections_gave_is_unknown_beside_the_detector_s(project, tmp_path):
    scenarios.imported_beside_a_detector(project, tmp_path)
    project.remove("found")
    boxes, images = agreed(project, gaps="partial"), project.dataset(gaps="partial").images
    assert {name for stem, name, _ in boxes if stem == "0"} == {"blue"}
    assert images.filter(pl.col("unknown").list.contains("red"))["name"].len() == 2


def test_hand_drawn_boxes_in_a_machine_s_dataset_outrank_later_detections(project, tmp_path):
    mixed = {"a.png": [("red", BOX, None), ("red", OTHER, 0.9)]}
    project.add(scored(tmp_path / "mixed.json", mixed))
    later = {"a.png": [("red", NEAR, 0.9), ("blue", THIRD, 0.9)]}
    project.add(scored(tmp_path / "later.json", later))
    expected = [("a", "blue", THIRD), ("a", "red", BOX)]
    assert objects(project.dataset()) == expected
    project.label()
    assert [box for box in agreed(project) if box[2] in (BOX, NEAR)] == [("a", "red", BOX)]
    assert project.status().labels.human == 1


def test_newer_detections_outrank_an_older_machine_dataset_after_label_too(project, tmp_path):
    older = {
        "a.png": [("red", BOX, None), ("red", OTHER, 0.9), ("blue", OTHER, 0.9)],
        "b.png": [("red", OTHER, 0.9)],
    }
    project.add(scored(tmp_path / "older.json", older))
    project.add(scored(tmp_path / "newer.json", {"a.png": [("red", THIRD, 0.9)]}, ["red"]))
    before = objects(project.dataset())
    assert [box[2] for box in before if box[:2] == ("a", "red")] == [BOX, THIRD]
    assert ("b", "red", OTHER) in before
    project.label()
    assert agreed(project) == before


@pytest.mark.parametrize("with_frames", [True, False])
def test_without_tracking_imported_detections_still_need_no_model(project, tmp_path, with_frames):
    frames = range(1, 11)
    rows = walker(frames, score=9.0) + walker(frames, y=200, score=8.0)
    stated = {"frameRate": 10, "seqLength": 10, "imWidth": 640, "imHeight": 480}
    found = write_detections(tmp_path / "walk", rows, **stated)
    for frame in frames if with_frames else ():
        image = tmp_path / "walk" / "img1" / f"{frame:06}.png"
        image.parent.mkdir(exist_ok=True)
        Image.new("RGB", (640, 480), (20 * frame, 0, 0)).save(image)
    project.add(found, as_="machine")
    project.label(detector="no/such-model")
    project.review_track(2, right=False)
    tracked = agreed(project)
    assert project.label(tracks=False).models == {}
    assert len(agreed(project)) == len(tracked) == 10
    assert project.export(tmp_path / "mot", format="mot").boxes == 10
    assert project.status().next_step != "labelwright label"
    project.label(tracks=True)
    assert agreed(project) == tracked


def test_only_detections_that_are_used_get_a_note_on_their_scale(project, tmp_path):
    project.add(scored(tmp_path / "old.json", {"a.png": [("red", OTHER, 90), ("red", BOX, -3)]}))
    assert "scores of old" in str(project.label().notes)
    project.add(scored(tmp_path / "new.json", {"a.png": [("red", BOX, 0.9)]}))
    assert "scores of old" not in str(project.label().notes)


def test_undoing_a_merge_of_answered_classes_leaves_no_trace(labelled, tmp_path):
    truth = {f"{name}.png": [("red", NEAR)] for name in "abcd"}
    labelled.pick(2, strategy="random")
    labelled.review(answers=write_coco(tmp_path / "truth.json", truth, CLASSES))
    labelled.add(write_coco(tmp_path / "people.json", {"a.png": [("blue", OTHER)]}, CLASSES))
    before = agreed(labelled)
    labelled.merge_classes(CLASSES, "thing")
    labelled.undo_classes()
    assert labelled.status().classes == CLASSES
    assert agreed(labelled) == before


def test_more_gold_is_counted_at_once_if_the_images_were_read_before(
    labelled, photos, tmp_path, monkeypatch
):
    def add_gold(name):
        gold = write_coco(tmp_path / f"{name}.json", {f"{name}.png": []}, CLASSES)
        labelled.add(gold, images=photos, as_="gold")

    monkeypatch.setattr(gold_copies, "_QUICK_IMAGES", 0)
    add_gold("a")
    assert labelled.status().labels is None
    labelled.label()
    add_gold("b")
    assert {name for name, *_ in agreed(labelled)} == {"c", "d"}


def test_a_few_items_read_as_they_do_among_all(project, tmp_path):
    found = {
        f"{n}.png": [("red", BOX, 2 + n * 7 % 90), ("blue", OTHER, 0.5 + n % 9)] for n in range(60)
    }
    project.add(scored(tmp_path / "found.json", found))
    people = {f"{n}.png": [("red", THIRD)] for n in range(0, 60, 7)}
    project.add(write_coco(tmp_path / "people.json", people, ["red"]))
    with open_workspace(project.folder, "read") as workspace:
        whole, columns = CurrentLabels(workspace), ["item", "class", *CORNERS, "score", "keep"]
        for items in whole.merged.merged.items.to_frame().iter_slices(13):
            part = whole.where(items=items["item"]).boxes()
            same = whole.boxes().join(items, "item", "semi")
            assert sorted(part[columns].rows(), key=str) == sorted(same[columns].rows(), key=str)
        people = CurrentLabels(workspace, Scope(only="human", classes="red")).boxes()
        assert people["layer"].to_list() == ["people"] * 9


def test_the_review_page_offers_the_imported_boxes_that_would_be_exported(
    labelled, photos, tmp_path
):
    labelled.add(
        scored(tmp_path / "found.json", {"a.png": [("red", THIRD, 0.9)]}, ["red"]), images=photos
    )
    item = labelled.explain("a.png").item
    with open_workspace(labelled.folder, "read") as workspace:
        offered = Proposals(workspace, CLASSES).candidates(item)
    assert {(one.mark.name, one.mark.box) for one in offered} == {("red", THIRD), ("blue", OTHER)}


def test_an_earlier_moment_reads_as_it_did(labelled, photos, label, tmp_path):
    def read(workspace):
        return sorted(CurrentLabels(workspace).boxes()["item", "class", *CORNERS].rows())

    def answer():
        truth = {f"{name}.png": [("red", NEAR)] for name in "abcd"}
        labelled.pick(1, strategy="random")
        labelled.review(answers=write_coco(tmp_path / "truth.json", truth, CLASSES))

    labelled.add(write_coco(tmp_path / "people.json", {"a.png": []}, CLASSES), images=photos)
    answer()
    with open_workspace(labelled.folder, "read") as workspace:
        moment, before = CurrentLabels(workspace).moment, read(workspace)
    labelled.remove("people")
    labelled.add(write_coco(tmp_path / "more.json", {"b.png": []}, CLASSES), images=photos)
    answer()
    draw(photos / "e.png", (RED, THIRD))
    label(classes=CLASSES)
    with open_workspace(labelled.folder, "read") as workspace, as_of(workspace, moment) as then:
        assert read(then) == before != read(workspace)


def test_a_report_that_is_too_slow_to_refresh_says_so(labelled, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(counts, "_QUICK_IMAGES", 0)
    labelled.add(write_coco(tmp_path / "people.json", {"a.png": []}, CLASSES), images=photos)
    assert 'id="out-of-date">' in (labelled.folder / "labelwright-report.html").read_text()
    assert labelled.status().labels is None
    labelled.label()
    assert len(agreed(labelled)) == 6


def test_dataset_takes_the_options_that_choose_labels_and_writes_nothing(labelled, tmp_path):
    before = {path for path in tmp_path.rglob("*") if ".labelwright" not in path.parts}
    dataset = labelled.dataset(classes="blue", mapping="blue=sky", val=0.5)
    assert (dataset.classes, dataset.boxes.height) == (("sky",), 4)
    assert Counter(dataset.images["split"]) == {"train": 2, "val": 2}
    assert all(Path(path).is_file() for path in dataset.images["path"])
    assert before == {path for path in tmp_path.rglob("*") if ".labelwright" not in path.parts}
    with pytest.raises(LabelwrightError, match="--columns can be used only with"):
        labelled.dataset(columns="all")


def agreed_rows(project):
    page, status, table = report(project), project.status(), project.dataset()
    out = project.folder.parent / "labels.parquet"
    result = project.export(out)
    assert pl.read_parquet(out).equals(table)
    assert status.states == result.states
    for state, count in result.states.items():
        assert f'<b>{count}</b><span class="key {state}">' in page
    return dict(table["id", "label"].rows())


def test_every_reader_of_rows_follows_imports_reviews_and_removals(project, tmp_path):
    def table(name, labels, **options):
        frame = pl.DataFrame({"id": list(labels), "label": list(labels.values())})
        frame.write_csv(tmp_path / f"{name}.csv")
        return (
            project.add(tmp_path / f"{name}.csv", **options)
            if options
            else tmp_path / f"{name}.csv"
        )

    ids = list("abcdef")
    project.add(pl.DataFrame({"id": ids, "text": [f"row {one}" for one in ids]}), name="rows")
    table("first", {"a": "spam", "b": "ham", "c": "spam"}, as_="machine")
    table("second", {"c": "spam", "d": "ham"}, as_="machine")
    project.label()
    by_run = agreed_rows(project)
    assert by_run == {"a": "spam", "b": "ham", "c": "spam", "d": "ham", "e": None, "f": None}
    with open_workspace(project.folder, "read") as workspace:
        moment = CurrentRows(workspace).moment

    table("people", {"a": "ham"}, as_="human")
    table("gold", {"f": "ham"}, as_="gold")
    assert agreed_rows(project) == {"a": "ham", "b": "ham", "c": "spam", "d": "ham", "e": None}
    project.remove("second")
    assert agreed_rows(project) == {"a": "ham", "b": "ham", "c": "spam", "d": None, "e": None}
    assert "removed" in project.explain("d").reason
    project.pick(4, strategy="random")
    project.review(answers=table("truth", dict.fromkeys(ids, "spam")))
    project.remove("people")
    assert agreed_rows(project) == dict.fromkeys("abcde", "spam")

    with open_workspace(project.folder, "read") as workspace, as_of(workspace, moment) as then:
        assert CurrentRows(then).exported["label"].to_list() == list(by_run.values())
