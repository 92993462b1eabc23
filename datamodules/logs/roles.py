"""From the names on the command line to each log's columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import Self

from ...core.errors import check_known, require, unknown
from ..abstraction import Mirror
from ..store import RESERVED
from .log import Log
from .names import key, split_unit
from .options import RoleOptions, pairs
from .table import Column

MOST_ROLES = 300


@dataclass
class Roles:
    """Channel names, as the user spelled them."""

    state: list[str] = field(default_factory=list)
    action: list[str] = field(default_factory=list)
    pose: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)
    derived: list[str] = field(default_factory=list)
    """The state to learn, where the import adds channels."""
    angles: list[str] = field(default_factory=list)
    degrees: list[str] = field(default_factory=list)
    bits: dict[str, int] = field(default_factory=dict)
    """The width of each channel that is an integer which wraps."""
    accepted: list[str] = field(default_factory=list)
    """The channels that the user vouches for."""
    mirror: Mirror | None = None
    sources: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each channel, the column to look for and the option that asked for it."""
    _channels: dict[Column, str] = field(default_factory=dict, repr=False)

    @property
    def measured(self) -> list[str]:
        return list(dict.fromkeys(self.state + self.pose))

    @property
    def is_spatial(self) -> bool:
        return len(self.pose) == 7

    @property
    def scaled(self) -> list[str]:
        """The channels that may have a unit or an offset: all but a pose's quaternion."""
        return [name for name in self.measured + self.action if name not in self.pose[3:]]

    @classmethod
    def from_log(cls, options: RoleOptions, log: Log, euler: Sequence[Column]) -> Self:
        roles = cls()
        roles.state = roles._name(options.state, "--state", log)
        roles.action = roles._name(options.action, "--action", log)
        roles.pose = roles._name(options.pose, "--pose", log)
        require(len(roles.pose) in (0, 3, 7), "--pose takes x,y,yaw or x,y,z,qw,qx,qy,qz.")
        roles.differences = roles._name(options.differences, "--differences", log)
        check_known("state", roles.differences, roles.state, "--differences")
        require(
            not (options.mirror and (roles.differences or roles.is_spatial)),
            "This import adds channels. Leave --mirror out, and set abstraction.mirror afterwards.",
        )
        for names in (roles.state + roles.action, roles.pose + roles.action):
            for name, times in Counter(names).items():
                require(times == 1, f"'{name}' is named twice. Give it one role.")
        roles.degrees = roles._name(options.degrees, "--degrees", log)
        derived = [name for column, name in roles._channels.items() if column in euler]
        angles = roles._name(options.angles, "--angles", log)
        yaw = [] if roles.is_spatial else roles.pose[2:]
        roles.angles = list(dict.fromkeys(yaw + angles + roles.degrees + derived))
        roles.mirror = roles._mirror(options.mirror, log) if options.mirror else None
        roles.accepted = roles._name(options.accept, "--accept", log)
        for text, bits in pairs(options.bits, "--bits", "current=16").items():
            require(bits in range(2, 33), f"--bits {text}={bits:g} must be from 2 to 32.")
            roles.bits |= dict.fromkeys(roles._name([text], "--bits", log), int(bits))
        return roles

    def tolerances(self, texts: list[str]) -> dict[str, float]:
        """The numbers of `--tolerance`, by channel."""
        tolerances, by_key = {}, {key(name): name for name in self.measured}
        for name, value in pairs(texts, "--tolerance", "vx=0.1").items():
            if key(name) not in by_key:
                raise unknown("channel", name, self.measured, "--tolerance")
            require(value > 0, f"--tolerance needs a number above 0, as in {name}=0.1.")
            tolerances[by_key[key(name)]] = value
        return tolerances

    def bind(self, log: Log, elsewhere: Sequence[str] = ()) -> dict[str, Column]:
        """Each channel's column. `elsewhere` names others, as `--test-columns` does."""
        moved = {
            name: (column, "--test-columns")
            for name, _, column in (t.partition("=") for t in elsewhere)
        }
        check_known("channel", moved, self.sources, "--test-columns")
        return {name: log.need(*source) for name, source in (self.sources | moved).items()}

    def _name(self, items: Sequence[str], option: str, log: Log) -> list[str]:
        names = []
        for item in items:
            alias, _, wanted = item.rpartition("=")
            if item in self.sources:
                names.append(item)
                continue
            for suffix in _suffixes(wanted, option, log):
                name = split_unit(alias or wanted)[0] + suffix
                names.append(self._channel(name, wanted + suffix, option, log))
        return names

    def _channel(self, name: str, wanted: str, option: str, log: Log) -> str:
        """A column keeps the name that it was first given."""
        column = log.need(wanted, option)
        if column in self._channels:
            return self._channels[column]
        require(
            len(self.sources) < MOST_ROLES,
            f"Over {MOST_ROLES} channels have a role. Name fewer with {option}.",
        )
        require(
            key(name) and name not in (*RESERVED, *self.sources),
            f"The name '{name}' is taken. Give another: {option} NAME={wanted}",
        )
        self.sources[name], self._channels[column] = (wanted, option), name
        return name

    def _mirror(self, items: Sequence[str], log: Log) -> Mirror:
        negate = self._name([item for item in items if ":" not in item], "--mirror", log)
        swap = [self._name(item.split(":"), "--mirror", log) for item in items if ":" in item]
        for pair in swap:
            require(len(set(pair)) == 2, f"--mirror swaps two channels, not {':'.join(pair)}.")
        # Mirrored velocities trace a mirrored path.
        return Mirror(negate + ([] if set(self.pose) & set(negate) else self.pose[1:]), swap)


def _suffixes(wanted: str, option: str, log: Log) -> list[str]:
    if log.find(wanted, option):
        return [""]
    indices = (f"_{index}" for index in count())
    return list(takewhile(lambda suffix: log.find(wanted + suffix, option), indices)) or [""]
