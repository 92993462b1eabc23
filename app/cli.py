"""The `nrd` command. PyTorch is loaded only by the commands that need it."""

import argparse
import errno
import json
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..chrono_bridge.cluster import connect
from ..core.console import notice
from ..core.errors import UserError, require, unknown
from ..core.files import Config
from ..core.machine import lasting_objects
from ..core.studies import DEFAULTS, RESERVOIR_DEFAULTS, find_file, shipped_studies, to_yaml
from . import importing
from .folders import holds_reservoirs
from .request import EVALUATING, Request, Resolved, parse_overrides, resolve_request

STAGE_COMMANDS = {
    "run": "every stage in order, skipping what is current and resuming what was interrupted",
    "collect": "record episodes in the simulator",
    "fit": "fit the dynamics model",
    "validate": "the model's rollout error on the validation episodes",
    "test": "the model's rollout error on the test episodes",
    "predict": "write open-loop rollouts of the test episodes as an episode store",
    "train-policy": "train the learners of transfer.controllers in the frozen model",
    "transfer": "replay the controllers in the simulator, and update the report",
    "report": "write report.html and report.json again",
    "export": "write the model and the policy as ONNX, C, FMUs or a CasADi function",
    "compare": "run named variants of a study over several seeds, and set them side by side",
    "abstract": "search the recorded channels for the smallest abstraction that predicts well",
    "refine": "replay the policy in the simulator, learn from the replays, and repeat",
    "adapt": "fine-tune a run's model and policy on a little data of a changed or a real robot",
    "reservoir": "design soft robots whose motion computes a task, and score them as built",
}
LIGHTNING_COMMANDS = ("fit", *EVALUATING)
SIMULATING = ("run", "collect", "transfer", "compare", "refine")
SETTING_FLAGS = ("seed", "device", "task", "size", "data")
OVERRIDES_HELP = """\
Any setting can be overridden, as in {examples}.
--trainer.help lists Lightning's options, such as --trainer.logger and --trainer.callbacks.
The settings and their defaults:

"""


class Interrupted(BaseException):
    """Unlike KeyboardInterrupt, it passes through Lightning unchanged."""


def build_parser() -> tuple[argparse.ArgumentParser, list[str]]:
    parser = argparse.ArgumentParser(
        prog="nrd",
        description="Learn a fast model of a robot, train a controller in it, and prove the "
        "controller in the simulator. Start with: nrd run --config demo",
    )
    parser.add_argument("--version", action="version", version=version("neural-reduced-dynamics"))
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, purpose in STAGE_COMMANDS.items():
        command = commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            allow_abbrev=False,
            epilog=_settings_help(name),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        _add_stage_options(command, name)
    purpose = "turn logs into a dataset and a ready study"
    importing.add_arguments(commands.add_parser("import", help=purpose, allow_abbrev=False))
    inspect = commands.add_parser(
        "inspect", help="a log's or dataset's channels, units, ranges and problems"
    )
    inspect.add_argument("path", help="a log, an episode store, a run folder or a shipped study")
    doctor = commands.add_parser("doctor", help="what is installed, what is missing, and the fix")
    doctor.add_argument("--install-chrono", action="store_true", help="install Chrono now")
    return parser, list(commands.choices)


def _settings_help(name: str) -> str:
    file, examples = DEFAULTS, "--trainer.max_epochs=5 or --abstraction.state=[vx,vy,yaw_rate]"
    if name == "reservoir":
        file, examples = RESERVOIR_DEFAULTS, "--starts=2 or --body.bounds.length=[0.05,0.2]"
    settings = file.read_text().partition("\n\n")[2]
    return OVERRIDES_HELP.format(examples=examples) + settings


def _add_stage_options(command: argparse.ArgumentParser, name: str) -> None:
    add, shipped = command.add_argument, f", or one of {', '.join(shipped_studies())}"
    if name == "reservoir":
        shipped = ""
        add(
            "--task",
            help="smnist, adiac, mackey-glass, lorenz96, all, or a file of your own series",
        )
        add("--size", help="coordinates of all robots together, as in 6 or 6,9 or all")
        add("--data", metavar="FOLDER", help="where MNIST or ADIAC lies (default: download it)")
    add("-c", "--config", action="append", default=[], help=f"a YAML file{shipped}")
    add("--out", type=Path, metavar="DIR", help="the run folder (default: runs/<study>)")
    add("--from", dest="source", metavar="SOURCE", help="a run or shipped study to start from")
    add("--seed", help="of training")
    if name != "adapt":  # whose settings follow from its data
        add("--print_config", nargs="?", const="", metavar="", help="print the settings and stop")
    add("--device", help="for PyTorch: cpu, cuda, cuda:1, ... (default: the best one present)")
    add("--trust", action="store_true", help="allow code that a run of someone else's names")
    if name == "adapt":
        add(
            "new",
            nargs="+",
            metavar="DATA",
            help="episode stores, runs, or logs with the source's channel names",
        )
    if name == "export":
        add("--controller", metavar="NAME", help="the policy (default: the first one listed)")
        add(
            "--task",
            dest="named_task",
            metavar="NAME",
            help="one of the study's named tasks, for the policy",
        )
        add(
            "--format",
            dest="formats",
            default="onnx",
            metavar="A,B",
            help="any of onnx (the default), c, fmu and casadi",
        )
    if name in SIMULATING:
        add("--ray", metavar="ADDRESS", help="simulate on a Ray cluster: HOST:PORT, auto or local")
    if name == "abstract":
        add("--need", metavar="A,B", help="the channels to predict well (default: the task's)")
    if name == "run":
        add("--dry-run", action="store_true", help="say what would run, and why")
    if name in LIGHTNING_COMMANDS:
        add("--ckpt_path", help="the checkpoint to resume or evaluate: a file, `best` or `last`")


