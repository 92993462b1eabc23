"""The model and the policy as FMUs for co-simulation (FMI 2.0), with their C sources."""

import io
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files as package_files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import fmpy
import numpy as np
from fmpy.fmi2 import FMU2Slave

from ...core.files import digest
from ...models.rowwise import c99
from .c import compiled, policy_sources
from .subject import Files, Subject, rendered

VARIABILITY = {"input": "discrete", "output": "discrete", "parameter": "fixed"}


class Variable(NamedTuple):
    """Those of one `kind` have value references in the order in which they stand."""

    name: str
    causality: str
    start: Any = 0.0
    unit: str = ""
    kind: str = "Real"


def files(subject: Subject) -> Files:
    """`model.fmu` and `policy.fmu`."""
    return {"model.fmu": _model(subject)} | (
        {"policy.fmu": _policy(subject)} if subject.live else {}
    )


def _model(subject: Subject) -> bytes:
    roles, units, run = subject.model.abstraction, subject.channels.units, subject.free_run
    origin = subject.origin(roles.readings)
    starts = zip(roles.readings, run.readings[0] + origin, strict=True)
    variables = [
        *(Variable(name, "input", 0.0, units[name]) for name in roles.action),
        *(Variable(name, "output", 0.0, units[name]) for name in roles.readings),
        *(Variable(f"start.{name}", "parameter", value, units[name]) for name, value in starts),
    ]
    inputs, outputs, tables = subject.model_step.traced
    unit = c99.Unit(tables)
    body = unit.body(
        {scalar: f"{name}[{i}]" for name, each in inputs.items() for i, scalar in enumerate(each)},
        {
            f"{name.removeprefix('next_')}[{i}]": scalar
            for name, each in outputs.items()
            for i, scalar in enumerate(each)
        },
    )
    sizes = {name: len(each) for name, each in inputs.items()}
    summed = roles.indices(roles.recovered_channels[: subject.model.recovery.summed_size])
    part = rendered(
        "fmu-model.h",
        summed=summed,
        definitions=unit.definitions,
        body=body,
        sizes=sizes,
        origin=origin,
    )
    content = _packed("model", subject, variables, {"part.h": part})

    found, actions = [], list(range(len(roles.action)))
    with _instance(content) as fmu:
        for step, command in enumerate(run.commands):
            fmu.setReal(actions, command)
            fmu.doStep(step * subject.model.dt, subject.model.dt)
            found.append(fmu.getReal([len(actions) + i for i in range(len(origin))]))
    subject.check_model("model.fmu", np.array(found) - origin)
    return content


def _policy(subject: Subject) -> bytes:
    live = subject.controller
    units, episode, reference = subject.channels.units, subject.episode, live.interface.reference
    goal = (
        [] if reference.is_timed else zip(reference.columns, subject.targets.values(), strict=True)
    )
    variables = [
        *(Variable(name, "input", 0.0, units[name]) for name in live.used),
        *(Variable(name, "input", 0.0, units[channel]) for name, channel in goal),
        *(Variable(f"applied.{name}", "input", 0.0, units[name]) for name in live.actions),
        *(Variable(name, "output", 0.0, units[name]) for name in live.actions),
        Variable("policy.status", "output", kind="Integer"),
        Variable("policy.take_over", "input", "false", kind="Boolean"),
        *[Variable("reference.file", "parameter", "", kind="String")] * reference.is_timed,
    ]
    part = rendered("fmu-policy.h", live=live, is_timed=reference.is_timed)
    content = _packed("policy", subject, variables, policy_sources(subject) | {"part.h": part})

    targets, commands, statuses = subject.reference, [], []
    readings = (episode.readings + subject.origin(live.readings))[:, live.step.used]
    with _instance(content, targets if reference.is_timed else None) as fmu:
        for step, row in enumerate(readings):
            given = [*row, *([] if reference.is_timed else targets[0]), *episode.commands[step - 1]]
            fmu.setReal(list(range(len(given))), given)
            fmu.setBoolean([0], [step > 0])
            fmu.doStep(step * live.dt, live.dt)
            commands.append(fmu.getReal([len(given) + i for i in range(len(live.actions))]))
            statuses += fmu.getInteger([0])
    subject.check_policy("policy.fmu", np.array(commands), np.array(statuses))
    return content


