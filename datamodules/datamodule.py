"""Lightning's view of an episode store."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..core.errors import check_known, require
from ..core.settings import Share
from .abstraction import Abstraction
from .episodes import Episodes
from .store import EpisodeStore

EVALUATION_BATCHES = 4
ENOUGH_ROWS = 1 << 20
"""For all but the fit itself: scales, the ridge fit, and the cases that controllers learn from."""
CROPPED_SHARE = 0.9
"""Of the rows: a crop is shortened until the episodes that hold this many are long enough."""


@dataclass(frozen=True)
class DataSettings:
    """The section `data`.

    Args:
        batch_size: Crops in a batch.
        crop: The most rows in a crop.
        steps_per_epoch: Batches between two validations.
        extra: Further episode stores to train on.
        openings: The share of the crops that begin with an episode. None of them is then padded.
    """

    batch_size: Annotated[int, Field(gt=0, le=65536)]
    crop: Annotated[int, Field(ge=2, le=16384)]
    steps_per_epoch: Annotated[int, Field(gt=0, le=10**6)]
    extra: list[str] = field(default_factory=list)
    openings: Share | None = None


class Crops(Dataset):
    """Batches of random windows, (batch, length, channels), that never leave their episode.

    The conditions take turns, so each has the same share of a batch however much was recorded.
    A batch follows from the seed, the epoch and its index, so a resumed fit sees the same ones.
    """

    def __init__(
        self,
        episodes: Episodes,
        length: int,
        size: int,
        count: int,
        seed: Callable[[], list[int]],
        openings: float | None = None,
    ) -> None:
        self.openings = openings
        self.episodes, self.size, self.count, self.seed = episodes, size, count, seed
        conditions = sorted({entry.condition for entry in episodes.entries})
        usual = min(episodes.length_of(CROPPED_SHARE, name) for name in conditions)
        self.length = min(length, usual)
        # Crops that reach back past an episode's start make its opening as likely as its middle.
        # Those rows are padding, which short episodes would teach the model as the truth.
        self.lead = min(self.length // 4, (usual - self.length) // 2) if openings is None else 0
        self.rows_needed = self.length - self.lead
        self.pools = [episodes.starts(0, self.rows_needed - 1, name) for name in conditions]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Tensor:
        rng, turns = np.random.default_rng([*self.seed(), index]), len(self.pools)
        counts = np.bincount((index * self.size + np.arange(self.size)) % turns, minlength=turns)
        rows = torch.cat(
            [
                pool[torch.from_numpy(rng.integers(len(pool), size=count))]
                for pool, count in zip(self.pools, counts, strict=True)
            ]
        )
        if self.openings:
            firsts = self.episodes.first_rows[self.episodes.episode_of(rows)]
            rows = firsts.where(torch.from_numpy(rng.random(len(rows)) < self.openings), rows)
        return self.episodes.windows(rows, self.lead, self.rows_needed - 1)


class EpisodeDataModule(LightningDataModule):
    """Crops of episodes for fitting, and whole episodes for rollouts.

    Args:
        stores: The dataset, and any others whose training and validation episodes join it.
        abstraction: Picks the channels.
        seed: Of the crops.
    """

    def __init__(
        self,
        stores: Sequence[EpisodeStore],
        abstraction: Abstraction,
        settings: DataSettings,
        seed: int,
    ) -> None:
        super().__init__()
        self.store, *self.extra = stores
        self.abstraction, self.settings, self.seed = abstraction, settings, seed
        self._loaded: dict[str, Episodes] = {}
        abstraction.check(self.store.channels)
        for other in self.extra:
            where = f"{other.folder} in data.extra"
            require(other.select("train"), f"{where} has no training episode. Leave it out.")
            check_joins(other, self.store, abstraction, where)

    def episodes(self, split: str) -> Episodes:
        """A split's episodes. Training ones come with their images under every symmetry."""
        if split not in self._loaded:
            episodes = load_joined([self.store, *self.extra], self.abstraction, split)
            images = self.abstraction.group() if split == "train" else []
            self._loaded[split] = episodes.with_images(images)
        return self._loaded[split]

    def counts(self) -> dict[str, int]:
        """How many episodes a fit trains on, validates on and leaves out as too short."""
        crops = self._crops("train", 0, list)
        rows = [e.rows for store in (self.store, *self.extra) for e in store.select("train")]
        used = sum(count >= crops.rows_needed for count in rows)
        return {
            "train": used,
            "validation": len(self.episodes("validation")),
            "too_short": len(rows) - used,
            "rows_needed": crops.rows_needed,
            "crop": crops.length,
        }

    def train_dataloader(self) -> DataLoader:
        def seed() -> list[int]:
            return [self.seed, self.trainer.current_epoch if self.trainer else 0]

        return DataLoader(
            self._crops("train", self.settings.steps_per_epoch, seed), batch_size=None
        )

    def val_dataloader(self) -> DataLoader:
        return DataLoader(self._crops("validation", EVALUATION_BATCHES, list), batch_size=None)

    def test_dataloader(self) -> DataLoader:
        return DataLoader(self._crops("test", EVALUATION_BATCHES, list), batch_size=None)

    def predict_dataloader(self) -> Iterator[tuple[str, Tensor]]:
        """Each test episode's id and rows."""
        test = self.episodes("test")
        ids = [entry.id for entry in test.entries]
        yield from zip(ids, test.tables(), strict=True)

    def _crops(self, split: str, count: int, seed: Callable[[], list[int]]) -> Crops:
        settings = self.settings
        return Crops(
            self.episodes(split), settings.crop, settings.batch_size, count, seed, settings.openings
        )


