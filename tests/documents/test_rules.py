import json

import pytest
from PIL import Image

from labelwright import LabelwrightError
from labelwright.annotations.consensus import consensus
from labelwright.store.answers import Answer, Mark, Opinion
from tests.blobs import RED
from tests.documents.pages import exported, texts
from tests.review.browsing import expect, press
from tests.review.editing import finish, rows
from tests.web import visit

TOTAL = "classes: [total]\nregions:\n"
AMOUNT = r"  - {name: amount, label: total, pattern: '\d+\.\d\d'}" + "\n"


def queued(project, budget):
    return [path.rpartition("/")[2] for path in project.pick(budget, random_share=0).items]


def test_a_pattern_spans_neighbours_but_not_columns_and_boxes_its_group(project, typed, ruled):
    typed("near.png", ("Sum EUR", 10, 10), ("12.50", 100, 12))
    typed("far.png", ("Sum EUR", 10, 10), ("12.50", 300, 10))
    ruled(TOTAL + r"  - {name: sum, label: total, pattern: 'eur (?P<box>[\d.]+)'}")
    pages = exported(project)
    assert [(a["text"], a["bbox"]) for a in pages["near.png"]] == [("12.50", [97, 9, 56, 26])]
    assert pages["far.png"] == []


def test_an_anchor_takes_the_phrase_on_its_first_side_that_has_one(project, typed, ruled):
    typed("right.png", ("Name:", 10, 10), ("A B", 150, 12), ("Town", 330, 10), ("x", 10, 40))
    typed("joined.png", ("Name:C D", 10, 10))
    typed("below.png", ("Name", 10, 10), ("E F", 14, 40), ("G", 10, 70))
    typed("none.png", ("Name", 10, 10), ("H", 10, 200))
    ruled("classes: [name]\nregions: [{name: n, label: name, anchor: name}]")
    found = {"right.png": ["A B"], "joined.png": ["C D"], "below.png": ["E F"], "none.png": []}
    assert texts(project) == found


def test_part_of_a_date_is_exported_only_where_its_context_says_so(project, typed, photos):
    typed("alone.png", ("June 30", 10, 10))
    typed("due.png", ("Payment is due June 30", 10, 10))
    typed("column.png", ("Date", 10, 10), ("12 Mar", 10, 40), ("03/14", 10, 70), ("A 1/2", 10, 100))
    typed("receipt.png", ("Date: 1/2/2019", 10, 10), ("1/2 GAL", 10, 40))
    project.init(template="document-dates")
    project.label(photos)
    assert texts(project) == {
        "alone.png": [],
        "due.png": ["June 30"],
        "column.png": ["03/14", "12 Mar"],
        "receipt.png": ["1/2/2019"],
    }
    assert [box["iscrowd"] for box in exported(project, unresolved="mask")["alone.png"]] == [1]


def test_rules_of_one_family_count_once_and_rerun_no_ocr(project, typed, ruled):
    typed("a.png", ("Total 12.50", 10, 10))
    assert ruled(TOTAL + AMOUNT).computed == 1
    alone = project.explain("a.png").labels[0]["score"]
    beside = "  - {name: beside, label: total, anchor: total}\n"
    assert ruled(TOTAL + AMOUNT + beside).computed == 0
    (label,) = project.explain("a.png").labels
    assert label["score"] == alone
    assert {(claim["source"], claim["text"]) for claim in label["claims"]} == {
        (source, "12.50") for source in ("detector", "reader", "rule amount", "rule beside")
    }
    ruled(TOTAL + AMOUNT + beside.replace("}", ", family: layout}"))
    assert project.explain("a.png").labels[0]["score"] > alone


def test_a_rule_against_keeps_a_box_out(project, typed, ruled):
    typed("a.png", ("Total 12.50", 10, 10), ("Tax 2.00", 10, 100))
    ruled(TOTAL + AMOUNT + "  - {name: tax, label: total, pattern: 'tax .*', against: true}")
    assert texts(project) == {"a.png": ["12.50"]}


def test_a_hint_lifts_a_weak_box_and_keeps_an_unfound_field_unknown(project, typed, ruled):
    typed("hinted.png", ("Receipt 12.50", 10, 10))
    typed("plain.png", ("Letter 12.50", 10, 10))
    typed("unfound.png", ("Receipt", 10, 10))
    hint = "  - {name: receipt, label: total, pattern: receipt, hint: true}"
    ruled(TOTAL + AMOUNT.replace("}", ", score: 0.3}") + hint)
    assert texts(project) == {"hinted.png": ["12.50"], "plain.png": []}
    summary = project.export(project.folder / "yolo", format="yolo")
    assert summary.left_out == {"with_an_unlocated_field": 1}
    (mask,) = exported(project, unresolved="mask")["unfound.png"]
    assert (mask["iscrowd"], mask["bbox"]) == (1, [0, 0, 400, 302])
    assert queued(project, 1) == ["unfound.png"]
    answers = {
        "images": [{"id": 1, "file_name": "unfound.png", "width": 400, "height": 302}],
        "categories": [{"id": 1, "name": "total"}],
        "annotations": [],
    }
    (project.folder / "answers.json").write_text(json.dumps(answers))
    project.review(answers=project.folder / "answers.json")
    assert texts(project)["unfound.png"] == []


