import json
import shutil

import pytest

from labelwright import LabelwrightError
from labelwright.core.progress import silent
from labelwright.detection.export.training_set import compile_set
from labelwright.detection.labels.current import Scope
from labelwright.detection.labels.selection import select
from labelwright.detection.training.student_model import hold_out
from labelwright.store.workspace import open_workspace
from tests.blobs import BLUE, RED, calls, draw, read_coco, save_detector, write_coco

BOX, OTHER, THIRD = (10, 20, 60, 70), (100, 40, 150, 120), (65, 100, 90, 140)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def batch(project, tmp_path):
    """Adds images that each show a red and a blue object, labelled for one of the two."""

    def add(name, covers, numbers, **options):
        labels = {}
        for number in numbers:
            shown = {"red": (10 + number, 20, 60, 70), "blue": OTHER}
            colours = {"red": RED, "blue": (0, 0, 250 - 10 * number)}
            draw(tmp_path / name / f"{number}.png", *((colours[c], shown[c]) for c in shown))
            labels[f"{number}.png"] = [(covers, shown[covers])]
        path = write_coco(tmp_path / name / "annotations.json", labels, ["red", "blue"])
        return project.add(path, **({"covers": covers, "task": f"{covers}s"} | options))

    return add


@pytest.fixture
def two_batches(batch):
    batch("north", "red", [0, 1])
    batch("south", "blue", [2, 3])


@pytest.fixture
def with_labellers(project, two_batches, detector):
    for task in ("reds", "blues"):
        project.add_labeller(detector, task=task, name=task)


def test_status_shows_who_labelled_what(project, two_batches, detector, out):
    table = {dataset.name: dataset.classes for dataset in project.status().datasets}
    assert table == {
        "north": {"red": "human", "blue": "unknown"},
        "south": {"red": "unknown", "blue": "human"},
    }
    assert project.status().next_step == "labelwright train --tasks blues"
    project.label(preset="fast", detector=detector)
    assert project.status().datasets[0].classes == {"red": "human", "blue": "machine"}


@pytest.mark.parametrize("format", ["coco", "yolo", "voc"])
def test_gaps_with_no_labeller_are_refused_up_front(project, two_batches, detector, out, format):
    project.add_labeller(detector, task="reds")
    before = calls(detector)
    with pytest.raises(
        LabelwrightError, match=r"blues \(blue unknown on 2 images\).*--gaps partial"
    ):
        project.export(out, format=format)
    assert calls(detector) == before
    assert not out.exists()


@pytest.mark.parametrize(("boxed", "is_blind"), [(4, False), (5, True)])
def test_a_model_that_never_finds_a_class_cannot_call_it_absent(
    project, photos, label, out, boxed, is_blind
):
    for number in range(6):
        draw(photos / f"{number}.png", (RED, (10 + number, 20, 60, 70)))
    label(classes="red,blue")
    unfound = {f"{number}.png": [("blue", OTHER)] for number in range(boxed)}
    project.add(write_coco(photos / "a.json", unfound, ["blue"]))
    project.export(out, gaps="partial")
    assert read_coco(out)["5.png"]["absent"] == (set() if is_blind else {"blue"})
    if is_blind:
        with pytest.raises(LabelwrightError, match="found no blue at all"):
            project.export(out)
        assert project.export(out, classes="red").boxes == 6


def test_partial_keeps_each_image_to_its_own_classes(project, two_batches, out):
    project.export(out, gaps="partial")
    image = read_coco(out)["0.png"]
    assert (image["boxes"], image["absent"], image["partial"]) == ({("red", BOX)}, set(), set())
    with pytest.raises(LabelwrightError, match="cannot say that a class is unknown"):
        project.export(out, format="yolo", gaps="partial")


def test_hard_fills_gaps_and_leaves_human_boxes_alone(project, with_labellers, out):
    project.set_labeller("blues", threshold=0.96)
    result = project.export(out)
    images = read_coco(out)
    assert images["0.png"]["boxes"] == {("red", BOX), ("blue", OTHER)}
    assert images["1.png"]["absent"] == {"blue"}
    assert [("score" in a) for a in images["0.png"]["annotations"]] == [False, True]
    assert result.machine_share == {"red": 0.5, "blue": pytest.approx(1 / 3, abs=1e-3)}
    manifest = json.loads((out / "labelwright-export.json").read_text())
    assert manifest["machine_share"] == result.machine_share
    assert [entry.get("dataset") or entry["labeller"] for entry in manifest["lineage"]] == [
        *("south", "north", "reds", "blues")
    ]
    assert project.set_labeller("blues", threshold=None).overrides == {}


