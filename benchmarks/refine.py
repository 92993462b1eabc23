"""Tracking error against Chrono time, for `nrd refine` and for as much random data. It resumes.

Each seed starts from its own 21 episodes, a tenth of the `hmmwv` study's. Every round's policy is
then replayed on that study's test references, which play no part in choosing a round.
"""

import argparse
import subprocess
import sys
from itertools import product
from pathlib import Path

import matplotlib

from nrd.app.report import plots
from nrd.app.report.text import format_table, number
from nrd.core.files import read_json
from nrd.core.remembered import read_study
from nrd.core.runs import ASSETS

SOURCES = {"policy": "the policy's replays", "manoeuvres": "random manoeuvres"}
FIGURES = {"rmse_median_m": "median RMSE (m)", "rmse_mean_m": "mean RMSE (m)"}
WHOLE = read_study(ASSETS / "hmmwv" / "config.yaml")["collect"]
WHOLE_S = WHOLE["episodes"] * WHOLE["seconds"]


def nrd(*arguments: object) -> None:
    subprocess.run([Path(sys.executable).with_name("nrd"), *map(str, arguments)], check=True)


def tested(run: Path) -> dict[str, float]:
    entries = read_json(run / "report.json")["transfer"]
    entry = next(e for e in entries if (e["controller"], e["plant"]) == ("ppo", "simulator"))
    return entry["metrics"] | {"failures": entry["failures"]}


def refined(run: Path, source: str, seed: int, earlier: Path | None) -> list[dict]:
    """Its rounds. The `earlier` run lends the references and, for the same seed, round 0."""
    nrd(
        *("refine", "--config=hmmwv", f"--out={run}", *([f"--from={earlier}"] if earlier else [])),
        *(f"--seed={seed}", f"--collect.seed={seed}", "--transfer.controllers=[ppo]"),
        f"--collect.episodes={WHOLE['episodes'] // 10}",
        *(f"--refine.source={source}", f"--refine.simulator_seconds={WHOLE_S / 3}"),
    )
    refinement = read_json(run / "report.json")["refinement"]
    for entry in refinement["rounds"]:
        folder = run / "rounds" / str(entry["round"])
        # A run lends the replays of its kept round and of round 0, which both sources share.
        nrd(
            "run", f"--from={earlier if earlier and not entry['round'] else run}", f"--out={folder}"
        )
        entry |= tested(folder) | {"kept": entry["round"] == refinement["best"]}
    return refinement["rounds"]


def draw(results: dict[str, list[list[dict]]], file: Path) -> None:
    figure, all_axes = plots.panels(2, 2, 3.4)
    for axes, (key, label) in zip(all_axes, FIGURES.items(), strict=True):
        for (source, runs), colour in zip(results.items(), plots.SERIES, strict=False):
            for rounds in runs:
                seconds, errors = ([e[k] for e in rounds] for k in ("simulator_s", key))
                axes.plot(seconds, errors, ".-", color=colour, linewidth=1, label=SOURCES[source])
                kept = next(index for index, entry in enumerate(rounds) if entry["kept"])
                ring = {"markersize": 9, "fillstyle": "none", "label": "the kept round"}
                axes.plot(seconds[kept], errors[kept], "o", color=colour, **ring)
        whole = f"all of hmmwv's data, {WHOLE_S:,.0f} s"
        axes.axhline(tested(ASSETS / "hmmwv")[key], color=plots.GREY, linestyle="--", label=whole)
        axes.set(xlabel="simulated in Chrono (s)", ylabel=label, ylim=(0, None))
    handles = dict(zip(*all_axes[0].get_legend_handles_labels()[::-1], strict=True))
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=4)
    file.write_bytes(plots.encode([plots.to_image(figure)])[1])


def row(entry: dict) -> list[str]:
    name, figures = str(entry["round"]) + " (kept)" * entry["kept"], [entry[k] for k in FIGURES]
    return [name, f"{entry['simulator_s']:.0f}", *map(number, figures), str(entry["failures"])]


def main(out: Path, seeds: list[int]) -> None:
    results: dict[str, list[list[dict]]] = {source: [] for source in SOURCES}
    rows, earlier = [], None
    for seed, source in product(seeds, SOURCES):
        run = out / f"{source}-{seed}"
        results[source].append(rounds := refined(run, source, seed, earlier))
        rows += [[source, str(seed), *row(entry)] for entry in rounds]
        earlier = run
    header = ["source", "seed", "round", "simulated (s)", *FIGURES.values(), "failures"]
    print(format_table(header, rows))
    with matplotlib.rc_context(plots.STYLE):
        draw(results, out / "refine.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/refine-benchmark"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    main(**vars(parser.parse_args()))
