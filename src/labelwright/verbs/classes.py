"""`classes`: list, add, edit, rename, merge or remove the project's classes, or undo that.

Only the settings change. Stored work follows its class (see `core.class_history`).
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import count

from pydantic import ValidationError

from labelwright.annotations.classes import classes_in_use
from labelwright.core.class_history import is_removed
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.ontology import (
    ClassDetails,
    ObjectClass,
    Ontology,
    class_names,
    distinct_names,
    exact_key,
    name_key,
)
from labelwright.core.requests import Names
from labelwright.store.ontologies import ClassChange
from labelwright.store.settings_names import Respell
from labelwright.store.student_classes import update_students
from labelwright.store.workspace import Workspace
from labelwright.verbs.kinds import LabelKind

_FIELDS = ("name", "parent", "aliases", "prompts", "examples", *ClassDetails.model_fields)


@dataclass(frozen=True)
class ClassInfo:
    """One class. Its counts are of boxes, or of rows, in all datasets, answers and the last run."""

    id: int
    name: str
    parent: str | None
    aliases: list[str]
    prompts: list[str]
    merged: list[str]
    """The classes that were merged into it."""
    human: int
    gold: int
    machine: int


@dataclass(frozen=True)
class ClassList(Displayable):
    """The project's classes, after a change if one was made."""

    classes: list[ClassInfo]
    ontology_version: int
    changes: list[str]
    """The changes that can be undone, oldest first."""
    done: str | None
    """What this command changed."""
    notes: list[str]


def class_list(kind: LabelKind, done: str | None = None, notes: Sequence[str] = ()) -> ClassList:
    """Every class with its id, aliases, parent and counts."""
    workspace = kind.workspace
    ontology, history = workspace.ontology(), workspace.ontologies.history()
    spelled = kind.label_counts()
    counts = {origin: Counter[str]() for origin in spelled}
    for origin, own in spelled.items():
        for spelling, number in own.items():
            if entry := spelling and ontology.find(spelling):
                counts[origin][entry.name] += number
    classes = [
        ClassInfo(
            *(class_id, entry.name, entry.parent, list(entry.aliases), list(entry.prompts)),
            merged=history.merged_into(entry.name),
            human=counts["human"][entry.name],
            gold=counts["gold"][entry.name],
            machine=counts["machine"][entry.name],
        )
        for class_id, entry in ontology.by_id.items()
    ]
    changes = [change.summary for change in workspace.ontologies.changes()]
    return ClassList(classes, ontology.version if classes else 0, changes, done, list(notes))


def add_classes(kind: LabelKind, names: Sequence[str]) -> ClassList:
    """Add classes after the present ones, and have `label` look for them."""
    workspace = kind.workspace
    ontology, settings = workspace.ontology(), workspace.file.settings
    new = [n for n in map(_checked, class_names(names)) if not ontology.find(n)]
    if not new:
        raise LabelwrightError(f"The project already has {listed(names)}, as a name or an alias.")
    workspace.file.set_classes([*settings.classes, *(ObjectClass(name=name) for name in new)])
    if settings.find is not None:
        workspace.file.change({"find": [*settings.find, *new]})
    workspace.save_settings()
    return class_list(kind, f"Added {listed(new)}.")


def edit_classes(kind: LabelKind, names: Sequence[str], fields: Mapping[str, object]) -> ClassList:
    """Give classes the same parent, description, aliases, prompts or examples."""
    workspace = kind.workspace
    before = workspace.ontology()
    edited = {}
    for entry in map(before.get, names):
        try:
            edited[entry.name] = ObjectClass.model_validate({**entry.model_dump(), **fields})
        except ValidationError as error:
            raise LabelwrightError(f"{entry.name}: {error.errors()[0]['msg']}.") from error
    classes = [edited.get(entry.name, entry) for entry in before.classes]
    # A parent gets no labels of its own, so they would drop out of every export.
    losing = set(before.names) - set(Ontology(classes).names)
    if labelled := losing and losing & classes_in_use(workspace):
        raise LabelwrightError(
            f"{listed(labelled)} has labels, and as a parent it would get none. Choose another "
            "parent, or give it a prompt of its own."
        )
    with workspace.transaction():
        workspace.ontologies.record()
    workspace.file.set_classes(_as_declared(workspace, classes))
    workspace.save_settings()
    return class_list(kind, f"Saved {listed(list(edited))}.")


