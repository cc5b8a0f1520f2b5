"""The way into the MPI library, whose side of this is abi/src/bodies/arrays/python.rs.

An extension module would hold a second copy of the library's state. So this calls the `libmpi`
that mpi4py has loaded, or will. ctypes releases the GIL for each call.

Python hears of a signal only between calls, so whatever may wait long runs on another thread.
"""

import atexit
import ctypes
import errno
import functools
import json
import operator
import os
import struct
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Protocol, TypeVar

T = TypeVar("T")

BEGIN, END, PATIENT, REDISTRIBUTE = 1, 2, 4, 8

_EXCEPTIONS: dict[str, type[Exception]] = {
    "TYPE": TypeError,
    "NO_MEM": MemoryError,
    **dict.fromkeys(["ARG", "BUFFER", "COMM", "DIMS", "NOT_SAME", "ROOT", "SIZE"], ValueError),
    **dict.fromkeys(["BAD_FILE", "IO", "UNSUPPORTED_DATAREP"], OSError),
}
_ERRNOS = {
    "ACCESS": errno.EACCES,
    "FILE_EXISTS": errno.EEXIST,
    "FILE_IN_USE": errno.EBUSY,
    "NO_SPACE": errno.ENOSPC,
    "NO_SUCH_FILE": errno.ENOENT,
    "QUOTA": errno.EDQUOT,
    "READ_ONLY": errno.EROFS,
}

# Calls that were given up at a signal, and that the other ranks may still be waiting in.
_abandoned: list[Future[Any]] = []
_joining = threading.Lock()


class Communicator(Protocol):
    """An `mpi4py.MPI.Comm`."""

    def py2f(self) -> int: ...


@functools.cache
def library() -> ctypes.CDLL:
    """The library that the process has already, or else the one that was installed with this package."""
    for name in ("libmpi.so.12", "libmpi.so.40", "libmpi_abi.so.1"):
        try:
            found = ctypes.CDLL(name, os.RTLD_NOLOAD)
            break
        except OSError:
            continue
    else:
        paths = (folder / "lib/mpich/libmpi.so.12" for folder in Path(__file__).parents)
        found = ctypes.CDLL(str(next((path for path in paths if path.exists()), "libmpi.so.12")))
    if not hasattr(found, "transom_python_call"):
        raise ImportError("this process has loaded another MPI library, or an older Transom")
    found.transom_python_call.restype = found.transom_python_failure.restype = ctypes.c_char_p
    return found


def _value_of(text: bytes) -> Any:
    reply = json.loads(text)
    if "value" in reply:
        return reply["value"]
    kind = reply["class"].removeprefix("MPI_ERR_")
    if kind in _ERRNOS:
        raise OSError(_ERRNOS[kind], reply["message"])
    raise _EXCEPTIONS.get(kind, RuntimeError)(reply["message"])


def _encoded(value: Any) -> bytes:
    return json.dumps(value, default=operator.index).encode()


def local(request: Any) -> Any:
    """Makes a request that waits for no other rank."""
    return _value_of(library().transom_python_call(b'"process"', _encoded(request)))


def is_interrupted() -> bool:
    """Whether a call that was given up is still waiting."""
    return any(not call.done() for call in _abandoned)


def patiently(work: Callable[[], T]) -> T:
    """Runs `work` so that Ctrl-C can end the wait for it. The work itself then goes on."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    if is_interrupted():
        raise RuntimeError("an interrupted call is still waiting for other ranks")
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:  # noqa: BLE001 - the caller raises it
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return outcome.result()
    finally:
        if not outcome.done():
            _abandoned.append(outcome)


def collective(subject: Any, prepare: Callable[[], Any], keep: object = None) -> Any:
    """Makes the request that `prepare` gives, or tells all ranks why it cannot.

    `keep` is the memory that the request names, which must outlive even a call that is interrupted.
    """
    try:
        request = _encoded(prepare())
    except (TypeError, ValueError, LookupError, MemoryError) as error:
        request = _encoded({"refuse": {"is_type": isinstance(error, TypeError), "message": str(error)}})

    def call(_: object = keep) -> bytes:
        reply: bytes = library().transom_python_call(_encoded(subject), request)
        return reply

    return _value_of(patiently(call))


def subject_of(comm: Communicator | None) -> Any:
    if comm is None:
        _join()
        return "world"
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(comm, mpi.Comm):
        raise TypeError(f"comm must be an mpi4py communicator or None, not {type(comm).__name__}")
    if "Transom" not in mpi.Get_library_version():
        raise ValueError("mpi4py is using another MPI library than Transom")
    return {"communicator": comm.py2f()}


def _join() -> None:
    with _joining:
        if local("join"):
            atexit.register(_leave)


def _leave() -> None:
    """A rank that exits without finalizing ends the job, which is right after a failure."""
    has_finalized = ctypes.c_int()
    library().MPI_Finalized(ctypes.byref(has_finalized))
    has_failed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    if not (has_finalized.value or has_failed or is_interrupted()):
        library().MPI_Finalize()


@atexit.register
def _end_job_if_interrupted() -> None:
    """mpi4py would finalize, and wait for ranks that are still in the interrupted call."""
    if is_interrupted():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(130)


def rank() -> int:
    """This process's rank among all of the job. Local."""
    _join()
    return int(local("place")[0])


def size() -> int:
    """The number of ranks in the job. Local."""
    _join()
    return int(local("place")[1])


def order_for(steps: int, handles: Sequence[int]) -> bytes:
    """What `transom_python_transfer` takes."""
    return struct.pack(f"{len(handles) + 2}i", steps, len(handles), *handles)


def finish(left: int, order: bytes, keep: object) -> None:
    """Deals with a transfer that has failed, or has left steps that may take long."""
    if left < 0:
        _value_of(library().transom_python_failure())

    def rest(_: object = keep) -> None:
        if library().transom_python_transfer(struct.pack("i", left | PATIENT) + order[4:]) < 0:
            _value_of(library().transom_python_failure())

    patiently(rest)
