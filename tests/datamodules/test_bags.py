"""ROS bags, as rosbags writes them."""

import sqlite3

import numpy as np
import pytest

from nrd.core.errors import UserError

pytest.importorskip("rosbags")
from rosbags import rosbag1, rosbag2, typesys

N = np.arange(200)
V, U = np.round(np.sin(N / 10), 4), N % 7 - 3.0
START = 1_700_000_000 * 10**9
RECEIVED = START + N * 10**8
DEFINITIONS = {"car/msg/Speed": "std_msgs/Header header\nfloat64 v", "car/msg/Drive": "float64 u"}
TYPES = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE)
for name, definition in DEFINITIONS.items():
    TYPES.register(typesys.get_types_from_msg(definition, name))


def make(name, *fields):
    return TYPES.types[name.replace("/", "/msg/")](*fields)


def stamp(nanoseconds):
    return make("builtin_interfaces/Time", *divmod(int(nanoseconds), 10**9))


def header(nanoseconds):
    return make("std_msgs/Header", stamp(nanoseconds), "base")


def speeds(stamps=RECEIVED):
    return [make("car/Speed", header(moment), v) for moment, v in zip(stamps, V, strict=True)]


DRIVE = [make("car/Drive", u) for u in U]


def write_bag(path, topics, packed=False, plugin="SQLITE3"):
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[plugin])
    if packed:
        writer.set_compression(rosbag2.CompressionMode.FILE, rosbag2.CompressionFormat.ZSTD)
    with writer:
        for topic, messages in topics.items():
            kind = messages[0].__msgtype__
            connection = writer.add_connection(topic, kind, typestore=TYPES)
            for moment, message in zip(RECEIVED, messages, strict=True):
                writer.write(connection, int(moment), TYPES.serialize_cdr(message, kind))
    return path


def change(bag, statement):
    with sqlite3.connect(next(bag.glob("*.db3"))) as database:
        database.execute(statement)
    database.close()


def assert_clean(store, columns):
    assert store.rate == 10
    assert columns["v"] == pytest.approx(V, abs=1e-5) and list(columns["u"]) == list(U)


def test_a_trajectory_follows_its_joint_names(load, tmp_path):
    def trajectory(step):
        order, empty = (-1) ** step, np.empty(0)
        positions = np.array([U[step], 9])[::order].copy()
        soon = make("builtin_interfaces/Duration", 0, 0)
        point = make("trajectory_msgs/JointTrajectoryPoint", positions, empty, empty, empty, soon)
        return make("trajectory_msgs/JointTrajectory", header(0), ["hip", "knee"][::order], [point])

    bag = write_bag(
        tmp_path / "a", {"/speed": speeds(), "/goal": list(map(trajectory, range(200)))}
    )
    assert_clean(*load(bag, action="u=positions.hip"))


@pytest.mark.parametrize("offset_s", [-2, 3600])
def test_a_topic_without_a_header_moves_to_the_robots_clock(load, tmp_path, offset_s):
    topics = {"/speed": speeds(RECEIVED + offset_s * 10**9), "/drive": DRIVE}
    assert_clean(*load(write_bag(tmp_path / "a", topics), "--time", "header.stamp"))


@pytest.mark.parametrize("options", [[], ["--time", "header.stamp"]])
def test_a_simulators_clock_is_obeyed(load, tmp_path, options):
    simulated = 10**9 + N * 5 * 10**7  # at half speed
    clock = [make("rosgraph_msgs/Clock", stamp(moment)) for moment in simulated]
    topics = {"/clock": clock, "/speed": speeds(simulated), "/drive": DRIVE}
    store, columns = load(write_bag(tmp_path / "a", topics), *options)
    assert store.rate == 20 and list(columns["u"]) == list(U)


