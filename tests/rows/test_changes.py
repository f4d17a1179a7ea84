"""People's work stays with a row's content as tables, images and classes change."""

import shutil
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

from labelwright import Project
from labelwright.core.errors import LabelwrightError
from labelwright.review.messages import Next, Submission
from labelwright.review.service import ReviewService
from tests.rows.conftest import RULES

TRUTH = {"win a prize": "spam", "see you at lunch": "ham", "free money": "spam", "at noon": "ham"}
TEXTS = list(TRUTH)


@pytest.fixture
def save(project, write):
    """Adds these texts, numbered from 1."""
    return lambda texts: project.add(write("rows.csv", "id,text", list(enumerate(texts, 1))))


@pytest.fixture
def answered(project, write, save):
    project.init("ham,spam")
    save(TEXTS)
    project.pick(4, strategy="random")
    project.review(answers=write("truth.csv", "id,label", list(enumerate(TRUTH.values(), 1))))
    return project


@pytest.fixture
def by_text(exported):
    return lambda: {row["text"]: row["label"] for row in exported(columns="text").values()}


def test_answers_follow_renumbered_rows_and_come_back(answered, save, by_text, tmp_path):
    results = [save(TEXTS[1:]), answered.label(), answered.status()]
    results.append(answered.export(tmp_path / "out.csv"))
    for result in results:
        assert result.set_aside == ["1"]
        assert sum("1 (was 'win a prize')" in note for note in result.notes) == 1
    assert by_text() == {text: TRUTH[text] for text in TEXTS[1:]}
    assert answered.explain("1").fields["text"] == "see you at lunch"
    assert answered.labels()["id"].to_list() == ["1", "2", "3"]
    assert save(TEXTS[::-1]).set_aside == []
    assert by_text() == TRUTH


def test_an_edited_row_is_asked_about_again(answered, save, write, by_text):
    assert save(["hello", *TEXTS[1:]]).set_aside == ["1"]
    assert by_text()["hello"] == ""
    assert answered.pick(4, strategy="random").items == ["1"]
    answered.review(answers=write("more.csv", "id,label", [(1, "ham")]))
    assert answered.status().set_aside == []
    save(TEXTS)
    assert by_text() == TRUTH


@pytest.mark.parametrize("header", ["id,text,lang", "id,message,lang"])
def test_a_column_may_be_added_or_renamed(answered, write, exported, header):
    rows = [(number, text, "en") for number, text in enumerate(TEXTS[::-1], 1)]
    assert answered.add(write("rows.csv", header, rows)).set_aside == []
    assert [row["label"] for row in exported().values()] == [TRUTH[t] for t in TEXTS[::-1]]


def test_other_tables_and_the_run_follow_their_rows(project, settings, save, write, exported):
    settings(RULES)
    save(TEXTS)
    project.add(write("gold.csv", "id,text,label", [(4, TEXTS[3], "ham")]), as_="gold")
    project.add(write("lang.csv", "id,lang", [(2, "en"), (3, "de")]))
    votes = write("votes.csv", "item,source,label", [(3, "a", "spam"), (1, "a", "spam")])
    project.add(votes)
    project.label()
    assert save([*TEXTS[1:], "new"]).set_aside == ["1"]
    for _ in range(2):
        rows = exported(columns="text,lang").values()
        assert [(row["id"], row["text"], row["lang"], row["label"]) for row in rows] == [
            ("1", "see you at lunch", "en", "ham"),
            ("2", "free money", "de", "spam"),
            ("4", "new", "", ""),
        ]
        project.add(votes)
        project.label()


def test_labels_that_were_renumbered_too_may_be_added_first(project, save, write, by_text):
    save(TEXTS)
    project.add(write("labels.csv", "id,label", list(enumerate(TRUTH.values(), 1))))
    rows = write("rows.csv", "id,text", list(enumerate(TEXTS[1:], 1)))
    project.add(write("labels.csv", "id,label", list(enumerate(map(TRUTH.get, TEXTS[1:]), 1))))
    project.add(rows)
    assert by_text() == {text: TRUTH[text] for text in TEXTS[1:]}


def test_a_file_of_answers_goes_by_its_own_text(project, save, write, by_text):
    project.init("ham,spam")
    save(TEXTS[1:])
    project.pick(3, strategy="random")
    old = [(number, *row) for number, row in enumerate(TRUTH.items(), 1)]
    project.review(answers=write("truth.csv", "id,text,label", [*old, (4, "at noon", "spam")]))
    assert by_text() == {"see you at lunch": "ham", "free money": "spam", "at noon": ""}


def answer(service, card, label):
    reply = {"ticket": card.ticket, "label": label}
    request = card.ticket.seal
    service.record(Submission(request=request, reviewer="a", seconds=1, replies=[reply]))


