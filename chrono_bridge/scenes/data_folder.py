"""Finds the data that comes with Chrono. The path built into it is that of another machine."""

import os
from pathlib import Path

DATA_VARIABLE = "CHRONO_DATA_DIR"


def vehicle_data(pychrono_file: Path) -> Path:
    """Above the package, where conda, `make install` and a build tree each put it."""
    if named := os.environ.get(DATA_VARIABLE):
        places = [Path(named)]
    else:
        parents = pychrono_file.absolute().parents
        places = [parent / data for parent in parents for data in ("share/chrono/data", "data")]
    for place in places:
        if (place / "vehicle" / "hmmwv").is_dir():
            return place / "vehicle"
    raise FileNotFoundError(
        f"Chrono's data is not {f'in {named}' if named else f'above {pychrono_file}'}. "
        f"Set {DATA_VARIABLE} to the folder that holds vehicle/hmmwv"
    )
