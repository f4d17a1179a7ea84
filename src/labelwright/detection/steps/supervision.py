"""People's labels, as a job takes them."""

from dataclasses import dataclass, field
from typing import Any

from labelwright.core.items import Item
from labelwright.methods.human_boxes import HumanBoxes


@dataclass(frozen=True)
class LabelledImage:
    item: Item
    marks: HumanBoxes

    @property
    def unit(self) -> str:
        """What it is sampled with, and held out with."""
        return self.item.group or self.item.id


@dataclass(frozen=True)
class Supervision:
    taught: list[LabelledImage] = field(default_factory=list)
    """To learn from, the most wanted first. Never gold."""
    test: list[LabelledImage] = field(default_factory=list)
    """To certify on: picked at random, and from no group that anything was fitted on."""
    frozen: dict[str, Any] | None = None
    """The record of an earlier run's verifier threshold."""
    counts: dict[str, int] = field(default_factory=dict)
    """`labelled` images, how many are `held_out`, and the `gold` ones in the test."""
