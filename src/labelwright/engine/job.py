"""A job: examine some pictures, resolve what was seen, and seal it as a run."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from statistics import fmean
from typing import Any

import polars as pl

from labelwright.core import pictures
from labelwright.core.errors import LabelwrightError, PictureError
from labelwright.core.evidence import Evidence, SourceInfo
from labelwright.core.items import Item
from labelwright.core.ontology import ObjectClass, Ontology
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.engine.certifying import certificate, certified_scores
from labelwright.engine.collect import as_evidence, learner_looks
from labelwright.engine.counting import count_labels
from labelwright.engine.crop_naming import CropNaming, reference_boxes
from labelwright.engine.examination import Examination
from labelwright.engine.gathering import Gathering
from labelwright.engine.learning import Lesson, learn
from labelwright.engine.lineup import Lineup
from labelwright.engine.recipe import Recipe
from labelwright.engine.teaching import Teaching
from labelwright.engine.worker import Outcome
from labelwright.methods.checks import decide, required_checks
from labelwright.methods.nearest_crops import renamed
from labelwright.methods.resolve import calibration_of, candidates
from labelwright.sources.checkpoint import locate
from labelwright.sources.dinov2 import CropEmbedder
from labelwright.store.code_stamp import code_stamp
from labelwright.store.runs import Draft, Purpose, Run
from labelwright.store.workspace import Workspace

# These act on candidates, so a change to them resolves nothing again.
_DECIDING = {"threshold", "accept", "reject", "require", "precision"}


class Job:
    """Making one fetches the models and checks the prompts, before any long work starts."""

    def __init__(
        self,
        workspace: Workspace,
        lineup: Lineup,
        ontology: Ontology,
        classes: Sequence[ObjectClass],
        policy: Policy,
        recipe: Recipe | None = None,
    ) -> None:
        self._workspace, self._ontology, self._policy = workspace, ontology, policy
        self._asked = [entry.name for entry in classes]
        self._runtime = lineup.runtime
        self._recipe = recipe or Recipe.fetch(
            lineup, workspace.root, tuple(classes), policy.outline_learned
        )
        self._worker = worker = self._recipe.worker(workspace.cache)
        detector, refiner, verifier = worker.detector, worker.refiner, worker.verifier
        if detector.detector.card.calibrated:
            self._policy = policy.model_copy(update={"box_features": False})
        self.classes = list(detector.detector.card.classes)
        """The classes asked for that the detector can look for."""
        self._namer = lineup.namer
        self.sources = self._worker.sources
        self._required = required_checks(policy, [source.role for source in self.sources])
        if "boundary" in self._required and not refiner:
            raise LabelwrightError(
                "`policy.require` lists boundary, which only a refiner can check. "
                "Remove it, or use the standard preset."
            )
        if policy.sensitivity is not None and not verifier:
            raise LabelwrightError(
                "A sensitivity is fitted for a verifier, and there is none. Name one with "
                "--verifier, or use --sensitivity off."
            )
        by_example = [c.name for c in classes if c.examples]
        if by_example and policy.learn and not detector.has_embeddings:
            raise LabelwrightError(
                f"{lineup.detector} has no box embeddings, so it cannot use the `examples` of "
                f"{by_example[0]!r}. Remove them, or use an OWL detector."
            )

    def count_cached(self, items: Iterable[Item]) -> int:
        key = self._worker.detector.cache_key
        return sum(self._workspace.cache.has(key, item.id) for item in items)

    def seconds_a_picture(self, items: Sequence[Item]) -> float | None:
        """Time the detector on these, after one untimed picture that loads it."""
        seconds = []
        detector = self._recipe.on_driver().worker(self._workspace.cache).detector
        for item in items:
            with suppress(PictureError):
                started = time.monotonic()
                if item.path:
                    detector.observe(pictures.load(item.path))
                    seconds.append(time.monotonic() - started)
        at_once = self._runtime.workers if self._runtime.device == "cpu" else 1
        return fmean(seconds[1:] or seconds) / at_once if seconds else None

    def run(
        self,
        items: Iterable[Item],
        total: int,
        purpose: Purpose,
        progress: Progress,
        details: dict[str, Any],
        teaching: Teaching | None = None,
        finish: Callable[[Draft, dict[str, Any]], dict[str, Any]] | None = None,
    ) -> Run:
        """`finish` may amend the draft once its labels are decided, and gives the manifest."""
        started, teaching = time.monotonic(), teaching or Teaching()
        examination = Examination(self._workspace, self._worker, self._recipe, progress)
        with closing(examination), self._workspace.runs.draft() as draft:
            lesson = self._learn(examination, teaching)
            naming = self._naming(examination, lesson)
            sources = [*lesson.sources, *([naming.info] if naming else [])]
            tally = Gathering(draft, examination, self.classes, self._identity(sources))
            tally.gather(items, total, lambda outcomes: self._resolve(outcomes, lesson, naming))
            examination.trim()
            if not tally.counts["answered"]:
                raise LabelwrightError(
                    f"No picture could be labelled; the first failure is {tally.first_fault}."
                )
            thresholds = tally.levels.thresholds(self._policy, calibration_of(lesson.sources))
            certified = self._certify(draft, thresholds, teaching)
            manifest = {
                **details,
                "sealed": datetime.now(UTC).isoformat(timespec="seconds"),
                "labelwright": version("labelwright"),
                "ontology": {
                    "version": self._ontology.version,
                    "classes": [entry.model_dump() for entry in self._ontology.classes],
                },
                "sources": [asdict(source) for source in sources],
                "policy": {**self._policy.model_dump(), "require": self._required},
                "thresholds": thresholds,
                "learned": lesson.learned,
                "sensitivity": lesson.sensitivity,
                "certificate": certified,
                "coverage": {
                    "asked": self._asked,
                    "classes": self.classes,
                    "items_digest": f"{tally.item_digest:064x}",
                    **{k: tally.counts[k] for k in ("answered", "computed", "cached", "failed")},
                },
                "labels": self._decide(draft, thresholds, certified_scores(certified)),
                "device": self._runtime.device,
                "executor": "ray" if self._recipe.lineup.ray else "local",
                "seconds": round(time.monotonic() - started, 2),
            }
            manifest = finish(draft, manifest) if finish else manifest
            return self._workspace.runs.seal(draft, purpose, manifest)

    def _identity(self, sources: Sequence[SourceInfo]) -> object:
        return (
            [asdict(source) for source in sources],
            [entry.model_dump() for entry in self._ontology.classes],
            self._asked,
            self._policy.model_dump(exclude=_DECIDING),
        )

    def _learn(self, examination: Examination, teaching: Teaching) -> Lesson:
        return learn(examination, teaching, self._ontology, self._policy)

    def _naming(self, examination: Examination, lesson: Lesson) -> CropNaming | None:
        """The model is fetched only when people have boxed two classes of one parent."""
        references = reference_boxes(lesson.taught, self.classes, self._ontology)
        if not (self._namer and references):
            return None
        checkpoint = locate(self._namer, self._workspace.root)
        embedder = CropEmbedder(checkpoint, self._recipe.on_driver().lineup.runtime)
        return CropNaming(checkpoint, embedder, examination, references, self._ontology)

    def _resolve(
        self, outcomes: Sequence[Outcome], lesson: Lesson, naming: CropNaming | None
    ) -> tuple[Evidence, pl.DataFrame]:
        evidence = as_evidence(outcomes, self._worker, self._asked)
        found = candidates(evidence, self._ontology, self._policy, lesson.sources)
        if (learner := lesson.sources[-1]).role == "learner":
            left_out = lesson.probes.left_out if lesson.probes else ()
            looks = learner_looks(outcomes, learner, self.classes, left_out)
            evidence = Evidence(pl.concat([evidence.looks, looks]), evidence.claims)
        if naming:
            verdicts = naming.examine(found, {one.item.id: one.item for one in outcomes})
            evidence, found = Evidence.concat([evidence, verdicts]), renamed(found, verdicts.claims)
        return evidence, found

    def _certify(
        self, draft: Draft, thresholds: dict[str, float], teaching: Teaching
    ) -> dict[str, Any] | None:
        if self._policy.precision is None:
            return None
        answered = set(draft.answered())
        test = [one for one in teaching.test if one.item.id in answered]
        found = draft.scan("labels").filter(pl.col("item").is_in([one.item.id for one in test]))
        any_score = dict.fromkeys(self.classes, 0.0)
        labels = decide(found.collect(), thresholds, self._policy, self._required, any_score)
        return certificate(labels, test, teaching, self.classes, self._policy.precision)

    def _decide(
        self, draft: Draft, thresholds: dict[str, float], certified: dict[str, float]
    ) -> dict[str, Any]:
        """Turn the draft's candidates into labels, and count them."""
        policy, required = self._policy, self._required
        how = (thresholds, policy.model_dump(), required, certified, code_stamp())
        draft.derive(
            "labels", how, lambda part: decide(part, thresholds, policy, required, certified)
        )
        return count_labels(draft, self.classes)
