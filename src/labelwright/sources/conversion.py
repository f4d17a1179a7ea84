"""Checkpoints as ONNX files, which run on a CPU without torch. Each is made once per user."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path

from labelwright.core.arrays import Arrays, Floats
from labelwright.core.files import replacing
from labelwright.core.items import fingerprint
from labelwright.sources.calibration import Statistics
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.protocol import Runtime
from labelwright.sources.weights import Weights
from labelwright.store.cache import ArrayCache

if TYPE_CHECKING:
    import onnx

    from labelwright.sources.onnx_graph import Graph

Build = Callable[["Graph"], "onnx.ModelProto"]


class Conversion:
    """The files made from one checkpoint, in the user's cache folder."""

    def __init__(self, checkpoint: Checkpoint, version: int) -> None:
        self.weights = Weights(checkpoint)
        key = fingerprint(checkpoint.revision, version)
        self.folder = user_cache_path("labelwright") / f"{checkpoint.model_type}-{key}"

    def file(self, name: str, write: Callable[[Path], object]) -> Path:
        """The path of a file, which `write` makes if it is missing."""
        path = self.folder / name
        if not path.is_file():
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / f".{name}.lock"):
                if not path.is_file():
                    with replacing(path) as draft:
                        write(draft)
        return path

    def session(
        self,
        name: str,
        build: Build,
        runtime: Runtime | None,
        samples: Callable[[], Iterable[Arrays]] | None = None,
    ) -> Any:
        """An ONNX Runtime session of the graph that `build` writes.

        With no runtime, the graph is one that runs only a few times. It is then mapped from disk
        and not tuned on loading. `samples` gives inputs on which to calibrate its int8 layers.
        """

        def write(draft: Path) -> None:
            from labelwright.sources.onnx_graph import Graph

            statistics = iter(self._measure(build, samples())) if samples else None
            beside = f"{name}.weights"
            with replacing(self.folder / beside) as constants, constants.open("wb") as stream:
                graph = Graph(self.weights, stream, beside)
                graph.statistics = statistics
                draft.write_bytes(build(graph).SerializeToString())

        return open_session(self.file(name, write), runtime)

    def _measure(self, build: Build, samples: Iterable[Arrays]) -> list[Statistics]:
        """Run the graph in float32, and measure what enters each layer that will be int8."""
        from labelwright.sources.onnx_graph import Graph

        with TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as folder:
            path = Path(folder, "measured.onnx")
            with Path(folder, "constants").open("wb") as stream:
                graph = Graph(self.weights, stream, "constants")
                graph.taps = []
                path.write_bytes(build(graph).SerializeToString())
            session = open_session(path, None)
            measured = [[Statistics.of(x) for x in session.run(None, one)] for one in samples]
            del session
        return [Statistics.pooled(layer) for layer in zip(*measured, strict=True)]

    def text_vectors(self, texts: Sequence[str], embed: Callable[[list[str]], Floats]) -> Floats:
        """A vector for each text. `embed` sees only those that are new to this user. -> (N, D)."""
        cache = ArrayCache(self.folder)
        known = {text: cache.get("prompts", fingerprint(text)) for text in texts}
        vectors = {text: entry["vector"] for text, entry in known.items() if entry}
        if new := [text for text in known if text not in vectors]:
            for text, vector in zip(new, embed(new), strict=True):
                cache.put("prompts", fingerprint(text), {"vector": vector})
                vectors[text] = vector
        return np.stack([vectors[text] for text in texts])


def as_patches(squares: NDArray[np.uint8], patch: int) -> NDArray[np.uint8]:
    """Square images cut into patches. (N, side, side, 3) -> (N, P, patch * patch * 3)."""
    count, grid = len(squares), squares.shape[1] // patch
    cells = squares[:, : grid * patch, : grid * patch].reshape(count, grid, patch, grid, patch, 3)
    return cells.transpose(0, 1, 3, 2, 4, 5).reshape(count, grid * grid, -1)


def open_session(path: Path, runtime: Runtime | None) -> Any:
    """An ONNX Runtime session on the CPU. With no runtime, it is one for only a few calls."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    if runtime is None:
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
    else:
        # Each calling thread works too, beside a pool that they all share.
        options.intra_op_num_threads = runtime.workers * (runtime.threads - 1) + 1
        # Models take turns, and an idle one's spinning pool would take cores from the next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
