import subprocess
import sys

import numpy as np
import pytest

from nrd.core.errors import UserError
from nrd.core.studies import find_file
from nrd.datamodules.paths.route import as_pairs, read_route

ANGLES = np.linspace(0, 3, 31)
CIRCLE = 20 * np.stack([np.sin(ANGLES), 1 - np.cos(ANGLES)], axis=1)  # at 10 m/s, so over 6 s
VELOCITY = 10 * np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1)


def gpx(body):
    return f'<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">{body}</gpx>'


def track(*segments):
    return f"<trk>{''.join(f'<trkseg>{segment}</trkseg>' for segment in segments)}</trk>"


def marks(tag, seconds=(None, None), places=((45, 7), (45.001, 7), (45.002, 7))):
    times = ["" if s is None else f"<time>2024-01-01T00:00:{s:04.1f}Z</time>" for s in seconds]
    return "".join(
        f'<{tag} lat="{lat:.9f}" lon="{lon:.9f}">{time}</{tag}>'
        for (lat, lon), time in zip(places, times, strict=False)
    )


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
    path = as_pairs(read_route(tmp_path / "a.csv", 0.05).points)
    angles = np.arange(len(path)) * 0.025
    assert len(path) in (120, 121)
    np.testing.assert_allclose(
        path, 20 * np.stack([np.sin(angles), 1 - np.cos(angles)], axis=1), atol=0.04
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,z\n0,0\n1,0\n2,0", "no column 'y'"),
        ("x,y,time\n0,0,0\n1,0,1\n2,0,1", "line 4: time does not advance"),
        ("x,y,speed\n0,0,1\n1,,1\n2,0,1", "line 3: 'y' has no number"),
        ("x,y,speed\n0,0,0\n1,0,0\n2,0,1", "line 3: the speed must be above 0"),
        ("x (deg),y (deg),speed\n0,0,1\n1,0,1", "is in deg.*name them 'lon' and 'lat'"),
        ("x,y,time\n0,0,0\n1,0,9e6", "Check its units"),
        ("x,y,time\n0,0,0\n6,0,1000\n12,0,2000", r"0.006 m/s.*time \(ms\)"),
        ("x,y,time\n0,0,0\n6000,0,1\n12000,0,2", r"6e\+03 m/s.*x \(mm\)"),
        ("time,x,y\n0,7,45\n9,7.001,45\n20,7.002,45.001", "in degrees.*name them 'lon' and 'lat'"),
        ("x,y,speed\n7,45,5\n7.001,45,5\n7.002,45.001,5", "seem to be in degrees"),
        ("lat,lon\n45,7\n450001000,7", "line 3: latitude 450001000 .* decimal degrees"),
        ("lat,lon\n45,7\n45.001,7\n0,0", "line 4 is over 100 km.*without a fix"),
        ('<?xml version="1.0"?>\n<gpx version="1.1">\n<trkpt lat="45" lon="7"/>', "not valid GPX"),
        (gpx(""), "has no point"),
        (gpx(2 * f"<rte>{marks('rtept')}</rte>"), "holds 2 routes"),
        (gpx(track(marks("trkpt", [0, 1]) + marks("trkpt"))), "point 3 has no valid time"),
        (gpx(track(marks("trkpt", [0, 1, 1]))), "point 3: time does not advance"),
        ("x,y,speed\n0,0,2\n9,0,2\n20,0,-2\n30,0,2", "line 4: the speed's sign"),
        ("x,y,speed\n0,0,2\n9,0,2\n20,0,2\n30,0", "line 5"),
        ("x,y,t,time\n0,0,0,0\n9,0,2,2", "could be its time[^-]*$"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(UserError, match=f"a.csv.*{message}"):
        read_route(tmp_path / "a.csv", 0.05)


# On WGS 84, a degree at 45° north spans 111,131.78 m northwards and 78,846.84 m eastwards.
PLACES = [45, 7] + CIRCLE[:, ::-1] / [111_131.78, 78_846.84]
SECONDS, UNTIMED = 2 * ANGLES, [None] * len(ANGLES)


def table(header, *columns):
    return "\n".join([header, *(",".join(map(str, row)) for row in np.column_stack(columns))])


@pytest.mark.parametrize(
    ("text", "is_timed"),
    [
        (table("time,lat,lon", SECONDS, PLACES), True),
        (table("Longitude (deg),Latitude (deg),speed", PLACES[:, ::-1], 10 + 0 * ANGLES), True),
        (table("gps_lat_rad,gps_lng_rad,lat_accel", np.radians(PLACES), ANGLES), False),
        (gpx(track(marks("trkpt", SECONDS, PLACES))), True),
        (gpx(track(*(marks("trkpt", SECONDS[s], PLACES[s]) for s in np.s_[:9, 9:]))), True),
        (gpx(marks("wpt") + track(marks("trkpt", UNTIMED, PLACES))), False),
        (gpx(f"<rte>{marks('rtept', 0 * SECONDS, PLACES)}</rte>"), False),
        (gpx(marks("wpt", UNTIMED, PLACES)), False),
    ],
    ids=range(8),
)
def test_degrees_become_metres_east_and_north_of_the_first_point(tmp_path, text, is_timed):
    path = read(tmp_path, text)
    assert np.linalg.norm(path - [0, 20], axis=1) == pytest.approx(20, abs=0.03)
    np.testing.assert_allclose(path[[0, -1]], CIRCLE[[0, -1]], atol=0.5 if is_timed else 0.01)
    assert (len(path) <= 121) == is_timed


def test_a_path_across_the_date_line_is_short(tmp_path):
    path = read(tmp_path, "lat,lon\n0,179.9995\n0,-179.9995")
    assert path[-1] == pytest.approx([111.319, 0], abs=0.01)


def test_coordinates_on_a_map_lose_nothing(tmp_path):
    corner = np.array([342_369.123, 4_984_896.456])
    near, far = (read(tmp_path, table("t,x,y", SECONDS, CIRCLE + o)) for o in (0, corner))
    np.testing.assert_allclose(far - corner, near, atol=1e-6)


def test_the_shipped_lap_is_closed_and_lasts_a_minute():
    lap = read_route(find_file("paths/lap.csv"), 0.05).points
    assert len(lap) > 1200 and abs(lap[-1] - lap[0]) < 1


def read(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    return as_pairs(read_route(tmp_path / "a.csv", 0.05).points)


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


def test_a_path_at_speed_gets_a_run_up_from_where_the_robot_stands(tmp_path):
    (tmp_path / "north.csv").write_text("x,y,speed\n100,0,6\n100,24,6")
    path, rows = read_route(tmp_path / "north.csv", 0.1).from_rest(np.array([1.0, 2.0, np.pi]))
    assert rows == 40 and path[:, 1] == pytest.approx(2)  # 4 s at 1.5 m/s^2
    assert path[[0, rows, -1], 0] == pytest.approx([1, 1 - 12, 1 - 12 - 24])


def test_reading_a_path_does_not_load_torch():
    code = "import sys, nrd.datamodules.paths.route; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(101 << 20)
    with pytest.raises(UserError, match="over 100 MB"):
        read_route(tmp_path / "a.csv", 0.05)
