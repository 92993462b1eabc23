"""Study files: finding them by name, and merging them over the defaults."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from .errors import UserError, require, unknown
from .files import FORMAT, check_format, write_bytes, write_text
from .runs import CONFIG, find_result, flatten

CONFIGS = Path(__file__).parent.parent / "configs"
DEFAULTS = CONFIGS / "parts" / "defaults.yaml"
RESERVOIR_DEFAULTS = CONFIGS / "parts" / "reservoir.yaml"
CODE = "code"
CODE_KEYS = ("class_path", "function")
DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".urdf")
LARGEST_FILE = 1 << 20

Config = dict[str, Any]


def shipped_studies() -> list[str]:
    return sorted(path.stem for path in CONFIGS.glob("*.yaml"))


def find_study(name: str, beside: Path = Path()) -> Path:
    """A YAML file, or the shipped study or part of that name."""
    for path in (beside / Path(name).expanduser(), CONFIGS / f"{name}.yaml"):
        if path.is_file():
            return path
    if name.startswith("parts/") and (CONFIGS / name).is_file():
        return CONFIGS / name
    require(
        not Path(name).suffix, f"The study file {beside / name} does not exist. Check the path."
    )
    raise unknown("study", name, shipped_studies())


def read_study(path: Path, extended_by: Sequence[Path] = ()) -> Config:
    """A file's settings, merged over those of the files that it `extends`."""
    require(path.resolve() not in extended_by, f"{path} extends itself. Break the circle.")
    config = read_yaml(path)
    check_format(config.pop("format", 1), path)
    parents = config.pop("extends", None) or []
    merged: Config = {}
    for parent in parents if isinstance(parents, list) else [parents]:
        inherited = read_study(find_study(str(parent), path.parent), [*extended_by, path.resolve()])
        merged = merge(merged, inherited | {"study": None})
    return merge(merged, _anchored(config, path.parent))


def stored_study(source: str | PathLike) -> Config:
    """The settings of a run folder or a shipped study's assets."""
    return merge(defaults(), read_study(find_result(source, CONFIG, "nrd run")))


def read_yaml(path: Path) -> Config:
    require(path.stat().st_size <= LARGEST_FILE, f"{path} is over 1 MB, so it is no study file.")
    raw = path.read_bytes()
    try:
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")
    try:
        is_mapping = isinstance(yaml.compose(text, yaml.SafeLoader), yaml.MappingNode | None)
        require(is_mapping, f"{path} must hold settings as `key: value` lines.")
        return _plain(OmegaConf.create(text))
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise UserError(f"{place}: {problem}. Mend the YAML; indent with spaces.") from None


def _anchored(value: Any, folder: Path, key: object = None) -> Any:
    """Make each `file.py:Class` and data file absolute, so the study works from any directory."""
    if isinstance(value, dict):
        return {key: _anchored(item, folder, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, folder, key) for item in value]
    file = named_file(key, value)
    if file is None:
        return value
    path, copy = (folder / file.expanduser()).resolve(), (folder / CODE / file.name).resolve()
    if not (path.exists() or copy.exists() or key in CODE_KEYS):
        return value  # it may be one of ours, or of the simulator's
    name = value[value.rindex(":") :] if key in CODE_KEYS else ""
    return f"{copy if copy.exists() and not path.exists() else path}{name}"


def named_file(key: object, value: object) -> Path | None:
    """The file that a setting names: that of a `file.py:Class`, or a data file."""
    if not isinstance(value, str):
        return None
    if key in CODE_KEYS:
        file, found, _ = value.rpartition(".py:")
        return Path(f"{file}.py") if found else None
    return Path(value) if value.lower().endswith(DATA_SUFFIXES) else None


def named_files(value: Any, key: object = None) -> Iterator[Path]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from named_files(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from named_files(item, key)
    elif file := named_file(key, value):
        yield file


def find_file(name: str) -> Path:
    """A user's data file, or a shipped one such as `paths/lap.csv`."""
    for path in (Path(name).expanduser(), CONFIGS / name):
        if path.is_file():
            return path
    raise UserError(f"The file {name} does not exist. Check the path.")


def _plain(config: Any, resolve: bool = False) -> Any:
    return OmegaConf.to_container(config, resolve=resolve, throw_on_missing=resolve)


def defaults() -> Config:
    return read_yaml(DEFAULTS)


def merge(base: Config, layer: Config) -> Config:
    """Mappings merge, and all else is replaced. A new `class_path` drops the old `init_args`."""
    merged = dict(base)
    if base.get("class_path") and layer.get("class_path", base["class_path"]) != base["class_path"]:
        merged |= {"init_args": {}} if "init_args" in base else {}
    for key, value in layer.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if nested else value
    return merged


def nested(settings: Config) -> Config:
    """With each `a.b: value` written as `a: {b: value}`."""
    config: Config = {}
    for key, value in settings.items():
        for part in reversed(str(key).split(".")):
            value = {part: value}
        config = merge(config, value)
    return config


def override(key: str, text: str) -> Config:
    """The layer for `--key=text`. As in LightningCLI, `--task.x` means `--task.init_args.x`."""
    section, _, rest = key.partition(".")
    own_keys = defaults().get(section)
    takes_arguments = isinstance(own_keys, dict) and "init_args" in own_keys
    if takes_arguments and rest and rest.partition(".")[0] not in own_keys:  # type: ignore[operator]
        key = f"{section}.init_args.{rest}"
    try:
        return _anchored(_plain(OmegaConf.from_dotlist([f"{key}={text}"])), Path())
    except (yaml.YAMLError, OmegaConfBaseException):
        raise UserError(f"Cannot read --{key}={text}. Write a list as [a,b].") from None


def check_keys(config: Config, where: str, known: Config | None = None, prefix: str = "") -> None:
    """Refuse keys that the defaults lack. Sections that are empty there take any key."""
    known = defaults() if known is None else known
    everywhere = flatten(defaults() if prefix else known)
    for key, value in config.items():
        if key not in known:
            nearby = [prefix + name for name in known]
            elsewhere = [name for name in everywhere if name.endswith(f".{key}")]
            raise unknown("setting", f"{prefix}{key}", elsewhere or nearby, where)
        if isinstance(known[key], dict):
            require(
                isinstance(value, dict) or str(value).startswith("${"),
                f"{prefix}{key} in {where} is {value!r}. It must be a section of settings.",
            )
            if known[key] and key != "trainer" and isinstance(value, dict):
                check_keys(value, where, known[key], f"{prefix}{key}.")


def resolve(config: Config) -> Config:
    """Fill in each `${...}`."""
    try:
        return _plain(OmegaConf.create(config), resolve=True)
    except OmegaConfBaseException as error:
        problem = str(error).partition("\n")[0]
        raise UserError(f"Cannot resolve {error.full_key}: {problem}. Check its value.") from None


def save_config(run: Path, config: Config) -> None:
    """With a copy of each file that it names, which serves if the run is moved away from them."""
    for file in named_files(config):
        # A vehicle's JSON file is of no use without those that it refers to.
        if file.is_absolute() and file.is_file() and file.suffix.lower() != ".json":
            write_bytes(run / CODE / file.name, file.read_bytes())
    write_text(run / CONFIG, to_yaml({"format": FORMAT, **config}))


def to_yaml(config: Config) -> str:
    return OmegaConf.to_yaml(config)
