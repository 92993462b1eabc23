"""The whole controller as C99, with a `main.c` that holds it to Python's commands."""

import json
import os
import shlex
import shutil
import subprocess
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ...core.errors import UserError, require
from ...core.files import FORMAT
from ...models.rowwise import c99
from .policy_step import MEMORY, TAKEN_OVER
from .step import FAULTS
from .subject import Files, Subject, rendered


def files(subject: Subject) -> Files:
    """The folder `c`."""
    live = subject.controller
    episode, used = subject.episode, live.step.used
    described = {"format": FORMAT, **subject.policy_metadata, "readings": live.used}
    del described["origin"]  # the code takes it off itself
    found = policy_sources(subject) | {
        "policy.json": json.dumps(described, indent=2).encode() + b"\n",
        "README.md": rendered("c-readme.md", about=described, safe=_safe_values(subject)),
        "main.c": rendered(
            "main.c",
            episode=episode,
            readings=(episode.readings + subject.origin(live.readings))[:, used],
            reference=subject.reference,
            tolerances=subject.tolerances,
        ),
    }
    with TemporaryDirectory() as folder:
        program = compiled(found, Path(folder, "check"))
        printed = subprocess.run([program], capture_output=True, text=True).stdout.splitlines()
    table = np.loadtxt(printed, comments="#", ndmin=2)
    subject.check_policy("policy.c", table[:, 2:], table[:, 1])
    return {f"c/{name}": content for name, content in found.items()}


def policy_sources(subject: Subject) -> Files:
    """`policy.h` and `policy.c`. Of the memory they keep only what a later step reads."""
    live = subject.controller
    policy, counts, places = subject.policy_step, Counter[str](), {}
    (taken, given, tables), sources = policy.traced, policy.sources
    for name, index in sorted(each for each in sources if each[0].startswith(MEMORY)):
        kind = c99.TYPES[taken[name][index].kind]
        places[name.removeprefix(MEMORY), index] = f"policy->{kind}s[{counts[kind]}]"
        counts[kind] += 1
    inputs = {taken[MEMORY + name][index]: place for (name, index), place in places.items()}
    inputs |= {taken["readings"][index]: f"readings[{i}]" for i, index in enumerate(live.step.used)}
    inputs |= {scalar: f"command[{i}]" for i, scalar in enumerate(taken["command"])}
    inputs |= {taken[name][0]: name for name in ("rows", "now")}

    def changes(prefix: str) -> dict:
        after = {place: given[prefix + name][index] for (name, index), place in places.items()}
        return {place: scalar for place, scalar in after.items() if inputs.get(scalar) != place}

    results = {f"command[{i}]": scalar for i, scalar in enumerate(given["command"])}
    unit = c99.Unit(tables)
    step = unit.body(inputs, changes(MEMORY) | results | {"status": given["status"][0]})
    take_over = unit.body(inputs, changes(TAKEN_OVER))
    return {
        "policy.h": rendered("policy.h", live=live, counts=counts, faults=FAULTS),
        "policy.c": rendered(
            "policy.c",
            members=len(counts),
            definitions=unit.definitions,
            step=step,
            take_over=take_over,
        ),
    }


def compiler() -> list[str]:
    command = shlex.split(os.environ.get("CC") or "cc")
    require(
        shutil.which(command[0]), "This export needs a C compiler. Install one, or name it in CC."
    )
    return command


def compiled(sources: Files, target: Path, options: Sequence[str] = ()) -> Path:
    """Build the C files among `sources` with this computer's compiler, in the target's folder."""
    for name, content in sources.items():
        (target.parent / name).write_bytes(content)
    names = [name for name in sources if name.endswith(".c")]
    command = [*compiler(), "-std=c99", "-O1", *options, *names, "-o", target.name, "-lm"]
    try:
        subprocess.run(command, cwd=target.parent, check=True, capture_output=True, text=True)
    except subprocess.CalledProcessError as error:
        raise UserError(f"{command[0]} failed. Name another in CC: {error.stderr[:500]}") from None
    return target


def _safe_values(subject: Subject) -> dict[str, float | str]:
    step = subject.policy_step.step
    pairs = zip(step.controls.names, step.safe.tolist(), strict=True)
    return {name: "stays" if np.isnan(value) else round(value, 6) for name, value in pairs}
