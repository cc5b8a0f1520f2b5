"""Writes, reads or serially confirms a contiguous, a chunked and a compressed dataset.

usage: h5py_round_trip.py write|read|confirm
"""

import sys

import h5py
import numpy as np

VALUES = np.arange(90 * 70, dtype=np.float64).reshape(90, 70) / 7
LAYOUTS = {
    "contiguous": {},
    "chunked": {"chunks": (16, 9)},
    "compressed": {"chunks": (16, 9), "compression": "gzip"},
}


def in_parallel(writes: bool) -> None:
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    assert "Transom" in MPI.Get_library_version()
    columns = np.s_[:, world.rank :: world.size]
    with h5py.File("values.h5", "w" if writes else "r", driver="mpio", comm=world) as file:
        for name, layout in LAYOUTS.items():
            data = file.create_dataset(name, VALUES.shape, "f8", **layout) if writes else file[name]
            with data.collective:
                if writes:
                    data[columns] = VALUES[columns]
                else:
                    np.testing.assert_array_equal(data[columns], VALUES[columns])


def confirm() -> None:
    with h5py.File("values.h5") as file:
        for name, layout in LAYOUTS.items():
            np.testing.assert_array_equal(file[name][...], VALUES)
            assert file[name].compression == layout.get("compression")


if __name__ == "__main__":
    confirm() if sys.argv[1] == "confirm" else in_parallel(sys.argv[1] == "write")
