/* Ten times as many of each thing that a program can have many of. */
// ranks: 2
#include "bench.h"

enum { FEW = 2000, MANY = 10 * FEW };

#define WORLD MPI_COMM_WORLD

static MPI_Request requests[2 * MANY];
static MPI_Status statuses[2 * MANY];
static long values[MANY];

static void pending_collectives(int count) {
    for (int i = 0; i < count; i++) MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_LONG, MPI_MAX, WORLD, &requests[i]);
    for (int i = 0; i < count; i++) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

static void post_both(int count, int (*send)(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *)) {
    for (int i = 0; i < count; i++) MPI_Irecv(&values[i], 1, MPI_LONG, 1 - rank, i, WORLD, &requests[i]);
    for (int i = count; i--;) send(&rank, 0, MPI_LONG, 1 - rank, i, WORLD, &requests[count + i]);
    MPI_Waitall(2 * count, requests, statuses);
}

static void receives_in_reverse(int count) { post_both(count, MPI_Isend); }

static void synchronous_sends(int count) { post_both(count, MPI_Issend); }

static void cancelled_receives(int count) {
    for (int i = 0; i < count; i++) MPI_Irecv(&values[i], 1, MPI_LONG, 1 - rank, i, WORLD, &requests[i]);
    for (int i = count; i--;) MPI_Cancel(&requests[i]);
    MPI_Waitall(count, requests, statuses);
}

static void attributes(int count) {
    static int keys[MANY];
    for (int i = 0; i < count; i++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keys[i], NULL);
        MPI_Comm_set_attr(WORLD, keys[i], &values[i]);
    }
    for (int i = 0; i < count; i++) MPI_Comm_delete_attr(WORLD, keys[i]), MPI_Comm_free_keyval(&keys[i]);
}

static void info_keys(int count) {
    MPI_Info info;
    MPI_Info_create(&info);
    for (int i = 0; i < count; i++) MPI_Info_set(info, worded("key%d", i), "value");
    for (int i = 0; i < count; i++) MPI_Info_delete(info, worded("key%d", i));
    MPI_Info_free(&info);
}

static void communicators(int count) {
    static MPI_Comm twins[MANY];
    for (int i = 0; i < count / 20; i++) MPI_Comm_dup(WORLD, &twins[i]);
    for (int i = 0; i < count / 20; i++) MPI_Comm_free(&twins[i]);
}

static void windows(int count) {
    static MPI_Win made[MANY];
    for (int i = 0; i < count / 20; i++) MPI_Win_create(&values[i], 8, 8, MPI_INFO_NULL, WORLD, &made[i]);
    for (int i = 0; i < count / 20; i++) MPI_Win_free(&made[i]);
}

static void attached_regions(int count) {
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    for (int i = count; i--;) MPI_Win_attach(win, &values[i], 4);
    for (int i = 0; i < count; i++) MPI_Win_detach(win, &values[i]);
    MPI_Win_free(&win);
}

static void (*work)(int);

TIMER(few, 2, work(FEW))
TIMER(many, 1, work(MANY))

#define GROW(name) (work = name, compare_rounds(5, "ten times the " #name, "ns", many, "few", few, "<= 15"))

int main(int argc, char **argv) {
    bench_begin(&argc, &argv);
    GROW(pending_collectives);
    GROW(receives_in_reverse);
    GROW(synchronous_sends);
    GROW(cancelled_receives);
    GROW(attributes);
    GROW(info_keys);
    GROW(communicators);
    GROW(windows);
    GROW(attached_regions);
    return bench_end();
}
