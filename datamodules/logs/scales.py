"""Refuses channels whose size shows that they are in another unit than they are taken to be."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...core.errors import UserError, require
from ..store import EpisodeStore
from .notes import some
from .roles import Roles
from .runs import Run
from .wraps import FULL_TURN

SMALLEST_GAP = 10.0
SMALLEST_RATIO = 30.0
"""Degrees are 57 times larger than radians, and centimetres 100 times larger than metres."""


def check_scales(store: EpisodeStore, roles: Roles) -> None:
    """Refuse a channel that is far larger in some logs than in the others, its noise included.

    A log of harder driving has larger values too, but the same noise.
    """
    names = [name for name in roles.scaled if name not in roles.accepted]
    found: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for episode in store.select() if names else []:
        log = store.source.episodes[episode.id]["log"]
        for name, values in store.read(episode, names).items():
            bends = abs(np.diff(values.astype(float), 4))  # little but the noise is left
            if bends.any():
                size, grain = np.quantile(abs(values), 0.95), np.median(bends[bends > 0])
                is_noise = values.std(dtype=float) < np.median(bends) / 2  # as at a standstill
                if size and not is_noise:
                    found[name][log].append(np.array([size, grain]))
    for name, by_log in found.items():
        sizes, grains = np.log([np.median(parts, axis=0) for parts in by_log.values()]).T
        ordered = np.sort(sizes)
        if len(sizes) < 2 or np.diff(ordered).max() < np.log(SMALLEST_GAP):
            continue
        large = sizes > ordered[np.diff(ordered).argmax()]
        ratio, grain_ratio = (
            np.exp(np.median(x[large]) - np.median(x[~large])) for x in (sizes, grains)
        )
        if ratio > SMALLEST_RATIO and grain_ratio > SMALLEST_GAP:
            are_few = large.mean() <= 0.5
            logs = np.array(list(by_log))
            raise UserError(
                f"'{name}' is {ratio:.0f} times {'larger' if are_few else 'smaller'} in "
                f"{some(logs[large == are_few])} than in the other logs, as if it were in another "
                f"unit. Convert the logs to one unit, or if they have one, give --accept {name}."
            )


def check_radians(store: EpisodeStore, roles: Roles, runs: Sequence[Run]) -> None:
    """Refuse an angle without a unit that goes beyond a full turn, unless the path bears it out."""
    for name in (name for name in roles.angles if name not in roles.accepted + roles.degrees):
        for run in runs:
            column = run.source.channels[name]
            if column.largest > FULL_TURN and not column.unit:
                require(
                    name in roles.pose and _heads_along_path(store, roles.pose),
                    f"{run.name}: the angle '{name}' reaches {column.largest:.3g}, which in "
                    f"radians is over a full turn. If it is in degrees, give --degrees {name}; "
                    f"if in radians, --accept {name}.",
                )
                break


def _heads_along_path(store: EpisodeStore, pose: list[str]) -> bool:
    along, length = 0j, 0.0
    for episode in store.select():
        x, y, yaw = store.read_array(episode, pose).astype(float).T
        moves = np.diff(x + 1j * y)
        along += (moves**2 * np.exp(-2j * yaw[1:])).sum()  # squared, so that reversing agrees too
        length += (abs(moves) ** 2).sum()
    return abs(along) > length / 2
