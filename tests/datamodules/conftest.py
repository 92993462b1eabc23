import argparse

import numpy as np
import pytest

from nrd.app import importing
from nrd.datamodules.store import EpisodeStore


@pytest.fixture
def write(tmp_path):
    """Writes columns as a CSV file, and gives its path."""

    def run(name, columns):
        rows = [columns, *zip(*columns.values(), strict=True)]
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return path

    return run


@pytest.fixture
def load(tmp_path, write):
    """Imports a text, columns or paths, and gives the store and its channels end to end."""

    def run(log, *options, state="v", action="u"):
        if isinstance(log, str | bytes):
            (tmp_path / "log.csv").write_bytes(log.encode() if isinstance(log, str) else log)
            log = tmp_path / "log.csv"
        logs = log if isinstance(log, list) else [log]
        logs = [write(f"{n}.csv", x) if isinstance(x, dict) else x for n, x in enumerate(logs)]
        roles = ["--state", state, "--action", action, "--out", tmp_path / "run"]
        importing.add_arguments(parser := argparse.ArgumentParser())
        importing.run(parser.parse_args(list(map(str, [*logs, *roles, *options]))))
        store = EpisodeStore.open(tmp_path / "run/data")
        parts = [store.read(episode) for episode in store.select()]
        return store, {name: np.concatenate([p[name] for p in parts]) for name in store.channels}

    return run
