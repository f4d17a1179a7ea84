import hashlib
import json
import os
import shutil
import subprocess
import time

import pytest
from PIL import Image

from labelwright import LabelwrightError, Project
from tests.blobs import BLUE, GREEN, RED, calls, draw, read_coco, save_detector

BOX, OTHER = (10, 20, 60, 70), (100, 40, 150, 120)


def boxes(project, **where):
    labels = project.labels().filter(**where) if where else project.labels()
    return sorted(
        (c, tuple(map(round, b))) for c, *b in labels["class", "x1", "y1", "x2", "y2"].rows()
    )


def digests(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {p: (hashlib.sha256(p.read_bytes()).digest(), p.stat().st_mtime_ns) for p in files}


def test_each_box_gets_a_state_and_reasons(project, photos, label):
    draw(photos / "a.png", (RED, BOX), ((0, 110, 0), OTHER), ((0, 0, 9), (70, 100, 90, 140)))
    result = label()
    assert result.states == {"accepted": 1, "unresolved": 1, "rejected": 1}
    rows = project.labels().sort("label")
    assert rows["class", "state", "keep"].rows() == [
        ("red", "accepted", True),
        ("green", "unresolved", True),
        ("blue", "rejected", False),
    ]
    assert rows["reasons"].to_list() == [[], ["unconfirmed"], ["unlikely"]]
    assert rows["existence_check"].to_list() == ["passed", "unsure", "failed"]
    assert set(rows["boundary_check"]) == {"unchecked"}
    assert boxes(project, state="accepted") == [("red", BOX)]


def test_competing_classes_name_their_parent_and_are_still_exported(
    project, photos, label, tmp_path
):
    (tmp_path / "classes.yaml").write_text(
        "- {name: red, parent: warm}\n- {name: green, parent: warm}\n- blue\n"
    )
    project.init(ontology=tmp_path / "classes.yaml")
    draw(photos / "a.png", ((250, 230, 0), BOX), ((240, 0, 220), OTHER))
    draw(photos / "clear.png", ((250, 100, 0), BOX))
    label(classes=None)
    rows = project.labels().sort("path", "x1")
    assert rows["name", "class", "state", "class_check", "granularity_check"].rows() == [
        ("warm", "red", "unresolved", "unsure", "unsure"),
        ("object", "red", "unresolved", "unsure", "unsure"),
        ("red", "red", "accepted", "passed", "passed"),
    ]
    assert rows["probabilities"][0].to_list() == pytest.approx([250 / 480, 230 / 480])
    result = project.export(tmp_path / "out")
    assert result.unresolved == {"total": 2, "kept": 2, "class_guessed": 2, "dropped": 0}
    assert read_coco(tmp_path / "out")["a.png"]["boxes"] == {("red", BOX), ("red", OTHER)}


def test_tiles_give_each_object_once_in_image_pixels(project, photos, label, detector):
    wanted = [
        ("blue", (1500, 900, 1512, 910)),
        ("green", (450, 300, 520, 360)),
        ("red", (700, 200, 1500, 800)),
    ]
    colours = {"red": RED, "green": GREEN, "blue": BLUE}
    draw(photos / "wide.png", *((colours[name], box) for name, box in wanted), size=(1900, 1000))
    label()
    assert calls(detector) == 1 + 4 * 2
    assert boxes(project) == wanted
    (large,) = [one for one in project.explain("wide.png").labels if one["class"] == "red"]
    assert len(large["alternatives"]) == 6
    assert all(claim["cut"] for claim in large["alternatives"])


def test_nothing_is_computed_twice(project, photos, label, detector):
    for number in range(3):
        draw(photos / f"{number}.png", (RED, (10 + number, 20, 60, 70)), (BLUE, OTHER))
    assert label(classes="red").computed == 3
    draw(photos / "new" / "0.png", (GREEN, BOX))
    again = project.label(classes="blue,green", threshold=0.9)
    assert (again.run, again.computed, again.cached, calls(detector)) == (2, 1, 3, 4)
    assert {name for name, _ in boxes(project)} == {"blue", "green"}
    assert set(project.labels(run=1)["class"]) == {"red"}


def test_a_threshold_is_saved_until_handed_back(project, photos, label):
    draw(photos / "a.png", ((128, 0, 0), BOX))
    assert label(threshold=0.6).by_class["red"]["kept"] == 0
    assert project.label().thresholds["red"] == 0.6
    assert project.label(threshold={"Green": 0.9}).thresholds["green"] == 0.9
    assert project.label(threshold="auto").by_class["red"]["kept"] == 1


def test_a_killed_run_resumes_without_repeating_finished_images(project, photos, tmp_path, command):
    slow = save_detector(tmp_path / "slow", delay=0.15)
    for number in range(24):
        draw(photos / f"{number}.png", (RED, (10 + number, 20, 60, 70)))
    arguments = ["label", photos, "--classes", "red", "--preset", "fast", "--detector", slow]
    process = subprocess.Popen([command, *arguments, "-p", project.folder])

    def stored():
        return len(list(project.folder.glob(".labelwright/cache/*/*/[!.]*.npz")))

    while stored() < 4 and process.poll() is None:
        time.sleep(0.01)
    with pytest.raises(LabelwrightError, match="Wait for it"):
        project.label()
    process.kill()
    process.wait()
    finished = stored()
    assert project.status().runs == 0
    result = project.label()
    assert (result.cached, result.computed) == (finished, 24 - finished)
    assert len(boxes(project)) == 24
    assert project.gc().removed_leftovers >= 1


def test_failed_empty_and_unlabelled_images_stay_distinct(project, photos, label, tmp_path):
    fragile = save_detector(tmp_path / "fragile", crash_at_width=77)
    draw(photos / "empty.png")
    draw(photos / "crashes.png", size=(77, 50))
    whole = draw(tmp_path / "whole.png", (RED, BOX)).read_bytes()
    (photos / "cut.png").write_bytes(whole[: len(whole) // 2])
    (photos / "text.jpg").write_text("not an image")
    (photos / "gone.jpg").symlink_to(tmp_path / "nowhere.jpg")
    result = label(detector=fragile)
    assert (result.computed, result.failed, result.empty) == (1, 4, 1)
    assert "out of order" in result.failures[0].reason
    assert project.status().next_step == "labelwright review"
    draw(photos / "later.png", (RED, BOX))
    exported = project.export(tmp_path / "out")
    assert exported.left_out == {"failed": 4, "unlabelled": 1}
    assert project.status().next_step == "labelwright label"
    assert read_coco(tmp_path / "out")["empty.png"]["absent"] == {"red", "green", "blue"}

    draw(photos / "text.jpg", (BLUE, BOX))
    assert project.label().failed == 3


def test_a_run_in_which_everything_fails_is_an_error(project, photos, label):
    (photos / "a.jpg").write_text("no")
    with pytest.raises(LabelwrightError, match=r"a\.jpg: not an image"):
        label()
    assert project.status().runs == 0


def test_names_folders_and_duplicates_as_people_have_them(project, photos, label, tmp_path):
    names = [
        "a/IMG.PNG",
        "b/IMG.PNG",
        "b/img.png",
        "写真/Ünï çode [1].png",
        os.fsdecode(b"caf\xe9.png"),
    ]
    for number, name in enumerate(names):
        draw(photos / name, (RED, (10 + number, 20, 60, 70)))
    shutil.copy(photos / names[0], photos / "copy.png")
    (photos / "._junk.png").write_text("resource fork")
    (photos / "loop").symlink_to(photos)
    before = digests(photos)
    result = label()
    assert (result.computed, result.failed) == (5, 0)
    project.export(photos / "out", format="yolo")
    labels = list((photos / "out" / "labels").rglob("*.txt"))
    assert len({path.read_text() for path in labels}) == len({p.stem.lower() for p in labels}) == 5
    assert project.label().cached == 5
    assert before.items() <= digests(photos).items()
    with pytest.raises(LabelwrightError, match="several images"):
        project.explain("IMG.PNG")


def test_boxes_and_exported_images_are_upright(project, photos, label, tmp_path):
    stored = Image.open(draw(tmp_path / "a.png", (RED, BOX))).transpose(Image.Transpose.ROTATE_90)
    exif = Image.Exif()
    exif[0x0112] = 6
    stored.save(photos / "turned.png", exif=exif)
    label()
    project.export(tmp_path / "out")
    image = read_coco(tmp_path / "out")["turned.png"]
    assert image["boxes"] == {("red", BOX)}
    assert Image.open(tmp_path / "out" / "images" / image["file_name"]).getbbox() == BOX


def test_an_edited_image_loses_its_old_labels(project, photos, label, tmp_path):
    draw(photos / "a.png", (RED, BOX))
    draw(photos / "b.png", (BLUE, BOX))
    label()
    draw(photos / "a.png", (GREEN, OTHER))
    assert project.export(tmp_path / "out").left_out == {"unlabelled": 1}
    assert set(read_coco(tmp_path / "out")) == {"b.png"}
    project.label()
    assert boxes(project) == [("blue", BOX), ("green", OTHER)]


def test_a_class_that_the_detector_lacks_is_unknown(project, photos, label, tmp_path):
    draw(photos / "a.png", (RED, BOX))
    assert "purple" in label(classes="red,purple").notes[0]
    with pytest.raises(LabelwrightError, match="purple unknown on 1 images"):
        project.export(tmp_path / "out")
    project.export(tmp_path / "out", gaps="partial")
    assert read_coco(tmp_path / "out")["a.png"]["absent"] == set()


def test_a_verifier_adds_evidence_and_deletes_nothing(project, photos, label, tmp_path):
    draw(photos / "a.png", ((140, 0, 0), BOX), (GREEN, OTHER), (BLUE, (70, 100, 90, 140)))
    label()
    alone = project.labels().sort("class")
    second = save_detector(tmp_path / "second", classes=["red", "green"], family="other")
    project.label(verifier=second)
    blue, green, red = project.labels().sort("class").to_dicts()
    assert (alone["state"][2], red["state"]) == ("unresolved", "accepted")
    assert red["verifier_claim"] is not None
    assert (green["state"], blue["state"], blue["verifier_claim"]) == ("accepted", "accepted", None)

    broken = save_detector(tmp_path / "broken", crash_at_width=200)
    assert project.label(verifier=broken).failed == 1
    assert all("verifier_failed" in reasons for reasons in project.labels()["reasons"].to_list())
    assert project.labels()["keep"].all()


def test_a_sealed_run_records_what_made_it(project, photos, label):
    draw(photos / "a.png", (RED, BOX))
    label(threshold=0.25)
    (folder,) = (project.folder / ".labelwright" / "runs").iterdir()
    manifest = json.loads((folder / "manifest.json").read_text())
    assert [c["id"] for c in manifest["ontology"]["classes"]] == [1, 2, 3]
    assert manifest["thresholds"] == {"red": 0.25, "green": 0.25, "blue": 0.25}
    assert manifest["coverage"]["answered"] == 1
    assert len(manifest["sources"][0]["revision"]) == 32
    assert len(manifest["sha256_prefixes"]) == 3
    for name, prefix in manifest["sha256_prefixes"].items():
        assert hashlib.sha256((folder / name).read_bytes()).hexdigest().startswith(prefix)
    before = digests(folder)
    project.label(threshold=0.5)
    project.gc(0)
    assert digests(folder) == before


def test_labels_do_not_depend_on_how_a_run_is_cut_into_parts(project, photos, label, monkeypatch):
    for number in range(7):
        draw(
            photos / f"{number}.png",
            *[((30 + 30 * number, 0, 0), BOX)][: number % 3],
            size=(200, 150 + number),
        )
    label()
    whole = project.labels().sort("item", "label")
    monkeypatch.setattr("labelwright.pipeline.shard_writer._IMAGES_A_SHARD", 1)
    project.label()
    assert project.labels().sort("item", "label").equals(whole)


def test_a_damaged_or_emptied_cache_is_only_a_miss(project, photos, label):
    draw(photos / "a.png", (RED, BOX))
    label()
    for entry in project.folder.glob(".labelwright/cache/*/*/*"):
        entry.write_bytes(entry.read_bytes()[:90])
    assert project.label().computed == 1
    assert project.gc(0).kept_bytes == 0
    assert project.label().computed == 1
    assert boxes(project) == [("red", BOX)]


def test_a_project_moves_with_its_images(project, detector, tmp_path):
    draw(project.folder / "photos" / "a.png", (RED, BOX))
    project.label(project.folder / "photos", classes="red", preset="fast", detector=detector)
    moved = Project(project.folder.rename(tmp_path / "elsewhere"))
    assert moved.label().cached == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": None}, "--classes person,car"),
        ({"classes": " , "}, "No class names"),
        ({"preset": "quick"}, "'fast', 'standard' or 'accurate'"),
        ({"threshold": 7}, "threshold.* cannot be 7"),
        ({"threshold": {"cow": 0.1}}, "Unknown class 'cow'"),
        ({"detector": "no such model"}, "neither a folder nor a hub name"),
        ({"group_by": "("}, "regular expression"),
    ],
)
def test_a_bad_request_leaves_no_project_behind(project, photos, label, options, message):
    draw(photos / "a.png")
    with pytest.raises(LabelwrightError, match=message):
        label(**options)
    assert not project.folder.exists()


def test_no_images_is_an_error_with_the_remedy(photos, label):
    (photos / "notes.txt").write_text("")
    with pytest.raises(LabelwrightError, match=r"No images found.*\.jpg"):
        label()
