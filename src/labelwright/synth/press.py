"""Render numbered pages. A page depends on the press and its number, and on nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from labelwright.synth.chance import RandomDraws
from labelwright.synth.composer import Composer
from labelwright.synth.corpus import Corpus
from labelwright.synth.degradations import DEGRADATIONS, Wear, degrade
from labelwright.synth.fonts import FontBook
from labelwright.synth.layouts import LAYOUTS
from labelwright.synth.page import Page

USUAL_DPI = 100


@dataclass(frozen=True)
class Press:
    """A generator of synthetic pages, with all that they depend on."""

    fonts: FontBook = field(default_factory=FontBook.find)
    corpus: Corpus = field(default_factory=Corpus.built_in)
    values: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For fields of the user's own, the texts to draw."""
    layouts: Sequence[str] = tuple(LAYOUTS)
    degradations: Sequence[str] = tuple(DEGRADATIONS)
    wears: Sequence[Wear] = ()
    """Those of real scans, one of which each page gets. Without any, each page draws its own."""
    dpi: float = USUAL_DPI
    seed: int = 0

    def clean(self, number: int) -> Page:
        """The page of this number, without any degradation."""
        chance = RandomDraws(self.seed, number, 0)
        layout = LAYOUTS[self.layouts[number % len(self.layouts)]]
        paper, dpi = chance.pick(layout.papers), self.dpi * layout.magnified
        composer = Composer(paper, dpi, self.fonts, self.corpus, self.values, chance)
        layout.compose(composer)
        return composer.sheet.page()

    def page(self, number: int) -> Page:
        """The page of this number, degraded.

        The same words in the same places, whichever degradations are chosen.
        """
        chance = RandomDraws(self.seed, number, 1)
        wear = chance.pick(self.wears) if self.wears else Wear.draw(chance, self.dpi)
        return degrade(self.clean(number), wear.only(self.degradations), chance)
