"""A study's scene: how to run it, and what it says about itself."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from ..core.code import HEIGHTS, split_class_path
from ..core.errors import UserError, require
from ..datamodules.heights import read_heights
from ..datamodules.store import RESERVED, Source
from .draws import Vary
from .install import chrono_python, why_unavailable

FORMS = {
    "channels": 'Give a dict of names and units, such as {"speed": "m/s"}',
    "actions": 'Give each its unit, lowest and highest value, such as {"force": ("N", -10, 10)}',
    "simulator": "Give its name as text",
}


@dataclass(frozen=True)
class Scene:
    """All that a worker needs to run a scene under one condition."""

    python: str
    file: Path
    name: str
    settings: dict[str, Any] = field(default_factory=dict)
    timeout_s: float = 120.0
    """The longest wait for one reset or step."""
    vary: Vary = field(default_factory=dict)

    def __str__(self) -> str:
        return f"The scene {self.name} in {self.file}"


@dataclass(frozen=True)
class SceneSettings:
    """A study's `scene` section."""

    class_path: str | None
    init_args: dict[str, Any]
    python: str | None
    timeout_s: Annotated[float, Field(gt=0, le=1e6)]
    fills_in: bool = False

    def why_unavailable(self) -> str | None:
        """Why this machine cannot run the scene, or None if it can."""
        if not self.class_path:
            return "This study has no simulator. Name a scene under `scene`."
        if os.name == "nt":
            return "Scenes do not run on Windows itself. Use WSL."
        return None if self.python else why_unavailable()

    def scene(self, arguments: Mapping[str, Any]) -> Scene:
        """The scene with a condition's whole arguments. Chrono is installed now if need be."""
        if reason := self.why_unavailable():
            raise UserError(reason)
        python = sys.executable if self.python == "self" else self.python or chrono_python()
        file, name = split_class_path(str(self.class_path))
        python = str(Path(python).expanduser()) if python.startswith("~") else python
        settings = {key: value for key, value in arguments.items() if key != "vary"}
        return Scene(python, file, name, settings, self.timeout_s, arguments.get("vary") or {})


def with_heights_read(settings: Any, key: str = "") -> Any:
    """A scene's settings, with rows of numbers in the place of each file that `heights` names."""
    if isinstance(settings, dict):
        return {name: with_heights_read(value, name) for name, value in settings.items()}
    is_file = key == HEIGHTS and isinstance(settings, str) and Path(settings).suffix
    return read_heights(Path(settings)).tolist() if is_file else settings


def _ordered(action: tuple[str, float, float]) -> tuple[str, float, float]:
    if not action[1] <= action[2]:
        raise ValueError("the lowest value must come first")
    return action


@dataclass(frozen=True)
class Description:
    """What a scene says about itself."""

    channels: Annotated[dict[str, str], Field(min_length=1)]
    """The unit of each measured channel."""
    actions: dict[str, Annotated[tuple[str, float, float], AfterValidator(_ordered)]]
    """The unit, lowest and highest value of each action."""
    simulator: str
    forkable: bool
    versions: dict[str, str]
    """Of its Python, and of each package that it has imported."""
    study: dict[str, Any] = field(default_factory=dict)
    """Settings that follow from it, for a study that sets `scene.fills_in`."""

    @property
    def units(self) -> dict[str, str]:
        """Of the channels and the actions."""
        return self.channels | {name: unit for name, (unit, _, _) in self.actions.items()}

    def source(self) -> Source:
        """For a new store of its episodes."""
        return Source(simulator=self.simulator, versions=self.versions, actions=list(self.actions))

    def other_version(self, source: Source) -> str | None:
        """How this simulator differs from the one that recorded `source`, or None."""
        if source.simulator not in (None, self.simulator):
            return f"{source.simulator} is now {self.simulator}"
        return changed_version(source.versions, self.versions)


def changed_version(before: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    """The first package that both have, in different versions. Conditions may import others."""
    for name in sorted(before.keys() & now.keys()):
        if before[name] != now[name]:
            return f"{name} {before[name]} is now {now[name]}"
    return None


DESCRIPTION = TypeAdapter(Description)


def checked_description(scene: Scene, reply: Mapping[str, Any]) -> Description:
    """A worker's reply as a description, or a user error that names the member to mend."""
    try:
        description = DESCRIPTION.validate_python(reply)
    except ValidationError as errors:
        member = str(errors.errors()[0]["loc"][0])
        raise UserError(f"{scene} has {member} = {reply[member]!r}. {FORMS[member]}.") from None
    for name in description.units:
        require(name not in RESERVED, f"{scene} lists '{name}', which nrd adds itself. Rename it.")
        require(
            name not in description.channels or name not in description.actions,
            f"{scene} lists '{name}' as a channel and as an action. Rename the channel.",
        )
    return description
