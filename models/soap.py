"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each matrix's gradient covariance.

Channels such as wheel speed and vehicle speed are nearly collinear, and the dynamics lie in their
small differences, which a rate per weight cannot single out.
"""

from collections import defaultdict
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

MOMENTUM, MEMORY = 0.9, 0.98
STEPS_PER_BASIS = 10
TENSORS = "mean", "square", "covariances", "bases"

State = dict[str, Any]


class Soap(torch.optim.Optimizer):
    """The optimiser, with decoupled weight decay. A vector counts as a matrix of one column.

    Parameters of one shape are updated as a batch. The state of each is a view of the batch's.
    """

    def __init__(self, params: Any, lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})
        self.batches: dict[tuple[int, ...], State] = {}  # by the parameters' ids

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.batches = {}

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                alike = defaultdict(list)
                for parameter in (p for p in group["params"] if p.grad is not None):
                    alike[parameter.shape, self.state[parameter].get("steps", 0)].append(parameter)
                for (shape, steps), parameters in alike.items():
                    gradients = torch.stack([p.grad for p in parameters])
                    gradients = gradients.view(len(parameters), shape[0], -1)
                    state = self._batch(parameters, steps)
                    directions = _direction(gradients, state, steps + 1).view(-1, *shape).unbind()
                    torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
                    torch._foreach_add_(parameters, directions, alpha=-group["lr"])
        return loss

    def _batch(self, parameters: list[Tensor], steps: int) -> State:
        """Their state, stacked. It counts a step."""
        ids = tuple(map(id, parameters))
        if ids not in self.batches:
            self.batches = {
                key: old for key, old in self.batches.items() if set(key).isdisjoint(ids)
            }
            states = [self.state[p] if steps else _first_state(p) for p in parameters]
            tensors = [{key: state[key] for key in TENSORS} for state in states]
            batch = self.batches[ids] = tree_map(lambda *each: torch.stack(each), *tensors)
            for row, parameter in enumerate(parameters):
                self.state[parameter] = tree_map(itemgetter(row), batch)
        for parameter in parameters:
            self.state[parameter]["steps"] = steps + 1
        return self.batches[ids]


def _first_state(parameter: Tensor) -> State:
    matrix = parameter.view(len(parameter), -1)
    return {
        "mean": torch.zeros_like(matrix),
        "square": torch.zeros_like(matrix),
        "covariances": [matrix.new_zeros(size, size) for size in matrix.shape],
        "bases": [torch.eye(size).to(matrix) for size in matrix.shape],
    }


def _direction(gradient: Tensor, state: State, step: int) -> Tensor:
    """For gradients (N, rows, columns). It updates the state in place."""
    (left, right), square = state["bases"], state["square"]
    state["mean"].lerp_(gradient, 1 - MOMENTUM)
    square.lerp_(left.mT.bmm(gradient).bmm(right).square_(), 1 - MEMORY)
    spread = (square / (1 - MEMORY**step)).sqrt_().add_(1e-8).mul_(1 - MOMENTUM**step)
    direction = left.bmm(left.mT.bmm(state["mean"]).bmm(right).div_(spread)).bmm(right.mT)

    for side, rows in enumerate((gradient, gradient.mT)):
        covariance = state["covariances"][side].baddbmm_(
            rows, rows.mT, beta=MEMORY, alpha=1 - MEMORY
        )
        if step % STEPS_PER_BASIS == 1:
            old, new = state["bases"][side], _eigenvectors(covariance)
            # Each new axis inherits the second moments of the old axes that it is made of.
            shares = (new.mT @ old).square()
            square.copy_(square @ shares.mT if side else shares @ square)
            old.copy_(new)
    return direction


def _eigenvectors(matrix: Tensor) -> Tensor:
    """As columns. They take float64, which Apple's GPUs lack."""
    precise = (matrix.cpu() if matrix.is_mps else matrix).double()
    return torch.linalg.eigh(precise).eigenvectors.to(matrix.dtype).to(matrix.device)
