"""The command line and the summary."""

import argparse
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from mpich_suite.main import VERDICTS, default_cache, stage
from mpich_suite.source import SetupError

from . import applications, coarrays, debuggers, formats, python
from .bench import Bench

SUITES: dict[str, Callable[[Bench], None]] = {
    "mpi4py": python.mpi4py,
    "h5py": python.h5py,
    "hdf5": formats.hdf5,
    "pnetcdf": formats.pnetcdf,
    "opencoarrays": coarrays.opencoarrays,
    "debuggers": debuggers.debuggers,
    "mpi4py-openmpi": python.mpi4py_for_open_mpi,
    "hdf5-openmpi": lambda bench: formats.hdf5(bench, "openmpi"),
    "lammps": applications.lammps,
    "gromacs": applications.gromacs,
    "espresso": applications.espresso,
    "openfoam": applications.openfoam,
    "petsc": applications.petsc,
    "fftw": applications.fftw,
    "hpcc": applications.hpcc,
    "nwchem": applications.nwchem,
}
QUICK = ("mpi4py", "h5py", "hpcc")


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs packaged MPI clients against Transom.")
    add = parser.add_argument
    add("clients", nargs="*", help=f"some of {', '.join(SUITES)} (default: all)")
    add("--quick", action="store_true", help="only the part that CI runs")
    add("--only", default="*", metavar="GLOB", help="only these tests, such as 'hdf5/t_mpi'")
    add("--mpiexec", default="", metavar="OPTIONS", help="more options for every job")
    add("--profile", default="dev", help="the Cargo profile to build and test (default: dev)")
    add("--prefix", type=Path, help="test this installation instead")
    add("--cache", type=Path, default=default_cache() / "clients", help="holds the clients")
    options = parser.parse_args()
    if unknown := [name for name in options.clients if name not in SUITES]:
        parser.error(f"there is no client {unknown[0]!r}")
    rows, passed, failed = [f"\n{'':<16}" + "".join(f"{word:>9}" for word in VERDICTS)], 0, 0
    try:
        prefix = (options.prefix or stage(options.profile)).absolute()
        for name in options.clients or (QUICK if options.quick else SUITES):
            bench = Bench(prefix, options.cache.absolute(), options.quick, options.only, shlex.split(options.mpiexec))
            with bench.scratch:
                SUITES[name](bench)
            rows.append(f"{name:<16}" + "".join(f"{bench.tally[word]:>9}" for word in VERDICTS))
            passed, failed = passed + bench.tally["passed"], failed + bench.tally["failed"]
    except (SetupError, OSError) as error:
        print(f"clients: {error}", file=sys.stderr)
        return 2
    print(*rows, sep="\n")
    return 0 if passed and not failed else 1
