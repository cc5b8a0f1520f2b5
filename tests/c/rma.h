// A window of each kind over zeroed memory, for the one-sided tests.
#ifndef RMA_H
#define RMA_H

#include "check.h"

enum kind { ALLOCATED, SHARED, PRIVATE, ALLOC_MEM, DYNAMIC, KINDS };

struct exposed {
    enum kind kind;
    MPI_Win win;
    void *base;
    int me, next, previous;
    // The displacement of the next rank's first byte. The unit is one byte.
    MPI_Aint start;
};

static inline struct exposed expose(enum kind kind, MPI_Aint bytes) {
    struct exposed made = {.kind = kind};
    int ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &made.me);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    made.next = (made.me + 1) % ranks;
    made.previous = (made.me + ranks - 1) % ranks;
    if (kind == PRIVATE || kind == DYNAMIC) made.base = calloc(1, bytes);
    if (kind == ALLOC_MEM) {
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &made.base);
        memset(made.base, 0, bytes);
    }
    if (kind == ALLOCATED) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &made.base, &made.win);
    } else if (kind == SHARED) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &made.base, &made.win);
    } else if (kind == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &made.win);
        MPI_Win_attach(made.win, made.base, bytes);
        MPI_Get_address(made.base, &made.start);
        MPI_Sendrecv_replace(&made.start, 1, MPI_AINT, made.previous, 0, made.next, 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
    } else {
        MPI_Win_create(made.base, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &made.win);
    }
    return made;
}

static inline void withdraw(struct exposed *made) {
    CHECK(MPI_Win_free(&made->win) == MPI_SUCCESS && made->win == MPI_WIN_NULL);
    if (made->kind == PRIVATE || made->kind == DYNAMIC) free(made->base);
    if (made->kind == ALLOC_MEM) MPI_Free_mem(made->base);
}

#endif
