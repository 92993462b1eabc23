"""The role that each recorded channel plays."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import PurePath
from typing import Any

from ..core.errors import check_known, require


@dataclass(frozen=True)
class Recovered:
    """Channels that known kinematics compute from the state."""

    class_path: str
    channels: list[str]
    inputs: list[str]
    init_args: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Mirror:
    """A symmetry of the robot, for all recorded channels. Those that it omits stay as they are."""

    negate: list[str] = field(default_factory=list)
    swap: list[list[str]] = field(default_factory=list)

    def of(self, channels: Sequence[str]) -> "Mirror":
        """The part that concerns `channels`, in one order however it was written."""
        pairs = [sorted(pair) for pair in self.swap if set(pair) & set(channels)]
        return Mirror(sorted(set(self.negate) & set(channels)), sorted(pairs))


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

    def __post_init__(self) -> None:
        require(self.state, "abstraction.state is empty. Name at least one channel.")
        require(self.action, "abstraction.action is empty. Name at least one channel.")
        for name, count in Counter(self.channels).items():
            require(count == 1, f"The abstraction lists '{name}' twice. Give it one role.")

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Abstraction":
        parts = {"recovered": Recovered, "mirror": Mirror}
        built: dict[str, Any] = {key: parts[key](**values[key]) for key in parts if values.get(key)}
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
        return [*self.readings, *self.action]

    def trimmed(self) -> "Abstraction":
        """The same, with only that part of the mirror which acts on the model's channels."""
        return replace(self, mirror=self.mirror and self.mirror.of(self.channels))

    def portable(self) -> dict[str, Any]:
        """Plain values for `from_dict`, in which files stand by their bare names."""
        values = asdict(self)
        if self.recovered:
            values["recovered"]["class_path"] = PurePath(self.recovered.class_path).name
            values["recovered"]["init_args"] = _without_folders(self.recovered.init_args)
        return values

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
        mirror = self.mirror or Mirror()
        for pair in mirror.swap:
            require(
                len(pair) == 2, f"abstraction.mirror.swap holds {pair}. List pairs of channels."
            )
        mirrored = [*mirror.negate, *(name for pair in mirror.swap for name in pair)]
        check_known("channel", [*self.channels, *self.angles, *mirrored], recorded, "abstraction")
        for name in self.recovered.inputs if self.recovered else []:
            require(
                name in self.state,
                f"abstraction.recovered needs '{name}'. Add it to abstraction.state.",
            )

    def reflection(self) -> tuple[list[int], list[float]] | None:
        """The order and signs that mirror a row of `channels`; none if half of a pair is absent."""
        if self.mirror is None:
            return None
        partner = {a: b for pair in self.mirror.swap for a, b in (pair, pair[::-1])}
        sources = [partner.get(name, name) for name in self.channels]
        if not set(sources) <= set(self.channels):
            return None
        signs = [-1.0 if name in self.mirror.negate else 1.0 for name in self.channels]
        return [self.channels.index(name) for name in sources], signs


def _without_folders(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_folders(item) for item in value]
    is_path = isinstance(value, str) and PurePath(value).is_absolute()
    return PurePath(value).name if is_path else value
