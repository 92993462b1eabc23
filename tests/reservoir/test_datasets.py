import gzip
import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from nrd.core.errors import UserError
from nrd.reservoir import datasets
from nrd.reservoir.chaos import lorenz96_task, mackey_glass_task
from nrd.reservoir.datasets import adiac_task, smnist_task
from nrd.reservoir.tasks import own_series

TABLE = np.column_stack([np.arange(12) % 3 + 1, np.arange(48).reshape(12, 4) / 8])


def as_text(separator=" ", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in TABLE)


def write_idx(path, array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server with an archive in ADIAC's layout, and an empty cache."""
    monkeypatch.setenv("NRD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with zipfile.ZipFile(tmp_path / "Adiac.zip", "w") as archive:
        for name in ("Adiac_TRAIN.txt", "Adiac_TEST.txt"):
            archive.writestr(name, as_text())
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def test_a_download_is_kept_only_with_the_right_checksum(mirror, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="does not match the known hash"):
        adiac_task(None, mirror)
    assert not list(tmp_path.glob("cache/datasets/*"))
    checksum = hashlib.md5(as_text().encode()).hexdigest()
    monkeypatch.setattr(datasets, "CHECKSUMS", dict.fromkeys(datasets.CHECKSUMS, checksum))
    assert adiac_task(None, mirror).inputs.shape == (24, 4, 1)
    (tmp_path / "cache/datasets/Adiac_TEST.txt").write_text("damaged")
    assert adiac_task(None, mirror).inputs.shape == (24, 4, 1)
    (tmp_path / "Adiac.zip").unlink()
    assert adiac_task(None, mirror).inputs.shape == (24, 4, 1)
    with pytest.raises(UserError, match=r"404.*--data"):
        smnist_task(None, mirror, 100, 10)


@pytest.mark.parametrize(
    "suffix, content",
    [
        (".tsv", as_text("\t").encode()),
        (".tsv", as_text("\t").replace(".", ",").encode()),
        (".csv", as_text(",", "\r\n").encode("utf-8-sig")),
        (".txt", as_text("  ", "\n\n").encode("utf-16")),
        (".txt.gz", gzip.compress(as_text().encode())),
    ],
    ids=["tsv", "decimal commas", "excel", "utf-16", "gzip"],
)
def test_adiac_reads_alike_however_it_is_saved(tmp_path, suffix, content):
    for part in ("TRAIN", "TEST"):
        (tmp_path / f"Adiac_{part}{suffix}").write_bytes(content)
    task = adiac_task(tmp_path, None)
    np.testing.assert_array_equal(task.inputs[:12, :, 0], TABLE[:, 1:])
    np.testing.assert_array_equal(task.targets[12:], TABLE[:, 0])


def test_a_damaged_file_is_named_with_its_line(tmp_path):
    for part in ("TRAIN", "TEST"):
        (tmp_path / f"Adiac_{part}.txt").write_text(as_text() + "1 0.5\n")
    with pytest.raises(UserError, match=r"Adiac_TRAIN\.txt, line 13"):
        adiac_task(tmp_path, None)


def test_mnist_keeps_labels_with_their_images_and_tests_on_unseen_ones(tmp_path):
    index = np.arange(150)
    write_idx(tmp_path / "t10k-images-idx3-ubyte.gz", np.tile(index[:, None, None], (1, 2, 2)))
    write_idx(tmp_path / "t10k-labels-idx1-ubyte.gz", index % 10)
    task = smnist_task(tmp_path, None, 100, 50)
    images = (255 * task.inputs[:, 0, 0]).round().long().numpy()
    assert sorted(images) == list(index) and (images % 10 == task.targets).all()
    with pytest.raises(UserError, match="holds no train-images"):
        smnist_task(tmp_path, None, 101, 50)


def test_the_baselines_score_as_in_an_independent_measurement():
    for task, trivial, input_alone in (
        (mackey_glass_task(), 0.955, 0.881),
        (lorenz96_task(32), 0.845, 0.588),
    ):
        assert task.trivial_score() == pytest.approx(trivial, abs=0.02)
        assert task.score(task.inputs[:, task.first :]) == pytest.approx(input_alone, abs=0.02)


def test_no_target_of_a_users_series_lies_among_later_parts_inputs():
    task = own_series(np.arange(500.0)[:, None], lag=10, washout=20)
    (train, validation), (_, test) = task.validation[0], task.test
    for earlier, later in (train, validation), (validation, test):
        apart = task.targets[later].min() - task.targets[earlier].max()
        assert apart * task.input_scaling["std"][0] > 10.5
