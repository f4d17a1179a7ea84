"""Read COCO and LVIS datasets, and bare lists of detection results."""

import re
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from labelwright.core import keypoints
from labelwright.core.boxes import CORNERS
from labelwright.core.columns import only
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.ontology import ClassDetails
from labelwright.formats.builtin.coco.annotations import (
    CAPTIONS,
    Annotation,
    Annotations,
    Key,
    Record,
    key_of,
    missing,
    not_a_list,
)
from labelwright.formats.intake import Intake
from labelwright.formats.json_stream import JsonStream, open_json
from labelwright.formats.naming import split_in
from labelwright.formats.parsing import BadInput
from labelwright.formats.survey import Survey, glimpse

_DATASET = (
    r'(?s)\A\s*\{(?=.*"(?:images|annotations|categories|licenses)"\s*:\s*\[)'
    # Label Studio's notes.json has categories and nothing else.
    r'(?=.*"(?:images|annotations|image_id|file_name|coco_url)"\s*:)'
    r'(?=.*"(?:category_id|categories)"\s*:|(?!.*"caption").*"(?:file_name|coco_url)"\s*:)'
)
# COCO and Datumaro name a file for its task and subset. Each subset is read from the first here.
_TASKS = ("instances", "person_keypoints", "panoptic", "stuff", "labels", "image_info")
_TASK = re.compile(rf"({'|'.join(_TASKS)})_(.+)")
_ONE_SPLIT = '"part_of": "../annotations.json"'
_SEMANTIC = '"semantic_masks": "masks"'
_SHAPE = r'"(?:bbox|segmentation|keypoints)"'
_CAPTIONS = rf'(?s)\A(?!.*{_SHAPE}).*"caption"\s*:'
# Grounding datasets give each image a caption, beside its boxes.
_IN_IMAGE = r'\{(?=[^{}]*"file_name")[^{}]*"caption"'
_RESULTS = rf'(?s)\A\s*\[(?=.*"image_id")(?=.*"category_id")(?=.*{_SHAPE})'
_EITHER = f"{_DATASET}|{_RESULTS.removeprefix('(?s)')}"


def recognise(survey: Survey) -> list[Path]:
    """Some COCO datasets or results files. Files of captions don't count."""
    return [file for file in survey.sample(".json", _EITHER) if not _holds_captions(file)]


def read(intake: Intake) -> None:
    """Read each subset from the file that says most about its objects."""
    files = intake.label_files(".json", _EITHER, lambda file: _repeats_a_split(intake.survey, file))
    chosen = [file for file in files if not re.search(_RESULTS, glimpse(file))] or files
    chosen = _one_task_each([file for file in chosen if not _holds_captions(file)])
    if files and not chosen:
        raise LabelwrightError(f"{files[0]} holds captions, and no boxes. Give the instances file.")
    for file in files:
        if _has_mask_folder(file):
            intake.finder.leave_out(file.with_suffix(""))
        if _SEMANTIC in glimpse(file):
            intake.finder.leave_out(file.with_name("masks"))
    poses = {
        file: file.with_name(file.name.replace("instances_", "person_keypoints_", 1))
        for file in chosen
    }
    poses = {file: other for file, other in poses.items() if other != file and other in files}
    if others := [file.name for file in files if file not in (*chosen, *poses.values())]:
        intake.notes.append(f"Results and other tasks' files were not read: {listed(others)}.")
    for file in chosen:
        with intake.reading(file):
            _read_dataset(intake, file, _content(intake, file), poses.get(file))


def _repeats_a_split(survey: Survey, file: Path) -> bool:
    """Whether this is an export's file for one split, below an annotations.json that has all."""
    whole = file.parent.parent / "annotations.json"
    return whole.is_relative_to(survey.root) and whole.is_file() and _ONE_SPLIT in glimpse(file)


def _holds_captions(file: Path) -> bool:
    return bool(re.search(_CAPTIONS, text := glimpse(file))) and not re.search(_IN_IMAGE, text)


def _has_mask_folder(file: Path) -> bool:
    return file.name.startswith(("panoptic", "stuff")) or '"segments_info"' in glimpse(file)


