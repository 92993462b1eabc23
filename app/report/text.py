"""The report's tables, as cells that the terminal and the page both show."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in [header, *rows])
    return "\n".join(lines)


def number(value: float | None, percent: bool = False) -> str:
    if value is None:
        return "diverged"
    if percent:
        return f"{100 * value:.2f}%" if value < 100 else "diverged"
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.3g}"


def with_interval(value: float | None, ci95: Sequence[float] | None, percent: bool = False) -> str:
    if not ci95 or value is None or ci95[0] == ci95[1]:  # one sample gives no interval
        return number(value, percent)
    return f"{number(value, percent)} [{number(ci95[0], percent)}, {number(ci95[1], percent)}]"


def rollout_table(report: dict[str, Any], per_channel: bool = False) -> Table:
    """One column per predictor. Rows hold error over distance, or else each channel's RMSE."""
    predictors = list(dict.fromkeys(entry["predictor"] for entry in report["rollout"]))
    rows: dict[tuple[str, ...], list[str]] = {}
    for entry in report["rollout"]:
        key = entry["condition"], f"{entry['horizon_s']:g} s", str(entry["episodes"])
        for name in (name for name in entry["ci95"] if name != "rmse" and not per_channel):
            cell = with_interval(entry[name], entry["ci95"][name], percent=True)
            rows.setdefault((*key, name.replace("_", " ")), []).append(cell)
        for channel, rmse in entry["rmse"].items() if per_channel else ():
            cell = with_interval(rmse, entry["ci95"]["rmse"][channel])
            rows.setdefault((*key, f"RMSE of {channel}"), []).append(cell)
    header = ["condition", "horizon", "episodes", "measure", *predictors]
    return Table(header, [[*key, *cells] for key, cells in rows.items()])


def trust_table(report: dict[str, Any]) -> Table:
    rows = [
        [
            *(entry["condition"], entry["channel"], f"{entry['tolerance']:g}"),
            f"{entry['trusted_horizon_s']:g} s"
            + " or more" * (entry["trusted_horizon_s"] == entry["tested_s"]),
        ]
        for entry in report["trust"]
    ]
    return Table(["condition", "channel", "tolerance on RMSE", "trusted for"], rows)


def share(value: float | None, ci95: Sequence[float] | None = None) -> str:
    ends = f" [{ci95[0]:.1%}, {ci95[1]:.1%}]" if ci95 and ci95[0] != ci95[1] else ""
    return "" if value is None else f"{value:.1%}{ends}"


def coverage_table(report: dict[str, Any]) -> Table:
    rows = []
    for entry in report["uncertainty"]["coverage"]:
        of, last = entry["coverage_of"], list(entry["coverage_of"])[-1]
        worst = min(of, key=of.get)
        rows.append(
            [
                *(entry["condition"], f"{entry['horizon_s']:g} s"),
                share(entry["coverage"], entry["ci95"]["coverage"]),
                f"{worst}: {share(of[worst])}",
                f"{last}: ±{number(entry['half_width'][last])}",
            ]
        )
    return Table(["condition", "horizon", "inside the bands", "least often", "median band"], rows)


def outside_table(report: dict[str, Any]) -> Table:
    labels = ["cases", "controller", "plant"]
    rows = [
        [*(entry[key] for key in labels), share(entry.get("share"), entry["ci95"].get("share"))]
        for entry in report["uncertainty"]["outside_data"]
    ]
    return Table([*labels, "time outside the data"], rows)


def candidates_table(report: dict[str, Any], marked_only: bool = False) -> Table:
    rows = [
        [
            *(", ".join(entry["marks"]), with_interval(entry["error"], entry["ci95"])),
            *(str(len(entry["state"])), str(entry["window"]), number(entry["step_us"])),
            ", ".join(entry["groups"]),
        ]
        for entry in report["abstraction_search"]["candidates"]
        if entry["marks"] or not marked_only
    ]
    return Table(["", "validation error", "states", "window", "step (µs)", "groups added"], rows)


def worth_table(report: dict[str, Any]) -> Table:
    groups = report["abstraction_search"]["groups"]
    rows = [
        [
            *(entry["group"], str(len(entry["channels"])), "yes" * entry["suggested"]),
            *(
                "" if entry[key] is None else f"{entry[key]:+.0%}"
                for key in ("change_alone", "change_in_suggested")
            ),
        ]
        for entry in sorted(groups, key=lambda entry: entry["change_alone"] or 0)
    ]
    header = ["group", "channels", "suggested", "error beside the needed", "beside the suggested"]
    return Table(header, rows)


