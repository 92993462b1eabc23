"""PX4's ULog, written byte by byte as the format lays it out."""

import struct
import sys

import numpy as np
import pytest

from nrd.core.errors import UserError

pytest.importorskip("pyulog")

N = np.arange(200)
V, U, YAW = np.round(np.sin(N / 10), 4), N % 7 - 3.0, N / 100 - 1
BOOT_US = 1_000_000_000  # as large as an epoch in seconds
TIMES_US = BOOT_US + N * 100_000
FORMATS = [
    "speed:uint64_t timestamp;uint64_t timestamp_sample;float v;uint8_t[4] _padding0;",
    "motor:float u;bool armed;uint8_t[3] _padding0;",
    "drive:uint64_t timestamp;motor[2] motors;char[4] label;",
    "attitude:uint64_t timestamp;float[4] q;",
]
TOPICS = [("speed", 0), ("speed", 1), ("drive", 0), ("attitude", 0)]
ROLES = {"state": "v=speed.v", "action": "u=motors_1.u"}


def message(kind, payload):
    return struct.pack("<Hc", len(payload), kind.encode()) + payload


def data(topic, layout, *values):
    return message("D", struct.pack("<H" + layout, topic, *values))


def samples(n):
    """One step: the attitude at twice the rate of the rest. Padding at the end is not logged."""
    now = TIMES_US[n]
    yield data(0, "QQf", now, now - 1000, V[n])
    yield data(1, "QQf", now, now - 1000, -V[n])
    yield data(2, "Qf?3xf?3x4s", now, 0, False, U[n], True, b"left")
    for half in (0, 1):
        yaw = YAW[n] + half / 200
        yield data(3, "Q4f", now + half * 50_000, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2))


HEAD = b"".join(
    [
        b"ULog\x01\x12\x35\x01" + struct.pack("<Q", BOOT_US),
        message("B", bytes(40)),
        *(message("F", text.encode()) for text in FORMATS),
        *(
            message("A", struct.pack("<BH", instance, topic) + name.encode())
            for topic, (name, instance) in enumerate(TOPICS)
        ),
    ]
)
STEPS = [b"".join(samples(n)) for n in N]


@pytest.fixture
def save(tmp_path):
    def run(*parts):
        (path := tmp_path / "flight.ulg").write_bytes(b"".join(parts))
        return path

    return run


@pytest.mark.parametrize("options", [[], ["--time", "timestamp"], ["--time", "timestamp_sample"]])
def test_topics_share_a_clock_in_microseconds(load, save, options):
    store, columns = load(save(HEAD, *STEPS), *options, **ROLES)
    assert store.rate == 10 and len(columns["v"]) >= 199
    assert columns["v"] == pytest.approx(V[: len(columns["v"])], abs=1e-5)
    assert list(columns["u"]) == list(U[: len(columns["u"])])
    assert not [name for name in columns if "padding" in name or "label" in name]


def test_a_second_instance_has_its_number(load, save):
    _, columns = load(save(HEAD, *STEPS), **ROLES | {"state": "v=speed_1.v"})
    assert columns["v"] == pytest.approx(-V, abs=1e-5)


@pytest.mark.parametrize("parts", ["attitude.q", "q_0,q_1,q_2,q_3", "q[1],q[2],q[3],q[0]"])
def test_the_scalar_of_a_quaternion_is_first(load, save, parts):
    roles = ROLES | {"state": "v=speed.v,yaw,attitude.q"}
    _, columns = load(save(HEAD, *STEPS), "--quaternion", parts, **roles)
    assert columns["yaw"] == pytest.approx(YAW, abs=1e-5)
    assert columns["attitude.q_0"] == pytest.approx(np.cos(YAW / 2), abs=1e-5)


def test_a_dropout_is_cut_out(load, save, capsys):
    dropout = message("O", struct.pack("<H", 900))
    _, columns = load(save(HEAD, *STEPS[:90], dropout, *STEPS[99:]), **ROLES)
    assert columns["v"] == pytest.approx(np.r_[V[:90], V[99:]], abs=1e-5)
    assert "lost 900 ms" in capsys.readouterr().out


@pytest.mark.parametrize("end", [STEPS[150][:2], STEPS[150][:12], bytes(512)])
def test_a_crash_leaves_what_was_written(load, save, end):
    _, columns = load(save(HEAD, *STEPS[:150], end), **ROLES)
    assert columns["v"] == pytest.approx(V[:150], abs=1e-5)


@pytest.mark.parametrize(
    ("size", "cause"), [(10, "Cannot read flight.ulg"), (100, "holds no samples")]
)
def test_a_file_that_ends_before_its_data(load, save, size, cause):
    with pytest.raises(UserError, match=cause):
        load(save(HEAD[:size]))


def test_the_extra_is_named(load, save, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyulog", None)
    with pytest.raises(UserError, match=r"\[ulog\]"):
        load(save(HEAD, *STEPS))
