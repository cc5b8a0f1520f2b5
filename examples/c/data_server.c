/* Rank 0 holds a volume and deals it out in slabs, each with a halo of its neighbours' planes.
 * The other ranks apply a seven-point Laplacian to their slabs and send back the result.
 *
 *     mpicc -o data_server data_server.c && mpiexec -n 4 ./data_server
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* The volume has PLANES planes, and one more of boundary values at each end. */
enum { PLANES = 50, SIDE = 32, PLANE = SIDE * SIDE, SERVER = 0 };

/* The planes before those of `worker`. Workers count from 0, and have the ranks from 1. */
static int planes_before(int worker, int workers) { return PLANES * worker / workers; }

static int planes_of(int worker, int workers) {
    return planes_before(worker + 1, workers) - planes_before(worker, workers);
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory) MPI_Abort(MPI_COMM_WORLD, 1);
    return memory;
}

static void serve(int workers, MPI_Datatype plane) {
    double *volume = allocate((PLANES + 2) * PLANE, sizeof(double));
    double *result = allocate(PLANES * PLANE, sizeof(double));
    for (int at = 0; at < (PLANES + 2) * PLANE; at++) {
        double z = at / PLANE, y = at / SIDE % SIDE, x = at % SIDE;
        volume[at] = x * x + y * y + z * z * z;
    }

    /* Slabs overlap in their halos, and a scatter may not read anything twice. So these are sends. */
    int *counts = allocate(workers + 1, sizeof(int)), *starts = allocate(workers + 1, sizeof(int));
    for (int worker = 0, rank = 1; worker < workers; worker++, rank++) {
        starts[rank] = planes_before(worker, workers);
        counts[rank] = planes_of(worker, workers);
        MPI_Send(volume + starts[rank] * PLANE, counts[rank] + 2, plane, rank, 0, MPI_COMM_WORLD);
    }
    MPI_Gatherv(NULL, 0, plane, result, counts, starts, plane, SERVER, MPI_COMM_WORLD);

    int right = 0, inner = PLANES * (SIDE - 2) * (SIDE - 2);
    for (int at = 0; at < PLANES * PLANE; at++) right += result[at] == 4 + 6 * (at / PLANE + 1);
    printf("%d workers got the Laplacian right in %d of %d cells\n", workers, right, inner);

    free(volume);
    free(result);
    free(counts);
    free(starts);
}

static void work(int planes, MPI_Datatype plane) {
    double *slab = allocate((planes + 2) * PLANE, sizeof(double));
    double *result = allocate(planes * PLANE, sizeof(double));
    MPI_Recv(slab, planes + 2, plane, SERVER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    for (int z = 0; z < planes; z++)
        for (int y = 1; y < SIDE - 1; y++)
            for (int x = 1; x < SIDE - 1; x++) {
                int at = z * PLANE + y * SIDE + x;
                const double *cell = &slab[PLANE + at];
                result[at] = cell[-PLANE] + cell[PLANE] + cell[-SIDE] + cell[SIDE] + cell[-1] + cell[1] - 6 * *cell;
            }

    MPI_Gatherv(result, planes, plane, NULL, NULL, NULL, plane, SERVER, MPI_COMM_WORLD);
    free(slab);
    free(result);
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Datatype plane;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size < 2) {
        fprintf(stderr, "data_server: needs a server and at least one worker, so at least 2 ranks\n");
        MPI_Finalize();
        return 2;
    }

    MPI_Type_contiguous(PLANE, MPI_DOUBLE, &plane);
    MPI_Type_commit(&plane);
    if (rank == SERVER) serve(size - 1, plane);
    else work(planes_of(rank - 1, size - 1), plane);
    MPI_Type_free(&plane);
    return MPI_Finalize();
}
