"""Classes keep their identity through renames, merges, removals and undo."""

import json
import random

import pytest
from PIL import Image

from labelwright import LabelwrightError
from labelwright.annotations.answers import consensus_by_item
from labelwright.cli.summaries import summarise
from labelwright.core.batch import FULL, PARTIAL, UNKNOWN
from labelwright.core.progress import silent
from labelwright.detection.labels.current import Scope
from labelwright.detection.labels.selection import select
from labelwright.sources.label_names import match_labels
from labelwright.store.answers import Answer, Mark, Opinion
from labelwright.store.student_classes import LearnedNames
from labelwright.store.workspace import open_workspace
from tests.blobs import GREEN, RED


@pytest.fixture
def coco(tmp_path, photos):
    """Writes a COCO file from each image's boxes, given as (class, left edge)."""

    def write(name, classes, **images):
        for image in images:
            Image.new("RGB", (200, 100), (ord(image[0]), 0, 0)).save(photos / f"{image}.png")
        ids = {own: number for number, own in enumerate(classes, 1)}
        boxes = [(n, own, x) for n, one in enumerate(images.values(), 1) for own, x in one]
        document = {
            "images": [
                {"id": n, "file_name": f"photos/{image}.png", "width": 200, "height": 100}
                for n, image in enumerate(images, 1)
            ],
            "categories": [{"id": number, "name": own} for own, number in ids.items()],
            "annotations": [
                {"id": k, "image_id": n, "category_id": ids[own], "bbox": [x, 10, 20, 20]}
                for k, (n, own, x) in enumerate(boxes, 1)
            ],
        }
        (path := tmp_path / f"{name}.json").write_text(json.dumps(document))
        return path

    return write


def settings(project):
    return project.folder / "labelwright.yaml"


def names(project):
    return [entry.name for entry in project.classes().classes]


def answer(project, boxes, complete, reviewer="ann", new_queue=True):
    """A whole answer on the project's first image."""
    with open_workspace(project.folder, "read") as workspace:
        db, item = workspace.connection, workspace.items.table()["item"][0]
        if new_queue:
            with db:
                db.execute(
                    "INSERT INTO queues (strategy,gold,overlap,seed,pool) VALUES ('', 0, 1, 0, 1)"
                )
        (queue,) = db.execute("SELECT max(id) FROM queues").fetchone()
        marks = tuple(Mark(name=name, box=(x, 10, x + 20, 30)) for name, x in boxes)
        given = Answer(
            reviewer, "page", "item", queue, item, 1, Opinion(boxes=marks, complete=complete)
        )
        workspace.answers.append(str(workspace.answers.version()), [given])


def settled(project):
    with open_workspace(project.folder, "read") as workspace:
        (one,) = consensus_by_item(workspace).values()
    boxes = sorted((mark.name, mark.box[0]) for mark in one.opinion.boxes)
    return boxes, sorted(one.opinion.complete), one.in_dispute


def batches(project):
    """By source: its coverage of each class on its first image, and its boxes."""
    with open_workspace(project.folder, "read") as workspace:
        selection = select(workspace, Scope(), silent)
    return {
        batch.name: (
            dict(zip(batch.classes, batch.coverage[0].tolist(), strict=True)),
            sorted(batch.boxes.filter("keep").select("class", "x1").rows()),
        )
        for batch in selection.batches
    }


@pytest.fixture
def street(project, coco):
    project.add(coco("street", ["car", "van", "bus"], a=[("car", 10), ("van", 50), ("bus", 90)]))
    return project


def test_a_swap_carries_datasets_and_answers(street):
    answer(street, [("car", 10), ("van", 50)], ("car",))
    before, text = batches(street), settings(street).read_text()
    for old, new in (("car", "spare"), ("van", "car"), ("spare", "van")):
        street.rename_class(old, new)
    assert [(c.id, c.name) for c in street.classes().classes] == [
        (1, "van"),
        (2, "car"),
        (3, "bus"),
    ]
    assert settled(street) == ([("car", 50), ("van", 10)], ["van"], False)
    assert batches(street)["street"][1] == [("bus", 90), ("car", 50), ("van", 10)]
    for _ in range(3):
        street.undo_classes()
    assert (batches(street), settings(street).read_text()) == (before, text)
    with pytest.raises(LabelwrightError, match="no rename"):
        street.undo_classes()


