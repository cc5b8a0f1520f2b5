/* Spawns its arguments as a job of one rank. */

#include <mpi.h>

int main(int argc, char **argv) {
    MPI_Comm child;
    MPI_Init(&argc, &argv);
    MPI_Comm_spawn(argv[1], argv + 2, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &child, MPI_ERRCODES_IGNORE);
    return MPI_Finalize();
}
