/* Computes pi as the integral of 4 / (1 + x^2) from 0 to 1, by the midpoint rule.
 *
 *     mpicc -o pi pi.c && mpiexec -n 4 ./pi [INTERVALS]
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size;
    long intervals = 1000000;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    if (rank == 0 && argc > 1) {
        char *rest;
        intervals = strtol(argv[1], &rest, 10);
        if (*rest || intervals < 1) {
            fprintf(stderr, "pi: the number of intervals must be a positive integer, not '%s'\n", argv[1]);
            MPI_Abort(MPI_COMM_WORLD, 2);
        }
    }
    MPI_Bcast(&intervals, 1, MPI_LONG, 0, MPI_COMM_WORLD);

    double width = 1.0 / intervals, share = 0, pi;
    for (long i = rank; i < intervals; i += size) {
        double x = (i + 0.5) * width;
        share += 4 * width / (1 + x * x);
    }
    MPI_Reduce(&share, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);

    if (rank == 0) printf("pi is about %.10f\n", pi);
    return MPI_Finalize();
}
