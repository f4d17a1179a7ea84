"""TFRecord with the fields of the TensorFlow Object Detection API, without TensorFlow."""

import hashlib
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c
import polars as pl
from google.protobuf.message import DecodeError

from labelwright.formats.export import Export, Row
from labelwright.formats.intake import Intake
from labelwright.formats.lvis import class_lists, for_each_class
from labelwright.formats.parsing import BadInput, read_text
from labelwright.formats.registry import Format
from labelwright.formats.survey import Survey

_OBJECT = "image/object/"
_CORNERS = ("bbox/xmin", "bbox/ymin", "bbox/xmax", "bbox/ymax")
_PER_BOX = (*_CORNERS, "class/label", "class/text", "is_crowd", "group_of", "weight", "all_classes")
_ABSENT, _IN_PART = "image/neg_category_ids", "image/not_exhaustive_category_ids"

LabelMap = dict[int, tuple[str, str]]


Features = dict[str, list[Any]]

# Each message's fields as (number, name, type, repeated). On the wire, a map is a list of entries.
_MESSAGES = {
    "Bytes": [(1, "value", "BYTES", True)],
    "Floats": [(1, "value", "FLOAT", True)],
    "Ints": [(1, "value", "INT64", True)],
    "Feature": [
        (1, "bytes", "Bytes", False),
        (2, "floats", "Floats", False),
        (3, "ints", "Ints", False),
    ],
    "Entry": [(1, "key", "STRING", False), (2, "value", "Feature", False)],
    "Features": [(1, "feature", "Entry", True)],
    "Example": [(1, "features", "Features", False)],
    "Item": [
        (1, "name", "STRING", False),
        (2, "id", "INT32", False),
        (3, "display_name", "STRING", False),
    ],
    "LabelMap": [(1, "item", "Item", True)],
}


def recognise(survey: Survey) -> list[Path]:
    """The files with a TFRecord suffix."""
    return survey.files(".tfrecord", ".tfrecords", ".record", ".tfrec")


def read(intake: Intake) -> None:
    """Read each record as an image, with class names from the nearest label map."""
    survey = intake.survey
    for file in recognise(survey) if survey.is_folder else [survey.path]:
        names: LabelMap = {}
        maps = [*sorted(file.parent.glob("*.pbtxt")), *sorted(survey.root.glob("*.pbtxt"))]
        for label_map in maps[:1]:
            with intake.reading(label_map):
                names = _read_label_map(label_map)
        names = names or {id: (name, name) for id, name in enumerate(intake.given_classes, 1)}
        classes = [shown for _, shown in names.values()]
        intake.declare(classes, names)
        with intake.reading(file):
            for where, data, checksum in _records(file):
                with intake.reading(file, where):
                    features = _features(data, checksum)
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
    """Write a TFRecord file for each split, and `label_map.pbtxt`."""
    ids = dict(zip(export.classes, export.ids(lowest=1), strict=True))
    export.write_text("label_map.pbtxt", _label_map(export.classes, list(ids.values())))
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
            class_ids = dict(zip((_ABSENT, _IN_PART), lists.row(row), strict=True))
            streams[name].write(_record(export, image, boxes, ids, examined, class_ids))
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
    class_ids: dict[str, list[int]],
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
        export.copy_image(image["path"], copy)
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
        **class_ids,
        "image/class/label": [ids[name] for name in examined],
        _OBJECT + "class/label": [ids[box["class"]] for box in boxes],
        _OBJECT + "is_crowd": [int(box["ignore"]) for box in boxes],
        _OBJECT + "all_classes": [int(box["all_classes"]) for box in boxes],
    }
    return _framed_example(texts, floats, ints)


@cache
def _message_types() -> dict[str, Any]:
    # Imported here, since every format's module is loaded to detect any of them.
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="examples.proto", syntax="proto3")
    for message, fields in _MESSAGES.items():
        descriptor = file.message_type.add(name=message)
        for number, name, kind, repeated in fields:
            label = "LABEL_REPEATED" if repeated else "LABEL_OPTIONAL"
            typed = {"type_name": f".{kind}"} if kind in _MESSAGES else {"type": f"TYPE_{kind}"}
            descriptor.field.add(name=name, number=number, label=label, **typed)
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _framed_example(
    texts: Mapping[str, Sequence[str | bytes]],
    floats: Mapping[str, Sequence[float]],
    ints: Mapping[str, Sequence[int]],
) -> bytes:
    """One framed example. Features come by type, which an empty list would not show."""
    example = _message_types()["Example"]()
    for kind, features in (("bytes", texts), ("floats", floats), ("ints", ints)):
        for key, values in features.items():
            holder = getattr(example.features.feature.add(key=key).value, kind)
            holder.SetInParent()
            holder.value.extend(one.encode() if isinstance(one, str) else one for one in values)
    data = example.SerializeToString()
    length = struct.pack("<Q", len(data))
    return length + _checksum(length) + data + _checksum(data)


def _records(file: Path) -> Iterator[tuple[str, bytes, bytes]]:
    """Where each record is, its data and its checksum."""
    size = file.stat().st_size
    with file.open("rb") as stream:
        for index, head in enumerate(iter(lambda: stream.read(12), b""), 1):
            if head[8:] != _checksum(head[:8]):
                message = "damaged, compressed or not a TFRecord. Give the plain, whole file."
                raise BadInput(message, f"record {index}")
            length = min(struct.unpack("<Q", head[:8])[0], size)
            yield f"record {index}", stream.read(length), stream.read(4)


def _features(data: bytes, checksum: bytes) -> Features:
    if checksum != _checksum(data):
        raise BadInput("cut short or damaged. Copy the file again.")
    try:
        example = _message_types()["Example"].FromString(data)
    except DecodeError as error:
        raise BadInput("not a tf.train.Example. Give a detection dataset.") from error
    return {
        entry.key: [*entry.value.bytes.value, *entry.value.floats.value, *entry.value.ints.value]
        for entry in example.features.feature
    }


def _read_label_map(file: Path) -> dict[int, tuple[str, str]]:
    """Each id's name, and the name to show for it."""
    from google.protobuf import text_format

    try:
        message = _message_types()["LabelMap"]()
        items = text_format.Parse(read_text(file), message, allow_unknown_field=True).item
    except text_format.ParseError as error:
        raise BadInput("not a valid label map. Correct it.", f"line {error.GetLine()}") from error
    return {item.id: (item.name, item.display_name or item.name) for item in items if item.id}


def _label_map(names: Sequence[str], ids: Sequence[int]) -> str:
    from google.protobuf import text_format

    items = [{"name": name, "id": id} for name, id in zip(names, ids, strict=True)]
    return text_format.MessageToString(_message_types()["LabelMap"](item=items))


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
