"""Runs one test and decides whether it passed, by the suite's own rules."""

import os
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .lists import Test, subfolder

TIMED_OUT = 124
# mpiexec enforces the time limit; this much later it is at fault itself.
LAUNCHER_GRACE_SECONDS = 20.0
OUTPUT_LIMIT = 1 << 20
# What --check says of leaks and of reliance on buffering, which a correct program may have.
WARNING = re.compile(r"^rank \d+ of \d+: warning: .*\n(?:  .*\n)+", re.MULTILINE)
# What the launcher says of a death, and of a survivor that returns the error as its status.
DEATH = re.compile(r"^(transom: warning: .* go on|mpiexec: rank .* exited with status \d+)$", re.MULTILINE)


@dataclass(frozen=True)
class Setting:
    """What a run's tests have in common."""

    prefix: Path
    abi: str
    suite: Path
    variables: dict[str, str]
    seconds: float | None
    launcher_options: list[str]


def fault(test: Test, program: Path, setting: Setting) -> str | None:
    """Why the test failed, with its output and a command that repeats it; `None` if it passed."""
    libraries = setting.prefix / "lib" / subfolder(setting.abi)
    seconds = setting.seconds or test.seconds
    variables = dict(entry.partition("=")[::2] for entry in test.values("env"))
    variables |= setting.variables
    variables |= {"LD_LIBRARY_PATH": str(libraries), "MPIEXEC_TIMEOUT": f"{seconds:g}"}
    arguments = [word.replace("{suite}", str(setting.suite)) for word in test.values("arg")]
    command = [str(setting.prefix / "bin/mpiexec"), *setting.launcher_options]
    command += test.values("mpiexecarg")
    command += ["-n", str(test.ranks), str(program), *arguments]
    with tempfile.TemporaryDirectory(prefix="conformance-") as folder:
        # Tests of spawning look for their programs in the working directory.
        for other in program.parent.iterdir() if "spawn" in test.directory else ():
            (Path(folder) / other.name).symlink_to(other)
        with tempfile.TemporaryFile() as log:
            try:
                status = subprocess.run(
                    command,
                    cwd=folder,
                    env=os.environ | variables,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    timeout=seconds + LAUNCHER_GRACE_SECONDS,
                    check=False,
                ).returncode
            except subprocess.TimeoutExpired:
                status = TIMED_OUT
            log.seek(0)
            output = log.read(OUTPUT_LIMIT).decode(errors="replace")
    why = verdict(test, status, WARNING.sub("", output))
    if why is None:
        return None
    assignments = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
    return f"{why}\n$ {assignments} {shlex.join(command)}\n{output}"


def verdict(test: Test, status: int, output: str) -> str | None:
    rule = test.option("resultTest")
    # One test hangs on purpose, to see the launcher's time limit work.
    if status == TIMED_OUT and test.program != "timeout":
        return "timed out"
    # Hydra fails a job that has lost a rank, where Transom goes by what the survivors do.
    if rule == "TestStatusNoErrors" and test.directory == "ft":
        return None if clean(DEATH.sub("", output)) else "no 'No Errors'"
    if rule in ("TestStatus", "TestErrFatal", "TestStatusNoErrors"):
        if status == 0:
            return "exit status 0, but it should have failed"
        return "no 'No Errors'" if rule == "TestStatusNoErrors" and not clean(output) else None
    if status != 0:
        return f"exit status {status}"
    if rule == "NoComplaint":
        return "reported an error" if re.search(r"(?i)(?<!no )error", output) else None
    return None if clean(output) else "unexpected output"


def clean(output: str) -> bool:
    lines = [line.strip().lower() for line in output.splitlines() if line.strip()]
    return "no errors" in lines and set(lines) <= {"no errors", "test passed"}
