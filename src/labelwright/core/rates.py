"""The user's own prices, for the costs in `status` and `loop`."""

from pydantic import Field

from labelwright.core.sections import Section


class Rates(Section):
    """The `rates` section of the settings: prices of people's and machines' time."""

    human_per_hour: float | None = Field(default=None, ge=0)
    machine_per_hour: float = Field(default=0, ge=0)
    setup_hours: float = Field(default=0, ge=0)
    """A person's time on the project outside the review page."""
    drawn: float = Field(default=5, ge=0, allow_inf_nan=False)
    """What `loop` counts for a label that a person makes or corrects, in any unit."""
    verified: float = Field(default=1, ge=0, allow_inf_nan=False)
    """And for a suggestion that they confirm or reject."""