def check_joins(
    extra: EpisodeStore, store: EpisodeStore, abstraction: Abstraction, where: str
) -> None:
    """Refuse a further store whose numbers mean something else, or that holds test episodes."""
    require(
        extra.rate == store.rate,
        f"{where} has a rate of {extra.rate:g} Hz. Record or import it at {store.rate:g} Hz.",
    )
    require(
        extra.source.feedthrough == store.source.feedthrough or not (extra.logged and store.logged),
        f"{where} and the study's data differ in --feedthrough. Import both the same way.",
    )
    check_known("channel", abstraction.recorded, extra.channels, where)
    for name in abstraction.recorded:
        theirs, ours = extra.channels[name], store.channels[name]
        origins = [each.source.origin.get(name, 0.0) for each in (extra, store)]
        require(
            origins[0] == origins[1] or name not in abstraction.state,
            f"{where} counts '{name}' from {origins[0]:g}, and the study's data from "
            f"{origins[1]:g}. Import all the logs together.",
        )
        require(
            theirs == ours or not theirs or not ours,
            f"{where} has '{name}' in {theirs}. Record or import it in {ours}.",
        )
    held_out = {entry.checksum for entry in store.select("test") if entry.rows > 1} - {""}
    for entry in (*extra.select("train"), *extra.select("validation")):
        require(
            entry.checksum not in held_out,
            f"Episode {entry.id} of {where} is one of the study's test episodes. Leave it out.",
        )


def load_joined(
    stores: Sequence[EpisodeStore],
    abstraction: Abstraction,
    split: str,
    most_rows: int | None = None,
) -> Episodes:
    """A split of a dataset, with that of the further stores. Only the first gives test episodes."""
    own, *extra = stores
    extra = [store for store in extra if split != "test" and store.select(split)]
    return Episodes.join([load_split(s, abstraction, split, most_rows) for s in (own, *extra)])


def load_split(
    store: EpisodeStore, abstraction: Abstraction, split: str, most_rows: int | None = None
) -> Episodes:
    """The episodes of a split.

    Beyond `most_rows`, each condition keeps a random share of its episodes, and at least one.
    """
    entries = store.select(split)
    if most_rows and (rows := sum(entry.rows for entry in entries)) > most_rows:
        rng = np.random.default_rng(0)
        drawn: set[str] = set()
        for condition in sorted({entry.condition for entry in entries}):
            ids = [entry.id for entry in entries if entry.condition == condition]
            drawn.update(rng.permutation(ids)[: -(-len(ids) * most_rows // rows)])
        entries = [entry for entry in entries if entry.id in drawn]
    episodes = Episodes.load(store, abstraction, entries)
    require(
        len(episodes),
        f"{store.folder} has no usable {split} episode. Record or import more; "
        f"`nrd inspect {store.folder}` lists the failed ones.",
    )
    return episodes
