"""Distributed arrays."""

import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._library import BEGIN, END, REDISTRIBUTE, Communicator, collective, finish, library, local, order_for, subject_of
from ._memory import Order, describe, element_of, is_fortran

Halo = int | tuple[int, int]


def _along_axes(value: Any, axes: int, name: str) -> list[Any]:
    values = list(value) if np.iterable(value) else [value] * axes
    if len(values) != axes:
        raise ValueError(f"{name} has {len(values)} entries, but the array has {axes} dimensions")
    return values


class _Owner:
    """Frees an array of the library once the `Array` and all views of it are gone."""

    __array_interface__: dict[str, Any]

    def __init__(self, handle: int) -> None:
        # Views may be used until the very end.
        weakref.finalize(self, local, {"free": handle}).atexit = False


class Array:
    """An array of which each rank holds one block, with halos around it."""

    def __init__(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike = float,
        *,
        halo: int | Sequence[int] = 0,
        periodic: bool | Sequence[bool] = False,
        corners: bool = False,
        grid: Sequence[int] | None = None,
        order: Order = "C",
        comm: Communicator | None = None,
    ) -> None:
        """Makes an array of zeros, over all ranks of the job or of `comm`.

        Args:
            shape: The lengths of the whole array, along 1 to 7 axes.
            dtype: Any numeric type.
            halo: The ghost cells on both sides of a block, for all axes or for each.
            periodic: Whether the two ends fill each other's halos, for all axes or for each.
            corners: Whether exchanges also fill the edges and corners of the halo.
            grid: The ranks along each axis, with 0 where that is left to choose.
            order: How elements lie in memory and in files.
            comm: An mpi4py communicator.
        """
        axes: list[tuple[int, int, int, bool]] = []

        def prepare() -> Any:
            lens = list(shape) if isinstance(shape, Sequence | np.ndarray) else [shape]
            ranks = _along_axes(0 if grid is None else grid, len(lens), "grid")
            periods = map(bool, _along_axes(periodic, len(lens), "periodic"))
            axes.extend(zip(lens, ranks, _along_axes(halo, len(lens), "halo"), periods, strict=True))
            traits = {"is_fortran": is_fortran(order), "corners": bool(corners)}
            return {"create": {"element": element_of(np.dtype(dtype)), "axes": axes, **traits}}

        made = collective(subject_of(comm), prepare)
        lens, _, widths, _ = zip(*axes, strict=True)
        padded = tuple(own + 2 * int(width) for own, width in zip(made["lens"], widths, strict=True))
        owner = _Owner(made["handle"])
        owner.__array_interface__ = {
            "version": 3,
            "typestr": np.dtype(dtype).str,
            "shape": padded,
            "strides": tuple(made["strides"]),
            "data": (made["address"], False),
        }
        self._adopt(made, owner, np.empty(padded, dtype) if 0 in padded else np.asarray(owner), lens, widths, order)

    @classmethod
    def wrap(
        cls,
        block: NDArray[Any],
        shape: Sequence[int],
        start: Sequence[int],
        *,
        halo: int | Sequence[Halo] = 0,
        periodic: bool | Sequence[bool] = False,
        corners: bool = False,
        order: Order = "C",
        comm: Communicator | None = None,
    ) -> "Array":
        """Makes an array of blocks that the program has divided itself. Nothing is copied.

        `block` is any writable view, and includes its halos. Its first own cell has the indices
        `start` in the whole array, which the ranks' own cells must cover exactly. An axis's
        `halo` may be a pair: the widths before and after. The rest is as for a new array.
        """
        halos: list[tuple[int, int]] = []

        def prepare() -> Any:
            describe(block, is_written=True)
            for length, widths in zip(block.shape, _along_axes(halo, block.ndim, "halo"), strict=True):
                before, after = map(operator.index, widths if np.iterable(widths) else (widths, widths))
                if min(before, after, length - before - after) < 0:
                    raise ValueError(f"an axis of {length} cells cannot have halos of {before} and {after}")
                halos.append((before, after))
            own = block[tuple(slice(before, n - after) for n, (before, after) in zip(block.shape, halos, strict=True))]
            memory = describe(own, is_written=True, shape=shape, start=start, order=order)
            periods = [bool(it) for it in _along_axes(periodic, block.ndim, "periodic")]
            return {"wrap": {"memory": memory, "halos": halos, "periodic": periods, "corners": bool(corners)}}

        made, array = collective(subject_of(comm), prepare, block), cls.__new__(cls)
        array._adopt(made, _Owner(made["handle"]), block.view(), shape, [before for before, _ in halos], order)
        return array

    def _adopt(
        self, made: Any, owner: _Owner, block: NDArray[Any], shape: Sequence[int], before: Sequence[int], order: Order
    ) -> None:
        self._handle: int = made["handle"]
        self._rank: int = made["rank"]
        self._owner, self._block, self._order = owner, block, order
        self._shape = tuple(map(int, shape))
        self._slices = tuple(slice(at, at + n) for at, n in zip(made["starts"], made["lens"], strict=True))
        self._local = block[tuple(slice(at, at + n) for at, n in zip(before, made["lens"], strict=True))]
        self._transfer: Callable[[bytes], int] = library().transom_python_transfer
        self._exchange = order_for(BEGIN | END, [self._handle])

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of the whole array."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its elements."""
        return self._block.dtype

    @property
    def slices(self) -> tuple[slice, ...]:
        """Where this rank's cells lie in the whole array."""
        return self._slices

    @property
    def local(self) -> NDArray[Any]:
        """A view of this rank's own cells. Assigning to it fills them."""
        return self._local

    @local.setter
    def local(self, values: ArrayLike) -> None:
        self._local[...] = values

    @property
    def with_halos(self) -> NDArray[Any]:
        """The same with the halos around them. Those that have no neighbour are for boundary values."""
        return self._block

    @with_halos.setter
    def with_halos(self, values: ArrayLike) -> None:
        self._block[...] = values

    def exchange_halos(self) -> None:
        """Fills the halos from the neighbours' cells."""
        if left := self._transfer(self._exchange):
            finish(left, self._exchange, self)

    def exchanging_halos(self) -> AbstractContextManager[None]:
        """The same around a `with` block, which may read the own cells, but not write them or touch the halos."""
        return exchanging_halos(self)

    def redistribute_from(self, source: "Array") -> None:
        """Copies the elements of an array that has the same shape, type and ranks, but other blocks."""
        _run(BEGIN | END | REDISTRIBUTE, (source, self))

    def gather(self, root: int = 0) -> NDArray[Any] | None:
        """Gives `root` the whole array, and the other ranks None."""
        whole: list[NDArray[Any]] = []

        def prepare() -> Any:
            if root == self._rank:
                whole.append(np.empty(self._shape, self.dtype, self._order))
            return {"gather": {"root": root, "whole": describe(whole[0], is_written=True) if whole else None}}

        collective({"array": self._handle}, prepare, (self, whole))
        return whole[0] if whole else None

    def scatter(self, whole: NDArray[Any] | None, root: int = 0) -> None:
        """Fills the array from `whole`, which only `root` need give."""

        def prepare() -> Any:
            given = describe(whole, is_written=False) if root == self._rank and whole is not None else None
            return {"scatter": {"root": root, "whole": given}}

        collective({"array": self._handle}, prepare, (self, whole))

    def __repr__(self) -> str:
        own = ", ".join(f"{it.start}:{it.stop}" for it in self._slices)
        return f"<transom.Array of {self._shape} {self.dtype}, with [{own}] here>"

    def __reduce__(self) -> Any:
        raise TypeError("a distributed array cannot be pickled or copied; gather it, or save a checkpoint")


def _run(steps: int, arrays: Sequence[Array]) -> None:
    for array in arrays:
        if not isinstance(array, Array):
            raise TypeError(f"expected a transom.Array, not {type(array).__name__}")
    order = order_for(steps, [array._handle for array in arrays])
    if left := library().transom_python_transfer(order):
        finish(left, order, arrays)


def exchange_halos(*arrays: Array) -> None:
    """Fills the halos of several arrays in one synchronisation. All ranks name them in the same order."""
    _run(BEGIN | END, arrays)


@contextmanager
def exchanging_halos(*arrays: Array) -> Iterator[None]:
    """The same around a `with` block, which may read the own cells, but not write them or touch the halos."""
    _run(BEGIN, arrays)
    try:
        yield
    except Exception:
        # The neighbours are waiting. At Ctrl-C they may never come.
        _run(END, arrays)
        raise
    _run(END, arrays)
