"""Study files: finding them by name, and merging them over the defaults."""

import math
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from .code import ROOT, map_files
from .errors import UserError, require, unknown
from .files import Config, check_format, decode

CONFIGS = ROOT / "configs"
DEFAULTS = CONFIGS / "parts" / "defaults.yaml"
RESERVOIR_DEFAULTS = CONFIGS / "parts" / "reservoir.yaml"
FOLDER_KEYS = {"init_from", "extra"}
STUDY_FORMAT = 2
LARGEST_FILE = 1 << 20
DEEPEST = 32
"""Of nested settings, and of files that extend each other."""
LITERAL = re.compile(r"\\\\|\\\$\{")
REFERENCE_TO_A_SETTING = re.compile(r"\$\{[^${}:]*\}")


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


def find_file(name: str) -> Path:
    """A user's data file, or a shipped one such as `paths/lap.csv`."""
    for path in (Path(name).expanduser(), CONFIGS / name):
        if path.is_file():
            return path
    raise UserError(f"The file {name} does not exist. Check the path.")


def layers_of(path: Path, extended_by: Sequence[Path] = ()) -> list[tuple[Path, Config]]:
    """The files that a study `extends`, and last the study itself, each with its own settings."""
    require(path.resolve() not in extended_by, f"{path} extends itself. Break the circle.")
    require(len(extended_by) < DEEPEST, f"{path} is over {DEEPEST} extends deep. Join some files.")
    config = read_yaml(path)
    check_format(config.get("format", STUDY_FORMAT), path, STUDY_FORMAT)
    parents = config.pop("extends", None) or []
    layers = []
    for parent in parents if isinstance(parents, list) else [parents]:
        layers += layers_of(find_study(str(parent), path.parent), [*extended_by, path.resolve()])
    return [*layers, (path, anchored(config, path.parent))]


def read_yaml(path: Path) -> Config:
    require(path.stat().st_size <= LARGEST_FILE, f"{path} is over 1 MB, so it is no study file.")
    return deepcopy(_parsed(decode(path.read_bytes(), path), path))


@cache
def _parsed(text: str, path: Path) -> Config:
    try:
        _check_depth(text, path)
        is_mapping = isinstance(yaml.compose(text, yaml.SafeLoader), yaml.MappingNode | None)
        require(is_mapping, f"{path} must hold settings as `key: value` lines.")
        return _plain(OmegaConf.create(text))
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise UserError(f"{place}: {problem}. Mend the YAML; indent with spaces.") from None


def _check_depth(text: str, where: object) -> None:
    depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        require(depth <= DEEPEST, f"{where} is nested over {DEEPEST} levels deep. Flatten it.")


def anchored(config: Config, folder: Path) -> Config:
    """With each of the user's files absolute, so that the study works from any directory."""

    def absolute(file: Path) -> object:
        path = (folder / file.expanduser()).resolve()
        is_code = file.suffix == ".py" and "${" not in str(file)
        # Any other may be one of ours, or of the simulator's.
        return escaped(str(path)) if is_code or path.exists() else file

    def run(name: object) -> object:  # any other is a shipped study
        path = (folder / Path(str(name)).expanduser()).resolve()
        return escaped(str(path)) if name and path.is_dir() else name

    config = map_files(config, absolute)
    for section in [value for value in config.values() if isinstance(value, dict)]:
        for key in section.keys() & FOLDER_KEYS:
            value = section[key]
            section[key] = list(map(run, value)) if isinstance(value, list) else run(value)
    return config


def escaped(value: Any) -> Any:
    """With all text marked as literal, so that `resolve` gives `value` back."""
    return _substituted(value, r"(\\*)\$\{", r"\1\1\\${")


def unescaped(value: Any) -> Any:
    """What `escaped` was given. Unlike `resolve`, it leaves a reference to a setting as it is."""
    return _substituted(value, r"(\\*)\1\\\$\{", r"\1${")


