import sys
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.spatial.transform import Rotation

from nrd.core.errors import UserError

T = np.arange(100) / 10
V, U = np.round(np.sin(T), 4), np.arange(100) % 7 - 3.0


def text(times=T, states=V, actions=U, header="time,v,u"):
    return "".join([f"{header}\n", *map("{},{},{}\n".format, times, states, actions)])


CLEAN = text()
BODY = CLEAN.partition("\n")[2]


def assert_clean(store, columns, v="v", u="u"):
    assert store.rate == 10
    assert columns[v] == pytest.approx(V, abs=1e-6) and list(columns[u]) == list(U)


FORMS = {
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "aligned": "% time (s)  v (m/s)  u\n" + BODY.replace(",", "   "),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "cp1252": ("Prüfstand 3\n\n# Time [s],V [°C],U\n" + BODY).replace("\n", "\r").encode("cp1252"),
    "units row": "rate,10\ntime,v,u\ns,m/s,N\n" + BODY,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "cut short": CLEAN + "10.0,0.",
    "ms": text(np.arange(100) * 100, header="t_ms,v,u"),
    "epoch ns": text(1_700_000_000 * 10**9 + np.arange(100) * 10**8),
    "dates": text([datetime.fromtimestamp(1.7e9 + t, UTC).isoformat() for t in T]),
    "topic rows": "t,v,u\n" + "".join(map("{0},{1},\n{0},,{2}\n".format, T, V, U)),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_read_like_a_clean_file(load, form):
    assert_clean(*load(FORMS[form]))


MISTAKES = {
    r"line 12, column 'v'.*#DIV": CLEAN.replace("\n1.0,0.8415", "\n1.0,#DIV/0!"),
    "line 12 has 2 cells": CLEAN.replace("\n1.0,0.8415", "\n1.0"),
    "--time-unit": text(2 * 10**9 + np.arange(100) * 4000),
    "--columns": BODY,
    "--decimal": text(np.arange(100), ['"1,234"'] * 100, [0] * 100),
    "--rate": text(header="a,v,u"),
    "--time none": text(T.round(), header="t_s,v,u"),
    "Did you mean 'vv'": text(header="time,vv,u"),
    "is empty": "",
    "no rows": "time,v,u\n",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_what_is_unclear_is_refused(load, message):
    with pytest.raises(UserError, match=message):
        load(MISTAKES[message])


def test_jitter_a_hole_and_a_restart_give_three_even_segments(load):
    ticks = np.concatenate([np.arange(100), np.arange(120, 220), np.arange(100)])
    times = (ticks + np.random.default_rng(0).uniform(-0.1, 0.1, 300)) / 10
    store, _ = load(text(times, 2 * times, ticks))
    starts = [entry["start_s"] for entry in store.source.episodes.values()]
    assert store.rate == 10 and starts[:3] == pytest.approx(times[::100])
    for episode in store.select():
        assert np.diff(store.read(episode)["v"]) == pytest.approx(0.2, abs=1e-5)


def test_angles_are_unwrapped_before_resampling(load):
    log = text(states=(170 + 20 * T + 180) % 360 - 180, header="time,v (deg),u")
    _, columns = load(log, "--angles", "v", "--rate", 20)
    assert columns["v"] == pytest.approx(np.radians(170 + np.arange(199)), abs=1e-5)


def test_an_action_on_another_clock_is_never_taken_from_the_future(load, tmp_path):
    (folder := tmp_path / "one").mkdir()
    np.savetxt(folder / "odom.csv", np.c_[T, V], header="t v")
    np.savetxt(folder / "command.csv", [[0, 0], [3.04, 1], [3.17, 0]], header="t(s) u")
    assert list(np.flatnonzero(load(folder)[1]["u"])) == [31]


def test_runs_in_one_file_never_mix(load):
    log = "".join(text(states=[run] * 100) for run in range(5))
    store, _ = load(log, "--time", "none", "--rate", 10)
    assert [set(store.read(episode)["v"]) for episode in store.select()] == [{n} for n in range(5)]


def test_a_filter_is_parsed_and_never_evaluated(load):
    assert load(CLEAN, "--keep", "time >= 2.5")[1]["v"] == pytest.approx(V[25:])
    with pytest.raises(UserError, match="must compare with a number"):
        load(CLEAN, "--keep", "v>abs(1)")


def test_quaternions_agree_with_scipy(load, tmp_path):
    angles = np.c_[T, 0.5 * V, -0.3 * V]
    q = Rotation.from_euler("ZYX", angles).as_quat()
    np.savez(tmp_path / "a.npz", t=T, q=q, u=U[:-1], junk=np.array([{}, {}]))
    options = "--quaternion", "q_0,q_1,q_2,q_3"
    _, columns = load(tmp_path / "a.npz", *options, state="yaw,pitch,roll")
    assert np.c_[columns["yaw"], columns["pitch"], columns["roll"]] == pytest.approx(
        angles, abs=1e-5
    )


def test_stacked_arrays_are_runs(load, tmp_path):
    np.savez(tmp_path / "a.npz", v=np.c_[V, V].reshape(5, 20, 2), u=U.reshape(5, 20))
    store, columns = load(tmp_path / "a.npz", "--rate", 10)
    assert_clean(store, columns, "v_1")
    assert len(store.episodes) == 5


def test_parquet_lists_structs_and_timestamps(load, tmp_path):
    stamps = pa.array(np.arange(100) * 100, pa.timestamp("ms"))
    table = pa.table({"at": stamps, "v": [[0, v] for v in V], "command": [{"u": u} for u in U]})
    pq.write_table(table, tmp_path / "a.parquet")
    assert_clean(*load(tmp_path / "a.parquet"), v="v_1")


def test_the_layout_that_the_paper_describes(load, tmp_path):
    for split, count in {"train": 5, "val": 1}.items():
        (tmp_path / "set" / split).mkdir(parents=True)
        columns = {
            "episode_id": pa.array(np.repeat(list("abcde")[:count], 100)).dictionary_encode(),
            "split": pa.array([split] * 100 * count).dictionary_encode(),
            "time_s": 2.5 + np.arange(100 * count) / 10,
            "v_mps": np.tile(V, count).astype("f4"),
            "u": np.tile(U, count).astype("f4"),
        }
        pq.write_table(pa.table(columns), tmp_path / "set" / split / "0.parquet")
    store, _ = load(tmp_path / "set", state="v_mps")
    assert [episode.split for episode in store.select()] == ["train"] * 4 + ["test", "validation"]
    assert store.channels["v_mps"] == "m/s"


@pytest.mark.parametrize("kind", ["ROS1", "SQLITE3", "MCAP"])
def test_bags(load, tmp_path, kind):
    pytest.importorskip("rosbags")
    from rosbags import rosbag1, rosbag2, typesys

    if kind == "ROS1":
        types, path = typesys.get_typestore(typesys.Stores.ROS1_NOETIC), tmp_path / "a.bag"
        writer, pack = rosbag1.Writer(path), types.serialize_ros1
    else:
        types, path = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE), tmp_path / "a"
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[kind])
        pack = types.serialize_cdr
    name = "geometry_msgs/msg/Twist"
    twist, vector = types.types[name], types.types["geometry_msgs/msg/Vector3"]
    with writer:
        for topic, values, early in [("/cmd_vel", U, 3 * 10**7), ("/speed", V, 0)]:
            connection = writer.add_connection(topic, name, typestore=types)
            for step, value in enumerate(values):
                message = twist(vector(value, 0, 0), vector(0, 0, 0))
                writer.write(connection, 10**18 + step * 10**8 - early, pack(message, name))
    for log in [path, *path.glob("*.mcap")]:
        assert_clean(*load(log, state="v=/speed/linear/x", action="u=cmd_vel.linear.x"))
    with pytest.raises(UserError, match="could mean"):
        load(path, state="linear.x")


