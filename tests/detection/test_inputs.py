import json
import shutil
import sqlite3

import numpy as np
import pytest
from PIL import Image

from labelwright import Project
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError
from labelwright.core.items import content_id
from labelwright.core.pictures import load_item
from labelwright.core.progress import silent
from labelwright.detection.datasets.members import register_members
from labelwright.ingest import register, scanning
from labelwright.ingest.clips import frame_numbers
from labelwright.review import pixels
from labelwright.store import database
from labelwright.store.datasets import DatasetRecord
from labelwright.store.items import NAMED
from labelwright.store.workspace import open_workspace
from tests.clips import HEIGHT, WIDTH, number_on, numbered, write_pdf, write_video


def frames(project):
    with open_workspace(project.folder, "read") as workspace:
        return workspace.sequences.table().join(workspace.items.table(), on="item", how="left")


def images_of(project):
    with open_workspace(project.folder, "read") as workspace:
        return list(workspace.items.images())


def write_frames(folder, numbers, shade=0):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.fromarray(numbered(number + shade)).save(folder / f"{number:06d}.png")


def add_frame_labels(project, sequence, numbers, size=(WIDTH, HEIGHT)):
    """As a reader of tracks gives them, without their images."""
    images = {"name": [f"{sequence}/{number:06d}" for number in numbers], "frame": numbers}
    images |= {"sequence": [sequence] * len(numbers)}
    images |= {"width": [size[0]] * len(numbers), "height": [size[1]] * len(numbers)}
    dataset = BoxDataset.build(["red"], images, {})
    project.init("red")
    with open_workspace(project.folder, "write") as workspace, workspace.transaction():
        members, _ = register_members(workspace, dataset, None, [], silent)
        facts = dict.fromkeys(("name", "task", "format", "origin", "digest", "added"), sequence)
        record = DatasetRecord(kind="human", covers=("red",), pictures=1, boxes=0, **facts)
        workspace.datasets.add(record, dataset, members)


def members(project):
    with open_workspace(project.folder, "read") as workspace:
        return list(
            map(workspace.items.get, workspace.datasets.members(workspace.datasets.all()[0]))
        )


def test_a_clip_and_documents_go_from_label_to_review_and_export(project, photos, label, tmp_path):
    write_video(photos / "day" / "clip.mp4", 30)
    write_pdf(photos / "scan.pdf", [[(20, 20, "a")], []])
    first, second = (Image.fromarray(numbered(n)) for n in (101, 102))
    first.save(photos / "fax.tif", save_all=True, append_images=[second])
    (photos / "broken.pdf").write_text("%PDF-1.4")
    result = label(fps=2.5)
    assert (result.computed, result.failed) == (7, 1)
    assert "broken.pdf" in result.failures[0].path and "damaged" in result.failures[0].reason
    assert frames(project)["frame", "time", "group"].rows() == [
        (1, 0, "clip"),
        (11, pytest.approx(0.4), "clip"),
        (21, pytest.approx(0.8), "clip"),
    ]
    assert (label().computed, project.status().pictures) == (0, 8)
    in_order = [item for item in images_of(project) if item.width]
    assert [item.group for item in in_order] == [*["clip"] * 3, *["fax.tif"] * 2, *["scan.pdf"] * 2]
    with open_workspace(project.folder, "read") as workspace:
        assert pixels.image_file(workspace, in_order[1].id).name == "clip.mp4#frame=11"

    project.export(tmp_path / "out")
    images = json.loads((tmp_path / "out" / "annotations.json").read_text())["images"]
    by_source = {image["source_path"].rpartition("/")[2]: image["file_name"] for image in images}
    assert len(by_source) == 7 and by_source["scan.pdf#page=2"].endswith("scan_p0002.png")
    assert by_source["clip.mp4#frame=21"].endswith("clip_000021.jpg")
    for source, number in {"clip.mp4#frame=21": 21, "fax.tif#page=2": 102}.items():
        (file,) = (tmp_path / "out").rglob(by_source[source].rpartition("/")[2])
        assert number_on(Image.open(file)) == number


