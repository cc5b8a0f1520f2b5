"""usage: beside_mpi4py.py first|last, which says when mpi4py is imported."""

import importlib
import sys
from pathlib import Path

import transom

if sys.argv[1] == "last":
    transom.size()
MPI = importlib.import_module("mpi4py.MPI")
world = MPI.COMM_WORLD
assert (world.rank, world.size) == (transom.rank(), transom.size())

team = world.Split(world.rank % 2, -world.rank)
ring = transom.Array(team.size, int, halo=1, periodic=True, comm=team)
with transom.Checkpoints(f"team-{world.rank % 2}", comm=team) as saved:
    ring.local = world.rank
    saved.save(1, {"ring": ring})
members, place = team.allgather(world.rank), team.rank
team.Free()
ring.exchange_halos()
assert list(ring.with_halos) == [members[(place + step) % len(members)] for step in (-1, 0, 1)]
assert list(transom.load(f"team-{world.rank % 2}")["ring"]) == members
assert len({line.split()[4] for line in Path("/proc/self/maps").read_text().splitlines() if "/libmpi" in line}) == 1