def test_an_old_name_can_be_given_to_a_new_class(street, coco):
    street.rename_class("car", "auto")
    street.init("auto,car")
    street.add(coco("trains", ["car"], b=[("car", 30)]))
    assert batches(street)["street"][0]["car"] == UNKNOWN
    assert ("auto", 10) in batches(street)["street"][1]
    assert batches(street)["trains"][1] == [("car", 30)]
    assert "car 2" in street.undo_classes().notes[0]
    assert ("car", 10) in batches(street)["street"][1]
    assert batches(street)["trains"][1] == [("car 2", 30)]


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_merged_class_is_known_only_where_all_its_classes_were(project, coco, tmp_path, by_hand):
    project.add(coco("cars", ["car"], a=[("car", 10)]))
    project.add(coco("vans", ["van"], b=[("van", 10)]))
    project.add(coco("both", ["car", "van"], c=[("van", 10)]))
    if by_hand:
        settings(project).write_text("classes: [{name: car, aliases: [van]}]")
    else:
        project.merge_classes(["van"], "car")
    project.add(coco("later", ["car"], d=[]))
    project.add(coco("later-vans", ["van"], e=[]))
    coverage = {name: own["car"] for name, (own, _) in batches(project).items()}
    assert coverage == {
        **dict.fromkeys(("cars", "vans", "later-vans"), PARTIAL),
        **dict.fromkeys(("both", "later"), FULL),
    }
    with pytest.raises(LabelwrightError):
        project.export(tmp_path / "out")


def test_separate_answers_together_cover_a_merged_class(street):
    answer(street, [("car", 10), ("car", 130)], ("car",))
    answer(street, [("car", 10)], ("car",))
    street.merge_classes(["car", "van"], "vehicle")
    assert settled(street) == ([("vehicle", 10)], [], False)
    street.undo_classes()
    answer(street, [("van", 50)], ("van",))
    street.merge_classes("van", "car")
    assert settled(street) == ([("car", 10), ("car", 50)], ["car"], False)


def test_a_merge_ends_a_dispute_over_the_class_and_no_other(street):
    answer(street, [("car", 10), ("bus", 90)], ("car", "van", "bus"))
    answer(street, [("van", 10), ("bus", 90)], ("car", "van", "bus"), "bo", new_queue=False)
    assert settled(street)[2]
    street.merge_classes("van", "car")
    assert settled(street) == ([("bus", 90), ("car", 10)], ["bus", "car"], False)


def test_a_dispute_over_one_former_class_survives_a_merge(street):
    answer(street, [("car", 10)], ("car",))
    answer(street, [], ("car",), "bo", new_queue=False)
    street.merge_classes("van", "car")
    assert settled(street) == ([], [], True)


@pytest.mark.parametrize(
    ("target", "boxes", "complete"),
    [
        ("car", [("car", 10)], ["car"]),
        ("car", [], ["car", "van"]),
        ("auto", [("auto", 10)], ["auto"]),
    ],
)
def test_undo_keeps_an_answer_given_after_the_merge(street, target, boxes, complete):
    street.merge_classes(["car", "van"], target)
    answer(street, boxes, (target,))
    assert settled(street) == (boxes, [target], False)
    street.undo_classes()
    assert settled(street) == (boxes, complete, False)
    assert target in names(street)
    assert batches(street)["street"][1] == [("bus", 90), ("car", 10), ("van", 50)]


def test_a_removed_class_returns_on_undo_and_never_under_another(street):
    answer(street, [("car", 10), ("van", 50)], ("car", "van"))
    before = batches(street)
    street.remove_class("van")
    street.rename_class("bus", "van")
    assert settled(street) == ([("car", 10)], ["car"], False)
    assert batches(street)["street"][1] == [("car", 10), ("van", 90)]
    street.undo_classes()
    street.undo_classes()
    assert batches(street) == before