def suggestion(report: dict[str, Any]) -> str:
    found, search = report["suggested_abstraction"], report["abstraction_search"]
    context = f", with the context {', '.join(found['context'])}" * bool(found["context"])
    return (
        f"To predict {', '.join(search['need'])}, the smallest abstraction within noise "
        f"({search['noise']:.0%}) of the best is {', '.join(found['state'])}{context}, and a "
        f"window of {found['window']}. Its study file is {found['study_file']}."
    ) + " The search ran out of time." * search["cut_short"]


def rounds_table(report: dict[str, Any]) -> Table:
    refinement, figures = report["refinement"], ("simulator", "surrogate", "gap")
    rows = [
        [
            str(entry["round"]) + " (kept)" * (entry["round"] == refinement["best"]),
            *(str(entry["episodes"]), f"{entry['simulator_s']:,.0f}"),
            *(with_interval(entry[key], entry["ci95"][key]) for key in figures),
            str(entry.get("failures", "")),
        ]
        for entry in refinement["rounds"]
    ]
    scores = "in the simulator", "in the model", "gap", "failures"
    return Table(["round", "episodes", "simulated (s)", *scores], rows)


def pose_floor(report: dict[str, Any]) -> str:
    floor = report["pose_floor"]
    return (
        f"Even the logged velocities, integrated, miss the logged pose by "
        f"{number(floor['position_rmse_m'])} m and {number(floor['yaw_rmse_rad'])} rad after "
        f"{floor['horizon_s']:g} s. That is the floor for the model's pose error."
    )


def transfer_tables(report: dict[str, Any]) -> dict[str, Table]:
    """By title: for each set of cases, one column per controller and plant."""
    groups: dict[str, list[dict[str, Any]]] = {}
    for entry in report.get("transfer", []):
        cases = f"{entry['split']} seed {entry['seed']}"
        cases = f"your paths {entry['paths']}" if "paths" in entry else cases
        title = f"{entry['task']} on {entry['condition']}, {cases}"
        groups.setdefault(title, []).append(entry)
    tables = {}
    for title, entries in groups.items():
        rows = [[key, *(str(entry[key]) for entry in entries)] for key in ("episodes", "failures")]
        if not all(entry["complete"] for entry in entries):
            rows.insert(1, ["unfinished", *("" if e["complete"] else "yes" for e in entries)])
        for name in dict.fromkeys(name for entry in entries for name in entry["metrics"]):
            cells = [
                with_interval(e["metrics"][name], e["ci95"].get(name))
                if name in e["metrics"]
                else ""
                for e in entries
            ]
            rows.append([name, *cells])
        listed = [entry.get("per_episode", {}) for entry in entries]
        for id, figures in listed[0].items():
            for name in figures:
                cells = [number(each[id][name]) if id in each else "" for each in listed]
                rows.append([f"{id}: {name}", *cells])
        tables[title] = Table(["", *(f"{e['controller']} in {e['plant']}" for e in entries)], rows)
    return tables


def throughput_table(report: dict[str, Any]) -> Table:
    rows = []
    for entry in report["throughput"]:
        simulator = entry.get("simulator")
        cells = [
            number(entry[key]) + (f" ({entry[key] / simulator:,.0f}x)" if simulator else "")
            for key in ("surrogate", "training")
        ]
        rows.append(
            [entry["condition"], number(simulator) if simulator else "not measured", *cells]
        )
    return Table(["condition", "one simulator", "surrogate environment", "whole PPO loop"], rows)


def terminal_summary(report: dict[str, Any]) -> str:
    verdict = report["verdict"]
    parts = ["\n".join([verdict["headline"], *(f"- {line}" for line in verdict["reasons"])])]
    tables = {}
    if report.get("rollout"):
        table = rollout_table(report)
        if not table.rows or "pose_floor" in report:
            table.rows.extend(rollout_table(report, per_channel=True).rows)
        tables["Open-loop error on test episodes"] = table
    if "trust" in report:
        tables["How far ahead the model can be trusted"] = trust_table(report)
    tables |= {f"Closed loop: {title}": table for title, table in transfer_tables(report).items()}
    if report.get("throughput"):
        tables["Simulated seconds per second, measured after the policy's training"] = (
            throughput_table(report)
        )
    if "refinement" in report:
        title = "Refinement: each round's interquartile mean on the same checks"
        tables[title] = rounds_table(report)
    if search := report.get("abstraction_search"):
        tables["What each group does to the error"] = worth_table(report)
        tables["\n".join([*search["warnings"], suggestion(report)])] = candidates_table(
            report, True
        )
    parts += [f"{title}\n{format_table(*table)}" for title, table in tables.items()]
    return "\n\n".join(parts)
