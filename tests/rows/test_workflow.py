import json
import random

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from labelwright import LabelwrightError, Project
from labelwright.cli import app


def test_the_student_labels_what_the_rules_missed(inbox, exported, messages):
    result = inbox.label()
    assert result.states["unlabelled"] == 32
    assert (result.scores.precision.estimate, result.scores.recall.estimate) == (1, 0.8)
    trained = inbox.train()
    assert (trained.accuracy, trained.rows, trained.filled) == (1, 128, 32)
    assert trained.scores.recall.low < 0.95
    truth = {row_id: label for row_id, _, label in messages[:160]}
    assert {row_id: row["label"] for row_id, row in exported().items()} == truth
    assert inbox.audit().drift == {"before": 1, "same": 160, "changed": 0, "added": 40, "lost": 0}
    assert inbox.label().origins["student"] == 32
    assert inbox.explain("009").origin == "student"
    assert inbox.train().rows == 128
    assert inbox.eval().accuracy == 1


def test_gold_changes_no_label_and_is_never_a_field(inbox, write, exported, messages):
    inbox.label()
    inbox.train()
    before = exported()
    flipped = [(i, text, {"ham": "spam", "spam": "ham"}[c]) for i, text, c in messages[160:]]
    assert inbox.add(write("gold.csv", "id,text,label", flipped)).kind == "gold"
    inbox.label()
    assert inbox.train().accuracy == 0
    assert exported() == before
    assert "160" not in exported(all=True)
    assert list(inbox.explain("160").fields) == ["text"]


def test_a_column_that_later_holds_labels_stops_being_a_feature(project, write):
    rows = [(n, n % 7, n % 2, "ab"[n % 2] if n < 30 else "") for n in range(40)]
    table = write("rows.csv", "id,size,truth,label", rows)
    assert project.add(table).kind == "human"
    gold = write("gold.csv", "id,truth", [(n, "ab"[n % 2]) for n in range(30, 40)])
    project.add(gold, as_="gold", label_column="truth")
    assert project.train().columns == ["size"]


def test_rows_that_taught_a_run_cannot_score_it(inbox, write, messages):
    inbox.remove("gold")
    table = write("mine.csv", "id,text,label", messages[:8])
    inbox.add(table)
    inbox.label()
    inbox.add(table, as_="gold")
    with pytest.raises(LabelwrightError, match="8 gold rows are not scored"):
        inbox.eval()
    with pytest.raises(LabelwrightError, match="labels that are now gold"):
        inbox.train()
    inbox.label()
    assert inbox.eval().gold == 8


def test_a_persons_label_outranks_the_votes_without_a_new_run(inbox, write, exported):
    inbox.label()
    inbox.add(write("mine.csv", "id,label\n001,ham\n"))
    assert list(exported()["001"].values()) == ["001", "ham", "accepted", "1.0", "0.0"]
    assert list(exported(only="human")) == ["001"]


def test_audit_answers_become_gold(inbox, write, exported, messages):
    inbox.remove("gold")
    inbox.label()
    assert inbox.audit().precision.estimate is None
    picked = inbox.pick(30, strategy="audit").items
    inbox.review(answers=write("truth.csv", "id,text,label", messages))
    result = inbox.audit()
    assert (result.sample, result.gold, result.precision.estimate) == ("audit", 30, 1)
    assert not set(picked) & set(exported())


def test_precision_accepts_only_what_human_labels_certify(project, write, exported):
    rng = random.Random(0)
    truth = [rng.randrange(2) for _ in range(3000)]
    votes = [(n, *(c if rng.random() < 0.8 else 1 - c for _ in "abc")) for n, c in enumerate(truth)]
    project.add(write("votes.csv", "id,a,b,c", votes), as_="votes")
    project.add(write("gold.csv", "id,label", enumerate(truth[:500])), as_="gold")
    result = project.label(precision=0.95)
    assert result.states["accepted"] == 0
    assert "cannot be certified on 0" in " ".join(result.notes)
    project.pick(100, strategy="audit")
    project.review(answers=write("truth.csv", "id,label", enumerate(truth)))
    assert project.label(precision=0.7).certificate["labels"] == 100
    assert project.label(precision=0.95).certificate["threshold"] is None
    project.add(write("mine.csv", "id,label", list(enumerate(truth))[500:1500]))
    assert project.label().certificate["threshold"] is not None
    accepted = [r for r in exported(only="machine").values() if r["state"] == "accepted"]
    assert 300 < len(accepted) < 1300
    assert np.mean([row["label"] == str(truth[int(row["id"])]) for row in accepted]) >= 0.95


