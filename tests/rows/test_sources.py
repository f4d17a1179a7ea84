import polars as pl
import pytest
from PIL import Image
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from labelwright import LabelwrightError, rule

RULES_FILE = """\
from labelwright import rule

WORDS = {{{word!r}}}


def note(name):
    with open(__file__ + ".log", "a") as log:
        log.write(name + " ")


@rule
def offers(row):
    note("offers")
    return "spam" if WORDS & set(row.text.split()) else None


@rule
def work(row):
    note("work")
    return "HAM" if "lunch" in row["Text"] else None
"""


def votes_on(project, row):
    return {v["source"]: v["label"] or v["status"] for v in project.explain(row).votes}


def test_rules_in_the_yaml(project, settings, write):
    write("project/senders.csv", "value,label\nEve,spam\n")
    settings("""
classes: [ham, spam]
sources:
  - {name: words, label: spam, keywords: [win, free gift, "$$$", "sub*", 無料]}
  - {name: digits, label: spam, regex: '\\d{4}', column: [sender, text]}
  - {name: codes, column: code, lookup: {007: ham, 8: spam}}
  - {name: senders, column: sender, lookup: senders.csv}
""")
    texts = ["WIN!", "a window", "free   gift", "$$$", "subscribe", "今なら無料です", "call 5551"]
    rows = [(at, text, "eve" if at else "", "007") for at, text in enumerate(texts)]
    project.label(write("rows.csv", "id,text,sender,code", rows))
    votes = [votes_on(project, at) for at in range(len(texts))]
    assert [v["words"] == "spam" for v in votes] == [True, False, True, True, True, True, False]
    assert votes[0] == {
        "words": "spam",
        "digits": "abstained",
        "codes": "ham",
        "senders": "abstained",
    }
    assert (votes[6]["digits"], votes[6]["senders"]) == ("spam", "spam")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{name: a, label: spam}", "line 3: .* needs exactly one of"),
        ("{name: a, keywords: [x]}", "needs a `label`"),
        ("{name: a, label: eggs, keywords: [x]}", "'eggs' is not one of the classes"),
        ("{name: a, label: spam, regex: '(x'}", "unclosed group"),
        ("{name: a, label: spam, regex: x, column: label}", "reads the column 'label'"),
        ("{name: a, label: spam, regexp: x}", "is not a setting"),
        ("{python: missing.py}", "Cannot run .*missing.py"),
        ("{classifier: model.pkl}", "is never loaded"),
    ],
)
def test_a_bad_source_is_named(project, settings, write, source, message):
    settings(f"classes: [ham, spam]\nsources:\n  - {source}\n")
    with pytest.raises(LabelwrightError, match=message):
        project.label(write("rows.csv", "id,text,label\n1,a,ham\n"))


def test_only_a_changed_rule_or_row_runs_again(project, settings, write):
    settings("classes: [ham, spam]\nsources: [{python: rules.py}]\n")
    write("project/rules.py", RULES_FILE.format(word="win"))
    log = project.folder / "rules.py.log"

    def calls(*table):
        log.write_text("")
        result = project.label(*table)
        return sorted(log.read_text().split()), result.computed, result.cached

    table = write("rows.csv", "id,text\n1,win\n2,lunch\n")
    assert calls(table) == (["offers", "offers", "work", "work"], 2, 0)
    assert calls() == ([], 0, 2)
    write("project/rules.py", "# A comment moves every line.\n" + RULES_FILE.format(word="won"))
    assert calls() == (["offers", "offers"], 2, 0)
    assert calls(write("rows.csv", "id,text\n2,lunch\n1,won\n")) == (["offers", "work"], 1, 1)
    assert votes_on(project, 1) == {"offers": "spam", "work": "abstained"}


def test_a_rule_runs_again_when_a_file_that_it_names_changes(inbox, write):
    words = write("words.txt", "win")

    def listed(row):
        return "spam" if words.read_text() in row.text else None

    assert [inbox.label(sources=[listed]).computed for _ in range(2)] == [200, 0]
    write("words.txt", "prize")
    assert inbox.label(sources=[listed]).computed == 200