def test_each_path_keeps_its_rate_and_the_settings_give_the_rest(project, photos):
    for name, length in {"a": 25, "b": 26, "c": 1}.items():
        write_video(photos / f"{name}.mp4", length)
    assert project.add(photos / "a.mp4", fps=5).pictures == 5
    assert project.add(photos).pictures == 5 + 26 + 1
    with (project.folder / "labelwright.yaml").open("w") as settings:
        settings.write("fps: 1\n")
    assert project.add(photos).pictures == 5 + 2 + 1
    with open_workspace(project.folder, "read") as workspace:
        assert workspace.items.counts() == {"pictures": 8, "duplicates": 0, "missing": 0}
    assert project.add(photos, fps=0).pictures == frames(project).height == 52
    with pytest.raises(LabelwrightError, match="not a rate"):
        project.add(photos, fps=-1)


def test_a_cut_off_video_is_named_by_every_add(project, photos):
    noise = np.random.default_rng(0).integers(0, 256, (40, HEIGHT, WIDTH, 3), np.uint8)
    file = write_video(photos / "cut.mkv", list(noise))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    for _ in range(2):
        result = project.add(photos)
        assert f"cut.mkv is cut off: it stops after frame {result.pictures}," in result.notes[0]


def test_a_cut_off_tiff_gives_its_whole_pages_and_says_so(project, photos):
    first, *rest = (Image.fromarray(numbered(n)) for n in range(4))
    first.save(
        file := photos / "fax.tif", save_all=True, append_images=rest, compression="tiff_lzw"
    )
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10])
    result = project.add(photos)
    assert (result.pictures, result.notes) == (2, [f"{file} is cut off: it stops after page 2."])


def test_clips_of_one_name_stay_apart_and_a_renamed_clip_stays_itself(project, photos):
    write_video(photos / "monday" / "clip.mp4", 2)
    write_video(photos / "tuesday" / "clip.mp4", 3)
    project.add(photos)
    before = frames(project)["sequence", "frame", "item", "group"]
    assert before["group"].to_list() == ["clip"] * 2 + ["tuesday-clip"] * 3
    (photos / "monday" / "clip.mp4").rename(photos / "first.mp4")
    project.add(photos)
    assert frames(project)[before.columns].equals(before)
    assert frames(project)["path"][0].endswith("first.mp4#frame=1")


def test_only_a_layout_or_the_user_makes_a_folder_a_sequence(project, photos):
    write_frames(photos / "MOT-02" / "img1", [1, 2, 4])
    (photos / "MOT-02" / "seqinfo.ini").write_text("\ufeff[Sequence]\nimDir=img1\nframeRate=20\n")
    write_frames(photos / "image_02" / "0001", [0, 1], shade=10)
    write_frames(photos / "holiday", [7, 8], shade=20)
    project.add(photos)
    assert frames(project)["sequence", "frame", "time", "group"].rows() == [
        *(("0001", number, number / 10, "0001") for number in (0, 1)),
        *(("MOT-02", number, (number - 1) / 20, "MOT-02") for number in (1, 2, 4)),
    ]
    project.add(photos / "holiday", sequence=True)
    write_frames(photos / "holiday", [9], shade=20)
    project.add(photos)
    own = frames(project).filter(sequence="holiday")
    assert own["frame", "time"].rows() == [(7, None), (8, None), (9, None)]


@pytest.mark.parametrize(
    "expected",
    [
        {"cam2_9.jpg": 9, "cam2_10.jpg": 10},
        {"3_left1.png": 3, "12_left1.png": 12},
        {"1618000000123.png": 1, "1618000000223.png": 2},
        {"a9.jpg": 1, "a10.jpg": 2, "b.jpg": 3},
        {"000005.jpg": 5},
    ],
)
def test_frame_numbers(expected):
    assert list(frame_numbers(sorted(expected)).items()) == list(expected.items())


