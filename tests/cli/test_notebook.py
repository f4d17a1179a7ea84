"""What a notebook shows. IPython calls these same methods."""

import base64
import io
import json
import pickle
import re

import numpy as np
import polars as pl
import pytest
from PIL import Image

from labelwright.core import masks
from labelwright.core.dataset import BoxDataset
from labelwright.formats.previews import colour_of
from tests.blobs import GREEN, RED, draw

MARKUP = "<img src=x onerror=alert(1)>"


def images_in(value):
    found = re.findall(r'src="data:image/jpeg;base64,([^"]+)"', value._repr_html_())
    return [Image.open(io.BytesIO(base64.b64decode(one))) for one in found]


def shows(image, place, colour):
    return image.getpixel(place) == pytest.approx(colour, abs=70)


def test_a_run_shows_its_counts_and_its_images_with_their_boxes(label, project, photos, capsys):
    draw(photos / f"{MARKUP}.png", (RED, (20, 40, 90, 120)), (GREEN, (120, 40, 180, 120)))
    result = label()
    for shown in (result, project.dataset(), project.find(), project.explain(f"{MARKUP}.png")):
        (image,) = images_in(shown)
        # A box's line has its class's colour, which no blob has.
        edges = [image.getpixel((x, 100)) for x in (20, 120)]
        assert all(min(edge) > 40 for edge in edges), type(shown)
        assert MARKUP not in shown._repr_html_()
        assert "&lt;img src=x" in shown._repr_html_()
    assert "1 computed" in result._repr_mimebundle_()["text/plain"]
    assert "<table" in project.status()._repr_html_() + project.classes()._repr_html_()
    assert not capsys.readouterr().out


def test_a_run_leaves_out_boxes_under_the_threshold(label, project, photos):
    draw(photos / "a.png", (RED, (20, 40, 90, 120)), ((0, 128, 0), (120, 40, 180, 120)))
    html = label(threshold={"green": 0.6})._repr_html_()
    assert "1 green" in project.find()._repr_html_()
    assert "1 red" in html and "1 green" not in html


def test_a_blind_item_shows_no_boxes(label, project, photos):
    draw(photos / "a.png", (RED, (20, 40, 90, 120)))
    result = label()
    project.pick(1, strategy="audit")
    (image,) = images_in(result)
    assert image.getpixel((19, 100))[1] < 40 and image.getpixel((20, 100))[1] < 40
    assert "blind" in result._repr_html_()


def test_a_large_dataset_shows_a_bounded_sample_with_masks(tmp_path):
    Image.new("RGB", (1600, 800)).save(path := tmp_path / "a.png")
    count, classes = 5000, [f"{MARKUP} {number} {'long' * 500}" for number in range(500)]
    mask = masks.encode(np.ones((200, 200), bool), 400, 400, 1600, 800)
    dataset = BoxDataset.build(
        classes,
        {"name": ["a.png"] * count, "path": [None, *[str(path)] * (count - 1)]},
        {"image": range(count), "class": classes[:1] * count, "mask": [mask] * count}
        | {"x1": [0] * count, "y1": [0] * count, "x2": [800] * count, "y2": [800] * count},
    )
    images, bundle = images_in(dataset), dataset._repr_mimebundle_()
    assert [image.size for image in images] == [(400, 200)] * 11
    assert shows(images[0], (125, 125), [0.4 * part for part in colour_of(0)])
    assert sum(images[0].getpixel((125, 125))) > 100 > sum(images[0].getpixel((50, 125)))
    assert len(json.dumps(bundle)) < 150_000
    assert "5,000 images" in bundle["text/html"] and "not found" in bundle["text/html"]
    assert MARKUP not in bundle["text/html"]


def test_rows_stay_a_polars_frame_and_show_their_images(project, tmp_path):
    for name, colour in (("a", RED), ("b", GREEN)):
        Image.new("RGB", (30, 30), colour).save(tmp_path / f"{name}.png")
    table = {"id": ["a", "b"], "image": ["a.png", "b.png"], "label": [MARKUP, "$x$"]}
    pl.DataFrame(table).write_csv(tmp_path / "rows.csv")
    project.add(tmp_path / "rows.csv", as_="human")
    rows = project.dataset()
    assert isinstance(rows, pl.DataFrame) and pickle.loads(pickle.dumps(rows)).equals(rows)
    first, second = images_in(rows)
    assert shows(first, (9, 9), RED) and shows(second, (9, 9), GREEN)
    assert MARKUP not in rows._repr_html_() and "$x$" in rows._repr_html_()
    assert not images_in(rows.select("id"))


def test_the_app_shows_its_link_and_a_cell_run_again_replaces_it(project, monkeypatch):
    monkeypatch.setattr("labelwright.review.server.USUAL_PORT", 0)
    first = project.review(learn=False)
    assert f'href="{first.url}"' in first._repr_html_()
    with project.review(learn=False) as second:
        assert second.is_running and not first.is_running
    assert "href" not in second._repr_html_()