def _one_task_each(files: list[Path]) -> list[Path]:
    """The files of one subset repeat its objects, so only the one with most to say is read."""
    named = {file: match for file in files if (match := _TASK.fullmatch(file.stem))}
    best: dict[tuple[Path, str], Path] = {}
    for file in sorted(named, key=lambda file: _TASKS.index(named[file][1])):
        best.setdefault((file.parent, named[file][2]), file)
    # Beside a file with a name of its own, these are taken to repeat that one.
    repeats = () if len(named) == len(files) else ("person_keypoints", "panoptic", "stuff")
    kept = {file for file in best.values() if named[file][1] not in repeats}
    return [file for file in files if file not in named or file in kept]


def _content(intake: Intake, file: Path) -> Record:
    with open_json(file) as stream:
        if stream.peek() != "[":
            return _members(stream, with_annotations=True)
        results = Annotations(stream.blocks(Annotation))
    return _around_results(intake, file, results)


def _members(stream: JsonStream, *, with_annotations: bool) -> Record:
    """A dataset's members, with its `annotations` as `Annotations`."""
    if stream.peek() != "{":
        raise BadInput(f"expected a COCO dataset, found {stream.value()!r:.60}. Check the file.")
    content: Record = {}
    for key in stream.keys():  # noqa: SIM118 (it is no dictionary)
        if stream.peek() != "[":
            content[key] = stream.value()
        elif key in ("images", "categories"):
            content[key] = list(chain.from_iterable(stream.blocks()))
        elif key == "annotations" and with_annotations:
            content[key] = Annotations(stream.blocks(Annotation))
        else:
            stream.skip()
    return content


def _around_results(intake: Intake, file: Path, results: Annotations) -> Record:
    """Results name nothing, so borrow from the one dataset beside them or their images."""
    for folder in (file.parent, intake.finder.places[0].parent):
        nearby = sorted(folder.glob("*.json"))
        datasets = [one for one in nearby if re.search(_DATASET, glimpse(one))]
        if len(datasets) == 1:
            intake.notes.append(f"Images and classes are named as in {datasets[0]}.")
            with open_json(datasets[0]) as stream:
                dataset = _members(stream, with_annotations=False)
            # Its lists tell what people examined, which says nothing of the detector.
            images = [
                {key: value for key, value in image.items() if not key.endswith("_category_ids")}
                for image in dataset["images"]
            ]
            return {**dataset, "images": images, "annotations": results}
    for key, used in (("category_id", results.categories), ("image_id", results.images)):
        if msgspec.UNSET in used:
            raise KeyError(key)
    ids = sorted(results.categories.given)
    names = intake.given_classes or ids
    if len(names) != len(ids):
        raise BadInput(
            f"uses {len(ids)} category ids, but {len(names)} classes were given. "
            "Put the COCO dataset that it was made for in the same folder."
        )
    intake.notes.append(f"{file.name} has no image or class names, so ids are used as names.")
    return {
        "images": [
            {"id": id, "file_name": f"{id:012d}" if isinstance(id, int) else id}
            for id in results.images.given
        ],
        "categories": [{"id": id, "name": name} for id, name in zip(ids, names, strict=True)],
        "annotations": results,
    }


def _read_dataset(intake: Intake, file: Path, content: Record, poses: Path | None) -> None:
    annotations = content.get("annotations") or Annotations(())
    if not isinstance(annotations, Annotations):
        raise not_a_list()
    for key in ("images", "categories"):
        if not isinstance(content.get(key), list):
            raise BadInput(f"has no `{key}` list, which a COCO dataset needs. Add it.")
    names = _classes(intake, content["categories"], annotations)
    examined = frozenset(names.values()) if content.get("annotations") is not None else frozenset()
    images = _images(intake, file, content.pop("images"), names, examined)
    boxes = _boxes(intake, file, annotations, images, names)
    boxes = _with_named_keypoints(intake, boxes, content["categories"], annotations)
    intake.turnable |= annotations.turned
    if poses:
        with intake.reading(poses):
            boxes = _with_poses(intake, boxes, _content(intake, poses), images)
    intake.box_records(file, boxes, annotations.places)


