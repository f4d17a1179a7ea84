"""Where each `loop` stands: its plan, its rounds and what it came to. Saved after every step."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from labelwright.core.files import replacing

Stop = Literal["rounds", "budget", "cost", "plateau", "pool"]


class Plan(BaseModel, defer_build=True):
    """The options of `loop`, under the names of its flags. Limits count from the loop's start."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    rounds: int | None = Field(default=None, ge=1)
    budget: int | None = Field(default=None, ge=1, le=10**9)
    batch: int | None = Field(default=None, ge=1, le=10**9)
    max_cost: float | None = Field(default=None, gt=0)
    patience: int = Field(default=3, ge=0)
    strategy: str | None = None
    random_share: float = Field(default=0.2, ge=0, lt=1)
    seed: int = Field(default=0, ge=0, lt=2**32)
    self_training: Literal["on", "noisy", "off"] = "on"
    confidence: float | None = Field(default=None, gt=0, le=1)
    shadow: bool = False
    answers: str | None = None
    error_rate: float = Field(default=0, ge=0, le=1)
    verify_iou: float = Field(default=0.5, gt=0, le=1)
    seeds: int | None = Field(default=None, ge=0)
    epochs: int | None = Field(default=None, ge=1)
    picture_size: int | None = Field(default=None, ge=64)
    backbone: str | None = None
    features: list[str] | None = None


class Score(BaseModel, frozen=True, defer_build=True):
    """AP50 or accuracy, with its 95% interval and the number of images or rows behind it."""

    value: float
    low: float | None
    high: float | None
    items: int


class Effort(BaseModel, frozen=True, defer_build=True):
    """The work in some answers, counted by what each kind of work costs."""

    items: int = 0
    """Images or rows answered."""
    drawn: int = 0
    """Labels made or corrected by hand."""
    verified: int = 0
    """Suggestions confirmed or rejected."""


class Verdict(BaseModel, frozen=True, defer_build=True):
    """The scores of a shadow student and the current source, on the items where they differ."""

    new: Score
    current: Score
    promoted: bool


class StudentRecord(BaseModel, frozen=True, defer_build=True):
    """What one student of a loop was trained on, and its scores."""

    items: int
    machine_labels: int
    """Boxes or rows that it learned from `teacher`."""
    teacher: int | None
    """The run whose labels it learned beside people's, or None."""
    pseudo_labels: bool
    """That run is a student's."""
    validation: Score | None = None
    gold: Score | None = None


class Round(BaseModel, defer_build=True):
    """One round of a loop, saved as it goes so that a killed round can resume."""

    number: int
    size: int
    queues_before: int
    """Whatever it had queued when it was killed has a higher number than this."""
    queues: dict[str, int] = {}
    """By part: `validation`, `shadow` and `picked`."""
    queued: bool = False
    out_of_money: bool = False
    finished: bool = False
    effort: Effort = Effort()
    student: StudentRecord | None = None
    rescored: Score | None = None
    """Its student on the loop's last validation set, so that rounds can be compared."""
    run: int | None = None
    """The run whose labels stood when it ended."""
    promoted: bool = False
    verdict: Verdict | None = None
    self_training_fell: bool = False
    plateau: bool = False
    histogram: list[int] = []
    """The scores of `run` on unanswered items, in equal bins from 0 to 1."""
    notes: list[str] = []


class Final(BaseModel, frozen=True, defer_build=True):
    """The loop's last student, trained when it stops."""

    student: StudentRecord | None
    """Trained on the validation labels too."""
    name: str | None = None
    promoted: bool = False


class Experiment(BaseModel, defer_build=True):
    """One pass through a plan: the project's own, or a trial of another seed or strategy."""

    plan: Plan
    rounds: list[Round] = []
    final: Final | None = None

    @property
    def finished(self) -> list[Round]:
        """The rounds that have ended."""
        return [one for one in self.rounds if one.finished]


class Loop(Experiment):
    """The project's own experiment, with the trials that it is compared with."""

    trials: list[Experiment] = []


class Loops:
    """The store of a project's loops."""

    def __init__(self, connection: sqlite3.Connection, data: Path) -> None:
        self._db = connection
        self._folder = data / "loops"

    def latest(self) -> tuple[int, Loop] | None:
        """The newest loop and its number, or None."""
        row = self._db.execute("SELECT id, record FROM loops ORDER BY id DESC").fetchone()
        return (row[0], Loop.model_validate_json(row[1])) if row else None

    def is_under_way(self) -> bool:
        """Whether the newest loop has yet to stop."""
        found = self.latest()
        return found is not None and found[1].final is None

    def start(self, loop: Loop) -> int:
        """Store a new loop, and give its number.

        A simulated loop keeps a copy of the database, from which its trials start.
        """
        (number,) = self._db.execute("SELECT coalesce(max(id), 0) + 1 FROM loops").fetchone()
        shutil.rmtree(self.folder(number), ignore_errors=True)
        if loop.plan.answers:
            with replacing(self.snapshot(number)) as draft, closing(sqlite3.connect(draft)) as copy:
                self._db.backup(copy)
        self.save(number, loop)
        return int(number)

    def save(self, number: int, loop: Loop) -> None:
        """Write the loop's present state."""
        with self._db:
            self._db.execute(
                "INSERT INTO loops (id, record) VALUES (?, ?) "
                "ON CONFLICT DO UPDATE SET record = excluded.record",
                (number, loop.model_dump_json()),
            )

    def withdraw(self, queues: list[int]) -> None:
        """End these queues alone. Their answers stand."""
        with self._db:
            self._db.executemany(
                "UPDATE queues SET withdrawn = 1 WHERE id = ?", [(queue,) for queue in queues]
            )

    def folder(self, number: int) -> Path:
        """The folder of a loop's students."""
        return self._folder / str(number)

    def snapshot(self, number: int) -> Path:
        """The copy of the database from a simulated loop's start."""
        return self.folder(number) / "start.db"
