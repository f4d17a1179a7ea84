"""Check that `predict` gives Ultralytics' own boxes from its ONNX files. See compatibility.py.

The weights are random, so nothing is downloaded. They are scaled so that a few dozen objects pass
the threshold, with overlaps for suppression to decide.
"""

import contextlib
import io
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment
from skimage import data

from labelwright import Project
from labelwright.core import keypoints, masks, oriented
from labelwright.core.boxes import corners

SIDE = 320
CASES = {
    "detect": ("yolo11n", {}),
    "segment": ("yolo11n-seg", {}),
    "obb": ("yolo11n-obb", {}),
    "pose": ("yolo11n-pose", {}),
    "detect, nms": ("yolo11n", {"nms": True}),
    "segment, nms": ("yolo11n-seg", {"nms": True}),
    "obb, nms": ("yolo11n-obb", {"nms": True}),
    "detect, end-to-end": ("yolo26n", {"nms": False}),
    "segment, end-to-end": ("yolo26n-seg", {"nms": False}),
    "obb, end-to-end": ("yolo26n-obb", {"nms": False}),
    "detect, dynamic": ("yolov8n", {"dynamic": True}),
    "segment, dynamic": ("yolov8n-seg", {"dynamic": True}),
    "obb, dynamic, nms": ("yolov8n-obb", {"dynamic": True, "nms": True}),
    "detect, 224x320, batch of 2": ("yolov8n", {"imgsz": [224, 320], "batch": 2}),
    "detect, half": ("yolov8n", {"quantize": 16}),
    "RT-DETR": ("rtdetr-l", {}),
}


def write_photos(folder: Path) -> list[Path]:
    """One that is shrunk, one that is upright, and one that is enlarged."""
    folder.mkdir(exist_ok=True)
    photos = [
        Image.fromarray(data.coffee()).resize((1003, 611)),
        Image.fromarray(data.astronaut()).crop((80, 0, 411, 512)),
        Image.fromarray(data.chelsea()).resize((250, 141)),
    ]
    for number, photo in enumerate(photos):
        photo.save(folder / f"{number}.png")
    return sorted(folder.glob("*.png"))


def export(name: str, options: dict, photos: list[Path], file: Path) -> None:
    import torch
    from ultralytics import RTDETR, YOLO

    torch.manual_seed(0)
    model = (RTDETR if "rtdetr" in name else YOLO)(f"{name}.yaml")
    squares = [np.asarray(Image.open(photo).resize((SIDE, SIDE))) for photo in photos]
    batch = torch.from_numpy(np.stack(squares)).permute(0, 3, 1, 2) / 255

    def calibrate(layer, _, output):
        spread = output.std()
        shift = output.flatten()[::7].quantile(1 - 0.01 / output.shape[axis(layer)]) / spread + 1.1
        layer.weight /= spread
        layer.bias.copy_(layer.bias / spread - shift)

    def axis(layer):
        return 1 if isinstance(layer, torch.nn.Conv2d) else -1

    network = model.model.eval()
    network.names = {number: f"kind {number}" for number in range(len(network.names))}
    hooks = []
    for place, layer in network.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
        elif getattr(layer, "bias", None) is not None and (
            "dec_score_head" in place or ("cv3." in place and place.endswith(".2"))
        ):
            layer.bias.data.zero_()
            hooks.append(layer.register_forward_hook(calibrate))
    with torch.no_grad():
        network(batch)
    for hook in hooks:
        hook.remove()
    with contextlib.chdir(file.parent):
        settings = {"format": "onnx", "imgsz": SIDE, "simplify": False, "device": "cpu"}
        Path(model.export(**settings | options)).rename(file)


def compare(file: Path, photos: list[Path]) -> tuple[int, int, float, float | None]:
    """Their boxes, ours, the largest gap in pixels, and the share of masks' pixels in common."""
    from ultralytics import RTDETR, YOLO

    # Left to itself, Ultralytics runs a file of dynamic size at 640 and not as it was exported.
    run = partial(
        (RTDETR if "rtdetr" in file.name else YOLO)(str(file)).predict, device="cpu", imgsz=SIDE
    )
    ours = Project(file.parent).predict(file, photos[0].parent).dataset
    count, gap, shared, either = 0, 0.0, 0, 0
    for row, photo in enumerate(photos):
        batch = [str(photo)] * (2 if "batch" in file.name else 1)
        result, own = run(batch)[0], ours.boxes.filter(image=row)
        if result.obb is not None:
            found, points = result.obb, result.obb.xyxyxyxy.numpy().reshape(-1, 4, 2)
            upright = oriented.enclosing(points)
            # The same corners, whichever comes first.
            gaps = np.abs(points[:, None, :, None] - oriented.corners(own)[:, None])
            gaps = gaps.max(axis=4).min(axis=3).max(axis=2, initial=0)
        else:
            found, upright = result.boxes, result.boxes.xyxy.numpy()
        # They keep a box that lies wholly outside the image, in the padding.
        upright = upright.clip(0, result.orig_shape[::-1] * 2)
        inside = np.flatnonzero((upright[:, 2:] > upright[:, :2]).all(axis=1))
        if result.obb is None:
            gaps = np.abs(upright[:, None] - corners(own)).max(axis=2)
        names = np.array([result.names[int(number)] for number in found.cls], object)
        gaps += 1000 * (names[:, None] != own["class"].to_numpy())
        gaps += 1000 * (np.abs(found.conf.numpy()[:, None] - own["score"].to_numpy()) > 0.005)
        count += len(inside)
        first, second = linear_sum_assignment(gaps[inside])
        pairs = list(zip(inside[first].tolist(), second.tolist(), strict=True))
        gap = max([gap, *(gaps[pair] for pair in pairs)])
        if result.keypoints is not None:
            for at, row in pairs:
                for name, (x, y, _) in keypoints.decode(own["keypoints"][row]).items():
                    place = np.clip((x, y), 0, result.orig_shape[::-1])
                    gap = max(
                        gap, np.abs(result.keypoints.xy[at, int(name) - 1].numpy() - place).max()
                    )
        if result.masks is not None:
            full = run(batch, retina_masks=True)[0]
            for at, row in pairs:
                place = (full.boxes.data - found.data[at]).abs().sum(1).argmin()
                pixels, text = full.masks.data[place].numpy() > 0, own["mask"][row]
                mask = masks.decode(text, *pixels.shape[::-1]) if text else np.zeros_like(pixels)
                shared, either = shared + (mask & pixels).sum(), either + (mask | pixels).sum()
    return count, ours.boxes.height, float(gap), shared / either if either else None


def check(folder: Path, cases: list[str]) -> bool:
    """Exports that are already in `folder` are used again."""
    from ultralytics import settings

    settings.update(sync=False)
    photos, agreed = write_photos(folder / "photos"), True
    for case in cases:
        name, options = CASES[case]
        file = folder / f"{name}-{case.replace(', ', '-').replace(' ', '-')}.onnx"
        with contextlib.redirect_stdout(io.StringIO()):
            if not file.exists():
                export(name, options, photos, file)
            theirs, ours, gap, overlap = compare(file, photos)
        same = theirs == ours > 0 and gap <= 1 and (overlap is None or overlap > 0.95)
        agreed &= same
        about = "" if overlap is None else f", mask IoU {overlap:.3f}"
        print(
            f"{case}: {theirs} boxes in Ultralytics and {ours} in `predict`, at most {gap:.3f} px "
            f"apart{about}, {'as' if same else 'NOT AS'} expected"
        )
    return agreed
