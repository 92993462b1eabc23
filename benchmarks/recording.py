"""Whether recording is linear in the number of episodes: python benchmarks/recording.py"""

import sys
import tempfile
import time
from pathlib import Path

from nrd.chrono_bridge.collect import CollectSettings
from nrd.chrono_bridge.dataset import record_dataset
from nrd.chrono_bridge.manoeuvres import Manoeuvres
from nrd.chrono_bridge.scene import Scene

SLIDER = Scene(sys.executable, Path(__file__).parents[1] / "tests/fixtures/slider.py", "Slider")
PUSHES = Manoeuvres({"pushes": {"force": {"steps": {"level": [-4, 4], "hold": 0.2}}}}, {}, {}, [])


def seconds_to_record(episodes: int) -> float:
    """Episodes of ten steps, so that nearly all of the time is nrd's own."""
    settings = CollectSettings(episodes, 1.0, seed=0, conditions=["default"], manoeuvres=PUSHES)
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        record_dataset(Path(folder), settings, 10.0, {"default": SLIDER}, pool=1)
        return time.perf_counter() - started


if __name__ == "__main__":
    for count in 200, 2000:
        print(f"{count} episodes: {1000 * seconds_to_record(count) / count:.1f} ms each")
