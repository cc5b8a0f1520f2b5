"""Compiles a test when it is first needed.

A program depends on `mpi.h` alone, since each run chooses the library. So the cache is
keyed by the header and the recipe, and serves every build of Transom that shares them.
"""

import hashlib
import re
import subprocess
from functools import cache
from pathlib import Path

from .lists import OWN_FILES, Test, subfolder
from .source import locked

FLAGS = ["-O1", "-g1", "-w", "-pthread"]
# The datatype pools use two constructors that the standard ABI has only under their new names.
POOL_FLAGS = [f"-DMPI_Type_{name}=MPI_Type_create_{name}" for name in ("hvector", "hindexed")]
# The suite knows these by their names from before MPI 4.1.
FLAGS += [f"-DMPIX_Delete_error_{it}=MPI_Remove_error_{it}" for it in ("class", "code", "string")]
HARNESS = ("mtest.c", "mtest_common.c", "dtypes.c")


class BuildError(Exception):
    """The compiler refused, with these words."""


class Builder:
    def __init__(self, suite: Path, prefix: Path, abi: str, instrumented: bool) -> None:
        self.suite = suite
        self.abi = abi
        self.flags = [f"--abi={abi}", *FLAGS, *(["--check"] if instrumented else [])]
        self.mpicc = prefix / "bin/mpicc"
        header = prefix / "include" / subfolder(abi) / "mpi.h"
        recipe = [header, Path(__file__), *sorted((OWN_FILES / "include").rglob("*.h"))]
        recipe += sorted((prefix / "lib/transom-check").iterdir()) if instrumented else []
        key = hashlib.sha256(b"".join(file.read_bytes() for file in recipe)).hexdigest()[:12]
        self.folder = suite.parent / f"{suite.name}-{abi}-{key}"

    def program(self, test: Test) -> Path:
        folder = self.suite / test.directory
        rules = automake_rules(folder)
        stem = re.sub(r"\W", "_", test.program)
        names = rules.get(f"{stem}_SOURCES", [f"{test.program}.c"])
        inputs = [folder / name for name in names if name.endswith(".c")]
        flags = [word for word in rules.get(f"{stem}_CPPFLAGS", []) if word.startswith("-D")]
        if test.directory != "romio":
            threaded = test.directory.startswith("threads")
            flags += ["-DMTEST_USE_THREAD"] if threaded else []
            inputs.append(self.harness("mtest_thread.c" if threaded else "mtest_single.c"))
        return self.compile(test.name, [*flags, *inputs, "-lm"])

    def harness(self, flavour: str) -> Path:
        """The suite's support code, as an archive from which a test takes what it uses."""
        archive = self.folder / f"{flavour}.a"
        with locked(archive):
            if not archive.exists():
                own = [self.suite / "util" / name for name in (*HARNESS, flavour)]
                pools = sorted((self.suite / "dtpools/src").glob("*.c"))
                renames = POOL_FLAGS if self.abi == "standard" else []
                objects = [self.compile(f"{c.name}.o", ["-c", *renames, c]) for c in own + pools]
                self.make(archive, ["ar", "rcs", f"{archive}.part", *objects])
        return archive

    def compile(self, name: str, arguments: list[str | Path]) -> Path:
        output = self.folder / name
        # The suite asks for "../dtpoolsconf.h", which is found beside the first of these.
        own = OWN_FILES / "include/suite"
        folders = (own, self.suite / "include", self.suite / "dtpools/include")
        command: list[str | Path] = [self.mpicc, *self.flags]
        command += [f"-I{folder}" for folder in folders]
        with locked(output):
            if not output.exists():
                self.make(output, [*command, "-o", f"{output}.part", *arguments])
        return output

    def make(self, output: Path, command: list[str | Path]) -> None:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise BuildError(done.stderr.replace(f"{self.suite}/", ""))
        Path(f"{output}.part").rename(output)


@cache
def automake_rules(folder: Path) -> dict[str, list[str]]:
    """The variables of a folder's Makefile.am, which give some programs sources and macros."""
    text = (folder / "Makefile.am").read_text().replace("\\\n", " ")
    return {name: value.split() for name, value in re.findall(r"(?m)^(\w+)[ \t]*=(.*)$", text)}
