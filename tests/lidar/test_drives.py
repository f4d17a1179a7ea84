import shutil

import numpy as np
import pytest
from PIL import Image

from labelwright import formats
from labelwright.core.errors import LabelwrightError
from labelwright.formats.builtin.kitti.sensors import read_oxts
from labelwright.methods.lidar import poses
from labelwright.methods.lidar.geometry import solids
from tests.lidar import drives
from tests.lidar.drives import car, detection_lines, label_lines, true_boxes, write

DONT_CARE = "2 -1 DontCare -1 -1 -10 5 5 50 50 -1000 -1000 -1000 -10 -1 -1 -1"
DETECTION = "0,2,10,20,30,40,7.5,1.5,1.6,4,1,1.7,20,0.5,0"


@pytest.fixture
def root(tmp_path):
    return drives.write_drive(tmp_path / "kitti")


def fields(file):
    return [line.split() for line in file.read_text().splitlines()]


def test_labels_keep_tracks_regions_and_frames_through_a_round_trip(tmp_path):
    frames, boxes = true_boxes(np.zeros(2))
    write(tmp_path / "in/label_02/0007.txt", [*label_lines(3 * frames, boxes), DONT_CARE])
    (tmp_path / "in/image_02/0007").mkdir(parents=True)
    Image.new("RGB", drives.SIZE).save(tmp_path / "in/image_02/0007/000003.png")
    first = formats.read(tmp_path / "in/label_02").dataset
    assert first.images["frame"].to_list() == [0, 1, 2, 3]
    assert first.images["path"].is_not_null().to_list() == [False, False, False, True]
    assert first.boxes.filter("ignore")["image", "class", "box3d"].rows() == [(2, None, None)]
    formats.write(first, tmp_path / "out", "kitti-tracking")
    again = formats.read(tmp_path / "out").dataset
    assert again.images["name"].equals(first.images["name"])
    assert solids(again.boxes) == pytest.approx(solids(first.boxes), nan_ok=True, abs=1e-5)
    columns = ("image", "class", "track", "ignore", "score")
    assert again.boxes[columns].equals(first.boxes[columns])


def test_a_frame_that_is_left_out_does_not_read_as_empty(root, tmp_path):
    dataset = formats.read(root / "label_02").dataset
    formats.write(dataset.take([0, 1, 3]), tmp_path / "out", "kitti-tracking")
    lines = fields(tmp_path / "out/label_02/0001.txt")
    assert [line[2] for line in lines if line[0] == "2"] == ["DontCare"]


def test_a_class_is_unknown_on_a_drive_that_its_folder_lacks(tmp_path):
    for name in ("Car/0001", "Car/0002", "Car/0003"):
        write(tmp_path / f"{name}.txt", [DETECTION])
    write(tmp_path / "Cyclist/0001.txt", [DETECTION.replace("0,2", "0,3", 1)])
    write(tmp_path / "Cyclist/0002.txt", [])
    images = formats.read(tmp_path).dataset.images
    assert images["sequence", "unknown"].rows() == [
        ("0001", []),
        ("0002", []),
        ("0003", ["Cyclist"]),
    ]


@pytest.mark.parametrize(
    "text",
    [
        DETECTION,
        "\ufeff" + DETECTION.replace(",", ";").replace(".", ",") + "\r\n;;;\r\n",
        "Drive 1\nframe,type,x1\n" + DETECTION.replace(",", ", "),
        DETECTION.replace(",", "\t"),
        "0 -1 Car -1 -1 0 10 20 30 40 1.5 1.6 4 1 1.7 20 0.5 7.5",
    ],
)
def test_detections_as_people_save_them(tmp_path, text):
    boxes = formats.read(write(tmp_path / "0001.txt", [text])).dataset.boxes
    assert boxes["class", "x1", "y2", "score", "track"].rows() == [("Car", 10, 40, 7.5, None)]
    assert boxes["box3d"][0].to_list() == pytest.approx([1.5, 1.6, 4, 1, 1.7, 20, 0.5])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (DETECTION[:20], "expected 15 values, found 7"),
        (DETECTION.replace("7.5", "nan"), "expected a number for score, found 'nan'"),
        (DETECTION.replace("0,2", "0,9", 1), r"the type 9 is not one of 1 \(Pedestrian\)"),
        (DETECTION.replace("30", "3"), "the box has a negative width"),
    ],
)
def test_a_bad_line_is_named_and_leaves_its_frame_partial(tmp_path, line, message):
    file = write(tmp_path / "0001.txt", [DETECTION, line])
    with pytest.raises(LabelwrightError, match=f"0001.txt, line 2: {message}"):
        formats.read(file)
    assert formats.read(file, skip_bad=True).dataset.images["partial"].to_list() == [["Car"]]


