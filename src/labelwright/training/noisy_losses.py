"""Losses for labels that are soft or partly wrong, for any PyTorch loop.

Each takes (N, K) logits, and targets that are (N,) class numbers or (N, K) probabilities, and
returns (N,) losses for the caller to weigh and average. A target of -1, or a row of zeros, is an
item without a label: its loss and its gradient are 0.
"""

import math

import torch
from torch import Tensor


def soft_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy against class numbers or probabilities."""
    return -(_distribution(targets, logits) * logits.log_softmax(1)).sum(1)


def smoothed_cross_entropy(logits: Tensor, targets: Tensor, smoothing: float = 0.1) -> Tensor:
    """Label smoothing: that share of each target is spread over all classes."""
    wanted = _distribution(targets, logits)
    return soft_cross_entropy(logits, wanted.lerp(wanted.mean(1, keepdim=True), smoothing))


def forward_corrected(logits: Tensor, targets: Tensor, transition: Tensor) -> Tensor:
    """Cross-entropy after the known noise, so that the logits learn the true class.

    `transition` is (K, K): P(given label = column | true class = row).
    """
    noisy = logits.softmax(1) @ transition.to(logits)
    return -(_distribution(targets, logits) * noisy.clamp_min(1e-7).log()).sum(1)


def mean_absolute_error(logits: Tensor, targets: Tensor) -> Tensor:
    """The expected L1 distance to the label. It is bounded, so no one wrong label pulls hard."""
    return 2 * (_distribution(targets, logits) * (1 - logits.softmax(1))).sum(1)


def generalised_cross_entropy(logits: Tensor, targets: Tensor, q: float = 0.7) -> Tensor:
    """A loss between cross-entropy, as `q` nears 0, and half the absolute error, at 1."""
    powered = (q * logits.log_softmax(1)).exp()
    return (_distribution(targets, logits) * (1 - powered)).sum(1) / q


def symmetric_cross_entropy(
    logits: Tensor, targets: Tensor, alpha: float = 0.1, beta: float = 1.0
) -> Tensor:
    """The sum of `alpha` times cross-entropy and `beta` times its reverse, with log 0 as -4.

    Against one label, that reverse is twice the absolute error.
    """
    reverse = 2 * mean_absolute_error(logits, targets)
    return alpha * soft_cross_entropy(logits, targets) + beta * reverse


def co_teaching_selection(first: Tensor, second: Tensor, keep: float) -> tuple[Tensor, Tensor]:
    """The rows that each of two networks should learn from, given their (N,) losses.

    Each gets the share `keep` that the other finds easiest, so neither confirms its own mistakes.
    Leave unlabelled items out of the batch: their loss of 0 would make them the easiest.
    """
    count = math.ceil(keep * len(first))
    return second.detach().argsort()[:count], first.detach().argsort()[:count]


def _distribution(targets: Tensor, logits: Tensor) -> Tensor:
    if targets.ndim == 1:
        targets = targets[:, None] == torch.arange(logits.shape[1], device=targets.device)
    return targets.to(logits)


def partial_binary_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy, summed over the classes whose target is known and not NaN."""
    losses = torch.nn.functional.binary_cross_entropy_with_logits(
        logits, targets.nan_to_num(), reduction="none"
    )
    return (losses * ~targets.isnan()).sum(dim=1)
