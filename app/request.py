"""From a command line to the run folder and the settings that it asks for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ..chrono_bridge.cluster import Cluster
from ..chrono_bridge.scene import SceneSettings
from ..chrono_bridge.simulator import describe
from ..core.code import named_files
from ..core.errors import UserError, require
from ..core.files import Config
from ..core.remembered import read_study, with_copies
from ..core.runs import CONFIG, find_run
from ..core.settings import parse_settings
from ..core.studies import (
    DEFAULTS,
    check_keys,
    emptied,
    escaped,
    filled_in,
    find_study,
    layers_of,
    merge,
    override,
    read_yaml,
    resolve,
    shipped_studies,
    unescaped,
)
from ..core.tracking import sweep_run
from ..core.trust import LIGHTNING_KEYS, grant, is_foreign, is_own, require_trust
from .folders import holds_reservoirs

EVALUATING = ("validate", "test", "predict")
FOR_ONE_CALL = {
    "transfer": ("transfer",),
    "fit": ("trainer.fast_dev_run",),
    **dict.fromkeys(EVALUATING, ("trainer", "rollout", "data")),
}
"""Per command, the overrides that the run folder does not remember."""

Overrides = list[tuple[str, str]]


@dataclass(frozen=True)
class Request:
    """What a command line says."""

    configs: list[str] = field(default_factory=list)
    out: Path | None = None
    source: str | None = None
    overrides: Overrides = field(default_factory=list)
    trust: bool = False


@dataclass(frozen=True)
class Resolved:
    """A run folder with its settings."""

    folder: Path
    source: Path | None
    config: Config
    lasting: Config
    """`config`, without the overrides that hold for this call alone."""
    remembered: Config
    """`lasting` as the folder keeps it, with each `${...}` still in place."""
    peers: tuple[Path, ...] = ()
    """Further runs whose results may be reused."""
    cluster: Cluster | None = None


@dataclass(frozen=True)
class StudyKind:
    """How the settings of a robot study, or of a reservoir study, are read.

    Args:
        spelled_out: Completes the shorthands in a layer of settings, given its folder.
        override: The layer for `--key=text`.
    """

    defaults: Path
    is_reservoir: bool = False
    spelled_out: Callable[[Config, Path], Config] = lambda layer, _: layer
    override: Callable[[str, str], Config] = override


ROBOT = StudyKind(DEFAULTS)


def parse_overrides(arguments: list[str]) -> Overrides:
    """Read `--key=value` and `--key value`, in order."""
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


def resolve_request(request: Request, command: str = "run", kind: StudyKind = ROBOT) -> Resolved:
    """Merge the defaults, what the run or its source holds, the files, and the overrides.

    Code that the user names, or has written into a run of their own, is trusted from now on.
    """
    source = find_run(request.source) if request.source else None
    runs = [run.expanduser() for run in (request.out, source) if run]
    held = _merge_files(request, runs, kind)
    if request.trust:
        grant(with_copies(resolve(held), runs))
    passing = [o for o in request.overrides if o[0].startswith(FOR_ONE_CALL.get(command, ()))]
    remembered = with_overrides(
        held, [o for o in request.overrides if o not in passing], runs, kind
    )
    config = with_copies(resolve(with_overrides(remembered, passing, runs, kind)), runs)
    folder = request.out or Path("runs") / Path(str(config["study"])).name
    if run_id := sweep_run():  # every run of a sweep is started by the same command
        folder /= Path(run_id).name
    lasting = with_copies(resolve(remembered), runs)
    return Resolved(folder.expanduser(), source, config, lasting, remembered)


def with_overrides(
    config: Config, overrides: Overrides, runs: list[Path], kind: StudyKind = ROBOT
) -> Config:
    """Apply the user's own overrides. Lightning's parser reads those of its sections."""
    before = config
    lightning = [pair for pair in overrides if pair[0].partition(".")[0] in LIGHTNING_KEYS]
    ours = [pair for pair in overrides if pair not in lightning]
    # A new class drops what was set for the old one, which must not be what is typed beside it.
    for key, value in sorted(ours, key=lambda pair: not pair[0].endswith("class_path")):
        layer = kind.spelled_out(kind.override(key, value), Path())
        check_keys(layer, "the command line", read_yaml(kind.defaults))
        _named_by_the_user(layer)
        config = merge(config, layer)
    if config.get("scene", {}).get("fills_in"):
        config = _filled_in_by_the_scene(config, before, runs)
    if lightning:
        from .lightning import with_lightning_overrides  # it loads PyTorch

        # The parser imports whatever those sections name.
        require_trust(_lightning_sections(resolve(config)), runs[0] if runs else Path())
        config = with_lightning_overrides(config, lightning)
        grant(_lightning_sections(config))
    return config


def _filled_in_by_the_scene(config: Config, before: Config, runs: list[Path]) -> Config:
    """What the scene of `before` filled in gives way, if the scene has changed."""
    if before["abstraction"]["state"]:
        if config["scene"] == before["scene"]:
            return config
        return filled_in(emptied(config, _offered(before, runs)), _offered(config, runs))
    return filled_in(config, _offered(config, runs))


def _offered(config: Config, runs: list[Path]) -> Config:
    section = with_copies(resolve(config), runs)["scene"]
    require_trust({"scene": section}, runs[0] if runs else Path())
    settings = parse_settings(SceneSettings, section, "scene.")
    scene = settings.scene(settings.init_args)
    offered = describe(scene).study
    check_keys(offered, f"the study of the scene {scene.name}")
    return escaped(offered)


def _lightning_sections(config: Config) -> Config:
    return {key: config.get(key) for key in LIGHTNING_KEYS}


def _named_by_the_user(layer: Config) -> None:
    """Trust its code, which must be there: a run's copy would hide a mistyped path."""
    for file in named_files(unescaped(layer)):
        require(file.suffix != ".py" or file.is_file(), f"{file} does not exist. Check the path.")
    grant(unescaped(layer), with_edits=True)


def _merge_files(request: Request, runs: list[Path], kind: StudyKind) -> Config:
    """A file with an abstraction is a whole study. Others amend what `--out` or `--from` holds."""
    files = named = [find_study(name) for name in request.configs]
    if not any(_is_whole(read_study(file)) for file in files):
        held = [run for run in runs if (run / CONFIG).is_file()]
        if kind.is_reservoir:
            held = list(filter(holds_reservoirs, held))
        elif held:
            is_robot = not holds_reservoirs(held[0])
            require(is_robot, f"{held[0]} holds a reservoir study. Go on with `nrd reservoir`.")
        elif not files:
            missing = f"{request.out} holds no {CONFIG}" if request.out else "No study is named"
            studies = ", ".join(shipped_studies())
            raise UserError(f"{missing}. Give --config with a YAML file or one of: {studies}.")
        files = [*(run / CONFIG for run in held[:1]), *files]
    defaults = config = read_yaml(kind.defaults)
    for file in files:
        is_named = file in named and not is_foreign(file)
        for path, own in layers_of(file):
            if is_own(file.parent) or is_own(path.parent):
                grant(unescaped(own), with_edits=True)
            elif is_named and not is_foreign(path):
                _named_by_the_user(own)
        layer = kind.spelled_out(read_study(file), file.parent)
        check_keys(layer, str(file), defaults)
        name = layer.get("study") or (None if kind.is_reservoir else config["study"]) or file.stem
        config = merge(config, layer) | {"study": name}
    return config


def _is_whole(layer: Config) -> bool:
    abstraction = layer.get("abstraction")
    return isinstance(abstraction, dict) and {"state", "action"} <= abstraction.keys()
