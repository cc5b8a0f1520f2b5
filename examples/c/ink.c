/* Ink spreads over a surface that wraps around. usage: ink LAST_STEP */
#include <stdio.h>
#include <stdlib.h>
#include <transom.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int64_t last = argc > 1 ? atoi(argv[1]) : 10, first, start[2], n[2];
    transom_array ink;
    void *block;
    transom_array_create(MPI_COMM_WORLD, MPI_DOUBLE, 2, (int64_t[]){60, 48}, (int64_t[]){1, 1}, (int[]){1, 1}, NULL, 0,
                         MPI_ORDER_C, &ink);
    transom_array_get_block(ink, &block, start, n);
    double(*u)[n[1] + 2] = block, next[n[0]][n[1]];
    for (int i = 0; i < n[0]; i++)
        for (int j = 0; j < n[1]; j++) u[i + 1][j + 1] = (7 * (start[0] + i) + 3 * (start[1] + j)) % 11;

    transom_checkpoints saved;
    transom_checkpoints_open(MPI_COMM_WORLD, "ink", 2, &saved);
    transom_checkpoints_add_array(saved, "ink", ink);
    transom_checkpoints_restore(saved, &first);
    if (first < 0) first = 0;
    for (int64_t step = first + 1; step <= last; step++) {
        transom_array_exchange_halos(1, &ink);
        for (int i = 1; i <= n[0]; i++)
            for (int j = 1; j <= n[1]; j++)
                next[i - 1][j - 1] = ((u[i - 1][j] + u[i + 1][j]) + (u[i][j - 1] + u[i][j + 1])) / 4;
        for (int i = 0; i < n[0]; i++)
            for (int j = 0; j < n[1]; j++) u[i + 1][j + 1] = next[i][j];
        if (step % 10 == 0) transom_checkpoints_save(saved, step);
    }

    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) printf("C went from step %d to %d\n", (int)first, (int)last);
    transom_checkpoints_close(&saved);
    transom_array_free(&ink);
    return MPI_Finalize();
}
