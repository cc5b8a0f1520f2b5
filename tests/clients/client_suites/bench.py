"""What every suite works with: Transom's commands, a cache, and the tally."""

import os
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from mpich_suite.source import call, open_mpi_headers

OWN_FILES = Path(__file__).resolve().parent.parent
# HDF5's t_cache_image makes some 250,000 collective calls, each with trips to a shared file system.
SECONDS = 7200
SHOWN_LINES = 25


def exceptions() -> dict[str, str]:
    lines = [line.partition("#")[0] for line in (OWN_FILES / "exceptions.txt").read_text().splitlines()]
    fields = [line.partition("|") for line in lines if line.strip()]
    return {pattern.strip(): reason.strip() for pattern, _, reason in fields}


@dataclass
class Bench:
    prefix: Path
    cache: Path
    is_quick: bool
    only: str
    launcher_options: list[str]
    tally: Counter[str] = field(default_factory=Counter)
    scratch: tempfile.TemporaryDirectory[str] = field(default_factory=tempfile.TemporaryDirectory)

    def compile(self, output: Path, *arguments: str | Path, abi: str = "mpich") -> Path:
        """Builds with no path to the library: each run chooses that. Open MPI's header is its own."""
        if not output.exists():
            output.parent.mkdir(exist_ok=True)
            library = self.prefix / "lib" / abi
            linking = [] if "-c" in arguments else [f"-L{library}", f"-Wl,-rpath-link,{library}", "-lmpi", "-lm"]
            headers = self.prefix / "include/mpich" if abi == "mpich" else open_mpi_headers(self.cache.parent)
            call(["cc", "-O1", "-w", f"-I{headers}", "-o", output, *arguments, *linking], output.parent)
        return output

    def mpiexec(self, ranks: int, *words: str | Path) -> list[str | Path]:
        return [self.prefix / "bin/mpiexec", *self.launcher_options, "-n", str(ranks), *words]

    def wants(self, name: str) -> bool:
        """Whether to run this test. One that has an exception counts as skipped."""
        if not fnmatchcase(name, self.only):
            return False
        reasons = [why for pattern, why in exceptions().items() if fnmatchcase(name, pattern)]
        if reasons:
            print(f"SKIPPED {name}: {reasons[0]}")
            self.tally["skipped"] += 1
        return not reasons

    def run(self, command: list[str | Path], folder: Path | None = None, /, **variables: str) -> tuple[int, str]:
        done = subprocess.run(
            command,
            cwd=folder or self.scratch.name,
            env=os.environ | {"MPIEXEC_TIMEOUT": str(SECONDS)} | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        return done.returncode, done.stdout.decode(errors="replace")

    def fail(self, name: str, status: int, output: str) -> None:
        lines = [f"    {line}" for line in output.splitlines()[-SHOWN_LINES:]]
        print(f"FAILED {name}: exit status {status}", *lines, sep="\n", flush=True)
        self.tally["failed"] += 1

    def check(self, name: str, *commands: list[str | Path], **variables: str) -> None:
        """One test, which passes if each of its commands succeeds."""
        for command in commands:
            status, output = self.run(command, **variables)
            if status != 0:
                return self.fail(name, status, output)
        self.tally["passed"] += 1
