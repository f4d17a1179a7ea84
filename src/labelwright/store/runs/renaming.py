"""A sealed run in the project's present classes, after renames, merges and removals."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import polars as pl

from labelwright.core.class_history import Renaming, is_removed
from labelwright.core.tables import Frame

_CLASS_LISTS = ("asked", "classes")


class RenamedRun:
    """A translator of a run's manifest and tables into the present classes.

    A run over images loses its removed classes, and its merged ones become one. A merged class that
    it looked for or understood only in part is listed in `coverage.in_part`. A run over rows keeps
    a name and a column of probabilities for each class, since its tables count them by position.
    """

    def __init__(self, manifest: dict[str, Any], names: Renaming) -> None:
        self._manifest, self._names = manifest, names
        self._of_rows = "classes" in manifest
        if self._of_rows:
            own = manifest["classes"]
            shared = Counter(map(names.present, own))
            self._changes = {
                old: new if shared[new] == 1 else names.spelling(old)
                for old, new in names.changes(own).items()
            }
            self._in_part = []
        else:
            coverage = manifest.get("coverage", {})
            own = coverage.get("classes", [])
            self._changes = names.changes([*own, *coverage.get("asked", ())])
            self._in_part = names.incomplete(own)

    def manifest(self) -> dict[str, Any]:
        """The manifest, with present names wherever it lists classes."""
        manifest = dict(self._manifest)
        if not (self._changes or self._in_part):
            return manifest
        if self._of_rows:
            return manifest | {"classes": [self._changes.get(n, n) for n in manifest["classes"]]}
        coverage = manifest["coverage"]
        unknown = coverage.get("not_understood", ())
        known = self._listed(name for name in coverage["classes"] if name not in unknown)
        mixed = [name for name in self._listed(unknown) if name in known]
        manifest["coverage"] = coverage | {
            **{key: self._listed(coverage.get(key, ())) for key in _CLASS_LISTS},
            "not_understood": [name for name in self._listed(unknown) if name not in known],
            "in_part": list(dict.fromkeys([*self._listed(self._in_part), *mixed])),
        }
        counts: dict[str, Counter[str]] = {}
        for old, row in manifest["labels"]["by_class"].items():
            for new in self._listed([old]):
                counts.setdefault(new, Counter()).update(row)
        by_class = {name: dict(row) for name, row in counts.items()}
        manifest["labels"] = manifest["labels"] | {"by_class": by_class}
        manifest["sources"] = [
            source | {"settings": self._with_thresholds(source.get("settings", {}))}
            for source in manifest["sources"]
        ]
        entries = {
            new: entry | {"name": new, "aliases": [], "parent": self._parent(entry)}
            for entry in manifest["ontology"]["classes"][::-1]
            if not is_removed(new := self._names.present(entry["name"]))
        }
        manifest["ontology"] = manifest["ontology"] | {"classes": list(entries.values())[::-1]}
        return self._with_thresholds(manifest)

    def table(self, name: str, frame: Frame) -> Frame:
        """One of the run's tables, or a shard of one, in the present classes."""
        changes = self._changes
        if not changes or (self._of_rows and name != "labels"):
            return frame
        if self._of_rows:
            sorts = ("p", "is", "guessed") if self._manifest.get("multi_label") else ("p",)
            columns = {f"{s}_{old}": f"{s}_{new}" for old, new in changes.items() for s in sorts}
            return frame.rename(columns).with_columns(pl.col("label").replace(changes))
        removed = [old for old, new in changes.items() if is_removed(new)]
        each = pl.element().replace(changes)
        if name == "looks":
            looked = pl.col("classes").list.eval(each.filter(~pl.element().is_in(removed)))
            return frame.with_columns(looked.list.unique(maintain_order=True))
        if name == "claims":
            return frame.with_columns(pl.col("class").replace(changes))
        return frame.filter(~pl.col("class").is_in(removed)).with_columns(
            pl.col("class", "name", "runner_up").replace(changes), pl.col("classes").list.eval(each)
        )

    def _listed(self, names: Iterable[str]) -> list[str]:
        present = dict.fromkeys(map(self._names.present, names))
        return [name for name in present if not is_removed(name)]

    def _parent(self, entry: dict[str, Any]) -> str | None:
        parent = entry.get("parent") and self._names.present(entry["parent"])
        return None if parent == self._names.present(entry["name"]) else parent

    def _with_thresholds(self, record: dict[str, Any]) -> dict[str, Any]:
        """A merged class shows the lowest threshold of its former classes."""
        if not isinstance(record.get("thresholds"), dict):
            return record
        thresholds: dict[str, float] = {}
        for old, value in record["thresholds"].items():
            for new in self._listed([old]):
                thresholds[new] = min(value, thresholds.get(new, value))
        return record | {"thresholds": thresholds}
