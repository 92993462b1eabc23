import ast
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["core", "datamodules", "models", "rl", "chrono_bridge", "reservoir", "app"]


def imports(path):
    """The dotted names that a source file imports, with ours starting at their folder."""
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            yield ".".join([*base, node.module or node.names[0].name])


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_those_above_it(layer):
    forbidden = {*LAYERS[LAYERS.index(layer) + 1 :], "nrd", *["torch"] * (layer == "core")}
    forbidden |= set(LAYERS[2:-2] if layer == "reservoir" else [])
    allowed = ("datamodules.logs.",) if layer == "reservoir" else ()  # the table readers
    for path in (ROOT / layer).rglob("*.py"):
        banned = forbidden | ({"pychrono"} if path.parent.name != "scenes" else set())
        names = [name for name in imports(path) if not name.startswith(allowed)]
        assert not banned & {name.partition(".")[0] for name in names}, path


def test_no_module_imports_itself_through_others():
    """Imports inside functions count too."""
    paths = [path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]
    modules = {".".join(p.relative_to(ROOT).with_suffix("").parts): p for p in paths}
    graph = {}
    for module, path in modules.items():
        package, graph[module] = module.split(".")[:-1], set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = [*package[: len(package) + 1 - node.level], *filter(None, [node.module])]
                for alias in node.names:
                    places = (
                        ".".join([*base, alias.name]),
                        ".".join(base),
                        ".".join([*base, "__init__"]),
                    )
                    graph[module].add(next(place for place in places if place in modules))
    assert "core.stamps" in graph["core.graph"]
    TopologicalSorter(graph).prepare()  # raises, naming the circle


def test_the_worker_and_its_scenes_stand_alone_on_python_3_10():
    for path in [ROOT / "chrono_bridge/worker.py", *(ROOT / "chrono_bridge/scenes").glob("*.py")]:
        ast.parse(path.read_text(), feature_version=(3, 10))
        for name in imports(path):
            allowed = name.partition(".")[0] in {
                *sys.stdlib_module_names,
                "pychrono",
                "numpy",
                "gymnasium",
            }
            assert allowed or name.startswith("chrono_bridge.scenes."), (path, name)


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    for layer in LAYERS:
        for init in (ROOT / layer).rglob("__init__.py"):
            assert ".".join(["nrd", *init.relative_to(ROOT).parts[:-1]]) in listed


@pytest.mark.parametrize(
    "arguments", [["--help"], ["fit", "--help"], ["doctor"], ["inspect", "hmmwv"]]
)
def test_light_commands_do_not_load_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "nrd.app.cli", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "nrd.core.errors" in loaded and "torch" not in loaded
