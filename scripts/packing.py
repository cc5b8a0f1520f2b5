"""Packs an installed tree as a relocatable tarball, or as a wheel that pip unpacks into its prefix.

It is also the build backend (PEP 517) that pyproject.toml names.
"""

import base64
import hashlib
import io
import os
import platform
import re
import subprocess
import tarfile
import zipfile
from pathlib import Path

SUMMARY = "An MPI library built around one-sided communication and parallel file I/O"
SOURCE = Path(__file__).resolve().parent.parent
# Where an installed tree has what a wheel puts among Python's packages.
PACKAGES = "lib/python/"


def metadata(version: str) -> str:
    return (
        f"Metadata-Version: 2.4\nName: transom\nVersion: {version}\nSummary: {SUMMARY}\n"
        "License-Expression: MIT OR Apache-2.0\nRequires-Python: >=3.10\nRequires-Dist: numpy>=1.23\n"
    )


def version_of(prefix: Path) -> str:
    return subprocess.check_output([prefix / "bin/transom", "--version"], text=True).split()[-1]


def tarball(prefix: Path, folder: Path, version: str) -> Path:
    name = f"transom-{version}-linux-{platform.machine()}"
    with tarfile.open(path := folder / f"{name}.tar.gz", "w:gz") as archive:
        archive.add(prefix, name, filter=lambda it: it.replace(uid=0, gid=0, uname="", gname="", deep=False))
    return path


def wheel(prefix: Path, folder: Path, version: str) -> Path:
    name, tag = f"transom-{version}", f"py3-none-linux_{platform.machine()}"
    # A wheel holds no links, so each is a copy.
    files = {file.relative_to(prefix).as_posix(): file for file in prefix.rglob("*") if file.is_file()}
    entries = {
        at.removeprefix(PACKAGES) if at.startswith(PACKAGES) else f"{name}.data/data/{at}": (
            file.read_bytes(),
            file.stat().st_mode,
        )
        for at, file in files.items()
        if "__pycache__" not in file.parts
    }
    facts = {
        "METADATA": metadata(version),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: transom\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    entries |= {f"{name}.dist-info/{at}": (text.encode(), 0o100644) for at, text in facts.items()}
    record = [f"{at},sha256={digest(data)},{len(data)}\n" for at, (data, _) in entries.items()]
    own = f"{name}.dist-info/RECORD"
    entries[own] = ("".join([*record, f"{own},,\n"]).encode(), 0o100644)
    with zipfile.ZipFile(path := folder / f"{name}-{tag}.whl", "w") as archive:
        for at, (data, mode) in entries.items():
            entry = zipfile.ZipInfo(at)
            entry.external_attr = mode << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return path


def digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def build_wheel(
    wheel_directory: str, config_settings: dict[str, str] | None = None, metadata_directory: str | None = None
) -> str:
    """The variable PROFILE, as for make, may choose another of Cargo's profiles."""
    command = [str(SOURCE / "scripts/stage"), os.environ.get("PROFILE") or "release"]
    prefix = Path(subprocess.check_output(command, text=True).rstrip("\n"))
    return wheel(prefix, Path(wheel_directory), version_of(prefix)).name


def build_sdist(sdist_directory: str, config_settings: dict[str, str] | None = None) -> str:
    version = re.findall(r'^version = "(.+)"', (SOURCE / "Cargo.toml").read_text(), re.MULTILINE)[0]
    name, facts = f"transom-{version}", metadata(version).encode()
    files = subprocess.check_output(["git", "ls-files", "-z"], cwd=SOURCE, text=True).split("\0")[:-1]
    with tarfile.open(path := Path(sdist_directory) / f"{name}.tar.gz", "w:gz") as archive:
        for file in files:
            archive.add(SOURCE / file, f"{name}/{file}", recursive=False)
        entry = tarfile.TarInfo(f"{name}/PKG-INFO")
        entry.size = len(facts)
        archive.addfile(entry, io.BytesIO(facts))
    return path.name
