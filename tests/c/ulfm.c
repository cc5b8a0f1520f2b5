/* Ranks that revoke, and ranks that die. usage: ulfm SCENE [SEED] */

#include <mpi-ext.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "check.h"

#define LONG (1 << 18)

static int rank, size, data[LONG], other[LONG];
static MPI_Comm world;

static void die(int signal) { raise(SIGKILL); }

static void die_in(int microseconds) {
    signal(SIGALRM, die);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 1 + microseconds}}, NULL);
}

static int count_failed(MPI_Comm comm) {
    MPI_Group failed;
    int count;
    MPIX_Comm_get_failed(comm, &failed);
    MPI_Group_size(failed, &count);
    MPI_Group_free(&failed);
    return count;
}

/* Often enough that the communicator has its boards. */
static void warm_up(MPI_Comm comm) {
    for (int round = 0; round < 12; round++) {
        MPI_Request request;
        MPI_Barrier(comm);
        MPI_Ibarrier(comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

/* Nobody dies. */
static void revoking(void) {
    MPI_Comm copy, half, inter, shrunk;
    MPI_Request requests[4];
    int flag;
    MPI_Comm_dup(world, &copy);
    warm_up(copy);
    MPI_Irecv(other, 1, MPI_INT, MPI_ANY_SOURCE, 1, copy, &requests[0]);
    MPI_Issend(data, LONG, MPI_INT, (rank + 1) % size, 2, copy, &requests[1]);
    MPI_Precv_init(other + 1, 2, 1, MPI_INT, (rank + 1) % size, 3, copy, MPI_INFO_NULL, &requests[2]);
    MPI_Start(&requests[2]);
    MPI_Barrier(world);
    if (rank == size - 1) MPIX_Comm_revoke(copy);
    CHECK_CLASS(MPI_Barrier(copy), MPIX_ERR_REVOKED);
    MPI_Ibarrier(copy, &requests[3]);
    for (int index = 0; index < 4; index++) CHECK_CLASS(MPI_Wait(&requests[index], MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    MPI_Request_free(&requests[2]);
    CHECK_CLASS(MPI_Send(data, 1, MPI_INT, 0, 0, copy), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Recv(data, 1, MPI_INT, MPI_PROC_NULL, 0, copy, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Iprobe(0, 0, copy, &flag, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Allreduce(data, other, 1, MPI_INT, MPI_SUM, copy), MPIX_ERR_REVOKED);
    MPIX_Comm_is_revoked(copy, &flag);
    CHECK(flag);
    MPIX_Comm_is_revoked(world, &flag);
    CHECK(!flag);

    flag = ~(1 << rank);
    MPIX_Comm_iagree(copy, &flag, &requests[0]);
    MPIX_Comm_ishrink(copy, &shrunk, &requests[1]);
    CHECK_CLASS(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    CHECK_EQUAL(flag, -(1 << size));
    CHECK(size_of(shrunk) == size && rank_in(shrunk) == rank && MPI_Barrier(shrunk) == MPI_SUCCESS);

    MPI_Comm_split(world, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, world, 1 - rank % 2, 0, &inter);
    flag = rank % 2 ? 6 : 3;
    CHECK_CLASS(MPIX_Comm_agree(inter, &flag), MPI_SUCCESS);
    CHECK_EQUAL(flag, rank % 2 ? 3 : 6);
    if (rank == 0) MPIX_Comm_revoke(world);
}

static void messages(void) {
    MPI_Request any, offer;
    MPI_Group acknowledged;
    int flag = 1 + 2 * (rank > 0), count;
    MPI_Irecv(other, 1, MPI_INT, MPI_ANY_SOURCE, 5, world, &any);
    MPI_Isend(data, LONG, MPI_INT, 1, 6, world, &offer);
    MPI_Barrier(world);
    if (rank == 1) die(0);
    CHECK_CLASS(MPI_Recv(data, 1, MPI_INT, 1, 0, world, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_EQUAL(count_failed(world), 1);
    CHECK_CLASS(MPI_Wait(&offer, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Send(data, 1, MPI_INT, 1, 0, world), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Probe(1, 0, world, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Probe(MPI_ANY_SOURCE, 0, world, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Recv(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, world, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Wait(&any, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_CLASS(MPIX_Comm_agree(world, &flag), MPIX_ERR_PROC_FAILED);
    CHECK_EQUAL(flag, 1);

    MPIX_Comm_ack_failed(world, size, &count);
    CHECK_EQUAL(count, 1);
    MPIX_Comm_failure_get_acked(world, &acknowledged);
    MPI_Group_size(acknowledged, &count);
    CHECK_EQUAL(count, 1);
    CHECK_CLASS(MPIX_Comm_agree(world, &flag), MPI_SUCCESS);
    CHECK_CLASS(MPI_Send(&rank, 1, MPI_INT, rank == 0 ? 2 : (rank + 1) % size, 5, world), MPI_SUCCESS);
    CHECK_CLASS(MPI_Wait(&any, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_EQUAL(other[0], rank == 2 ? 0 : (rank + size - 1) % size);
}

static void windows(void) {
    MPI_Win locked, fenced, open;
    int *cell;
    MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, world, &cell, &locked);
    MPI_Win_create(data, sizeof data, sizeof *data, MPI_INFO_NULL, world, &fenced);
    MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, world, &cell, &open);
    MPI_Win *all[] = {&locked, &fenced, &open};
    for (int index = 0; index < 3; index++) MPI_Win_set_errhandler(*all[index], MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, open);
    MPI_Win_fence(0, fenced);
    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, locked);
        MPI_Win_flush(0, locked);
    }
    MPI_Barrier(world);
    if (rank == 1) die(0);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, locked), MPIX_ERR_PROC_FAILED);
    MPI_Put(other, LONG, MPI_INT, 1, 0, LONG, MPI_INT, fenced);
    CHECK_CLASS(MPI_Win_fence(0, fenced), MPIX_ERR_PROC_FAILED);
    MPI_Put(&rank, 1, MPI_INT, 1, 0, 1, MPI_INT, open);
    CHECK_CLASS(MPI_Win_flush(1, open), MPIX_ERR_PROC_FAILED);
    MPI_Accumulate(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, open);
    CHECK_CLASS(MPI_Win_flush(0, open), MPI_SUCCESS);
    CHECK_CLASS(MPI_Win_unlock_all(open), MPIX_ERR_PROC_FAILED);
    for (int index = 0; index < 3; index++) {
        CHECK_CLASS(MPI_Win_free(all[index]), MPIX_ERR_PROC_FAILED);
        CHECK(*all[index] == MPI_WIN_NULL);
    }
}

static int is_fault(int code) {
    CHECK(code == MPI_SUCCESS || class_of(code) == MPIX_ERR_PROC_FAILED || class_of(code) == MPIX_ERR_REVOKED);
    return code != MPI_SUCCESS;
}

static int talk(MPI_Comm comm, int round) {
    int me = rank_in(comm), ranks = size_of(comm), len = round % 3 ? 1 : 1 << round % 19, sum = 0;
    MPI_Request request;
    data[0] = data[len - 1] = round;
    if (is_fault(MPI_Sendrecv(data, len, MPI_INT, (me + 1) % ranks, 0, other, len, MPI_INT, (me + ranks - 1) % ranks, 0, comm,
                              MPI_STATUS_IGNORE)))
        return 1;
    CHECK(other[0] == round && other[len - 1] == round);
    if (is_fault(MPI_Allreduce(data, other, len, MPI_INT, MPI_SUM, comm))) return 1;
    CHECK(other[0] == ranks * round && other[len - 1] == ranks * round);
    MPI_Iallreduce(&round, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
    if (is_fault(MPI_Wait(&request, MPI_STATUS_IGNORE))) return 1;
    CHECK_EQUAL(sum, ranks * round);
    return 0;
}

static int lock_and_add(MPI_Comm comm, int round) {
    static int exposed[4096];
    MPI_Win win;
    int *cells, failed = 0, code = round % 2 ? MPI_Win_allocate(sizeof exposed, 4, MPI_INFO_NULL, comm, &cells, &win)
                                             : MPI_Win_create(exposed, sizeof exposed, 4, MPI_INFO_NULL, comm, &win);
    int all_have_it = !is_fault(code);
    if (is_fault(MPIX_Comm_agree(comm, &all_have_it)) || !all_have_it) return 1;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int turn = 0; turn < 40 && !failed; turn++) {
        int target = turn % size_of(comm);
        if ((failed = is_fault(MPI_Win_lock(turn % 3 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, win)))) break;
        failed = is_fault(MPI_Accumulate(data, 4096, MPI_INT, target, 0, 4096, MPI_INT, MPI_SUM, win));
        failed |= is_fault(MPI_Win_unlock(target, win));
    }
    return is_fault(MPI_Win_free(&win)) | failed;
}

static int write_and_read(MPI_Comm comm, int round) {
    MPI_File file;
    MPI_Datatype comb;
    if (is_fault(MPI_File_open(comm, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file))) return 1;
    MPI_Type_create_resized(MPI_INT, 0, 4 * size_of(comm), &comb);
    MPI_Type_commit(&comb);
    int failed = is_fault(MPI_File_set_view(file, 4 * rank_in(comm), MPI_INT, comb, "native", MPI_INFO_NULL)) ||
                 is_fault(MPI_File_write_all(file, data, LONG / 4, MPI_INT, MPI_STATUS_IGNORE)) ||
                 is_fault(MPI_File_set_atomicity(file, 1)) ||
                 is_fault(MPI_File_write_at(file, 0, data, 256, MPI_INT, MPI_STATUS_IGNORE)) ||
                 is_fault(MPI_File_read_all(file, other, LONG / 4, MPI_INT, MPI_STATUS_IGNORE));
    MPI_Type_free(&comb);
    return is_fault(MPI_File_close(&file)) | failed;
}

/* All but two ranks die at random moments of `work`, or of recovering from the others. */
static void dwindle(int (*work)(MPI_Comm, int), int seed) {
    int round, place = (rank + seed) % size, agreed;
    MPI_Comm comm = world, left;
    srand(seed * size + rank);
    if (place >= 2) die_in(rand() % 60000);
    for (;;) {
        MPIX_Comm_shrink(comm, &left);
        if (comm != world) MPI_Comm_free(&comm);
        comm = left;
        for (round = 0; !work(comm, round); round++)
            if (size_of(comm) == 2 && round == 20) return;
        CHECK(size_of(comm) > 2);
        MPIX_Comm_revoke(comm);
        agreed = ~0;
        CHECK_CLASS(MPIX_Comm_agree(comm, &agreed), MPIX_ERR_PROC_FAILED);
        CHECK(count_failed(comm) > 0);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    world = MPI_COMM_WORLD;
    rank = rank_in(world), size = size_of(world);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    if (!strcmp(argv[1], "revoking")) revoking();
    if (!strcmp(argv[1], "messages")) messages();
    if (!strcmp(argv[1], "windows")) windows();
    if (!strcmp(argv[1], "talking")) dwindle(talk, atoi(argv[2]));
    if (!strcmp(argv[1], "locking")) dwindle(lock_and_add, atoi(argv[2]));
    if (!strcmp(argv[1], "writing")) dwindle(write_and_read, atoi(argv[2]));
    CHECK_CLASS(MPI_Finalize(), MPI_SUCCESS);
    puts("done");
    return 0;
}
