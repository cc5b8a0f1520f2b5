/* Solves Laplace's equation on a square plate whose top edge is hot, by Jacobi iteration.
 * The ranks form a grid, and each step swaps the edges of their tiles in one neighbourhood collective.
 *
 *     mpicc -o jacobi jacobi.c -lm && mpiexec -n 4 ./jacobi
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 33 };
static const double HOT = 100, TOLERANCE = 1e-5;

/* The first of the plate's cells that belongs to tile `index` of `tiles` along an axis. */
static int start_of(int index, int tiles) { return SIDE * index / tiles; }

int main(int argc, char **argv) {
    int rank, size, dims[2] = {0, 0}, periods[2] = {0, 0}, place[2];
    MPI_Comm grid;

    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Dims_create(size, 2, dims);
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 1, &grid);
    MPI_Comm_rank(grid, &rank);
    MPI_Cart_coords(grid, rank, 2, place);
    if (dims[0] > SIDE) {
        if (rank == 0) fprintf(stderr, "jacobi: %d by %d ranks are too many for the plate\n", dims[0], dims[1]);
        MPI_Finalize();
        return 2;
    }

    /* A tile has a halo one cell deep. At the plate's edges, that holds the fixed temperatures. */
    int top = start_of(place[0], dims[0]), rows = start_of(place[0] + 1, dims[0]) - top;
    int left = start_of(place[1], dims[1]), columns = start_of(place[1] + 1, dims[1]) - left;
    int pitch = columns + 2;
    double *old = calloc((rows + 2) * pitch, sizeof *old), *new = calloc((rows + 2) * pitch, sizeof *new);
    if (!old || !new) MPI_Abort(MPI_COMM_WORLD, 1);
    for (int j = 0; top == 0 && j < pitch; j++) old[j] = new[j] = HOT;

    /* Neighbours come in the order up, down, left, right. Places are in bytes from the tile's start. */
    MPI_Datatype column;
    MPI_Type_vector(rows, 1, pitch, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    MPI_Aint across = sizeof(double), down = pitch * across;
    MPI_Aint edges[4] = {down + across, rows * down + across, down + across, down + columns * across};
    MPI_Aint halos[4] = {edges[0] - down, edges[1] + down, edges[2] - across, edges[3] + across};
    MPI_Datatype types[4] = {MPI_DOUBLE, MPI_DOUBLE, column, column};
    int counts[4] = {columns, columns, 1, 1};

    int steps = 0;
    for (double change = HOT; change > TOLERANCE; steps++) {
        MPI_Neighbor_alltoallw(old, counts, edges, types, old, counts, halos, types, grid);
        change = 0;
        for (int i = 1; i <= rows; i++)
            for (int at = i * pitch + 1; at <= i * pitch + columns; at++) {
                new[at] = (old[at - pitch] + old[at + pitch] + old[at - 1] + old[at + 1]) / 4;
                change = fmax(change, fabs(new[at] - old[at]));
            }
        MPI_Allreduce(MPI_IN_PLACE, &change, 1, MPI_DOUBLE, MPI_MAX, grid);
        double *swapped = old;
        old = new, new = swapped;
    }

    /* By symmetry, the centre has a quarter of the hot edge's temperature. */
    int i = SIDE / 2 - top, j = SIDE / 2 - left;
    if (0 <= i && i < rows && 0 <= j && j < columns)
        printf("After %d steps the centre is at %.2f degrees\n", steps, old[(i + 1) * pitch + j + 1]);

    free(old);
    free(new);
    MPI_Type_free(&column);
    MPI_Comm_free(&grid);
    return MPI_Finalize();
}
