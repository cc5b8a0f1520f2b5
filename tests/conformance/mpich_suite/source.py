"""Gets the tests out of Debian's source package, into a cache."""

import fcntl
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# The exceptions and the build recipe are written for this release, which Debian 12 has.
VERSION = "4.0.2"
POOL_TYPES = "MPI_INT,MPI_INT:4+MPI_DOUBLE:8"


class SetupError(Exception):
    """The suite cannot be run at all."""


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other runs that share the cache from making `path` at the same time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def call(command: list[str | Path], folder: Path) -> None:
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    except OSError as error:
        raise SetupError(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise SetupError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


def fetch(cache: Path, tarball: Path | None) -> Path:
    """The suite's folder, with ROMIO's tests in `romio` inside it."""
    suite = cache / f"mpich-{VERSION}-tests"
    with locked(suite):
        if not suite.exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                unpack(tarball or download(Path(scratch)), Path(scratch)).rename(suite)
    return suite


def apt(scratch: Path) -> list[str | Path]:
    """A command that asks the system's mirrors, for sources too, with lists and state of our own."""
    for folder in ("sources", "lists/partial", "cache"):
        (scratch / folder).mkdir(parents=True)
    for file in [Path("/etc/apt/sources.list"), *Path("/etc/apt/sources.list.d").glob("*")]:
        # Other vendors' repositories have none of our packages, and may be out of reach.
        if file.is_file() and "debian" in (text := file.read_text()):
            text = re.sub(r"(?m)^Types:.*$", "Types: deb deb-src", text)
            text = re.sub(r"(?m)^deb\s(.*)$", r"deb \1\ndeb-src \1", text)
            (scratch / "sources" / file.name).write_text(text)
    settings = {
        "Dir::Etc::SourceList": "/dev/null",
        "Dir::Etc::SourceParts": scratch / "sources",
        "Dir::State::Lists": scratch / "lists",
        "Dir::Cache": scratch / "cache",
    }
    get: list[str | Path] = ["apt-get", "-qq", *(f"-o{key}={to}" for key, to in settings.items())]
    call([*get, "update"], scratch)
    return get


def open_mpi_headers(cache: Path) -> Path:
    """The headers and Fortran modules of Debian's Open MPI, and nothing of it that could run."""
    headers = cache / "open-mpi-headers"
    with locked(headers):
        if not headers.exists():
            with tempfile.TemporaryDirectory(dir=cache) as name:
                scratch = Path(name)
                call([*apt(scratch), "download", "libopenmpi-dev"], scratch)
                call(["dpkg", "-x", next(scratch.glob("*.deb")), "."], scratch)
                include = next(scratch.glob("usr/lib/*/openmpi/include"))
                for module in scratch.glob("usr/lib/*/fortran/*/openmpi/*.mod"):
                    shutil.copy(module, include)
                include.rename(headers)
    return headers


def download(scratch: Path) -> Path:
    print("fetching Debian's mpich source package", flush=True)
    call([*apt(scratch), "source", "--download-only", "mpich"], scratch)
    for tarball in scratch.glob(f"mpich_{VERSION}.orig.tar.*"):
        return tarball
    raise SetupError(f"this system's mpich is not {VERSION}; give that release with --tarball")


def unpack(tarball: Path, scratch: Path) -> Path:
    wanted = [f"mpich-{VERSION}/test/mpi", f"mpich-{VERSION}/src/mpi/romio/test"]
    call(["tar", "--no-same-owner", "-xf", tarball.absolute(), *wanted], scratch)
    suite, romio = (scratch / folder for folder in wanted)
    shutil.move(romio, suite / "romio")
    for template in (suite / "romio").glob("*.c.in"):
        template.with_suffix("").write_text(template.read_text().replace("@LL@", "lld"))
    call(["sh", "maint/gentests_dtp.sh", f"--with-dtpools-datatypes={POOL_TYPES}"], suite)
    return suite
