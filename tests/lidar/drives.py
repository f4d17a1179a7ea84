"""A made-up drive past parked cars, with its true boxes, noisy detections and KITTI's files."""

import numpy as np

from labelwright.methods.lidar import camera, geometry
from labelwright.methods.tracking.clips import Clip

PROJECTION = np.array([[700.0, 0, 600, 0], [0, 700, 180, 0], [0, 0, 1, 0]])
SIZE = (1200, 360)
FRAMES = 30
# The lidar and the IMU sit at the camera, with x ahead, y left and z up.
CALIBRATION = f"""P2: {" ".join(map(str, PROJECTION.ravel()))}
R_rect 1 0 0 0 1 0 0 0 1
Tr_velo_cam 0 -1 0 0 0 0 -1 0 1 0 0 0
Tr_imu_velo 1 0 0 0 0 1 0 0 0 0 1 0
"""


def car(x, z, heading=np.pi / 2):
    return np.array([1.5, 1.7, 4.2, x, 1.6, z, heading])


def true_boxes(travelled=None):
    """Frames and boxes, frame by frame, of three cars that never hide one another."""
    travelled = 0.3 * np.arange(FRAMES) if travelled is None else travelled
    boxes = [car(x, z - far) for far in travelled for x, z in ((-6, 22), (0, 34), (7, 26))]
    return np.repeat(np.arange(len(travelled)), 3), np.array(boxes)


def detected(frames, boxes, seed=0):
    """Noisy boxes with high scores, and one faint ghost on every frame."""
    random = np.random.default_rng(seed)
    noisy = boxes + random.normal(0, [0.05, 0.08, 0.25, 0.08, 0.03, 0.1, 0.03], boxes.shape)
    at = np.unique(frames)
    ghosts = [car(random.uniform(-25, 25), random.uniform(45, 90)) for _ in at]
    scores = np.append(random.uniform(6, 12, len(boxes)), random.uniform(-1, 2, len(at)))
    order = np.argsort(np.append(frames, at), kind="stable")
    return np.append(frames, at)[order], np.vstack([noisy, ghosts])[order], scores[order]


def outlines(boxes):
    return camera.in_image(camera.project(boxes, PROJECTION), *SIZE)[0]


def clip(frames, boxes, scores=None, classes=None):
    timeline = np.arange(frames.max() + 1)
    return Clip(
        frames=frames,
        boxes=outlines(boxes),
        scores=np.ones(len(frames)) if scores is None else scores,
        classes=np.zeros(len(frames), int) if classes is None else classes,
        timeline=timeline,
        examined=np.ones(len(timeline), bool),
        rate=10,
        size=SIZE,
        box3d=boxes,
    )


def near_faces(box):
    """Points on the end and the side of a car to the right of the sensor and ahead of it."""
    low, high = geometry.vertices(box[None])[0].min(axis=0), geometry.vertices(box[None])[0].max(0)
    points = np.random.default_rng(0).uniform(low, high, (600, 3))
    points[:300, 0], points[300:, 2] = low[0], low[2]
    return points


def detection_lines(frames, boxes, scores, code=2):
    rows = zip(frames, outlines(boxes), scores, boxes, strict=True)
    return [",".join(map(str, [f, code, *xyxy, s, *box, 0])) for f, xyxy, s, box in rows]


def label_lines(frames, boxes, kinds=("Car",) * 3):
    rows = enumerate(zip(frames, outlines(boxes), boxes, strict=True))
    return [
        " ".join(map(str, [f, at % len(kinds), kinds[at % len(kinds)], 0, 0, 0, *xyxy, *box]))
        for at, (f, xyxy, box) in rows
    ]


def write(file, lines):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{line}\n" for line in lines))
    return file


def write_drive(root, name="0001"):
    frames, boxes = true_boxes()
    write(root / "label_02" / f"{name}.txt", label_lines(frames, boxes))
    write(root / "det" / "Car" / f"{name}.txt", detection_lines(*detected(frames, boxes)))
    write(root / "calib" / f"{name}.txt", [CALIBRATION])
    return root
