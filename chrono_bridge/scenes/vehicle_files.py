"""Chrono's JSON descriptions of a wheeled vehicle, checked before Chrono can crash on them."""

import json
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

LARGEST_FILE = 10 << 20
DEEPEST = 32  # levels of lists and objects
# One that is never closed matches too, or each further opening would be searched from again.
STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*"?)|//[^\r\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
TYPE_OF_KEY = {
    "Connector": "ChassisConnector",
    "Rear Chassis": "ChassisRear",
    "Antiroll": "Antirollbar",
    **{kind: kind for kind in ("Steering", "Suspension", "Wheel", "Brake", "Driveline", "Chassis")},
}
DRIVEN_AXLES = {"ShaftsDriveline2WD": 1, "ShaftsDriveline4WD": 2, "SimpleDriveline": 2}
OPTIONAL = (
    *("Name", "Visualization", "Contact", "Frame Inertia", "Coefficient of Friction"),
    *("Curve Data", "Spring Coefficient", "Damping Coefficient"),
)
"""Chrono's own files may all have such a key, but a user's need not."""


def read(file: Path) -> dict[str, Any]:
    """A file's JSON object. Chrono allows comments in it."""
    if file.stat().st_size > LARGEST_FILE:
        raise ValueError(f"{file} is over 10 MB, so it describes no part of a vehicle")
    raw = file.read_bytes()
    text = raw.decode(json.detect_encoding(raw), "replace")
    try:
        content = json.loads(STRING_OR_COMMENT.sub(lambda m: m[1] or "\n" * m[0].count("\n"), text))
    except json.JSONDecodeError as error:
        raise ValueError(f"{file}, line {error.lineno}: {error.msg}. Mend the JSON") from None
    except RecursionError:
        raise ValueError(f"{file} is nested over {DEEPEST} levels deep") from None
    if not isinstance(content, dict):
        raise ValueError(f"{file} must hold one JSON object")
    if any(len(place) > DEEPEST for place, _ in entries(content)):
        raise ValueError(f"{file} is nested over {DEEPEST} levels deep")
    return content


