"""Run the region rules on a page, and merge every source's boxes into its fields.

The merged fields are the run's `detector` claims, so all that follows treats a page as an image.
Each other source's claim is `about` the field that it went into.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.core.boxes import clip, inside
from labelwright.core.detections import Detections
from labelwright.core.errors import LabelwrightError
from labelwright.core.evidence import SourceInfo
from labelwright.core.items import fingerprint
from labelwright.core.policy import Policy
from labelwright.detection.documents.steps import Words
from labelwright.detection.documents.text import text_in
from labelwright.detection.steps.detect import TiledDetector
from labelwright.detection.steps.supervision import LabelledImage
from labelwright.methods import scoring
from labelwright.methods.human_boxes import HumanBoxes
from labelwright.methods.pages import voting
from labelwright.methods.pages.page import Page
from labelwright.methods.probability import logit, sigmoid
from labelwright.pipeline.executor import InferenceRunner
from labelwright.pipeline.item_steps import Outcome, StepOutput
from labelwright.sources.documents.rules import RegionSource, RuleFailed
from labelwright.store.workspace import Workspace

if TYPE_CHECKING:
    from labelwright.methods.label_models import LabelModel

LIKELY = 0.5
"""A field's score is a probability, so from here it is the best guess."""
# The score of the whole-page box that keeps a class unknown where nobody could place it.
_UNFOUND = 0.25
# The label model is fitted on this many pages, besides those that people labelled.
_PAGES_TO_FIT = 300
_FAINTEST_OF_STUDENT = 0.1


@dataclass(frozen=True)
class _Poll:
    """One class's claims on one page, source after source."""

    rows: list[tuple[str, Ints]]
    """Each source's name, and which of its claims these are."""
    boxes: Floats
    texts: list[str | None]
    fields: voting.Fields


def boxed_classes(rules: Iterable[RegionSource]) -> set[str]:
    """The classes that some rule gives boxes of, and not just hints or objections."""
    return {source.rule.label for source in rules if not (source.rule.hint or source.rule.against)}


def page_policy(policy: Policy, classes: Sequence[str]) -> Policy:
    """The policy for fields, whose scores are probabilities: a threshold is LIKELY unless given."""
    if policy.sensitivity is not None:
        raise LabelwrightError("Region rules have no verifier to fit. Use --sensitivity off.")
    threshold = policy.threshold
    if not isinstance(threshold, float):
        threshold = dict.fromkeys(classes, LIKELY) | (threshold or {})
    return policy.model_copy(update={"threshold": threshold, "box_features": False})


