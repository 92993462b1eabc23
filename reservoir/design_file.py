"""The file from which a designed reservoir can be built."""

from pathlib import Path

from ..core.files import write_json
from ..core.runs import supersede
from .bodies import PARAMETERS
from .results import CellResults

DESIGNS = "designs"
UNITS = dict(
    zip(PARAMETERS, ("m", "m", "kg/m^3", "Pa", "Pa", "N m^3 s", "N m s", "N m s"), strict=True)
)
USE = {
    "q": "Per robot and segment, from the base: curvature (1/m), axial strain, shear strain.",
    "actuation": "tau = feedback([q, q']) + feedforward(u), in N m^2, N m and N m per segment.",
    "mlp": "Each layer is x @ weight + bias, with tanh between layers.",
    "u": "Samples are sample_period s apart, and linear in between. The robots begin at q = rest.",
    "answer": "y = (q - rest) @ inverse(state_map), then y @ readout.weight + readout.bias.",
    "input_scaling": "If given, u is (sample - mean) / std, and the forecast is answer std + mean.",
}


def write_designs(run: Path, cells: list[CellResults]) -> None:
    """Write each cell's chosen design, and set aside those of the run's other cells."""
    chosen = {each.cell.name: start for each in cells if (start := each.chosen)}
    for name in (folder.name for folder in run.glob("cells/*")):
        file = run / DESIGNS / f"{name}.json"
        if start := chosen.get(name):
            write_json(
                file, start["design"] | {"needs": start["needs"], "units": UNITS, "use": USE}
            )
        elif file.exists():
            supersede(run, file)
