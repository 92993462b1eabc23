"""The episode store: `dataset.json` and one Parquet file per episode."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..core.errors import UserError, check_known
from ..core.files import (
    FORMAT,
    check_format,
    damaged,
    digest,
    read_json,
    write_bytes,
    write_json,
)

INDEX = "dataset.json"
SPLITS = ("train", "validation", "test")

Columns = dict[str, np.ndarray]
"""One array per channel. Row t holds the state at t and the action applied from t to t + 1."""


@dataclass(frozen=True)
class Episode:
    """An episode's entry in the index."""

    id: str
    split: str
    condition: str = "default"
    family: str = ""
    seed: int = 0
    failure: str | None = None
    """Why it ended early. The rows before that moment are kept."""
    rows: int = 0
    checksum: str = ""


@dataclass
class EpisodeStore:
    """Every recorded channel of a set of episodes, at one rate in Hz."""

    folder: Path
    rate: float
    channels: dict[str, str]
    """The unit of each channel."""
    source: dict[str, Any] = field(default_factory=dict)
    episodes: dict[str, Episode] = field(default_factory=dict)

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not cls.exists(folder):
            raise UserError(f"{folder} holds no {INDEX}. Record episodes with `nrd collect` first.")
        index = read_json(folder / INDEX)
        try:
            episodes = {entry["id"]: Episode(**entry) for entry in index["episodes"]}
            return cls(folder, index["rate"], index["channels"], index["source"], episodes)
        except (KeyError, TypeError) as error:
            raise damaged(folder / INDEX, f"bad or missing field {error}") from None

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / INDEX).is_file()

    @property
    def logged(self) -> bool:
        """Whether `nrd import` made it."""
        return "controls" in self.source

    def path(self, episode: Episode) -> Path:
        return self.folder / f"{episode.id}.parquet"

    def add(self, episode: Episode, columns: Mapping[str, np.ndarray], index: bool = True) -> None:
        """Write an episode, then list it. With `index=False` the caller saves the index later."""
        values = {name: np.asarray(columns[name], dtype=np.float32) for name in self.channels}
        for name, column in values.items():
            if not np.isfinite(column).all():
                raise ValueError(f"Episode {episode.id}: channel '{name}' is not finite.")
        rows = len(next(iter(values.values())))
        table = pa.table(
            {
                "episode": pa.array([episode.id] * rows, pa.string()),
                "time": np.arange(rows) / self.rate,
                **values,
            },
            metadata={"format": str(FORMAT)},
        )
        content = io.BytesIO()
        pq.write_table(
            table,
            content,
            compression="zstd",
            use_dictionary=["episode"],
            use_byte_stream_split=["time", *values],
            write_statistics=False,
        )
        write_bytes(self.path(episode), content.getbuffer())
        checksum = digest(b"".join(column.tobytes() for column in values.values()))
        self.episodes[episode.id] = replace(episode, rows=rows, checksum=checksum)
        if index:
            self.save_index()

    def save_index(self) -> None:
        index = {"rate": self.rate, "channels": self.channels, "source": self.source}
        write_json(self.folder / INDEX, {**index, "episodes": [asdict(e) for e in self.select()]})

    def select(self, split: str | None = None, condition: str | None = None) -> list[Episode]:
        """Episodes in the order of their ids, so that the order of recording never matters."""
        return [
            episode
            for _, episode in sorted(self.episodes.items())
            if split in (None, episode.split) and condition in (None, episode.condition)
        ]

    def read(self, episode: Episode, channels: Sequence[str] | None = None) -> Columns:
        channels = list(self.channels if channels is None else channels)
        check_known("channel", channels, self.channels, str(self.folder))
        path = self.path(episode)
        try:
            with pq.ParquetFile(path) as file:
                version = (file.schema_arrow.metadata or {}).get(b"format", FORMAT)
                table = file.read(channels, use_threads=False)
            check_format(int(version), path)
            columns = {name: table[name].to_numpy() for name in channels}
        except (OSError, KeyError, pa.ArrowException) as error:
            raise damaged(path, error) from None
        if table.num_rows != episode.rows:
            raise damaged(path, f"it has {table.num_rows} rows, and {INDEX} says {episode.rows}")
        return columns

    def read_array(self, episode: Episode, channels: Sequence[str]) -> np.ndarray:
        """The channels side by side, as finite float32 (rows, channels)."""
        columns = self.read(episode, channels)
        array = np.stack([columns[name] for name in channels], axis=1, dtype=np.float32)
        for row, column in np.argwhere(~np.isfinite(array))[:1]:
            raise damaged(self.path(episode), f"'{channels[column]}' is not finite in row {row}")
        return array

    def fingerprint(self) -> str:
        return digest([self.rate, [(e.id, e.split, e.checksum) for e in self.select()]])


def units_of(store: EpisodeStore | None, names: Iterable[str]) -> dict[str, str]:
    """They are blank for a run that was copied without its data."""
    return {name: store.channels[name] if store else "" for name in names}
