"""Batched forward dynamics of soft robots against SoRoMoX's, compiled, in double precision."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
import torch
from soromox.systems import LinkSpec, PlanarPCS

from nrd.reservoir.bodies import MATERIAL, NOMINAL, robots_of

from .timing import Figure, figure, in_turns, rate

BATCH = 1024


def against_soromox() -> Iterator[Figure]:
    jax.config.update("jax_enable_x64", True)
    material, damping = dict(zip(MATERIAL, NOMINAL, strict=False)), NOMINAL[len(MATERIAL) :]
    link = LinkSpec.circular(**material, reference_strain=[0, 1, 0], damping=np.diag(damping))
    for segments in (1, 2):
        ours = robots_of(torch.tensor([NOMINAL] * segments, dtype=torch.double))
        pose, gravity = np.array([np.pi / 2, 0, 0]), np.array([0, 9.81])
        robot = PlanarPCS.from_links([link] * segments, gravity=gravity, base_pose=pose)
        theirs = jax.jit(jax.vmap(lambda y, tau, r=robot: r.forward_dynamics(0.0, y, (tau,))))
        sizes = np.tile([10, 0.2, 0.2], segments)  # of curvature in 1/m, and of strains
        q, qd, tau = sizes * np.random.default_rng(0).uniform(-1, 1, (3, BATCH, 3 * segments))
        own = partial(ours.forward_dynamics, *map(torch.from_numpy, (q, qd, 1e-4 * tau)))
        peer = partial(theirs, *jax.device_put((np.hstack([q, qd]), 1e-4 * tau)))
        np.testing.assert_allclose(own(), peer()[:, 3 * segments :], rtol=1e-5, atol=0.01)
        speeds = in_turns(
            {
                "ours": rate(own, BATCH),
                "SoRoMoX": rate(lambda peer=peer: peer().block_until_ready(), BATCH),
            }
        )
        for name, values in speeds.items():
            yield figure(f"{name}, {segments}-segment robots", values, "states per s")
        ratio = speeds["ours"] / speeds["SoRoMoX"]
        yield figure(f"ours against SoRoMoX, {segments}-segment robots", ratio, "x", 1)
