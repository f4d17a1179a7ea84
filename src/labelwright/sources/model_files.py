"""What a model's single file says of itself: an ONNX file's signature, or what a script reads.

Nothing here runs the model, so a cached run needs no model library.
"""

import ast
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from labelwright.core.errors import LabelwrightError, one_line

_BESIDE_A_DETR = ("config.json", "preprocessor_config.json")
_DETR_OUTPUTS = ({"logits", "pred_boxes"}, {"dets", "labels"}, {"labels", "boxes", "scores"})
_MOST_PATH_PARTS = 4


@dataclass(frozen=True)
class Port:
    """An input or output of an ONNX graph."""

    dtype: str
    shape: tuple[int | None, ...]
    """None stands for a size that varies."""


@dataclass(frozen=True)
class Signature:
    """All of an ONNX file but its weights."""

    inputs: dict[str, Port]
    outputs: dict[str, Port]
    metadata: dict[str, str]
    operators: frozenset[str]
    weight_files: tuple[str, ...]
    """The files beside it that hold its weights, if it doesn't."""

    def __str__(self) -> str:
        def spelled(ports: dict[str, Port]) -> str:
            shapes = ("x".join(str(side or "?") for side in one.shape) for one in ports.values())
            return ", ".join(map(" ".join, zip(list(ports)[:6], shapes, strict=False))) or "nothing"

        return f"takes {spelled(self.inputs)} and gives {spelled(self.outputs)}"

    @classmethod
    def read(cls, file: Path) -> "Signature":
        """The signature of an ONNX file."""
        import onnx
        from google.protobuf.message import DecodeError

        try:
            model = onnx.load(file, format="protobuf", load_external_data=False)
        except (OSError, DecodeError) as error:
            raise LabelwrightError(
                f"{file} is not an ONNX model ({one_line(error)}). Export or download it again."
            ) from error
        if not (graph := model.graph).output:
            raise LabelwrightError(f"{file} is not an ONNX model. Export or download it again.")

        def port(value: Any) -> Port:
            tensor, dtype = value.type.tensor_type, ""
            with suppress(KeyError):
                dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
            sides = (side.dim_value for side in tensor.shape.dim)
            return Port(dtype, tuple(side if side > 0 else None for side in sides))

        weights = {one.name for one in graph.initializer}
        places = (entry for one in graph.initializer for entry in one.external_data)
        return cls(
            {one.name: port(one) for one in graph.input if one.name not in weights},
            {one.name: port(one) for one in graph.output},
            {entry.key: entry.value for entry in model.metadata_props},
            frozenset(node.op_type for node in graph.node),
            tuple(sorted({entry.value for entry in places if entry.key == "location"})),
        )

    def value(self, key: str) -> Any:
        """An entry of the metadata, which is JSON or a Python literal. None if it is neither."""
        for parse in (json.loads, ast.literal_eval):
            with suppress(
                KeyError, ValueError, TypeError, SyntaxError, RecursionError, MemoryError
            ):
                return parse(self.metadata[key])
        return None

    def settings_files(self, file: Path) -> list[Path]:
        """The files that tell a DETR's classes and input. Hub models keep them above `onnx/`."""
        if "model_type" in self.metadata or not any(
            map(set(self.outputs).issuperset, _DETR_OUTPUTS)
        ):
            return []
        folders = [file.parent, *([file.parent.parent] * (file.parent.name == "onnx"))]
        found = {
            n: folder / n
            for folder in folders[::-1]
            for n in _BESIDE_A_DETR
            if (folder / n).is_file()
        }
        return list(found.values())


def script_files(script: Path) -> list[Path]:
    """A script, the modules beside it that it imports, and the files and models that they name."""
    found, waiting = {script: None}, [script]
    while waiting:
        try:
            tree = ast.parse((path := waiting.pop()).read_bytes())
        except (SyntaxError, ValueError) as error:
            raise LabelwrightError(f"Cannot run {path}: {one_line(error)}. Mend it.") from error
        modules = [one for one in _imported(tree, script.parent) if one not in found]
        waiting += modules
        found |= dict.fromkeys([*modules, *_named(tree, script.parent)])
    return list(found)


def _imported(tree: ast.AST, folder: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in node.names:
                top = (getattr(node, "module", None) or name.name).partition(".")[0]
                if (folder / f"{top}.py").is_file():
                    yield folder / f"{top}.py"
                elif (folder / top / "__init__.py").is_file():
                    yield from sorted((folder / top).rglob("*.py"))


def _named(tree: ast.AST, folder: Path) -> Iterator[Path]:
    """A path may be written in parts, as in `HERE / "weights" / "best.pt"`."""
    nodes = [n for n in ast.walk(tree) if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    texts = [str(n.value) for n in sorted(nodes, key=lambda n: (n.lineno, n.col_offset))]
    for start, count, base in product(range(len(texts)), range(_MOST_PATH_PARTS), (folder, Path())):
        path = base.joinpath(*texts[start : start + count + 1])
        # Unlike Path's, these never raise, whatever the text.
        if os.path.isfile(path) and path.suffix != ".log":  # noqa: PTH113
            yield path.absolute()
        elif os.path.isfile(path / "config.json") and path != base:  # noqa: PTH113
            yield from sorted(one.absolute() for one in path.iterdir() if one.is_file())