def _packed(name: str, subject: Subject, variables: Sequence[Variable], sources: Files) -> bytes:
    """The archive, with a library for this computer. Any other builds one from the sources."""
    guid = str(uuid.uuid5(uuid.NAMESPACE_OID, digest(b"".join(sources.values()))))
    starts = np.array([each.start for each in variables if each.kind == "Real"])
    values = {"name": name, "guid": guid, "dt": subject.model.dt, "starts": starts}
    sources = sources | {"fmu.c": rendered("fmu.c", **values)}
    headers = package_files(fmpy) / "c-code"
    options = "-shared", "-fPIC", "-fvisibility=hidden", f"-I{headers}"
    archive = io.BytesIO()
    with TemporaryDirectory() as folder, zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as fmu:
        library = compiled(sources, Path(folder, name + fmpy.sharedLibraryExtension), options)
        fmu.write(library, f"binaries/{fmpy.platform}/{library.name}")
        fmu.writestr(
            "modelDescription.xml", _description(name, guid, subject, variables, [*sources])
        )
        for file, content in sources.items():
            fmu.writestr(f"sources/{file}", content)
    return archive.getvalue()


def _description(
    name: str, guid: str, subject: Subject, variables: Sequence[Variable], sources: list[str]
) -> bytes:
    about = f"The {name} of the study {subject.about['study']}."
    if name == "policy":
        about += f" {subject.about['verdict']['headline']}"
    root = Element("fmiModelDescription", fmiVersion="2.0", modelName=name, guid=guid)
    root.attrib |= {"description": about, "generationTool": "nrd"}
    kind = SubElement(root, "CoSimulation", modelIdentifier=name)
    kind.attrib |= dict.fromkeys(
        ["canHandleVariableCommunicationStepSize", "canNotUseMemoryManagementFunctions"], "true"
    )
    listed = SubElement(kind, "SourceFiles")
    listed.extend(Element("File", name=file) for file in sources if file.endswith(".c"))
    if units := sorted({each.unit for each in variables} - {""}):
        SubElement(root, "UnitDefinitions").extend(Element("Unit", name=unit) for unit in units)
    SubElement(root, "DefaultExperiment", startTime="0", stepSize=repr(subject.model.dt))

    listed = SubElement(root, "ModelVariables")
    for index, each in enumerate(variables):
        number = sum(other.kind == each.kind for other in variables[:index])
        entry = SubElement(listed, "ScalarVariable", name=each.name, valueReference=str(number))
        entry.attrib |= {"causality": each.causality, "variability": VARIABILITY[each.causality]}
        start = {} if each.causality == "output" else {"start": str(each.start)}
        SubElement(entry, each.kind, start | ({"unit": each.unit} if each.unit else {}))
    structure = SubElement(root, "ModelStructure")
    outputs = [str(i) for i, each in enumerate(variables, 1) if each.causality == "output"]
    # An output changes only in a step, so a loop through it is no algebraic one.
    SubElement(structure, "Outputs").extend(
        Element("Unknown", index=i, dependencies="") for i in outputs
    )
    SubElement(structure, "InitialUnknowns").extend(Element("Unknown", index=i) for i in outputs)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)


@contextmanager
def _instance(content: bytes, reference: np.ndarray | None = None) -> Iterator[FMU2Slave]:
    """An FMU that has passed validation, ready for its first step."""
    with TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
        description = fmpy.read_model_description(folder, validate_model_structure=True)
        fmu = fmpy.instantiate_fmu(folder, description)
        if reference is not None:
            np.savetxt(file := Path(folder, "reference.csv"), reference, delimiter=",")
            fmu.setString([0], [str(file)])
        fmu.setupExperiment(startTime=0.0)
        fmu.enterInitializationMode()
        fmu.exitInitializationMode()
        try:
            yield fmu
        finally:
            fmu.freeInstance()
