"""Load a model once, on first use, so that a cached run loads none; and run it in float16."""

import threading
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, Generic, TypeVar

from labelwright.core.errors import LabelwrightError, one_line
from labelwright.core.memory import too_large_to_load
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.protocol import Runtime

Loaded = TypeVar("Loaded")

# transformers changes process-wide state while it builds a model.
_ONE_AT_A_TIME = threading.RLock()


class Lazy(Generic[Loaded]):
    """A model that loads when it is first called for. A failure to load stops the whole job."""

    def __init__(self, checkpoint: Checkpoint, load: Callable[[], Loaded]) -> None:
        self._name = checkpoint.name
        self._load = load
        self._loaded: Loaded | None = None

    def __call__(self) -> Loaded:
        """The model, which the first call loads."""
        if self._loaded is not None:
            return self._loaded
        with _ONE_AT_A_TIME:
            if self._loaded is None:
                try:
                    self._loaded = self._load()
                except LabelwrightError:
                    raise
                except Exception as error:
                    raise LabelwrightError(
                        too_large_to_load(self._name, error)
                        or f"Cannot load model {self._name} ({one_line(error).rstrip('.:')}). "
                        "Check that its files are complete, or choose another."
                    ) from error
            return self._loaded


def load_pretrained(
    model_class: Any, checkpoint: Checkpoint, runtime: Runtime, **options: Any
) -> Any:
    """A transformers model in float32, ready for inference on the runtime's device."""
    import torch
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    torch.set_num_threads(runtime.threads)
    model, loading = model_class.from_pretrained(
        checkpoint.folder,
        use_safetensors=True,
        use_kernels=False,  # They are compiled code, which it would fetch from the hub.
        dtype=torch.float32,
        output_loading_info=True,
        **options,
    )
    if missing := sorted(loading["missing_keys"]):
        # transformers would fill these at random and go on to give confident nonsense.
        raise LabelwrightError(
            f"Model {checkpoint.name} lacks {len(missing)} weights that {type(model).__name__} "
            f"needs, such as {missing[0]}. Choose a checkpoint made for this task."
        )
    return model.to(runtime.device).eval().requires_grad_(False)


def library_versions(*names: str) -> dict[str, str]:
    """The libraries' versions, for fingerprints: preprocessing has changed between versions."""
    return {name: version(name) for name in names}


def precision_of(runtime: Runtime) -> str:
    """The name of the number format that a runtime computes in."""
    return "float16" if runtime.half else "float32"


def infer(runtime: Runtime, compute: Callable[[], Sequence[Any]]) -> list[Any]:
    """The tensors that `compute` gives, as float32. After an overflow it runs again in float32.

    Not bfloat16, whose 8 bits would place a box only to 1 part in 256 of the image.
    """
    import torch

    with torch.inference_mode():
        if runtime.half:
            with torch.autocast(torch.device(runtime.device).type, torch.float16):
                outputs = [output.float() for output in compute()]
            # Minus infinity is how some models mask a score.
            if all(bool((output < torch.inf).all()) for output in outputs):
                return outputs
        return list(compute())
