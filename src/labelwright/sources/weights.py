"""Read a checkpoint's tensors without torch."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from labelwright.sources.checkpoint import Checkpoint


class Weights:
    """A checkpoint's tensors, read one at a time as float32."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._folder = checkpoint.folder

    def __call__(self, name: str) -> NDArray[np.float32]:
        """A whole tensor."""
        return self._read(name, lambda file: file.get_tensor(name))

    def rows(self, name: str, rows: Sequence[int]) -> NDArray[np.float32]:
        """Some rows of a table, which is not read whole."""
        return self._read(
            name, lambda file: np.vstack([file.get_slice(name)[row : row + 1] for row in rows])
        )

    def _read(self, name: str, take: Callable[[Any], NDArray[Any]]) -> NDArray[np.float32]:
        import ml_dtypes  # noqa: F401  (gives NumPy the bfloat16 that some checkpoints use)

        if name not in self:
            raise LookupError(f"it has no weight named {name}")
        with safe_open(self._shards[name], "numpy") as file:
            return take(file).astype(np.float32, copy=False)

    def __contains__(self, name: str) -> bool:
        return name in self._shards

    @cached_property
    def _shards(self) -> dict[str, Path]:
        """The file that holds each tensor."""
        shards: dict[str, Path] = {}
        for shard in sorted(self._folder.glob("*.safetensors")):
            with safe_open(shard, "numpy") as file:
                shards = dict.fromkeys(file.keys(), shard) | shards
        return shards
