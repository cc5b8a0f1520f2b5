// What a window says about itself: attributes, group, hints, alignment and mapped segments.
#include <stdint.h>

#include "rma.h"

static void *attribute(MPI_Win win, int key) {
    void *value;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    CHECK(found);
    return value;
}

static int has_hint(MPI_Win win, const char *key, const char *expected) {
    MPI_Info info;
    char value[64];
    int length = sizeof value, found;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, key, &length, value, &found);
    MPI_Info_free(&info);
    return expected ? found && strcmp(value, expected) == 0 : !found;
}

static int count_deletion(MPI_Win win, int key, void *value, void *state) {
    CHECK(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE) >= 0);
    ++*(int *)value;
    return MPI_SUCCESS;
}

static void describes_itself(enum kind kind) {
    const int flavors[KINDS] = {MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_CREATE,
                                MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_DYNAMIC};
    struct exposed w = expose(kind, 24);
    CHECK(attribute(w.win, MPI_WIN_BASE) == (kind == DYNAMIC ? MPI_BOTTOM : w.base));
    CHECK(*(MPI_Aint *)attribute(w.win, MPI_WIN_SIZE) == (kind == DYNAMIC ? 0 : 24));
    CHECK(*(int *)attribute(w.win, MPI_WIN_DISP_UNIT) == 1);
    CHECK(*(int *)attribute(w.win, MPI_WIN_CREATE_FLAVOR) == flavors[kind]);
    CHECK(*(int *)attribute(w.win, MPI_WIN_MODEL) == MPI_WIN_UNIFIED);

    MPI_Group ours, world;
    int likeness, key, deletions = 0, unit, *theirs;
    MPI_Win_get_group(w.win, &ours);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_compare(ours, world, &likeness);
    CHECK(likeness == MPI_IDENT);
    MPI_Group_free(&ours);
    MPI_Group_free(&world);

    if (kind != DYNAMIC) {
        MPI_Aint bytes;
        *(int *)w.base = 70 + w.me;
        MPI_Win_fence(0, w.win);
        MPI_Win_shared_query(w.win, w.next, &bytes, &unit, &theirs);
        CHECK(kind == PRIVATE && w.next != w.me ? bytes == 0 : bytes == 24 && *theirs == 70 + w.next);
    }
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Win_set_attr(w.win, key, &deletions);
    MPI_Win_free_keyval(&key);
    withdraw(&w);
    CHECK(deletions == 1);
}

static void follows_hints(int me) {
    MPI_Info info;
    MPI_Win win;
    char *base;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "4194304");
    MPI_Info_set(info, "accumulate_ordering", " RAR, waw");
    MPI_Info_set(info, "no_locks", "perhaps");
    MPI_Info_set(info, "colour", "green");
    for (int shape = 0; shape < 3; shape++) {
        if (shape == 2) MPI_Info_set(info, "alloc_shared_noncontig", "true");
        (shape == 0 ? MPI_Win_allocate : MPI_Win_allocate_shared)(5000, 1, info, MPI_COMM_WORLD, &base, &win);
        /* Of parts that follow each other, the hint binds only the first, in its own process. */
        if (shape == 1 && me > 0) CHECK_EQUAL((uintptr_t)base % 4096, 5000 * me % 4096);
        else CHECK_EQUAL((uintptr_t)base % 4194304, 0);
        memset(base, me + 1, 5000);
        MPI_Win_fence(0, win);
        char last = 0;
        MPI_Get(&last, 1, MPI_CHAR, 0, 4999, 1, MPI_CHAR, win);
        MPI_Win_fence(0, win);
        CHECK(last == 1 && base[0] == me + 1 && base[4999] == me + 1);
        CHECK(has_hint(win, "accumulate_ordering", "rar,waw") && has_hint(win, "no_locks", "false"));
        CHECK(has_hint(win, "colour", NULL));
        MPI_Win_free(&win);
    }
    MPI_Info_free(&info);
}

// A target type with absolute addresses picks from the stack and from MPI_Alloc_mem.
static void spans_regions(void) {
    struct exposed w = expose(DYNAMIC, 1);
    int on_stack = 1, *allocated, sent[2] = {10, 20};
    MPI_Aint addresses[2];
    MPI_Datatype both;
    MPI_Alloc_mem(sizeof(int), MPI_INFO_NULL, &allocated);
    *allocated = 2;
    MPI_Win_attach(w.win, &on_stack, sizeof(int));
    MPI_Win_attach(w.win, allocated, sizeof(int));
    MPI_Win_attach(w.win, sent, 0);
    MPI_Get_address(&on_stack, &addresses[0]);
    MPI_Get_address(allocated, &addresses[1]);
    MPI_Sendrecv_replace(addresses, 2, MPI_AINT, w.previous, 0, w.next, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &both);
    MPI_Type_commit(&both);
    MPI_Win_fence(0, w.win);
    MPI_Accumulate(sent, 2, MPI_INT, w.next, 0, 1, both, MPI_SUM, w.win);
    MPI_Accumulate(sent, 1, MPI_INT, w.next, addresses[1], 1, MPI_INT, MPI_PROD, w.win);
    MPI_Win_fence(0, w.win);
    CHECK(on_stack == 11 && *allocated == 220);
    MPI_Win_detach(w.win, sent);
    MPI_Win_detach(w.win, allocated);
    MPI_Free_mem(allocated);
    MPI_Type_free(&both);
    withdraw(&w);
}

int main(int argc, char **argv) {
    int me;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    for (enum kind kind = 0; kind < KINDS; kind++) describes_itself(kind);
    follows_hints(me);
    spans_regions();
    MPI_Finalize();
    return 0;
}