def test_an_open_card_answers_what_it_showed(project, save, by_text):
    project.init("ham,spam")
    save(TEXTS)
    project.pick(4, strategy="random")
    service = ReviewService(project.folder)
    card = service.next_item(Next(reviewer="a", view="rows", lease="a-lease-id")).item
    save(TEXTS[::-1])
    answer(service, card, "spam")
    assert [text for text, label in by_text().items() if label] == [dict(card.fields)["text"]]
    card = service.next_item(Next(reviewer="a", view="rows", lease="a-lease-id")).item
    assert card.title == f"Row {4 - TEXTS.index(dict(card.fields)['text'])}"


def test_copies_that_disagree_wait_for_a_ruling(project, save, write, exported):
    project.init("ham,spam")
    save(["same", "same", "other"])
    project.pick(3, strategy="random")
    project.review(answers=write("truth.csv", "id,label", [(1, "ham"), (2, "spam"), (3, "ham")]))
    assert [row["state"] for row in exported().values()] == ["unresolved"] * 2 + ["accepted"]
    save(["other", "same"])
    assert (exported()["2"]["label"], project.status().review.disputed) == ("", 1)
    service = ReviewService(project.folder)
    card = service.next_item(Next(reviewer="a", view="disputes", lease="a-lease-id")).item
    assert sorted(label for _, label in card.votes) == ["ham", "spam"]
    answer(service, card, "spam")
    assert (exported()["2"]["label"], project.status().review.disputed) == ("spam", 0)


def test_copies_that_a_table_labels_differently_are_named_and_asked_about(project, write, exported):
    rows = [(1, "same", "ham"), (2, "same", "spam"), (3, "other", "ham")]
    notes = project.add(write("rows.csv", "id,text,label", rows)).notes
    assert any("their content is the same: 1, 2." in note for note in notes)
    assert [row["label"] for row in exported().values()] == ["", "", "ham"]
    project.pick(1, strategy="random")
    project.review(answers=write("truth.csv", "id,label", [(1, "spam"), (2, "spam")]))
    assert [row["label"] for row in exported().values()] == ["spam", "spam", "ham"]


def test_rows_of_measurements_follow_too_and_may_be_alike(project, write, exported):
    project.add(write("rows.csv", "id,x,y", [(1, 5, 1.5), (2, 7, ""), (3, 7, ""), (4, 9, 2.5)]))
    project.add(write("labels.csv", "id,label", list(enumerate("abcd", 1))))
    changed = [(1, 9, "2.50"), (2, 7, ""), (3, 7, ""), (4, 5, "broken")]
    assert project.add(write("rows.csv", "id,x,y", changed)).set_aside == ["1"]
    assert [row["label"] for row in exported().values()] == ["d", "b", "c", ""]


def test_long_votes_need_not_find_the_images_that_they_name(project, write):
    votes = [(1, "a", "x", "gone.jpg", "hi"), (1, "b", "y", "gone.jpg", "")]
    added = project.add(write("votes.csv", "item,worker,label,image,text", votes))
    assert (added.columns, added.labels) == (["id", "text"], 2)


def test_a_student_outlasts_a_rename(inbox):
    inbox.label()
    filled = inbox.train().filled
    inbox.rename_class("spam", "junk")
    assert inbox.label().origins["student"] == filled > 0


def test_whole_images_keep_their_answers_by_their_pixels(project, photos, write, exported):
    for number, colour in enumerate(("red", "blue", "green"), 1):
        Image.new("RGB", (8, 8), colour).save(photos / f"{number}.png")
    project.init("red,blue,green")
    project.add(photos, as_="rows")
    project.pick(3, strategy="random")
    truth = [("1.png", "red"), ("2.png", "blue"), ("3.png", "green")]
    project.review(answers=write("truth.csv", "id,label", truth))
    (photos / "2.png").replace(photos / "1.png")
    (photos / "3.png").unlink()
    tags = PngImagePlugin.PngInfo()
    tags.add_text("Rating", "5")
    Image.new("RGB", (8, 8), "green").save(photos / "2.png", pnginfo=tags)
    assert project.status().set_aside == ["1.png"]
    project.add(photos)
    rows = exported(columns="all").values()
    assert [(row["id"], row["label"], row["image"]) for row in rows] == [
        ("1.png", "blue", "photos/1.png"),
        ("2.png", "green", "photos/2.png"),
    ]


def test_a_removed_classes_rows_are_unlabelled(project, settings, save, write, by_text):
    settings(RULES.replace("[ham, spam]", "[ham, spam, other]"))
    save([*TEXTS, "cheap lunch"])
    votes = [(3, "a", "spam"), (3, "b", "spam"), (3, "c", "ham"), (4, "a", "other")]
    project.add(write("votes.csv", "item,source,label", votes))
    labels = write("labels.csv", "id,label", [(2, "spam")])
    project.add(labels)
    project.label()
    before = by_text()
    project.remove_class("spam")
    for _ in range(2):
        assert project.status().human == 0
        assert [by_text()[text] for text in TEXTS] == ["", "", "", "other"]
        project.label(labels)
    project.undo_classes()
    project.label()
    assert by_text() == before


