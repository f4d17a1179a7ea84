"""Gather people's labels for a run, and split them into training images and held-out ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from labelwright.annotations.answers import answered_picks
from labelwright.annotations.classes import example_image
from labelwright.core.arrays import any_along
from labelwright.core.batch import FULL, PARTIAL, UNKNOWN, Batch, positions
from labelwright.core.boxes import CORNERS, corners
from labelwright.core.errors import LabelwrightError
from labelwright.core.items import Item
from labelwright.core.ontology import Ontology, split_example
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.detection.labels.answers import VERDICTS, box_verdicts
from labelwright.detection.labels.gold_copies import gold_or_copy
from labelwright.detection.labels.track_verdicts import track_verdicts
from labelwright.detection.labels.truth import gold_truth, human_truth
from labelwright.methods.human_boxes import OBJECT, REFUSED, REGION, HumanBoxes
from labelwright.methods.splitting import is_held_out
from labelwright.store.items import as_items
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class LabelledImage:
    """An image with the boxes that people gave it."""

    item: Item
    marks: HumanBoxes

    @property
    def unit(self) -> str:
        """The group that it is sampled and held out with: its own, or the image alone."""
        return self.item.group or self.item.id


@dataclass(frozen=True)
class Supervision:
    """The human labels that a run trains on and is tested on."""

    training: list[LabelledImage] = field(default_factory=list)
    """To learn from, the most wanted first. Never gold."""
    test: list[LabelledImage] = field(default_factory=list)
    """To certify on: picked at random, and from no group that anything was fitted on."""
    frozen: dict[str, Any] | None = None
    """The record of an earlier run's verifier threshold."""
    counts: dict[str, int] = field(default_factory=dict)
    """`labelled` images, how many are `held_out`, and the `gold` ones in the test."""


_MOST_IMAGES = 400


def gather(
    workspace: Workspace,
    ontology: Ontology,
    classes: Sequence[str],
    policy: Policy,
    progress: Progress,
) -> Supervision:
    """The project's human labels, split for training and testing.

    The training images never depend on gold, so gold can't change the default export's boxes.
    """
    frozen = _frozen(workspace, policy)
    examples = _examples(workspace, ontology, classes, progress) if policy.learn else []
    tracks = track_verdicts(workspace, progress) if policy.learn else VERDICTS.to_frame()
    tracks = tracks.filter(pl.col("class").is_in(classes))
    if not (
        examples
        or tracks.height
        or workspace.datasets.all("human")
        or len(workspace.answers.items())
    ):
        return Supervision(frozen=frozen)
    truth = human_truth(workspace, classes, progress)
    verdicts = box_verdicts(workspace, progress).filter(pl.col("class").is_in(classes))
    given = pl.DataFrame(examples, VERDICTS, orient="row")
    # An answer on a frame outranks a track there. Tracks train the probe and not the calibration:
    # they were chosen for lasting, so even their lowest scores are right.
    tracks = tracks.filter(~pl.col("item").is_in(HumanLabels(truth, verdicts).items().implode()))
    given = pl.concat([given, tracks])
    people = HumanLabels(
        truth, pl.concat([verdicts.filter(~pl.col("right")), given]), verdicts["item"]
    )

    picks = answered_picks(workspace)
    images = workspace.items.table().drop_nulls("path").sort("item")
    images = images.with_columns(
        unit=pl.coalesce("group", "item"),
        random=pl.col("item").is_in(picks.filter(how="random")["item"].implode()),
        answered=pl.col("item").is_in(pl.concat([picks["item"], given["item"]]).implode()),
    )
    labelled = images.filter(pl.col("item").is_in(people.items().implode()))
    fits = policy.learn or policy.sensitivity is not None
    training = labelled if fits else labelled.clear()
    test: list[LabelledImage] = []
    counts = {"labelled": labelled.height, "held_out": 0}
    if policy.precision is not None:
        usable = pl.col("random") & pl.col("item").is_in(_complete(truth).implode())
        usable &= ~pl.col("item").is_in(given["item"].implode())
        drawn = pl.Series([is_held_out(unit) for unit in training["unit"]], dtype=pl.Boolean)
        training = training.filter(~(usable.all().over("unit") & drawn))
        fitted_on = [*training["unit"], *(frozen["units"] if frozen else [])]
        unseen = images.filter("random", ~pl.col("unit").is_in(fitted_on))
        gold = gold_truth(workspace, classes)
        audited = unseen.filter(pl.col("item").is_in(_complete(gold).implode()))
        test = [*people.marked(unseen.filter(usable)), *HumanLabels(gold).marked(audited)]
        counts |= {"held_out": labelled.height - training.height, "gold": audited.height}
    return Supervision(people.marked(_most_wanted(training, truth)), test, frozen, counts)


