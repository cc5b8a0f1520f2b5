/* Small collectives and a ring of messages, among more and more ranks. */
// ranks: 1 2 3 4 6 8 12 16 32 64
#include "bench.h"

enum { ROUNDS = 5, BLOCK = 1024 };

static char *sent, *received;

#define TIMED(name, ...) TIMER(name, 2000 / ranks, __VA_ARGS__)

TIMED(barrier, MPI_Barrier(MPI_COMM_WORLD))
TIMED(allreduce, MPI_Allreduce(sent, received, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD))
TIMED(alltoall, MPI_Alltoall(sent, BLOCK, MPI_BYTE, received, BLOCK, MPI_BYTE, MPI_COMM_WORLD))
TIMED(shift, MPI_Sendrecv(sent, BLOCK, MPI_BYTE, (rank + 1) % ranks, 0, received, BLOCK, MPI_BYTE,
                          (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE))

/* One rank has nobody to hand its core to. */
static double switch_or_add(void) { return ranks > 1 ? context_switch_hop() : atomic_add(); }

static void measure(const char *what, double (*work)(void)) {
    char name[64];
    snprintf(name, sizeof name, "%s by ranks @ %d", what, ranks);
    compare_rounds(ROUNDS, name, "ns", work, ranks > 1 ? "context_switch_hop" : "atomic_add", switch_or_add, "");
}

int main(int argc, char **argv) {
    bench_begin(&argc, &argv);
    sent = filled(ranks * BLOCK), received = filled(ranks * BLOCK);
    measure("barrier", barrier);
    measure("allreduce of a double", allreduce);
    measure("alltoall of 1 KiB each", alltoall);
    measure("ring shift of 1 KiB", shift);
    return bench_end();
}