def test_soft_weighs_machine_boxes_by_confidence(project, with_labellers, out):
    project.export(out, gaps="soft")
    weights = {a["class"]: a["weight"] for a in read_coco(out)["1.png"]["annotations"]}
    assert weights == {"red": 1, "blue": pytest.approx(240 / 250)}
    with pytest.raises(LabelwrightError, match="no box weights"):
        project.export(out, format="yolo", gaps="soft")


def test_a_new_batch_runs_only_its_own_jobs(project, with_labellers, batch, detector, out):
    project.export(out)
    batch("east", "red", [4, 5, 6])
    before = calls(detector)
    plan = project.export(out, dry_run=True)
    assert [(job.task, job.pictures, job.cached) for job in plan.jobs] == [
        ("reds", 2, 2),
        ("blues", 5, 2),
    ]
    assert plan.jobs[1].expected_seconds is not None
    assert calls(detector) == before
    assert project.export(out).computed == calls(detector) - before == 3


def test_an_export_can_take_some_tasks_and_batches(project, two_batches, out):
    assert project.export(out, datasets="north").classes == ["red"]
    assert set(read_coco(out)) == {"0.png", "1.png"}
    assert project.export(out, tasks="blues", gaps="partial").images == 4
    assert read_coco(out)["0.png"]["absent"] == set()


def test_the_same_image_in_two_batches_is_one_item(project, batch, out):
    batch("north", "red", [0])
    assert batch("south", "blue", [0]).new_pictures == 0
    project.export(out, format="coco")
    assert [image["boxes"] for image in read_coco(out).values()] == [
        {("red", BOX), ("blue", OTHER)}
    ]


def test_an_image_that_the_labeller_fails_on_is_left_out(project, batch, tmp_path, out):
    batch("north", "red", [0, 1])
    project.init("red,blue")
    project.add_labeller(save_detector(tmp_path / "model"), classes="blue")
    picture = tmp_path / "north" / "1.png"
    project.gc(0)
    picture.write_bytes(picture.read_bytes()[:-60])
    project.add(tmp_path / "north" / "annotations.json", covers="red", name="north", replace=True)
    assert project.export(out).left_out == {"failed": 1}


def test_the_labeller_that_is_best_on_gold_fills(project, batch, detector, tmp_path, out):
    batch("north", "red", [0, 1])
    batch("south", "blue", [2])
    draw(tmp_path / "gold" / "g.png", (BLUE, THIRD), (RED, (160, 10, 190, 40)))
    gold = write_coco(tmp_path / "gold" / "g.json", {"g.png": [("blue", THIRD)]}, ["blue"])
    project.add(gold, as_="gold")
    good = project.add_labeller(detector, task="blues", name="good")
    settings = project.folder / "labelwright.yaml"
    settings.write_text("classes: [red, {name: blue, prompts: red}]\n")
    project.add_labeller(detector, task="blues", name="misled")
    settings.write_text("classes: [red, blue]\n")
    assert (good.gold_ap50, good.tuned_on) == ({"blue": 1.0}, "1 images with human labels")
    assert [one.name for one in project.labellers().tasks["blues"]] == ["good", "misled"]
    assert project.export(out, tasks="blues", dry_run=True).jobs[0].labeller == "good"


def test_gold_never_tunes_a_labeller(project, batch, detector):
    batch("north", "red", [0])
    batch("gold", "red", [0], as_="gold")
    assert project.add_labeller(detector, task="reds").tuned_threshold is None


def test_names_map_onto_the_ontology_through_aliases(project, photos, tmp_path, out):
    (tmp_path / "classes.yaml").write_text(
        "classes:\n- {name: person, aliases: [pedestrian, people]}\n"
    )
    project.init(ontology=tmp_path / "classes.yaml")
    draw(photos / "a.png")
    boxes = {"a.png": [("Pedestrian", BOX), ("PEOPLE", OTHER)]}
    project.add(write_coco(photos / "a.json", boxes, ["Pedestrian", "PEOPLE"]), covers="person")
    project.export(out)
    assert read_coco(out)["a.png"]["boxes"] == {("person", BOX), ("person", OTHER)}


def test_covering_a_name_that_the_file_spells_otherwise_is_refused(project, photos):
    path = write_coco(photos / "a.json", {"a.png": [("pedestrian", BOX)]}, ["pedestrian"])
    with pytest.raises(LabelwrightError, match="--map old=new"):
        project.add(path, covers="person")
    assert project.add(path, covers="person", mapping="pedestrian=person").boxes == 1


def test_merged_classes_are_known_only_where_all_are(project, two_batches, out):
    project.export(out, gaps="partial", mapping="red=thing,blue=thing")
    assert read_coco(out)["0.png"]["partial"] == {"thing"}


