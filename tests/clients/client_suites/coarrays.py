"""Debian's prebuilt OpenCoarrays tests, which use dynamic windows and atomics from Fortran."""

from fnmatch import fnmatchcase

from . import packages
from .bench import Bench

# The tests that are written for other numbers of images than 4.
IMAGES = {
    2: ("coarray_burgers_pde", "issue-515-*", "issue-552-*"),
    8: ("issue-488-*", "issue-493-*", "sync_team", "team_number"),
}


def opencoarrays(bench: Bench) -> None:
    root = packages.debian(bench.cache / "opencoarrays", None, "libcoarrays-mpich-dev")
    for program in sorted(root.glob("usr/lib/*/open-coarrays/mpich/bin/OpenCoarrays-*-tests/*")):
        if not bench.wants(name := f"opencoarrays/{program.name}"):
            continue
        counts = (n for n, globs in IMAGES.items() if any(fnmatchcase(program.name, it) for it in globs))
        arguments = ["true"] if program.name.startswith("issue-488-") else []
        status, output = bench.run(bench.mpiexec(next(counts, 4), program, *arguments))
        if status == 0 and "test passed" in output.lower():
            bench.tally["passed"] += 1
        else:
            bench.fail(name, status, output)
