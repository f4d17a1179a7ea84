import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image

from labelwright import Project, formats, training
from labelwright.core.boxes import corners
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError
from labelwright.detection.training.options import TrainOptions
from labelwright.store.workspace import open_workspace
from labelwright.training.pages.network import Network
from labelwright.training.pages.objective import page_loss
from labelwright.training.targets import Targets, with_classes
from tests.synth.small_students import train_pages

QUICK = {"dpi": 50, "fonts": "bundled", "layouts": "receipt", "degradations": "none"}


def as_real(folder, pages, seed):
    """Rendered pages that no longer say so."""
    Project(folder / "nowhere").synth(folder, pages=pages, seed=seed, classes="word", **QUICK)
    (folder / "labelwright-export.json").unlink()
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    project = Project(root / "project")
    project.synth(pages=8, classes="word,date", **QUICK)
    project.add(as_real(root / "weak", 5, seed=1), as_="machine")
    project.add(as_real(root / "gold", 2, seed=2), as_="gold")
    settings = training.PageSettings(picture_size=380, channels=16, batch_size=4, min_steps=120)
    with open_workspace(project.folder, "write") as workspace:
        options = TrainOptions(onnx=root / "student.onnx")
        return project, train_pages(workspace, settings, options)


def test_it_learns_words_while_the_synthetic_share_falls(trained):
    _, result = trained
    first, *_, last = result.checkpoints
    assert result.f1 == last.gold.f1.estimate > 0.5
    assert first.synthetic_share > 0.7 > 0.5 > last.synthetic_share
    assert all(one.synthetic and one.real and one.gold for one in result.checkpoints)
    assert last.gap == pytest.approx(last.synthetic.f1.estimate - last.real.f1.estimate, abs=1e-4)
    assert (result.synthetic_pages, result.real_pages) == (7, 4)
    assert result.compared_classes == ["word"]
    assert f"{last.gap:+.3f}" in Path(result.report).read_text()
    kept = Path(result.folder, "checkpoints", f"step-{last.step}", "model.safetensors")
    assert kept.read_bytes() == Path(result.folder, "model.safetensors").read_bytes()


def test_it_labels_and_picks_real_pages_only(trained, tmp_path):
    project, result = trained
    labelled = project.label(classes="word", preset="fast", detector=result.folder)
    assert labelled.computed == 7
    assert project.eval().f1.estimate > 0.5
    picked = project.pick(budget=20)
    assert picked.items
    assert not any("synthetic-0" in item for item in picked.items)
    project.export(tmp_path / "out")
    images = json.loads((tmp_path / "out/annotations.json").read_text())["images"]
    assert {Path(image["source_path"]).name[:11] for image in images} == {"synthetic-1"}


def test_onnx_gives_the_student_s_own_boxes(trained):
    project, result = trained
    pages = project.folder.parent / "gold"
    page = next(pages.glob("images/*"))
    exported, own = (project.predict(model, page) for model in (result.onnx, result.labeller))
    assert exported.thresholds == own.thresholds
    gaps = np.abs(corners(exported.dataset.boxes)[:, None] - corners(own.dataset.boxes)).max(2)
    assert (gaps.min(0) < 1).mean() > 0.9
    assert exported.boxes == pytest.approx(own.boxes, rel=0.1)


def test_a_blank_page_or_a_speck_of_one_has_no_words(trained):
    student = training.load_student(Path(trained[1].folder))
    for size in ((300, 400), (1, 1)):
        assert not (student.candidates(Image.new("RGB", size, "white"))[1] >= 0.4).any()


def test_unknown_classes_and_regions_get_no_gradient():
    boxes = {"image": [0, 0], "class": ["word"] * 2, "ignore": [False, True]}
    boxes |= {"x1": [2, 32], "y1": [2, 0], "x2": [20, 64], "y2": [12, 16]}
    dataset = with_classes(BoxDataset.build(["word"], {"name": ["a"]}, boxes), ["word", "date"])
    cells = Network(16, 2).initialise(torch.Generator())(torch.ones(1, 1, 32, 64))
    loss = page_loss(cells, [Targets(dataset).get(0, (64, 32))])
    word, date = torch.autograd.grad(loss, cells.logits)[0][0].T.reshape(2, 8, 16) != 0
    assert not date.any()
    assert not word[:4, 8:].any()
    assert word[:, :8].all()
    assert word[4:].all()


def test_a_rendered_folder_stays_synthetic_when_added(tmp_path):
    project, out = Project(tmp_path / "project"), tmp_path / "rendered"
    result = project.synth(out, pages=2, **QUICK)
    assert not project.folder.exists()
    written = formats.read(out).dataset
    assert written.boxes.filter(pl.col("class") == "word").height == result.boxes["word"]
    assert written.boxes["text"].null_count() == 0
    assert project.add(out / "annotations.json").kind == "synthetic"
    status = project.status()
    assert (status.pictures, status.datasets, status.synthetic[0].pages) == (0, [], 2)
    with pytest.raises(LabelwrightError, match="Nothing is labelled"):
        project.export(tmp_path / "export")
    assert project.train(epochs=1, picture_size=64).classes[0] == "word"
    project.remove("rendered")
    assert not project.status().synthetic


def test_bad_options_are_refused_before_anything_is_written(tmp_path):
    (tmp_path / "han.txt").write_text("漢字", "utf-8")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").touch()
    for options, message in [
        ({"pages": 0}, "--pages must be 1 or more"),
        ({"classes": "word,car"}, "not car"),
        ({"degradations": "smudge"}, "Unknown degradation 'smudge'"),
        ({"fonts": tmp_path / "gone.otf"}, "gone.otf does not exist"),
        ({"corpus": tmp_path / "han.txt"}, r"U\+6F22"),
        ({"corpus": tmp_path / "mine"}, "holds no words"),
        ({"like": tmp_path / "mine"}, "no scan to match"),
        ({"name": "../up"}, "cannot name"),
        ({"out": tmp_path / "mine"}, "is not an export"),
    ]:
        with pytest.raises(LabelwrightError, match=message):
            Project(tmp_path / "project").synth(**{**QUICK, **options})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["han.txt", "mine"]


def test_gold_is_never_matched(trained):
    project, _ = trained
    with pytest.raises(LabelwrightError, match="gold tunes nothing"):
        project.synth(like=project.folder.parent / "gold", seed=5, **QUICK)
