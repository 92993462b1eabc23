import json
import shutil
import signal

import numpy as np
import pytest

from nrd.app.cli import main
from nrd.core.errors import UserError
from nrd.reservoir import load_design
from nrd.reservoir.chaos import mackey_glass

SERIES = mackey_glass(600)
SMALL = [
    *("--size=3", "--starts=2", "--draws=3", "--wandb.mode=disabled"),
    *("--tuning.steps=100", "--evaluation.bodies=5"),
]
MATCHING = "--matching.samples=2000", "--matching.shaping_steps=50", "--matching.steps=450"


def read(path):
    return json.loads(path.read_text())


def scores(folder):
    return {
        entry["variant"]: entry["scores"] for entry in read(folder / "report.json")["reservoir"]
    }


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    file = tmp_path_factory.mktemp("series") / "${dir}" / "<b>tide.csv"
    file.parent.mkdir()
    file.write_text("time,level\n" + "".join(f"{t},{x}\n" for t, x in enumerate(SERIES)))
    return file


@pytest.fixture(scope="module")
def finished(series):
    folder = series.parent / "run"
    assert main(["reservoir", "--task", str(series), "--out", str(folder), *SMALL]) == 0
    return folder


def test_tuned_robots_survive_being_built_and_need_little_feedback(finished):
    (cell,) = (finished / "cells").iterdir()
    wanted = np.array(read(cell / "matching/matching.json")["trajectories"][1])
    moved = np.array(read(cell / "evaluation/full-1.json")["trajectory"])
    assert np.std(moved - wanted) < 0.05 * np.std(wanted - wanted.mean(0))
    found = {variant: np.mean(values) for variant, values in scores(finished).items()}
    assert len(set(scores(finished)["as-built"])) == 6
    assert found["full"] < found["as-built"] < min(found["as-is"], 0.5 * found["no-body"])
    assert {"feedback-off", "filter-bank", "drawn"} <= found.keys()
    summary = read(finished / "report.json")["summary"]
    assert summary["kept"] == pytest.approx(found["reference"] / found["full"], 1e-4)
    assert summary["kept_as_built"] == pytest.approx(found["reference"] / found["as-built"], 1e-4)
    assert summary["improvement"] == pytest.approx(1 - found["full"] / found["as-is"], 1e-4)
    assert 0 < summary["largest_feedback_share"] < 0.5 and summary["bodies_diverged"] == 0
    page = (finished / "report.html").read_text()
    assert "<b>" not in page and "image/gif" in page


def test_matched_robots_move_like_the_reference_and_fail_as_built(series, tmp_path, nrd):
    nrd("reservoir", "--task", series, "--out", tmp_path, *SMALL, "--method=matching", *MATCHING)
    (cell,) = (tmp_path / "cells").iterdir()
    wanted = np.array(read(cell / "reference/reference.json")["trajectory"])
    moved = np.array(read(cell / "evaluation/full-0.json")["trajectory"])
    # The reference's Euler step puts it about one sample ahead.
    assert np.std(moved[1:] - wanted[:-1]) < 0.1 * np.std(wanted - wanted.mean(0))
    found = {variant: np.mean(values) for variant, values in scores(tmp_path).items()}
    assert found["full"] < found["as-is"] and found["full"] < 0.8 * found["trivial"]
    assert found["as-built"] > 1.5 * found["full"]
    assert read(tmp_path / "report.json")["summary"]["feedback_share"] > 0.9


def test_the_design_file_alone_gives_its_reported_score(finished):
    (file,) = (finished / "designs").iterdir()
    content, design = read(file), load_design(file)
    forecast, true = design(SERIES[:-10])[-98:], SERIES[-98:]
    nrmse = np.sqrt(np.mean((forecast - true) ** 2) / np.mean((true - design.input_mean) ** 2))
    assert nrmse == pytest.approx(content["score"], rel=0.02)
    assert content["score"] in scores(finished)["full"] and content["lag"] == 10
    assert content["tolerances"]["young_modulus"] == 0.05 and content["control_rate"] <= 1000.001
    both = design(np.stack([SERIES[:50], SERIES[50:100]])[..., None])
    np.testing.assert_allclose(both[1, :, 0], design(list(SERIES[50:100])), atol=1e-6)


def test_a_network_that_ran_away_is_counted_with_the_trivial_score(finished, tmp_path, nrd):
    (file,) = shutil.copytree(finished, tmp_path / "run").glob("cells/*/matching/matching.json")
    figures = read(file)
    figures["scores"]["filter-bank"][0] = None
    file.write_text(json.dumps(figures))
    nrd("report", "--out", tmp_path / "run")
    entries = {each["variant"]: each for each in read(tmp_path / "run/report.json")["reservoir"]}
    assert entries["filter-bank"]["diverged"] == 1
    assert entries["filter-bank"]["scores"][0] == entries["trivial"]["mean"]


