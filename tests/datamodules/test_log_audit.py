"""What the import finds in the signals: each fault, and clean logs that resemble it."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from nrd.core.errors import UserError
from nrd.core.studies import read_yaml
from nrd.datamodules.logs.audit import check_roles

ROWS = 1500
T = np.arange(ROWS) / 50
ROUTINE = ("Time is", "Held out", "Resampled", "Unwrapped")


def steps(seed=0, hold=25, rows=ROWS):
    return np.random.default_rng(seed).uniform(-1, 1, rows // hold).repeat(hold)


def noise(size, seed=100, rows=ROWS):
    return np.random.default_rng(seed).normal(0, size, rows)


def lagged(command, share=0.1, delay=0):
    """A first-order lag, which answers a command in the next row."""
    return lfilter([0] * (1 + delay) + [share], [1, share - 1], command)


def controlled(gain=2.0, integral=0.0, target=0 * T, push=0 * T, limit=np.inf):
    """A disturbed plant under a PI controller."""
    v, u, total = np.zeros(ROWS + 1), np.zeros(ROWS), 0.0
    for k, gust in enumerate(lagged(noise(0.15), 0.02)):
        total += target[k] - v[k]
        u[k] = np.clip(gain * (target[k] - v[k]) + integral * total + push[k], -limit, limit)
        v[k + 1] = 0.98 * v[k] + 0.1 * u[k] + gust
    return {"time": T, "v": v[:-1], "u": u}


U, WAVES = steps(), np.sin(0.9 * T) + 0.5 * np.sin(2.3 * T)
V = 3 + lagged(U) + noise(0.002)
SMOOTH = 3 + lagged(WAVES, 0.04) + noise(0.002)


def log(v=V, u=U, **more):
    return {"time": T, "v": v, "u": u, **more}


def remarks(store):
    return [note for note in store.source.notes if not note.startswith(ROUTINE)]


def logged_times(store):
    places = store.source.episodes
    return np.concatenate(
        [places[e.id]["start_s"] + np.arange(e.rows) / store.rate for e in store.select()]
    )


PARKED = np.where(T % 10 < 4, 0, abs(U))
CLEAN = {
    "steps": log(),
    "no noise": log(lagged(steps(hold=300), 0.5).round(4), steps(hold=300)),
    "waves": log(SMOOTH, WAVES),
    "waves without noise": log(lagged(WAVES), WAVES),
    "white commands": log(lagged(steps(hold=1)) + noise(0.002), steps(hold=1)),
    "parks": log((lagged(PARKED, 0.3) * (1 + noise(0.01))).round(3), PARKED),
    "starts at once": log(lagged(PARKED > 0, 1.0) * (1 + noise(0.003)), 1.0 * (PARKED > 0)),
    "dead zone": log(lagged(np.where(abs(WAVES) < 0.5, 0, WAVES), 0.4).round(3), WAVES),
    "gear shifts": log(SMOOTH + 0.5 * (np.arange(ROWS) % 300 == 50), WAVES),
    "end stop": log(SMOOTH.clip(2.5, 3.5), WAVES),
    "coarse encoder": log((20 * lagged(WAVES)).round(), WAVES),
    "slow sensor": log(SMOOTH[::10].repeat(10), WAVES),
    "servo": log(lagged(WAVES, 0.5) + noise(0.001), WAVES),
    "full power, then off": log(u=np.where(T < 25, (T * 3000).clip(0, 65535).round(), 0)),
    "ideal actuator": log(lagged(U, 1.0)),
    "switch": log(6.0 * (U > 0)),
    "set points": controlled(target=U / 10),
    "smooth set points": controlled(integral=0.1, target=WAVES / 10),
    "pushed controller": controlled(push=U / 5),
}


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_log_passes_whole_and_without_a_remark(load, name):
    store, columns = load(CLEAN[name])
    assert remarks(store) == []
    assert columns["v"] == pytest.approx(CLEAN[name]["v"], rel=1e-6)
    check_roles(store, ["v"], ["u"], control=True)


LOST = (T >= 10) & (T < 13)
DROPOUTS = {
    "frozen": (LOST, SMOOTH[499], SMOOTH),
    "zeros": (LOST, 0, SMOOTH),
    "zeros within the range": (LOST, 0, SMOOTH - 3),
    "frozen without noise": (LOST, lagged(WAVES)[499], lagged(WAVES)),
    "frozen to the end": (T >= 27, SMOOTH[1349], SMOOTH),
    "before the first fix": (T < 2, 0, SMOOTH),
    "single zeros": (np.arange(ROWS) % 200 == 50, 0, SMOOTH),
    "spike": (T == 10, 9999, SMOOTH),
}


@pytest.mark.parametrize("name", DROPOUTS)
def test_lost_tracking_is_cut_out(load, name):
    lost, reading, true = DROPOUTS[name]
    store, columns = load(log(np.where(lost, reading, true), WAVES))
    assert columns["v"] == pytest.approx(np.interp(logged_times(store), T, true), abs=1e-5)
    assert len(columns["v"]) >= (~lost).sum() - 1
    assert "Cut out where 'v'" in remarks(store)[0]


def test_a_lasting_jump_is_named_and_a_channel_can_be_vouched_for(load):
    store, _ = load(log(SMOOTH + 2 * (T >= 12), WAVES))
    assert remarks(store) == [
        "Kept 1 jumps far beyond a channel's usual step: 'v' in 0.csv at 12.00 s"
    ]
    store, columns = load(log(SMOOTH * ~LOST, WAVES), "--accept", "v")
    assert remarks(store) == [] and len(columns["v"]) == ROWS


ATTITUDE = Rotation.from_euler("ZYX", np.c_[0.5 * T, 0.2 * WAVES, 0.3 * np.sin(T)])
X, Y, Z, W = ATTITUDE.as_quat().T


def test_a_quaternion_keeps_its_sign(load):
    sign = np.where(np.sin(3 * T) < 0.5, -1, 1)
    _, columns = load(log(qx=sign * X, qy=sign * Y, qz=sign * Z, qw=sign * W), state="qz,qw")
    assert np.c_[columns["qz"], columns["qw"]] == pytest.approx(np.c_[Z, W], abs=1e-6)


@pytest.mark.parametrize("names", ["rot_e0,rot_e1,rot_e2,rot_e3", "rot", "rot_e"])
def test_chrono_writes_the_scalar_first(load, names):
    parts = log(rot_e0=W, rot_e1=X, rot_e2=Y, rot_e3=Z)
    _, columns = load(parts, "--quaternion", names, state="yaw,pitch")
    assert np.c_[columns["yaw"], columns["pitch"]] == pytest.approx(
        np.c_[0.5 * T, 0.2 * WAVES], abs=1e-5
    )


def test_a_numbered_quaternion_is_asked_about(load):
    parts = log(**{"q[0]": W, "q[1]": X, "q[2]": Y, "q[3]": Z})
    with pytest.raises(UserError, match=r"scalar\?.*--quaternion q_1,q_2,q_3,q_0"):
        load(parts, "--quaternion", "q")
    _, columns = load(parts, "--quaternion", "q_1,q_2,q_3,q_0", state="yaw")
    assert columns["yaw"] == pytest.approx(0.5 * T, abs=1e-5)


def test_a_steady_command_is_cut_where_it_falls_silent(load, write):
    folder, sent = write("run0/odom.csv", {"time": T, "v": V}).parent, T % 10 < 5
    write("run0/cmd.csv", {"time": T[sent], "u": U[sent]})
    times = logged_times(load(folder)[0])
    assert (times % 10 < 5.01).all() and len(times) >= sent.sum()


def test_a_command_that_is_sent_on_change_is_held(load, write):
    changes = np.append(0, np.sort(np.random.default_rng(0).choice(ROWS, 60, replace=False)))
    folder = write("run0/odom.csv", {"time": T, "v": V}).parent
    write("run0/cmd.csv", {"time (s)": T[changes], "u": np.arange(61)})
    expected = changes.searchsorted(np.arange(ROWS), "right") - 1
    assert list(load(folder)[1]["u"]) == list(expected)


def test_vibration_is_averaged_out_with_no_later_sample(load, write):
    fast = np.arange(10_000) / 1000
    true = lagged(steps(hold=500, rows=10_000) / 2, 0.005)

    def imported(gyro):
        write("run0/drive.csv", {"time": fast[::20], "v": V[:500], "u": U[:500]})
        return load(write("run0/imu.csv", {"time": fast, "gyro": gyro}).parent, state="v,gyro")

    shaken = true + 0.5 * np.sin(2 * np.pi * 150.4 * fast + 1)
    store, columns = imported(shaken)
    times = logged_times(store)
    assert columns["gyro"] == pytest.approx(np.interp(times - 0.0095, fast, true), abs=0.005)
    changed = imported(shaken + 0.1 * (fast > 5.0005))[1]["gyro"]
    assert list(changed != columns["gyro"]) == list(times > 5.001)


def test_degrees_are_not_taken_for_radians(load):
    with pytest.raises(UserError, match="--degrees v"):
        load(log(40 * lagged(WAVES)), "--angles", "v")
    _, columns = load(log(40 * lagged(WAVES)), "--degrees", "v")
    assert columns["v"] == pytest.approx(np.radians(40 * lagged(WAVES)), abs=1e-6)


def test_a_yaw_of_many_turns_is_borne_out_by_the_path(load):
    circles = log(x=np.sin(T), y=-np.cos(T), yaw=T)
    assert load(circles, "--pose", "x,y,yaw")[1]["yaw"] == pytest.approx(T)
    with pytest.raises(UserError, match="--degrees yaw"):
        load(circles | {"yaw": np.degrees(T)}, "--pose", "x,y,yaw")


def test_a_state_that_wraps_must_be_called_an_angle(load):
    with pytest.raises(UserError, match="--angles v"):
        load(log(T % (2 * np.pi)))


def test_an_offset_that_float32_would_blur_is_taken_off(load):
    store, columns = load(log(5e6 + V))
    assert columns["v"].astype(float) + store.source.origin["v"] - 5e6 == pytest.approx(V, abs=1e-6)
    with pytest.raises(UserError, match=r"'u'.*float32"):
        load(log(u=5e6 + U))


def runs(scales, noises):
    commands = [scale * steps(seed) for seed, scale in enumerate(scales)]
    errors = [noise(0.002 * size, 100 + seed) for seed, size in enumerate(noises)]
    return [log(lagged(u) + error, U) for u, error in zip(commands, errors, strict=True)]


def test_a_log_in_another_unit_is_named(load):
    with pytest.raises(UserError, match=r"'v' is 5\d times larger in 1.csv than"):
        load(runs([1, 57.3, 1, 1], [1, 57.3, 1, 1]))
    with pytest.raises(UserError, match=r"'v' is \d+ times smaller in 2.csv than"):
        load(runs([1e3, 1e3, 1, 1e3], [1e3, 1e3, 1, 1e3]))


@pytest.mark.parametrize(
    "scales, noises", [([1, 60, 1, 1], [1] * 4), ([1, 0, 1, 1], [1, 0.01, 1, 1])]
)
def test_hard_driving_and_standing_still_are_no_other_unit(load, scales, noises):
    assert remarks(load(runs(scales, noises))[0]) == []


def test_integers_that_wrap_are_refused_and_mended(load):
    current, count = (200 * U).round(), (9000 * T + 100 * V).round()
    with pytest.raises(UserError, match="--bits u=16"):
        load(log(u=current % 2**16))
    with pytest.raises(UserError, match="--bits v=16"):
        load(log(count % 2**16))
    _, columns = load(log(count % 2**16, current % 2**16), "--bits", "u=16,v=16")
    assert list(columns["u"]) == list(current) and list(columns["v"]) == list(count)


def test_a_slow_log_does_not_set_the_rate(load):
    logs = runs([1] * 5, [1] * 5)
    logs[2] = {name: values[::10] for name, values in logs[2].items()}
    store, _ = load(logs)
    assert store.rate == 50 and "Left out for its 5 Hz (--rate 5 keeps it): 2.csv" in remarks(store)
    with pytest.raises(UserError, match=r"1.csv is logged at 5 Hz.*--rate 5"):
        load(logs[1:3])


def test_an_implausible_rate_is_asked_about(load):
    with pytest.raises(UserError, match=r"2000 Hz in ms.*--time-unit"):
        load(log() | {"time": np.arange(ROWS) / 2})
    assert load(log() | {"time": np.arange(ROWS) / 2}, "--time-unit", "ms")[0].rate == 2000


@pytest.mark.parametrize("rows", [slice(None), slice(333, 900)])
@pytest.mark.parametrize("options", [[], ["--rate", 20]])
def test_a_copy_of_training_data_cannot_be_the_test(load, write, rows, options):
    copy = write("copy.csv", {"time": T[rows] + 77, "v": V[rows], "u": U[rows]})
    with pytest.raises(UserError, match=r"copy.csv \(test\) and 0.csv \(train\) hold the same"):
        load(log(), "--test", copy, *options)


CENTRED = np.convolve(np.pad(V, 4, "edge"), np.ones(9) / 9, "valid")
AHEAD = np.append(V[3:], V[-3:])


@pytest.mark.parametrize(
    "column, state, action",
    [(AHEAD, "v,w", "u"), (AHEAD, "v", "u,w"), (CENTRED, "v,w", "u"), (CENTRED, "w", "u")],
)
def test_a_column_made_of_later_rows_gets_no_role(load, column, state, action):
    with pytest.raises(UserError, match="'w' is made of later rows of 'v'"):
        load(log(w=column), state=state, action=action)
    store, _ = load(log(w=column))
    with pytest.raises(UserError, match="'w' is made of later rows of 'v'"):
        check_roles(store, state.split(","), action.split(","), control=False)


def test_a_cause_and_a_late_copy_are_no_leak(load):
    columns = log(wheel=lagged(V - 3, 0.5, delay=5) + noise(0.002, 7), late=np.roll(V, 2))
    assert remarks(load(columns, state="v,wheel")[0]) == []


UNEXCITED = {
    "proportional": controlled(),
    "integral": controlled(integral=0.3),
    "saturated": controlled(limit=0.04),
    "logged with noise": controlled() | {"v": controlled()["v"] + noise(0.001, 5)},
}


@pytest.mark.parametrize("name", UNEXCITED)
def test_feedback_alone_gives_a_model_but_no_controller(load, name):
    store, _ = load(UNEXCITED[name])
    assert "no controller" in remarks(store)[0]
    check_roles(store, ["v"], ["u"], control=False)
    with pytest.raises(UserError, match=r"'u' is almost a function of the state.*random steps"):
        check_roles(store, ["v"], ["u"], control=True)


def test_actions_that_always_move_together_give_no_controller(load):
    store, _ = load(log(right=2 * U), action="u,right")
    with pytest.raises(UserError, match="together with the other actions"):
        check_roles(store, ["v"], ["u", "right"], control=True)


@pytest.mark.parametrize("delay", [0, 5, 20, 60])
@pytest.mark.parametrize("command", [U, np.sign(np.sin(2.1 * T))], ids=["steps", "square wave"])
def test_the_study_covers_the_dead_time(load, tmp_path, delay, command):
    load(log(lagged(command, delay=delay) + noise(0.003), command))
    study = read_yaml(tmp_path / "run/config.yaml")
    lags = study["model"].get("lags", 12)
    assert delay < lags <= delay + 13
    assert study["data"]["crop"] > lags + study["model"]["unroll"]
    assert study.get("mppi", {"steps": 16})["steps"] > delay


@pytest.mark.parametrize("frame", ["world's frame", "z down", "degrees"])
def test_the_frame_that_keeps_a_pose_from_being_integrated_is_named(load, frame):
    turn = lagged(U)
    yaw = turn.cumsum() / 50
    body = SMOOTH + 0.1j * turn + 0.01j * noise(1, 3)
    world = body * np.exp(1j * yaw)
    speed, path = world if "world" in frame else body, world.cumsum() / 50
    rate = {"z down": -turn, "degrees": np.degrees(turn)}.get(frame, turn)
    columns = log(speed.real, vy=speed.imag, r=rate, x=path.real, y=path.imag, yaw=yaw)
    store, _ = load(columns, "--pose", "x,y,yaw", state="v,vy,r")
    assert frame in store.source.pose_check["reason"]
