"""From a command line to the run folder and the settings that it asks for."""

from dataclasses import dataclass, field
from pathlib import Path

from ..chrono_bridge.cluster import Cluster
from ..core.errors import UserError, require
from ..core.runs import CONFIG, find_run
from ..core.studies import (
    Config,
    check_keys,
    defaults,
    find_study,
    merge,
    override,
    read_study,
    resolve,
    shipped_studies,
)
from ..core.tracking import sweep_run
from .folders import holds_reservoirs

LIGHTNING_KEYS = ("trainer", "optimizer", "lr_scheduler")
"""Overrides of these sections are read by Lightning's own parser, with its shorthands."""
EVALUATING = ("validate", "test", "predict")
FOR_ONE_CALL = {
    "transfer": ("transfer",),
    "fit": ("trainer.fast_dev_run",),
    **dict.fromkeys(EVALUATING, ("trainer", "rollout", "data")),
}
"""Per command, the overrides that the run folder does not remember."""


@dataclass
class Request:
    configs: list[str] = field(default_factory=list)
    out: Path | None = None
    source: str | None = None
    overrides: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Resolved:
    folder: Path
    source: Path | None
    config: Config
    remembered: Config
    """What the folder keeps: `config` without the overrides that hold for this call alone."""
    peers: tuple[Path, ...] = ()
    """Further runs whose results may be reused."""
    cluster: Cluster | None = None
    parent: Path | None = None
    """The run whose model and policy this one fine-tunes."""
    takes_refined: bool = True
    """Whether what `nrd refine` made of these settings may stand for the plain results."""


def parse_overrides(arguments: list[str]) -> list[tuple[str, str]]:
    """`--key=value` and `--key value`, in order."""
    overrides, rest = [], list(arguments)
    while rest:
        argument = rest.pop(0)
        require(
            argument.startswith("--"),
            f"Unexpected argument '{argument}'. Name a study with --config, a folder with --out, "
            "and write a list without spaces: --key=[a,b].",
        )
        key, equals, value = argument[2:].partition("=")
        if not equals and not key.endswith(".help"):
            require(rest and not rest[0].startswith("--"), f"--{key} needs a value: --{key}=VALUE.")
            value = rest.pop(0)
        overrides.append(("seed" if key == "seed_everything" else key, value))
    return overrides


def resolve_request(request: Request, command: str = "run") -> Resolved:
    source = find_run(request.source) if request.source else None
    passing = [o for o in request.overrides if o[0].startswith(FOR_ONE_CALL.get(command, ()))]
    lasting = [o for o in request.overrides if o not in passing]
    remembered = _with_overrides(_merge_files(request, source), lasting)
    config, remembered = resolve(_with_overrides(remembered, passing)), resolve(remembered)
    folder = request.out or Path("runs") / Path(str(remembered["study"])).name
    if run_id := sweep_run():  # every run of a sweep is started by the same command
        folder /= Path(run_id).name
    return Resolved(folder.expanduser(), source, config, remembered)


def _section(key: str) -> str:
    return key.partition(".")[0]


def _with_overrides(config: Config, overrides: list[tuple[str, str]]) -> Config:
    for key, value in overrides:
        if _section(key) not in LIGHTNING_KEYS:
            layer = override(key, value)
            check_keys(layer, "the command line")
            config = merge(config, layer)
    if lightning := [o for o in overrides if _section(o[0]) in LIGHTNING_KEYS]:
        from .lightning import with_lightning_overrides

        config = with_lightning_overrides(config, lightning)
    return config


def _merge_files(request: Request, source: Path | None) -> Config:
    """A file with an abstraction is a whole study. Others amend what `--out` or `--from` holds."""
    files = [find_study(name) for name in request.configs]
    layers = [read_study(file) for file in files]
    if not any(_is_whole(layer) for layer in layers):
        own = request.out.expanduser() / CONFIG if request.out else None
        held = [path for path in (source and source / CONFIG, own) if path and path.is_file()]
        if held:
            require(
                not holds_reservoirs(held[-1].parent),
                f"{held[-1].parent} holds a reservoir study. Go on with `nrd reservoir`.",
            )
            files, layers = [held[-1], *files], [read_study(held[-1]), *layers]
        elif not files:
            missing = f"{request.out} holds no {CONFIG}" if request.out else "No study is named"
            studies = ", ".join(shipped_studies())
            raise UserError(f"{missing}. Give --config with a YAML file or one of: {studies}.")
    config = defaults()
    for file, layer in zip(files, layers, strict=True):
        check_keys(layer, str(file))
        name = layer.get("study") or config["study"] or file.stem
        config = merge(config, layer) | {"study": name}
    return config


def _is_whole(layer: Config) -> bool:
    abstraction = layer.get("abstraction")
    return isinstance(abstraction, dict) and {"state", "action"} <= abstraction.keys()