def test_stamps_from_two_clocks_are_asked_about(load, tmp_path):
    late = [make("car/Speed", header(t - 2 * 10**9), u) for t, u in zip(RECEIVED, U, strict=True)]
    bag = write_bag(tmp_path / "a", {"/speed": speeds(), "/drive": late})
    roles = {"state": "v=speed.v", "action": "u=drive.v"}
    with pytest.raises(UserError, match="--clock-offset drive=2"):
        load(bag, "--time", "header.stamp", **roles)
    assert_clean(*load(bag, "--time", "header.stamp", "--clock-offset", "drive=2", **roles))


def test_ros_1_names_with_capitals(load, tmp_path):
    types, kind = typesys.get_typestore(typesys.Stores.EMPTY), "car/msg/State"
    types.register(typesys.get_types_from_msg("float64 Vx", "car/msg/wheelData"))
    types.register(typesys.get_types_from_msg("car/wheelData Left\nfloat64 PWM", kind))
    with rosbag1.Writer(tmp_path / "a.bag") as writer:
        connection = writer.add_connection("/state", kind, typestore=types)
        for moment, v, u in zip(RECEIVED, V, U, strict=True):
            message = types.types[kind](types.types["car/msg/wheelData"](v), u)
            writer.write(connection, int(moment), types.serialize_ros1(message, kind))
    assert_clean(*load(tmp_path / "a.bag", state="v=Left.Vx", action="u=PWM"))


@pytest.mark.parametrize("plugin", ["SQLITE3", "MCAP"])
def test_a_compressed_bag_and_its_file(load, tmp_path, plugin):
    bag = write_bag(tmp_path / "a", {"/speed": speeds(), "/drive": DRIVE}, True, plugin)
    assert_clean(*load(bag))
    assert_clean(*load(next(bag.glob("*.zstd"))))


def test_an_mcap_file_of_another_profile(load, tmp_path):
    bag = write_bag(tmp_path / "a", {"/speed": speeds()}, plugin="MCAP")
    file = next(bag.glob("*.mcap"))
    file.write_bytes(file.read_bytes().replace(b"ros2", b"ros1", 1))
    with pytest.raises(UserError, match="without the ros2 profile"):
        load(file)


def test_unused_topics_need_not_be_readable(load, tmp_path):
    def frames(moment):
        shift = make("geometry_msgs/Vector3", 0, 0, 0)
        pose = make("geometry_msgs/Transform", shift, make("geometry_msgs/Quaternion", 0, 0, 0, 1))
        both = [make("geometry_msgs/TransformStamped", header(moment), n, pose) for n in "ab"]
        return make("tf2_msgs/TFMessage", both)

    topics = {"/other": speeds(), "/tf": list(map(frames, RECEIVED))}
    bag = write_bag(tmp_path / "a", topics | {"/speed": speeds(), "/drive": DRIVE})
    change(bag, "UPDATE messages SET data = x'000100' WHERE topic_id = 1")
    assert_clean(*load(bag, "--time", "header.stamp"))
    with pytest.raises(UserError, match=r"Cannot read a \(/other\)"):
        load(bag, state="other.v")


def test_a_bag_without_definitions_takes_msg_files(load, tmp_path):
    bag = write_bag(tmp_path / "a", {"/speed": speeds(), "/drive": DRIVE})
    change(bag, "DELETE FROM message_definitions")
    with pytest.raises(UserError, match=r"does not define car/msg/\w+.*--messages"):
        load(bag)
    (folder := tmp_path / "car/msg").mkdir(parents=True)
    for name, definition in DEFINITIONS.items():
        (tmp_path / f"{name}.msg").write_text(definition)
    assert_clean(*load(bag, "--messages", folder))


def test_a_bare_topic_lists_its_fields(load, tmp_path):
    bag = write_bag(tmp_path / "a", {"/speed": speeds(), "/drive": DRIVE})
    with pytest.raises(UserError, match=r"Choose from its fields: .*speed\.v"):
        load(bag, state="/speed")
