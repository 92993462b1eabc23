"""Sensor noise and command delay, the same on either plant."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ...core.errors import check_known, require
from .state import Memory

NOISE_ROWS = 16384
LONGEST_DELAY = 100  # steps


class Imperfections(nn.Module):
    """Each case carries its own stretch of noise, so all controllers and plants meet the same.

    Args:
        readings: The names of what the plant reports.
        dt: The control period in s.
        sensor_noise: Per reading, the standard deviation of white Gaussian noise, in its unit.
        command_delay: In s, a whole number of steps.
    """

    noise: Tensor

    def __init__(
        self,
        readings: list[str],
        dt: float,
        sensor_noise: Mapping[str, float] | None = None,
        command_delay: float | None = None,
    ) -> None:
        super().__init__()
        levels, steps = sensor_noise or {}, (command_delay or 0.0) / dt
        check_known("channel", levels, readings, "sensor_noise")
        self.noisy, self.delay = any(levels.values()), round(steps)
        require(
            abs(steps - self.delay) < 0.01 and self.delay <= LONGEST_DELAY,
            f"command_delay is {command_delay} s. Make it a multiple of the step, {dt:g} s, and "
            f"at most {LONGEST_DELAY * dt:g} s.",
        )
        shape, generator = (NOISE_ROWS * self.noisy, len(readings)), torch.Generator()
        std = torch.tensor([float(levels.get(name, 0.0)) for name in readings])
        noise = std * torch.randn(shape, generator=generator.manual_seed(0))
        self.register_buffer("noise", noise, persistent=False)

    def prepare(self, memory: Memory) -> Memory:
        """Give cases what they lack for `sense` and `arriving`."""
        added = self.queue(controls := memory["controls"])
        if self.noisy:
            generator = torch.Generator().manual_seed(0)
            rows = torch.randint(NOISE_ROWS, (len(controls),), generator=generator)
            added["noise_row"] = rows.to(controls.device)
        return added | memory

    def queue(self, controls: Tensor) -> Memory:
        """What `arriving` needs, for a robot that has long been under `controls` (B, C)."""
        return {"in_flight": controls[:, None].repeat(1, self.delay, 1)} if self.delay else {}

    def sense(self, memory: Memory, readings: Tensor) -> Tensor:
        """The readings (B, R) with this step's noise."""
        return readings + self.noise[(memory["noise_row"] - memory["steps"]) % NOISE_ROWS]

    def arriving(self, memory: Memory, controls: Tensor) -> tuple[Memory, Tensor]:
        """Send `controls` (B, C). Gives what changes in the memory, and those that now act."""
        if not self.delay:
            return {}, controls
        queue = torch.cat([memory["in_flight"], controls[:, None]], dim=1)
        return {"in_flight": queue[:, 1:].contiguous()}, queue[:, 0]
