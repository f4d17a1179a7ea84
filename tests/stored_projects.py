"""Store two small projects, with what they export, for all later versions to open.

After adding a migration, run `python -m tests.stored_projects` and commit the new archive.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from labelwright import Project
from labelwright.store.database import MIGRATIONS
from tests import blobs, clips
from tests.blobs import BLUE, RED

ARCHIVES = Path(__file__).parent / "store" / "stored"
BOX, OTHER = (10, 20, 60, 70), (100, 40, 150, 120)


def contents(folder: Path, out: Path) -> dict:
    """What users would miss, in a form that doesn't depend on where the projects are."""
    photos, rows = Project(folder / "photos"), Project(folder / "rows")
    photos.export(out / "photos", gaps="partial")
    rows.export(out / "rows.csv")
    exported = blobs.read_coco(out / "photos")
    found = {
        "boxes": {name: sorted(image["boxes"]) for name, image in exported.items()},
        "absent": {name: sorted(image["absent"]) for name, image in exported.items()},
        "run": sorted(photos.labels().select("item", "class", "state", "x1").rows()),
        "datasets": [(one.name, one.kind) for one in photos.status().datasets],
        "explained": [label["rule"] for label in photos.explain("1.png").labels],
        "rows": sorted(rows.labels().select("id", "label", "state", "origin").rows()),
    }
    return json.loads(json.dumps(found))


def store_photos(folder: Path) -> None:
    project, pictures = Project(folder), folder / "pictures"
    for n in range(8):
        blobs.draw(pictures / f"{n}.png", (RED, BOX), ((0, 0, 100 + 20 * n), OTHER))
    for n, kind in enumerate(("human", "gold")):
        file = blobs.write_coco(folder / f"{kind}.json", {f"{n}.png": [("red", BOX)]}, ["red"])
        (folder / kind).mkdir()
        shutil.move(pictures / f"{n}.png", folder / kind)
        project.add(file, images=folder / kind, as_=kind)
    detector = blobs.save_detector(folder / "blobs")
    project.label(pictures, classes="red,blue", preset="fast", detector=detector)
    project.pick(3, strategy="random")
    answers = {f"{n}.png": [("blue", OTHER)] for n in range(8)}
    project.review(answers=blobs.write_coco(folder / "answers.json", answers, ["red", "blue"]))
    project.pick(1, strategy="random")
    frames = [Image.new("RGB", blobs.SIZE) for _ in range(12)]
    for n, frame in enumerate(frames):
        frame.paste(BLUE, (16 + 2 * n, 32, 48 + 2 * n, 112))
    project.label(clips.write_video(folder / "clip.mp4", list(map(np.asarray, frames)), crf="0"))
    project.review_track(project.tracks()["track"][0], right=True)


def store_rows(folder: Path) -> None:
    project = Project(folder)
    project.init(template="comment-spam")
    texts = ["please subscribe to my channel", "I love this song", "hm"] * 4
    rows = "".join(f"{n},{text} {n}\n" for n, text in enumerate(texts))
    (folder / "rows.csv").write_text(f"id,text\n{rows}")
    (folder / "answers.csv").write_text("id,label\n" + "".join(f"{n},ham\n" for n in range(12)))
    project.label(folder / "rows.csv")
    project.pick(3, strategy="random")
    project.review(answers=folder / "answers.csv")


def main() -> None:
    with tempfile.TemporaryDirectory() as name, blobs.installed(Path(name, "site")):
        folder = Path(name, "projects")
        store_photos(folder / "photos")
        store_rows(folder / "rows")
        (folder / "contents.json").write_text(json.dumps(contents(folder, Path(name, "out"))))
        for disposable in folder.glob("*/.labelwright/cache"):
            shutil.rmtree(disposable)
        for report in folder.glob("*/*.html"):
            report.unlink()
        shutil.make_archive(str(ARCHIVES / f"format-{len(MIGRATIONS)}"), "zip", folder)


if __name__ == "__main__":
    main()
