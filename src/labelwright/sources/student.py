"""A trained student as a detector, so that it can label images and fill gaps."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from PIL import Image

from labelwright.core.arrays import Arrays, Floats
from labelwright.core.errors import ImageError, LabelwrightError, listed
from labelwright.core.evidence import OWN_THRESHOLD
from labelwright.core.items import fingerprint
from labelwright.core.ontology import ObjectClass, exact_key, name_key
from labelwright.core.region_rules import OcrSettings
from labelwright.methods.pages.page import Page
from labelwright.ocr.paddle import unreadable
from labelwright.sources.batching import turn_on
from labelwright.sources.checkpoint import Checkpoint, locate
from labelwright.sources.loading import Lazy, library_versions
from labelwright.sources.protocol import DetectorCard, Runtime
from labelwright.store.student_classes import LearnedNames
from labelwright.training.settings import (
    DETAIL_BACKBONE,
    USUAL_THRESHOLD,
    StudentConfig,
    read_threshold,
)

if TYPE_CHECKING:
    from labelwright.training import PageStudent, Student
    from labelwright.training.base import BaseStudent


class StudentDetector:
    """A trained student as a detector.

    It looks for the classes that it learned, by name or alias, and abstains on the rest.
    """

    def __init__(
        self, checkpoint: Checkpoint, classes: Sequence[ObjectClass], runtime: Runtime
    ) -> None:
        config = StudentConfig.read(checkpoint.folder)
        changes = LearnedNames.read(checkpoint.folder).changes
        learned = [changes.get(name, name) for name in config.classes]
        exact, alike = dict[str, list[int]](), dict[str, list[int]]()
        for column, name in enumerate(learned):
            exact.setdefault(exact_key(name), []).append(column)
            alike.setdefault(name_key(name), []).append(column)
        self._columns: dict[str, list[int]] = {}
        for entry in classes:
            spellings = (entry.name, *entry.aliases)
            found = (exact.get(exact_key(s)) or alike.get(name_key(s), []) for s in spellings)
            if columns := sorted({column for own in found for column in own}):
                self._columns[entry.name] = columns
        if not self._columns:
            raise LabelwrightError(
                f"Student {checkpoint.name} learned {listed(learned)}, and none of "
                f"{listed(entry.name for entry in classes)}. Choose another model, or add an alias."
            )
        versions = library_versions("torch", "pillow")
        # A student for pages runs OCR only for the classes that need it.
        asked = sorted({config.classes[n] for own in self._columns.values() for n in own})
        self._asked = asked if config.for_pages else []
        threshold = read_threshold(checkpoint.folder)
        tuned = {} if threshold == USUAL_THRESHOLD else {OWN_THRESHOLD: threshold}
        self.card = DetectorCard(
            classes=tuple(self._columns),
            family=config.model_type,
            trained_on=config.trained_on,
            pivot=USUAL_THRESHOLD,
            observation_key=fingerprint(checkpoint.revision, versions, *self._asked),
            settings={"columns": self._columns, **tuned, **versions},
            tiling="unwanted",
            calibrated=True,
        )
        self._runtime = runtime
        self._student = Lazy(checkpoint, lambda: _load(checkpoint, runtime))

    def observe(self, view: Image.Image, page: Page | None = None) -> Arrays:
        """The student's boxes and scores. `page` is the image's text, if that has been read."""
        if not self._asked:
            plain = self._student()
            with turn_on(self._runtime):
                boxes, scores = plain.candidates(view)
                found: Arrays = {"boxes": boxes, "scores": scores}
                if plain.has_masks:
                    masks = cast("Student", plain).masks(view, boxes, scores)
                    found["masks"] = np.frombuffer(json.dumps(masks).encode(), np.uint8)
            return found
        student = cast("PageStudent", self._student())
        fields = not set(student.fields).isdisjoint(self._asked)
        if fields and page is None:
            page = student.read(view)
            if fault := unreadable(page, OcrSettings()):
                raise ImageError(fault)
        with turn_on(self._runtime):
            boxes, scores = student.candidates(view, page, fields=fields)
        return {"boxes": boxes, "scores": scores}

    def read(self, observation: Arrays) -> tuple[Floats, Floats]:
        """The boxes, and their scores for the classes that were asked for."""
        scores = [observation["scores"][:, columns].max(1) for columns in self._columns.values()]
        return observation["boxes"], np.stack(scores, axis=1)

    def geometry(self, observation: Arrays) -> dict[str, list[str | None]]:
        """The boxes' masks, if the student has a mask head."""
        return (
            {"mask": json.loads(observation["masks"].tobytes())} if "masks" in observation else {}
        )


def locate_backbone(name: str | None, base: Path) -> list[Checkpoint]:
    """The files of a student's backbone: a ResNet, or a DINOv2 and the usual ResNet."""
    chosen = locate(name or DETAIL_BACKBONE, base)
    return [chosen, locate(DETAIL_BACKBONE)] if chosen.model_type == "dinov2" else [chosen]


def _load(checkpoint: Checkpoint, runtime: Runtime) -> "BaseStudent":
    import torch

    from labelwright.training import load_student

    torch.set_num_threads(runtime.threads)
    return load_student(checkpoint.folder, runtime.device)
