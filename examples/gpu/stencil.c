/* The 25-point stencil on GPUs. The last rank is a data server: it deals out slabs of slices, and collects the result.
   Each of the others computes its boundary slices first, and exchanges them while its GPU computes the interior.
   usage: stencil KERNEL STEPS */
#include <cuda.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernel.h"

enum { NX = 64, NY = 48, NZ = 72, SLICE = NX * NY };

static void check(CUresult result) {
    const char *name = "an unknown error";
    if (result == CUDA_SUCCESS) return;
    cuGetErrorName(result, &name);
    fprintf(stderr, "stencil: CUDA gives %s\n", name);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* The slices between the grid's two ends are dealt out evenly. */
static int first_slice(int worker, int workers) { return REACH + (NZ - 2 * REACH) * worker / workers; }

static void serve(int workers) {
    float *grid = malloc(NZ * SLICE * sizeof *grid);
    double sum = 0;
    for (int at = 0; at < NZ * SLICE; at++) grid[at] = at % 23;
    for (int worker = 0; worker < workers; worker++) {
        int first = first_slice(worker, workers), count = first_slice(worker + 1, workers) - first;
        MPI_Send(grid + (first - REACH) * SLICE, (count + 2 * REACH) * SLICE, MPI_FLOAT, worker, 0, MPI_COMM_WORLD);
    }
    for (int worker = 0; worker < workers; worker++) {
        int first = first_slice(worker, workers), count = first_slice(worker + 1, workers) - first;
        MPI_Recv(grid + first * SLICE, count * SLICE, MPI_FLOAT, worker, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    for (int at = 0; at < NZ * SLICE; at++) sum += grid[at] * (at % 23 - 11.0);
    printf("what is left of the pattern: %.9g\n", sum);
    free(grid);
}

static void launch(CUfunction kernel, CUstream stream, struct slices slices, int count) {
    if (count > 0) check(cuLaunchKernel(kernel, (NX + 31) / 32, NY, count, 32, 1, 1, 0, stream, (void *[]){&slices}, NULL));
}

static void work(int rank, int workers, int place_on_host, const char *path, int steps) {
    int gpus, count = first_slice(rank + 1, workers) - first_slice(rank, workers), cells = (count + 2 * REACH) * SLICE;
    int below = rank > 0 ? rank - 1 : MPI_PROC_NULL, above = rank + 1 < workers ? rank + 1 : MPI_PROC_NULL;
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    CUstream boundary, interior;
    CUdeviceptr grids[2];
    check(cuInit(0));
    check(cuDeviceGetCount(&gpus));
    check(cuDevicePrimaryCtxRetain(&context, place_on_host % gpus));
    check(cuCtxSetCurrent(context));
    check(cuModuleLoad(&module, path));
    check(cuModuleGetFunction(&kernel, module, "sweep"));
    check(cuStreamCreate(&boundary, CU_STREAM_NON_BLOCKING));
    check(cuStreamCreate(&interior, CU_STREAM_NON_BLOCKING));
    for (int which = 0; which < 2; which++) check(cuMemAlloc(grids + which, cells * sizeof(float)));

    MPI_Recv((float *)grids[0], cells, MPI_FLOAT, workers, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check(cuMemcpy(grids[1], grids[0], cells * sizeof(float)));
    check(cuCtxSynchronize());
    for (int step = 0, halo = REACH * SLICE; step < steps; step++) {
        float *now = (float *)grids[step % 2], *next = (float *)grids[(step + 1) % 2], *last = next + count * SLICE;
        launch(kernel, boundary, (struct slices){next, now, NX, NY, REACH}, REACH);
        launch(kernel, boundary, (struct slices){next, now, NX, NY, count}, REACH);
        launch(kernel, interior, (struct slices){next, now, NX, NY, 2 * REACH}, count - 2 * REACH);
        check(cuStreamSynchronize(boundary));
        MPI_Sendrecv(next + halo, halo, MPI_FLOAT, below, 1, last + halo, halo, MPI_FLOAT, above, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(last, halo, MPI_FLOAT, above, 2, next, halo, MPI_FLOAT, below, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check(cuStreamSynchronize(interior));
    }
    MPI_Send((float *)grids[steps % 2] + REACH * SLICE, count * SLICE, MPI_FLOAT, workers, 0, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    int rank, ranks, place_on_host, most_ranks = 1 + (NZ - 2 * REACH) / REACH;
    MPI_Comm host;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc != 3 || atoi(argv[2]) < 0 || ranks < 2 || ranks > most_ranks) {
        if (rank == 0) fprintf(stderr, "usage: stencil KERNEL STEPS, on 2 to %d ranks\n", most_ranks);
        MPI_Finalize();
        return 2;
    }
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &place_on_host);
    MPI_Comm_free(&host);
    if (rank == ranks - 1) serve(ranks - 1);
    else work(rank, ranks - 1, place_on_host, argv[1], atoi(argv[2]));
    return MPI_Finalize();
}
