import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from nrd.core.errors import UserError
from nrd.datamodules.abstraction import Abstraction, Mirror
from nrd.datamodules.datamodule import Crops
from nrd.datamodules.episodes import Episodes
from nrd.datamodules.store import Episode, EpisodeStore


def store_of(folder, *episodes):
    store = EpisodeStore(folder, 10.0, dict.fromkeys(episodes[0], "m"))
    for index, columns in enumerate(episodes):
        store.add(Episode(f"e{index}", "train"), columns)
    return EpisodeStore.open(folder)


def test_a_store_is_plain_parquet(tmp_path):
    store_of(tmp_path, {"a": [1.0, 2.0, 3.0]})
    expected = {"episode": ["e0"] * 3, "time": [0.0, 0.1, 0.2], "a": [1.0, 2.0, 3.0]}
    assert pq.read_table(tmp_path / "e0.parquet").to_pydict() == expected


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_a_value_that_is_not_finite_is_never_stored(tmp_path, value):
    with pytest.raises(ValueError, match="'a' is not finite"):
        store_of(tmp_path, {"a": [1.0, value]})
    assert not list(tmp_path.iterdir())


def test_a_damaged_episode_is_named(tmp_path):
    store = store_of(tmp_path, {"a": [1.0, 2.0]})
    (tmp_path / "e0.parquet").write_bytes(b"PAR1")
    with pytest.raises(UserError, match=r"e0\.parquet"):
        store.read(store.episodes["e0"])


def test_crops_stay_in_one_episode_and_pad_with_its_first_row(tmp_path):
    columns = [{"id": np.full(n, float(n)), "row": np.arange(n)} for n in (9, 30, 3, 14)]
    store = store_of(tmp_path, *columns)
    episodes = Episodes.load(store, Abstraction(["id"], ["row"]), store.select())
    ids, rows = Crops(episodes, length=8, size=500, count=1, seed=list)[0].unbind(-1)
    assert (ids == ids[:, :1]).all() and set(ids[:, 0].tolist()) == {9, 30, 14}
    assert torch.equal(rows, (rows[:, -1:] - torch.arange(7, -1, -1)).clamp(min=0))


def test_a_heading_that_crosses_pi_moves_by_two_degrees(tmp_path):
    store = store_of(tmp_path, {"yaw": np.radians([179.0, -179.0]), "u": [0.0, 0.0]})
    episodes = Episodes.load(store, Abstraction(["yaw"], ["u"], angles=["yaw"]), store.select())
    assert episodes.table[:, 0].diff().rad2deg().item() == pytest.approx(2, abs=1e-3)


def test_mirror_images_swap_and_negate(tmp_path):
    store = store_of(tmp_path, {"left": [1, 1], "right": [2, 2], "turn": [3, 3]})
    mirror = Mirror(negate=["turn"], swap=[["left", "right"]])
    whole = Episodes.load(
        store, Abstraction(["left", "right"], ["turn"], mirror=mirror), store.select()
    )
    assert whole.with_mirror_images().table[1:3].tolist() == [[1, 2, 3], [2, 1, -3]]
    half = Episodes.load(store, Abstraction(["left"], ["turn"], mirror=mirror), store.select())
    assert len(half.with_mirror_images()) == 1


def test_no_flipped_bit_changes_a_value_unnoticed(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=200).astype(np.float32)
    store, file = store_of(tmp_path, {"a": values}), tmp_path / "e0.parquet"
    sound, refusals = file.read_bytes(), 0
    for bit in rng.choice(8 * len(sound), 200, replace=False):
        flipped = bytearray(sound)
        flipped[bit // 8] ^= 1 << bit % 8
        file.write_bytes(flipped)
        try:
            np.testing.assert_array_equal(store.read(store.episodes["e0"])["a"], values)
        except UserError as error:
            refusals += "e0.parquet" in str(error)
    assert refusals > 50


def test_adding_writes_the_index_twice_and_each_episode_outlasts_a_kill(tmp_path, monkeypatch):
    store, writes = EpisodeStore(tmp_path, 10.0, {"a": "m"}), []
    save_index = store.save_index
    monkeypatch.setattr(store, "save_index", lambda: writes.append(save_index()))
    with store.adding() as add:
        for count in range(1, 21):
            add(Episode(f"e{count}", "train"), {"a": np.ones(3)})
            assert len(EpisodeStore.open(tmp_path).episodes) == count
    assert len(writes) == 2
