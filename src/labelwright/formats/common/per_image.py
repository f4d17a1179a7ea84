"""What the formats with one label file for each image share."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from labelwright.formats.intake import PASSED_OVER, Intake
from labelwright.formats.naming import CLASS_LISTS, split_in, stem_and_suffix
from labelwright.formats.parsing import read_lines
from labelwright.formats.survey import glimpse

_LABEL_FOLDERS = {"labels", "label_2", "annotations", "labeltxt"}
# KITTI keeps other per-image text in these.
_OTHER_FOLDERS = {"calib", "imagesets", "planes"}


def label_files(intake: Intake, files: list[Path], start: str) -> list[Path]:
    """The label files among `files`.

    A file in a label folder, or named after an image, is one however broken it is. Any other must
    begin with the pattern `start`.
    """
    if not intake.survey.is_folder and files == [intake.survey.path]:
        return files
    depth = len(intake.survey.root.parts) - 1
    chosen, others = [], 0
    for file in files:
        folders = {part.lower() for part in file.parts[depth:-1]}
        name = file.name.lower()
        if name in CLASS_LISTS or name.startswith("readme.") or folders & _OTHER_FOLDERS:
            continue
        if (
            folders & _LABEL_FOLDERS
            or intake.finder.has_stem(file.stem)
            or re.search(start + r"|\A\s*\Z", glimpse(file))
        ):
            chosen.append(file)
        elif not split_in(file.stem):
            others += 1
    intake.count(PASSED_OVER, others)
    return chosen


def each_line(intake: Intake, start: str) -> Iterator[tuple[int, Path, str, str]]:
    """Add an image for each label file, and yield (image, file, where, line)."""
    intake.include_unlabelled()
    for file in label_files(intake, intake.survey.files(".txt"), start):
        image = intake.picture(file.stem, file, split=intake.split_of(file))
        lines = []
        with intake.reading(file, image=image):
            lines = read_lines(file)
        for where, line in lines:
            yield image, file, where, line


def named_image(intake: Intake, file: Path, stated: str, **known: Any) -> int:
    """Add the image of a label file, and return its number.

    The label file's own name is tried first, as the `stated` one goes stale when files are renamed.
    """
    if stem_and_suffix(stated)[0] == file.stem:
        return intake.picture(stated, file, other_name=file.stem, **known)
    return intake.picture(file.stem, file, other_name=stated.replace("\\", "/"), **known)
