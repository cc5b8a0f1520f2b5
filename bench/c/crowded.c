/* Many more ranks than cores. The target is for two cores. */
// ranks: 16
#include "bench.h"

static double barrier(void) {
    double nanoseconds;
    TIME(nanoseconds, 500, MPI_Barrier(MPI_COMM_WORLD));
    return nanoseconds;
}

int main(int argc, char **argv) {
    bench_begin(&argc, &argv);
    COMPARE("barrier, 16 ranks", "ns", barrier, context_switch_hop, "<= 10");
    return bench_end();
}
