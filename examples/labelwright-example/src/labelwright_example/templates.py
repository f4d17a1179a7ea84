"""A detector for things that always look the same, such as icons on screenshots.

`python -m labelwright_example.templates ICONS MODEL` makes its model from one image per class.
"""

import json
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file, save_file

from labelwright.core import pictures
from labelwright.core.arrays import Arrays, Floats
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.items import fingerprint
from labelwright.core.ontology import ObjectClass, name_key
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.loading import Lazy
from labelwright.sources.protocol import DetectorCard, Runtime

# On a printed page, any two words correlate by up to about 0.7.
_MOST_MATCHES, _LEAST_CORRELATION = 300, 0.8


class TemplateDetector:
    """A detector that matches one template for each class by normalised cross-correlation."""

    def __init__(
        self, checkpoint: Checkpoint, classes: Sequence[ObjectClass], runtime: Runtime
    ) -> None:
        self._known: list[str] = checkpoint.config["classes"]
        # A class without a template is left off the card, so it stays unknown and not absent.
        numbers = {name_key(name): number for number, name in enumerate(self._known)}
        wanted = {c.name: numbers[name_key(c.name)] for c in classes if name_key(c.name) in numbers}
        self._columns = list(wanted.values())
        if not wanted:
            raise LabelwrightError(
                f"{checkpoint.name} has templates of {listed(self._known)}. Ask for one of those."
            )
        self._templates = Lazy(
            checkpoint, lambda: load_file(checkpoint.folder / "model.safetensors")
        )
        self.card = DetectorCard(
            classes=tuple(wanted),
            family="templates",
            trained_on="one image of each class",
            pivot=0.6,
            # Every template is matched, so asking for other classes reruns nothing.
            observation_key=fingerprint(checkpoint.revision, version("labelwright-example")),
            tiling="unwanted",
            calibrated=True,
        )

    def observe(self, view: Image.Image) -> Arrays:
        """Every template's matches on an image or a tile. Labelwright caches them."""
        from skimage.feature import match_template, peak_local_max

        grey, matches = _grey(view), []
        for number, name in enumerate(self._known):
            template = self._templates()[name]
            height, width = template.shape
            if height > view.height or width > view.width:
                continue
            correlation = match_template(grey, template)
            peaks = peak_local_max(
                correlation,
                min_distance=max(1, min(height, width) // 2),
                threshold_abs=_LEAST_CORRELATION,
                exclude_border=False,
                num_peaks=_MOST_MATCHES,
            )
            matches += [(x, y, x + width, y + height, number, correlation[y, x]) for y, x in peaks]
        found = np.array(matches, np.float32).reshape(-1, 6)
        boxes = found[:, :4] / np.array(view.size * 2, np.float32)
        return {"boxes": boxes, "templates": found[:, 4].astype(int), "correlations": found[:, 5]}

    def read(self, observation: Arrays) -> tuple[Floats, Floats]:
        """An observation's boxes, and each one's score for each class on the card."""
        # Unrelated shapes correlate well too, so only a near match gets a high score.
        scores = observation["correlations"].clip(0, 1) ** 4
        matched = observation["templates"][:, None] == self._columns
        return observation["boxes"], matched * scores[:, None]


def make_model(icons: Path, model: Path) -> None:
    """Each PNG in `icons` becomes the template of the class that it is named after."""
    templates = {path.stem: _grey(pictures.load(path)) for path in sorted(icons.glob("*.png"))}
    if not templates:
        raise SystemExit(f"{icons} holds no PNG files. Save one there for each class.")
    model.mkdir(parents=True, exist_ok=True)
    save_file(templates, model / "model.safetensors")
    config = {"model_type": "templates", "classes": list(templates)}
    (model / "config.json").write_text(json.dumps(config))


def _grey(image: Image.Image) -> Floats:
    return np.asarray(image.convert("L"), np.float64)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    make_model(Path(sys.argv[1]), Path(sys.argv[2]))
