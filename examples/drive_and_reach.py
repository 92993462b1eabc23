"""The exported `m113` and `arm` controllers, run as a robot's own software would run them.

In one Chrono simulation, the vehicle drives to within reach of a point 20 to 40 m away and stops.
Its arm then touches the point. nrd serves only to export and to simulate.

    python examples/drive_and_reach.py --trials 20 --out runs/drive-and-reach
"""

import argparse
import ctypes
import json
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy.spatial.transform import Rotation

from nrd.chrono_bridge.scene import SceneSettings
from nrd.chrono_bridge.simulator import Simulator

SCENE = SceneSettings("nrd.chrono_bridge.scenes.m113.MobileArm", {}, None, timeout_s=600)
STANDOFF = 4.2  # m from the vehicle's centre to the point, where it stops
PARKED = 0.75, 0.2  # m from that place, and m/s
TOLERANCE = 0.05  # m
DRIVE_S, REACH_S = 40, 4


class Controller:
    """Steps a built export towards a goal."""

    def __init__(self, folder):
        self.about = json.loads((folder / "policy.json").read_text())
        self.library, self.dt = ctypes.CDLL(folder / "policy.so"), 1 / self.about["rate_hz"]
        self.memory = (ctypes.c_double * 1024)()  # more than an nrd_policy takes
        self.library.nrd_policy_reset(self.memory)

    def act(self, sensed, goal):
        readings = np.array([sensed[name] for name in self.about["readings"]])
        command = np.zeros(len(self.about["command"]))
        arguments = readings.ctypes, np.array(goal).ctypes, 1, 0, command.ctypes
        if status := self.library.nrd_policy_step(self.memory, *arguments):
            faults = [name for name, bit in self.about["status"].items() if status & bit]
            print(f"The {self.about['study']} controller reports {faults}.")
        return dict(zip(self.about["command"], command, strict=True))


def built(study, out, *options):
    export = [sys.executable, "-m", "nrd.app.cli", "export", "--format=c", *options]
    subprocess.run([*export, f"--from={study}", f"--out={out / study}"], check=True)
    folder = out.resolve() / study / "export/c"
    build = "cc", "-O2", "-shared", "-fPIC", "policy.c", "-o", "policy.so", "-lm"
    subprocess.run(build, cwd=folder, check=True)
    return folder


def vector(sensed, prefix):
    return np.array([sensed[prefix + axis] for axis in "xyz"])


def drive(robot, sensed, driver, point):
    """Until the vehicle stands before the point. Gives the readings then, and the time."""
    way = point[:2] - vector(sensed, "")[:2]
    goal = point[:2] - STANDOFF * way / np.linalg.norm(way)
    for step in count():
        state = np.linalg.norm(vector(sensed, "")[:2] - goal), np.hypot(sensed["vx"], sensed["vy"])
        if np.less(state, PARKED).all() or step * driver.dt >= DRIVE_S:
            return sensed, step * driver.dt
        sensed = robot.step(driver.act(sensed, goal), driver.dt)


def reach(robot, sensed, arm, point):
    """Until the tip is at the point. The hull rocks, so the goal moves in the arm's own frame."""
    for step in count():
        if np.linalg.norm(vector(sensed, "tip_") - point) < TOLERANCE or step * arm.dt >= REACH_S:
            return sensed, step * arm.dt
        hull = Rotation.from_euler("ZYX", [sensed[name] for name in ("yaw", "pitch", "roll")])
        goal = hull.inv().apply(point - vector(sensed, "base_"))
        sensed = robot.step(arm.act(sensed, goal) | {"braking": 1.0}, arm.dt)


def trial(seed, folders):
    distance, bearing, height = np.random.default_rng(seed).uniform(
        [20, -np.pi, 1.5], [40, np.pi, 4]
    )
    point = np.array([distance * np.cos(bearing), distance * np.sin(bearing), height])
    with Simulator(SCENE.scene({})) as robot:
        sensed, driven = drive(robot, robot.reset(seed), Controller(folders[0]), point)
        sensed, reached = reach(robot, sensed, Controller(folders[1]), point)
    miss = np.linalg.norm(vector(sensed, "tip_") - point)
    touched = driven < DRIVE_S and miss < TOLERANCE and not sensed["contacts"]
    print(
        f"{seed}: {distance:.1f} m at {np.degrees(bearing):.0f} degrees, driven in {driven:.1f} s; "
        f"{miss:.3f} m off after {reached:.2f} s more: {'touched' if touched else 'MISSED'}",
        flush=True,
    )
    return touched


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=2, help="each takes about a minute of a core")
    parser.add_argument("--seed", type=int, default=0, help="of the first trial")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs/drive-and-reach"))
    given = parser.parse_args()
    folders = built("m113", given.out, "--task=stop"), built("arm", given.out)
    jobs = (delayed(trial)(given.seed + index, folders) for index in range(given.trials))
    print(f"{sum(Parallel(given.workers, 'threading')(jobs))} of {given.trials} touched")