def test_a_run_follows_and_the_detector_is_asked_the_same(project, photos, label, detector):
    image = Image.new("RGB", (200, 150))
    image.paste(RED, (10, 10, 40, 40))
    image.paste(GREEN, (100, 10, 130, 40))
    image.save(photos / "a.png")
    label(classes="red,green", threshold={"red": 0.3})
    project.rename_class("red", "tomato")
    assert batches(project)["run 1"][1] == [("green", 100), ("tomato", 10)]
    assert project.status().latest_run["thresholds"]["tomato"] == 0.3
    again = project.label()
    assert (again.computed, again.by_class["tomato"]["kept"]) == (0, 1)
    assert again.thresholds["tomato"] == 0.3
    project.init("tomato,green,blue")
    project.merge_classes(["tomato", "blue"], "fruit")
    assert batches(project)["run 2"][0] == {"fruit": PARTIAL, "green": FULL}
    assert project.explain("a.png").labels
    assert project.remove_class("green").classes[0].machine == 1
    assert batches(project)["run 2"][1] == [("fruit", 10)]


def test_rules_follow_and_undo_keeps_later_edits(project, tmp_path):
    (tmp_path / "rows.csv").write_text("id,text,label\n1,hi,ham\n2,win,spam\n3,buy,ad\n")
    project.add(tmp_path / "rows.csv")
    settings(project).write_text(
        "classes:\n  - ham  # wanted\n  - spam\n  - ad\nsources:\n"
        "  - {name: wins, keywords: [win], label: spam}\n"
        "  - {name: buys, keywords: [buy], label: ad}\n"
    )
    project.label()
    for old, new in (("ham", "spare"), ("spam", "ham"), ("spare", "spam")):
        project.rename_class(old, new)
    assert project.labels()["label"].to_list() == ["spam", "ham", "ad"]
    assert "[win], label: ham" in settings(project).read_text()
    merged = project.merge_classes("ad", "ham")
    assert {c.name: c.human for c in merged.classes} == {"spam": 1, "ham": 2}
    settings(project).write_text(settings(project).read_text() + "cache_gb: 3\n")
    for _ in range(4):
        project.undo_classes()
    text = settings(project).read_text()
    assert all(part in text for part in ("cache_gb: 3", "label: spam", "label: ad", "# wanted"))
    assert project.labels()["label"].to_list() == ["ham", "spam", "ad"]


def test_a_rename_by_hand_under_the_same_id_carries_answers(street):
    answer(street, [("car", 10)], ("car",))
    settings(street).write_text("classes: [{name: auto, id: 1}, van, bus]")
    assert batches(street)["review"] == (
        {"auto": FULL, "van": UNKNOWN, "bus": UNKNOWN},
        [("auto", 10)],
    )


def test_naming_other_classes_keeps_one_that_has_answers(project, coco, photos):
    coco("unused", ["car"], a=[])
    project.init("car,van")
    project.add(photos)
    answer(project, [("car", 10)], ("car",))
    project.init("bus")
    assert names(project) == ["bus", "car"]


def test_children_merge_into_their_parent(street):
    settings(street).write_text(
        "classes: [vehicle, {name: car, parent: vehicle}, {name: van, parent: vehicle}, bus]"
    )
    with pytest.raises(LabelwrightError, match="parent of other classes"):
        street.merge_classes("car", "vehicle")
    street.merge_classes("car,van", "vehicle")
    assert batches(street)["street"][0] == {"vehicle": FULL, "bus": FULL}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.rename_class("car", "Van"), "classes merge"),
        (lambda p: p.rename_class("cat", "dog"), "Unknown class 'cat'"),
        (lambda p: p.rename_class("car", " "), "cannot be named"),
        (lambda p: p.merge_classes(["car"], "car"), "two different classes"),
        (lambda p: p.merge_classes(["van"], "cra"), "two different classes"),
        (lambda p: p.remove_class("cat"), "Unknown class 'cat'"),
    ],
)
def test_a_refused_change_changes_nothing(street, change, message):
    text = settings(street).read_text()
    with pytest.raises(LabelwrightError, match=message):
        change(street)
    assert (settings(street).read_text(), street.classes().changes) == (text, [])


