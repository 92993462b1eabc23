"""Channels that an import adds, so that a recovery rule can give what was logged."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.errors import require
from ..abstraction import Recovered
from ..store import Columns, EpisodeStore
from .notes import Notes
from .roles import Roles

RULES = "nrd.models.kinematics"
IMPLIED = {"up_x": "1", "up_y": "1", "up_z": "1", "height": "m"}
MOST_EPISODES = 100
SPAN = 8  # steps, over which a pose's noise matters little
TOLERANCE = 0.3  # of the motion in that time


@dataclass(frozen=True)
class Derived:
    """The state to learn, and the rule for the rest."""

    state: list[str]
    recovered: Recovered


def add_differences(store: EpisodeStore, roles: Roles, notes: Notes) -> Derived:
    """The rate of each of `roles.differences`. An episode loses its first row, which has none."""
    rates = {name: f"{name}_rate" for name in roles.differences}

    def extended(columns: Columns) -> Columns:
        added = {rates[n]: np.diff(columns[n].astype(float)) * store.rate for n in rates}
        return {name: values[1:] for name, values in columns.items()} | added

    units = {rates[n]: store.channels[n] and f"{store.channels[n]}/s" for n in rates}
    _extend(store, units, extended, notes)
    rule = Recovered(f"{RULES}.Integral", [*rates], [*rates.values()], {"differences": True})
    return Derived([rates.get(name, name) for name in roles.state], rule)


def add_spatial(store: EpisodeStore, roles: Roles, notes: Notes) -> Derived:
    """What `SpatialPose` takes and implies. The frames of the logged motion are found from it."""
    motion, episodes = roles.state[:6], store.select("train")
    require(
        len(motion) == 6 and not set(roles.state) & set(roles.pose),
        "With a pose in space, --state must begin with vx,vy,vz,wx,wy,wz, and leave the pose out.",
    )
    some = episodes[:: -(-len(episodes) // MOST_EPISODES)]
    tables = [store.read_array(e, roles.pose + motion).astype(float) for e in some]

    def misses(in_world: bool, differences: bool) -> np.ndarray:
        parts = [_misses(table, in_world, differences, store.rate) for table in tables]
        missed, moved = np.sum(parts, axis=0)
        return np.sqrt(missed / (moved + 1e-12))

    found = {way: misses(*way) for way in product([False, True], repeat=2)}
    differences = min(found, key=lambda way: found[way][0])[1]
    names, turned = list(motion), []
    for part, (kind, unit) in enumerate([("position", "m/s"), ("attitude", "rad/s")]):
        in_body, in_world = (found[frame, differences][part] for frame in (False, True))
        own = motion[3 * part : 3 * part + 3]
        require(
            min(in_body, in_world) < TOLERANCE,
            f"{', '.join(own)} do not give the logged {kind}, in the body's or the world's frame. "
            f"They must be in {unit}, and --pose must be x,y,z,qw,qx,qy,qz, from body to world.",
        )
        if in_world < in_body:
            names[3 * part : 3 * part + 3] = [f"body_{name}" for name in own]
            turned.append(own)

    def extended(columns: Columns) -> Columns:
        quaternions = np.stack([columns[name] for name in roles.pose[3:]], axis=1)
        to_body = Rotation.from_quat(quaternions, scalar_first=True).inv()
        added = dict(
            zip(IMPLIED, [*to_body.apply([0, 0, 1]).T, columns[roles.pose[2]]], strict=True)
        )
        for own in turned:
            vectors = to_body.apply(np.stack([columns[name] for name in own], axis=1))
            added |= {f"body_{name}": values for name, values in zip(own, vectors.T, strict=True)}
        return columns | added

    units = {f"body_{name}": store.channels[name] for own in turned for name in own}
    _extend(store, units | IMPLIED, extended, notes)
    rule = Recovered(
        f"{RULES}.SpatialPose",
        roles.pose,
        names,
        {"differences": differences, "coasts": True},
        [*IMPLIED],
    )
    return Derived([*names, *IMPLIED, *roles.state[6:]], rule)


def _misses(table: np.ndarray, in_world: bool, differences: bool, rate: float) -> np.ndarray:
    """Sums of squares (2, 2): of what the motion misses and of the pose's own change, each for the
    position and the attitude. The table holds the pose, and then the motion."""
    require(
        abs(np.linalg.norm(table[:, 3:7], axis=1) - 1).max() < 0.1,
        "The last four columns of --pose must be a quaternion of length 1: qw,qx,qy,qz.",
    )
    attitude = Rotation.from_quat(table[:, 3:7], scalar_first=True)
    rates = [v if in_world else attitude.apply(v) for v in (table[:, 7:10], table[:, 10:])]
    steps = [v[1:] / rate if differences else (v[1:] + v[:-1]) / (2 * rate) for v in rates]
    true = [np.diff(table[:, :3], axis=0), (attitude[1:] * attitude[:-1].inv()).as_rotvec()]
    sums = np.cumsum([np.subtract(steps, true), true], axis=2)
    return np.square(sums[:, :, SPAN:] - sums[:, :, :-SPAN]).sum((2, 3))


def _extend(
    store: EpisodeStore, units: dict[str, str], extended: Callable[[Columns], Columns], notes: Notes
) -> None:
    logged = list(store.channels)
    for name in units:
        require(name not in logged, f"The import adds '{name}'. Rename your own, or --drop {name}.")
        notes.add("Added", name)
    store.channels |= units
    for episode in store.select():
        store.add(episode, extended(store.read(episode, logged)), index=False)
