"""Survey a sample of the images, to fit the zero-shot sources to them with no labels.

First each specialist is weighed by how much at home it is. For the classes that none is at home
with, the crop classifier then judges which prompts work. A prompt that either bears out is adapted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from labelwright.core.arrays import Arrays, Bools, Floats, Ints, ranks_within
from labelwright.core.boxes import area, iou
from labelwright.core.items import Item
from labelwright.detection.steps.candidates import Assessor
from labelwright.detection.steps.detect import SCENE, Detect
from labelwright.detection.steps.name_crops import NameCrops, side_for
from labelwright.methods import adaptation, probe
from labelwright.methods.class_bias import class_biases
from labelwright.methods.fusion import NAMER, Fusion
from labelwright.methods.operating_point import level
from labelwright.methods.proposals import UNNAMED, Proposed, Winners, propose
from labelwright.pipeline.item_steps import ItemStep, Outcome
from labelwright.store.cache import ArrayCache

Examine = Callable[[Sequence[ItemStep], Sequence[Item], str], list[Outcome]]
"""Passes some images through some steps, under a name in the progress bar."""
Surveyed = tuple[Fusion, Arrays]
"""The weights, and arrays: each adapted source's change by its role, and the crop classifier's
`side`, its `biases` and the embeddings of the `crops` that it was shown."""

# How many of a prompt's best boxes are judged, and how many crops all of a source's prompts get.
_JUDGED = {"detector": 6, "parents": 40, "objectness": 40}
_MOST_CROPS, _MOST_AN_IMAGE = 120, 3
# Fainter boxes are noise, and would be nearly all of them.
_FAINTEST, _MOST_BOXES = 0.002, 3_000
# A class whose name is confirmed, with scores of this level, needs no other prompt to find it.
_SERVED_LEVEL = 0.3
# Nor does one whose parent's boxes give crops with this share for their likeliest class.
_NAMEABLE = 0.4
# A class's own name counts this much beside its parent's, and this much if it is not confirmed.
_NAME_BESIDE_PARENT, _UNCONFIRMED_NAME = 0.25, 0.1
# The weights on whether there is an object, with a specialist at home, and then on its class. They
# are near those that `methods.calibration` fits on the fitting set of everyday photos.
_DETECTOR, _SPECIALIST, _CROP = 0.45, 0.7, 0.25
_DETECTOR_NAMING = 1.5
# A specialist that is less at home than this is not run, and from the second it vouches.
_WORTH_RUNNING, _VOUCHES = 0.15, 0.7
# A student may have learned from the detector, so their agreement says less.
_STUDENT = 0.6


@dataclass(frozen=True)
class _Boxes:
    """One prompt's boxes on the sample, the likeliest first."""

    images: Ints
    boxes: Floats
    chances: Floats
    by_specialist: Floats
    """The chance that a specialist gives each."""
    classes: Bools
    """The run's classes that the prompt stands for. (K,)."""

    def best(self, most: int) -> Ints:
        """Its best boxes, of which no one image has many."""
        each = max(_MOST_AN_IMAGE, most // max(len(np.unique(self.images)), 1))
        return np.flatnonzero(ranks_within(self.images) < each)[:most]


@dataclass(frozen=True)
class _Judged:
    """What a judge made of one source's prompts. The first three have a value for each class."""

    support: Floats
    is_strong: Bools
    """Its prompt needs no other beside it."""
    nameable: Floats
    """The mean share of its crops' likeliest class."""
    crops: Floats


class Survey:
    """A sample of the images, as the sources that propose boxes see it."""

    def __init__(
        self,
        finders: Sequence[Detect],
        sample: Sequence[Item],
        assessor: Assessor,
        examine: Examine,
        cache: ArrayCache,
    ) -> None:
        self._steps = {step.info.name: step for step in finders}
        self._sample, self._assessor, self._examine, self._cache = sample, assessor, examine, cache
        self._classes = len(assessor.classes)
        self._arrays: Arrays = {}
        self._look()

    def weigh_specialists(self) -> Surveyed:
        """Each specialist's share, with the detector adapted where a specialist bears it out."""
        detector = self._steps["detector"]
        named = self._boxes("detector")
        agreed = {n: own.by_specialist[own.best(_JUDGED["detector"])] for n, own in named.items()}
        self._adapt("detector", named, agreed)
        if "detector" in self._arrays:
            # One that finds only the few boxes which a sunken detector was sure of is lost.
            self._steps["detector"] = detector.given(adaptation=self._arrays["detector"])
            self._look()
        fits = {n: self._fit(step) for n, step in self._steps.items() if step.role == "specialist"}
        fits = {name: fit for name, fit in fits.items() if fit.max() >= _WORTH_RUNNING}
        total = np.sum([np.zeros(self._classes), *fits.values()], axis=0)
        weights = {"detector": 1 - total.clip(max=1) * (1 - _DETECTOR)}
        weights |= {name: _SPECIALIST * fit / total.clip(min=1) for name, fit in fits.items()}
        naming = {name: round(float(fit.max()), 3) for name, fit in fits.items()}
        fusion = replace(
            self._assessor.fusion,
            weights={name: own.round(3).tolist() for name, own in weights.items()},
            naming={"detector": _DETECTOR_NAMING if fits else 1.0, **naming},
            vouched=np.flatnonzero(
                np.max([total * 0, *fits.values()], axis=0) >= _VOUCHES
            ).tolist(),
        )
        return fusion, self._arrays

    def judge_prompts(self, namer: NameCrops) -> Surveyed:
        """Each prompt's share in finding each class, with the crop classifier as the judge.

        A class is found by its own name where that works, else by its parent's, else by objectness.
        """
        assert namer.classifier
        fusion, detector = self._assessor.fusion, self._steps["detector"]
        named = self._boxes("detector")
        sure = np.vstack(
            [np.zeros((0, 4)), *(own.boxes[own.chances > 0.3] for own in named.values())]
        )
        side = namer.side or side_for(sure) or namer.embedder.side
        self._arrays = {"side": np.array(side), "biases": namer.classifier.biases.copy()}
        shares: dict[str, Floats] = {"detector": np.ones(self._classes)}
        if namer.classifier.texts.any():
            shares = self._shares(namer.given(side=side), named)
        if detector.adaptation is not None:
            self._arrays["detector"] = self._arrays.get("detector", 0) + detector.adaptation
        weights = {
            role: (own * fusion.weights["detector"]).round(3) for role, own in shares.items()
        }
        weights[NAMER] = np.full(self._classes, _CROP)
        # Names that need another prompt to find their objects can't tell them apart either.
        by_name = round(_DETECTOR_NAMING * float((shares["detector"] == 1).mean()), 3)
        return replace(
            fusion,
            weights=fusion.weights | {name: own.tolist() for name, own in weights.items()},
            naming=fusion.naming | dict.fromkeys(weights, 1.0) | {"detector": by_name},
        ), self._arrays

    def _shares(self, namer: NameCrops, named: dict[int, _Boxes]) -> dict[str, Floats]:
        assert namer.classifier
        vouched = self._assessor.fusion.vouched
        named = {column: own for column, own in named.items() if column not in vouched}
        judged = {"detector": self._judge(namer, "detector", named)}
        unserved = ~judged["detector"].is_strong
        unserved[vouched] = False
        others: dict[str, Floats] = {
            role: np.zeros(self._classes) for role in ("parents", "objectness")
        }
        if unserved.any():
            judged["parents"] = parents = self._judge(namer, "parents", self._boxes("parents"))
            others["parents"] = parents.support * unserved
            # A parent's name may box whole groups, whose crops are of no one class.
            if (lacking := unserved & (parents.support * parents.nameable < _NAMEABLE)).any():
                boxes = {
                    n: replace(b, classes=lacking) for n, b in self._boxes("objectness").items()
                }
                judged["objectness"] = generic = self._judge(namer, "objectness", boxes)
                others["objectness"] = generic.support * (generic.nameable > parents.nameable)
                others["parents"] *= others["objectness"] == 0
            finder = next((role for role in reversed(others) if others[role].any()), "detector")
            own, crops = np.flatnonzero(unserved), np.unique(judged[finder].crops, axis=0)
            crops = crops[namer.classifier.shares(crops, "")[0][:, own].sum(axis=1) > 0.5]
            self._arrays["biases"][own] = -class_biases(crops @ namer.classifier.texts[own].T)
        self._arrays["crops"] = np.vstack([one.crops for one in judged.values()], dtype=np.float16)
        by_name = np.maximum(judged["detector"].support, _UNCONFIRMED_NAME)
        shares = {"detector": by_name * np.where(others["parents"] > 0, _NAME_BESIDE_PARENT, 1)}
        shares |= {role: own for role, own in others.items() if own.any()}
        return {role: own / sum(shares.values()) for role, own in shares.items()}

    def _look(self) -> None:
        outcomes = self._examine(list(self._steps.values()), self._sample, "Surveying")
        seen, features = dict(self._assessor.seen(outcomes)), self._assessor.policy.box_features
        self._items = [item for item in self._sample if item.id in seen]
        self._images = [propose(seen[item.id].findings, features) for item in self._items]

    def _fit(self, specialist: Detect) -> Floats:
        """How much at home a specialist is with each class: alike for all that it knows."""
        pairs = [np.zeros((2, 0))]
        for _, image, own in self._seen_by(specialist.info.name):
            chances, detector = np.zeros((2, image.count)), image.sources[0]
            known = own.finding.knows[detector.found.classes]
            np.maximum.at(chances[0], detector.proposal[known], detector.chances[known])
            np.maximum.at(chances[1], own.proposal, own.chances)
            pairs.append(chances)
        fit = adaptation.fit_of_specialist(*np.hstack(pairs))
        fit *= _STUDENT if specialist.is_student else 1
        return fit * np.isin(self._assessor.classes, specialist.looks_for)

    def _seen_by(self, name: str) -> list[tuple[int, Proposed, Winners]]:
        return [
            (number, image, one)
            for number, image in enumerate(self._images)
            for one in image.sources
            if one.finding.source.name == name
        ]

    def _boxes(self, role: str) -> dict[int, _Boxes]:
        """The boxes of each of a source's prompts, by its column there, the surest first."""
        if not (found := self._seen_by(role)):
            return {}
        parts = []
        for number, image, one in found:
            agreed = np.zeros((image.count, self._classes), np.float32)
            for other in image.sources:
                if other.finding.source.role == "specialist":
                    np.maximum.at(agreed, (other.proposal, other.found.classes), other.chances)
            own = one.found.classes
            by_specialist = agreed[one.proposal, own * (role == "detector")]
            parts.append(
                (np.full(len(own), number), one.found.boxes, one.chances, by_specialist, own)
            )
        *columns, prompt = map(np.concatenate, zip(*parts, strict=True))
        order, groups = np.argsort(-columns[2], kind="stable"), found[0][2].finding.groups
        order = order[columns[2][order] > _FAINTEST]
        prompts, sizes = {}, np.array([(one.width or 0) * (one.height or 0) for one in self._items])
        for column in dict.fromkeys(prompt[order].tolist()):
            rows = order[prompt[order] == column]
            # A name that the detector is unsure of tends to box the whole scene.
            if role == "detector" and level(columns[2][rows]) < _SERVED_LEVEL:
                rows = rows[area(columns[1][rows]) < SCENE * sizes[columns[0][rows]]]
            if not len(rows):
                continue
            images, boxes, chances, by_specialist = (own[rows[:_MOST_BOXES]] for own in columns)
            classes = np.arange(self._classes) == column if groups is None else groups[column]
            prompts[column] = _Boxes(images, boxes, chances, by_specialist, classes)
        return prompts

    def _judge(self, namer: NameCrops, role: str, prompts: dict[int, _Boxes]) -> _Judged:
        """Show the crop classifier each prompt's best boxes, and adapt those that it confirms."""
        assert namer.classifier
        prompts = dict(list(prompts.items())[: _MOST_CROPS // _JUDGED[role]])
        best = [(own, own.best(_JUDGED[role])) for own in prompts.values()]
        vectors, agreed, nameable = self._embedded(namer, best), {}, {}
        for column, (own, rows), crops in zip(prompts, best, vectors, strict=True):
            shares = namer.classifier.shares(crops, "")[0][:, :-1][:, own.classes]
            agreed[column] = shares.sum(axis=1) * crops.any(axis=1)
            nameable[column] = np.average(shares.max(axis=1), weights=own.chances[rows])
        by_class = np.zeros((3, self._classes))
        for column, support in self._adapt(role, prompts, agreed).items():
            own = prompts[column]
            is_strong = support > 0.5 and level(own.chances) >= _SERVED_LEVEL
            better = own.classes & (support > by_class[0])
            by_class[:, better] = np.array([[support], [is_strong], [nameable[column]]])
        crops = np.concatenate([namer.classifier.texts[:0], *vectors])
        return _Judged(by_class[0], by_class[1] > 0, by_class[2], crops[crops.any(axis=1)])

    def _adapt(
        self, role: str, prompts: dict[int, _Boxes], agreed: dict[int, Floats]
    ) -> dict[int, float]:
        """Each prompt's support, by how far a judge `agreed` with its best boxes.

        The source's change goes in the arrays, if any prompt has support.
        """
        best = {column: own.best(_JUDGED[role]) for column, own in prompts.items()}
        supports = {
            column: adaptation.support(agreed[column], own.chances[best[column]], role in UNNAMED)
            for column, own in prompts.items()
        }
        confirmed = {column: own for column, own in prompts.items() if supports[column]}
        if not (confirmed and (step := self._steps[role]).source.has_embeddings):
            return supports
        features = self._features(step, list(confirmed.values()))
        if not (width := features[0].shape[1]):
            return supports
        changes = self._arrays[role] = np.zeros((width + 1, len(step.looks_for)), np.float32)
        # The box features stretch the detector's log-odds.
        slope = probe.SLOPE if self._assessor.policy.box_features else 1
        lift = adaptation.lift(np.concatenate([own.chances for own in confirmed.values()]))
        for (column, own), vectors in zip(confirmed.items(), features, strict=True):
            if role == "objectness":
                # Its best boxes are examples only where their crops say so.
                examples, rows = np.zeros(len(own.chances)), best[column]
                examples[rows] = own.chances[rows] ** 2 * agreed[column]
                change = adaptation.specialised(vectors, own.chances, examples, supports[column])
            else:
                change = adaptation.adapted(vectors, own.chances, supports[column], lift)
            changes[:, column] = change / slope
        return supports

    def _embedded(self, namer: NameCrops, chosen: Sequence[tuple[_Boxes, Ints]]) -> list[Floats]:
        """The crops' embeddings for these rows of each prompt. All 0 where one failed."""
        if not chosen:
            return []
        images = np.concatenate([own.images[rows] for own, rows in chosen])
        boxes = np.concatenate([own.boxes[rows] for own, rows in chosen])
        items = {number: self._items[number] for number in np.unique(images).tolist()}
        step = namer.given(wanted={item.id: boxes[images == n] for n, item in items.items()})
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
