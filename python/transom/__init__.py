"""Distributed NumPy arrays with halos, and checkpoints that restart on any number of ranks.

Start a program with `mpiexec -n 4 python program.py`. Calls are collective unless they say that
they are local, and a mistake on one rank raises the same exception on all.
"""

from ._array import Array, exchange_halos, exchanging_halos
from ._checkpoints import Block, Checkpoint, Checkpoints, Records, Replicated
from ._library import rank, size
from ._load import Loaded, load

__all__ = [
    "Array",
    "Block",
    "Checkpoint",
    "Checkpoints",
    "Loaded",
    "Records",
    "Replicated",
    "exchange_halos",
    "exchanging_halos",
    "load",
    "rank",
    "size",
]
