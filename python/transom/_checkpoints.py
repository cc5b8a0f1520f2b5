"""Checkpoints."""

import ast
import ctypes
import operator
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._array import Array
from ._library import Communicator, collective, is_interrupted, local, patiently, subject_of
from ._memory import Order, describe


@dataclass(frozen=True)
class Block:
    """A NumPy array or view of the program's own, which lies at `start` in a whole array of `shape`.

    A rank with several gives a list of them, and one with none gives an empty block. The blocks
    of all ranks must hold each element once. `order` is that of the file.
    """

    data: NDArray[Any]
    shape: Sequence[int]
    start: Sequence[int]
    order: Order = "C"


class Replicated:
    """A number or array that every rank holds. Rank 0's is saved; a restore fills `data` in place."""

    def __init__(self, data: ArrayLike) -> None:
        self.data: NDArray[Any] = np.asanyarray(data)


@dataclass
class Records:
    """This rank's rows of a list, such as its particles, often a structured array.

    A restore replaces `data` with a new array of the same type. On as many ranks as saved the
    list, each gets its own rows back; otherwise an even share.
    """

    data: NDArray[Any]


Item = Array | Block | Sequence[Block] | Replicated | Records


@dataclass(frozen=True)
class Checkpoint:
    """What a checkpoint holds."""

    step: int
    folder: Path
    metadata: Mapping[str, str]
    shapes: Mapping[str, tuple[int, ...]]
    dtypes: Mapping[str, np.dtype[Any]]


def checkpoint_of(described: Any) -> Checkpoint:
    manifest, arrays = described["manifest"], described["manifest"]["arrays"]
    types = {it["name"]: ast.literal_eval(it["type"]) if it["type"][0] == "[" else it["type"] for it in arrays}
    return Checkpoint(
        step=manifest["step"],
        folder=Path(os.fsdecode(bytes(described["folder"]))),
        metadata=manifest["metadata"],
        shapes={it["name"]: tuple(it["shape"]) for it in arrays},
        dtypes={name: np.dtype(descr) for name, descr in types.items()},
    )


def _items(arrays: Mapping[str, Item], is_written: bool, keep: list[object]) -> Iterator[tuple[str, Any]]:
    if not isinstance(arrays, Mapping):
        raise TypeError(f"expected a mapping from names to arrays, not {type(arrays).__name__}")
    for name, given in arrays.items():
        if not isinstance(name, str):
            raise TypeError(f"an array's name is a string, not {name!r}")
        for item in given if isinstance(given, list | tuple) and given else [given]:
            keep.append(getattr(item, "data", item))
            if isinstance(item, Array):
                yield name, {"array": item._handle}
            elif isinstance(item, Block):
                memory = describe(item.data, is_written=is_written, shape=item.shape, start=item.start, order=item.order)
                yield name, {"block": memory}
            elif isinstance(item, Replicated):
                yield name, {"replicated": describe(item.data, is_written=is_written)}
            elif isinstance(item, Records):
                yield name, {"records": describe(item.data, is_written=False)}
            else:
                raise TypeError(
                    f"{name!r} is of type {type(item).__name__}; say how the ranks share it, "
                    "with transom.Array, Block, Replicated or Records"
                )


def _close(handle: int) -> None:
    # An interrupted save may never end, and one that is cut short does no harm.
    if not is_interrupted():
        local({"close": handle})


