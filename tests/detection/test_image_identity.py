"""People's labels follow an image's pixels, and are set aside when those change."""

import json
import shutil
import sqlite3

import av
import pytest
from PIL import ExifTags, Image

from labelwright import Project
from labelwright.core import pictures
from labelwright.core.errors import LabelwrightError
from labelwright.detection.datasets import add
from labelwright.ingest import identity
from tests.blobs import BLUE, RED, draw, read_coco, write_coco
from tests.clips import HEIGHT, WIDTH, numbered, write_pdf, write_video
from tests.stored_projects import ARCHIVES

SEEN, DRAWN, OTHER = (10, 20, 60, 70), (120, 90, 150, 120), (70, 90, 100, 120)


def comment(path):
    content = path.read_bytes()
    path.write_bytes(content[:2] + b"\xff\xfe\x00\x06note" + content[2:])


def set_tag(path, tag, value):
    exif = Image.Exif()
    exif[tag] = value
    content, block = path.read_bytes(), exif.tobytes()
    path.write_bytes(content[:2] + b"\xff\xe1" + (len(block) + 2).to_bytes(2) + block + content[2:])


def convert(path, suffix):
    pictures.load(path).save(path.with_name(f"converted{suffix}"))
    path.unlink()


def tag_and_move(path):
    set_tag(path, ExifTags.Base.Artist, "someone")
    (path.parent / "kept").mkdir()
    path.rename(path.parent / "kept" / "moved.jpg")


EDITS = {
    "comment": comment,
    "upright tag": lambda path: set_tag(path, ExifTags.Base.Orientation, 1),
    "trailer": lambda path: path.write_bytes(path.read_bytes() + b"a phone's own data"),
    "tag and move": tag_and_move,
    "to png": lambda path: convert(path, ".png"),
    "to tiff": lambda path: convert(path, ".tif"),
}


def export(project, **options):
    out = project.folder.parent / "out"
    return project.export(out, gaps="partial", overwrite=True, **options), read_coco(out)


def drawn_on(project):
    return [name for name, image in export(project)[1].items() if ("red", DRAWN) in image["boxes"]]


def answer(project, boxes, classes=("red", "green", "blue"), strategy="random", **image_fields):
    project.pick(50, strategy=strategy)
    path = write_coco(project.folder.parent / "answers.json", boxes, classes, **image_fields)
    return project.review(answers=path)


@pytest.fixture
def answered(project, photos, label):
    """A JPEG whose box a person has replaced, beside one that waits in the queue."""
    draw(photos / "b.jpg", (BLUE, OTHER))
    path = draw(photos / "a.jpg", (RED, SEEN))
    label(learn=False)
    answer(project, {"a.jpg": [("red", DRAWN)]})
    return path


@pytest.mark.parametrize("edit", EDITS)
def test_an_image_with_the_same_pixels_stays_the_same_item(project, photos, answered, edit):
    EDITS[edit](answered)
    rerun = project.label()
    assert (rerun.computed, rerun.cached, rerun.failed) == (0, 2, 0)
    assert len(drawn_on(project)) == 1 and project.status().set_aside == []
    shutil.rmtree(project.folder / ".labelwright" / "cache")
    assert project.label(threshold=0.3).failed == 0


def test_a_queued_pick_follows_a_resaved_image(project, photos, answered):
    convert(photos / "b.jpg", ".bmp")
    project.add(photos)
    path = write_coco(photos.parent / "b.json", {"converted.bmp": [("red", DRAWN)]}, ["red"])
    assert project.review(answers=path).answered == 1
    assert drawn_on(project) == ["a.jpg", "converted.bmp"]


@pytest.mark.parametrize(
    "change",
    [
        lambda path: draw(path, (RED, OTHER)),
        lambda path: set_tag(path, ExifTags.Base.Orientation, 3),
    ],
    ids=["repainted", "rotated"],
)
def test_a_changed_image_sets_its_answer_aside_until_it_returns(project, photos, answered, change):
    original = answered.read_bytes()
    change(answered)
    assert project.status().set_aside == ["a.jpg"]
    for result in (export(project)[0], project.add(photos), project.label()):
        assert sum("set aside" in note and "a.jpg" in note for note in result.notes) == 1
    assert export(project)[0].set_aside == project.add(photos).set_aside == ["a.jpg"]
    assert drawn_on(project) == []
    answered.write_bytes(original)
    comment(answered)
    assert drawn_on(project) == ["a.jpg"] and project.status().set_aside == []


def test_a_changed_image_is_named_until_it_is_answered_again(project, answered, cli):
    draw(answered, (RED, OTHER))
    project.label()
    assert "a.jpg" in cli("status", "-p", project.folder).stdout
    answer(project, {"a.jpg": []})
    assert project.status().set_aside == []