def test_a_python_rule_that_raises_leaves_its_page_unknown(project, typed, ruled, tmp_path):
    typed("a.png", ("3.00", 10, 10), ("12.50", 10, 60))
    typed("b.png", ("nothing", 10, 10))
    (tmp_path / "rules.py").write_text(
        "import labelwright\n@labelwright.rule\ndef largest(page):\n"
        "    return max(page.find('[0-9.]+'), key=lambda span: float(span.text))\n"
    )
    (failure,) = ruled(TOTAL + "  - {python: ../rules.py, label: total}").failures
    assert failure.path.endswith("b.png")
    assert "rules.py, line 4" in failure.reason
    assert texts(project) == {"a.png": ["12.50"]}


def test_a_changed_python_rule_is_run_again(project, typed, ruled, tmp_path):
    typed("a.png", ("3.00 4.00", 10, 10))
    rule = "import labelwright\nAT = %d\n@labelwright.rule\ndef one(page): return page.words[AT]"
    for at, text in enumerate(("3.00", "4.00")):
        (tmp_path / "rules.py").write_text(rule % at)
        ruled(TOTAL + "  - {python: ../rules.py, label: total}")
        assert texts(project) == {"a.png": [text]}


def test_a_pattern_that_never_finishes_is_named(typed, ruled, monkeypatch):
    monkeypatch.setattr("labelwright.methods.pages.page._MOST_SECONDS", 0.2)
    typed("a.png", ("1" * 60 + "x", 10, 10))
    with pytest.raises(LabelwrightError, match=r"rule slow never finishes on a\.png"):
        ruled(TOTAL + r"  - {name: slow, label: total, pattern: '(\d|\d\d)+$'}")


def test_a_class_that_no_rule_looks_for_is_not_background(project, typed, ruled):
    typed("a.png", ("12.50", 10, 10))
    ruled(TOTAL.replace("total", "total, logo") + AMOUNT)
    with pytest.raises(LabelwrightError, match="logo unknown"):
        exported(project)


def test_a_model_votes_beside_the_rules_and_disagreement_is_queued(project, typed, ruled, detector):
    field = ("12.50", 100, 100)
    for name in "abc":
        typed(f"{name}.png", field, blobs=[(RED, (98, 98, 152, 122))])
    typed("rule.png", field)
    typed("model.png", ("twelve", 100, 100), ("x", 110, 112), blobs=[(RED, (98, 98, 162, 122))])
    typed("blurred.png", (*field, 0.7), blobs=[(RED, (98, 98, 152, 122))])
    ruled((TOTAL + AMOUNT).replace("total", "red"), detector=detector)
    agreed, rule, model, blurred = (
        project.explain(f"{name}.png").labels[0] for name in ("a", "rule", "model", "blurred")
    )
    assert agreed["state"] == "accepted"
    assert agreed["score"] > 0.9 > rule["score"]
    assert "student_disagrees" in rule["reasons"]
    assert ("rules_silent" in model["reasons"], model["text"]) == (True, "twelve")
    assert "unclear_text" in blurred["reasons"]
    assert set(queued(project, 3)) == {"rule.png", "model.png", "blurred.png"}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("pattern: '(\\d+'", r"line 6: `regions.pattern` is not a regular expression: missing \)"),
        ('pattern: "\\btotal"', "line 6: .*backspace"),
        ("anchor: 'x*'", "line 6: .*matches empty text"),
        ("side: left", "line 4: .*needs one of"),
        ("known: gone.csv", "gone.csv is not a file"),
    ],
)
def test_a_bad_rule_is_reported_with_its_place(typed, ruled, rule, message):
    typed("a.png")
    with pytest.raises(LabelwrightError, match=message):
        ruled(f"{TOTAL}{AMOUNT}  - name: bad\n    label: total\n    {rule}\n")


def test_without_the_extra_the_message_says_how_to_get_it(typed, ruled, monkeypatch):
    typed("a.png")
    monkeypatch.setattr("labelwright.ocr.paddle.find_spec", lambda name: None)
    with pytest.raises(LabelwrightError, match=r"\[ocr\]"):
        ruled(TOTAL + AMOUNT)


def test_reviewers_who_read_a_box_differently_are_in_dispute():
    def settled(*readings):
        marks = [Mark(name="total", box=(0, 0, 9, 9), text=text) for text in readings]
        said = [Opinion(boxes=(mark,)) for mark in marks]
        return consensus([Answer(str(n), "page", "item", 1, "a", 1, o) for n, o in enumerate(said)])

    assert settled("12.50", "12.58").in_dispute
    assert not settled("12.50", "12.50").in_dispute


def test_text_fixed_in_the_page_reaches_the_export_and_its_crops(project, typed, ruled, page):
    typed("a.png", ("12.58", 100, 100, 0.7))
    # Too unlikely to be exported, and shown all the same.
    ruled(TOTAL + AMOUNT.replace("}", ", score: 0.5}"))
    project.pick(1)
    server = project.review(port=0, learn=False)
    try:
        visit(page, server.url, "/review")
        field = page.get_by_label("Text in the box")
        expect(field).to_have_value("12.58")
        press(page, "t", "End", "Backspace", "0", "Enter")
        expect(rows(page, "confirmed")).to_have_count(1)
        finish(page)
    finally:
        server.stop()
    project.label()
    (box,) = exported(project, crops=True)["a.png"]
    assert (box["text"], "score" in box) == ("12.50", False)
    crops = project.folder / "out" / "crops"
    assert (crops / "train.txt").read_text() == "train/a_0.png\t12.50\n"
    assert Image.open(crops / "train" / "a_0.png").size == (56, 26)
    assert json.loads((crops / "crops.jsonl").read_text())["class"] == "total"
