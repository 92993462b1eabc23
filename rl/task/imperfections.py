"""Sensor noise, command delay and hidden channels, the same on either plant."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...core.errors import check_known, require
from .state import Memory, State

NOISE_ROWS = 16384
LONGEST_DELAY = 100  # steps
DELAY, NOISE_SCALE = "command_delay", "noise_scale"

Level = float | Sequence[float] | None
"""A number, or the ends of a range from which each case draws one."""


class Imperfections(nn.Module):
    """Each case carries its own noise and delay, so all controllers and plants meet the same.

    Args:
        readings: The names of what the plant reports.
        dt: The control period in s.
        sensor_noise: Per reading, the standard deviation of white Gaussian noise, in its unit.
        command_delay: In s, a whole number of steps.
        noise_scale: On all of the noise.
        hidden: The readings that no sensor measures, each with what stands in its place.
        told: Whether a policy is told its delay and its noise.

    Attributes:
        delay: The longest, in steps.
        drawn: The unit of each setting that differs between cases. Their memory holds it.
    """

    noise: Tensor
    is_hidden: Tensor
    stand_in: Tensor

    def __init__(
        self,
        readings: list[str],
        dt: float,
        sensor_noise: Mapping[str, float] | None = None,
        command_delay: Level = None,
        noise_scale: Level = None,
        hidden: Mapping[str, float] | None = None,
        told: bool | None = None,
    ) -> None:
        super().__init__()
        levels, self.hidden, self.dt, self.told = sensor_noise or {}, dict(hidden or {}), dt, told
        check_known("channel", levels, readings, "sensor_noise")
        steps = _ends(command_delay, 0.0) / dt
        self.least_delay, self.delay = map(round, steps)
        require(
            abs(steps - steps.round()).max() < 0.01 and self.delay <= LONGEST_DELAY,
            f"command_delay is {command_delay} s. Make it a multiple of the step, {dt:g} s, and "
            f"at most {LONGEST_DELAY * dt:g} s.",
        )
        self.middle = (1 + self.delay - self.least_delay) // 2  # its place in a queue
        self.least_scale, self.scale = _ends(noise_scale, 1.0).tolist()
        self.noisy = any(levels.values()) or bool(hidden)
        self.drawn = {DELAY: "s"} if self.least_delay < self.delay else {}
        self.drawn |= {NOISE_SCALE: "1"} if self.least_scale < self.scale else {}

        shape, generator = (NOISE_ROWS * self.noisy, len(readings)), torch.Generator()
        std = torch.tensor([float(levels.get(name, 0.0)) for name in readings])
        for name, values in {
            "noise": std * torch.randn(shape, generator=generator.manual_seed(0)),
            "is_hidden": torch.tensor([name in self.hidden for name in readings]),
            "stand_in": torch.tensor([self.hidden.get(name, 0.0) for name in readings]),
        }.items():
            self.register_buffer(name, values, persistent=False)

    def prepare(self, memory: Memory) -> Memory:
        """Give cases what they lack for `sense` and `arriving`."""
        added = self.queue(controls := memory["controls"])
        if self.noisy:
            generator = torch.Generator().manual_seed(0)
            rows = torch.randint(NOISE_ROWS, (len(controls),), generator=generator)
            added["noise_row"] = rows.to(controls.device)
        if not self.drawn:
            return added | memory
        shares = torch.rand(len(controls), 3, generator=torch.Generator().manual_seed(1))
        delay, scale = shares[:, :2].T
        steps = self.least_delay + (delay * (1 + self.delay - self.least_delay)).floor()
        scale = self.least_scale + scale * (self.scale - self.least_scale)
        drawn = {DELAY: steps * self.dt, NOISE_SCALE: scale}
        return added | {name: drawn[name].to(controls.device) for name in self.drawn} | memory

    def fixed_by(self, other: "Imperfections") -> dict[str, float]:
        """Those of the `drawn` settings that another plant fixes, within these ranges."""
        delay = min(max(other.delay, self.least_delay), self.delay) * self.dt
        scale = other.scale * float(other.noise.norm() / self.noise.norm().clamp(min=1e-30))
        values = {DELAY: delay, NOISE_SCALE: min(max(scale, self.least_scale), self.scale)}
        return {name: values[name] for name in self.drawn if name not in other.drawn}

    def queue(self, controls: Tensor) -> Memory:
        """What `arriving` needs, for a robot that has long been under `controls` (B, C)."""
        return {"in_flight": controls[:, None].repeat(1, self.delay, 1)} if self.delay else {}

    def sense(self, memory: Memory, readings: Tensor) -> Tensor:
        """The readings (B, R) with this step's noise, and without those that are hidden."""
        noise = self.noise[(memory["noise_row"] - memory["steps"]) % NOISE_ROWS]
        scale = memory[NOISE_SCALE][:, None] if NOISE_SCALE in memory else self.scale
        return torch.where(self.is_hidden, self.stand_in, readings + scale * noise)

    def arriving(self, memory: Memory, controls: Tensor) -> tuple[Memory, Tensor]:
        """Send `controls` (B, C). Gives what changes in the memory, and those that now act.

        Where the memory does not hold a drawn delay, it takes the middle of the range.
        """
        if not self.delay:
            return {}, controls
        queue = torch.cat([memory["in_flight"], controls[:, None]], dim=1)
        arrived = queue[:, self.middle]
        if DELAY in memory:
            ages = self.dt * torch.arange(self.delay, -1, -1, device=queue.device)
            is_due = (ages - memory[DELAY][:, None]).abs() < self.dt / 2
            arrived = (queue * is_due[..., None]).sum(1)
        return {"in_flight": queue[:, 1:].contiguous()}, arrived

    def observed(self, state: State) -> list[Tensor]:
        """A term: the delay in steps, and the scale of the noise."""
        memory, zeros = state.memory, torch.zeros_like(state.readings[:, 0])
        found = (
            memory.get(DELAY, self.delay * self.dt) / self.dt,
            memory.get(NOISE_SCALE, self.scale),
        )
        return [(zeros + each)[:, None] for each in found]


def _ends(level: Level, default: float) -> np.ndarray:
    return np.sort(np.broadcast_to(default if level is None else level, 2))
