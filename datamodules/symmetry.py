"""Checks an abstraction's mirror against recorded episodes.

A mirror splits each row into an even part, which it keeps, and an odd part, which it negates. In a
symmetric robot, neither part moves in proportion to the other. So if the odd part helps a linear
fit to predict the even one, or the other way round, the mirror is wrong.

Shapes: N rows, I inputs, T targets.
"""

from collections.abc import Iterator

import numpy as np
import torch

from .abstraction import Image
from .episodes import Episodes, Rows

SURVEYED_ROWS = 1 << 16
"""As many as are worth loading for the check."""
MOST_ROWS = 8192
ROWS_PER_CHANNEL = 20  # with fewer, a fit says nothing
SPANS = (1, 8)  # steps, for quick and for slow channels
FOLDS = 4
RIDGE = 1e-4
NEGLIGIBLE = 0.02  # an error, as a share of the spread
LEAST_FOR_CHANGES, LEAST_FOR_VALUES = 0.7, 0.5
"""The share of a fit's error that must remain. On ample data a true mirror leaves nearly all.
Values get more room, since they may also go together by how the robot was driven."""


def contradiction(episodes: Episodes) -> str | None:
    """A sentence on two channels that show a mirror of the abstraction to be wrong, if any."""
    roles = episodes.abstraction
    images = filter(None, (mirror.image(roles.channels) for mirror in roles.mirrors))
    found = (
        each for image in images for steps in SPANS for each in _dependences(episodes, image, steps)
    )
    _, target, source = min(found, default=(None, None, None))
    if target is None:
        return None
    return f"In the data, '{target}' depends on '{source}' in a way that the mirror would reverse."


def _dependences(episodes: Episodes, image: Image, steps: int) -> Iterator[tuple[float, str, str]]:
    """The states that the other part helps too much: the share of the error that it leaves, the
    state's name, and the name of the channel that helps most."""
    roles, starts = episodes.abstraction, episodes.starts(0, steps).spread(MOST_ROWS)
    if len(starts) < ROWS_PER_CHANNEL * len(roles.channels):
        return
    windows = episodes.windows(starts, 0, steps).double()
    parts = Rows.split(windows, roles)
    held = parts.action[:, :-1].mean(1)
    now = [parts.state[:, 0], 0 * parts.recovered[:, 0], parts.context[:, 0], held]
    rows = torch.stack([torch.cat(now, dim=1), windows[:, -1] - windows[:, 0]]).numpy()
    order, signs = image
    even, even_change = _scaled(rows + rows[..., order] * signs)
    odd, odd_change = _scaled(rows - rows[..., order] * signs)
    even -= even.mean(0)
    # On one side alone a symmetric law may look like any other, so the fits are told the side.
    # A swapped pair does not tell it: under a wrong mirror, its difference may be a mere offset.
    signed = odd * (np.array(order) == np.arange(len(order)))
    side = np.sign(signed @ _ridge(signed, np.ones((len(odd), 1))))
    states, even_forms = len(roles.state), np.c_[abs(odd), side * odd]
    cases = [
        (even_change, np.c_[even, even_forms], odd, LEAST_FOR_CHANGES),
        (odd_change, np.c_[odd, side, side * even], even, LEAST_FOR_CHANGES),
        (even, np.c_[even[:, states:], even_forms], odd, LEAST_FOR_VALUES),
    ]
    for targets, allowed, forbidden, least in cases:
        targets, allowed = targets[:, :states], np.c_[allowed, np.ones(len(allowed))]
        ratios = _errors(np.c_[allowed, forbidden], targets) / _errors(allowed, targets)
        remaining = ratios.max(0)  # on little data, either ratio may be low by chance
        for target in np.flatnonzero(remaining < least):
            unexplained = np.c_[targets[:, target], forbidden]
            unexplained = _scaled(unexplained - allowed @ _ridge(allowed, unexplained))
            source = abs(unexplained[:, 0] @ unexplained[:, 1:]).argmax()
            yield remaining[target], roles.state[target], roles.channels[source]


def _scaled(values: np.ndarray) -> np.ndarray:
    """(..., N, channels) with a spread of 1 over the rows. A constant channel stays as it is."""
    spread = values.std(-2, keepdims=True)
    return values / np.where(spread > 1e-12, spread, 1.0)


def _ridge(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The weights (I, T) from inputs (N, I) to targets (N, T)."""
    gram = inputs.T @ inputs + RIDGE * len(inputs) * np.eye(inputs.shape[1])
    return np.linalg.solve(gram, inputs.T @ targets)


def _errors(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(2, T): a ridge fit's mean absolute error on its own rows, and on stretches left out."""
    left_out = []
    for rows in np.array_split(np.arange(len(inputs)), FOLDS):
        weights = _ridge(np.delete(inputs, rows, 0), np.delete(targets, rows, 0))
        left_out.append(inputs[rows] @ weights)
    predicted = np.stack([inputs @ _ridge(inputs, targets), np.concatenate(left_out)])
    return abs(predicted - targets).mean(1) + NEGLIGIBLE
