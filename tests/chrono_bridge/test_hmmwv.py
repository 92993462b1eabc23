import numpy as np
import pytest
import torch

from nrd.chrono_bridge.scene import Scene
from nrd.chrono_bridge.simulator import EpisodeFailed, Simulator
from nrd.core.classes import split_class_path
from nrd.core.remembered import read_study
from nrd.core.studies import find_study
from nrd.models.kinematics import PlanarPose

pytestmark = pytest.mark.chrono

WHEELS = ["fl", "fr", "rl", "rr"]


@pytest.fixture(scope="module")
def hmmwv(chrono):
    file, name = split_class_path("nrd.chrono_bridge.scenes.hmmwv.HMMWV")
    with Simulator(Scene(chrono, file, name)) as simulator:
        yield simulator


def left_turn(simulator, steps):
    rows = [simulator.reset(0)]
    rows += [simulator.step({"steering": 0.3, "throttle": 0.5}, 0.05) for _ in range(steps)]
    return rows


def test_at_rest_the_tyres_carry_the_vehicle(hmmwv):
    readings = hmmwv.reset(0)
    assert sum(readings[f"tyre_load_{wheel}"] for wheel in WHEELS) == pytest.approx(25200, rel=0.03)
    assert abs(readings["vx"]) < 0.01


def test_a_left_turn_has_the_right_signs_and_obeys_the_kinematics(hmmwv):
    rows = left_turn(hmmwv, 80)
    last = rows[-1]
    assert last["y"] > 1 and last["yaw_rate"] > 0.1
    assert last["tyre_load_fr"] > last["tyre_load_fl"] and last["tyre_fy_rr"] > 0
    rolling = 0.46 * np.mean([last[f"wheel_speed_{wheel}"] for wheel in WHEELS])
    assert rolling == pytest.approx(last["vx"], rel=0.05)
    table = torch.tensor(
        [[[r[n] for n in ("x", "y", "yaw", "vx", "vy", "yaw_rate")] for r in rows]]
    )
    recovered = PlanarPose()(table[:, 0, :3], table[..., 3:], 0.05)
    torch.testing.assert_close(recovered, table[:, 1:, :3], atol=0.03, rtol=0)


def test_episodes_repeat_exactly_in_a_used_and_in_a_fresh_process(hmmwv):
    first, second = left_turn(hmmwv, 10), left_turn(hmmwv, 10)
    hmmwv.close()
    assert first == second == left_turn(hmmwv, 10)


def test_the_studys_solver_has_converged(chrono):
    def yaw_rates(settings):
        file, name = split_class_path("nrd.chrono_bridge.scenes.hmmwv.HMMWV")
        with Simulator(Scene(chrono, file, name, settings)) as simulator:
            simulator.reset(0)
            weave = [{"steering": 0.3 * np.sin(step / 3), "throttle": 1.0} for step in range(40)]
            return [simulator.step(action, 0.05)["yaw_rate"] for action in weave]

    shipped = read_study(find_study("hmmwv"))["scene"]["init_args"]
    np.testing.assert_allclose(yaw_rates(shipped), yaw_rates({"iterations": 500}), atol=0.005)


def test_a_rollover_ends_the_episode(chrono, fixtures):
    with Simulator(Scene(chrono, fixtures / "pushed.py", "PushedOver")) as simulator:
        simulator.reset(0)
        with pytest.raises(EpisodeFailed, match="rollover"):
            for _ in range(20):
                simulator.step({}, 0.05)
