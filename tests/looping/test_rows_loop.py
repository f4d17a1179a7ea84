import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from labelwright import LabelwrightError, Project
from labelwright.classification.trainer import RowTrainer
from labelwright.cli import app
from labelwright.store.workspace import open_workspace
from labelwright.training import classifier_loop

ALONE = {"seeds": 0, "strategy": "margin"}


@pytest.fixture(autouse=True)
def _few_steps(monkeypatch):
    monkeypatch.setattr(classifier_loop, "_FEWEST_STEPS", 30)


def clouds(count, gap, seed=0):
    """Three classes around the corners of a simplex."""
    random = np.random.default_rng(seed)
    classes = random.integers(3, size=count)
    points = random.normal(size=(count, 3)) + gap * np.eye(3)[classes]
    return pl.DataFrame(points, ["x", "y", "z"]).with_columns(
        id=pl.format(f"{seed}-{{}}", pl.int_range(count)),
        label=pl.Series(np.array(["a", "b", "c"])[classes]),
    )


@pytest.fixture
def make(tmp_path):
    def build(name="project", count=400, gap=3.0, gold=None):
        project, rows = Project(tmp_path / name), clouds(count, gap)
        rows["id", "label"].write_csv(tmp_path / "truth.csv")
        project.init(classes="a,b,c")
        project.add(rows.drop("label"), name="pool")
        project.add(clouds(100, gap, 1) if gold is None else gold, name="gold", as_="gold")
        return project

    return build


@pytest.fixture
def truth(tmp_path):
    return tmp_path / "truth.csv"


def answered(project):
    return project.labels().filter(origin="human")["id", "label"]


def test_a_simulated_loop_spends_its_budget_and_is_plotted_beside_random(make, truth, page):
    project = make()
    result = project.loop(rounds=2, budget=50, answers=truth, seeds=2)
    assert (result.stopped, [one.labels for one in result.rounds]) == ("budget", [25, 50])
    assert result.accuracy > 0.85
    first, second = result.rounds
    assert (first.drawn, first.verified, result.cost_by_hand) == (25, 0, 2000)
    assert second.verified > 0
    assert result.cost == 5 * second.drawn + second.verified
    assert second.validation.items == 10
    assert [(arm.strategy, len(arm.curves)) for arm in result.arms] == [("auto", 2), ("random", 2)]
    # The trials leave no answer, run or student behind.
    assert answered(project).height == 50
    assert project.gc().removed_leftovers == 0
    assert set(project.labels().filter(~pl.col("gold"))["origin"]) == {"human", "student"}
    page.goto(f"file://{result.report}")
    assert page.locator("polygon.band").count() == 4
    assert page.locator("#histograms svg").count() == 2


def test_a_repeated_loop_does_nothing_and_a_larger_budget_extends_it(make, truth):
    project = make()
    first = project.loop(budget=20, batch=20, answers=truth, **ALONE)
    assert (project.loop().rounds, project.loop().student) == (first.rounds, first.student)
    assert [one.labels for one in project.loop(budget=30).rounds] == [20, 30]
    with pytest.raises(LabelwrightError, match="--seed cannot change"):
        project.loop(seed=4)


def test_it_pauses_for_people_and_resumes(make, truth):
    project = make()
    paused = project.loop(rounds=2, batch=15, strategy="margin")
    assert (paused.stopped, paused.waiting, project.loop().waiting) == (None, 15, 15)
    project.review(answers=truth)
    assert project.status().next_step == "labelwright loop"
    second = project.loop()
    assert (len(second.rounds), second.waiting, second.cost) == (1, 15, 75)
    ended = project.loop(go_on=True)
    assert (ended.stopped, ended.labels, project.status().review.waiting) == ("rounds", 15, 0)


@pytest.mark.parametrize("step", ["queue", "learn"])
def test_a_killed_loop_resumes_at_its_round(make, truth, monkeypatch, step):
    from labelwright.active.loop import queueing
    from labelwright.active.loop import rounds as learning

    options = {"rounds": 2, "batch": 15, "answers": truth, **ALONE}
    whole, killed = make("whole"), make("killed")
    expected = whole.loop(**options)
    module, name, fatal = {"queue": (queueing, "pick", 3), "learn": (learning, "train_round", 2)}[
        step
    ]
    real, calls = getattr(module, name), []

    def dying(*arguments):
        calls.append(real(*arguments))
        if len(calls) == fatal:
            raise KeyboardInterrupt
        return calls[-1]

    monkeypatch.setattr(module, name, dying)
    with pytest.raises(KeyboardInterrupt):
        killed.loop(**options)
    resumed = killed.loop()
    assert len(calls) == {"queue": 4, "learn": 3}[step]
    assert answered(killed).equals(answered(whole))
    assert (resumed.cost, resumed.accuracy) == (expected.cost, expected.accuracy)


def test_a_plateau_stops_it_and_gold_steers_nothing(make, truth):
    wrong = clouds(100, 8, 1).with_columns(pl.col("label").shuffle(0))
    options = {"rounds": 6, "batch": 40, "random_share": 0.7, "patience": 1, "answers": truth}
    projects = make("right", gap=8), make("wrong", gap=8, gold=wrong)
    results = [project.loop(**options, **ALONE) for project in projects]
    assert [(one.stopped, len(one.rounds)) for one in results] == [("plateau", 2)] * 2
    assert results[0].accuracy > 0.95 > 0.6 > results[1].accuracy
    assert answered(projects[0]).equals(answered(projects[1]))
    # Confident predictions were learnt, and stay the machine's.
    assert results[0].rounds[1].pseudo_labels > 0
    assert (results[0].self_training, answered(projects[0]).height) == ("on", 80)


