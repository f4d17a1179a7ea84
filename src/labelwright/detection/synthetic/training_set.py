"""The synthetic pages that a student trains on, and those held out to score it."""

from dataclasses import dataclass, replace

import polars as pl

from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.items import fingerprint
from labelwright.core.ontology import class_names
from labelwright.detection.labels import narrowing
from labelwright.detection.labels.current import ORIGINS, Scope
from labelwright.detection.labels.tasks import task_classes
from labelwright.detection.synthetic.names import project_spellings, rendered_as
from labelwright.store.synthetic import SyntheticRecord
from labelwright.store.workspace import Workspace

SYNTHETIC = "synthetic"
HELD_OUT = 0.15
"""The share of pages that is held out for scoring."""
MOST_PAGES = 20
"""The most pages of each kind that one checkpoint is scored on."""


@dataclass(frozen=True)
class Synthetic:
    """Some sets of synthetic pages, split for training and scoring."""

    names: list[str]
    training: BoxDataset
    held_out: BoxDataset


def chosen_sets(workspace: Workspace, scope: Scope) -> list[SyntheticRecord]:
    """The project's synthetic sets that lie within `scope`."""
    if scope.only:
        check_choice("value for --only", scope.only, (*ORIGINS, SYNTHETIC))
    records = workspace.synthetic.all() if scope.only in (None, SYNTHETIC) else []
    if scope.datasets is not None:
        records = [record for record in records if record.name in class_names(scope.datasets)]
    if scope.classes is not None or scope.tasks is not None:
        records = [record for record in records if _spellings(workspace, scope, record.classes)]
    if scope.only == SYNTHETIC and not records:
        raise LabelwrightError("There are no such synthetic pages. Run `labelwright synth`.")
    return records


def synthetic_pages(workspace: Workspace, scope: Scope) -> Synthetic | None:
    """The synthetic pages within `scope`, under the project's class names, or None."""
    from labelwright.training.targets import with_classes

    if not (records := chosen_sets(workspace, scope)):
        return None
    if scope.mapping:
        raise LabelwrightError("--map cannot rename synthetic classes. Give the class an alias.")
    spellings = [_spellings(workspace, scope, record.classes) for record in records]
    classes = list(dict.fromkeys(name for own in spellings for name in own.values()))
    images, boxes, start = [], [], 0
    for record, own in zip(records, spellings, strict=True):
        dataset = with_classes(narrowing.renamed(workspace.synthetic.read(record), own), classes)
        images.append(dataset.images)
        boxes.append(dataset.boxes.with_columns(pl.col("image") + start))
        start += len(dataset.images)
    pages = BoxDataset(tuple(classes), pl.concat(images), pl.concat(boxes))
    # A name holds the seed and number, so the same page under other wear falls on the same side.
    names = sorted(pages.images["name"].unique(), key=fingerprint)
    is_held = pages.images["name"].is_in(names[: min(MOST_PAGES, round(HELD_OUT * len(names)))])
    sides = (pages.take(flags.arg_true().to_list()) for flags in (~is_held, is_held))
    return Synthetic([record.name for record in records], *sides)


def real_scope(workspace: Workspace, scope: Scope) -> Scope | None:
    """The scope without the datasets and classes that only synthetic pages have, or None."""
    ontology, records = workspace.ontology(), workspace.synthetic.all()
    datasets, classes = scope.datasets, scope.classes
    if datasets is not None:
        own = [record.name for record in records]
        datasets = [name for name in class_names(datasets) if name not in own]
    if classes is not None:
        rendered = [name for record in records for name in record.classes]
        named = class_names(classes)
        classes = [name for name in named if ontology.targets_under(name)]
        if unknown := [
            n for n in named if n not in classes and not rendered_as(n, rendered, ontology)
        ]:
            raise LabelwrightError(
                f"No page is labelled for {listed(unknown)}. Choose --classes from: "
                f"{listed(dict.fromkeys([*ontology.names, *rendered]))}."
            )
    if scope.only == SYNTHETIC or datasets == [] or classes == [] or not ontology.classes:
        return None
    return replace(scope, datasets=datasets, classes=classes)


def _spellings(workspace: Workspace, scope: Scope, rendered: tuple[str, ...]) -> dict[str, str]:
    """For each rendered class within the scope, its name in the project."""
    spellings, ontology = project_spellings(workspace, rendered), workspace.ontology()
    if scope.classes is None and scope.tasks is None:
        return spellings
    tasks = task_classes(workspace, ontology)
    named = [] if scope.classes is None else class_names(scope.classes)
    if scope.tasks is not None:
        named += [name for task in class_names(scope.tasks) for name in tasks.get(task, ())]
    named += [entry.name for name in named for entry in ontology.targets_under(name)]
    wanted = {rendered_as(name, rendered, ontology) for name in named}
    return {own: name for own, name in spellings.items() if own in wanted}
