"""Which column a name means, whose rows it holds, and on which clock."""

import json
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nrd.core.errors import UserError
from nrd.datamodules.logs.table import Column

N = np.arange(200)
T = N / 10
V, U = np.round(np.sin(T), 4), N % 7 - 3.0


def assert_clean(store, columns, v="v", u="u"):
    assert store.rate == 10
    assert columns[v] == pytest.approx(V, abs=1e-6) and list(columns[u]) == list(U)


def test_values_follow_their_joint_in_an_echoed_topic(load):
    late = T >= 10
    echoed = {
        "%time": 1_700_000_000 * 10**9 + N * 10**8,
        "field.name0": np.where(late, "grip", "lift"),
        "field.name1": np.where(late, "lift", "grip"),
        "field.position0": np.where(late, 9, V),
        "field.position1": np.where(late, V, 9),
        "field.effort0": np.where(late, 9, U),
        "field.effort1": np.where(late, U, 9),
    }
    assert_clean(*load(echoed, state="v=position0", action="u=effort0"))
    assert_clean(*load(echoed, state="v=position.lift", action="u=effort.lift"))


def test_two_sensors_in_one_table_are_not_blended(load):
    which = np.tile([0, 1], len(T))
    rows = {"time": T.repeat(2) + which / 1000, "instance": which, "u": U.repeat(2)}
    rows["v"] = V.repeat(2) + 5 * which
    with pytest.raises(UserError, match=r"'instance' tells apart.*--keep instance==0"):
        load(rows)
    assert_clean(*load(rows, "--keep", "instance==0"))


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_large_ids_stay_apart(load, write, tmp_path, form):
    rows = {"time": T, "v": V, "u": U, "episode_id": 2**60 + N // 40}
    pq.write_table(pa.table(rows), tmp_path / "a.parquet")
    write("a.csv", rows)
    store, _ = load(tmp_path / f"a.{form}")
    assert [episode.rows for episode in store.select()] == [40] * 5
    _, columns = load(tmp_path / f"a.{form}", "--keep", f"episode_id!={2**60 + 1}")
    assert columns["v"] == pytest.approx(V[N // 40 != 1])


def test_a_whole_name_wins_over_the_end_of_another(load, write):
    write("one/odom.csv", {"time": T, "v": V})
    write("one/teleop.cmd.csv", {"time": T, "data": -U})
    assert_clean(*load(write("one/cmd.csv", {"time": T, "data": U}).parent, action="u=cmd.data"))


@pytest.mark.parametrize("names", ["header.stamp.secs header.stamp.nsecs", "sec nanosec"])
def test_seconds_and_nanoseconds_are_joined(load, names):
    stamp = dict(zip(names.split(), [1_700_000_000 + N // 10, N % 10 * 10**8], strict=True))
    assert_clean(*load(stamp | {"v": V, "u": U}))


GPX = '<?xml version="1.0"?>\n<gpx version="1.1"><trk><trkpt lat="45.1" lon="7.2"/></trk></gpx>'
MISTAKES = {
    r"'Ts' stays at 0.1.*--rate 10": {"u": U, "v": V, "Ts": [0.1] + [""] * 199},
    "clock 'time' is too coarse": {"time": [f"{1.7e9 + t:.8e}" for t in T], "v": V, "u": U},
    "seems to be a JSON array": json.dumps([{"time": t, "v": 1} for t in T]),
    "seems to be a GPX track": GPX,
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_refusal_names_the_cause(load, message):
    with pytest.raises(UserError, match=message):
        load(MISTAKES[message])


def test_only_what_is_used_must_be_readable(load, write, tmp_path):
    tensor = pa.FixedShapeTensorArray.from_numpy_ndarray(np.zeros((200, 80, 80), "u1"))
    ids = pa.array([uuid.UUID(int=int(n)).bytes for n in N], pa.uuid())
    rows = {"time": T, "v": V, "u": U, "image": tensor, "key": ids, "range": np.full(200, 3.4e38)}
    write("one/restarts.csv", {"time": T % 5, "load": V})
    pq.write_table(pa.table(rows), tmp_path / "one/a.parquet")
    (tmp_path / "one/broken.npz").write_bytes(b"no archive")
    assert_clean(*load(tmp_path / "one"))
    with pytest.raises(UserError, match="'image' holds no numbers"):
        load(tmp_path / "one", state="image")


def test_a_lerobot_dataset(load, tmp_path):
    (tmp_path / "set/meta").mkdir(parents=True)
    (tmp_path / "set/meta/info.json").write_text('{"fps": 10}')
    (folder := tmp_path / "set/data/chunk-000").mkdir(parents=True)
    for index, rows in enumerate(N.reshape(5, 40)):
        episode = {
            "observation.state": [[v, -v] for v in V[rows]],
            "action": [[u] for u in U[rows]],
            "timestamp": T[:40].astype("f4"),
            "episode_index": [index] * 40,
            "frame_index": N[:40],
        }
        pq.write_table(pa.table(episode), folder / f"episode_{index:06}.parquet")
    store, columns = load(tmp_path / "set", state="v=observation.state", action="u=action")
    assert_clean(store, columns, "v_0", "u_0")
    assert len(store.episodes) == 5


def test_dropped_columns_are_not_unpacked(load, monkeypatch):
    rows, written, append = 20_000, [], Column.append

    def counting(column, values):
        written.append(0 if column.skipped else len(values))
        append(column, values)

    monkeypatch.setattr(Column, "append", counting)
    wide = {f"tyre_{n}": np.ones(rows, int) for n in range(50)}
    times = np.arange(rows) / 10
    store, _ = load({"time": times, "v": np.sin(times), "u": times % 3, **wide}, "--drop", "tyre_*")
    assert list(store.channels) == ["v", "u"] and sum(written) < 15 * rows
