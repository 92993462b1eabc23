import subprocess
import sys

import numpy as np
import pytest

from nrd.core.errors import UserError
from nrd.core.studies import find_file
from nrd.datamodules.paths import read_route

ANGLES = np.linspace(0, 3, 31)
CIRCLE = 20 * np.stack([np.sin(ANGLES), 1 - np.cos(ANGLES)], axis=1)  # at 10 m/s, so over 6 s
VELOCITY = 10 * np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1)


@pytest.mark.parametrize(
    ("header", "third", "scale"),
    [
        ("x,y,time", 2 * ANGLES, 1),
        ("X (mm);Y (mm);t (ms)", 2000 * ANGLES, 1000),
        ("# x_m,y_m,vx_mps", 10 + 0 * ANGLES, 1),
        ("x\ty\tSpeed [km/h]", 36 + 0 * ANGLES, 1),
        ("x_cm,y_cm,speed_kmh", 36 + 0 * ANGLES, 100),
        ("x,y,vx,vy", VELOCITY, 1),
        ("pos_x,pos_y,vel.x,vel.y", VELOCITY, 1),
        ("pose.position.x,pose.position.y,twist.linear.x,twist.linear.y", VELOCITY, 1),
    ],
)
def test_a_circle_is_the_same_however_it_is_written(tmp_path, header, third, scale):
    separator = next(mark for mark in ";\t," if mark in header)
    rows = np.column_stack([scale * CIRCLE, third])
    np.savetxt(tmp_path / "a.csv", rows, "%.4f", separator, header=header, comments="")
    path = read_route(tmp_path / "a.csv", 0.05).positions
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
        ("x,y,time\n0,0,0\n6,0,1000\n12,0,2000", r"0.006 m/s.*time \(ms\)"),
        ("x,y,time\n0,0,0\n6000,0,1\n12000,0,2", r"6e\+03 m/s.*x \(mm\)"),
        ("time,x,y\n0,7,45\n9,7.001,45\n20,7.002,45.001", "seem to be in degrees"),
        ("x,y,speed\n7,45,5\n7.001,45,5\n7.002,45.001,5", "seem to be in degrees"),
        ("time,lat,lon\n0,45,7\n9,45,7.001", "Project latitude"),
        ('<?xml version="1.0"?>\n<gpx version="1.1">\n<trkpt lat="45" lon="7"/>', "GPX track"),
        ("x,y,speed\n0,0,2\n9,0,2\n20,0,2\n10,1,2", "line 4: the path turns back"),
        ("x,y,speed\n0,0,2\n9,0,2\n20,0,2\n30,0", "line 5"),
        ("x,y,t,time\n0,0,0,0\n9,0,2,2", "could be its time[^-]*$"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(UserError, match=f"a.csv.*{message}"):
        read_route(tmp_path / "a.csv", 0.05)


def test_the_shipped_lap_is_closed_and_lasts_a_minute():
    lap = read_route(find_file("paths/lap.csv"), 0.05).positions
    assert len(lap) > 1200 and np.linalg.norm(lap[-1] - lap[0]) < 1


def read(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    return read_route(tmp_path / "a.csv", 0.05).positions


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


def test_stated_units_settle_a_tiny_or_slow_path(tmp_path):
    path = read(tmp_path, "x (m),y (m),time (s)\n7,45,0\n7.2,45,10")
    assert path[100] == pytest.approx([7.1, 45])


@pytest.mark.parametrize("after", [0, 3, 5])
@pytest.mark.parametrize("offsets", [[(-0.001, 0.002)], [(0, 0.002), (-0.002, 0), (0, 0)]])
def test_a_point_repeated_millimetres_off_moves_the_line_by_millimetres(tmp_path, after, offsets):
    points = [(0, 0), (20, 0), (40, 0), (60, 10), (80, 30), (100, 30)]
    repeated = [*points[: after + 1], *np.add(points[after], offsets), *points[after + 1 :]]
    clean, path = (
        read(tmp_path, "x,y,speed\n" + "".join(f"{x},{y},5\n" for x, y in rows))
        for rows in (points, repeated)
    )
    np.testing.assert_allclose(path, clean, atol=0.01)


def test_a_close_point_still_sets_the_speed(tmp_path):
    path = read(tmp_path, "x,y,speed\n0,0,0\n0.3,0,1\n50,0,1")
    assert 0.05 * (len(path) - 1) == pytest.approx(0.6 + 49.7, abs=0.06)


def trace(tmp_path, times, points, noise, seed=0):
    rows = np.column_stack([times, points.real, points.imag])
    rows[:, 1:] += np.random.default_rng(seed).normal(0, noise, (len(times), 2))
    np.savetxt(tmp_path / "a.csv", rows, delimiter=",", header="time,x,y")
    return read_route(tmp_path / "a.csv", 0.05)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_dense_trace_that_reverses_is_refused_at_its_turn(tmp_path, noise):
    times = np.arange(160) / 10
    with pytest.raises(UserError, match=r"line (7[7-9]|8[0-7]): the path turns back"):
        trace(tmp_path, times, 5 * (1 - np.cos(np.pi * times / 8)), noise)


@pytest.mark.parametrize(("noise", "degrees"), [(0, 1), (0.02, 2), (0.3, 6)])
@pytest.mark.parametrize("first_speed", [0, 6])
def test_a_noisy_trace_sets_off_as_its_route_does(tmp_path, noise, degrees, first_speed):
    times = np.arange(100) / 10
    along = first_speed * times + 0.5 * times**2
    arc = 40j * (1 - np.exp(1j * along / 40)) * np.exp(0.7j)
    routes = [trace(tmp_path, times, arc, noise, seed) for seed in range(8)]
    errors = np.degrees([route.heading - 0.7 for route in routes])
    assert np.sqrt(np.mean(errors**2)) < degrees
    assert np.median([route.speed for route in routes]) == pytest.approx(first_speed, abs=0.4)


def test_a_path_at_speed_gets_a_run_up_from_where_the_robot_stands(tmp_path):
    (tmp_path / "north.csv").write_text("x,y,speed\n100,0,6\n100,24,6")
    path, rows = read_route(tmp_path / "north.csv", 0.1).from_rest(np.array([1.0, 2.0, np.pi]))
    assert rows == 40 and path[:, 1] == pytest.approx(2)  # 4 s at 1.5 m/s^2
    assert path[[0, rows, -1], 0] == pytest.approx([1, 1 - 12, 1 - 12 - 24])


def test_reading_a_path_does_not_load_torch():
    code = "import sys, nrd.datamodules.paths; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(101 << 20)
    with pytest.raises(UserError, match="over 100 MB"):
        read_route(tmp_path / "a.csv", 0.05)