def test_an_image_overwritten_by_another_answered_one_is_named(project, photos, answered):
    answer(project, {"b.jpg": []})
    shutil.copy(photos / "b.jpg", answered)
    assert project.add(photos).set_aside == ["a.jpg"]


def test_a_pick_of_a_changed_image_does_not_wait_for_ever(project, photos, answered):
    draw(photos / "b.jpg", (BLUE, SEEN))
    project.label()
    assert project.status().review.waiting == 0


def test_imported_labels_follow_a_rename_and_never_leave_without_their_image(project, photos):
    first, second = draw(photos / "a.jpg", (RED, SEEN)), draw(photos / "b.jpg", (BLUE, SEEN))
    boxes = {"a.jpg": [("red", DRAWN)], "b.jpg": [("red", OTHER)]}
    project.add(write_coco(photos.parent / "set.json", boxes, ["red"]), images=photos)
    convert(first, ".png")
    draw(second, (BLUE, OTHER))
    result, images = export(project)
    assert {name: image["boxes"] for name, image in images.items()} == {
        "converted.png": {("red", DRAWN)}
    }
    assert result.set_aside == ["b.jpg"] and result.left_out["changed"] == 1


def test_an_image_renamed_before_its_project_moved_is_picked_by_its_new_name(tmp_path):
    path = draw(tmp_path / "old" / "photos" / "a.png", (RED, SEEN))
    project = Project(tmp_path / "old" / "project")
    project.init(classes="red")
    project.add(path.parent)
    path.rename(path.with_name("b.png"))
    home = (tmp_path / "old").rename(tmp_path / "new")
    project = Project(home / "project")
    project.add(home / "photos")
    assert project.pick(1, strategy="random").items == [str(home / "photos" / "b.png")]


def test_gold_stays_gold_through_an_edit(project, photos, label):
    path = draw(photos / "a.jpg", (RED, SEEN))
    draw(photos / "b.jpg", (BLUE, OTHER))
    label()
    answer(project, {"a.jpg": [("red", SEEN)]}, strategy="audit")
    tag_and_move(path)
    project.label()
    assert export(project)[0].left_out == {"gold": 1} and project.eval().pictures == 1


def test_an_exported_copy_without_metadata_is_the_same_item(project, photos, label):
    for name, colour in (("a.jpg", RED), ("b.jpg", BLUE)):
        set_tag(draw(photos / name, (colour, SEEN)), ExifTags.Base.Artist, "someone")
    label()
    export(project)
    copies = photos.parent / "copies"
    copies.mkdir()
    copy = next((photos.parent / "out").rglob("a.jpg")).rename(copies / "b.jpg")
    assert copy.read_bytes() != (photos / "a.jpg").read_bytes()
    labels = write_coco(copies / "labels.json", {"b.jpg": [("red", DRAWN)]}, ["red"])
    assert project.eval(gold=labels).pictures == 1
    project.pick(2, strategy="random")
    project.review(answers=labels)
    assert drawn_on(project) == ["a.jpg"]
    assert project.add(labels, as_="gold").new_pictures == 0


def test_adding_images_and_a_cached_rerun_decode_nothing(project, photos, label, monkeypatch):
    decoded, pixel_id = [], identity.pixel_id
    monkeypatch.setattr(identity, "pixel_id", lambda p: decoded.append(p.name) or pixel_id(p))
    path = draw(photos / "a.jpg", (RED, SEEN))
    draw(photos / "b.png", (BLUE, SEEN))
    label(learn=False)
    comment(path)
    assert project.label().cached == 2 and not decoded
    answer(project, {"a.jpg": []})
    assert sorted(decoded) == ["a.jpg", "b.png"]
    comment(path)
    assert project.label().cached == 2 and len(decoded) == 2


def test_a_resaved_answer_is_found_with_no_budget_left(project, answered, monkeypatch):
    monkeypatch.setattr(identity, "DECODING_BUDGET", 0)
    convert(answered, ".png")
    assert drawn_on(project) == ["converted.png"]


def test_pages_keep_their_answers_where_a_document_is_edited(project, photos, label):
    pages = [[(20, 20, text)] for text in ("one", "two", "three")]
    write_pdf(photos / "scan.pdf", pages)
    label(learn=False)
    width, height = pictures.load(photos / "scan.pdf").size
    boxes = {f"scan_p000{number}.png": [("red", DRAWN)] for number in (1, 2)}
    answer(project, boxes, width=[width] * 2, height=[height] * 2)
    write_pdf(photos / "scan.pdf", [[(20, 20, "cover")], [(20, 20, "other")], pages[0]])
    assert project.label().failed == 0
    assert drawn_on(project) == ["scan.pdf#page=3"]
    assert project.status().set_aside == ["scan_p0002.png"]


