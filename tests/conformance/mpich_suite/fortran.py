"""Compiles the suite's Fortran tests, and first makes the sources that its own build would."""

import hashlib
import re
import shutil
import tempfile
from pathlib import Path

from .build import Builder, automake_rules
from .lists import OWN_FILES, Test, subfolder
from .source import call, locked, open_mpi_headers

SUFFIXES = {"f77": ".f", "f90": ".f90", "f08": ".f90"}
FLAGS = ["-O0", "-g1", "-w", "-fcray-pointer"]
HEADER = OWN_FILES / "fortran.h"


def binding_of(test: Test) -> str | None:
    return next((part for part in test.directory.split("/") if part in SUFFIXES), None)


class FortranBuilder(Builder):
    def __init__(self, suite: Path, prefix: Path, abi: str) -> None:
        super().__init__(suite, prefix, abi, instrumented=False)
        headers = prefix / "include" / subfolder(abi)
        self.mpifort: list[str | Path] = [prefix / "bin/mpifort", f"--abi={abi}"]
        self.libraries: list[str | Path] = []
        if abi == "openmpi":
            # Prebuilt programs have used Open MPI's own modules, which call other names than ours.
            self.mpifort = ["gfortran", "-fallow-argument-mismatch", f"-I{open_mpi_headers(suite.parent)}"]
            self.libraries = [f"-L{prefix}/lib/openmpi", "-lmpi"]
        self.has_modules = shutil.which("gfortran") is not None
        recipe = [headers / "mpif.h", headers / "mpi.f90", Path(__file__), HEADER]
        key = hashlib.sha256(b"".join(file.read_bytes() for file in recipe if file.exists()))
        self.folder = self.folder.with_name(f"{self.folder.name}-fortran-{key.hexdigest()[:12]}")

    def program(self, test: Test) -> Path:
        generate_sources(self.suite)
        binding, folder = str(binding_of(test)), self.suite / test.directory
        stem = re.sub(r"\W", "_", test.program)
        names = automake_rules(folder).get(f"{stem}_SOURCES", [test.program + SUFFIXES[binding]])
        # The C halves include "../../include/mpitestconf.h", which this makes an empty file.
        stand_in = self.folder / "include/mpitestconf.h"
        with locked(stand_in):
            stand_in.touch()
            (self.folder / "two/deep").mkdir(parents=True, exist_ok=True)
        c_flags: list[str | Path] = ["-include", HEADER, f"-I{self.folder}/two/deep"]
        c_files = [folder / name for name in names if name.endswith(".c")]
        if len(c_files) == len(names):
            return self.compile(test.name, [*c_flags, *c_files, self.harness("mtest_single.c")])
        inputs = [folder / name for name in names if not name.endswith(".c")]
        inputs += [self.compile(f"{test.name}-{c.name}.o", ["-c", *c_flags, c]) for c in c_files]
        harness = self.suite / "util" / f"mtest_{binding}{SUFFIXES[binding]}"
        inputs.append(self.fortran(f"{harness.name}.o", ["-c", harness]))
        return self.fortran(test.name, [f"-I{folder}", f"-I{folder}/../attr", *inputs])

    def fortran(self, name: str, arguments: list[str | Path]) -> Path:
        output = self.folder / name
        with locked(output), tempfile.TemporaryDirectory() as modules:
            if not output.exists():
                command: list[str | Path] = [*self.mpifort, *FLAGS, f"-J{modules}", "-o", f"{output}.part"]
                self.make(output, [*command, *arguments, *self.libraries])
        return output


def generate_sources(suite: Path) -> None:
    done = suite / "fortran-sources.done"
    with locked(done):
        if done.exists():
            return
        for template in [*suite.glob("f77/*/*.h.in"), *suite.glob("errors/f77/*/*.h.in")]:
            text = re.sub("@F77_MPI_(ADDRESS|OFFSET)@", "integer*8", template.read_text())
            template.with_suffix("").write_text(text)
        for name in ("c2f902c.c", "ctypesfromc.c"):
            shutil.copy(suite / "f90/ext" / name, suite / "f08/ext")
        # The suite's makefile derives the f90 templates from the f77 ones.
        templates = ["./ioharness.defn", "./ioharness.tlt"]
        call(["make", "-f", "Makefile.ap", "srcdir=.", *templates], suite / "f90/io")
        merge = suite / "maint/testmerge"
        merge.write_text(merge.with_suffix(".in").read_text().replace("@PERL@", "/usr/bin/perl"))
        definitions = f"-defn={suite}/maint/common.defn"
        for binding in SUFFIXES:
            call(["perl", merge, definitions, *templates], suite / binding / "io")
        done.touch()