def _with_named_keypoints(
    intake: Intake, boxes: pl.DataFrame, categories: list[Record], annotations: Annotations
) -> pl.DataFrame:
    """Declare each category's keypoints, and name the boxes' now: another file may differ."""
    declared = {}
    for category in categories:
        given = category.get("keypoints")
        names = [str(name).strip() for name in given] if isinstance(given, list) else []
        if len(set(filter(None, names))) < len(names) or not names:
            count = max(len(names), annotations.most_keypoints[key_of(category["id"])])
            names = list(keypoints.unnamed(count))
        if names:
            name = str(category["name"]).strip()
            skeleton = _skeleton(category.get("skeleton"), names)
            declared[name] = ClassDetails(keypoints=tuple(names), skeleton=skeleton)
            intake.describe(name, declared[name])
    if "keypoints" not in boxes:
        return boxes
    named = [
        keypoints.encode(keypoints.decode(text, declared[name].keypoints))
        if text and text.startswith("{") and name in declared
        else text
        for name, text in boxes["class", "keypoints"].iter_rows()
    ]
    return boxes.with_columns(keypoints=pl.Series(named, dtype=pl.String))


def _skeleton(pairs: Any, names: list[str]) -> tuple[tuple[str, str], ...]:
    """COCO counts keypoints from 1, and some tools from 0."""
    pairs = [pair for pair in pairs if isinstance(pair, list)] if isinstance(pairs, list) else []
    numbered = dict(enumerate(names, not any(0 in pair for pair in pairs)))
    ends = ([numbered.get(end) for end in pair if isinstance(end, int)] for pair in pairs)
    return tuple((one[0], one[1]) for one in ends if len(one) == 2 and one[0] and one[1])


def _with_poses(
    intake: Intake, boxes: pl.DataFrame, content: Record, images: dict[Key, int]
) -> pl.DataFrame:
    """The boxes with the keypoints that their subset's `person_keypoints` file gives them."""
    annotations = content.get("annotations")
    if not isinstance(annotations, Annotations) or "keypoints" not in annotations.table:
        return boxes
    names = {key_of(one["id"]): str(one["name"]).strip() for one in content["categories"]}
    table = annotations.table.drop_nulls("keypoints")
    poses = table.select(
        annotations.images.meanings(images, pl.Int32).gather(table["image"]).alias("image"),
        annotations.categories.meanings(names, pl.String).gather(table["class"]).alias("class"),
        *CORNERS,
        "keypoints",
    )
    poses = _with_named_keypoints(intake, poses, content["categories"], annotations)
    same = ["image", "class", *CORNERS]
    strays = poses.join(boxes, same, "anti").height
    intake.count("Keypoints left out, as the instances file lacks their box", strays)
    found = boxes.select(same).join(poses.unique(same), same, "left", maintain_order="left")
    own = boxes["keypoints"].fill_null(found["keypoints"]) if "keypoints" in boxes else None
    return boxes.with_columns(found["keypoints"] if own is None else own)


def _images(
    intake: Intake,
    file: Path,
    records: list[Record],
    names: dict[Key, str],
    examined: frozenset[str],
) -> dict[Key, int]:
    split = intake.split_of(file, named=True)
    images: dict[Key, int] = {}
    # Many images list the same classes, and share one set of them.
    sets: dict[str, frozenset[str]] = {}

    def classes(ids: list[Any]) -> frozenset[str]:
        if (spelled := repr(ids)) not in sets:
            sets[spelled] = frozenset(_class_of(id, names) for id in ids)
        return sets[spelled]

    for index, record in enumerate(records):
        with intake.reading(file, f"images[{index}]"):
            id = key_of(record["id"])
            where = f"image id {id} (images[{index}])"
            if id in images:
                message = "another image has this id. Give each its own."
                intake.fault(file, where, message, images[id])
                continue
            images[id] = image = _image(intake, file, where, record, split, examined)
            intake.state_size(image, record.get("width"), record.get("height"))
            if partial := record.get("not_exhaustive_category_ids"):
                intake.entries[image].partial = classes(partial)
            if (absent := record.get("neg_category_ids")) is not None:
                intake.entries[image].absent = classes(absent)
    return images


