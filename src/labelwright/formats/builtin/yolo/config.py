"""What surrounds YOLO's label files: data.yaml, class lists and lists of images."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from labelwright.core import keypoints
from labelwright.core.dataset import SPLITS
from labelwright.core.errors import LabelwrightError, listed, one_line
from labelwright.core.ontology import ClassDetails
from labelwright.core.text_limits import check_size, check_yaml
from labelwright.formats.intake import Intake
from labelwright.formats.intake.finder import beside_labels
from labelwright.formats.naming import CLASS_LISTS, split_in, stem_and_suffix
from labelwright.formats.parsing import (
    NUMBER,
    BadInput,
    read_json,
    read_text,
    whole_number,
    within_limits,
)
from labelwright.formats.survey import Survey, glimpse

_CONFIG = r"""(?ms)\A(?=.*^["']?names["']?\s*:)(?=.*^["']?(?:train|val|nc|path)["']?\s*:)"""
_LABEL_LINE = rf"\s*{NUMBER}(?:[ \t]+{NUMBER}){{4}}"
_LABEL_FOLDERS = ("labels", "labelTxt")


@dataclass(frozen=True)
class ClassList:
    """Class names by the numbers that label files use, and the file that lists them."""

    numbered: tuple[tuple[int, str], ...]
    source: str

    @property
    def names(self) -> dict[int, str]:
        """The class names by number."""
        return dict(self.numbered)

    def __hash__(self) -> int:
        # It is looked up once for each label file, and may hold thousands of names.
        return hash(self.source)


@dataclass
class Config:
    """The settings in a data.yaml."""

    names: dict[int, str] = field(default_factory=dict)
    source: str = "the class list"
    keypoint_values: int | None = None
    """How many numbers each box has for its keypoints."""
    values_each: int = 3
    keypoint_names: dict[str, list[str]] = field(default_factory=dict)
    """By class number or name."""
    flips: list[int] = field(default_factory=list)
    """For each keypoint, the one that it becomes when the image is flipped."""
    task: str = ""
    image_folders: list[Path] = field(default_factory=list)
    splits: dict[Path, str] = field(default_factory=dict)
    """By label folder."""

    def details(self, number: int, name: str, count: int) -> ClassDetails:
        """What it declares of a class whose lines have `count` keypoints."""
        given = self.keypoint_names.get(str(number), self.keypoint_names.get(name, ()))
        names = tuple(filter(None, (str(one).strip() for one in given)))[:count]
        names = names if names and len(set(names)) == len(names) else keypoints.unnamed(count)
        flips = enumerate(self.flips)
        mirror = tuple((names[at], names[to]) for at, to in flips if at < to < len(names))
        return ClassDetails(keypoints=names, mirror=mirror)

    def split_of(self, file: Path) -> str | None:
        """The split whose label folder holds this file, if any."""
        return next(filter(None, map(self.splits.get, file.parents)), None)


def config_files(survey: Survey) -> list[Path]:
    """The YAML files that list classes as a data.yaml does."""
    return survey.sample(".yaml", _CONFIG) + survey.sample(".yml", _CONFIG)


def load(intake: Intake) -> Config:
    """The dataset's data.yaml, if it has one. Its split lists go to `intake`."""
    config = Config()
    file = _choose(intake.survey)
    if file is None:
        survey = intake.survey
        whole = survey.is_folder or survey.path.suffix.lower() in (".data", ".names")
        for listing in sorted(survey.root.glob("*.txt")) if whole else ():
            is_list = listing.stem.isalpha() and not re.match(_LABEL_LINE, glimpse(listing))
            if is_list and (split := split_in(listing.stem)):
                _add_listed(intake, config, listing, split)
        return config
    with intake.reading(file):
        _read_yaml(intake, config, file)
    if not config.names:
        raise LabelwrightError(intake.findings.faults[-1])
    return config


def class_lists(intake: Intake, config: Config, folders: Collection[Path]) -> dict[Path, ClassList]:
    """The list that numbers the classes in each folder of label files.

    labelImg writes one beside the labels of each session, in the order that classes were met.
    """
    root = intake.survey.root

    @cache
    def list_in(folder: Path) -> ClassList | None:
        file = next(filter(Path.is_file, (folder / name for name in CLASS_LISTS)), None)
        if file is None:
            return None
        source = os.path.relpath(file, root).replace(os.sep, "/")
        names = intake.class_list(folder)
        return ClassList(tuple(zip(_numbers(folder, names), names, strict=True)), source)

    if config.names:
        numbers = {name: number for number, name in config.names.items()}
        for own in filter(None, map(list_in, folders)):
            if moved := [name for at, name in own.numbered if numbers.get(name, at) != at]:
                raise LabelwrightError(
                    f"{root / own.source} and {config.source} give {listed(moved)} different "
                    "numbers. Remove the one that the labels were not made with."
                )
        return dict.fromkeys(folders, ClassList(tuple(config.names.items()), config.source))

    def nearest(folder: Path) -> ClassList | None:
        within = (one for one in (folder, *folder.parents) if one.is_relative_to(root))
        return next(filter(None, map(list_in, within)), None)

    found = {folder: nearest(folder) for folder in folders}
    if all(found.values()):
        return {folder: own for folder, own in found.items() if own}
    elsewhere = [file.parent for file in intake.survey.files(".txt", ".names", most=1)]
    if root.name in (*_LABEL_FOLDERS, "obj_train_data") or not intake.survey.is_folder:
        elsewhere.append(root.parent)
    others = sorted(filter(None, map(list_in, elsewhere)), key=lambda one: -len(one.numbered))
    if any(one.numbered != others[0].numbered[: len(one.numbered)] for one in others):
        lacking = next(folder for folder, own in found.items() if own is None)
        raise LabelwrightError(
            f"{lacking} has no class list, and {listed(sorted({one.source for one in others}))} "
            "differ. Copy the one that its labels were made with into it."
        )
    usual = others[0] if others else ClassList(tuple(enumerate(intake.given_classes)), "--covers")
    return {folder: own or usual for folder, own in found.items()}


def _numbers(folder: Path, names: list[str]) -> Sequence[int]:
    """A class's line, unless Label Studio's notes.json gives the numbers that its project chose."""
    with suppress(OSError, BadInput, LookupError, TypeError):
        categories = read_json(folder / "notes.json")["categories"]
        if [category["name"] for category in categories] == names:
            return [whole_number(category["id"]) for category in categories]
    return range(len(names))


def _choose(survey: Survey) -> Path | None:
    if survey.path.suffix.lower() in (".yaml", ".yml"):
        return survey.path
    if survey.is_folder and (usual := survey.root / "data.yaml").is_file():
        return usual
    files = config_files(survey)
    # Given only a `labels` folder, or one split of it, look for the file above.
    if not files and {survey.root.name, survey.root.parent.name} & set(_LABEL_FOLDERS):
        above = (folder / "data.yaml" for folder in survey.root.parents[:2])
        files = [file for file in above if re.search(_CONFIG, glimpse(file))][:1]
    files = [file for file in files if file.parent == survey.root] or files
    if len(files) > 1:
        raise LabelwrightError(f"{survey.path} holds several datasets: {listed(files)}. Give one.")
    return next(iter(files), None)


def _read_yaml(intake: Intake, config: Config, file: Path) -> None:
    try:
        # Every value stays text, so that classes named `no` or `007` keep their spelling.
        with within_limits():
            check_size(file.stat().st_size, "YAML file")
            check_yaml(text := read_text(file))
        content = YAML(typ="base").load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        message = f"not valid YAML ({one_line(error)}). Correct it."
        raise BadInput(message, f"line {mark.line + 1}" if mark else "") from error
    if not isinstance(content, dict):
        raise BadInput("holds no settings. List the classes under `names`.")
    names = content["names"]
    pairs = enumerate(names) if isinstance(names, list) else names.items()
    numbered = dict(sorted((whole_number(index), name.strip()) for index, name in pairs))
    if not numbered or not all(numbered.values()):
        raise BadInput("`names` is empty, or has an empty name. List every class.")
    if re.search(r"[\ud800-\udfff]", "".join(numbered.values())):
        raise BadInput("`names` has an escape for half a character. Write the character itself.")
    if whole_number(content.get("nc") or len(numbered)) != len(numbered):
        raise BadInput(f"nc is {content['nc']}, but `names` lists {len(numbered)}. Correct one.")
    if shape := content.get("kpt_shape"):
        count, config.values_each = map(whole_number, shape)
        if not 0 < count < 1000 or config.values_each not in (2, 3):
            raise BadInput("`kpt_shape` must be the number of keypoints, then 2 or 3. Correct it.")
        config.keypoint_values = count * config.values_each
        config.flips = list(map(whole_number, content.get("flip_idx") or ()))
        given: Any = content.get("kpt_names") or {}
        # Ultralytics gives a list for each class, and some files one list for all.
        is_shared = not isinstance(given, dict)
        config.keypoint_names = dict.fromkeys(numbered.values(), given) if is_shared else given
    config.task = str(content.get("task", ""))
    config.names, config.source = numbered, file.name
    for split in SPLITS:
        stated = content.get(split) or (content.get("valid") if split == "val" else None) or []
        for entry in [stated] if isinstance(stated, str) else stated:
            place = _resolve(file.parent, content.get("path") or "", entry)
            if place and place.is_file():
                _add_listed(intake, config, place, split)
            elif place:
                config.image_folders.append(place)
                # One folder may stand in for a missing split; its own name is then the truth.
                labels = beside_labels(place, "images", "labels")
                if labels not in config.splits or split_in(*place.parts[-2:]) == split:
                    config.splits[labels] = split
            else:
                intake.notes.append(f"{file.name} gives {entry} for {split}, which was not found.")


def _resolve(home: Path, base: str, entry: Any) -> Path | None:
    """Such paths are often another machine's, so any tail of one that exists here will do."""
    stated = Path(base.replace("\\", "/"), entry.replace("\\", "/"))
    parts = [part for part in stated.parts if part not in ("..", stated.anchor)]
    tails = [home.joinpath(*parts[start:]) for start in range(len(parts))]
    for place in (Path(os.path.normpath(one)) for one in (*tails[:1], home / stated, *tails[1:])):
        if place.exists() or beside_labels(place, "images", "labels").is_dir():
            return place
    return None


def _add_listed(intake: Intake, config: Config, listing: Path, split: str) -> None:
    lines = intake.split_list(listing, split)
    folders = (
        line.replace("\\", "/").rpartition("/")[0] for line in lines if stem_and_suffix(line)[1]
    )
    homes = (
        _resolve(listing.parent, "", folder) if folder else listing.parent
        for folder in dict.fromkeys(folders)
    )
    config.image_folders.extend(filter(None, homes))
