"""A URDF's joints by their names, whatever order Pinocchio gives them."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..core.errors import UserError, check_known, require


class Urdf:
    """Pinocchio's model of a fixed-base robot, and the J joints that move by themselves.

    Attributes:
        joints: Their names, in the order of the file. Mimic joints are not among them.
        gears: (robot.nv, J). With `offsets`, it gives all of Pinocchio's coordinates from theirs.
        low: (2 J,), the limits of their positions and then of their velocities. So is `high`.
        effort: (J,), the limit of their torques.
    """

    def __init__(self, file: Path) -> None:
        import pinocchio

        try:
            self.file, self.robot = file, pinocchio.buildModelFromUrdf(str(file))
            elements = ElementTree.parse(file).findall("joint")
        except (ValueError, ElementTree.ParseError):
            raise UserError(f"{file} is not a valid URDF. `check_urdf` finds the place.") from None
        robot = self.robot
        moving = dict(zip(robot.names[1:], robot.joints[1:], strict=True))
        mimics = {e.attrib["name"]: e.find("mimic") for e in elements if e.attrib["name"] in moving}
        self.joints = [name for name, mimic in mimics.items() if mimic is None]
        require(self.joints, f"{file} has no joint that moves. Check the path.")

        self.gears, self.offsets = np.zeros((robot.nv, len(self.joints))), np.zeros(robot.nv)
        for name, mimic in mimics.items():
            rule, row = {"joint": name} if mimic is None else mimic.attrib, moving[name].idx_v
            require(moving[name].nv == 1, f"The joint '{name}' of {file} must have one axis.")
            require(
                rule.get("joint") in self.joints,
                f"The joint '{name}' of {file} must mimic one of {', '.join(self.joints)}.",
            )
            self.gears[row, self.joints.index(rule["joint"])] = float(rule.get("multiplier", 1))
            self.offsets[row] = float(rule.get("offset", 0))

        own = [moving[name] for name in self.joints]
        ranges = np.stack([robot.lowerPositionLimit, robot.upperPositionLimit])
        low, high = ranges[:, [joint.idx_q for joint in own]]
        # A continuous joint has two coordinates and no stops. A limit that is left out reads 0.
        stops = (low < high) & [joint.nq == 1 for joint in own]
        bounds = np.stack([robot.velocityLimit, robot.effortLimit])[:, [j.idx_v for j in own]]
        speed, self.effort = np.where(bounds > 0, bounds, np.inf)
        self.low = np.concatenate([np.where(stops, low, -np.inf), -speed])
        self.high = np.concatenate([np.where(stops, high, np.inf), speed])

    def by_joint(
        self, channels: Any, where: str, order: Iterable[str] = (), every: bool = True
    ) -> dict[str, Any]:
        """Each joint's channel, from a mapping, or from a list of channels that are named after
        their joints or stand in that `order`. By default it is the order of the file.

        A mapping may have to name `every` joint.
        """
        if isinstance(channels, dict):
            check_known("joint", channels, self.joints, where)
            missing = [joint for joint in self.joints if joint not in channels]
            require(not (every and missing), f"{where} lacks {missing}. Add each joint.")
            return channels
        require(
            len(channels) == len(self.joints),
            f"{where} needs one entry for each joint of {self.file} that is no mimic: "
            f"{', '.join(self.joints)}. A joint without a motor has the torque null.",
        )
        given = [channel for channel in channels if channel]
        named = {self._named_in(channel): channel for channel in given}
        if len(named) == len(given) and "" not in named:
            return named
        require(
            order or self._parents_come_first(),
            f"{self.file} lists a joint before its parent, so the order of {where} is unclear. "
            f"Map joints to channels, as in {{{self.joints[0]}: {channels[0]}, ...}}.",
        )
        return dict(zip(order or self.joints, channels, strict=True))

    def numbers(self) -> dict[str, Any]:
        """The buffers of a `Prior`, as lists."""
        import pinocchio

        robot, data = self.robot, self.robot.createData()
        pinocchio.forwardKinematics(robot, data, pinocchio.neutral(robot))
        links, places = list(robot.inertias)[1:], list(robot.jointPlacements)[1:]
        for name, link in zip(robot.names[1:], links, strict=True):
            require(link.mass > 0, f"{self.file}: the link on '{name}' has no mass. Give it one.")
        radii = [
            np.sqrt(link.inertia.trace() / link.mass + link.lever @ link.lever) for link in links
        ]
        found = {
            "gears": self.gears,
            "offsets": self.offsets,
            "rotations": [place.rotation for place in places],
            "translations": [place.translation for place in places],
            "axes": [joint.S.ravel() for joint in list(data.joints)[1:]],
            "centres": [link.lever for link in links],
            "inertias": [link.inertia for link in links],
            "masses": [link.mass for link in links],
            "reach": 0.3 * np.array(radii),
            "damping": robot.damping @ self.gears**2,
            "friction": robot.friction @ abs(self.gears),
            "effort": self.effort.clip(max=1e30),
        }
        return {name: np.array(values).tolist() for name, values in found.items()}

    def _parents_come_first(self) -> bool:
        ids = [self.robot.getJointId(name) for name in self.joints]
        return not any(self.robot.parents[each] in ids[place:] for place, each in enumerate(ids))

    def _named_in(self, channel: str) -> str:
        """The joint with the longest name whose words all stand in the channel's; empty if none."""
        fitting = (joint for joint in self.joints if set() < _words(joint) <= _words(channel))
        return max(fitting, key=len, default="")


def _words(name: str) -> set[str]:
    """Its words and numbers, without "joint" unless only numbers would be left."""
    words = set(re.findall(r"[a-z]+|\d+", name.lower()))
    return words - {"joint"} if any(word.isalpha() for word in words - {"joint"}) else words
