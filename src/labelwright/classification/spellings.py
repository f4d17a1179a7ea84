"""Turn a file's labels into classes and abstentions, asking where a value could be either."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from labelwright.classification.contents import tables
from labelwright.classification.former_classes import EveryClass
from labelwright.core.class_history import is_removed
from labelwright.core.class_names import ClassNames, in_order, label_key, tidy_label
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.ontology import ObjectClass
from labelwright.core.requests import ClassMap, Names
from labelwright.formats.tables.reading import Table
from labelwright.store.workspace import Workspace

SILENT = {label_key(word) for word in ("abstain", "abstained", "n/a", "#n/a", "nan", "null")}
MAYBE_SILENT = {label_key(word) for word in ("-1", "na", "-", "?")}
_MOST_NEW_CLASSES = 1000
_COMMON = 10
_INITIALS = set("yntfm")
"""The initials of yes, no, true, false, male and female, which people type in either case."""
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")


@dataclass
class Spelled:
    """A file's labels as classes, with the classes that are new and any notes."""

    classes: dict[str, str] = field(default_factory=dict)
    """Each label as written, with its class. An abstention is left out."""
    new: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def spell(
    workspace: Workspace,
    table: Table,
    labels: pl.DataFrame,
    mapping: ClassMap | None,
    abstain: Names | None,
    *,
    full_grid: bool = False,
) -> Spelled:
    """Decide which class, if any, each label as written stands for.

    `labels` has `row` and `label`. In a `full_grid` of votes, no cell is blank.
    """
    known, declared = ClassNames(workspace.ontology()), has_declared_classes(workspace)
    counts = labels.group_by("label").agg(pl.len(), pl.col("row").min())
    written = counts.sort("len", "label", descending=[True, False]).rows()
    renames = renamed(mapping)
    keys = {label_key(label) for label, _, _ in written}
    open_keys = {key for key in keys if known.find(key) is None and key not in renames}
    if abstain is not None:
        silent = {label_key(value) for value in _parts(abstain)} - {"none"} | open_keys & SILENT
    else:
        silent = open_keys & (SILENT | MAYBE_SILENT if declared else SILENT)
        doubtful = (open_keys - silent) & MAYBE_SILENT
        zeros = sum(count for label, count, _ in written if label_key(label) == "0")
        mostly_zeros = full_grid and len(keys) > 2 and 2 * zeros > labels.height
        if "0" in open_keys and (mostly_zeros or _only_number(keys)):
            doubtful = doubtful or {"0"}
        for label, _, row in written:
            if label_key(label) in doubtful:
                value = tidy_label(label)
                raise LabelwrightError(
                    f"{table.place(row)}: is {value} a class, or does it mean no opinion? Add "
                    f"--abstain={value} if it means no opinion, or --abstain=none if it is a class."
                )

    spelled, every = Spelled(), EveryClass(workspace)
    latest = workspace.ontologies.renaming_since(workspace.ontology().version)
    new: dict[str, str] = {}
    rare: list[str] = []
    for label, count, row in written:
        if label_key(label) in silent:
            spelled.notes.append(f"Labels of {label!r}, read as no opinion: {count:,}.")
            continue
        name = renames.get(label_key(label), tidy_label(label))
        if (number := known.find(name)) is not None:
            name = known.names[number]
        elif (former := every.find(name)) is not None and (
            former < every.removed or is_removed(latest.present(name))
        ):
            # The file was written before the class was renamed or removed.
            if former == every.removed:
                spelled.notes.append(f"Labels of the removed class {name!r}, set aside: {count:,}.")
            name = [*known.names, name][former]
        elif declared or _SPREADSHEET_ERROR.fullmatch(name):
            raise LabelwrightError(
                f"{table.place(row)}: {name!r} is not one of the classes "
                f"({listed([*known.names, *new.values()])}). "
                f"Correct it, add --map {name}=CLASS or --abstain={name}, or add it to `classes`."
            )
        else:
            if count == 1 and label_key(name) not in new and written[0][1] >= _COMMON:
                rare.append(f"{name!r} ({table.unit} {table.lines[row]})")
            # The commonest spelling names it. Letters are symbols, so `P` is not `p`.
            is_symbol = len(name) == 1 and not keys - silent <= _INITIALS
            name = new.setdefault(name if is_symbol else label_key(name), name)
        spelled.classes[label] = name
    if rare:
        spelled.notes.append(f"New classes with one label, perhaps mistyped: {listed(rare, 5)}.")
    spelled.new = in_order(new.values())
    _check_new(table, spelled.new)
    return spelled


def has_declared_classes(workspace: Workspace) -> bool:
    """Whether the user has named any class, rather than all coming from tables' labels."""
    adopted = {name for t in tables(workspace).all(removed_too=True) for name in t.record.adopted}
    return bool(set(workspace.ontology().names) - adopted)


def known_keys(workspace: Workspace, mapping: ClassMap | None) -> set[str]:
    """The keys of the labels that already stand for a class."""
    return {key for key, _ in ClassNames(workspace.ontology()).spellings} | set(renamed(mapping))


def adopt(workspace: Workspace, names: list[str]) -> None:
    """Add classes to the unsaved settings."""
    classes = workspace.file.settings.classes
    workspace.file.set_classes([*classes, *(ObjectClass(name=name) for name in names)])


def _only_number(keys: set[str]) -> bool:
    """Among several words, a 0 is unlike a class."""
    return len(keys) > 2 and not any(key.lstrip("-").isdigit() for key in keys - {"0"})


def _parts(values: Names) -> list[str]:
    texts = [values] if isinstance(values, str | int) else values
    return [part.strip() for text in texts for part in str(text).split(",") if part.strip()]


def renamed(mapping: ClassMap | None) -> dict[str, str]:
    """A mapping's new names, by the key of the old ones."""
    if isinstance(mapping, Mapping):
        return {label_key(str(old)): str(new).strip() for old, new in mapping.items()}
    renames = {}
    for pair in _parts(mapping or ()):
        old, _, new = pair.partition("=")
        if not (old.strip() and new.strip()):
            raise LabelwrightError(f"Cannot read the mapping {pair!r}. Write it as 0=ham,1=spam.")
        renames[label_key(old)] = new.strip()
    return renames


def _check_new(table: Table, new: list[str]) -> None:
    if len(new) > _MOST_NEW_CLASSES:
        raise LabelwrightError(
            f"{table.origin} has {len(new):,} different labels, such as {new[0][:40]!r}. Check "
            "which columns hold labels, or declare the classes with `labelwright init`."
        )
