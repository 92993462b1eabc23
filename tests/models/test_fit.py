import json
import shutil
import zipfile
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch

from nrd.core.errors import UserError
from nrd.core.settings import parse_settings
from nrd.datamodules.abstraction import Abstraction, Mirror, Recovered
from nrd.datamodules.datamodule import DataSettings
from nrd.datamodules.store import Episode, EpisodeStore
from nrd.models.checkpoint import load_checkpoint, read_model
from nrd.models.evaluation import evaluate
from nrd.models.fit import best_error, read_to_resume
from nrd.models.module import ModelSettings

RULE = """from nrd.models.kinematics import Recovery

class Integral(Recovery):
    def forward(self, start, inputs, dt):
        return start[:, None] + dt * inputs[:, 1:].cumsum(1)
"""


def weights(file):
    return torch.cat([each.flatten() for each in load_checkpoint(file)["state_dict"].values()])


def written(folder):
    return json.loads((folder / "history.json").read_text())


def errors(folder):
    return [row["rollout_error"] for row in written(folder)["history"]]


def validated(fit, folder):
    (metrics,) = fit.score("validate", folder / "best.ckpt", folder)
    return metrics["validation/rollout_error"]


@pytest.fixture(scope="module")
def fitted(fit_with, tmp_path_factory):
    fit_with(data={"steps_per_epoch": 60}).run(folder := tmp_path_factory.mktemp("model"))
    return folder


def test_a_fit_beats_its_linear_start_and_keeps_its_best(fit_with, fitted):
    assert best_error(fitted) == min(errors(fitted)) < 0.9 * errors(fitted)[0]
    assert validated(fit_with(), fitted) == pytest.approx(best_error(fitted))


def test_a_fit_that_only_gets_worse_keeps_its_linear_start(fit_with, tmp_path, capsys):
    (fit := fit_with(model={"learning_rate": 3.0})).run(tmp_path)
    start, *later = errors(tmp_path)
    assert validated(fit, tmp_path) == pytest.approx(start) and start < min(later)
    assert "did not beat its linear start" in capsys.readouterr().err


def test_the_test_command_and_the_evaluation_agree(fit_with, fitted, tmp_path):
    fit, model = fit_with(), read_model(fitted / "best.ckpt")
    evaluate(model, fit.store, [1.0], None, tmp_path)
    rmse = json.loads((tmp_path / "rollout.json").read_text())["rollout"][0]["rmse"]
    expected = (torch.tensor([*rmse.values()]) / model.increment_scale.std).prod().sqrt()
    (metrics,) = fit.score("test", fitted / "best.ckpt", tmp_path)
    assert metrics["test/rollout_error"] == pytest.approx(float(expected), rel=1e-4)


class Interrupted(Exception):
    pass


def interrupt_at(last_step):
    def log(step, _):
        if step >= last_step:
            raise Interrupted

    return log


@pytest.mark.parametrize(
    "changes",
    [
        {"trainer": {"max_epochs": 4}},
        {"trainer": {"max_epochs": -1, "max_steps": 18}},
        {"trainer": {"max_epochs": 7, "check_val_every_n_epoch": 5}},
        {"trainer": {"max_epochs": 4, "val_check_interval": 3}},
        {"trainer": {"max_epochs": 4, "val_check_interval": 3, "check_val_every_n_epoch": None}},
        {"trainer": {"max_epochs": 7, "accumulate_grad_batches": 3}},
        {
            "trainer": {"max_epochs": 4},
            "optimizer": {"class_path": "AdamW"},
            "lr_scheduler": {"class_path": "ExponentialLR", "init_args": {"gamma": 0.5}},
        },
    ],
    ids=str,
)
def test_an_interrupted_fit_ends_as_an_unbroken_one(fit_with, tmp_path, changes):
    fit = fit_with(**changes | {"trainer": changes["trainer"] | {"log_every_n_steps": 1}})
    fit.run(whole := tmp_path / "whole")
    for step in (5, 9):
        with pytest.raises(Interrupted):
            fit.run(tmp_path / "broken", interrupt_at(step))
    steps = []
    fit.run(broken := tmp_path / "broken", lambda step, _: steps.append(step))
    assert min(steps) == 8
    assert written(broken) == written(whole)
    for name in ("best.ckpt", "last.ckpt"):
        assert torch.equal(weights(broken / name), weights(whole / name))


def test_the_steps_after_the_last_validation_count(fit_with, tmp_path):
    fit_with(trainer={"max_epochs": 7, "check_val_every_n_epoch": 5}).run(tmp_path)
    assert [row["step"] for row in written(tmp_path)["history"]] == [0, 20, 28]
    assert load_checkpoint(tmp_path / "last.ckpt")["global_step"] == 28


