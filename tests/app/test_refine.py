import json
import shutil

import numpy as np
import pytest
import torch

from nrd.chrono_bridge.imagination import plausible
from nrd.chrono_bridge.rounds import Round
from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics
from nrd.models.checkpoint import load_checkpoint

replay = Round.replay
QUICK = "--refine.episodes=3", "--refine.checks=2", "--workers=1"


def refinement(run):
    return json.loads((run / "report.json").read_text())["refinement"]


def paths(folder, x, y):
    store = EpisodeStore.open(folder)
    return [np.stack(list(store.read(e, [x, y]).values())) for e in store.select()]


def test_rounds_learn_from_replays_and_the_best_is_kept(nrd, run):
    nrd("refine", "--out", run, "--refine.rounds=1", *QUICK)
    found, rounds = refinement(run), run / "rounds"
    assert [entry["episodes"] for entry in found["rounds"]] == [14, 19]
    assert found["rounds"][1]["simulator_s"] == pytest.approx(14 * 4 + (2 + 3 + 2) * 2)

    # The score is that of what the simulator reported.
    checks = rounds / "1/replays/validation-default"
    driven, targets = paths(checks, "x", "y"), paths(checks, "target_x", "target_y")
    rmse = [np.sqrt(((a - b) ** 2).sum(0).mean()) for a, b in zip(driven, targets, strict=True)]
    assert found["rounds"][1]["simulator"] == pytest.approx(np.mean(rmse), rel=1e-4)
    earlier = paths(rounds / "0/replays/validation-default", "target_x", "target_y")
    np.testing.assert_array_equal(targets, earlier)
    learnt = paths(rounds / "0/replays/train-default", "target_x", "target_y")
    tests = paths(run / "transfer/ppo-default-test-0", "target_x", "target_y")
    assert not any(np.allclose(a, b) for a in learnt + targets for b in tests)
    before, after = (EpisodeStore.open(rounds / name / "data") for name in "01")
    assert before.select("test") == after.select("test")
    assert len(after.select("train")) == len(before.select("train")) + 3

    # A fit from nothing would have taken new scales from the larger dataset.
    first, second = (load_dynamics(rounds / name) for name in "01")
    assert torch.equal(first.token_scale.std, second.token_scale.std)
    tuned = load_checkpoint(rounds / "1/model/last.ckpt")["state_dict"]["dynamics.linear.weight"]
    assert not torch.equal(first.linear.weight, tuned)

    *_, best = min((e["failure_cost"], e["simulator"], e["round"]) for e in found["rounds"])
    for file in "model/best.ckpt", "policy/best.pt", "data/dataset.json":
        assert (run / file).read_bytes() == (rounds / str(best) / file).read_bytes()
    assert "would run" not in nrd("run", "--out", run, "--dry-run")

    nrd("report", "--from", run, "--out", rounds / "1")
    assert not (rounds / "1/rounds").exists()


def test_it_goes_on_after_a_kill_and_keeps_to_its_budget(nrd, start_nrd, run):
    options = "--out", run, "--refine.simulator_seconds=75", "--refine.source=manoeuvres", *QUICK
    start_nrd("refine", *options, until=(run / "rounds/1/model").exists).kill()
    recorded = run / "rounds/0/replays/train-default/default-00000.parquet"
    written = recorded.stat().st_mtime_ns
    nrd("refine", *options)
    found = refinement(run)
    assert recorded.stat().st_mtime_ns == written
    assert [entry["simulator_s"] for entry in found["rounds"]] == pytest.approx([60, 70])
    assert "more than 75 s" in found["stopped"]


def test_it_refines_the_gradient_policy_and_another_is_replayed_alone(nrd, run):
    small = "--gradient.iterations=2", "--gradient.num_envs=8", "--gradient.steps=4"
    lead = "--transfer.controllers=[gradient,classical]"
    nrd("refine", "--out", run, "--refine.rounds=1", lead, *small, *QUICK)
    assert (run / "rounds/1/gradient/best.pt").exists()
    assert "stale" not in nrd("transfer", "--out", run, "--transfer.controllers=[classical]")
    assert len(refinement(run)["rounds"]) == 2


def test_without_a_simulator_it_says_so(nrd, run):
    output = nrd("refine", "--out", run, "--scene.class_path=null", status=2)
    assert "no simulator" in output
    assert not (run / "superseded").exists()


