"""Render pages whose word and field boxes are exact, and wear them as scanners and faxes do."""

from labelwright.synth.corpus import Corpus
from labelwright.synth.degradations import DEGRADATIONS, Wear, degrade
from labelwright.synth.fields import FIELDS
from labelwright.synth.fonts import FontBook
from labelwright.synth.layouts import LAYOUTS
from labelwright.synth.page import WORD, Page
from labelwright.synth.press import Press

__all__ = [
    "DEGRADATIONS",
    "FIELDS",
    "LAYOUTS",
    "WORD",
    "Corpus",
    "FontBook",
    "Page",
    "Press",
    "Wear",
    "degrade",
]
