"""Sensor noise and command delay, the same on either plant."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ..core.errors import check_known, require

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

    def prepare(self, memory: dict[str, Tensor]) -> dict[str, Tensor]:
        """Give cases what they lack for `sense` and `arriving`."""
        setting, added = memory["setting"], {}
        if self.delay:
            added["in_flight"] = setting[:, None].repeat(1, self.delay, 1)
        if self.noisy:
            generator = torch.Generator().manual_seed(0)
            rows = torch.randint(NOISE_ROWS, (len(setting),), generator=generator)
            added["noise_row"] = rows.to(setting.device)
        return added | memory

    def sense(self, memory: dict[str, Tensor], readings: Tensor) -> Tensor:
        return readings + self.noise[(memory["noise_row"] - memory["steps"]) % NOISE_ROWS]

    def arriving(
        self, memory: dict[str, Tensor], setting: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Send `setting` (B, controls), and return the memory and the one that now takes effect."""
        if not self.delay:
            return memory, setting
        queue = torch.cat([memory["in_flight"], setting[:, None]], dim=1)
        return memory | {"in_flight": queue[:, 1:].contiguous()}, queue[:, 0]