def _complete(truth: Batch) -> pl.Series:
    return truth.items.filter(any_along(truth.coverage == FULL, 1))


def _most_wanted(images: pl.DataFrame, truth: Batch) -> pl.DataFrame:
    """A bounded number: answers before imported labels, and of each some of every class first.

    Ids are hashes, so their order is a random one that stays the same from run to run.
    """
    boxed = truth.boxes.select("class", item=truth.items.gather(truth.boxes["image"])).unique()
    boxed = boxed.join(images, on="item", how="semi")
    quota = _MOST_IMAGES / (2 * len(truth.classes))
    firsts = boxed.filter(pl.col("item").rank().over("class") <= max(quota, 1))["item"]
    order = [~pl.col("answered"), ~pl.col("item").is_in(firsts.implode()), pl.col("item")]
    return images.sort(order).head(_MOST_IMAGES)


def _frozen(workspace: Workspace, policy: Policy) -> dict[str, Any] | None:
    run = workspace.runs.latest() if policy.sensitivity is not None else None
    record = run.manifest.get("sensitivity") if run else None
    return record if record and record["threshold"] is not None else None


def _examples(
    workspace: Workspace, ontology: Ontology, classes: Sequence[str], progress: Progress
) -> list[tuple[Any, ...]]:
    """The boxes that labelwright.yaml gives in place of a name, as rows of VERDICTS."""
    rows = []
    for name in classes:
        for text in ontology.get(name).examples:
            image, box = split_example(text)
            item = example_image(workspace, image)
            if item is None:
                fault = (
                    "is not on one of the project's images. Give a path from the project's folder"
                )
            elif box[0] >= (item.width or 0) or box[1] >= (item.height or 0):
                fault = f"lies outside its image of {item.width} x {item.height}. Give pixels"
            elif gold_or_copy(workspace, pl.Series([item.id]), progress).any():
                fault = "is on a gold image, which nothing may learn from. Choose another"
            else:
                rows.append((item.id, name, *box, True))
                continue
            raise LabelwrightError(f"The example {text!r} of class {name!r} {fault}.")
    return rows


class HumanLabels:
    """People's labels by image: a batch, and single boxes that are right or wrong."""

    def __init__(
        self,
        truth: Batch,
        singles: pl.DataFrame | None = None,
        judged: Sequence[str] | pl.Series = (),
    ) -> None:
        self._truth, self._judged = truth, set(judged)
        boxes = truth.boxes.filter("keep").with_columns(
            kind=pl.when("ignore").then(REGION).otherwise(OBJECT)
        )
        boxes = boxes.with_columns(item=truth.items.gather(boxes["image"]))
        self._singles = VERDICTS.to_frame() if singles is None else singles
        extra = self._singles.with_columns(kind=pl.when("right").then(OBJECT).otherwise(REFUSED))
        columns = ("item", "class", *CORNERS, "kind")
        self._boxes = pl.concat([boxes.select(columns), extra.select(columns)])

    def items(self) -> pl.Series:
        """The ids of the images of which anything is known. Some may repeat."""
        known = self._truth.items.filter(any_along(self._truth.coverage != UNKNOWN, 1))
        return pl.concat([known, self._singles["item"]])

    def marked(self, images: pl.DataFrame) -> list[LabelledImage]:
        """These rows of the items' table, each with its human labels."""
        truth = self._truth
        wanted = self._boxes.filter(pl.col("item").is_in(images["item"].implode()))
        by_item = wanted.partition_by("item", as_dict=True)
        found = []
        rows = positions(images["item"], truth.items)
        for item, row in zip(as_items(images), rows, strict=True):
            own = by_item.get((item.id,), wanted.clear())
            columns, kinds = truth.columns_of(own), own["kind"].to_numpy()
            coverage = (
                truth.coverage[row].copy() if row >= 0 else np.full(len(truth.classes), UNKNOWN)
            )
            np.maximum.at(coverage, columns[kinds == OBJECT], PARTIAL)
            marks = HumanBoxes(coverage, corners(own), columns, kinds, item.id in self._judged)
            found.append(LabelledImage(item, marks))
        return found