def test_a_partly_boxed_class_keeps_its_boxes_and_is_filled_around_them(
    project, photos, detector, out
):
    draw(photos / "a.png", (RED, BOX), (RED, OTHER))
    lvis = {"neg_category_ids": [[]], "not_exhaustive_category_ids": [[1]]}
    drawn = (11, 21, 61, 71)
    project.add(write_coco(photos / "a.json", {"a.png": [("red", drawn)]}, ["red"], **lvis))
    project.add_labeller(detector)
    project.export(out)
    assert read_coco(out)["a.png"]["boxes"] == {("red", drawn), ("red", OTHER)}


def test_a_person_overrules_the_run(project, photos, label, out):
    draw(photos / "a.png", (RED, BOX), (BLUE, OTHER), (BLUE, THIRD))
    project.add(write_coco(photos / "a.json", {"a.png": [("red", OTHER)]}, ["red"]))
    label(classes="red,blue")
    assert "more trusted labels replace them: 2" in project.export(out).notes[0]
    assert read_coco(out)["a.png"]["boxes"] == {("red", OTHER), ("blue", THIRD)}


def test_labels_can_come_before_their_images(project, photos, tmp_path, detector, out):
    labels = write_coco(
        tmp_path / "far" / "away" / "a.json", {"day/a.png": [("red", BOX)]}, ["red"]
    )
    project.add(labels)
    project.init("red,blue")
    project.add_labeller(detector, classes="blue")
    with pytest.raises(LabelwrightError, match="needs images"):
        project.export(out)
    draw(photos / "day" / "a.png", (BLUE, OTHER))
    draw(photos / "night" / "a.png", (BLUE, THIRD))
    project.add(photos)
    assert project.export(out).left_out == {"unlabelled": 1}
    assert read_coco(out)["a.png"]["boxes"] == {("red", BOX), ("blue", OTHER)}


def test_a_missing_label_file_is_unlabelled_and_an_empty_one_is_empty(project, photos, out):
    draw(photos / "images" / "empty.png")
    draw(photos / "images" / "missing.png", (RED, BOX))
    (photos / "labels").mkdir()
    (photos / "labels" / "empty.txt").touch()
    (photos / "data.yaml").write_text("train: images\nnames: [red]\n")
    project.add(photos)
    assert project.export(out).left_out == {"unlabelled": 1}
    assert read_coco(out)["empty.png"]["absent"] == {"red"}


def test_an_import_is_all_or_nothing_unless_skipped(project, photos, out):
    project.init("red")
    draw(photos / "a.png")
    path = write_coco(
        photos / "a.json", {"a.png": [("red", BOX), ("red", (0, 0, 900, 50))]}, ["red"]
    )
    with pytest.raises(LabelwrightError, match=r"a\.json"):
        project.add(path)
    assert (project.status().pictures, project.status().datasets) == (0, [])
    assert len(project.add(path, skip_bad=True).skipped) == 1
    project.export(out, gaps="partial")
    assert read_coco(out)["a.png"]["partial"] == {"red"}


def test_a_dataset_is_never_replaced_by_accident(project, batch, tmp_path):
    batch("north", "red", [0])
    assert "unchanged" in batch("north", "red", [0]).notes[-1]
    shutil.rmtree(tmp_path / "north")
    with pytest.raises(LabelwrightError, match="--replace"):
        batch("north", "red", [0, 1])
    assert batch("north", "red", [0, 1], replace=True).pictures == 2
    project.remove("north")
    assert project.status().datasets == []


def write_yolo(folder, *stems):
    """Labels with no images: one red box each, over the top left quarter."""
    (folder / "labels").mkdir(parents=True)
    (folder / "classes.txt").write_text("red\n")
    for stem in stems:
        (folder / "labels" / f"{stem}.txt").write_text("0 0.25 0.25 0.5 0.5\n")
    return folder


@pytest.mark.parametrize("order", [1, -1])
def test_labels_with_no_size_take_it_from_another_batch(project, tmp_path, out, order):
    yolo = write_yolo(tmp_path / "one" / "yolo", "a.v2")
    coco = write_coco(tmp_path / "two" / "b" / "b.json", {"a.v2.png": [("blue", OTHER)]}, ["blue"])
    for path in [yolo, coco][::order]:
        project.add(path)
    assert project.export(out).images == 1
    assert read_coco(out)["a.v2.png"]["boxes"] == {("red", (0, 0, 100, 75)), ("blue", OTHER)}
    assert "unchanged" in project.add(yolo).notes[-1]


def test_gold_without_images_meets_those_of_a_later_batch(project, batch, tmp_path, out):
    project.add(write_yolo(tmp_path / "far" / "away", "0"), as_="gold")
    batch("north", "red", [0, 15])
    assert project.export(out).left_out == {"gold": 1}


def test_any_image_that_may_be_gold_is_left_out(project, photos, label, tmp_path, out):
    project.add(write_yolo(tmp_path / "far" / "away", "a"), as_="gold")
    for name, box in {"day/a.png": BOX, "night/a.png": OTHER, "day/b.png": THIRD}.items():
        draw(photos / name, (RED, box))
    label()
    assert project.export(out).left_out == {"named_like_gold": 2}


