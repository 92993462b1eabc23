import math
import shutil

import pytest
import pytorch_lightning as pl
import torch

from nrd.core.errors import UserError
from nrd.models.callbacks import MONITOR, AtomicCheckpointIO, checkpoints
from nrd.models.checkpoint import load_checkpoint, save_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


class Scripted(pl.LightningModule):
    def __init__(self, scores):
        super().__init__()
        self.scores, self.weight = scores, torch.nn.Parameter(torch.ones(1))

    def training_step(self, *_):
        return self.weight.sum()

    def validation_step(self, *_):
        self.log(MONITOR, self.scores[self.current_epoch], batch_size=1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def best_and_last_epoch(folder, scores, resume=None):
    trainer = pl.Trainer(
        max_epochs=len(scores),
        accelerator="cpu",
        callbacks=checkpoints(folder),
        plugins=[AtomicCheckpointIO()],
        logger=False,
        enable_progress_bar=False,
    )
    trainer.fit(Scripted(scores), [0], [0], ckpt_path=resume)
    return [load_checkpoint(folder / name)["epoch"] for name in ("best.ckpt", "last.ckpt")]


@pytest.mark.parametrize(("scores", "best"), [([0.1, 0.2, 0.3], 0), ([math.nan, 0.5, 0.7], 1)])
def test_best_and_last_are_kept_apart(tmp_path, scores, best):
    assert best_and_last_epoch(tmp_path, scores) == [best, 2]


def test_a_moved_run_remembers_its_best_score(tmp_path):
    best_and_last_epoch(tmp_path / "a", [0.1, 0.2])
    moved = shutil.move(tmp_path / "a", tmp_path / "b")
    assert best_and_last_epoch(moved, [0.1, 0.2, 0.15], moved / "last.ckpt") == [0, 2]


def test_weights_that_are_not_finite_never_replace_a_checkpoint(tmp_path):
    save_checkpoint(tmp_path / "a.pt", {"weight": torch.ones(2)})
    with pytest.raises(UserError, match="diverged"):
        save_checkpoint(tmp_path / "a.pt", {"weight": torch.tensor([1.0, math.nan])})
    assert load_checkpoint(tmp_path / "a.pt")["weight"].tolist() == [1, 1]


@pytest.mark.parametrize("kept", [0, 10, 300])
def test_a_cut_checkpoint_is_named(tmp_path, kept):
    save_checkpoint(path := tmp_path / "a.pt", {"weight": torch.ones(2)})
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match=r"Cannot read .*a\.pt"):
        load_checkpoint(path)