@pytest.mark.parametrize("labels_first", [True, False])
@pytest.mark.parametrize("video", [True, False])
def test_labels_meet_their_frames_whichever_comes_first(project, photos, labels_first, video):
    write_frames(photos / "other", [2, 7], shade=50)
    if video:
        write_video(photos / "walk.mp4", 8)
    else:
        write_frames(photos / "walk", range(1, 9))
    steps = [
        lambda: add_frame_labels(project, "walk", [2, 7, 30]),
        lambda: project.add(photos / "other", sequence=True),
        lambda: project.add(photos, fps=1, sequence=True),
    ]
    for step in steps if labels_first else reversed(steps):
        step()
    *met, beyond = members(project)
    assert [number_on(load_item(item)) for item in met] == [2, 7]
    assert beyond.id.startswith(NAMED) and {item.group for item in (*met, beyond)} == {"walk"}
    numbers = frames(project).filter(sequence="walk")["frame"].to_list()
    assert numbers == ([1, 2, 7, 30] if video else [*range(1, 9), 30])


def test_labels_of_another_size_never_meet_a_clip_of_their_name(project, photos):
    project.add(write_video(photos / "walk.mp4", 2))
    with pytest.raises(LabelwrightError, match="640 x 480"):
        add_frame_labels(project, "walk", [1], (640, 480))
    add_frame_labels(project, "run", [1], (640, 480))
    project.add(write_video(photos / "run.mp4", 3))
    assert members(project)[0].path is None


def test_a_phones_live_photo_is_one_image(project, photos):
    Image.fromarray(numbered(1)).save(photos / "IMG_0001.JPG")
    write_video(photos / "IMG_0001.MOV", 5)
    assert project.add(photos).pictures == 1


def test_a_rescan_reads_nothing_and_asks_the_database_little(project, photos, monkeypatch):
    write_frames(photos / "many", range(200))
    write_video(photos / "clip.mp4", 3)
    project.add(photos)
    monkeypatch.setattr(register, "read_file", None)
    with open_workspace(project.folder, "write") as workspace:
        queries = []
        workspace.connection.set_trace_callback(queries.append)
        assert scanning.refresh(workspace, silent).files == 203
    assert len(queries) < 10


def test_images_that_moved_with_the_project_are_found(photos, project, tmp_path):
    write_video(photos / "clip.mp4", 2)
    write_frames(photos, [1])
    project.add(photos)
    (tmp_path / "new").mkdir()
    for folder in (photos, project.folder):
        folder.rename(tmp_path / "new" / folder.name)
    found = [item.path for item in images_of(Project(tmp_path / "new" / "project"))]
    names = ["000001.png", "clip.mp4#frame=1", "clip.mp4#frame=2"]
    assert found == [tmp_path / "new" / "photos" / name for name in names]


def test_relocate_keeps_labels_but_gives_none_to_a_namesake(photos, project, label, tmp_path):
    write_video(photos / "day" / "clip.mp4", 20)
    write_frames(photos / "day", [1, 2])
    label(fps=2.5)
    moved = shutil.copytree(photos, tmp_path / "disk" / "archive", copy_function=shutil.copyfile)
    with pytest.raises(LabelwrightError, match="No image is missing"):
        project.relocate(moved)
    shutil.rmtree(photos)
    with pytest.raises(LabelwrightError, match="relocate"):
        project.label()
    with pytest.raises(LabelwrightError, match="none of the missing files"):
        project.relocate(tmp_path / "models")
    write_frames(moved / "day", [2], shade=9)
    result = project.relocate(moved)
    assert (result.old, result.pictures) == (str(photos), 4)
    again = project.label()
    assert (again.cached, again.computed) == (3, 1)


def test_a_tiff_of_an_older_project_gains_its_pages_and_keeps_its_item(project, photos):
    first, second = (Image.fromarray(numbered(n)) for n in (1, 2))
    first.save(file := photos / "fax.tif", save_all=True, append_images=[second])
    project.init("red")
    (stored := project.folder / ".labelwright" / "project.db").unlink()
    item, status = content_id(file), file.stat()
    with sqlite3.connect(stored) as old:
        for script in database.MIGRATIONS[:3]:
            old.executescript(script.read_text())
        old.execute("PRAGMA user_version = 3")
        old.execute("INSERT INTO items VALUES (?, 'fax.tif', 96, 64, NULL)", (item,))
        row = (str(file), item, status.st_size, status.st_mtime_ns)
        old.execute("INSERT INTO files VALUES (?, ?, 'fax.tif', ?, ?, 0)", row)
    assert project.add(photos).new_pictures == 1
    assert [page.id == item for page in images_of(project)] == [True, False]
