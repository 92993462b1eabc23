"""The model as a CasADi function, with the inputs and outputs of `model.onnx`."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import casadi
import numpy as np

from ...core.files import FORMAT
from ...models.rowwise.symbolic import expressions
from .subject import Files, Subject


def files(subject: Subject) -> Files:
    """`model.casadi`, and `model.json` with its channels. Readings are in the user's own frame."""
    inputs, outputs, tables = subject.model_step.traced
    origin = subject.origin(subject.model.abstraction.readings)
    symbols = {name: casadi.SX.sym(name, len(scalars)) for name, scalars in inputs.items()}
    local = symbols | {"readings": symbols["readings"] - origin}
    given = {s: local[name][i] for name, scalars in inputs.items() for i, s in enumerate(scalars)}
    column = expressions([scalar for each in outputs.values() for scalar in each], given, tables)
    results = [column[: len(origin)] + origin, column[len(origin) :]]
    function = casadi.Function("model", [*symbols.values()], results, [*inputs], [*outputs])

    with TemporaryDirectory() as folder:
        function.save(str(file := Path(folder, "model.casadi")))
        loaded, content = casadi.Function.load(str(file)), file.read_bytes()
    readings, memory, found = subject.free_run.readings[0] + origin, 0, []
    for command in subject.free_run.commands:
        readings, memory = loaded(readings, command, memory)
        found.append(readings.full()[:, 0] - origin)
    subject.check_model(file.name, np.array(found))
    described = {"format": FORMAT, **subject.metadata}
    del described["origin"]
    return {file.name: content, "model.json": json.dumps(described, indent=2).encode() + b"\n"}
