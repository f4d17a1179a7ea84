"""What added detections leave unknown stays unknown once they are tracked, and no box is lost."""

import shutil

import pytest

from labelwright import formats
from tests import blobs
from tests.lidar import drives
from tests.tracking.scenes import read_tracks, walker, write_detections

SOLID, FLAT = "1.5 1.6 4 0 1.6 15 0", "-1 -1 -1 -1000 -1000 -1000 -10"


def kitti_lines(kind, box, solid):
    return [f"{frame} -1 {kind} 0 0 0 {box} {solid} 0.9" for frame in range(12)]


def exported(project, out, drive, **options):
    project.export(out, format="kitti-tracking", **options)
    return [line.split() for line in (out / f"label_02/{drive}.txt").read_text().splitlines()]


def test_a_drive_that_lacks_one_class_keeps_the_others(project, tmp_path):
    for drive in ("0001", "0002"):
        root = drives.write_drive(tmp_path / "kitti", drive)
    drives.write(root / "det/Cyclist/0001.txt", [])
    project.add(root / "det", as_="machine")
    project.label()
    assert len(exported(project, tmp_path / "out", "0002", classes="Car")) == 90
    project.export(tmp_path / "set", gaps="partial")
    written = formats.read(tmp_path / "set").dataset.images
    assert written["unknown"].to_list() == [[]] * 30 + [["Cyclist"]] * 30


def test_regions_and_3d_boxes_outlast_lines_with_no_3d_box(project, tmp_path):
    drives.write(tmp_path / "calib/0001.txt", [drives.CALIBRATION])
    lines = kitti_lines("Car", "500 150 600 250", SOLID) + kitti_lines("Sign", "9 9 60 60", FLAT)
    lines += kitti_lines("DontCare", "800 10 900 90", FLAT)
    project.add(drives.write(tmp_path / "found/0001.txt", lines), as_="machine")
    project.label()
    rows = exported(project, tmp_path / "out", "0001")
    kinds = {(row[1], row[2], float(row[10])) for row in rows}
    assert (len(rows), kinds) == (
        36,
        {("1", "Car", 1.5), ("2", "Sign", -1), ("-1", "DontCare", -1)},
    )


def test_a_frame_with_a_skipped_line_is_tracked_and_trains_no_detector(project, tmp_path):
    file = write_detections(tmp_path / "walk", walker(range(1, 11)))
    file.write_text(file.read_text() + "4,-1,oops,1,9,9,0.9\n")
    project.add(file, as_="machine", skip_bad=True)
    project.label()
    assert project.export(tmp_path / "tracks", format="mot").boxes == 10
    project.export(tmp_path / "set")
    assert set(blobs.read_coco(tmp_path / "set")) == {f"{n:06d}" for n in range(1, 11) if n != 4}


def test_a_class_is_unknown_beyond_the_frames_of_its_file(project, tmp_path):
    for name, last in (("person", 10), ("car", 5)):
        rows = walker(range(1, last + 1), y=20 * last)
        project.add(
            write_detections(tmp_path / "walk", rows, f"{name}.txt"), as_="machine", covers=name
        )
    project.label()
    project.export(tmp_path / "set", gaps="partial")
    assert blobs.read_coco(tmp_path / "set")["000008"]["absent"] == set()
    assert project.export(tmp_path / "tracks", format="mot").boxes == 15


def test_an_added_box_that_was_unobserved_stays_so(project, tmp_path):
    lines = (f"{f},1,{2 * f},50,30,70,1,1,{int(f != 5)}" for f in range(1, 11))
    project.add(drives.write(tmp_path / "walk/gt/gt.txt", lines), as_="machine")
    assert project.label().by_class["pedestrian"]["kept"] == 9
    assert project.export(tmp_path / "set").boxes == 9


@pytest.mark.parametrize("together", [True, False])
def test_sequences_with_the_same_images_are_labelled_once(project, tmp_path, together):
    first, second = tmp_path / "mot/walk-DPM", tmp_path / "mot/walk-SDP"
    write_detections(first, walker(range(1, 7)), seqLength=6)
    for frame in range(1, 7):
        blobs.draw(first / f"img1/{frame:06d}.png", (blobs.RED, (frame, 0, 50, 50)))
    shutil.copytree(first, second)
    for path in [tmp_path / "mot"] if together else [first, second]:
        project.add(path, as_="machine")
    assert any("same images" in note for note in project.label().notes)
    project.export(tmp_path / "out", format="mot")
    assert [len(read_tracks(tmp_path / "out", one.name)) for one in (first, second)] == [6, 6]