def test_a_checkpoint_of_the_last_release_resumes(fit_with, fixtures, tmp_path):
    run = shutil.copytree(fixtures / "format-1", tmp_path / "run")
    old = load_checkpoint(run / "model/last.ckpt")
    model = dict(old["hyper_parameters"])
    roles, rate = Abstraction.from_dict(model.pop("abstraction")), model.pop("rate")
    model = {key: value for key, value in model.items() if not key.startswith("_")}
    trainer = {"max_epochs": old["epoch"] + 2}
    fit = fit_with(EpisodeStore.open(run / "data"), abstraction=roles, model=model, trainer=trainer)
    fit.run(tmp_path / "new", resume=read_to_resume(run / "model/last.ckpt", fit.settings, rate))
    *before, last = written(tmp_path / "new")["history"]
    assert before == written(run / "model")["history"]
    assert last["step"] == old["global_step"] + 4


def test_the_seed_changes_the_training_noise(fit_with, fitted, pendulums, tmp_path):
    one_crop = pendulums(train=[10])

    def after(seed, noise):
        folder, model = tmp_path / f"{seed} {noise}", {"input_noise": noise}
        fit_with(one_crop, init_from=fitted / "best.ckpt", seed=seed, model=model).run(folder)
        return weights(folder / "last.ckpt")

    assert torch.equal(after(0, 0.0), after(1, 0.0))
    assert not torch.allclose(after(0, 0.5), after(1, 0.5), atol=1e-3)


def test_episodes_that_are_too_short_are_counted(fit_with, pendulums, tmp_path, capsys):
    fit_with(pendulums(train=[60] * 6 + [1, 3, 7])).run(tmp_path)
    counts = {"train": 6, "validation": 5, "too_short": 3, "rows_needed": 8, "crop": 10}
    assert written(tmp_path)["episodes"] == counts
    assert "Another 3 have fewer than the 8 rows" in capsys.readouterr().err


def test_short_episodes_are_all_used_and_all_judged(fit_with, pendulums, tmp_path):
    store = pendulums(train=[7] * 60 + [30], held_out=[7] * 20 + [30])
    fit_with(store, data={"crop": 32}, model={"unroll": 24}, horizon_s=10.0).run(tmp_path)
    assert written(tmp_path)["episodes"].items() >= {"train": 61, "crop": 7}.items()
    evaluate(read_model(tmp_path / "best.ckpt"), store, [10.0], None, tmp_path)
    model, _, hold = json.loads((tmp_path / "rollout.json").read_text())["rollout"]
    assert (model["episodes"], model["horizon_s"]) == (21, 0.5)
    assert model["rmse"]["angle"] < hold["rmse"]["angle"] / 4


def test_a_warm_start_begins_where_the_other_fit_ended(fit_with, fitted, tmp_path):
    fit_with(init_from=fitted / "best.ckpt").run(tmp_path)
    assert errors(tmp_path)[0] == pytest.approx(best_error(fitted))
    assert [row["step"] for row in written(tmp_path)["history"]] == [0, 4, 8]


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model": {"width": 16}}, r"model.width 8 \(here 16\)"),
        ({"abstraction": Abstraction(["speed", "angle"], ["push"])}, "abstraction.state"),
        ({"abstraction": Abstraction(["angle", "speed"], ["push"], angles=["angle"])}, "angles"),
    ],
)
def test_a_warm_start_from_another_kind_of_model(fit_with, fitted, tmp_path, changes, named):
    with pytest.raises(UserError, match=named):
        fit_with(init_from=fitted / "best.ckpt", **changes).run(tmp_path)


def test_a_warm_start_on_other_units(fit_with, fitted, tmp_path):
    store = fit_with().store
    degrees = replace(store, channels=store.channels | {"angle": "deg"})
    with pytest.raises(UserError, match="'angle' in rad, and this data in deg"):
        fit_with(degrees, init_from=fitted / "best.ckpt").run(tmp_path)


def test_extra_stores_add_training_episodes_and_never_test_ones(fit_with, pendulums, tmp_path):
    (fit := fit_with(extra=[pendulums(train=[40] * 3, seed=1)])).run(tmp_path)
    assert written(tmp_path)["episodes"].items() >= {"train": 11, "validation": 10}.items()
    with pytest.raises(UserError, match="rate of 20 Hz"):
        fit_with(extra=[pendulums(rate=20.0)]).started()
    relabelled = {key: replace(each, split="train") for key, each in fit.store.episodes.items()}
    with pytest.raises(UserError, match="one of the study's test episodes"):
        fit_with(extra=[replace(fit.store, episodes=relabelled)]).started()


