"""The default picks for boxes: what each image would teach, against what its answer would cost."""

from dataclasses import dataclass, replace

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.rates import Rates
from labelwright.methods.selection.coverage import coverage

# A class gains with the logarithm of its boxes, starting from this many.
_BOXES_TAKEN_AS_KNOWN = 5
# A sure box teaches this share of what a doubtful one does.
_BLIND_SPOTS = 0.1
# As shares of the usual image's: the gain from one with no box, and the cost of looking one over.
_GAIN_OF_NOTHING, _COST_OF_LOOKING = 0.01, 0.3
# A batch is chosen in this many parts at most, each knowing what the earlier ones hold.
_STAGES = 20


@dataclass(frozen=True)
class Prospects:
    """What a person is expected to find on each of N images, of K classes."""

    images: Ints
    """(P,) With `classes`, each pair of an image and a class that it may hold."""
    classes: Ints
    news: Floats
    """(P,) What the pair would teach, counted in doubtful boxes."""
    costs: Floats
    """(N,) Of answering each image, where the usual one's boxes cost 1."""
    known: Floats
    """(K,) How many boxes people have given, or are about to."""

    @classmethod
    def of(
        cls,
        chances: Floats,
        discord: Floats,
        classes: Ints,
        images: Ints,
        n_images: int,
        known: Floats,
        rates: Rates,
    ) -> "Prospects":
        """From each box's chance of being of a class, and its sources' `discord` from 0 to 1.

        A doubtful box may need drawing. Costs are relative, because in a new domain the scores tell
        which images hold more objects, and not how many.
        """
        doubt = 4 * chances * (1 - chances)
        pairs, pair = np.unique(images.astype(np.int64) * len(known) + classes, return_inverse=True)
        news = np.bincount(pair, doubt + np.maximum(discord, _BLIND_SPOTS) * chances)
        effort = rates.verified * chances**2 + rates.drawn * doubt / 4
        effort = np.bincount(images, effort, n_images)
        costs = _COST_OF_LOOKING + effort / (effort.sum() / max(np.count_nonzero(effort), 1) or 1)
        return cls(
            pairs // len(known), pairs % len(known), news.astype(float), costs, known.astype(float)
        )

    def merit(self) -> Floats:
        """(N,) each image's gain for its cost.

        A doubtful box of a rare class outweighs a crowd of a common one, and for a class that
        nobody has boxed, even a faint guess counts. The boxes of one image are alike, so the gain
        grows with their square root.
        """
        gains = np.log1p(self.news / (self.known[self.classes] + _BOXES_TAKEN_AS_KNOWN))
        gain = np.bincount(self.images, gains, len(self.costs))
        return np.sqrt(gain + _GAIN_OF_NOTHING * (gain.sum() / max(len(gain), 1) or 1)) / self.costs

    def after(self, picked: Ints) -> "Prospects":
        """The prospects once these images are answered."""
        own = np.isin(self.images, picked)
        taught = np.bincount(self.classes[own], self.news[own], len(self.known))
        return replace(self, known=self.known + taught)


def worthwhile_coverage(
    features: Floats,
    prospects: Prospects,
    budget: int,
    seen: Bools,
    generator: np.random.Generator,
) -> Ints:
    """Images that are typical of the uncovered ones, and teach most for their cost.

    What the `seen` images are expected to hold counts as known, so the picks move on to the classes
    that they lack.
    """
    seen, picks = seen.copy(), np.empty(0, np.intp)
    prospects, step = prospects.after(np.flatnonzero(seen)), -(-budget // _STAGES)
    while len(picks) < budget and not seen.all():
        count = min(step, budget - len(picks))
        chosen = coverage(features, count, seen, generator, merit=prospects.merit())
        seen[chosen], picks = True, np.concatenate([picks, chosen])
        prospects = prospects.after(chosen)
    return picks
