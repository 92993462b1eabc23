"""Open loop: the model's error on the test episodes, beside baselines."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from ....datamodules.store import units_of
from .. import plots
from ..page import Details, Picture, Section
from ..reading import Entry, Results
from ..text import Table, number, quantity, with_interval, with_unit

MOST_CHANNELS = 12
OPEN_ROWS = 24
SUMMED_UP = 3  # channels, in the verdict's box
OVER_DISTANCE = ("error_over_distance", "error_over_distance_from_opening")
PREDICTORS = {
    "model": ("model", plots.BLUE),
    "linear": ("linear (ARX)", plots.ORANGE),
    "hold": ("hold last value", plots.GREY),
    "rigid body": ("rigid body", plots.GREEN),
}


def section(run: Results) -> Section | None:
    if not (evaluation := run.read("evaluation", "rollout.json")):
        return None
    entries, floor = evaluation["rollout"], pose_floor(run)
    result = Section("Open loop: how far ahead the model predicts", keys={"rollout": entries})
    result.remarks += [*near_and_far(run, entries)]
    result.remarks += model_losses(entries, run.study.abstraction.state)

    by_distance, by_channel = (table(run, entries, per_channel) for per_channel in (False, True))
    # A logged pose has its sensor's errors, so there the channels say more.
    rows = by_distance.rows + (by_channel.rows if floor or not by_distance.rows else [])
    result.printed["Open-loop error on test episodes"] = Table(by_channel.header, rows)

    if trust := list(trusted_horizons(evaluation["curves"], run.study.rollout.tolerances)):
        first = min(trust, key=lambda entry: entry["trusted_horizon_s"])
        result.keys |= {"trust": trust, "trusted_horizon_s": first["trusted_horizon_s"]}
        result.blocks.append(trust_table(run, trust))
        result.printed["How far ahead the model can be trusted"] = trust_table(run, trust)
        result.remarks.append(trust_line(run, first))
    if by_distance.rows:
        result.blocks += [
            "Error over distance is the position RMSE over every step of every rollout, divided by "
            "the mean length of the true path. Rollouts start all along the test episodes or, for "
            "“from opening”, once near the start of each.",
            by_distance,
        ]
    if floor:
        result.keys["pose_floor"] = floor
        result.blocks.append(
            f"Even the logged velocities, integrated, miss the logged pose by "
            f"{number(floor['position_rmse_m'])} m and {number(floor['yaw_rmse_rad'])} rad after "
            f"{floor['horizon_s']:g} s. That is the floor for the model's pose error, and the "
            "triangle in the picture."
        )
    is_open = len(by_channel.rows) <= OPEN_ROWS
    result.blocks.append(Details("Each channel at the horizon's end", [by_channel], is_open))

    caption = "Open-loop error on the test episodes, given only the recorded commands. Bars hold "
    caption += "95% intervals, and a red line is a tolerance." if trust else "95% intervals."
    result.blocks.append(Picture.of("error-against-horizon", caption, curves(run, evaluation)))
    if examples := evaluation["examples"]:
        caption = "The openings of the first test episodes. A dot marks each path's end."
        result.blocks.append(Picture.of("predicted-paths", caption, predicted_paths(examples)))
    for entry in entries if by_distance.rows else []:
        name = f"{entry['predictor']}-{entry['condition']}-{entry['horizon_s']:g}s"
        result.metrics[f"{name}/error_over_distance"] = entry["error_over_distance"]
    return result


def measures(entry: Entry, per_channel: bool) -> dict[str, tuple[float, list[float] | None]]:
    """An entry's errors over distance, or else each channel's RMSE, with their intervals."""
    ci95 = entry["ci95"]
    if per_channel:
        ends = ci95.get("rmse") or {}
        return {f"rmse of {name}": (rmse, ends.get(name)) for name, rmse in entry["rmse"].items()}
    return {name: (entry[name], ci95.get(name)) for name in OVER_DISTANCE if name in entry}


def measure_label(run: Results, measure: str) -> str:
    """The plain name of one of the `measures`, with a channel's unit."""
    if measure in OVER_DISTANCE:
        return measure.replace("_", " ")
    channel = measure.removeprefix("rmse of ")
    return with_unit(f"RMSE of {channel}", run.unit(channel))