def test_a_mirror_that_the_data_contradicts_is_refused(fit_with, tmp_path):
    def fit(*negate):
        return fit_with(
            abstraction=Abstraction(["angle", "speed"], ["push"], mirror=Mirror(negate))
        )

    fit("angle", "speed", "push").check()
    with pytest.raises(UserError, match="'speed' depends on 'push'"):
        fit("angle", "speed").run(tmp_path)


def test_a_checkpoint_names_no_folder(fit_with, fitted, tmp_path):
    (tmp_path / "rule.py").write_text(RULE)
    rule = Recovered(f"{tmp_path}/rule.py:Integral", ["angle"], ["speed"])
    fit_with(
        abstraction=Abstraction(["speed"], ["push"], recovered=rule),
        model={"init_from": str(fitted)},
        trainer={"max_epochs": 2, "callbacks": [{"class_path": "ModelCheckpoint"}]},
    ).run(tmp_path)
    files = list(tmp_path.rglob("*.ckpt"))
    assert len(files) == 3
    for file in files:
        with zipfile.ZipFile(file) as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        assert b"rule.py:Integral" in content and tmp_path.parent.name.encode() not in content


@pytest.mark.parametrize("section", ["callbacks", "logger", "plugins", "optimizer"])
def test_a_class_of_the_wrong_kind_is_never_called(fit_with, tmp_path, section):
    spec = {"class_path": "logging.FileHandler", "init_args": {"filename": str(tmp_path / "made")}}
    changes = {section: spec} if section == "optimizer" else {"trainer": {section: spec}}
    with pytest.raises(UserError, match="FileHandler"):
        fit_with(**changes).run(tmp_path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("key", ["width", "layers", "heads", "window", "lags", "unroll"])
def test_a_huge_model_is_refused_by_its_key(fit_with, key):
    with pytest.raises(UserError, match=f"model.{key}"):
        parse_settings(ModelSettings, asdict(fit_with().settings.model) | {key: 3000000}, "model.")


def test_a_huge_batch_is_refused(fit_with, tmp_path):
    with pytest.raises(UserError, match=r"data\.batch_size"):
        parse_settings(
            DataSettings, {"batch_size": 10**9, "crop": 8, "steps_per_epoch": 1}, "data."
        )
    with pytest.raises(UserError, match=r"GB.*data\.batch_size"):
        fit_with(data={"batch_size": 65536, "crop": 16384}, model={"width": 512}).run(tmp_path)


@pytest.mark.parametrize(("key", "value"), [("devices", 10**5), ("num_nodes", 2)])
def test_ranks_that_could_never_start_are_refused(fit_with, tmp_path, key, value):
    with pytest.raises(UserError, match=f"trainer.{key}"):
        fit_with(trainer={"max_epochs": 1, key: value}).run(tmp_path)


@pytest.mark.parametrize("content", [{}, {"history": 3}, {"history": [{"step": 1}]}])
def test_a_damaged_history_is_named(tmp_path, content):
    (tmp_path / "history.json").write_text(json.dumps({"format": 1} | content))
    with pytest.raises(UserError, match=r"Cannot read .*history\.json"):
        best_error(tmp_path)


def test_two_ranks_fit_as_asked_under_a_schedulers_variables(fit_with, tmp_path, monkeypatch):
    slurm = {"NTASKS": 8, "PROCID": 0, "LOCALID": 0, "NODEID": 0, "JOB_ID": 7, "JOB_NAME": "a"}
    for key, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{key}", str(value))
    fit = fit_with(trainer={"max_epochs": 2, "devices": 2, "strategy": "ddp"})
    for folder in (tmp_path / "first", tmp_path / "second"):  # as `nrd compare` does
        fit.run(folder)
        assert [row["step"] for row in written(folder)["history"]] == [0, 2, 4]  # half each
        assert validated(fit, folder) == pytest.approx(best_error(folder))


def test_the_linear_baseline_sees_as_far_back_as_the_model(fit_with, tmp_path):
    store, rng = EpisodeStore(tmp_path, 10.0, {"x": "m", "u": "N"}), np.random.default_rng(0)
    for split in ("train", "validation", "test"):
        push = rng.normal(size=300)
        store.add(Episode(split, split), {"x": np.roll(push, 15), "u": push})  # a dead time
    fit = fit_with(store, abstraction=Abstraction(["x"], ["u"]), model={"lags": 16})
    evaluate(fit.started()[0].dynamics, store, [1.0], None, tmp_path)
    _, linear, hold = json.loads((tmp_path / "rollout.json").read_text())["rollout"]
    assert linear["rmse"]["x"] < 0.01 * hold["rmse"]["x"]