class Checkpoints:
    """A folder of checkpoints, which this job alone may use until it closes it.

    After a kill or a power cut at any moment, a restart finds the new checkpoint or the one before.
    It may have any number of ranks. Use it in a `with` statement, or call `close`.
    """

    def __init__(
        self, folder: str | os.PathLike[str], keep: int = 2, *, levels: bool = False, comm: Communicator | None = None
    ) -> None:
        """Creates the folder if need be, and locks it. The newest `keep` checkpoints remain after each save.

        With `levels`, a save goes to the host's memory and to a partner host first, and on to the
        folder as often as that keeps up.
        """
        handle = collective(
            subject_of(comm), lambda: {"open": {"folder": list(os.fsencode(folder)), "keep": keep, "levels": levels}}
        )
        self._handle: int = handle
        self._close = weakref.finalize(self, _close, handle)

    def _subject(self) -> Any:
        if not self._close.alive:
            raise ValueError("the checkpoints are closed")
        return {"checkpoints": self._handle}

    def save(
        self,
        step: int,
        arrays: Mapping[str, Item],
        metadata: Mapping[str, object] | None = None,
        *,
        background: bool = False,
    ) -> None:
        """Returns once a new checkpoint is durable, with rank 0's `metadata` as strings.

        With `background` it returns once the arrays are copied in memory. That save's error comes
        from the next call, or from closing.
        """
        keep: list[object] = [self]

        def prepare() -> Any:
            notes = {key: str(value) for key, value in dict(metadata or {}).items()}
            items = [*_items(arrays, False, keep)]
            return {"save": {"step": step, "metadata": notes, "items": items, "in_background": bool(background)}}

        collective(self._subject(), prepare, keep)

    def is_due(self, mtbf: float) -> bool:
        """Whether it is time to save, by the last save's pause and the mean time between failures, in seconds."""
        return bool(collective(self._subject(), lambda: {"is_due": float(mtbf)}))

    def restore(self, arrays: Mapping[str, Item], step: int | None = None) -> Checkpoint | None:
        """Fills `arrays` from the newest sound checkpoint, or from that of `step`. Halos are not restored.

        Without checkpoints, and without a `step`, it returns None and changes nothing. If all are
        damaged it raises OSError, and the arrays may then hold anything.
        """
        keep: list[object] = [self]
        found = collective(
            self._subject(), lambda: {"restore": {"step": step, "items": [*_items(arrays, True, keep)]}}, keep
        )
        if found is None:
            return None
        described, lists = found
        for name, item in arrays.items():
            if isinstance(item, Records):
                address, count = lists[name]
                item.data = np.empty((count, *item.data.shape[1:]), item.data.dtype)
                ctypes.memmove(item.data.ctypes.data, address, item.data.nbytes)
        local({"forget": self._handle})
        return checkpoint_of(described)

    def read_part(self, step: int, name: str, where: slice | tuple[slice, ...] = ()) -> NDArray[Any]:
        """Gives each rank any box of an array, such as `numpy.s_[10:20, :]`, and checks the whole file."""
        listed, part = {it.step: it for it in self.list()}, []

        def prepare() -> Any:
            if step not in listed or name not in listed[step].shapes:
                raise ValueError(f"no checkpoint has step {step} and an array {name!r}")
            shape, given = listed[step].shapes[name], where if isinstance(where, tuple) else (where,)
            if len(given) > len(shape) or not all(isinstance(it, slice) and it.step in (None, 1) for it in given):
                raise ValueError(f"a part is at most {len(shape)} slices without steps, not {where!r}")
            ranges = [range(n)[it] for n, it in zip(shape, given + (slice(None),) * len(shape), strict=False)]
            part.append(np.empty([len(it) for it in ranges], listed[step].dtypes[name]))
            memory = describe(part[0], is_written=True, shape=shape, start=[it.start for it in ranges])
            return {"restore": {"step": operator.index(step), "items": [(name, {"part": memory})]}}

        collective(self._subject(), prepare, (self, part))
        return part[0]

    def list(self) -> Sequence[Checkpoint]:
        """The checkpoints, from the oldest, but for those whose manifest is damaged. Their arrays are not checked."""
        return [checkpoint_of(described) for described in collective(self._subject(), lambda: "list")]

    def wait(self) -> None:
        """Waits for the save in the background, if there is one, and raises its error. Local."""
        self._subject()
        patiently(lambda: local({"wait": self._handle}))

    def close(self) -> None:
        """Waits likewise, and unlocks the folder. Local."""
        if self._close.alive and not is_interrupted():
            patiently(self._close)

    def __enter__(self) -> "Checkpoints":  # noqa: PYI034 - typing.Self needs Python 3.11
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
