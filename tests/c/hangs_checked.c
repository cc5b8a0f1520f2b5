/* Mistakes that only `mpiexec --check` reports. */
#include "hangs.h"

#include <stdint.h>

static int values[16], others[16];

/* Every other one of eight integers. */
static MPI_Datatype comb(void) {
    MPI_Datatype type;
    MPI_Type_vector(4, 1, 2, MPI_INT, &type); /* at: vector */
    MPI_Type_commit(&type);
    return type;
}

static void types(void) {
    MPI_Datatype type = comb();
    if (rank == 0) MPI_Send(values, 1, type, 1, 3, WORLD);
    else MPI_Recv(values, 8, wrong ? MPI_FLOAT : MPI_INT32_T, 0, 3, WORLD, MPI_STATUS_IGNORE); /* at: types */
    if (rank == 0) MPI_Send(values, 1, type, 1, 3, WORLD);
    else MPI_Recv(values, 16, MPI_PACKED, 0, 3, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
}

static void fields(void) {
    MPI_Datatype type, members[] = {MPI_INT, MPI_FLOAT, MPI_INT};
    int lengths[][3] = {{1, 2, 1}, {1, 1, 2}};
    MPI_Aint places[] = {0, 4, 16};
    MPI_Type_create_struct(3, lengths[wrong && rank], places, members, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(values, 2, type, 1 - rank, 0, others, 2, type, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
}

static void collective_types(void) {
    MPI_Allreduce(values, others, 4, wrong && rank == 2 ? MPI_FLOAT : MPI_INT, MPI_SUM, WORLD);
    MPI_Gather(values, 2, MPI_INT, others, 1, MPI_2INT, 1, WORLD);
}

static void changed_buffer(void) {
    MPI_Request request;
    if (rank == 0) {
        MPI_Datatype type = comb();
        MPI_Isend(values, 1, type, 1, 0, WORLD, &request); /* at: changed */
        values[wrong ? 2 : 1]++;
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        values[2]++;
        MPI_Type_free(&type);
    } else {
        MPI_Recv(values, 4, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

static void overlapping_receives(void) {
    MPI_Datatype type = comb();
    MPI_Request requests[2];
    for (int round = 0; round < 2; round++) {
        MPI_Irecv(values, 1, type, 1 - rank, 0, WORLD, &requests[0]); /* at: first_receive */
        MPI_Irecv(values + (wrong ? 6 : 1), 1, type, 1 - rank, 0, WORLD, &requests[1]); /* at: second_receive */
        for (int i = 0; i < 2; i++) MPI_Send(others, 4, MPI_INT, 1 - rank, 0, WORLD);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Type_free(&type);
}

static void buffering(void) {
    for (int round = 0; round < 100; round++) {
        int sends_first = wrong || rank == 0, got = -1;
        if (sends_first) MPI_Send(&round, 1, MPI_INT, (rank + 1) % size, 8, WORLD); /* at: buffered */
        MPI_Recv(&got, 1, MPI_INT, (rank + size - 1) % size, 8, WORLD, MPI_STATUS_IGNORE);
        if (!sends_first) MPI_Send(&round, 1, MPI_INT, (rank + 1) % size, 8, WORLD);
        if (got != round) MPI_Abort(WORLD, 3);
    }
}

/* This needs buffering too, but a rank that polls is never known to be stuck. It must still end. */
static void polling(void) {
    int found = 0;
    for (int tag = 0; rank == 0 && tag < 2; tag++) MPI_Send(values, 1, MPI_INT, 1, tag, WORLD);
    while (rank == 1 && !found) MPI_Iprobe(0, 1, WORLD, &found, MPI_STATUS_IGNORE), usleep(1000);
    for (int tag = 0; rank == 1 && tag < 2; tag++) MPI_Recv(values, 1, MPI_INT, 0, tag, WORLD, MPI_STATUS_IGNORE);
}

static void one_origin(void) {
    MPI_Win win = window_of(8, "table");
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Put(values, 2, MPI_INT, 0, 2, 2, MPI_INT, win); /* at: own_put */
    if (!wrong) MPI_Win_flush(0, win);
    MPI_Get(others, 2, MPI_INT, 0, 3, 2, MPI_INT, win); /* at: own_get */
    MPI_Win_flush_local(0, win);
    MPI_Accumulate(values, 1, MPI_INT, 0, 4, 1, MPI_INT, MPI_SUM, win);
    MPI_Fetch_and_op(values, others, MPI_INT, 0, 4, MPI_SUM, win);
    MPI_Win_unlock(0, win);
    MPI_Win_free(&win);
}

/* Ranks 1 and 2 fill alternate integers of rank 0, and both add to another. */
static void fill(MPI_Win win) {
    MPI_Datatype type = comb();
    if (rank == 1) MPI_Put(values, 4, MPI_INT, 0, 0, 1, type, win); /* at: put_1 */
    if (rank == 2) MPI_Put(values, 4, MPI_INT, 0, wrong ? 4 : 1, 1, type, win); /* at: put_2 */
    if (rank != 0) MPI_Accumulate(values, 1, MPI_INT, 0, 15, 1, MPI_INT, MPI_SUM, win);
    MPI_Type_free(&type);
}

static void two_origins_fence(void) {
    MPI_Win win = window_of(16, "table");
    MPI_Win_fence(0, win);
    for (int round = 0; round < 3; round++) {
        fill(win);
        MPI_Win_fence(0, win);
    }
    MPI_Win_free(&win);
}

static void two_origins_post(void) {
    MPI_Win win = window_of(16, "table");
    MPI_Group target = group_of(0, 0), origins = group_of(1, 2);
    for (int round = 0; round < 3; round++) {
        if (rank == 0) MPI_Win_post(origins, 0, win);
        else MPI_Win_start(target, 0, win);
        fill(win);
        if (rank == 0) MPI_Win_wait(win);
        else MPI_Win_complete(win);
    }
    MPI_Win_free(&win);
}

static void target_types(void) {
    MPI_Win win = window_of(2, "table");
    MPI_Win_fence(0, win);
    MPI_Put(values, 2, MPI_INT, 1 - rank, 0, 1, wrong ? MPI_DOUBLE : MPI_2INT, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

static void overlapping_writes(void) {
    MPI_File file = scratch_file();
    MPI_Datatype type = comb();
    MPI_File_set_view(file, rank * (wrong ? 8 : 4), MPI_INT, type, "native", MPI_INFO_NULL);
    MPI_File_write_all(file, values, 4, MPI_INT, MPI_STATUS_IGNORE); /* at: write */
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_set_atomicity(file, 1);
    MPI_File_write_all(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
    MPI_File_close(&file);
}

static void header(void) {
    MPI_File file = scratch_file();
    MPI_File_write_all(file, wrong ? &rank : &size, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void leaks(void) {
    MPI_Win win = window_of(1, "table");
    MPI_File file = scratch_file();
    MPI_Datatype type = comb(), predefined;
    MPI_Request request, sent;
    MPI_Message message;
    MPI_Type_create_f90_real(6, 30, &predefined);
    MPI_Irecv(values, 1, MPI_INT, rank, 1, WORLD, &request); /* at: request */
    MPI_Isend(others, 1, MPI_INT, rank, 2, WORLD, &sent);
    MPI_Request_free(&sent);
    MPI_Mprobe(rank, 2, WORLD, &message, MPI_STATUS_IGNORE); /* at: message */
    if (wrong) return;
    MPI_Mrecv(values + 1, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
    MPI_File_close(&file);
    MPI_Win_free(&win);
}

static void unreceived(void) {
    static char room[1024];
    MPI_Buffer_attach(room, sizeof room);
    if (rank == 0) MPI_Bsend(values, 3, MPI_INT, 1, 6, WORLD); /* at: unreceived */
    else if (!wrong) MPI_Recv(values, 3, MPI_INT, 0, 6, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    return run_case(argc, argv, (struct test_case[]){
        CASE(types), CASE(fields), CASE(collective_types), CASE(changed_buffer),
        CASE(overlapping_receives), CASE(buffering), CASE(polling), CASE(one_origin),
        CASE(two_origins_fence), CASE(two_origins_post), CASE(target_types), CASE(overlapping_writes),
        CASE(header), CASE(leaks), CASE(unreceived), {0}});
}
