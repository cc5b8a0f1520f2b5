/* Races and misuse that `mpiexec --check` finds. Those named "touch" need `mpicc --check`. */
#include <pthread.h>

#include "hangs.h"

static int values[4] = {1, 2, 3, 4}, results[8];

static int *base_of(MPI_Win win) {
    int *base, found;
    MPI_Win_get_attr(win, MPI_WIN_BASE, &base, &found);
    return base;
}

static void pass_on(int from, int to) {
    if (rank == from) MPI_Send(NULL, 0, MPI_INT, to, 0, WORLD);
    if (rank == to) MPI_Recv(NULL, 0, MPI_INT, from, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Rank 1 puts, and rank 2 gets the same place once `order` has returned. */
static void put_then_get(void (*order)(MPI_Win)) {
    MPI_Win win = window_of(4, "table");
    MPI_Win_lock_all(0, win);
    if (rank == 1) MPI_Put(values, 1, MPI_INT, 0, 1, 1, MPI_INT, win); /* at: put */
    if (rank == 1) MPI_Win_flush(0, win);
    if (!wrong) order(win);
    if (rank == 2) MPI_Get(results, 2, MPI_INT, 0, 0, 2, MPI_INT, win); /* at: get */
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void relay(MPI_Win win) { pass_on(1, 0), pass_on(0, 2); }

static void broadcast(MPI_Win win) {
    MPI_Request request;
    MPI_Ibcast(NULL, 0, MPI_INT, 1, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Bcast(results + 4, 1, MPI_INT, 1, WORLD);
}

static void flag(MPI_Win win) {
    if (rank == 1) MPI_Accumulate(values, 1, MPI_INT, 0, 3, 1, MPI_INT, MPI_SUM, win), MPI_Win_flush(0, win);
    while (rank == 2 && !results[4]) MPI_Fetch_and_op(NULL, results + 4, MPI_INT, 0, 3, MPI_NO_OP, win), MPI_Win_flush(0, win);
}

static void by_messages(void) { put_then_get(relay); }

static void by_collective(void) { put_then_get(broadcast); }

static void by_flag(void) { put_then_get(flag); }

static void by_lock(void) {
    MPI_Win win = window_of(4, "table");
    MPI_Win_lock(wrong ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_unlock(0, win);
    MPI_Win_free(&win);
}

/* The message leaves before the put is complete. */
static void message_before_flush(void) {
    MPI_Win win = window_of(4, "table");
    MPI_Win_lock_all(0, win);
    if (rank == 1) MPI_Put(values, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    if (rank == 1 && !wrong) MPI_Win_flush(0, win);
    pass_on(1, 2);
    if (rank == 2) MPI_Put(values, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

/* Runs the statement between two fences. */
#define IN_EPOCH(first, last, ...)           \
    MPI_Win win = window_of(4, "table");     \
    MPI_Win_fence(first, win);               \
    __VA_ARGS__;                             \
    MPI_Win_fence(last, win);                \
    MPI_Win_free(&win)

static void accumulate_types(void) {
    MPI_Datatype type = wrong && rank ? MPI_FLOAT : MPI_INT;
    IN_EPOCH(0, 0, MPI_Accumulate((void *)values, 1, type, 0, 0, 1, type, MPI_MAX, win));
}

static void accumulate_alignment(void) {
    IN_EPOCH(0, 0, MPI_Accumulate((void *)values, 1, MPI_LONG, 0, wrong ? rank : 0, 1, MPI_LONG, MPI_MAX, win));
}

static void changed_origin(void) {
    IN_EPOCH(0, 0, MPI_Put(values, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, win), values[!wrong]++);
}

static void shared_result(void) {
    IN_EPOCH(0, 0, for (int from = 0; from < 2; from++) MPI_Get(results + from * (4 - wrong), 4, MPI_INT, from, 0, 4, MPI_INT, win));
}

static void target_stores(void) {
    IN_EPOCH(0, 0, {
        if (rank == 1) MPI_Put(values, 2, MPI_INT, 0, 0, 2, MPI_INT, win);
        MPI_Barrier(WORLD);
        if (rank == 0) base_of(win)[wrong ? 1 : 2] = -1;
    });
}

static void no_precede(void) { IN_EPOCH(MPI_MODE_NOPRECEDE, wrong * MPI_MODE_NOPRECEDE, MPI_Get(results, 1, MPI_INT, 0, 0, 1, MPI_INT, win)); }

static void no_put(void) { IN_EPOCH(rank == wrong ? MPI_MODE_NOPUT : 0, 0, if (rank == 0) MPI_Put(values, 1, MPI_INT, 1, 0, 1, MPI_INT, win)); }

static void overlapping_type(void) {
    MPI_Datatype column;
    MPI_Type_create_hvector(2, 1, wrong ? 2 : 8, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Sendrecv(values, 2, MPI_INT, rank, 0, results, 1, column, rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&column);
}

static void varying_types(void) {
    int counts[] = {1, 1}, starts[] = {0, 1};
    MPI_Gatherv(values, 1, wrong && rank ? MPI_FLOAT : MPI_INT, results, counts, starts, MPI_INT, 0, WORLD);
}

static void *meet(void *unused) { return MPI_Barrier(WORLD), unused; }

static void second_thread(void) {
    pthread_t thread;
    if (wrong) pthread_create(&thread, NULL, meet, NULL), pthread_join(thread, NULL);
    else meet(NULL);
}

static void independent_writes(void) {
    MPI_File file = scratch_file();
    if (rank == 0) MPI_File_write_at(file, 0, values, 2, MPI_INT, MPI_STATUS_IGNORE); /* at: first_write */
    if (!wrong) pass_on(0, 1);
    if (rank == 1) MPI_File_write_at(file, 4, values, 2, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void lost_write(void) {
    MPI_File file = scratch_file();
    MPI_File_close(&file);
    MPI_File_open(WORLD, "out.dat", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    int code = MPI_File_write_at(file, 0, values, 1, MPI_INT, MPI_STATUS_IGNORE); /* at: lost */
    if (!wrong) MPI_Error_class(code, &code);
    MPI_File_close(&file);
}

static void touch_receive(void) {
    MPI_Request request;
    MPI_Irecv(results, 2, MPI_INT, rank, 0, WORLD, &request); /* at: pending */
    values[0] = results[wrong ? 1 : 2]; /* at: early_load */
    MPI_Send(values, 2, MPI_INT, rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    values[0] = results[1];
}

static void touch_result(void) {
    IN_EPOCH(0, 0, MPI_Get(results, 1, MPI_INT, 0, 0, 1, MPI_INT, win), memcpy(values, results + !wrong, size * sizeof *values));
}

/* The target's load comes first, and so the origin finds the race. */
static void touch_window(void) {
    MPI_Win win = window_of(4, "table");
    MPI_Win_lock_all(0, win);
    if (rank == 0) results[0] = base_of(win)[2]; /* at: window_load */
    if (wrong) usleep(rank * 100000);
    else pass_on(0, 1);
    if (rank == 1) MPI_Put(values, 4, MPI_INT, 0, 0, 4, MPI_INT, win);
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
    results[0] = base_of(win)[2];
    MPI_Win_free(&win);
}

/* As in a queue lock: the target may reset a flag once it has fetched it. */
static void touch_flag(void) {
    MPI_Win win = window_of(4, "table");
    MPI_Win_lock_all(0, win);
    if (rank == 1) MPI_Accumulate(values, 1, MPI_INT, 0, 3, 1, MPI_INT, MPI_REPLACE, win), MPI_Win_flush(0, win);
    while (rank == 0 && !wrong && !results[4]) MPI_Fetch_and_op(NULL, results + 4, MPI_INT, 0, 3, MPI_NO_OP, win), MPI_Win_flush(0, win);
    if (rank == 0) base_of(win)[3] = 0;
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void touch_too_much(void) {
    static struct { int pair[2]; } all[8];
    static int one[2];
    MPI_Send(wrong ? one : all[0].pair, 2, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Send(one, 2 + wrong, MPI_INT, MPI_PROC_NULL, 0, WORLD); /* at: too_much */
}

static void touch_type(void) { MPI_Bcast(values, 1, wrong ? MPI_FLOAT : MPI_INT32_T, 0, WORLD); }

int main(int argc, char **argv) {
    return run_case(argc, argv, (struct test_case[]){
        CASE(by_messages), CASE(by_collective), CASE(by_flag), CASE(by_lock), CASE(message_before_flush),
        CASE(accumulate_types), CASE(accumulate_alignment), CASE(changed_origin), CASE(shared_result),
        CASE(target_stores), CASE(no_precede), CASE(no_put), CASE(overlapping_type), CASE(varying_types),
        CASE(second_thread), CASE(independent_writes), CASE(lost_write), CASE(touch_receive), CASE(touch_result),
        CASE(touch_window), CASE(touch_flag), CASE(touch_too_much), CASE(touch_type), {0}});
}
