"""Gets clients from PyPI, Debian and conda-forge, never with another MPI."""

import json
import re
import subprocess
import sys
import urllib.parse
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path
from shutil import rmtree, which

from mpich_suite.source import SetupError, apt, call

# MPICH and what it would load.
LEFT_OUT = {"mpich", "ucx", "libfabric", "libfabric1", "libhwloc", "rdma-core"}
# Debian's packages of Open MPI.
OPEN_MPI = ("libopenmpi3", "libopenmpi-dev", "openmpi-bin", "openmpi-common", "mpi-default-bin", "mpi-default-dev")


def once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """`folder`, filled unless an earlier run has finished that."""
    if not (folder / ".complete").exists():
        print(f"preparing {folder.name}", flush=True)
        rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        fill(folder)
        (folder / ".complete").touch()
    return folder


def wheels(folder: Path, *requirements: str) -> Path:
    """The Python of a virtual environment."""

    def fill(folder: Path) -> None:
        call([sys.executable, "-m", "venv", folder], folder)
        call([folder / "bin/pip", "install", "-q", "--only-binary=:all:", *requirements], folder)

    return once(folder, fill) / "bin/python"


def source_distribution(folder: Path, name: str, version: str) -> Path:
    """Unpacks it. `pip download` would also run its build, which looks for an MPI."""

    def fill(folder: Path) -> None:
        index = f"https://pypi.org/simple/{name}/"
        page = urllib.request.urlopen(index, timeout=60).read().decode()
        link = re.search(rf'"([^"]*/{name}-{re.escape(version)}\.tar\.gz)[#"]', page)
        if not link:
            raise SetupError(f"PyPI has no source of {name} {version}")
        urllib.request.urlretrieve(urllib.parse.urljoin(index, link[1]), folder / "source.tar.gz")
        call(["tar", "--no-same-owner", "--strip-components=1", "-xf", "source.tar.gz"], folder)

    return once(folder, fill)


def debian(folder: Path, source: str | None, *binaries: str, members: str = "*") -> Path:
    """Unpacks the `members` of a source package into `source`, and binary ones into `usr`."""

    def fill(folder: Path) -> None:
        get = apt(folder / "apt")
        if source:
            call([*get, "source", "--download-only", source], folder)
            (folder / "source").mkdir()
            tarball = next(folder.glob("*.orig.tar.*"))
            call(["tar", "--no-same-owner", "--strip-components=1", "-xf", tarball, "--wildcards", members], folder / "source")
            tarball.unlink()
        if binaries:
            call([*get, "download", *binaries], folder)
        for package in folder.glob("*.deb"):
            call(["dpkg", "-x", package, "."], folder)
        rmtree(folder / "apt")

    return once(folder, fill)


def application(folder: Path, programs: Sequence[str], files: Sequence[str] = ()) -> Path:
    """Unpacks `programs` with all that they need and this system lacks, but for Open MPI, and `files` alone."""

    def fill(folder: Path) -> None:
        get, status = apt(folder / "apt"), folder / "apt/status"
        # Told that Open MPI is installed, apt fetches neither it nor what it would load.
        stanza = "Package: {}\nStatus: hold ok installed\nArchitecture: all\nVersion: 4.1.99\n\n"
        installed = Path("/var/lib/dpkg/status").read_text().strip().split("\n\n")
        others = [f"{it}\n\n" for it in installed if it.split()[1] not in OPEN_MPI]
        status.write_text("".join([*others, *map(stanza.format, OPEN_MPI)]))
        fetch = ["install", "-y", "--download-only", "--no-install-recommends", f"-oDir::State::status={status}"]
        call([*get, *fetch, *programs], folder)
        if files:
            call([*get, "download", *files], folder / "apt")
        for package in (folder / "apt").rglob("*.deb"):
            call(["dpkg", "-x", package, "."], folder)
        rmtree(folder / "apt")
        if stray := [*folder.rglob("libmpi.so*"), *folder.rglob("libmpich.so*"), *folder.rglob("libucp.so*")]:
            raise SetupError(f"{programs[0]} has brought {stray[0]}")

    return once(folder, fill)


def conda(folder: Path, *specifications: str) -> Path:
    """An environment with these packages and all that they need, but for MPICH."""

    def fill(folder: Path) -> None:
        if not which("micromamba"):
            raise SetupError("conda-forge's clients need micromamba on PATH")
        create = ["micromamba", "create", "-qy", "-r", f"{folder}/root", "-p", f"{folder}/env"]
        solve = [*create, "--dry-run", "--json", "--override-channels", "-c", "conda-forge"]
        done = subprocess.run([*solve, *specifications], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SetupError(f"micromamba failed:\n{done.stdout}{done.stderr}")
        plan = json.loads(done.stdout)["actions"]["LINK"]
        urls = [package["url"] for package in plan if package["name"] not in LEFT_OUT]
        (folder / "explicit.txt").write_text("\n".join(["@EXPLICIT", *urls, ""]))
        call([*create, "-f", "explicit.txt"], folder)

    return once(folder, fill) / "env"
