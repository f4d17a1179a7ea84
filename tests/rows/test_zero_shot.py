"""`label --classify`. A stand-in for SigLIP sees an image's mean colour, and knows four words."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from PIL import Image
from safetensors.numpy import save_file
from typer.testing import CliRunner

from labelwright import LabelwrightError, Project
from labelwright.cli import app
from labelwright.core.ontology import ObjectClass
from labelwright.methods.graphs import neighbour_graph
from labelwright.methods.item_fusion import fuse
from labelwright.methods.probability import softmax
from labelwright.methods.zero_shot import Neighbourhood, corrections, imitate
from labelwright.sources.checkpoint import locate
from labelwright.sources.deberta import Deberta, is_deberta_v3
from labelwright.sources.protocol import Runtime
from labelwright.sources.rows.zero_shot import sample_of, similarity_scores
from labelwright.sources.siglip import Siglip

COLOURS = {"red": (220, 10, 10), "green": (10, 220, 10), "blue": (10, 10, 220)}
WORDS = ["red", "green", "landscape"]
"""What the stand-in calls each channel. So it knows no class `blue`."""


@pytest.fixture
def embedded(tmp_path, monkeypatch):
    """Makes the stand-in the default model, and gives the list of the images that it has seen."""
    folder, seen = tmp_path / "siglip", []
    folder.mkdir()
    config = {"model_type": "siglip", "vision_config": {"hidden_size": 4}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text("{}")
    numbers = {"logit_scale": np.log([14.0]), "logit_bias": np.array([-14.0])}
    save_file(numbers, folder / "model.safetensors")

    def images(self, images):
        seen.extend(images)
        means = np.array([[*np.mean(image, axis=(0, 1)), 1] for image in images]).reshape(-1, 4)
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    def texts(self, texts):
        known = np.array([[word in text for word in WORDS] for text in texts])
        return np.column_stack([known, ~known.any(axis=1)]).astype(np.float32)

    monkeypatch.setattr(Siglip, "embed_images", images)
    monkeypatch.setattr(Siglip, "embed_texts", texts)
    monkeypatch.setattr("labelwright.classification.zero_shot_sources.DEFAULT_SIGLIP", str(folder))
    return seen


def paint(folder, name, count, colour=None, first=0):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(first, first + count):
        chance = np.random.default_rng([number, *name.encode()])
        pixels = np.add(
            colour or COLOURS[name], chance.integers(0, 25, 3) + chance.integers(0, 9, (8, 8, 3))
        )
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{name}-{number}.png")


def by_colour(project, column="label"):
    labels = project.labels().with_columns(colour=pl.col("id").str.extract(r"(\w+)-\d+.png"))
    return {key: set(own[column]) for (key,), own in labels.group_by("colour")}


def test_a_folder_is_classified_and_no_image_is_embedded_twice(project, photos, embedded):
    paint(photos, "red", 20), paint(photos, "green", 2), paint(photos, "blue", 3)
    (photos / "broken-0.png").write_bytes(b"no image")
    first = project.label(photos, classes="red,green", classify=True)
    assert (first.computed, first.failed, first.none_of_these) == (25, 1, 3)
    assert by_colour(project, "reason") == {
        "red": {"likely"},
        "green": {"likely"},
        "blue": {"none_of_these"},
        "broken": {"no_vote_and_failure"},
    }
    (vote,) = project.explain("green-1.png").votes
    assert (vote["source"], vote["label"], vote["detail"]) == ("siglip", "green", "green 1.00")

    paint(photos, "green", 1, first=2)
    second = project.label()
    assert (second.computed, second.cached) == (1, 25)
    project.label(classes="red,green,other")
    assert by_colour(project) == {
        "red": {"red"},
        "green": {"green"},
        "blue": {"other"},
        "broken": {None},
    }
    assert len(embedded) == 26


def test_answers_teach_a_class_that_the_model_cannot_name_and_gold_does_not(
    project, photos, embedded
):
    for name in COLOURS:
        paint(photos, name, 20)
    project.label(photos, classes="red,green,blue", classify=True)
    before = project.labels()
    assert by_colour(project)["blue"] != {"blue"}
    answers = pl.DataFrame(
        [(f"{c}-{n}.png", c) for c in COLOURS for n in range(4)], ["id", "label"], orient="row"
    )
    project.add(answers, as_="gold", name="checked")
    assert project.label().zero_shot["held_out"] is None
    assert project.labels().drop("gold").equals(before.drop("gold"))

    project.remove("checked")
    project.add(answers, as_="human")
    held_out = project.label().zero_shot["held_out"]
    assert by_colour(project) == {name: {name} for name in COLOURS}
    assert held_out["with_answers"]["estimate"] == 1 > held_out["without_answers"]["estimate"]
    printed = CliRunner().invoke(app, ["label", "-p", str(project.folder)]).output
    assert "Held-out accuracy on 12 answered rows" in printed and "Next, to " in printed
    project.label(learn=False)
    assert by_colour(project)["blue"] != {"blue"}


@pytest.mark.parametrize("multi_label", [False, True])
def test_names_that_the_model_does_not_know_are_not_accepted(
    project, photos, embedded, multi_label
):
    # The stand-in leans to `red` on both kinds, and sees no difference that the names could mean.
    paint(photos, "red", 15, (120, 90, 10)), paint(photos, "green", 15, (150, 115, 120))
    result = project.label(photos, classes="red,green", classify=True, multi_label=multi_label)
    assert result.states["accepted"] == 0
    assert "No model shows a sign of knowing red, green" in " ".join(result.notes)
    answers = [(f"{c}-{n}.png", c) for c in ("red", "green") for n in range(6)]
    project.add(pl.DataFrame(answers, ["id", "label"], orient="row"), as_="human")
    assert "No model shows" not in " ".join(project.label().notes)


def test_images_that_are_all_of_one_class_are_accepted(project, photos, embedded):
    paint(photos, "red", 25)
    assert project.label(photos, classes="red,green", classify=True).states["accepted"] == 25


@pytest.mark.parametrize(
    ("names", "are_words"),
    [("A,B", False), ("0,1,other", False), ("class_1,Type C", False), ("no,ok", True)],
)
def test_codes_mean_nothing_to_a_text_model(names, are_words):
    classes = [ObjectClass(name=name) for name in names.split(",")]
    vectors = np.eye(len(classes))
    assert similarity_scores(vectors, vectors, classes).knows_names == are_words


def test_a_crowd_outweighs_a_model_that_it_shows_to_be_wrong(project, photos, embedded):
    paint(photos, "green", 30, COLOURS["red"]), paint(photos, "red", 30, COLOURS["green"])
    project.label(photos, classes="red,green", classify=True)
    votes = [(f"{c}-{n}.png", who, c) for c in ("red", "green") for n in range(20) for who in "abc"]
    project.add(pl.DataFrame(votes, ["item", "source", "label"], orient="row"), as_="votes")
    assert project.label().zero_shot["weights"]["siglip"] < 0.1
    assert by_colour(project) == {"red": {"red"}, "green": {"green"}}


def test_tags_come_from_names_and_are_corrected_by_answers(project, photos, embedded):
    paint(photos, "red", 9), paint(photos, "blue", 9), paint(photos, "yellow", 9, (220, 220, 10))
    project.label(photos, classes="red,green,blue", multi_label=True)

    def tags():
        shares = {name: by_colour(project, f"p_{name}") for name in COLOURS}
        return {
            c: [t for t in COLOURS if min(shares[t][c]) > 0.5] for c in ("red", "yellow", "blue")
        }

    assert tags() == {"red": ["red"], "yellow": ["red", "green"], "blue": []}
    cells = {"red": "not blue", "yellow": "not blue", "blue": "blue"}
    answers = [(f"{c}-{n}.png", cell) for c, cell in cells.items() for n in range(5)]
    project.add(pl.DataFrame(answers, ["id", "label"], orient="row"), as_="human")
    assert project.label().zero_shot["held_out"]["measure"] == "F1"
    assert tags() == {"red": ["red"], "yellow": ["red", "green"], "blue": ["blue"]}


def test_a_faint_tag_stays_unknown(project, photos, embedded):
    paint(photos, "red", 1), paint(photos, "speck", 1, (220, 42, 10))
    project.label(photos, classes="red,green", multi_label=True)
    assert 0.1 < by_colour(project, "p_green")["speck"].pop() < 0.3
    assert by_colour(project, "is_green") == {"red": {False}, "speck": {None}}


def test_sub_folders_are_labels(project, photos):
    paint(photos / "red", "red", 2), paint(photos / "green", "green", 1), paint(photos, "blue", 1)
    added = project.add(photos, format="folders")
    assert (added.kind, added.rows, added.labels, sorted(added.classes)) == (
        "human",
        4,
        3,
        ["green", "red"],
    )


def test_two_folders_may_have_files_of_one_name(project, tmp_path, embedded):
    paint(tmp_path / "may", "photo", 2, COLOURS["red"])
    paint(tmp_path / "june", "photo", 1, COLOURS["green"])
    project.label(tmp_path / "may", classes="red,green", classify=True)
    project.label(tmp_path / "june")
    assert project.label().computed == 0
    assert dict(project.labels()["id", "label"].rows()) == {
        "photo-0.png": "red",
        "photo-1.png": "red",
        "june/photo-0.png": "green",
    }


def test_train_keeps_none_of_these_and_embeds_nothing_again(project, photos, embedded):
    paint(photos, "red", 6), paint(photos, "green", 6), paint(photos, "blue", 1)
    project.label(photos, classes="red,green", classify=True)
    assert (project.train().features, len(project.pick(3).items)) == (["siglip"], 3)
    assert (by_colour(project, "reason")["blue"], len(embedded)) == ({"none_of_these"}, 13)


def test_a_table_with_no_text_is_refused(project):
    with pytest.raises(LabelwrightError, match="--classify reads images or text"):
        project.label(pl.DataFrame({"id": [1, 2], "size": [3, 4]}), classes="a,b", classify=True)


@pytest.mark.parametrize("shares", [(1 / 3, 1 / 3, 1 / 3), (0.9, 0.05, 0.05), (0.05, 0.05, 0.9)])
def test_a_bias_is_corrected_however_common_the_classes_are(shares):
    chance = np.random.default_rng(0)
    truth = chance.choice(3, 1000, p=shares)
    logits = 4 * np.eye(3)[truth] + chance.normal(0, 1, (1000, 3)) + [0, 3.5, 0]
    assert (logits.argmax(axis=1) == truth).mean() < 0.85
    guesses = (logits + corrections(logits)).argmax(axis=1)
    assert (guesses == truth).mean() > 0.98
    assert min((guesses[truth == one] == one).mean() for one in range(3)) > 0.9


def overlapping_classes():
    """Three classes of 40 items, their neighbourhood, and a weak model's log-ratios."""
    chance, truth = np.random.default_rng(0), np.arange(120) % 3
    vectors = chance.normal(size=(120, 16)) + 2 * np.eye(3, 16)[truth]
    logits = np.column_stack([vectors[:, :3] + chance.normal(size=(120, 3)), np.full(120, -9)])
    return truth, Neighbourhood(vectors, neighbour_graph(vectors, 8)), logits


