/* One-sided operations and halo exchange between two ranks. */
// ranks: 2
#include "halo.h"

enum { SIDE = 128, DEPTH = 4 };

static char *source;

/* Rank 0 times the statement under a lock on rank 1, which waits in a barrier. */
#define PASSIVE(runs, ...)                           \
    double nanoseconds = 1;                          \
    if (rank == 0) {                                 \
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);    \
        TIME(nanoseconds, runs, {                    \
            __VA_ARGS__;                             \
            MPI_Win_flush(1, win);                   \
        });                                          \
        MPI_Win_unlock(1, win);                      \
    }                                                \
    MPI_Barrier(MPI_COMM_WORLD)

static double small_put(void) {
    PASSIVE(200000, MPI_Put(source, 1, MPI_DOUBLE, 1, 0, 1, MPI_DOUBLE, win));
    return nanoseconds;
}

static double fetch_and_add(void) {
    long one = 1, old;
    PASSIVE(200000, MPI_Fetch_and_op(&one, &old, MPI_LONG, 1, 0, MPI_SUM, win));
    return nanoseconds;
}

static double large_put(void) {
    PASSIVE(40, MPI_Put(source, 4 * MIB, MPI_BYTE, 1, 0, 4 * MIB, MPI_BYTE, win));
    return 4e3 * MIB / nanoseconds;
}

static double empty_fence(void) {
    double nanoseconds;
    TIME(nanoseconds, 20000, MPI_Win_fence(0, win));
    return nanoseconds;
}

int main(int argc, char **argv) {
    bench_begin(&argc, &argv);
    MPI_Win_allocate(block_bytes(SIDE, DEPTH), sizeof(double), MPI_INFO_NULL, MPI_COMM_WORLD, &block, &win);
    memset(block, 1, block_bytes(SIDE, DEPTH));
    source = filled(4 * MIB);
    halo_begin(SIDE, DEPTH);
    MPI_Barrier(MPI_COMM_WORLD);

    COMPARE("8-byte put and flush", "ns", small_put, atomic_add, "<= 3");
    COMPARE("fetch-and-add and flush", "ns", fetch_and_add, atomic_add, "<= 4");
    COMPARE("4 MiB put", "MB/s", large_put, memcpy_4MiB, ">= 0.95");
    COMPARE("empty fence", "ns", empty_fence, cache_line_hop, "<= 1.5");
    compare_halos("halo exchange", ">= 2");
    halo_end();
    MPI_Win_free(&win);
    return bench_end();
}
