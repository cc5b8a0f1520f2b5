// Each operation's C form, on each kind of window, in the corners that the serial model leaves out.
#include <stdint.h>

#include "rma.h"

enum { PAIRS = 9000, BYTES = 16 * PAIRS };

static void request_forms(struct exposed w) {
    long sent[3] = {w.me, 10, 20}, before[3], after[3];
    MPI_Request requests[2];
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, w.next, 0, w.win);
    MPI_Rput(sent, 3, MPI_LONG, w.next, w.start, 3, MPI_LONG, w.win, &requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    sent[0] = 100;
    MPI_Win_flush(w.next, w.win);
    MPI_Raccumulate(sent, 3, MPI_LONG, w.next, w.start, 3, MPI_LONG, MPI_SUM, w.win, &requests[0]);
    // An operand shorter than the target changes only its start, but all of it is fetched.
    MPI_Rget_accumulate(sent, 1, MPI_LONG, before, 3, MPI_LONG, w.next, w.start, 3, MPI_LONG, MPI_PROD, w.win,
                        &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(before[0] == w.me + 100 && before[1] == 20 && before[2] == 40);
    MPI_Win_flush(w.next, w.win);
    MPI_Rget(after, 3, MPI_LONG, w.next, w.start, 3, MPI_LONG, w.win, &requests[0]);
    for (int done = 0; !done;) MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
    CHECK(after[0] == 100 * before[0] && after[1] == 20 && after[2] == 40);
    MPI_Win_unlock(w.next, w.win);
}

// These pairs have a hole in the middle, and there are enough to be cut into several commands.
static void located_pairs(struct exposed w) {
    static struct pair { short value, hole; int index; } offered[PAIRS], old[PAIRS];
    struct pair *mine = w.base;
    for (int i = 0; i < PAIRS; i++) {
        mine[i] = (struct pair){1, 77, 5};
        offered[i] = (struct pair){i % 3, 88, i % 10};
        old[i].hole = 99;
    }
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w.win);
    MPI_Get_accumulate(offered, PAIRS, MPI_SHORT_INT, old, PAIRS, MPI_SHORT_INT, w.next, w.start, PAIRS,
                       MPI_SHORT_INT, MPI_MAXLOC, w.win);
    MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOSUCCEED, w.win);
    for (int i = 0; i < PAIRS; i++) {
        int wins = i % 3 == 2 || (i % 3 == 1 && i % 10 < 5);
        CHECK(mine[i].value == (wins ? i % 3 : 1) && mine[i].index == (wins ? i % 10 : 5) && mine[i].hole == 77);
        CHECK(old[i].value == 1 && old[i].index == 5 && old[i].hole == 99);
    }
}

// The element is unaligned, has neighbours that must not change, and its result overwrites its operand.
#define SINGLE_ELEMENTS(type, datatype, comparable)                                          \
    do {                                                                                     \
        type value = 5, seen, other = 9, cells[3] = {1, 2, 3};                               \
        MPI_Aint middle = w.start + 1 + sizeof(type);                                        \
        MPI_Put(cells, 3, datatype, w.next, w.start + 1, 3, datatype, w.win);                \
        MPI_Win_flush_all(w.win);                                                            \
        MPI_Fetch_and_op(&value, &value, datatype, w.next, middle, MPI_SUM, w.win);          \
        MPI_Win_flush_local(w.next, w.win);                                                  \
        MPI_Accumulate(&value, 1, datatype, w.next, middle, 1, datatype, MPI_PROD, w.win);   \
        MPI_Fetch_and_op(&other, &seen, datatype, w.next, middle, MPI_REPLACE, w.win);       \
        MPI_Win_flush_local_all(w.win);                                                      \
        CHECK(value == 2 && seen == 14);                                                     \
        if (comparable) {                                                                    \
            MPI_Compare_and_swap(&value, &seen, &cells[0], datatype, w.next, middle, w.win); \
            MPI_Compare_and_swap(&seen, &other, &cells[1], datatype, w.next, middle, w.win); \
        }                                                                                    \
        MPI_Fetch_and_op(NULL, &cells[2], datatype, w.next, middle, MPI_NO_OP, w.win);       \
        MPI_Win_flush(w.next, w.win);                                                        \
        CHECK(comparable ? cells[0] == 9 && cells[1] == 9 && cells[2] == 14 : cells[2] == 9); \
        MPI_Get(cells, 3, datatype, w.next, w.start + 1, 3, datatype, w.win);                \
        MPI_Win_flush(w.next, w.win);                                                        \
        CHECK(cells[0] == 1 && cells[2] == 3);                                               \
    } while (0)