def test_letter_case_separates_classes_of_one_file_only(project, coco):
    project.add(coco("black", ["p", "King"], a=[("p", 10)]))
    project.add(coco("chess", ["P", "p", "king"], b=[("P", 10), ("p", 50), ("king", 90)]))
    assert names(project) == ["p", "King", "P"]
    assert batches(project)["chess"][1] == [("King", 90), ("P", 10), ("p", 50)]
    assert batches(project)["black"][0]["P"] == UNKNOWN
    project.merge_classes("P", "p")
    assert batches(project)["chess"][1] == [("King", 90), ("p", 10), ("p", 50)]


def test_typed_letters_differ_by_case_and_words_do_not(project):
    assert project.init("P,p,Car,car").classes == ["P", "p", "Car"]


def test_names_in_the_settings_stay_as_typed(project):
    typed = ["1.10", "2.50", "true", "False", "007", "1e3", "0x1F", "2024-01-05", "+1", "null"]
    project.init("x")
    settings(project).write_text(
        f"classes: [{', '.join(typed)}, {{name: 1.0, id: 40, aliases: [3.10], parent: null}}]\n"
        "find: [1.10]\npolicy: {threshold: {2.50: 0.4}}\n"
    )
    assert names(project) == [*typed, "1.0"]
    project.rename_class("2.50", "2.500")
    assert names(project) == ["1.10", "2.500", *typed[2:], "1.0"]
    assert "2.500" in settings(project).read_text().partition("threshold")[2]


def test_the_command_line(street, cli):
    def run(*arguments):
        return cli("classes", "-p", street.folder, *arguments)

    assert json.loads(run("merge", "van", "bus", "car", "--json").stdout)["classes"] == [
        {
            "id": 1,
            "name": "car",
            "parent": None,
            "aliases": ["van", "bus"],
            "prompts": ["car", "van", "bus"],
            "merged": ["van", "bus"],
            "human": 3,
            "gold": 0,
            "machine": 0,
        }
    ]
    assert "Undone: Merged van, bus into car." in run("undo").stdout


def test_a_student_keeps_its_columns_through_a_swap_and_a_merge(street):
    folder = street.folder / ".labelwright" / "students" / "one"
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"classes": ["car", "van"]}))
    for old, new in (("car", "spare"), ("van", "car"), ("spare", "van")):
        street.rename_class(old, new)
    assert LearnedNames.read(folder).changes == {"car": "van", "van": "car"}
    street.merge_classes("bus", "car")
    assert LearnedNames.read(folder).changes["van"] == "van (part of a merged class)"
    for _ in range(4):
        street.undo_classes()
    assert LearnedNames.read(folder).changes == {}


def test_a_closed_set_detector_is_asked_the_same_after_a_rename(street):
    street.rename_class("bus", "truck")
    for old, new in (("car", "spare"), ("van", "car"), ("spare", "van")):
        street.rename_class(old, new)
    with open_workspace(street.folder, "read") as workspace:
        columns = match_labels(
            workspace.ontology().classes, dict(enumerate(["car", "van", "bus", "truck"]))
        )
    assert columns == {"van": [0], "car": [1], "truck": [2]}


def test_long_listings_stay_short_or_plain(project, coco, capsys):
    classes = [f"class {number}" for number in range(300)]
    project.add(coco("many", classes, a=[("class 7", 10)]))
    summarise(project.status())
    assert len(capsys.readouterr().out.splitlines()) < 30
    summarise(project.classes())
    lines = capsys.readouterr().out.strip().splitlines()
    assert (len(lines), lines[8].split()) == (301, ["class", "7", "8", "1", "0", "0"])


