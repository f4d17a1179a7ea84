"""Survey a sample of the images, to fit the zero-shot sources to them with no labels.

It learns which prompts work on these images, adapts those, corrects the crop classifier's bias,
and weighs each specialist by how much at home it is.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from labelwright.core.arrays import Arrays, Bools, Floats, Ints, ranks_within
from labelwright.core.boxes import area, iou
from labelwright.core.items import Item
from labelwright.detection.steps.candidates import Assessor
from labelwright.detection.steps.detect import Detect
from labelwright.detection.steps.name_crops import NameCrops
from labelwright.methods import adaptation, probe
from labelwright.methods.class_bias import class_biases
from labelwright.methods.fusion import NAMER, Fusion
from labelwright.methods.operating_point import level
from labelwright.methods.proposals import PROMPTED, UNNAMED, Proposed, propose
from labelwright.pipeline.item_steps import ItemStep, Outcome
from labelwright.store.cache import ArrayCache

Examine = Callable[[Sequence[ItemStep], Sequence[Item], str], list[Outcome]]
"""Passes some images through some steps, under a name in the progress bar."""

# How many of a prompt's best boxes are shown to the crop classifier, and of all prompts' together.
_CROPS = {"detector": 6, "parents": 40, "objectness": 40}
_MOST_CROPS, _MOST_AN_IMAGE = 120, 3
# Fainter boxes are noise, and would be nearly all of them.
_FAINTEST, _MOST_BOXES = 0.002, 3_000
# A class whose name is confirmed, with scores of this level, needs no other prompt to find it.
_SERVED_LEVEL, _AT_HOME = 0.3, 0.45
# Nor does one whose parent's boxes give crops with this share for their likeliest class.
_NAMEABLE = 0.4
# A class's own name counts this much beside its parent's, and this much if it is not confirmed.
_NAME_BESIDE_PARENT, _UNCONFIRMED_NAME = 0.25, 0.1
# Objects under this many pixels a side have no detail that a small crop would lose.
_SMALL_OBJECT, _SMALL_SIDE = 56, 128
# The weights on whether there is an object, with a specialist at home, and then on its class. They
# are near those that `methods.calibration` fits on the fitting set of everyday photos.
_DETECTOR, _SPECIALIST, _CROP = 0.45, 0.7, 0.25
_NAMING = {"detector": 1.5, "parents": 1.0, "objectness": 1.0, "specialist": 1.0, NAMER: 1.0}
# A specialist that is less at home than this is not run, and from the second it vouches.
_WORTH_RUNNING, _VOUCHES = 0.15, 0.7
# A student may have learned from the detector, so their agreement says less.
_STUDENT = 0.6


@dataclass(frozen=True)
class Survey:
    """What a sample showed of the sources."""

    fusion: Fusion
    arrays: Arrays
    """Each adapted prompt's change by its source's name, the crops' `side`, the classifier's
    `biases`, and the embeddings of the `crops` that it was shown."""

    def applied_to(self, steps: Sequence[ItemStep], *, learning: bool) -> list[ItemStep]:
        """The steps as fitted, less those of no use. Learning may find a use for any prompt."""
        fitted: list[ItemStep] = []
        for step in steps:
            name = step.info.name
            if isinstance(step, NameCrops) and step.classifier:
                classifier = replace(step.classifier, biases=self.arrays["biases"])
                step = step.given(classifier=classifier, side=int(self.arrays["side"]) or None)
            elif isinstance(step, Detect) and name in self.arrays:
                step = step.given(adaptation=self.arrays[name])
            is_optional = step.info.role == "specialist" or (name in UNNAMED and not learning)
            fitted += [step] * (name in self.fusion.weights or not is_optional)
        return fitted


@dataclass(frozen=True)
class _Boxes:
    """One prompt's boxes on the sample, the likeliest first."""

    images: Ints
    boxes: Floats
    chances: Floats
    classes: Bools
    """The run's classes that the prompt stands for. (K,)."""

    def best(self, most: int) -> Ints:
        """Its best boxes, of which no one image has many."""
        each = max(_MOST_AN_IMAGE, most // max(len(np.unique(self.images)), 1))
        return np.flatnonzero(ranks_within(self.images) < each)[:most]


def survey(
    steps: Sequence[ItemStep],
    sample: Sequence[Item],
    assessor: Assessor,
    examine: Examine,
    cache: ArrayCache,
) -> Survey:
    """The survey of these steps on the `sample`."""
    finders = [step for step in steps if isinstance(step, Detect) and step.role != "verifier"]
    classes = len(assessor.classes)

    def look(
        with_steps: Sequence[ItemStep],
    ) -> tuple[dict[str, Proposed], dict[str, Floats], Bools]:
        seen = assessor.seen(examine(with_steps, sample, "Surveying"))
        images = {item: propose(one.findings, assessor.policy.box_features) for item, one in seen}
        fits = {
            step.info.name: _fit(images.values(), step) * np.isin(assessor.classes, step.looks_for)
            for step in finders
            if step.role == "specialist"
        }
        return images, fits, np.max([np.zeros(classes), *fits.values()], axis=0) >= _VOUCHES

    images, fits, vouched = look(finders)
    arrays: Arrays = {}
    prompts = {"detector": np.ones(classes)}
    if namer := next((step for step in steps if isinstance(step, NameCrops)), None):
        prompted = [step for step in finders if step.role in PROMPTED]
        items = [item for item in sample if item.id in images]
        given = items, [images[item.id] for item in items], examine, cache
        arrays, prompts = _Prompts(prompted, namer, *given).fit(vouched)
    if fits and "detector" in arrays:
        # A specialist that finds only the few boxes which a sunken detector was sure of is lost.
        _, fits, vouched = look([finders[0].given(adaptation=arrays["detector"]), *finders[1:]])
    fits = {name: fit for name, fit in fits.items() if fit.max() >= _WORTH_RUNNING}
    total = np.sum([np.zeros(classes), *fits.values()], axis=0)
    share = total.clip(max=1)
    weights = {name: own * (1 - share * (1 - _DETECTOR)) for name, own in prompts.items()}
    weights |= {name: _SPECIALIST * fit / total.clip(min=1) for name, fit in fits.items()}
    naming = {name: _NAMING[name] for name in prompts}
    # Names that need another prompt to find their objects can't tell them apart either.
    naming["detector"] *= round(float((prompts["detector"] == 1).mean()), 3)
    naming |= {
        name: _NAMING["specialist"] * round(float(fit.max()), 3) for name, fit in fits.items()
    }
    if namer:
        weights[NAMER], naming[NAMER] = np.full(classes, _CROP), _NAMING[NAMER]
    fusion = replace(
        assessor.fusion,
        weights={name: own.round(3).tolist() for name, own in weights.items()},
        naming=naming if len(naming) > 1 else assessor.fusion.naming,
        vouched=np.flatnonzero(vouched).tolist(),
    )
    return Survey(fusion, arrays)


def _fit(images: Iterable[Proposed], step: Detect) -> float:
    """How much at home a specialist is, judged on the classes that it knows."""
    name, pairs = step.info.name, [np.zeros((2, 0))]
    for image in images:
        for own in (one for one in image.sources if one.finding.source.name == name):
            chances, detector = np.zeros((2, image.count)), image.sources[0]
            known = own.finding.knows[detector.found.classes]
            np.maximum.at(chances[0], detector.proposal[known], detector.chances[known])
            np.maximum.at(chances[1], own.proposal, own.chances)
            pairs.append(chances)
    return adaptation.fit_of_specialist(*np.hstack(pairs)) * (_STUDENT if step.is_student else 1)


class _Prompts:
    """The detector's prompts on the sample, with the crop classifier as their judge."""

    def __init__(
        self,
        steps: Sequence[Detect],
        namer: NameCrops,
        items: Sequence[Item],
        images: Sequence[Proposed],
        examine: Examine,
        cache: ArrayCache,
    ) -> None:
        self._steps, self._namer = {step.role: step for step in steps}, namer
        self._items, self._images, self._examine, self._cache = items, images, examine, cache
        self._crops: dict[str, list[Floats]] = {role: [] for role in PROMPTED}

    def fit(self, vouched: Bools) -> tuple[Arrays, dict[str, Floats]]:
        """The arrays of a Survey, and each prompt's share in finding each class.

        A class is found by its own name where that works, else by its parent's, else by objectness.
        Classes that a specialist has `vouched` for need no other prompt.
        """
        assert self._namer.classifier
        named, classifier = self._boxes("detector"), self._namer.classifier
        arrays = {"side": np.array(self._side(named)), "biases": classifier.biases.copy()}
        self._namer = self._namer.given(side=int(arrays["side"]) or None)
        if not classifier.texts.any():
            return arrays, {"detector": np.ones(len(vouched))}
        # Where both detectors are at home, there is nothing to adapt.
        at_home = {n for n, own in named.items() if vouched[n] and level(own.chances) >= _AT_HOME}
        named = {column: own for column, own in named.items() if column not in at_home}
        by_name, strong, _ = self._adapt("detector", named, arrays)
        unserved = ~vouched & ~strong
        by_parent = by_objectness = np.zeros(len(vouched))
        if unserved.any():
            by_parent, _, nameable = self._adapt("parents", self._boxes("parents"), arrays)
            by_parent = by_parent * unserved
            # A parent's name may box whole groups, whose crops are of no one class.
            if (lacking := unserved & (by_parent * nameable < _NAMEABLE)).any():
                generic = {
                    n: replace(own, classes=lacking) for n, own in self._boxes("objectness").items()
                }
                by_objectness, _, better = self._adapt("objectness", generic, arrays)
                by_objectness = by_objectness * (better > nameable)
                by_parent = by_parent * (by_objectness == 0)
            role = (
                "objectness"
                if by_objectness.any()
                else "parents"
                if by_parent.any()
                else "detector"
            )
            arrays["biases"][np.flatnonzero(unserved)] = -self._biases(unserved, role)
        crops = [classifier.texts[:0], *(own for role in PROMPTED for own in self._crops[role])]
        arrays["crops"] = np.concatenate(crops).astype(np.float16)
        others = {"parents": by_parent, "objectness": by_objectness}
        name = np.where(by_parent > 0, _NAME_BESIDE_PARENT, 1) * np.maximum(
            by_name, _UNCONFIRMED_NAME
        )
        shares = {"detector": name, **{role: own for role, own in others.items() if own.any()}}
        return arrays, {role: own / sum(shares.values()) for role, own in shares.items()}

    def _biases(self, classes: Bools, role: str) -> Floats:
        """The crop classifier's bias between these classes, on a source's crops that show one."""
        assert self._namer.classifier
        classifier, own = self._namer.classifier, np.flatnonzero(classes)
        crops = np.unique(np.concatenate([classifier.texts[:0], *self._crops[role]]), axis=0)
        crops = crops[classifier.shares(crops, "")[0][:, own].sum(axis=1) > 0.5]
        return class_biases(crops @ classifier.texts[own].T)

    def _side(self, named: dict[int, _Boxes]) -> int:
        """The crops' side: small if the detector is sure that the objects are, else 0."""
        sizes = np.concatenate(
            [np.zeros(0), *(area(o.boxes[o.chances > 0.3]) for o in named.values())]
        )
        return _SMALL_SIDE * bool(len(sizes) and np.median(sizes) < _SMALL_OBJECT**2)

    def _boxes(self, role: str) -> dict[int, _Boxes]:
        """The boxes of each of a source's prompts, by its column there."""
        found = [
            (number, one)
            for number, image in enumerate(self._images)
            for one in image.sources
            if one.finding.source.role == role
        ]
        if not found:
            return {}
        images = np.concatenate([np.full(len(one.chances), number) for number, one in found])
        boxes = np.concatenate([one.found.boxes for _, one in found])
        chances = np.concatenate([one.chances for _, one in found])
        columns = np.concatenate([one.found.classes for _, one in found])
        order, finding = np.argsort(-chances, kind="stable"), found[0][1].finding
        order = order[chances[order] > _FAINTEST]
        prompts = {}
        for column in dict.fromkeys(columns[order].tolist()):
            rows, groups = order[columns[order] == column][:_MOST_BOXES], finding.groups
            classes = np.arange(len(finding.knows)) == column if groups is None else groups[column]
            prompts[column] = _Boxes(images[rows], boxes[rows], chances[rows], classes)
        return prompts

    def _adapt(
        self, role: str, prompts: dict[int, _Boxes], arrays: Arrays
    ) -> tuple[Floats, Bools, Floats]:
        """Judge a source's prompts, and put its change in `arrays` if any has support.

        Gives for each class its prompt's support, whether that prompt needs no other beside it,
        and the mean share of its crops' likeliest class.
        """
        assert self._namer.classifier
        by_class = np.zeros((3, self._namer.classifier.classes))
        best = {column: own.best(_CROPS[role]) for column, own in prompts.items()}
        best = dict(list(best.items())[: max(_MOST_CROPS // _CROPS[role], 1)])
        vectors = self._embedded([(prompts[column], rows) for column, rows in best.items()])
        supports, examples = {}, {}
        is_generic, step = role == "objectness", self._steps.get(role)
        for (column, rows), crops in zip(best.items(), vectors, strict=True):
            own, shares = prompts[column], self._namer.classifier.shares(crops, "")[0][:, :-1]
            agrees = shares[:, own.classes].sum(axis=1) * crops.any(axis=1)
            supports[column] = adaptation.support(agrees, own.chances[rows])
            self._crops[role].append(crops[crops.any(axis=1)])
            is_strong = supports[column] > 0.5 and level(own.chances) >= _SERVED_LEVEL
            nameable = np.average(shares[:, own.classes].max(axis=1), weights=own.chances[rows])
            better = own.classes & (supports[column] > by_class[0])
            by_class[:, better] = np.array([[supports[column]], [is_strong], [nameable]])
            if supports[column]:
                # A generic prompt's best boxes are examples only where their crops say so.
                examples[column] = own.chances**2 * (not is_generic)
                examples[column][rows] = own.chances[rows] ** 2 * (agrees if is_generic else 1)
        can_adapt = examples and step and step.source.has_embeddings
        features = (
            self._features(step, [prompts[c] for c in examples]) if step and can_adapt else []
        )
        if step and features and features[0].size:
            arrays[role] = np.zeros((features[0].shape[1] + 1, len(step.looks_for)), np.float32)
            for column, own_features in zip(examples, features, strict=True):
                given = own_features, prompts[column].chances, examples[column], supports[column]
                arrays[role][:, column] = adaptation.adapted(*given, is_generic) / probe.SLOPE
        return by_class[0], by_class[1] > 0, by_class[2]

    def _embedded(self, chosen: Sequence[tuple[_Boxes, Ints]]) -> list[Floats]:
        """The crops' embeddings for these rows of each prompt. All 0 where one failed."""
        if not chosen:
            return []
        images = np.concatenate([own.images[rows] for own, rows in chosen])
        boxes = np.concatenate([own.boxes[rows] for own, rows in chosen])
        items = {number: self._items[number] for number in np.unique(images).tolist()}
        step = self._namer.given(wanted={i.id: boxes[images == n] for n, i in items.items()})
        self._examine([self._steps["detector"], step], list(items.values()), "Checking the names")
        vectors = np.zeros((len(boxes), step.embedder.dimensions), np.float32)
        for number, item in items.items():
            vectors[images == number] = step.embedded(self._cache, item.id, step.wanted[item.id])
        return np.split(vectors, np.cumsum([len(rows) for _, rows in chosen])[:-1])

    def _features(self, step: Detect, prompts: Sequence[_Boxes]) -> list[Floats]:
        """The probe's features of each prompt's boxes. They are 0 if the cache has lost them."""
        images = np.concatenate([own.images for own in prompts])
        boxes, found = np.concatenate([own.boxes for own in prompts]), np.zeros((len(images), 0))
        for number in np.unique(images).tolist():
            if observed := self._cache.get(step.cache_key, self._items[number].id):
                tiles, rows = list(step.source.embedded(observed)), images == number
                features = np.concatenate([probe.features(*tile) for tile in tiles])
                if not found.size:
                    found = np.zeros((len(images), features.shape[1]), np.float32)
                proposed = np.concatenate([seen.boxes for seen, _ in tiles])
                found[rows] = features[iou(boxes[rows], proposed).argmax(axis=1)]
        return np.split(found, np.cumsum([len(own.images) for own in prompts])[:-1])
