"""What all layouts of ONNX file share: the session, the image input, names and refusals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labelwright.core.arrays import Arrays
from labelwright.core.errors import LabelwrightError
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.conversion import open_session
from labelwright.sources.loading import Lazy
from labelwright.sources.model_files import Signature
from labelwright.sources.protocol import Runtime

_MOST_CLASSES = 100_000


class OnnxFile:
    """An ONNX file of one layout, which a subclass reads. It runs on the CPU."""

    names: Sequence[str]
    most_boxes: int | None = None

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        self.checkpoint = checkpoint
        self.signature: Signature = checkpoint.config["signature"]
        path = checkpoint.folder / checkpoint.files[0]
        self._session = Lazy(checkpoint, lambda: open_session(path, runtime))

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> Arrays:
        """The outputs by name, with floats as float32."""
        ports = self.signature.inputs
        typed = {name: one.astype(ports[name].dtype, copy=False) for name, one in inputs.items()}
        outputs = self._session().run(None, typed)
        return {
            name: one.astype(np.float32, copy=False) if one.dtype.kind == "f" else one
            for name, one in zip(self.signature.outputs, outputs, strict=True)
        }

    def run_one(self, inputs: Mapping[str, NDArray[Any]]) -> Arrays:
        """`run` on one image, with no axis for the batch. A batch of fixed size is filled up."""
        size = self.signature.inputs[next(iter(inputs))].shape[0] or 1
        batch = {name: np.repeat(one[None], size, axis=0) for name, one in inputs.items()}
        return {name: one[0] for name, one in self.run(batch).items()}

    def image_input(self, name: str) -> tuple[int, int | None, int | None]:
        """The channels, height and width of an input, which must be a batch of images."""
        port = self.signature.inputs[name]
        if len(port.shape) != 4 or port.shape[1] not in (1, 3, None) or "float" not in port.dtype:
            raise self.refusal(f"its input {name} is not a batch of RGB or grey images as floats")
        return port.shape[1] or 3, port.shape[2], port.shape[3]

    def numbered(self, given: Any, remedy: str) -> list[str]:
        """Class names by number, from a list or a mapping. A number that has none gets ""."""
        given = dict(enumerate(given)) if isinstance(given, list | tuple) else given
        pairs = given.items() if isinstance(given, dict) else ()
        names = {int(n): str(name).strip() for n, name in pairs if str(n).isdecimal()}
        if not any(names.values()) or max(names) > _MOST_CLASSES:
            raise LabelwrightError(f"{self.checkpoint.name} does not name its classes. {remedy}")
        return [names.get(number, "") for number in range(max(names) + 1)]

    def refusal(self, why: str) -> LabelwrightError:
        """The error for a layout that can't be told."""
        return unknown_layout(self.checkpoint, why)


def unknown_layout(checkpoint: Checkpoint, why: str) -> LabelwrightError:
    """The error for an ONNX file whose layout can't be told."""
    return LabelwrightError(
        f"Cannot tell the layout of {checkpoint.name}: {why}. It {checkpoint.config['signature']}. "
        "Give a detector that `train --onnx`, Ultralytics or a DETR exported, or call this one "
        "from a Python function and give that as FILE.py:FUNCTION."
    )
