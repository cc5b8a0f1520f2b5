// Misuse is refused with the right class and a message that places it, and changes nothing.
#include <stdint.h>

#include "rma.h"

enum { INTS = 8, BYTES = INTS * sizeof(int) };
static int data[2 * INTS] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

static int refused(int code, int expected_class, const char *words) {
    char message[MPI_MAX_ERROR_STRING];
    int class, length;
    MPI_Error_class(code, &class);
    MPI_Error_string(code, message, &length);
    if (class == expected_class && strstr(message, words)) return 1;
    fprintf(stderr, "class %d: %s\n", class, message);
    return 0;
}

static int put(struct exposed w, MPI_Aint offset, int count) {
    return MPI_Put(data, count, MPI_INT, w.next, w.start + offset, count, MPI_INT, w.win);
}

static void never_called(void *in, void *inout, int *count, MPI_Datatype *type) { abort(); }

static void out_of_order(struct exposed w) {
    MPI_Group world;
    int flag;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    CHECK(refused(put(w, 0, 1), MPI_ERR_RMA_SYNC, "no epoch is open"));
    CHECK(refused(put(w, 0, 0), MPI_ERR_RMA_SYNC, "MPI_Put"));
    CHECK(refused(MPI_Fetch_and_op(data, &flag, MPI_INT, w.next, w.start, MPI_SUM, w.win), MPI_ERR_RMA_SYNC, "halo"));
    CHECK(refused(MPI_Win_unlock(w.next, w.win), MPI_ERR_RMA_SYNC, "cannot unlock rank"));
    CHECK(refused(MPI_Win_unlock_all(w.win), MPI_ERR_RMA_SYNC, "no lock_all"));
    CHECK(refused(MPI_Win_flush(w.next, w.win), MPI_ERR_RMA_SYNC, "not locked"));
    CHECK(refused(MPI_Win_flush_local_all(w.win), MPI_ERR_RMA_SYNC, "no rank is locked"));
    CHECK(refused(MPI_Win_complete(w.win), MPI_ERR_RMA_SYNC, "no start"));
    CHECK(refused(MPI_Win_wait(w.win), MPI_ERR_RMA_SYNC, "no post"));
    CHECK(refused(MPI_Win_test(w.win, &flag), MPI_ERR_RMA_SYNC, "no post"));
    CHECK(refused(MPI_Win_lock(-7, 0, 0, w.win), MPI_ERR_LOCKTYPE, "-7"));
    CHECK(refused(MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOPUT, w.win), MPI_ERR_ASSERT, "MPI_MODE_NOCHECK"));
    CHECK(refused(MPI_Win_lock(MPI_LOCK_SHARED, 99, 0, w.win), MPI_ERR_RANK, "99"));

    MPI_Win_lock(MPI_LOCK_SHARED, w.me, 0, w.win);
    CHECK(refused(put(w, 0, 1), MPI_ERR_RMA_SYNC, "but not that one"));
    CHECK(refused(MPI_Win_lock(MPI_LOCK_SHARED, w.me, 0, w.win), MPI_ERR_RMA_SYNC, "already"));
    CHECK(refused(MPI_Win_lock_all(0, w.win), MPI_ERR_RMA_SYNC, "still locked"));
    CHECK(refused(MPI_Win_fence(0, w.win), MPI_ERR_RMA_SYNC, "still locked"));
    CHECK(refused(MPI_Win_free(&w.win), MPI_ERR_RMA_SYNC, "still locked"));
    MPI_Win_unlock(w.me, w.win);

    MPI_Win_post(world, 0, w.win);
    CHECK(refused(MPI_Win_post(world, 0, w.win), MPI_ERR_RMA_SYNC, "exposure epoch"));
    CHECK(refused(MPI_Win_free(&w.win), MPI_ERR_RMA_SYNC, "exposure epoch"));
    MPI_Win_start(MPI_GROUP_EMPTY, 0, w.win);
    CHECK(refused(put(w, 0, 1), MPI_ERR_RMA_SYNC, "not in the group"));
    MPI_Win_complete(w.win);
    MPI_Win_start(world, 0, w.win);
    CHECK(refused(MPI_Win_flush(w.next, w.win), MPI_ERR_RMA_SYNC, "not locked"));
    MPI_Win_complete(w.win);
    MPI_Win_wait(w.win);

    MPI_Win_fence(0, w.win);
    MPI_Get(&flag, 1, MPI_INT, w.next, w.start, 1, MPI_INT, w.win);
    CHECK(refused(MPI_Win_free(&w.win), MPI_ERR_RMA_SYNC, "next fence"));
    CHECK(refused(MPI_Win_lock_all(0, w.win), MPI_ERR_RMA_SYNC, "next fence"));
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w.win);
    CHECK(refused(put(w, 0, 1), MPI_ERR_RMA_SYNC, "no epoch is open"));
    MPI_Group_free(&world);
}

