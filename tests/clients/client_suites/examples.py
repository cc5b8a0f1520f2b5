"""Runs an application's example in several ways, and compares the numbers that it gives."""

import math
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .bench import Bench

# The first gives the reference, unless the application ships one.
LAYOUTS: dict[str, tuple[int, list[str]]] = {
    "1 rank": (1, []),
    "2 ranks": (2, []),
    "4 ranks": (4, []),
    "2 hosts": (4, ["-hosts", "127.0.0.2:2,127.0.0.3:2"]),
    "traced": (2, ["--trace", "trace.json"]),
}


class WrongResult(Exception):
    """An example has failed, with this output."""


@dataclass
class Job:
    """One run of an example, in a folder of its own."""

    bench: Bench
    ranks: int
    options: list[str]
    folder: Path
    variables: dict[str, str]
    outputs: list[str] = field(default_factory=list)

    def start(self, ranks: int, *words: str | Path) -> str:
        status, output = self.bench.run(self.bench.mpiexec(ranks, *words), self.folder, **self.variables)
        if status != 0:
            raise WrongResult(f"{output}\nexit status {status}")
        return output

    def run(self, *words: str | Path) -> str:
        """A step on all ranks. No option tells `mpiexec` the ABI."""
        self.outputs.append(self.start(self.ranks, *self.options, *words))
        return self.outputs[-1]

    def alone(self, *words: str | Path) -> str:
        return self.start(1, *words)

    def expect(self, words: str, output: str) -> None:
        if words not in output:
            raise WrongResult(f"{output}\nexpected {words!r}")


def numbers(pattern: str, text: str) -> list[float]:
    if not (found := re.findall(pattern, text)):
        raise WrongResult(f"{text}\nfound no {pattern!r}")
    return [float(it) for it in found]


def environment(root: Path) -> dict[str, str]:
    """What installing the packages would have seen to."""
    patterns = ("usr/lib", "usr/lib/*-linux-*", "usr/lib/*-linux-*/blas", "usr/lib/*-linux-*/lapack")
    libraries = ":".join(str(folder) for pattern in patterns for folder in root.glob(pattern))
    return {"LD_LIBRARY_PATH": libraries, "PATH": f"{root}/usr/bin:/usr/bin:/bin", "OMP_NUM_THREADS": "1"}


def share_in_mpi(outputs: Sequence[str]) -> str:
    """From what `--trace` has printed after each step."""
    rows = re.findall(r"(?m)^  rank \d+ +(\d+) +(\S+) +(\S+)%$", "\n".join(outputs))
    calls, in_mpi = sum(int(row[0]) for row in rows), sum(float(row[1]) for row in rows)
    total = sum(float(seconds) / float(share) * 100 for _, seconds, share in rows if float(share))
    return f", {calls:,} calls, {in_mpi / total:.1%} in MPI" if total else ""


def compare(
    bench: Bench,
    name: str,
    root: Path,
    example: Callable[[Job], list[float]],
    tolerance: float,
    reference: Sequence[float] | None = None,
) -> None:
    """One test for each layout. The tolerance is relative, and absolute for numbers below 1."""
    for layout, (ranks, options) in LAYOUTS.items():
        test = f"{name}/{layout}"
        if reference is not None and not (bench.wants(test) and (layout == "2 ranks" or not bench.is_quick)):
            continue
        started = time.monotonic()
        with tempfile.TemporaryDirectory(dir=bench.scratch.name) as folder:
            job = Job(bench, ranks, options, Path(folder), environment(root))
            try:
                found = example(job)
                reference = found if reference is None else reference
                if len(found) != len(reference):
                    raise WrongResult(f"{found} is not {reference}")
                for one, other in zip(found, reference):
                    if not math.isclose(one, other, rel_tol=tolerance, abs_tol=tolerance):
                        raise WrongResult(f"{one} is not {other}")
            except WrongResult as wrong:
                bench.fail(test, 1, str(wrong))
                if reference is None:
                    return
                continue
        bench.tally["passed"] += 1
        print(f"{test}: {len(found)} numbers agree, {time.monotonic() - started:.1f} s{share_in_mpi(job.outputs)}", flush=True)
