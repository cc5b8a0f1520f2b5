/* Windows under the limits that batch systems set, and beside large thread-local arrays. */

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

/* The C library takes this out of the stack of every thread. */
_Thread_local volatile char scratch[6 << 20];

static int rank, size;

/* Each rank adds to the last cell of the next, which does not call MPI meanwhile. */
static void use(MPI_Win window, volatile int *last, MPI_Aint displacement) {
    int amount = rank + 1, zeroes[600] = {0};
    *last = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, window);
    for (int i = 0; i < LENGTH(zeroes); i++) MPI_Accumulate(zeroes + i, 1, MPI_INT, (rank + 1) % size, displacement, 1, MPI_INT, MPI_SUM, window);
    MPI_Accumulate(&amount, 1, MPI_INT, (rank + 1) % size, displacement, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_unlock_all(window);
    while (!*last) usleep(100);
    CHECK_EQUAL(*last, (rank + size - 1) % size + 1);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void every_kind_of_window(MPI_Aint bytes) {
    MPI_Win window;
    MPI_Aint cell = bytes / 4 - 1, own, next;
    int *base;
    MPI_Win_allocate(bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    use(window, base + cell, cell);
    MPI_Win_free(&window);

    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &base);
    MPI_Win_create(base, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    use(window, base + cell, cell);
    MPI_Win_free(&window);

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, base, bytes);
    MPI_Get_address(base + cell, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, (rank + size - 1) % size, 0, &next, 1, MPI_AINT, (rank + 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    use(window, base + cell, next);
    MPI_Win_free(&window);
    MPI_Free_mem(base);
}

/* Shared windows have no other route, so their offsets must be used again. */
static void freed_windows_do_not_count(void) {
    MPI_Win windows[2] = {MPI_WIN_NULL, MPI_WIN_NULL};
    for (int step = 0; step < 200; step++) {
        char *base;
        MPI_Win_allocate_shared((1 + step % 5) << 20, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &windows[step % 2]);
        CHECK_EQUAL(base[step], 0);
        memset(base, 1, 200);
        if (step) MPI_Win_free(&windows[!(step % 2)]);
    }
    MPI_Win_free(&windows[1]);
}

int main(int argc, char **argv) {
    scratch[0] = 1;
    if (!strcmp(argv[1], "address")) setrlimit(RLIMIT_AS, &(struct rlimit){1200 << 20, 1200 << 20});
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    every_kind_of_window(!strcmp(argv[1], "address") ? 600 << 20 : 300 << 20);
    if (!strcmp(argv[1], "file")) freed_windows_do_not_count();
    return MPI_Finalize();
}
