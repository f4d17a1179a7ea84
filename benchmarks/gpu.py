"""Speed on a GPU beside plain transformers calls, and how far its outputs are from a CPU's.

    python benchmarks/gpu.py WORK_FOLDER [--random] [--images 256] [--only owlvit label-standard]

`--random` builds the models with random weights, for a machine that reaches no hub. Each part runs
in a process of its own. The images are made up, 640 x 480, and read from JPEG files.
To try it without a GPU, add `--random --small --device cpu --images 1`.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from measuring import print_table
from PIL import Image

DETECTORS = {
    "owlvit": "google/owlvit-base-patch32",
    "owlv2": "google/owlv2-base-patch16-ensemble",
    "detr": "facebook/detr-resnet-50",
    "d-fine": "ustc-community/dfine-xlarge-obj2coco",
    "grounding-dino": "IDEA-Research/grounding-dino-tiny",
}
EMBEDDERS = {
    "siglip-base": "google/siglip2-base-patch16-224",
    "siglip-so400m": "google/siglip2-so400m-patch16-256",
}
SEGMENTERS = {"sam-tiny": "facebook/sam2.1-hiera-tiny", "sam-large": "facebook/sam2.1-hiera-large"}
CLASSES = ["person", "car", "widget"]
BOXES = np.array([[40.0 + 70 * n, 30 + 40 * n, 130 + 70 * n, 160 + 40 * n] for n in range(8)])
PLAIN_IMAGES = 24
Figures = dict[str, Any]


class Bench:
    """The parts of the benchmark. Each gives one row of figures."""

    def __init__(self, work: Path, device: str, images: int) -> None:
        from labelwright.pipeline.devices import usable_cores
        from labelwright.pipeline.placement import Placement
        from labelwright.sources.protocol import Runtime

        self.work, self.device = work, device
        self.paths = sorted((work / "scenes" / "images").iterdir())[:images]
        self.on_gpu = Placement(device).runtime
        self.on_cpu = Runtime(int8=False, threads=usable_cores())

    def detector(self, name: str) -> Figures:
        import transformers as hf

        from labelwright.core.ontology import Ontology
        from labelwright.sources.checkpoint import locate
        from labelwright.sources.registry import open_detector

        checkpoint, classes = locate(name), Ontology.from_names(CLASSES).classes
        ours = open_detector(checkpoint, classes, self.on_gpu)
        figures = self._ours(lambda image: ours.read(ours.observe(image)))
        processor = hf.AutoProcessor.from_pretrained(checkpoint.folder)
        if ours.card.is_open:
            auto = hf.AutoModelForZeroShotObjectDetection
            finish = processor.post_process_grounded_object_detection
        else:
            auto, finish = hf.AutoModelForObjectDetection, processor.post_process_object_detection
        model = auto.from_pretrained(checkpoint.folder).to(self.device)

        def plain(images: list[Image.Image]) -> None:
            text = {"text": [CLASSES] * len(images)} if ours.card.is_open else {}
            inputs = processor(images=images, **text, return_tensors="pt").to(self.device)
            finish(model(**inputs), target_sizes=[image.size[::-1] for image in images])

        figures |= self._plain(plain)
        image, reference = _read(self.paths[0]), open_detector(checkpoint, classes, self.on_cpu)
        (boxes, scores), (wanted, their) = (d.read(d.observe(image)) for d in (ours, reference))
        best = np.argsort(-their.max(axis=1))[:20]
        apart = np.abs(wanted[best, None] - boxes).max(axis=2)
        moved, changed = apart.min(axis=1) * 640, np.abs(their[best] - scores[apart.argmin(axis=1)])
        return figures | {
            "CPU": f"{np.median(moved):.2f} px, score {np.median(changed.max(1)):.4f}"
        }

    def embedder(self, name: str) -> Figures:
        import transformers as hf

        from labelwright.sources.checkpoint import locate
        from labelwright.sources.siglip import Siglip

        def crops(image: Image.Image) -> list[Image.Image]:
            return [image.crop(tuple(box)) for box in BOXES]

        checkpoint = locate(name)
        ours = Siglip(checkpoint, self.on_gpu)
        figures = self._ours(lambda image: ours.embed_images(crops(image)))
        processor = hf.AutoImageProcessor.from_pretrained(checkpoint.folder)
        model = hf.AutoModel.from_pretrained(checkpoint.folder).vision_model.to(self.device)

        def plain(images: list[Image.Image]) -> None:
            inputs = processor([one for i in images for one in crops(i)], return_tensors="pt")
            model(**inputs.to(self.device)).pooler_output.cpu()

        figures |= self._plain(plain)
        some = crops(_read(self.paths[0]))[:2]
        cosines = ours.embed_images(some) * Siglip(checkpoint, self.on_cpu).embed_images(some)
        return figures | {"CPU": f"cosine {cosines.sum(axis=1).min():.5f}"}

    def segmenter(self, name: str) -> Figures:
        import transformers as hf

        from labelwright.sources.checkpoint import locate
        from labelwright.sources.sam2 import Sam2Refiner

        checkpoint = locate(name)
        ours = Sam2Refiner(checkpoint, 1024, self.on_gpu)
        figures = self._ours(lambda image: ours.segment(image, BOXES))
        processor = hf.Sam2Processor.from_pretrained(checkpoint.folder)
        model = hf.Sam2Model.from_pretrained(checkpoint.folder).to(self.device)

        def plain(images: list[Image.Image]) -> None:
            boxes = [BOXES.tolist()] * len(images)
            inputs = processor(images, input_boxes=boxes, return_tensors="pt").to(self.device)
            masks = model(**inputs, multimask_output=False).pred_masks.float().cpu()
            processor.post_process_masks(masks, inputs["original_sizes"])

        figures |= self._plain(plain)
        image, whole = _read(self.paths[0]), np.zeros((2, len(BOXES), 480, 640), bool)
        for side, refiner in enumerate((ours, Sam2Refiner(checkpoint, 1024, self.on_cpu))):
            for layer, mask in zip(whole[side], refiner.segment(image, BOXES), strict=True):
                layer[mask.top :, mask.left :][tuple(map(slice, mask.patch.shape))] = mask.patch
        return figures | {"CPU": f"IoU {whole.all(0).sum() / max(whole.any(0).sum(), 1):.3f}"}

    def masks(self) -> Figures:
        """The segmenter behind a project's masks, whose decoder stays on the CPU."""
        from labelwright.sources.checkpoint import locate
        from labelwright.sources.sam2.segmenter import Sam2Segmenter

        checkpoint, whole = locate(SEGMENTERS["sam-tiny"]), (0, 0, 640, 480)
        ours, reference = (Sam2Segmenter(checkpoint, 1024, r) for r in (self.on_gpu, self.on_cpu))
        figures = self._ours(lambda image: ours.read_boxes(image, whole, BOXES))
        one, other = (m.encode(_read(self.paths[0]), whole).coarse for m in (ours, reference))
        return figures | {"CPU": f"error {np.linalg.norm(one - other) / np.linalg.norm(other):.4f}"}

    def texts(self) -> Figures:
        import polars as pl
        import transformers as hf

        from labelwright.classification.features import SENTENCE_ENCODER
        from labelwright.core.progress import silent
        from labelwright.sources.checkpoint import locate
        from labelwright.sources.rows.embeddings import embed
        from labelwright.store.cache import ArrayCache

        checkpoint, texts = locate(SENTENCE_ENCODER), _texts(40 * len(self.paths))

        def ours(some: Sequence[str], runtime: Any) -> Any:
            cache = ArrayCache(self._empty("texts"))
            return embed(pl.DataFrame({"text": some}), checkpoint, False, cache, runtime, silent)

        on_gpu = replace(self.on_cpu, device=self.device)
        cosines = ours(texts[:16], on_gpu) * ours(texts[:16], self.on_cpu)
        figures = {"Labelwright": len(texts) / _seconds(lambda: ours(texts, on_gpu))}
        tokenizer = hf.AutoTokenizer.from_pretrained(checkpoint.folder)
        model = hf.AutoModel.from_pretrained(checkpoint.folder).to(self.device)

        def plain(some: list[str]) -> None:
            inputs = tokenizer(some, padding=True, return_tensors="pt").to(self.device)
            model(**inputs).last_hidden_state.mean(dim=1).cpu()

        figures |= self._plain(plain, texts[:640], read=str, batch=32)
        return figures | {"CPU": f"cosine {cosines.sum(axis=1).min():.5f}"}

    def label(self, preset: str | None, *, reviewed: bool = False) -> Figures:
        """A whole `label` in a new project. With no preset, the device chooses it."""
        project, steps = self._project(f"label-{preset}-{reviewed}")
        if reviewed:
            project.add(self.work / "reviewed" / "annotations.json", as_="human")
        photos = self._empty(f"photos-{preset}-{reviewed}")
        for path in self.paths[: 16 if reviewed else None]:
            shutil.copy(path, photos)
        result = project.label(photos, classes=CLASSES, preset=preset, device=self.device)
        assert not result.failed, result.failures
        about = {"preset": result.preset, "images": result.computed, "sources": list(result.models)}
        return {"Seconds": result.seconds, "Steps": _rounded(steps), "Result": about}

    def classify(self, of_images: bool) -> Figures:
        import polars as pl

        project, steps = self._project(f"classify-{of_images}")
        rows = pl.DataFrame({"text": _texts(4 * len(self.paths))})
        given = self.work / "scenes" / "images" if of_images else rows
        result = project.label(given, classes=CLASSES, classify=True, device=self.device)
        assert not result.failed, result.failures
        return {
            "Seconds": result.seconds,
            "Steps": _rounded(steps),
            "Result": {"rows": result.rows},
        }

    def train(self, device: str | None = None) -> Figures:
        project, steps = self._project(f"train-{device}")
        project.add(self.work / "reviewed" / "annotations.json", as_="human")
        project.add(self.work / "gold" / "annotations.json", as_="gold")
        with (project.folder / "labelwright.yaml").open("a") as settings:
            settings.write(f"\ndevice: {device or self.device}\n")
        result = project.train(onnx=project.folder / "student.onnx")
        gold, device = self.work / "gold" / "images", device or self.device
        boxes = [
            project.predict(m, gold, device=device).boxes for m in (result.folder, result.onnx)
        ]
        return {
            "Seconds": result.seconds,
            "Steps": _rounded(steps),
            "Result": {"AP50": result.ap50, "boxes by the student and by its ONNX file": boxes},
        }

    def _ours(self, work: Callable[[Image.Image], object]) -> Figures:
        """As `label` calls a model: from its threads. The first pass includes warming up."""
        import torch

        from labelwright.pipeline.executor import run_locally

        def every_image() -> None:
            list(run_locally(lambda path: work(_read(path)), self.paths, self.on_gpu.workers))

        work(_read(self.paths[0]))
        first, second = (len(self.paths) / _seconds(every_image) for _ in range(2))
        peak = torch.cuda.max_memory_allocated() / 1e9 if torch.cuda.is_available() else 0.0
        return {"First pass": first, "Labelwright": second, "Peak GB": peak}

    def _plain(
        self,
        call: Callable[[list[Any]], None],
        inputs: Sequence[Any] = (),
        read: Callable[[Any], Any] | None = None,
        batch: int = 8,
    ) -> Figures:
        """Warm calls in float32, one at a time as the documentation shows, and in batches."""
        import torch

        from labelwright.pipeline.devices import usable_cores

        torch.set_num_threads(usable_cores())
        inputs, read = inputs or self.paths[:PLAIN_IMAGES], read or _read

        def through(some: Sequence[Any], size: int) -> None:
            for start in range(0, len(some), size):
                call([read(one) for one in some[start : start + size]])

        figures = {}
        with torch.inference_mode():
            for title, size in (("Plain", 1), ("Plain, batched", batch)):
                through(inputs[:size], size)
                figures[title] = len(inputs) / _seconds(partial(through, inputs, size))
        return figures

    def _empty(self, name: str) -> Path:
        shutil.rmtree(folder := self.work / name, ignore_errors=True)
        folder.mkdir()
        return folder

    def _project(self, name: str) -> tuple[Any, dict[str, float]]:
        """A new project, and the seconds that it spends in each step that shows progress."""
        from labelwright import Project

        steps, last = dict[str, float](), time.perf_counter()

        def note(step: str, done: int, total: int) -> None:
            nonlocal last
            before, last = last, time.perf_counter()
            steps[step] = steps.get(step, 0) + last - before

        return Project(self._empty(name), progress=note), steps


