"""An OWL checkpoint in the forms that run without torch, made once per user."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from labelwright.core.files import flush_to_disk, replacing
from labelwright.core.items import fingerprint
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.owl.layout import Layout

GRAPH_VERSION = 1
"""Raise it when a change to `graph` changes any output."""


class Converted:
    def __init__(self, checkpoint: Checkpoint, layout: Layout) -> None:
        self._checkpoint = checkpoint
        self._layout = layout
        key = fingerprint(checkpoint.revision, GRAPH_VERSION)
        self.folder = user_cache_path("labelwright") / f"{layout.model_type}-{key}"

    def tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        def write(draft: Path) -> None:
            from transformers import AutoTokenizer

            tokenizer = AutoTokenizer.from_pretrained(self._checkpoint.folder).backend_tokenizer
            tokenizer.no_padding()
            tokenizer.no_truncation()
            tokenizer.save(str(draft))

        return Tokenizer.from_file(str(self._file("tokenizer.json", write)))

    def text_tower(self) -> Any:
        """It runs once, on a few prompts, so it is mapped from disk and not tuned on loading."""

        def write(draft: Path) -> None:
            import onnx

            from labelwright.sources.owl import graph

            weights = draft.with_name(f"text-{secrets.token_hex(4)}.weights")
            model = graph.text_tower(self._weight, self._layout)
            onnx.save_model(model, draft, save_as_external_data=True, location=weights.name)
            flush_to_disk(weights)

        return _session(self._file("text-mapped.onnx", write), threads=1, tuned=False)

    def image_tower(self, *, int8: bool, threads: int) -> Any:
        def write(draft: Path) -> None:
            from labelwright.sources.owl import graph

            model = graph.image_tower(self._weight, self._layout, int8=int8)
            draft.write_bytes(model.SerializeToString())

        name = "image-int8.onnx" if int8 else "image.onnx"
        name = f"objectness-{name}" if self._layout.has_objectness else name
        return _session(self._file(name, write), threads, tuned=True)

    def _file(self, name: str, write: Callable[[Path], object]) -> Path:
        path = self.folder / name
        if not path.is_file():
            with replacing(path) as draft:
                write(draft)
        return path

    def _weight(self, name: str) -> NDArray[np.float32]:
        import ml_dtypes  # noqa: F401  (teaches NumPy the bfloat16 that some checkpoints use)
        from safetensors import safe_open

        for shard in sorted(self._checkpoint.folder.glob("*.safetensors")):
            with safe_open(shard, "numpy") as file:
                if name in file.keys():  # noqa: SIM118  (not a mapping)
                    return file.get_tensor(name).astype(np.float32)
        raise LookupError(f"it has no weight named {name}")


def _session(path: Path, threads: int, *, tuned: bool) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if not tuned:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