def test_a_class_dropped_by_hand_stops_nothing(answered, settings, by_text):
    settings("classes: [ham, junk]\n")
    assert answered.status().human == answered.label().origins["human"] == 2
    assert by_text() == {text: label.replace("spam", "") for text, label in TRUTH.items()}
    assert sorted(answered.pick(4, strategy="random").items) == ["1", "3"]


def test_a_project_of_format_6_gives_each_answer_to_the_text_it_was_for(tmp_path):
    """It had TEXTS with answers on 1 and 2, was renumbered without the first, and got one on 2."""
    shutil.unpack_archive(Path(__file__).with_name("renumbered-format-6.zip"), tmp_path)
    project = Project(tmp_path)
    assert project.labels(run=1)["id", "label", "origin"].rows() == [
        ("1", "ham", "human"),
        ("2", "spam", "human"),
        ("3", None, None),
    ]
    assert project.status().set_aside == ["1"]


def test_an_export_into_a_folder_is_a_file_in_it(answered, tmp_path):
    assert answered.export(f"{tmp_path}/new/").path == str(tmp_path / "new" / "labels.csv")
    assert Path(answered.export(tmp_path / "new", format="jsonl").path).name == "labels.jsonl"


def test_splits_give_a_rare_class_to_each_and_keep_copies_together(project, write, exported):
    rows = [(n, f"text {n // 2}", "rare" if n < 6 else "usual") for n in range(200)]
    project.add(write("rows.csv", "id,text,label", rows))
    out = exported(val=0.1, test=0.1, columns="text").values()
    assert {row["split"] for row in out if row["label"] == "rare"} == {"train", "val", "test"}
    assert len({(row["text"], row["split"]) for row in out}) == 100


def test_a_row_keeps_its_split_as_labels_change(project, write, exported):
    def splits(classes):
        rows = [(n, f"text {n}", n % classes) for n in range(20 * classes)]
        project.add(write("rows.csv", "id,text,label", rows), replace=True)
        return {id: row["split"] for id, row in exported(val=0.3).items()}

    assert splits(2).items() < splits(3).items()


def test_an_export_comes_back_with_the_same_text(project, write, tmp_path):
    texts = ["@you hello", "- win", "'=quoted"]
    project.add(write("r.csv", "id,text,label", [(n, t, n % 2) for n, t in enumerate(texts)]))
    project.export(tmp_path / "out.csv", columns="text")
    for target in (project, Project(tmp_path / "other")):
        target.add(tmp_path / "out.csv", as_="human")
        assert [target.explain(str(n)).fields["text"] for n in range(3)] == texts
    project.add(write("cut.csv", "id,text,label", [(0, "'@you hello", 1)]))
    assert project.explain("0").fields["text"] == texts[0]


@pytest.mark.parametrize(
    "header",
    [
        "HITId,WorkerId,AssignmentStatus,Input.text,Answer.mood.label,Title,Approve,Reject",
        "ASSIGNMENT:task_id,ASSIGNMENT:worker_id,ASSIGNMENT:status,INPUT:text,OUTPUT:mood,Title",
    ],
)
def test_a_crowds_batch_keeps_its_text_and_no_rejected_vote(project, write, header):
    lines = ["h1,w1,Approved,fine,good", "h1,w2,REJECTED,fine,bad", "h2,w1,Submitted,poor,bad"]
    added = project.add(write("batch.csv", header, [[*one.split(","), "Rate"] for one in lines]))
    assert (added.kind, added.labels, added.sources) == ("votes", 2, 1)
    assert "Rejected assignments, left out: 1." in added.notes
    assert any("not read" in note and "Title" in note for note in added.notes)
    assert project.explain("h2").fields == {"text": "poor"}


def test_what_a_table_leaves_out_is_counted(project, write):
    text = "Survey\n,id,text,label\n0,1,a,x\n,id,text,label\n1,2,b,y\n"
    notes = " ".join(project.add(write("rows.csv", text), as_="rows").notes)
    for left_out in ("above the header", "repeat the header", "number the rows", "(1): label"):
        assert left_out in notes


@pytest.mark.parametrize("place", [1, 3])
@pytest.mark.parametrize("odd", ["this &amp; that", "well, no", "a | b"])
def test_a_delimiter_in_one_column_of_text_makes_no_header(project, write, odd, place):
    lines = ["fine", "good", "poor"]
    lines.insert(place, odd)
    assert project.add(write("rows.csv", "\n".join(["comment", *lines])), as_="rows").rows == 4


def test_a_nul_is_named_with_its_line(project, write):
    with pytest.raises(LabelwrightError, match="line 3: has a NUL"):
        project.add(write("rows.csv", "id,text\n1,a\n2,b\0\n"), as_="rows")


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_a_table_is_read_in_the_encoding_given(project, tmp_path, encoding):
    (tmp_path / "rows.csv").write_text("id,text,label\n1,你好,狗\n", encoding)
    with pytest.raises(LabelwrightError, match="--encoding"):
        project.add(tmp_path / "rows.csv")
    assert project.add(tmp_path / "rows.csv", encoding=encoding).classes == ["狗"]
