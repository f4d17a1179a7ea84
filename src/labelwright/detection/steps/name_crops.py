"""The step that classifies the crops of doubtful candidates, embedding each crop at most once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PIL import Image

from labelwright.core.arrays import Arrays, Floats, Ints
from labelwright.core.boxes import area, box_centres, box_sizes
from labelwright.core.detections import Detections
from labelwright.core.evidence import SourceInfo
from labelwright.core.items import fingerprint
from labelwright.core.ontology import ObjectClass, Ontology, name_key
from labelwright.detection.steps.candidates import Assessor
from labelwright.methods.assessment import Assessed
from labelwright.methods.crop_classifier import CropClassifier
from labelwright.methods.fusion import NAMER
from labelwright.methods.overlaps import near_twins
from labelwright.pipeline.item_steps import Entries, ItemStep, StepOutput, WorkItem
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.dinov2 import CropEmbedder
from labelwright.sources.siglip import Siglip, class_prompts

# What a wrong box tends to show. A crop is of none of the classes as far as it looks like these.
_BACKGROUNDS = (
    *("the background", "a wall", "the floor", "the ground", "a road", "grass", "the sky", "water"),
    *("a plain surface", "a texture", "a blur", "a shadow", "a room", "a street", "a building"),
    "trees",
)
# A crop takes in this much more than its box, as a share and then in pixels.
_MARGIN, _MARGIN_PIXELS = 1.1, 8
# A candidate is worth a crop from this chance of being an object, if its class is in doubt or
# its being one is. Each tile gets at most so many crops for each of the two.
_PROMISING, _SURE_OBJECT, _SURE_CLASS = 0.1, 0.75, 0.85
_MOST_TO_NAME, _MOST_TO_CONFIRM = 40, 6
_CLASSES_CLAIMED = 4
# Objects under this many pixels a side have no detail that a small crop would lose.
_SMALL_OBJECT, _SMALL_SIDE = 56, 128


@dataclass(frozen=True, kw_only=True)
class NameCrops(ItemStep):
    """The item step that names and rescores candidates by their crops."""

    checkpoint: Checkpoint = field()
    needs: str | None = "detector"
    side: int | None = None
    """Of the square that a crop is stretched to, in pixels. None is the model's own."""
    classifier: CropClassifier | None = None
    phrases: Sequence[str] = ()
    """What the classifier's texts for none of the classes say."""
    assessor: Assessor | None = None
    """What picks the candidates, from the other sources."""
    wanted: Mapping[str, Floats] = field(default_factory=dict)
    """Boxes to embed for the driver, by item."""

    @cached_property
    def embedder(self) -> Siglip | CropEmbedder:
        """The model. DINOv2 reads no text, so it names only what people have named."""
        is_dino = self.checkpoint.model_type == "dinov2"
        return (CropEmbedder if is_dino else Siglip)(self.checkpoint, self.runtime)

    @property
    def info(self) -> SourceInfo:
        """The source, which is stored as `namer`."""
        return SourceInfo(
            name=NAMER,
            role="namer",
            model=self.checkpoint.name,
            revision=self.checkpoint.revision,
            fingerprint=self.cache_key,
            family=self.embedder.family,
            trained_on=self.embedder.trained_on,
            settings={**self.embedder.settings, "side": self.side or self.embedder.side},
        )

    @property
    def cache_key(self) -> str:
        """The key of its embeddings, which no class name is part of."""
        return fingerprint(
            self.embedder.key, None if self.side == self.embedder.side else self.side
        )

    def zero_shot(self, classes: Sequence[ObjectClass], ontology: Ontology) -> "NameCrops":
        """The step with a classifier that goes by the classes' names and descriptions alone."""
        if not isinstance(self.embedder, Siglip):
            texts = np.zeros((len(classes) + 1, self.embedder.dimensions), np.float32)
            return self.given(classifier=CropClassifier.of(texts, len(classes)), phrases=("none",))
        words = {word for one in classes for p in one.phrases for word in name_key(p).split()}
        phrases = [p for p in _BACKGROUNDS if not {(w := p.split()[-1]), w.rstrip("s")} & words]
        prompts = [class_prompts(entry, ontology) for entry in classes]
        prompts += [[f"a photo of {phrase}."] for phrase in phrases]
        texts = self.embedder.class_vectors(prompts)
        return self.given(classifier=CropClassifier.of(texts, len(classes)), phrases=tuple(phrases))

    def run(self, work: WorkItem) -> StepOutput:
        """For each doubtful candidate, its likeliest classes and the chance that it is of none."""
        views, classifier = work.outcome.outputs["detector"].views, self.classifier
        if (wanted := self.wanted.get(work.item.id)) is not None:
            self._vectors(work, wanted)
        found = self.assessor(work.outcome) if self.assessor else None
        rows = self.doubtful(found, len(views)) if found else np.zeros(0, int)
        if not (found and classifier and len(rows)):
            return StepOutput(
                Detections.none(), views[:1], rows, note="no box needed a closer look"
            )
        shares, nearest = classifier.shares(self._vectors(work, found.boxes[rows]), work.item.id)
        best = np.argsort(-shares[:, :-1], axis=1)[:, :_CLASSES_CLAIMED]
        classes = np.column_stack([best, np.full(len(rows), -1)])
        scores, each = np.take_along_axis(shares, classes, axis=1).ravel(), classes.shape[1]
        claims = Detections.on_whole_image(
            found.boxes[rows].repeat(each, 0), scores, classes.ravel()
        )
        texts = [t for phrase in nearest for t in (*[None] * (each - 1), self.phrases[phrase])]
        about, note = found.columns["claim"][rows].repeat(each), f"{len(rows)} of the boxes' crops"
        return StepOutput(claims, views[:1], about, columns={"text": texts}, note=note)

    def doubtful(self, found: Assessed, tiles: int) -> Ints:
        """The candidates on which a crop could change the label."""
        assert self.assessor
        promising = np.flatnonzero(found.existence >= _PROMISING)
        promising = promising[np.argsort(-found.existence[promising], kind="stable")]
        # A specialist at home knows its classes better than a crop can tell them.
        promising = promising[~np.isin(found.classes[promising], self.assessor.fusion.vouched)]
        to_name = found.shares[promising].max(axis=1) < _SURE_CLASS
        to_confirm = promising[~to_name & (found.existence[promising] < _SURE_OBJECT)]
        chosen = promising[to_name][: _MOST_TO_NAME * tiles], to_confirm[: _MOST_TO_CONFIRM * tiles]
        return np.sort(np.concatenate(chosen))

    def embedded(self, cache: Entries, item: str, boxes: Floats) -> Floats:
        """The cached embeddings of an image's boxes, and all 0 for a box that has none."""
        known = cache.get(self.cache_key, item) or self._no_crops()
        vectors = np.vstack(
            [known["vectors"], np.zeros(self.embedder.dimensions)], dtype=np.float32
        )
        return vectors[near_twins(boxes, known["boxes"])]

    def _vectors(self, work: WorkItem, boxes: Floats) -> Floats:
        known = work.stored(self.cache_key) or self._no_crops()
        missing = boxes[near_twins(boxes, known["boxes"]) < 0].astype(np.float32)
        # Of twins among themselves, the first serves both.
        if len(missing := missing[np.unique(near_twins(missing, missing).clip(min=0))]):
            crops = [_crop(work.pixels, box) for box in missing]
            vectors = self.embedder.embed_images(crops, self.side).astype(np.float16)
            new = {"boxes": missing, "vectors": vectors}
            known = work.store(self.cache_key, {n: np.vstack([known[n], new[n]]) for n in new})
        return known["vectors"][near_twins(boxes, known["boxes"])].astype(np.float32)

    def _no_crops(self) -> Arrays:
        vectors = np.zeros((0, self.embedder.dimensions), np.float16)
        return {"boxes": np.zeros((0, 4), np.float32), "vectors": vectors}


def side_for(boxes: Floats) -> int | None:
    """A smaller and quicker side for the crops, if boxes like these are small."""
    return _SMALL_SIDE if len(boxes) and np.median(area(boxes)) < _SMALL_OBJECT**2 else None


def _crop(image: Image.Image, box: Floats) -> Image.Image:
    """The box with a margin. A thin one is widened, or stretching it would leave only streaks."""
    size = box_sizes(box[None])[0]
    half = (np.maximum(size, size.max() / 3) * _MARGIN + _MARGIN_PIXELS) / 2
    centre = box_centres(box[None])[0]
    x1, y1, x2, y2 = np.rint([*(centre - half), *(centre + half)]).clip(0, image.size * 2).tolist()
    return image.crop((x1, y1, max(x2, x1 + 1), max(y2, y1 + 1)))
