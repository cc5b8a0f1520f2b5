/* Calls between two ranks that serve as each other's baselines, on `bytes` each. */
#ifndef CALLS_H
#define CALLS_H

#include "bench.h"

enum { IN_FLIGHT = 64, MOST_BYTES = 4 * MIB };

#define WORLD MPI_COMM_WORLD
#define PEER (1 - rank)

static char *sent, *received;
static int bytes = 8;
/* How many calls of a few bytes take about a millisecond. */
static int runs = 8000;

#define TIMED(name, ...) TIMER(name, 4 + runs / (1 + bytes / 512), __VA_ARGS__)

static inline void calls_begin(int *argc, char ***argv) {
    bench_begin(argc, argv);
    sent = filled(2 * MOST_BYTES), received = filled(2 * MOST_BYTES);
}

static inline double round_trip_of(int len) {
    double nanoseconds;
    TIME(nanoseconds, 4 + runs / (1 + len / 512), {
        if (rank == 0) MPI_Send(sent, len, MPI_BYTE, 1, 0, WORLD);
        MPI_Recv(received, len, MPI_BYTE, PEER, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(sent, len, MPI_BYTE, 0, 0, WORLD);
    });
    return nanoseconds;
}

static inline double round_trip(void) { return round_trip_of(8); }

static inline double one_way(void) { return round_trip_of(bytes) / 2; }

static inline double one_way_8(void) { return round_trip() / 2; }

static inline double burst(int blocks) {
    double nanoseconds;
    MPI_Request requests[IN_FLIGHT];
    MPI_Status statuses[IN_FLIGHT];
    TIME(nanoseconds, runs / 32, {
        for (int i = 0; i < IN_FLIGHT; i++)
            if (rank == 0 && blocks) MPI_Send(sent, 8, MPI_BYTE, 1, 0, WORLD);
            else if (rank == 0) MPI_Isend(sent, 8, MPI_BYTE, 1, 0, WORLD, &requests[i]);
            else if (blocks) MPI_Recv(received + 8 * i, 8, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            else MPI_Irecv(received + 8 * i, 8, MPI_BYTE, 0, 0, WORLD, &requests[i]);
        if (!blocks) MPI_Waitall(IN_FLIGHT, requests, statuses);
        MPI_Barrier(WORLD);
    });
    return nanoseconds / IN_FLIGHT;
}

static inline double blocking_burst(void) { return burst(1); }

static inline double nonblocking_burst(void) { return burst(0); }

TIMED(sendrecv, MPI_Sendrecv(sent, bytes, MPI_BYTE, PEER, 0, received, bytes, MPI_BYTE, PEER, 0, WORLD, MPI_STATUS_IGNORE))
TIMED(barrier, MPI_Barrier(WORLD))
TIMED(allreduce, MPI_Allreduce(sent, received, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD))
TIMED(broadcast, MPI_Bcast(received, bytes, MPI_BYTE, run_ & 1, WORLD))

/* Sets `nanoseconds` to rank 0's time for the statement and a flush, while rank 1 waits in a barrier. */
#define TIME_FLUSHED(nanoseconds, win, runs, ...)                                      \
    do {                                                                               \
        MPI_Win_lock_all(0, win);                                                      \
        (nanoseconds) = 1;                                                             \
        if (rank == 0) TIME(nanoseconds, runs, __VA_ARGS__; MPI_Win_flush(1, win));    \
        MPI_Barrier(WORLD);                                                            \
        MPI_Win_unlock_all(win);                                                       \
    } while (0)

#endif
