"""Checkpoints: written atomically, and read without running any pickled code."""

import io
import pickle
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from ..core.errors import UserError, require
from ..core.files import FORMAT, check_format, damaged, write_bytes
from ..datamodules.abstraction import Abstraction, Recovered
from .dynamics import Architecture, Dynamics

BEST = "best.ckpt"
FOLDER = 0x10  # torch leaves the tensor of an entry with this attribute unread
UNREADABLE = (
    *(OSError, EOFError, RuntimeError, ValueError, pickle.UnpicklingError),
    *(zipfile.BadZipFile, zlib.error),
)


def save_checkpoint(path: Path, content: Mapping[str, Any]) -> None:
    """Write tensors and plain values. Weights that are not finite never replace a file."""
    # Infinite scores are fine: they mean "worst so far".
    weights = [leaf for leaf in tree_leaves(dict(content)) if torch.is_tensor(leaf) and leaf.ndim]
    if not all(tensor.isfinite().all() for tensor in weights):
        raise UserError(f"Training diverged, so {path} was not written. Lower the learning rate.")
    buffer = io.BytesIO()
    torch.save({**content, "format": FORMAT}, buffer)
    write_bytes(path, buffer.getbuffer())


def load_checkpoint(path: Path) -> dict[str, Any]:
    """Its tensors, on the CPU, and its plain values. A damaged file is refused by its name."""
    try:
        with zipfile.ZipFile(path) as archive:  # torch writes checksums, but does not read them
            if archive.testzip() or any(e.external_attr & FOLDER for e in archive.infolist()):
                raise damaged(path, "its content does not match its checksums")
        content = torch.load(path, map_location="cpu", weights_only=True)
    except UNREADABLE as error:
        raise damaged(path, str(error).partition(". ")[0] or "it is empty") from None
    check_format(content.get("format") if isinstance(content, dict) else None, path)
    return content


def load_model_checkpoint(file: Path) -> dict[str, Any]:
    """Like `load_checkpoint`, for one that must hold a dynamics model."""
    require(file.is_file(), f"The checkpoint {file} does not exist. Check the path.")
    checkpoint = load_checkpoint(file)
    require(
        "abstraction" in checkpoint.get("hyper_parameters", {}),
        f"{file} holds no dynamics model. Check the path.",
    )
    return checkpoint


def read_model(file: Path, recovered: Recovered | None = None, fused: bool = False) -> Dynamics:
    """The frozen model in a checkpoint.

    Its recovery rule is `recovered`, and never the class that the file names: that could be any.
    """
    checkpoint = load_model_checkpoint(file)
    settings = checkpoint["hyper_parameters"]
    roles = Abstraction.from_dict(settings["abstraction"])
    architecture = Architecture(*(settings.get(field.name) for field in fields(Architecture)))
    roles = replace(roles, recovered=recovered)
    model = Dynamics(roles, settings["rate"], architecture)
    weights = {key.removeprefix("dynamics."): v for key, v in checkpoint["state_dict"].items()}
    if not recovered:
        weights = {key: v for key, v in weights.items() if not key.startswith("recovery.")}
    model.load_state_dict(weights)
    return model.requires_grad_(False).eval().fuse(fused)
