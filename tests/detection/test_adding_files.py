"""`add` with ZIPs, files that it cannot read, our own exports, and files that have moved."""

import json
import os
import re
import shutil
import stat
import zipfile

import pytest

from labelwright import LabelwrightError, Project, formats
from labelwright.core import text_limits
from tests.formats.builders import boxes, coco, lay_out, voc

PETS = {"a.jpg": (100, 50), "pets.json": coco([{}], [{}])}
CAT = ("cat", 10, 10, 30, 30)


def zipped(archive, files, inside=""):
    folder = lay_out(archive.with_suffix(".files"), files)
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as out:
        for name in files:
            out.write(folder / name, inside + name)
    shutil.rmtree(folder)
    return archive


def names(project):
    return [dataset.name for dataset in project.status().datasets]


@pytest.mark.parametrize("inside", ["", "pets/", "pets\\train\\"])
def test_a_zip_is_read_as_its_folder(tmp_path, inside):
    archive = zipped(tmp_path / "pets.zip", PETS | {"__MACOSX/._pets.json": "\0"}, inside)
    assert formats.detect(archive) == "coco"
    dataset = formats.read(archive).dataset
    assert boxes(dataset) == [CAT]
    assert os.path.getsize(dataset.images["path"][0])  # noqa: PTH202


def test_a_zips_images_outlast_the_zip_gc_and_a_move(tmp_path):
    archive, project = zipped(tmp_path / "pets.zip", PETS), Project(tmp_path / "p")
    assert project.add(archive).name == "pets"
    assert "pets was already in the project, and is unchanged." in project.add(archive).notes
    archive.unlink()
    project.gc()
    moved = Project(shutil.move(tmp_path / "p", tmp_path / "q"))
    moved.export(tmp_path / "out")
    exported = formats.read(tmp_path / "out").dataset
    assert (boxes(exported), exported.images["path"].null_count()) == ([CAT], 0)


def test_a_newer_zip_replaces_the_older(tmp_path, project):
    project.add(zipped(tmp_path / "pets.zip", PETS))
    archive = zipped(tmp_path / "pets.zip", PETS | {"pets.json": coco([{}], [{}, {}])})
    with pytest.raises(LabelwrightError, match="--replace"):
        project.add(archive)
    assert (project.add(archive, replace=True).boxes, names(project)) == (2, ["pets"])


def test_images_and_labels_may_come_in_two_zips(tmp_path, project):
    photos = zipped(tmp_path / "photos.zip", {"a.jpg": (100, 50), "b.png": (9, 9)})
    assert [project.add(photos).new_pictures for _ in range(2)] == [2, 0]
    labels = zipped(tmp_path / "labels.zip", {"pets.json": PETS["pets.json"]})
    assert project.add(labels, images=photos).new_pictures == 0


def test_gc_clears_only_the_unpacked_zips_that_nothing_uses(tmp_path, project):
    photos = zipped(tmp_path / "photos.zip", {"a.jpg": (100, 50)})
    project.add(zipped(tmp_path / "labels.zip", {"pets.json": PETS["pets.json"]}), images=photos)
    assert project.gc().removed_leftovers == 1
    assert [path.name for path in project.folder.glob(".labelwright/unpacked/*/*")] == ["photos"]
    project.export(tmp_path / "out")
    assert boxes(formats.read(tmp_path / "out").dataset) == [CAT]

    rows = Project(tmp_path / "rows")
    rows.add(zipped(tmp_path / "mail.zip", {"mail.csv": "id,text\n1,hello\n"}))
    assert rows.gc().removed_leftovers == 0


def test_a_zip_of_tables(tmp_path, project):
    table = "id,text,label\n1,hello,ham\n2,buy,spam\n"
    assert project.add(zipped(tmp_path / "one.zip", {"mail.csv": table, "README": "x"})).rows == 2
    newer = zipped(tmp_path / "one.zip", {"mail.csv": table.replace("ham", "spam")})
    assert project.add(newer, replace=True).name == "mail"
    two = zipped(tmp_path / "two.zip", {"a.csv": table, "b.csv": "id,text\n3,hi\n"})
    with pytest.raises(LabelwrightError, match=r"several tables.*two.zip/a.csv"):
        project.add(two)
    assert project.add(two / "b.csv").new_rows == 1