class FieldFusion:
    """The region rules, and the label model that fuses their boxes and a model's into fields."""

    def __init__(
        self,
        workspace: Workspace,
        rules: Sequence[RegionSource],
        student: TiledDetector | None,
        classes: Sequence[str],
    ) -> None:
        self._workspace, self._classes, self._student = workspace, list(classes), student
        self._rules = [source for source in rules if source.rule.label in classes]
        margin = workspace.file.settings.ocr.margin
        self._apply_rules = _RuleRunner(self._rules, student, classes, margin)
        self._models: dict[str, LabelModel | None] = dict.fromkeys(classes)
        self._voters = {name: self._voters_of(name) for name in classes}
        self._fitted: dict[str, Any] = {}

    @property
    def looks_for(self) -> Mapping[str, Sequence[str]]:
        """Each rule's one class."""
        return {source.info.name: [source.rule.label] for source in self._rules}

    def sources(self, of_steps: Sequence[SourceInfo]) -> list[SourceInfo]:
        """The run's sources: the fused fields as `detector`, the reader, the rules and the rest."""
        reader, *others = of_steps
        fused = [reader, *(source.info for source in self._rules), *others]
        identity = fingerprint([source.fingerprint for source in fused], version("labelwright"))
        own = SourceInfo(
            name="detector",
            role="detector",
            model="region rules and label model",
            revision=identity,
            fingerprint=identity,
            family=reader.family,
            trained_on="the other sources' votes",
            settings=self._fitted,
        )
        return [own, *fused]

    def identity(self) -> object:
        """A hash of the pages' names, if a table or a Python rule reads them."""
        names = 0
        if any(rule.known or rule.python for rule in self._workspace.file.settings.regions):
            for item in self._workspace.items.images():
                names ^= int(fingerprint(item.id, item.name, str(item.path), item.group), 16)
        return names

    def fit(self, runner: InferenceRunner, labelled: Sequence[LabelledImage]) -> None:
        """Fit the label models, if any class has several families of sources to weigh."""
        if any(len(set(voters.families)) > 1 for _, voters in self._voters.values()):
            first = islice(self._workspace.items.images(), _PAGES_TO_FIT)
            pages = {item.id: item for item in (*first, *(one.item for one in labelled))}
            outcomes = runner.over(pages.values(), len(pages), "Weighing the sources")
            weights = self._fit(outcomes, {one.item.id: one.marks for one in labelled})
            self._fitted = {"weights": weights}

    def _fit(self, outcomes: Iterable[Outcome], marks: Mapping[str, HumanBoxes]) -> dict[str, Any]:
        """Fit a label model for each class, and give each source's weight in it."""
        votes: dict[str, list[Ints]] = {name: [] for name in self._classes}
        truths: dict[str, list[Ints]] = {name: [] for name in self._classes}
        for outcome in filter(self._apply_rules, outcomes):
            for column, name in enumerate(self._classes):
                poll = self._poll(outcome, name)
                boxes = poll.boxes[poll.fields.leaders]
                truth = np.full(len(boxes), -1)
                if own := marks.get(outcome.item.id):
                    judged = own.judge(boxes, np.full(len(boxes), column))
                    truth = np.where(judged == scoring.IGNORED, -1, judged == scoring.RIGHT)
                votes[name].append(poll.fields.votes)
                truths[name].append(truth)
        weights = {}
        for name, (sources, voters) in self._voters.items():
            if votes[name]:
                model = voting.fit(np.vstack(votes[name]), np.concatenate(truths[name]), voters)
                self._models[name] = model
                if model is not None:
                    weights[name] = dict(
                        zip(sources, model.weights_.round(3).tolist(), strict=True)
                    )
        return weights

    def complete(self, outcome: Outcome) -> None:
        """Give a worker's outcome an answer for each rule, and the fields as the detector's."""
        if not self._apply_rules(outcome):
            return
        answers = outcome.outputs
        words, whole = answers["reader"], answers["reader"].views[:1]
        about = {name: np.full(len(answer.found), -1) for name, answer in answers.items()}
        parts: list[Detections] = []
        texts: list[str | None] = []
        for column, name in enumerate(self._classes):
            poll, first = self._poll(outcome, name), len(texts)
            owners = np.where(poll.fields.owners < 0, -1, poll.fields.owners + first)
            for source, rows in poll.rows:
                about[source][rows], owners = owners[: len(rows)], owners[len(rows) :]
            scores = voting.scored(poll.fields, self._models[name])
            hints = [
                source
                for source in self._rules
                if source.rule.hint and source.rule.label == name
                if len(about.get(source.info.name, ()))
            ]
            if hints:
                scores = voting.given_present(scores, max(hint.rule.trust for hint in hints))
            parts.append(Detections.on_whole_image(poll.boxes[poll.fields.leaders], scores, column))
            texts += [poll.texts[leader] for leader in poll.fields.leaders]
            is_unfound = (hints or self._is_open(outcome, name)) and not (scores >= LIKELY).any()
            if is_unfound or "reader" in outcome.faults:
                for hint in hints:
                    about[hint.info.name][:] = len(texts)
                parts.append(Detections.on_whole_image(whole, np.array([_UNFOUND]), column))
                texts.append(None)
        fields = Detections.concat(parts)
        about["reader"] = _fields_of(words.found.boxes, fields, texts)
        for name, rows in about.items():
            answers[name] = replace(answers[name], about=rows)
        answers["detector"] = StepOutput(fields, whole, columns={"text": texts})

    def _is_open(self, outcome: Outcome, name: str) -> bool:
        """Whether to find none leaves the class unknown: one is expected, or all abstained."""
        if any(s.expects(outcome.item) for s in self._rules if s.rule.label == name):
            return True
        sources, voters = self._voters[name]
        looked = np.array([source in outcome.outputs for source in sources], bool)
        return bool(len(outcome.outputs["reader"].found) and not (looked & ~voters.against).any())

    def _voters_of(self, name: str) -> tuple[list[str], voting.Voters]:
        own = [s for s in self._rules if s.rule.label == name and not s.rule.hint]
        infos = [source.info for source in own]
        if self._student and name in self._student.detector.card.classes:
            infos.append(self._student.info)
        is_model = np.array([info.role == "student" for info in infos], bool)
        against = np.array([bool(info.settings.get("against")) for info in infos], bool)
        families = [info.family for info in infos]
        return [i.name for i in infos], voting.Voters(
            families, against, is_model, LIKELY * is_model
        )

    def _poll(self, outcome: Outcome, name: str) -> _Poll:
        (sources, voters), column = self._voters[name], self._classes.index(name)
        rows: list[tuple[str, Ints]] = []
        boxes: list[Floats] = [np.zeros((0, 4))]
        scores: list[Floats] = [np.zeros(0)]
        texts, givers = [], [np.zeros(0, np.intp)]
        for number, source in enumerate(sources):
            if answer := outcome.outputs.get(source):
                own = np.flatnonzero(answer.found.classes == column)
                rows.append((source, own))
                texts += [answer.columns["text"][int(row)] for row in own]
                boxes.append(answer.found.boxes[own])
                scores.append(answer.found.scores[own])
                givers.append(np.full(len(own), number))
                if self._student and voters.is_model[number]:
                    # Its usual operating point becomes an even chance.
                    scores[-1] = sigmoid(logit(scores[-1]) - logit(self._student.info.pivot))
        looked = np.array([source in outcome.outputs for source in sources], bool)
        every = np.concatenate(boxes)
        fields = voting.gather(
            every, np.concatenate(scores), np.concatenate(givers), voters, looked
        )
        return _Poll(rows, every, texts, fields)


