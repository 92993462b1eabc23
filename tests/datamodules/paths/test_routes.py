"""Routes against the drives that their files were made from."""

import re
from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial import KDTree

from nrd.core.errors import UserError
from nrd.datamodules.paths.limits import Limits
from nrd.datamodules.paths.route import as_pairs, read_route

DT = 0.05
CAR = Limits(20.0, 4.0, 0.2, 9.0, 3.0, 6.0)


class Drive(NamedTuple):
    """Every 0.01 s."""

    times: np.ndarray
    points: np.ndarray
    speeds: np.ndarray
    yaws: np.ndarray

    def beside(self, points):
        """The RMS distance of some points from its line."""
        rows = KDTree(as_pairs(self.points)).query(as_pairs(points))[1]
        return rms(((points - self.points[rows]) * np.exp(-1j * self.yaws[rows])).imag)

    def behind(self, route):
        """The RMS distance between it and a route at equal times."""
        return rms(route.points - np.interp(DT * np.arange(len(route.points)), *self[:2]))


def rms(values):
    return np.sqrt(np.mean(np.abs(values) ** 2))


def drive(speeds, curvature):
    """From the speeds at some times, and the curvature as a function of time."""
    times = np.arange(0, max(speeds), 0.01)
    speed = np.interp(times, list(speeds), list(speeds.values()))
    yaws = 0.7 + np.cumsum(speed * curvature(times)) * 0.01
    return Drive(times, np.cumsum(speed * np.exp(1j * yaws)) * 0.01, speed, yaws)


WINDING = drive({0: 0, 5: 6, 40: 6}, lambda t: 0.025 * np.sin(0.4 * t))
STOPPING = drive({0: 0, 8: 0, 12: 5, 18: 5, 22: 0, 34: 0, 38: 4, 42: 0, 50: 0}, lambda t: 0.03)
EIGHT = drive({0: 6, 40: 6}, lambda t: 2.405 * np.pi / 120 * np.sin(np.pi * t / 20))
THREE_POINT_TURN = drive(
    {0: 0, 3: 3, 8: 3, 11: 0, 12: 0, 14: -2, 17: -2, 19: 0, 22: 3, 28: 3},
    lambda t: np.interp(
        t, [6, 8, 11, 12, 18.8, 19.2, 23, 25], 0.13 * np.r_[0, 1, 1, -1, -1, 1, 1, 0]
    ),
)


@pytest.fixture
def read(tmp_path):
    def route_of(points, limits=CAR, **columns):
        rows = np.column_stack([as_pairs(np.asarray(points, complex)), *columns.values()])
        header = ",".join(["x", "y", *columns])
        np.savetxt(tmp_path / "a.csv", rows, "%.6f", ",", header=header, comments="")
        return read_route(tmp_path / "a.csv", DT, limits)

    return route_of


def noisy(points, noise, seed=0):
    return points + np.random.default_rng(seed).normal(0, noise, (len(points), 2)) @ [1, 1j]


def logged(read, truth, noise, rows=np.s_[::10], seed=0, limits=CAR):
    return read(noisy(truth.points[rows], noise, seed), limits, time=truth.times[rows])


UNEVEN = np.append(0, np.sort(np.random.default_rng(0).choice(np.arange(1, 4000), 400, False)))


@pytest.mark.parametrize(
    ("noise", "rows", "metres", "degrees"),
    [
        (0, np.s_[::10], 0.001, 0.2),
        (0, np.s_[::100], 0.006, 0.5),
        (0.02, np.s_[::10], 0.007, 1.5),
        (0.3, np.s_[::10], 0.08, 4),
        (0.3, UNEVEN, 0.08, 4),
        (0.3, np.s_[::100], 0.22, 7),
        (0.3, np.r_[:1500:10, 1900:4000:10], 0.12, 4),
    ],
    ids=["clean", "clean 1 Hz", "2 cm", "30 cm", "uneven", "1 Hz", "a gap"],
)
def test_a_trace_gives_its_true_line_and_asks_little_more_than_the_drive_did(
    read, noise, rows, metres, degrees
):
    little_more = Limits(6.5, 0.0, 0.04, 1.3, 1.9, 0.5)
    routes = [logged(read, WINDING, noise, rows, seed) for seed in range(3 if noise else 1)]
    assert rms([WINDING.beside(route.points) for route in routes]) < metres
    assert rms([WINDING.behind(route) for route in routes]) < 2 * metres
    assert rms(np.degrees([route.headings[0] - 0.7 for route in routes])) < degrees
    assert not [line for route in routes for line in route.excesses(little_more)]


