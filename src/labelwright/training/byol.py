"""Adapt an embedding to unlabelled images, as BYOL does (Grill and others, 2020).

The encoder stays frozen. Only a small adapter on its output learns, from embeddings of random
views that are computed once, so training takes seconds on a CPU.
"""

import copy
import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labelwright.core.arrays import Floats
from labelwright.core.progress import Progress, silent

_HIDDEN, _PROJECTED, _BATCH = 256, 64, 128
_STEPS, _LEARNING_RATE, _MOMENTUM = 400, 1e-3, 0.99


def learn_adapter(views: Floats, seed: int = 0, progress: Progress = silent) -> Floats:
    """The (D, D + 1) affine map under which (N, V, D) views of an image predict each other."""
    count, each, width = views.shape
    data, rng = torch.from_numpy(views).float(), np.random.default_rng(seed)
    centre = data.mean(dim=(0, 1))
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        adapter = nn.Linear(width, width, bias=False)
        online = nn.Sequential(adapter, _head(width))
        predictor = _head(_PROJECTED)
    nn.init.eye_(adapter.weight)
    target = copy.deepcopy(online).requires_grad_(False)
    optimiser = torch.optim.Adam([*online.parameters(), *predictor.parameters()], _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: (1 + math.cos(math.pi * step / _STEPS)) / 2
    )
    for step in range(_STEPS):
        images, one = rng.integers(count, size=_BATCH), rng.integers(each, size=_BATCH)
        other = (one + rng.integers(1, each, _BATCH)) % each
        guess = predictor(online(data[images, one] - centre))
        loss = _apart(guess, target(data[images, other] - centre))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        # The target trails the network that learns, which keeps all views from becoming one point.
        for slow, fast in zip(target.parameters(), online.parameters(), strict=True):
            slow.lerp_(fast.detach(), 1 - _MOMENTUM)
        progress("Adapting the embedding", step + 1, _STEPS)
    weight = adapter.weight.detach()
    return torch.column_stack([weight, -weight @ centre]).numpy()


def _head(width: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(width, _HIDDEN),
        nn.BatchNorm1d(_HIDDEN),
        nn.ReLU(),
        nn.Linear(_HIDDEN, _PROJECTED),
    )


def _apart(guess: Tensor, aim: Tensor) -> Tensor:
    return (2 - 2 * F.cosine_similarity(guess, aim)).mean()
