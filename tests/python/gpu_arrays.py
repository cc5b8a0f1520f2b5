"""Passes mpi4py arrays that describe themselves as CuPy's do, from a driver that is loaded late."""

import ctypes

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
world.Allreduce(MPI.IN_PLACE, np.zeros(3))

cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0


class OnGpu:
    def __init__(self, values):
        self.host, self.address = values.copy(), ctypes.c_void_p()
        self.size = ctypes.c_size_t(values.nbytes)
        assert cuda.cuMemAlloc_v2(ctypes.byref(self.address), self.size) == 0
        assert cuda.cuMemcpy(self.address, ctypes.c_void_p(values.ctypes.data), self.size) == 0
        self.__cuda_array_interface__ = {
            "shape": values.shape,
            "typestr": values.dtype.str,
            "data": (self.address.value, False),
            "version": 3,
        }

    def get(self):
        assert cuda.cuMemcpy(ctypes.c_void_p(self.host.ctypes.data), self.address, self.size) == 0
        return self.host


own = np.arange(100_000.0)
total = OnGpu(np.zeros_like(own))
world.Allreduce(OnGpu(own * (world.rank + 1)), total)
assert (total.get() == 3 * own).all()
