"""A rigid cube on a table in Chrono, as the baseline of `cube.py`. It runs in Chrono's Python.

    python cube_scene.py TOSSES.json FRICTION RESTITUTION

It reads each toss's first sample and its number of rows, and prints the poses of those rows.
"""

import json
import sys
from pathlib import Path

import pychrono as chrono

SIDE, MASS, INERTIA, RATE, PARTS = 0.1048, 0.37, 0.00081, 148, 4
Vector = chrono.ChVectorD
SCALE = 20.0
"""Chrono's lengths in a metre. Its collision detection misses contacts of a body this small."""


def toss(first: list[float], rows: int, friction: float, restitution: float) -> list[list[float]]:
    system, material = chrono.ChSystemNSC(), chrono.ChMaterialSurfaceNSC()
    chrono.ChCollisionModel.SetDefaultSuggestedEnvelope(0.005 * SCALE)
    chrono.ChCollisionModel.SetDefaultSuggestedMargin(0.0002 * SCALE)
    system.SetMinBounceSpeed(0.15 * SCALE)
    system.SetMaxPenetrationRecoverySpeed(0.1 * SCALE)
    system.Set_G_acc(Vector(0, 0, -9.81) * SCALE)
    material.SetFriction(friction)
    material.SetRestitution(restitution)
    table = chrono.ChBodyEasyBox(4 * SCALE, 4 * SCALE, 0.2 * SCALE, 1, False, True, material)
    table.SetPos(Vector(0, 0, -0.1) * SCALE)
    table.SetBodyFixed(True)
    cube = chrono.ChBodyEasyBox(
        *[SIDE * SCALE] * 3, MASS / (SIDE * SCALE) ** 3, False, True, material
    )
    cube.SetInertiaXX(Vector(INERTIA, INERTIA, INERTIA) * SCALE**2)
    cube.SetPos(Vector(*first[:3]) * SCALE)
    cube.SetRot(chrono.ChQuaternionD(*first[3:7]))
    velocity = Vector(*first[7:10]) + Vector(0, 0, -9.81 / RATE / 2)  # it is half a step old
    cube.SetPos_dt(velocity * SCALE)
    cube.SetWvel_loc(Vector(*first[10:]))
    system.Add(table)
    system.Add(cube)
    poses = []
    for _ in range(rows):
        place, turn = cube.GetPos() * (1 / SCALE), cube.GetRot()
        poses.append([place.x, place.y, place.z, turn.e0, turn.e1, turn.e2, turn.e3])
        for _ in range(PARTS):
            system.DoStepDynamics(1 / RATE / PARTS)
    return poses


if __name__ == "__main__":
    tosses, settings = json.loads(Path(sys.argv[1]).read_text()), map(float, sys.argv[2:])
    friction, restitution = settings
    print(json.dumps([toss(first, rows, friction, restitution) for first, rows in tosses]))
