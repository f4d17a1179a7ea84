"""Masks: their F1 beside the boxes', IoU and speed beside the plain SAM call, and clicks.

python benchmarks/masks.py DATA WORK [--parts names boxes reviewed clicks student] [--images N]

WORK is as for label_quality.py, whose projects it shares. Run it on one core (`taskset -c 0`): it
reports CPU seconds. The defaults were chosen on 68 images of `everyday`, which no part scores.
"""

import argparse
import contextlib
import io
import json
import random
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
import numpy as np
from coco_scoring import read_export, score
from label_quality import TASKS, Bench
from measuring import print_table
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from scipy import ndimage

from labelwright import Project
from labelwright.detection.steps.presets import SEGMENTER
from labelwright.sources.checkpoint import locate

CLICKS = 5


def load(path: Path) -> COCO:
    with contextlib.redirect_stdout(io.StringIO()):
        return COCO(path)


def objects(coco: COCO, file: str) -> list[dict]:
    (number,) = (n for n, image in coco.imgs.items() if Path(image["file_name"]).name == file)
    return [one for one in coco.imgToAnns[number] if not one.get("iscrowd")]


def sample(bench: Bench, count: int | None) -> list[str]:
    """Images with objects, other than the 28 and the 40 that the defaults were chosen on."""
    truth = load(bench.source / "annotations.json")
    used = [file for file in bench.files[1::2] if objects(truth, file)][:28]
    files = [file for file in bench.files if file not in used and objects(truth, file)]
    return sorted(random.Random(0).sample(files, len(files))[40:][:count])


def iou(first: np.ndarray, second: np.ndarray) -> float:
    return (first & second).sum() / max((first | second).sum(), 1)


def fresh_project(bench: Bench, name: str, files: list[str], *, masks: bool = False) -> Project:
    """A project of these images' human boxes, with nothing cached."""
    shutil.rmtree(folder := bench.work / name, ignore_errors=True)
    (images := folder / "images").mkdir(parents=True)
    for file in files:
        shutil.copy2(bench.source / "images" / file, images)
    coco = json.loads(bench.labels(files).read_text())
    for one in coco["annotations"] if not masks else ():
        del one["segmentation"]
    (folder / "boxes.json").write_text(json.dumps(coco))
    project = Project(folder / "project")
    project.add(folder / "boxes.json", images=images)
    return project


def f1_of_export(bench: Bench, project: Project, left_out: list[str]) -> list[object]:
    """Box and mask F1 of a `coco-seg` export by pycocotools, and mask F1 by `eval`."""
    others = sorted(set(bench.files) - set(left_out))
    truth = bench.labels(others)
    own = project.eval(gold=truth, images=bench.source / "images", match="mask").f1.estimate
    for name, learned in project.segment().masks.learned.items():
        print(name, learned)
    shutil.rmtree(out := bench.work / "export", ignore_errors=True)
    project.export(out, format="coco-seg", pictures=False, unresolved="best-guess")
    written = load(out / "annotations.json")
    loaded = sum(written.annToMask(one).any() for one in written.anns.values())
    found = [box for box in read_export(out) if box["file"] in others]
    box, mask = (score(found, truth, bench.classes, {}, kind).f1 for kind in ("bbox", "segm"))
    return [len(others), box, mask, mask / box, own, f"{loaded} of {len(written.anns)}"]


HEADS = ["images", "box F1", "mask F1", "ratio", "mask F1 by eval", "masks that load"]


def copy_of(bench: Bench, name: str, reviewed: list[str], excluded: Sequence[str] = ()) -> Project:
    """A copy of one of label_quality.py's projects, without the `excluded` images."""
    boxed, project = bench.project(name, reviewed), Project(bench.work / "masked")
    if not any(boxed.folder.glob(".labelwright/runs/*")):
        boxed.label()
    shutil.rmtree(project.folder, ignore_errors=True)
    shutil.copytree(boxed.folder, project.folder, symlinks=True)
    if excluded:
        where = f"name in ({', '.join(map(json.dumps, excluded))})"
        project.find(where=where, exclude=True, yes=True, limit=len(excluded))
    return project


def from_names(data: Path, work: Path, count: int | None) -> None:
    bench = Bench(data, work, TASKS["everyday"])
    others = sorted(set(bench.files) - set(sample(bench, count)))
    row = f1_of_export(bench, copy_of(bench, "everyday-0-0", [], others), others)
    print_table(["everyday, from names", *HEADS], [["", *row]])


def after_review(data: Path, work: Path, _: int | None) -> None:
    bench = Bench(data, work, TASKS["nanoparticles"])
    reviewed = random.Random(0).sample(bench.files, len(bench.files))[:10]
    row = f1_of_export(bench, copy_of(bench, "nanoparticles-10-0", reviewed), reviewed)
    print_table(["nanoparticles, ten reviewed", *HEADS], [["", *row]])


class PlainSam:
    """The call in the model's card: its processor, the model at 1024 px, and post-processing."""

    def __init__(self) -> None:
        from transformers import Sam2Model, Sam2Processor

        folder = locate(SEGMENTER).folder
        self.model, self.processor = (k.from_pretrained(folder) for k in (Sam2Model, Sam2Processor))
        self.seconds = 0.0

    def __call__(self, path: Path, boxes: list[list[float]]) -> np.ndarray:
        import torch

        started = time.process_time()
        corners = [[x, y, x + width, y + height] for x, y, width, height in boxes]
        given = self.processor(
            Image.open(path).convert("RGB"), input_boxes=[corners], return_tensors="pt"
        )
        with torch.inference_mode():
            logits = self.model(**given, multimask_output=False).pred_masks
        (masks,) = self.processor.post_process_masks(logits, given["original_sizes"])
        self.seconds += time.process_time() - started
        return masks[:, 0].numpy()