def near_and_far(run: Results, entries: list[Entry]) -> Iterator[str]:
    """For each condition, the model's error at its shortest horizon beside that at its longest."""
    of_model = [entry for entry in entries if entry["predictor"] == "model"]
    for condition in dict.fromkeys(entry["condition"] for entry in of_model):
        at = {entry["horizon_s"]: entry for entry in of_model if entry["condition"] == condition}
        ends = {horizon: at[horizon] for horizon in (min(at), max(at))}
        if "error_over_distance" in of_model[0] and not pose_floor(run):
            errors = {
                "position error over distance": [
                    number(e["error_over_distance"], percent=True) for e in ends.values()
                ]
            }
        else:
            errors = {
                f"RMSE of {name}": [
                    quantity(e["rmse"][name], run.unit(name)) for e in ends.values()
                ]
                for name in run.study.abstraction.state[:SUMMED_UP]
            }
        ahead = " and ".join(f"{horizon:g} s" for horizon in ends)
        told = "; ".join(f"{name} {' and '.join(figures)}" for name, figures in errors.items())
        yield f"The model on {condition}, {ahead} ahead: {told}."


def table(run: Results, entries: list[Entry], per_channel: bool) -> Table:
    """One column for each predictor."""
    rows = defaultdict(list)
    for entry in entries:
        key = entry["condition"], f"{entry['horizon_s']:g} s", str(entry["episodes"])
        for name, figure in measures(entry, per_channel).items():
            rows[*key, measure_label(run, name)].append(
                with_interval(*figure, percent=not per_channel)
            )
    predictors = dict.fromkeys(entry["predictor"] for entry in entries)
    header = ["condition", "horizon", "episodes", "measure", *predictors]
    return Table(header, [[*key, *cells] for key, cells in rows.items()])


def pose_floor(run: Results) -> Entry:
    """For logs with a pose, how far their own velocities miss it."""
    check = run.data.source.pose_check if run.data else {}
    if not (run.study.abstraction.recovered and "inputs" in check):
        return {}
    return {key: check[key] for key in ("horizon_s", "position_rmse_m", "yaw_rmse_rad")}


def trusted_horizons(curves: list[Entry], tolerances: dict[str, float]) -> Iterator[Entry]:
    """For each channel with a tolerance, how long the model's test RMSE stays within it."""
    for curve in (curve for curve in curves if curve["predictor"] == "model"):
        for name, tolerance in tolerances.items():
            within = plots.numbers(curve["rmse"][name]) <= tolerance
            yield {
                "condition": curve["condition"],
                "channel": name,
                "tolerance": tolerance,
                "trusted_horizon_s": curve["dt"] * int(within.cumprod().sum()),
                "tested_s": curve["dt"] * len(within),
            }


def trust_table(run: Results, trust: list[Entry]) -> Table:
    rows = []
    for entry in trust:
        horizon = entry["trusted_horizon_s"]
        trusted = f"{horizon:g} s or more" if horizon == entry["tested_s"] else f"{horizon:g} s"
        tolerance = quantity(entry["tolerance"], run.unit(entry["channel"]))
        rows.append([entry["condition"], entry["channel"], tolerance, trusted])
    return Table(["condition", "channel", "tolerance on RMSE", "trusted for"], rows)


def trust_line(run: Results, first: Entry) -> str:
    horizon = first["trusted_horizon_s"]
    if horizon == first["tested_s"]:
        return f"The model stays within every tolerance for all of the {horizon:g} s tested."
    return (
        f"The model can be trusted {horizon:g} s ahead. After that, the RMSE of "
        f"{first['channel']} is above its tolerance of "
        f"{quantity(first['tolerance'], run.unit(first['channel']))}."
    )


