/* Even and odd ranks form two communicators, and each adds up its members' ranks.
 *
 *     mpicc -o split split.c && mpiexec -n 5 ./split
 */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, team_rank, sum;
    MPI_Comm team;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &team);
    MPI_Comm_rank(team, &team_rank);

    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, team);
    if (team_rank == 0) printf("The %s ranks add up to %d\n", rank % 2 ? "odd" : "even", sum);

    MPI_Comm_free(&team);
    return MPI_Finalize();
}
