/* One rank broadcasts while the others reduce. */
#include "check.h"

int main(int argc, char **argv) {
    int value = 1;
    MPI_Init(&argc, &argv);
    if (rank_in(MPI_COMM_WORLD) == 3) MPI_Bcast(&value, 1, MPI_INT, 3, MPI_COMM_WORLD);
    else MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Finalize();
}
