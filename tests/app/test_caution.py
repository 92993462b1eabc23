import json

import torch

from nrd.rl import load_controller, make_env

LINEAR = "--model.learning_rate=1e-9"  # eight steps of training would only make the cart slide
IN_THE_MODEL = "--transfer.controllers=[ppo]", "--transfer.at_most.simulator=0"
STRAIGHT = [
    f"--collect.manoeuvres.bands.{band}.steering=[0.0001,0.0002]"
    for band in ("low", "medium", "fast", "mixed")
]


def test_the_report_warns_of_narrow_data_before_any_replay(nrd, run):
    def share_and_warning(*options):
        nrd("run", "--out", run, LINEAR, *IN_THE_MODEL, *options)
        report = json.loads((run / "report.json").read_text())
        assert [entry["plant"] for entry in report["transfer"]].count("simulator") == 0
        warned = "outside the recorded data" in " ".join(report["verdict"]["reasons"])
        return report["uncertainty"]["outside_data"][0]["share"] > 0.5, warned

    assert share_and_warning() == (False, False)
    assert share_and_warning(*STRAIGHT) == (True, True)


def test_steps_outside_the_data_cost_reward_and_end_episodes(nrd, run):
    def first_step():
        env = make_env(run, num_envs=2)
        env.set_seed(0)
        state = env.reset()
        env.running.plant.readings[1, 1] = 50.0  # m/s sideways; the cart never slides
        env.running.memory["max_error"] += 100
        return env.step(state.set("action", torch.zeros(2, 2)))["next"]

    nrd("run", "--out", run, LINEAR, *IN_THE_MODEL, "--task.calmness=0")  # so no reward is negative
    free = first_step()
    output = nrd("run", "--out", run, "--uncertainty.penalty=3", "--uncertainty.cut_off=2")
    assert "policy is stale (uncertainty" in output and "model is stale" not in output
    cautious = first_step()
    torch.testing.assert_close(free["reward"] - cautious["reward"], torch.tensor([[0.0], [3.0]]))
    assert (cautious["failed"] ^ free["failed"]).flatten().tolist() == [False, True]


def test_a_cautious_planner_stays_with_the_data(nrd, run):
    """The cart was recorded going straight, and is asked to turn."""

    def steering(*options):
        nrd("fit", "--out", run, *options)
        planner = load_controller(run, "mppi")
        time = torch.arange(30) / 10
        planner.set_reference({"x": 2 * time, "y": time**2})
        state = dict.fromkeys(planner.readings, 0.0) | {"vx": 2.0}
        return abs(planner.act(state)["steering"])

    nrd("run", "--out", run, LINEAR, *IN_THE_MODEL, *STRAIGHT)
    assert (
        steering("--uncertainty.penalty=1000") < 0.001 < 0.01 < steering("--uncertainty.penalty=0")
    )
