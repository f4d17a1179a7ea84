"""The students' optimiser: Muon for the hidden weights, and AdamW for the rest.

Muon (Jordan et al.) is momentum with its singular values evened out. In a few hundred steps it
takes the head much further than AdamW does. `torch.optim.Muon` refuses convolution weights, and
multiplies in bfloat16 even on CPUs that only emulate it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5


class Muon(torch.optim.Optimizer):
    """The Muon optimiser, for weights whose first axis is their outputs."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update the weights from their gradients."""
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                # Channels last, as the weights lie in memory.
                ahead = weight.grad.lerp(state["momentum"], _MOMENTUM).movedim(1, -1)
                update = orthogonalised(ahead.flatten(1)).view(ahead.shape).movedim(-1, 1)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update, alpha=group["lr"])


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1. It is fastest on a wide one."""
    first, third, fifth = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    # Iterating on the small Gram matrix touches the wide one only twice.
    gram = matrix @ matrix.T
    product = identity = torch.eye(len(gram), device=gram.device)
    for _ in range(_ITERATIONS):
        factor = torch.addmm(gram, gram, gram, beta=third, alpha=fifth).add_(identity, alpha=first)
        gram, product = factor @ gram @ factor, factor @ product
    return product @ matrix


_WARM_UP = 0.05  # Of the steps.
_WEIGHT_DECAY = 0.05
_PRETRAINED_RATE = 0.1


class Optimiser:
    """Muon for the weights that feed a normalisation, and so have no bias; AdamW for the rest.

    The rate warms up, and then falls to zero at the last of `steps`. Weights that are
    `pretrained` take far smaller steps.
    """

    def __init__(
        self,
        network: nn.Module,
        learning_rate: float,
        steps: int,
        pretrained: Iterable[Tensor] = (),
    ) -> None:
        layers = (one for one in network.modules() if isinstance(one, nn.Conv2d | nn.Linear))
        tuned = [one for one in pretrained if one.requires_grad]
        new = [one for one in network.parameters() if one.requires_grad and not _among(one, tuned)]
        hidden = [one.weight for one in layers if one.bias is None and _among(one.weight, new)]
        groups: list[dict[str, Any]] = [
            {"params": [one for one in new if not _among(one, hidden)]},
            {"params": tuned, "lr": learning_rate * _PRETRAINED_RATE},
        ]
        optimisers = (
            Muon(hidden, learning_rate, _WEIGHT_DECAY),
            torch.optim.AdamW(groups, learning_rate / 2, (0.9, 0.99), weight_decay=0, fused=True),
        )
        self._network = network
        self._schedules = [
            LambdaLR(one, lambda step: min((step + 1) / (_WARM_UP * steps), 1 - step / steps))
            for one in optimisers
        ]

    def step(self, loss: Tensor) -> None:
        """Backpropagate a loss, clip the gradients and update the weights."""
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
        for schedule in self._schedules:
            schedule.optimizer.step()
            schedule.step()
        self._network.zero_grad()


def _among(weight: Tensor, others: Iterable[Tensor]) -> bool:
    return any(weight is other for other in others)
