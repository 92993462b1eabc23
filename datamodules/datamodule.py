"""Lightning's view of an episode store."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..core.errors import require, require_positive
from .abstraction import Abstraction
from .episodes import Episodes
from .store import EpisodeStore

EVALUATION_BATCHES = 4
ENOUGH_ROWS = 1 << 20
"""For all but the fit itself: scales, the ridge fit, and the cases that controllers learn from."""


class Crops(Dataset):
    """Batches of random windows, (batch, length, channels), that never leave their episode.

    The conditions take turns, so each has the same share of a batch however much was recorded.
    A batch follows from the seed, the epoch and its index, so a resumed fit sees the same ones.
    """

    def __init__(
        self, episodes: Episodes, length: int, size: int, count: int, seed: Callable[[], list[int]]
    ) -> None:
        self.episodes, self.size, self.count, self.seed = episodes, size, count, seed
        self.length = min(length, int(episodes.lengths.max()))
        # Crops that reach back past an episode's start make its opening as likely as its middle.
        self.lead = self.length // 4
        conditions = sorted({entry.condition for entry in episodes.entries})
        pools = (episodes.starts(0, self.length - 1 - self.lead, name) for name in conditions)
        self.pools = [pool for pool in pools if len(pool)]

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
        return self.episodes.windows(rows, self.lead, self.length - 1 - self.lead)


class EpisodeDataModule(LightningDataModule):
    """Crops of episodes for fitting, and whole episodes for rollouts.

    Args:
        folder: The episode store.
        abstraction: Picks the channels.
        batch_size: Crops in a batch.
        crop: Rows in a crop.
        steps_per_epoch: Batches between two validations.
        seed: Of the crops.
    """

    def __init__(
        self,
        folder: str,
        abstraction: dict[str, Any],
        batch_size: int,
        crop: int,
        steps_per_epoch: int,
        seed: int,
    ) -> None:
        super().__init__()
        require_positive("data", batch_size=batch_size, steps_per_epoch=steps_per_epoch)
        self.store = EpisodeStore.open(Path(folder))
        self.abstraction = Abstraction.from_dict(abstraction)
        self.abstraction.check(self.store.channels)
        self.batch_size, self.crop, self.steps_per_epoch = batch_size, crop, steps_per_epoch
        self.seed = seed
        self._loaded: dict[str, Episodes] = {}

    def episodes(self, split: str) -> Episodes:
        """A split's episodes. Training ones come with their mirror images."""
        if split not in self._loaded:
            episodes = load_split(self.store, self.abstraction, split)
            self._loaded[split] = episodes.with_mirror_images() if split == "train" else episodes
        return self._loaded[split]

    def train_dataloader(self) -> DataLoader:
        def seed() -> list[int]:
            return [self.seed, self.trainer.current_epoch if self.trainer else 0]

        crops = Crops(
            self.episodes("train"), self.crop, self.batch_size, self.steps_per_epoch, seed
        )
        return DataLoader(crops, batch_size=None)

    def val_dataloader(self) -> DataLoader:
        return self._fixed_crops("validation")

    def test_dataloader(self) -> DataLoader:
        return self._fixed_crops("test")

    def predict_dataloader(self) -> Iterator[tuple[str, Tensor]]:
        """Each test episode's id and rows."""
        test = self.episodes("test")
        ids = [entry.id for entry in test.entries]
        yield from zip(ids, test.tables(), strict=True)

    def _fixed_crops(self, split: str) -> DataLoader:
        crops = Crops(self.episodes(split), self.crop, self.batch_size, EVALUATION_BATCHES, list)
        return DataLoader(crops, batch_size=None)


def load_split(
    store: EpisodeStore, abstraction: Abstraction, split: str, most_rows: int | None = None
) -> Episodes:
    """Beyond `most_rows`, each condition keeps a random share of its episodes, and at least one."""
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
