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
# A generic prompt has nothing else to go by.
_LIKENESS, _GENERIC_LIKENESS = 0.45, 0.7
# With examples whose weights sum to this, likeness counts half.
_FEW_EXAMPLES = 4.0
# Sunken scores rise by this share of the log-odds between their level and the usual one.
_TOWARDS_USUAL = 0.7
# A generic prompt is given this level at most, by one of these shifts.
_GENERIC_LEVEL, _SHIFTS = 0.45, np.linspace(-4, 4, 81)
# A specialist that finds the first share of the detector's surest boxes is lost on these images,
# and one that finds the second is at home. A few boxes leave it at home.
_LOST, _AT_HOME, _FEW_SURE = 0.25, 0.7, 3.0


def support(agreement: Floats, chances: Floats, for_several: bool) -> float:
    """How far a judge bears out a prompt's best boxes, from 0 to 1."""
    mean = agreement @ chances / max(chances.sum(), 1e-9)
    return float(np.interp(mean, _FOR_SEVERAL if for_several else _FOR_ONE, (0, 1)))


def lift(chances: Floats) -> float:
    """The log-odds by which to raise the confirmed prompts, given all of their boxes' chances.

    They rise together, since a class that scores low beside others is more often rare than sunken.
    """
    return _TOWARDS_USUAL * max(float(logit(USUAL_LEVEL) - logit(max(level(chances), 0.02))), 0)


def adapted(features: Floats, chances: Floats, confirmed: float, lift: float) -> Floats:
    """A linear change to a named prompt's log-odds, with its constant last. (N, D) -> (D + 1,).

    Its boxes rise by the `lift`, and by their likeness to its best ones.
    """
    examples = sigmoid(logit(chances) + lift) ** 2
    trust = confirmed * examples.sum() / (examples.sum() + _FEW_EXAMPLES)
    change = _LIKENESS * trust * _likeness(features, examples)
    change[-1] += confirmed * lift
    return change


def specialised(features: Floats, chances: Floats, examples: Floats, confirmed: float) -> Floats:
    """The same for a generic prompt, whose scores say nothing of the classes.

    Boxes rise by their likeness to the `examples`, which are weights on the same N boxes. Then all
    shift to a level that grows with how far the prompt is `confirmed`.
    """
    count = examples.sum() ** 2 / max(examples @ examples, 1e-18)
    change = _GENERIC_LIKENESS * count / (count + _FEW_EXAMPLES) * _likeness(features, examples)
    odds, wanted = logit(chances) + features @ change[:-1] + change[-1], confirmed * _GENERIC_LEVEL
    change[-1] += min(_SHIFTS, key=lambda shift: abs(level(sigmoid(odds + shift)) - wanted))
    return change


def _likeness(features: Floats, examples: Floats) -> Floats:
    """The linear map that gives how like the examples a box is, in standard deviations."""
    centre = features.mean(axis=0)
    direction = examples @ (features - centre)
    direction = direction / max(((features - centre) @ direction).std(), 1e-9)
    return np.append(direction, -centre @ direction).astype(np.float32)


def fit_of_specialist(detector: Floats, specialist: Floats) -> float:
    """How much at home a specialist is, from 0 to 1, given each one's chances on the proposals."""
    sure = detector**2
    found = (sure @ np.minimum(specialist / 0.3, 1) + _FEW_SURE * _AT_HOME) / (
        sure.sum() + _FEW_SURE
    )
    return float(np.interp(found, (_LOST, _AT_HOME), (0, 1)))