def test_answers_on_some_classes_take_no_items_from_another():
    truth, near, logits = overlapping_classes()
    answers = np.where((truth < 2) & (np.arange(120) < 30), truth, -1)
    fused = fuse({"model": logits}, np.full((120, 4), np.nan), answers, np.arange(120), near)
    before, after = (own[truth == 2, 2].mean() for own in (fused.unaided, fused.shares))
    assert after > before - 0.05


def test_self_training_mends_guesses_and_adds_no_confidence():
    truth, near, logits = overlapping_classes()
    before = softmax(logits[:, :3])
    after = near.self_trained(before, np.full(120, -1))
    assert (after.argmax(axis=1) == truth).sum() > (before.argmax(axis=1) == truth).sum()
    assert after.max(axis=1).mean() <= before.max(axis=1).mean()


def test_the_student_guesses_an_asked_row_without_its_own_score():
    chance = np.random.default_rng(0)
    vectors, asked = chance.normal(0, 0.2, (300, 30)), np.arange(300) < 100
    guesses = imitate(vectors, asked, np.column_stack([vectors[:100, 0], chance.normal(size=100)]))
    assert np.corrcoef(guesses[:, 0], vectors[:, 0])[0, 1] > 0.9
    assert guesses[:, 1].std() < 0.4