static void single_elements(struct exposed w) {
    MPI_Win_lock_all(MPI_MODE_NOCHECK, w.win);
    SINGLE_ELEMENTS(int8_t, MPI_INT8_T, 1);
    SINGLE_ELEMENTS(unsigned short, MPI_UNSIGNED_SHORT, 1);
    SINGLE_ELEMENTS(int, MPI_INT, 1);
    SINGLE_ELEMENTS(long, MPI_LONG, 1);
    SINGLE_ELEMENTS(float, MPI_FLOAT, 0);
    SINGLE_ELEMENTS(double, MPI_DOUBLE, 0);
    SINGLE_ELEMENTS(long double, MPI_LONG_DOUBLE, 0);
    MPI_Win_unlock_all(w.win);
}

static void nothing_to_do(struct exposed w) {
    int value = 3;
    MPI_Request request;
    MPI_Win_lock(MPI_LOCK_SHARED, MPI_PROC_NULL, 0, w.win);
    MPI_Get(&value, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, w.win);
    MPI_Rget(&value, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, w.win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Fetch_and_op(&value, &value, MPI_INT, MPI_PROC_NULL, 0, MPI_SUM, w.win);
    MPI_Win_flush(MPI_PROC_NULL, w.win);
    MPI_Win_unlock(MPI_PROC_NULL, w.win);
    MPI_Win_fence(0, w.win);
    MPI_Put(NULL, 0, MPI_INT, w.next, w.start + BYTES, 0, MPI_INT, w.win);
    MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, &value, 0, MPI_INT, w.next, w.start, 0, MPI_INT, MPI_NO_OP, w.win);
    MPI_Win_fence(0, w.win);
    CHECK(value == 3);
}

static void absolute_origin_and_freed_types(struct exposed w) {
    int first = 0, second = 0, *mine = w.base;
    MPI_Aint addresses[2];
    MPI_Datatype scattered, shifted;
    MPI_Get_address(&second, &addresses[0]);
    MPI_Get_address(&first, &addresses[1]);
    MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &scattered);
    MPI_Type_create_hindexed_block(1, 2, (MPI_Aint[]){-8}, MPI_INT, &shifted);
    MPI_Type_commit(&scattered);
    MPI_Type_commit(&shifted);
    mine[0] = 40 + w.me, mine[1] = 50 + w.me;
    MPI_Win_fence(0, w.win);
    MPI_Get(MPI_BOTTOM, 1, scattered, w.next, w.start + 8, 1, shifted, w.win);
    MPI_Type_free(&scattered);
    MPI_Type_free(&shifted);
    MPI_Win_fence(0, w.win);
    CHECK(second == 40 + w.next && first == 50 + w.next);
}

int main(int argc, char **argv) {
    void (*parts[])(struct exposed) = {request_forms, located_pairs, single_elements, nothing_to_do,
                                       absolute_origin_and_freed_types};
    MPI_Init(&argc, &argv);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct exposed w = expose(kind, BYTES);
        for (int part = 0; part < LENGTH(parts); part++) {
            parts[part](w);
            MPI_Barrier(MPI_COMM_WORLD);
        }
        withdraw(&w);
    }
    MPI_Finalize();
    return 0;
}
