"""Each class of a multi-label row is present, absent or unknown, and unknown is never absent."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from labelwright import LabelwrightError
from labelwright.classification.layout import TableOptions, lay_out
from labelwright.formats.tables.reading import read_table
from labelwright.training.end_model import fit_multi_label

WORDS = {"delay": "late", "staff": "rude", "price": "costly"}
RULES = """\
classes: [delay, staff, price]
multi_label: true
sources:
  - {name: late, label: delay, keywords: [late], exhaustive: true}
  - {name: rude, label: staff, keywords: [rude]}
  - {name: kind, label: not staff, keywords: [kind]}
"""


def verdicts(project, **options):
    """Each row's classes that are not unknown, by id."""
    table = project.dataset(**options).select("id", "^is_.*$")
    return {
        row.pop("id"): {name[3:]: has for name, has in row.items() if has is not None}
        for row in table.to_dicts()
    }


@pytest.fixture
def complaints():
    """(id, text, classes), with every combination of the classes."""
    rows = []
    for number in range(96):
        own = [name for place, name in enumerate(WORDS) if number >> place & 1]
        words = [WORDS[name] for name in own] + ["kind"] * ("staff" not in own and number < 48)
        rows.append((f"{number:02d}", f"trip {number}x was {' '.join(words)}", own))
    return rows


@pytest.fixture
def truth(write, complaints):
    return write(
        "truth.csv", "id,label", [(i, "|".join(own) or "none") for i, _, own in complaints]
    )


@pytest.fixture
def ruled(project, settings, write, complaints):
    settings(RULES)
    project.label(write("rows.csv", "id,text", [row[:2] for row in complaints]))
    return project


@pytest.mark.parametrize(
    "both",
    [
        '["delay", "staff"]',
        "['delay' 'staff']",
        "('staff', 'delay')",
        "[delay, staff]",
        "{delay,staff}",
        'c("delay", "staff")',
        '{"choices": ["delay", "staff"]}',
        '{"delay": true, "staff": 1.0}',
        "staff#delay",
        "delay; staff;",
        "delay|staff",
        "delay, staff",
        "delay+staff",
    ],
)
def test_lists_are_read_in_the_common_notations(both):
    table = read_table(pl.DataFrame({"id": [1, 2, 3], "label": [both, "delay", "staff"]}))
    with pytest.raises(LabelwrightError, match="several labels"):
        lay_out(table, TableOptions())
    labels = lay_out(table, TableOptions(), multi_label=True).labels
    assert set(labels.filter("present", row=0)["label"]) == {"delay", "staff"}


def test_a_cell_of_several_labels_is_a_list_or_is_refused(project, write):
    rows = [
        (1, "a", "staff#delay"),
        (2, "b", "delay"),
        (3, "c", "staff"),
        (4, "d", ""),
        (5, "e", "[]"),
    ]
    file = write("rows.csv", "id,text,label", rows)
    with pytest.raises(LabelwrightError, match=r"line 2: .* several labels.* --multi-label"):
        project.add(file)

    assert project.add(file, multi_label=True).classes == ["delay", "staff"]
    assert verdicts(project) == {
        "1": {"delay": 1, "staff": 1},
        "2": {"delay": 1, "staff": 0},
        "3": {"delay": 0, "staff": 1},
        "4": {},
        "5": {"delay": 0, "staff": 0},
    }


def test_single_labels_may_be_lists_of_one_or_hold_marks(project, write):
    cells = ['["C#"]', "C#", "[]", "Sport|Golf", "Sport|Polo", "Sci/Tech"]
    project.add(write("rows.csv", "id,label", enumerate(cells)))
    assert project.dataset()["label"].to_list() == ["C#", "C#", None, *cells[3:]]


def test_a_table_says_nothing_of_a_class_that_it_never_names(project, write):
    project.init("delay,staff,price")
    file = write("rows.csv", "id,text,label", [(1, "a", "delay;staff"), (2, "b", "staff")])
    assert "--covers delay,staff,price" in project.add(file, multi_label=True).notes[-1]
    assert verdicts(project)["2"] == {"delay": 0, "staff": 1}
    project.add(file, covers="delay,staff,price")
    assert verdicts(project)["2"] == {"delay": 0, "staff": 1, "price": 0}

    project.add(write("more.csv", "id,text,Delay,price", [(2, "b", "yes", ""), (3, "c", 0, 1)]))
    assert verdicts(project)["2"] == {"delay": 1, "staff": 1, "price": 0}
    assert verdicts(project)["3"] == {"delay": 0, "price": 1}


def test_rules_leave_unknown_what_they_do_not_say(ruled, tmp_path):
    found = verdicts(ruled)
    assert found["03"] == {"delay": 1, "staff": 1}
    assert (found["00"], found["48"]) == ({"delay": 0, "staff": 0}, {"delay": 0})
    assert verdicts(ruled, unresolved="best-guess")["48"] == {"delay": 0}
    told = ruled.explain("49")
    assert [own["state"] for own in told.classes.values()] == ["present", "unknown", "unknown"]
    counts = {"accepted": 48, "unresolved": 0, "absent": 24, "unknown": 24}
    assert ruled.label().by_class["staff"] == counts
    assert len(ruled.find(where="class = delay and unknown = staff").items) == 12

    ruled.export(tmp_path / "out.csv")
    again = type(ruled)(tmp_path / "again")
    again.add(tmp_path / "out.csv", multi_label=True, as_="human")
    assert verdicts(again) == found


