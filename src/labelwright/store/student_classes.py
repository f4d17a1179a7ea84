"""A note beside a student's weights on what became of the classes that it was trained on."""

import json
from pathlib import Path

from pydantic import BaseModel

from labelwright.core.files import replacing
from labelwright.store.ontologies import Ontologies

# No suffix of a model's file, since those are hashed for its revision.
_FILE = "classes.changes"


class LearnedNames(BaseModel, frozen=True, defer_build=True):
    """How a student's class names are to be read in the project's present ontology."""

    version: int = 0
    """The version of the ontology whose names it learned."""
    changes: dict[str, str] = {}
    """The names that have come to mean another class, or only a part of a merged one."""

    @classmethod
    def read(cls, folder: Path) -> "LearnedNames":
        """The note in a student's folder, or an empty one."""
        path = folder / _FILE
        return cls.model_validate_json(path.read_bytes()) if path.is_file() else cls()


def update_students(data: Path, ontologies: Ontologies, before: int) -> None:
    """Note a change of classes for each student. One without a note learned version `before`."""
    for config in data.glob("students/*/config.json"):
        learned = json.loads(config.read_bytes()).get("classes", ())
        version = LearnedNames.read(config.parent).version or before
        names = ontologies.renaming_since(version)
        in_part = {name: f"{name} (part of a merged class)" for name in names.incomplete(learned)}
        changes = names.changes(learned, keep_aliases=True) | in_part
        with replacing(config.with_name(_FILE)) as draft:
            draft.write_text(
                LearnedNames(version=version, changes=changes).model_dump_json(), "utf-8"
            )
