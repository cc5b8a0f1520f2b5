// Notified operations: data is there when its counter says so, and the origin need do no more.
#include "rma.h"

enum { LONGEST = 70000, ROUNDS = 60, ARRIVED = 0, CONSUMED = 1 };

static void await(MPI_Win win, int counter, MPI_Count value, int polls) {
    MPI_Count now = 0;
    if (!polls) MPIX_Win_wait_notify(win, counter, value);
    do MPIX_Win_get_notify_value(win, counter, &now);
    while (polls && now < value);
    CHECK(now == value);
}

// Each rank fills the next one's memory, with no flush at the target, once that has been consumed.
static void relay(struct exposed made) {
    static const int lengths[] = {1, 0, 5, 1000, 9000, LONGEST};
    int *source = malloc(LONGEST * sizeof *source), *own = made.base;
    for (int round = 1; round <= ROUNDS; round++) {
        int len = lengths[round % 6], stride = 1 + round / 6 % 2;
        MPI_Datatype place;
        MPI_Type_vector(len, 1, stride, MPI_INT, &place);
        MPI_Type_commit(&place);
        for (int i = 0; i < len; i++) source[i] = round * i + made.me;
        MPIX_Put_notify(source, len, MPI_INT, made.next, made.start, 1, place, ARRIVED, made.win);
        await(made.win, ARRIVED, round, round % 5 == 0);
        for (int i = 0; i < len; i++) CHECK(own[i * stride] == round * i + made.previous);
        MPIX_Put_notify(NULL, 0, MPI_INT, made.previous, 0, 0, MPI_INT, CONSUMED, made.win);
        await(made.win, CONSUMED, round, 0);
        MPI_Win_flush_local(made.next, made.win);
        MPI_Type_free(&place);
    }
    free(source);
}

// The target may overwrite what a notified get has read.
static void take(struct exposed made) {
    int *taken = malloc(LONGEST * sizeof *taken), *own = made.base;
    for (int len = 1; len <= LONGEST; len *= 250) {
        MPI_Request request;
        MPI_Count before;
        for (int i = 0; i < len; i++) own[i] = i + len;
        MPI_Win_sync(made.win);
        MPI_Barrier(MPI_COMM_WORLD);
        MPIX_Rget_notify(taken, len, MPI_INT, made.next, made.start, len, MPI_INT, 2, made.win, &request);
        await(made.win, 2, 1, 0);
        memset(own, 0, len * sizeof *own);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < len; i++) CHECK(taken[i] == i + len);
        MPIX_Win_reset_notify_value(made.win, 2, &before);
        CHECK(before == 1);
    }
    free(taken);
}

static void add(struct exposed made) {
    int one = 1, old[2] = {-1, -1}, *own = made.base;
    MPI_Aint at = made.start;
    MPI_Request requests[3];
    MPI_Barrier(MPI_COMM_WORLD);
    MPIX_Accumulate_notify(&one, 1, MPI_INT, made.next, at, 1, MPI_INT, MPI_SUM, 2, made.win);
    MPIX_Get_accumulate_notify(&one, 1, MPI_INT, old, 1, MPI_INT, made.next, at, 1, MPI_INT, MPI_SUM, 2, made.win);
    MPIX_Raccumulate_notify(&one, 1, MPI_INT, made.next, at, 1, MPI_INT, MPI_SUM, 2, made.win, requests);
    MPIX_Rget_accumulate_notify(&one, 1, MPI_INT, old + 1, 1, MPI_INT, made.next, at, 1, MPI_INT, MPI_SUM, 2,
                                made.win, requests + 1);
    MPIX_Rput_notify(&one, 1, MPI_INT, made.next, at + 4, 1, MPI_INT, 2, made.win, requests + 2);
    await(made.win, 2, 5, 0);
    CHECK(own[0] == 4 && own[1] == 1);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK(old[0] == 1 && old[1] == 3);
}

static void refuse(struct exposed made) {
    int nine = 9, count, *limit, found;
    MPI_Count value;
    MPI_Win_set_errhandler(made.win, MPI_ERRORS_RETURN);
    MPIX_Win_get_num_notify(made.win, made.next, &count);
    CHECK(count == 3 + made.next);
    MPI_Win_lock_all(0, made.win);
    for (int index = -1; index <= count; index += count + 1) {
        int code = MPIX_Put_notify(&nine, 1, MPI_INT, made.next, made.start, 1, MPI_INT, index, made.win);
        CHECK(class_of(code) == MPIX_ERR_RMA_NOTIFICATION);
    }
    CHECK(MPIX_Put_notify(&nine, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, 0, made.win) == MPI_SUCCESS);
    // A far target finds this one, and the flush tells.
    int code = MPIX_Put_notify(&nine, 1, MPI_INT, made.next, made.start + 8 * LONGEST, 1, MPI_INT, 2, made.win);
    CHECK(class_of(code ? code : MPI_Win_flush(made.next, made.win)) == MPI_ERR_RMA_RANGE);
    CHECK(MPI_Win_unlock_all(made.win) == MPI_SUCCESS);
    code = MPIX_Put_notify(&nine, 1, MPI_INT, made.next, made.start, 1, MPI_INT, 2, made.win);
    CHECK(class_of(code) == MPI_ERR_RMA_SYNC);
    CHECK(class_of(MPIX_Win_wait_notify(made.win, 3 + made.me, 1)) == MPIX_ERR_RMA_NOTIFICATION);
    MPI_Win_get_attr(made.win, MPIX_WIN_NOTIFICATION_NUM_UB, &limit, &found);
    CHECK(found && class_of(MPIX_Win_set_num_notify(made.win, MPI_INFO_NULL, made.me ? 1 : *limit + 1)) == MPI_ERR_ARG);
    await(made.win, 2, 5, 0);
    CHECK(*(int *)made.base == 4);
    CHECK(MPIX_Win_set_num_notify(made.win, MPI_INFO_NULL, *limit) == MPI_SUCCESS);
    CHECK(MPIX_Win_get_notify_value(made.win, 2, &value) == MPI_SUCCESS && value == 0);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        if (kind == SHARED) continue;
        struct exposed made = expose(kind, 8 * LONGEST);
        MPIX_Win_set_num_notify(made.win, MPI_INFO_NULL, 3 + made.me);
        MPI_Win_lock_all(0, made.win);
        relay(made);
        take(made);
        add(made);
        MPI_Win_unlock_all(made.win);
        refuse(made);
        withdraw(&made);
    }
    return MPI_Finalize();
}
