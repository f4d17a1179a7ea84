"""Estimate a zero-shot classifier's bias between classes, however unequal the classes are.

Subtracting each class's mean logit would take the classes to be equally common. Here the logits
are a mixture: a bias for each class, plus a margin for the item's own class, plus noise.
"""

import numpy as np

from labelwright.core.arrays import Floats
from labelwright.methods.probability import softmax

# The prior's spread on a bias, and the least margin and noise. All are in nats.
_BIAS, _LEAST_MARGIN, _LEAST_NOISE = 1.5, 2.0, 1.0
# The classes' shares are held this far towards equal, or similar classes would swallow each other.
_TOWARDS_EQUAL = 0.5
# The items of one project share quirks, so they count as this many at most.
_MOST_ITEMS = 30
# Where the mixture finds the classes about equally common, the plain mean is the better estimate.
# Evenness is the effective number of classes, as a share of all.
_UNEVEN, _EVEN = 0.6, 0.85
_ROUNDS = 30


def class_biases(logits: Floats) -> Floats:
    """The amount by which each class's logit runs high. (N, K) -> (K,)."""
    if not len(logits) or logits.shape[1] < 2:
        return np.zeros(logits.shape[1])
    centred = logits - logits.mean(axis=1, keepdims=True)
    starts = np.zeros(logits.shape[1]), centred.mean(axis=0)
    biases = max((_fit(centred, start) for start in starts), key=lambda fit: fit[0])[1]
    shares = np.bincount((centred - biases).argmax(axis=1)) / len(logits)
    evenness = np.exp(-shares @ np.log(shares + 1e-12)) / logits.shape[1]
    return biases + np.interp(evenness, (_UNEVEN, _EVEN), (0, 1)) * (starts[1] - biases)


def _fit(logits: Floats, biases: Floats) -> tuple[float, Floats]:
    """Expectation-maximisation from these biases: the log-posterior and biases reached."""
    (items, classes), beliefs = logits.shape, softmax(2 * (logits - biases))
    weight, own = items / (1 + items / _MOST_ITEMS), 1 - 1 / classes
    for _ in range(_ROUNDS):
        memberships = beliefs - 1 / classes
        shares = (1 - _TOWARDS_EQUAL) * beliefs.mean(axis=0) + _TOWARDS_EQUAL / classes
        along = ((logits - biases) * memberships).sum() / items
        margin = max(along / own, _LEAST_MARGIN)
        squares = ((logits - biases) ** 2).sum() / items - 2 * margin * along + margin**2 * own
        noise = max(squares / (classes - 1), _LEAST_NOISE**2)
        biases = (logits - margin * memberships).mean(axis=0) * weight / (weight + noise / _BIAS**2)
        joint = (logits - biases) * margin / noise + np.log(shares)
        beliefs = softmax(joint)
    spread = (((logits - biases) ** 2).sum(axis=1) + margin**2 * own) / (2 * noise)
    each = np.logaddexp.reduce(joint, axis=1) - spread - (classes - 1) / 2 * np.log(noise)
    return float(weight * each.mean() - biases @ biases / (2 * _BIAS**2)), biases