def _fields_of(words: Floats, fields: Detections, texts: Sequence[str | None]) -> Ints:
    """For each word, the likeliest field that it is in or that is in it, or -1."""
    if not len(fields):
        return np.full(len(words), -1)
    shared = np.maximum(inside(words, fields.boxes), inside(fields.boxes, words).T)
    merit = (shared >= 0.6) * fields.scores * np.array([text is not None for text in texts])
    return np.where(merit.any(axis=1), merit.argmax(axis=1), -1)


class _RuleRunner:
    """Adds to a page's outcome what each rule finds, and the text in the model's boxes."""

    def __init__(
        self,
        rules: Sequence[RegionSource],
        student: TiledDetector | None,
        classes: Sequence[str],
        margin: float,
    ) -> None:
        self._rules, self._classes, self._margin = rules, list(classes), margin
        self._student = student
        self._ruled = boxed_classes(rules)

    def __call__(self, outcome: Outcome) -> bool:
        """Put each source's answer under its own name. False if the page's fields are unknown."""
        answers, faults = outcome.outputs, outcome.faults
        words, seen = answers.get("reader"), answers.get("student")
        if not isinstance(words, Words):
            faults["detector"] = faults["reader"]
            return False
        page, size = words.page, words.views[0, 2:]
        if seen and self._student:
            answers["student"] = self._student_answer(seen, self._student, page)
        for source in self._rules:
            name, rule = source.info.name, source.rule
            try:
                spans = source.find(page, outcome.item)
                if spans and not rule.hint and not all(span.text for span in spans):
                    raise RuleFailed("gave True, which only a `hint` may")
            except TimeoutError:
                raise LabelwrightError(
                    f"The region {name} never finishes on {outcome.item.name}: its pattern tries "
                    "too many ways to match. Remove any repeat inside a repeat, as in (a+)+. What "
                    "OCR has read is kept."
                ) from None
            except RuleFailed as error:
                faults[name] = str(error)
                # What it would have found is unknown, so the others' silence is no absence.
                faults.setdefault("detector", f"{name} failed: {error}")
                continue
            column = self._classes.index(rule.label)
            if spans is None:
                outcome.abstentions[name] = "it has nothing to go by on this page"
            elif rule.hint:
                count = min(len(spans), 1)
                found = Detections.on_whole_image(
                    words.views[:count], np.full(count, rule.trust), column
                )
                answers[name] = StepOutput(
                    found, words.views, columns={"text": [s.text or None for s in spans[:1]]}
                )
            else:
                boxes = clip(page.roomy_boxes(spans, self._margin), *size)
                read = np.array([page.confidences[s.start : s.end].mean() for s in spans])
                found = Detections.on_whole_image(boxes, rule.trust * read, column)
                answers[name] = StepOutput(
                    found, words.views, columns={"text": [s.text for s in spans]}
                )
        # With no rule for a class, the student alone stood between unknown and absent.
        if "student" in faults and not self._ruled.issuperset(self._classes):
            faults.setdefault("detector", faults["student"])
        return "detector" not in faults

    def _student_answer(self, seen: StepOutput, student: TiledDetector, page: Page) -> StepOutput:
        """In the run's classes, with the text that each box holds."""
        card = student.detector.card
        levels = sigmoid(logit(seen.found.scores) - logit(card.pivot))
        found = seen.found.take(levels >= _FAINTEST_OF_STUDENT)
        columns = np.array([self._classes.index(name) for name in card.classes])
        texts = [text_in(page, box) for box in found.boxes]
        return StepOutput(
            replace(found, classes=columns[found.classes]), seen.views, columns={"text": texts}
        )
