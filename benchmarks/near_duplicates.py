"""Plant copies among real images, and find them with `check` and with a perceptual hash.

    python benchmarks/near_duplicates.py DATA [SET ...]

Needs the `duplicate-peers` group. The thresholds were chosen on everyday_extra, cards, bccd and
steel; everyday and waste are the test sets.
"""

import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from measuring import print_table
from PIL import Image, ImageEnhance, ImageOps
from scipy.sparse.csgraph import connected_components

KINDS = ("identical", "resized", "recompressed", "mirrored", "cropped", "combined")
COPIES_OF_EACH_KIND = 20


def altered(image: Image.Image, kind: str, rng: random.Random) -> tuple[Image.Image, int]:
    """A copy and its JPEG quality. A combined one is cropped and resized, and may be more."""
    combined = kind == "combined"
    if kind == "cropped" or combined:
        left, top, right, bottom = (rng.choice([0.15, rng.uniform(0, 0.15), 0.03]) for _ in "ltrb")
        w, h = image.size
        image = image.crop((left * w, top * h, (1 - right) * w, (1 - bottom) * h))
    if kind == "resized" or combined:
        scale = rng.uniform(0.35, 0.9)
        size = round(image.width * scale), round(image.height * scale)
        image = image.resize(size if rng.random() < 0.8 else (224, 224))
    if kind == "mirrored" or (combined and rng.random() < 0.5):
        image = ImageOps.mirror(image)
    if combined and rng.random() < 0.5:
        image = ImageEnhance.Brightness(image).enhance(rng.uniform(0.75, 1.25))
    return image, rng.randint(20, 70) if kind == "recompressed" or combined else 90


def plant(source: Path, folder: Path) -> dict[str, tuple[str, str]]:
    """Fill the folder with a set's images and copies. Gives each copy's original and kind."""
    rng, planted = random.Random(0), {}
    files = sorted(path for path in source.rglob("*") if path.suffix in (".jpg", ".png"))
    originals = [Path(shutil.copyfile(f, folder / f"{n}{f.suffix}")) for n, f in enumerate(files)]
    for kind in KINDS:
        for original in rng.sample(originals, COPIES_OF_EACH_KIND):
            copy = folder / f"{original.stem}-{kind}.jpg"
            if kind == "identical":
                shutil.copyfile(original, copy)
            else:
                image, quality = altered(Image.open(original).convert("RGB"), kind, rng)
                image.save(copy, quality=quality)
            planted[copy.name] = original.name, kind
    return planted


def by_check(folder: Path) -> list[list[str]]:
    from labelwright import Project

    project = Project(folder.with_name("project"))
    project.add(folder)
    return [[Path(path).name for path in group] for group in project.check().duplicates]


def by_hash(folder: Path, bits: int) -> list[list[str]]:
    """Images whose 64-bit pHashes differ in at most this many bits, either way round."""
    import imagehash

    files = sorted(folder.iterdir())
    images = [Image.open(file).convert("L") for file in files]
    plain = np.array([imagehash.phash(image).hash.ravel() for image in images])
    mirrored = np.array([imagehash.phash(ImageOps.mirror(image)).hash.ravel() for image in images])
    apart = np.minimum(*((plain[:, None] != other).sum(axis=2) for other in (plain, mirrored)))
    numbers = connected_components(apart <= bits, directed=False)[1]
    groups = ([files[row].name for row in np.flatnonzero(numbers == n)] for n in set(numbers))
    return [group for group in groups if len(group) > 1]


def scores(groups: list[list[str]], planted: dict[str, tuple[str, str]]) -> list[object]:
    """A group is false if it has two different originals, even ones that the set repeats."""
    group_of = {name: number for number, group in enumerate(groups) for name in group}
    found = Counter(
        kind
        for copy, (original, kind) in planted.items()
        if group_of.get(copy, -1) == group_of.get(original)
    )
    false = sum(len({planted.get(name, [name])[0] for name in group}) > 1 for group in groups)
    share = found.total() / len(planted)
    return [share, *(found[kind] for kind in KINDS), f"{false} of {len(groups)}"]


def main(data: Path, names: list[str]) -> None:
    methods = {"check": by_check}
    methods |= {f"pHash, {bits} bits": lambda f, b=bits: by_hash(f, b) for bits in (8, 16)}
    rows = []
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "images")).mkdir()
            planted = plant(data / name / "images", folder)
            for method, find in methods.items():
                started = time.process_time()
                groups = find(folder)
                each = 1000 * (time.process_time() - started) / len(list(folder.iterdir()))
                rows.append([name, method, *scores(groups, planted), f"{each:.1f}"])
    print_table(["Set", "Method", "Found", *KINDS, "False groups", "CPU ms an image"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["everyday", "waste"])
