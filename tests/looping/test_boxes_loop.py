import numpy as np
import pytest

from labelwright import LabelwrightError
from labelwright.active.loop.budget import cost_of, effort_of
from labelwright.active.loop.trainer import TrainingPlan
from labelwright.core.rates import Rates
from labelwright.detection.loop import judge_boxes
from labelwright.detection.training.trainer import BoxTrainer
from labelwright.store.answers import Answer, Mark, Opinion
from labelwright.store.loops import Plan
from labelwright.store.workspace import open_workspace
from tests.blobs import BLUE, RED, draw, write_coco


def mark(name, left, width=10):
    return Mark(name=name, box=(left, 0, left + width, 10))


TRUTH = Opinion(boxes=tuple(mark("cat", x) for x in (0, 20, 40, 60)), complete=("cat", "dog"))
# One close enough, one too loose, one misnamed, none for the fourth, and one on nothing.
SHOWN = [mark("cat", 0, 8), mark("cat", 20, 4), mark("dog", 40), mark("dog", 90)]


def test_the_simulated_reviewer_pays_for_each_kind_of_work():
    opinion = judge_boxes(TRUTH, SHOWN, Plan(), np.random.default_rng(0))
    assert [one.box for one in opinion.boxes] == [SHOWN[0].box, *(m.box for m in TRUTH.boxes[1:])]
    assert opinion.rejected == (SHOWN[3],)
    effort = effort_of([Answer("", "", "item", 1, "a", None, opinion)])
    assert (effort.drawn, effort.verified, cost_of(effort, Rates())) == (3, 2, 17)


def test_a_reviewer_who_always_slips_keeps_only_the_wrong_box():
    opinion = judge_boxes(TRUTH, SHOWN, Plan(error_rate=1), np.random.default_rng(0))
    assert (opinion.boxes, list(opinion.rejected)) == ((SHOWN[3],), SHOWN[:3])


@pytest.fixture
def truth(photos, tmp_path):
    """The detector calls each patch by its colour, and people call it by the other."""
    random, labels = np.random.default_rng(0), {}
    for number in range(20):
        lefts, tops = random.permutation([5, 105]) + random.integers(0, 30, 2), (5, 80)
        spots = zip(lefts.tolist(), random.integers(*tops, 2).tolist(), strict=True)
        shown = [(x, y, x + 60, y + 60) for x, y in spots]
        draw(photos / f"{number}.png", *zip((RED, BLUE), shown, strict=True))
        labels[f"{number}.png"] = list(zip(("blue", "red"), shown, strict=True))
    return write_coco(tmp_path / "truth.json", labels, ["red", "blue"])


def test_a_better_student_becomes_the_source_and_teaches_the_next(project, label, truth):
    label(classes="red,blue")
    options = {"epochs": 25, "picture_size": 96, "strategy": "random", "random_share": 0.4}
    result = project.loop(rounds=1, budget=10, answers=truth, seeds=0, **options)
    (first,) = result.rounds
    assert (first.drawn, first.verified, result.cost_by_hand) == (20, 0, 200)
    assert (first.validation.items, first.validation.value > 0.7) == (4, True)
    assert (result.student, result.student_is_source) == ("student-1", True)

    with open_workspace(project.folder, "write") as workspace:
        run = workspace.runs.latest()
        plan = Plan(epochs=1, picture_size=96)
        trainer = BoxTrainer.for_loop(workspace, plan, lambda *_: None)
        trained = trainer.fit_round(
            TrainingPlan(trainer.items()["item"].clear(), run, 0, 0.4, noisy=True)
        )
        assert (trained.record.items, trained.record.pseudo_labels) == (20, True)
        assert 10 <= trained.record.machine_labels <= 25
        student = trainer.load(workspace.data / "loops" / "1" / "round-1.safetensors")
        differing = trainer.differences(student, workspace.runs.get(1))
        assert (differing.height, differing["difference"].min() >= 2) == (10, True)


@pytest.mark.parametrize("verb", ["loop", "compare"])
def test_the_student_for_photos_is_never_trained_on_documents(project, verb):
    project.init("total")
    rules = "classes: [total]\nregions: [{name: sum, label: total, pattern: EUR}]"
    (project.folder / "labelwright.yaml").write_text(rules)
    with pytest.raises(LabelwrightError, match="the one for pages"):
        getattr(project, verb)()
