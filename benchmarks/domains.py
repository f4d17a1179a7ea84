"""Labelled images for fitting defaults, made from sets that no benchmark scores.

The photos are also shrunk into mosaics, enlarged, and degraded, so that a fitted default meets
tiny objects, tiled close-ups and shifted score scales.
"""

import json
import random
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

FITTING_SETS = ("everyday_extra", "street_coco")


@dataclass
class Scene:
    domain: str
    path: Path
    boxes: np.ndarray
    names: np.ndarray
    crowd: np.ndarray


def read_scenes(folder: Path) -> list[Scene]:
    coco = json.loads((folder / "annotations.json").read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    by_image = defaultdict(list)
    for annotation in coco["annotations"]:
        by_image[annotation["image_id"]].append(annotation)
    scenes = []
    for image in coco["images"]:
        found = by_image[image["id"]]
        boxes = np.array([a["bbox"] for a in found], np.float32).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        scenes.append(
            Scene(
                folder.name,
                folder / "images" / image["file_name"],
                boxes,
                np.array([names[a["category_id"]] for a in found], str),
                np.array([a["iscrowd"] for a in found], bool),
            )
        )
    return scenes


def fitting_scenes(data: Path, work: Path) -> list[Scene]:
    draw = random.Random(0)
    everyday, street = (read_scenes(data / name) for name in FITTING_SETS)
    photos = everyday + street
    work.mkdir(parents=True, exist_ok=True)
    made = []
    for index in range(18):
        across = (3, 4, 6)[index % 3]
        parts = draw.sample(street if index % 2 else photos, across**2)
        made.append(_mosaic(parts, across, work / f"mosaic-{index}.jpg"))
    for index, scene in enumerate(draw.sample(photos, 28)):
        made.append(_enlarged(scene, (2, 3, 3, 5)[index % 4], work / f"enlarged-{index}.jpg"))
    for index, scene in enumerate(draw.sample(photos, 160)):
        kind = ("blurred", "dim", "turned", "turned")[index % 4]
        made.append(_degraded(scene, kind, work / f"{kind}-{index}.jpg"))
    for index, scene in enumerate(draw.sample(photos, 160)):
        kind = ("hazy", "noisy", "inverted", "coarse")[index % 4]
        made.append(_degraded(scene, kind, work / f"{kind}-{index}.jpg"))
    return photos + made


def _open(scene: Scene) -> Image.Image:
    return Image.open(scene.path).convert("RGB")


def _mosaic(parts: list[Scene], across: int, path: Path) -> Scene:
    canvas = Image.new("RGB", (1920, 1440), "grey")
    width, height = canvas.width // across, canvas.height // across
    boxes = []
    for index, part in enumerate(parts):
        picture = _open(part)
        scale = min(width / picture.width, height / picture.height)
        corner = (index % across * width, index // across * height)
        canvas.paste(picture.resize([round(n * scale) for n in picture.size]), corner)
        boxes.append(part.boxes * scale + np.tile(corner, 2))
    canvas.save(path, quality=92)
    names, crowd = (np.concatenate([getattr(p, f) for p in parts]) for f in ("names", "crowd"))
    return Scene("mosaic", path, np.vstack(boxes).astype(np.float32), names, crowd)


def _enlarged(scene: Scene, factor: int, path: Path) -> Scene:
    picture = _open(scene)
    picture.resize([n * factor for n in picture.size]).save(path, quality=92)
    return Scene("enlarged", path, scene.boxes * factor, scene.names, scene.crowd)


def _degraded(scene: Scene, kind: str, path: Path) -> Scene:
    picture, boxes = _open(scene), scene.boxes
    if kind == "blurred":
        picture = picture.filter(ImageFilter.GaussianBlur(2))
    elif kind == "dim":
        picture = ImageEnhance.Brightness(picture.convert("L")).enhance(0.2)
    elif kind == "hazy":
        picture = Image.blend(picture, Image.new("RGB", picture.size, (190, 190, 200)), 0.8)
    elif kind == "noisy":
        noise = np.random.default_rng(0).normal(0, 35, (picture.height, picture.width, 3))
        picture = Image.fromarray((np.asarray(picture) + noise).clip(0, 255).astype(np.uint8))
    elif kind == "inverted":
        picture = ImageOps.invert(picture.convert("L"))
    elif kind == "coarse":
        picture, boxes = picture.reduce(4), boxes / 4
    else:
        x1, y1, x2, y2 = boxes.T
        boxes = np.stack([y1, picture.width - x2, y2, picture.width - x1], axis=1)
        picture = picture.transpose(Image.Transpose.ROTATE_90)
    picture.save(path, quality=60)
    return Scene(kind, path, boxes, scene.names, scene.crowd)
