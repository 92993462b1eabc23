import subprocess
import sys

import pytest

from nrd.core.errors import UserError
from nrd.reservoir.series import read_series

LEVELS = [0.5, -1.25, 3.0, 2.0, 0.0]


@pytest.mark.parametrize(
    "text",
    [
        ",".join(map(str, LEVELS)),
        ",level\n" + "".join(f"{i},{x}\n" for i, x in enumerate(LEVELS)),
        "".join(f"{i / 10},{x}\n" for i, x in enumerate(LEVELS)),
        "t,stamp,level\n" + "".join(f"{i * i},{i * i},{x}\n" for i, x in enumerate(LEVELS)),
        "day,level\n" + "".join(f"2020-01-0{9 - i},{x}\n" for i, x in enumerate(LEVELS[::-1])),
    ],
    ids=["one line", "pandas", "no header", "two clocks", "newest first"],
)
def test_a_series_is_read_without_its_clock(tmp_path, text):
    (file := tmp_path / "series.csv").write_text(text)
    assert read_series(file, [])[0].tolist() == [[x] for x in LEVELS]


@pytest.mark.parametrize(
    "text, message",
    [
        ("1,2,,5,3", "value 3"),
        ("t,x\n0,1\n1,5\n3,2\n2,4\n4,1\n", "line 5: 't' is out of order"),
        ("day,x\n2020-01-01,1\n2020-01-02,5\n2020-01-03,2\nTotal,8\n", "line 5: 'day' is no time"),
    ],
)
def test_a_fault_in_a_series_is_placed(tmp_path, text, message):
    (file := tmp_path / "series.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_series(file, [])


def test_a_series_that_is_too_short_is_refused_without_loading_torch(tmp_path):
    (file := tmp_path / "series.csv").write_text("x\n1\n5\n2\n")
    code = "import sys, nrd.app.cli as c; print(c.main(sys.argv[1:]), 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, "reservoir", "--task", file, "--out", tmp_path / "run"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "2 False\n" and "has 3 samples" in result.stderr