def test_a_design_names_bad_inputs_and_a_damaged_file(finished, tmp_path):
    (file,) = (finished / "designs").iterdir()
    for inputs, message in (np.ones((9, 2)), r"\(samples, 1\)"), ([0, np.nan], "not finite"):
        with pytest.raises(UserError, match=message):
            load_design(file)(inputs)
    for change in {"rest": [0.0]}, {"robots": []}, {"sample_period": 0}, {"readout": {}}:
        (broken := tmp_path / "broken.json").write_text(json.dumps(read(file) | change))
        with pytest.raises(UserError, match=r"broken\.json"):
            load_design(broken)


def test_a_killed_run_goes_on_to_the_same_result(finished, series, tmp_path, nrd, start_nrd):
    arguments = "reservoir", "--task", series, "--out", tmp_path, *SMALL
    process = start_nrd(*arguments, until=lambda: any(tmp_path.glob("cells/*/matching/last.ckpt")))
    process.send_signal(signal.SIGKILL)
    process.wait()
    nrd("reservoir", "--out", tmp_path)
    assert scores(tmp_path) == scores(finished)


def test_a_changed_setting_redoes_only_what_depends_on_it(finished, tmp_path, nrd):
    folder = shutil.copytree(finished, tmp_path / "moved")
    nrd("reservoir", "--out", folder, "--evaluation.tolerance=0.5")
    assert [path.name for path in folder.glob("superseded/*/cells/*/*")] == ["evaluation"]
    assert "holds a reservoir study" in nrd("run", "--out", folder, status=2)


@pytest.mark.parametrize("file", ["matching/last.ckpt", "evaluation/full-1.json"])
def test_a_deleted_file_is_made_again(finished, tmp_path, nrd, file):
    folder = shutil.copytree(finished, tmp_path / "moved")
    (path,) = folder.glob(f"cells/*/{file}")
    path.unlink()
    nrd("reservoir", "--out", folder)
    assert path.exists() and scores(folder) == scores(finished)


def test_an_edited_series_leaves_no_old_cell_in_the_report(finished, series, tmp_path, nrd):
    folder = shutil.copytree(finished, tmp_path / "moved")
    levels = np.random.default_rng(0).normal(size=400)  # which nothing can forecast
    rows = (f"{t},{x}\n" for t, x in enumerate(levels) if t != 50)
    (edited := tmp_path / series.name).write_text("time,level\n" + "".join(rows))
    nrd("reservoir", "--out", folder, "--task", edited, "--size=6")
    output, report = nrd("report", "--out", folder), read(folder / "report.json")
    assert {entry["size"] for entry in report["reservoir"]} == {6}
    assert [file.stem[-1] for file in folder.glob("designs/*")] == ["6"]
    assert list(folder.glob("superseded/*/designs/*-3.json"))
    assert "do no better than the trivial baseline" in output
    assert "Joined up over 1 gaps" in (folder / "report.html").read_text()


def test_an_edited_config_counts_and_is_never_rewritten(finished, tmp_path, nrd):
    folder = shutil.copytree(finished, tmp_path / "moved")
    config = folder / "config.yaml"
    config.write_text(
        edited := "# mine\n" + config.read_text().replace("halvings: 4", "halvings: 3")
    )
    assert "evaluation.halvings changed" in nrd("reservoir", "--out", folder)
    assert config.read_text() == edited


def test_a_stored_format_1_run_still_opens(fixtures, tmp_path, nrd):
    shutil.unpack_archive(fixtures / "reservoir-format-1.zip", folder := tmp_path / "run")
    stored = scores(folder)
    for command in "report", "reservoir":
        (folder / "report.json").unlink()
        assert "stale" not in nrd(command, "--out", folder)
        assert scores(folder) == stored
    series = mackey_glass(10_000)[8000:]
    forecast, true = load_design(folder / "designs/mackey-glass-3.json")(series[:-84]), series[284:]
    nrmse = np.sqrt(np.mean((forecast[200:] - true) ** 2) / np.mean(true**2))
    assert [nrmse] == pytest.approx(stored["full"], rel=0.05)
    nrd("reservoir", "--out", folder, "--evaluation.halvings=5")  # from the stored checkpoint
    assert scores(folder)["full"] == pytest.approx(stored["full"], rel=0.02)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--task=lorenz"], "lorenz96"),
        (["--size=7"], "multiple of 3"),
        (["--task=missing.csv"], "missing.csv does not exist"),
        (["--task=adiac", "--data=nowhere"], "nowhere does not exist"),
        (["--body.bounds.length=[0.5,0.1]"], "lowest value first"),
        (["--matching.step=5"], "matching.steps"),
        (["--matching.samples=1000000000"], "matching.samples"),
        (["--method=matching", "--size=60"], "up to 48"),
        (["--build.tolerances.radius=5"], "build.tolerances.radius"),
        (["--body.bounds.young_modulus=[100000,100000]"], "No material"),
        (["--method=matching", "--build.control_rate=2"], "build.control_rate"),
        (["--starts=1000000"], "starts"),
        (["--evaluation.longest_step=1e-12"], "evaluation.longest_step"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(nrd, tmp_path, arguments, message):
    assert message in nrd("reservoir", "--out", tmp_path / "run", *arguments, status=2)
    assert not (tmp_path / "run").exists()
