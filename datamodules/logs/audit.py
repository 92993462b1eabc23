"""What the training episodes of imported logs can teach: leaks, feedback and dead time."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...core.errors import UserError
from ..leaks import find_computed, training_windows, unexplained
from ..store import EpisodeStore

REACH = 10
"""The rows either side of an action in which the state that it follows, or leads, is sought."""
LEAST_EXCITATION = 0.02
"""The share of an action's variance that the state must leave open."""
EXACT = 1e-3
LONGEST_DELAY_S = 2.0
MOST_DELAY_STEPS = 200
LEAST_RESPONSE = 0.1
"""The share of what recent rows leave unexplained that a delayed action must explain."""


def check_roles(
    store: EpisodeStore, state: Sequence[str], action: Sequence[str], control: bool
) -> None:
    """Refuse roles that would make a model's figures wrong, or with `control`, a controller.

    It passes a store that was not imported, and the channels that `nrd import --accept` named.
    """
    if not store.logged:
        return
    doubted = [name for name in [*state, *action] if name not in store.source.accepted]
    for name, source in find_computed(store, doubted, state, action).items():
        steps = np.diff(training_windows(store, [name], 1, 0))
        if name in action and np.mean(steps == 0) > 0.5:
            continue  # a held command, which an ideal actuator follows exactly
        raise UserError(
            f"'{name}' is made of later rows of '{source}', so it gives away the future, and the "
            f"model's errors would look too small. Give '{name}' no role. If the robot knows it "
            f"at the time, import with --accept {name}."
        )
    if control and (problem := lack_of_excitation(store, state, action)):
        raise UserError(
            f"No controller can be made from these logs: {problem}. Log again with random steps "
            "added to each action, or with set points that change often. To fit the model alone, "
            "give --task.class_path=null."
        )


def lack_of_excitation(
    store: EpisodeStore, state: Sequence[str], action: Sequence[str]
) -> str | None:
    """Why the data cannot show what some action does; none if it can."""
    windows = training_windows(store, [*state, *action], REACH, REACH)
    states, actions = windows[:, : len(state)], windows[:, len(state) :]
    for place, name in enumerate(action):
        now, before = actions[:, place, REACH], actions[:, place, REACH - 1]
        if name in store.source.accepted or not len(now) or not np.ptp(now):
            continue  # the study pins an action that never varies
        others = np.delete(actions[:, :, REACH], place, axis=1)
        if others.size and unexplained(now, others) < EXACT:
            return f"'{name}' only moves together with the other actions"
        free = (now.min() < now) & (now < now.max())  # a controller's law ends at its limits
        changes = free & (now.min() < before) & (before < now.max()) & (now != before)
        # A proportional law shows in the action, and one with memory, a PID, in its changes.
        if (free.mean() > 0.05 and _follows(now[free], states[free], 1, LEAST_EXCITATION)) or (
            changes.mean() > 0.5 and _follows((now - before)[changes], states[changes], 3, EXACT)
        ):
            return (
                f"'{name}' is almost a function of the state, as under a feedback controller "
                "that nothing else excites, so its own effect is unknown"
            )
    return None


def _follows(action: np.ndarray, states: np.ndarray, rows: int, limit: float) -> bool:
    """Whether `rows` of the state explain an action, and later ones no better.

    A servo's state is close to its command too, but comes after it.
    """
    parts = sliding_window_view(states, rows, axis=2)  # (windows, states, first row, rows)
    left = [unexplained(action, parts[:, :, first]) for first in range(parts.shape[2])]
    earlier, later = min(left[: REACH - rows + 2]), min(left[REACH - rows + 2 :])
    return earlier < limit and earlier < later + 1e-9


def dead_time(store: EpisodeStore, state: Sequence[str], action: Sequence[str], lags: int) -> int:
    """The steps after which the slowest action acts, if `lags` rows do not cover them; else 0."""
    usual_rows = int(np.median([episode.rows for episode in store.select("train")]))
    longest = min(round(LONGEST_DELAY_S * store.rate), MOST_DELAY_STEPS, usual_rows // 4)
    if longest < lags:
        return 0
    windows = training_windows(store, [*state, *action], longest + 1, 1)[..., ::-1]
    recent = windows[:, :, 1 : lags + 1].reshape(len(windows), windows.shape[1] * lags)
    if len(recent) < max(4 * recent.shape[1], 200):
        return 0
    # With the next action, whose beat an earlier one may foretell.
    basis = np.linalg.qr(np.c_[recent, windows[:, len(state) :, 0], np.ones(len(recent))])[0]

    def news(values: np.ndarray) -> np.ndarray:
        """What recent rows leave open of each column, at length 1; or 0 if that is rounding."""
        left = values - basis @ (basis.T @ values)
        length = np.linalg.norm(left, axis=0)
        return left / np.where(length > 1e-4 * len(left) ** 0.5, length, np.inf)

    responses, delays = news(windows[:, : len(state), 0]), [0]
    for commands in windows[:, len(state) :, 1 + lags :].swapaxes(0, 1):
        shares = np.square(news(np.diff(commands)).T @ responses).max(1)  # by delay, from `lags`
        if shares.max() > LEAST_RESPONSE:  # a periodic command fits at later delays too
            delays.append(lags + int(np.argmax(shares > 0.7 * shares.max())))
    return max(delays)
