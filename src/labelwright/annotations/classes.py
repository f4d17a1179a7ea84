"""Class names as users type them: for the ontology, for a search, and in mappings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from labelwright.annotations.track_paths import unpacked
from labelwright.core import details
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.items import Item
from labelwright.core.ontology import (
    ObjectClass,
    Ontology,
    class_names,
    distinct_names,
    exact_key,
    name_key,
)
from labelwright.core.requests import ClassMap, Names
from labelwright.store.answers import OPINIONS
from labelwright.store.row_tables import RowTables
from labelwright.store.workspace import Workspace

# Free tags can run to thousands. Objects keep those that are not declared, too.
_MOST_ATTRIBUTES = 50


def review_classes(workspace: Workspace) -> list[str]:
    """The classes that people are asked about."""
    targets = chosen_targets(workspace.ontology(), workspace.file.settings.find)
    if not targets:
        raise LabelwrightError(
            "The project has no classes. Name some with `labelwright init --classes a,b`."
        )
    return [entry.name for entry in targets]


def look_for(workspace: Workspace, names: Names) -> None:
    """Make these the classes that `label` looks for, in this order.

    A known class keeps its id, aliases, prompts and parents. Other classes leave the ontology
    unless something would be lost with them: what the user wrote of them, or their labels.
    """
    typed = class_names(names)
    declared = _freeing_former_names(workspace, typed)
    current, twins = Ontology(declared), _case_twins(typed)
    wanted: dict[str, ObjectClass] = {}
    for name in typed:
        is_new = name in twins and not _spells_exactly(current, name)
        below = [] if is_new else current.targets_under(name)
        for entry in below or [(not is_new and current.find(name)) or ObjectClass(name=name)]:
            wanted.setdefault(entry.name, entry)
    leaving = any(entry.name not in wanted for entry in current.classes)
    labelled = classes_in_use(workspace) if leaving else set()
    others = [
        entry
        for entry in current.classes
        if entry.name not in wanted
        and (
            entry.name in labelled
            or entry != ObjectClass(name=entry.name)
            or current.is_parent(entry.name)
        )
    ]
    ontology = Ontology([*wanted.values(), *others])
    workspace.file.set_classes(ontology.classes)
    workspace.file.change({"find": None if ontology.names == list(wanted) else list(wanted)})


def replace_ontology(workspace: Workspace, classes: Sequence[ObjectClass]) -> None:
    """Replace the project's classes. One that has labels stays, if the new ones lack its name."""
    new, old = Ontology(classes), Ontology(workspace.file.settings.classes)
    labelled = classes_in_use(workspace)
    staying = [
        ObjectClass(
            name=entry.name, aliases=tuple(a for a in entry.aliases if not new.find(a))
        ).with_details(entry)
        for entry in old.classes
        if entry.name in labelled and not new.targets_under(entry.name)
    ]
    workspace.file.set_classes([*classes, *staying])
    workspace.file.change({"find": new.names if staying else None})


def adopt_classes(
    workspace: Workspace, names: Sequence[str], ids: Sequence[int] | None
) -> list[str]:
    """Add a dataset's classes that the ontology lacks, under the file's ids if those are free."""
    current, settings = workspace.ontology(), workspace.file.settings
    given = dict(zip(names, ids or (), strict=False))
    twins = _case_twins(names)
    new = [
        name
        for name in {exact_key(name): name.strip() for name in reversed(names)}.values()
        if not (current.find(name) or current.targets_under(name))
        or (name in twins and not _spells_exactly(current, name))
    ][::-1]
    if not new:
        return []
    chosen_by_user = set(current.names) - _labelled_classes(workspace, current)
    if settings.find is None and chosen_by_user:
        workspace.file.change({"find": current.names})
    highest = max((entry.id or 0 for entry in current.classes), default=0)
    wanted = [given.get(name, 0) for name in new]
    in_order = wanted == list(range(highest + 1, highest + 1 + len(new)))
    keep_ids = min(wanted) > highest and not in_order
    added = [ObjectClass(name=name, id=given[name] if keep_ids else None) for name in new]
    workspace.file.set_classes([*settings.classes, *added])
    return new


def adopt_details(workspace: Workspace, dataset: BoxDataset, notes: list[str]) -> BoxDataset:
    """Declare a dataset's attributes and keypoints on the project's classes, after their own.

    Returns the dataset with its values as the project declares them.
    """
    if not dataset.details:
        return dataset
    settings = workspace.file.settings
    ontology = Ontology(settings.classes)
    entries = {name: entry for name in dataset.details if (entry := ontology.find(name))}
    declared = {}
    for name, entry in entries.items():
        given, known = dataset.details[name], {one.name: one for one in entry.attributes}
        # What the project says of an attribute's kind stands, as far as the values allow.
        new = tuple(one for one in given.attributes if one.name not in known)
        declared[name] = entry.details.with_details(given.model_copy(update={"attributes": new}))
    boxes = details.conformed(dataset.boxes, declared)
    changed = {entry.name: entry for entry in entries.values()}
    for name, own in details.covering(boxes, declared).items():
        own = own.model_copy(update={"attributes": own.attributes[:_MOST_ATTRIBUTES]})
        if (found := entries.get(name)) and own != found.details:
            changed[found.name] = changed[found.name].with_details(own)
    if gained := [name for name, entry in changed.items() if entry != ontology.get(name)]:
        workspace.file.set_classes([changed.get(entry.name, entry) for entry in settings.classes])
        notes.append(f"Attributes or keypoints declared in the settings for: {listed(gained, 5)}.")
    return replace(dataset, boxes=boxes)


