"""Looking at a checkpoint without a job."""

import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._checkpoints import Checkpoint, checkpoint_of
from ._library import local, patiently


class Loaded(Mapping[str, NDArray[Any]]):
    """The arrays of a checkpoint by name, mapped read-only. They stay readable if a job removes it."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.step, self.folder, self.metadata = checkpoint.step, checkpoint.folder, checkpoint.metadata
        self._arrays: dict[str, NDArray[Any]] = {
            name: np.load(self.folder / f"{name}.npy", mmap_mode="r") for name in checkpoint.shapes
        }

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return f"<step {self.step} in {self.folder}: {', '.join(self)}>"


def load(folder: str | os.PathLike[str], step: int | None = None) -> Loaded:
    """Opens the newest sound checkpoint in `folder`, or that of `step`, or `folder` itself if it is one.

    It needs no job and takes no lock. Every array is compared with its checksum, and each damaged
    checkpoint that is passed over draws a warning.
    """
    request = {"load": {"folder": list(os.fsencode(folder)), "step": step}}
    described, skipped = patiently(lambda: local(request))
    for reason in skipped:
        warnings.warn(f"skipping a damaged checkpoint: {reason}", stacklevel=2)
    return Loaded(checkpoint_of(described))
