/* Calls between two hosts, beside the messages that would replace them. */
// ranks: 2
// hosts: 127.0.0.2,127.0.0.3
#include "calls.h"

static MPI_Win win;
static MPI_File file;

static double put(void) {
    double nanoseconds;
    TIME_FLUSHED(nanoseconds, win, runs, MPI_Put(sent, 8, MPI_BYTE, 1, 0, 8, MPI_BYTE, win));
    return nanoseconds;
}

static double one_way_2MiB(void) { return round_trip_of(2 * MIB) / 2; }

TIMED(write_at_all, MPI_File_write_at_all(file, 64 * rank, sent, 64, MPI_BYTE, MPI_STATUS_IGNORE))

#ifdef MPIX_ERR_RMA_NOTIFICATION
static MPI_Count arrived;

TIMED(notified_swap, {
    MPIX_Put_notify(sent, bytes, MPI_BYTE, PEER, arrived % 2 * bytes, bytes, MPI_BYTE, 0, win);
    MPIX_Win_wait_notify(win, 0, ++arrived);
})

static void notifications(void) {
    MPIX_Win_set_num_notify(win, MPI_INFO_NULL, 1);
    MPI_Win_lock_all(0, win);
    for (bytes = 8; bytes <= 512 << 10; bytes *= 16)
        COMPARE(worded("hosts: notified puts of %d bytes", bytes), "ns", notified_swap, sendrecv, "<= 1.1");
    MPI_Win_unlock_all(win);
}
#else
static void notifications(void) {}
#endif

int main(int argc, char **argv) {
    calls_begin(&argc, &argv);
    runs = 400;
    char *base;
    COMPARE("hosts: Barrier", "ns", barrier, sendrecv, "<= 1.15");
    COMPARE("hosts: Allreduce of 8 bytes", "ns", allreduce, sendrecv, "<= 1.15");
    COMPARE("hosts: Bcast of 8 bytes", "ns", broadcast, sendrecv, "<= 1");
    COMPARE("hosts: Isend and Irecv, 64 in flight", "ns", nonblocking_burst, one_way_8, "<= 0.15");
    MPI_File_open(WORLD, "hosts.bench", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    COMPARE("hosts: collective write of 64 bytes", "ns", write_at_all, sendrecv, "<= 2.5");
    MPI_File_close(&file);
    bytes = 256 << 10;
    COMPARE("hosts: 256 KiB send to receive", "ns", one_way, one_way_2MiB, "<= 0.2");
    MPI_Win_allocate(MIB, 1, MPI_INFO_NULL, WORLD, &base, &win);
    COMPARE("hosts: put and flush", "ns", put, round_trip, "<= 1.2");
    notifications();
    MPI_Win_free(&win);
    return bench_end();
}