def entries(value: Any, place: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    """Every value within, each with the keys and indices that lead to it."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*place, key), item
        if isinstance(item, dict | list):
            yield from entries(item, (*place, key))


def references(content: dict[str, Any]) -> Iterator[tuple[tuple, str]]:
    for place, value in entries(content):
        if isinstance(value, str) and re.search("File|Mesh", " ".join(map(str, place[-2:]))):
            yield place, value


def locate(name: str, roots: list[Path]) -> Path | None:
    """Chrono's files name others from a data folder, which is taken to be the nearest that fits."""
    paths = (root / name.replace("\\", "/") for root in roots)
    return next((path for path in paths if path.is_file()), None)


def shape(content: dict[str, Any]) -> dict[tuple, str]:
    """The kind of value under each key. Of a list of objects, the keys that all of them have."""
    kinds: dict[tuple, str] = {}
    for key, value in content.items():
        kinds[(key,)] = kind_of(value)
        items = value if isinstance(value, list) else [value]
        inner = [shape(item) for item in items if isinstance(item, dict)]
        kinds |= {(key, *place): kind for place, kind in common(inner).items()}
    return kinds


def kind_of(value: Any) -> str:
    if isinstance(value, list):
        is_vector = len(value) in (3, 4) and all(kind_of(item) == "a number" for item in value)
        return "a list" if not is_vector else f"a list of {len(value)} numbers"
    names = {dict: "an object", str: "text", bool: "true or false", type(None): "null"}
    return names.get(type(value), "a number")


def common(shapes: list[dict[tuple, str]]) -> dict[tuple, str]:
    shared = {k: v for k, v in shapes[0].items() if all(k in s for s in shapes)} if shapes else {}
    return {k: v if all(s[k] == v for s in shapes) else "" for k, v in shared.items()}


@cache
def templates(data: Path) -> dict[tuple[str, str], dict[tuple, str]]:
    """By type and template, the keys that all of Chrono's own files of that sort have."""
    shapes: dict[tuple[str, str], list] = {}
    for file in sorted(data.glob("*/*/*.json")):
        try:
            content = read(file)
        except ValueError:
            continue
        sort = str(content.get("Type")), str(content.get("Template"))
        if sort[0] != "Vehicle" or "Axles" in content:  # some only wrap another vehicle's file
            shapes.setdefault(sort, []).append(shape(content))
    return {sort: common(each) for sort, each in shapes.items()}


class VehicleFiles:
    """Writes checked copies into `folder`, in which each names the others by an absolute path.

    A user's files can then mix their own parts with those in Chrono's `data`.
    """

    def __init__(self, data: Path, folder: Path) -> None:
        self.data, self.folder = data, folder
        self.copies: dict[tuple[Path, str], tuple[str, str]] = {}

    def checked(self, name: str, kind: str, named_by: tuple[Path, ...] = ()) -> tuple[str, str]:
        """The copy of a file of type `kind`, and its template."""
        file = self._find(name, named_by)
        if (file, kind) in self.copies:
            return self.copies[file, kind]
        content = read(file)
        self._check(file, content, kind)
        for place, other in list(references(content)):
            if other.endswith(".json"):
                key = " ".join(map(str, place))
                wanted = next((kind for word, kind in TYPE_OF_KEY.items() if word in key), "")
                target, template = self.checked(other, wanted, (*named_by, file))
                if place[0] == "Driveline":
                    check_driven_axles(file, content["Driveline"], template)
            elif "Visualization" in place:  # never drawn, so never read
                continue
            else:
                target = str(self._find(other, (*named_by, file)))
            holder = content
            for step in place[:-1]:
                holder = holder[step]
            holder[place[-1]] = target
        copy = self.folder / f"{len(self.copies)}.json"
        copy.write_text(json.dumps({"Name": file.stem} | content))  # Chrono crashes without one
        self.copies[file, kind] = str(copy), content["Template"]
        return self.copies[file, kind]

    def _find(self, name: str, named_by: tuple[Path, ...]) -> Path:
        file = locate(name, [*(named_by[-1].parents if named_by else []), self.data])
        source = named_by[-1] if named_by else "The study"
        if file is None:
            raise ValueError(
                f"{source} names {name}, which is neither near it nor in {self.data}. Mend the path"
            )
        if file in named_by:
            raise ValueError(f"{source} names {name}, which leads back to it. Break the circle")
        return file

    def _check(self, file: Path, content: dict[str, Any], kind: str) -> None:
        sort = str(content.get("Type")), str(content.get("Template"))
        if kind and sort[0] != kind:
            raise ValueError(f"{file} has the Type '{sort[0]}'. Name a file whose Type is {kind}")
        known, found = templates(self.data), shape(content)
        if sort not in known:
            choices = ", ".join(sorted(template for type_, template in known if type_ == sort[0]))
            raise ValueError(f"{file} has the Template '{sort[1]}'. Use one of {choices}")
        for place, wanted in known[sort].items():
            name = " > ".join(place)
            if place not in found:
                if any(word in key for key in place for word in OPTIONAL):
                    continue
                raise ValueError(f"{file} lacks '{name}', which a {sort[1]} needs. Add it")
            if wanted and not fits(found[place], wanted, place[-1]):
                raise ValueError(f"{file}: '{name}' must be {wanted}. Mend it")
        for place, value in entries(content):
            if fault := fault_of(place, value):
                raise ValueError(f"{file}: '{' > '.join(map(str, place))}' {fault}. Mend it")
        if sort == ("Vehicle", "WheeledVehicle"):
            check_layout(file, content)


def fault_of(place: tuple, value: Any) -> str | None:
    """What Chrono would misread in a value, or crash on."""
    key = next(step for step in reversed(place) if isinstance(step, str))
    is_number = kind_of(value) == "a number"
    if is_number and not abs(value) <= sys.float_info.max:
        return "is not a finite number"
    if is_number and key == "Mass" and value < 0:
        return "is negative"
    is_index = key.endswith(" Index") or (key.endswith(" Indexes") and key != place[-1])
    if is_index and type(value) is not int:  # Chrono reads 1.0 as 0
        return f"is {json.dumps(value)}, and must be a whole number with no point"
    if key != "Name" and isinstance(value, str) and NUMBER.fullmatch(value):
        return "is a number in quotes"
    if value is None:
        return "is null"
    return None


def fits(found: str, wanted: str, key: str) -> bool:
    """Only a list of gears or indices may have another length than in Chrono's own files."""
    any_length = "numbers" not in wanted or re.search("Ratios|Index", key)
    return found == wanted or bool(any_length and found[:6] == wanted[:6] == "a list")


def check_layout(file: Path, vehicle: dict[str, Any]) -> None:
    needed = "Chassis", "Axles", "Steering Subsystems", "Driveline"
    if missing := [key for key in needed if not vehicle.get(key)]:
        raise ValueError(f"{file} lacks '{missing[0]}'. Add it, or name the file that has it")
    axles, steerings = vehicle["Axles"], vehicle["Steering Subsystems"]
    if len(axles) < 2:
        raise ValueError(f"{file} has one axle, and a vehicle needs two or more")
    driven = vehicle["Driveline"].get("Suspension Indexes") or [None]
    if len(set(driven)) < len(driven):
        raise ValueError(f"{file}: 'Suspension Indexes' names an axle twice. Mend it")
    for name, indices, choices in (
        ("Suspension Indexes", driven, range(len(axles))),
        ("Steering Index", [a.get("Steering Index", -1) for a in axles], range(-1, len(steerings))),
    ):
        if not all(index in choices for index in indices):
            raise ValueError(f"{file}: '{name}' must lie between 0 and {choices[-1]}. Mend it")


def check_driven_axles(file: Path, driveline: dict[str, Any], template: str) -> None:
    count = len(driveline["Suspension Indexes"])
    if count != DRIVEN_AXLES.get(template, count):
        raise ValueError(
            f"{file}: a {template} needs {DRIVEN_AXLES[template]} 'Suspension Indexes'. Mend them"
        )
