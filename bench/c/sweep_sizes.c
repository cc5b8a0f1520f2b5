/* Messages and collectives of 0 to 64 MiB between two ranks, at the thread level that mpi4py asks for. */
// ranks: 2
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "bench.h"

enum { MOST_BYTES = 64 * MIB, ROUNDS = 5 };

static char *sent, *received;
static int bytes;

#define TIMED(name, ...) TIMER(name, 2 + 3000 / (1 + bytes / 2048), __VA_ARGS__)

TIMED(round_trip, {
    if (rank == 0) MPI_Send(sent, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(received, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(sent, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
})
TIMED(allreduce, MPI_Allreduce(sent, received, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD))
TIMED(alltoall, MPI_Alltoall(sent, bytes / 2, MPI_BYTE, received, bytes / 2, MPI_BYTE, MPI_COMM_WORLD))
TIMED(copy, memcpy(received, sent, bytes))

static double one_way(void) { return round_trip() / 2; }

static double hop_and_copy(void) { return hop(2000, 0) + copy(); }

static void sweep(const char *what, double (*work)(void), int least) {
    for (bytes = least; bytes <= MOST_BYTES; bytes = bytes ? 2 * bytes : 1) {
        char name[64];
        snprintf(name, sizeof name, "%s by size @ %d", what, bytes);
        compare_rounds(ROUNDS, name, "ns", work, "hop_and_copy", hop_and_copy, "");
    }
}

int main(int argc, char **argv) {
    bench_begin(&argc, &argv);
    sent = filled(MOST_BYTES), received = filled(MOST_BYTES);
    sweep("message", one_way, 0);
    sweep("allreduce", allreduce, 8);
    sweep("alltoall", alltoall, 8);
    return bench_end();
}
