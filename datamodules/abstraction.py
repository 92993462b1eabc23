"""The role that each recorded channel plays."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from typing import Any

from ..core.code import map_files
from ..core.errors import check_known, require

MOST_IMAGES = 96

Image = tuple[list[int], list[float]]
"""The order and the signs that turn a row into a symmetric one."""


@dataclass(frozen=True)
class Recovered:
    """Channels that known kinematics compute from the state."""

    class_path: str
    channels: list[str]
    inputs: list[str]
    init_args: dict[str, Any] = field(default_factory=dict)
    implies: list[str] = field(default_factory=list)
    """State channels that follow from these, and that the rule sets after each step."""

    @property
    def needs(self) -> list[str]:
        """The channels that the state must hold."""
        return [*self.inputs, *self.implies]


@dataclass(frozen=True)
class LookUp:
    """A map's value `at` one place, `less` that at another. Each is ahead and to the left of the
    robot, in m."""

    map: str
    at: list[float] = field(default_factory=lambda: [0.0, 0.0])
    less: list[float] | None = None


@dataclass(frozen=True)
class Mirror:
    """A symmetry of the robot, for all recorded channels. Those that it omits stay as they are.

    A `*` in a name stands for any text, and for the same text in both names of a pair.
    """

    negate: list[str] = field(default_factory=list)
    swap: list[list[str]] = field(default_factory=list)
    fold_by: str | None = None
    """The gated path is shown the row or its image, whichever has more of this channel."""

    def __post_init__(self) -> None:
        for pair in self.swap:
            require(
                len(pair) == 2 and ("*" in pair[0]) == ("*" in pair[1]),
                f"abstraction.mirror.swap holds {pair}. List pairs, with a * in both or neither.",
            )

    def of(self, channels: Sequence[str]) -> "Mirror":
        """The part that concerns `channels`, by their full names and in sorted order."""
        negate = {name for name in channels for each in self.negate if _match(each, name)}
        pairs = {
            tuple(sorted([name, other.replace("*", found[1], 1)]))
            for name in channels
            for pair in self.swap
            for own, other in (pair, pair[::-1])
            if (found := _match(own, name))
        }
        return Mirror(sorted(negate), sorted(map(list, pairs)), self.fold_by)

    def image(self, channels: list[str]) -> Image | None:
        """What it makes of a row of `channels`; none if half of a pair is absent."""
        mirror = self.of(channels)
        partner = {a: b for pair in mirror.swap for a, b in (pair, pair[::-1])}
        sources = [partner.get(name, name) for name in channels]
        if not set(sources) <= set(channels):
            return None
        signs = [-1.0 if name in mirror.negate else 1.0 for name in channels]
        return [channels.index(name) for name in sources], signs

    def check(self, channels: list[str], where: str) -> None:
        """Refuse one that would not undo itself. Its names must be full ones."""
        for name, count in Counter(chain(*self.swap)).items():
            require(count == 1, f"{where} swaps '{name}' twice. Give it one partner.")
        for first, second in (pair for pair in self.swap if set(pair) <= set(channels)):
            require(
                (first in self.negate) == (second in self.negate),
                f"{where} swaps '{first}' and '{second}'. Negate both or neither.",
            )


@dataclass(frozen=True)
class Abstraction:
    """Which channels are learned, commanded, given or computed."""

    state: list[str]
    action: list[str]
    context: list[str] = field(default_factory=list)
    recovered: Recovered | None = None
    angles: list[str] = field(default_factory=list)
    """Channels that wrap at ±π."""
    mirror: Mirror | None = None
    outputs: list[str] = field(default_factory=list)
    """State channels that the model predicts but is not told, so that their errors never add up."""
    looked_up: dict[str, LookUp] = field(default_factory=dict)
    """Context channels that are not recorded, but follow from the pose and the episode's maps."""
    symmetries: list[Mirror] = field(default_factory=list)
    """Further mirrors. A fit learns from all that they and the `mirror` make together."""

    def __post_init__(self) -> None:
        require(self.state, "abstraction.state is empty. Name at least one channel.")
        check_known("state channel", self.outputs, self.state, "abstraction.outputs")
        check_known("context channel", self.looked_up, self.context, "abstraction.looked_up")
        for name, rule in self.looked_up.items():
            where = f"abstraction.looked_up.{name}"
            are_places = len(rule.at) == 2 and (rule.less is None or len(rule.less) == 2)
            require(are_places, f"{where} has a bad place. Write it as [ahead, left], in m.")
        for name, count in Counter(self.channels).items():
            require(count == 1, f"The abstraction lists '{name}' twice. Give it one role.")

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Abstraction":
        """The abstraction that plain values describe, as a study or a checkpoint holds them."""
        parts = {"recovered": Recovered, "mirror": Mirror}
        built: dict[str, Any] = {key: parts[key](**values[key]) for key in parts if values.get(key)}
        built["looked_up"] = {k: LookUp(**v) for k, v in values.get("looked_up", {}).items()}
        built["symmetries"] = [Mirror(**each) for each in values.get("symmetries", [])]
        return cls(**{**values, **built})

    @property
    def recovered_channels(self) -> list[str]:
        return self.recovered.channels if self.recovered else []

    @property
    def readings(self) -> list[str]:
        """What a plant reports, in order."""
        return [*self.state, *self.recovered_channels, *self.context]

    @property
    def channels(self) -> list[str]:
        """The columns of a table of episodes: the readings, then the actions."""
        return [*self.readings, *self.action]

    @property
    def recorded(self) -> list[str]:
        """Those of the `channels` that a dataset must hold."""
        return [name for name in self.channels if name not in self.looked_up]

    @property
    def layers(self) -> list[str]:
        """The names of the maps that it looks up."""
        return sorted({rule.map for rule in self.looked_up.values()})

    @property
    def mirrors(self) -> list[Mirror]:
        return [*filter(None, [self.mirror]), *self.symmetries]

    def trimmed(self) -> "Abstraction":
        """The same, with only that part of the mirror which acts on the model's channels."""
        return replace(self, mirror=self.mirror and self.mirror.of(self.channels))

    def portable(self) -> dict[str, Any]:
        """Plain values for `from_dict`, in which files stand by their bare names."""
        recovered = self.recovered and map_files(asdict(self.recovered), lambda file: file.name)
        return asdict(self) | {"recovered": recovered}

    def indices(self, names: Sequence[str], where: str = "the task") -> list[int]:
        """The places of channels among the readings."""
        for name in names:
            require(
                name in self.readings,
                f"{where.capitalize()} needs the channel '{name}'. Add it to the abstraction, "
                f"which has {', '.join(self.readings)}.",
            )
        return [self.readings.index(name) for name in names]

    def check(self, recorded: Iterable[str]) -> None:
        """Refuse names that were not `recorded`, and roles that contradict each other."""
        mirrored = [
            n for each in self.mirrors for n in chain(each.negate, *each.swap) if "*" not in n
        ]
        known = [*recorded, *self.looked_up]
        check_known("channel", [*self.channels, *self.angles, *mirrored], known, "abstraction")
        require(
            not self.looked_up or len(self.recovered_channels) == 3,
            "abstraction.looked_up needs a pose of x, y and yaw. Set abstraction.recovered.",
        )
        for name in self.recovered.needs if self.recovered else []:
            require(
                name in self.state,
                f"abstraction.recovered needs '{name}'. Add it to abstraction.state.",
            )
        for mirror in self.mirrors:
            where = "abstraction.mirror" if mirror is self.mirror else "abstraction.symmetries"
            mirror.of(self.channels).check(self.channels, where)
        require(
            all(mirror.image(self.channels) for mirror in self.symmetries),
            "abstraction.symmetries swaps a channel with one that has no role. Give both a role.",
        )
        self.group()

    def reflection(self) -> Image | None:
        """That of the `mirror`."""
        return self.mirror.image(self.channels) if self.mirror else None

    def group(self) -> list[Image]:
        """Every image that the `mirrors` make in any order, but for the row itself."""
        steps = [image for mirror in self.mirrors if (image := mirror.image(self.channels))]
        found = [(list(range(len(self.channels))), [1.0] * len(self.channels))]
        for order, signs in found:  # it grows
            for places, flips in steps:
                image = (
                    [order[i] for i in places],
                    [signs[i] * f for i, f in zip(places, flips, strict=True)],
                )
                found += [image] * (image not in found)
            require(
                len(found) <= MOST_IMAGES,
                f"abstraction.symmetries make over {MOST_IMAGES} images of each row. List fewer.",
            )
        return found[1:]


def _match(pattern: str, name: str) -> re.Match[str] | None:
    """Matches a whole name. The first group is the text for the `*`, or empty if there is none."""
    before, star, after = map(re.escape, pattern.partition("*"))
    return re.fullmatch(f"{before}({'.*' if star else ''}){after}", name)
