"""A field is learned from text, so these pages are read exactly and no OCR runs."""

from pathlib import Path

import pytest
import torch

from labelwright import Project, training
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError
from labelwright.core.ontology import Ontology
from labelwright.detection.synthetic.transcripts import field_classes
from labelwright.detection.training.options import TrainOptions
from labelwright.methods.pages.layout import assemble
from labelwright.store.workspace import open_workspace
from labelwright.training.pages.lines import _examples, lines_of
from labelwright.training.targets import Targets
from tests.documents.conftest import typed  # noqa: F401
from tests.documents.pages import piece, texts
from tests.synth.small_students import train_pages


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("fields")
    (root / "codes.txt").write_text("\n".join(f"ZQ-{n * 37}" for n in range(30, 200)))
    project = Project(root / "project")
    plain = {"dpi": 50, "fonts": "bundled", "layouts": "form", "degradations": "none"}
    project.synth(pages=4, classes="code", values={"code": root / "codes.txt"}, **plain)
    with open_workspace(project.folder, "write") as workspace:
        settings = training.PageSettings(min_steps=60, checkpoints=1)
        return train_pages(workspace, settings, TrainOptions()).folder


def test_a_field_of_ones_own_is_found_beside_the_rules(folder, project, photos, typed):  # noqa: F811
    typed("a.png", ("Sent ZQ-9001 to the office", 10, 10), ("12 boxes", 10, 100))
    project.folder.mkdir()
    rule = "{name: never, label: code, pattern: xyz}"
    (project.folder / "labelwright.yaml").write_text(f"classes: [code]\nregions: [{rule}]")
    project.label(photos, detector=folder)
    assert texts(project) == {"a.png": ["ZQ-9001"]}
    assert "rules_silent" in project.explain("a.png").labels[0]["reasons"]


def test_a_line_is_tagged_alike_in_any_batch_and_needs_no_pixels(folder, tmp_path):
    student = training.load_student(Path(folder))
    lines = lines_of(assemble([piece("ZQ-17", 0, 0), piece("a much longer line of text", 0, 90)]))
    torch.testing.assert_close(student.tagger(lines)[0], student.tagger(lines[:1])[0])
    with pytest.raises(LabelwrightError, match="train --onnx"):
        student.export_onnx(tmp_path / "student.onnx")


def test_text_in_an_unknown_region_is_taught_neither_way():
    boxes = {"image": [0, 0], "class": ["code"] * 2, "ignore": [False, True]}
    boxes |= {"x1": [0, 60], "y1": [0, 0], "x2": [20, 80], "y2": [20, 20]}
    target = Targets(BoxDataset.build(["code"], {"name": ["a"]}, boxes)).get(0, (99, 20))
    (example,) = _examples(assemble([piece("ab cd ef", 0, 0)]), target)
    assert example.inside[:, 0].tolist() == [True] * 2 + [False] * 6
    assert example.outside[:, 0].tolist() == [False] * 2 + [True] * 4 + [False] * 2


def test_words_and_boxes_without_text_are_no_fields():
    boxes = {"image": [0] * 3, "class": ["words", "total", "logo"], "text": ["a", "1.00", None]}
    boxes |= {corner: [size] * 3 for corner, size in (("x1", 0), ("y1", 0), ("x2", 9), ("y2", 9))}
    dataset = BoxDataset.build(boxes["class"], {"name": ["a"]}, boxes)
    assert field_classes([dataset], Ontology([])) == ["total"]