def rename_class(kind: LabelKind, old: str, new: str) -> ClassList:
    """Give a class another name. It keeps its id and prompts, and the old name as an alias."""
    ontology, new = kind.workspace.ontology(), _checked(new)
    entry = ontology.find(old)
    name = entry.name if entry else _undeclared_parent(ontology, old)
    if new == name:
        raise LabelwrightError(f"The class is already named {new!r}. Give a different new name.")
    others = {own for c in ontology.classes for own in ontology.lineage(c.name)} - {name}
    if new in others or distinct_names([*others, new])[new] != new:
        raise LabelwrightError(
            f"There is already a class {new!r}. To make the two one, run `labelwright classes "
            "merge`. To swap their names, rename one to a spare name first."
        )
    notes: list[str] = []
    classes = _reparented(ontology, _freeing(new, ontology, entry, notes), {name: new})
    if entry:
        asked = kind.kept_prompts([entry], new, notes)
        changes = {"name": new, "aliases": _aliases([entry], new), "prompts": asked}
        classes = [c.model_copy(update=changes) if c.id == entry.id else c for c in classes]
    return _apply(kind, f"Renamed {name} to {new}.", classes, {name: new}, notes)


def merge_classes(kind: LabelKind, names: Names, into: str) -> ClassList:
    """Make several classes one: `into`, which is one of the classes or a new name."""
    workspace = kind.workspace
    ontology, into = workspace.ontology(), _checked(into)
    target = ontology.find(into)
    sources = [entry for entry in _named(ontology, names) if entry is not target]
    if len(sources) < (1 if target else 2):
        raise LabelwrightError(
            "A merge needs two different classes, as in `labelwright classes merge van car`. "
            "To give one class a new name, run `labelwright classes rename`."
        )
    if parents := [entry.name for entry in sources if ontology.is_parent(entry.name)]:
        raise LabelwrightError(
            f"{parents[0]!r} is a parent of other classes. Merge the classes under it, or "
            "change their `parent` in labelwright.yaml first."
        )
    members = [target, *sources] if target else sources
    name, notes = target.name if target else into, list[str]()
    if not target:
        shared = ontology.shared_parent(entry.name for entry in sources)
        is_above = shared in ontology.lineage(sources[0].name) and name_key(shared) != name_key(
            name
        )
        class_id = max(workspace.ontologies.highest_id(), *ontology.by_id) + 1
        target = ObjectClass(name=name, id=class_id, parent=shared if is_above else None)
    merged = reduce(ObjectClass.with_details, sources, target).model_copy(
        update={
            "aliases": _aliases(members, name),
            "prompts": kind.kept_prompts(members, name, notes),
            "examples": tuple(dict.fromkeys(text for m in members for text in m.examples)),
        }
    )
    gone = {entry.id for entry in members[1:]}
    classes = [merged if c is members[0] else c for c in ontology.classes if c.id not in gone]
    if Ontology(classes).is_parent(name):
        raise LabelwrightError(
            f"{name!r} is the parent of other classes too. Merge all of them into it, or choose "
            "another name."
        )
    notes += kind.merge_notes(members, name)
    summary = f"Merged {listed(entry.name for entry in sources)} into {name}."
    return _apply(kind, summary, classes, {entry.name: name for entry in sources}, notes)


