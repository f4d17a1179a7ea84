"""Find the wear that makes rendered pages look like a sample of real scans.

Skew, paper, grain and dust are measured directly. Bleed, fax, blur and fade mask one another, so
they are taken from whichever of many trial prints has strokes most like the scan's.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from labelwright.core import pictures
from labelwright.core.arrays import Floats
from labelwright.core.errors import ImageError
from labelwright.synth.chance import RandomDraws
from labelwright.synth.composer import Composer
from labelwright.synth.degradations import Wear, degrade
from labelwright.synth.layouts import PAGE_AREA
from labelwright.synth.measuring import Scan, jpeg_quality
from labelwright.synth.press import Press
from labelwright.synth.sheet import PAPER

_TRIALS = 400
_TRIAL_INCHES = (2.5, 0.8)
_FAINTEST_GRATING = 0.6  # In grey levels. Below it lies what the text's own rhythm gives.


def scanned_dpi(scans: Sequence[Path], lowest: int, highest: int) -> int:
    """The resolution at which a sheet has as many pixels as the median scan."""
    areas = [header.width * header.height for header in map(pictures.read_header, scans)]
    return int(np.clip(round(math.sqrt(np.median(areas) / PAGE_AREA)), lowest, highest))


class Matcher:
    def __init__(self, press: Press) -> None:
        self._dpi = press.dpi
        trials = filter(None, (_trial(press, number) for number in range(_TRIALS)))
        self._wears, strokes = zip(*trials, strict=True)
        self._strokes = np.stack(strokes)

    def wear_of(self, path: Path) -> Wear:
        image = pictures.load(path)
        scale = self._dpi * math.sqrt(PAGE_AREA / (image.width * image.height))
        if scale < 0.8:
            size = [max(1, round(side * scale)) for side in image.size]
            image = image.resize(size, Image.Resampling.BOX)
        scan = Scan(image)
        if scan.is_blank or min(image.size) < 32:
            raise ImageError("it shows no dark text on lighter paper")
        distances = np.square((self._strokes - scan.strokes()) / self._strokes.std(0)).sum(1)
        (skew, keystone), (grating, noise) = scan.tilt(), scan.grain()
        return replace(
            self._wears[distances.argmin()],
            skew=skew,
            perspective=min(math.radians(keystone), 0.06),
            shade=min(1 - scan.paper / PAPER, 0.6),
            moire=4 * grating if grating >= _FAINTEST_GRATING else 0,
            noise=noise,
            specks=scan.specks(),
            jpeg=jpeg_quality(path),
        )


def _trial(press: Press, number: int) -> tuple[Wear, Floats] | None:
    chance, unit = RandomDraws(press.seed, number, 2), press.dpi / 100
    page = Composer(_TRIAL_INCHES, press.dpi, press.fonts, press.corpus, {}, chance)
    for _ in range(3):
        page.line(page.prose(8), page.body, 0, page.width)
        page.feed(page.body)
    wear = Wear(
        bleed=chance.pick((0, chance.between(0, 0.8))) * unit,
        fax=chance.pick((0, chance.between(0.55, 0.8))),
        blur=chance.pick((0, chance.between(0.2, 1.3))) * unit,
        fade=chance.pick((0, chance.between(0, 0.6))),
    )
    scan = Scan(degrade(page.sheet.page(), wear, chance).picture)
    return None if scan.is_blank else (wear, scan.strokes())
