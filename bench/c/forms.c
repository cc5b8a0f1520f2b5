/* Each way to say a thing, beside the plainest way to say the same. */
// ranks: 2
#include "calls.h"

static MPI_Request requests[2];
static MPI_Status statuses[2];

TIMED(nonblocking_swap, {
    MPI_Irecv(received, bytes, MPI_BYTE, PEER, 0, WORLD, &requests[0]);
    MPI_Isend(sent, bytes, MPI_BYTE, PEER, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
})
TIMED(start_both, MPI_Startall(2, requests); MPI_Waitall(2, requests, statuses))
TIMED(start_one, MPI_Start(requests); MPI_Wait(requests, MPI_STATUS_IGNORE))
TIMED(ibarrier, MPI_Ibarrier(WORLD, requests); MPI_Wait(requests, MPI_STATUS_IGNORE))
TIMED(iallreduce, {
    MPI_Iallreduce(sent, received, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
})
TIMED(alltoall, MPI_Alltoall(sent, bytes, MPI_BYTE, received, bytes, MPI_BYTE, WORLD))
TIMED(alltoallv, {
    int counts[] = {bytes, bytes}, starts[] = {0, bytes};
    MPI_Alltoallv(sent, counts, starts, MPI_BYTE, received, counts, starts, MPI_BYTE, WORLD);
})

int main(int argc, char **argv) {
    calls_begin(&argc, &argv);
    COMPARE("Isend and Irecv, 64 in flight", "ns", nonblocking_burst, blocking_burst, "<= 1.2");
    COMPARE("Irecv, Isend and Waitall", "ns", nonblocking_swap, sendrecv, "<= 1.3");
    MPI_Recv_init(received, bytes, MPI_BYTE, PEER, 0, WORLD, &requests[0]);
    MPI_Send_init(sent, bytes, MPI_BYTE, PEER, 0, WORLD, &requests[1]);
    COMPARE("Startall and Waitall", "ns", start_both, sendrecv, "<= 1.15");
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
    COMPARE("Ibarrier", "ns", ibarrier, barrier, "<= 1.6");
    COMPARE("Iallreduce of 8 bytes", "ns", iallreduce, allreduce, "<= 1.6");
#if MPI_VERSION >= 4
    MPI_Allreduce_init(sent, received, 1, MPI_DOUBLE, MPI_SUM, WORLD, MPI_INFO_NULL, requests);
    COMPARE("persistent Allreduce of 8 bytes", "ns", start_one, allreduce, "<= 1.25");
    MPI_Request_free(requests);
#endif
    COMPARE("Alltoallv of 8 bytes each", "ns", alltoallv, alltoall, "<= 1.25");
    bytes = 64;
    COMPARE("64-byte send to receive", "ns", one_way, one_way_8, "<= 1.5");
    bytes = 512;
    COMPARE("512-byte send to receive", "ns", one_way, one_way_8, "<= 2.5");
    COMPARE("Iallreduce of 512 bytes", "ns", iallreduce, allreduce, "<= 1.3");
    COMPARE("Allreduce of 512 bytes", "ns", allreduce, sendrecv, "<= 1.2");
    COMPARE("Bcast of 512 bytes", "ns", broadcast, sendrecv, "<= 1");
    bytes = 32 << 10;
    COMPARE("Allreduce of 32 KiB", "ns", allreduce, sendrecv, "<= 1.5");
    return bench_end();
}
