"""Run a network in float16, without trusting it to stay in range."""

from collections.abc import Callable, Sequence
from typing import Any

from labelwright.sources.protocol import Runtime


def precision_of(runtime: Runtime) -> str:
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
