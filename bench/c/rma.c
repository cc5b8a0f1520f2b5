/* One-sided operations and halo exchange between two ranks. */
// ranks: 2
#include "bench.h"

enum { SIDE = 128, DEPTH = 4, PADDED = SIDE + 2 * DEPTH, FACES = 6 };
static const size_t BLOCK_BYTES = sizeof(double) * PADDED * PADDED * PADDED;

static MPI_Win win;
static MPI_Group other;
static char *source;
static double *block, *message_block;
static MPI_Datatype inner[FACES], outer[FACES];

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

/* Face 2 * axis is the low one. Each is sent to the opposite halo of the other rank. */
static void describe_faces(void) {
    for (int face = 0; face < FACES; face++) {
        int sizes[3] = {PADDED, PADDED, PADDED}, shape[3] = {SIDE, SIDE, SIDE}, starts[3] = {DEPTH, DEPTH, DEPTH};
        shape[face / 2] = DEPTH;
        starts[face / 2] = face % 2 ? SIDE : DEPTH;
        MPI_Type_create_subarray(3, sizes, shape, starts, MPI_ORDER_C, MPI_DOUBLE, &inner[face]);
        starts[face / 2] = face % 2 ? SIDE + DEPTH : 0;
        MPI_Type_create_subarray(3, sizes, shape, starts, MPI_ORDER_C, MPI_DOUBLE, &outer[face]);
        MPI_Type_commit(&inner[face]);
        MPI_Type_commit(&outer[face]);
    }
}

static void put_faces(void) {
    for (int face = 0; face < FACES; face++) MPI_Put(block, 1, inner[face], 1 - rank, 0, 1, outer[face ^ 1], win);
}

#define EXCHANGES_PER_SECOND(name, ...)      \
    static double name(void) {               \
        double nanoseconds;                  \
        TIME(nanoseconds, 20, __VA_ARGS__);  \
        return 1e9 / nanoseconds;            \
    }

EXCHANGES_PER_SECOND(isend_irecv, {
    MPI_Request requests[2 * FACES];
    MPI_Status statuses[2 * FACES];
    for (int face = 0; face < FACES; face++)
        MPI_Irecv(message_block, 1, outer[face ^ 1], 1 - rank, face, MPI_COMM_WORLD, &requests[face]);
    for (int face = 0; face < FACES; face++)
        MPI_Isend(message_block, 1, inner[face], 1 - rank, face, MPI_COMM_WORLD, &requests[FACES + face]);
    MPI_Waitall(2 * FACES, requests, statuses);
})

EXCHANGES_PER_SECOND(halo_fence, {
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    put_faces();
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
})

EXCHANGES_PER_SECOND(halo_pscw, {
    MPI_Win_post(other, 0, win);
    MPI_Win_start(other, 0, win);
    put_faces();
    MPI_Win_complete(win);
    MPI_Win_wait(win);
})

EXCHANGES_PER_SECOND(halo_lock, {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, 1 - rank, 0, win);
    put_faces();
    MPI_Win_unlock(1 - rank, win);
    MPI_Barrier(MPI_COMM_WORLD);
})

int main(int argc, char **argv) {
    bench_begin(&argc, &argv);
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_excl(world, 1, &rank, &other);
    MPI_Win_allocate(BLOCK_BYTES, sizeof(double), MPI_INFO_NULL, MPI_COMM_WORLD, &block, &win);
    memset(block, 1, BLOCK_BYTES);
    source = filled(4 * MIB), message_block = filled(BLOCK_BYTES);
    describe_faces();
    MPI_Barrier(MPI_COMM_WORLD);

    COMPARE("8-byte put and flush", "ns", small_put, atomic_add, "<= 3");
    COMPARE("fetch-and-add and flush", "ns", fetch_and_add, atomic_add, "<= 4");
    COMPARE("4 MiB put", "MB/s", large_put, memcpy_4MiB, ">= 0.9");
    COMPARE("empty fence", "ns", empty_fence, cache_line_hop, "<= 2");
    COMPARE("halo exchange, fence", "/s", halo_fence, isend_irecv, ">= 1.3");
    COMPARE("halo exchange, post and start", "/s", halo_pscw, isend_irecv, ">= 1.3");
    COMPARE("halo exchange, lock", "/s", halo_lock, isend_irecv, ">= 1.3");
    MPI_Win_free(&win);
    return bench_end();
}