def test_a_drifting_error_is_not_steered_after(read):
    errors = noisy(np.zeros(400), 0.3 * np.sqrt(1 - 0.9**2))
    for row in range(1, 400):
        errors[row] += 0.9 * errors[row - 1]
    route = read(WINDING.points[::10] + errors, time=WINDING.times[::10])
    steering = np.abs(np.diff(route.motion[:, 1])).sum()
    assert steering < 1.2 * np.abs(np.diff(WINDING.yaws, 2)).sum() / 0.01


def test_stray_fixes_are_left_out(read):
    points = noisy(WINDING.points[::10], 0.02)
    points[[0, 100, 101, 250]] += [3j, 20, 20, -5]
    assert WINDING.behind(read(points, time=WINDING.times[::10])) < 0.02


def test_a_fix_that_is_repeated_until_the_next_is_no_stop(read):
    route = read(WINDING.points[::100].repeat(10), time=WINDING.times[::10])
    assert WINDING.behind(route) < 0.02


@pytest.mark.parametrize("noise", [0, 0.02, 0.3])
def test_a_vehicle_that_stands_is_asked_to_stand_still(read, noise):
    route = logged(read, STOPPING, noise, limits=CAR._replace(reversing_speed=0.0))
    for first, last in (0, 6.5), (23.5, 32.5), (43.5, 49):
        stand = route.points[round(first / DT) : round(last / DT)]
        assert np.abs(stand - stand[0]).max() < 0.005
    assert STOPPING.behind(route) < 0.003 + 0.4 * noise
    assert np.abs(route.headings - STOPPING.yaws[::5][: len(route.points)]).max() < 0.01 + noise / 2


@pytest.mark.parametrize("noise", [0.02, 0.3])
def test_a_trace_with_speeds_and_no_times_keeps_its_pace_and_its_stops(read, noise):
    speeds = STOPPING.speeds[::10] + np.random.default_rng(1).normal(0, 0.03, 500)
    route = read(noisy(STOPPING.points[::10], noise), speed=speeds)
    assert len(route.points) * DT == pytest.approx(50, abs=1)
    assert STOPPING.beside(route.points) < 0.4 * noise


def test_a_trace_by_distance_takes_its_speeds(read):
    along = np.arange(0, 150.0)
    route = read(noisy(along, 0.05), speed=np.sqrt(4 + along))
    assert route.motion[:, 0] == pytest.approx(2 + 0.5 * DT * np.arange(len(route.rows)), abs=0.15)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_closed_lap_that_crosses_itself_is_driven_whole(read, noise):
    route = logged(read, EIGHT, noise)
    assert EIGHT.behind(route) < 0.003 + 0.4 * noise and route.gears.min() == 1


@pytest.mark.parametrize("noise", [0, 0.02, 0.3])
def test_a_three_point_turn_is_reversed_with_the_nose_ahead(read, noise):
    truth, route = THREE_POINT_TURN, logged(read, THREE_POINT_TURN, noise)
    steps = np.s_[: 5 * len(route.points) : 5]
    assert truth.behind(route) < 0.003 + 0.5 * noise
    assert rms(route.motion[:, 0] - truth.speeds[steps]) < 0.03 + noise / 2
    assert rms(np.exp(1j * route.headings) - np.exp(1j * truth.yaws[steps])) < 0.01 + noise / 5


@pytest.mark.parametrize("noise", [0, 0.02])
def test_without_reversing_in_the_data_the_turn_is_named(read, noise):
    times, forwards_only = np.arange(160) / 10, CAR._replace(reversing_speed=0.05)
    points = noisy(5 * (1 - np.cos(np.pi * times / 8)), noise)
    with pytest.raises(UserError, match=r"line (7[7-9]|8[0-7]): the path turns back.*no reversing"):
        read(points, forwards_only, time=times)


@pytest.mark.parametrize(
    ("points", "columns", "gears"),
    [
        ([0, 10, 0], {}, [1, -1]),
        ([0, -5, 60], {}, [-1, 1]),
        ([0, -5, -10], {"speed": [0, -2, 0]}, [-1, -1]),
        ([0, 5, 10, 5, 0], {"speed": [0, -2, 0, 2, 0]}, [-1, 1]),
        ([0, 10, 0], {"time": [0, 8, 16]}, [1, -1]),
    ],
)
def test_speeds_or_lengths_tell_which_leg_is_backwards(read, points, columns, gears):
    route = read(points, **columns)
    assert route.gears[[0, -1]].tolist() == gears and not route.excesses(CAR)
    ahead = (np.diff(route.points) * np.exp(-1j * route.headings[1:])).real
    assert (ahead * route.gears[1:]).min() > -1e-3
    assert route.points[-1] == pytest.approx(points[-1], abs=0.02)


