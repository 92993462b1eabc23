"""The controllers that a study names: ours, each with its own section, and the user's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...core.errors import require
from ...core.files import Config

USERS_FOLDER = "controllers"


@dataclass(frozen=True)
class Spec:
    """A controller or a learner.

    Args:
        folder: Of its result in a run. One that learns nothing may have none.
        is_policy: Whether it is a learner of ours that makes a network.
        init_from: A run or a shipped study to start from.
    """

    name: str
    class_path: str
    init_args: Config
    folder: str | None = None
    is_policy: bool = False
    init_from: str | None = None

    @property
    def settings(self) -> Config:
        """As a stamp holds them."""
        method = {"class_path": self.class_path}
        return {"method": method, "controllers": {self.name: self.init_args}}


def controller_specs(config: Mapping[str, Any]) -> dict[str, Spec]:
    """Each controller that a study's settings define, by its name."""

    def policy(name: str, class_path: str, folder: str) -> Spec:
        arguments = dict(config[name])
        start = arguments.pop("init_from")
        return Spec(name, class_path, arguments, folder, True, start)

    ours = [
        policy("ppo", "nrd.rl.learners.ppo.PPO", "policy"),
        policy("gradient", "nrd.rl.learners.gradient.Gradient", "gradient"),
        Spec("classical", "nrd.rl.learners.cem.CEM", config["classical"], "classical"),
        Spec("mppi", "nrd.rl.controllers.mppi.MPPI", config["mppi"]),
    ]
    specs = {spec.name: spec for spec in ours}
    for name, given in config["controllers"].items():
        require(name not in specs, f"controllers.{name} has the name of one of nrd's. Rename it.")
        path, arguments = given["class_path"], dict(given.get("init_args") or {})
        # One of our policy learners under another name takes that learner's section as its base.
        alike = next((spec for spec in ours if spec.is_policy and spec.class_path == path), None)
        start = arguments.pop("init_from", None) if alike else None
        arguments = alike.init_args | arguments if alike else arguments
        specs[name] = Spec(name, path, arguments, f"{USERS_FOLDER}/{name}", bool(alike), start)
    return specs


def listed_specs(config: Mapping[str, Any]) -> list[Spec]:
    """Those of `transfer.controllers`. A tuner with no law to tune is left out."""
    specs = controller_specs(config)
    listed = [specs[name] for name in config["transfer"]["controllers"]]
    return [spec for spec in listed if spec.init_args.get("class_path", True)]


def lead_policy(config: Mapping[str, Any]) -> Spec:
    """The first listed learner of ours that makes a policy or, if none is listed, the first one."""
    specs = [*listed_specs(config), *controller_specs(config).values()]
    return next(spec for spec in specs if spec.is_policy)
