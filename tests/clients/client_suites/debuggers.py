"""A correct program draws no complaint from gdb, valgrind or AddressSanitizer."""

from pathlib import Path

from .bench import OWN_FILES, Bench

TOOLS = {
    "gdb": ["gdb", "-batch", "-return-child-result", "-ex", "run"],
    "valgrind": ["valgrind", "-q", "--leak-check=full", "--error-exitcode=1"],
    "sanitizer": [],
}


def debuggers(bench: Bench) -> None:
    for tool, words in TOOLS.items():
        if bench.wants(name := f"debuggers/{tool}"):
            flags = ["-g"] if words else ["-g", "-fsanitize=address"]
            program = bench.compile(Path(bench.scratch.name) / tool, *flags, OWN_FILES.parent.parent / "examples/c/jacobi.c")
            single_copy = {"TRANSOM_SINGLE_COPY": "0"} if tool == "valgrind" else {}
            bench.check(name, bench.mpiexec(2, "--abi=mpich", *words, program), **single_copy)
