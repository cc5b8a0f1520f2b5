// Nonblocking and persistent collectives on a communicator that is busy enough to meet in shared memory.
#include "check.h"

enum { PENDING = 300, LONGEST = 9000 };

static int rank, size;

static int length_of(int call) { return call % 7 == 3 ? LONGEST : call % 5; }

// Short and long calls of several kinds, with blocking ones among them, awaited in an order that differs by rank.
static void many_pending(MPI_Comm comm) {
    static MPI_Request requests[PENDING];
    long *data[PENDING];
    for (int call = 0; call < PENDING; call++) {
        int len = length_of(call), sum;
        data[call] = malloc((len + 1) * sizeof(long));
        for (int i = 0; i < len; i++) data[call][i] = call + i * rank;
        if (call % 3 == 0) MPI_Iallreduce(MPI_IN_PLACE, data[call], len, MPI_LONG, MPI_SUM, comm, &requests[call]);
        else if (call % 3 == 1) MPI_Ibcast(data[call], len, MPI_LONG, call % size, comm, &requests[call]);
        else MPI_Ibarrier(comm, &requests[call]);
        if (call % 50) continue;
        MPI_Allreduce(&call, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQUAL(sum, call * size);
    }
    for (int turn = 0; turn < PENDING; turn++) {
        int call = rank % 2 ? PENDING - 1 - turn : turn;
        MPI_Wait(&requests[call], MPI_STATUS_IGNORE);
        for (int i = 0; i < length_of(call); i++) {
            long wanted[] = {call * size + i * size * (size - 1) / 2, call + i * (call % size), call + i * rank};
            CHECK_EQUAL(data[call][i], wanted[call % 3]);
        }
        free(data[call]);
    }
}

// A rank that has started a call and then waits for something else does not hold the others up.
static void others_finish_first(MPI_Comm comm) {
    MPI_Request requests[5];
    for (int i = 0; i < LENGTH(requests); i++) MPI_Ibarrier(comm, &requests[i]);
    if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE);
    MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE);
    if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, comm);
}

static void persistent_in_any_order(MPI_Comm comm) {
    int input, highest, sum;
    MPI_Request requests[2];
    MPI_Allreduce_init(&input, &highest, 1, MPI_INT, MPI_MAX, comm, MPI_INFO_NULL, &requests[0]);
    MPI_Allreduce_init(&input, &sum, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &requests[1]);
    for (int round = 0; round < 40; round++) {
        input = round + rank;
        MPI_Start(&requests[rank % 2]);
        MPI_Start(&requests[1 - rank % 2]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK_EQUAL(highest, round + size - 1);
        CHECK_EQUAL(sum, round * size + size * (size - 1) / 2);
    }
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

// In odd rounds one pair's block is too long for shared memory, which only those two know.
static void varying_blocks(MPI_Comm comm) {
    int *counts = malloc(2 * size * sizeof(int)), *starts = counts + size;
    int *out = malloc(2 * size * LONGEST * sizeof(int)), *in = out + size * LONGEST;
    for (int round = 0; round < 24; round++) {
        for (int peer = 0; peer < size; peer++) {
            counts[peer] = round % 2 && rank + peer == 1 ? LONGEST : (rank + peer + round) % 4;
            starts[peer] = peer * LONGEST;
            for (int i = 0; i < counts[peer]; i++) out[starts[peer] + i] = round + 100 * rank + peer * i;
        }
        MPI_Request request = MPI_REQUEST_NULL;
        if (round % 4 < 2) MPI_Alltoallv(out, counts, starts, MPI_INT, in, counts, starts, MPI_INT, comm);
        else MPI_Ialltoallv(out, counts, starts, MPI_INT, in, counts, starts, MPI_INT, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int peer = 0; peer < size; peer++)
            for (int i = 0; i < counts[peer]; i++) CHECK_EQUAL(in[starts[peer] + i], round + 100 * peer + rank * i);
    }
    free(counts), free(out);
}

static void a_mismatch_fails_everywhere(MPI_Comm comm) {
    int value = 1;
    MPI_Request request;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, rank ? MPI_SUM : MPI_MAX, comm, &request);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    MPI_Ibarrier(comm, &request);
    CHECK_EQUAL(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
}

int main(int argc, char **argv) {
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    rank = rank_in(comm), size = size_of(comm);
    many_pending(comm);
    many_pending(comm);
    others_finish_first(comm);
    persistent_in_any_order(comm);
    varying_blocks(comm);
    a_mismatch_fails_everywhere(comm);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
