"""Clips on which imported detections give some classes or frames, and the models the rest."""

import shutil

import polars as pl
import pytest

from tests import blobs
from tests.lidar import drives
from tests.tracking.scenes import read_tracks

LENGTH = 40
FRAMES = range(1, LENGTH + 1)


def red_at(frame):
    return 2 * frame, 20, 2 * frame + 40, 80


@pytest.fixture
def clip(photos):
    for n in FRAMES:
        patches = (blobs.RED, red_at(n)), (blobs.GREEN, (n, 100, n + 40, 140))
        blobs.draw(photos / "clip" / f"{n:06}.png", *patches)
    return photos / "clip"


@pytest.fixture
def add_red(project, clip, tmp_path):
    """Adds detections of the red box, with a line that cannot be read on the frames `lacking`."""

    def add(lacking=()):
        lines = [
            f"{n},-1,{'?' if n in lacking else 2 * n},20,40,60,0.9{n % 3},-1,-1,-1\n"
            for n in FRAMES
        ]
        (file := tmp_path / "clip/det/det.txt").parent.mkdir(parents=True)
        file.write_text("".join(lines))
        project.add(file, images=clip, as_="machine", covers="red", skip_bad=True)

    return add


@pytest.fixture
def label(project, detector):
    return lambda **options: project.label(preset="fast", detector=detector, **options)


def objects(project, name):
    return project.labels().filter("keep", pl.col("observed").ne_missing(False), **{"class": name})


@pytest.mark.parametrize("classes", ["red", "red,green"])
@pytest.mark.parametrize("lacking", [[40], [17], range(2, 41, 2), range(21, 41)], ids=str)
def test_one_track_runs_through_the_imports_frames_and_the_models(
    project, add_red, label, tmp_path, classes, lacking
):
    add_red(lacking)
    result = label(classes=classes)
    assert result.computed == (len(lacking) if classes == "red" else LENGTH)
    assert f"Tracks kept: {len(classes.split(','))}; sequences: 1." in result.notes
    assert not any("no detector examined" in note for note in result.notes)
    assert objects(project, "red")["item"].n_unique() == LENGTH
    project.export(tmp_path / "out", format="mot", classes="red", pictures=False)
    (folder,) = (one for one in (tmp_path / "out").iterdir() if (one / "gt").is_dir())
    rows = read_tracks(tmp_path / "out", folder.name)
    assert (rows[:, 0].tolist(), len(set(rows[:, 1]))) == (list(FRAMES), 1)


def test_between_key_frames_only_the_imported_class_is_known(project, add_red, label, tmp_path):
    add_red()
    assert label(classes="red,green,blue", key_frames=13).computed == 4
    project.export(tmp_path / "out", gaps="partial")
    images = blobs.read_coco(tmp_path / "out").values()
    assert (len(images), sum("blue" in image["absent"] for image in images)) == (LENGTH, 4)
    assert (objects(project, "red").height, objects(project, "green").height) == (LENGTH, 4)


def test_imports_that_lack_only_frames_between_key_frames_need_no_model(project, add_red, label):
    add_red(lacking=[5])
    assert label(classes="red", key_frames=13).computed == 0
    assert objects(project, "red").height == LENGTH - 1


def test_under_a_target_precision_no_imported_box_is_accepted(project, add_red, label):
    add_red(lacking=[17])
    assert label(classes="red,green", precision=0.9).states["accepted"] == 0
    assert objects(project, "red").height == objects(project, "green").height == LENGTH


@pytest.mark.parametrize("classes", ["red", "red,green"])
@pytest.mark.parametrize("name", ["a cut", "the cut"])
def test_a_clip_that_shares_frames_with_an_imported_one_keeps_its_objects(
    project, add_red, label, clip, name, classes
):
    (cut := clip.with_name(name)).mkdir()
    for n in FRAMES[10:]:
        shutil.copy(clip / f"{n:06}.png", cut / f"{n - 10:06}.png")
    add_red()
    label(path=cut, sequence=True, classes=classes)
    assert objects(project, "red").height == LENGTH


def test_a_frame_without_an_image_is_not_empty_of_the_models_classes(
    project, add_red, label, clip, tmp_path
):
    for n in FRAMES[30:]:
        (clip / f"{n:06}.png").unlink()
    add_red()
    label(classes="red,green")
    assert objects(project, "red").height == LENGTH
    looks = pl.read_parquet(next(project.folder.rglob("looks-*.parquet")).parent / "looks-*")
    assert looks.filter(pl.col("classes").list.contains("green"))["item"].n_unique() == 30


@pytest.mark.parametrize("lacking", [0, 1])
def test_3d_tracks_stay_whole_beside_the_models_classes(project, label, tmp_path, lacking):
    root = drives.write_drive(tmp_path / "kitti")
    with (root / "det/Car/0001.txt").open("a") as file:
        file.write("\n29,2,cut short\n" * lacking)
    for n in range(drives.FRAMES):
        patches = (blobs.GREEN, (n, 10, n + 40, 50)), (blobs.RED, (n, 60, n + 40, 90))
        blobs.draw(root / f"image_02/0001/{n:06}.png", *patches, size=drives.SIZE)
    project.folder.mkdir()
    (project.folder / "labelwright.yaml").write_text("classes: [{name: Car, prompts: red}, green]")
    project.add(root / "det/Car", images=root / "image_02", as_="machine", skip_bad=True)
    label()
    cars = project.labels().filter(**{"class": "Car"})
    solid = cars.filter("keep", pl.col("box3d").is_not_null())
    assert (solid.height, solid["track"].n_unique()) == (90 - 3 * lacking, 3)
    assert cars["box3d"].null_count() == lacking
    green = objects(project, "green")
    assert (green.height, set(green["track"]) & set(solid["track"])) == (drives.FRAMES, set())
