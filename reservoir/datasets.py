"""MNIST and ADIAC, from a user's folder or from a download that is checked and cached."""

import gzip
import io
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pooch

from ..core.errors import UserError, require
from ..core.files import decode
from ..core.machine import cache_folder
from .tasks import Task, classification

MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist"
ADIAC = "https://timeseriesclassification.com/aeon-toolkit/Adiac.zip"
CHECKSUMS = {  # MD5, as MNIST's are published
    "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
    "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
    "Adiac_TRAIN.txt": "3dfa851d28328db9433b03e4b5ef23fc",
    "Adiac_TEST.txt": "def4510eb9a466cb14bc4d39fcdd63c6",
}
LARGEST_FILE = 64 << 20
TIMEOUT_S = 30


def find(name: str, folder: Path | None, mirror: str | None) -> Path:
    """In `folder`, under any of the spellings in which it goes round, or else in the cache."""
    if folder is None:
        return download(name, mirror)
    require(folder.is_dir(), f"The data folder {folder} does not exist. Check --data.")

    def bare(name: str) -> str:
        name = name.lower().removesuffix(".gz").removesuffix(".txt").removesuffix(".tsv")
        return name.removesuffix(".csv").replace(".", "-")

    for pattern in ("*", "*/*", "*/raw/*"):
        for path in sorted(folder.glob(pattern)):
            if bare(path.name) == bare(name) and path.is_file():
                return path
    raise UserError(f"{folder} holds no {name}. Put it there, or leave out --data to download it.")


def download(name: str, mirror: str | None) -> Path:
    """The cached file of that name, fetched first if it is missing or has another checksum."""
    public = ADIAC if name.startswith("Adiac") else f"{MNIST}/{name}"
    url = f"{mirror.rstrip('/')}/{public.rpartition('/')[2]}" if mirror else public
    http = pooch.HTTPDownloader(timeout=TIMEOUT_S)

    def from_archive(url: str, file: str, _: object) -> None:
        """The checksums are those of the archive's members."""
        http(url, archive := io.BytesIO(), None)
        with zipfile.ZipFile(archive).open(name) as member:
            Path(file).write_bytes(member.read(LARGEST_FILE))

    cache, fetch = cache_folder() / "datasets", from_archive if url.endswith(".zip") else http
    try:
        return Path(pooch.retrieve(url, f"md5:{CHECKSUMS[name]}", name, cache, downloader=fetch))
    except (OSError, ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"Cannot download {url}: {str(error).rstrip('.')}. "
            f"Get {name} another way, and name its folder with --data."
        ) from None


def read_bytes(path: Path) -> bytes:
    """Unzipped, if it is zipped."""
    with path.open("rb") as file:
        opener = gzip.open if file.read(2) == b"\x1f\x8b" else open
    try:
        with opener(path, "rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {error}. Fetch it again.") from None
    require(len(content) <= LARGEST_FILE, f"{path} holds over 64 MB, so it is another file.")
    return content


def read_idx(path: Path, dimensions: int) -> np.ndarray:
    content, header = read_bytes(path), 4 + 4 * dimensions
    is_idx = content[:4] == bytes([0, 0, 8, dimensions]) and len(content) >= header
    shape = np.frombuffer(content[4:header], ">u4") if is_idx else None
    require(
        shape is not None and len(content) == header + np.prod(shape, dtype=float),
        f"{path} is not a whole IDX file of {dimensions} dimensions. Fetch it again.",
    )
    return np.frombuffer(content, np.uint8, offset=header).reshape(np.asarray(shape))


def read_labelled_series(path: Path) -> np.ndarray:
    """The UCR archive's format: on each line a class, then the series."""
    rows: list[np.ndarray] = []
    for number, line in enumerate(decode(read_bytes(path), path).splitlines(), start=1):
        commas_separate = ", " in line or len(line.split()) == 1  # or else they are decimal marks
        if not (cells := line.replace(",", " " if commas_separate else ".").split()):
            continue
        try:
            rows.append(np.array(cells, dtype=float))
        except ValueError as error:
            raise UserError(
                f"{path}, line {number}: {error}. Mend it, or fetch it again."
            ) from None
        require(
            len(cells) == len(rows[0]) > 2 and np.isfinite(rows[-1]).all(),
            f"{path}, line {number} is not a class and a finite series as long as the others. "
            "Mend it, or fetch it again.",
        )
    require(len(rows) >= 8, f"{path} holds only {len(rows)} series. Fetch it again.")
    return np.stack(rows)


def adiac_task(folder: Path | None, mirror: str | None) -> Task:
    files = [find(f"Adiac_{part}.txt", folder, mirror) for part in ("TRAIN", "TEST")]
    train, test = map(read_labelled_series, files)
    require(train.shape[1] == test.shape[1], f"{files[1]} has series of another length. Check it.")
    classes, counts = np.unique(train[:, 0], return_counts=True)
    require(
        len(classes) > 1 and counts.min() > 1,
        f"{files[0]} needs two classes or more, and two series of each. Fetch it again.",
    )
    table = np.concatenate([train, test])
    return classification(table[:, 1:], table[:, 0].round().astype(int), len(train))


def smnist_task(folder: Path | None, mirror: str | None, training: int, test: int) -> Task:
    """Test images come from MNIST's test file. So do the training ones, as far as it has others."""

    def shuffled(part: str) -> np.ndarray:
        images = read_idx(find(f"{part}-images-idx3-ubyte.gz", folder, mirror), 3)
        labels = read_idx(file := find(f"{part}-labels-idx1-ubyte.gz", folder, mirror), 1)
        require(len(labels) == len(images), f"{file} does not have one label per image. Check it.")
        return np.random.default_rng(0).permutation(
            np.column_stack([labels, images.reshape(len(images), -1)])
        )

    table = shuffled("t10k")
    require(test <= len(table), f"MNIST has {len(table)} test images. Lower data.test_images.")
    if len(table) < training + test:
        table = np.concatenate([table, shuffled("train")])
    require(
        training + test <= len(table), f"MNIST has {len(table)} images. Lower data.training_images."
    )
    table = np.concatenate([table[test : test + training], table[:test]])
    return classification(table[:, 1:] / 255, table[:, 0].astype(int), training)
