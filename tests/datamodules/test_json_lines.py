"""JSON lines, against the same data as CSV."""

import gzip
import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from nrd.core.errors import UserError

N = np.arange(200)
T, V, U = N / 10, np.round(np.sin(N / 10), 4), N % 7 - 3.0


def lines(records):
    return [json.dumps(record) + "\n" for record in records]


def rows(**columns):
    cells = zip(*(np.asarray(values).tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in cells]


LINES = lines(rows(time=T, v=V, u=U))
TEXT = "".join(LINES)


@pytest.fixture
def save(tmp_path):
    def run(content, name="log.jsonl"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else "".join(content).encode())
        return path

    return run


def assert_clean(store, columns):
    assert store.rate == 10
    assert columns["v"] == pytest.approx(V, abs=1e-5) and list(columns["u"]) == list(U)


FORMS = {
    "plain.jsonl": TEXT,
    "packed.ndjson.gz": gzip.compress(TEXT.encode()),
    "windows.json": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "powershell.txt": TEXT.encode("utf-16"),
    "spaced.log": "\n" + TEXT.replace("\n", "\n \n"),
    "unended.jsonl": TEXT.rstrip(),
    "power_lost.jsonl": TEXT + '{"time": 20.0, "v": 0.' + "\0" * 4096,
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_of_the_file(load, save, name):
    assert_clean(*load(save(FORMS[name], name)))


def test_a_last_line_that_was_cut_is_named(load, save, capsys):
    assert_clean(*load(save([*LINES, '{"time": 20.0, "v\n\n'])))
    assert "broken last line: log.jsonl, line 201" in capsys.readouterr().out


def test_nested_values_give_the_episodes_of_csv(load, save, monkeypatch):
    monkeypatch.setattr("nrd.datamodules.logs.json_lines.CHUNK_CELLS", 100)
    records = [
        {"time": t, "odom": {"v": [v, -v]}, "legs": [{"u": u}], "on": u > 0, "scan": [0] * 300}
        | ({"late": {"w": v}} if t >= 5 else {"late": None})
        for t, v, u in zip(T.tolist(), V.tolist(), U.tolist(), strict=True)
    ]
    flat = {"time": T, "odom.v_0": V, "odom.v_1": -V, "legs_0.u": U, "on": (U > 0) * 1}
    flat["late.w"] = np.where(T >= 5, V, np.nan)
    roles = {"state": "odom.v,late.w", "action": "legs_0.u,on"}
    store, columns = load(save(lines(records)), **roles)
    lengths = [len(store.read(episode)["on"]) for episode in store.select()]
    store, expected = load(flat, **roles)
    np.testing.assert_equal(columns, expected)
    assert lengths == [len(store.read(episode)["on"]) for episode in store.select()]


def test_sensors_at_their_own_rates(load, save):
    speeds = rows(time=T, sensor=["odom"] * 200, v=V)
    commands = rows(time=T[::4] - 0.01, sensor=["teleop"] * 50, u=U[::4])
    _, columns = load(save(lines(sorted(speeds + commands, key=lambda row: row["time"]))))
    count = len(columns["v"])
    assert count > 195 and columns["v"] == pytest.approx(V[:count], abs=1e-5)
    assert list(columns["u"]) == list(U[::4].repeat(4)[:count])


@pytest.mark.parametrize("nothing", [None, float("nan"), float("inf"), "NaN"])
def test_a_missing_value_is_interpolated(load, save, nothing):
    records = rows(time=T, v=V, u=U)
    records[50]["v"] = nothing
    assert load(save(lines(records)))[1]["v"][50] == pytest.approx((V[49] + V[51]) / 2)


START = datetime(2024, 5, 1, tzinfo=UTC)
CLOCKS = {
    "iso": [(START + timedelta(seconds=t)).isoformat() for t in T],
    "nanoseconds": 1_700_000_000_123_456_789 + N * 10**8,
    "split": [{"sec": 1_700_000_000 + n // 10, "nanosec": n % 10 * 10**8} for n in range(200)],
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_each_form_of_time(load, save, clock):
    assert_clean(*load(save(lines(rows(stamp=CLOCKS[clock], v=V, u=U)))))


def test_long_integers_keep_their_last_digit(load, save):
    runs = 1_700_000_000_123_456_789 + N // 40
    assert len(load(save(lines(rows(time=T, v=V, u=U, run=runs))))[0].episodes) == 5


def test_files_of_a_folder_are_aligned(load, save):
    save(lines(rows(time=T, v=V)), "one/odom.jsonl")
    save('{"robot": "a"}', "one/meta.json")
    assert_clean(*load(save(lines(rows(time=T, u=U)), "one/drive.ndjson").parent))


MISTAKES = {
    r"log.jsonl, line 4: Unterminated string .* character 15. Mend or": '{"time": 0.2, "v\n',
    "line 4: its values have no names": "[0.2, 1, 2]\n",
    "line 4: its values are nested over 32 deep": '{"a":' * 40 + "1" + "}" * 40 + "\n",
    "line 4, column 'v': 'fast' is no number": '{"time": 0.15, "v": "fast"}\n',
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_bad_line_is_named(load, save, message):
    with pytest.raises(UserError, match=message):
        load(save([*LINES[:2], "\n", MISTAKES[message], *LINES[2:]]))


@pytest.mark.parametrize("indent", [None, 2])
def test_one_json_document_is_refused(load, save, indent):
    with pytest.raises(UserError, match=r"one (whole JSON )?object"):
        load(save(json.dumps({"time": list(T), "v": list(V)}, indent=indent), "log.json"))
