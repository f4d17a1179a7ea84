"""The job for a project with region rules."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import islice
from typing import Any

import polars as pl

from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.evidence import SourceInfo
from labelwright.core.items import fingerprint
from labelwright.core.ontology import ObjectClass, Ontology
from labelwright.core.policy import Policy
from labelwright.engine.examination import Examination
from labelwright.engine.job import Job
from labelwright.engine.learning import Lesson
from labelwright.engine.lineup import Lineup
from labelwright.engine.pages.panel import LIKELY, Panel
from labelwright.engine.pages.reading import PageRecipe
from labelwright.engine.teaching import Teaching
from labelwright.sources.checkpoint import locate
from labelwright.sources.documents.rules import region_sources
from labelwright.store.runs import Draft
from labelwright.store.workspace import Workspace

# The label model is fitted on this many pages, besides those that people labelled.
_PAGES_TO_FIT = 300


class PageJob(Job):
    """A model that the settings name, such as a student, votes beside the rules."""

    def __init__(
        self,
        workspace: Workspace,
        lineup: Lineup,
        ontology: Ontology,
        classes: Sequence[ObjectClass],
        policy: Policy,
    ) -> None:
        settings, names = workspace.file.settings, [entry.name for entry in classes]
        every = region_sources(settings.regions, ontology, workspace.root, workspace.items.pictures)
        rules = [source for source in every if source.rule.label in names]
        ruled = tuple(s.rule.label for s in rules if not (s.rule.hint or s.rule.against))
        model = lineup.detector if settings.detector else settings.verifier and lineup.verifier
        if not (ruled or model):
            raise LabelwrightError(
                f"No rule under `regions` boxes {listed(names)}. Add one, or remove `regions` to "
                "use a detector."
            )
        if policy.sensitivity is not None:
            raise LabelwrightError("Region rules have no verifier to fit. Use --sensitivity off.")
        if not isinstance(policy.threshold, float):
            levels = dict.fromkeys(names, LIKELY) | (policy.threshold or {})
            policy = policy.model_copy(update={"threshold": levels})
        # OCR runs on the CPU, a page to a core.
        lineup = replace(lineup, namer=None, int8=True)
        if not model:
            lineup = replace(lineup, device="cpu", more_devices=())
        checkpoints = {"student": locate(model, workspace.root)} if model else {}
        recipe = PageRecipe(
            lineup, checkpoints, tuple(classes), False, settings.ocr, workspace.root, ruled
        )
        super().__init__(workspace, lineup, ontology, classes, policy, recipe)
        rules = [source for source in rules if source.rule.label in self.classes]
        self._panel = Panel(rules, self._worker.verifier, self.classes, settings.ocr.margin)
        reader, *student = self.sources
        parts = [reader, *(source.info for source in rules), *student]
        self.sources[:] = [_merger(parts), *parts]

    def _identity(self, sources: Sequence[SourceInfo]) -> object:
        """Tables and Python rules go by a page's name, which is no part of its id."""
        if not any(rule.known or rule.python for rule in self._workspace.file.settings.regions):
            return super()._identity(sources)
        names = 0
        for item in self._workspace.items.pictures():
            names ^= int(fingerprint(item.id, item.name, str(item.path), item.group), 16)
        return super()._identity(sources), names

    def _learn(self, examination: Examination, teaching: Teaching) -> Lesson:
        if self._panel.has_rivals:
            taught = teaching.taught if self._policy.learn else []
            pages = {
                item.id: item for item in islice(self._workspace.items.pictures(), _PAGES_TO_FIT)
            }
            pages |= {one.item.id: one.item for one in taught}
            outcomes = examination.over(pages.values(), len(pages), "Weighing the sources")
            weights = self._panel.fit(outcomes, {one.item.id: one.marks for one in taught})
            self.sources[0] = replace(self.sources[0], settings={"weights": weights})
        examination.complete = self._panel.complete
        return super()._learn(examination, teaching)

    def _decide(
        self, draft: Draft, thresholds: dict[str, float], certified: dict[str, float]
    ) -> dict[str, Any]:
        """A page that may hold a field which nobody could place is not counted as empty."""
        counts = super()._decide(draft, thresholds, certified)
        may_hold = pl.col("keep") | pl.col("reasons").list.contains("unlocated")
        parts = draft.parts("labels", ("item", "keep", "reasons"))
        pages = sum(part.filter(may_hold)["item"].n_unique() for part in parts)
        return counts | {"pictures_with_objects": pages}


def _merger(parts: Sequence[SourceInfo]) -> SourceInfo:
    identity = fingerprint([source.fingerprint for source in parts], version("labelwright"))
    return SourceInfo(
        name="detector",
        role="detector",
        model="region rules and label model",
        revision=identity,
        fingerprint=identity,
        family=parts[0].family,
        trained_on="the other sources' votes",
    )
