"""Read CVAT XML 1.1. `tracks` reads the files that describe video."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element

from labelwright.formats.builtin.cvat.labels import read_labels
from labelwright.formats.builtin.cvat.shapes import read_shape
from labelwright.formats.builtin.cvat.tracks import read_video, tasks_of, unreached
from labelwright.formats.common.objects import add_objects
from labelwright.formats.intake import Intake
from labelwright.formats.naming import split_in
from labelwright.formats.parsing import line_of, read_xml, text_in, whole_number

START = r"(?s)<(?:\w+:)?annotations[\s>].*<(?:\w+:)?(?:meta|image|track)[\s>]"


_UNOPENED = (
    "Images after the last shape of their CVAT job, left unlabelled as nobody may have opened "
    "them (if the task was finished, add --finished)"
)


def read(intake: Intake) -> None:
    """Read each CVAT file that the intake's path holds, of images or of video."""
    for file in intake.label_files(".xml", START):
        with intake.reading(file):
            root = read_xml(file)
            labels = read_labels(intake, root)
            classes = list(dict.fromkeys(labels.values())) or intake.given_classes
            intake.declare(classes)
            split = split_in(text_in(root, "meta/*/subset")) or intake.split_of(file, named=True)
            first = len(intake.entries)
            if root.find("image") is None:
                unopened = read_video(intake, file, root, split, labels)
            else:
                unopened = _read_images(intake, file, root, split, labels)
            for entry in intake.entries[first:]:
                entry.examined = classes or None
            for image in () if intake.finished else unopened:
                intake.entries[image].examined = ()
                intake.count(_UNOPENED)


def _read_images(
    intake: Intake, file: Path, root: Element, split: str | None, labels: Mapping[str, str]
) -> list[int]:
    """Returns the entries that nobody may have opened."""
    intake.count("Tracks beside images, left out", len(root.findall("track")))
    tasks = {text_in(task, "id"): task for task in tasks_of(root)}
    by_task: dict[str, list[tuple[int, int, bool]]] = {}
    for position, element in enumerate(root.findall("image")):
        with intake.reading(file, line_of(element)):
            stated = element.get("id", "")
            frame = whole_number(stated) if stated.isdecimal() else position
            owner = element.get("task_id", "") if len(tasks) > 1 else next(iter(tasks))
            image = _read_image(intake, file, element, split, labels)
            by_task.setdefault(owner, []).append((frame, image, len(element) > 0))
    unopened = []
    for owner, rows in by_task.items():
        task = tasks.get(owner, Element("task"))
        # A project numbers its frames on from task to task.
        start = whole_number(text_in(task, "start_frame") or 0)
        offset = min(rows)[0] - start if len(tasks) > 1 else 0
        drawn_on = {frame - offset for frame, _, has_shapes in rows if has_shapes}
        frames = set(unreached(task, (row[0] - offset for row in rows), drawn_on))
        unopened += [image for frame, image, _ in rows if frame - offset in frames]
    return unopened


def _read_image(
    intake: Intake, file: Path, element: Element, split: str | None, labels: Mapping[str, str]
) -> int:
    split = split_in(element.get("subset", "")) or split
    image = intake.picture(element.attrib["name"], file, line_of(element), split=split)
    intake.state_size(image, element.get("width"), element.get("height"))
    shapes = (read_shape(intake, file, image, shape, labels) for shape in element)
    add_objects(intake, image, list(filter(None, shapes)))
    return image
