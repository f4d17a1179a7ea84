"""The Python API: one thin method a verb."""

from labelwright.project.auditing import Auditing
from labelwright.project.classes import Classes
from labelwright.project.datasets import Datasets
from labelwright.project.labellers import Labellers
from labelwright.project.labelling import Labelling
from labelwright.project.looping import Looping
from labelwright.project.reviewing import Reviewing
from labelwright.project.synthesis import Synthesis
from labelwright.project.upkeep import Upkeep


class Project(
    Upkeep, Classes, Labelling, Datasets, Labellers, Reviewing, Auditing, Looping, Synthesis
):
    """A project folder. It is made by the first `init`, `add` or `label` with a path.

    Names are given as `"person,car"` or as a list. A fault that the user can mend raises
    `LabelwrightError`. `progress` is called with a step's name, how much is done, and the total.
    """