def _class_of(id: Any, names: dict[Key, str]) -> str:
    if (name := names.get(key_of(id))) is None:
        raise BadInput(_unlisted("category", id, "categories"))
    return name


def _unlisted(what: str, id: Any, section: str) -> str:
    if id is msgspec.UNSET:
        return missing(f"{what}_id")
    return f"{what} id {id!r} is not under `{section}`. Add it there."


def _classes(intake: Intake, categories: list[Record], annotations: Annotations) -> dict[Key, str]:
    for index, category in enumerate(categories):
        for key in ("id", "name"):
            if not isinstance(category, dict) or category.get(key) is None:
                raise BadInput(f"this category has no {key}. Give it one.", f"categories[{index}]")
    # Roboflow lists the project itself first, as the unused parent of every class.
    first, *rest = categories or [{}]
    if (
        rest
        and first.get("supercategory") == "none"
        and all(category.get("supercategory") == first["name"] for category in rest)
        and key_of(first["id"]) not in map(key_of, annotations.categories.given)
    ):
        categories = rest
    names: dict[Key, str] = {}
    for index, category in enumerate(categories):
        id, name = key_of(category["id"]), str(category["name"]).strip()
        if (
            not name
            or isinstance(category["name"], list | dict)
            or names.setdefault(id, name) != name
        ):
            message = f"category id {id} needs exactly one name. Correct it."
            raise BadInput(message, f"categories[{index}]")
    merged = len(names) - len(set(names.values()))
    intake.count("Categories merged with another of the same name", merged)
    intake.declare(names.values(), (int(id) if str(id).isdecimal() else None for id in names))
    return names


def _image(
    intake: Intake,
    file: Path,
    where: str,
    record: Record,
    split: str | None,
    examined: frozenset[str],
) -> int:
    # LVIS gives only an address, which ends in COCO's folder and file name.
    name = record.get("file_name") or "/".join(record.get("coco_url", "").split("/")[-2:])
    if stated := record.get("split"):
        split = split_in(str(stated))
        intake.count(f"Images of the unknown split {stated!r}, left without one", split is None)
    group = None
    for key in ("video_id", "sequence", "group"):
        if key in record and record[key] not in (None, ""):
            group = str(record[key])
    if record.get("caption"):
        intake.count(CAPTIONS)
    source = record.get("source_path")
    return intake.picture(
        name,
        file,
        where,
        split=split,
        group=group,
        examined=examined,
        source_path=source if isinstance(source, str) else None,
    )


def _boxes(
    intake: Intake,
    file: Path,
    annotations: Annotations,
    images: dict[Key, int],
    names: dict[Key, str],
) -> pl.DataFrame:
    """The annotations that are sound so far. Each other one is a fault."""
    table = annotations.table
    flags = [pl.col(key).fill_null(False) for key in ("iscrowd", "ignore") if key in table]
    defaults = {"all_classes": False, "weight": 1, "overhangs": False}
    boxes = table.with_columns(
        annotations.categories.meanings(names, pl.String).gather(table["class"]).alias("class"),
        *(pl.col(key).fill_null(value) for key, value in defaults.items() if key in table),
        image=annotations.images.meanings(images, pl.Int32).gather(table["image"]),
        ignore=pl.any_horizontal(pl.lit(False), *flags),
        record=pl.int_range(pl.len(), dtype=pl.Int32),
    ).drop("iscrowd", strict=False)
    broken = pl.col("image").is_null() | pl.col("class").is_null()
    broken |= pl.col("record").is_in(list(annotations.wrong_values))
    faulty = boxes.select("record", "image", "class").filter(broken)
    ids = table["image", "class"][faulty["record"]].iter_rows()
    for (at, image, name), (image_id, class_id) in zip(faulty.iter_rows(), ids, strict=True):
        if image is None:
            message = _unlisted("image", annotations.images.given[image_id], "images")
        elif name is None:
            message = _unlisted("category", annotations.categories.given[class_id], "categories")
        else:
            message = annotations.wrong_values[at]
        intake.fault(file, annotations.places(at), message, image, name)
    for what, times in annotations.counts.items():
        intake.count(what, times)
    return only(boxes, ~broken)
