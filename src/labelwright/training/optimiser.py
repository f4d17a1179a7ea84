"""How a student's weights follow its loss."""

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from labelwright.training.muon import Muon

_WARM_UP = 0.05  # Of the steps.
_WEIGHT_DECAY = 0.05


class Optimiser:
    """Muon for the weights that feed a normalisation, and so have no bias; AdamW for the rest.

    The rate warms up, and then falls to zero at the last of `steps`.
    """

    def __init__(self, network: nn.Module, learning_rate: float, steps: int) -> None:
        layers = (one for one in network.modules() if isinstance(one, nn.Conv2d | nn.Linear))
        hidden = [layer.weight for layer in layers if layer.bias is None]
        others = [one for one in network.parameters() if all(one is not own for own in hidden)]
        optimisers = (
            Muon(hidden, learning_rate, _WEIGHT_DECAY),
            torch.optim.AdamW(others, learning_rate / 2, (0.9, 0.99), weight_decay=0, fused=True),
        )
        self._network = network
        self._schedules = [
            LambdaLR(one, lambda step: min((step + 1) / (_WARM_UP * steps), 1 - step / steps))
            for one in optimisers
        ]

    def step(self, loss: Tensor) -> None:
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
        for schedule in self._schedules:
            schedule.optimizer.step()
            schedule.step()
        self._network.zero_grad()