def test_a_growing_table_brings_no_old_row_into_the_sample():
    texts = pl.Series([f"text {number}" for number in range(9000)])
    small, large = sample_of(texts[:2000], None), sample_of(texts, None)
    assert small.sum() == 500 and 800 < large.sum() < 1000
    assert not (large[:2000] & ~small).any()


@pytest.fixture
def deberta(tmp_path, monkeypatch):
    """A random entailment model's folder, and the same model in transformers."""
    import tokenizers
    import torch
    import transformers

    monkeypatch.setattr("labelwright.sources.conversion.user_cache_path", lambda _: tmp_path)
    torch.manual_seed(0)
    words = ["[UNK]", "win", "money", "lunch", "today", "spam", "ham"]
    config = transformers.DebertaV2Config(
        vocab_size=len(words),
        hidden_size=32,
        pooler_hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        relative_attention=True,
        share_att_key=True,
        position_biased_input=False,
        position_buckets=8,
        pos_att_type=["p2c", "c2p"],
        norm_rel_ebd="layer_norm",
        id2label={0: "entailment", 1: "not_entailment"},
        initializer_range=0.2,
    )
    model = transformers.DebertaV2ForSequenceClassification(config).eval().requires_grad_(False)
    model.save_pretrained(folder := tmp_path / "deberta")
    vocabulary = {word: at for at, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder, model


def test_the_deberta_graph_gives_the_logits_of_transformers(deberta):
    import torch

    checkpoint, model = locate(str(deberta[0])), deberta[1]
    assert is_deberta_v3(checkpoint)
    wanted = [model(torch.tensor([ids])).logits[0] for ids in ([1, 2, 3] * 9 + [5], [3, 4, 6])]
    pairs = ["win money lunch " * 9, "lunch today"], ["spam", "ham"]
    np.testing.assert_allclose(
        Deberta(checkpoint, Runtime(int8=False), 99)(*pairs), wanted, atol=1e-4
    )
    np.testing.assert_allclose(Deberta(checkpoint, Runtime(), 99)(*pairs), wanted, atol=0.15)


def test_text_is_classified_by_its_descriptions_and_a_rerun_loads_no_model(
    deberta, settings, write, messages
):
    file = settings(f"""\
classes:
  - {{name: A, description: "lunch, or a meeting at work"}}
  - {{name: B, description: "cheap offers, money and prizes"}}
sources:
  - {{zero_shot: {deberta[0]}, sample: 20}}
  - {{zero_shot: sentence-transformers/all-MiniLM-L6-v2}}
""")
    rows = [(id, text) for id, text, _ in messages[:40]] + [("blank", "")]
    project = Project(file.parent)
    result = project.label(write("mail.csv", "id,body", rows))
    assert (result.computed, result.sources[0]["asked"]) == (40, 20)
    assert project.labels()["label"].to_list() == [*"AB" * 20, None]
    program = f"""
import sys, labelwright
print(labelwright.Project({str(file.parent)!r}).label().computed)
print(*{{"torch", "transformers", "onnxruntime", "tokenizers"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["0"]