def test_a_fault_is_named_by_its_place_in_the_zip_and_leaves_nothing(tmp_path, project):
    project.add(lay_out(tmp_path / "photos", {"b.jpg": (9, 9)}))
    archive = zipped(tmp_path / "pets.zip", PETS | {"pets.json": coco([{}], [{"bbox": 1}])})
    with pytest.raises(LabelwrightError, match=r"pets.zip/pets.json, annotation id 1"):
        project.add(archive)
    assert not list(project.folder.glob(".labelwright/unpacked/*"))


@pytest.mark.parametrize(
    ("name", "mode", "message"),
    [
        ("../a.txt", 0, "outside its folder"),
        ("x/..\\..\\a.txt", 0, "outside its folder"),
        ("/a.txt", 0, "outside its folder"),
        ("C:\\a.txt", 0, "outside its folder"),
        ("a.jpg", stat.S_IFLNK, "is a link"),
    ],
)
def test_a_zip_stays_in_its_folder(tmp_path, name, mode, message):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = mode << 16
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as out:
        out.writestr(entry, "b.jpg")
    with pytest.raises(LabelwrightError, match=message):
        formats.read(tmp_path / "a.zip", unpack=tmp_path / "deep/er")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


@pytest.mark.parametrize("limit", ["MAX_ZIP_ENTRIES", "MAX_ZIP_BYTES", "FREE_EXPANSION"])
def test_a_zip_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(text_limits, limit, 1)
    archive = zipped(tmp_path / "a.zip", {"a.txt": "0" * 10**6, "b.txt": ""})
    with pytest.raises(LabelwrightError, match=r"a.zip: .* the limit of"):
        formats.read(archive)


def test_a_cut_download_is_refused(tmp_path, project):
    archive = zipped(tmp_path / "a.zip", PETS)
    archive.write_bytes(archive.read_bytes()[:-30])
    with pytest.raises(LabelwrightError, match=r"a.zip is damaged"):
        project.add(archive)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jpg.json", {"objects": [{"classTitle": "cat", "points": {"exterior": [[1, 2]]}}]}),
        ("out.manifest", {"source-ref": "s3://b/a.jpg", "job": [{"left": 1, "top": 2}]}),
        ("a.xml", "<doc><item><box l='1' t='2' r='3' b='4'/></item></doc>"),
        ("a.txt", "cat 10 20 30 40"),
        ("list.txt", "a.jpg 10,20,30,40,0 1,2,3,4,1"),
        ("kinds.csv", "file,class\na.jpg,cat"),
        ("annotations/a.mat", "MATLAB"),
    ],
)
def test_a_folder_with_unread_labels_is_not_added_as_if_it_had_none(
    tmp_path, project, name, content
):
    folder = lay_out(tmp_path / "d", {"a.jpg": (100, 50), name: content})
    assert re.match(f"No labels were added.*{name} looks like labels", project.add(folder).notes[0])
    assert not any("labels" in note for note in project.add(folder, as_="pictures").notes)


def test_a_folder_with_a_damaged_label_file_is_refused(tmp_path, project):
    files = {"a.jpg": (100, 50), "pets.json": "// exported\n" + json.dumps(PETS["pets.json"])}
    with pytest.raises(LabelwrightError, match=r"pets\.json, line 1.*--as images"):
        project.add(lay_out(tmp_path / "d", files))


def test_other_files_do_not_stop_a_folder_of_images(tmp_path, project):
    files = {
        "a.jpg": (100, 50),
        "README.txt": "a.jpg 1 2 3 4 has no labels yet.",
        "LICENSE.txt": "Version 2.0, January 2004",
        "a.jpg.json": {"title": "a.jpg", "geoData": {"latitude": 1.5}, "imageViews": "3"},
        "a.txt": "A cat on 2 mats, in 2021.",
        "a.xml": "<metadata><camera>X100</camera><iso>200</iso></metadata>",
        "photos.csv": "file,taken,lat,lon,alt,iso,f\na.jpg,2021-01-01,1.5,2.5,10,200,2.8",
        "files.txt": "a.jpg\n",
        "classes.txt": "cat\ndog",
        "calib/a.txt": "P0: 1 0 0 0 1 0",
        "package.json": {"name": "x", "version": "1.0.0"},
    }
    added = project.add(lay_out(tmp_path / "d", files))
    assert (added.kind, [note for note in added.notes if "labels" in note]) == ("pictures", [])


