"""What a reviewer is shown on an image: the run's candidates, and the boxes that people gave."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from labelwright.annotations.consensus import matched
from labelwright.core.boxes import CORNERS
from labelwright.core.labels import REASONS, REJECTED
from labelwright.detection.labels.batches import translator
from labelwright.detection.labels.dataset_layers import dataset_layers
from labelwright.detection.review.answer_files import batch_opinions
from labelwright.methods.comparison import merge_truth
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.naming import SAME_BOX_IOU
from labelwright.methods.overlay import REJECTED_IOU
from labelwright.store.answers import MARK_COLUMNS, Mark, Opinion
from labelwright.store.workspace import Workspace

_IMAGES_KEPT = 2000
_LEAST_SHARE = 0.05


@dataclass(frozen=True, slots=True)
class Candidate:
    mark: Mark
    score: float
    state: str
    keep: bool
    reasons: list[str]
    alternatives: list[tuple[str, float]]
    """The other classes claimed for the box, each with its share."""


class Proposals:
    """The latest run and the added datasets as they stood when this was made."""

    def __init__(self, workspace: Workspace, classes: Sequence[str]) -> None:
        self.classes = list(classes)
        self._run = workspace.runs.latest()
        self._translate = translator(workspace.ontology(), classes)
        self._candidates: OrderedDict[str, list[Candidate]] = OrderedDict()
        self._hinted: dict[str, set[str]] = {}
        self.has_text = bool(workspace.file.settings.regions)
        self.labelled: dict[str, Opinion] = {}
        """What people's datasets say of each image."""
        if batches := dataset_layers(
            workspace, workspace.datasets.all("human"), classes, self._translate
        ):
            self.labelled = batch_opinions(merge_truth(batches, classes))

    def has(self, item: str) -> bool:
        return item in self._candidates

    def load(self, items: Sequence[str]) -> None:
        """Reading many images' candidates costs little more than reading one's."""
        found: dict[str, list[Candidate]] = {item: [] for item in items if not self.has(item)}
        if found and self._run:
            labels = self._run.rows_of("labels", list(found))
            for row in labels.filter(pl.col("state") != REJECTED).iter_rows(named=True):
                names = self._translate(row["class"])
                if "unlocated" in row["reasons"]:
                    self._hinted.setdefault(row["item"], set()).update(names[:1])
                elif names:
                    found[row["item"]].append(self._candidate(row, names[0]))
        while self._candidates and len(self._candidates) + len(found) > _IMAGES_KEPT:
            self._candidates.popitem(last=False)
        self._candidates.update(found)

    def candidates(self, item: str) -> list[Candidate]:
        self.load([item])
        return self._candidates[item]

    def hinted(self, item: str) -> list[str]:
        """The classes that a hint says are on the page, and that nothing found."""
        return sorted(self._hinted.get(item, ()))

    def open_candidates(self, item: str, known: Opinion) -> list[Candidate]:
        """Those on which `known` has not spoken."""
        candidates = [c for c in self.candidates(item) if c.mark.name not in known.complete]
        if not (known.boxes or known.rejected):
            return candidates
        marks, objects = [c.mark for c in candidates], [m for m in known.boxes if not m.ignore]
        spoken = matched(marks, objects, SAME_OBJECT_IOU)
        spoken |= matched(marks, objects, SAME_BOX_IOU, same_class=False)
        spoken |= matched(marks, known.rejected, REJECTED_IOU)
        return [candidate for candidate, done in zip(candidates, spoken, strict=True) if not done]

    def in_current_names(self, opinion: Opinion) -> Opinion:
        """Under the names that the classes have now, and without classes that are not asked for."""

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

    def _candidate(self, row: dict[str, Any], name: str) -> Candidate:
        x1, y1, x2, y2 = (round(row[corner], 2) for corner in CORNERS)
        shares = zip(row["classes"], row["probabilities"], strict=True)
        return Candidate(
            mark=Mark(name=name, box=(x1, y1, x2, y2), **{key: row[key] for key in MARK_COLUMNS}),
            score=round(row["score"], 3),
            state=row["state"],
            keep=row["keep"],
            reasons=[REASONS[reason][1] for reason in row["reasons"]],
            alternatives=[
                (other, round(share, 3))
                for other, share in shares
                if other != name and other in self.classes and share >= _LEAST_SHARE
            ],
        )