def test_frames_keep_their_answers_through_a_new_title_and_not_new_footage(project, photos, label):
    video, box = write_video(photos / "clip.mp4", 3), (40, 40, 60, 60)
    label(learn=False, tracks=False, fps=0)
    answer(project, {"clip_000002.jpg": [("red", box)]}, width=[WIDTH], height=[HEIGHT])

    def boxed():
        assert project.label().failed == 0
        return [
            name for name, image in export(project)[1].items() if ("red", box) in image["boxes"]
        ]

    titled = photos.parent / "titled.mp4"
    with av.open(str(video)) as source, av.open(str(titled), "w") as target:
        target.metadata["title"] = "a walk"
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = stream
            target.mux(packet)
    shutil.copy(titled, video)
    assert project.label().computed == 0 and boxed() == ["clip.mp4#frame=2"]
    write_video(video, [numbered(9)])
    assert boxed() == [] and project.status().set_aside == ["clip_000002.jpg"]
    shutil.copy(titled, video)
    assert boxed() == ["clip.mp4#frame=2"] and project.status().set_aside == []


@pytest.mark.parametrize("upgraded_first", [False, True])
def test_a_stored_projects_answers_follow_their_images(tmp_path, upgraded_first):
    shutil.unpack_archive(ARCHIVES / "format-6.zip", tmp_path)
    before = json.loads((tmp_path / "contents.json").read_text())["boxes"]
    project = Project(tmp_path / "photos")
    if upgraded_first:
        export(project)
    with sqlite3.connect(project.folder / ".labelwright" / "project.db") as database:
        query = "SELECT path FROM files JOIN answers USING (item) WHERE container IS NULL"
        paths = {project.folder / path for (path,) in database.execute(query)}
    database.close()
    assert paths
    for path in paths:
        if upgraded_first:
            pictures.load(path).save(path, compress_level=1)
        else:
            content = path.read_bytes()
            path.write_bytes(content[:33] + b"\0\0\0\3tEXta\0b\xdcI\xa2;" + content[33:])
    result, images = export(project)
    after = json.loads(json.dumps({name: sorted(one["boxes"]) for name, one in images.items()}))
    assert after == before and result.set_aside == []


def copies(folder, *names):
    for name in names:
        draw(folder / name, (RED, SEEN))
    return folder


def test_copies_that_disagree_keep_every_box_and_are_named(project, photos):
    boxes = {"a.png": [("dog", SEEN), ("dog", OTHER)], "b.png": [("cat", DRAWN), ("dog", SEEN)]}
    path = write_coco(copies(photos, "a.png", "b.png") / "set.json", boxes, ["cat", "dog", "fox"])
    assert any("a.png and b.png" in note for note in project.add(path).notes)
    result = project.export(photos.parent / "out")
    (image,) = read_coco(photos.parent / "out").values()
    assert image["boxes"] == {("dog", SEEN), ("dog", OTHER), ("cat", DRAWN)}
    assert image["absent"] == {"fox"} and len(image["annotations"]) == 3
    assert result.unresolved["total"] == 2 and result.machine_share["cat"] == 0
    (masked,) = export(project, unresolved="mask")[1].values()
    assert masked["boxes"] == {("dog", SEEN)} and len(masked["annotations"]) == 3


def test_copies_that_agree_are_one_image_with_no_doubt(project, photos):
    boxes = {"a.png": [("dog", SEEN)], "b.png": [("dog", (11, 20, 60, 70))]}
    added = project.add(write_coco(copies(photos, "a.png", "b.png") / "set.json", boxes, ["dog"]))
    result, _ = export(project)
    assert (result.boxes, result.unresolved["total"]) == (1, 0)
    assert not any("disagree" in note for note in added.notes)


@pytest.mark.parametrize(("name", "kept"), [("b.png", {("dog", SEEN)}), ("a.png", set())])
def test_another_dataset_disputes_a_copy_and_corrects_a_namesake(project, tmp_path, name, kept):
    first, second = copies(tmp_path / "one", "a.png"), copies(tmp_path / "two", name)
    project.add(write_coco(first / "first.json", {"a.png": [("dog", SEEN)]}, ["dog"]))
    added = project.add(write_coco(second / "second.json", {name: []}, ["dog"]))
    assert any("a.png in first and b.png in second" in note for note in added.notes) == bool(kept)
    (image,) = export(project)[1].values()
    assert image["boxes"] == kept


def test_gold_is_not_scored_on_a_class_whose_copies_disagree(project, photos, label):
    copies(photos, "a.png", "b.png")
    label()
    boxes = {"a.png": [("red", SEEN), ("blue", DRAWN)], "b.png": [("red", SEEN)]}
    project.add(write_coco(photos / "gold.json", boxes, ["red", "blue"]), as_="gold")
    assert list(project.eval().by_class) == ["red"]


