"""Ask each rule, and the student, what it finds on a page that was read."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from labelwright.core.arrays import Floats
from labelwright.core.boxes import clip, inside
from labelwright.core.errors import LabelwrightError
from labelwright.detection.documents.ocr_steps import Words, claims
from labelwright.detection.steps.detect import TiledDetector
from labelwright.methods.pages.page import Page
from labelwright.methods.probability import logit, sigmoid
from labelwright.pipeline.item_steps import Outcome, StepOutput
from labelwright.sources.documents.rules import RegionSource, RuleFailed

_FAINTEST_OF_STUDENT = 0.1
_NEARLY_AS_FAR_IN = 0.85


class RuleRunner:
    def __init__(
        self,
        rules: Sequence[RegionSource],
        student: TiledDetector | None,
        classes: Sequence[str],
        margin: float,
    ) -> None:
        self._rules, self._classes, self._margin = rules, list(classes), margin
        self._student = student
        self._ruled = {s.rule.label for s in rules if not (s.rule.hint or s.rule.against)}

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
                found = claims(words.views[:count], np.full(count, rule.trust), column)
                answers[name] = StepOutput(
                    found, words.views, texts=[s.text or None for s in spans[:1]]
                )
            else:
                boxes = clip(page.roomy_boxes(spans, self._margin), *size)
                read = np.array([page.confidences[s.start : s.end].mean() for s in spans])
                found = claims(boxes, rule.trust * read, column)
                answers[name] = StepOutput(found, words.views, texts=[s.text for s in spans])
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
        texts = [_text_in(page, box) for box in found.boxes]
        return StepOutput(replace(found, classes=columns[found.classes]), seen.views, texts=texts)


def _text_in(page: Page, box: Floats) -> str | None:
    """Without a neighbouring line that only reaches into the box."""
    spans = page.within(box)
    shares = inside(page.roomy_boxes(spans, 0), box[None])[:, 0]
    own = compress(spans, shares >= _NEARLY_AS_FAR_IN * shares.max(initial=0))
    return " ".join(span.text for span in own) or None
