/* The six faces of a cubic block, exchanged between two ranks in each mode and by messages. */
#ifndef HALO_H
#define HALO_H

#include "bench.h"

enum { FACES = 6 };

static MPI_Win win;
static MPI_Group other;
static double *block, *message_block;
static MPI_Datatype inner[FACES], outer[FACES];
static int exchanges;

static inline size_t block_bytes(int side, int depth) {
    size_t padded = side + 2 * depth;
    return sizeof(double) * padded * padded * padded;
}

/* Face 2 * axis is the low one. Each is sent to the opposite halo of the other rank. */
static inline void halo_begin(int side, int depth) {
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_excl(world, 1, &rank, &other);
    MPI_Group_free(&world);
    message_block = filled(block_bytes(side, depth));
    exchanges = 20 * (128 * 128 * 4) / (side * side * depth);
    for (int face = 0; face < FACES; face++) {
        int padded = side + 2 * depth;
        int sizes[3] = {padded, padded, padded}, shape[3] = {side, side, side}, starts[3] = {depth, depth, depth};
        shape[face / 2] = depth;
        starts[face / 2] = face % 2 ? side : depth;
        MPI_Type_create_subarray(3, sizes, shape, starts, MPI_ORDER_C, MPI_DOUBLE, &inner[face]);
        starts[face / 2] = face % 2 ? side + depth : 0;
        MPI_Type_create_subarray(3, sizes, shape, starts, MPI_ORDER_C, MPI_DOUBLE, &outer[face]);
        MPI_Type_commit(&inner[face]);
        MPI_Type_commit(&outer[face]);
    }
}

static inline void halo_end(void) {
    for (int face = 0; face < FACES; face++) MPI_Type_free(&inner[face]), MPI_Type_free(&outer[face]);
    MPI_Group_free(&other);
    free(message_block);
}

static inline void put_faces(void) {
    for (int face = 0; face < FACES; face++) MPI_Put(block, 1, inner[face], 1 - rank, 0, 1, outer[face ^ 1], win);
}

#define EXCHANGES_PER_SECOND(name, ...)            \
    static inline double name(void) {              \
        double nanoseconds;                        \
        TIME(nanoseconds, exchanges, __VA_ARGS__); \
        return 1e9 / nanoseconds;                  \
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

static inline void compare_halos(const char *what, const char *target) {
    COMPARE(worded("%s, fence", what), "/s", halo_fence, isend_irecv, target);
    COMPARE(worded("%s, post and start", what), "/s", halo_pscw, isend_irecv, target);
    COMPARE(worded("%s, lock", what), "/s", halo_lock, isend_irecv, target);
}

#endif