@pytest.mark.parametrize("seed", range(4))
def test_random_changes_and_undos_agree_with_a_model(project, coco, seed):
    """The model gives each present name its original classes. Box n is of original class n."""
    chance, pool = random.Random(seed), list("abcdef")
    project.add(coco("set", pool[:4], a=[(pool[n], 30 * n) for n in range(3)]), covers=pool[:4])
    answer(project, [(pool[n], 30 * n) for n in range(2)], tuple(pool[:2]))
    states = [{pool[n]: {n} for n in range(4)}]
    for _ in range(14):
        model = dict(states[-1])
        old, *others = chance.sample(list(model), len(model))
        free = [name for name in pool if name not in model]
        step = chance.choice(["rename", "rename", "merge", "remove", "undo"])
        if step == "undo" and len(states) > 1:
            project.undo_classes()
            del states[-1]
            model = states.pop()
        elif step == "merge" and others:
            project.merge_classes([others[0]], old)
            model[old] = model[old] | model.pop(others[0])
        elif step == "remove" and others:
            project.remove_class(old)
            del model[old]
        else:
            project.rename_class(old, new := chance.choice(free))
            model[new] = model.pop(old)
        states.append(model)
        boxes = sorted((name, 30 * n) for name, own in model.items() for n in own if n < 3)
        complete = sorted(name for name, own in model.items() if own <= {0, 1})
        assert settled(project) == ([box for box in boxes if box[1] < 60], complete, False)
        assert batches(project)["set"] == (dict.fromkeys(model, FULL), boxes)


def test_renumbering_by_hand_moves_no_label(street):
    answer(street, [("car", 10)], ("car",))
    before = batches(street)
    street.remove_class("bus")
    settings(street).write_text(
        "classes: [{name: car, id: 3}, {name: van, id: 1}, {name: cat, id: 2}]"
    )
    assert batches(street)["street"][1] == [("car", 10), ("van", 50)]
    assert batches(street)["street"][0]["cat"] == UNKNOWN
    ids = {entry.name: entry.id for entry in street.undo_classes().classes}
    assert (ids["car"], ids["van"], len(set(ids.values()))) == (3, 1, 4)
    assert all(batches(street)[name][1] == before[name][1] for name in before)


@pytest.mark.parametrize(
    "change", [lambda p: p.rename_class("car", "auto"), lambda p: p.merge_classes("van", "car")]
)
def test_adding_the_same_file_after_a_change_changes_nothing(project, coco, change):
    project.add(cars := coco("cars", ["car"], a=[("car", 10)]))
    project.add(coco("vans", ["van"], b=[("van", 10)]))
    change(project)
    before = batches(project)
    project.add(cars)
    assert batches(project) == before


def test_adding_the_same_file_after_a_swap_keeps_the_swap(project, coco):
    file = coco("pets", ["cat", "dog"], a=[("cat", 10)], b=[("dog", 50)])
    project.add(file)
    for old, new in (("cat", "spare"), ("dog", "cat"), ("spare", "dog")):
        project.rename_class(old, new)
    assert "pets was already in the project, and is unchanged." in project.add(file).notes
    assert project.dataset().boxes["class", "x1"].rows() == [("dog", 10), ("cat", 50)]


def test_merging_again_after_an_undo_gives_what_the_first_merge_gave(project, coco):
    project.add(coco("both", ["cat", "dog"], a=[("cat", 10)]))
    project.add(coco("cats", ["cat"], b=[("cat", 10)]))
    project.merge_classes(["cat", "dog"], "pet")
    project.add(coco("pets", ["pet"], c=[("pet", 10)], d=[]))
    first = project.dataset(gaps="partial").images["name", "unknown", "partial"].rows()
    assert [partial for *_, partial in first] == [[], ["pet"], [], []]
    project.undo_classes()
    project.merge_classes(["cat", "dog"], "pet")
    assert project.dataset(gaps="partial").images["name", "unknown", "partial"].rows() == first