def test_copies_that_disagree_in_an_answers_file_leave_the_class_open(project, photos):
    project.init(classes="red,green")
    project.add(copies(photos, "a.png", "b.png"))
    result = answer(project, {"a.png": [], "b.png": [("red", DRAWN)]}, ["red", "green"])
    assert any("a.png and b.png" in note for note in result.notes)
    (image,) = export(project)[1].values()
    assert image["boxes"] == {("red", DRAWN)}
    assert (image["partial"], image["absent"]) == ({"red"}, {"green"})


def test_an_answers_parent_box_or_crowd_is_an_ignore_region(project, photos):
    project.folder.mkdir()
    settings = "classes:\n- {name: car, parent: vehicle}\n- {name: bus, parent: vehicle}\n- tree\n"
    (project.folder / "labelwright.yaml").write_text(settings)
    project.add(copies(photos, "a.png"))
    boxes = [("vehicle", DRAWN), ("tree", SEEN, {"iscrowd": 1}), ("cloud", OTHER)]
    result = answer(project, {"a.png": boxes}, ["car", "bus", "tree", "vehicle", "cloud"])
    assert any("cloud" in note for note in result.notes)
    (image,) = export(project, unresolved="mask")[1].values()
    assert sorted(region["class"] for region in image["annotations"]) == ["bus", "car", "tree"]
    assert not image["boxes"]


def test_a_models_boxes_in_an_answers_file_are_neither_claims_nor_background(project, photos):
    project.init(classes="red,green")
    project.add(copies(photos, "a.png"))
    guess = ("green", OTHER, {"score": 0.3})
    with pytest.raises(LabelwrightError, match="have scores"):
        answer(project, {"a.png": [guess]}, ["red", "green"])
    answer(project, {"a.png": [guess, ("red", DRAWN)]}, ["red", "green"])
    (image,) = export(project)[1].values()
    assert image["boxes"] == {("red", DRAWN)} and not image["absent"]


@pytest.mark.parametrize("suffix", [".webp", ".tif", ".heic"])
def test_peoples_imported_labels_follow_a_tag_with_no_budget(project, photos, monkeypatch, suffix):
    monkeypatch.setattr(add, "DECODING_BUDGET", 0)
    path = draw(photos / f"a{suffix}", (RED, SEEN))
    project.add(write_coco(photos / "labels.json", {path.name: [("red", DRAWN)]}, ["red"]))
    image, exif = pictures.load(draw(photos.parent / "same.png", (RED, SEEN))), Image.Exif()
    exif[ExifTags.Base.Artist] = "someone"
    image.save(path, exif=exif.tobytes())
    assert drawn_on(project) == [path.name]


def test_replace_finds_the_dataset_of_a_renamed_label_file(project, photos):
    draw(photos / "a.png", (RED, SEEN))
    project.add(old := write_coco(photos / "first.json", {"a.png": [("red", SEEN)]}, ["red"]))
    old.unlink()
    project.add(write_coco(photos / "blue.json", {"a.png": []}, ["blue"]), replace=True)
    project.add(
        write_coco(photos / "final.json", {"a.png": [("red", DRAWN)]}, ["red"]), replace=True
    )
    assert [one.name for one in project.status().datasets] == ["blue", "first"]
    assert drawn_on(project) == ["a.png"]


def test_a_lossless_webp_is_exported_without_loss(project, photos):
    image = pictures.load(draw(photos.parent / "same.png", (RED, SEEN)))
    image.save(photos / "a.webp", lossless=True, icc_profile=b"odd")
    project.add(write_coco(photos / "labels.json", {"a.webp": [("red", SEEN)]}, ["red"]))
    export(project)
    assert pictures.load(photos.parent / "out/images/a.png").tobytes() == image.tobytes()


@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".heic"])
def test_an_export_of_converted_images_adds_back_as_the_originals(project, photos, suffix):
    path = draw(photos / f"a{suffix}", (RED, SEEN))
    if suffix == ".jpg":
        set_tag(path, ExifTags.Base.Orientation, 3)
    project.add(write_coco(photos / "labels.json", {path.name: [("red", DRAWN)]}, ["red"]))
    project.export(photos.parent / "sent", format="yolo")
    assert project.add(photos.parent / "sent").new_pictures == 0
    assert drawn_on(project) == [path.name]


def test_only_frames_that_the_video_lacks_count_as_not_found(project, photos):
    video, lines = write_video(photos / "clip.mp4", 3), photos / "det.txt"
    lines.write_text("".join(f"{frame},-1,5,5,20,20,0.9,-1,-1,-1\n" for frame in (1, 2, 3, 4)))
    notes = project.add(lines, images=video, as_="machine", covers="red").notes
    assert [note for note in notes if "not found" in note] == ["Images not found: 1."]
