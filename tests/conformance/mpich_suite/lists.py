"""The suite's test lists, and our own lists that pick from them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from .source import SetupError

OWN_FILES = Path(__file__).resolve().parent.parent
ABIS = ("mpich", "standard", "openmpi")
DEFAULT_SECONDS = 180.0

# What `configure` would put in the lists' `@...@` switches; any other comments its line out.
SWITCHES = {
    "partdir": "part",
    "rmadir": "rma",
    "iodir": "io",
    "spawndir": "spawn",
    "errordir": "errors",
    "threadsdir": "threads",
    "f77dir": "f77",
    "f90dir": "f90",
    "f08dir": "f08",
    "F77SPAWNARGTEST": "",
    "F03SPAWNARGTEST": "",
    "ALLOCMEMF": "allocmemf 1",
    "ALLOCMEMFC": "allocmemf90 1",
    "largetest": "",
    "comm_overlap": "",
    "namepub_tests": "",
}
# These test MPICH's own extensions.
LEFT_OUT = ("impls",)


def subfolder(abi: str) -> str:
    """Where an installation has the ABI's files, in `include` and in `lib`."""
    return "" if abi == "standard" else abi


@dataclass(frozen=True)
class Test:
    """One line of a test list."""

    directory: str
    program: str
    ranks: int
    options: tuple[tuple[str, str], ...]

    @property
    def name(self) -> str:
        return f"{self.directory}/{self.program}"

    @property
    def seconds(self) -> float:
        return float(self.option("timeLimit") or DEFAULT_SECONDS)

    @property
    def gibibytes(self) -> float:
        return float(self.option("mem") or 0)

    def values(self, key: str) -> list[str]:
        return [value for name, value in self.options if name == key]

    def option(self, key: str) -> str | None:
        return next(iter(self.values(key)), None)

    def matches(self, pattern: str) -> bool:
        """A pattern is a directory, or a glob for the name or for the whole description."""
        pattern = pattern.rstrip("/")
        globs = (pattern, f"{pattern}/*")
        return any(fnmatchcase(text, glob) for glob in globs for text in (self.name, str(self)))

    def __str__(self) -> str:
        return " ".join([self.name, str(self.ranks), *self.values("arg"), *self.values("env")])


@dataclass(frozen=True)
class Excuse:
    """One line of exceptions.txt."""

    pattern: str
    # The ABIs that it holds for, "check" if only under `mpiexec --check`, or "instrumented".
    scopes: tuple[str, ...]
    reason: str


def lines_of(file: Path) -> Iterator[str]:
    for line in file.read_text(encoding="utf-8-sig").splitlines():
        line = re.sub(r"@(\w+)@", lambda found: SWITCHES.get(found[1], "#"), line)
        if line := line.partition("#")[0].strip():
            yield line


def all_tests(suite: Path) -> list[Test]:
    # The suite's own list has `ft` commented out.
    return [*tests_in(suite, ""), *tests_in(suite, "ft"), *parse(OWN_FILES / "romio.txt", suite, "romio")]


def tests_in(suite: Path, directory: str) -> Iterator[Test]:
    for name in ("testlist", "testlist.in", "testlist.dtp"):
        if (file := suite / directory / name).exists():
            yield from parse(file, suite, directory)


def parse(file: Path, suite: Path, directory: str) -> Iterator[Test]:
    for line in lines_of(file):
        name, *words = line.split()
        if (suite / directory / name).is_dir():
            if name not in LEFT_OUT:
                yield from tests_in(suite, f"{directory}/{name}".lstrip("/"))
            continue
        ranks = int(words.pop(0)) if words and words[0].isdigit() else 2
        options = tuple(word.partition("=")[::2] for word in words)
        yield Test(directory, name, ranks, options)


def excuses() -> list[Excuse]:
    found = []
    for line in lines_of(OWN_FILES / "exceptions.txt"):
        fields = [field.strip() for field in line.split("|", 2)]
        if len(fields) != 3 or not {*fields[1].lower().split(",")} <= {*ABIS, "all", "check", "instrumented"} or not fields[2]:
            raise SetupError(f"exceptions.txt: expected TESTS | ABI | REASON in: {line}")
        pattern, abi, reason = fields
        found.append(Excuse(pattern, ABIS if abi.lower() == "all" else tuple(abi.lower().split(",")), reason))
    return found


def quick(tests: list[Test]) -> list[Test]:
    """The first line of each program that quick.txt names."""
    patterns = [word for line in lines_of(OWN_FILES / "quick.txt") for word in line.split()]
    return first_of_each(select(tests, patterns))


def first_of_each(tests: list[Test]) -> list[Test]:
    first: dict[str, Test] = {}
    return [test for test in tests if first.setdefault(test.name, test) is test]


def select(tests: list[Test], patterns: list[str]) -> list[Test]:
    for pattern in patterns:
        if not any(test.matches(pattern) for test in tests):
            raise SetupError(f"no test matches {pattern!r}; --list shows them all")
    return [test for test in tests if any(map(test.matches, patterns))]
