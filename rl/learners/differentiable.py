"""Finds out, by trying, whether gradients can teach a task."""

import torch
from torch import Tensor

from ...core.console import notice
from ...core.errors import UserError, require
from ...models.dynamics import Dynamics
from ..plant import LearnedPlant
from ..rollout import Rollout
from ..task.state import Cases
from ..task.task import Task

ROWS, STEPS = 64, 12
ADVICE = "Write it in smooth PyTorch operations, or use ppo, which needs no gradient."


def check_differentiable(task: Task, model: Dynamics, cases: Cases) -> None:
    """Name the reward terms that have no gradient, and refuse a task that consists of them."""
    with torch.enable_grad():
        actions, terms = _tried(task, model, cases)
        counted = [name for name in terms if task.objective.rewards[name][1]]
        flat = [name for name in counted if not _has_gradient(terms[name], actions)]
    spread = {name: values.detach().nan_to_num(0.0).std().item() for name, values in terms.items()}
    unseen = sum(spread[name] for name in flat)
    require(
        unseen < sum(spread.values()) / 2,
        f"gradient cannot learn this task: its reward comes mostly from {', '.join(flat)}, which "
        f"has no gradient, as with a comparison or a rounding. {ADVICE}",
    )
    if flat:
        notice(
            f"These reward terms have no gradient: {', '.join(flat)}. "
            "`gradient` heeds them only through its learned value (gradient.value_weight)."
        )


def _tried(task: Task, model: Dynamics, cases: Cases) -> tuple[Tensor, dict[str, Tensor]]:
    """Random actions (T, B, C), and each reward term's values (T, B) under them."""
    generator, device = torch.Generator().manual_seed(0), cases.start.device
    rollout = Rollout(task, LearnedPlant(model, ROWS), cases, ROWS)
    case = torch.randint(len(cases), (ROWS,), generator=generator).to(device)
    rollout.restart(torch.ones_like(case, dtype=torch.bool), case)
    steps = STEPS + task.imperfections.delay
    draws = torch.rand(1 + steps, ROWS, len(task.interface.controls), generator=generator)
    actions = (1.6 * draws[0] + 0.4 * draws[1:] - 1).to(device).requires_grad_()
    rewards = []
    try:
        for action in actions:
            rewards.append(rollout.step(action)[0].rewards)
            task.interface.observe(rollout.state)
    except RuntimeError as error:  # the same terms have run without gradients
        raise UserError(
            f"gradient cannot learn this task, since a term is not differentiable: {error} {ADVICE}"
        ) from error
    return actions, {name: torch.stack([each[name] for each in rewards]) for name in rewards[0]}


def _has_gradient(values: Tensor, actions: Tensor) -> bool:
    if not values.requires_grad:
        return False
    (gradient,) = torch.autograd.grad(values.sum(), actions, retain_graph=True, allow_unused=True)
    return gradient is not None and bool(gradient.nan_to_num(0.0).any())