PARTS: dict[str, Callable[[Bench], Figures]] = {
    **{part: partial(Bench.detector, name=name) for part, name in DETECTORS.items()},
    **{part: partial(Bench.embedder, name=name) for part, name in EMBEDDERS.items()},
    **{part: partial(Bench.segmenter, name=name) for part, name in SEGMENTERS.items()},
    "masks": Bench.masks,
    "minilm": Bench.texts,
    "label-standard": partial(Bench.label, preset="standard"),
    "label-default": partial(Bench.label, preset=None),
    "fine-tune-standard": partial(Bench.label, preset="standard", reviewed=True),
    "fine-tune-default": partial(Bench.label, preset=None, reviewed=True),
    "classify-images": partial(Bench.classify, of_images=True),
    "classify-texts": partial(Bench.classify, of_images=False),
    "train": Bench.train,
    "train-on-cpu": partial(Bench.train, device="cpu"),
}


def _read(path: Path) -> Image.Image:
    return Image.open(path).convert("RGB")


def _texts(count: int) -> list[str]:
    """Texts of 8 to 63 tokens."""
    random = np.random.default_rng(0)
    return [" ".join(random.choice(list("abcdefghij"), n)) for n in random.integers(8, 64, count)]


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _rounded(steps: dict[str, float]) -> dict[str, float]:
    return {step: round(seconds, 1) for step, seconds in steps.items() if seconds >= 0.5}


