"""The registry of labellers: the models that can fill a task's gaps."""

import json
import sqlite3

from pydantic import BaseModel, Field

from labelwright.core.class_history import Renaming, is_removed
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, listed
from labelwright.store.ontologies import Ontologies


class Labeller(BaseModel, Displayable, frozen=True, defer_build=True):
    """A registered model that can label a task's classes, with its thresholds and scores."""

    name: str
    task: str
    classes: tuple[str, ...]
    model: str
    """A hub name, or a folder (relative to the project, if inside it)."""
    revision: str
    trained_on: str
    seconds_a_picture: float | None
    tuned_threshold: float | None
    """None where there were no human labels to tune on; the scores then set it."""
    tuned_on: str | None
    overrides: dict[str, float] = {}
    """The user's thresholds by class, which beat the tuned one."""
    gold_ap50: dict[str, float] = {}
    """By class, for the classes that gold labels cover."""
    gold_pictures: int = 0
    ontology_version: int = Field(default=0, exclude=True)
    """The version whose class names its stored record uses."""

    @property
    def thresholds(self) -> dict[str, float]:
        """The score threshold of each class that has one: the user's, or else the tuned one."""
        tuned = (
            {}
            if self.tuned_threshold is None
            else dict.fromkeys(self.classes, self.tuned_threshold)
        )
        return tuned | self.overrides

    def gold_score(self, name: str | None = None) -> float | None:
        """AP50 on gold, for one class or on average."""
        if name is not None:
            return self.gold_ap50.get(name)
        return sum(self.gold_ap50.values()) / len(self.gold_ap50) if self.gold_ap50 else None


class Labellers:
    """The project's registered labellers."""

    def __init__(self, connection: sqlite3.Connection, ontologies: Ontologies) -> None:
        self._db = connection
        self._ontologies = ontologies

    def put(self, labeller: Labeller) -> None:
        """Register a labeller, in place of any of the same name."""
        record = labeller.model_dump() | {"ontology_version": self._ontologies.current().version}
        with self._db:
            self._db.execute(
                "INSERT INTO labellers VALUES (?, ?) "
                "ON CONFLICT DO UPDATE SET record = excluded.record",
                (labeller.name, json.dumps(record)),
            )

    def remove(self, name: str) -> None:
        """Remove the labeller of this name."""
        with self._db:
            self._db.execute("DELETE FROM labellers WHERE name = ?", (self.get(name).name,))

    def all(self) -> list[Labeller]:
        """Every labeller, newest first."""
        rows = self._db.execute("SELECT record FROM labellers ORDER BY rowid DESC")
        stored = (Labeller.model_validate_json(record) for (record,) in rows)
        return [
            _renamed(one, self._ontologies.renaming_since(one.ontology_version)) for one in stored
        ]

    def ranked(self, class_name: str | None = None) -> list[Labeller]:
        """Every labeller: the best on gold first, then the unscored ones, newest first."""
        return best_first(self.all(), class_name)

    def get(self, name: str) -> Labeller:
        """The labeller of this name."""
        by_name = {labeller.name: labeller for labeller in self.ranked()}
        if name not in by_name:
            raise LabelwrightError(
                f"There is no labeller {name!r}. The labellers are: {listed(by_name) or 'none'}."
            )
        return by_name[name]


def best_first(labellers: list[Labeller], class_name: str | None) -> list[Labeller]:
    """The labellers by their score on gold, for one class or on average. Unscored are last."""

    def rank(labeller: Labeller) -> float:
        score = labeller.gold_score(class_name)
        return 1 if score is None else -score

    return sorted(labellers, key=rank)


def _renamed(labeller: Labeller, names: Renaming) -> Labeller:
    """In the present classes. It can't fill a merged class of which it knows only a part."""
    in_part = set(names.incomplete(labeller.classes))
    if not (in_part or names.changes(labeller.classes)):
        return labeller
    usable = {old: names.present(old) for old in labeller.classes if old not in in_part}
    usable = {old: new for old, new in usable.items() if not is_removed(new)}
    by_class = {
        key: {usable[old]: value for old, value in getattr(labeller, key).items() if old in usable}
        for key in ("overrides", "gold_ap50")
    }
    return labeller.model_copy(
        update={"classes": tuple(dict.fromkeys(usable.values())), **by_class}
    )
