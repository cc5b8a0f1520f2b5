/* Collectives between two ranks, of a few bytes and of 4 MiB. */
// ranks: 2
#include "bench.h"

enum { MOST_BYTES = 4 * MIB };

static double *sent, *received;
static int count;

#define TIMED(name, ...)                                    \
    TIMER(name, 2 + 10000 / (1 + count / 128), __VA_ARGS__) \
    static inline double name##_rate(void) { return 8e3 * count / name(); }

TIMED(broadcast, MPI_Bcast(sent, count, MPI_DOUBLE, 0, MPI_COMM_WORLD))
TIMED(allreduce, MPI_Allreduce(sent, received, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD))
TIMED(in_place, MPI_Allreduce(MPI_IN_PLACE, received, count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD))
TIMED(alltoall, MPI_Alltoall(sent, count / 2, MPI_DOUBLE, received, count / 2, MPI_DOUBLE, MPI_COMM_WORLD))
TIMED(duplicate, {
    MPI_Comm twin;
    MPI_Comm_dup(MPI_COMM_WORLD, &twin);
    MPI_Comm_free(&twin);
})

static const char *label(const char *what) { return worded("%s of %d KiB", what, count / 128); }

int main(int argc, char **argv) {
    bench_begin(&argc, &argv);
    sent = filled(MOST_BYTES), received = filled(MOST_BYTES);
    count = 2;
    COMPARE("broadcast of two doubles", "ns", broadcast, cache_line_hop, "<= 2");
    COMPARE("alltoall of one double each", "ns", alltoall, cache_line_hop, "");
    COMPARE("Comm_dup and Comm_free", "ns", duplicate, cache_line_hop, "");
    count = 4 * MIB / 8;
    COMPARE(label("allreduce"), "MB/s", allreduce_rate, memcpy_4MiB, "");
    COMPARE(label("allreduce in place"), "MB/s", in_place_rate, memcpy_4MiB, "");
    COMPARE(label("broadcast"), "MB/s", broadcast_rate, memcpy_4MiB, "");
    COMPARE(label("alltoall"), "MB/s", alltoall_rate, memcpy_4MiB, "");
    return bench_end();
}