def test_other_settings_start_from_the_plain_results(nrd, cart_run, run, monkeypatch):
    def worse_at_first(self, policies, first, *arguments):
        scores = replay(self, policies, first, *arguments)
        return scores | {"simulator": [s + 100 * (self is first) for s in scores["simulator"]]}

    monkeypatch.setattr(Round, "replay", worse_at_first)
    nrd("refine", "--out", run, "--refine.rounds=1", *QUICK)
    assert len(EpisodeStore.open(run / "data").episodes) == 19
    nrd("collect", "--out", run)
    assert "would run" not in nrd("run", "--out", run, "--dry-run")

    policy = (run / "policy/best.pt").read_bytes()
    shutil.rmtree((passed_on := shutil.copytree(run, run.with_name("passed on"))) / "data")
    nrd("report", "--out", passed_on)
    assert (passed_on / "policy/best.pt").read_bytes() == policy

    output = nrd("refine", "--out", run, "--refine.rounds=0", "--refine.source=manoeuvres")
    assert "Recording" not in output and "Fitting" not in output
    assert [entry["episodes"] for entry in refinement(run)["rounds"]] == [14]
    for file in "model/best.ckpt", "policy/best.pt":
        assert (run / file).read_bytes() == (cart_run / file).read_bytes()


def test_an_imagined_vehicle_may_go_faster_than_the_data_but_not_backwards():
    known = torch.tensor([[0.0, -1, 290, 1], [20, 1, 300, 1]])  # speed, yaw rate, kelvin, constant
    rollouts = [[24, -1.2, 302, 1], [-1, 0, 295, 1], [26, 0, 295, 1], [5, 0, 280, 1]]
    assert plausible(torch.tensor(rollouts)[:, None], known).tolist() == [True, False, False, False]


@pytest.mark.parametrize(("costs", "best"), [((0, 0), 1), ((0, 1.1), 0), ((1.1, 1.9), 0)])
def test_failing_or_failing_sooner_chooses_the_round_but_one_bad_score_does_not(
    nrd, run, monkeypatch, costs, best
):
    def scripted(self, policies, first, *arguments):
        replay(self, policies, first, *arguments)
        if self is first:
            scores = {"simulator": [2, 2, 2, 9], "surrogate": [0.5, 0.5, 3.5, 0.5]}
        else:
            scores = {"simulator": [1, 1, 1, 90], "surrogate": [0.5, 0.5, 1.5, 0.5]}
        return scores | dict.fromkeys(
            ["failure_cost", "failed"], (costs[self is not first], 0, 0, 0)
        )

    monkeypatch.setattr(Round, "replay", scripted)
    nrd("refine", "--out", run, "--refine.rounds=1", *QUICK)
    found = refinement(run)
    assert found["best"] == best
    assert [(e["simulator"], e["gap"]) for e in found["rounds"]] == [(2, 1.5), (1, 0.5)]


def test_a_refined_and_searched_run_of_format_1_still_opens_whole(nrd, fixtures, tmp_path):
    shutil.unpack_archive(fixtures / "improved-format-1.zip", folder := tmp_path / "run")
    stored = json.loads((folder / "report.json").read_text())
    assert "would run" not in nrd("run", "--out", folder, "--dry-run")
    nrd("report", "--out", folder)
    report = json.loads((folder / "report.json").read_text())
    for key in "refinement", "suggested_abstraction", "abstraction_search":
        assert report[key] == stored[key]
    assert report["uncertainty"]["coverage"] == stored["uncertainty"]["coverage"]
    assert not (folder / "superseded").exists()


def test_goals_are_drawn_anew_under_each_condition(nrd, fixtures, tmp_path):
    study = tmp_path / "two.yaml"
    study.write_text("conditions: {a: {}, b: {}}\ncollect: {conditions: [a, b]}\n")
    files = "--config", fixtures / "slider.yaml", "--config", study
    nrd("refine", *files, "--out", run := tmp_path / "run", "--refine.rounds=1", *QUICK)
    assert [entry["episodes"] for entry in refinement(run)["rounds"]] == [20, 26]
    folders = [*(run / "rounds/0/replays").iterdir(), run / "transfer/ppo-default-test-0"]
    targets = [path[0, 0] for f in folders for path in paths(f, "target_position", "position")]
    assert len(set(targets)) == len(targets) == 4 + 2 + 2
