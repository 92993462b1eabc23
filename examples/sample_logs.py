"""Writes six logs of a small car, for `nrd import`: python examples/sample_logs.py logs"""

import sys
from pathlib import Path

import numpy as np

HEADER = "time (s),x (m),y (m),yaw (rad),vx (m/s),vy (m/s),yaw_rate (rad/s),steer (rad),throttle"
RATE, SECONDS, SUBSTEPS = 20, 30, 5
WHEELBASE = 0.33


def drive(seed: int) -> np.ndarray:
    """Random commands, a new one each second, on a bicycle model with lags and sensor noise."""
    random = np.random.default_rng(seed)
    commands = random.uniform([-0.35, 0.1], [0.35, 1.0], (SECONDS, 2)).repeat(RATE, axis=0)
    position, yaw, vx, yaw_rate, dt = 0j, 0.0, 0.0, 0.0, 1 / (RATE * SUBSTEPS)
    rows = []
    for step, (steer, throttle) in enumerate(commands):
        speeds = np.array([vx, yaw_rate * WHEELBASE / 2, yaw_rate]) + random.normal(0, 0.005, 3)
        pose = position.real, position.imag, np.angle(np.exp(1j * yaw))
        rows.append([step / RATE, *pose, *speeds, steer, throttle])
        for _ in range(SUBSTEPS):
            position += dt * (vx + 0.5j * yaw_rate * WHEELBASE) * np.exp(1j * yaw)
            yaw += dt * yaw_rate
            yaw_rate += dt * (vx * np.tan(steer) / WHEELBASE - yaw_rate) / 0.2
            vx += dt * (3 * throttle - 0.5 * vx - 0.2 * vx**2)
    return np.array(rows)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else "logs")
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(6):
        np.savetxt(folder / f"drive_{seed}.csv", drive(seed), "%.5f", ",", header=HEADER)
