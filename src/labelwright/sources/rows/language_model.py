"""A language model as one more source. Each row is asked with the options in several orders."""

import json
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from labelwright.core.errors import LabelwrightError
from labelwright.core.items import fingerprint
from labelwright.core.ontology import ObjectClass
from labelwright.core.progress import Progress
from labelwright.core.row_sources import SourceSettings
from labelwright.sources.protocol import Runtime
from labelwright.sources.rows.bias import bias_notes, measure_bias
from labelwright.sources.rows.local_model import LocalModel
from labelwright.sources.rows.prompts import Prompt, Question, Reply, final_answer
from labelwright.sources.rows.protocol import (
    ABSTAINED,
    FAILED,
    IMAGE,
    IMAGE_ID,
    Answers,
    RowSource,
    SourceCard,
    find_columns,
)
from labelwright.store.replies import Replies, Spending

_SECONDS_BETWEEN_SAVES = 1


class Backend(Protocol):
    """A way to run a language model: behind a server, or in this process."""

    stopped: str
    identity: object
    """What a finished reply depends on besides the question, as JSON."""
    former_identity: object
    """The same in a project of format 6, which has the token limit and no local server's port."""

    def ask(self, questions: Iterable[Question]) -> Generator[Reply, None, None]:
        """The replies, in any order."""

    def take_unsaved(self) -> Spending:
        """What was spent since the last call."""


class LanguageModel:
    """A language model that classifies rows, with its prompt and its stored replies."""

    def __init__(
        self,
        settings: SourceSettings,
        classes: Sequence[ObjectClass],
        columns: list[str],
        replies: Replies,
        root: Path,
        runtime: Runtime,
    ) -> None:
        where = f"The language model {settings.title}"
        self._settings, self._replies = settings, replies
        self._names = [entry.name for entry in classes]
        self._prompt = Prompt(settings.prompt, classes, columns, where)
        self._crop = find_columns(settings.crop or (), columns, where)
        self._orders = min(settings.orders, len(classes))
        self._backend: Backend
        if settings.endpoint:
            from labelwright.sources.rows.endpoint import Endpoint

            self._backend = Endpoint(settings, replies.spending().get(settings.title, Spending()))
        elif self._prompt.shows_image:
            raise LabelwrightError(
                f"{where} is shown images, which needs an `endpoint`. Serve the model, as with "
                "`transformers serve`, and give its address."
            )
        else:
            self._backend = LocalModel(settings, root, runtime)

    def source(self) -> RowSource:
        """The model as a source of votes."""
        settings, prompt = self._settings, self._prompt
        key = fingerprint(
            self._backend.identity, prompt.template, prompt.options, self._orders, self._crop
        )
        model = str(settings.language_model)
        card = SourceCard(settings.title, "language_model", key, settings.family or model, model)
        return RowSource(card, self._answer, tuple(prompt.columns.values()), None)

    def _answer(self, rows: pl.DataFrame, progress: Progress) -> Answers:
        asked, firsts, lengths = [], [], []
        pending: dict[str, Question] = {}
        texts: dict[str, str] = {}
        faults: dict[str, str] = {}
        taken_over: dict[str, str] = {}
        for row in rows.iter_rows(named=True):
            starts = self._rotations(row)
            questions = [self._question(row, first) for first in starts]
            for question in questions:
                if fault := self._lack(row):
                    faults[question.key] = fault
                elif (reply := self._stored(question, taken_over)) is None:
                    pending[question.key] = question
                else:
                    texts[question.key] = reply
            asked.append([question.key for question in questions])
            firsts.append(starts)
            lengths.append(len(questions[0].text))
        self._replies.move(taken_over)
        if pending:
            self._ask(list(pending.values()), texts, faults, progress)

        answers = Answers.abstaining(rows.height)
        answers.computed = np.array([any(key in pending for key in keys) for keys in asked], bool)
        read = {text: self._prompt.read(text) for text in set(texts.values())}
        picks = np.full((rows.height, self._orders), FAILED)
        for at, keys in enumerate(asked):
            if missing := [key for key in keys if key not in texts]:
                answers.fail(at, faults.get(missing[0]) or self._backend.stopped)
                continue
            replies = [texts[key] for key in keys]
            picks[at] = [ABSTAINED if read[text] is None else read[text] for text in replies]
            said = [final_answer(text) for text in replies]
            answers.details[at] = "replied " + json.dumps(said, ensure_ascii=False)[1:-1]
        for pick in picks.T:
            # An answer that does not survive a change of order says nothing of the row.
            majority = (2 * (picks == pick[:, None]).sum(axis=1) > self._orders) & (pick >= 0)
            answers.votes[majority] = pick[majority]
        bias = measure_bias(
            picks, np.array(firsts), np.array(lengths), self._names, self._prompt.options
        )
        answers.findings = {"prompt": self._prompt.template, "bias": asdict(bias)}
        answers.notes = bias_notes(self._settings.title, bias, picks)
        return answers

    def _stored(self, question: Question, taken_over: dict[str, str]) -> str | None:
        """A reply of format 6 is taken over if it can't have been cut off, by the first to ask."""
        if (reply := self._replies.get(question.key)) is not None:
            return reply
        reply = self._replies.get(question.former_key)
        if reply is None or not self._prompt.is_bare_answer(reply):
            return None
        taken_over[question.key] = question.former_key
        return reply

    def _lack(self, row: dict[str, Any]) -> str | None:
        needed = [*self._crop, *([IMAGE] if self._prompt.shows_image else [])]
        if any(row[column] is None for column in needed):
            return "the row lacks its image or a side of its crop"
        if not all(isinstance(row[column], int | float) for column in self._crop):
            return "the sides of its crop are not all numbers"
        return None

    def _rotations(self, row: dict[str, Any]) -> list[int]:
        """Evenly spaced, from a start that the row's content picks, so that it never moves."""
        count = len(self._names)
        start = int(self._question(row, 0).former_key, 16)
        return [(start + turn * count // self._orders) % count for turn in range(self._orders)]

    def _question(self, row: dict[str, Any], first: int) -> Question:
        text = self._prompt.write(row, first)
        shown: tuple[object, ...] = ()
        image, crop = None, None
        if self._prompt.shows_image:
            image, crop = row[IMAGE], tuple(row[column] for column in self._crop) or None
            shown = row[IMAGE_ID], crop
        key, former_key = (
            fingerprint(identity, text, *shown)
            for identity in (self._backend.identity, self._backend.former_identity)
        )
        return Question(key, text, image, crop, former_key)

    def _ask(
        self,
        questions: list[Question],
        texts: dict[str, str],
        faults: dict[str, str],
        progress: Progress,
    ) -> None:
        name = self._settings.title
        unsaved: dict[str, str] = {}
        saved_at = 0.0
        try:
            with closing(self._backend.ask(questions)) as replies:
                for done, reply in enumerate(replies, 1):
                    if reply.text is None:
                        faults[reply.question.key] = reply.fault
                    else:
                        texts[reply.question.key] = unsaved[reply.question.key] = reply.text
                    if time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                        self._replies.put(name, unsaved, self._backend.take_unsaved())
                        unsaved, saved_at = {}, time.monotonic()
                    progress(f"Asking {name}", done, len(questions))
        finally:
            self._replies.put(name, unsaved, self._backend.take_unsaved())