def test_python_rules_and_crowds_vote_class_by_class(project, write):
    project.init("delay,staff,price")
    project.add(write("rows.csv", "id,text", enumerate("abcd")), multi_label=True)
    votes = [(0, who, "delay|staff") for who in "xyz"] + [(1, who, "staff") for who in "xyz"]
    project.add(write("votes.csv", "item,worker,label", votes))
    said = {"a": None, "b": {"price": False}, "c": ["price", "not delay"], "d": "typo"}
    run = project.label(sources={"mine": lambda row: said[row.text]})
    assert (run.failed, run.sources[-1]["classes"]) == (1, ["not delay", "not price", "price"])
    assert verdicts(project) == {
        "0": {"delay": 1, "staff": 1},
        "1": {"delay": 0, "staff": 1, "price": 0},
        "2": {"delay": 0, "price": 1},
        "3": {},
    }


def test_the_loop_of_picking_answering_training_and_auditing(ruled, truth, complaints):
    ruled.pick(16, strategy="audit")
    ruled.review(answers=truth)
    scores = ruled.eval()
    assert (scores.gold, scores.by_class["delay"]["f1"], scores.by_class["price"]["f1"]) == (
        16,
        1,
        0,
    )
    ruled.snapshot("before")
    for _ in range(2):
        ruled.pick(16)
        ruled.review(answers=truth)
    assert ruled.train().scores.mean_average_precision == 1
    assert ruled.eval(gold=truth).by_class["price"]["f1"] > 0.9
    wanted = {id: own for id, _, own in complaints}
    guessed = ruled.dataset(unresolved="best-guess")["id", "labels"].rows()
    assert np.mean([wanted[id] == own for id, own in guessed]) > 0.9
    assert len(verdicts(ruled, only="human")) == ruled.status().human == 32
    assert not any("price" in own for own in verdicts(ruled, snapshot="before").values())


def test_reviewers_dispute_class_by_class(ruled, write, truth, complaints):
    ruled.pick(96, strategy="random", overlap=2)
    ruled.review(answers=truth, reviewer="first")
    slips = [
        (id, "|".join({*own} ^ {"price"} if id == "01" else own) or "[]")
        for id, _, own in complaints
    ]
    ruled.review(answers=write("other.csv", "id,label", slips), reviewer="second")
    assert verdicts(ruled)["01"] == {"delay": 1, "staff": 0}
    assert ruled.status().review.disputed == 1
    found = ruled.audit()
    assert found.kappa_kind.startswith("Fleiss")
    assert found.kappa_by_class == {
        "delay": 1,
        "staff": 1,
        "price": pytest.approx(0.979, abs=0.001),
    }


def test_a_merged_class_is_absent_only_if_all_of_its_parts_are(ruled, write):
    rows = [("00", '{"price": 0}'), ("48", '{"price": 0}'), ("52", '{"price": 1}')]
    ruled.add(write("some.csv", "id,label", [*rows, ("56", '{"price": 0, "staff": 0}')]))
    wanted = {"02": 1, "48": None, "52": 1, "56": 0, "08": None}
    mapped = verdicts(ruled, mapping="price=staff")
    assert {id: mapped[id].get("staff") for id in wanted} == wanted
    ruled.merge_classes("price", "staff")
    merged = verdicts(ruled)
    assert {id: merged[id].get("staff") for id in wanted} == wanted
    ruled.rename_class("staff", "crew")
    ruled.remove_class("delay")
    assert {id: verdicts(ruled)[id] for id in ("02", "48")} == {"02": {"crew": 1}, "48": {}}


def test_an_unknown_class_adds_nothing_to_the_loss():
    random = np.random.default_rng(0)
    truth = random.random((300, 3)) < 0.5
    features = truth + random.normal(0, 0.1, truth.shape)
    targets = np.where(truth & (random.random(truth.shape) < 0.8), np.nan, truth)
    targets[~truth[:, 2], 2] = np.nan
    shares = fit_multi_label(features, targets).predict_proba(features)
    assert ((shares[:, :2] > 0.5) == truth[:, :2]).mean() > 0.98
    assert np.isnan(shares[:, 2]).all()


def test_a_frame_of_lists_is_read_as_lists(project):
    project.add(pl.DataFrame({"id": [1, 2, 3], "labels": [[0, 2], [], None]}), multi_label=True)
    assert verdicts(project) == {"1": {"0": 1, "2": 1}, "2": {"0": 0, "2": 0}, "3": {}}


def test_a_multi_label_classifier_votes_on_each_class(project):
    rows = pl.DataFrame({"id": [0, 1, 2, 3], "x": [0, 0, 9, 9], "y": [0, 9, 0, 9]})
    truth = rows["x", "y"].to_numpy() // 9
    model = make_pipeline(OneVsRestClassifier(LogisticRegression())).fit(truth * 9, truth)
    project.label(rows, classes="0,1", multi_label=True, sources={"mine": model})
    assert project.dataset()["is_0", "is_1"].to_numpy().tolist() == truth.tolist()


def test_a_class_that_turns_from_unknown_to_absent_is_a_difference(ruled, write):
    ruled.snapshot("before")
    ruled.add(write("said.csv", "id,label", [("48", "not staff")]), as_="human")
    gained = {one.name: one.coverage_gained for one in ruled.diff("before").by_class}
    assert {name: count for name, count in gained.items() if count} == {"staff": 1}
