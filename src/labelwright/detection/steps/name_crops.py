"""Give the boxes that are left at a parent class the name of the nearest human-labelled crops."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from labelwright.core import pictures
from labelwright.core.arrays import Floats
from labelwright.core.boxes import CORNERS, corners
from labelwright.core.errors import ImageError
from labelwright.core.evidence import (
    ABSTAINED,
    ANSWERED,
    CLAIMS,
    FAILED,
    LOOKS,
    Evidence,
    SourceInfo,
)
from labelwright.core.items import Item, fingerprint
from labelwright.core.ontology import Ontology
from labelwright.core.tables import table
from labelwright.detection.steps.decide import BoxDraft, add_sources
from labelwright.detection.steps.supervision import LabelledImage
from labelwright.methods.human_boxes import OBJECT
from labelwright.methods.nearest_crops import nearest_class, renamed
from labelwright.methods.operating_point import LOWEST_THRESHOLD
from labelwright.pipeline.worker import WorkerSpec
from labelwright.sources.checkpoint import Checkpoint, locate
from labelwright.sources.dinov2 import CropEmbedder
from labelwright.store.cache import CacheWriter

_MOST_CROPS_A_CLASS, _MOST_CROPS_AN_IMAGE = 30, 5


@dataclass(frozen=True)
class NameCrops:
    """The run step that sets a box's class from the human-labelled crops most like it."""

    model: str
    spec: WorkerSpec
    labelled: Sequence[LabelledImage]

    def run(self, draft: BoxDraft) -> None:
        """Name the crops. The model is fetched only if people boxed two classes of one parent."""
        classes, workspace = draft.manifest["coverage"]["classes"], draft.workspace
        if not (references := _reference_boxes(self.labelled, classes, draft.ontology)):
            return
        checkpoint = locate(self.model, workspace.root)
        embedder = CropEmbedder(checkpoint, self.spec.on_driver().placement.runtime)
        namer = _CropNamer(checkpoint, embedder, draft.cache, references, draft.ontology)
        add_sources(draft, namer.info)
        for number, candidates in enumerate(draft.candidates):
            verdicts = namer.examine(candidates, workspace.items.get)
            if verdicts.looks.height:
                draft.tables.append_evidence(verdicts)
                draft.candidates.replace(number, renamed(candidates, verdicts.claims))


def _reference_boxes(
    training: Sequence[LabelledImage], classes: Sequence[str], ontology: Ontology
) -> dict[str, list[tuple[Item, Floats]]]:
    """People's boxes of each class that shares a parent with another that they boxed."""
    boxes: dict[str, list[tuple[Item, Floats]]] = {}
    for column, name in enumerate(classes):
        room = _MOST_CROPS_A_CLASS if ontology.get(name).parent else 0
        for one in training:
            if room and len(own := one.marks.of(OBJECT, column)[: min(room, _MOST_CROPS_AN_IMAGE)]):
                boxes.setdefault(name, []).append((one.item, own))
                room -= len(own)
    roots = [ontology.lineage(name)[-1] for name in boxes]
    return {n: own for n, own in boxes.items() if roots.count(ontology.lineage(n)[-1]) > 1}


class _CropNamer:
    """The model loads, and a crop is embedded, only when a box needs it, and then only once."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        embedder: CropEmbedder,
        cache: CacheWriter,
        references: Mapping[str, Sequence[tuple[Item, Floats]]],
        ontology: Ontology,
    ) -> None:
        self._embedder, self._cache, self._ontology = embedder, cache, ontology
        self._references = references
        self._embedded: dict[str, list[tuple[str, Floats]]] = {}
        self._key = fingerprint(checkpoint.revision, embedder.settings)
        crops = {n: [(item.id, b.tolist()) for item, b in own] for n, own in references.items()}
        self.info = SourceInfo(
            name="namer",
            role="namer",
            model=checkpoint.name,
            revision=checkpoint.revision,
            fingerprint=fingerprint(self._key, crops),
            family=embedder.family,
            trained_on=embedder.trained_on,
            settings={"crops": {n: sum(len(b) for _, b in own) for n, own in crops.items()}},
        )

    def examine(self, candidates: pl.DataFrame, items: Callable[[str], Item]) -> Evidence:
        """Verdicts `about` the detector's claims. Both likeliest classes must have human crops."""
        known = list(self._references)
        parents = {parent for name in known for parent in self._ontology.lineage(name)[1:]}
        open_boxes = candidates.filter(
            "classes_compete",
            pl.col("score") >= LOWEST_THRESHOLD,
            pl.col("name").is_in(parents),
            pl.col("classes").list.head(2).list.set_difference(known).list.len() == 0,
        )
        looks: list[tuple[Any, ...]] = []
        claims = []
        for (item,), boxes in open_boxes.group_by("item", maintain_order=True):
            try:
                verdicts = self._verdicts(items(item), boxes)
                status = ANSWERED if verdicts else ABSTAINED
                reason = f"named {len(verdicts)} of {boxes.height} by the nearest human crops"
            except ImageError as error:
                verdicts, status, reason = [], FAILED, str(error)
            looks.append((item, self.info.name, known, status, False, reason, []))
            claims += verdicts
        columns = {
            key: [claim[key] for claim in claims]
            for key in ("item", "claim", "about", "class", "score", *CORNERS)
        }
        defaults = {"source": self.info.name, "view": 0, "cut": False}
        return Evidence(pl.DataFrame(looks, LOOKS, orient="row"), table(CLAIMS, columns, defaults))

    def _verdicts(self, item: Item, boxes: pl.DataFrame) -> list[dict[str, Any]]:
        verdicts: list[dict[str, Any]] = []
        for row, crop in zip(boxes.to_dicts(), self._vectors(item, corners(boxes)), strict=True):
            rivals = {
                name: vectors
                for name in row["classes"]
                if name in self._references and row["name"] in self._ontology.lineage(name)[1:]
                if (vectors := self._crops_of(name, item.id)) is not None
            }
            if len(rivals) > 1 and (nearest := nearest_class(crop, rivals)):
                named = {"class": nearest[0], "score": nearest[1], "about": row["claim"]}
                verdicts.append({**row, **named, "claim": len(verdicts)})
        return verdicts

    def _crops_of(self, name: str, asking: str) -> Floats | None:
        """Never those of the asking image, whose labels the machine's are to check."""
        if name not in self._embedded:
            self._embedded[name] = []
            for item, boxes in self._references[name]:
                with suppress(ImageError):
                    self._embedded[name].append((item.id, self._vectors(item, boxes)))
        others = [vectors for item, vectors in self._embedded[name] if item != asking]
        return np.vstack(others) if others else None

    def _vectors(self, item: Item, boxes: Floats) -> Floats:
        entry = self._cache.cache.get(self._key, item.id)
        known = (
            dict(zip(map(tuple, entry["boxes"]), entry["vectors"], strict=True)) if entry else {}
        )
        wanted = [tuple(box) for box in np.rint(boxes).astype(int)]
        if missing := [box for box in wanted if box not in known]:
            assert item.path is not None, "a job's images all have files"
            vectors = self._embedder.embed(pictures.load(item.path), np.array(missing))
            known |= zip(missing, vectors, strict=True)
            arrays = {"boxes": np.array(list(known)), "vectors": np.stack(list(known.values()))}
            self._cache.commit(item.id, {self._key: arrays})
        return np.stack([known[box] for box in wanted])
