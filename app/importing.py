"""`nrd import`: logs to a dataset and a ready study."""

import argparse
import re
import shutil
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from ..core.console import duration, notice
from ..core.errors import require
from ..core.files import PARTIAL_SUFFIX, write_text
from ..core.runs import CONFIG, RECORD, command_for, hold, supersede
from ..core.studies import read_yaml
from ..core.trust import claim
from ..datamodules.logs.options import OPTION_GROUPS
from .folders import check_folder
from .report.text import format_table

if TYPE_CHECKING:
    from ..datamodules.logs.roles import Roles
    from ..datamodules.store import EpisodeStore

STUDY = "study.yaml"
"""In `data/`: the study as the import wrote it, which tells whether the user has edited theirs."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the import's options, which the fields of `OPTION_GROUPS` declare."""
    log = "a file, a folder with one run, or LOG@START:STOP in rows"
    parser.add_argument("logs", nargs="+", metavar="LOG", help=log)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the run folder")
    for kind in OPTION_GROUPS:
        group = parser.add_argument_group(description=kind.__doc__)
        for option in fields(kind):
            group.add_argument(f"--{option.name.replace('_', '-')}", **option.metadata)


def run(arguments: argparse.Namespace) -> int:
    """Import the logs, and print what was understood."""
    out = arguments.out.expanduser()
    groups = [
        kind(**{option.name: getattr(arguments, option.name) for option in fields(kind)})
        for kind in OPTION_GROUPS
    ]
    _check_out(out, [*arguments.logs, *arguments.validation, *arguments.test])
    with hold(out):
        # Beside the result, since the system's temporary folder may be held in memory.
        scratch = out / f".import{PARTIAL_SUFFIX}"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            name = re.sub(r"[^\w.-]+", "-", out.resolve().name)
            store, roles = _import(name, arguments.logs, groups, scratch)
            is_kept = _install(store.folder, out)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    _print_summary(store, roles)
    study = f"The study is in {out / CONFIG}."
    if is_kept:
        study = f"Your {out / CONFIG} is kept. The new limits are in {out / 'data' / STUDY}."
    print(f"\n{study} Next: {command_for('run', out)}")
    return 0


def _check_out(out: Path, logs: list[str]) -> None:
    from ..datamodules.store import EpisodeStore

    check_folder(out, ["data"])
    data = out / "data"
    holds_logs = any(
        Path(log).expanduser().resolve().is_relative_to(data.resolve()) for log in logs
    )
    require(
        not data.exists() or (EpisodeStore.exists(data) and not holds_logs),
        f"{data} is in the way, and holds files of your own. Choose another --out.",
    )


def _import(
    name: str, logs: list[str], groups: list[Any], scratch: Path
) -> tuple["EpisodeStore", "Roles"]:
    """Write the dataset and its study under `scratch`."""
    from ..datamodules.logs.audit import dead_time
    from ..datamodules.logs.derived import add_differences, add_spatial
    from ..datamodules.logs.importer import Importer
    from ..datamodules.logs.notes import Notes
    from ..datamodules.logs.pose import check_pose
    from ..datamodules.logs.study import MODEL_LAGS, horizon_steps, study_text

    (asked, reading, episodes, judging), notes = groups, Notes()
    store, roles = Importer(asked, reading, episodes, scratch, notes).write(logs, scratch / "data")
    steps = horizon_steps(store, judging.horizon)
    derived = None
    if roles.is_spatial or roles.differences:
        derived = (add_spatial if roles.is_spatial else add_differences)(store, roles, notes)
    elif roles.pose:
        store.source.pose_check = check_pose(store, roles.state, roles.pose, steps[-1])
    if delay := dead_time(store, roles.state, roles.action, MODEL_LAGS):
        notes.add("The study covers the actions' delay", f"{delay / store.rate:.3g} s")
    store.source.notes = notes.lines()
    store.save_index()
    tolerances = roles.tolerances(judging.tolerance)
    roles.derived = derived.state if derived else []
    study = study_text(name, store, roles, steps, tolerances, delay, derived)
    write_text(store.folder / STUDY, study)
    return store, roles


def _install(dataset: Path, out: Path) -> bool:
    """Put a dataset and its study into the run. Returns whether an edited study stays instead."""
    config, data, study = out / CONFIG, out / "data", (dataset / STUDY).read_text("utf-8")
    written = data / STUDY
    is_kept = config.exists() and not (
        written.exists() and written.read_bytes() == config.read_bytes()
    )
    if is_kept:
        earlier, new = read_yaml(written if written.exists() else config), yaml.safe_load(study)
        require(
            _essentials(earlier) == _essentials(new),
            f"{config} may hold your edits, so it stays, but this import has another rate, other "
            "roles or another delay. Move that file away, or choose another --out.",
        )
    ours = [] if is_kept else [config, out / RECORD]
    if data.exists():
        ours += [out / "report.json", out / "report.html", data]
    elif not (is_kept or (out / RECORD).exists()):
        claim(out)
    # The study goes first and comes last, so that it never describes other data.
    for path in filter(Path.exists, ours):
        notice(f"The earlier {path.name} is moved to {supersede(out, path)}")
    dataset.rename(data)
    if not is_kept:
        write_text(config, study)
    return is_kept


def _essentials(study: dict[str, Any]) -> list[Any]:
    """What of a study must agree with its dataset."""
    from ..datamodules.logs.study import MODEL_LAGS

    roles, model = study.get("abstraction") or {}, study.get("model") or {}
    named = [roles.get(role) or None for role in ("state", "action", "angles", "mirror")]
    return [study.get("rate"), *named, model.get("lags", MODEL_LAGS)]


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
    if limits:
        print(
            format_table(["action", "low", "high", "fastest change a second"], limits), end="\n\n"
        )
    print(f"State: {', '.join(with_units(roles.derived or roles.state))}")
    used = roles.measured + roles.action + roles.derived
    if spare := [name for name in store.channels if name not in used]:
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
