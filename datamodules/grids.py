"""An episode's maps: values over the plane, such as the ground's height, as its file keeps them."""

import base64
import json
import zlib
from typing import Annotated, Any, NamedTuple

from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from ..core.errors import UserError, require


class Grid(NamedTuple):
    """`values[i][j]` lies at `corner + spacing * (i, j)`, in the frame of the pose and in m."""

    corner: tuple[FiniteFloat, FiniteFloat]
    spacing: Annotated[FiniteFloat, Field(gt=0)]
    values: list[list[FiniteFloat]]


Grids = dict[str, Grid]
GRIDS = TypeAdapter(Grids)


def checked_grids(given: Any, scene: str) -> Grids:
    """What a scene's `maps()` gave, or a user error."""
    form = 'Give {name: {"corner": [x, y], "spacing": m, "values": 2 or more equal lists}}'
    try:
        grids = GRIDS.validate_python(given)
    except ValidationError as errors:
        place = ".".join(map(str, errors.errors()[0]["loc"]))
        raise UserError(f"{scene} has a fault in maps(), at '{place}'. {form}.") from None
    for name, grid in grids.items():
        lengths = {len(line) for line in grid.values}
        is_whole = len(lengths) == 1 and min(len(grid.values), *lengths) >= 2
        require(is_whole, f"{scene} has a fault in maps(), at '{name}.values'. {form}.")
    return grids


def pack_grids(grids: Grids) -> str:
    return base64.b64encode(zlib.compress(json.dumps(grids).encode())).decode()


def unpack_grids(packed: bytes) -> Grids:
    return GRIDS.validate_json(zlib.decompress(base64.b64decode(packed)))
