"""What surrounds YOLO's label files: data.yaml, class lists and lists of pictures."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from labelwright.core.dataset import SPLITS
from labelwright.core.errors import LabelwrightError, listed, one_line
from labelwright.core.text_limits import check_size, check_yaml
from labelwright.formats.finder import beside_labels
from labelwright.formats.intake import Intake
from labelwright.formats.naming import split_in, stem_and_suffix
from labelwright.formats.parsing import BadInput, read_lines, read_text, whole_number, within_limits
from labelwright.formats.survey import Survey, glimpse

_CONFIG = r"""(?ms)\A(?=.*^["']?names["']?\s*:)(?=.*^["']?(?:train|val|nc|path)["']?\s*:)"""
_LABEL_FOLDERS = ("labels", "labelTxt")


@dataclass
class Config:
    names: dict[int, str] = field(default_factory=dict)
    source: str = "the class list"
    has_keypoints: bool = False
    picture_folders: list[Path] = field(default_factory=list)
    splits: dict[Path, str] = field(default_factory=dict)
    """By label folder, or by label file where pictures are listed one by one."""

    def split_of(self, file: Path) -> str | None:
        return next(filter(None, map(self.splits.get, (file, *file.parents))), None)


def config_files(survey: Survey) -> list[Path]:
    return survey.sample(".yaml", _CONFIG) + survey.sample(".yml", _CONFIG)


def load(intake: Intake, folders: list[Path]) -> Config:
    """`folders` hold label files, and perhaps a class list."""
    config = Config()
    file = _choose(intake.survey)
    if file is None:
        nearby = [*folders, *(one.parent for one in intake.survey.files(".names"))]
        root = intake.survey.root
        if root.name in (*_LABEL_FOLDERS, "obj_train_data") or not intake.survey.is_folder:
            nearby.append(root.parent)
        config.names = dict(enumerate(intake.class_list(*nearby) or intake.given_classes))
        for listing in sorted(root.glob("*.txt")) if intake.survey.is_folder else ():
            if listing.stem.isalpha() and (split := split_in(listing.stem)):
                with intake.reading(listing):
                    _add_listed(config, listing, split)
        return config
    with intake.reading(file):
        _read_yaml(config, file)
    if not config.names:
        raise LabelwrightError(intake.findings.faults[-1])
    return config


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


def _read_yaml(config: Config, file: Path) -> None:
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
    config.names, config.source = numbered, file.name
    config.has_keypoints = "kpt_shape" in content
    for split in SPLITS:
        stated = content.get(split) or (content.get("valid") if split == "val" else None) or []
        for entry in [stated] if isinstance(stated, str) else stated:
            place = _resolve(file.parent, content.get("path") or "", entry)
            if place and place.is_file():
                _add_listed(config, place, split)
            elif place:
                config.picture_folders.append(place)
                # One folder may stand in for a missing split; its own name is then the truth.
                labels = beside_labels(place, "images", "labels")
                if labels not in config.splits or split_in(*place.parts[-2:]) == split:
                    config.splits[labels] = split


def _resolve(home: Path, base: str, entry: Any) -> Path | None:
    """Such paths are often another machine's, so any tail of one that exists here will do."""
    stated = Path(base.replace("\\", "/"), entry.replace("\\", "/"))
    parts = [part for part in stated.parts if part not in ("..", stated.anchor)]
    tails = [home.joinpath(*parts[start:]) for start in range(len(parts))]
    for place in (Path(os.path.normpath(one)) for one in (*tails[:1], home / stated, *tails[1:])):
        if place.exists() or beside_labels(place, "images", "labels").is_dir():
            return place
    return None


def _add_listed(config: Config, listing: Path, split: str) -> None:
    homes: dict[str, Path | None] = {}
    for _, line in read_lines(listing):
        folder = line.replace("\\", "/").rpartition("/")[0]
        stem, suffix = stem_and_suffix(line)
        if suffix and folder not in homes:
            homes[folder] = _resolve(listing.parent, "", folder) if folder else listing.parent
        if suffix and (home := homes[folder]):
            config.splits.setdefault(beside_labels(home, "images", "labels") / f"{stem}.txt", split)
    config.picture_folders.extend(filter(None, homes.values()))
