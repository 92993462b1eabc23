"""However a table is written, it imports to the same episodes. Past a limit, it is refused."""

import gzip
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.signal import lfilter

CLOCKS = [
    ("time", lambda ms: f"{ms / 1000:.3f}"),
    ("Time [s]", lambda ms: f"{ms / 1000 + 5000:.3f}"),
    ("t_ms", str),
    ("time (us)", lambda ms: str(1000 * ms + 77)),
    ("timestamp", lambda ms: f"{1.7e9 + ms / 1000:.3f}"),
    ("timestamp", lambda ms: str(1_700_000_000_000 + ms)),
    ("stamp", lambda ms: str((1_700_000_000_000 + ms) * 10**6)),
    ("date", lambda ms: str(np.datetime64(1_700_000_000_000 + ms, "ms"))),
]


def written(rng, path, columns):
    """The columns of text in a file of a random form."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    separator, decimal = pick((",", "."), (";", "."), (";", ","), ("\t", ","), ("|", "."))
    names, quote = rng.permutation(list(columns)), pick("", "", '"')
    rows = [names, *zip(*(columns[name] for name in names), strict=True)]
    lines = [separator.join(quote + c.replace(".", decimal) + quote for c in row) for row in rows]
    lines = [*pick([], ["Prüfstand 3", ""], ["# logger 2"]), *lines, *pick([], [""], ["", ""])]
    content = pick("\n", "\r\n").join(lines).encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))
    path = path.with_suffix(pick(".csv", ".txt", ".csv.gz"))
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


@pytest.mark.parametrize("seed", range(40))
def test_any_form_of_a_table_gives_the_same_episodes(load, tmp_path, seed):
    rng = np.random.default_rng(seed)
    step_ms, lengths = int(rng.choice([10, 20, 50])), rng.integers(70, 90, 5)
    parts = np.repeat(np.arange(5), lengths)
    ticks = np.arange(len(parts)) + 30 * parts  # a gap between any two parts
    u = rng.uniform(-1, 1, len(parts)).round(3)
    v = lfilter([0, 0.3], [1, -0.9], u).round(5)
    yaw = 0.05 * np.arange(len(parts)) + 0.1 * v

    moments = np.arange(ticks[-1] + 1) if rng.random() < 0.5 else ticks  # gaps as empty rows
    row_at = dict(zip(ticks, range(len(ticks)), strict=True))
    empty, style = rng.choice(["", "nan", "NA"]), rng.choice(["{:.7f}", "{:.8e}"])

    def cells(values):
        return [style.format(values[row_at[tick]]) if tick in row_at else empty for tick in moments]

    clock, spell = CLOCKS[seed % len(CLOCKS)]
    wrapped = np.angle(np.exp(1j * yaw))
    angles = [("yaw", wrapped), ("Yaw (deg)", np.degrees(wrapped)), ("yaw [°]", np.degrees(yaw))]
    heading, angle = angles[rng.integers(3)]
    columns = {
        clock: [spell(int(tick) * step_ms) for tick in moments],
        rng.choice(["v", "V (m/s)", "v [m/s]"]): cells(v),
        heading: cells(angle),
        "u": cells(u),
    }
    store, found = load(written(rng, tmp_path / "a", columns), "--angles", "yaw", state="v,yaw")
    assert store.rate == 1000 / step_ms
    assert set(np.cumsum(lengths)) <= set(np.cumsum([episode.rows for episode in store.select()]))
    assert np.c_[found["v"], found["u"]] == pytest.approx(np.c_[v, u], abs=1e-6)
    assert found["yaw"] == pytest.approx(yaw, abs=1e-5)


CAPPED = """
import argparse, resource, sys
import nrd.datamodules.logs.importer
from nrd.app import importing
from nrd.core.errors import UserError
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (2 << 30),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
importing.add_arguments(parser := argparse.ArgumentParser())
for log in sys.argv[1:]:
    try:
        importing.run(parser.parse_args([log, "--state", "v", "--action", "u", "--out", "run"]))
    except UserError as error:
        print(str(error).replace("\\n", " "))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")
def test_past_each_limit_comes_a_refusal_within_a_cap_on_memory_and_time(tmp_path):
    def array_header(name, shape):
        with zipfile.ZipFile(tmp_path / name, "w") as archive, archive.open("v.npy", "w") as file:
            about = {"descr": "<f8", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, about)

    (tmp_path / "wide.csv").write_text(("1," * 30_000 + "1\n") * 20)
    (tmp_path / "name.csv").write_text("time,v," + "u" * 2000 + "\n0,1,2\n1,2,3\n")
    (tmp_path / "line.csv.gz").write_bytes(gzip.compress(b"1" * 10**7) * 1000)
    array_header("rows.npz", (10**12,))
    array_header("bytes.npz", (40_000_000, 200))
    with pq.ParquetWriter(tmp_path / "rows.parquet", pa.schema({"v": pa.null()})) as writer:
        writer.write_table(pa.table({"v": pa.nulls(60_000_000)}))
    nested = pa.array([1.0] * 20)
    for _ in range(40):
        nested = pa.StructArray.from_arrays([nested], ["v"])
    times = np.arange(20) / 10
    pq.write_table(pa.table({"t": times, "v": nested, "u": times}), tmp_path / "deep.parquet")
    lists = {f"{name}": [[0.5] * 200] * 20 for name in "vu"}
    pq.write_table(pa.table({"t": times, **lists}), tmp_path / "roles.parquet")
    expected = {
        "wide.csv": "over 20,000 columns",
        "name.csv": "over 1,000 characters",
        "line.csv.gz": "over 1,048,576 characters",
        "rows.npz": "over 50,000,000 rows",
        "bytes.npz": "over 4 GB",
        "rows.parquet": "over 50,000,000 rows",
        "deep.parquet": "nested at most 32 deep",
        "roles.parquet": "Over 300 channels",
    }
    command = [sys.executable, "-c", CAPPED, *expected]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    for line, message in zip(lines, expected.values(), strict=True):
        assert message in line