static void out_of_range(struct exposed w) {
    char words[100];
    int old;
    MPI_Datatype backwards;
    MPI_Type_vector(2, 1, -1, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    sprintf(words, "%s of window \"halo\" on rank %d", w.kind == DYNAMIC ? "" : "bytes 20..36", w.next);
    CHECK(refused(put(w, 20, 4), MPI_ERR_RMA_RANGE, words));
    CHECK(refused(put(w, BYTES - 3, 1), MPI_ERR_RMA_RANGE, "MPI_Put"));
    CHECK(refused(put(w, INT64_MAX - w.start, 1), MPI_ERR_RMA_RANGE, "halo"));
    CHECK(refused(put(w, -4, 2), w.kind == DYNAMIC ? MPI_ERR_RMA_RANGE : MPI_ERR_DISP, "halo"));
    CHECK(refused(MPI_Put(data, 2, MPI_INT, w.next, w.start, 1, backwards, w.win), MPI_ERR_RMA_RANGE, "halo"));
    MPI_Aint end = w.start + BYTES;
    CHECK(refused(MPI_Get(&old, 1, MPI_INT, w.next, end, 1, MPI_INT, w.win), MPI_ERR_RMA_RANGE, "MPI_Get"));
    CHECK(refused(MPI_Fetch_and_op(data, &old, MPI_INT, w.next, end - 1, MPI_SUM, w.win), MPI_ERR_RMA_RANGE, "halo"));
    CHECK(refused(MPI_Compare_and_swap(data, data, &old, MPI_INT, w.next, end, w.win), MPI_ERR_RMA_RANGE, "halo"));
    MPI_Type_free(&backwards);
}

static void wrong_arguments(struct exposed w) {
    MPI_Op own;
    MPI_Aint at = w.start;
    double real[3] = {1, 0, 0};
    MPI_Op_create(never_called, 1, &own);
    CHECK(refused(MPI_Put(data, 3, MPI_INT, w.next, at, 2, MPI_INT, w.win), MPI_ERR_TRUNCATE, "12 bytes"));
    CHECK(refused(MPI_Get(data, 2, MPI_INT, w.next, at, 3, MPI_INT, w.win), MPI_ERR_TRUNCATE, "12 bytes"));
    CHECK(refused(put(w, 0, -1), MPI_ERR_COUNT, "-1"));
    CHECK(refused(MPI_Put_c(data, 1LL << 61, MPI_LONG, w.next, at, 1LL << 61, MPI_LONG, w.win), MPI_ERR_COUNT, "64 bits"));
    CHECK(refused(MPI_Put(NULL, 1, MPI_INT, w.next, at, 1, MPI_INT, w.win), MPI_ERR_BUFFER, "null"));
    CHECK(refused(MPI_Fetch_and_op(NULL, data, MPI_INT, w.next, at, MPI_SUM, w.win), MPI_ERR_BUFFER, "null"));
    CHECK(refused(MPI_Put(data, 1, MPI_INT, -9, at, 1, MPI_INT, w.win), MPI_ERR_RANK, "-9"));
    CHECK(refused(MPI_Accumulate(data, 1, MPI_INT, w.next, at, 1, MPI_INT, own, w.win), MPI_ERR_OP, "predefined"));
    CHECK(refused(MPI_Accumulate(data, 1, MPI_INT, w.next, at, 1, MPI_INT, MPI_NO_OP, w.win), MPI_ERR_OP, "fetch"));
    CHECK(refused(MPI_Accumulate(real, 1, MPI_DOUBLE, w.next, at, 1, MPI_DOUBLE, MPI_BOR, w.win), MPI_ERR_OP, "MPI_BOR"));
    CHECK(refused(MPI_Accumulate(data, 1, MPI_INT, w.next, at, 1, MPI_FLOAT, MPI_SUM, w.win), MPI_ERR_TYPE, "MPI_FLOAT"));
    CHECK(refused(MPI_Compare_and_swap(real, real + 1, real + 2, MPI_DOUBLE, w.next, at, w.win), MPI_ERR_TYPE, "MPI_DOUBLE"));
    MPI_Op_free(&own);
    if (w.kind == DYNAMIC) {
        CHECK(refused(MPI_Win_attach(w.win, (char *)w.base + 4, 4), MPI_ERR_RMA_ATTACH, "overlap"));
        CHECK(refused(MPI_Win_detach(w.win, (char *)w.base + 4), MPI_ERR_RMA_RANGE, "no region"));
    } else {
        CHECK(refused(MPI_Win_attach(w.win, data, 4), MPI_ERR_RMA_FLAVOR, "not dynamic"));
    }
}

// One rank's fault fails the call on all, so that none is left waiting.
static void impossible_windows(int me) {
    MPI_Win win;
    void *base;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm world = MPI_COMM_WORLD;
    CHECK(refused(MPI_Win_allocate(me == 1 ? 1L << 55 : 8, 1, MPI_INFO_NULL, world, &base, &win), MPI_ERR_NO_MEM, ""));
    CHECK(refused(MPI_Win_allocate_shared(INT64_MAX, 1, MPI_INFO_NULL, world, &base, &win), MPI_ERR_NO_MEM, ""));
    CHECK(refused(MPI_Win_allocate(me == 1 ? -1 : 8, 1, MPI_INFO_NULL, world, &base, &win), MPI_ERR_SIZE, "-1"));
    CHECK(refused(MPI_Win_create(data, 8, me == 1 ? 0 : 4, MPI_INFO_NULL, world, &win), MPI_ERR_DISP, "unit"));
    CHECK(refused(MPI_Win_create(me == 1 ? NULL : data, 8, 1, MPI_INFO_NULL, world, &win), MPI_ERR_ARG, "null"));
    CHECK(refused(MPI_Free_mem(data), MPI_ERR_BASE, "MPI_Alloc_mem"));
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    struct exposed w;
    for (enum kind kind = 0; kind < KINDS; kind++) {
        w = expose(kind, BYTES);
        MPI_Win_set_name(w.win, "halo");
        MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
        out_of_order(w);
        CHECK(MPI_Win_lock_all(0, w.win) == MPI_SUCCESS);
        out_of_range(w);
        wrong_arguments(w);
        CHECK(MPI_Win_unlock_all(w.win) == MPI_SUCCESS);
        MPI_Barrier(MPI_COMM_WORLD);
        for (int i = 0; i < INTS; i++) CHECK(((int *)w.base)[i] == 0);
        withdraw(&w);
    }
    impossible_windows(w.me);
    MPI_Finalize();
    return 0;
}
