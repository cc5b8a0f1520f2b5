/* Saves a step in each run, unless told not to, and then ends as its first argument says. */

#include <signal.h>
#include <transom.h>

#include "check.h"

int main(int argc, char **argv) {
    transom_checkpoints saved;
    int64_t step;
    int due;
    MPI_Init(&argc, &argv);
    int rank = rank_in(MPI_COMM_WORLD);
    transom_checkpoints_open(MPI_COMM_WORLD, "saved", 2, &saved);
    transom_checkpoints_use_levels(saved);
    transom_checkpoints_restore(saved, &step);
    if (rank == 0) printf("%d ", (int)step), fflush(stdout);
    transom_checkpoints_is_due(saved, 1e9, &due);
    CHECK(due);
    if (argc == 2) {
        transom_checkpoints_save(saved, step + 1);
        transom_checkpoints_is_due(saved, 1e9, &due);
        CHECK(!due);
    }
    transom_checkpoints_close(&saved);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1 && step < 2) {
        if (!strcmp(argv[1], "crash")) raise(SIGKILL);
        if (!strcmp(argv[1], "mistake")) MPI_Send(NULL, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
        if (!strcmp(argv[1], "deadlock")) MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
