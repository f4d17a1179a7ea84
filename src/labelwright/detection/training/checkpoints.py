"""Keep and score each checkpoint of a student for pages. No score feeds back into training."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from labelwright.detection.synthetic.transcripts import Transcripts
from labelwright.detection.training.eval_sets import EvalSet, PageMetrics
from labelwright.methods.comparison import Comparison

if TYPE_CHECKING:
    from labelwright.training.pages.trainer import Checkpoint


@dataclass(frozen=True)
class CheckpointScores:
    step: int
    synthetic_share: float
    """Of the crops since the checkpoint before."""
    synthetic: PageMetrics | None
    real: PageMetrics | None
    gold: PageMetrics | None
    gap: float | None
    """F1 on synthetic pages less F1 on real ones, or on gold where no other is labelled."""


@dataclass
class CheckpointScorer:
    exams: dict[str, EvalSet]
    """By kind: `synthetic`, `real` and `gold`, where the project has them."""
    folder: Path
    trained_on: str
    read: Transcripts
    classes: list[str] = field(default_factory=list)
    scores: list[CheckpointScores] = field(default_factory=list)
    last: dict[str, Comparison] = field(default_factory=dict)

    def __call__(self, checkpoint: "Checkpoint") -> None:
        student = checkpoint.student
        student.trained_on = self.trained_on
        student.save(self.folder / f"step-{checkpoint.step}")
        self.last = {kind: exam.sit(student, self.read) for kind, exam in self.exams.items()}
        # A gap means something only between figures for the same classes.
        shared = [
            n for n in student.classes if all(n in one.by_class for one in self.last.values())
        ]
        self.classes = shared or list(student.classes)
        grades = {k: self.exams[k].grade(found, self.classes) for k, found in self.last.items()}
        synthetic, real, gold = map(grades.get, ("synthetic", "real", "gold"))
        ends = [grade.f1.estimate if grade else None for grade in (synthetic, real or gold)]
        gap = None
        if shared and ends[0] is not None and ends[1] is not None:
            gap = round(ends[0] - ends[1], 4)
        share = round(checkpoint.synthetic_share, 3)
        self.scores.append(CheckpointScores(checkpoint.step, share, synthetic, real, gold, gap))
