import json

import pytest
from PIL import ExifTags, Image

from labelwright import formats
from labelwright.core.errors import LabelwrightError
from labelwright.formats.naming import safe_stems
from tests.formats.builders import lay_out, one_image

WRITABLE = formats.names(writable=True)
TRIANGLE = "[[10, 10, 30, 10, 30, 30]]"


def written_coco(dataset, out, name="coco", **options):
    formats.write(dataset, out, name, **options)
    return json.loads((out / "annotations.json").read_text("ascii"))


@pytest.mark.parametrize("gap", ["unknown", "partial"])
@pytest.mark.parametrize("name", [n for n in WRITABLE if not formats.get(n).keeps_unknown])
def test_a_gap_is_never_written_as_background(name, gap, tmp_path):
    with pytest.raises(LabelwrightError, match=r"dog on a\.jpg"):
        formats.write(one_image({gap: ["dog"]}), tmp_path, name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [n for n in WRITABLE if not formats.get(n).keeps_ignore])
def test_a_masked_box_is_refused_and_a_crowd_is_listed(name, tmp_path):
    with pytest.raises(LabelwrightError, match="1 masked boxes"):
        formats.write(one_image(ignore=True, state="unresolved"), tmp_path, name)
    written = formats.write(one_image(ignore=True), tmp_path, name)
    assert written.boxes == 0
    assert any("ignored-regions.csv: 1" in note for note in written.notes)


def test_tfrecord_withholds_an_image_with_no_examined_class(tmp_path):
    written = formats.write(one_image({"partial": ["cat", "dog"]}), tmp_path, "tfrecord")
    assert any("withheld" in note for note in written.notes)
    assert (written.pictures, written.boxes) == (0, 0)
    assert not list(tmp_path.glob("*.tfrecord"))


def test_coco_never_claims_an_unexamined_class(tmp_path):
    image = written_coco(one_image({"unknown": ["cat"]}), tmp_path)["images"][0]
    assert (image["neg_category_ids"], image["not_exhaustive_category_ids"]) == ([2], [1])


def test_plain_coco_keeps_only_a_persons_mask(tmp_path):
    def annotation(name, **box):
        return written_coco(one_image(mask=TRIANGLE, **box), tmp_path, name)["annotations"][0]

    assert "segmentation" not in annotation("coco", score=0.5)
    assert annotation("coco-seg", score=0.5)["segmentation"] == json.loads(TRIANGLE)
    drawn = annotation("coco")
    assert drawn["area"] == pytest.approx(200, abs=15)
    assert not {"score", "state", "ignore"} & drawn.keys()


def test_images_are_upright_copies(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (50, 100)).save(original := tmp_path / "turned.jpg", exif=exif)
    (out := tmp_path / "out").mkdir()
    image = written_coco(one_image({"path": str(original)}), out)["images"][0]
    assert image["source_path"] == "turned.jpg"
    with Image.open(out / "images" / image["file_name"]) as copy:
        assert (copy.size, dict(copy.getexif())) == ((100, 50), {})


def test_without_images_names_are_kept_and_nothing_is_copied(tmp_path):
    path = lay_out(tmp_path, {"x/a.jpg": (100, 50)}) / "x/a.jpg"
    (out := tmp_path / "out").mkdir()
    content = written_coco(one_image({"name": "x/a.jpg", "path": str(path)}), out, pictures=False)
    assert content["images"][0]["file_name"] == "x/a.jpg"
    assert not list(out.rglob("*.jpg"))


def test_yolo_names_survive_yaml_1_1(tmp_path):
    formats.write(one_image(), tmp_path, "yolo")
    assert '0: "cat"' in (tmp_path / "data.yaml").read_text()
    line = (tmp_path / "labels/train/a.txt").read_text()
    assert list(map(float, line.split())) == [0, 0.2, 0.4, 0.2, 0.4]


def test_a_size_that_is_needed_and_unknown_is_refused(tmp_path):
    with pytest.raises(LabelwrightError, match=r"size of a\.jpg"):
        formats.write(one_image({"width": None, "height": None}), tmp_path, "yolo")


def test_stems_are_safe_and_distinct():
    names = ["a.jpg", "A.png", "a-2.jpg", "..\\..\\a.jpg", "/etc/x", "..", "con.jpg", "C:b?.jpg"]
    assert safe_stems(names) == ["a", "A-3", "a-2", "a-4", "x", "picture", "_con", "C_b_"]
    assert len(safe_stems(["猫" * 200 + ".jpg"])[0].encode()) <= 200


def test_a_format_that_is_only_read_lists_the_others(tmp_path):
    with pytest.raises(LabelwrightError, match=r"only read.*coco"):
        formats.write(one_image(), tmp_path, "via")


@pytest.mark.parametrize("name", WRITABLE)
def test_a_dataset_with_no_images_is_written(name, tmp_path):
    written = formats.write(one_image().take([]), tmp_path, name)
    assert (written.pictures, written.boxes) == (0, 0)
