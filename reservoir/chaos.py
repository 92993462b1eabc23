"""The two chaotic benchmarks, generated from their equations."""

import numpy as np

from .tasks import Task, forecasting

WASHOUT = 200


def mackey_glass(count: int, transient: int = 1000, substeps: int = 10) -> np.ndarray:
    """tanh(x - 1) at whole times, for x' = 0.2 x(t - 17) / (1 + x(t - 17)^10) - 0.1 x."""
    delay, h = 17 * substeps, 1 / substeps
    x = [1.2] * (delay + 1)
    for _ in range((transient + count) * substeps):  # by the trapezoidal rule
        push = sum(0.1 * past / (1 + past**10) for past in x[-delay - 1 : -delay + 1])
        x.append((x[-1] * (1 - 0.05 * h) + h * push) / (1 + 0.05 * h))
    return np.tanh(np.array(x[::substeps][-count:]) - 1)


def lorenz96(start: np.ndarray, count: int, dt: float = 0.01) -> np.ndarray:
    """(B, count, variables) from the states (B, variables), with a forcing of 8."""

    def rate(x: np.ndarray) -> np.ndarray:
        return (np.roll(x, -1, -1) - np.roll(x, 2, -1)) * np.roll(x, 1, -1) - x + 8

    states = [x := start]
    for _ in range(count - 1):
        k1 = rate(x)
        k2 = rate(x + dt / 2 * k1)
        k3 = rate(x + dt / 2 * k2)
        states.append(x := x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + rate(x + dt * k3)))
    return np.stack(states, axis=1)


def mackey_glass_task() -> Task:
    train, _, validation, _, test = mackey_glass(10_000).reshape(5, 1, 2000, 1)
    return forecasting(train, validation, test, lag=84, washout=WASHOUT)


def lorenz96_task(trajectories: int) -> Task:
    """That many for training and for the test, and a quarter as many for validation."""
    held_out = -(-trajectories // 4)
    starts = np.random.default_rng(0).uniform(7.5, 8.5, (2 * trajectories + held_out, 5))
    train, validation, test = np.split(lorenz96(starts, 2225), [trajectories, -trajectories])
    return forecasting(train, validation, test, lag=25, washout=WASHOUT)