def prepare(work: Path, images: int, *, random: bool, small: bool = False) -> None:
    import random_models

    for seed, (name, count) in enumerate({"scenes": images, "reviewed": 10, "gold": 20}.items()):
        random_models.save_scenes(work / name, count, seed)
    for name in random_models.MODELS if random else ():
        random_models.save(name, work / "hub", small=small)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--random", action="store_true")
    parser.add_argument("--small", action="store_true", help="Tiny random models, to try it out")
    parser.add_argument("--images", type=int, default=256)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--at-once", type=int, default=1, help="Parts at once, to check them only")
    parser.add_argument("--part", choices=PARTS, help=argparse.SUPPRESS)
    given = parser.parse_args()
    work = given.work.resolve()
    if given.random:
        os.environ.update(HF_HUB_CACHE=str(work / "hub"), HF_HUB_OFFLINE="1")
        os.environ["XDG_CACHE_HOME"] = str(work / "converted")
    if given.part:
        print(json.dumps(PARTS[given.part](Bench(work, given.device, given.images))))
        return
    prepare(work, given.images, random=given.random, small=given.small)

    def run(part: str) -> Figures:
        done = subprocess.run([sys.executable, *sys.argv, "--part", part], stdout=subprocess.PIPE)
        return {"Result": "failed"} if done.returncode else json.loads(done.stdout.splitlines()[-1])

    with ThreadPoolExecutor(given.at_once) as pool:
        found = dict(zip(given.only, pool.map(run, given.only), strict=True))
    print("Random weights." if given.random else "Published weights.")
    speeds = ["First pass", "Labelwright", "Plain", "Plain, batched", "Peak GB", "CPU"]
    for title, heads in (("Inputs a second", speeds), ("Command", ["Seconds", "Steps", "Result"])):
        rows = ([part, *(row.get(head, "") for head in heads)] for part, row in found.items())
        print_table([title, *heads], (row for row in rows if row[-1]))


if __name__ == "__main__":
    main()
