"""Random arrays, made and wrapped, against NumPy's padding of the whole."""

import gc
import weakref

import numpy as np

import transom

rank, size = transom.rank(), transom.size()
random = np.random.default_rng(5)
UNTOUCHED = 7


def expected(whole, slices, halos, periodic, corners):
    """A block and its halos."""
    outside = 0
    for axis, (own, (before, after)) in enumerate(zip(slices, halos, strict=True)):
        indices, length = np.arange(own.start - before, own.stop + after), whole.shape[axis]
        along = [-1 if other == axis else 1 for other in range(whole.ndim)]
        is_beyond = ((indices < 0) | (indices >= length)) & (not periodic[axis])
        whole = np.where(is_beyond.reshape(along), UNTOUCHED, whole.take(indices, axis, mode="wrap"))
        outside = outside + ((indices < own.start) | (indices >= own.stop)).reshape(along)
    is_empty = any(own.start == own.stop for own in slices)
    return np.where(((outside > 1) & (not corners)) | is_empty, UNTOUCHED, whole)


def boxes(shape):
    """One for each rank, on no grid. Some are thinner than their neighbours' halos, or empty."""
    found = [[(0, length) for length in shape]]
    while len(found) < size:
        box, axis = found.pop(random.integers(len(found))), random.integers(len(shape))
        start, stop = box[axis]
        cut = int(random.integers(start, stop + 1))
        found += [[*box[:axis], part, *box[axis + 1 :]] for part in ((start, cut), (cut, stop))]
    return found


for case in range(40):
    shape = tuple(random.integers(30, 50, 3) if case % 8 == 0 else random.integers(8, 14, random.integers(1, 4)))
    dtype, axes = random.choice(["f8", "i2", "c8", "u1"]), len(shape)
    periodic, corners = random.random(axes) < 0.5, random.random() < 0.5
    widths = random.integers(0, 3, axes)
    made = transom.Array(shape, dtype, halo=widths, periodic=periodic, corners=corners, order=random.choice(["C", "F"]))
    made.with_halos = UNTOUCHED

    box, halos = boxes(shape)[rank], random.integers(0, 4, (size, axes, 2))[rank]
    padded = [stop - start + before + after for (start, stop), (before, after) in zip(box, halos, strict=True)]
    memory = np.full([*padded[::-1], 2], UNTOUCHED, dtype)
    block = memory[::-1, ..., 1].T
    wrapped = transom.Array.wrap(block, shape, [it[0] for it in box], halo=halos, periodic=periodic, corners=corners)

    for root in range(3):
        whole = random.integers(10, 100, shape).astype(dtype)
        made.scatter(whole if rank == root % size else None, root % size)
        wrapped.redistribute_from(made)
        if root == 0:
            made.exchange_halos()
            with wrapped.exchanging_halos():
                assert np.array_equal(wrapped.local, whole[wrapped.slices])
        else:
            transom.exchange_halos(wrapped, made)
        assert np.array_equal(block, expected(whole, wrapped.slices, halos, periodic, corners)), case
        assert np.array_equal(made.with_halos, expected(whole, made.slices, np.c_[widths, widths], periodic, corners))
        assert (memory[..., 0] == UNTOUCHED).all()
        gathered = wrapped.gather(root % size)
        assert np.array_equal(gathered, whole) if rank == root % size else gathered is None

# A view keeps its memory, and no longer than it must.
field = transom.Array((size, 1 << 18))
field.local += 3
view, owner = field.local[0, ::2], weakref.ref(field.with_halos.base)
del field
gc.collect()
other = transom.Array((size, 1 << 18))
assert (view == 3).all()
del view
assert owner() is None
