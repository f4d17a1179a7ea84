"""Which number format is fastest on a device."""

import torch


def fast_dtype(device: torch.device) -> torch.dtype:
    """The fastest number format: bfloat16 where the hardware has it, and else float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def fast_autocast(device: torch.device) -> torch.autocast:
    """A block that computes in `fast_dtype`."""
    return torch.autocast(device.type, torch.bfloat16, fast_dtype(device) == torch.bfloat16)
