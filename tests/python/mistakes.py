"""Each mistake, though made on one of the 2 ranks, raises the same on both, and the job goes on."""

import copy

import numpy as np

import transom
from transom import Array, Block, Records, Replicated

rank = transom.rank()


def raises(kind, words, call, *arguments, **options):
    try:
        call(*arguments, **options)
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"nothing says {words!r}")


def on_1(wrong, right):
    return wrong if rank == 1 else right


raises(ValueError, "give a different shape", Array, (8, 8 + rank))
raises(ValueError, "give a different shape, type", Array, 8, on_1("f4", "f8"))
raises(TypeError, "only numbers", Array, 8, on_1(object, float))
raises(TypeError, "only numbers", Array, 8, np.dtype(float).newbyteorder())
raises(TypeError, "not records", Array, 8, on_1([("x", "f8")], float))
raises(TypeError, "not understood", Array, 8, on_1("nonsense", float))
raises(ValueError, "-8", Array, on_1(-8, 8))
raises(ValueError, "8.5", Array, on_1(8.5, 8))
raises(ValueError, "halo has 3 entries", Array, (8, 8), halo=on_1((1, 1, 1), 1))
raises(ValueError, "order is 'C' or 'F'", Array, 8, order=on_1("X", "C"))
raises(ValueError, "as thick as its halo", Array, 8, halo=5)
raises(MemoryError, "", Array, (1 << 20, 1 << 30), "u1")
raises(TypeError, "mpi4py communicator", Array, 8, comm=3)

cells, frozen = np.zeros(4), np.zeros(4)
frozen.flags.writeable = False
raises(ValueError, "read-only", Array.wrap, on_1(frozen, cells), [8], [4 * rank])
raises(TypeError, "expected a NumPy array", Array.wrap, on_1([0.0] * 4, cells), [8], [4 * rank])
raises(ValueError, "overlap", Array.wrap, cells, [8], [2 * rank])
raises(ValueError, "cannot have halos", Array.wrap, cells, [8], [4 * rank], halo=on_1(3, 0))

field = Array(8, halo=1)
raises(TypeError, "float32", field.scatter, np.zeros(8, "f4"))
raises(ValueError, "the root gives the shape 7", field.scatter, np.zeros(7))
raises(ValueError, "root 2", field.gather, 2)
raises(TypeError, "cannot be redistributed", Array(8, int).redistribute_from, field)
raises(ValueError, "named twice", transom.exchange_halos, field, field)
raises(TypeError, "cannot be pickled", copy.deepcopy, field)
with field.exchanging_halos():
    raises(RuntimeError, "never ended", field.exchange_halos)

raises(ValueError, "at least 1", transom.Checkpoints, "saved", on_1(0, 1))
with transom.Checkpoints("saved") as saved:
    raises(OSError, "another job", transom.Checkpoints, "saved")
    raises(TypeError, "say how the ranks share it", saved.save, 1, {"u": on_1(cells, field)})
    raises(ValueError, "give a different step", saved.save, rank, {"u": field})
    raises(ValueError, "shapes and types", saved.save, 1, {"u": Replicated(cells[rank:])})
    raises(ValueError, "cannot name an array", saved.save, 1, {"../u": field})
    raises(ValueError, "at least one dimension", saved.save, 1, {"u": Records(np.zeros(()))})
    saved.save(1, {"u": Block(frozen, [8], [4 * rank])})
    raises(ValueError, "read-only", saved.restore, {"u": Block(on_1(frozen, cells), [8], [4 * rank])})
    raises(TypeError, "holds float64", saved.restore, {"u": Array(8, "f4")})
    raises(FileNotFoundError, "there are [1]", saved.restore, {"u": field}, 2)
    raises(ValueError, "without steps", saved.read_part, 1, "u", on_1(np.s_[::2], np.s_[:]))
    assert saved.restore({"u": field}).step == 1
raises(ValueError, "closed", saved.list)