def test_a_rule_that_raises_has_failed_and_is_tried_again(project, write, exported):
    @rule(name="ratio")
    def fragile(row):
        return {1: "ham", 2: None, 3: "eggs"}[6 // row.n]

    project.init("ham,spam")
    table = write("rows.csv", "id,n\na,6\nb,3\nc,2\nd,0\n")
    for computed in (2, 0):
        result = project.label(table, sources=[fragile])
        assert (result.computed, result.failed) == (computed, 2)
    assert "gave 'eggs'" in result.failures[0]["reason"]
    assert "ZeroDivisionError" in result.failures[1]["reason"]
    assert "ratio failed on 2 of 4 rows" in " ".join(result.notes)
    states = [row["state"] for row in exported().values()]
    assert states[1:] == ["unlabelled", "failed", "failed"]
    with pytest.raises(LabelwrightError, match=r"failed on every row: .*no column 'text'"):
        project.label(sources=[lambda row: row.text])


def test_a_fitted_pipeline_votes_and_is_cached(inbox, messages):
    _, texts, labels = zip(*messages[:20], strict=True)
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, labels)
    assert [inbox.label(sources={"mine": model}).computed for _ in range(2)] == [200, 0]
    assert votes_on(inbox, "009")["mine"] == "spam"


def test_a_classifier_loads_only_when_needed_and_fails_row_by_row(project, settings, write):
    write(
        "project/models.py",
        """
def load():
    import polars as pl
    from sklearn.linear_model import LogisticRegression

    with open(__file__ + ".log", "a") as log:
        log.write("loaded")
    return LogisticRegression().fit(pl.DataFrame({"size": [-9, 9]}), [0, 1])
""",
    )
    settings("""
classes: [small, big]
sources: [{name: m, classifier: "models.py:load", map: {0: small, 1: big}, min_score: 0.9}]
""")
    project.add(pl.DataFrame({"id": list("abc"), "Size": [-20.0, 0, 20], "other": [1, 2, 3]}))
    project.label()
    project.label()
    assert (project.folder / "models.py.log").read_text() == "loaded"
    assert [votes_on(project, row)["m"] for row in "abc"] == ["small", "abstained", "big"]
    result = project.label(pl.DataFrame({"id": list("def"), "size": [30, None, -30]}))
    assert (result.computed, result.cached, result.failed) == (2, 3, 1)


def test_long_and_wide_votes_agree_and_may_come_before_their_rows(project, write, exported):
    wide = [(1, "cat", "Cat", "dog"), (2, "dog", "", "dog"), (3, "", "cat", "")]
    long = [(row[0], s, v) for row in wide for s, v in zip("abc", row[1:], strict=True) if v]
    project.add(write("long.csv", "item,source,label", [*long, (1, "a", "dog")]), as_="votes")
    assert [project.label().computed for _ in range(2)] == [3, 0]
    first = exported()
    project.remove("long")
    project.add(write("wide.csv", "id,a,b,c", wide), as_="votes")
    project.label()
    assert exported() == first
    project.add(write("rows.csv", "id,text\n4,new\n1,old\n"))
    project.label()
    assert project.explain("1").fields == {"text": "old"}
    assert exported()["4"] == {"id": "4", "label": "", "state": "unlabelled"} | dict.fromkeys(
        ("p_cat", "p_dog"), ""
    )


def test_an_image_classifier_votes_on_whole_images(project, settings, photos):
    import torch
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 4, "image_size": 16}
    model = ViTForImageClassification(ViTConfig(id2label={0: "lorry", 1: "tabby"}, **sizes))
    model.classifier.bias.data = torch.tensor([0.0, 99.0])
    model.save_pretrained(project.folder / "vit")
    ViTImageProcessor(size=16).save_pretrained(project.folder / "vit")
    settings("classes: [dog, cat]\nsources: [{classifier: vit, map: {tabby: cat}}]\n")
    Image.new("RGB", (30, 20)).save(photos / "a.png")
    (photos / "b.png").write_text("not an image")
    result = project.label(photos)
    assert (result.computed, result.failed) == (1, 1)
    assert votes_on(project, "a.png") == {"vit": "cat"}
