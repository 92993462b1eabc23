"""A simple race car: a single track with tyres that saturate. It needs no Chrono.

Its numbers are round guesses for a small formula car. Its channels have the names and units of the
public `av21` log, so that `nrd adapt` can take it to that real car (docs/conditions.md).
"""

import math

MASS, INERTIA = 750.0, 1000.0  # kg, kg m^2
FRONT, REAR = 1.5, 1.5  # m, from the centre of mass to each axle
GRIP, STIFFNESS = 1.3, 15.0  # the largest side force over the load, and its slope per rad
PULL, POWER = 60.0, 2000.0  # N and W, for each percent of throttle
BRAKING, DRAG, ROLLING = 3.0, 0.6, 150.0  # N/kPa, N s^2/m^2, N
STEP = 0.005  # s

CHANNELS = {"x": "m", "y": "m", "phi": "rad", "vx": "m/s", "vy": "m/s", "omega": "rad/s"}
ACTIONS = {
    "delta": ("rad", -0.25, 0.25),
    "throttle_ped_cmd": ("%", 0.0, 100.0),
    "brake_ped_cmd": ("kPa", 0.0, 2500.0),
}


class RaceCar:
    channels, actions = CHANNELS, ACTIONS

    def reset(self, seed):
        self.state = dict.fromkeys(self.channels, 0.0)

    def step(self, action, dt):
        count = math.ceil(dt / STEP)
        for _ in range(count):
            rates = self.rates(**self.state, **action)
            self.state = {name: x + dt / count * rates[name] for name, x in self.state.items()}

    def observe(self):
        return self.state | {"phi": math.remainder(self.state["phi"], math.tau)}

    def rates(self, x, y, phi, vx, vy, omega, delta, throttle_ped_cmd, brake_ped_cmd):
        speed = max(vx, 3.0)  # slip means little when it stands
        slips = vx * delta - vy - FRONT * omega, REAR * omega - vy
        front, rear = (MASS * 4.9 * GRIP * math.tanh(STIFFNESS * s / speed / GRIP) for s in slips)
        push = throttle_ped_cmd * min(PULL, POWER / speed) - front * math.sin(delta)
        push -= (BRAKING * brake_ped_cmd + ROLLING) * math.tanh(2 * vx) + DRAG * vx * abs(vx)
        return {
            "x": vx * math.cos(phi) - vy * math.sin(phi),
            "y": vx * math.sin(phi) + vy * math.cos(phi),
            "phi": omega,
            "vx": push / MASS + vy * omega,
            "vy": (front * math.cos(delta) + rear) / MASS - vx * omega,
            "omega": (FRONT * front * math.cos(delta) - REAR * rear) / INERTIA,
        }
