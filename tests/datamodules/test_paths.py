import numpy as np
import pytest

from nrd.core.errors import UserError
from nrd.core.studies import find_file
from nrd.datamodules.paths import read_path

ANGLES = np.linspace(0, 3, 31)
CIRCLE = 20 * np.stack([np.sin(ANGLES), 1 - np.cos(ANGLES)], axis=1)  # at 10 m/s, so over 6 s


@pytest.mark.parametrize(
    ("header", "third", "scale"),
    [
        ("x,y,time", 2 * ANGLES, 1),
        ("X (mm);Y (mm);t (ms)", 2000 * ANGLES, 1000),
        ("# x_m,y_m,vx_mps", 10 + 0 * ANGLES, 1),
        ("x\ty\tSpeed [km/h]", 36 + 0 * ANGLES, 1),
    ],
)
def test_a_circle_is_the_same_however_it_is_written(tmp_path, header, third, scale):
    separator = next(mark for mark in ";\t," if mark in header)
    rows = np.column_stack([scale * CIRCLE, third])
    np.savetxt(tmp_path / "a.csv", rows, "%.4f", separator, header=header, comments="")
    path = read_path(tmp_path / "a.csv", 0.05)
    angles = np.arange(len(path)) * 0.025
    assert len(path) in (120, 121)
    np.testing.assert_allclose(
        path, 20 * np.stack([np.sin(angles), 1 - np.cos(angles)], axis=1), atol=0.04
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n0,0\n1,0\n2,0", "no column 'speed'"),
        ("x,y,time\n0,0,0\n1,0,1\n2,0,1", "line 4: time does not advance"),
        ("x,y,speed\n0,0,1\n1,,1\n2,0,1", "line 3: 'y' has no number"),
        ("x,y,speed\n0,0,0\n1,0,0\n2,0,1", "line 3: the speed must be above 0"),
        ("x (deg),y (deg),speed\n0,0,1\n1,0,1", "is in deg"),
        ("x,y,time\n0,0,0\n1,0,9e6", "Check its units"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(UserError, match=f"a.csv.*{message}"):
        read_path(tmp_path / "a.csv", 0.05)


def test_the_shipped_lap_is_closed_and_lasts_a_minute():
    lap = read_path(find_file("paths/lap.csv"), 0.05)
    assert len(lap) > 1200 and np.linalg.norm(lap[-1] - lap[0]) < 1


def read(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    return read_path(tmp_path / "a.csv", 0.05)


def test_between_few_points_the_acceleration_is_constant(tmp_path):
    path = read(tmp_path, "x,y,speed\n0,0,0\n50,0,10\n100,0,0")
    time = 0.05 * np.arange(len(path))
    expected = np.where(time < 10, time**2 / 2, 100 - (20 - time) ** 2 / 2)
    np.testing.assert_allclose(path[:, 0], expected, atol=0.02)


def test_a_wait_stands_still_and_never_reverses(tmp_path):
    x = read(tmp_path, "t,x,y\n0,0,0\n5,0,0\n10,20,0\n15,60,0")[:, 0]
    assert np.abs(x[:95]).max() < 0.005 and x[[200, 300]] == pytest.approx([20, 60], abs=0.02)


def test_long_straights_stay_straight_around_a_corner(tmp_path):
    points = [(0, 0), (50, 0), (100, 0), (107, 3), (110, 10), (110, 60), (110, 110)]
    path = read(tmp_path, "x,y,speed\n" + "".join(f"{x},{y},5\n" for x, y in points))
    speed = np.linalg.norm(np.diff(path, axis=0), axis=1) / 0.05
    assert speed == pytest.approx(5, rel=0.01) and path[:, 1].min() > -0.05
