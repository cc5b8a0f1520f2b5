"""mpi4py's own tests, and a round trip through h5py."""

import re
from collections.abc import Sequence
from pathlib import Path

from . import packages
from .bench import OWN_FILES, Bench, exceptions

MPI4PY = "4.1.2"
QUICK = ("test_p2p_buf", "test_cco_obj", "test_rma", "test_io", "test_spawn")


def serial_python(bench: Bench) -> Path:
    return packages.wheels(bench.cache / "wheels", f"mpi4py=={MPI4PY}", "numpy", "h5py")


def conda_forge(bench: Bench) -> Path:
    builds = [f"{name}=mpi_mpich*" for name in ("hdf5=1.14.6", "h5py=3.16", "libpnetcdf=1.14.1")]
    return packages.conda(bench.cache / "conda", "python=3.12", *builds)


def mpi4py_for_open_mpi(bench: Bench) -> None:
    """The wheel's other extension, which was built for Open MPI 5, and so lacks MPI_COMM_TYPE_RESOURCE_GUIDED."""
    mpi4py(bench, "--abi=openmpi", left_out=["*.testSplitTypeResourceGuided"])


def mpi4py(bench: Bench, *options: str, left_out: Sequence[str] = ()) -> None:
    """PyPI's wheel, with no settings."""
    tests = packages.source_distribution(bench.cache / "mpi4py", "mpi4py", MPI4PY) / "test"
    words: list[str | Path] = [*options, serial_python(bench), tests / "main.py"]
    for name in exceptions():
        if name.startswith("mpi4py/") and not bench.wants(name):
            words += ["-x", name.removeprefix("mpi4py/")]
    for pattern in left_out:
        words += ["-x", pattern]
    for ranks in (2,) if bench.is_quick else (1, 2, 3, 5):
        if not bench.wants(name := f"mpi4py on {ranks} ranks"):
            continue
        # The slow tests of datatypes never communicate, so one rank tells all.
        only = QUICK if bench.is_quick else () if ranks == 1 else ("-e", "test_util_dtlib")
        status, output = bench.run(bench.mpiexec(ranks, *words, *only))
        ran, skipped = (re.search(it, output) for it in (r"Ran (\d+) tests", r"skipped=(\d+)"))
        if status != 0 or not ran:
            bench.fail(name, status, output)
            continue
        own_skips = int(skipped[1]) if skipped else 0
        bench.tally.update(passed=int(ran[1]) - own_skips, skipped=own_skips)


def h5py(bench: Bench) -> None:
    """conda-forge's build writes on 4 ranks and reads on 3, and PyPI's serial one confirms."""
    python, script = conda_forge(bench) / "bin/python", OWN_FILES / "h5py_round_trip.py"
    write, read = (
        bench.mpiexec(ranks, python, script, step)
        for ranks, step in ((4, "write"), (3, "read"))
    )
    bench.check("h5py/round trip", write, read, [serial_python(bench), script, "confirm"])
