"""Times the Python package beside what a program would write with mpi4py.

usage: mpiexec -n 2 python bench/arrays.py
"""

import importlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import transom

MPI = importlib.import_module("mpi4py.MPI")
WORLD = MPI.COMM_WORLD
ROUNDS = 9
SIDE = 128


def seconds(work: Callable[[], object], calls: int) -> float:
    work()
    WORLD.Barrier()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def compare(name: str, ours: Callable[[], object], baseline: str, theirs: Callable[[], object], calls: int) -> None:
    """Alternates the two, and prints the round with the median ratio."""
    rounds = sorted(((seconds(ours, calls), seconds(theirs, calls)) for _ in range(ROUNDS)), key=lambda it: it[1] / it[0])
    own, other = rounds[ROUNDS // 2]
    if WORLD.rank == 0:
        print(f"{name:40} {own * 1e6:9.2f} µs   {baseline:12} {other * 1e6:9.2f} µs   {other / own:5.2f} times as fast")


def subarray(shape: Any, lens: Any, starts: Any) -> Any:
    return MPI.DOUBLE.Create_subarray(list(shape), list(lens), list(starts)).Commit()


def halos(depth: int, cut: int) -> None:
    """All three axes wrap around, and `cut` is the one that has the ranks."""
    grid = [WORLD.size if axis == cut else 1 for axis in range(3)]
    field = transom.Array([SIDE * ranks for ranks in grid], halo=depth, periodic=True, grid=grid)
    field.local = np.random.default_rng(WORLD.rank).random(field.local.shape)
    block, cartesian, messages = field.with_halos.copy(), WORLD.Create_cart(grid, [True] * 3), []
    for axis in range(3):
        lens = [depth if other == axis else SIDE for other in range(3)]
        for step, starts in ((-1, (depth, depth + SIDE)), (1, (SIDE, 0))):
            face, halo = (subarray(block.shape, lens, [at if it == axis else depth for it in range(3)]) for at in starts)
            source, destination = cartesian.Shift(axis, step)
            messages.append(([block, 1, face], destination, 0, [block, 1, halo], source))

    def by_messages() -> None:
        for arguments in messages:
            cartesian.Sendrecv(*arguments)

    compare(f"halos of {SIDE}³, {depth} deep, axis {cut} cut", field.exchange_halos, "Sendrecv", by_messages, 20)
    assert np.array_equal(block, field.with_halos)


def transpose(side: int, calls: int) -> None:
    ranks, share = WORLD.size, side // WORLD.size
    rows, columns = (transom.Array([side] * 3, grid=grid) for grid in ([ranks, 1, 1], [1, ranks, 1]))
    rows.local = np.random.default_rng(WORLD.rank).random(rows.local.shape)
    source, result, ones = rows.local.copy(), columns.local.copy(), ([1] * ranks, [0] * ranks)
    sent = [subarray(source.shape, [share, share, side], [0, rank * share, 0]) for rank in range(ranks)]
    received = [subarray(result.shape, [share, share, side], [rank * share, 0, 0]) for rank in range(ranks)]
    compare(
        f"redistribution of {side}³",
        lambda: columns.redistribute_from(rows),
        "Alltoallw",
        lambda: WORLD.Alltoallw([source, ones, sent], [result, ones, received]),
        calls,
    )
    assert np.array_equal(result, columns.local)


for depth in (1, 4):
    for cut in (0, 2):
        halos(depth, cut)
for side, calls in ((16, 1000), (64, 100), (128, 10), (256, 2)):
    transpose(side, calls)
# With nothing to exchange, this is all that a call costs, in Python and in the library together.
idle = transom.Array(WORLD.size)
compare("a call that has no halos to fill", idle.exchange_halos, "Get_rank", WORLD.Get_rank, 20000)