def dispatch(arguments: Sequence[str]) -> int:
    parser, commands = build_parser()
    if not arguments:
        parser.print_help()
        return 0
    if not arguments[0].startswith("-") and arguments[0] not in commands:
        raise unknown("command", arguments[0], commands)
    if arguments[0] not in STAGE_COMMANDS:
        return run_tool(parser.parse_args(arguments))

    options, rest = parser.parse_known_args(arguments)
    flags = [(key, getattr(options, key, None)) for key in SETTING_FLAGS]
    overrides = parse_overrides(rest) + [(key, value) for key, value in flags if value]
    if need := getattr(options, "need", None):
        names = [name.strip() for name in need.strip("[]").split(",")]
        overrides.append(("abstract.need", json.dumps(names)))
    if any(key.endswith(".help") for key, _ in overrides) and options.command != "reservoir":
        options.config = options.config or ["demo"]
    request = Request(options.config, options.out, options.source, overrides, options.trust)
    reports_on = options.command == "report" and options.out and options.out.expanduser()
    if options.command == "reservoir" or (reports_on and holds_reservoirs(reports_on)):
        run_reservoir(request, options)
    elif options.command == "adapt":
        require(options.source and options.out, "Write `nrd adapt --from SOURCE DATA --out DIR`.")
        with lasting_objects():
            from .adapt import adapt
        adapt(request, options.new)
    else:
        run_study(resolve_request(request, options.command), options)
    return 0


def run_study(request: Resolved, options: argparse.Namespace) -> None:
    """Run a command on a robot study."""
    command, dry_run = options.command, getattr(options, "dry_run", False)
    _read_paths(request.config)
    with ExitStack() as exits:
        if getattr(options, "ray", None) and not dry_run and options.print_config is None:
            request = replace(request, cluster=exits.enter_context(connect(options.ray)))
        with lasting_objects():
            from . import commands, compare

        if options.print_config is not None:
            commands.print_config(request, command in LIGHTNING_COMMANDS)
        elif dry_run:
            commands.print_plan(request)
        else:
            own = {
                key: getattr(options, key)
                for key in ("ckpt_path", "controller", "formats", "named_task")
                if key in options
            }
            known = commands.COMMANDS | {"compare": compare.compare}
            known[command](request, **own)


def _read_paths(config: Config) -> None:
    """Refuse a file that is no path now, and not after PyTorch has loaded."""
    names, rate = config["transfer"]["references"], config["rate"]
    if isinstance(names, list) and names and isinstance(rate, int | float) and rate > 0:
        from ..datamodules.paths.route import read_route
        from ..datamodules.paths.waypoints import read_waypoints

        pose = config["abstraction"]["recovered"]
        in_space = isinstance(pose, dict) and len(pose.get("channels") or ()) > 3
        for file in (find_file(str(name)) for name in names):
            if in_space:
                read_waypoints(file, in_space)
            else:
                read_route(file, 1 / rate)


def run_reservoir(request: Request, options: argparse.Namespace) -> None:
    """Run `nrd reservoir`, or `nrd report` on its folder."""
    from .reservoir.command import RESERVOIR, report_again, run_reservoirs

    resolved = resolve_request(request, options.command, RESERVOIR)
    if options.print_config is None:
        (report_again if options.command == "report" else run_reservoirs)(resolved)
    else:
        sys.stdout.write(to_yaml(resolved.config))


def run_tool(options: argparse.Namespace) -> int:
    if options.command == "import":
        return importing.run(options)
    if options.command == "doctor":
        from .doctor import doctor

        return doctor(options.install_chrono)
    from .inspection import inspect

    inspect(options.path)
    return 0


def interrupt(number: int, _: Any) -> None:
    raise Interrupted(number)


def main(arguments: Sequence[str] | None = None) -> int:
    handlers = {
        number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        return dispatch(sys.argv[1:] if arguments is None else arguments)
    except UserError as error:
        notice(f"nrd: {error}")
        return 2
    except Interrupted as signalled:
        notice("nrd: stopped. The same command goes on from here.")
        return 128 + signalled.args[0]
    except BrokenPipeError:  # as under `| head`
        return 128 + signal.SIGPIPE
    except OSError as error:
        if error.errno is None:
            raise
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = "Free some space" if full else "Put that right"
        notice(
            f"nrd: {error.filename or 'a file'}: {error.strerror}. {fix}, and run the same command."
        )
        return 2
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


if __name__ == "__main__":
    sys.exit(main())