def model_losses(entries: list[Entry], state: list[str]) -> Iterator[str]:
    """Where a baseline predicts better than the model, unless the channel just stays constant."""
    groups: dict[tuple[str, float], dict[str, dict[str, float]]] = defaultdict(dict)
    for entry in entries:
        errors = {name: entry["rmse"][name] for name in state}
        if "error_over_distance" in entry:
            errors["the position"] = entry["error_over_distance"]
        errors = {name: np.inf if error is None else error for name, error in errors.items()}
        groups[entry["condition"], entry["horizon_s"]][entry["predictor"]] = errors
    several = len({condition for condition, _ in groups}) > 1
    for (condition, horizon_s), of in groups.items():
        where = f"on {condition}, " if several else ""
        for predictor, errors in of.items():
            if lost := [k for k in errors if errors[k] < of["model"][k] and of["hold"][k]]:
                yield (
                    f"Warning: {where}the {predictor} baseline predicts {', '.join(lost)} better "
                    f"than the model does, {horizon_s:g} s ahead."
                )


def curves(run: Results, evaluation: Entry) -> Figure:
    """The RMSE against the horizon: of the position, if there is one, and of each channel."""
    abstraction, entries = run.study.abstraction, evaluation["rollout"]
    names, tolerances = abstraction.state, run.study.rollout.tolerances
    if abstraction.recovered and len(names) > MOST_CHANNELS:
        names = abstraction.recovered.inputs
    units = units_of(run.data, names[:MOST_CHANNELS])
    has_position = "error_over_distance" in entries[0]
    figure, all_axes = plots.panels(len(units) + has_position, 4, 2.6)
    conditions = list(dict.fromkeys(entry["condition"] for entry in entries))
    for curve in evaluation["curves"]:
        label, colour = PREDICTORS[curve["predictor"]]
        if len(conditions) > 1:
            label += f", {curve['condition']}"
        dashes = ["-", "--", ":"][conditions.index(curve["condition"]) % 3]
        position = [curve["position"]] if has_position else []
        errors = plots.numbers([*position, *(curve["rmse"][name] for name in units)])
        errors = np.where(errors < 1e9, errors.clip(min=1e-9), np.nan)
        time = curve["dt"] * np.arange(1, errors.shape[1] + 1)
        for axes, values in zip(all_axes, errors, strict=True):
            axes.plot(time, values, dashes, color=colour, label=label)

    if has_position:
        all_axes[0].set_title("position (m)")
        if floor := pose_floor(run):
            all_axes[0].plot(floor["horizon_s"], floor["position_rmse_m"], "^", color=plots.RED)
    for axes, (name, unit) in zip(all_axes[-len(units) :], units.items(), strict=True):
        for entry in entries:
            if ends := measures(entry, per_channel=True)[f"rmse of {name}"][1]:
                bar = [entry["horizon_s"]] * 2, plots.numbers(ends).clip(1e-9, 1e9)
                axes.plot(*bar, color=PREDICTORS[entry["predictor"]][1], linewidth=4, alpha=0.4)
        if name in tolerances:
            axes.axhline(tolerances[name], color=plots.RED, linewidth=0.8)
        axes.set_title(with_unit(name, unit))
    for axes in all_axes:
        axes.set_xlabel("horizon (s)")
        plots.log_scale(axes)
    all_axes[0].set_ylabel("RMSE")
    plots.legend_above(figure)
    return figure


def predicted_paths(examples: list[Entry]) -> Figure:
    figure, all_axes = plots.panels(len(examples), 3, 2.6)
    for axes, example in zip(all_axes, examples, strict=True):
        for key, colour, width in (("true", plots.GREY, 3.5), ("predicted", plots.BLUE, 1.5)):
            path = plots.numbers(example[key]).T
            axes.plot(*path, color=colour, linewidth=width, label=key, marker="o", markevery=[-1])
        plots.plan_view(axes, f"{example['episode']} {example['family']}")
    all_axes[0].legend()
    return figure
