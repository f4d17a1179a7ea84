"""TensorFlow's record framing, `Example` messages and label maps, without TensorFlow."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import google_crc32c
from google.protobuf.message import DecodeError

from labelwright.formats.parsing import BadInput, read_text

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


def record(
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


def records(file: Path) -> Iterator[tuple[str, bytes, bytes]]:
    """Where each record is, its data and its checksum."""
    size = file.stat().st_size
    with file.open("rb") as stream:
        for index, head in enumerate(iter(lambda: stream.read(12), b""), 1):
            if head[8:] != _checksum(head[:8]):
                message = "damaged, compressed or not a TFRecord. Give the plain, whole file."
                raise BadInput(message, f"record {index}")
            length = min(struct.unpack("<Q", head[:8])[0], size)
            yield f"record {index}", stream.read(length), stream.read(4)


def features(data: bytes, checksum: bytes) -> Features:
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


def read_label_map(file: Path) -> dict[int, tuple[str, str]]:
    """Each id's name, and the name to show for it."""
    from google.protobuf import text_format

    try:
        message = _message_types()["LabelMap"]()
        items = text_format.Parse(read_text(file), message, allow_unknown_field=True).item
    except text_format.ParseError as error:
        raise BadInput("not a valid label map. Correct it.", f"line {error.GetLine()}") from error
    return {item.id: (item.name, item.display_name or item.name) for item in items if item.id}


def label_map(names: Sequence[str], ids: Sequence[int]) -> str:
    from google.protobuf import text_format

    items = [{"name": name, "id": id} for name, id in zip(names, ids, strict=True)]
    return text_format.MessageToString(_message_types()["LabelMap"](item=items))
