"""Match a project's classes to the labels of a closed-set detector."""

from collections.abc import Mapping, Sequence
from typing import Any

from labelwright.core.ontology import ObjectClass, exact_key, name_key

# Datasets' and people's names for the same class. A narrower or wider class is no synonym.
_SYNONYMS = (
    "person, people, pedestrian, human",
    "tv, tv monitor, television",
    "couch, sofa",
    "motorcycle, motorbike",
    "bicycle, bike",
    "airplane, aeroplane, plane",
    "car, automobile",
    "truck, lorry",
    "cow, cattle",
    "cell phone, mobile phone, smartphone",
    "donut, doughnut",
    "refrigerator, fridge",
    "remote, remote control",
    "mouse, computer mouse",
    "keyboard, computer keyboard",
    "microwave, microwave oven",
    "hair drier, hair dryer",
    "tennis racket, tennis racquet",
    "potted plant, houseplant",
    "traffic light, traffic signal",
    "fire hydrant, hydrant",
    "backpack, rucksack",
    "tie, necktie",
    "knife, knives",
    "mouse, mice",
)
# COCO numbers 91 categories but annotates 80. Some configs name the rest, such as hat and shoe,
# although the model has never seen one.
_COCO_LANDMARKS = {1: "person", 13: "stop sign", 44: "bottle", 90: "toothbrush"}
_NOT_IN_COCO = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83, 91)


def has_coco_labels(config: Mapping[str, Any]) -> bool:
    """Whether a model's config numbers its labels as COCO does."""
    labels = config.get("id2label", {})
    return all(labels.get(str(column)) == name for column, name in _COCO_LANDMARKS.items())


def trained_labels(config: Mapping[str, Any]) -> dict[int, str]:
    """The labels in a model's config that it can find, by column."""
    untrained = _NOT_IN_COCO if has_coco_labels(config) else ()
    labels = {int(column): str(name) for column, name in config.get("id2label", {}).items()}
    return {i: labels[i] for i in sorted(labels) if i not in untrained and labels[i] != "N/A"}


def match_labels(classes: Sequence[ObjectClass], labels: Mapping[int, str]) -> dict[str, list[int]]:
    """The model's columns for each class that it knows.

    A class that no label spells out may match as a plural or a synonym, unless another class could
    mean that label too: a project with `pedestrian` and `people` tells them apart.
    """
    columns: dict[str, list[int]] = {}
    for column, label in labels.items():
        columns.setdefault(_key(label), []).append(column)
    prompted = {_key(prompt) for entry in classes for prompt in entry.prompts}
    exact, near = {}, {}
    for entry in classes:
        asked, aliases = (set(map(_key, own)) for own in (entry.prompts, entry.aliases))
        keys, name = asked | aliases, _key(entry.name)
        # A renamed class is asked for by its former name, and its new one may be another label.
        is_renamed = asked & columns.keys() and (name in prompted or asked & aliases)
        keys |= set() if is_renamed else {name}
        exact[entry.name] = keys & columns.keys()
        meant = set().union(*map(_variants, keys))
        near[entry.name] = exact[entry.name] or {key for key in columns if _forms(key) & meant}
    matches = {}
    for name, keys in near.items():
        if not exact[name]:
            keys = keys.difference(*(theirs for other, theirs in near.items() if other != name))
        if keys:
            matches[name] = sorted(column for key in keys for column in columns[key])
    return matches


def match_names(classes: Sequence[ObjectClass], names: Sequence[str]) -> dict[str, list[int]]:
    """`match_labels` for a list of names, in which `P` and `p` may be two classes."""
    matches = match_labels(classes, {column: name for column, name in enumerate(names) if name})
    for entry in (entry for entry in classes if entry.name in matches):
        own = matches[entry.name]
        spellings = set(map(exact_key, (entry.name, *entry.aliases, *entry.prompts)))
        exact = {column for column in own if exact_key(names[column]) in spellings}
        letters = {name_key(names[column]) for column in exact if len(names[column]) == 1}
        matches[entry.name] = [c for c in own if c in exact or name_key(names[c]) not in letters]
    return matches


def _key(name: str) -> str:
    """Checkpoints disagree on spellings such as `dining table` and `diningtable`."""
    return name_key(name).replace(" ", "")


def _forms(key: str) -> set[str]:
    """The key with its regular plural, if it is long enough to be a word."""
    if len(key) < 2 or not key[-1].isalpha():
        return {key}
    if key.endswith("y") and key[-2] not in "aeiou":
        return {key, f"{key[:-1]}ies"}
    return {key, f"{key}es" if key.endswith(("s", "x", "ch", "sh")) else f"{key}s"}


_GROUPS = [{form for name in g.split(",") for form in _forms(_key(name))} for g in _SYNONYMS]


def _variants(key: str) -> set[str]:
    return _forms(key).union(*(group for group in _GROUPS if key in group))