@pytest.mark.parametrize("order", [1, -1])
def test_an_image_does_not_take_another_folders_labels(project, photos, tmp_path, out, order):
    boxes = {"night/a.png": [("red", OTHER)], "day/a.png": [("red", BOX)]}
    labels = write_coco(tmp_path / "far" / "away" / "a.json", boxes, ["red"])
    for path in [labels, draw(photos / "day" / "a.png").parent][::order]:
        project.add(path)
    assert project.export(out).images == 2
    coco = json.loads((out / "annotations.json").read_text())
    (found,) = (image["id"] for image in coco["images"] if image["source_path"])
    assert [a["bbox"][:2] for a in coco["annotations"] if a["image_id"] == found] == [[10, 20]]


def test_a_box_of_a_parent_is_no_background_for_its_classes(project, photos, tmp_path, out):
    (tmp_path / "classes.yaml").write_text("classes:\n- {name: red, parent: warm}\n")
    project.init(ontology=tmp_path / "classes.yaml")
    draw(photos / "a.png")
    boxes = {"a.png": [("red", BOX), ("warm", OTHER)]}
    project.add(write_coco(photos / "a.json", boxes, ["red", "warm"]))
    project.export(out)
    written = read_coco(out)["a.png"]["annotations"]
    assert [(a["class"], a["bbox"][0], a["iscrowd"]) for a in written] == [
        ("red", BOX[0], 0),
        ("red", OTHER[0], 1),
    ]
    project.export(out, mapping="red=warm")
    assert read_coco(out)["a.png"]["boxes"] == {("warm", BOX), ("warm", OTHER)}


@pytest.mark.parametrize(
    ("kind", "splits", "trained", "validated"),
    [
        ("human", ["train", "val", "test"], ["train"], 1),
        ("machine", ["train", "val", "test"], ["train", "val"], 0),
        ("human", ["val", "val", "test"], ["val", "val"], 0),
    ],
)
def test_a_student_is_validated_by_people_and_never_sees_the_test_split(
    project, photos, kind, splits, trained, validated
):
    boxes = {f"{n}.png": [("red", BOX)] for n in range(3)}
    project.add(write_coco(photos / "a.json", boxes, ["red"], split=splits), as_=kind)
    with open_workspace(project.folder, "write") as workspace:
        selection = select(workspace, Scope(), silent)
        compiled = compile_set(workspace, selection, "partial", "best-guess", silent)
        training, truth = hold_out(workspace, selection, compiled, silent, has_gold=False)
    assert training.dataset.images["split"].to_list() == trained
    assert (truth.coverage.any(axis=1).sum() if truth else 0) == validated


def test_a_mapping_takes_every_spelling_and_only_one_target(project, photos):
    boxes = {"a.png": [("Van", BOX), ("van", OTHER), ("car", THIRD)]}
    path = write_coco(photos / "a.json", boxes, ["Van", "van", "car"])
    added = project.add(path, mapping="van=Auto,car=auto", covers="auto")
    assert (added.covers, added.boxes) == (["Auto"], 3)
    with pytest.raises(LabelwrightError, match="Keep one"):
        project.add(path, mapping="van=car,van=bus")


def test_a_new_image_under_an_old_name_does_not_take_its_labels(project, photos, out):
    draw(photos / "a.png", (RED, BOX))
    project.add(photos)
    project.add(write_coco(photos / "a.json", {"a.png": [("red", BOX)]}, ["red"]))
    draw(photos / "a.png", (RED, OTHER), (RED, THIRD))
    with pytest.raises(LabelwrightError, match="1 changed, 1 unlabelled"):
        project.export(out)
    assert [name[-5:] for name in project.status().set_aside] == ["a.png"]


@pytest.mark.parametrize(
    ("first", "second", "kind", "share"),
    [({"score": 1}, {"score": 1}, "human", 0), ({"score": 0.6}, {}, "machine", 0.5)],
)
def test_a_file_with_any_guess_in_it_is_not_taken_for_truth(
    project, photos, out, first, second, kind, share
):
    draw(photos / "a.png")
    boxes = {"a.png": [("red", BOX, first), ("red", OTHER, second)]}
    assert project.add(write_coco(photos / "a.json", boxes, ["red"])).kind == kind
    assert project.export(out).machine_share == {"red": share}


def test_of_two_entries_for_one_image_the_one_with_boxes_stands(project, photos, out):
    shutil.copy(draw(photos / "a.png", (RED, BOX)), photos / "b.png")
    project.add(write_coco(photos / "a.json", {"a.png": [], "b.png": [("red", BOX)]}, ["red"]))
    assert project.export(out).boxes == 1
