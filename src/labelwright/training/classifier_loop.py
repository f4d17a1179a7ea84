"""The end model's training loop. Inputs are checked, and hold only items that count."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from labelwright.core.arrays import Floats, Ints
from labelwright.core.progress import Progress
from labelwright.methods.class_arrays import Features
from labelwright.methods.feature_scaling import looks_like_a_table, scaled
from labelwright.training import noisy_losses
from labelwright.training.classifier import PARTIAL_LOSS, Classifier

_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "soft-ce": noisy_losses.soft_cross_entropy,
    "mae": noisy_losses.mean_absolute_error,
    "gce": noisy_losses.generalised_cross_entropy,
    "sce": noisy_losses.symmetric_cross_entropy,
    "smoothing": noisy_losses.smoothed_cross_entropy,
    "co-teaching": noisy_losses.soft_cross_entropy,
    PARTIAL_LOSS: noisy_losses.partial_binary_cross_entropy,
}
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 30, 300, 1500
# A step costs much the same whatever its size, so a large table gets larger batches.
_LEAST_BATCH, _MOST_BATCH = 256, 1024
# For tables only. On words and embeddings a linear model does as well and overfits less.
_HIDDEN_UNITS = 128
# Variances of the weights' Gaussian priors, for rows of length 1: scikit-learn's C. The hidden
# layer's is narrow, or it would memorise the wrong labels of a small table.
_VARIANCES = {"linear": 10.0, "hidden": 0.5, "output": 0.5}
# Every network learns the clean pattern first, so until here no defence drops or ignores an item.
_WARM_UP = 0.2


class _SparseProduct(torch.autograd.Function):
    """Sparse rows times weights, by SciPy. Torch's own gradient sorts the entries at every step."""

    @staticmethod
    def forward(ctx: Any, rows: Any, weights: Tensor) -> Tensor:
        ctx.rows = rows
        return torch.from_numpy(rows @ weights.detach().numpy())

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(ctx.rows.T @ gradients[0].numpy())


class _Network(nn.Module):
    def __init__(self, columns: int, units: int, classes: int, generator: torch.Generator) -> None:
        super().__init__()
        self.linear = nn.Parameter(torch.zeros(columns, classes))
        self.bias = nn.Parameter(torch.zeros(classes))
        self.hidden = nn.Parameter(torch.randn(columns, units, generator=generator))
        self.hidden_bias = nn.Parameter(torch.zeros(units))
        self.output = nn.Parameter(torch.zeros(units, classes))

    def forward(self, rows: Features) -> Tensor:
        if sparse.issparse(rows):
            return self.bias + _SparseProduct.apply(rows, self.linear)
        dense = torch.from_numpy(rows)
        units = (dense @ self.hidden + self.hidden_bias).relu()
        return self.bias + dense @ self.linear + units @ self.output

    def on_raw_features(self, centre: Floats, scale: Floats) -> Classifier:
        """Fold the scaling of the features into the first layer."""
        arrays = {name: one.detach().numpy().astype(float) for name, one in self.named_parameters()}
        for weight, bias in (("linear", "bias"), ("hidden", "hidden_bias")):
            arrays[weight] /= scale[:, None]
            arrays[bias] -= centre @ arrays[weight]
        return Classifier(**arrays)


@torch.enable_grad()
def train_network(
    features: Features,
    targets: Floats,
    weights: Floats,
    *,
    loss: str,
    transition: Floats,
    seed: int,
    progress: Progress,
) -> Classifier:
    """Train a classifier under one of the losses for noisy labels.

    `transition` is the noise that `forward` undoes and whose rate `co-teaching` drops.
    """
    n_items, n_columns = features.shape
    inputs, centre, scale = scaled(features)
    units = _HIDDEN_UNITS if looks_like_a_table(features) else 0
    generator, order = torch.Generator().manual_seed(seed), np.random.default_rng(seed)
    networks = [
        _Network(n_columns, units, targets.shape[1], generator)
        for _ in range(2 if loss == "co-teaching" else 1)
    ]
    corrected = partial(noisy_losses.forward_corrected, transition=torch.from_numpy(transition))
    chosen_loss = (_LOSSES | {"forward": corrected})[loss]
    noise_rate = 1 - float(targets.mean(axis=0) @ transition.diagonal())
    wanted = torch.tensor(targets, dtype=torch.float32)
    importance = torch.tensor(weights / weights.mean(), dtype=torch.float32)

    size = int(np.clip(_EPOCHS * n_items / _MOST_STEPS, _LEAST_BATCH, _MOST_BATCH))
    steps = int(np.clip(_EPOCHS * n_items / size, _FEWEST_STEPS, _MOST_STEPS))
    fastest = 0.03 if units else 0.1
    optimiser = _optimiser(networks, n_items)
    for step in range(steps):
        for group in optimiser.param_groups:
            group["lr"] = fastest * (1 + math.cos(math.pi * step / steps)) / 2
        batch: Ints = order.choice(n_items, min(size, n_items), replace=False)
        warm = step >= _WARM_UP * steps or loss == PARTIAL_LOSS
        criterion = chosen_loss if warm else noisy_losses.soft_cross_entropy
        losses = [criterion(network(inputs[batch]), wanted[batch]) for network in networks]
        kept: tuple[Tensor | slice, ...] = (slice(None),) * len(networks)
        if warm and loss == "co-teaching":
            kept = noisy_losses.co_teaching_selection(losses[0], losses[1], 1 - noise_rate)
        optimiser.zero_grad()
        for own, rows in zip(losses, kept, strict=True):
            (own * importance[batch])[rows].mean().backward()
        optimiser.step()
        progress("Training", step + 1, steps)
    return networks[0].on_raw_features(centre, scale)


def _optimiser(networks: list[_Network], n_items: int) -> torch.optim.Optimizer:
    groups = [
        {"params": [one], "weight_decay": 1 / (_VARIANCES.get(name, math.inf) * n_items)}
        for network in networks
        for name, one in network.named_parameters()
    ]
    return torch.optim.Adam(groups, fused=True)
