import numpy as np
import pytest

from labelwright import LabelwrightError, Project, training
from tests.blobs import BLUE, RED, draw, read_coco, save_detector, write_coco

QUICK = {"epochs": 25, "picture_size": 96}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Two one-class batches and a gold set, all showing both classes."""
    folder, random = tmp_path_factory.mktemp("train"), np.random.default_rng(0)
    project = Project(folder / "project")
    for name, covers in (("north", ["red"]), ("south", ["blue"]), ("gold", ["red", "blue"])):
        labels = {}
        for number in range(6):
            lefts = random.permutation([5, 105]) + random.integers(0, 30, 2)
            tops = random.integers(5, 80, 2)
            shown = [
                (int(x), int(y), int(x) + 60, int(y) + 60) for x, y in zip(lefts, tops, strict=True)
            ]
            draw(folder / name / f"{name}{number}.png", *zip((RED, BLUE), shown, strict=True))
            found = dict(zip(("red", "blue"), shown, strict=True))
            labels[f"{name}{number}.png"] = [(c, found[c]) for c in covers]
        path = write_coco(folder / name / "annotations.json", labels, covers)
        project.add(path, as_="gold" if name == "gold" else "human")
    return project


def test_a_student_learns_from_partial_batches_and_then_fills_their_gaps(project, tmp_path):
    result = project.train(**QUICK, name="both")
    assert (result.pictures, result.scored_on, result.scored_pictures) == (12, "gold", 6)
    assert result.ap50 > 0.8
    assert result.recall > 0.7
    (registered,) = project.labellers().tasks["red"]
    assert "north" in registered.trained_on
    assert registered.tuned_on == "12 training images"
    exported = project.export(tmp_path / "out")
    assert exported.machine_share == pytest.approx({"red": 0.5, "blue": 0.5}, abs=0.15)
    assert {name for name, _ in read_coco(tmp_path / "out")["north0.png"]["boxes"]} == {
        "red",
        "blue",
    }
    project.remove_labeller("both")


def test_a_student_is_never_scored_on_labels_that_it_learned(project, tmp_path):
    file = tmp_path / "early.onnx"
    result = project.train(epochs=1, picture_size=96, onnx=file)
    student = result.folder
    # So brief a training teaches it nothing, and its silence must not fill a gap.
    assert (result.ap50 < 0.05, result.registered) == (True, False)
    assert "learned nothing" in result.notes[-1]
    assert not any(project.labellers().tasks.values())
    later = Project(tmp_path / "later")
    later.add(project.folder.parent / "north" / "annotations.json", as_="gold")
    for detector in (file, student):
        later.label(preset="fast", detector=detector)
        with pytest.raises(LabelwrightError, match="trained on people's labels of every gold"):
            later.eval()
    assert later.audit().precision.estimate is None
    later.add(project.folder.parent / "gold" / "annotations.json", as_="gold")
    later.label()
    assert later.eval().pictures == later.add_labeller(student, classes="red").gold_pictures == 6


def test_comparing_trains_one_set_with_its_gaps_as_background(project, page, monkeypatch):
    unknown, train = [], training.train_student

    def watched(dataset, *arguments, **options):
        unknown.append(dataset.images["unknown"].list.len().sum())
        return train(dataset, *arguments, **options)

    monkeypatch.setattr(training, "train_student", watched)
    result = project.compare(seeds=2, **QUICK)
    human, concatenated = result.sets
    assert (human.name, human.share_of_human, concatenated.name) == ("human", 1, "concatenated")
    assert unknown == [12, 12, 0, 0]
    page.goto(f"file://{result.report}")
    assert page.locator("circle.seed").count() == 4


def test_a_threshold_is_picked_on_validation_apart_from_gold(project, tmp_path):
    project.label(preset="fast", detector=save_detector(tmp_path / "blobs"))
    result = project.compare(
        "paint", thresholds=[0.2, 0.5], pick_threshold=True, seeds=1, epochs=2, picture_size=96
    )
    assert [one.pictures for one in result.sets] == [10, 10, 10]
    best = max(result.sets[1:], key=lambda one: one.validation_ap50)
    assert best.name == f"threshold {result.picked_threshold}"
    assert project.label().thresholds["red"] == result.picked_threshold


def test_a_set_that_cannot_be_made_is_refused(project):
    with pytest.raises(LabelwrightError, match="no labeller"):
        project.compare("human,hard", **QUICK)
    with pytest.raises(LabelwrightError, match="--epochs cannot be 0"):
        project.train(epochs=0)
