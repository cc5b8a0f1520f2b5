// One put and one accumulate of more than 2 GiB, which end beyond the 4 GiB mark of the window.
#include <stdint.h>

#include "rma.h"

enum { BLOCK = 1 << 17, BLOCKS = 2049 };
static const MPI_Aint WORDS = (MPI_Aint)BLOCK * BLOCKS, SKIPPED = (MPI_Aint)1 << 31;

int main(int argc, char **argv) {
    static uint64_t block[BLOCK];
    MPI_Datatype repeated;
    MPI_Init(&argc, &argv);
    for (int i = 0; i < BLOCK; i++) block[i] = i + 1;
    MPI_Type_vector(BLOCKS, BLOCK, 0, MPI_UINT64_T, &repeated);
    MPI_Type_commit(&repeated);

    int me;
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    struct exposed w = expose(strcmp(argv[1], "private") ? ALLOCATED : PRIVATE, me == 1 ? SKIPPED + 8 * WORDS : 1);
    MPI_Win_fence(0, w.win);
    if (me == 0) MPI_Put_c(block, 1, repeated, 1, SKIPPED, WORDS, MPI_UINT64_T, w.win);
    MPI_Win_fence(0, w.win);
    if (me == 0) MPI_Accumulate_c(block, 1, repeated, 1, SKIPPED, WORDS, MPI_UINT64_T, MPI_SUM, w.win);
    MPI_Win_fence(0, w.win);
    if (me == 1) {
        const uint64_t *words = (uint64_t *)((char *)w.base + SKIPPED);
        uint64_t differences = words[-1];
        for (MPI_Aint i = 0; i < WORDS; i++) differences |= words[i] ^ 2 * block[i & (BLOCK - 1)];
        CHECK(differences == 0);
    }
    withdraw(&w);
    MPI_Type_free(&repeated);
    MPI_Finalize();
    return 0;
}
