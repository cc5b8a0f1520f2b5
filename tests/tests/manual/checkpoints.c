/* The calls of docs/checkpoints.md, on rows that start as 7 and are restored over zeros. */
#include <mpi.h>
#include <stdio.h>
#include <transom.h>
#include <unistd.h>

enum { ROWS = 6, COLUMNS = 4 };

int main(int argc, char **argv) {
    int rank, size, is_restart = access("saved", F_OK) == 0;
    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int64_t sizes[] = {ROWS, COLUMNS}, subsizes[] = {ROWS / size, COLUMNS};
    int64_t starts[] = {ROWS / size * rank, 0}, halos[] = {0, 0};
    double field[ROWS * COLUMNS];
    for (int at = 0; at < ROWS * COLUMNS; at++) field[at] = is_restart ? 0 : 7;

    transom_checkpoints saved;
    int64_t step;
    transom_checkpoints_open(MPI_COMM_WORLD, "saved", 2, &saved);
    transom_checkpoints_add(saved, "field", field, MPI_DOUBLE, 2, sizes, subsizes, starts, halos, MPI_ORDER_C);
    transom_checkpoints_restore(saved, &step);          /* -1 if there is none */
    if (rank == 0) printf("step %d holds %g\n", (int)step, field[0]);
    step++;
    transom_checkpoints_save(saved, step);              /* or _save_in_background */
    transom_checkpoints_close(&saved);
    return MPI_Finalize();
}
