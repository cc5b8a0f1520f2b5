/* Messages and small collectives between two ranks. */
// ranks: 2
#include "calls.h"

static double bandwidth(void) { return 1e3 * bytes / one_way(); }

int main(int argc, char **argv) {
    calls_begin(&argc, &argv);
    runs = 100000;
    COMPARE("8-byte send to receive, one way", "ns", one_way, cache_line_hop, "<= 1.2");
    COMPARE("8-byte Isend to Irecv, 64 in flight", "ns", nonblocking_burst, cache_line_hop, "");
    COMPARE("barrier", "ns", barrier, cache_line_hop, "<= 1.3");
    COMPARE("allreduce of one double", "ns", allreduce, cache_line_hop, "<= 1.5");
    bytes = 4 * MIB;
    COMPARE("4 MiB ping-pong", "MB/s", bandwidth, memcpy_4MiB, ">= 0.7");
    return bench_end();
}