def remove_class(kind: LabelKind, name: str) -> ClassList:
    """Take a class out of the project. Its labels are kept, and return on undo."""
    ontology = kind.workspace.ontology()
    entry = ontology.get(name)
    if len(ontology.classes) == 1:
        raise LabelwrightError(
            f"{entry.name!r} is the project's only class. Rename it, or add another first."
        )
    others = [other for other in ontology.classes if other is not entry]
    classes = _reparented(ontology, others, {entry.name: entry.parent})
    notes = [f"The labels of {entry.name} are kept, and left out of exports and training."]
    return _apply(kind, f"Removed {entry.name}.", classes, {entry.name: None}, notes)


def undo_classes(kind: LabelKind) -> ClassList:
    """Take back the last change that still stands. Work done since is kept."""
    workspace = kind.workspace
    store, present = workspace.ontologies, workspace.ontology()
    if not (changes := store.changes()):
        raise LabelwrightError("There is no rename, merge or removal of a class to undo.")
    change, notes = changes[-1], list[str]()
    before, after = map(store.version, change.versions)
    made = [present.by_id[i] for i in after.by_id.keys() - before.by_id if i in present.by_id]
    in_use = classes_in_use(workspace, since=after.version) if made else set()
    classes = []
    for entry in present.classes:
        if entry not in made:
            classes.append(_reverted(entry, before, after))
        elif entry.name in in_use:
            classes.append(ObjectClass(name=entry.name, id=entry.id).with_details(entry))
            notes.append(f"{entry.name} stays a class, because it has labels from after the merge.")
    for place, entry in enumerate(before.classes):
        if entry.id not in after.by_id and entry.id not in present.by_id:
            classes.insert(place, entry)
    classes = _without_clashes(classes, before, notes)
    names = {entry.id: entry.name for entry in classes}
    # Settings that name a class which the merge made go to the first class that went into it.
    first = next((entry.name for entry in before.classes if entry.id not in after.by_id), None)
    renames = {entry.name: names.get(entry.id, first) for entry in present.classes}
    with workspace.transaction():
        store.record()
        workspace.file.revert(*change.settings, _respelling(present, renames))
        workspace.file.set_classes(_as_declared(workspace, classes))
        store.record(Ontology(classes, present.version + 1))
        store.drop_last_change()
        workspace.file.save()
    update_students(workspace.data, store, present.version)
    return class_list(kind, f"Undone: {change.summary}", notes)


def _apply(
    kind: LabelKind,
    summary: str,
    classes: Sequence[ObjectClass],
    renames: Mapping[str, str | None],
    notes: list[str],
) -> ClassList:
    """`classes` have their ids. In `renames`, None stands for a removal."""
    workspace = kind.workspace
    store, file, before = workspace.ontologies, workspace.file, workspace.ontology()
    after, text = Ontology(classes, before.version + 1), file.text()
    has_code = any(rule.python for rule in file.settings.regions) or any(
        source.python or isinstance(source.lookup, str) for source in file.settings.sources
    )
    if has_code and any(new is None or before.find(new) for new in renames.values()):
        notes.append("Python rules and lookup files are not edited. Check the classes they give.")
    removed = [name for name, new in renames.items() if new is None]
    with workspace.transaction():
        store.record()
        if dropped := file.respell(_respelling(before, renames)):
            notes.append(f"Its rules were taken out of labelwright.yaml: {listed(dropped)}.")
        file.set_classes(_as_declared(workspace, classes))
        store.record(after)
        change = ClassChange(
            summary=summary,
            versions=(before.version, after.version),
            settings=(text, file.text()),
            removed=tuple(removed),
        )
        store.add_change(change)
        file.save()
    update_students(workspace.data, store, before.version)
    return class_list(kind, summary, notes)


def _respelling(ontology: Ontology, renames: Mapping[str, str | None]) -> Respell:
    """`renames`, for any spelling of a class."""

    def new_name(spelling: str) -> str | None:
        entry = ontology.find(spelling)
        name = entry.name if entry else spelling
        new = renames.get(name, name)
        # An alias that is about to pass to another class gives way to its class's name.
        return new if new != name or spelling in renames.values() else spelling

    return new_name


