"""Fit zero-shot sources to a project's images with no labels, from how far they agree.

A detector's scores sink on images unlike those it was trained on, and a prompt may mean nothing to
it. Another model tells those cases apart: it confirms the best boxes only in the first.
"""

import numpy as np

from labelwright.core.arrays import Floats
from labelwright.methods.operating_point import USUAL_LEVEL, level
from labelwright.methods.probability import logit, sigmoid

# A judge's mean agreement with a prompt's best boxes is noise under the first value, and full
# support from the second. Between them, even made-up names get a third of a crop classifier's vote,
# so a prompt for several classes needs more.
_FOR_ONE, _FOR_SEVERAL = (0.2, 0.45), (0.5, 0.8)
# Log-odds for each standard deviation by which a box is more like the best ones than others are.
_LIKENESS = 0.7
# With this many confirmed boxes, likeness counts half.
_FEW_BOXES = 4
# A confirmed prompt's level goes this share of the way up to the usual one, within these shifts.
_TOWARDS_USUAL, _SHIFTS = 0.8, np.linspace(-4, 4, 81)
# A specialist that finds the first share of the detector's surest boxes is lost on these images,
# and one that finds the second is at home. A few boxes leave it at home.
_LOST, _AT_HOME, _FEW_SURE = 0.25, 0.7, 3.0


def support(agreement: Floats, chances: Floats, for_several: bool) -> float:
    """How far a judge bears out a prompt's best boxes, from 0 to 1."""
    mean = agreement @ chances / max(chances.sum(), 1e-9)
    return float(np.interp(mean, _FOR_SEVERAL if for_several else _FOR_ONE, (0, 1)))


def adapted(
    features: Floats, chances: Floats, examples: Floats, confirmed: float, is_generic: bool
) -> Floats:
    """A linear change to one prompt's log-odds, with its constant last. (N, D) -> (D + 1,).

    Boxes gain by their likeness to the `examples`, which are weights on the same N boxes. Then all
    shift together, so that the level of the scores rises as far as the prompt is `confirmed`. A
    prompt that `is_generic` has no level of its own, as its scores say nothing of the classes.
    """
    change = np.zeros(features.shape[1] + 1, np.float32)
    if not (confirmed and examples.any()):
        return change
    centre = features.mean(axis=0)
    direction = examples @ (features - centre)
    likeness = (features - centre) @ direction
    count = examples.sum() ** 2 / (examples @ examples)
    scale = _LIKENESS * confirmed * count / (count + _FEW_BOXES) / max(likeness.std(), 1e-9)
    before, odds = 0 if is_generic else level(chances), logit(chances) + scale * likeness
    wanted = before + confirmed * _TOWARDS_USUAL * max(USUAL_LEVEL - before, 0)
    shift = min(_SHIFTS, key=lambda shift: abs(level(sigmoid(odds + shift)) - wanted))
    change[:-1], change[-1] = scale * direction, shift - scale * centre @ direction
    return change


def fit_of_specialist(detector: Floats, specialist: Floats) -> float:
    """How much at home a specialist is, from 0 to 1, given each one's chances on the proposals."""
    sure = detector**2
    found = (sure @ np.minimum(specialist / 0.3, 1) + _FEW_SURE * _AT_HOME) / (
        sure.sum() + _FEW_SURE
    )
    return float(np.interp(found, (_LOST, _AT_HOME), (0, 1)))
