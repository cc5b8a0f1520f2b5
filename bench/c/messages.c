/* Messages and small collectives between two ranks. */
// ranks: 2
#include "bench.h"

enum { WINDOW = 64 };

static char *sent, *received;
static int bytes;

static double one_way(void) {
    double nanoseconds;
    int peer = 1 - rank;
    TIME(nanoseconds, 20 + 10000 / (1 + bytes / 1024), {
        if (rank == 0) MPI_Send(sent, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
        MPI_Recv(received, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(sent, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
    });
    return nanoseconds / 2;
}

static double bandwidth(void) { return 1e3 * bytes / one_way(); }

static double streamed(void) {
    double nanoseconds;
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    TIME(nanoseconds, 500, {
        for (int i = 0; i < WINDOW; i++)
            if (rank == 0) MPI_Isend(sent, 8, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
            else MPI_Irecv(received + 8 * i, 8, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
        MPI_Waitall(WINDOW, requests, statuses);
        MPI_Barrier(MPI_COMM_WORLD);
    });
    return nanoseconds / WINDOW;
}

static double barrier(void) {
    double nanoseconds;
    TIME(nanoseconds, 20000, MPI_Barrier(MPI_COMM_WORLD));
    return nanoseconds;
}

static double allreduce(void) {
    double nanoseconds, mine = rank, sum;
    TIME(nanoseconds, 20000, MPI_Allreduce(&mine, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD));
    return nanoseconds;
}

int main(int argc, char **argv) {
    bench_begin(&argc, &argv);
    sent = filled(4 * MIB), received = filled(4 * MIB);
    bytes = 8;
    COMPARE("8-byte send to receive, one way", "ns", one_way, cache_line_hop, "<= 1.5");
    COMPARE("8-byte Isend to Irecv, 64 in flight", "ns", streamed, cache_line_hop, "");
    COMPARE("barrier", "ns", barrier, cache_line_hop, "<= 1.5");
    COMPARE("allreduce of one double", "ns", allreduce, cache_line_hop, "<= 2");
    bytes = 4 * MIB;
    COMPARE("4 MiB ping-pong", "MB/s", bandwidth, memcpy_4MiB, ">= 0.5");
    return bench_end();
}