def test_from_detections_to_scores_and_both_exports(project, root, tmp_path):
    assert project.add(root / "det/Car", as_="machine").format == "kitti-tracking"
    project.label()
    scored = project.eval(gold=root / "label_02")
    assert (scored.matching, scored.overlap, scored.objects) == ("iou3d", 0.7, 90)
    assert scored.f1.estimate == 1
    assert project.eval(gold=root / "label_02", overlap=0.99).f1.estimate < 0.5

    project.export(tmp_path / "tracks", format="kitti-tracking")
    lines = fields(tmp_path / "tracks/label_02/0001.txt")
    assert (len(lines), len({line[1] for line in lines})) == (90, 3)
    assert (tmp_path / "tracks/calib/0001.txt").is_file()
    project.export(tmp_path / "frames", format="kitti")
    (labels,) = (tmp_path / "frames").glob("*/label_2/0001_000004.txt")
    assert [float(line[10]) for line in fields(labels)] == pytest.approx([4.2] * 3, abs=0.2)
    assert (labels.parent.parent / "calib" / labels.name).is_file()


def test_a_true_van_excuses_a_car_unless_they_are_one_class(project, root):
    write(root / "label_02/0001.txt", label_lines(*true_boxes(), ("Car", "Car", "Van")))
    project.add(root / "det/Car", as_="machine")
    project.label()
    project.add(root / "label_02", as_="gold")
    scored, merged = project.eval(), project.eval(mapping={"Van": "Car"})
    assert (scored.objects, scored.precision.estimate, list(scored.by_class)) == (60, 1, ["Car"])
    assert (merged.objects, merged.f1.estimate) == (90, 1)


def test_unobserved_boxes_stay_in_tracks_and_are_unknown_to_a_detector(project, root, tmp_path):
    frames = np.repeat([0, 1, 2, 3, 5, 6, 7], 2)
    boxes = np.tile([car(3, 20), car(0, -15)], (7, 1))
    write(root / "det/Car/0001.txt", detection_lines(frames, boxes, np.ones(14)))
    project.add(root / "det/Car", as_="machine")
    project.label()
    project.export(tmp_path / "tracks", format="kitti-tracking")
    lines = fields(tmp_path / "tracks/label_02/0001.txt")
    assert [line[4] for line in lines if float(line[15]) > 0] == list("00003000")
    assert [line[3:5] for line in lines if float(line[15]) < 0] == [["2", "3"]] * 8
    project.export(tmp_path / "frames", format="kitti")
    (labels,) = (tmp_path / "frames").glob("*/label_2/0001_000004.txt")
    assert {line[0] for line in fields(labels)} == {"DontCare"}


def test_a_missing_calibration_file_is_named_and_can_be_given(project, root, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    shutil.move(root / "calib/0001.txt", tmp_path / "elsewhere")
    assert "calib/0001.txt" in " ".join(project.add(root / "det/Car", as_="machine").notes)
    with pytest.raises(LabelwrightError, match=r"calib/0001\.txt is missing.*--calib"):
        project.label()
    project.label(calib=tmp_path / "elsewhere")
    assert project.eval(gold=root / "label_02").f1.estimate == 1


def test_poses_and_sweeps_beside_the_detections_are_used(project, root):
    east = np.degrees(0.3 * np.arange(drives.FRAMES) / 6_378_137)
    oxts = write(root / "oxts/0001.txt", [f"0 {longitude} 0 0 0 0 0 0" for longitude in east])
    x, y, z = drives.near_faces(car(7, 26)).T
    sweep = write(root / "velodyne/0001/000000.bin", [])
    np.column_stack([z, -x, -y, 0 * x]).astype("<f4").tofile(sweep)
    project.add(root / "det/Car", as_="machine")
    assert "ego poses and lidar sweeps" in " ".join(project.label().notes)
    assert project.eval(gold=root / "label_02").f1.estimate == 1
    assert (~project.labels().filter("keep")["observed"]).sum() == 2

    sweep.write_bytes(b"cut")
    with pytest.raises(LabelwrightError, match=r"000000\.bin: 3 bytes"):
        project.label()
    write(oxts, ["0 0 0 0 0 0"])
    with pytest.raises(LabelwrightError, match=r"0001\.txt has 1 poses"):
        project.label()


@pytest.mark.parametrize(("further", "written"), [(24, 30), (2, 6)])
def test_an_export_has_the_vehicles_motion_and_not_its_place(
    project, root, tmp_path, further, written
):
    steps = np.arange(drives.FRAMES)[:, None]
    route = [49.01, 8.43, 112.8, 0.02, -0.01, 3.1] + steps * [2e-6, -3e-6, 0.01, 1e-3, 1e-3, 0.01]
    (root / "oxts").mkdir()
    np.savetxt(root / "oxts/0001.txt", np.hstack([route, np.full((len(route), further), 4.0)]))
    project.add(root / "det/Car", as_="machine")
    project.label()
    project.export(tmp_path / "out", format="kitti-tracking")
    values = np.loadtxt(tmp_path / "out/oxts/0001.txt")
    assert values.shape[1] == written and (values[:, 8:] == 4).all()
    assert not values[0, [0, 1, 2, 5]].any() and abs(values[:, :2]).max() < 1e-3
    before, after = (
        poses.from_oxts(read_oxts(folder / "oxts/0001.txt"), np.eye(4))
        for folder in (root, tmp_path / "out")
    )
    np.testing.assert_allclose(after, before, atol=1e-6)

    write(root / "oxts/0001.txt", ["49.01 8.43 and no more"])
    notes = project.export(tmp_path / "again", format="kitti-tracking").notes
    assert "no ego poses of 0001" in " ".join(notes) and not (tmp_path / "again/oxts").exists()