def test_a_bag_names_the_extra_that_it_needs(load, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rosbags", None)
    (tmp_path / "a.bag").touch()
    with pytest.raises(UserError, match=r"\[rosbags\]"):
        load(tmp_path / "a.bag")


def test_joints_are_found_by_name_and_timed_by_their_stamps(load, tmp_path):
    pytest.importorskip("rosbags")
    from rosbags import rosbag2, typesys

    types, name = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE), "sensor_msgs/msg/JointState"
    with rosbag2.Writer(tmp_path / "a", version=9) as writer:
        connection = writer.add_connection("/joints", name, typestore=types)
        for step in range(100):
            stamp = types.types["builtin_interfaces/msg/Time"](step // 10, step % 10 * 10**8)
            header, order = types.types["std_msgs/msg/Header"](stamp, "base"), (-1) ** step
            position, effort = np.array([[V[step], 9], [U[step], 9]])[:, ::order].copy()
            joints = ["hip", "knee"][::order]
            message = types.types[name](header, joints, position, np.empty(0), effort)
            writer.write(connection, 10**18 + step**2, types.serialize_cdr(message, name))
    roles = {"state": "v=position.hip", "action": "u=effort.hip"}
    assert_clean(*load(tmp_path / "a", "--time", "header.stamp", **roles))


@pytest.mark.parametrize("suffix", ["parquet", "npz", "csv.gz", "xlsx", "bag", "mcap", "db3"])
def test_a_damaged_file_is_named(load, tmp_path, suffix):
    (path := tmp_path / f"broken.{suffix}").write_bytes(np.random.default_rng(0).bytes(4000))
    with pytest.raises(UserError, match="broken"):
        load(path)
