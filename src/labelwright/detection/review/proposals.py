"""What a reviewer is shown on an image: machines' candidates, and the boxes that people gave."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from labelwright.annotations.consensus import amended, consensus, matched, partners
from labelwright.core.boxes import CORNERS
from labelwright.core.geometry import DESCRIBING
from labelwright.core.labels import ACCEPTED, LABELS, REJECTED, reasons_in_words
from labelwright.detection.labels.batches import translator
from labelwright.detection.labels.current import SAME_BOX, CurrentLabels, Scope
from labelwright.detection.labels.dataset_layers import dataset_layers
from labelwright.detection.labels.opinions import batch_opinions, with_later_details
from labelwright.methods.comparison import merge_truth
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.naming import SAME_BOX_IOU
from labelwright.methods.overlay import REJECTED_IOU
from labelwright.store.answers import MARK_COLUMNS, Answer, Mark, Opinion
from labelwright.store.workspace import Workspace

_IMAGES_KEPT = 2000
_LEAST_SHARE = 0.05


@dataclass(frozen=True, slots=True)
class Candidate:
    """A machine's box, as a reviewer is asked to judge it."""

    mark: Mark
    score: float
    state: str
    keep: bool
    reasons: list[str]
    alternatives: list[tuple[str, float]]
    """The other classes claimed for the box, each with its share."""


