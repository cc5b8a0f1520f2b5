"""NumPy's arrays and types, as the library is told of them."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Order = Literal["C", "F"]


def element_of(dtype: np.dtype[Any]) -> str:
    return dtype.str if dtype.names is None else repr(dtype.descr)


def is_fortran(order: Order) -> bool:
    if order not in ("C", "F"):
        raise ValueError(f"order is 'C' or 'F', not {order!r}")
    return order == "F"


def describe(
    data: NDArray[Any],
    *,
    is_written: bool,
    shape: Sequence[int] | None = None,
    start: Sequence[int] | None = None,
    order: Order = "C",
) -> dict[str, Any]:
    """`data` as the box at `start` of an array of `shape`, or as all of one."""
    if not isinstance(data, np.ndarray):
        raise TypeError(f"expected a NumPy array, not {type(data).__name__}")
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; give its data and its mask apart")
    if is_written and not data.flags.writeable:
        raise ValueError("the NumPy array is read-only, but it is to be filled")
    return {
        "element": element_of(data.dtype),
        "address": data.ctypes.data,
        "lens": data.shape,
        "strides": data.strides,
        "shape": data.shape if shape is None else list(shape),
        "starts": [0] * data.ndim if start is None else list(start),
        "is_fortran": is_fortran(order),
    }
