"""The policy: how evidence becomes labels."""

from typing import Annotated, Literal

from pydantic import model_validator

from labelwright.core.sections import AnyCase, Listed, Section, Share

Check = Annotated[Literal["existence", "class", "boundary", "count", "granularity"], AnyCase]


class Policy(Section):
    """Thresholds on a label's score. Changing any of them runs no model."""

    accept: Share = 0.7
    threshold: Share | dict[str, Share] | None = None
    """Where the best guess turns from "no object" to "object". None sets it from the scores."""
    reject: Share = 0.05
    rival: Share = 0.8
    """A second class competes for a box when it scores this share of the first."""
    box_features: bool = True
    """Off, a label's score is the detector's own."""
    require: Annotated[tuple[Check, ...], Listed] | None = None
    """None requires every check that the chosen models can make."""
    learn: bool = True
    """Learn from the project's human labels."""
    precision: Share | None = None
    """Accept only what can be certified at this precision."""
    sensitivity: Share | None = None
    """Fit the verifier's threshold to confirm this share of true boxes."""
    namer: str | None = None
    """The crop classifier, a SigLIP or DINOv2 model, or `none`. None is the preset's."""

    @model_validator(mode="before")
    @classmethod
    def _as_stored(cls, value: object) -> object:
        """Format 6 stored `outline_learned`. A refiner segments learned boxes whatever it says."""
        if isinstance(value, dict):
            return {key: own for key, own in value.items() if key != "outline_learned"}
        return value