def test_self_training_stops_and_says_so_when_validation_falls(make, truth, monkeypatch):
    real = RowTrainer._learnable

    def misleading(self, run, plan):
        guessed = pl.col("origin") == "student"
        label = pl.when(guessed).then(pl.lit("a")).otherwise("label")
        return real(self, run, plan).with_columns(label=label)

    monkeypatch.setattr(RowTrainer, "_learnable", misleading)
    options = {"rounds": 3, "batch": 30, "random_share": 0.5, "confidence": 0.5, **ALONE}
    result = make().loop(answers=truth, self_training="noisy", **options)
    assert (result.self_training, result.accuracy > 0.85) == ("stopped", True)
    (note,) = result.notes
    assert note.startswith("Round 2: Self-training stopped")
    assert not any(one.pseudo_labels for one in result.rounds)


def test_validation_rows_and_their_groups_are_not_trained_on(tmp_path, truth, monkeypatch):
    project, rows = Project(tmp_path / "project"), clouds(300, 3)
    rows["id", "label"].write_csv(truth)
    rows = rows.with_columns(group=(pl.int_range(300) // 3).cast(pl.String))
    project.init(classes="a,b,c")
    project.add(rows.drop("label"), name="pool")
    real, taught = RowTrainer.fit_round, []

    def watched(self, plan):
        trained = real(self, plan)
        taught.append(set(trained.items))
        return trained

    monkeypatch.setattr(RowTrainer, "fit_round", watched)
    result = project.loop(rounds=1, batch=100, answers=truth, **ALONE)
    with open_workspace(project.folder, "read") as workspace:
        validation = workspace.queues.table().filter(queue=1)["item"]
    groups = rows.filter(pl.col("id").is_in(validation.implode()))["group"].implode()
    assert not taught[0] & set(rows.filter(pl.col("group").is_in(groups))["id"])
    assert 0 < len(taught[0]) < 80 < len(taught[-1]) == 100
    assert (result.accuracy, result.rounds[0].validation.items) == (None, 20)


def test_shadow_mode_queues_the_differences_and_promotes_the_winner(make, truth):
    project, known = make(), clouds(60, 3, 2)
    project.add(known.filter(pl.col("label") != "c"), name="early", as_="human")
    project.train()
    project.add(known.filter(label="c"), name="late", as_="human")
    before = project.labels()
    assert project.loop(rounds=1, batch=20, shadow=True).waiting == 20
    assert project.labels().equals(before)
    project.review(answers=truth)
    verdict = project.loop().rounds[-1].shadow
    assert (verdict.new.items, verdict.promoted) == (16, True)
    assert verdict.new.value > 0.9 > 0.1 > verdict.current.value
    assert project.labels().filter(origin="student", label="c").height > 80


def test_the_cost_limit_holds_and_slips_are_simulated(make, truth, tmp_path):
    project = make()
    options = [
        "--max-cost",
        203,
        "--rounds",
        2,
        "--draw-cost",
        4,
        "--error-rate",
        0.5,
        "--seeds",
        0,
    ]
    arguments = ["loop", "--answers", truth, *options, "-p", project.folder]
    assert "Raise --" in CliRunner().invoke(app, list(map(str, arguments))).stdout
    result = json.loads(CliRunner().invoke(app, list(map(str, [*arguments, "--json"]))).stdout)
    assert 150 < result["cost"] <= 203
    assert result["rounds"][0]["cost"] == 4 * 25
    given = answered(project).join(pl.read_csv(truth), on="id")
    assert 0.25 < (given["label"] != given["label_right"]).mean() < 0.75


def test_a_budget_above_the_pool_with_one_class_known_at_first(make, truth):
    result = make(count=12).loop(budget=500, batch=1, rounds=1, answers=truth, **ALONE)
    assert (result.student, "fewer than two classes" in result.notes[0]) == (None, True)
    result = Project(truth.parent / "project").loop(batch=100, rounds=9)
    assert (result.stopped, result.labels, result.accuracy > 0.6) == ("pool", 12, True)


def test_classes_come_from_the_answers_and_the_notes_say_what_was_not_counted(tmp_path, truth):
    project, rows = Project(tmp_path / "project"), clouds(30, 3)
    rows["id", "label"].write_csv(truth)
    project.add(rows.drop("label"), name="pool")
    project.add(rows.head(1), name="seed")
    earlier, self_training = project.loop(rounds=1, budget=20, answers=truth, **ALONE).notes
    assert set(answered(project)["label"]) == {"a", "b", "c"}
    assert earlier.endswith("its costs leave out: 1.")
    assert self_training.startswith("Self-training never began")


def test_bad_options_are_refused_before_anything_is_queued(make, truth):
    project = make()
    truth.with_name("other.csv").write_text("id,label\nnobody,a\n")
    for options, message in [
        ({"rounds": 0}, "--rounds cannot be 0"),
        ({"max_cost": float("nan")}, "--max-cost cannot be nan"),
        ({"strategy": "audit"}, "nothing new"),
        ({"error_rate": 0.1}, "Give --answers too"),
        ({"epochs": 2}, "only with boxes"),
        ({"answers": truth.with_name("gone.csv")}, "does not exist"),
        ({"answers": truth.with_name("other.csv")}, "labels for none"),
    ]:
        with pytest.raises(LabelwrightError, match=message):
            project.loop(**options)
    assert project.status().review.waiting == 0