def _labelled_classes(workspace: Workspace, ontology: Ontology) -> set[str]:
    covers = (
        n for stored in workspace.datasets.all("human", "machine") for n in stored.record.covers
    )
    return {entry.name for entry in map(ontology.find, covers) if entry}


def classes_in_use(workspace: Workspace, since: int = 1) -> set[str]:
    """The classes that an answer, or a dataset or table other than gold, has labels for.

    Work that was stored before version `since` of the ontology is not counted.
    """
    ontology, spellings = workspace.ontology(), set[str | None]()
    for stored in workspace.datasets.all("human", "machine"):
        if workspace.ontologies.renaming("datasets", stored.id).version >= since:
            spellings.update(stored.record.covers)
    for answer in workspace.answers.since_ontology(since, (*OPINIONS, "track")):
        opinion = answer.opinion
        spellings.update(opinion.complete, opinion.row_classes)
        spellings.update(mark.name for mark in (*opinion.boxes, *opinion.rejected))
        for track in opinion.tracks:
            spellings.update(unpacked(track.path)["class"].unique())
    for table in RowTables(workspace.connection, workspace.data, workspace.ontologies).all():
        if table.has("labels") and table.names.version >= since:
            spellings.update(table.scan("labels").select("label").unique().collect()["label"])
    entries = map(ontology.find, filter(None, spellings))
    return {entry.name for entry in entries if entry}


def _freeing_former_names(workspace: Workspace, typed: Sequence[str]) -> list[ObjectClass]:
    """The declared classes. One named beside its own former name gives that to a new class."""
    *versions, ontology = workspace.ontologies.history().versions
    declared, named = list(workspace.file.settings.classes), set(typed)
    for place, (class_id, entry) in enumerate(ontology.by_id.items()):
        if entry.name in named and entry.aliases:
            former = {v.by_id[class_id].name for v in versions if class_id in v.by_id}
            for name in (former & named) - {entry.name}:
                declared[place] = declared[place].without_alias(name)
    return declared


def _case_twins(names: Iterable[str]) -> set[str]:
    """The names that differ from another of them in letter case alone."""
    spellings: dict[str, dict[str, str]] = {}
    for name in names:
        spellings.setdefault(name_key(name), {})[exact_key(name)] = name
    return {name for own in spellings.values() if len(own) > 1 for name in own.values()}


def _spells_exactly(ontology: Ontology, name: str) -> bool:
    entry = ontology.find(name)
    return bool(entry and exact_key(name) in map(exact_key, (entry.name, *entry.aliases)))


def chosen_targets(ontology: Ontology, names: Names | None) -> list[ObjectClass]:
    """The classes named, in order, or all for None. A parent stands for the classes under it."""
    if names is None:
        return list(ontology.targets)
    below = (ontology.targets_under(name) or [ontology.get(name)] for name in class_names(names))
    return list({entry.name: entry for entries in below for entry in entries}.values())


def read_mapping(pairs: ClassMap | None, known: Sequence[str]) -> dict[str, str]:
    """Class renames, keyed by the spellings in `known`, from `van=car` pairs or a dict."""
    if pairs is None:
        return {}
    if isinstance(pairs, Mapping):
        items = list(pairs.items())
    else:
        texts = [pairs] if isinstance(pairs, str) else pairs
        items = [_pair(text) for group in texts for text in group.split(",") if text.strip()]
    firsts = distinct_names(known)
    spellings = Ontology.from_names(class_names(known))
    targets = distinct_names([*known, *(new.strip() for _, new in items)])
    mapping: dict[str, str] = {}
    for old, new in items:
        first, target = spellings.get(old).name, targets[new.strip()]
        # A file may spell one class in several ways.
        for spelling in (name for name in known if firsts[name].strip() == first):
            if (earlier := mapping.setdefault(spelling, target)) != target:
                raise LabelwrightError(f"{old!r} is mapped to {earlier!r} and {new!r}. Keep one.")
    return mapping


def _pair(text: str) -> tuple[str, str]:
    old, equals, new = text.partition("=")
    if not (equals and old.strip() and new.strip()):
        raise LabelwrightError(f"Cannot read the mapping {text!r}. Write it as van=car.")
    return old.strip(), new.strip()


def example_image(workspace: Workspace, text: str) -> Item | None:
    """The image that a class's example names, by its path or the end of it."""
    if file := workspace.items.file((workspace.root / text).resolve()):
        return None if file.missing else workspace.items.get(file.item)
    found = workspace.items.with_path_ending(text)
    return found[0] if len(found) == 1 and found[0].path else None
