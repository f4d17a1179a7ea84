"""Merge three COCO files and export YOLO labels, as whole commands, beside two peers.

    python -m venv peers && peers/bin/pip install --group merging-peers
    python benchmarks/merging.py peers/bin/python

The images don't exist, so no tool reads or copies one. At the pinned versions neither peer has
any telemetry. Labelwright also checks every box, stores a project and draws splits.
"""

import argparse
import json
import os
import resource
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from generated import BOXES_AN_IMAGE, CLASSES, write_coco
from measuring import Measured, labelwright, measure, print_table
from ruamel.yaml import YAML

PEERS = ("datumaro", "supervision")
# supervision prints five decimals.
_TOLERANCE = 2e-5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path, help="The interpreter that has the peers.")
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        # Every tool runs from compiled bytecode, as it does once installed and used.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
        routes: dict[str, Callable[[list[Path], Path], list[Measured]]] = {
            "Labelwright, an `add` a file": _ours,
            "Labelwright, one `add` of their folder": lambda files, out: _ours(
                [files[0].parent], out
            ),
            **{peer: partial(_theirs, options.python, peer) for peer in options.peers},
        }
        few, files = _three_files(folder / "few", 30), _three_files(folder / "all", options.images)
        results, expected = {}, None
        # No output is deleted until the end: ext4 is slow to make files among freshly freed ones.
        for number, (route, run) in enumerate(routes.items()):
            run(few, folder / f"warm-{number}")
            os.sync()
            out, before = folder / f"out-{number}", _processor_seconds()
            steps = run(files, out)
            results[route] = (
                sum(step.seconds for step in steps),
                _processor_seconds() - before,
                max(step.peak_gb for step in steps),
            )
            labels = _labels(out)
            expected = expected or labels
            _check(route, labels, expected, options.images)
    wall, processor, _ = next(iter(results.values()))
    print(f"{options.images:,} images, about {BOXES_AN_IMAGE} boxes each. All outputs agree.")
    print_table(
        ["Tool", "Seconds", "Times ours", "Processor seconds", "Times ours", "Peak GB"],
        ([route, s, s / wall, p, p / processor, gb] for route, (s, p, gb) in results.items()),
    )


def _three_files(folder: Path, images: int) -> list[Path]:
    (folder / "annotations").mkdir(parents=True)
    (folder / "images").mkdir()  # Datumaro needs it, though it is empty.
    cuts = [images * third // 3 for third in range(4)]
    files = [
        write_coco(folder / f"annotations/instances_{name}.json", stop - start, first=start)
        for name, start, stop in zip("abc", cuts, cuts[1:], strict=False)
    ]
    shapes = {}
    for file in files:
        # Only the images are parsed, since a child's peak memory starts from its parent's.
        with file.open() as text:
            head = text.read(100 * images + 1000).partition(',"annotations"')[0]
        for image in json.loads(head + "}")["images"]:
            shapes[Path(image["file_name"]).stem] = image["height"], image["width"], 3
    (folder / "sizes.json").write_text(json.dumps(shapes))
    return files


def _ours(paths: list[Path], out: Path) -> list[Measured]:
    project = out.with_name(f"{out.name}-project")
    added = [labelwright(project, "add", path) for path in paths]
    return [*added, labelwright(project, "export", out, "--format", "yolo", "--no-pictures")]


def _theirs(python: Path, peer: str, files: list[Path], out: Path) -> list[Measured]:
    script, sizes = Path(__file__).with_name("peer_merging.py"), files[0].parents[1] / "sizes.json"
    return [measure(python, script, peer, out, sizes, *files)]


def _processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _labels(out: Path) -> tuple[list[tuple[str, int]], np.ndarray]:
    """Each label file's name and length in numbers, and every line, with classes numbered alike."""
    files = sorted((file.stem, file) for file in out.rglob("[0-9]*.txt"))
    numbers = [np.array(file.read_bytes().split(), np.float32) for _, file in files]
    names = [(stem, len(own)) for (stem, _), own in zip(files, numbers, strict=True)]
    lines = np.concatenate(numbers).reshape(-1, 5)
    lines[:, 0] = np.array([CLASSES.index(name) for name in _classes(out)])[lines[:, 0].astype(int)]
    # Datumaro reverses a file's lines. Each column is sorted alone, within a file and a class,
    # since tools round differently and would put whole lines in different orders.
    file_of = np.repeat(np.arange(len(names)), [length // 5 for _, length in names])
    return names, np.stack([one[np.lexsort((one, lines[:, 0], file_of))] for one in lines.T])


def _classes(out: Path) -> list[str]:
    if (out / "obj.names").exists():
        return (out / "obj.names").read_text().split()
    names = YAML(typ="safe").load(out / "data.yaml")["names"]
    return [names[number] for number in range(len(names))]


def _check(route: str, labels: tuple, expected: tuple, images: int) -> None:
    if len(labels[0]) != images or labels[0] != expected[0]:
        raise SystemExit(f"{route} wrote other files, or other numbers of boxes.")
    if (worst := np.abs(labels[1] - expected[1]).max()) > _TOLERANCE:
        raise SystemExit(f"{route} wrote a class or a coordinate that differs by {worst}.")


if __name__ == "__main__":
    main()