def test_unread_labels_beside_read_ones_are_named(tmp_path, project):
    notes = project.add(lay_out(tmp_path / "d", PETS | {"a.txt": "cat 10 20 30 40"})).notes
    assert "Files that look like labels were not read: a.txt." in notes


@pytest.mark.parametrize("format", ["yolo", "yolo-seg", "voc", "cvat", "labelme", "label-studio"])
def test_our_export_of_a_models_boxes_comes_back_as_machine_labels(
    tmp_path, project, segmenter, format
):
    project.add(lay_out(tmp_path / "d", PETS), as_="machine")
    project.export(tmp_path / "out", format=format)
    assert Project(tmp_path / "q").add(tmp_path / "out").kind == "machine"
    archive = shutil.make_archive(str(tmp_path / "out"), "zip", tmp_path, "out")
    assert Project(tmp_path / "r").add(archive).kind == "machine"


def test_an_edited_export_asks_whose_it_is_and_a_persons_stays_human(tmp_path, project):
    project.add(lay_out(tmp_path / "d", PETS), as_="machine")
    project.export(tmp_path / "out", format="yolo")
    os.utime(tmp_path / "out/labelwright-export.json", (0, 0))
    other = Project(tmp_path / "q")
    with pytest.raises(LabelwrightError, match=r"a.txt has changed since.*--as human"):
        other.add(tmp_path / "out")
    other.add(tmp_path / "out", as_="human")
    other.export(tmp_path / "checked", format="yolo")
    assert Project(tmp_path / "r").add(tmp_path / "checked").kind == "human"


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("project_at", ["", "p"])
def test_replace_follows_a_project_that_moved(tmp_path, carry, project_at):
    Project(tmp_path / "old" / project_at).add(lay_out(tmp_path / "old/d", PETS) / "pets.json")
    carry(tmp_path / "old", tmp_path / "new")
    project, file = Project(tmp_path / "new" / project_at), tmp_path / "new/d/pets.json"
    assert "pets was already in the project, and is unchanged." in project.add(file).notes
    file.write_text(json.dumps(coco([{}], [{}], {7: "kitten"})))
    project.add(file, replace=True)
    assert names(project) == ["pets"]


def test_replace_follows_a_file_that_moved_and_spares_its_namesakes(tmp_path, project):
    files = {"a.jpg": (100, 50), "annotations.json": PETS["pets.json"]}
    for name in ("first", "second"):
        project.add(lay_out(tmp_path / name, files) / "annotations.json", replace=True)
    shutil.move(tmp_path / "first", tmp_path / "done")
    assert project.add(tmp_path / "done/annotations.json", replace=True).name == "first"
    assert sorted(names(project)) == ["first", "second"]


def test_replace_spares_the_files_other_classes(tmp_path, project):
    folder = lay_out(tmp_path / "d", PETS)
    for name in ("cat", "dog", "cat"):
        project.add(folder, covers=name, replace=True)
    assert sorted(names(project)) == ["d", "d-2"]


@pytest.mark.parametrize("labels", [PETS, {"a.jpg": (100, 50), "a.xml": voc(CAT)}])
def test_covers_refuses_a_name_that_nobody_has(tmp_path, project, labels):
    project.init(classes=["person"])
    folder = lay_out(tmp_path / "d", labels)
    with pytest.raises(LabelwrightError, match=r"'persn', which neither.*Did you mean 'person'"):
        project.add(folder, covers="cat,persn")
    assert project.add(folder, covers="cat,person").covers == ["cat", "person"]


def test_gold_for_eval_may_be_a_zip(tmp_path, project):
    guesses = PETS | {"pets.json": coco([{}], [{"score": 0.9}])}
    project.add(lay_out(tmp_path / "d", guesses))
    project.label()
    from_zip = project.eval(gold=zipped(tmp_path / "gold.zip", PETS))
    assert from_zip == project.eval(gold=lay_out(tmp_path / "gold", PETS))
