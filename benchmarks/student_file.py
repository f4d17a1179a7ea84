"""A student's ONNX file on bccd: its size, AP50, speed, and agreement with the student itself.

    python benchmarks/student_file.py DATA WORK [--earlier FILE.onnx]

It trains once, unless the project in WORK has a student. `--earlier` is a file that 0.1.0's
`train --onnx` wrote, which is timed in turn with it.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from measuring import print_table
from PIL import Image

from labelwright import Project, training
from labelwright.core import pictures
from labelwright.core.boxes import corners
from labelwright.sources.conversion import open_session
from labelwright.sources.protocol import Runtime


def student_of(project: Project, labels: Path) -> Path:
    if not project.folder.exists():
        project.add(labels, name="whole", splits="train")
        project.add(labels, name="rest", splits="val,test", as_="gold")
        project.train(datasets="whole")
    return project.folder / next(iter(project.labellers().tasks.values()))[0].model


def runner(file: Path):
    """From a decoded image to the file's outputs, on one thread."""
    session = open_session(file, Runtime())
    if session.get_inputs()[0].name == "image":
        return lambda image: session.run(None, {"image": np.asarray(image)})
    side = int(session.get_modelmeta().custom_metadata_map["picture_size"])

    def run(image):
        scale = side / (image.width * image.height) ** 0.5
        size = [16 * round(length * scale / 16) for length in image.size]
        pixels = np.asarray(image.resize(size, Image.Resampling.BICUBIC), np.float32) / 255
        return session.run(None, {"pixels": pixels.transpose(2, 0, 1)[None]})

    return run


def milliseconds(files: list[Path], images: list[Image.Image]) -> np.ndarray:
    runners, seconds = list(map(runner, files)), np.zeros((len(images), len(files)))
    for row, image in enumerate(images):
        for column, run in enumerate(runners):
            started = time.process_time()
            run(image)
            seconds[row, column] = time.process_time() - started
    return 1000 * np.median(seconds, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--earlier", type=Path)
    options = parser.parse_args()
    labels, file = options.data / "bccd" / "annotations.json", options.work / "student.onnx"
    project = Project(options.work / "bccd")
    folder = student_of(project, labels)
    training.load_student(folder).export_onnx(file)

    scored = Project(options.work / "scored")
    scored.add(labels, name="rest", splits="val,test", as_="gold")
    scored.label(detector=file)
    ap50 = scored.eval().ap50

    entries = json.loads(labels.read_text())["images"]
    paths = [
        labels.parent / "images" / one["file_name"] for one in entries if one["split"] == "test"
    ]
    gaps, counts = [], np.zeros(2, int)
    for path in paths[:20]:
        ours, own = (corners(project.predict(m, path).dataset.boxes) for m in (file, folder))
        counts += len(ours), len(own)
        gaps += np.abs(ours[:, None] - own).max(axis=2).min(axis=0).tolist()
    print(f"AP50 through `label --detector`: {ap50:.3f}")
    print(f"{counts[0]} boxes against the student's {counts[1]}, at most {max(gaps):.2f} px apart")

    files = [file, *filter(None, [options.earlier])]
    times = milliseconds(files, list(map(pictures.load, paths[:15])))
    rows = zip(files, times, strict=True)
    print_table(
        ["File", "MB", "CPU ms an image"],
        ([one.name, f"{one.stat().st_size / 1e6:.1f}", f"{ms:.0f}"] for one, ms in rows),
    )


if __name__ == "__main__":
    main()
