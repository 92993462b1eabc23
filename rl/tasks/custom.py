"""A task that a study declares as a few plain functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from pydantic import ConfigDict, with_config
from torch import Tensor

from ...core.classes import load_function
from ...core.errors import UserError, check_known, require, unknown
from ...core.settings import Positive
from ...models.dynamics import Dynamics
from ..protocols.returns import ReturnProtocol
from ..task import terms
from ..task.controls import Controls
from ..task.interface import Interface, Reference
from ..task.objective import Objective, lost_steps
from ..task.protocol import Steps
from ..task.state import Observation, State, Term
from ..task.task import Task

SAMPLES = 255
USUAL_SPREAD = 3.0  # standard deviations


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Function:
    """A term, as `file.py:name` or `package.module.name`."""

    function: str


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class Reward(Function):
    """A term of the reward, with its weight."""

    weight: float = 1.0


class CustomTask(Task):
    """Maximise a weighted sum of your own terms. The score is its sum over an episode.

    A term takes a mapping from the names of channels and actions to tensors (batch,) in physical
    units, and returns one such tensor. It sees the readings after a step, and that step's command.

    Args:
        controls: See `Controls`.
        reward: Named terms that give numbers, each with its `weight`.
        seconds: The length of an episode.
        observe: The channels that a policy sees; by default the whole state.
        failure: Named terms that give booleans. Where one is true, the episode has failed.
        success: Where one of these is true it ends well, and then running out of time fails.
        features: Named terms that a policy sees too. Scale them to about 1.
        history: Past steps of the observed channels and of the controls that it sees.
    """

    name = "custom"

    def __init__(
        self,
        model: Dynamics,
        controls: Mapping[str, Any],
        reward: Mapping[str, Reward],
        seconds: Positive = 5.0,
        observe: Sequence[str] | None = None,
        failure: Mapping[str, Function] | None = None,
        success: Mapping[str, Function] | None = None,
        features: Mapping[str, Function] | None = None,
        history: Steps = 2,
    ) -> None:
        roles = model.abstraction
        require(reward, "task.init_args.reward is empty. Name a term, with its function.")
        check_known("channel", observe or (), roles.readings, "task.init_args.observe")
        limits = Controls(controls, roles, model.dt)
        sample = _usual_states(model, limits)

        def loaded(kind: str, given: Mapping[str, Function] | None) -> dict[str, Term]:
            return {
                name: UsersTerm(each.function, roles.channels).checked(kind, name, sample)
                for name, each in sorted((given or {}).items())  # a stamp ignores their order
            }

        seen = [name for name in observe or roles.state if name not in roles.context]
        plain = [name for name in seen if name not in roles.angles]
        scaled = terms.Scaled(model, [name for name in plain if name in roles.state])
        far = partial(_compressed, roles.indices([n for n in plain if n not in roles.state]))
        angles = terms.Angles(model, [name for name in seen if name in roles.angles])
        observations: dict[str, Observation] = {
            "present": terms.present,
            "changes": terms.squashed_changes,
        }
        for name, term in loaded("features", features).items():
            observations[f"features.{name}"] = partial(_as_column, term)
        recent = terms.History([scaled, far, angles, limits.observed], history)
        interface = Interface(model, limits, Reference(), observations, recent)

        rewards = {name: (t, reward[name].weight) for name, t in loaded("reward", reward).items()}
        stated = Objective(rewards, loaded("failure", failure), loaded("success", success))
        protocol = ReturnProtocol(interface, stated, seconds)
        if stated.failures:
            rewards = rewards | {"lost_steps": (partial(lost_steps, stated, protocol.steps), 1.0)}
        super().__init__(interface, Objective(rewards, stated.failures, stated.successes), protocol)


class UsersTerm:
    """Calls a user's function with the channels by name."""

    def __init__(self, path: str, names: list[str]) -> None:
        self.path, self.names, self.function = path, names, load_function(path)

    def __call__(self, state: State) -> Tensor:
        columns = [*state.readings.unbind(-1), *state.command.unbind(-1)]
        return self.function(dict(zip(self.names, columns, strict=True)))

    def checked(self, kind: str, name: str, sample: State) -> "UsersTerm":
        """Itself, once it has given what the section `kind` needs, and changed nothing."""
        where = f"task.init_args.{kind}.{name} ({self.path})"
        given = sample._replace(readings=sample.readings.clone(), command=sample.command.clone())
        try:
            with torch.no_grad():
                value = self(given)
        except KeyError as error:
            raise unknown("channel", error.args[0], self.names, where) from None
        except Exception as error:
            raise UserError(
                f"{where} raised {error!r}. Each channel is a tensor (batch,), so use torch's "
                "functions, and torch.where in place of `if`."
            ) from None
        require(
            torch.is_tensor(value) and value.shape == (SAMPLES,),
            f"{where} must return a tensor (batch,), with one value for each row of its channels.",
        )
        require(
            value.dtype == torch.bool or kind not in ("failure", "success"),
            f"{where} must return booleans. Compare its value with a limit.",
        )
        require(
            value.dtype != torch.float64,
            f"{where} returns float64. Compute in float32, as its channels are.",
        )
        require(
            given.readings.equal(sample.readings) and given.command.equal(sample.command),
            f"{where} changes its channels in place. Write `x = x - 1` for `x -= 1`.",
        )
        return self


def _usual_states(model: Dynamics, limits: Controls) -> State:
    """Readings from all over the training data's spread, with commands within the limits."""
    generator = torch.Generator().manual_seed(0)
    mean, std = terms.reading_scale(model).cpu()
    spread = 2 * torch.rand(SAMPLES, len(mean), generator=generator) - 1
    controls = limits.low.lerp(limits.high, torch.rand(SAMPLES, len(limits), generator=generator))
    memory = {"steps": torch.ones(SAMPLES, dtype=torch.long), "controls": controls}
    return State(mean + USUAL_SPREAD * std * spread, memory, {}, limits.to_command(controls))


def _compressed(columns: list[int], state: State) -> Tensor:
    """Recovered channels have no known scale, and this serves from centimetres to kilometres."""
    return state.readings[:, columns].asinh()


def _as_column(term: Term, state: State) -> Tensor:
    return term(state).float()[:, None]
