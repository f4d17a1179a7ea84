"""What a class name that was stored under an earlier ontology means in the present one.

Nothing stored is rewritten when classes change. A name is followed to the class that had it, and
that class through its renames and merges.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest

from labelwright.core.ontology import ObjectClass, Ontology, exact_key, name_key

_REMOVED = " (removed)"


def is_removed(name: str) -> bool:
    """Whether a name read from the store belongs to a class that was removed."""
    return name.endswith(_REMOVED)


@dataclass(frozen=True)
class _Meaning:
    id: int
    parts: frozenset[int]
    """The ids of the original classes that it stood for: several after a merge."""


@dataclass
class _Merges:
    """The merges that hold in one version of the ontology."""

    into: dict[int, int] = field(default_factory=dict)
    by_name: dict[str, int] = field(default_factory=dict)
    """The id of each merged class, by the keys of its name and aliases."""
    parts: dict[int, frozenset[int]] = field(default_factory=dict)

    def home(self, class_id: int) -> int:
        while class_id in self.into:
            class_id = self.into[class_id]
        return class_id

    def parts_of(self, class_id: int) -> frozenset[int]:
        return self.parts.get(class_id) or frozenset([class_id])


class ClassHistory:
    """Every version of an ontology, oldest first, and the merges that they imply.

    A class that is gone, and whose name has become another's alias, was merged into that one.
    `commanded` has the versions that the `classes` command made, as opposed to edits of the
    settings, and `removed` each class that it took out, as its last version and its name.
    """

    def __init__(
        self,
        versions: Sequence[Ontology],
        removed: Iterable[tuple[int, str]] = (),
        commanded: Collection[int] = (),
    ) -> None:
        self.versions = versions = _with_lasting_ids(versions, commanded)
        """A class has the same id in all of these, even if the user has renumbered it."""
        self.present = versions[-1]
        self._removed = {versions[version - 1].get(name).id for version, name in removed}
        self._merges = [_Merges()]
        self._successors: dict[int, int] = {}
        """Merged classes that never stood beside their target, and so are it by another name."""
        owners = {exact_key(entry.name): entry for entry in versions[0].classes}
        last = dict(versions[0].by_id)
        for position, version in enumerate(versions[1:], 1):
            last |= version.by_id
            # Only by hand can a class that left the ontology earlier be merged.
            candidates = {} if version.version in commanded else owners
            self._merges.append(self._next(position, candidates, last))
            owners |= {exact_key(entry.name): entry for entry in version.classes}

    def merged_into(self, name: str) -> list[str]:
        """The names of the classes that were merged into this one."""
        merges, class_id = self._merges[-1], self.present.get(name).id
        ids = [old for old in merges.into if merges.home(old) == class_id]
        return [next(v.by_id[i].name for v in self.versions[::-1] if i in v.by_id) for i in ids]

    def meaning(self, name: str, position: int) -> _Meaning | None:
        """What a name meant in the version at this position, or in the nearest that has it."""
        for at in (*range(position, len(self.versions)), *range(position - 1, -1, -1)):
            if (entry := self.versions[at].find(name)) and entry.id:
                merges, class_id = self._merges[at], entry.id
                former = merges.by_name.get(name_key(name))
                if former and name != entry.name and merges.home(former) == class_id:
                    class_id = former
                parts = (self._successors.get(part, part) for part in merges.parts_of(class_id))
                return _Meaning(class_id, frozenset(parts))
        return None

    def class_of(self, meaning: _Meaning) -> ObjectClass | None:
        """The present class that a meaning belongs to, if any."""
        return self.present.by_id.get(self._merges[-1].home(meaning.id))

    def parts_of(self, entry: ObjectClass) -> frozenset[int]:
        """The ids of the original classes that a present one consists of."""
        return self._merges[-1].parts_of(entry.id or 0)

    def was_removed(self, meaning: _Meaning) -> bool:
        """Whether `classes remove` took it out, as opposed to an edit of the settings."""
        return self._merges[-1].home(meaning.id) in self._removed

    def _next(
        self, position: int, owners: dict[str, ObjectClass], last: dict[int, ObjectClass]
    ) -> _Merges:
        before, (previous, version) = self._merges[-1], self.versions[position - 1 : position + 1]
        merges = _Merges(
            {old: new for old, new in before.into.items() if old not in version.by_id},
            {key: old for key, old in before.by_name.items() if old not in version.by_id},
        )
        self._successors = {o: n for o, n in self._successors.items() if o in merges.into}
        for class_id, entry in version.by_id.items():
            had = previous.by_id.get(class_id)
            for alias in entry.aliases:
                old = owners.get(exact_key(alias)) or previous.find(alias)
                old_id = old.id if old else None
                if not old or not old_id or old_id in version.by_id or old_id in merges.into:
                    continue
                if (had and alias in had.aliases) or last[old_id].name != old.name:
                    continue
                merges.into[old_id] = class_id
                for name in (old.name, *old.aliases):
                    merges.by_name.setdefault(name_key(name), old_id)
                earlier = self.versions[:position]
                if had and not any(class_id in v.by_id and old_id in v.by_id for v in earlier):
                    self._successors[old_id] = class_id
        self._gather_parts(merges, before, previous)
        return merges

    def _gather_parts(self, merges: _Merges, before: _Merges, previous: Ontology) -> None:
        targets, labelled = set(merges.into.values()), {entry.id for entry in previous.targets}
        # A class that a merge made, or turned from a parent into a leaf, is only its members.
        made = {
            target
            for target in targets
            if target not in before.parts_of(target)
            or not (target in labelled or target in before.into or target in before.parts)
        }
        # So is one that an undo left, once its members are merged into it again.
        made |= {
            target
            for earlier in self._merges
            for target, own in earlier.parts.items()
            if target not in own and {merges.home(part) for part in own} == {target}
        }
        parts = {target: set() if target in made else {target} for target in targets}
        for old in merges.into.keys() - made - self._successors.keys():
            target = old
            while target := merges.into.get(target, 0):
                parts[target].add(old)
        merges.parts = {target: frozenset(own) for target, own in parts.items()}


def _with_lasting_ids(versions: Sequence[Ontology], commanded: Collection[int]) -> list[Ontology]:
    """In an edit by hand, a class that keeps its name is the same class, whatever its id."""
    lasting, highest = [versions[0]], max((i for v in versions for i in v.by_id), default=0)
    by_name: dict[str, int] = {}
    by_both: dict[tuple[int | None, str], int] = {}
    for previous, version in pairwise(versions):
        by_id = dict(zip(previous.by_id, lasting[-1].by_id, strict=True))
        named = {exact_key(entry.name): i for i, entry in lasting[-1].by_id.items()}
        by_name |= named
        by_both |= {(i, name_key(entry.name)): by_id[i] for i, entry in previous.by_id.items()}
        if version.version in commanded:
            named = {}
        clues = [
            (
                named.get(exact_key(entry.name)),
                by_id.get(class_id),
                *(by_both.get((class_id, name_key(s))) for s in (entry.name, *entry.aliases)),
                by_name.get(exact_key(entry.name)),
                *(named.get(exact_key(alias)) for alias in entry.aliases),
            )
            for class_id, entry in version.by_id.items()
        ]
        ids, taken = [0] * len(clues), set[int]()
        for clue in zip_longest(*clues):
            for place, found in enumerate(clue):
                if found and not ids[place] and found not in taken:
                    ids[place] = found
                    taken.add(found)
        used, classes = {i for one in lasting for i in one.by_id}, []
        for (own, entry), class_id in zip(version.by_id.items(), ids, strict=True):
            new = class_id or ((highest := highest + 1) if own in used else own)
            classes.append(entry if new == own else entry.model_copy(update={"id": new}))
        is_same = tuple(classes) == version.classes
        lasting.append(version if is_same else Ontology(classes, version.version))
    return lasting


class Renaming:
    """A translation to the present class names, for data stored under one ontology version."""

    def __init__(self, history: ClassHistory | None = None, position: int = 0) -> None:
        self._history, self._position = history, position
        self._known: dict[str, tuple[_Meaning | None, ObjectClass | None]] = {}

    @property
    def version(self) -> int:
        """The ontology version under which the data was stored."""
        return self._position + 1

    def present(self, name: str) -> str:
        """The class's present name. A removed class gets one that `is_removed` knows."""
        meaning, entry = self._follow(name)
        if entry:
            return entry.name
        if not (meaning and self._history):
            return name
        gone = self._history.was_removed(meaning) or self._history.present.find(name)
        return name + _REMOVED if gone and not is_removed(name) else name

    def spelling(self, name: str) -> str:
        """The name itself while it leads to its class, as an alias may; else the present one."""
        entry = self._follow(name)[1]
        still = entry and self._history and self._history.present.find(name) is entry
        return name if still else self.present(name)

    def changes(self, names: Iterable[str], *, keep_aliases: bool = False) -> dict[str, str]:
        """Each of these names that has changed, with what it has become."""
        translate = self.spelling if keep_aliases else self.present
        return {name: new for name in names if (new := translate(name)) != name}

    def parts(self, name: str) -> frozenset[int]:
        """The ids of the original classes that the name stood for."""
        meaning = self._follow(name)[0]
        return meaning.parts if meaning else frozenset()

    def needed(self, name: str) -> frozenset[int]:
        """The original classes that must all be covered for its present class to be."""
        meaning, entry = self._follow(name)
        if not (meaning and entry and self._history):
            return frozenset()
        parts = self._history.parts_of(entry)
        # It is the class itself: one that a merge made and an undo left, or a former parent.
        is_itself = meaning.id == entry.id and meaning.id not in parts & meaning.parts
        return meaning.parts if is_itself and {entry.id} in (parts, meaning.parts) else parts

    def incomplete(self, covered: Iterable[str]) -> list[str]:
        """Those of these names whose class was merged with one that is not among them."""
        covered = list(covered)
        known = frozenset[int]().union(*map(self.parts, covered))
        return [name for name in covered if not self.needed(name) <= known]

    def split_off(self, name: str) -> list[str]:
        """The classes that the name included, and that an undo has since made separate."""
        meaning, entry = self._follow(name)
        if not (meaning and self._history) or len(meaning.parts) == 1:
            return []
        return [
            other.name
            for other in self._history.present.classes
            if other is not entry and self._history.parts_of(other) <= meaning.parts
        ]

    def _follow(self, name: str) -> tuple[_Meaning | None, ObjectClass | None]:
        if self._history is None:
            return None, None
        if name not in self._known:
            meaning = self._history.meaning(name, self._position)
            self._known[name] = meaning, self._history.class_of(meaning) if meaning else None
        return self._known[name]


UNCHANGED = Renaming()
"""For what was stored under the only ontology that there has been."""