def _substituted(value: Any, pattern: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: _substituted(item, pattern, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_substituted(item, pattern, new) for item in value]
    return re.sub(pattern, new, value) if isinstance(value, str) else value


def _plain(config: Any, resolve: bool = False) -> Any:
    return OmegaConf.to_container(config, resolve=resolve, throw_on_missing=resolve)


def defaults() -> Config:
    return read_yaml(DEFAULTS)


def merge(base: Config, layer: Config) -> Config:
    """Mappings merge, and all else is replaced. A new `class_path` drops the old `init_args`."""
    merged = dict(base)
    if _replaces_class(base, layer) and "init_args" in base:
        merged["init_args"] = {}
    if _replaces_class(base.get("scene"), layer.get("scene")):
        merged = _without_pass_marks(merged)
    if _replaces_class(base.get("task"), layer.get("task")) and layer["task"]["class_path"]:
        merged = _without_the_task(merged)
    for key, value in layer.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if nested else value
    return merged


def filled_in(config: Config, offered: Config) -> Config:
    """With what is `offered` in the place of each setting that is absent, null or empty."""
    filled = dict(config)
    for key, value in offered.items():
        own = config.get(key)
        if isinstance(own, dict) and isinstance(value, dict):
            filled[key] = filled_in(own, value)
        elif own in (None, []):
            filled[key] = value
    return filled


def emptied(config: Config, offered: Config) -> Config:
    """Without the settings that are still as they were `offered`."""
    left = {}
    for key, own in config.items():
        if isinstance(own, dict) and isinstance(offered.get(key), dict):
            if rest := emptied(own, offered[key]):
                left[key] = rest
        elif key not in offered or own != offered[key]:
            left[key] = own
    return left


def _replaces_class(base: Any, layer: Any) -> bool:
    old = base.get("class_path") if isinstance(base, dict) else None
    return bool(old) and isinstance(layer, dict) and layer.get("class_path", old) != old


def _without_the_task(config: Config) -> Config:
    """Options and pass marks that were set for one kind of task say nothing about another."""
    config = _without_pass_marks(config)
    if isinstance(config.get("conditions"), dict):
        conditions = config["conditions"].items()
        config["conditions"] = {n: _without("task", each) for n, each in conditions}
    if options := config.pop("tasks", None):
        transfer = config.get("transfer", {}) | {"tasks": ["default"]}
        caps = transfer.get("at_most", {}).items()
        transfer["at_most"] = {k: n for k, n in caps if not set(k.split("/")) & set(options)}
        config["transfer"] = transfer
    return config | {"tasks": {}}


def _without(key: str, section: Any) -> Any:
    return {k: v for k, v in section.items() if k != key} if isinstance(section, dict) else section


def _without_pass_marks(config: Config) -> Config:
    """A mark that was set for one robot says nothing about another."""
    return {
        key: _without_pass_marks(value) if isinstance(value, dict) else value
        for key, value in config.items()
    } | ({"pass_score": None} if "pass_score" in config else {})


def nested(settings: Config) -> Config:
    """With each `a.b: value` written as `a: {b: value}`."""
    config: Config = {}
    for key, value in settings.items():
        for part in reversed(str(key).split(".")):
            value = {part: value}
        config = merge(config, value)
    return config


def flatten(values: Config, prefix: str = "") -> Config:
    """With each `a: {b: value}` written as `a.b: value`."""
    flat = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat.update(flatten(value, f"{name}.") if isinstance(value, dict) else {name: value})
    return flat


def expanded(key: str) -> str:
    """A dotted key in full. As in LightningCLI, `task.x` means `task.init_args.x`."""
    section, _, rest = key.partition(".")
    own_keys = defaults().get(section)
    own_keys = own_keys if isinstance(own_keys, dict) else {}
    if "init_args" in own_keys and rest and rest.partition(".")[0] not in own_keys:
        return f"{section}.init_args.{rest}"
    return key


def override(key: str, text: str) -> Config:
    """The layer of settings for `--key=text`."""
    key = expanded(key)
    try:
        require(key.count(".") < DEEPEST, f"--{key} is over {DEEPEST} levels deep. Check it.")
        _check_depth(text, f"--{key}")
        return anchored(_plain(OmegaConf.from_dotlist([f"{key}={text}"])), Path())
    except (yaml.YAMLError, OmegaConfBaseException):
        raise UserError(f"Cannot read --{key}={text}. Write a list as [a,b].") from None


def check_keys(config: Config, where: str, known: Config | None = None, prefix: str = "") -> None:
    """Refuse keys that the defaults lack. Sections that are empty there take any key."""
    known = defaults() if known is None else known
    for key, value in config.items():
        if key not in known:
            nearby = [prefix + name for name in known]
            everywhere = flatten(defaults() if prefix else known)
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
    """Fill in each `${section.key}`. A resolver could read the environment, so it is refused."""
    for key, text in _leaves(config):
        is_finite = not isinstance(text, float) or math.isfinite(text)
        require(is_finite, f"{key} is {text}. Give a finite number, however large.")
        require(
            "${" not in REFERENCE_TO_A_SETTING.sub("", LITERAL.sub("", str(text))),
            f"{key} is {text!r}, which calls a resolver. A study may only refer to its own "
            "settings, as in ${model.width}. Write the value out, or give it on the command line.",
        )
    try:
        return _plain(OmegaConf.create(config), resolve=True)
    except OmegaConfBaseException as error:
        problem = str(error).partition("\n")[0]
        raise UserError(f"Cannot resolve {error.full_key}: {problem}. Check its value.") from None


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{key}.{name}".lstrip("."))
    else:
        yield key, value


def to_yaml(config: Config) -> str:
    """Resolved settings as the text of a study file."""
    return OmegaConf.to_yaml(escaped(config))
