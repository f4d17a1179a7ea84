"""TFRecord with the fields of the TensorFlow Object Detection API."""

import hashlib
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import polars as pl

from labelwright.formats import tf_examples
from labelwright.formats.export import Export, Row
from labelwright.formats.intake import Intake
from labelwright.formats.lvis import class_lists, for_each_class
from labelwright.formats.parsing import BadInput
from labelwright.formats.registry import Format
from labelwright.formats.survey import Survey
from labelwright.formats.tf_examples import Features

_OBJECT = "image/object/"
_CORNERS = ("bbox/xmin", "bbox/ymin", "bbox/xmax", "bbox/ymax")
_PER_BOX = (*_CORNERS, "class/label", "class/text", "is_crowd", "group_of", "weight", "all_classes")
_ABSENT, _IN_PART = "image/neg_category_ids", "image/not_exhaustive_category_ids"

LabelMap = dict[int, tuple[str, str]]


def recognise(survey: Survey) -> list[Path]:
    return survey.files(".tfrecord", ".tfrecords", ".record", ".tfrec")


def read(intake: Intake) -> None:
    survey = intake.survey
    for file in recognise(survey) if survey.is_folder else [survey.path]:
        names: LabelMap = {}
        maps = [*sorted(file.parent.glob("*.pbtxt")), *sorted(survey.root.glob("*.pbtxt"))]
        for label_map in maps[:1]:
            with intake.reading(label_map):
                names = tf_examples.read_label_map(label_map)
        names = names or {id: (name, name) for id, name in enumerate(intake.given_classes, 1)}
        classes = [shown for _, shown in names.values()]
        intake.declare(classes, names)
        with intake.reading(file):
            for where, data, checksum in tf_examples.records(file):
                with intake.reading(file, where):
                    features = tf_examples.features(data, checksum)
                    image = _read_image(intake, file, where, features, names)
                    intake.entries[image].examined = classes or None
                    _read_boxes(intake, file, where, features, names, image)


def _read_image(intake: Intake, file: Path, where: str, features: Features, names: LabelMap) -> int:
    first = {key.removeprefix("image/"): values[0] for key, values in features.items() if values}
    name = (first.get("filename") or first.get("source_id") or b"").decode()
    image = intake.picture(
        name or f"{file.stem} {where}",
        file,
        where,
        fractions=True,
        split=intake.split_of(file, named=True),
        group=first.get("group", b"").decode() or None,
    )
    intake.state_size(image, first.get("width"), first.get("height"))
    if first.get("encoded"):
        intake.embed(image, first["encoded"])
    if _ABSENT in features:
        entry = intake.entries[image]
        entry.absent = {names[id][1] for id in features[_ABSENT] if id in names}
        entry.partial = {names[id][1] if id in names else None for id in features.get(_IN_PART, ())}
    intake.count("Boxes read without their mask", len(features.get(_OBJECT + "mask", ())))
    return image


def _read_boxes(
    intake: Intake, file: Path, record: str, features: Features, names: LabelMap, image: int
) -> None:
    columns = {key: values for key in _PER_BOX if (values := features.get(_OBJECT + key))}
    if len(lengths := {len(values) for values in columns.values()}) > 1:
        raise BadInput(f"its box fields differ in length ({sorted(lengths)}). Write it again.")
    shown = dict(names.values())
    for index, row in enumerate(zip(*columns.values(), strict=True)):
        box, where = dict(zip(columns, row, strict=True)), f"{record}, box {index + 1}"
        with intake.reading(file, where, image):
            corners = [box[key] for key in _CORNERS]
            id, text = box.get("class/label", 0), box.get("class/text", b"").decode()
            if not (id or text):
                intake.unnamed(image, corners, where)
                continue
            intake.box(
                image,
                # The API's own decoder also trusts the text before the number.
                shown.get(text, text) or (names[id][1] if id in names else str(id)),
                corners,
                where,
                ignore=bool(box.get("is_crowd") or box.get("group_of")),
                weight=box.get("weight", 1.0),
                all_classes=bool(box.get("all_classes")),
            )


def write(export: Export) -> None:
    ids = dict(zip(export.classes, export.ids(lowest=1), strict=True))
    export.write_text("label_map.pbtxt", tf_examples.label_map(export.classes, list(ids.values())))
    lists = class_lists(export.images, export.boxes, range(export.images.height), ids)
    export.boxes = for_each_class(export.boxes, export.classes)
    withheld = []
    with ExitStack() as stack:
        streams: dict[str, BinaryIO] = {}
        for row, (image, boxes) in enumerate(export.each_picture()):
            gaps = {*image["unknown"], *image["partial"]}
            examined = [name for name in ids if name not in gaps]
            if gaps and not examined:
                withheld.append(row)
                continue
            name = f"{image['split'] or 'data'}.tfrecord"
            if name not in streams:
                streams[name] = stack.enter_context((export.out / name).open("wb"))
            by_picture = dict(zip((_ABSENT, _IN_PART), lists.row(row), strict=True))
            streams[name].write(_record(export, image, boxes, ids, examined, by_picture))
    if withheld:
        export.notes.append(
            "Images withheld because no class is fully labelled on them, which TensorFlow would "
            f"read as every class: {len(withheld)}."
        )
        export.images = export.images.filter(~pl.int_range(pl.len()).is_in(withheld))
        export.boxes = export.boxes.filter(~pl.col("image").is_in(withheld))


def _record(
    export: Export,
    image: Row,
    boxes: list[Row],
    ids: dict[str, int],
    examined: list[str],
    by_picture: dict[str, list[int]],
) -> bytes:
    texts: dict[str, list[str] | list[bytes]] = {
        "image/filename": [image["file"]],
        "image/source_id": [image["stem"]],
        "image/group": [image["group"] or ""],
        "image/class/text": examined,
        _OBJECT + "class/text": [box["class"] for box in boxes],
    }
    if export.with_images and image["path"]:
        copy = export.out / image["file"]
        export.copy_picture(image["path"], copy)
        content = copy.read_bytes()
        copy.unlink()
        texts["image/encoded"] = [content]
        texts["image/format"] = ["png" if copy.suffix == ".png" else "jpeg"]
        texts["image/key/sha256"] = [hashlib.sha256(content).hexdigest()]
    floats = {
        **{_OBJECT + key: [box["corners"][at] for box in boxes] for at, key in enumerate(_CORNERS)},
        _OBJECT + "weight": [box["weight"] for box in boxes],
        "image/class/confidence": [1.0] * len(examined),
    }
    ints = {
        **{f"image/{side}": [image[side] or 0] for side in ("width", "height")},
        **by_picture,
        "image/class/label": [ids[name] for name in examined],
        _OBJECT + "class/label": [ids[box["class"]] for box in boxes],
        _OBJECT + "is_crowd": [int(box["ignore"]) for box in boxes],
        _OBJECT + "all_classes": [int(box["all_classes"]) for box in boxes],
    }
    return tf_examples.record(texts, floats, ints)


TFRECORD = Format(
    recognise=recognise,
    read=read,
    write=write,
    keeps_unknown=True,
    keeps_ignore=True,
    trainers_skip_ignore=True,
    keeps_weights=True,
    units="fractions",
)