def from_boxes(data: Path, work: Path, count: int | None) -> None:
    """The product is timed as a whole command, between the two halves of the plain calls."""
    bench, plain = Bench(data, work, TASKS["everyday"]), PlainSam()
    files, truth = sample(bench, count), load(bench.source / "annotations.json")
    fresh_project(bench, "warm-up", files[:1]).segment()  # It converts the model, once a user.
    project, theirs, ours = fresh_project(bench, "from-boxes", files), [], []
    for number, file in enumerate(files):
        if number == len(files) // 2:
            started = time.process_time()
            project.segment()
            seconds = time.process_time() - started
        own = objects(truth, file)
        masks = plain(bench.source / "images" / file, [one["bbox"] for one in own])
        theirs += [
            iou(mask, truth.annToMask(one) > 0) for mask, one in zip(masks, own, strict=True)
        ]
    project.export(
        out := project.folder / "out", format="coco-seg", pictures=False, unresolved="best-guess"
    )
    written = load(out / "annotations.json")
    for file in files:
        made = objects(written, file)
        for one in objects(truth, file):
            twin = min(made, key=lambda box: np.abs(np.subtract(box["bbox"], one["bbox"])).sum())
            ours.append(iou(written.annToMask(twin) > 0, truth.annToMask(one) > 0))
    rows = [("plain call", theirs, plain.seconds), ("segment", ours, seconds)]
    print_table(
        [f"{len(files)} images, {len(ours)} boxes", "mean IoU", "CPU s an image", "speed"],
        ((name, np.mean(ious), s / len(files), plain.seconds / s) for name, ious, s in rows),
    )


def next_click(found: np.ndarray, true: np.ndarray) -> dict | None:
    """The point deepest inside the largest error."""
    if (found == true).all():
        return None
    (near,) = ndimage.find_objects((found != true).astype(np.int8))
    errors = (np.pad(error[near], 1) for error in (true & ~found, found & ~true))
    depth = np.maximum(*map(ndimage.distance_transform_edt, errors))[1:-1, 1:-1]
    y, x = np.add(np.unravel_index(depth.argmax(), depth.shape), [near[0].start, near[1].start])
    return {"point": [x + 0.5, y + 0.5], "positive": bool(true[y, x])}


def clicks(data: Path, work: Path, count: int | None) -> None:
    """Through the server, on up to six objects an image. A click's time includes the client's."""
    bench = Bench(data, work, TASKS["everyday"])
    files, truth = sample(bench, count), load(bench.source / "annotations.json")
    project = fresh_project(bench, "clicks", files)
    server = project.review(port=0, learn=False)
    address, ious, times = urlsplit(server.url), [], []
    token = {"X-Token": parse_qs(address.query)["token"][0]}
    with httpx.Client(
        base_url=f"http://{address.netloc}/api", headers=token, trust_env=False, timeout=300
    ) as http:
        for file in files:
            path = project.folder.parent / "images" / file
            view = {"item": project.explain(path).item, "window": [0, 0, *Image.open(path).size]}
            http.post("/masks/prepare", json=view).raise_for_status()
            for one in objects(truth, file)[:6]:
                true, prompt = truth.annToMask(one) > 0, {**view, "clicks": []}
                found = np.zeros_like(true)
                for _ in range(CLICKS):
                    if click := next_click(found, true):
                        prompt["clicks"].append(click)
                        started = np.array([time.process_time(), time.perf_counter()])
                        reply = http.post("/masks", json=prompt).raise_for_status().json()
                        times.append([time.process_time(), time.perf_counter()] - started)
                        for guess in reply["guesses"][:1]:
                            prompt["mask"] = guess["mask"]
                            found = coco_mask.decode(json.loads(guess["mask"])) > 0
                    ious.append(iou(found, true))
    server.stop()
    after = np.reshape(ious, (-1, CLICKS))
    print_table(
        ["objects", "IoU after 1 click", "3", "5", "p95 CPU ms", "p95 ms on the clock"],
        [
            [
                len(after),
                *after.mean(axis=0)[::2],
                *np.rint(1000 * np.percentile(times, 95, 0)).astype(int),
            ]
        ],
    )


def student(data: Path, work: Path, _: int | None) -> None:
    """A student of ten images' human masks, with no SAM, scored by `eval` on the other images."""
    bench = Bench(data, work, TASKS["nanoparticles"])
    files = random.Random(0).sample(bench.files, len(bench.files))
    project = fresh_project(bench, "student", files[:10], masks=True)
    project.segment(refiner="none")
    name = project.train().labeller
    project.label(bench.source / "images", detector=name, preset="fast", learn=False)
    gold = {"gold": bench.labels(files[10:]), "images": bench.source / "images"}
    scores = [project.eval(**gold, match=how) for how in ("iou", "mask", "obb")]
    print_table(
        ["nanoparticles, a student", "F1", "AP50", "AP50:95"],
        ([one.matching, one.f1.estimate, one.ap50, one.ap50_95] for one in scores),
    )


PARTS = {
    "names": from_names,
    "boxes": from_boxes,
    "reviewed": after_review,
    "clicks": clicks,
    "student": student,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=PARTS)
    parser.add_argument("--images", type=int, help="for the parts on `everyday`; default: all")
    options = parser.parse_args()
    for part in options.parts:
        PARTS[part](options.data, options.work.resolve(), options.images)


if __name__ == "__main__":
    main()
