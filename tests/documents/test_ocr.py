"""With the real OCR models."""

import pickle
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from labelwright.core import pictures
from labelwright.core.boxes import iou
from labelwright.core.items import Item, content_id
from labelwright.methods.pages.layout import assemble
from labelwright.methods.pages.legibility import unread_share
from labelwright.pipeline.cluster.remote import RemoteWorker, Task, identity
from labelwright.pipeline.worker import Worker
from labelwright.sources.documents.text_layer import as_pieces, layer_of
from tests.documents.pages import exported, piece, texts

FONT = ImageFont.load_default(24)


def write_pdf(path, content):
    stream = f"<</Length {len(content)}>>stream\n{content}\nendstream"
    font = "<</Font<</F <</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = (
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 80]/Contents 4 0 R/Resources{font}>>",
        stream,
    )
    body = "".join(f"{number} 0 obj\n{one}\nendobj\n" for number, one in enumerate(objects, 1))
    path.write_text(f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF")


@pytest.fixture
def dated(project, photos):
    def run():
        project.init(template="document-dates")
        project.add(photos)
        return project.label()

    return run


def test_the_template_boxes_the_date_alone_on_a_page_turned_any_way(project, photos, dated):
    page, ink = Image.new("L", (360, 110), 255), Image.new("L", (360, 110))
    ImageDraw.Draw(page).text((10, 15), "Date:03/12/2018 10:45 AM", 0, FONT)
    ImageDraw.Draw(page).text((10, 65), "Tel. 212-880-3454", 0, FONT)
    ImageDraw.Draw(ink).text((10 + FONT.getlength("Date:"), 15), "03/12/2018", 255, FONT)
    for turn in (0, 90, 180):
        page.rotate(turn, expand=True).save(photos / f"{turn}.png")
    Image.new("L", (200, 100), 255).save(photos / "blank.png")
    result = dated()
    assert (result.failed, result.empty) == (0, 1)
    pages = exported(project)
    assert pages["blank.png"] == []
    for turn in (0, 90, 180):
        (found,) = pages[f"{turn}.png"]
        x, y, width, height = found["bbox"]
        boxes = [[x, y, x + width, y + height]], [ink.rotate(turn, expand=True).getbbox()]
        assert found["text"] == "03/12/2018"
        assert iou(*(np.array(box, np.float32) for box in boxes)) > 0.65


def test_a_pdf_with_its_own_text_needs_no_ocr(project, photos, dated, monkeypatch):
    write_pdf(
        photos / "a.pdf", "BT /F 10 Tf 10 50 Td (Signed 4 July 1976 here) Tj ET 5 40 190 1 re f"
    )
    monkeypatch.delattr("labelwright.ocr.paddle.Ocr.read")
    dated()
    assert texts(project) == {"a.pdf#page=1": ["4 July 1976"]}


def test_text_that_a_pdf_does_not_show_is_not_read(project, photos, dated, monkeypatch):
    lines = (
        "BT /F 10 Tf 10 60 Td (Sent 1 - 2 - 2019) Tj 0 -20 Td (3/4/1950) Tj ET 5 32 190 20 re f",
        "1 g BT /F 10 Tf 10 10 Td (5/6/2020) Tj ET",
    )
    write_pdf(photos / "a.pdf", " ".join(lines))
    monkeypatch.delattr("labelwright.ocr.paddle.Ocr.read")
    dated()
    assert texts(project) == {"a.pdf#page=1": ["1 - 2 - 2019"]}


@pytest.mark.parametrize("line", ["12 . 03 . 2018", "3 May , 2018", "1 2 3"])
def test_a_pdfs_line_stays_whole_and_level(photos, line):
    write_pdf(photos / "a.pdf", f"BT /F 10 Tf 10 50 Td ({line}) Tj 0 -12 Td (7) Tj ET")
    path = photos / "a.pdf#page=1"
    layer = layer_of(path, pictures.load(path))
    assert assemble(as_pieces(layer.texts, layer.boxes)).text == f"{line}\n7\n"


def test_a_page_that_cannot_be_read_is_unknown_and_a_faint_one_is_read(project, photos, dated):
    foreign, page = Image.new("L", (260, 110), 255), Image.new("L", (260, 110), 255)
    font = ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", 20)
    for row in range(3):
        ImageDraw.Draw(foreign).text((12, 12 + 28 * row), "שלום עולם קבלה מספר", 0, font)
    foreign.save(photos / "another-script.png")
    for y in (12, 62):
        ImageDraw.Draw(page).text((12, y), "Paid on 03/12/2018", 0, FONT)
    page.point(lambda grey: 230 + grey // 20).save(photos / "faint.png")
    page.paste(page.filter(ImageFilter.GaussianBlur(6)).crop((0, 50, 260, 110)), (0, 50))
    page.save(photos / "half-blurred.png")
    result = dated()
    assert all("can read only" in failure.reason for failure in result.failures)
    assert (result.failed, result.empty) == (2, 0)
    assert texts(project) == {"faint.png": ["03/12/2018"] * 2}
    masked = exported(project, unresolved="mask")["half-blurred.png"]
    assert [box["bbox"] for box in masked if box["iscrowd"]] == [[0, 0, 260, 110]]
    assert [box["text"] for box in masked if not box["iscrowd"]] == ["03/12/2018"]
    assert "unreadable" in project.explain("another-script.png").labels[0]["reasons"]
    assert not any("faint" in path for path in project.pick(2, random_share=0).items)


def test_holes_rules_shadow_dust_and_grain_are_no_writing():
    random = np.random.default_rng(0)
    grey = 235 * (1 - 0.8 * np.exp(-np.arange(400) / 20)) + random.normal(0, 8, (500, 400))
    grey[tuple(random.integers(0, 400, (2, 200)))] = 30
    sheet = Image.fromarray(grey.clip(0, 255).astype(np.uint8))
    for y in (100, 250, 400):
        ImageDraw.Draw(sheet).ellipse((30, y, 55, y + 25), 0)
        ImageDraw.Draw(sheet).line((80, y + 40, 380, y + 45), 60)
    assert unread_share(sheet, []) == 0
    ImageDraw.Draw(sheet).text((100, 200), "Paid on 03/12/2018", 0, FONT)
    assert unread_share(sheet.filter(ImageFilter.GaussianBlur(4)), []) == 1


def test_the_grain_of_a_desk_is_no_writing():
    grain = np.random.default_rng(0).normal(170, 30, (120, 10)).clip(0, 255).astype(np.uint8)
    photo, lines = Image.fromarray(grain).resize((500, 400)), []
    ImageDraw.Draw(photo).rectangle((110, 100, 390, 300), 235)
    for y in range(120, 280, 40):
        ImageDraw.Draw(photo).text((130, y - 4), "Paid on 03/12/2018", 0, FONT)
        lines.append(piece("Paid on 03/12/2018 ...", 130, y))
    assert unread_share(photo, lines) == 0
    assert unread_share(photo, lines[:3]) > 0.15


def test_a_node_without_the_file_still_gets_a_pdfs_own_text(project, photos, dated, monkeypatch):
    write_pdf(photos / "a.pdf", "BT /F 10 Tf 10 50 Td (1/2/2019) Tj ET")
    made, make = [], Worker.__init__

    def remember(worker, spec, cache):
        make(worker, spec, cache)
        made.append((spec, worker))

    def sent(thing):
        return pickle.loads(pickle.dumps(thing))

    monkeypatch.setattr(Worker, "__init__", remember)
    monkeypatch.delattr("labelwright.ocr.paddle.Ocr.read")
    dated()
    spec, driver = made[0]
    path = photos / "a.pdf#page=1"
    item = Item(content_id(path), "a_p0001.png", path, None, None)
    task = Task(item, pixels=driver.load(item))
    (photos / "a.pdf").unlink()
    node, elsewhere = RemoteWorker(), replace(spec, steps=(replace(spec.steps[0], root=photos),))
    assert node.prepare(sent(elsewhere), {}, identity(spec.cache_keys)) is None
    assert node.examine(sent(Task(item))) is None
    assert sent(node.examine(sent(task))).outputs["reader"].columns["text"] == ["1/2/2019"]


def test_a_stamp_beside_a_pdfs_own_text_is_read_too(project, photos, dated):
    stamp = Image.new("L", (160, 36), 255)
    ImageDraw.Draw(stamp).text((4, 2), "25.12.2019", 0, FONT)
    pixels = stamp.tobytes().hex()
    picture = f"q 70 0 0 16 90 45 cm BI /W 160 /H 36 /BPC 8 /CS /G /F /AHx ID {pixels}> EI Q"
    write_pdf(photos / "a.pdf", f"BT /F 10 Tf 10 50 Td (Sent 1/2/2019) Tj ET {picture}")
    dated()
    assert texts(project) == {"a.pdf#page=1": ["1/2/2019", "25.12.2019"]}
