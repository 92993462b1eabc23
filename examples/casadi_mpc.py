"""A model-predictive controller on the CasADi export of the HMMWV's model. To drive it in Chrono:

    nrd export --from hmmwv --out runs/mpc --format casadi
    nrd transfer --out runs/mpc --config examples/casadi_mpc.yaml

Each step makes one Gauss-Newton step on the last plan, within the controls' bounds.
"""

import casadi
import numpy as np
import torch

from nrd.rl import Controller

STEPS = 18  # of the plan
KNOTS = 3  # between which its controls are linear
CALMNESS = 0.6  # m of error that a change of a control by 1 is worth
CAUTION = 0.3  # the same for its change from the last plan


class MPC(Controller):
    is_timed = True  # it drives one vehicle at a time

    def __init__(self, setup, file):
        super().__init__(setup)
        self.model = casadi.Function.load(file)
        controls, self.path = self.interface.controls, self.interface.reference
        self.low, self.high = (np.tile(end.numpy(), KNOTS) for end in (controls.low, controls.high))
        self.errors = self.linearised_errors()
        sizes = {"h": casadi.Sparsity.dense(2 * KNOTS, 2 * KNOTS)}
        self.solve = casadi.conic("step", "daqp", sizes)

    def linearised_errors(self):
        """From a plan, to the errors whose squares it is to minimise, and their Jacobian."""
        plan, last = casadi.MX.sym("plan", 2 * KNOTS), casadi.MX.sym("last", 2)
        targets = casadi.MX.sym("targets", STEPS, 2)
        start = [casadi.MX.sym(name, self.model.size1_in(name)) for name in ("readings", "memory")]
        knots, (readings, memory) = casadi.reshape(plan, 2, KNOTS), start
        errors = [CALMNESS * casadi.vec(casadi.diff(casadi.horzcat(last, knots), 1, 1))]
        for step in range(STEPS):
            shares = np.maximum(0, 1 - abs(np.arange(KNOTS) - step * (KNOTS - 1) / (STEPS - 1)))
            steering, pedal = casadi.vertsplit(knots @ shares)
            command = casadi.vertcat(steering, casadi.fmax(pedal, 0), casadi.fmax(-pedal, 0))
            readings, memory = self.model(readings, command, memory)
            errors.append(readings[self.path.pose[:2]] - targets[step, :].T)
        errors = casadi.vertcat(*errors)
        inputs = [plan, last, targets, *start]
        return casadi.Function("errors", inputs, [errors, casadi.jacobian(errors, plan)])

    def reset(self, mask):
        self.plan, self.memory, self.before = np.zeros(2 * KNOTS), 0, None

    def act(self, state):
        readings, last = state.readings[0].numpy(), state.memory["controls"][0].numpy()
        if self.before is not None:  # the model remembers what really happened
            _, self.memory = self.model(self.before, state.command[0].numpy(), self.memory)
        self.before = readings
        targets = self.path.ahead(state, torch.arange(1, STEPS + 1))[0, :, :2].numpy()
        errors, slopes = self.errors(self.plan, last, targets, readings, self.memory)
        hessian = slopes.T @ slopes + CAUTION**2 * np.eye(2 * KNOTS)
        bounds = {"lbx": self.low - self.plan, "ubx": self.high - self.plan}
        self.plan += self.solve(h=hessian, g=slopes.T @ errors, **bounds)["x"].full()[:, 0]
        wanted = dict(zip(self.interface.controls.names, self.plan[:2].tolist(), strict=True))
        return self.interface.action_for(state, wanted)