def test_flipped_labels_are_flagged_and_can_be_left_out(project):
    rng = np.random.default_rng(0)
    truth = np.arange(300) % 2
    labels = np.where(np.arange(300) < 12, 1 - truth, truth)
    columns = {"x": truth * 6 + rng.normal(size=300), "shop": rng.choice(["north", "south"], 300)}
    project.add(pl.DataFrame({"id": range(300), "label": labels, **columns}))
    result = project.audit()
    assert len({int(suspect["id"]) for suspect in result.suspects} & set(range(12))) >= 10
    assert 0.01 < result.transition[0][1] < 0.1
    trained = project.train(drop_flagged=True, loss="gce")
    assert (trained.dropped, trained.accuracy) == (len(result.suspects), None)


def test_an_audit_trains_again_only_when_the_labels_change(project, write):
    rows = [(n, n % 2 * 6 + n % 7 / 7, int(n % 2 or n == 4)) for n in range(60)]
    project.add(write("rows.csv", "id,x,label", rows))
    steps = []
    watched = Project(project.folder, progress=lambda step, *_: steps.append(step))
    assert [one["id"] for one in watched.audit().suspects] == ["4"]
    assert "Cross-validating" in steps
    steps.clear()
    assert [one["id"] for one in watched.audit().suspects] == ["4"]
    assert "Cross-validating" not in steps
    project.add(write("rows.csv", "id,x,label", [(n, x, n % 2) for n, x, _ in rows]), replace=True)
    assert watched.audit().suspects == []
    assert "Cross-validating" in steps


def test_audit_uses_the_probabilities_that_came_with_the_labels(project, write):
    rows = [(n, n % 2, *((0.9, 0.1) if n % 2 == 0 or n == 7 else (0.1, 0.9))) for n in range(40)]
    project.add(write("probs.csv", "id,given,p0,p1", rows), label_column="given")
    assert [(s["id"], s["suggested"]) for s in project.audit().suspects] == [("7", "0")]


def test_export_options(inbox, exported, write, tmp_path):
    inbox.label(write("torn.csv", "id,text\ntorn,win lunch\n"))
    assert exported()["torn"]["label"]
    assert exported(unresolved="mask")["torn"]["label"] == ""
    assert "torn" not in exported(unresolved="withhold")
    assert list(inbox.eval(mapping="spam=junk").by_class) == ["ham", "junk"]
    assert exported(mapping="spam=junk")["001"]["label"] == "junk"
    assert {row["split"] for row in exported(val=0.25).values()} == {"train", "val"}
    inbox.export(tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet")["id"][7] == "007"
    (tmp_path / "out.csv").write_text("my own edits")
    for name, message in (("out.csv", "not an unchanged export"), ("inbox.csv", "own files")):
        with pytest.raises(LabelwrightError, match=message):
            inbox.export(tmp_path / name)
    with pytest.raises(LabelwrightError, match="--gaps can be used only with boxes"):
        inbox.export(tmp_path / "other.csv", gaps="soft")


def test_the_report_shows_diagnostics_and_keeps_text_as_text(inbox, write, page):
    hostile = "<img src=x onerror=boom()>"
    inbox.init("ham,spam,<b>eggs")
    inbox.add(write("more.csv", "id,text", [("x", f"win lunch {hostile}")]))
    result = inbox.label()
    assert (result.votes["in_conflict"], result.votes["unvoted_classes"]) == (1, ["<b>eggs"])
    page.goto(f"file://{result.report}")
    text = page.inner_text("main")
    assert hostile in text
    assert "No source votes for <b>eggs" in text
    assert page.locator("td.heat").all_inner_texts() == ["0.00\n1", "0.00\n1"]


def test_the_command_line(write, messages, tmp_path, monkeypatch):
    def run(line):
        result = CliRunner().invoke(app, line, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    rows = [(i, f"{'subscribe' if c == 'spam' else 'wow'} {t}", c) for i, t, c in messages]
    write("comments.csv", "key,body", [row[:2] for row in rows[:160]])
    write("gold.csv", "key,body,label", rows[160:])
    run("init --template comment-spam")
    assert "160 rows (160 new), no labels" in run(
        "add comments.csv --id-column key --text-column body"
    )
    assert "40 gold labels" in run("add gold.csv --as gold")
    assert "coverage" in run("label")
    again = json.loads(run("label --json"))
    assert (again["computed"], again["cached"], again["failed"]) == (0, 200, 0)
    assert "spam, from votes" in run("explain 001")
    assert "Accuracy on 40 gold rows: 1.00" in run("train")
    assert json.loads(run("eval --gold gold.csv --json"))["gold"] == 40
    assert "labels look wrong" in run("audit")
    assert "Next, to write the labels: labelwright export" in run("status")
    assert "40 gold, kept aside" in run("export out.csv --format csv")
    assert (tmp_path / "out.csv").read_text().startswith("id,label,state,p_ham,p_spam\n000,")
