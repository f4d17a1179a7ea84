"""The verb that runs the others in turn."""

from __future__ import annotations

import time
from pathlib import Path

from labelwright import verbs
from labelwright.core.files import as_text
from labelwright.core.ontology import class_names
from labelwright.core.requests import Names
from labelwright.project.base import Base, PathLike
from labelwright.project.tables import only_for
from labelwright.store.workspace import open_workspace

_SECONDS_BETWEEN_LOOKS = 1


class Looping(Base):
    def loop(
        self,
        *,
        rounds: int | None = None,
        budget: int | None = None,
        answers: PathLike | None = None,
        batch: int | None = None,
        max_cost: float | None = None,
        patience: int | None = None,
        strategy: str | None = None,
        random_share: float | None = None,
        seed: int | None = None,
        self_training: str | None = None,
        confidence: float | None = None,
        shadow: bool | None = None,
        error_rate: float | None = None,
        verify_iou: float | None = None,
        seeds: int | None = None,
        draw_cost: float | None = None,
        verify_cost: float | None = None,
        classes: Names | None = None,
        preset: str | None = None,
        epochs: int | None = None,
        picture_size: int | None = None,
        backbone: PathLike | None = None,
        features: Names | None = None,
        new: bool = False,
        go_on: bool = False,
        wait: bool = False,
    ) -> verbs.LoopResult:
        """Label, pick, review and train, round after round. `budget` counts items over all rounds.

        It goes on with the project's last loop, whose options stand where none is given, unless
        `new`. Without `answers` it returns when people have items to answer, or with `wait`
        watches the queue, leaving the project free meanwhile.
        """
        given = {
            "rounds": rounds,
            "budget": budget,
            "batch": batch,
            "max_cost": max_cost,
            "patience": patience,
            "strategy": strategy,
            "random_share": random_share,
            "seed": seed,
            "self_training": self_training,
            "confidence": confidence,
            "shadow": shadow,
            "error_rate": error_rate,
            "verify_iou": verify_iou,
            "seeds": seeds,
            "epochs": epochs,
            "picture_size": picture_size,
            "answers": None if answers is None else as_text(Path(answers).expanduser().resolve()),
            "backbone": None if backbone is None else self._model(backbone),
            "features": None if features is None else class_names(features),
        }
        settings = {"preset": preset, "rates.drawn": draw_cost, "rates.verified": verify_cost}
        options, changes = (
            {key: value for key, value in each.items() if value is not None}
            for each in (given, settings)
        )
        while True:
            with open_workspace(self.folder, "write") as workspace:
                if verbs.is_table_project(workspace):
                    only_for("boxes", preset=preset, epochs=epochs, picture_size=picture_size)
                    only_for("boxes", verify_iou=verify_iou)
                else:
                    only_for("tables", features=features)
                result = verbs.run_loop(
                    workspace, options, classes, changes, self._progress, new=new, go_on=go_on
                )
            if result.stopped or not wait:
                return result
            self._await_answers(result.waiting)
            new = go_on = False

    def _await_answers(self, total: int) -> None:
        with open_workspace(self.folder, "read") as workspace:
            while left := verbs.awaited(workspace):
                self._progress("Waiting for `labelwright review`", total - left, total)
                time.sleep(_SECONDS_BETWEEN_LOOKS)