class Proposals:
    """The machines' current labels, read a few images at a time, and people's datasets."""

    def __init__(self, workspace: Workspace, classes: Sequence[str]) -> None:
        self.workspace, self.classes = workspace, list(classes)
        """A caller that keeps this between connections gives it the open `workspace`."""
        self._translate = translator(workspace.ontology(), classes)
        self._candidates: OrderedDict[str, list[Candidate]] = OrderedDict()
        self._hinted: dict[str, set[str]] = {}
        self.has_text = bool(workspace.file.settings.regions)
        self._labelled: dict[str, Opinion] = {}

    def has(self, item: str) -> bool:
        """Whether an image's candidates are loaded."""
        return item in self._candidates

    def load(self, items: Sequence[str]) -> None:
        """Read these images' boxes, which costs little more than reading one's."""
        for item in filter(self.has, items):
            self._candidates.move_to_end(item)
        found: dict[str, list[Candidate]] = {item: [] for item in items if not self.has(item)}
        for row in self._machine_boxes(list(found)).iter_rows(named=True) if found else ():
            if "unlocated" in (row["reasons"] or ()):
                self._hinted.setdefault(row["item"], set()).add(row["class"])
            elif "not_understood" not in (row["reasons"] or ()):
                found[row["item"]].append(self._candidate(row, row["class"]))
        while self._candidates and len(self._candidates) + len(found) > _IMAGES_KEPT:
            self._labelled.pop(self._candidates.popitem(last=False)[0], None)
        self._candidates.update(found)
        if found and (stored := self.workspace.datasets.all("human")):
            among = pl.Series("item", list(found), pl.String).sort()
            layers = dataset_layers(self.workspace, stored, self.classes, self._translate, among)
            self._labelled |= batch_opinions(merge_truth(layers, self.classes))

    def labelled(self, item: str) -> Opinion:
        """What people's datasets say of an image."""
        self.load([item])
        return self._labelled.get(item, Opinion())

    def answered(self, item: str, answers: Sequence[Answer]) -> Opinion:
        """What these answers on an image agree on, with what later datasets add to its objects."""
        agreed = {item: consensus(answers).opinion}
        return self.in_current_names(with_later_details(self.workspace, agreed, answers)[item])

    def with_machine_masks(self, item: str, marks: Sequence[Mark]) -> list[Mark]:
        """People's marks, with the segmenter's mask on each that never had one."""
        if not (marks and self.workspace.file.settings.masks):
            return list(marks)
        stored = self.workspace.masks.read(pl.Series([item])).drop_nulls("mask")
        made = {rounded(box): mask for *box, mask in stored.select(*CORNERS, "mask").iter_rows()}
        return [
            mark.model_copy(update={"mask": mask}).suggested()
            if not (mark.mask or mark.mask_by or mark.ignore)
            and (mask := made.get(rounded(mark.box)))
            else mark
            for mark in marks
        ]

    def candidates(self, item: str) -> list[Candidate]:
        """The boxes that machines offer on an image."""
        self.load([item])
        return self._candidates[item]

    def hinted(self, item: str) -> list[str]:
        """The classes that a hint says are on the page, and that nothing found."""
        return sorted(self._hinted.get(item, ()))

    def open_candidates(self, item: str, known: Opinion) -> list[Candidate]:
        """The candidates that `known` neither confirms nor rules out."""
        candidates = [c for c in self.candidates(item) if c.mark.name not in known.complete]
        if not (known.boxes or known.rejected):
            return candidates
        marks, objects = [c.mark for c in candidates], [m for m in known.boxes if not m.ignore]
        spoken = matched(marks, objects, SAME_OBJECT_IOU)
        spoken |= matched(marks, objects, SAME_BOX_IOU, same_class=False)
        spoken |= matched(marks, known.rejected, REJECTED_IOU)
        return [candidate for candidate, done in zip(candidates, spoken, strict=True) if not done]

    def in_current_names(self, opinion: Opinion) -> Opinion:
        """The opinion under the classes' present names, without those that are not asked for."""

        def renamed(marks: Sequence[Mark]) -> tuple[Mark, ...]:
            return tuple(
                mark.model_copy(update={"name": name})
                for mark in marks
                for name in (self._translate(mark.name)[:1] if mark.name else [None])
            )

        return Opinion(
            boxes=renamed(opinion.boxes),
            rejected=renamed(opinion.rejected),
            complete=tuple(name for own in opinion.complete for name in self._translate(own)),
        )

    def _machine_boxes(self, items: list[str]) -> pl.DataFrame:
        """Every box that machines offer. Those of the run have its reasons and shares."""
        scope = Scope(self.classes, only="machine", rejected=True, items=items)
        view = CurrentLabels(self.workspace, scope)
        boxes = view.boxes().filter(~pl.col("ignore"), pl.col("state").ne_missing(REJECTED))
        labels = view.run.among(view.items).scan("labels") if view.run else LABELS.to_frame().lazy()
        told = "reasons", "runner_up", "classes", "probabilities"
        details = labels.select(*SAME_BOX, "class", *told).collect()
        names = {own: to[0] for own in details["class"].unique() if (to := view.translate(own))}
        details = details.with_columns(pl.col("class").replace(names))
        keys = [*SAME_BOX, "class"]
        return boxes.join(details.unique(keys), keys, "left", maintain_order="left")

    def _candidate(self, row: dict[str, Any], name: str) -> Candidate:
        x1, y1, x2, y2 = (round(row[corner], 2) for corner in CORNERS)
        shares = zip(row["classes"] or (), row["probabilities"] or (), strict=True)
        mark = Mark(name=name, box=(x1, y1, x2, y2), **{key: row[key] for key in MARK_COLUMNS})
        return Candidate(
            mark=mark.suggested(),
            score=1.0 if row["score"] is None else round(row["score"], 3),
            state=row["state"] or ACCEPTED,
            keep=row["keep"],
            reasons=list(reasons_in_words(row).values()),
            alternatives=[
                (other, round(share, 3))
                for other, share in shares
                if other != name and other in self.classes and share >= _LEAST_SHARE
            ],
        )


def rounded(box: Sequence[float]) -> tuple[float, ...]:
    """A box as it can be compared: a table holds float32, and a suggestion has two decimals."""
    return tuple(round(float(np.float32(value)), 2) for value in box)


def with_known_details(
    workspace: Workspace, classes: Sequence[str], opinions: Mapping[str, Opinion]
) -> dict[str, Opinion]:
    """A file's opinions, with what people gave the same objects before and the file can't say.

    So an answer in a format of boxes takes no mask, angle, keypoint or attribute away.
    """
    held = {name for one in opinions.values() for mark in one.boxes for name in mark.columns()}
    lacking, proposals = set(DESCRIBING) - held, Proposals(workspace, classes)
    items, completed = list(opinions), {}
    for start in range(0, len(items), _IMAGES_KEPT):
        proposals.load(part := items[start : start + _IMAGES_KEPT])
        for item in part:
            answered = proposals.answered(item, workspace.answers.standing(item=item))
            known = amended(proposals.labelled(item), answered)
            marks = opinions[item].boxes
            pairs = zip(marks, partners(marks, known.boxes), strict=True)
            boxes = tuple(mark.filled_from(old, lacking) if old else mark for mark, old in pairs)
            completed[item] = opinions[item].model_copy(update={"boxes": boxes})
    return completed
