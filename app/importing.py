"""`nrd import`: logs to a dataset and a ready study."""

import argparse
import math
import re
import shlex
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.console import duration, notice
from ..core.errors import UserError, check_known, require
from ..core.files import PARTIAL_SUFFIX, write_text
from ..core.runs import CONFIG, hold, supersede
from .folders import check_folder
from .report.text import format_table

if TYPE_CHECKING:
    from ..datamodules.logs.importer import ImportOptions
    from ..datamodules.logs.roles import Roles
    from ..datamodules.store import EpisodeStore

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not above 0")
    return float(text)


def seconds(text: str) -> list[float]:
    return [positive(part) for part in names(text)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_names(option: str, metavar: str, help: str, required: bool = False) -> None:
        add(
            option,
            type=names,
            action="extend",
            default=[],
            metavar=metavar,
            help=help,
            required=required,
        )

    add = parser.add_argument
    add(
        "logs",
        nargs="+",
        metavar="LOG",
        help="a file, a folder with one run, or LOG@START:STOP in rows",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="the run folder to write")
    for split in ("validation", "test"):
        add(
            f"--{split}",
            nargs="+",
            action="extend",
            default=[],
            metavar="LOG",
            help="leaves training (default: 15%% of the data)",
        )

    add = parser.add_argument_group("roles", "NAME=COLUMN renames a column.").add_argument
    add_names("--state", "A,B", "the channels to predict", required=True)
    add_names("--action", "C,D", "the commands", required=True)
    add_names("--pose", "X,Y,YAW", "a planar pose; integrated from the state if that matches it")
    add_names("--angles", "E,F", "channels that wrap")
    add_names("--degrees", "E,F", "angles in degrees, if their names do not say so")
    add(
        "--quaternion",
        action="append",
        default=[],
        metavar="[NAME=]X,Y,Z,W",
        help="adds roll, pitch and yaw, or NAME_roll and so on",
    )
    add_names("--mirror", "A,LEFT:RIGHT", "a symmetry: channels to negate, and pairs to swap")
    add_names("--tolerance", "A=0.1", "the largest RMSE of a channel that you would trust")
    add_names("--drop", "G,H", "columns not to keep")

    add = parser.add_argument_group("time").add_argument
    add_names("--time", "COLUMN", "the time column, or `none` (default: found by its name)")
    add("--time-unit", choices=["s", "ms", "us", "ns"], help="if the log leaves it open")
    add("--rate", type=positive, metavar="HZ", help="of the dataset, and of rows without a time")
    add(
        "--horizon",
        type=seconds,
        default=[],
        metavar="SECONDS",
        help="how far ahead to test (default: 1)",
    )
    add("--max-gap", type=positive, metavar="SECONDS", help="longer pauses cut (default: 5 steps)")
    add("--interpolate-actions", action="store_true", help="instead of holding them")

    add = parser.add_argument_group("rows and columns").add_argument
    add("--keep", action="append", default=[], metavar="CONDITION", help="such as 'pz>0.3'")
    add("--run", dest="run_column", metavar="COLUMN", help="a column that changes with each run")
    add(
        "--columns",
        action="append",
        default=[],
        metavar="[FILE=]A,B",
        help="names for a file without a header",
    )
    add("--separator", help="one character, `tab` or `space` (default: found from the file)")
    add(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help=". or , (default: found from the file)",
    )


def run(options: argparse.Namespace) -> int:
    from ..datamodules.logs.importer import import_logs
    from ..datamodules.logs.notes import Notes
    from ..datamodules.logs.pose import check_pose
    from ..datamodules.logs.study import horizon_steps, study_text

    settings, out, notes = _settings(options), options.out.expanduser(), Notes()
    check_folder(out)
    with hold(out):
        # Beside the result, since the system's temporary folder may be held in memory.
        scratch = out / f".import{PARTIAL_SUFFIX}"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            store, roles = import_logs(settings, scratch / "data", scratch, notes)
            steps = horizon_steps(store, options.horizon)
            if roles.pose:
                store.source.pose_check = check_pose(store, roles.state, roles.pose, steps[-1])
            store.source.notes = notes.lines()
            store.save_index()
            tolerances = _tolerances(options.tolerance, roles.measured)
            name = re.sub(r"[^\w.-]+", "-", out.resolve().name)
            study = study_text(name, store, roles, steps, tolerances)
            # The study goes first and comes last, so that it never describes other data.
            for earlier in (out / CONFIG, out / "data", *out.glob("report.*")):
                if earlier.exists():
                    notice(f"The earlier {earlier.name} is moved to {supersede(out, earlier)}")
            store.folder = store.folder.rename(out / "data")
            write_text(out / CONFIG, study)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    _print_summary(store, roles)
    print(f"\nThe study is in {out / CONFIG}. Next: nrd run --out {shlex.quote(str(out))}")
    return 0


def _tolerances(pairs: list[str], channels: list[str]) -> dict[str, float]:
    from ..datamodules.logs.names import key

    tolerances, by_key = {}, {key(name): name for name in channels}
    for name, _, value in (pair.partition("=") for pair in pairs):
        check_known("channel", [by_key.get(key(name), name)], channels, "--tolerance")
        try:
            tolerances[by_key[key(name)]] = positive(value)
        except (ValueError, argparse.ArgumentTypeError):
            raise UserError(f"--tolerance needs a number above 0, as in {name}=0.1.") from None
    return tolerances


def _settings(options: argparse.Namespace) -> "ImportOptions":
    from ..datamodules.logs.clocks import TimeOptions
    from ..datamodules.logs.delimited import TextOptions
    from ..datamodules.logs.filters import Filter
    from ..datamodules.logs.importer import ImportOptions
    from ..datamodules.logs.roles import RoleOptions

    require(options.state and options.action, "--state and --action each need a column.")
    separator = SEPARATOR_NAMES.get(options.separator, options.separator)
    require(
        separator is None or (len(separator) == 1 and separator not in '"\r\n'),
        f"--separator is {separator!r}. Give one character, `tab` or `space`.",
    )
    listed = (text.rpartition("=") for text in options.columns)
    columns = {file or "*": names(text) for file, _, text in listed}
    return ImportOptions(
        {"train": options.logs, "validation": options.validation, "test": options.test},
        RoleOptions(
            options.state,
            options.action,
            options.pose,
            options.angles,
            options.degrees,
            options.mirror,
        ),
        TextOptions(separator, options.decimal, columns),
        TimeOptions(options.time, options.time_unit, options.rate),
        quaternions=options.quaternion,
        filters=[Filter.parse(text) for text in options.keep],
        drop=options.drop,
        run_column=options.run_column,
        max_gap=options.max_gap,
        interpolate_actions=options.interpolate_actions,
    )


def _print_summary(store: "EpisodeStore", roles: "Roles") -> None:
    from ..datamodules.logs.notes import some
    from ..datamodules.store import SPLITS

    def with_units(channels: list[str]) -> list[str]:
        return [f"{n} ({store.channels[n]})" if store.channels[n] else n for n in channels]

    print(f"Imported {len(store.episodes)} episodes at {store.rate:g} Hz.\n")
    rows = []
    for split in SPLITS:
        episodes = store.select(split)
        count = sum(episode.rows for episode in episodes)
        logs = dict.fromkeys(store.source.episodes[episode.id]["log"] for episode in episodes)
        rows.append(
            [split, str(len(episodes)), str(count), duration(count / store.rate), some(logs, 2)]
        )
    print(format_table(["split", "episodes", "rows", "length", "from"], rows), end="\n\n")
    limits = [
        [name, *(f"{value:.4g}" for value in limit.values())]
        for name, limit in zip(
            with_units(roles.action), (store.source.controls or {}).values(), strict=True
        )
    ]
    print(format_table(["action", "low", "high", "fastest change a second"], limits), end="\n\n")
    print(f"State: {', '.join(with_units(roles.state))}")
    if spare := [name for name in store.channels if name not in roles.measured + roles.action]:
        print(f"Kept without a role: {some(spare, 12)}")
    if check := store.source.pose_check:
        way = (
            "integrated from the state"
            if check["recovered"]
            else f"learned, since {check['reason']}"
        )
        print(f"Pose: {', '.join(with_units(roles.pose))}; {way}.")
        if "inputs" in check:
            print(
                f"The logged {', '.join(check['inputs'])} miss the logged pose by "
                f"{check['position_rmse_m']:.3g} m and {check['yaw_rmse_rad']:.3g} rad after "
                f"{check['horizon_s']:g} s and {check['displacement_m']:.3g} m (RMS on test)."
            )
    print("\n".join(["", *(f"- {note}" for note in store.source.notes)]))
