"""From the command line of `nrd reservoir` to its folder and settings."""

from pathlib import Path

from ...core.files import Config
from ...core.remembered import read_study, with_copies
from ...core.runs import CONFIG, find_run
from ...core.studies import (
    RESERVOIR_DEFAULTS,
    check_keys,
    escaped,
    find_study,
    merge,
    nested,
    override,
    read_yaml,
    resolve,
)
from ...reservoir.settings import spelled_out
from ..folders import holds_reservoirs
from ..request import Request, Resolved

VERBATIM = {"task": "task", "data": "data.folder", "data.columns": "data.columns"}
"""Options whose value is a name and no YAML, each with the setting that it gives."""


def resolve_reservoir(request: Request) -> Resolved:
    """Files and overrides amend what `--out`, or else `--from`, holds."""
    defaults = config = read_yaml(RESERVOIR_DEFAULTS)
    source = find_run(request.source) if request.source else None
    runs = [run.expanduser() for run in (request.out, source) if run]
    held = [run / CONFIG for run in runs if holds_reservoirs(run)]
    for file in [*held[:1], *map(find_study, request.configs)]:
        layer = spelled_out(read_study(file), file.parent)
        check_keys(layer, str(file), defaults)
        config = merge(config, layer) | {"study": layer.get("study") or file.stem}
    lightning = [pair for pair in request.overrides if pair[0].startswith("trainer.")]
    for key, value in (pair for pair in request.overrides if pair not in lightning):
        layer = spelled_out(_override(key, value), Path())
        check_keys(layer, "the command line", defaults)
        config = merge(config, layer)
    if lightning:
        from ..lightning import with_lightning_overrides

        unused = {"optimizer": None, "lr_scheduler": None}
        config["trainer"] = with_lightning_overrides(config | unused, lightning)["trainer"]
    resolved = with_copies(resolve(config), runs)
    folder = request.out or Path("runs") / Path(str(resolved["study"])).name
    return Resolved(folder.expanduser(), source, resolved, config)


def _override(key: str, text: str) -> Config:
    if key in VERBATIM and not (key == "data.columns" and text.startswith("[")):
        return nested({VERBATIM[key]: escaped(text)})
    return override(key, text)
