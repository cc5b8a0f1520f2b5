"""The command line, the loop over the tests, and the summary."""

import argparse
import os
import re
import shlex
import subprocess
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import judge, lists, source
from .build import Builder, BuildError
from .fortran import FortranBuilder, binding_of
from .lists import Test
from .source import SetupError

VERDICTS = ("passed", "failed", "skipped")
SHOWN_LINES = 12


@dataclass(frozen=True)
class Outcome:
    verdict: str
    detail: str = ""
    seconds: float = 0.0


def variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "transom"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Runs MPICH's test suite against Transom.")
    add = parser.add_argument
    add("tests", nargs="*", help="directories or globs: pt2pt, 'coll/bcast*' (default: all)")
    add("--abi", choices=lists.ABIS, help="test one ABI (default: all, or with --quick the first two)")
    add("--quick", action="store_true", help="only the part that CI runs")
    add("--once", action="store_true", help="only the first line of each program")
    add("--skip", action="append", default=[], metavar="TESTS", help="leave these out")
    add("--excepted", action="store_true", help="also run the tests in exceptions.txt")
    add("-e", "--env", action="append", default=[], type=variable, metavar="NAME=VALUE")
    add("--mpiexec", default="", metavar="OPTIONS", help="such as --mpiexec='-hosts a,b'")
    add("--instrumented", action="store_true", help="build the C tests with mpicc --check")
    add("-j", "--jobs", type=int, default=1, help="tests to run side by side")
    add("-v", "--verbose", action="store_true", help="show every test and its whole output")
    add("--timeout", type=float, metavar="SECONDS", help="replaces each test's own limit")
    add("--memory", type=float, metavar="GIB", help="skip tests that need more than this")
    add("--list", action="store_true", help="print the tests and run none")
    add("--profile", default="dev", help="the Cargo profile to build and test (default: dev)")
    add("--prefix", type=Path, help="test this installation instead")
    add("--cache", type=Path, default=default_cache(), help="holds the suite and its programs")
    add("--tarball", type=Path, help=f"MPICH {source.VERSION}'s source, if apt does not have it")
    return parser.parse_intermixed_args()


def stage(profile: str) -> Path:
    script = lists.OWN_FILES.parent.parent / "scripts/stage"
    done = subprocess.run([script, profile], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise SetupError("Transom does not build")
    return Path(done.stdout.strip())


def available_gibibytes() -> float:
    found = re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
    return int(found[1]) / 2**20 if found else 0.0


def choose(suite: Path, options: argparse.Namespace) -> list[Test]:
    tests = lists.all_tests(suite)
    tests = lists.quick(tests) if options.quick else tests
    tests = lists.select(tests, options.tests) if options.tests else tests
    tests = [test for test in tests if not any(map(test.matches, options.skip))]
    return lists.first_of_each(tests) if options.once else tests


def run_all(tests: list[Test], setting: judge.Setting, options: argparse.Namespace) -> Counter[str]:
    builder = Builder(setting.suite, setting.prefix, setting.abi, options.instrumented)
    fortran = FortranBuilder(setting.suite, setting.prefix, setting.abi)
    is_checked = options.instrumented or "--check" in setting.launcher_options
    scopes = {setting.abi, *(["check"] if is_checked else []), *(["instrumented"] if options.instrumented else [])}
    excuses = [] if options.excepted else [e for e in lists.excuses() if scopes & {*e.scopes}]
    memory = options.memory or available_gibibytes() / options.jobs

    def run_one(test: Test) -> Outcome:
        for excuse in excuses:
            if test.matches(excuse.pattern):
                return Outcome("skipped", excuse.reason)
        if test.gibibytes > memory:
            return Outcome("skipped", f"needs {test.gibibytes:g} GiB of memory")
        if binding_of(test) and not fortran.has_modules:
            return Outcome("skipped", "needs gfortran")
        try:
            program = (fortran if binding_of(test) else builder).program(test)
        except BuildError as error:
            return Outcome("failed", f"does not build\n{error}")
        started = time.monotonic()
        fault = judge.fault(test, program, setting)
        return Outcome("failed" if fault else "passed", fault or "", time.monotonic() - started)

    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    pool = ThreadPoolExecutor(options.jobs)
    try:
        for test, outcome in zip(tests, pool.map(run_one, tests)):
            counts[test.directory][outcome.verdict] += 1
            report(test, outcome, options.verbose)
    finally:
        pool.shutdown(cancel_futures=True)
    print(f"\n{setting.abi + ' ABI':<20}" + "".join(f"{word:>9}" for word in VERDICTS))
    for directory, count in counts.items():
        print(f"{directory:<20}" + "".join(f"{count[word]:>9}" for word in VERDICTS), flush=True)
    return sum(counts.values(), Counter())


def report(test: Test, outcome: Outcome, verbose: bool) -> None:
    if verbose or outcome.verdict == "failed":
        why, *rest = outcome.detail.splitlines() or [f"{outcome.seconds:.2f} s"]
        shown = [f"    {line}" for line in rest[: None if verbose else SHOWN_LINES]]
        print(f"{outcome.verdict.upper()} {test}: {why}", *shown, sep="\n", flush=True)


def main() -> int:
    options = parse_arguments()
    try:
        if options.jobs < 1:
            raise SetupError("--jobs must be at least 1")
        suite = source.fetch(options.cache.absolute(), options.tarball)
        tests = choose(suite, options)
        if options.list:
            print(*tests, sep="\n")
            return 0
        prefix = (options.prefix or stage(options.profile)).absolute()
        total: Counter[str] = Counter()
        for abi in [options.abi] if options.abi else lists.ABIS[: 2 if options.quick else None]:
            variables, words = dict(options.env), shlex.split(options.mpiexec)
            setting = judge.Setting(prefix, abi, suite, variables, options.timeout, words)
            total += run_all(tests, setting, options)
    except (SetupError, OSError) as error:
        print(f"conformance: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    print("\nconformance: " + ", ".join(f"{total[word]} {word}" for word in VERDICTS))
    return 0 if total["passed"] and not total["failed"] else 1
