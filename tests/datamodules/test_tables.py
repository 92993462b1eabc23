import pytest
import torch

from nrd.core.errors import UserError
from nrd.core.runs import ASSETS
from nrd.datamodules import tables
from nrd.datamodules.datamodule import Crops, load_split
from nrd.datamodules.episodes import Spans
from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics


@pytest.fixture
def load():
    store, roles = EpisodeStore.open(ASSETS / "arm/data"), load_dynamics("arm").abstraction
    return lambda most_rows=None: load_split(store, roles, "train", most_rows)


def test_data_beyond_memory_is_mapped_and_gives_the_same_batches(load, monkeypatch, tmp_path):
    held = load().with_mirror_images()
    monkeypatch.setenv("NRD_CACHE", str(tmp_path))
    monkeypatch.setattr(tables, "usable_memory", lambda: 1000)
    mapped = load().with_mirror_images()
    assert held.table.untyped_storage().resizable()
    assert not mapped.table.untyped_storage().resizable()  # the file's, not PyTorch's own
    assert torch.equal(*(Crops(episodes, 32, 8, 1, list)[0] for episodes in (held, mapped)))
    assert not list(tmp_path.iterdir())


def test_a_cache_without_room_says_so(monkeypatch, tmp_path):
    monkeypatch.setenv("NRD_CACHE", str(tmp_path))
    with pytest.raises(UserError, match="set NRD_CACHE"):
        tables.joined([], 2**55, 8)


def test_a_limit_on_rows_keeps_whole_episodes(load):
    whole, some = load(), load(most_rows=2000)
    assert 2000 <= len(some.table) < 2000 + whole.lengths.max()
    by_id = dict(zip((entry.id for entry in whole.entries), whole.tables(), strict=True))
    for entry, table in zip(some.entries, some.tables(), strict=True):
        assert torch.equal(table, by_id[entry.id])


def test_spans_list_their_ranges_in_turn():
    spans = Spans(torch.tensor([5, 20, 30]), torch.tensor([2, 0, 3]))
    assert spans.spread().tolist() == [5, 6, 30, 31, 32]
    assert spans.spread(3).tolist() == [5, 30, 32]


def test_a_limit_on_rows_keeps_every_condition():
    store = EpisodeStore.open(ASSETS / "hmmwv-terrain/data")
    episodes = load_split(store, load_dynamics("hmmwv-terrain").abstraction, "train", 1)
    assert [entry.condition for entry in episodes.entries] == ["flat", "soil"]
