/* Each family of calls by size, beside an exchange of as many bytes with every other rank. A jump is a cliff. */
// ranks: 2 3 4 8
#include "bench.h"

enum { MOST_BYTES = MIB, MOST_RANKS = 8, ROUNDS = 3 };

#define WORLD MPI_COMM_WORLD

static char *sent, *received;
static int count, counts[MOST_RANKS], starts[MOST_RANKS];
static MPI_Datatype item = MPI_DOUBLE;
static MPI_Request requests[2 * MOST_RANKS];
static MPI_Status statuses[2 * MOST_RANKS];

#define TIMED(name, ...) TIMER(name, 3 + (ranks > 2 ? 100 : 2000) / (1 + count / 64), __VA_ARGS__)
#define AWAITED(name, call, ...) TIMED(name, call(__VA_ARGS__, requests); MPI_Wait(requests, MPI_STATUS_IGNORE))
#define ROOT ((int)((run_ + 1000 * ranks) % ranks))

TIMED(messages, {
    for (int step = 1; step < ranks; step++) {
        MPI_Irecv(received + 16 * step * count, count, item, (rank + ranks - step) % ranks, 0, WORLD, &requests[2 * step - 2]);
        MPI_Isend(sent, count, item, (rank + step) % ranks, 0, WORLD, &requests[2 * step - 1]);
    }
    MPI_Waitall(2 * ranks - 2, requests, statuses);
})
TIMED(Bcast, MPI_Bcast(received, count, item, ROOT, WORLD))
TIMED(Gather, MPI_Gather(sent, count, item, received, count, item, ROOT, WORLD))
TIMED(Gatherv, MPI_Gatherv(sent, count, item, received, counts, starts, item, ROOT, WORLD))
TIMED(Scatter, MPI_Scatter(sent, count, item, received, count, item, ROOT, WORLD))
TIMED(Allgather, MPI_Allgather(sent, count, item, received, count, item, WORLD))
TIMED(Allgatherv, MPI_Allgatherv(sent, count, item, received, counts, starts, item, WORLD))
TIMED(Alltoall, MPI_Alltoall(sent, count, item, received, count, item, WORLD))
TIMED(Alltoallv, MPI_Alltoallv(sent, counts, starts, item, received, counts, starts, item, WORLD))
AWAITED(Ibcast, MPI_Ibcast, received, count, item, ROOT, WORLD)
AWAITED(Ialltoall, MPI_Ialltoall, sent, count, item, received, count, item, WORLD)
AWAITED(Ialltoallv, MPI_Ialltoallv, sent, counts, starts, item, received, counts, starts, item, WORLD)
TIMED(Reduce, MPI_Reduce(sent, received, count, item, MPI_MAX, ROOT, WORLD))
TIMED(Allreduce, MPI_Allreduce(sent, received, count, item, MPI_MAX, WORLD))
AWAITED(Iallreduce, MPI_Iallreduce, sent, received, count, item, MPI_MAX, WORLD)
TIMED(Reduce_scatter, MPI_Reduce_scatter(sent, received, counts, item, MPI_MAX, WORLD))
TIMED(Scan, MPI_Scan(sent, received, count, item, MPI_MAX, WORLD))

static void sweep(const char *name, double (*work)(void)) {
    const char *kind = item == MPI_DOUBLE ? "" : " with gaps";
    for (count = 1; count <= MOST_BYTES / 8; count *= 4) {
        for (int i = 0; i < ranks; i++) counts[i] = count, starts[i] = i * count;
        compare_rounds(ROUNDS, worded("%s%s on %d, %d bytes", name, kind, ranks, 8 * count), "ns", work, "messages", messages, "");
    }
}

#define SWEEP(name) sweep(#name, name)

int main(int argc, char **argv) {
    bench_begin(&argc, &argv);
    sent = filled(2 * ranks * MOST_BYTES), received = filled(2 * ranks * MOST_BYTES);
    SWEEP(Reduce), SWEEP(Allreduce), SWEEP(Iallreduce), SWEEP(Reduce_scatter), SWEEP(Scan);
    SWEEP(Gather), SWEEP(Gatherv), SWEEP(Scatter), SWEEP(Allgatherv), SWEEP(Alltoallv);
    SWEEP(Ibcast), SWEEP(Ialltoall), SWEEP(Ialltoallv);
    for (int has_gaps = 0; has_gaps < 2; has_gaps++) {
        if (has_gaps) MPI_Type_create_resized(MPI_DOUBLE, 0, 16, &item), MPI_Type_commit(&item);
        SWEEP(Bcast), SWEEP(Allgather), SWEEP(Alltoall);
    }
    MPI_Type_free(&item);
    return bench_end();
}
