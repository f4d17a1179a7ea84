"""Pages whose words are given, so that rules are tested without OCR."""

import pytest
from PIL import Image, ImageDraw

from tests.documents.pages import piece


@pytest.fixture
def typed(photos, monkeypatch):
    """Writes a page of (text, x, y) or (text, x, y, confidence), which OCR then reads exactly."""
    pages = {}

    def write(name, *words, blobs=()):
        picture = Image.new("RGB", (400, 300 + len(pages)))
        for colour, box in blobs:
            ImageDraw.Draw(picture).rectangle(box, colour)
        picture.save(photos / name)
        pages[picture.size] = [piece(*word) for word in words]

    monkeypatch.setattr(
        "labelwright.ocr.paddle.Ocr.read",
        lambda self, picture, known: pages[picture.size],
    )
    return write


@pytest.fixture
def ruled(project, photos):
    """Labels `photos` under these settings."""

    def run(settings, **options):
        project.folder.mkdir(exist_ok=True)
        (project.folder / "labelwright.yaml").write_text(settings, "utf-8")
        return project.label(photos, **options)

    return run
