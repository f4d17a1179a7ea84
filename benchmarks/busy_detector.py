"""A detector plug-in that costs nothing, and like OWL-ViT claims 300 boxes an image."""

import json
import os
import zlib
from pathlib import Path

import numpy as np

from labelwright.sources.protocol import DetectorCard

CLAIMS = 300
_OBJECTS = 60


class BusyDetector:
    def __init__(self, checkpoint, classes, runtime):
        self.card = DetectorCard(
            classes=tuple(entry.name for entry in classes),
            family="busy",
            trained_on="nothing",
            pivot=0.1,
            observation_key=checkpoint.revision,
        )

    def observe(self, view):
        """Half of its boxes lie on objects that others claim too, and most score faintly."""
        random = np.random.default_rng(zlib.crc32(view.tobytes()))
        about = np.r_[
            random.integers(_OBJECTS, size=CLAIMS // 2), _OBJECTS : _OBJECTS + CLAIMS // 2
        ]
        sides = random.uniform(0.03, 0.3, (CLAIMS, 2))[about]
        starts = random.random((CLAIMS, 2))[about] * (1 - sides)
        boxes = np.hstack([starts, starts + sides])
        boxes += np.tile(sides, 2) * random.normal(0, 0.05, boxes.shape)
        scores = np.zeros((CLAIMS, len(self.card.classes)), np.float32)
        classes = random.integers(scores.shape[1], size=CLAIMS)[about]
        scores[np.arange(CLAIMS), classes] = 0.005 + random.beta(0.3, 12, CLAIMS)
        return {"boxes": boxes.astype(np.float32), "scores": scores}

    def read(self, observation):
        return observation["boxes"], observation["scores"]


def install(folder: Path) -> tuple[Path, dict[str, str]]:
    """Its model's folder, and the environment in which a command finds the plug-in."""
    package, model = folder / "busy-1.dist-info", folder / "model"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: busy\nVersion: 1\n")
    entry = "[labelwright.detectors]\nbusy = busy_detector:BusyDetector\n"
    (package / "entry_points.txt").write_text(entry)
    model.mkdir()
    (model / "config.json").write_text(json.dumps({"model_type": "busy"}))
    (model / "model.safetensors").touch()
    places = (str(folder), str(Path(__file__).parent), os.environ.get("PYTHONPATH"))
    return model, {"PYTHONPATH": os.pathsep.join(filter(None, places))}
