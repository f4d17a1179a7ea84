"""`segment`: give every object of the current labels a mask."""

from dataclasses import asdict, dataclass

import polars as pl

from labelwright.annotations.answers import gold_items
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError
from labelwright.core.geometry import CLEARED
from labelwright.core.progress import Progress
from labelwright.detection.labels.current import CurrentLabels, Scope
from labelwright.detection.labels.track_sets import is_run
from labelwright.detection.masks.maker import MaskCounts, MaskMaker
from labelwright.store.workspace import Workspace
from labelwright.training.settings import STUDENT_FAMILY


@dataclass(frozen=True)
class SegmentResult(Displayable):
    """The result of `segment`: where the masks of the project's objects came from."""

    masks: MaskCounts
    notes: list[str]


def segment(workspace: Workspace, progress: Progress) -> SegmentResult:
    """Segment the kept boxes that have no mask, and store the masks with the current labels.

    Gold and excluded images are left as they are.
    """
    labels = CurrentLabels(workspace, Scope(machine_masks=False))
    if labels.is_empty:
        raise LabelwrightError(
            "There are no boxes to segment. Add a labelled dataset, or run `labelwright label "
            "PHOTOS --classes a,b --masks`."
        )
    apart = pl.concat([gold_items(workspace), workspace.actions.excluded()])
    boxes = labels.boxes().filter("keep", ~pl.col("ignore"), ~pl.col("item").is_in(apart.implode()))
    boxes, cleared = boxes.filter(~CLEARED), boxes.filter(CLEARED).height
    maker, run = MaskMaker(workspace, progress), labels.run
    sources = run.sources if run and not (maker.is_off or run.has_role("dataset")) else []
    by_run = pl.col("batch").is_in([n for n, layer in enumerate(labels.layers) if is_run(layer)])
    # A student's masks are coarser than SAM's. A refiner's are SAM's, but in no class's style.
    is_open = pl.col("mask").is_null() | (by_run & any(s.family == STUDENT_FAMILY for s in sources))
    by_refiner = by_run & any(source.role == "refiner" for source in sources)
    maker.learn(boxes.filter(is_open | by_refiner)["class"].unique().sort().to_list())
    wanted = boxes.filter(is_open | (by_refiner & pl.col("class").is_in(list(maker.styles))))
    made, counts = maker.make(wanted, boxes.height - wanted.height, cleared)
    styles = {name: asdict(style) for name, style in maker.styles.items()}
    workspace.masks.write(made.drop_nulls("maker"), styles)
    return SegmentResult(counts, maker.notes)