def test_a_path_that_sets_off_backwards_at_speed_gets_its_run_up_backwards(read):
    path, rows = read([0, 12j], speed=[-3, -3]).from_rest(np.zeros(3))
    assert path[[0, rows, -1]].ravel() == pytest.approx([0, 0, -3, 0, -15, 0], abs=0.01)


@pytest.mark.parametrize("seed", range(12))
def test_any_waypoints_are_passed_from_rest_to_rest_within_the_limits(read, seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 30)
    turns = rng.uniform(-1, 1, count) * rng.integers(2, size=count)
    points = np.append(0, np.cumsum(rng.uniform(12, 40, count) * np.exp(1j * turns.cumsum())))
    limits = Limits(*rng.uniform([4, 0, 9, 1, 1, 1], [30, 0, 9, 9, 4, 8]))
    route = read(points, limits)
    velocity = np.diff(route.points) / DT
    speed, acceleration = np.abs(velocity), np.diff(velocity) / DT / np.sign(velocity[1:])
    assert speed[[0, -1]].max() < 0.05 and 0.3 < speed.max() < limits.speed
    assert -limits.braking < acceleration.real.min() < acceleration.real.max() < limits.acceleration
    assert np.abs(acceleration.imag).max() < limits.lateral_acceleration
    assert KDTree(as_pairs(route.points)).query(as_pairs(points))[0].max() < 0.6 * DT * speed.max()


def test_the_curvature_through_waypoints_has_no_steps(read):
    points = [0, 20, 40, 60 + 10j, 80 + 30j, 100 + 30j]
    curvature = read(points, speed=np.ones(6)).motion[10:-10, 1]
    assert np.abs(np.diff(curvature)).max() < 0.03 * np.abs(curvature).max()


def test_a_straight_of_two_points_stays_straight_before_an_arc(read):
    arc = 100 + 10j - 10j * np.exp(1j * np.radians(np.arange(0, 91, 10)))
    route = read([0, *arc, 110 + 110j])
    assert np.abs(route.points[route.points.real < 100].imag).max() < 0.1


def test_a_slalom_is_no_noise(read):
    points = 8 * np.arange(30) + 1j * (-1) ** np.arange(30)
    for columns in {}, {"time": 2 * np.arange(30)}:
        assert read(points, **columns).points[200:-200].imag.max() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("lanes", "length"), [(12, 3), (60, 9)])
def test_a_mowers_pattern_is_no_noise(read, lanes, length):
    points = np.ravel([np.array([0, length])[:: (-1) ** n] + 2j * n for n in range(lanes)])
    assert KDTree(as_pairs(read(points).points)).query(as_pairs(points))[0].max() < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_a_route_does_not_depend_on_where_its_file_puts_it(read, seed):
    rng = np.random.default_rng(seed)
    turn, shift = np.exp(2j * np.pi * rng.random()), complex(*rng.uniform(-5e6, 5e6, 2))
    points, times = noisy(STOPPING.points[::20], 0.1, seed), STOPPING.times[::20]
    here, there = (read(each, time=times) for each in (points, turn * points + shift))
    assert np.abs(turn * here.points + shift - there.points).max() < 1e-3


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"speed": 5}, r"speed reaches 10 m/s at \d.* \(line \d+\), 100% above the data's 5,"),
        ({"curvature": 0.04}, r"curvature reaches 0.05\d* 1/m .* 2\d% above"),
        ({"lateral_acceleration": 4}, r"lateral acceleration reaches 5(\.0\d)? m/s\^2 at [6-9]\."),
        ({"acceleration": 1}, r"its acceleration reaches 2(\.0\d)? m/s\^2 .* for 4.9 s in all"),
        ({"braking": 4}, r"braking reaches 5(\.0\d)? m/s\^2 at 1[01]\.\d s \(line 1[012]\d\)"),
    ],
)
def test_each_excess_is_told_with_its_place_and_size(read, limit, message):
    truth = drive({0: 0, 5: 10, 10: 10, 12: 0}, lambda t: np.interp(t, [5, 6], [0, 0.05]))
    (line,) = logged(read, truth, 0).excesses(CAR._replace(**limit))
    assert re.search(message, line), line


def test_limits_are_what_the_data_sustains_and_no_jolt():
    times = np.arange(0, 100, DT)
    motion = np.stack([5 + 6 * np.sin(times / 2), np.full(len(times), 0.3)], axis=1)
    motion[1000] += 5
    assert Limits.of([motion], DT) == pytest.approx((11, 1, 0.3, 3.3, 3, 3), rel=0.05)
