"""Progress that says where in the loop each step belongs."""

from dataclasses import dataclass

from labelwright.core.progress import Progress


@dataclass
class StagedProgress:
    """A `Progress` that prefixes each step, as in "Trial 2 of 5, round 3: Training"."""

    progress: Progress
    trial: str = ""
    stage: str = ""

    def __call__(self, step: str, done: int, total: int) -> None:
        """Report one step."""
        place = ", ".join(filter(None, (self.trial, self.stage))).capitalize()
        self.progress(f"{place}: {step}" if place else step, done, total)
