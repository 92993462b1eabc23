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


def rollout_table(report: dict[str, Any]) -> Table:
    """One row per horizon and one column per predictor: error over distance, or each RMSE."""
    predictors = list(dict.fromkeys(entry["predictor"] for entry in report["rollout"]))
    rows: dict[tuple[str, ...], list[str]] = {}
    for entry in report["rollout"]:
        key = entry["condition"], f"{entry['horizon_s']:g} s", str(entry["episodes"])
        if "error_over_distance" in entry:
            for name in [name for name in entry["ci95"] if name != "rmse"]:
                cell = with_interval(entry[name], entry["ci95"][name], percent=True)
                rows.setdefault((*key, name.replace("_", " ")), []).append(cell)
            continue
        for channel, rmse in entry["rmse"].items():
            cell = with_interval(rmse, entry["ci95"]["rmse"][channel])
            rows.setdefault((*key, f"RMSE of {channel}"), []).append(cell)
    header = ["condition", "horizon", "episodes", "measure", *predictors]
    return Table(header, [[*key, *cells] for key, cells in rows.items()])


def transfer_tables(report: dict[str, Any]) -> dict[str, Table]:
    """By title: for each set of cases, one column per controller and plant."""
    groups: dict[str, list[dict[str, Any]]] = {}
    for entry in report.get("transfer", []):
        title = f"{entry['task']} on {entry['condition']}, {entry['split']} seed {entry['seed']}"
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
        tables["Open-loop error on test episodes"] = rollout_table(report)
    tables |= {f"Closed loop: {title}": table for title, table in transfer_tables(report).items()}
    if report.get("throughput"):
        tables["Simulated seconds per second, measured when the policy was trained"] = (
            throughput_table(report)
        )
    parts += [f"{title}\n{format_table(*table)}" for title, table in tables.items()]
    return "\n\n".join(parts)