def _checked(name: str) -> str:
    name = " ".join(str(name).split())
    if not name or is_removed(name):
        raise LabelwrightError(f"A class cannot be named {name!r}. Give another name.")
    return name


def _named(ontology: Ontology, names: Names) -> list[ObjectClass]:
    if isinstance(names, str):
        names = [names]
    parts = (
        part for name in names for part in ([name] if ontology.find(name) else name.split(","))
    )
    return list(dict.fromkeys(ontology.get(part.strip()) for part in parts if part.strip()))


def _undeclared_parent(ontology: Ontology, spelling: str) -> str:
    below = ontology.targets_under(spelling)
    return ontology.lineage(below[0].name)[-1] if below else ontology.get(spelling).name


def _aliases(entries: Iterable[ObjectClass], name: str) -> tuple[str, ...]:
    spellings = dict.fromkeys(s for entry in entries for s in (*entry.aliases, entry.name))
    return tuple(s for s in spellings if exact_key(s) != exact_key(name))


def _freeing(
    name: str, ontology: Ontology, taker: ObjectClass | None, notes: list[str]
) -> list[ObjectClass]:
    """The classes, with this name taken from the one that has it as an alias."""
    holder = ontology.find(name)
    if holder is None or holder is taker or holder.without_alias(name) == holder:
        return list(ontology.classes)
    notes.append(
        f"{name!r} was an alias of {holder.name}. Labels stored under it stay with {holder.name}; "
        "in files added from here on, it means the renamed class."
    )
    return [holder.without_alias(name) if c is holder else c for c in ontology.classes]


def _reparented(
    ontology: Ontology, classes: Iterable[ObjectClass], parents: Mapping[str, str | None]
) -> list[ObjectClass]:
    def moved(entry: ObjectClass) -> ObjectClass:
        parent = ontology.lineage(entry.name)[1] if entry.parent else ""
        return entry.model_copy(update={"parent": parents[parent]}) if parent in parents else entry

    return list(map(moved, classes))


def _reverted(entry: ObjectClass, before: Ontology, after: Ontology) -> ObjectClass:
    """As it was before the change, apart from what the user has edited since."""
    old, new = (version.by_id.get(entry.id or 0) for version in (before, after))
    if not (old and new):
        return entry
    fields = {f: getattr(old, f) for f in _FIELDS if getattr(entry, f) == getattr(new, f)}
    for key in {"aliases", "prompts", "examples"} - fields.keys():
        added = set(getattr(new, key)) - set(getattr(old, key))
        fields[key] = tuple(text for text in getattr(entry, key) if text not in added)
    return entry.model_copy(update=fields)


def _without_clashes(
    classes: Sequence[ObjectClass], before: Ontology, notes: list[str]
) -> list[ObjectClass]:
    """A class that has since taken a name which is given back gets a number after it."""
    owners = {exact_key(c.name): c.id for c in sorted(classes, key=lambda c: c.id in before.by_id)}
    named = []
    for entry in classes:
        if owners[exact_key(entry.name)] != entry.id:
            name = next(n for k in count(2) if exact_key(n := f"{entry.name} {k}") not in owners)
            notes.append(f"The newer class {entry.name} is named {name!r}, to keep the two apart.")
            owners[exact_key(name)] = entry.id
            entry = entry.model_copy(update={"name": name, "prompts": entry.phrases})
        named.append(entry)
    for place, entry in enumerate(named):
        own = (a for a in entry.aliases if owners.setdefault(exact_key(a), entry.id) == entry.id)
        named[place] = entry.model_copy(update={"aliases": tuple(own)})
    return named


def _as_declared(workspace: Workspace, classes: Iterable[ObjectClass]) -> list[ObjectClass]:
    """Ids that the user never wrote stay out of the settings; the recorded version has them."""
    explicit = {entry.id for entry in workspace.file.settings.classes}
    return [c if c.id in explicit else c.model_copy(update={"id": None}) for c in classes]
