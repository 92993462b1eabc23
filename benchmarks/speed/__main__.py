"""Speed against Chrono, the last release, the processor's limit and other libraries.

Keep the machine quiet. The exit status is 1 if a figure misses its target or could not be measured.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from statistics import median

from matplotlib import rc_context

from nrd.app.report import plots
from nrd.app.report.text import format_table, number
from nrd.core.console import notice
from nrd.core.files import read_json, write_bytes, write_json
from nrd.core.machine import hardware

from .groups import GROUPS, measure
from .timing import BASELINE, SLOW_REPEATS, Figure, afresh


def row(group: str, figure: Figure) -> list[str]:
    name, values, unit, target = figure
    spread = f"{number(min(values))} to {number(max(values))}" if len(values) > 1 else ""
    verdict = f"{target:,g}, {'MISSED' if figure.missed else 'met'}" if target else ""
    return [group, name, number(median(values)), unit, spread, verdict]


@rc_context(plots.STYLE)
def plot_batches(figures: list[Figure]) -> bytes:
    speeds = {int(name): values for name, values, *_ in figures if name.isdigit()}
    picture, (axes,) = plots.panels(1, 1, height=3.2)
    low, middle, high = ([pick(v) for v in speeds.values()] for pick in (min, median, max))
    axes.loglog(list(speeds), middle, "o-", color=plots.BLUE)
    axes.fill_between(list(speeds), low, high, color=plots.BLUE, alpha=0.2, linewidth=0)
    axes.set(xlabel="Copies of the HMMWV environment", ylabel="Simulated seconds per second")
    axes.set_xticks(list(speeds))
    axes.minorticks_off()
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
    return plots.encode([plots.to_image(picture)])[1]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, metavar=",".join(GROUPS))
    parser.add_argument("--out", type=Path, default=Path("runs/bench"))
    parser.add_argument("--resume", action="store_true", help="keep the groups that --out holds")
    parser.add_argument("--baseline", default="", help="the Python that has the last release")
    parser.add_argument("--repeats", default="", help="of what takes minutes; by default 3")
    options, rows, failed, machines, missed = parser.parse_args(), [], [], set(), False
    told = {BASELINE: options.baseline, SLOW_REPEATS: options.repeats, "CUDA_VISIBLE_DEVICES": ""}
    for group in options.groups or GROUPS:
        file = options.out / f"{group}.json"
        if not (options.resume and file.exists()):
            notice(f"Measuring {group}")
            try:
                figures = afresh(measure, group, **told)
            except subprocess.CalledProcessError:
                failed.append(group)
                continue
            write_json(file, {"hardware": hardware(), "figures": figures})
        stored = read_json(file)
        figures = [Figure(*figure) for figure in stored["figures"]]
        machines.add(stored["hardware"])
        missed |= any(figure.missed for figure in figures)
        rows += [row(group, figure) for figure in figures]
        if group == "batches":
            write_bytes(options.out / "batches.png", plot_batches(figures))
    print(*sorted(machines), sep="\n")
    print(format_table(["group", "figure", "median", "unit", "range", "target"], rows))
    if failed:
        notice(f"Not measured, for the errors above: {', '.join(failed)}")
    return int(missed or bool(failed))


if __name__ == "__main__":
    sys.exit(main())
