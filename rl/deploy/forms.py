"""The forms in which a run can be exported."""

import json
from collections.abc import Iterable
from importlib import import_module

from ...core.errors import UserError, check_known, require_extra
from ...models.rowwise.scalars import Untraceable
from .c import compiler
from .subject import STEPS, Files, Subject, rendered

FORMS = {
    "onnx": ["onnx", "onnxscript", "onnxruntime"],
    "c": [],
    "fmu": ["fmpy"],
    "casadi": ["casadi"],
}
"""Each is a module here, and needs these from the extra of its name."""


def check_forms(forms: Iterable[str]) -> None:
    for form in forms:
        check_known("format", [form], FORMS, "--format")
        require_extra(form, f"nrd export --format {form}", *FORMS[form])
        if form in ("c", "fmu"):
            compiler()


def exported(subject: Subject, forms: Iterable[str]) -> Files:
    """The files of some forms, once each has agreed with Python."""
    found = {"README.md": rendered("README.md")}
    for form in forms:
        try:
            found |= import_module(f".{form}", __package__).files(subject)
        except Untraceable as error:
            raise UserError(
                f"This run cannot be exported as {form}, since {error}. Rewrite your own term or "
                "recovery rule without that, or choose --format onnx."
            ) from None
        if FORMS[form]:
            found[f"try_{form}.py"] = rendered(f"try_{form}.py")
            found["example.json"] = _example(subject)
    return found


def _example(subject: Subject) -> bytes:
    """A start, a command and a reference for the scripts, in the user's own frame."""
    run, live = subject.free_run, subject.live
    example = {
        "steps": STEPS // 2,
        "readings": (run.readings[0] + subject.origin(subject.model.abstraction.readings)).tolist(),
        "command": run.commands[0].tolist(),
    }
    if live:
        example["reference"] = subject.reference.tolist() if live.targets else []
    return json.dumps(example).encode() + b"\n"
