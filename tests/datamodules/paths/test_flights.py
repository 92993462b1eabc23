import numpy as np
import pytest

from nrd.core.errors import UserError
from nrd.datamodules.paths.flight import demands, random_flight, read_flight
from nrd.datamodules.paths.route import read_route

DT = 0.02


def helix(t):
    return np.stack([3 * np.cos(t), 3 * np.sin(t), 5 + 0.5 * t], axis=1)


def read(tmp_path, text, name="path.csv"):
    (file := tmp_path / name).write_text(text)
    return read_flight(file, DT, 5.0, 6.0)


def table(header, rows):
    return "\n".join([header, *(",".join(f"{value:.4f}" for value in row) for row in rows)]) + "\n"


@pytest.mark.parametrize(
    ("header", "unit"), [("time,x,y,z", 1), ("t,x,y,Altitude (ft)", 0.3048), ("t,x,y,rel_alt", 1)]
)
def test_a_timed_path_is_where_its_file_says(tmp_path, header, unit):
    times = np.linspace(0, 8, 81)
    flight = read(tmp_path, table(header, np.c_[times, helix(times) / [1, 1, unit]]))
    np.testing.assert_allclose(flight.points, helix(DT * np.arange(401)), atol=0.02)
    points, run_up = flight.from_rest()
    speeds, accelerations = demands(points, DT)
    np.testing.assert_array_equal(points[run_up:], flight.points)
    assert speeds[0] < 0.01 and accelerations.max() < 4.5 and not flight.excesses(5, 6)
    assert "its speed reaches 3.0" in flight.excesses(2, 6)[0]


@pytest.mark.parametrize(
    "corners", [[[0, 0, 0], [0, 0, 8]], [[0, 0, 0], [0, 0, 4], [9, 0, 4], [9, 9, 6], [9, 9, 0]]]
)
def test_bare_waypoints_are_flown_through_from_rest_to_rest_within_the_limits(tmp_path, corners):
    flight = read(tmp_path, table("x,y,z", corners))
    speeds, _ = demands(flight.points, DT)
    assert np.linalg.norm(flight.points[:, None] - corners, axis=2).min(0).max() < 0.05
    assert (np.abs(flight.points - flight.points.clip(0, np.max(corners, 0))) < 0.02).all()
    assert max(speeds[[0, -1]]) < 0.05 and not flight.excesses(5, 6)


def test_a_craft_may_go_up_and_straight_down_again(tmp_path):
    flight = read(tmp_path, table("x,y,z", [[0, 0, 0], [0, 0, 8], [0, 0, 0]]))
    assert flight.points[:, 2].max() == pytest.approx(8, abs=0.05) and not flight.excesses(5, 6)


def test_a_climb_in_unlikely_units_is_refused(tmp_path):
    with pytest.raises(UserError, match="Check its units"):
        read(tmp_path, "time,x,y,z\n0,0,0,0\n1,0,0,1000\n2,500,0,2000\n")


def test_a_gpx_file_gives_its_elevations_and_a_table_without_any_is_level(tmp_path):
    points = "".join(
        f'<rtept lat="45.000{i}" lon="7"><ele>{200 + i}</ele></rtept>' for i in range(4)
    )
    flight = read(tmp_path, f"<gpx><rte>{points}</rte></gpx>", "route.gpx")
    np.testing.assert_allclose(flight.points[-1], [0, 33.34, 203], atol=0.05)
    assert not read(tmp_path, "x,y\n0,0\n9,2\n").points[:, 2].any()


def test_a_bad_height_is_named_to_a_craft_and_means_nothing_to_a_car(tmp_path):
    with pytest.raises(UserError, match="line 3: 'z' has no number"):
        read(tmp_path, "x,y,z\n0,0,1\n9,0,\n20,0,2\n")
    assert read_route(tmp_path / "path.csv", DT).points[-1] == pytest.approx(20, abs=0.05)


@pytest.mark.parametrize("seed", range(10))
def test_a_random_path_sets_off_from_rest_and_reaches_one_limit(seed):
    velocity = np.gradient(random_flight(np.random.default_rng(seed), 500, DT, 5, 6), DT, axis=0)
    speed, acceleration = (
        np.linalg.norm(each, axis=1) for each in (velocity, np.gradient(velocity, DT, axis=0))
    )
    assert speed[0] < 0.01
    assert max(speed.max() / 5, acceleration.max() / 6) == pytest.approx(1, abs=0.02)
