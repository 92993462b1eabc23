"""Users' routes, from the file to the stored replay."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from nrd.app.cli import main
from nrd.datamodules.store import EpisodeStore
from nrd.rl.loading import load_training

ON_A_MAP = 342_369.123 + 4_984_896.456j
TIMES = np.arange(161) / 10
# Along an arc that sets off at 2 rad: 10 m forwards, and back again.
ALONG = 5 * (1 - np.cos(np.pi * TIMES / 8))
ARC = 15j * (1 - np.exp(1j * ALONG / 15)) * np.exp(2j)


def write(file, header, *columns):
    np.savetxt(file, np.column_stack(columns), "%.10f", ",", header=header, comments="")
    return file


@pytest.fixture(scope="module")
def shuttled(fixtures, tmp_path_factory):
    """A run with replays of the arc, from a file near 0, one on a map and one in degrees."""
    folder, on_map = tmp_path_factory.mktemp("routes"), ARC + ON_A_MAP
    degrees = 45 + ARC.imag / 111_131.78, 7 + ARC.real / 78_846.84
    files = [
        write(folder / "near.csv", "time,x,y", TIMES, ARC.real, ARC.imag),
        write(folder / "map.csv", "time,x,y", TIMES, on_map.real, on_map.imag),
        write(folder / "earth.csv", "time,lat,lon", TIMES, *degrees),
    ]
    paths = f"[{','.join(map(str, files))}]"
    options = [f"--transfer.references={paths}", f"--task.paths=[{files[1]}]"]
    config, run = str(fixtures / "shuttle.yaml"), folder / "run"
    assert main(["run", "--config", config, "--out", str(run), *options]) == 0
    return run


def replay(run, name):
    (file,) = (f for f in run.glob(f"transfer/*/*{name}.parquet") if "surrogate" not in str(f))
    return {key: np.array(values) for key, values in pq.read_table(file).to_pydict().items()}


@pytest.mark.parametrize(("name", "origin"), [("near", 0), ("map", ON_A_MAP), ("earth", 0)])
def test_a_vehicle_reverses_along_a_path_in_its_files_frame(shuttled, name, origin):
    rows = replay(shuttled, name)
    assert np.abs(rows["target_x"] + 1j * rows["target_y"] - origin - ARC).max() < 0.01
    assert np.abs(rows["x"] + 1j * rows["y"] - origin - ARC).max() < 0.15
    assert rows["yaw"] == pytest.approx(2 + ALONG / 15, abs=0.06) and rows["vx"].min() < -1.8


def test_the_classical_law_reverses_too(nrd, shuttled, tmp_path):
    law = "--classical.class_path=nrd.rl.tasks.tracking.PathFollower", "--classical.rounds=3"
    nrd("run", "--from", shuttled, "--out", tmp_path, *law, "--transfer.controllers=[classical]")
    (file,) = (f for f in tmp_path.glob("transfer/classical*/*near.*") if "surrogate" not in str(f))
    rows = {key: np.array(values) for key, values in pq.read_table(file).to_pydict().items()}
    assert np.abs(rows["x"] + 1j * rows["y"] - ARC).max() < 0.5


def test_degrees_come_back_only_for_a_file_that_had_them(shuttled):
    rows = replay(shuttled, "earth")
    assert (rows["latitude"] - 45) * 111_131.78 == pytest.approx(rows["y"], abs=1e-3)
    assert (rows["longitude"] - 7) * 78_846.84 == pytest.approx(rows["x"], abs=1e-3)
    assert "latitude" not in replay(shuttled, "map")


def test_the_frame_changes_no_score(shuttled):
    entries = json.loads((shuttled / "report.json").read_text())["transfer"]
    (episodes,) = (entry["per_episode"] for entry in entries if entry["plant"] == "simulator")
    near, *others = ([each["rmse_m"], each["cross_track_rmse_m"]] for each in episodes.values())
    assert others == [pytest.approx(near, rel=0.01)] * 2


def test_training_starts_on_a_route_face_ahead_also_where_it_reverses(shuttled):
    training = load_training(shuttled)
    setup, episodes = training.setup, training.episodes
    protocol, path = setup.task.protocol, setup.task.interface.reference
    cases = protocol.training_cases(episodes, torch.Generator().manual_seed(0))
    own = cases.select(cases.memory["cursor"] >= len(cases.tables["paths"]) - 161 - 15)
    row = own.memory["cursor"] - own.memory["cursor"].min()
    yaw, vx = own.start[:, path.pose[2]].numpy(), own.start[:, path.velocity[0]].numpy()
    assert np.median(np.abs(yaw - 2 - ALONG[row] / 15)[row > 80]) < 0.1
    assert np.median(np.abs(vx - np.gradient(ALONG, 0.1)[row])[row > 80]) < 0.2


def test_a_replay_from_an_earlier_reading_is_stale_only_if_that_differed(nrd, shuttled, tmp_path):
    run = shutil.copytree(shuttled, tmp_path / "run")
    for bulge, folder in zip([0.0, 0.2], sorted(run.glob("transfer/*")), strict=True):
        store = EpisodeStore.open(folder)
        store.source.reading, episode = 0, store.select()[0]
        rows = store.read(episode)
        store.add(episode, rows | {"target_x": 7 + rows["target_x"] + bulge * np.sin(TIMES)})
    output = nrd("transfer", "--out", run)
    assert output.count("is stale") == output.count("surrogate is stale (near.csv now reads") == 1


def test_a_vehicle_whose_data_lacks_reversing_refuses_it(nrd, run, tmp_path):
    file = write(tmp_path / "back.csv", "time,x,y", TIMES, ARC.real, ARC.imag)
    output = nrd("transfer", "--out", run, f"--transfer.references=[{file}]", status=2)
    assert "back.csv, line 82: the path turns back" in output and "no reversing" in output
    assert "paths" not in nrd("report", "--out", run)
